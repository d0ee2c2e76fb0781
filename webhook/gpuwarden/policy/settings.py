"""The rules in force once the matching policies are laid over the defaults."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec import Struct

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.kube.pod import Container
from gpuwarden.policy.files import Enforcement
from gpuwarden.policy.layer import Exemption, Layer
from gpuwarden.rules import RULES
from gpuwarden.rules.context import Request
from gpuwarden.rules.registry import (
    CheckFunction,
    DuplicateKeys,
    Mode,
    Objects,
    Pods,
    Rule,
    Setter,
    Setting,
    Subject,
    Workloads,
)
from gpuwarden.workload.gpu_pod import GpuPod, Trait

_Checks = tuple[tuple[Setting, CheckFunction], ...]
_DEFAULTS = {rule.id: Setting(rule, rule.default, rule.options()) for rule in RULES.values()}


def _lay_over(rule: Rule, layers: Iterable[Layer], home: Layer | None = None) -> Setting:
    """The rule's setting under these policies. `home` defines a custom rule; lower priorities cannot change it."""
    mode: Mode | None = None
    options: dict[str, Any] = {}
    sources: list[str] = []
    setters: list[Setter] = []
    own_help = ""
    if home and rule.definition:
        sources, setters, own_help = [rule.definition.place], [Setter(home.name, home.help, {})], rule.definition.help
        layers = (layer for layer in layers if layer.spec.priority >= home.spec.priority)
    for layer in layers:
        if not (change := layer.rules.get(rule.id)):
            continue
        own_help = change.help or own_help
        if change.only_helps:
            setters = setters or [Setter(layer.name, layer.help, {})]
            continue
        before, options = options, options | change.options
        if change.mode or options == before or not sources:  # this policy alone is named in refusals
            setters = []
        mode = change.mode or mode
        sources.append(f"{change.place.file}:{change.place.line}")
        setters.append(Setter(layer.name, layer.help, options))
    switched_on = rule.default == "off" and options
    mode = mode or (rule.mode_when_on if switched_on else rule.default)
    return Setting(rule, mode, rule.options(**options), tuple(sources), tuple(setters), own_help)


class Settings:
    """The setting of every rule under some policies, and the checks to run on each subject."""

    def __init__(self, layers: Sequence[Layer], undecided: Sequence[Layer], forced: Enforcement | None) -> None:
        """`undecided` are policies that may match, by namespace labels that are not known."""
        self.layers = layers
        self.undecided = undecided
        changed = {rule_id for layer in layers for rule_id in layer.rules if rule_id in RULES}
        self.rules = _DEFAULTS | {rule_id: _lay_over(RULES[rule_id], layers) for rule_id in changed}
        self.rules |= {rule.id: _lay_over(rule, layers, home) for home in layers for rule in home.custom_rules}
        given = [layer.spec.enforcement for layer in layers if layer.spec.enforcement]
        self.enforcement: Enforcement = forced or (given[-1] if given else "enforce")
        # Rules that an undecided policy could loosen, and which therefore only warn.
        self.in_doubt = frozenset(rule_id for layer in undecided for rule_id in _touched_by(layer, self.rules))
        # Rules that fix come first, in the order of their stages.
        active = sorted(
            (each for each in self.rules.values() if each.mode != "off"),
            key=lambda each: (not each.fixes, each.rule.fix_stage or 0),
        )
        self._checks = [(setting, check) for setting in active for check in setting.rule.checks]
        self.for_workloads = self._select(lambda subject: isinstance(subject, Workloads))
        self.for_duplicate_keys = self._select(lambda subject: isinstance(subject, DuplicateKeys))
        self._by_traits: dict[tuple[frozenset[Trait], bool], _Checks] = {}

    def for_pods(self, traits: set[Trait], *, knows_pools: bool = True) -> _Checks:
        """The checks that could find something in a pod with these traits."""
        key = frozenset(traits), knows_pools
        if (checks := self._by_traits.get(key)) is None:
            checks = self._by_traits[key] = self._select(lambda subject: _judges(subject, *key))
        return checks

    def for_objects(self, kind: FactKind[Any]) -> _Checks:
        return self._select(lambda subject: isinstance(subject, Objects) and kind in subject.kinds)

    def _select(self, wanted: Callable[[Subject], bool]) -> _Checks:
        return tuple((setting, check.run) for setting, check in self._checks if wanted(check.subject))


def _judges(subject: Subject, traits: frozenset[Trait], knows_pools: bool) -> bool:
    return (
        isinstance(subject, Pods)
        and not traits.isdisjoint(subject.when)
        and (subject.needs_trait is None or subject.needs_trait in traits)
        and (knows_pools or not subject.needs_pools)
    )


def _touched_by(layer: Layer, all_rules: Iterable[str]) -> Iterable[str]:
    exempted = [rule_id for exemption in layer.exemptions for rule_id in exemption.spec.rules]
    everything = "*" in exempted or layer.spec.enforcement in ("warn", "audit")
    changed = (rule_id for rule_id, change in layer.rules.items() if not change.only_helps)
    return all_rules if everything else [*changed, *exempted]


class Exemptions:
    """The exemptions of one namespace, indexed so that a thousand cost about as much as one."""

    def __init__(self, layers: Iterable[Layer], namespace: str) -> None:
        self._namespace = namespace
        self.all = [
            exemption
            for layer in layers
            for exemption in layer.exemptions
            if exemption.namespaces is None or namespace in exemption.namespaces
        ]
        self._by_rule: dict[str, tuple[dict[str, list[Exemption]], list[Exemption]]] = {}

    def cover(self, rule_id: str, pod: GpuPod, container: Container | None, today: date) -> bool:
        by_name, others = self._by_rule.get(rule_id) or self._index(rule_id)
        named = [each for name in pod.known_names for each in by_name.get(name, ())] if by_name else []
        if not (named or others):
            return False
        return any(each.covers(pod, container, self._namespace, today) for each in named + others)

    def _index(self, rule_id: str) -> tuple[dict[str, list[Exemption]], list[Exemption]]:
        by_name: dict[str, list[Exemption]] = {}
        others = []
        for exemption in self.all:
            if rule_id not in exemption.spec.rules and "*" not in exemption.spec.rules:
                continue
            if exemption.names and exemption.names.is_plain:
                for name in exemption.names.plain:
                    by_name.setdefault(name, []).append(exemption)
            else:
                others.append(exemption)
        self._by_rule[rule_id] = by_name, others
        return by_name, others


class Scope(Struct, frozen=True):
    """The part of the policy that holds for one pod in one namespace."""

    settings: Settings
    exemptions: Exemptions

    @property
    def rules(self) -> Mapping[str, Setting]:
        return self.settings.rules

    def exempts(self, rule_id: str, pod: GpuPod, container: Container | None, request: Request) -> bool:
        return bool(self.exemptions.all) and self.exemptions.cover(rule_id, pod, container, request.today)

"""The rules in force once the matching policies are laid over the defaults."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.kube.pod import Container
from gpuwarden.policy.files import Enforcement
from gpuwarden.policy.layer import Exemption, Layer, in_laying_order, is_set
from gpuwarden.rules import RULES
from gpuwarden.rules.context import Request, RuleContext
from gpuwarden.rules.registry import (
    DECIDING_MODES,
    Check,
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
from gpuwarden.rules.violation import Certainty, Violation
from gpuwarden.wording import quote
from gpuwarden.workload.gpu_pod import GpuPod, Trait

_Checks = tuple[tuple[Setting, CheckFunction], ...]
_DEFAULTS = {rule.id: Setting(rule, rule.default, rule.options(), quiet=rule.quiet) for rule in RULES.values()}


def _lay_over(rule: Rule, layers: Iterable[Layer], home: Layer | None = None) -> Setting:
    """The rule's setting under these policies. `home` defines a custom rule; lower priorities cannot change it."""
    mode: Mode | None = None
    options: dict[str, Any] = {}
    sources: list[str] = []
    setters: list[Setter] = []
    own_help, quiet = "", rule.quiet
    if home and rule.definition:
        sources, setters, own_help = [rule.definition.place], [Setter(home.name, home.help, {})], rule.definition.help
        layers = (layer for layer in layers if layer.spec.priority >= home.spec.priority)
    for layer in layers:
        if not (change := layer.rules.get(rule.id)):
            continue
        own_help = change.help or own_help
        quiet = quiet if change.quiet is None else change.quiet
        if change.only_changes_messages:
            setters = setters or [Setter(layer.name, layer.help, {})]
            continue
        before, options = options, options | change.options
        # A policy that sets the mode, repeats the options or is the first to set the rule is alone named in refusals.
        if change.mode or options == before or not sources:
            setters = []
        mode = change.mode or mode
        sources.append(f"{change.place.file}:{change.place.line}")
        setters.append(Setter(layer.name, layer.help, options))
    switched_on = rule.default == "off" and options
    mode = mode or (rule.mode_when_on if switched_on else rule.default)
    return Setting(rule, mode, rule.options(**options), tuple(sources), tuple(setters), own_help, quiet)


class Settings:
    """The setting of every rule under some policies, and the checks to run on each subject."""

    def __init__(self, layers: Sequence[Layer], undecided: Sequence[Layer], forced: Enforcement | None) -> None:
        """`undecided` policies may match, by namespace labels that are not known. `forced` is --enforcement."""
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
        self._checks += _checks_of_undecided(self.rules, layers, undecided)
        self.for_defaults = tuple((each, check.run) for each, check in self._checks if each.rule.sets_defaults)
        self._checks = [(each, check) for each, check in self._checks if not each.rule.sets_defaults]
        of_workloads = self._select(lambda subject: isinstance(subject, Workloads))
        self.judges_workloads = bool(of_workloads)
        self.decides_on_workloads = any(each.mode in DECIDING_MODES for each, _ in of_workloads)
        self._by_workload: dict[tuple[bool, bool], _Checks] = {}
        self.for_duplicate_keys = self._select(lambda subject: isinstance(subject, DuplicateKeys))
        self._by_traits: dict[tuple[frozenset[Trait], bool, bool], _Checks] = {}

    def for_pods(self, traits: set[Trait], *, knows_pools: bool = True, may_launch: bool = True) -> _Checks:
        """The checks that could find something in a pod with these traits."""
        key = frozenset(traits), knows_pools, may_launch
        if (checks := self._by_traits.get(key)) is None:
            checks = self._by_traits[key] = self._select(lambda subject: _judges(subject, *key))
        return checks

    def for_workload(self, *, has_peers: bool, has_volumes: bool) -> _Checks:
        """The checks that could find something in such a workload."""
        key = has_peers, has_volumes
        if (checks := self._by_workload.get(key)) is None:
            checks = self._by_workload[key] = self._select(lambda subject: _judges_workload(subject, *key))
        return checks

    def for_objects(self, kind: FactKind[Any]) -> _Checks:
        return self._select(lambda subject: isinstance(subject, Objects) and kind in subject.kinds)

    def _select(self, wanted: Callable[[Subject], bool]) -> _Checks:
        return tuple((setting, check.run) for setting, check in self._checks if wanted(check.subject))


def _checks_of_undecided(
    in_force: Mapping[str, Setting], layers: Sequence[Layer], undecided: Sequence[Layer]
) -> Iterator[tuple[Setting, Check]]:
    """Checks that warn of what the undecided policies would find, so that nothing passes them in silence."""
    supposed: dict[Rule, list[tuple[Layer, Setting]]] = {}
    for layer in (each for each in undecided if each.spec.enforcement != "audit"):
        stack = in_laying_order((*layers, layer))
        homes = {rule: home for home in stack for rule in home.custom_rules}
        named = [RULES[rule_id] for rule_id in layer.rules if rule_id in RULES]
        for rule in (*named, *(rule for rule, home in homes.items() if home is layer or rule.id in layer.rules)):
            setting = _lay_over(rule, stack, homes.get(rule))
            tried = [in_force.get(rule.id), *(each for _, each in supposed.get(rule, ()))]
            if rule.sets_defaults and setting.fixes:
                continue  # an author cannot act on a default that may not apply
            if _speaks(setting) and not any(
                each and _speaks(each) and each.options == setting.options for each in tried
            ):
                supposed.setdefault(rule, []).append((layer, setting))
    for rule, settings in supposed.items():
        for check in rule.checks:
            run = _Supposition(check.run, in_force.get(rule.id), settings).warnings
            yield Setting(rule, "warn", None), Check(check.subject, run)


def _speaks(setting: Setting) -> bool:
    """Whether the rule can tell an author anything: its mode shows findings, and it lacks no option that it needs."""
    needed = [getattr(setting.options, name) for name in setting.rule.one_of]
    return setting.mode not in ("off", "audit") and (not needed or any(map(is_set, needed)))


class _Supposition(Struct, frozen=True):
    """One check of a rule, as it is and as each undecided policy would set it."""

    check: CheckFunction
    in_force: Setting | None
    supposed: Sequence[tuple[Layer, Setting]]

    def warnings(self, subject: object, options: None, context: RuleContext) -> Iterator[Violation]:
        """The new violations under the first undecided policy that has any, as warnings."""
        heard = self.in_force if self.in_force and _speaks(self.in_force) else None
        told = {(each.path, each.key) for each in self.check(subject, heard.options, context)} if heard else set()
        for layer, setting in self.supposed:
            found = self.check(
                subject, setting.options, context.supposing(setting.options) if self.in_force else context
            )
            if news := [each for each in found if (each.path, each.key) not in told]:
                doubt = f"the namespace's labels are unknown, and if policy {quote(layer.name)} matches them"
                for each in news:
                    yield replace(each, problem=f"{doubt}, {each.problem}", fix=None, certainty=Certainty.POSSIBLE)
                return


def _judges(subject: Subject, traits: frozenset[Trait], knows_pools: bool, may_launch: bool) -> bool:
    return (
        isinstance(subject, Pods)
        and not traits.isdisjoint(subject.when)
        and (subject.needs_trait is None or subject.needs_trait in traits)
        and (knows_pools or not subject.needs_pools)
        and (may_launch or not subject.needs_launch)
    )


def _judges_workload(subject: Subject, has_peers: bool, has_volumes: bool) -> bool:
    return (
        isinstance(subject, Workloads)
        and (has_peers or not subject.needs_peers)
        and (has_volumes or not subject.needs_volumes)
    )


def _touched_by(layer: Layer, all_rules: Mapping[str, Setting]) -> Iterable[str]:
    """The ids of the rules that the policy may loosen, by a setting, an exemption, a trial or a default."""
    exempted = [rule_id for exemption in layer.exemptions for rule_id in exemption.spec.rules]
    everything = "*" in exempted or layer.spec.enforcement in ("warn", "audit")
    changed = [rule_id for rule_id, change in layer.rules.items() if not change.only_changes_messages]
    for rule in [RULES[rule_id] for rule_id in changed if rule_id in RULES and RULES[rule_id].sets_defaults]:
        written = _lay_over(rule, [layer]).options.names_written()
        changed += [rule_id for rule_id, setting in all_rules.items() if setting.rule.asks_for & written]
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

    def covering(self, rule_id: str, pod: GpuPod, container: Container | None, today: date) -> Exemption | None:
        by_name, others = self._by_rule.get(rule_id) or self._index(rule_id)
        named = [each for name in pod.known_names for each in by_name.get(name, ())] if by_name else []
        if not (named or others):
            return None
        return next((each for each in named + others if each.covers(pod, container, self._namespace, today)), None)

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

    def exemption(self, rule_id: str, pod: GpuPod, container: Container | None, request: Request) -> Exemption | None:
        """The first exemption that lifts the rule for this pod."""
        return self.exemptions.covering(rule_id, pod, container, request.today) if self.exemptions.all else None

    def exempts(self, rule_id: str, pod: GpuPod, container: Container | None, request: Request) -> bool:
        return self.exemption(rule_id, pod, container, request) is not None

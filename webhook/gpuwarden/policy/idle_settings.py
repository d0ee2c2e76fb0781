"""Finds what a policy sets to no effect, though its author surely meant it to have one."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuwarden.cluster.scheduling.allowed_nodes import left_open_by
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.typed import camel
from gpuwarden.kube.selectors import NodeSelectorTerm
from gpuwarden.policy.changes.places import LayerIndex, Place
from gpuwarden.policy.files import Match
from gpuwarden.policy.globs import Globs, is_glob
from gpuwarden.policy.layer import Layer, RuleChange
from gpuwarden.rules import RULES
from gpuwarden.rules.loosening import all_within
from gpuwarden.wording import listing, quote, unknown
from gpuwarden.workload.crashes.signatures import known_signatures


def idle_settings(layers: Sequence[Layer]) -> Iterator[Problem]:
    """Warns of each setting that has no effect. The layers must be in the order in which they are laid."""
    index = LayerIndex(layers)
    for layer in layers:
        yield from _quiet_without_fix(layer)
        if layer.rules:
            yield from _overridden_by_equals(layer, index)
        yield from _unknown_names_in_signatures(layer, layers)


def _unknown_names_in_signatures(layer: Layer, layers: Sequence[Layer]) -> Iterator[Problem]:
    if not layer.spec.signatures:
        return
    ids = [row.id for row in known_signatures(row for each in layers for row in each.spec.signatures)]
    rules = [*RULES, *(rule.id for each in layers for rule in each.custom_rules)]
    for at, row in enumerate(layer.spec.signatures):
        for key, what, names, known in (
            ("outranks", "signature", row.outranks, ids),
            ("rules", "rule", row.rules, rules),
        ):
            for name in names:
                if name not in known:
                    yield Problem(layer.file, None, f"spec.signatures[{at}].{key}: {unknown(what, name, known)}")
        for phrase in (*row.phrases, *row.unless):
            if any(mark in phrase for mark in (".*", ".+", "\\d", "\\s", "\\w")):
                advice = 'is matched as plain text, not as a pattern; write " ... " for any text'
                yield Problem(layer.file, None, f"spec.signatures[{at}]: {quote(phrase)} {advice}")


def _quiet_without_fix(layer: Layer) -> Iterator[Problem]:
    for rule_id, change in layer.rules.items():
        if change.quiet and not (rule_id in RULES and "fix" in RULES[rule_id].modes):
            problem = f"spec.rules.{rule_id}.quiet: this hides only fixes, and {rule_id} has none"
            yield replace(change.place, message=f"{problem}; to keep its findings from authors, write mode: audit")


def _overridden_by_equals(layer: Layer, index: LayerIndex) -> Iterator[Problem]:
    """Finds the modes and options that lose, wherever the policy holds, only because another's name sorts later."""
    namespaces = _match_of(layer).namespaces or ("*",)
    rivals_by_glob = [_rivals(layer, glob, index) for glob in namespaces]
    for rule_id, change in layer.rules.items():
        lost: dict[str, list[Layer]] = {}
        for key, value in _settings(change).items():
            winners = [_winner(rivals, rule_id, key, value) for rivals in rivals_by_glob]
            if all(winners):
                lost[key] = list(filter(None, winners))
        if lost:
            names = listing(quote(winner.name) for winners in lost.values() for winner in winners)
            problem = (
                f"spec.rules.{rule_id}: policy {names} overrides {listing(lost)} wherever this one matches, "
                "as it has the same priority and a later name"
            )
            yield replace(change.place, message=f"{problem}; set spec.priority above {layer.spec.priority} here")


def _settings(change: RuleChange) -> dict[str, object]:
    options = {camel(name): value for name, value in change.options.items()}
    return {"mode": change.mode, **options} if change.mode else options


def _winner(rivals: Sequence[Layer], rule_id: str, key: str, value: object) -> Layer | None:
    """The last of the rivals to give this mode or option, if it gives another value."""
    for rival in reversed(rivals):
        if rule_id in rival.rules and key in (settings := _settings(rival.rules[rule_id])):
            return rival if settings[key] != value else None
    return None


def _rivals(layer: Layer, glob: str, index: LayerIndex) -> list[Layer]:
    """The later policies of the same priority that hold wherever and whenever the layer does, in these namespaces."""
    sample = Place(glob, _labels_for(layer.namespace_selector), _labels_for(layer.pod_selector))
    return [
        other
        for other in index.at(sample)
        if other.spec.priority == layer.spec.priority
        and other.name > layer.name
        and other.last_day >= layer.last_day
        and _takes_all(other, glob, _match_of(layer).exclude_namespaces)
        and not left_open_by(layer.namespace_selector, other.namespace_selector)
        and not left_open_by(layer.pod_selector, other.pod_selector)
    ]


def _takes_all(layer: Layer, glob: str, apart_from: Sequence[str]) -> bool:
    """Whether the layer surely takes every namespace that the glob matches, apart from these."""
    if not is_glob(glob):
        return layer.takes_namespace(glob)
    match = _match_of(layer)
    left_out = [each for each in match.exclude_namespaces if is_glob(each) or each in Globs([glob])]
    return all_within([glob], match.namespaces or ["*"]) and all_within(left_out, apart_from)


def _labels_for(selector: NodeSelectorTerm) -> tuple[tuple[str, str], ...]:
    """Labels that the selector asks for, with one value each."""
    present = {need.key: "*" for need in selector if need.operator == "Exists"}
    return tuple(sorted((present | {need.key: need.values[0] for need in selector if need.operator == "In"}).items()))


def _match_of(layer: Layer) -> Match:
    return layer.spec.match or Match()

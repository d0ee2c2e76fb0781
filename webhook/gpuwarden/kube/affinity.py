"""Narrowing a pod's required node affinity without ever widening it."""

from collections.abc import Callable, Sequence

from gpuwarden.json_values import dig
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.pod import REQUIRED_AFFINITY, Pod
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, node_term


def narrow(
    pod: Pod, alternatives: Sequence[NodeSelectorTerm], settled: Callable[[NodeSelectorTerm], bool] | None = None
) -> list[Edit]:
    """Edits after which a node must also meet one of the alternatives.

    Terms are ORed, so ours goes into each of them; with several alternatives a term is repeated for
    each. A term that already implies an alternative, or that `settled` accepts, is left alone.
    """
    selector, terms = pod.node_selector(), pod.node_terms()
    base = (*pod.path, *REQUIRED_AFFINITY, "nodeSelectorTerms")

    def still_needed(term: NodeSelectorTerm) -> list[NodeSelectorTerm]:
        """For each alternative, what the term lacks of it; nothing if the term already meets one."""
        own = selector + term
        if not own:
            return list(alternatives) if all(alternatives) else []
        if settled and settled(own):
            return []
        missing = [tuple(need for need in each if not _implies(own, need)) for each in alternatives]
        return missing if all(missing) else []

    if terms is None:
        new_terms = [node_term(each) for each in still_needed(())]
        return [Edit("set", base, new_terms)] if new_terms else []

    edits = []
    for at, term in enumerate(terms):
        missing = still_needed(term) if term else []  # an empty term matches no node, and must stay so
        if not missing:
            continue
        edits += [Edit("append", (*base, at, need.section), need.to_json()) for need in missing[0]]
        raw = dig(pod.object, (*base, at))
        edits += [Edit("append", base, node_term(each, raw)) for each in missing[1:]]
    return edits


def _implies(term: NodeSelectorTerm, need: Requirement) -> bool:
    return any(has.implies(need) for has in term if has.key == need.key)


def describe(alternatives: Sequence[NodeSelectorTerm]) -> str:
    return " or ".join([" and ".join(map(str, term)) for term in alternatives])

"""A pod's affinity: narrowing it without ever widening it, and validating one that was stored as JSON text."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from gpuwarden.documents.typed import Spec
from gpuwarden.json_values import JsonMap, dig
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.pod import REQUIRED_AFFINITY, Pod
from gpuwarden.kube.selectors import QUALIFIED_NAME, NodeSelectorTerm, Requirement, from_labels, node_term
from gpuwarden.wording import clip
from gpuwarden.work import spend

_Required = TypeVar("_Required")
_Preferred = TypeVar("_Preferred")
_Weight = Annotated[int, msgspec.Meta(ge=1, le=100)]
_Namespace = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z")]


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
        spend(sum(map(len, alternatives)) * (40 + len(own)))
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


class _LabelSelectorRequirement(Spec, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] | None = None


class _LabelSelector(Spec, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_LabelSelectorRequirement] | None = None

    def __post_init__(self) -> None:
        needs = [Requirement(each.key, each.operator, each.values or ()) for each in self.match_expressions or ()]
        for need in (*from_labels(self.match_labels), *needs):
            if not need.is_legal():
                raise ValueError(f"the requirement {need} is not valid")


class _PodAffinityTerm(Spec, frozen=True):
    topology_key: Annotated[str, msgspec.Meta(pattern=QUALIFIED_NAME + r"\Z")]
    label_selector: _LabelSelector | None = None
    namespaces: list[_Namespace] | None = None


class _PodPreference(Spec, frozen=True):
    weight: _Weight
    pod_affinity_term: _PodAffinityTerm


class _NodePreference(Spec, frozen=True):
    preference: dict[str, Any]
    weight: _Weight = 1


class _Terms(Spec, Generic[_Required, _Preferred], frozen=True):
    required_during_scheduling_ignored_during_execution: _Required | None = None
    preferred_during_scheduling_ignored_during_execution: list[_Preferred] | None = None


class _Affinity(Spec, frozen=True):
    node_affinity: _Terms[dict[str, Any], _NodePreference] | None = None
    pod_affinity: _Terms[list[_PodAffinityTerm], _PodPreference] | None = None
    pod_anti_affinity: _Terms[list[_PodAffinityTerm], _PodPreference] | None = None


def read_affinity(text: str) -> JsonMap:
    """Decodes an affinity that no API server has validated. Raises ValueError for what would make a pod invalid.

    Node terms are left to the caller, who rewrites them.
    """
    try:
        affinity: JsonMap = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not valid JSON") from None
    try:
        msgspec.convert(affinity, _Affinity)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is no valid spec.affinity ({clip(str(error), 160)})") from None
    return affinity

"""An affinity that was stored as JSON text, which the API server has therefore never validated."""

from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from gpuwarden.documents.typed import Spec
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.selectors import QUALIFIED_NAME, Requirement, from_labels
from gpuwarden.wording import clip

_Required = TypeVar("_Required")
_Preferred = TypeVar("_Preferred")
_Weight = Annotated[int, msgspec.Meta(ge=1, le=100)]
_Namespace = Annotated[str, msgspec.Meta(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\Z")]


class _Expression(Spec, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] | None = None


class _Selector(Spec, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: list[_Expression] | None = None

    def __post_init__(self) -> None:
        needs = [Requirement(each.key, each.operator, each.values or ()) for each in self.match_expressions or ()]
        for need in (*from_labels(self.match_labels), *needs):
            if not need.is_legal():
                raise ValueError(f"the requirement {need} is not valid")


class _PodTerm(Spec, frozen=True):
    topology_key: Annotated[str, msgspec.Meta(pattern=QUALIFIED_NAME + r"\Z")]
    label_selector: _Selector | None = None
    namespaces: list[_Namespace] | None = None


class _PodPreference(Spec, frozen=True):
    weight: _Weight
    pod_affinity_term: _PodTerm


class _NodePreference(Spec, frozen=True):
    preference: dict[str, Any]
    weight: _Weight = 1


class _Terms(Spec, Generic[_Required, _Preferred], frozen=True):
    required_during_scheduling_ignored_during_execution: _Required | None = None
    preferred_during_scheduling_ignored_during_execution: list[_Preferred] | None = None


class _Affinity(Spec, frozen=True):
    node_affinity: _Terms[dict[str, Any], _NodePreference] | None = None
    pod_affinity: _Terms[list[_PodTerm], _PodPreference] | None = None
    pod_anti_affinity: _Terms[list[_PodTerm], _PodPreference] | None = None


def read_affinity(text: str) -> JsonMap:
    """Raises ValueError for what would make a pod invalid. Node terms are left to the caller, who rewrites them."""
    try:
        affinity: JsonMap = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not valid JSON") from None
    try:
        msgspec.convert(affinity, _Affinity)
    except msgspec.ValidationError as error:
        raise ValueError(f"it is no valid spec.affinity ({clip(str(error), 160)})") from None
    return affinity

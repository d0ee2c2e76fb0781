"""Reads Karpenter's NodePools and NodeOverlays."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.cluster.inventory.karpenter_providers import PROVIDERS
from gpuwarden.cluster.inventory.templates import read_taints
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.identity import name_of
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, from_expressions, from_labels, label_text
from gpuwarden.kube.taints import Taint
from gpuwarden.wording import quote, unknown

NODE_POOL_LABEL = "karpenter.sh/nodepool"
_SPEC = ("spec", "template", "spec")
_LABELS = ("spec", "template", "metadata", "labels")
_INCLUSIVE = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}
_COMPARING = ("Gt", "Lt", *_INCLUSIVE)
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", *_COMPARING)
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_GROUP_OF_KIND = {"EC2NodeClass": "karpenter.k8s.aws", "AKSNodeClass": "karpenter.azure.com"}
_Faults = Iterator[tuple[KeyPath, str]]


class NodePool(Struct, frozen=True):
    name: str
    provider: str  # the API group of its node class
    requirements: NodeSelectorTerm  # its fixed labels too
    taints: tuple[Taint, ...]
    limits: dict[str, str]


class NodeOverlay(Struct, frozen=True):
    requirements: NodeSelectorTerm
    capacity: dict[str, str]


def read_node_pool(obj: JsonMap) -> NodePool:
    spec = as_map(dig(obj, _SPEC))
    requirements = (*from_labels(dig(obj, _LABELS)), *_requirements(spec.get("requirements")))
    return NodePool(
        name_of(obj),
        _provider(as_map(spec.get("nodeClassRef")), requirements),
        (Requirement(NODE_POOL_LABEL, "In", (name_of(obj),)), *requirements),
        read_taints(spec.get("taints")),  # a pod need not tolerate startupTaints
        _amounts(dig(obj, ("spec", "limits"))),
    )


def read_node_overlay(obj: JsonMap) -> NodeOverlay:
    return NodeOverlay(_requirements(dig(obj, ("spec", "requirements"))), _amounts(dig(obj, ("spec", "capacity"))))


def _provider(node_class: JsonMap, requirements: NodeSelectorTerm) -> str:
    """In v1beta1 a node class may be given by its name alone."""
    return (
        as_text(node_class.get("group"))
        or as_text(node_class.get("apiVersion")).partition("/")[0]
        or _GROUP_OF_KIND.get(as_text(node_class.get("kind")))
        or next((group for need in requirements if (group := need.key.partition("/")[0]) in PROVIDERS), "")
    )


def _is_bound(values: tuple[str, ...]) -> bool:
    return len(values) == 1 and values[0].isdecimal() and len(values[0]) < 18


def _requirements(written: Json) -> NodeSelectorTerm:
    """In the operators of node affinity, which has no Gte and Lte."""

    def strict(need: Requirement) -> Requirement:
        if need.operator not in _INCLUSIVE or not _is_bound(need.values):
            return need
        operator, step = _INCLUSIVE[need.operator]
        return Requirement(need.key, operator, (str(int(need.values[0]) + step),))

    return tuple(map(strict, from_expressions(written)))


def _is_amount(raw: Json) -> bool:
    amount = quantity_or_none(raw)
    return amount is not None and amount >= 0


def _amounts(written: Json) -> dict[str, str]:
    return {name: label_text(raw) for name, raw in as_map(written).items() if _is_amount(raw)}


def node_pool_faults(obj: JsonMap) -> _Faults:
    if type(dig(obj, _SPEC)) is not dict:
        yield ("spec",), "the NodePool has no spec.template.spec; add one"
    yield from wrong_type(obj, _LABELS, dict)
    yield from _requirement_faults(obj, (*_SPEC, "requirements"))
    yield from taint_faults(obj, (*_SPEC, "taints"))
    yield from _amount_faults(obj, ("spec", "limits"))


def node_overlay_faults(obj: JsonMap) -> _Faults:
    yield from _requirement_faults(obj, ("spec", "requirements"))
    yield from _amount_faults(obj, ("spec", "capacity"))


def wrong_type(obj: JsonMap, path: KeyPath, wanted: type) -> _Faults:
    if (value := dig(obj, path)) is not None and type(value) is not wanted:
        yield path, f"{path[-1]} must be a {'map' if wanted is dict else 'list'}"


def taint_faults(obj: JsonMap, path: KeyPath) -> _Faults:
    yield from wrong_type(obj, path, list)
    for at, taint in enumerate(as_list(dig(obj, path))):
        if (effect := as_map(taint).get("effect")) not in _EFFECTS:
            yield (*path, at), unknown("taint effect", effect, _EFFECTS)


def _requirement_faults(obj: JsonMap, path: KeyPath) -> _Faults:
    yield from wrong_type(obj, path, list)
    for at, need in enumerate(from_expressions(dig(obj, path))):
        if not need.key:
            yield (*path, at), "the requirement has no key; add one"
        elif need.operator not in _OPERATORS:
            yield (*path, at), unknown("operator", need.operator, _OPERATORS)
        elif need.operator == "In" and not need.values:
            yield (*path, at), "the operator In takes a list of values"
        elif need.operator in _COMPARING and not _is_bound(need.values):
            yield (*path, at), f"the operator {need.operator} takes a list of one whole number"


def _amount_faults(obj: JsonMap, path: KeyPath) -> _Faults:
    yield from wrong_type(obj, path, dict)
    for name, raw in as_map(dig(obj, path)).items():
        if not _is_amount(raw):
            yield (*path, name), f"{name}: {quote(raw)} is not a quantity of zero or more"

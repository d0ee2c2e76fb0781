"""From which nodes a PersistentVolume can be used, as the scheduler's VolumeBinding and VolumeZone plugins see it."""

from collections.abc import Iterable
from itertools import product

from msgspec.structs import replace

from gpuwarden.json_values import JsonMap, as_list, as_map, dig
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, contradicts, from_expressions

_PRESENT_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_TOPOLOGY_LABELS = (*_PRESENT_LABELS.values(), *_PRESENT_LABELS)
_IN_NO_ZONE = tuple(Requirement(key, "DoesNotExist") for key in _TOPOLOGY_LABELS)
_MOST_TERMS = 1024  # alternatives multiply with each volume


def affinity_terms(volume: JsonMap) -> list[NodeSelectorTerm]:
    """The scheduler tests these against a node's labels alone, so matchFields has no effect."""
    required = dig(volume, ("spec", "nodeAffinity", "required"))
    if required is None:
        return [()]
    terms = as_list(required.get("nodeSelectorTerms"))
    return [from_expressions(term.get("matchExpressions")) for term in terms if any(term.values())]


def zone_labels(volume: JsonMap) -> NodeSelectorTerm:
    labels = as_map(volume["metadata"].get("labels"))
    zones = {key: tuple(labels[key].split("__")) for key in _TOPOLOGY_LABELS if key in labels}
    return tuple(Requirement(key, "In", values) for key, values in zones.items() if all(values))


def zone_terms(volume: JsonMap) -> list[NodeSelectorTerm]:
    """A node with no zone or region at all may use any volume."""
    if not (needs := zone_labels(volume)):
        return [()]
    return [*(sum(ways, ()) for ways in product(*map(_ways_to_meet, needs))), _IN_NO_ZONE]


def _ways_to_meet(need: Requirement) -> list[NodeSelectorTerm]:
    if need.key not in _PRESENT_LABELS:
        return [(need,)]
    return [(need,), (Requirement(need.key, "DoesNotExist"), replace(need, key=_PRESENT_LABELS[need.key]))]


def meeting_each(choices: Iterable[list[NodeSelectorTerm]]) -> list[NodeSelectorTerm] | None:
    """The terms that meet one term of each list. None if they are too many to weigh."""
    joined: list[NodeSelectorTerm] = [()]
    for terms in choices:
        pairs = ((own, term) for own in joined for term in terms if not any(contradicts(own, need) for need in term))
        joined = list(dict.fromkeys(tuple(sorted({*own, *term})) for own, term in pairs))
        if len(joined) > _MOST_TERMS:
            return None
    return joined

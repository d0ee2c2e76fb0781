"""Mistakes in a queue's file that its CRD would refuse. Read as they stand, they would make the queue look smaller."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.queue_specs import QUOTA_FIELDS
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, dig, existing_part
from gpuwarden.kube.quantity import why_unreadable
from gpuwarden.wording import clip, quote

Faults = Iterator[tuple[KeyPath, str]]


def local_queue_faults(obj: JsonMap) -> Faults:
    if not dig(obj, ("spec", "clusterQueue")):
        yield existing_part(obj, ("spec",)), "the LocalQueue has no spec.clusterQueue; name its ClusterQueue"


def quota_faults(obj: JsonMap) -> Faults:
    """For a ClusterQueue or a Cohort."""
    yield from _wrong_type(obj, ("spec",), dict)
    yield from _wrong_type(obj, ("spec", "namespaceSelector"), dict)
    yield from _wrong_type(obj, ("spec", "resourceGroups"), list)
    for group in _items(obj, ("spec", "resourceGroups")):
        yield from _required(obj, group, "coveredResources", list)
        yield from _required(obj, group, "flavors", list)
        for flavor in _items(obj, (*group, "flavors")):
            yield from _required(obj, flavor, "name")
            yield from _required(obj, flavor, "resources", list)
            for resource in _items(obj, (*flavor, "resources")):
                yield from _required(obj, resource, "name")
                yield from _required(obj, resource, "nominalQuota")
                for field in QUOTA_FIELDS:
                    yield from _not_a_quantity(dig(obj, (*resource, field)), (*resource, field))


def flavor_faults(obj: JsonMap) -> Faults:
    yield from _wrong_type(obj, ("spec", "nodeLabels"), dict)
    yield from _wrong_type(obj, ("spec", "nodeTaints"), list)
    yield from _wrong_type(obj, ("spec", "tolerations"), list)


def volcano_queue_faults(obj: JsonMap) -> Faults:
    yield from _wrong_type(obj, ("spec", "capability"), dict)
    for name, raw in as_map(dig(obj, ("spec", "capability"))).items():
        yield from _not_a_quantity(raw, ("spec", "capability", name))


def _items(obj: JsonMap, path: KeyPath) -> Iterator[KeyPath]:
    return ((*path, at) for at in range(len(as_list(dig(obj, path)))))


def _required(obj: JsonMap, path: KeyPath, key: str, expected: type | None = None) -> Faults:
    if dig(obj, (*path, key)) is None:
        yield path, f"this entry of {path[-2]} has no {key}; add it"
    elif expected:
        yield from _wrong_type(obj, (*path, key), expected)


def _wrong_type(obj: JsonMap, path: KeyPath, expected: type) -> Faults:
    if (value := dig(obj, path)) is not None and type(value) is not expected:
        yield path, f"{path[-1]} must be {quote(expected())}, not {quote(value)}"


def _not_a_quantity(raw: Json, path: KeyPath) -> Faults:
    if reason := why_unreadable(raw):
        yield path, f"{clip(str(path[-1]))}: {quote(raw)} {reason}"

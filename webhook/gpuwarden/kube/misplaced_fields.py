"""Finds the fields of a pod's spec that choose its nodes, where they are written at a level that does not have them."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpuwarden.json_values import Json, KeyPath, dig
from gpuwarden.kube.pod import Container, Pod

_FIELDS = ("nodeSelector", "affinity", "tolerations")
_CONTAINER_LISTS = (("containers",), ("initContainers",))


class MisplacedField(Struct, frozen=True):
    path: KeyPath
    container: Container | None = None
    may_be_read: bool = False  # it is among a custom resource's own fields, of which we do not know all


def misplaced_scheduling_fields(pod: Pod) -> Iterator[MisplacedField]:
    """The scheduling fields written in the pod's containers or above its spec. Only known kinds are searched."""
    kind, location = pod.kind, pod.location
    if not (pod.has_spec and location.pattern):
        return
    for container in pod.containers:
        # An operator's own container may have more fields.
        if (names := _written_in(container.raw)) and container.path[len(pod.path) : -1] in _CONTAINER_LISTS:
            yield from (MisplacedField((*container.path, name), container) for name in names)
    if location.pattern not in kind.templates and not kind.built_in:
        return
    template = pod.path[:-1]
    for holder in (template, (*template, "metadata")):
        for name in _written_in(dig(pod.object, holder)):
            yield MisplacedField((*holder, name))
    if kind.inherits or kind.may_inherit:
        return
    for depth in range(len(location.root), len(template)):
        for name in _written_in(dig(pod.object, template[:depth])):
            if kind.is_in_table:  # a policy's own kind may well have such a field, and pass it on
                yield MisplacedField((*template[:depth], name), None, not kind.built_in)


def _written_in(holder: Json) -> Sequence[str]:
    """Those fields that this map has. An empty one, as charts often render, chooses nothing."""
    if type(holder) is not dict or holder.keys().isdisjoint(_FIELDS):
        return ()
    return [name for name in _FIELDS if holder.get(name)]

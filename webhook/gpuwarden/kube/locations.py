"""Finds the places in any object where a pod, or part of one, is described."""

from collections.abc import Iterator
from enum import Enum
from itertools import count, islice, repeat

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, dig
from gpuwarden.kube.kinds import (
    POD,
    UNKNOWN_KIND,
    KnownKinds,
    WorkloadKind,
    claim_spec_path,
    is_never_workload,
    parts_kind_of,
)
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.path_patterns import expand, fill_wildcards, leads_into, steps_of, up_to_last_wildcard
from gpuwarden.limits import MAX_DEPTH, MAX_VALUES

_CONTAINER_LISTS = ("containers", "initContainers")
_NESTED = (dict, list)


class PodShape(Enum):
    """What stands at a location."""

    POD = "a Pod"
    TEMPLATE = "a built-in kind's template, which the API server validates"
    PARTIAL = "a pod spec that something else may complete: a custom resource's, or a patch's"
    CONTAINER = "a container outside any pod spec"
    RESOURCES = "the limits and requests of a known kind's container"
    GPU_FIELD = "a resource name and a quantity"
    GPU_COUNT = "a plain number of GPUs, with no pod spec beside it"
    BLOCK = "limits and requests outside any container"
    PART = "limits and requests in Helm values, a template or a patch, to which other parts may add"
    NOTHING = "an object that describes no pod"


WHOLE_POD_SPECS = (PodShape.POD, PodShape.TEMPLATE)
POD_SPECS = (*WHOLE_POD_SPECS, PodShape.PARTIAL)


class PodLocation(Struct, frozen=True):
    """A place in an object that describes a pod, or a part of one."""

    shape: PodShape
    path: KeyPath
    metadata_path: KeyPath | None = None
    container_paths: tuple[KeyPath, ...] = ()  # containers outside the usual lists, such as Argo's `script`
    substitutes: bool = False  # the controller may fill in {{placeholders}}
    container: JsonMap | None = None  # of a PART, whose path may lead into a string
    gpu_count_paths: tuple[KeyPath, ...] = ()  # plain numbers that become limits of its main container
    kind: WorkloadKind = UNKNOWN_KIND
    pattern: str = ""  # the row's path that led here; "" for a place that was recognised by its structure
    root: KeyPath = ()  # of the object of that kind, where another object wraps it
    wrapper: WorkloadKind | None = None  # the row of that other object

    @property
    def declared_path(self) -> KeyPath:
        """The path that `pattern` matched, from `root`. A template's is one step above its spec."""
        return self.path[len(self.root) :][: len(steps_of(self.pattern))]

    @property
    def is_over_runtime(self) -> bool:
        """Whether KServe lays it over a runtime: a model, a framework's field or a worker, but no plain containers."""
        return bool(self.container_paths) or self.path[-1] == "workerSpec"

    def as_partial(self) -> "PodLocation":
        """The same place in a patch or a wrapper, where the API server does not validate it."""
        return replace(self, shape=PodShape.PARTIAL) if self.shape in WHOLE_POD_SPECS else self

    def path_to(self, pattern: str | None) -> KeyPath | None:
        """A dotted path of the kind's row, with its wildcards filled in from this pod's. None if they do not fit."""
        own = self.path[len(self.root) :]
        if pattern is None or not leads_into(up_to_last_wildcard(pattern), own):
            return None
        return (*self.root, *fill_wildcards(pattern, own))


UNSEARCHED = PodLocation(PodShape.NOTHING, ())
_POD_LOCATIONS = [PodLocation(PodShape.POD, ("spec",), ("metadata",), kind=POD, pattern="spec")]


class _SearchTooLongError(Exception):
    pass


def pod_locations(obj: JsonMap, kinds: KnownKinds, most: int | None = None) -> list[PodLocation]:
    """The places that the object's row names and then, in a custom resource, those recognised by their structure.

    `most` caps their number. It also caps the search, which past MAX_VALUES values gives [UNSEARCHED].
    """
    if is_pod(obj):
        return _POD_LOCATIONS
    try:
        return list(islice(_locations(obj, kinds, (), repeat(0) if most is None else count()), most))
    except _SearchTooLongError:
        return [UNSEARCHED]


def _locations(whole: JsonMap, kinds: KnownKinds, root: KeyPath, visits: Iterator[int]) -> Iterator[PodLocation]:
    obj = dig(whole, root)
    row = kinds.row_of(obj)
    if row.built_in:
        yield _built_in_location(row, root).as_partial() if root else _built_in_location(row, root)
        return
    if claim_spec_path(obj) or (row is UNKNOWN_KIND and is_never_workload(obj)):
        return
    taken: set[KeyPath] = {(*root, "metadata"), (*root, "status")}
    if row is UNKNOWN_KIND and (parts := parts_kind_of(obj)):
        taken.update(expand(whole, parts.within, root))
    for location in _declared_locations(whole, row, root):
        taken.update((location.path, *(_block_around(path) for path in location.gpu_count_paths)))
        yield location
    for wrapped in () if root else expand(whole, row.wraps):  # a wrapper within a wrapper is only searched
        taken.add(wrapped)
        yield from (replace(each, wrapper=row) for each in _locations(whole, kinds, wrapped, visits))
    for location in _discover(obj, root, taken, visits):
        yield replace(location, kind=row, root=root)


def _built_in_location(row: WorkloadKind, root: KeyPath) -> PodLocation:
    """The one pod of a built-in kind. A missing template has its place too, so that a misspelt key can be reported."""
    pattern = row.pod_patterns[0]
    path = root if row is POD else (*root, *steps_of(pattern))
    return PodLocation(PodShape.TEMPLATE, (*path, "spec"), (*path, "metadata"), kind=row, pattern=pattern, root=root)


def _declared_locations(obj: JsonMap, row: WorkloadKind, root: KeyPath) -> Iterator[PodLocation]:
    """The places that the row names. A plain number of GPUs goes to the pod spec that it stands beside."""
    numbers = _gpu_counts_by_role(obj, row, root)
    served: set[KeyPath] = set()
    for pattern in (*row.templates, *row.pod_specs):
        for path in expand(obj, [pattern], root):
            role = path if path in numbers else path[:-1]
            served.add(role)
            location = _pod_spec_location(obj, row, pattern, path, root)
            yield replace(location, gpu_count_paths=tuple(numbers[role])) if role in numbers else location
    for shape, patterns in ((PodShape.RESOURCES, row.resources), (PodShape.GPU_FIELD, row.gpu_fields)):
        for pattern in patterns:
            for path in expand(obj, [pattern], root):
                yield PodLocation(shape, path, kind=row, pattern=pattern, root=root)
    for role, found in numbers.items():
        if role not in served:
            path, pattern = next(iter(found.items()))
            yield PodLocation(PodShape.GPU_COUNT, path, gpu_count_paths=(*found,), kind=row, pattern=pattern, root=root)


def _pod_spec_location(obj: JsonMap, row: WorkloadKind, pattern: str, path: KeyPath, root: KeyPath) -> PodLocation:
    location = PodLocation(
        PodShape.PARTIAL, path, substitutes=bool(row.placeholders), kind=row, pattern=pattern, root=root
    )
    if pattern in row.templates:
        return replace(location, path=(*path, "spec"), metadata_path=(*path, "metadata"))
    inline = expand(obj, row.containers, path)
    containers = tuple(at for at in inline if {"image", "resources"} & dig(obj, at).keys())
    metadata = location.path_to(row.pod_metadata.get(pattern))
    if metadata is None:
        metadata = (*path, "metadata") if "metadata" in dig(obj, path) else path
    return replace(location, metadata_path=metadata, container_paths=containers)


def _gpu_counts_by_role(obj: JsonMap, row: WorkloadKind, root: KeyPath) -> dict[KeyPath, dict[KeyPath, str]]:
    """The path and pattern of each plain number of GPUs, by the map that holds it or its `resources` block."""
    by_role: dict[KeyPath, dict[KeyPath, str]] = {}
    for pattern in row.gpu_counts:
        for path in expand(obj, [pattern], root, of_type=None):
            if "/" in str(path[-1]) or not pattern.endswith("*"):  # a key such as hugepages-2Mi names no device
                by_role.setdefault(_block_around(path)[:-1], {})[path] = pattern
    return by_role


def _block_around(number: KeyPath) -> KeyPath:
    """The path of the `resources` block that a plain number of GPUs is in, or else its own."""
    return next((number[:end] for end in range(len(number), 0, -1) if number[end - 1] == "resources"), number)


def _discover(value: Json, path: KeyPath, taken: set[KeyPath], visits: Iterator[int]) -> Iterator[PodLocation]:
    """Recognise pod specs, containers and resource blocks by their structure. `taken` holds paths to pass over."""
    if path in taken or len(path) > MAX_DEPTH:
        return
    if next(visits) > MAX_VALUES:
        raise _SearchTooLongError
    if type(value) is list:
        for at, item in enumerate(value):
            if item and type(item) in _NESTED:
                yield from _discover(item, (*path, at), taken, visits)
        return
    listed = "containers" in value or "initContainers" in value
    if listed and any(type(item) is dict for name in _CONTAINER_LISTS for item in as_list(value.get(name))):
        metadata = (*path[:-1], "metadata") if path[-1:] == ("spec",) and len(path) > 1 else None
        yield PodLocation(PodShape.PARTIAL, path, metadata, substitutes=True)
        # An inline pod spec may have further templates among its own fields.
        taken.update((*path, name) for name in (*_CONTAINER_LISTS, "resources", "volumes"))
    elif {"limits", "requests"} & as_map(value.get("resources")).keys() and (*path, "resources") not in taken:
        is_container = type(value.get("image")) is str and ("name" in value or path[-1:] == ("container",))
        yield PodLocation(PodShape.CONTAINER if is_container else PodShape.BLOCK, path, substitutes=True)
    for key, item in value.items():
        if item and type(item) in _NESTED:
            yield from _discover(item, (*path, key), taken, visits)

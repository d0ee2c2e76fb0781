"""The table of kinds, and the places in an object where a pod, or part of one, is described."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import chain, count, islice, repeat
from typing import Annotated, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.reader import read_data_file
from gpuwarden.documents.typed import Spec, about
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.identity import is_pod
from gpuwarden.kube.path_patterns import expand, fill_wildcards, leads_into, steps_of, up_to_last_wildcard
from gpuwarden.limits import MAX_DEPTH, MAX_VALUES
from gpuwarden.wording import quote, unknown

ON_THE_POD = "pod"  # in place of a path: the pod's own labels, or its own deadline
OWN_LABELS = "metadata.labels"
_DOTTED = r"[^.\[\]]+(\[\*?\])?(\.[^.\[\]]+(\[\*?\])?)*"
_Path = Annotated[str, about("a dotted path", pattern=f"^{_DOTTED}$")]
_InnerPaths = tuple[Annotated[str, about("a dotted path, or a dot", pattern=rf"^(\.|{_DOTTED})$")], ...]
_Paths = tuple[_Path, ...]
_Number = Annotated[int, msgspec.Meta(ge=0)]
_Counts = dict[str, _Path | _Number | _Paths]
_Names = tuple[str, ...]
Aspect = Literal["resources", "mounts"]
CounterName = Literal[
    "dynamo",
    "grove",
    "inferenceService",
    "job",
    "jobSet",
    "knative",
    "leaderWorkerSet",
    "llmInferenceService",
    "modelServing",
    "mpi",
    "nimService",
    "pytorch",
    "ray",
    "roleBasedGroup",
    "spark",
    "trainer",
    "volcano",
]
_Runtime = Literal["leaderWorkerSet", "mpi", "pytorch", "ray", "trainer"]


class WorkloadKind(Spec, kw_only=True, frozen=True):
    """A kind that describes pods. In a path, `*` is every value of a map and `[]` every item of a list."""

    group: Annotated[str, about("the API group, without a version", pattern=r"^[a-z0-9.-]*$")]
    kind: Annotated[str, about("the kind", pattern=r"^[A-Za-z0-9]+$")]
    resource: Annotated[str, about("the plural in URLs; default: the kind and s", pattern="^[a-z0-9-]*$")] = ""

    # Where its pods are.
    templates: Annotated[_Paths, about("paths to pod templates")] = ()
    pod_specs: Annotated[_Paths, about("paths to pod specs written inline")] = ()
    containers: Annotated[_InnerPaths, about("paths from each inline pod spec to further containers")] = ()
    pod_metadata: Annotated[dict[str, _Path], about("for an inline pod spec, the map with its pods' labels")] = {}
    resources: Annotated[_Paths, about("paths to one container's limits and requests")] = ()
    gpu_fields: Annotated[_Paths, about("paths to a {name, quantity} pair")] = ()
    gpu_counts: Annotated[_Paths, about("paths to each pod's GPUs as a plain number")] = ()
    gpu_resource: Annotated[str, about("the resource that such a number counts; default: nvidia.com/gpu")] = ""
    gpu_resource_key: Annotated[str, about("a key beside such a number that may name another resource")] = ""
    wraps: Annotated[_Paths, about("paths to whole objects that its operator creates")] = ()

    # How many there are, and how they belong together.
    counts: Annotated[_Counts, about("for each of those paths, its pods: a number, a path, or paths to multiply")] = {}
    counter: Annotated[CounterName | None, about("built-in arithmetic, for a path that counts does not list")] = None
    copies: Annotated[_Path | None, about("the path to a number of copies, each of all its pods")] = None
    defaults: Annotated[dict[str, _Number], about("for a path in counts or copies, its value if absent; else 1")] = {}
    lifetime: Annotated[Literal["batch", "service"] | None, about("whether it finishes or keeps running")] = None
    periodic: Annotated[bool | None, about("whether it makes jobs on a schedule")] = None
    gang: Annotated[Literal["scheduler", "kueue"] | None, about("what makes its pods start together")] = None
    min_available: Annotated[_Path | None, about("the path to the gang's size; default: all its pods")] = None
    interdependent: Annotated[bool, about("whether its pods wait for each other under any scheduler")] = False
    distributed: Annotated[bool | None, about("whether all its pods work as one program")] = None
    stable_names: Annotated[bool | None, about("whether its pods can find each other by name")] = None
    runtime: Annotated[_Runtime | None, about("the operator whose fields say how its processes are started")] = None
    per_node: Annotated[bool | None, about("whether it runs one pod on each node")] = None
    rolling_update: Annotated[bool | None, about("whether spec.strategy replaces its pods as a Deployment's")] = None

    # What its operator does.
    operator_accounts: Annotated[_Names, about("its operator's ServiceAccounts: part of a name, or ns:name")] = ()
    children: Annotated[_Names, about("kinds that are in no row and stand between it and its pods")] = ()
    as_written: Annotated[tuple[Aspect, ...], about("what its operator adds nothing to")] = ()
    patch_keys: Annotated[_Names, about("keys in or above a pod spec by which it may add mounts all the same")] = ()
    over_runtime: Annotated[bool | None, about("whether its containers are laid over a ServingRuntime's")] = None
    placeholders: Annotated[bool | None, about("whether its operator fills in {{placeholders}}")] = None
    sets_service_links: Annotated[bool | None, about("whether it has a default for enableServiceLinks")] = None
    scheduling_writable: Annotated[bool | None, about("false if `fix` must write no scheduling field into it")] = None

    # Time and queues.
    deadline: Annotated[_Path | None, about("the path to its deadline in seconds, or pod if only pods have one")] = None
    deadline_inherited: Annotated[bool | None, about("whether another object may give it a deadline")] = None
    suspend: Annotated[_Path | None, about("the path to the field that stops it making pods")] = None
    stop_annotation: Annotated[str, about("an annotation that stops it")] = ""
    queue_reads: Annotated[Literal["template", "pods"] | None, about("what Kueue weighs, if it knows the kind")] = None
    queue_labels: Annotated[_Paths, about("where Kueue's label counts; default: metadata.labels, and pod")] = ()
    volcano_queue: Annotated[_Paths, about("paths to the name of its Volcano queue")] = ()
    kai_queue: Annotated[_Paths, about("paths to the name of its KAI queue, besides KAI's own labels")] = ()
    scheduler: Annotated[str, about("the scheduler that its pods get unless it names another")] = ""
    scheduler_field: Annotated[_Path | None, about("the path to the field that names the scheduler")] = None

    def __post_init__(self) -> None:
        if self.kind and not (self.pod_patterns or self.wraps):
            raise ValueError("give at least one of templates, podSpecs, resources, gpuFields, gpuCounts and wraps")
        for pattern, stated in self.counts.items():
            for factor in factors_of(stated):
                if not re.fullmatch(r"[0-9]{1,9}|[A-Za-z*].*", factor):
                    raise ValueError(f"counts: {quote(factor)} is neither a path nor a whole number of pods")
                _check_beside("counts", factor, pattern, self.pod_patterns)
        for pattern, path in self.pod_metadata.items():
            _check_beside("podMetadata", path, pattern, self.pod_specs)
        factors = [self.copies or "", *(factor for stated in self.counts.values() for factor in factors_of(stated))]
        for path in self.defaults.keys() - factors:
            raise ValueError(f"defaults: {quote(path)} is in neither counts nor copies")
        for column, field in (("minAvailable", self.min_available), ("copies", self.copies), ("suspend", self.suspend)):
            if field and up_to_last_wildcard(field):
                raise ValueError(f"{column} is one field, so its path takes no [] or *")

    @property
    def plural(self) -> str:
        return self.resource or f"{self.kind.lower()}s"

    @property
    def built_in(self) -> bool:
        """Whether it is one of Kubernetes' own kinds."""
        return (self.group, self.kind) in _BUILT_IN_BY_NAME

    @property
    def pod_patterns(self) -> _Paths:
        """All the paths that lead to a pod, or to what one asks for."""
        return (*self.templates, *self.pod_specs, *self.resources, *self.gpu_fields, *self.gpu_counts)

    @property
    def suspend_path(self) -> KeyPath | None:
        return steps_of(self.suspend) if self.suspend else None

    @property
    def queue_label_patterns(self) -> _Paths:
        """The label maps in which Kueue's label counts. Unless the row says, Kueue may have been taught the kind."""
        return self.queue_labels or (OWN_LABELS, ON_THE_POD)

    @property
    def labelled_by_kueue(self) -> bool:
        """Whether Kueue's webhook writes the default queue's label on the object itself, and not on its children."""
        return self.queue_reads is not None and self.queue_label_patterns[0] == OWN_LABELS


def factors_of(stated: str | int | _Paths) -> tuple[str, ...]:
    """An entry of `counts`, as the paths and numbers to multiply."""
    return stated if isinstance(stated, tuple) else (str(stated),)


def _check_beside(column: str, path: str, pattern: str, patterns: _Paths) -> None:
    """Raise ValueError unless the pattern is one of these, and each of its matches tells where the path is."""
    if pattern not in patterns:
        raise ValueError(f"{column}: {unknown('path', pattern, patterns)}")
    start = up_to_last_wildcard(path)
    if steps_of(pattern)[: len(start)] != start:
        raise ValueError(f"{column}: up to its last [] or *, {quote(path)} must be the same as {quote(pattern)}")


class PartsKind(Spec, kw_only=True, frozen=True):
    """Kinds that hold parts of pods. kinds.yaml explains the fields."""

    group: str
    kinds: tuple[str, ...]
    within: tuple[str, ...] = ()
    texts: _Paths = ()
    keys: tuple[str, ...] = ("resources",)
    chart: bool = False


_TABLE = read_data_file(__file__, "kinds.yaml")
POD = msgspec.convert(_TABLE["pod"], WorkloadKind)
BUILT_IN = msgspec.convert(_TABLE["builtIn"], tuple[WorkloadKind, ...])
CUSTOM = msgspec.convert(_TABLE["custom"], tuple[WorkloadKind, ...])
UNKNOWN_KIND = WorkloadKind(group="", kind="")  # the row of any kind that has none
_BUILT_IN_BY_NAME = {(row.group, row.kind): row for row in (POD, *BUILT_IN)}
_BLUEPRINTS = {(row.group, row.kind): row for row in msgspec.convert(_TABLE["blueprints"], list[WorkloadKind])}
_NOT_WORKLOADS = tuple(_TABLE["notWorkloads"])
_PARTS = {
    (row.group, kind): row for row in msgspec.convert(_TABLE["parts"], tuple[PartsKind, ...]) for kind in row.kinds
}
_CLAIM_SPECS = {"ResourceClaim": ("spec",), "ResourceClaimTemplate": ("spec", "spec")}
_CONTAINER_LISTS = ("containers", "initContainers")
_NESTED = (dict, list)


def group_of(obj: JsonMap) -> str:
    """The API group of an object, or of an ownerReference."""
    group = as_text(obj.get("apiVersion")).rpartition("/")[0]
    return "apps" if group == "extensions" else group


def claim_spec_path(obj: JsonMap) -> KeyPath | None:
    """Where a ResourceClaim or its template keeps the claim's spec. None for any other kind."""
    return _CLAIM_SPECS.get(as_text(obj.get("kind"))) if group_of(obj) == "resource.k8s.io" else None


def parts_kind_of(obj: JsonMap) -> PartsKind | None:
    return _PARTS.get((group_of(obj), as_text(obj.get("kind"))))


def is_never_workload(obj: JsonMap) -> bool:
    return "apiVersion" in obj and group_of(obj).endswith(_NOT_WORKLOADS)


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

    def as_partial(self) -> "PodLocation":
        """The same place in a patch or a wrapper, where the API server does not validate it."""
        return replace(self, shape=PodShape.PARTIAL) if self.shape in (PodShape.POD, PodShape.TEMPLATE) else self

    def path_to(self, pattern: str | None) -> KeyPath | None:
        """Where a path of the row leads for this pod. None if its wildcards are about other pods."""
        own = self.path[len(self.root) :]
        if pattern is None or not leads_into(up_to_last_wildcard(pattern), own):
            return None
        return (*self.root, *fill_wildcards(pattern, own))


UNSEARCHED = PodLocation(PodShape.NOTHING, ())
_POD_LOCATIONS = [PodLocation(PodShape.POD, ("spec",), ("metadata",), kind=POD, pattern="spec")]


class _SearchTooLongError(Exception):
    pass


class KnownKinds:
    """The kinds in kinds.yaml, and those that policies add."""

    def __init__(self, custom: Iterable[WorkloadKind] = ()) -> None:
        self.custom = tuple(custom)
        self._rows = {(row.group, row.kind): row for row in CUSTOM}
        for row in self.custom:
            earlier = self._rows.get((row.group, row.kind))
            self._rows[row.group, row.kind] = _redefined(earlier, row) if earlier else row
        self._rows |= _BUILT_IN_BY_NAME
        self._parents: dict[str, list[WorkloadKind]] = {}
        for row in self._rows.values():
            for child in row.children:
                self._parents.setdefault(child, []).append(row)

    def all(self) -> list[WorkloadKind]:
        """The row of each kind of workload, but for the Pod's."""
        return [row for row in self._rows.values() if row is not POD]

    def find(self, group: str, kind: str) -> WorkloadKind | None:
        """The row of a kind of workload other than the Pod."""
        row = self._rows.get((group, kind))
        return None if row is POD else row

    def row_of(self, obj: JsonMap) -> WorkloadKind:
        """The row of an object, or of an ownerReference; UNKNOWN_KIND if it has none."""
        name = group_of(obj), as_text(obj.get("kind"))
        return self._rows.get(name) or _BLUEPRINTS.get(name, UNKNOWN_KIND)

    def operated_as(self, owner: JsonMap) -> list[WorkloadKind]:
        """The rows whose operators make objects for this owner: its own, and any that lists it among its children."""
        return [self.row_of(owner), *self._parents.get(as_text(owner.get("kind")), ())]

    def locations(self, obj: JsonMap, most: int | None = None) -> list[PodLocation]:
        """The places that its row names and then, in a custom resource, those recognised by their structure.

        With `most`, the search is bounded too: past MAX_VALUES it gives UNSEARCHED alone.
        """
        if is_pod(obj):
            return _POD_LOCATIONS
        try:
            return list(islice(self._locations(obj, (), repeat(0) if most is None else count()), most))
        except _SearchTooLongError:
            return [UNSEARCHED]

    def _locations(self, whole: JsonMap, root: KeyPath, visits: Iterator[int]) -> Iterator[PodLocation]:
        obj = dig(whole, root)
        row = self.row_of(obj)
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
            yield from (replace(each, wrapper=row) for each in self._locations(whole, wrapped, visits))
        for location in _discover(obj, root, taken, visits):
            yield replace(location, kind=row, root=root)


def _redefined(earlier: WorkloadKind, later: WorkloadKind) -> WorkloadKind:
    """A policy's row for a known kind. It says anew where the pods are, and keeps each other column that it omits."""
    stated = {name: value for name, value in msgspec.structs.asdict(later).items() if value not in (None, "", (), {})}
    places = ("resource", "templates", "pod_specs", "containers", "resources", "gpu_fields", "gpu_counts", "wraps")
    counts = {path: each for path, each in earlier.counts.items() if path in later.pod_patterns} | later.counts
    factors = {later.copies or earlier.copies, *chain.from_iterable(map(factors_of, counts.values()))}
    merged = {
        "counts": counts,
        "defaults": {path: each for path, each in earlier.defaults.items() if path in factors} | later.defaults,
        "pod_metadata": {path: each for path, each in earlier.pod_metadata.items() if path in later.pod_specs}
        | later.pod_metadata,
        "interdependent": later.interdependent or earlier.interdependent,
    }
    return replace(earlier, **(stated | {name: getattr(later, name) for name in places} | merged))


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

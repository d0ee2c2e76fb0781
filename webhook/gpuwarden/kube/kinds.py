"""Finds the places in any object where a pod, or part of one, is described."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import lru_cache
from itertools import chain, count, islice, repeat
from typing import Annotated, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.reader import read_data_file
from gpuwarden.documents.typed import Spec, about
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.limits import MAX_DEPTH, MAX_VALUES
from gpuwarden.wording import quote, unknown

_Path = Annotated[str, about("a dotted path", pattern=r"^[^.\[\]]+(\[\*?\])?(\.[^.\[\]]+(\[\*?\])?)*$")]
_Paths = tuple[_Path, ...]
_Counts = dict[str, _Path | Annotated[int, msgspec.Meta(ge=0)]]
_WILDCARDS = {"[]": int, "*": str}


class WorkloadKind(Spec, kw_only=True, frozen=True):
    """A kind that describes pods. In a path, `*` is every value of a map and `[]` every item of a list."""

    group: Annotated[str, about("the API group, without a version", pattern=r"^[a-z0-9.-]*$")]
    kind: Annotated[str, about("the kind", pattern=r"^[A-Za-z0-9]+$")]
    resource: Annotated[str, about("the plural in URLs; default: the kind and s", pattern="^[a-z0-9-]*$")] = ""
    templates: Annotated[_Paths, about("paths to pod templates")] = ()
    pod_specs: Annotated[_Paths, about("paths to pod specs written inline")] = ()
    containers: Annotated[_Paths, about("paths from each inline pod spec to further containers")] = ()
    resources: Annotated[_Paths, about("paths to one container's limits and requests")] = ()
    gpu_fields: Annotated[_Paths, about("paths to a {name, quantity} pair")] = ()
    counts: Annotated[_Counts, about("for each of those paths, the path to its number of pods, or the number")] = {}
    lifetime: Annotated[Literal["batch", "service"] | None, about("whether it finishes or keeps running")] = None
    gang: Annotated[Literal["scheduler", "kueue"] | None, about("what makes its pods start together")] = None
    min_available: Annotated[_Path | None, about("the path to the gang's size; default: all its pods")] = None
    interdependent: Annotated[bool, about("whether its pods wait for each other under any scheduler")] = False

    def __post_init__(self) -> None:
        if not (self.templates or self.pod_specs or self.resources or self.gpu_fields):
            raise ValueError("give at least one of templates, podSpecs, resources and gpuFields")
        declared = (*self.templates, *self.pod_specs, *self.resources, *self.gpu_fields)
        for pattern, stated in self.counts.items():
            if pattern not in declared:
                raise ValueError(f"counts: {unknown('path', pattern, declared)}")
            if not re.fullmatch(r"[0-9]{1,9}|[A-Za-z*].*", str(stated)):
                raise ValueError(f"counts: {quote(stated)} is neither a path nor a whole number of pods")
            if isinstance(stated, str) and not _shares_wildcards(stated, pattern):
                raise ValueError(
                    f"counts: up to its last [] or *, {quote(stated)} must be the same as {quote(pattern)}"
                )
        if self.min_available and not _shares_wildcards(self.min_available, ""):
            raise ValueError("minAvailable is one field, so its path takes no [] or *")

    def declaration_of(self, location: "PodLocation") -> tuple[str, KeyPath] | None:
        """The pattern that names the location, and the path that it matched. None for a discovered one."""
        candidates = {
            PodShape.RESOURCES: [(self.resources, location.path)],
            PodShape.GPU_FIELD: [(self.gpu_fields, location.path)],
            PodShape.TEMPLATE: [(self.templates, location.path[:-1])],
            PodShape.PARTIAL: [
                (self.pod_specs, location.path),
                (self.templates if location.path[-1:] == ("spec",) else (), location.path[:-1]),
            ],
        }
        for patterns, path in candidates.get(location.shape, ()):
            for pattern in patterns:
                if _matches(pattern, path):
                    return pattern, path
        return None

    def declaration_beside(self, path: KeyPath) -> tuple[str, KeyPath] | None:
        """For a path within a role, the pattern and path of that role's template, which may be absent."""
        for pattern in (*self.templates, *self.resources, *self.gpu_fields):
            role, _, field = pattern.rpartition(".")
            depth = len(_steps(role))
            if depth > 1 and _steps(pattern)[-1] not in _WILDCARDS and _matches(role, path[:depth]):
                return pattern, (*path[:depth], field)
        return None

    @property
    def plural(self) -> str:
        return self.resource or f"{self.kind.lower()}s"


class PartsKind(Spec, kw_only=True, frozen=True):
    """Kinds that hold parts of pods. kinds.yaml explains the fields."""

    group: str
    kinds: tuple[str, ...]
    within: tuple[str, ...] = ()
    texts: _Paths = ()
    keys: tuple[str, ...] = ("resources",)
    chart: bool = False


class PodShape(Enum):
    """What stands at a location."""

    POD = "a Pod"
    TEMPLATE = "a built-in kind's template, which the API server validates"
    PARTIAL = "a pod spec that something else may complete: a custom resource's, or a patch's"
    CONTAINER = "a container outside any pod spec"
    RESOURCES = "the limits and requests of a known kind's container"
    GPU_FIELD = "a resource name and a quantity"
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

    def as_partial(self) -> "PodLocation":
        """The same place in a patch, which holds only a part of the pod."""
        return replace(self, shape=PodShape.PARTIAL) if self.shape in (PodShape.POD, PodShape.TEMPLATE) else self


UNSEARCHED = PodLocation(PodShape.NOTHING, ())


class _SearchTooLongError(Exception):
    pass


@lru_cache(maxsize=1024)
def _steps(pattern: str) -> tuple[str, ...]:
    return tuple(pattern.replace("[*]", "[]").replace("[]", ".[]").split(".")) if pattern else ()


def _matches(pattern: str, path: KeyPath) -> bool:
    steps = _steps(pattern)
    return len(steps) == len(path) and all(
        step == key or type(key) is _WILDCARDS.get(step) for step, key in zip(steps, path, strict=True)
    )


def _shares_wildcards(pattern: str, other: str) -> bool:
    steps = _steps(pattern)
    end = max((at + 1 for at, step in enumerate(steps) if step in _WILDCARDS), default=0)
    return steps[:end] == _steps(other)[:end]


def fill_wildcards(pattern: str, beside: KeyPath) -> KeyPath:
    """The pattern as a path, with each wildcard taking the step that `beside` has in its place."""
    return tuple(beside[at] if step in _WILDCARDS else step for at, step in enumerate(_steps(pattern)))


_TABLE = read_data_file(__file__, "kinds.yaml")
BUILT_IN = msgspec.convert(_TABLE["builtIn"], tuple[WorkloadKind, ...])
CUSTOM = msgspec.convert(_TABLE["custom"], tuple[WorkloadKind, ...])
_NOT_WORKLOADS = tuple(_TABLE["notWorkloads"])
_PARTS = {
    (row.group, kind): row for row in msgspec.convert(_TABLE["parts"], tuple[PartsKind, ...]) for kind in row.kinds
}
_CLAIM_SPECS = {"ResourceClaim": ("spec",), "ResourceClaimTemplate": ("spec", "spec")}
_POD_LOCATIONS = [PodLocation(PodShape.POD, ("spec",), ("metadata",))]
_CONTAINER_LISTS = ("containers", "initContainers")
_NESTED = (dict, list)


def group_of(obj: JsonMap) -> str:
    group = as_text(obj.get("apiVersion")).rpartition("/")[0]
    return "apps" if group == "extensions" else group


def claim_spec_path(obj: JsonMap) -> KeyPath | None:
    return _CLAIM_SPECS.get(as_text(obj.get("kind"))) if group_of(obj) == "resource.k8s.io" else None


def parts_kind_of(obj: JsonMap) -> PartsKind | None:
    return _PARTS.get((group_of(obj), as_text(obj.get("kind"))))


def is_never_workload(obj: JsonMap) -> bool:
    return "apiVersion" in obj and group_of(obj).endswith(_NOT_WORKLOADS)


class KnownKinds:
    """The kinds in kinds.yaml, and those that policies add."""

    def __init__(self, custom: Iterable[WorkloadKind] = ()) -> None:
        self.custom = tuple(custom)
        self._built_in = {(kind.group, kind.kind): kind for kind in BUILT_IN}
        self._custom: dict[tuple[str, str], WorkloadKind] = {}
        for kind in (*CUSTOM, *self.custom):
            earlier = self._custom.get((kind.group, kind.kind))
            self._custom[kind.group, kind.kind] = _redefined(earlier, kind) if earlier else kind

    def find(self, group: str, kind: str) -> WorkloadKind | None:
        return self._built_in.get((group, kind)) or self._custom.get((group, kind))

    def locations(self, obj: JsonMap, most: int | None = None) -> list[PodLocation]:
        """The declared locations and then, in a custom resource, those recognised by their structure.

        With `most`, the search is bounded too: past MAX_VALUES it gives UNSEARCHED alone.
        """
        if obj.get("kind") == "Pod" and obj.get("apiVersion", "v1") == "v1":
            return _POD_LOCATIONS
        group, kind = group_of(obj), as_text(obj.get("kind"))
        if built_in := self._built_in.get((group, kind)):
            # A missing template still has its place, so that a GPU under a misspelt key can be reported.
            paths = list(expand(obj, built_in.templates)) or [fill_wildcards(built_in.templates[0], ())]
            return [_template(PodShape.TEMPLATE, path) for path in paths]
        if claim_spec_path(obj):
            return []
        known = self._custom.get((group, kind))
        if not known and is_never_workload(obj):
            return []
        locations = list(islice(_declared_locations(obj, known), most)) if known else []
        taken: set[KeyPath] = {("metadata",), ("status",), *(location.path for location in locations)}
        if not known and (parts := parts_kind_of(obj)):
            taken.update(expand(obj, parts.within))
        visits = repeat(0) if most is None else count()
        try:
            return list(islice(chain(locations, _discover(obj, (), taken, visits)), most))
        except _SearchTooLongError:
            return [UNSEARCHED]


def _redefined(earlier: WorkloadKind, later: WorkloadKind) -> WorkloadKind:
    """A policy that moves a known kind's templates keeps what it does not restate about counts and gangs."""
    declared = {*later.templates, *later.pod_specs, *later.resources, *later.gpu_fields}
    return msgspec.structs.replace(
        later,
        counts={pattern: count for pattern, count in earlier.counts.items() if pattern in declared} | later.counts,
        lifetime=later.lifetime or earlier.lifetime,
        gang=later.gang or earlier.gang,
        min_available=later.min_available or earlier.min_available,
        interdependent=later.interdependent or earlier.interdependent,
    )


def _template(shape: PodShape, path: KeyPath) -> PodLocation:
    return PodLocation(shape, (*path, "spec"), (*path, "metadata"))


def _declared_locations(obj: JsonMap, kind: WorkloadKind) -> Iterator[PodLocation]:
    for path in expand(obj, kind.templates):
        yield _template(PodShape.PARTIAL, path)
    for path in expand(obj, kind.pod_specs):
        inline = expand(obj, kind.containers, path)
        containers = tuple(at for at in inline if {"image", "resources"} & dig(obj, at).keys())
        metadata = (*path, "metadata") if "metadata" in dig(obj, path) else path
        yield PodLocation(PodShape.PARTIAL, path, metadata, containers, substitutes=kind.group == "argoproj.io")
    yield from (PodLocation(PodShape.RESOURCES, path) for path in expand(obj, kind.resources))
    yield from (PodLocation(PodShape.GPU_FIELD, path) for path in expand(obj, kind.gpu_fields))


def expand(obj: JsonMap, patterns: Iterable[str], base: KeyPath = (), of_type: type = dict) -> Iterator[KeyPath]:
    """The paths of the maps, or values of another type, that the patterns lead to."""
    for pattern in patterns:
        paths = [base]
        for step in _steps(pattern):
            if step == "[]":
                paths = [(*path, at) for path in paths for at in range(len(as_list(dig(obj, path))))]
            elif step == "*":
                paths = [(*path, key) for path in paths for key in as_map(dig(obj, path))]
            else:
                paths = [(*path, step) for path in paths]
        yield from (path for path in paths if type(dig(obj, path)) is of_type)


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
    elif "resources" in value and {"limits", "requests"} & as_map(value.get("resources")).keys():
        is_container = type(value.get("image")) is str and ("name" in value or path[-1:] == ("container",))
        yield PodLocation(PodShape.CONTAINER if is_container else PodShape.BLOCK, path, substitutes=True)
    for key, item in value.items():
        if item and type(item) in _NESTED:
            yield from _discover(item, (*path, key), taken, visits)

"""A read-only view of any object that describes pods: how many of each, and which must start together."""

from collections.abc import Container, Iterable, Sequence
from enum import Enum
from itertools import chain, groupby

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import JsonMap, KeyPath, as_map, as_text, dig, existing_part
from gpuwarden.kube.default_labels import source_of_labels
from gpuwarden.kube.kinds import ON_THE_POD, POD, UNKNOWN_KIND, KnownKinds, factors_of, group_of
from gpuwarden.kube.locations import POD_SPECS, PodLocation, PodShape, pod_locations
from gpuwarden.kube.objects import name_of
from gpuwarden.kube.path_patterns import expand, fill_wildcards, leads_into, steps_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.pod_counts import (
    COUNTERS,
    Size,
    fixed,
    product,
    read_count,
    read_text_count,
    repeated,
    smaller,
    total,
)
from gpuwarden.kube.quantity import Amount, quantity_or_none
from gpuwarden.kube.schedulers import KUEUE_POD_GROUP, KUEUE_POD_GROUP_SIZE, QUEUE_LABEL
from gpuwarden.kube.selectors import label_text
from gpuwarden.lazy import lazy
from gpuwarden.wording import clip, quote

VOLCANO_GROUP_ANNOTATIONS = ("scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name")
_POD_GROUP_KEYS: tuple[KeyPath, ...] = (
    *(("annotations", key) for key in VOLCANO_GROUP_ANNOTATIONS),
    ("labels", "scheduling.x-k8s.io/pod-group"),  # the coscheduling plugin
    ("annotations", "pod-group-name"),  # KAI
    ("annotations", KUEUE_POD_GROUP),
    ("labels", KUEUE_POD_GROUP),
)
_KEYS_THAT_NAME_NO_ROLE = ("spec", "template", "podSpec", "extraPodSpec", "resources", "limits", "requests", "gpu")
_NAME_SUFFIXES = ("PodTemplate", "GroupSpec", "Template", "Spec")


class GangCause(Enum):
    SCHEDULER = "the kind's own scheduler always starts them together"
    KUEUE = "they start together only under Kueue or a gang scheduler, and otherwise one by one"
    POD_GROUP = "the pods name a pod group"


class Gang(Struct, frozen=True):
    size: int | None  # the pods that must start together; None when unknown, as when a PodGroup object holds it
    cause: GangCause
    path: KeyPath  # where to point a finding
    pod_group: str = ""
    interdependent: bool = False  # the pods wait for each other, so taking turns is no use under any scheduler

    @property
    def is_all_or_nothing(self) -> bool:
        """Whether no pod is of use unless the whole gang runs, with or without a queue."""
        return self.interdependent or self.cause is GangCause.SCHEDULER


def named_pod_group(obj: JsonMap, metadata_paths: Iterable[KeyPath]) -> Gang | None:
    """The first pod group that a pod's metadata names."""
    for metadata in metadata_paths:
        for key in _POD_GROUP_KEYS:
            if name := as_text(dig(obj, (*metadata, *key))):
                size_path = (*metadata, "annotations", KUEUE_POD_GROUP_SIZE)
                size = read_text_count(obj, size_path, None) if KUEUE_POD_GROUP in key else None
                return Gang(size, GangCause.POD_GROUP, (*metadata, *key), name)
    return None


class PodSet(Struct, frozen=True):
    """The pods that one location describes, as in Kueue's PodSet. A number is None when the object does not tell.

    The sum of `count` times what each location asks for is the workload's total. So where two
    locations state the same request, one of them has a count of 0.
    """

    location: PodLocation
    name: str  # the role, task or group; "" when the workload has only one
    count: int | None  # pods that run at once
    count_path: KeyPath  # where to point a finding about the count
    least: int | None  # the fewest with which a gang scheduler or Kueue lets the workload run
    most: int | None  # what its own autoscaling may reach; the count if it has none, and None if it has no limit
    job_path: KeyPath | None = None  # the batch JobSpec around the template
    shares_pods: bool = False  # describes a part of pods that another set counts, such as a sidecar
    runs_later: bool = False  # starts only when another set has finished, as a stage of a JobSet can


class Workload:
    """An object with the places where it describes pods."""

    def __init__(self, obj: JsonMap, locations: Sequence[PodLocation], kinds: KnownKinds) -> None:
        self.object = obj
        self.locations = locations
        self.kinds = kinds
        self.row = kinds.row_of(obj)

    @property
    def group(self) -> str:
        return group_of(self.object)

    @property
    def kind(self) -> str:
        return as_text(self.object.get("kind"))

    @property
    def name(self) -> str:
        return name_of(self.object)

    @property
    def labels(self) -> JsonMap:
        return as_map(dig(self.object, ("metadata", "labels")))

    @property
    def annotations(self) -> JsonMap:
        return as_map(dig(self.object, ("metadata", "annotations")))

    @property
    def queue_name(self) -> str:
        """The Kueue LocalQueue that the workload's own labels will name. Without one, it may get the default queue."""
        patterns = [pattern for pattern in self.row.queue_label_patterns if pattern != ON_THE_POD]
        filled_in = (source_of_labels(self.object, steps_of(pattern)) for pattern in patterns)
        maps = chain(expand(self.object, patterns), filled_in)
        names = (label_text(dig(self.object, (*path, QUEUE_LABEL))) for path in maps)
        return next(filter(None, names), "")

    @property
    def is_blueprint(self) -> bool:
        """Whether it only holds templates that workloads refer to. Of a kind with no row, only the name can tell."""
        return self.kind.endswith(("Template", "Runtime")) if self.row is UNKNOWN_KIND else bool(self.row.blueprint)

    @property
    def is_service(self) -> bool:
        """Whether it runs until it is deleted."""
        return self._lifetime == "service"

    @property
    def runs_to_completion(self) -> bool:
        """Whether it finishes by itself. For an unknown kind, neither this nor `is_service` is true."""
        return self._lifetime == "batch"

    @lazy
    def pod_sets(self) -> list[PodSet]:
        """One for each location, in the same order."""
        if self.row is POD:
            return [PodSet(location, "", 1, location.path, 1, 1) for location in self.locations]
        sets: list[PodSet] = []
        for root, group in groupby(self.locations, key=lambda location: location.root):
            locations = list(group)
            sets += self._wrapped_sets(root, locations) if root else self._own_sets(locations)
        if len({pod_set.name for pod_set in sets if not pod_set.shares_pods}) == 1:
            return [replace(pod_set, name="") for pod_set in sets]
        return sets

    @property
    def pod_count(self) -> int | None:
        """All the pods that its sets run at once."""
        return total(pod_set.count for pod_set in self.pod_sets if not pod_set.shares_pods)

    @lazy
    def gang(self) -> Gang | None:
        """The pods that must start together. None where each is scheduled alone, whatever the scheduler."""
        row = self.row
        interdependent = row.interdependent
        if row.gang != "scheduler":
            metadata_paths = (location.metadata_path for location in self.locations if location.metadata_path)
            if named := named_pod_group(self.object, metadata_paths):
                return replace(named, interdependent=interdependent)
        sets = [pod_set for pod_set in self.pod_sets if not pod_set.shares_pods]
        if row.gang is None or not sets:
            return None
        size = total(pod_set.least for pod_set in sets)
        path = max(sets, key=lambda pod_set: pod_set.least or 0).count_path
        if stated := self._min_available:
            size, path = stated
        return Gang(size, GangCause[row.gang.upper()], path, interdependent=interdependent)

    def __str__(self) -> str:
        kind = clip(self.kind) or "object"
        return f"{kind} {quote(self.name)}" if self.name else kind

    @property
    def _lifetime(self) -> str | None:
        if not (self.row is POD or self.row.wraps):
            return self.row.lifetime
        lifetimes = {_lifetime_at(self.object, location) for location in self.locations}
        return lifetimes.pop() if len(lifetimes) == 1 else None

    @property
    def _min_available(self) -> tuple[int | None, KeyPath] | None:
        """The gang's size and its path, where the object states it."""
        if not self.row.min_available:
            return None
        path = steps_of(self.row.min_available)
        size = read_count(self.object, path, 0)
        return None if size == 0 else (size, existing_part(self.object, path))

    def _wrapped_sets(self, root: KeyPath, locations: list[PodLocation]) -> list[PodSet]:
        """The sets of an object that this one wraps, with their paths from the wrapper."""
        wrapped = dig(self.object, root)
        inner = Workload(wrapped, pod_locations(wrapped, self.kinds), self.kinds)
        if inner.row.wraps:
            return [self._pod_set(location, location.path) for location in locations]
        return [
            replace(
                pod_set,
                location=location,
                name=pod_set.name or inner.name,
                count_path=(*root, *pod_set.count_path),
                job_path=pod_set.job_path and (*root, *pod_set.job_path),
            )
            for pod_set, location in zip(inner.pod_sets, locations, strict=False)
        ]

    def _own_sets(self, locations: list[PodLocation]) -> list[PodSet]:
        """The sets of the object's own locations. Each template is counted, and each part takes that count."""
        if self.row is UNKNOWN_KIND:
            return [self._pod_set(location, location.path) for location in locations]
        # A role is the map around a template. For each, the index of its template, or None if it has several.
        roles: dict[KeyPath, int | None] = {}
        declared: dict[int, tuple[str, KeyPath]] = {}
        parts: list[int] = []
        for at, location in enumerate(locations):
            found = (location.pattern, location.declared_path) if location.pattern else _stand_in(location, roles)
            if found:
                declared[at] = found
            if not found or (location.shape not in POD_SPECS and roles.get(found[1][:-1]) is not None):
                parts.append(at)
            else:
                roles[found[1][:-1]] = None if found[1][:-1] in roles else at
        sizes = self._sizes(declared)
        sets = [
            self._pod_set(location, declared[at][1] if at in declared else location.path, sizes.get(at))
            for at, location in enumerate(locations)
        ]
        self._join_parts(sets, parts, roles)
        return self._lower_to_min_available(sets)

    def _sizes(self, declared: dict[int, tuple[str, KeyPath]]) -> dict[int, Size]:
        """The size of each declared location, by the row's `counts`, or else its `counter`, times its `copies`."""
        row = self.row
        sizes = {at: self._stated_size(*each) for at, each in declared.items() if each[0] in row.counts}
        if row.counter:
            rest = {at: path for at, (_, path) in declared.items() if at not in sizes}
            sizes.update(zip(rest, COUNTERS[row.counter](self.object, list(rest.values())), strict=True))
        if row.copies:
            copies = product(self.object, [(steps_of(row.copies), row.defaults.get(row.copies, 1))])
            sizes = {at: repeated(size, copies) for at, size in sizes.items()}
        return sizes

    def _stated_size(self, pattern: str, path: KeyPath) -> Size:
        row, size = self.row, fixed(1, path)
        for factor in factors_of(row.counts[pattern]):
            field = fill_wildcards(factor, path), row.defaults.get(factor, 1)
            times = fixed(int(factor), path) if factor.isdecimal() else product(self.object, [field])
            size = times if size.count == 1 else repeated(size, times)
        return replace(size, least=size.count if row.gang else smaller(size.count, 1))

    def _pod_set(self, location: PodLocation, path: KeyPath, size: Size | None = None) -> PodSet:
        size = size or fixed(None, path)
        name, count_path = _role_name(self.object, path), existing_part(self.object, size.path)
        return PodSet(
            location, name, size.count, count_path, size.least, size.most, size.job_path, runs_later=size.runs_later
        )

    def _join_parts(self, sets: list[PodSet], parts: list[int], roles: dict[KeyPath, int | None]) -> None:
        """Give each container or resources block the numbers of the template that it stands beside."""
        requests: dict[int, dict[str, Amount | None]] = {}
        wholes = tuple(sets)
        for at in parts:
            location = sets[at].location
            is_pod_spec = location.shape in POD_SPECS
            depths = [len(location.path)] if is_pod_spec else range(len(location.path), -1, -1)
            whole = next((roles[path] for depth in depths if (path := location.path[:depth]) in roles), None)
            if whole is None:
                sets[at] = replace(sets[at], shares_pods=not is_pod_spec)
                continue
            sets[at] = replace(wholes[whole], location=location, shares_pods=True)
            if is_pod_spec or location.shape is PodShape.CONTAINER:
                continue  # a further container adds to the pod; a bare amount may only repeat what it has
            if whole not in requests:
                requests[whole] = self._extended_resources(wholes[whole].location)
            own, others = self._extended_resources(location), requests[whole]
            if twice := [name for name in own if name in others]:
                if location.shape is PodShape.GPU_FIELD and any(own[name] != others[name] for name in twice):
                    # Spark's operator writes the field over the template's limit.
                    sets[at], sets[whole] = replace(sets[at], shares_pods=False), _uncounted(wholes[whole])
                else:
                    sets[at] = _uncounted(sets[at])

    def _extended_resources(self, location: PodLocation) -> dict[str, Amount | None]:
        return {
            name: quantity_or_none(amount)
            for container in Pod(self.object, location).containers
            for name, amount in (container.requests | container.limits).items()
            if "/" in name
        }

    def _lower_to_min_available(self, sets: list[PodSet]) -> list[PodSet]:
        """Apply a stated minAvailable: each set's `least` becomes the pods that the gang cannot get from the others."""
        if not (stated := self._min_available):
            return sets
        wholes = [pod_set for pod_set in sets if not pod_set.shares_pods]
        size, pods, asked = stated[0], total(each.count for each in wholes), total(each.least for each in wholes)
        if size is None or pods is None or asked is None:
            return [replace(pod_set, least=None) for pod_set in sets]
        lowered = []
        for pod_set in sets:
            if pod_set.count is not None:
                needed = max(pod_set.count - max(pods - size, 0), 0)
                pod_set = replace(pod_set, least=needed if size < asked else max(needed, pod_set.least or 0))
            lowered.append(pod_set)
        return lowered


def _lifetime_at(obj: JsonMap, location: PodLocation) -> str | None:
    if location.kind is not POD:
        return location.kind.lifetime
    return "batch" if dig(obj, (*location.path, "restartPolicy")) in ("Never", "OnFailure") else "service"


def _stand_in(location: PodLocation, roles: Container[KeyPath]) -> tuple[str, KeyPath] | None:
    """The pattern and path of the missing template that a discovered location stands in for, if it does.

    A Spark role needs no template, so the first thing that is found in one is counted as its pods.
    """
    row = location.kind
    for pattern in (*row.templates, *row.resources, *row.gpu_fields):
        *role, field = steps_of(pattern)
        if len(role) > 1 and field not in ("*", "[]") and leads_into(tuple(role), location.path):
            role_path = location.path[: len(role)]
            stands_in = role_path not in roles and (location.shape not in POD_SPECS or location.path == role_path)
            return (pattern, (*role_path, field)) if stands_in else None
    return None


def _uncounted(pod_set: PodSet) -> PodSet:
    """The set with no pods, for a location whose request another set already counts."""
    return replace(pod_set, count=0, least=0, most=0, shares_pods=True)


def _role_name(obj: JsonMap, path: KeyPath) -> str:
    """The name of the nearest list item, or else the nearest key that names a role: headGroupSpec is "head"."""
    for depth in range(len(path), 0, -1):
        step = path[depth - 1]
        if isinstance(step, int):
            item = as_map(dig(obj, path[:depth]))
            return label_text(item.get("groupName") or item.get("name")) or f"{path[depth - 2]}[{step}]"
        if step not in _KEYS_THAT_NAME_NO_ROLE:
            part = next((step.removesuffix(end) for end in _NAME_SUFFIXES if step.endswith(end)), step)
            in_role = "roles" in path[: depth - 2]  # as the leader of each of a DisaggregatedSet's roles is
            return f"{_role_name(obj, path[: path.index('roles') + 2])} {part}" if in_role else part
    return ""

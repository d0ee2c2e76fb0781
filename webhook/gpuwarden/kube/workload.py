"""A read-only view of any object that describes pods: how many of each, and which must start together."""

from collections.abc import Container, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig, existing_part
from gpuwarden.kube.gang import QUEUE_LABEL, named_pod_group
from gpuwarden.kube.gang import Gang as Gang
from gpuwarden.kube.gang import GangCause as GangCause
from gpuwarden.kube.identity import name_of
from gpuwarden.kube.kinds import KnownKinds, PodLocation, PodShape, WorkloadKind, fill_wildcards, group_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.pod_counts import COUNTERS, Size, fixed, read_count, smaller, total
from gpuwarden.kube.quantity import Amount, quantity_or_none
from gpuwarden.kube.selectors import label_text
from gpuwarden.lazy import lazy
from gpuwarden.wording import clip, quote

_POD_SPECS = (PodShape.POD, PodShape.TEMPLATE, PodShape.PARTIAL)
_NAME_SUFFIXES = ("PodTemplate", "GroupSpec", "Template", "Spec")


class PodSet(Struct, frozen=True):
    """The pods that one location describes. A number is None when the object does not tell.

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


class Workload:
    def __init__(self, obj: JsonMap, locations: Sequence[PodLocation], kinds: KnownKinds) -> None:
        self.object = obj
        self.locations = locations
        self._kinds = kinds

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
        """The Kueue LocalQueue that it names. Without one, it may still get its namespace's default queue."""
        return label_text(self.labels.get(QUEUE_LABEL))

    @property
    def is_service(self) -> bool:
        """Whether it runs until it is deleted."""
        return self._lifetime == "service"

    @property
    def runs_to_completion(self) -> bool:
        """Not simply the opposite of `is_service`: for an unknown kind, both are false."""
        return self._lifetime == "batch"

    @lazy
    def pod_sets(self) -> list[PodSet]:
        """One for each location, in the same order."""
        if self._is_pod:
            return [PodSet(location, "", 1, location.path, 1, 1) for location in self.locations]
        if self._known is None:
            sets = [self._pod_set(location, location.path) for location in self.locations]
        else:
            sets = self._lower_to_min_available(self._sets_of_known_kind(self._known))
        if len({pod_set.name for pod_set in sets if not pod_set.shares_pods}) == 1:
            return [replace(pod_set, name="") for pod_set in sets]
        return sets

    @property
    def pod_count(self) -> int | None:
        """All the pods that its sets run at once."""
        return total(pod_set.count for pod_set in self.pod_sets if not pod_set.shares_pods)

    @lazy
    def gang(self) -> Gang | None:
        """None where each pod is scheduled alone, whatever the scheduler."""
        known = self._known
        interdependent = known is not None and known.interdependent
        if known is None or known.gang != "scheduler":
            metadata_paths = (location.metadata_path for location in self.locations if location.metadata_path)
            if named := named_pod_group(self.object, metadata_paths):
                return replace(named, interdependent=interdependent)
        sets = [pod_set for pod_set in self.pod_sets if not pod_set.shares_pods]
        if known is None or known.gang is None or not sets:
            return None
        size = total(pod_set.least for pod_set in sets)
        path = max(sets, key=lambda pod_set: pod_set.least or 0).count_path
        if stated := self._min_available:
            size, path = stated
        return Gang(size, GangCause[known.gang.upper()], path, interdependent=interdependent)

    def runs_later(self, pod_set: PodSet) -> bool:
        """Whether the set starts only when another has finished, as a stage of a JobSet can."""
        if self.group != "jobset.x-k8s.io":
            return False
        stage = as_map(dig(self.object, pod_set.location.path[:3]))  # spec.replicatedJobs[N]
        return any(as_map(each).get("status") == "Complete" for each in as_list(stage.get("dependsOn")))

    def __str__(self) -> str:
        kind = clip(self.kind) or "object"
        return f"{kind} {quote(self.name)}" if self.name else kind

    @property
    def _is_pod(self) -> bool:
        return self.kind == "Pod" and not self.group

    @lazy
    def _known(self) -> WorkloadKind | None:
        return self._kinds.find(self.group, self.kind)

    @property
    def _lifetime(self) -> str | None:
        if self._is_pod:
            return "batch" if dig(self.object, ("spec", "restartPolicy")) in ("Never", "OnFailure") else "service"
        return self._known.lifetime if self._known else None

    @property
    def _min_available(self) -> tuple[int | None, KeyPath] | None:
        """The gang's size and its path, where the object states it."""
        if not self._known or not self._known.min_available:
            return None
        path = fill_wildcards(self._known.min_available, ())
        size = read_count(self.object, path, 0)
        return None if size == 0 else (size, existing_part(self.object, path))

    def _sets_of_known_kind(self, known: WorkloadKind) -> list[PodSet]:
        sets: list[PodSet] = []
        # By the map that holds a declared location, such as a role: that location's position, or None for several.
        holders: dict[KeyPath, int | None] = {}
        parts: list[int] = []
        for at, location in enumerate(self.locations):
            if not (declared := known.declaration_of(location) or _stands_in(known, location, holders)):
                sets.append(self._pod_set(location, location.path))
                parts.append(at)
                continue
            pattern, path = declared
            sets.append(self._pod_set(location, path, self._size(known, pattern, path)))
            if location.shape not in _POD_SPECS and holders.get(path[:-1]) is not None:
                parts.append(at)
            else:
                holders[path[:-1]] = None if path[:-1] in holders else at
        self._join_parts(sets, parts, holders)
        return sets

    def _size(self, known: WorkloadKind, pattern: str, path: KeyPath) -> Size | None:
        stated = known.counts.get(pattern)
        if stated is None:
            counter = COUNTERS.get((known.group, known.kind))
            return counter(self.object, path) if counter else None
        if isinstance(stated, int) or stated.isdecimal():
            size = fixed(int(stated), path)
        else:
            count_path = fill_wildcards(stated, path)
            size = fixed(read_count(self.object, count_path, 1), count_path)
        return size if known.gang else replace(size, least=smaller(size.count, 1))

    def _pod_set(self, location: PodLocation, path: KeyPath, size: Size | None = None) -> PodSet:
        size = size or fixed(None, path)
        name, count_path = _role_name(self.object, path), existing_part(self.object, size.path)
        return PodSet(location, name, size.count, count_path, size.least, size.most, size.job_path)

    def _join_parts(self, sets: list[PodSet], parts: list[int], holders: dict[KeyPath, int | None]) -> None:
        """Give each container or resources block the numbers of the template that it stands beside."""
        requests: dict[int, dict[str, Amount | None]] = {}
        wholes = tuple(sets)
        for at in parts:
            location = sets[at].location
            is_pod_spec = location.shape in _POD_SPECS
            depths = [len(location.path)] if is_pod_spec else range(len(location.path), -1, -1)
            whole = next((holders[path] for depth in depths if (path := location.path[:depth]) in holders), None)
            if whole is None:
                sets[at] = replace(sets[at], shares_pods=not is_pod_spec)
                continue
            sets[at] = replace(wholes[whole], location=location, shares_pods=True)
            if is_pod_spec or location.shape is PodShape.CONTAINER:
                continue  # a further container adds to the pod; a bare amount may only repeat what it has
            if whole not in requests:
                requests[whole] = self._extended_resources(wholes[whole].location)
            own, others = self._extended_resources(location), requests[whole]
            if repeated := [name for name in own if name in others]:
                if location.shape is PodShape.GPU_FIELD and any(own[name] != others[name] for name in repeated):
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
        """With a gang smaller than its sets ask for, a set need only supply what the others cannot."""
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


def _stands_in(known: WorkloadKind, location: PodLocation, holders: Container[KeyPath]) -> tuple[str, KeyPath] | None:
    """Where a role has no template, the first thing discovered in it stands for its pods: Spark needs none."""
    beside = known.declaration_beside(location.path)
    if not beside or beside[1][:-1] in holders:
        return None
    return beside if location.shape not in _POD_SPECS or location.path == beside[1][:-1] else None


def _uncounted(pod_set: PodSet) -> PodSet:
    return replace(pod_set, count=0, least=0, most=0, shares_pods=True)


def _role_name(obj: JsonMap, path: KeyPath) -> str:
    """The name of the nearest list item, or else the nearest key that says something: headGroupSpec is "head"."""
    for depth in range(len(path), 0, -1):
        step = path[depth - 1]
        if isinstance(step, int):
            item = as_map(dig(obj, path[:depth]))
            return label_text(item.get("groupName") or item.get("name")) or f"{path[depth - 2]}[{step}]"
        if step not in ("spec", "template", "gpu"):
            return next((step.removesuffix(end) for end in _NAME_SUFFIXES if step.endswith(end)), step)
    return ""

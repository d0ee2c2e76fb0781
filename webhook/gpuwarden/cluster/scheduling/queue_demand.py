"""What a workload asks of a queue, Kueue's or Volcano's, and where that is more than the queue can give."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import JsonMap, KeyPath, dig
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.workload import PodSet
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.requests import effective_requests

T = TypeVar("T")
PODS = "pods"  # a queue can cap the number of pods as if it were a resource


class PodSetRequest(Struct, frozen=True):
    """The pods of one set that a queue must admit at once."""

    pod_set: PodSet
    pod: GpuPod
    pods: int
    per_pod: Mapping[str, Amount]
    is_yet_to_be_made: bool = False  # the queue will read a pod that the API server has still to complete
    added_tolerations: Sequence[JsonMap] = ()  # those that it is sure to get then

    @property
    def is_elastic(self) -> bool:
        return self.pods < (self.pod_set.count or 0)

    def total(self, resource: str) -> Amount:
        return self.pods * self.per_pod.get(resource, 0)

    def path_of(self, resource: str) -> KeyPath:
        """Where the pod asks for the resource."""
        pod = self.pod
        if dig(pod.spec, ("resources", "requests", resource)):
            return (*pod.path, "resources", "requests", resource)
        for container in pod.containers:
            if container.requested.get(resource):
                return container.resource_path("limits" if resource in container.limits else "requests", resource)
        return pod.anchor


class Shortage(Struct, frozen=True):
    """A resource of which some pod sets need more than a queue can give."""

    requests: Sequence[PodSetRequest]  # those that share the quota
    resource: str
    needed: Amount
    most: Amount

    @property
    def excess(self) -> Amount:
        """How far the need is over the quota, by a measure that never rises when an update asks for less."""
        return Fraction(self.needed) / (self.most + 1)

    @property
    def path(self) -> KeyPath:
        """What to lower in the largest set: its count if one pod would fit, and else the amount."""
        largest = max(self.requests, key=lambda each: each.total(self.resource))
        one_fits = largest.per_pod.get(self.resource, 0) <= self.most
        return largest.pod_set.count_path if largest.pods > 1 and one_fits else largest.path_of(self.resource)


def by_queue(workload: GpuWorkload, queue_of: Callable[[GpuPod], T | None]) -> dict[T, list[tuple[PodSet, GpuPod]]]:
    """The workload's pod sets, by the queue that each is in."""
    found: dict[T, list[tuple[PodSet, GpuPod]]] = {}
    for pod_set, pod in zip(workload.pod_sets, workload.pods, strict=True):
        if queue := queue_of(pod):
            found.setdefault(queue, []).append((pod_set, pod))
    return found


def pod_set_requests(
    sets: Iterable[tuple[PodSet, GpuPod]], weigh: Callable[[GpuPod], dict[str, Amount]] = effective_requests
) -> list[PodSetRequest]:
    """A request for each set whose count is not 0, for the fewest pods that it can run with. That may be none."""
    requests = []
    for pod_set, pod in sets:
        if pod_set.count != 0:
            per_pod = weigh(pod)
            for device in pod.devices:
                if not device.usable:  # other rules speak of an amount that makes no sense
                    per_pod.pop(device.name, None)
            if not pod_set.shares_pods:
                per_pod[PODS] = 1
            requests.append(PodSetRequest(pod_set, pod, pod_set.least or 0, per_pod))
    return requests


def admitted_together(requests: Sequence[PodSetRequest], *, as_gang: bool) -> Iterator[list[PodSetRequest]]:
    """Each group of pods that the queue must take in one go: the gang, and then those that come apart from it."""
    gang, apart = [], []
    for request in requests:
        if as_gang and request.pods and not request.pod_set.runs_later:
            gang.append(request)
        else:
            apart.append([request if as_gang and request.pods else replace(request, pods=1)])
    if gang:
        yield gang
    yield from apart


def shortage_of(requests: Sequence[PodSetRequest], limits: Mapping[str, Amount]) -> Shortage | None:
    """The first resource of which the requests together need more than its limit. Devices come first."""
    spend(8 + len(limits) * (4 + 2 * len(requests)))
    for resource in sorted(limits, key=lambda name: "/" not in name):
        if (needed := sum(each.total(resource) for each in requests)) > limits[resource]:
            return Shortage([each for each in requests if each.total(resource)], resource, needed, limits[resource])
    return None

"""What a whole workload asks for in accelerators."""

from collections.abc import Sequence

from msgspec import Struct

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.workload import PodSet, Workload
from gpuwarden.lazy import lazy
from gpuwarden.workload.claims import Claims, may_claim_gpus, pod_claims, shared_claims
from gpuwarden.workload.gpu_pod import GpuPod, Trait


class GpuPodSet(Struct, frozen=True):
    """A pod set, with what one of its pods asks for."""

    pod_set: PodSet
    pod: GpuPod
    own_gpus: Amount  # each pod gets these for itself
    shared_gpus: dict[str, int]  # by ResourceClaim; all pods that name one get the same devices

    @property
    def gpus(self) -> Amount:
        return self.own_gpus + sum(self.shared_gpus.values())


class GpuWorkload(Workload):
    def __init__(
        self, obj: JsonMap, pods: Sequence[GpuPod], kinds: KnownKinds, families: ResourceFamilies, claims: Claims
    ) -> None:
        super().__init__(obj, [pod.location for pod in pods], kinds)
        self.pods = pods
        self._families = families
        self._claims = claims

    def uses_gpus(self, pod: GpuPod) -> bool:
        return Trait.GPU in pod.traits or may_claim_gpus(pod, self._claims, self._families)

    @lazy
    def schedulers(self) -> frozenset[str]:
        """The schedulers that its pods name, with "" for a pod that names none."""
        return frozenset(pod.scheduler for pod in self.pods)

    @lazy
    def members(self) -> list[GpuPodSet]:
        return [self._member(pod_set, pod) for pod_set, pod in zip(self.pod_sets, self.pods, strict=True)]

    @lazy
    def gpu_members(self) -> list[GpuPodSet]:
        return [member for member in self.members if self.uses_gpus(member.pod)]

    @lazy
    def total_gpus(self) -> Amount:
        """The GPUs that it is certain to ask for at once. Sets that may take turns are not added up."""
        together: list[GpuPodSet] = []
        alone: list[Amount] = []
        for member in self.members:
            if member.pod_set.count is None:
                alone.append(member.gpus)
            elif member.pod_set.runs_later:
                alone.append(_sum_of([member]))
            else:
                together.append(member)
        return max([_sum_of(together), *alone])

    def _member(self, pod_set: PodSet, pod: GpuPod) -> GpuPodSet:
        own: Amount = sum(pod.total_cards().values())
        shared: dict[str, int] = {}
        if Trait.CLAIMS in pod.traits:
            claim_names = shared_claims(pod)
            for name, requests in pod_claims(pod, self._claims, self._families).items():
                devices = sum(request.devices for request in requests)
                if name in claim_names:
                    shared[claim_names[name]] = devices
                else:
                    own += devices
        return GpuPodSet(pod_set, pod, own, shared)


def _sum_of(members: Sequence[GpuPodSet]) -> Amount:
    shared = {name: gpus for member in members if member.pod_set.count for name, gpus in member.shared_gpus.items()}
    return sum((member.pod_set.count or 0) * member.own_gpus for member in members) + sum(shared.values())

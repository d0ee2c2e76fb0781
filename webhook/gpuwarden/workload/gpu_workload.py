"""What a whole workload asks for in accelerators."""

from collections.abc import Sequence

from msgspec import Struct

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.schedulers import is_default
from gpuwarden.kube.workload import PodSet, Workload
from gpuwarden.lazy import lazy
from gpuwarden.workload.claims import ClaimReference, Claims, claim_references, may_use_gpus, pod_claims
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.pod_groups import Membership, PodGroups


class GpuPodSet(Struct, frozen=True):
    """A pod set, with what one of its pods asks for."""

    pod_set: PodSet
    pod: GpuPod
    own_gpus: Amount  # each pod gets these for itself
    shared_gpus: dict[str, int]  # by ResourceClaim; all pods that name one get the same devices
    membership: Membership | None
    group_gpus: dict[ClaimReference, int]  # from templates that may make one claim for its whole pod group

    @property
    def gpus(self) -> Amount:
        return self.own_gpus + sum(self.shared_gpus.values()) + sum(self.group_gpus.values())


class GroupGang(Struct, frozen=True):
    """The pods that a gang needs from each of a workload's sets, since its other sets cannot make them up."""

    pods: list[tuple[GpuPodSet, int]]
    is_closed: bool  # it is a Job's own. Any other workload may join a group that has a name, and make up its number


class GpuWorkload(Workload):
    """A workload with the GPUs of each of its pod sets, and their total."""

    def __init__(
        self,
        obj: JsonMap,
        pods: Sequence[GpuPod],
        kinds: KnownKinds,
        families: ResourceFamilies,
        claims: Claims,
        *,
        from_api: bool = False,
    ) -> None:
        super().__init__(obj, [pod.location for pod in pods], kinds)
        self.pods = pods
        self._families = families
        self._claims = claims
        self._from_api = from_api

    def uses_gpus(self, pod: GpuPod) -> bool:
        return may_use_gpus(pod, self._claims, self._families)

    @lazy
    def schedulers(self) -> frozenset[str]:
        """The schedulers that its pods name, with "" for a pod that names none."""
        return frozenset(pod.scheduler for pod in self.pods)

    @property
    def is_ray(self) -> bool:
        return any(pod.kind.runtime == "ray" for pod in self.pods)

    @lazy
    def members(self) -> list[GpuPodSet]:
        return [self._member(*each) for each in zip(self.pod_sets, self.pods, self.groups, strict=True)]

    @lazy
    def gpu_members(self) -> list[GpuPodSet]:
        return [member for member in self.members if self.uses_gpus(member.pod)]

    @lazy
    def groups(self) -> list[Membership | None]:
        """For each pod set, the one of Kubernetes' own pod groups that it is in."""
        known = PodGroups(self._claims)
        return [known.joined_by(pod_set, pod) for pod_set, pod in zip(self.pod_sets, self.pods, strict=True)]

    @lazy
    def group_gangs(self) -> list[GroupGang]:
        """Its groups that Kubernetes' own scheduler starts as a gang. Each may run without the others."""
        joined: dict[object, tuple[Membership, list[GpuPodSet]]] = {}
        for member in self.members if any(self.groups) else ():
            if member.membership and not member.pod_set.shares_pods and is_default(member.pod.scheduler):
                joined.setdefault(member.membership.key, (member.membership, []))[1].append(member)
        return [gang for membership, members in joined.values() if (gang := _gang_of(membership, members))]

    @lazy
    def total_gpus(self) -> Amount:
        """The GPUs that it is taken to ask for at once. Sets that may take turns are not added up."""
        return self.total_by_confirmed_sharing if self.must_confirm_sharing else self.total_as_written

    @lazy
    def total_as_written(self) -> Amount:
        """Its GPUs at once, if a pod group shares every claim that it may."""
        return _total(self.members, confirmed_only=False)

    @lazy
    def total_by_confirmed_sharing(self) -> Amount:
        """Its GPUs at once, if a pod group shares only the claims that it is known to."""
        return _total(self.members, confirmed_only=True)

    @property
    def must_confirm_sharing(self) -> bool:
        """Whether a group's field proves nothing. A custom resource keeps it even on a cluster with no pod groups."""
        return self._from_api and not self.row.built_in

    def _member(self, pod_set: PodSet, pod: GpuPod, membership: Membership | None) -> GpuPodSet:
        own: Amount = sum(pod.total_cards().values())
        shared: dict[str, int] = {}
        of_group: dict[ClaimReference, int] = {}
        if Trait.CLAIMS in pod.traits:
            references = {each.name: each for each in claim_references(pod)}
            for name, requests in pod_claims(pod, self._claims, self._families).items():
                claim, devices = references[name], sum(request.devices for request in requests)
                if claim.kind == "ResourceClaim":
                    shared[claim.target] = devices
                elif membership and membership.may_share(claim):
                    of_group[claim] = devices
                else:
                    own += devices
        return GpuPodSet(pod_set, pod, own, shared, membership, of_group)


def _gang_of(membership: Membership, members: Sequence[GpuPodSet]) -> GroupGang | None:
    size = membership.group.min_count if membership.group else 0
    in_doubt = any(member.pod_set.count is None or member.pod_set.runs_later for member in members)
    if not size or (in_doubt and len(members) > 1):
        return None
    counts = [membership.job_pods or member.pod_set.count or 0 for member in members]
    spare = max(sum(counts) - size, 0)
    needed = [(member, count - spare) for member, count in zip(members, counts, strict=True) if count > spare]
    return GroupGang([(member, pods) for member, pods in needed if member.pod_set.count], bool(membership.job_pods))


def _total(members: Sequence[GpuPodSet], *, confirmed_only: bool) -> Amount:
    together: list[GpuPodSet] = []
    alone: list[Amount] = []
    for member in members:
        if member.pod_set.count is None:
            alone.append(member.gpus)
        elif member.pod_set.runs_later:
            alone.append(_sum_of([member], confirmed_only))
        else:
            together.append(member)
    return max([_sum_of(together, confirmed_only), *alone])


def _sum_of(members: Sequence[GpuPodSet], confirmed_only: bool) -> Amount:
    own: Amount = 0
    shared: dict[object, int] = {}
    for member in members:
        if not (count := member.pod_set.count):
            continue
        own += count * member.own_gpus
        shared.update(member.shared_gpus.items())
        if membership := member.membership:
            if confirmed_only and not membership.is_confirmed:
                own += count * sum(member.group_gpus.values())
            else:
                groups = count // (membership.job_pods or count)
                shared |= {(membership.key, claim): groups * gpus for claim, gpus in member.group_gpus.items()}
    return own + sum(shared.values())

"""Kubernetes' own pod groups: which one a pod set is in, how many pods start together, and which claims they share.

A pod names its group by `workloadRef` in 1.35, and by `schedulingGroup` from 1.36. From 1.37 a Job may instead describe
one under `scheduling`, which its controller then makes.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import controller_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.pod_counts import COUNTERS, read_count
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.workload import PodSet
from gpuwarden.lazy import lazy
from gpuwarden.work import spend
from gpuwarden.workload.claims import ClaimReference, Claims

SCHEDULING_GROUP = "scheduling.k8s.io"
# A Job with this annotation takes its group from a Workload, whatever its own `scheduling` says.
_FROM_A_WORKLOAD = f"{SCHEDULING_GROUP}/group-template-name"


class PodGroup(Struct, frozen=True, omit_defaults=True):
    min_count: int = 0  # the pods that start together; 0 if it is no gang
    templates: dict[str, str] = {}  # by a claim's name, the template that makes one claim for all its pods
    job_uid: str = ""  # of the Job that controls it


def read_pod_group(obj: JsonMap) -> PodGroup:
    owner = controller_of(obj)
    job_uid = as_text(owner.get("uid")) if owner.get("kind") == "Job" else ""
    return replace(_described_by(obj.get("spec")), job_uid=job_uid)


def read_workload_gangs(obj: JsonMap) -> dict[str, int]:
    """The `minCount` of each group in a Workload of Kubernetes 1.35."""
    groups = map(as_map, as_list(dig(obj, ("spec", "podGroups"))))
    return {label_text(each.get("name")): _min_count(dig(each, ("policy", "gang")), 0) for each in groups}


def _described_by(spec: Json, default_min_count: int = 0) -> PodGroup:
    """Reads a PodGroup's spec or a Job's `scheduling`, which have the same fields."""
    claims = list(map(as_map, as_list(dig(spec, ("resourceClaims",)))))
    spend(2 * len(claims))
    templates = {as_text(each.get("name")): as_text(each.get("resourceClaimTemplateName")) for each in claims}
    min_count = _min_count(dig(spec, ("schedulingPolicy", "gang")), default_min_count)
    return PodGroup(min_count, {name: template for name, template in templates.items() if template})


def _min_count(gang: Json, default: int) -> int:
    return (read_count(gang, ("minCount",), default) or 0) if type(gang) is dict else 0


def names_pod_group(pod: Pod) -> bool:
    return bool(pod.spec.get("schedulingGroup") or pod.spec.get("workloadRef"))


class Membership(Struct, frozen=True):
    """A pod set's place in a group."""

    key: tuple[str | int, ...]  # equal for the sets that are in one group
    path: KeyPath  # of the field that puts it there
    group: PodGroup | None  # None if its object is not in sight
    # Whether a stored PodGroup shows that the cluster shares these claims. Without its feature gates, it does not.
    is_confirmed: bool = False
    job_pods: int = 0  # where each Job has a group to itself, the pods of one Job

    def may_share(self, claim: ClaimReference) -> bool:
        """Whether a pod's claim from a template is one for the whole group. If the group is not known, any may be."""
        if claim.kind != "ResourceClaimTemplate":
            return False
        return self.group is None or self.group.templates.get(claim.name) == claim.target


class PodGroups:
    """The groups that are known in one namespace."""

    def __init__(self, claims: Claims) -> None:
        self._groups: Mapping[str, PodGroup] = claims.get("PodGroup", {})
        self._workloads: Mapping[str, Mapping[str, int]] = claims.get("Workload", {})

    def joined_by(self, pod_set: PodSet, pod: Pod) -> Membership | None:
        if name := label_text(dig(pod.spec, ("schedulingGroup", "podGroupName"))):
            group = self._groups.get(name)
            return Membership(("PodGroup", name), (*pod.path, "schedulingGroup"), group, group is not None)
        if reference := as_map(pod.spec.get("workloadRef")):
            name, part, replica = (label_text(reference.get(key)) for key in ("name", "podGroup", "podGroupReplicaKey"))
            group = PodGroup(self._workloads.get(name, {}).get(part, 0))  # 1.35 shares no claims
            return Membership(("Workload", name, part, replica), (*pod.path, "workloadRef"), group)
        return self._of_job(pod_set.job_path, pod) if pod_set.job_path else None

    def _of_job(self, job: KeyPath, pod: Pod) -> Membership | None:
        obj, path = pod.object, (*job, "scheduling")
        metadata = as_map(dig(obj, (*job[:-1], "metadata")))
        if not dig(obj, path) or _FROM_A_WORKLOAD in as_map(metadata.get("annotations")):
            return None
        (size,) = COUNTERS["job"](obj, [(*job, "template")])
        if not size.count:
            return None
        group = _described_by(dig(obj, path), size.count)
        if made := self._of_jobs.get(as_text(metadata.get("uid"))):
            group = replace(group, templates=dict(group.templates.items() & made.templates.items()))
        # A custom resource keeps the field even where the API server will drop it from the Job.
        return Membership(path, path, group, pod.row.built_in and self._some_group_shares, size.count)

    @lazy
    def _of_jobs(self) -> dict[str, PodGroup]:
        spend(len(self._groups))
        return {group.job_uid: group for group in self._groups.values() if group.job_uid}

    @lazy
    def _some_group_shares(self) -> bool:
        """Whether a stored PodGroup has claims, which proves that the gate DRAWorkloadResourceClaims is on.

        A Job proves nothing, as it keeps that field while the gate is off.
        """
        return any(group.templates for group in self._groups.values())

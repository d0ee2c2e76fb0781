"""Kueue's groups of plain pods, which wait for members that no controller of Kubernetes will make."""

from gpuwarden.cluster.scheduling.kueue_demand import FAST_ADMISSION
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.kueue.workloads import Obstacle, delete_command, eviction_of, unfinished_of
from gpuwarden.diagnosis.pod_status import has_failed
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.objects import has_condition, name_of, namespace_of
from gpuwarden.kube.schedulers import KUEUE_POD_GROUP, KUEUE_POD_GROUP_SIZE, QUEUE_LABEL
from gpuwarden.kube.selectors import as_integer
from gpuwarden.wording import counted, listing, quote


def incomplete_group(pod: JsonMap, cluster: ClusterReader) -> Obstacle | None:
    """Why Kueue makes no Workload for the pod's group, if it is the group's own fault."""
    name, total = _group_of(pod), as_integer(_annotation(pod, KUEUE_POD_GROUP_SIZE))
    if not (name and total and (members := _members(cluster, namespace_of(pod)).get(name))):
        return None
    group = f"its pod group {quote(name)}"
    for section, key in (("annotations", KUEUE_POD_GROUP_SIZE), ("labels", QUEUE_LABEL)):
        if len(values := {as_text(dig(each, ("metadata", section, key))) for each in members}) > 1:
            problem = f"the pods of {group} differ in {key}: {listing(map(quote, sorted(values)))}"
            return Obstacle(problem, "create the group's pods again, all with one value")
    if len(members) >= total or _annotation(pod, FAST_ADMISSION) == "true":
        return None
    return Obstacle(
        f"{group} has {len(members)} of its {total} pods, and Kueue queues a group only once it is whole",
        f"create {counted(total - len(members), 'more pod')} with the same group name, queue and count, "
        f"or create the group again with {KUEUE_POD_GROUP_SIZE} set to {len(members)}",
    )


def awaits_replacements(case: Case, cluster: ClusterReader) -> Obstacle | None:
    """The obstacle of a group whose pods Kueue has preempted, or some of whose pods have failed."""
    if case.parts:  # its controller replaces them
        return None
    pods = [*case.pods, *({"metadata": {"uid": uid}} for uid in case.terminating)]
    for workload in unfinished_of(pods, case):
        if not has_condition(workload, "WaitingForReplacementPods"):
            continue
        cause = eviction_of(workload, cluster) or "some of its pods have failed or gone"
        meanwhile = "keeps its quota" if has_condition(workload, "QuotaReserved") else "is not queued again"
        return Obstacle(
            f"the pod group {quote(name_of(workload))} waits for replacement pods, as {cause}; "
            f"Kueue makes none, and the group {meanwhile} until they exist",
            "create the missing pods under new names, with the same group name, queue, count and spec; "
            f"or end the group with {delete_command(workload)}",
        )
    return None


def _annotation(pod: JsonMap, key: str) -> str:
    return as_text(dig(pod, ("metadata", "annotations", key)))


def _group_of(pod: JsonMap) -> str:
    return _annotation(pod, KUEUE_POD_GROUP) or as_text(dig(pod, ("metadata", "labels", KUEUE_POD_GROUP)))


@once_per_cluster
def _members(cluster: ClusterReader, namespace: str) -> dict[str, list[JsonMap]]:
    """The pods that count towards each group: all but those that failed, or were deleted before they had a node."""
    members: dict[str, list[JsonMap]] = {}
    for pod in cluster.objects("", "Pod", namespace) or ():
        is_dropped = "deletionTimestamp" in pod["metadata"] and not pod["spec"].get("nodeName")
        if (name := _group_of(pod)) and not (has_failed(pod) or is_dropped):
            members.setdefault(name, []).append(pod)
    return members

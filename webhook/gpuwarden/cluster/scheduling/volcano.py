"""Which of Volcano's queues a workload is in, and what that queue can ever give."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.queues import VOLCANO_QUEUE_ANNOTATION, VolcanoQueue, from_thousandths
from gpuwarden.cluster.facts.snapshot import Facts
from gpuwarden.cluster.facts.table import Namespace
from gpuwarden.cluster.scheduling.queue_demand import PodSetRequest, Shortage, admitted_together, shortage_of
from gpuwarden.json_values import JsonMap, KeyPath, as_map, as_text, dig
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.schedulers import VOLCANO_SCHEDULER
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.workload import VOLCANO_GROUP_ANNOTATIONS
from gpuwarden.work import spend
from gpuwarden.workload.gpu_workload import GpuWorkload

DEFAULT_QUEUE = "default"
ROOT_QUEUE = "root"
_JOB_GROUP = "batch.volcano.sh"


class VolcanoQueueChoice(Struct, frozen=True):
    """The Queue that a pod set goes to. Sets with equal ones are in one PodGroup."""

    name: str
    path: KeyPath
    as_gang: bool
    is_sure: bool  # Volcano schedules the pods, however their operator is set up
    is_overridden: bool = False  # its kind uses Volcano by default, but it names another scheduler


def queue_of(workload: GpuWorkload, pod: Pod) -> VolcanoQueueChoice | None:
    """The queue that the operator's field names, or else the one in a lone pod's annotation."""
    obj, kind = workload.object, pod.kind
    paths = list(filter(None, map(pod.path_to, kind.volcano_queue)))
    names = {path: name for path in paths if (name := label_text(dig(obj, path)))}
    overridden = bool(workload.schedulers - {"", VOLCANO_SCHEDULER})
    if paths and kind.scheduler == VOLCANO_SCHEDULER and not (overridden and kind.overwrites_scheduler):
        path, name = next(iter(names.items()), (paths[0], DEFAULT_QUEUE))
        return VolcanoQueueChoice(name, path, as_gang=True, is_sure=not overridden, is_overridden=overridden)
    if names:  # its operator makes a PodGroup only if it is set up for Volcano
        path, name = next(iter(names.items()))
        return None if overridden else VolcanoQueueChoice(name, path, as_gang=bool(kind.gang), is_sure=False)
    is_lone = workload.schedulers == {VOLCANO_SCHEDULER} and len(workload.pods) == 1
    # Pods that join a PodGroup are in its queue, whatever they name.
    if is_lone and not (workload.gang and workload.gang.pod_group):
        if name := label_text(pod.annotations.get(VOLCANO_QUEUE_ANNOTATION)):
            return VolcanoQueueChoice(name, pod.annotation_path(VOLCANO_QUEUE_ANNOTATION), as_gang=False, is_sure=True)
        if name := label_text(_passed_down(pod).get(VOLCANO_QUEUE_ANNOTATION)):
            path = ("metadata", "annotations", VOLCANO_QUEUE_ANNOTATION)
            return VolcanoQueueChoice(name, path, as_gang=False, is_sure=False)
    return None


def queue_of_namespace(namespace: Namespace | None) -> str:
    """The queue that takes the place of the default one here, if Volcano's webhook for PodGroups is switched on."""
    return namespace.volcano_queue if namespace else ""


def names_queue_or_group(pod: Pod) -> bool:
    """Whether an annotation that may reach the pod names a queue, or a PodGroup, which is in one."""
    keys = (VOLCANO_QUEUE_ANNOTATION, *VOLCANO_GROUP_ANNOTATIONS)
    return any(notes.get(key) for notes in (pod.annotations, _passed_down(pod)) for key in keys)


def has_unread_annotation(workload: GpuWorkload, pod: Pod) -> bool:
    """Whether only the workload's own metadata names a queue, where Volcano does not look."""
    return bool(workload.annotations.get(VOLCANO_QUEUE_ANNOTATION)) and not names_queue_or_group(pod)


def _passed_down(pod: Pod) -> JsonMap:
    """The workload's annotations that may reach the pod, where Volcano reads them. Only an operator copies any."""
    return {} if pod.row.built_in else as_map(dig(pod.object, ("metadata", "annotations")))


def is_parent(name: str, queues: Facts[VolcanoQueue]) -> bool:
    """Whether the queue is the root, or has queues under it."""
    spend(len(queues.in_namespace()))
    return name == ROOT_QUEUE or any(each.parent == name != other for other, each in queues.in_namespace().items())


def needs_leaf_queue(workload: GpuWorkload) -> bool:
    """Whether Volcano's webhook refuses it in a parent queue. Others wait there only if hierarchy is switched on."""
    return workload.group == _JOB_GROUP


def pod_group_of(pod: JsonMap) -> str:
    """The PodGroup that a stored Pod is in, or "" if there is none."""
    return as_text(dig(pod, ("metadata", "annotations", VOLCANO_GROUP_ANNOTATIONS[0])))


def queue_name_of(obj: JsonMap) -> str:
    """The queue of a PodGroup or of a Volcano Job."""
    return as_text(dig(obj, ("spec", "queue"))) or DEFAULT_QUEUE


def capability(name: str, queues: Facts[VolcanoQueue]) -> tuple[dict[str, Amount], dict[str, str]]:
    """Each resource's cap, and the queue that sets it: this one, or else the nearest above it."""
    caps: dict[str, Amount] = {}
    set_by: dict[str, str] = {}
    seen = set()
    # Volcano sets the root's capability to the cluster's size today, which is no bound on what it can become.
    while name not in seen and name != ROOT_QUEUE and (queue := queues.get(name)):
        seen.add(name)
        spend(4 + 4 * len(queue.capability))
        for resource, cap in queue.capability.items():
            if resource not in caps:
                caps[resource], set_by[resource] = from_thousandths(cap), name
        name = queue.parent
    return caps, set_by


def shortages(
    workload: GpuWorkload, requests: Sequence[PodSetRequest], caps: Mapping[str, Amount], *, as_gang: bool
) -> Iterator[tuple[Shortage, bool]]:
    """Each need that is over a cap, with whether the workload could start without the pods that have it."""
    is_whole = len(requests) == sum(pod_set.count != 0 for pod_set in workload.pod_sets)
    size = workload.gang.size if as_gang and is_whole and workload.gang else None
    if size and size > sum(each.pods for each in requests) and not any(each.pod_set.shares_pods for each in requests):
        for resource, cap in caps.items():
            if shortage := shortage_of(_cheapest_gang(requests, size, resource), {resource: cap}):
                yield shortage, False
    for group in admitted_together(requests, as_gang=as_gang):
        if shortage := shortage_of(group, caps):
            yield shortage, len(requests) > 1 and not group[0].pod_set.least


def _cheapest_gang(requests: Sequence[PodSetRequest], size: int, resource: str) -> list[PodSetRequest]:
    """The gang that needs the least of the resource, where any pods may make up `minAvailable`."""
    gang, wanted = [], size - sum(each.pods for each in requests)
    for request in sorted(requests, key=lambda each: each.per_pod.get(resource, 0)):
        added = wanted if request.pod_set.count is None else min(wanted, request.pod_set.count - request.pods)
        gang.append(replace(request, pods=request.pods + added))
        wanted -= added
    return gang

"""Whether a pod waits in a queue of its scheduler's own: Volcano's, KAI's or Run:ai's."""

from gpuwarden.cluster.facts.table import Namespace
from gpuwarden.cluster.scheduling import volcano
from gpuwarden.json_values import dig
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.schedulers import KAI_QUEUE_LABEL, KAI_SCHEDULER, VOLCANO_SCHEDULER, is_kai, is_runai
from gpuwarden.workload.gpu_workload import GpuWorkload

_KAI_LABELS = (KAI_QUEUE_LABEL, "runai/queue")


def is_in_scheduler_queue(workload: GpuWorkload, pod: Pod, namespace: Namespace | None) -> bool:
    """Whether Volcano, KAI or Run:ai will hold the pod in a queue."""
    if (queue := volcano.queue_of(workload, pod)) and not queue.is_overridden:
        return True
    scheduler = pod.scheduler
    if scheduler == VOLCANO_SCHEDULER:
        return volcano.names_queue_or_group(pod) or bool(volcano.queue_of_namespace(namespace))
    if is_runai(scheduler):
        return True  # each of Run:ai's namespaces belongs to a project, which is its queue
    may_be_kai = is_kai(scheduler) or (pod.partial and not scheduler)  # an operator may set it
    return may_be_kai and _names_kai_queue(workload, pod)


def scheduler_of_named_queue(workload: GpuWorkload, pod: Pod) -> str:
    """The scheduler whose queue the pod names, whether or not it uses that scheduler; "" if it names none."""
    if _names_kai_queue(workload, pod):
        return KAI_SCHEDULER
    return VOLCANO_SCHEDULER if volcano.names_queue_or_group(pod) else ""


def _names_kai_queue(workload: GpuWorkload, pod: Pod) -> bool:
    fields = filter(None, map(pod.path_to, pod.kind.kai_queue))
    labelled = any(labels.get(key) for labels in (workload.labels, pod.labels) for key in _KAI_LABELS)
    return labelled or any(dig(pod.object, path) for path in fields)

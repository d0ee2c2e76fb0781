"""Whether a workload's GPU pods wait their turn in a queue."""

from gpuwarden.cluster.facts.queues import LOCAL_QUEUES
from gpuwarden.json_values import KeyPath, as_text, dig
from gpuwarden.kube.gang import QUEUE_LABEL
from gpuwarden.kube.selectors import label_text
from gpuwarden.rules.base import RuleContext
from gpuwarden.rules.capacity.queue_choice import DEFAULT_QUEUE, GATED_KINDS, SUSPENDED_KINDS
from gpuwarden.rules.capacity.queue_volcano import volcano_choice
from gpuwarden.rules.isolation.schedulers import skips_scheduler
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload

_KAI_LABELS = ("kai.scheduler/queue", "runai/queue")
# A pod that joins a PodGroup is in that group's queue.
_VOLCANO_ANNOTATIONS = (
    "scheduling.volcano.sh/queue-name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
)
# These hand none of their own labels on, and Kueue does not know them.
_ONLY_BY_POD = (("apps", "DaemonSet"), ("apps", "ReplicaSet"), ("", "ReplicationController"))


def is_queued(workload: GpuWorkload, pod: GpuPod, context: RuleContext) -> bool:
    if _in_kueue(workload, pod, context):
        return True
    return not skips_scheduler(pod, context) and (_in_volcano(workload, pod) or _in_kai(workload, pod))


def kueue_label_path(workload: GpuWorkload, pod: GpuPod) -> KeyPath:
    """Where the label belongs."""
    if (workload.group, workload.kind) in _ONLY_BY_POD:
        return pod.label_path(QUEUE_LABEL)
    metadata = ("spec", "jobTemplate", "metadata") if workload.kind == "CronJob" else ("metadata",)
    return (*metadata, "labels", QUEUE_LABEL)


def missing_scheduler(workload: GpuWorkload, pod: GpuPod) -> str:
    """The scheduler whose queue the pod names, for a pod that is not queued; "" if it names none."""
    if _names_kai_queue(workload, pod):
        return "kai-scheduler"
    return "volcano" if _names_volcano_queue(workload, pod) else ""


def _in_kueue(workload: GpuWorkload, pod: GpuPod, context: RuleContext) -> bool:
    suspended = workload.kind in SUSPENDED_KINDS.get(workload.group, ())
    if label_text(dig(workload.object, kueue_label_path(workload, pod))):
        return True
    if not suspended and label_text(pod.labels.get(QUEUE_LABEL)):
        return True
    # Kueue's webhook writes the default queue's label, but it may run after ours.
    supported = suspended or workload.kind in GATED_KINDS.get(workload.group, ())
    return supported and context.facts(LOCAL_QUEUES).get(DEFAULT_QUEUE, context.namespace) is not None


def _in_volcano(workload: GpuWorkload, pod: GpuPod) -> bool:
    if choice := volcano_choice(workload):
        return choice.surely_volcano or workload.group != "batch.volcano.sh"
    return _scheduler_of(pod) == "volcano" and _names_volcano_queue(workload, pod)


def _in_kai(workload: GpuWorkload, pod: GpuPod) -> bool:
    scheduler = _scheduler_of(pod)
    if "runai" in scheduler.split("-"):
        return True  # each of Run:ai's namespaces belongs to a project, which is its queue
    by_kai = "kai" in scheduler.split("-") or (pod.partial and not scheduler)  # an operator may set it
    return by_kai and _names_kai_queue(workload, pod)


def _scheduler_of(pod: GpuPod) -> str:
    return as_text(pod.spec.get("schedulerName"))


def _names_kai_queue(workload: GpuWorkload, pod: GpuPod) -> bool:
    return any(labels.get(key) for labels in (workload.labels, pod.labels) for key in _KAI_LABELS)


def _names_volcano_queue(workload: GpuWorkload, pod: GpuPod) -> bool:
    return any(notes.get(key) for notes in (workload.annotations, pod.annotations) for key in _VOLCANO_ANNOTATIONS)

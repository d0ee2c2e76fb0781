"""Schedulers that hand out GPUs themselves, through NVIDIA_VISIBLE_DEVICES."""

from gpuwarden.json_values import as_text, dig
from gpuwarden.kube.container import EnvVar
from gpuwarden.kube.pod import APP, EPHEMERAL, Container
from gpuwarden.regex import regex
from gpuwarden.rules.base import RuleContext
from gpuwarden.workload.gpu_pod import KAI_CONTAINER, GpuPod

_ANNOTATION_FIELD = regex(r"metadata\.annotations\['(.+)'\]")


def skips_scheduler(pod: GpuPod, context: RuleContext) -> bool:
    return context.skips_scheduler(pod)


def served_by_kai(pod: GpuPod, context: RuleContext) -> Container | None:
    """The one container that KAI will give a share of a GPU."""
    if not pod.asks_kai_for_share or skips_scheduler(pod, context):
        return None
    name = pod.annotations.get(KAI_CONTAINER)
    candidates = (each for each in pod.containers if each.role is not EPHEMERAL)
    return next((each for each in candidates if (each.name == name if name else each.role is APP)), None)


def is_left_to_scheduler(variable: EnvVar, pod: GpuPod) -> bool:
    """Run:ai and KAI write the cards that they chose into a ConfigMap, and HiveD into an annotation."""
    scheduler = as_text(pod.spec.get("schedulerName"))
    if variable.source == "configMapKeyRef":
        return not {"kai", "runai"}.isdisjoint(scheduler.split("-"))
    field = as_text(dig(pod.object, (*variable.path, "valueFrom", "fieldRef", "fieldPath")))
    if variable.source != "fieldRef" or not (annotation := _ANNOTATION_FIELD.fullmatch(field)):
        return False
    # An annotation that the author did not write is for something else to fill in.
    return annotation[1] not in pod.annotations or scheduler not in ("", "default-scheduler")

"""Which objects run to an end, and where each says how long it may take."""

from msgspec import Struct

from gpuwarden.json_values import JsonMap, KeyPath, as_text, dig
from gpuwarden.kube.identity import owners_of
from gpuwarden.kube.kinds import group_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex
from gpuwarden.wording import clip, quote

FIELD = "activeDeadlineSeconds"
NEVER = 2**63  # longer than any deadline that an API server stores
_SECONDS = regex(r"[0-9]{1,19}")
_JOB_KINDS = {
    "": ("Pod",),
    "argoproj.io": ("Workflow", "WorkflowTemplate", "CronWorkflow"),
    "batch": ("Job", "CronJob"),
    "batch.volcano.sh": ("Job",),
    "jobset.x-k8s.io": ("JobSet",),
    "kubeflow.org": ("PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"),
    "ray.io": ("RayJob",),
    "sparkoperator.k8s.io": ("SparkApplication",),
    "trainer.kubeflow.org": ("TrainJob",),
}


class Deadline(Struct, frozen=True):
    seconds: int
    path: KeyPath  # where it is, or else where it belongs


def is_pod(obj: JsonMap) -> bool:
    return obj.get("kind") == "Pod" and not group_of(obj)


def is_bare_or_job(obj: JsonMap) -> bool:
    """For an object, or for an ownerReference."""
    return obj.get("kind") in _JOB_KINDS.get(group_of(obj), ())


def may_inherit_deadline(obj: JsonMap) -> bool:
    """From a TrainingRuntime, Argo's workflow defaults, or Spark's template file."""
    return group_of(obj) in ("trainer.kubeflow.org", "argoproj.io", "sparkoperator.k8s.io")


def other_controller(obj: JsonMap) -> str:
    """The owner of a Pod that may be a service's, in words; "" for none."""
    for owner in owners_of(obj) if is_pod(obj) else ():
        if not is_bare_or_job(owner):
            return f"{clip(as_text(owner.get('kind')))} {quote(as_text(owner.get('name')))}"
    return ""


def may_take_deadline(pod: Pod) -> bool:
    """A RayJob's pods belong to a RayCluster, and so look like those of a service."""
    obj = pod.object
    return pod.has_spec and is_bare_or_job(obj) and group_of(obj) != "ray.io" and not other_controller(obj)


def deadline_of(pod: Pod) -> Deadline | None:
    """The shortest that holds for the pod. None where one is not a number, as in a template."""
    own = (*_holder(pod), FIELD)
    stated = []
    for path in (own, (*pod.path, FIELD)):
        if (value := dig(pod.object, path)) is not None:
            if not _SECONDS.fullmatch(text := label_text(value).removesuffix(".0")):
                return None
            stated.append(Deadline(int(text), path))
    return min(stated, key=lambda deadline: deadline.seconds, default=Deadline(NEVER, own))


def _holder(pod: Pod) -> KeyPath:
    match group_of(pod.object):
        case "batch" | "jobset.x-k8s.io" | "argoproj.io":
            return pod.path[:-2]  # the spec that holds the template
        case "kubeflow.org":
            return ("spec", "runPolicy")
        case "ray.io" | "trainer.kubeflow.org":
            return ("spec",)
        case "sparkoperator.k8s.io":
            return (*pod.path[:2], "template", "spec")
    return pod.path

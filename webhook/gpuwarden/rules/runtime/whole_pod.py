"""Tells whether a container's mounts are all in sight, or something else may add to them."""

import re

from gpuwarden.cluster.facts.table import CLUSTER_SERVING_RUNTIMES, SERVING_RUNTIMES
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import BUILT_IN, group_of
from gpuwarden.kube.pod import Container
from gpuwarden.rules.base import RuleContext
from gpuwarden.rules.request import Origin
from gpuwarden.workload.gpu_pod import GpuPod

# Kinds whose controllers add no /dev/shm. A bare PodTemplate has no controller: it mostly reserves capacity.
_RUN_AS_WRITTEN = {
    "": {"Pod", "ReplicationController"},
    **{group: {each.kind for each in BUILT_IN if each.group == group} for group in ("apps", "batch")},
    "kubeflow.org": {"PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob", "Notebook"},
    "trainer.kubeflow.org": {"TrainingRuntime", "ClusterTrainingRuntime"},
    "jobset.x-k8s.io": {"JobSet"},
    "leaderworkerset.x-k8s.io": {"LeaderWorkerSet"},
    "batch.volcano.sh": {"Job"},
    "argoproj.io": {"Rollout", "Workflow", "WorkflowTemplate", "CronWorkflow"},
    "serving.knative.dev": {"Service"},
    "serving.kserve.io": {"InferenceService"},
}
_ARGO_ADDITIONS = frozenset(("podSpecPatch", "templateDefaults", "containerSet"))
_KSERVE_MODEL = ("spec", "predictor", "model")


def runs_as_written(pod: GpuPod, container: Container, context: RuleContext) -> bool:
    if not _controller_is_known(pod, context):
        return False
    if container.image is None:  # it is a part of a container that is written elsewhere
        return False
    if group_of(pod.object) == "argoproj.io":
        return _ARGO_ADDITIONS.isdisjoint([*pod.spec, *as_map(dig(pod.object, pod.path[:-2]))])
    if group_of(pod.object) == "serving.kserve.io":
        # A model, a framework's field and a worker are each laid over a runtime.
        return not pod.location.container_paths and pod.path[-1] != "workerSpec"
    return True


def serving_runtime(pod: GpuPod, container: Container, context: RuleContext) -> tuple[JsonMap, Container] | None:
    """For an InferenceService's model, the spec and the container of the runtime that it names, if that is known."""
    if container.path != _KSERVE_MODEL or not _controller_is_known(pod, context):
        return None
    name = as_text(container.raw.get("runtime"))
    spec = context.facts(SERVING_RUNTIMES).get(name, context.namespace)
    spec = as_map(context.facts(CLUSTER_SERVING_RUNTIMES).get(name) if spec is None else spec)
    for raw in map(as_map, as_list(spec.get("containers"))):
        if raw.get("name") == "kserve-container" and raw.get("image"):
            return spec, Container(raw, ())
    return None


def impossible_runtime(pod: GpuPod, container: Container, context: RuleContext) -> str:
    """The runtime that a model names, if no object could have that name. Such a runtime adds nothing."""
    if container.path != _KSERVE_MODEL or not _controller_is_known(pod, context):
        return ""
    name = as_text(container.raw.get("runtime"))
    # Other characters, and capitals, may be a placeholder's.
    return name if "_" in name and re.fullmatch(r"[a-z0-9][-a-z0-9._]*", name) else ""


def _controller_is_known(pod: GpuPod, context: RuleContext) -> bool:
    kinds = _RUN_AS_WRITTEN.get(group_of(pod.object), ())
    return as_text(pod.object.get("kind")) in kinds and context.request.origin is not Origin.PATCH_FILE

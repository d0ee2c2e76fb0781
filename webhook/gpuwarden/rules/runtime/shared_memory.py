"""Several GPUs in a container with the default /dev/shm."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import CLAIMS
from gpuwarden.json_values import as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import UNKNOWN_KIND
from gpuwarden.kube.pod import Container, shared_memory_mount
from gpuwarden.kube.quantity import quantity_or_none, show_raw
from gpuwarden.regex import regex
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import HAS_CLAIMS, Options, Pods, rule
from gpuwarden.rules.violation import Failure, Symptom, Violation, certain_unless
from gpuwarden.wording import quote
from gpuwarden.workload.container_gpus import Gpus
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.launch.commands import is_idle
from gpuwarden.workload.launch.operated_launch import OperatedContainer
from gpuwarden.workload.launch.operators import runs_as_written

_DEFAULT_SIZE = 64 << 20
_SIZE_LIMIT = ("emptyDir", "sizeLimit")
_KSERVE_MODEL = ("predictor", "model")
# No object can have a name with an underscore. Other characters, and capitals, may be a placeholder's.
_IMPOSSIBLE_NAME = regex(r"(?=.*_)[a-z0-9][-a-z0-9._]*")
_TRAINING_KIND = regex(r"(?:Torch|TF|MPI|MX|Paddle|Horovod|DeepSpeed|Elastic|Train|Training)Job$")
_MOUNT_ONE = "mount an emptyDir with medium: Memory at /dev/shm"


@rule(
    "shared-memory",
    "Several GPUs in one container with the default 64 MiB `/dev/shm`",
    default="warn",
    subject=Pods(when=[Trait.SEVERAL, Trait.CLAIMS], sent_if=HAS_CLAIMS, as_operated=True),
    reads=CLAIMS,
    symptoms=[Symptom(Failure.CRASHED, needs_evidence=True)],
    mended_by=["mountPath", "sizeLimit", "hostIPC"],
    example=Example(
        pod_yaml("nvidia.com/gpu: 4"),
        pod_yaml(
            "nvidia.com/gpu: 4",
            container="volumeMounts:\n  - {name: shm, mountPath: /dev/shm}",
            spec="volumes:\n  - {name: shm, emptyDir: {medium: Memory}}",
        ),
    ),
)
def shared_memory(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """NCCL passes data between a container's GPUs through `/dev/shm`, and may fail when that fills up.
    A mount whose `sizeLimit` is 64Mi or less is no better than none. GPUs by claim count when the claim is known.

    Quiet with any other mount there, with `hostIPC` and with `NCCL_SHM_DISABLE=1`. Quiet too for a
    container that only sleeps, prints or waits for a login, unless a launcher will start work in it.

    A missing mount is reported only where nothing else would add it: in the [kinds](kinds.md) whose mounts are
    `asWritten`, such as Kubernetes' own workloads, Kubeflow's jobs, JobSet, LeaderWorkerSet, Volcano, Argo and Knative.
    So it is not for Ray, a bare PodTemplate or a kustomize patch. An unknown kind gets a warning only for training:
    it runs a launcher such as torchrun, or has a name such as `PyTorchJob`. A RoleBasedGroup is judged with its
    patches laid over its templates, and an InferenceService if it has its own containers, or if its runtime is known
    or cannot exist.
    """
    if not pod.has_spec or Trait.HAMI in pod.traits:
        return
    volumes = {as_text(as_map(each).get("name")): at for at, each in enumerate(as_list(pod.spec.get("volumes")))}
    counts = context.gpus_in(pod)
    for container in pod.containers if Trait.CLAIMS in pod.traits else pod.devices_of:
        gpus = counts.held(container)
        if not (gpus and gpus.cards_of and gpus.count > 1) or _disables_it(container):
            continue
        if (mount := shared_memory_mount(container)) is None:
            violation = _missing(pod, container, gpus, context)
        else:
            violation = _too_small(pod, container, gpus, volumes.get(as_text(mount.get("name"))))
        if violation and not _does_no_work(pod, container, context):
            yield replace(violation, container=container, certainty=certain_unless(pod.partial))


def _disables_it(container: Container) -> bool:
    disabled = container.env.get("NCCL_SHM_DISABLE")
    return disabled is not None and disabled.value == "1"


def _does_no_work(pod: GpuPod, container: Container, context: RuleContext) -> bool:
    # An MPIJob's launcher starts the work in its idle workers. Other custom kinds run sshd for the same purpose.
    return pod.kind.runtime != "mpi" and is_idle(container, context.commands, counting_sshd=not pod.partial)


def _missing(pod: GpuPod, container: Container, gpus: Gpus, context: RuleContext) -> Violation | None:
    if pod.spec.get("hostIPC") is True:
        return None
    problem = f"{container} asks for {gpus.shown} with the default 64 MiB /dev/shm, on which NCCL may fail"
    is_patch = context.request.is_patch
    if runs_as_written(pod, container, is_patch=is_patch):
        runtime = container.additions.runtime if isinstance(container, OperatedContainer) else ""
        where = f", here or in the runtime {quote(runtime)}" if runtime else ""
        return Violation(problem, _MOUNT_ONE + where, gpus.path)
    if not is_patch and _trains_in_unknown_kind(pod, container, context):
        return Violation(problem, f"{_MOUNT_ONE}, unless its operator does", gpus.path)
    if is_patch or not pod.kind.over_runtime or container.path[-2:] != _KSERVE_MODEL:
        return None
    name = as_text(container.raw.get("runtime"))
    if _IMPOSSIBLE_NAME.fullmatch(name):
        remedy = f"name a runtime that mounts one ({quote(name)} is no valid name, so none has it), or {_MOUNT_ONE}"
        return Violation(problem, remedy, gpus.path)
    return None


def _trains_in_unknown_kind(pod: GpuPod, container: Container, context: RuleContext) -> bool:
    """Whether it is a whole container that trains. Operators of model servers often add the mount; these seldom do."""
    if pod.kind is not UNKNOWN_KIND or container.image is None:
        return False
    if launches := context.launches(container):
        return all("processes" in each.launcher.settings for each in launches)
    return _TRAINING_KIND.search(as_text(pod.object.get("kind"))) is not None


def _too_small(pod: GpuPod, container: Container, gpus: Gpus, volume: int | None) -> Violation | None:
    if volume is None:
        return None
    path = (*pod.path, "volumes", volume, *_SIZE_LIMIT)
    limit = dig(pod.spec, path[len(pod.path) :])
    if not 0 < (quantity_or_none(limit) or 0) <= _DEFAULT_SIZE:  # to the kubelet, 0 is no limit
        return None
    problem = f"{container} asks for {gpus.shown} with a /dev/shm of only {show_raw(limit)}, on which NCCL may fail"
    return Violation(problem, "raise sizeLimit to 1Gi or more, or drop it", path, key="sizeLimit")

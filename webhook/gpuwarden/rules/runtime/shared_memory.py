"""Several GPUs in a container with the default /dev/shm."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import CLAIMS, CLUSTER_SERVING_RUNTIMES, SERVING_RUNTIMES
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.pod import Container, mounts, normal_path
from gpuwarden.kube.quantity import quantity_or_none, show_raw
from gpuwarden.rules.base import (
    HAS_CLAIMS,
    Example,
    Options,
    Pods,
    RuleContext,
    Trait,
    Violation,
    certain_unless,
    pod_yaml,
    rule,
)
from gpuwarden.rules.runtime.whole_pod import impossible_runtime, runs_as_written, serving_runtime
from gpuwarden.rules.symptom import Failure, Symptom
from gpuwarden.wording import quote
from gpuwarden.workload.container_gpus import ContainerGpus, Gpus
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.commands import is_idle

_DEFAULT_SIZE = 64 << 20
_SIZE_LIMIT = ("emptyDir", "sizeLimit")
_MOUNT_ONE = "mount an emptyDir with medium: Memory at /dev/shm"


@rule(
    "shared-memory",
    "Several GPUs in one container with the default 64 MiB `/dev/shm`",
    default="warn",
    subject=Pods(when=[Trait.SEVERAL, Trait.CLAIMS], sent_if=HAS_CLAIMS),
    reads=[*CLAIMS, SERVING_RUNTIMES, CLUSTER_SERVING_RUNTIMES],
    symptoms=[Symptom(Failure.CRASHED, last_resort=True)],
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

    A missing mount is reported only where nothing else would add it: in Kubernetes' own workloads,
    Kubeflow's jobs, notebooks and training runtimes, JobSet, LeaderWorkerSet, Volcano, Argo and Knative.
    So it is not for Ray, a bare PodTemplate, a kustomize patch or any other kind. An InferenceService
    is judged if it has its own containers, or if the runtime that it names is among the files or cannot exist.
    """
    if not pod.has_spec or Trait.HAMI in pod.traits:
        return
    volumes = {as_text(as_map(each).get("name")): at for at, each in enumerate(as_list(pod.spec.get("volumes")))}
    counts = ContainerGpus(pod, context.claims, context.families)
    for container in pod.containers if Trait.CLAIMS in pod.traits else pod.devices_of:
        gpus = counts.held(container)
        if not (gpus and gpus.cards_of and gpus.count > 1) or _disables_it(container):
            continue
        if (mount := _mount_of(container)) is None:
            violation = _missing(pod, container, gpus, context)
        else:
            violation = _too_small(pod, container, gpus, volumes.get(as_text(mount.get("name"))))
        if violation and not _does_no_work(pod, container, context):
            yield replace(violation, container=container, certainty=certain_unless(pod.partial))


def _disables_it(container: Container) -> bool:
    disabled = container.env.get("NCCL_SHM_DISABLE")
    return disabled is not None and disabled.value == "1"


def _mount_of(container: Container) -> JsonMap | None:
    by_path = {
        normal_path(mount["mountPath"]): mount for _, mount in mounts(container) if "dev" in str(mount.get("mountPath"))
    }
    return by_path.get("/dev/shm") or by_path.get("/dev")


def _does_no_work(pod: GpuPod, container: Container, context: RuleContext) -> bool:
    # An MPIJob's launcher starts the work in its idle workers. Other custom kinds run sshd for the same purpose.
    return pod.object.get("kind") != "MPIJob" and is_idle(container, context.commands, counting_sshd=not pod.partial)


def _missing(pod: GpuPod, container: Container, gpus: Gpus, context: RuleContext) -> Violation | None:
    if pod.spec.get("hostIPC") is True:
        return None
    problem = f"{container} asks for {gpus.shown} with the default 64 MiB /dev/shm, on which NCCL may fail"
    if runtime := serving_runtime(pod, container, context):
        spec, base = runtime
        if spec.get("hostIPC") is True or _mount_of(base) or _disables_it(base):
            return None
        remedy = f"{_MOUNT_ONE}, here or in the runtime {quote(container.raw.get('runtime'))}"
        return Violation(problem, remedy, gpus.path)
    if name := impossible_runtime(pod, container, context):
        remedy = f"name a runtime that mounts one ({quote(name)} is no valid name, so none has it), or {_MOUNT_ONE}"
        return Violation(problem, remedy, gpus.path)
    return Violation(problem, _MOUNT_ONE, gpus.path) if runs_as_written(pod, container, context) else None


def _too_small(pod: GpuPod, container: Container, gpus: Gpus, volume: int | None) -> Violation | None:
    if volume is None:
        return None
    path = (*pod.path, "volumes", volume, *_SIZE_LIMIT)
    limit = dig(pod.object, path)
    if not 0 < (quantity_or_none(limit) or 0) <= _DEFAULT_SIZE:  # to the kubelet, 0 is no limit
        return None
    problem = f"{container} asks for {gpus.shown} with a /dev/shm of only {show_raw(limit)}, on which NCCL may fail"
    return Violation(problem, "raise sizeLimit to 1Gi or more, or drop it", path, key="sizeLimit")

"""Driver libraries mounted from the host by hand."""

from collections.abc import Iterator

from gpuwarden.json_values import as_text
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.pod import mounts
from gpuwarden.regex import regex
from gpuwarden.rules.base import (
    Example,
    Fix,
    FixStage,
    Options,
    Pods,
    RuleContext,
    Trait,
    Violation,
    certain_unless,
    pod_yaml,
    rule,
)
from gpuwarden.rules.legacy.resource import is_migrating
from gpuwarden.rules.symptom import Failure, Symptom
from gpuwarden.wording import clip
from gpuwarden.workload.gpu_pod import GpuPod

_DRIVER_PATH = regex(
    r"/usr/lib(32|64)?/nvidia(-[0-9.]+)?(/.*)?"
    r"|/usr/lib(64|/[a-z0-9_]+-linux-gnu)?/lib(cuda|nvidia-[a-z-]+)\.so[0-9.]*"
    r"|/usr/local/nvidia(/(lib|lib64|bin))?"
    r"|/var/lib/nvidia-docker/volumes/nvidia_driver(/.*)?"
)


@rule(
    "driver-host-mount",
    "Host driver libraries mounted by hand in a GPU container",
    default="fix",
    subject=Pods(needs_trait=Trait.HOST_PATH),
    fix_stage=FixStage.LEGACY_EXTRAS,
    symptoms=[Symptom(Failure.CRASHED, last_resort=True)],
    example=Example(
        pod_yaml(
            "alpha.kubernetes.io/nvidia-gpu: 1",
            container="volumeMounts:\n  - {name: driver, mountPath: /usr/local/nvidia/lib64}",
            spec="volumes:\n  - {name: driver, hostPath: {path: /usr/lib/nvidia-375}}",
        ),
        pod_yaml(),
    ),
)
def driver_host_mount(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Before device plugins, a pod mounted the driver itself. Today such a mount hides the right libraries.

    In a pod that `legacy-resource` migrates, the fix drops the mount, and the volume once nothing else
    uses it. Any other pod only gets a warning. GKE's `/home/kubernetes/bin/nvidia` is left alone.
    """
    drivers = {name: volume for name, volume in pod.host_paths().items() if _DRIVER_PATH.fullmatch(volume[1])}
    if not drivers:
        return
    migrating = is_migrating(pod, context)
    still_used = {
        as_text(mount.get("name"))
        for container in pod.containers
        if container not in pod.devices_of or context.is_exempt(pod, container)
        for _, mount in mounts(container)
    }
    for container in pod.devices_of:
        for at, mount in mounts(container):
            if (name := as_text(mount.get("name"))) not in drivers:
                continue
            position, host_path = drivers[name]
            path = (*container.path, "volumeMounts", at)
            edits = [Edit("remove", path)]
            if name not in still_used:
                edits.append(Edit("remove", (*pod.path, "volumes", position)))
            yield Violation(
                f"{container} mounts the host's {clip(host_path)}, but the device plugin supplies the driver",
                "drop the mount and its volume",
                path,
                container,
                fix=Fix(edits) if migrating else None,
                certainty=certain_unless(not migrating),
            )

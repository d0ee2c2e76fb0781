"""The GPU resource name of Kubernetes 1.3 to 1.10."""

from collections.abc import Iterator

from gpuwarden.catalogue.families import LEGACY_GPU, NVIDIA_GPU
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.kinds import PodShape
from gpuwarden.kube.quantity import show_number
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
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod


@rule(
    "legacy-resource",
    f"The name `{LEGACY_GPU}`",
    default="fix",
    subject=Pods(when=[Trait.LEGACY]),
    fix_stage=FixStage.RESOURCE_NAMES,
    never_runs=True,
    example=Example(pod_yaml(f"{LEGACY_GPU}: 1"), pod_yaml()),
)
def legacy_resource(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Kubernetes 1.11 removed this resource but still accepts the name, so the pod stays Pending.

    The fix renames it to `nvidia.com/gpu` in limits and requests. The pod is then held to every rule
    that the new name is. Outside a container the name may be the kind's own, and only warns.
    """
    for device in pod.devices:
        if device.name == LEGACY_GPU and not _rival(device):
            outside = pod.shape in (PodShape.BLOCK, PodShape.GPU_FIELD)
            yield Violation(
                f"{device.saying()}, which Kubernetes 1.11 removed",
                f"use {NVIDIA_GPU}",
                device.path,
                device.container,
                fix=None if outside else Fix(list(_renames(device))),
                certainty=certain_unless(outside),
            )


def _renames(device: DeviceRequest) -> Iterator[Edit]:
    container = device.container
    for section, entries in (("limits", container.limits), ("requests", container.requests)):
        old = container.resource_path(section, LEGACY_GPU)
        if LEGACY_GPU in entries:
            yield Edit("remove", old) if NVIDIA_GPU in entries else Edit("rename", old, NVIDIA_GPU)


def _rival(device: DeviceRequest) -> str | None:
    """The count under the new name, if the container also has that and it differs."""
    new = DeviceRequest(device.container, NVIDIA_GPU, device.family)
    if new.amount is None or device.amount is None or new.amount == device.amount:
        return None
    return show_number(new.amount)


def is_migrating(pod: GpuPod, context: RuleContext) -> bool:
    """Whether the pod is leaving the legacy name, and so what went with it may go too."""
    setting = context.in_force("legacy-resource", pod) if Trait.LEGACY in pod.traits else None
    return setting is not None and setting.mode in ("fix", "deny")


@rule(
    "legacy-conflict",
    "The legacy name and `nvidia.com/gpu` with different counts",
    subject=Pods(when=[Trait.LEGACY]),
    never_runs=True,
    example=Example(pod_yaml(f"{LEGACY_GPU}: 1\nnvidia.com/gpu: 2"), pod_yaml("nvidia.com/gpu: 2")),
)
def legacy_conflict(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """With two counts for one thing, nobody can tell which is meant, so the name is not migrated."""
    for device in pod.devices:
        if device.name == LEGACY_GPU and (rival := _rival(device)):
            yield Violation(
                f"{device.saying()} and for {rival} {NVIDIA_GPU}, two names for one thing",
                f"keep only {NVIDIA_GPU}, with the count that you mean",
                device.path,
                device.container,
                certainty=certain_unless(pod.shape is PodShape.BLOCK),
            )

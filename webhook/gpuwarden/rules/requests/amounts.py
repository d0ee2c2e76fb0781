"""Requests and limits that cannot work, for an accelerator or any other extended resource."""

import math
from collections.abc import Iterator

from gpuwarden.catalogue import mgpu
from gpuwarden.catalogue.families import LEGACY_GPU, NO_ACCELERATOR, NVIDIA_GPU
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.json_values import MISSING, dig
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.kinds import PodShape
from gpuwarden.kube.quantity import Amount
from gpuwarden.rules.base import (
    Applies,
    Example,
    Fix,
    FixStage,
    Options,
    RuleContext,
    Violation,
    certain_unless,
    pod_yaml,
    rule,
)
from gpuwarden.rules.requests.entries import ODD_AMOUNTS, asking, certain_in, shown
from gpuwarden.wording import quote
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod

_WAYS_TO_SHARE = {
    "nvidia.com/gpu.shared": "1 nvidia.com/gpu.shared",
    mgpu.CORE: f"a percentage as {mgpu.CORE}",
    "nvidia.com/gpumem": "MiB as nvidia.com/gpumem",
    "volcano.sh/vgpu-number": "1 volcano.sh/vgpu-number with MiB as volcano.sh/vgpu-memory",
    "aliyun.com/gpu-mem": "GiB as aliyun.com/gpu-mem",
}


@rule(
    "request-without-limit",
    "An accelerator or other extended resource in `requests` only",
    subject=ODD_AMOUNTS,
    fix_stage=FixStage.LIMITS,
    example=Example(pod_yaml("", resources="requests:\n  nvidia.com/gpu: 1"), pod_yaml()),
)
def request_without_limit(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Devices cannot be overcommitted, so Kubernetes wants a limit for each; a limit alone is enough.

    The fix copies the request to `limits`. A built-in workload is refused even in `fix` mode, because
    the API server refuses its template; `gpuwarden fix` mends the file. In a custom resource, whose
    controller may add the limit, this only warns.
    """
    for device in (*pod.devices, *pod.odd_others):
        twin = pod.devices_of[device.container].get(NVIDIA_GPU) if device.name == LEGACY_GPU else None
        if device.raw_limit is not MISSING or (twin and twin.limit) or device.raw_request is None:
            continue
        if (pod.partial and device.request == 0) or (pod.shape is PodShape.BLOCK and device.family is NO_ACCELERATOR):
            continue
        limit = device.container.resource_path("limits", device.name)
        refused = pod.shape is PodShape.TEMPLATE and not _was_legacy(device, context)
        fix = Fix([Edit("set", limit, device.raw_request)], Applies.IN_FILE if refused else Applies.ANYWHERE)
        yield Violation(
            f"{asking(device, device.raw_request, context)} in requests but has no limit, which Kubernetes requires",
            "set the same in limits",
            device.path,
            device.container,
            fix=fix if device.usable and pod.shape is not PodShape.BLOCK else None,
            certainty=certain_unless(pod.partial or device.family.scheme == "claims"),  # a device class needs no limit
        )


def _was_legacy(device: DeviceRequest, context: RuleContext) -> bool:
    """The API server lets the legacy name, being in a kubernetes.io domain, go without a limit."""
    path = device.container.resource_path("requests", LEGACY_GPU)
    return dig(context.original, path, MISSING) is not MISSING


@rule(
    "request-limit-mismatch",
    "A request that differs from its limit",
    subject=ODD_AMOUNTS,
    example=Example(
        pod_yaml("nvidia.com/gpu: 2", resources="requests:\n  nvidia.com/gpu: 1"),
        pod_yaml("nvidia.com/gpu: 2", resources="requests:\n  nvidia.com/gpu: 2000m"),
    ),
)
def request_limit_mismatch(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A device is either held or not, so its request must equal its limit.

    Values are compared, not spellings: `2`, `"2"`, `2000m` and `2e0` are equal. As in the API server,
    this holds for every extended resource: any name with a domain outside `kubernetes.io`.
    """
    for device in (*pod.devices, *pod.odd_others):
        if device.limit is not None and device.request is not None and device.limit != device.request:
            yield Violation(
                f"{asking(device, device.raw_request, context)} with a limit of {shown(device.raw_limit, context)}, "
                "but the two must be equal",
                "make them equal, or drop the request",
                device.container.resource_path("requests", device.name),
                device.container,
                certainty=certain_in(pod, device, unless=device.family.scheme == "claims"),
            )


@rule(
    "fractional-gpu",
    "Part of a device that is handed out whole",
    subject=ODD_AMOUNTS,
    reads=[NODES],
    example=Example(pod_yaml("nvidia.com/gpu: 0.5"), pod_yaml()),
)
def fractional_gpu(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """One advertised device serves one container. Sharing is set up on the node, not by a fraction.

    With an inventory, the message names the way to share that the cluster has. Part of any other
    extended resource, such as a NIC, is refused too, as the API server refuses it.
    """
    for device in (*pod.devices, *pod.odd_others):
        is_other = device.family is NO_ACCELERATOR
        if device.family.unit != "device" and not is_other:
            continue
        things = "extended resources" if is_other else "GPUs" if "gpu" in device.name else "devices"
        for path, raw, value in device.entries():
            if value is not None and value > 0 and value.denominator != 1:
                yield Violation(
                    f"{asking(device, raw, context)}, but {things} are handed out whole",
                    f"ask for {math.ceil(value)}{_way_to_share(device, value, context)}",
                    path,
                    device.container,
                    certainty=certain_in(pod, device),
                )


def _way_to_share(device: DeviceRequest, value: Amount, context: RuleContext) -> str:
    inventory = context.inventory
    if value > 1 or device.family.vendor != "nvidia" or device.family.scheme not in ("", "legacy"):
        return ""
    for name in inventory.accelerators:
        if way := _WAYS_TO_SHARE.get(name):
            return f", or share a card here with {way}"
    if pool := next((pool for pool in inventory.gpu_pools if pool.shares(device.name)), None):
        return f", which in pool {quote(pool.name)} is a share of a card"
    if mig := next((name for name in inventory.accelerators if "/mig-" in name), None):
        return f", or take a slice of a card here with 1 {mig}"
    return ""

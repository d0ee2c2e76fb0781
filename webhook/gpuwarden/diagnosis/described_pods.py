"""The pods that a stored object describes, read by the policy's tables of kinds and resources."""

from gpuwarden.json_values import JsonMap
from gpuwarden.kube.locations import pod_locations
from gpuwarden.kube.workload import Workload
from gpuwarden.policy.compiled import Policy
from gpuwarden.workload.gpu_pod import GpuPod


def gpu_pod(obj: JsonMap, policy: Policy) -> GpuPod:
    """A Pod, or the first template of a workload."""
    return GpuPod(obj, pod_locations(obj, policy.workloads)[0], policy.families)


def gpu_pods(obj: JsonMap, policy: Policy) -> list[GpuPod]:
    """A Pod, or every template of a workload."""
    return [GpuPod(obj, location, policy.families) for location in pod_locations(obj, policy.workloads)]


def as_workload(obj: JsonMap, policy: Policy) -> Workload:
    """The object with the number of pods that each of its templates makes."""
    return Workload(obj, pod_locations(obj, policy.workloads), policy.workloads)

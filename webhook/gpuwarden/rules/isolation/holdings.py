"""Whether a pod's node has any GPU that the pod does not hold."""

import re

from gpuwarden.catalogue.families import ResourceFamily
from gpuwarden.cluster.inventory.fit import meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.kube.quantity import Amount
from gpuwarden.regex import regex
from gpuwarden.workload.gpu_pod import GpuPod

# Where nodes are not known. Few have more than eight cards, and those built for RDMA have four or eight.
_FULL_NODE, _FULL_RDMA_NODE = 8, 4
_GPU_VENDORS = ("nvidia", "amd", "intel", "")  # a policy's own resource may name none
_OTHER_ACCELERATOR = regex(r"(?<![a-z])(tpu|npu|neuron|inferentia|trainium|gaudi|ascend)", re.IGNORECASE)
_RDMA = regex(r"rdma|infiniband|roce(?!s)|mlnx|mellanox|hostdev|/(efa|ib)\b", re.IGNORECASE)
_CARD_COUNT_LABELS = (
    "nvidia.com/gpu.count",
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
    "cloud.google.com/gke-accelerator-count",
)


def is_for_other_accelerators(pod: GpuPod) -> bool:
    """Such as TPUs or Neuron devices, whose nodes have no GPU."""
    if pod.devices:
        return not any(_is_gpu(device.family) for device in pod.devices)
    wanted = (need for term in pod.placements() for need in term if need.operator in ("In", "Exists"))
    return any(_OTHER_ACCELERATOR.search(text) for need in wanted for text in (need.key, *need.values))


def holds_whole_node(pod: GpuPod, inventory: Inventory) -> bool:
    if any(device.family.scheme not in ("", "legacy") for device in pod.devices):
        return False  # a slice or a share leaves the rest of its card to others
    if any(device.amount is None for device in pod.devices):
        return True  # a placeholder may stand for all of them
    return any(_fills_node(pod, name, held, inventory) for name, held in pod.total_cards().items() if held)


def _is_gpu(family: ResourceFamily) -> bool:
    return family.vendor in _GPU_VENDORS or "gpu" in family.name.lower()


def _fills_node(pod: GpuPod, resource: str, held: Amount, inventory: Inventory) -> bool:
    terms = pod.placements()
    if sizes := [
        pool.most(resource)
        for pool in (() if inventory.stale else inventory.offering.get(resource, ()))
        if any(meeting_all(pool, term) for term in terms)
    ]:
        return held >= max(sizes)
    for need in pod.node_selector():
        if need.key in _CARD_COUNT_LABELS and need.values == (str(held),):
            return True
    return held >= (_FULL_RDMA_NODE if _uses_rdma(pod) else _FULL_NODE)


def _uses_rdma(pod: GpuPod) -> bool:
    names = [name for _, name in pod.unknown_names] + [path for _, path in pod.host_paths().values()]
    return any(map(_RDMA.search, names))

"""Which nodes have GPUs by their labels, whether a pod singles those out, and whether it holds all of a node's."""

from collections.abc import Mapping, Sequence
from itertools import chain

from msgspec import Struct

from gpuwarden.catalogue.families import NAMES_RDMA, NVIDIA_GPU
from gpuwarden.catalogue.instance_types import resource_of
from gpuwarden.catalogue.models import LABELS, Catalogue
from gpuwarden.cluster.inventory.fit import meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.nodes import PCI_LABELS
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NODE_NAME, NodeSelectorTerm, Requirement, as_integer
from gpuwarden.regex import regex
from gpuwarden.workload.gpu_pod import GpuPod

_GPU_LABEL = regex(
    r"nvidia\.com/|.*pci-([0-9]+_)?10de\.present|karpenter\.k8s\.aws/instance-gpu|.*[./-]gpu[.-]|.*/accelerator$"
)
_OPERATOR_LABEL = "nvidia.com/gpu.present"
_CARD_COUNT_LABELS = (
    "nvidia.com/gpu.count",
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-count",
    "cloud.google.com/gke-accelerator-count",
)
# The cards of a node that is not known. Few have more than eight, and those built for RDMA have four or eight.
_FULL_NODE, _FULL_RDMA_NODE = 8, 4


class LabelledCards(Struct, frozen=True):
    """The accelerators that a node has by its labels, whether or not it advertises them."""

    resource: str
    count: int | None
    label: str  # the one that shows them


def cards_by_labels(labels: Mapping[str, str], catalogue: Catalogue) -> LabelledCards | None:
    count = next(filter(None, (as_integer(labels.get(key)) for key in _CARD_COUNT_LABELS)), None)
    for instance in catalogue.instance_types.named(labels.get(INSTANCE_TYPE, "")):
        if instance.resource:
            return LabelledCards(instance.resource, instance.gpus or count, INSTANCE_TYPE)
    for key in LABELS:
        models = catalogue.identify(labels[key], key) if key in labels else ()
        if resource := next(filter(None, (resource_of(each.vendor) for each in models)), ""):
            return LabelledCards(resource, count, key)
    present = next((key for key in (_OPERATOR_LABEL, *PCI_LABELS) if labels.get(key) == "true"), None)
    return LabelledCards(NVIDIA_GPU, count, present) if present else None


def requires_gpu_label(requirement: Requirement, catalogue: Catalogue) -> bool:
    if requirement.operator not in ("In", "Exists", "Gt", "Lt") or requirement.values == ("false",):
        return False
    return requirement.key in catalogue.labels or bool(_GPU_LABEL.match(requirement.key))


def singles_out_gpu_nodes(
    selector: NodeSelectorTerm, choices: Sequence[Sequence[NodeSelectorTerm]], inventory: Inventory
) -> bool:
    """Whether the selector, with any one of these lists of affinity terms, picks only GPU nodes and not all nodes."""
    if inventory.stale:
        return False
    gpu_pools = set(inventory.gpu_pools)
    selected = [(pool, meeting_all(pool, selector), pool in gpu_pools) for pool in inventory.pools]
    for terms in choices:
        narrowed = any(each.key == NODE_NAME for each in chain(selector[:1], *terms))
        with_gpus = set()
        for pool, nodes, has_gpus in selected:
            if any(nodes & meeting_all(pool, term) for term in terms):
                with_gpus.add(has_gpus)
            else:
                narrowed = True
        if narrowed and with_gpus == {True}:
            return True
    return False


def holds_whole_node(pod: GpuPod, inventory: Inventory) -> bool:
    """Whether the pod leaves no GPU of its node to others."""
    if any(device.family.scheme not in ("", "legacy") for device in pod.devices):
        return False  # a slice or a share leaves the rest of its card to others
    if any(device.amount is None for device in pod.devices):
        return True  # a placeholder may stand for all of them
    return any(_fills_node(pod, name, held, inventory) for name, held in pod.total_cards().items() if held)


def _fills_node(pod: GpuPod, resource: str, held: Amount, inventory: Inventory) -> bool:
    terms = pod.placements()
    if sizes := [
        pool.most(resource)
        for pool in (() if inventory.stale else inventory.offering.get(resource, ()))
        if any(meeting_all(pool, term) for term in terms)
    ]:
        return held >= max(sizes)
    if any(each.key in _CARD_COUNT_LABELS and each.values == (str(held),) for each in pod.node_selector()):
        return True
    return held >= (_FULL_RDMA_NODE if _uses_rdma(pod) else _FULL_NODE)


def _uses_rdma(pod: GpuPod) -> bool:
    names = [name for _, name in pod.unknown_names] + [path for _, path in pod.host_paths().values()]
    return any(map(NAMES_RDMA.search, names))

"""The nodes that would take a pod, if only their GPUs were well and advertised."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta

from msgspec import Struct

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.models import GFD_LABEL
from gpuwarden.cluster.gpu_faults import GpuFault, fault_in_rejection
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.cluster.inventory.gpu_nodes import LabelledCards, cards_by_labels
from gpuwarden.diagnosis import volume
from gpuwarden.diagnosis.candidates import Candidates, candidates_of
from gpuwarden.diagnosis.case import scheduling_key
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.node_info import NodeInfo
from gpuwarden.diagnosis.pod_status import PodFailure
from gpuwarden.kube.node_filters import fits_when_empty, selects, tolerates
from gpuwarden.kube.objects import is_pod, show_age
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.kube.schedulers import scheduling_gates
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.rules.violation import Failure
from gpuwarden.workload.gpu_pod import GpuPod

# The time that Karpenter and the cluster autoscaler both give a new node.
STARTS_WITHIN = timedelta(minutes=15)
# A large cluster always has a broken node. Below this share of a pod's GPUs, it is not why the pod waits.
_SHARE_THAT_MATTERS = 0.1
_FROM_THE_DRIVER = "nvidia.com/"  # GPU Feature Discovery sets such labels only once the driver works
_CHECK_PLUGIN = "check the GPU driver and the device plugin there"


class AilingNode(Struct, frozen=True):
    node: NodeInfo
    fault: GpuFault


class Ailing(Struct, eq=False):
    """The ailing nodes that one shape of pod waits for."""

    nodes: Sequence[AilingNode] = ()
    may_get_room: bool = False  # a node in service could take the pod as it is, once others end


_NONE = Ailing()


def ailing_for(pod: GpuPod, cluster: ClusterReader) -> Ailing:
    """The ailing nodes for a pod that has no node, or for a template."""
    if scheduling_gates(pod.spec) or not pod.devices or not counts_by_allocatable(pod) or not _suspects(cluster):
        return _NONE
    if (volumes := volume.placements(pod, cluster)) is None:
        return _NONE
    candidates = candidates_of(pod, cluster) if is_pod(pod.object) else None
    key, found = (scheduling_key(pod.spec, with_volumes=False), candidates, *volumes), _searches(cluster)
    if key not in found:
        found[key] = _AilingSearch(pod, volumes, cluster).ailing(candidates)
    return found[key]


def rejection_by_node(failure: PodFailure, cluster: ClusterReader) -> GpuFault | None:
    """The node's fault, if its kubelet rejected the pod for lack of a GPU that it should have had."""
    if failure.failure is not Failure.REJECTED or not failure.pod["spec"].get("nodeName"):
        return None
    is_of_gpus = any(device.name in failure.message for device in gpu_pod(failure.pod, cluster.policy).devices)
    return fault_in_rejection(failure.message) if is_of_gpus else None


def unhealthy_devices(node: NodeInfo, resource: str) -> GpuFault:
    """The fault of a node whose allocatable is below its capacity."""
    lost, offered = node.unhealthy[resource], node.allocatable.get(resource, 0)
    whole = show_amount(resource, lost + offered)
    return GpuFault(
        f"has marked {show_amount(resource, lost)} of its {whole} {resource} unhealthy",
        "broken",
        "read the device plugin's log there, and reset the GPU or replace the node",
        f"{resource}: capacity {whole}, allocatable {show_amount(resource, offered)}",
    )


@once_per_cluster
def _searches(cluster: ClusterReader) -> dict[object, Ailing]:
    """The searches so far, by shape of pod."""
    return {}


@once_per_cluster
def _suspects(cluster: ClusterReader) -> dict[NodeInfo, LabelledCards | None]:
    """The few nodes with something amiss. One that advertises no accelerator comes with what its labels say it has."""
    found: dict[NodeInfo, LabelledCards | None] = {}
    for node in (cluster.nodes() or {}).values():
        cards = None if _advertises(node, cluster) else cards_by_labels(node.labels, cluster.policy.catalogue)
        if cards or node.faults or any(node.unhealthy.values()):
            found[node] = cards
    return found


def _advertises(node: NodeInfo, cluster: ClusterReader) -> bool:
    """Whether the node offers an accelerator in any way. Its pool knows of DRA, and KubeVirt's names are free."""
    through_dra = (name for name, amount in (node.pool.allocatable if node.pool else {}).items() if amount)
    return any(
        name.startswith(_FROM_THE_DRIVER) or cluster.policy.families.find(name)
        for names in (node.allocatable, through_dra)
        for name in names
    )


class _AilingSearch:
    def __init__(self, pod: GpuPod, volumes: list[NodeSelectorTerm], cluster: ClusterReader) -> None:
        self._pod, self._volumes, self._cluster = pod, volumes, cluster
        self._inventory = cluster.policy.inventory_in(cluster.facts)
        self._fit = NodeFit(pod, self._inventory)
        self._amounts = {**self._fit.amounts, "pods": 1}

    def ailing(self, candidates: Candidates | None) -> Ailing:
        """The ailing nodes, if they are why the pod waits. `candidates` is None where room cannot be counted."""
        if not self._fit.accelerators or (candidates and candidates.will_be_bound):
            return _NONE
        found = list(self._found())
        if not found:
            return _NONE
        others = candidates.in_service if candidates else list(filter(self._serves, self._all_nodes()))
        if not others:
            return Ailing(found)
        if candidates is None:
            return _NONE
        gpu = self._fit.accelerators[0]
        lost = sum(each.node.unhealthy.get(gpu) or each.node.allocatable.get(gpu) or self._size(each) for each in found)
        matters = lost >= _SHARE_THAT_MATTERS * sum(node.allocatable[gpu] for node in others)
        return Ailing(found, may_get_room=True) if matters else _NONE

    def _all_nodes(self) -> Iterable[NodeInfo]:
        return (self._cluster.nodes() or {}).values()

    def _size(self, ailing: AilingNode) -> Amount:
        cards = _suspects(self._cluster)[ailing.node]
        return (cards.count if cards else None) or self._amounts[self._fit.accelerators[0]]

    def _serves(self, node: NodeInfo) -> bool:
        """Whether the node, as it is, would take the pod when empty."""
        fits = fits_when_empty(self._amounts, node.allocatable)
        return fits and node.is_open_to(self._pod, self._fit.placements, self._volumes)

    def _found(self) -> Iterator[AilingNode]:
        for node, cards in _suspects(self._cluster).items():
            quarantine = {fault.taint for fault in node.faults}
            if not (
                self._selects(node, cards)
                and selects(self._volumes, node.labels)
                and tolerates(self._pod, (each for each in node.taints if each.key not in quarantine))
            ):
                continue
            mended = self._when_mended(node, cards)
            if any(node.held.get(name, 0) + amount > mended.get(name, 0) for name, amount in self._amounts.items()):
                continue
            if short := [name for name in self._fit.accelerators if name in node.lacks(self._amounts)]:
                yield AilingNode(node, node.faults[0] if node.faults else self._unadvertised(node, short[0], cards))
            elif node.faults and not self._serves(node):
                yield AilingNode(node, node.faults[0])

    def _selects(self, node: NodeInfo, cards: LabelledCards | None) -> bool:
        """Whether the pod selects the node, or would once its driver had labelled it."""
        if selects(self._fit.placements, node.labels):
            return True
        if not cards or GFD_LABEL in node.labels:
            return False
        terms = (tuple(each for each in term if not self._may_come(each, node)) for term in self._fit.placements)
        return selects(terms, node.labels)

    def _may_come(self, need: Requirement, node: NodeInfo) -> bool:
        if not need.key.startswith(_FROM_THE_DRIVER) or need.key in node.labels:
            return False
        models = node.pool.models() if node.pool else frozenset()
        if models and need.key == GFD_LABEL and need.operator == "In":
            return any(models & self._cluster.policy.catalogue.identify(value, GFD_LABEL) for value in need.values)
        # Where other nodes have the label, it is more likely that the pod asks for a value which none has.
        return need.key not in self._inventory.gpu_label_values

    def _when_mended(self, node: NodeInfo, cards: LabelledCards | None) -> Mapping[str, Amount]:
        """What the node would offer with all its GPUs. Where their number is not known, it is taken to be enough."""
        mended = dict(node.allocatable)
        for name in self._fit.accelerators:
            # A plugin that renames a resource, as for MIG or sharing, leaves the old name's capacity for a while.
            if node.unhealthy.get(name) and (name in mended or not _advertises(node, self._cluster)):
                mended[name] = mended.get(name, 0) + node.unhealthy[name]
            elif cards and name == cards.resource:
                mended[name] = cards.count or self._amounts[name] + node.held.get(name, 0)
            elif cards and cards.resource == NVIDIA_GPU and name in node.unhealthy:  # a slice that it once offered
                mended[name] = self._amounts[name] + node.held.get(name, 0)
        return mended

    def _unadvertised(self, node: NodeInfo, resource: str, cards: LabelledCards | None) -> GpuFault:
        """The fault of a node that reports none, and yet offers fewer GPUs than it has."""
        now = self._cluster.now
        if node.unhealthy.get(resource):
            fault = unhealthy_devices(node, resource)
            if resource in node.allocatable:
                return fault
            says = f"offers none of its {resource}: they are unhealthy, or the device plugin has stopped"
            evidence = fault.evidence
        else:
            says = f"has a GPU, but advertises no {resource}"
            evidence = f"label {cards.label}={node.labels[cards.label]}" if cards else ""
        if node.created and now - node.created < STARTS_WITHIN:
            says = f"is starting: it is {show_age(node.created, now)} old, and advertises no {resource} yet"
            return GpuFault(says, "changing", _CHECK_PLUGIN, evidence)
        return GpuFault(says, "unavailable", _CHECK_PLUGIN, evidence)

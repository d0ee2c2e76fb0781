"""Each node as it is now, and the little that is kept of each pod: what it holds, for whom, and since when."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from msgspec import Struct, field

from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.gpu_faults import GpuFault, faults_of_node
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.nodes import read_node
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.node_filters import HostPort, fits_when_empty, host_ports, selects, tolerates
from gpuwarden.kube.objects import (
    ObjectReference,
    controller_of,
    name_of,
    namespace_of,
    read_time,
    reference_to_owner,
    show_age,
)
from gpuwarden.kube.quantity import Amount, parse_quantity, quantity_or_none, show_amount
from gpuwarden.kube.schedulers import scheduling_gates
from gpuwarden.kube.selectors import NODE_NAME, NodeSelectorTerm, from_node_name
from gpuwarden.kube.taints import Taint
from gpuwarden.policy.compiled import Policy
from gpuwarden.rules.context import claims_in
from gpuwarden.workload.container_gpus import devices_held
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.requests import effective_requests

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_HOLDERS_NAMED = 3


class PodInfo(Struct, frozen=True):
    namespace: str
    name: str
    workload: ObjectReference
    controller_uid: str = ""
    node: str = ""  # empty until it is bound
    amounts: dict[str, Amount] = {}  # what the scheduler reserves for it
    devices: dict[str, float] = {}  # accelerators by resource or DeviceClass, where a share is a part of one
    since: datetime | None = None
    priority: int = 0
    terminating: bool = False
    labels: JsonMap = {}
    host_ports: frozenset[HostPort] = frozenset()
    seeks: Sequence[NodeSelectorTerm] = ()  # its node must meet one of these. Empty if it is bound or gated.

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class NodeInfo(Struct, eq=False):
    name: str
    pool: Pool | None
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    passing_taints: tuple[Taint, ...]  # those of a node that is cordoned, starting or unwell
    allocatable: dict[str, Amount]
    created: datetime | None = None
    faults: tuple[GpuFault, ...] = ()
    # By how much each extended resource's allocatable is below its capacity: the kubelet's count of unhealthy devices.
    # It is 0 for one that the node has ceased to offer, and there is no entry for one that is all there.
    unhealthy: dict[str, Amount] = {}
    pods: list[PodInfo] = field(default_factory=list)
    held: dict[str, Amount] = field(default_factory=dict)

    def free(self, resource: str) -> Amount:
        # A node can hold more than it offers, as when a device has failed under a pod.
        return max(self.allocatable.get(resource, 0) - self.held.get(resource, 0), 0)

    def is_open_to(
        self, pod: GpuPod, placements: Iterable[NodeSelectorTerm], volumes: Iterable[NodeSelectorTerm]
    ) -> bool:
        """Whether it meets a term of the pod's and one of its volumes', and has no taint that now keeps the pod off."""
        is_selected = selects(placements, self.labels) and selects(volumes, self.labels)
        return is_selected and tolerates(pod, (*self.taints, *self.passing_taints))

    def lacks(self, amounts: Mapping[str, Amount], without: Iterable[PodInfo] = ()) -> dict[str, Amount]:
        """How much is missing of each resource, even if the pods `without` were gone."""
        leaving = list(without)
        missing = {
            name: amount
            + self.held.get(name, 0)
            - sum(each.amounts.get(name, 0) for each in leaving)
            - self.allocatable.get(name, 0)
            for name, amount in amounts.items()
        }
        return {name: amount for name, amount in missing.items() if amount > 0}


class NodeInfos:
    """All the nodes with their pods, and the pods that still wait for one."""

    def __init__(self, nodes: Mapping[str, NodeInfo], pods: Iterable[PodInfo]) -> None:
        """Puts each pod on its node."""
        self.nodes = nodes
        self.bound: set[tuple[str, str]] = set()  # each pod's namespace and name
        self._seeking: list[PodInfo] = []
        self._contenders: dict[tuple[str, str], int] = {}
        for pod in pods:
            if not pod.node:
                self._seeking.append(pod)
            elif node := self.nodes.get(pod.node):
                self.bound.add((pod.namespace, pod.name))
                node.pods.append(pod)
                for name, amount in pod.amounts.items():
                    node.held[name] = node.held.get(name, 0) + amount

    def contenders(self, node: NodeInfo, resource: str) -> int:
        """How many pods with no node ask for the resource, select this node, and would fit it when empty."""
        if (node.name, resource) not in self._contenders:
            self._contenders[node.name, resource] = sum(
                resource in each.amounts
                and selects(each.seeks, node.labels)
                and fits_when_empty(each.amounts, node.allocatable)
                for each in self._seeking
            )
        return self._contenders[node.name, resource]


class PodInfoReader:
    """Reads pods one by one. A ResourceClaim that several of them share counts for the first."""

    def __init__(self, policy: Policy, facts: ClusterSnapshot) -> None:
        self._policy, self._facts = policy, facts
        self._counted_claims: set[tuple[str, str]] = set()

    def read(self, obj: JsonMap, workload: ObjectReference | None = None) -> PodInfo:
        """What is kept of one pod. Without `workload`, that is told from the pod's own metadata."""
        pod, metadata = gpu_pod(obj, self._policy), obj["metadata"]
        node = as_text(pod.spec.get("nodeName"))
        uses_gpus = node and pod.has_gpus_or_claims
        claims = claims_in(self._facts, namespace_of(obj)) if uses_gpus else {}
        return PodInfo(
            namespace_of(obj),
            name_of(obj),
            workload or _workload_of(obj),
            as_text(controller_of(obj).get("uid")),
            node,
            {**effective_requests(pod), "pods": 1},
            devices_held(pod, claims, self._policy.families, self._counted_claims) if uses_gpus else {},
            read_time(dig(obj, ("status", "startTime")) or metadata.get("creationTimestamp")),
            pod.spec.get("priority") or 0,
            "deletionTimestamp" in metadata,
            pod.labels,
            host_ports(pod),
            [] if node or scheduling_gates(pod.spec) else pod.placements(),
        )


def who_holds(pods: Iterable[PodInfo], resource: str, now: datetime) -> str:
    """The workloads with the most of a resource: `Job ml/train (16, for 3d), ... and 2 more (3)`."""
    totals: Counter[ObjectReference] = Counter()
    since: dict[ObjectReference, datetime] = {}
    for each in pods:
        if amount := each.amounts.get(resource):
            totals[each.workload] += amount  # type: ignore[assignment]  # a Counter adds fractions too
            since[each.workload] = min(each.since or now, since.get(each.workload, now))
    ranked = sorted(totals, key=lambda workload: (-totals[workload], since[workload], workload))
    parts = [
        f"{workload} ({show_amount(resource, totals[workload])}, for {show_age(since[workload], now)})"
        for workload in ranked[:_HOLDERS_NAMED]
    ]
    if others := ranked[_HOLDERS_NAMED:]:
        rest = show_amount(resource, sum(totals[workload] for workload in others))
        return f"{', '.join(parts)} and {len(others)} more ({rest})"
    return ", ".join(parts)


def _workload_of(pod: JsonMap) -> ObjectReference:
    owner, namespace = controller_of(pod), namespace_of(pod)
    if not owner:
        return ObjectReference("v1", "Pod", namespace, name_of(pod))
    # A Deployment names each ReplicaSet after itself and this label.
    suffix = "-" + as_text(dig(pod, ("metadata", "labels", "pod-template-hash")))
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return ObjectReference("apps/v1", "Deployment", namespace, owner["name"].removesuffix(suffix))
    return reference_to_owner(owner, namespace)


def read_node_infos(nodes: Iterable[JsonMap], inventory: Inventory) -> dict[str, NodeInfo]:
    """The nodes by their names, as yet without their pods."""
    pools = {node.name: pool for pool in inventory.pools for node in pool.spec.nodes}
    return {node.name: node for node in (_read_node_info(obj, pools) for obj in nodes)}


def _unhealthy(obj: JsonMap, allocatable: Mapping[str, Amount]) -> Iterator[tuple[str, Amount]]:
    for name, raw in as_map(dig(obj, ("status", "capacity"))).items():
        if "/" in name:
            missing = (quantity_or_none(raw) or 0) - allocatable.get(name, 0)
            if missing > 0 or name not in allocatable:
                yield name, missing


def _read_node_info(obj: JsonMap, pools: Mapping[str, Pool]) -> NodeInfo:
    node = read_node(obj)
    every_taint = [
        Taint(key=each["key"], value=each.get("value", ""), effect=each["effect"])
        for each in as_list(dig(obj, ("spec", "taints")))
        if each["effect"] != "PreferNoSchedule"
    ]
    if dig(obj, ("spec", "unschedulable")):
        every_taint.insert(0, CORDON)
    allocatable = {name: parse_quantity(raw) for name, raw in node.allocatable.items()}
    return NodeInfo(
        node.name,
        pools.get(node.name),
        {**node.labels, NODE_NAME: node.name},
        node.taints,
        tuple(dict.fromkeys(taint for taint in every_taint if taint not in node.taints)),
        allocatable,
        read_time(obj["metadata"].get("creationTimestamp")),
        tuple(faults_of_node(obj)),
        dict(_unhealthy(obj, allocatable)),
    )


def pool_of(node: str, inventory: Inventory) -> Pool | None:
    """The pool that lists this node, if the nodes are known."""
    on_it = from_node_name(node)
    return next((pool for pool in inventory.pools if pool.spec.nodes and pool.meeting(on_it)), None)

"""Each node as it is now, and the pods on it."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.nodes import read_node
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.diagnosis.pod_info import PodInfo
from gpuwarden.json_values import JsonMap, as_list, dig
from gpuwarden.kube.quantity import Amount, parse_quantity
from gpuwarden.kube.selectors import NODE_NAME, matches
from gpuwarden.kube.taints import Taint

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeInfo(Struct, eq=False):
    name: str
    pool: Pool | None
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    passing_taints: tuple[Taint, ...]  # those of a node that is cordoned, starting or unwell
    allocatable: dict[str, Amount]
    holders: list[PodInfo] = field(default_factory=list)
    held: dict[str, Amount] = field(default_factory=dict)

    def free(self, resource: str) -> Amount:
        # A node can hold more than it offers, as when a device has failed under a pod.
        return max(self.allocatable.get(resource, 0) - self.held.get(resource, 0), 0)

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
    def __init__(self, nodes: Iterable[JsonMap], holders: Iterable[PodInfo], inventory: Inventory) -> None:
        pools = {node.name: pool for pool in inventory.pools for node in pool.spec.nodes}
        self.nodes = {node.name: node for node in (_node_use(obj, pools) for obj in nodes)}
        self.bound: set[tuple[str, str]] = set()  # each pod's namespace and name
        self._seeking: list[PodInfo] = []
        self._contenders: dict[tuple[str, str], int] = {}
        for holder in holders:
            if not holder.node:
                self._seeking.append(holder)
            elif node := self.nodes.get(holder.node):
                self.bound.add((holder.namespace, holder.name))
                node.holders.append(holder)
                for name, amount in holder.amounts.items():
                    node.held[name] = node.held.get(name, 0) + amount

    def contenders(self, node: NodeInfo, resource: str) -> int:
        """How many pods with no node ask for the resource, select this node, and would fit it when empty."""
        if (node.name, resource) not in self._contenders:
            self._contenders[node.name, resource] = sum(
                resource in each.amounts
                and any(matches(term, node.labels) for term in each.seeks)
                and all(node.allocatable.get(name, 0) >= amount for name, amount in each.amounts.items())
                for each in self._seeking
            )
        return self._contenders[node.name, resource]


def _node_use(obj: JsonMap, pools: Mapping[str, Pool]) -> NodeInfo:
    node = read_node(obj)
    every_taint = [
        Taint(key=each["key"], value=each.get("value", ""), effect=each["effect"])
        for each in as_list(dig(obj, ("spec", "taints")))
        if each["effect"] != "PreferNoSchedule"
    ]
    if dig(obj, ("spec", "unschedulable")):
        every_taint.insert(0, CORDON)
    return NodeInfo(
        node.name,
        pools.get(node.name),
        {**node.labels, NODE_NAME: node.name},
        node.taints,
        tuple(dict.fromkeys(taint for taint in every_taint if taint not in node.taints)),
        {name: parse_quantity(raw) for name, raw in node.allocatable.items()},
    )

"""Whether a new node could come for a waiting pod, in words."""

from msgspec import Struct

from gpuwarden.cluster.inventory.capacity import GroupSize, Placement, Shape, group_sizes, may_grow_unseen
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.wording import counted, quote
from gpuwarden.workload.gpu_pod import GpuPod

_POOLS_SHOWN = 2


class Prospects(Struct, frozen=True):
    can_grow: bool
    text: str


def prospects(pod: GpuPod, cluster: ClusterReader) -> Prospects:
    inventory = cluster.policy.inventory_in(cluster.facts)
    groups = group_sizes(Shape.of(Placement(pod, inventory)), inventory)
    growing = [group for group in groups if not group.reached]
    if told := (growing or groups)[:_POOLS_SHOWN]:
        return Prospects(bool(growing), ", and ".join(map(_in_words, told)))
    if may_grow_unseen(inventory):
        return Prospects(False, "the nodes are in a cloud, but whether their pool can grow is not known")
    return Prospects(False, "no pool is known that could grow")


def _in_words(group: GroupSize) -> str:
    pool = f"pool {quote(group.name)}"
    if group.reached:
        return f"{pool} cannot grow: it is at its limit of {group.reached}"
    if group.max_nodes is not None:
        return f"{pool} can still grow, from {group.nodes} to {counted(group.max_nodes, 'node')}"
    if group.autoscaled:
        return f"{pool} can still grow"
    return f"{pool} has {counted(group.nodes, 'node')} and no stated limit, so it may grow"

"""The most pods of one shape that the cluster could ever hold. Every figure is an upper bound."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from operator import or_
from weakref import WeakKeyDictionary

from msgspec import Struct

from gpuwarden.cluster.inventory.fit import NodeFit, fit_is_knowable
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import HOSTNAME, INSTANCE_TYPE, KARPENTER_POOL, Pool
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool, present_key
from gpuwarden.kube.node_filters import anti_affinity_terms, host_ports
from gpuwarden.kube.quantity import Amount, parse_quantity, show_amount
from gpuwarden.kube.selectors import matches
from gpuwarden.wording import counted
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod, Trait

# A cloud's controller labels each node with its instance type and region. k3s and RKE2 write their own name there.
_NO_CLOUD = ("k3s", "rke2")
_CLOUD_LABELS = ("topology.kubernetes.io/region", "cloud.google.com/", "cluster.x-k8s.io/", "kops.k8s.io/")


class Placement:
    """The nodes that one pod may land on."""

    def __init__(self, pod: GpuPod, inventory: Inventory) -> None:
        self.pod = pod
        self.fit = NodeFit(pod, inventory)
        # A controller, a RuntimeClass and a Kueue flavor can each add tolerations.
        queued = pod.queue_label is not None
        self._may_tolerate_any = bool(pod.partial or queued or pod.spec.get("runtimeClassName"))

    def nodes_of(self, pool: Pool) -> int:
        """The mask of the pool's nodes that the pod selects, may tolerate, and fits on when they are empty."""
        fit = self.fit
        if isinstance(pool, UnknownPool) and not any(map(pool.may_start, fit.placements)):
            return 0
        nodes = fit.large_enough(pool, pool.everyone)
        if not nodes or self._may_tolerate_any:
            return nodes and nodes & fit.selected(pool)
        # The ExtendedResourceToleration plugin tolerates a taint that is named after a resource of the pod.
        kept_off = any(taint.key not in fit.amounts for taint in fit.untolerated_taints(pool))
        return 0 if kept_off else nodes & fit.selected(pool)

    def fits_a_node(self) -> bool:
        """Whether some empty node could hold one such pod."""
        return any(self.fit.fitting(None if self.pod.partial else ()))


def placement_of(pod: GpuPod, inventory: Inventory) -> Placement | None:
    """Where the pod may land. None where the nodes' amounts do not tell how many such pods fit."""
    if inventory.stale or not fit_is_knowable(pod, inventory) or not pod.traits.isdisjoint((Trait.MGPU, Trait.CLAIMS)):
        return None
    placement = Placement(pod, inventory)
    return placement if placement.fit.accelerators else None


class CountedPod(Struct, frozen=True):
    """A pod, or a block of GPUs, to be counted: the amounts that it takes, and the nodes that it may use."""

    amounts: Mapping[str, Amount]
    placements: Sequence[Placement]
    one_per_node: str = ""  # what keeps two from sharing a node

    @classmethod
    def of(cls, placement: Placement) -> "CountedPod":
        return cls({**placement.fit.amounts, "pods": 1}, [placement], _keeps_apart(placement.pod))

    def nodes_of(self, pool: Pool) -> int:
        nodes = 0
        for placement in self.placements:
            nodes |= placement.nodes_of(pool)
        return nodes


def _keeps_apart(pod: GpuPod) -> str:
    """What stops two such pods from sharing a node; empty if nothing is sure to."""
    for term in anti_affinity_terms(pod):
        on_its_labels = any(each.operator == "In" for each in term.selector) and matches(term.selector, pod.labels)
        if on_its_labels and term.is_plain and term.topology_key == HOSTNAME:
            return "pod anti-affinity"
    # A custom resource's controller may give each pod a port of its own, and older schedulers pass over a sidecar's.
    return "host port" if not pod.partial and host_ports(pod, of_sidecars=False) else ""


class Room(Struct, frozen=True):
    """The most pods of one shape that the cluster could hold."""

    pods: int
    nodes: int | None  # those that hold them; None where limits, not a number of nodes, set the bound
    full_grown: tuple[str, ...]  # the pools that were counted at their greatest size


class GroupSize(Struct, frozen=True):
    """How large a group of pools is now."""

    name: str
    nodes: int
    max_nodes: int | None
    reached: str  # the bound that leaves no room for another node, such as "3 nodes"; empty if none does
    autoscaled: bool  # an autoscaler's own object describes it


class _NodesBySize:
    """A pool's nodes in order of their amounts, so that counting does not go node by node."""

    def __init__(self, pool: Pool, counted: int) -> None:
        self.pool = pool
        self.counted = counted  # leaves out the nodes that another pool lists too
        self._rankings: dict[str, tuple[list[Amount], list[int]]] = {}

    def holding(self, shape: CountedPod, nodes: int) -> dict[float, int]:
        """By the number of pods that fit on one node, how many of these nodes hold that many."""
        spend(20 + 10 * len(shape.amounts))
        stated = {name: amount for name, amount in shape.amounts.items() if self.pool.most(name)}
        most = min((self.pool.most(name) // amount for name, amount in stated.items()), default=math.inf)
        most = 1 if shape.one_per_node else most
        found: dict[float, int] = {}
        for pods, smaller in sorted(step for name in stated for step in self._steps(name, stated[name], most)):
            if nodes & smaller:
                found[pods] = found.get(pods, 0) + (nodes & smaller).bit_count()
                nodes &= ~smaller
        return found | {most: nodes.bit_count()} if nodes else found

    def _steps(self, name: str, amount: Amount, most: float) -> Iterator[tuple[int, int]]:
        """Each number of pods below `most` that this resource allows a node, and the nodes that hold no more."""
        amounts, up_to = self._ranked_by(name)
        at = 0
        while at < len(amounts) and (pods := amounts[at] // amount) < most:
            spend(10)
            at = bisect_left(amounts, (pods + 1) * amount)
            yield pods, up_to[at - 1]

    def _ranked_by(self, name: str) -> tuple[list[Amount], list[int]]:
        """The amounts of a resource that its nodes have, rising, and for each the nodes that have no more."""
        if name not in self._rankings:
            index = self.pool.nodes_by_amount(name)
            amounts = sorted(filter(None, index))
            self._rankings[name] = amounts, list(accumulate((index[has] for has in amounts), or_))
        return self._rankings[name]


class _NodeGroup(Struct):
    """Pools that share one greatest size, with the running nodes that belong to them."""

    name: str
    sources: list[_NodesBySize] = []  # the pools from which a new node can come
    running: list[_NodesBySize] = []
    max_nodes: int | None = None
    limits: dict[str, Amount] = {}

    def room(self, shape: CountedPod) -> tuple[float, int | None] | None:
        """The most pods that the group can hold, and on how many nodes. None if no node of it suits the shape."""
        now = list(_suitable(self.running, shape))
        options = [(pool, max(held)) for pool, held in (*now, *_suitable(self.sources, shape))]
        options = [(pool, pods) for pool, pods in options if self._allows(pool)]
        pods_now = sum(pods * nodes for _, held in now for pods, nodes in held.items())
        nodes_now = sum(sum(held.values()) for _, held in now)
        if not options or not self.sources or self.max_nodes == 0:
            return (pods_now, nodes_now) if now else None
        by_nodes = (self.max_nodes or math.inf) * max(pods for _, pods in options)
        by_limits = min(
            (_pods_within_limit(name, total, shape, options) for name, total in self.limits.items()), default=math.inf
        )
        if pods_now > min(by_nodes, by_limits):  # the bound was lowered after these nodes had started
            return pods_now, nodes_now
        return (by_nodes, self.max_nodes) if by_nodes <= by_limits else (by_limits, None)

    def size(self, shape: CountedPod) -> GroupSize | None:
        """How large the group is, and what stops it growing. None if no new node of it would suit the shape."""
        if not (suitable := [sizes.pool for sizes in self.sources if shape.nodes_of(sizes.pool)]):
            return None
        running = [(sizes.pool, sizes.counted.bit_count()) for sizes in self.running]
        nodes = sum(number for _, number in running)
        reached = [counted(self.max_nodes, "node")] if self.max_nodes is not None and nodes >= self.max_nodes else []
        for name, total in self.limits.items():
            used = sum(pool.most(name) * number for pool, number in running)
            if used >= total or used + min(_smallest(pool, name) for pool in suitable) > total:
                reached.append(f"{show_amount(name, total)} {name}")
        autoscaled = isinstance(suitable[0], TemplatePool | UnknownPool)
        return GroupSize(self.name, nodes, self.max_nodes, next(iter(reached), ""), autoscaled)

    def _allows(self, pool: Pool) -> bool:
        return all(_smallest(pool, name) <= total for name, total in self.limits.items())


def _suitable(pools: list[_NodesBySize], shape: CountedPod) -> Iterator[tuple[Pool, dict[float, int]]]:
    for sizes in pools:
        if nodes := sizes.counted & shape.nodes_of(sizes.pool):
            yield sizes.pool, sizes.holding(shape, nodes)


def _smallest(pool: Pool, name: str) -> Amount:
    """What one node takes of a limit; 0 unless all the pool's nodes are known to have that much."""
    most = 0 if isinstance(pool, UnknownPool) else pool.most(name)
    return most if most and pool.holding(name, most, accelerator=True) == pool.everyone else 0


def _pods_within_limit(name: str, total: Amount, shape: CountedPod, options: list[tuple[Pool, float]]) -> float:
    """The most pods under one limit. It counts whole nodes, however little of them the pods use."""
    by_requests = total // shape.amounts[name] if name in shape.amounts else math.inf
    spend(20 * len(options))
    sizes = [(_smallest(pool, name), pods) for pool, pods in options]
    if not all(size and pods < math.inf for size, pods in sizes):
        return by_requests
    densest = max(Fraction(int(pods)) / size for size, pods in sizes)
    by_nodes = total // min(size for size, _ in sizes) * max(pods for _, pods in sizes)
    return min(by_requests, math.floor(total * densest), by_nodes)


class _NodeGroups:
    """An inventory's pools, sorted into the groups that grow together."""

    def __init__(self, inventory: Inventory) -> None:
        self.can_grow = inventory.autoscaled or any(map(_is_in_a_cloud, inventory.pools))
        self.unmeasured = inventory.dra_pools  # they have cards, and do not say how many
        self.ungrouped = _NodeGroup("")  # running nodes that belong to no group
        groups: dict[object, _NodeGroup] = {}
        owners: dict[tuple[str, str], _NodeGroup] = {}
        running = _each_node_once([pool for pool in inventory.pools if _lists_its_nodes(pool)])
        for pool in (*inventory.pools, *inventory.unknown_pools):
            spec = pool.spec
            if _lists_its_nodes(pool):
                continue
            # A declared group and a NodePool may have one name, and still be two things.
            identity = (pool.declared, spec.node_group) if spec.node_group else pool
            group = groups.setdefault(identity, _NodeGroup(spec.node_group or spec.name))
            group.sources.append(_NodesBySize(pool, pool.everyone))
            if spec.max_nodes is not None:
                group.max_nodes = max(spec.max_nodes, group.max_nodes or 0)
            for resource, raw in spec.limits.items():
                group.limits[resource] = max(parse_quantity(raw), group.limits.get(resource, 0))
            if pool.declared:
                owners["name", spec.name] = group
            if KARPENTER_POOL in spec.labels:
                owners[KARPENTER_POOL, spec.labels[KARPENTER_POOL]] = group
        for sizes in running:
            pool = sizes.pool
            # Running nodes take the name of the declared pool that they match.
            named = owners.get(("name", pool.name)) if pool.declared else None
            owner = named or owners.get((KARPENTER_POOL, pool.labels.get(KARPENTER_POOL, ""))) or self.ungrouped
            owner.running.append(sizes)
        self.groups = [self.ungrouped, *groups.values()]


def _lists_its_nodes(pool: Pool) -> bool:
    """Whether the pool is a fixed list of nodes, and cannot grow."""
    spec = pool.spec
    return bool(spec.nodes) and spec.max_nodes is None and not spec.limits and not spec.node_group


def _each_node_once(pools: list[Pool]) -> Iterator[_NodesBySize]:
    """The pools, with each node in only one. A node that is both listed and seen running counts as it is seen."""
    taken: set[str] = set()
    for pool in reversed(pools):
        repeated = sum(1 << at for at, node in enumerate(pool.spec.nodes) if node.name in taken)
        taken.update(node.name for node in pool.spec.nodes)
        yield _NodesBySize(pool, pool.everyone & ~repeated)


def _is_in_a_cloud(pool: Pool) -> bool:
    keys = (key for key in pool.label_keys if present_key(key) == INSTANCE_TYPE)
    typed = any(value not in _NO_CLOUD for key in keys for value in pool.values_of(key))
    return pool.spec.in_cloud or typed or any(key.startswith(_CLOUD_LABELS) for key in pool.label_keys)


_GROUPS: WeakKeyDictionary[Inventory, _NodeGroups] = WeakKeyDictionary()


def _groups_of(inventory: Inventory) -> _NodeGroups:
    if (cluster := _GROUPS.get(inventory)) is None:
        cluster = _GROUPS[inventory] = _NodeGroups(inventory)
    return cluster


def group_sizes(shape: CountedPod, inventory: Inventory) -> list[GroupSize]:
    """The groups whose new nodes would suit the shape."""
    return list(filter(None, (group.size(shape) for group in _groups_of(inventory).groups)))


def may_grow_unseen(inventory: Inventory) -> bool:
    """Whether the nodes show a cloud or an autoscaler, which may have groups that we are not told of."""
    return _groups_of(inventory).can_grow


def room_below(wanted: int, shape: CountedPod, inventory: Inventory) -> Room | None:
    """The most pods that the cluster could ever hold, if that is known and fewer than `wanted`."""
    cluster = _groups_of(inventory)
    pods, nodes, full_grown = 0, [], []
    for group in cluster.groups:
        spend(10)
        if room := group.room(shape):
            if pods + room[0] >= wanted or (group is cluster.ungrouped and cluster.can_grow):
                return None
            pods += int(room[0])
            nodes.append(room[1])
            full_grown += [group.name] if group.sources else []
    if not pods or any(each.fit.selected(pool) for pool in cluster.unmeasured for each in shape.placements):
        return None
    return Room(pods, None if None in nodes else sum(filter(None, nodes)), tuple(full_grown))

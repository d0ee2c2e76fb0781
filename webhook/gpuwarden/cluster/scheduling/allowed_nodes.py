"""Holds a pod to the nodes that match a label selector, without taking its last node away."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from gpuwarden.catalogue.models import LABELS
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable, meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import ONE_NODE_KEYS, Pool
from gpuwarden.cluster.inventory.templates import can_all_hold
from gpuwarden.cluster.scheduling.pins import decides, has_known_values, pins_known_nodes, suggests
from gpuwarden.cluster.scheduling.usable_nodes import LostNodes, UsableNodes
from gpuwarden.json_values import as_text
from gpuwarden.kube.affinity import narrow
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, from_node_name
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod, Trait

_OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def can_match(selector: NodeSelectorTerm) -> bool:
    """Whether any labels at all meet the selector."""
    keys = {need.key for need in selector}
    return len(keys) == len(selector) or all(can_all_hold(_on(key, selector)) for key in keys)


def left_open_by(term: NodeSelectorTerm, selector: NodeSelectorTerm) -> NodeSelectorTerm:
    """The selector's requirements that the term does not already imply."""
    if not term:
        return selector
    return tuple(need for need in selector if can_all_hold([*_on(need.key, term), _opposite(need)]))


class AllowedNodes:
    """One pod against one selector, whose operators are those of a label selector."""

    def __init__(self, pod: GpuPod, selector: NodeSelectorTerm, inventory: Inventory, usable: UsableNodes) -> None:
        self._pod, self._selector, self._inventory, self._usable = pod, selector, inventory, usable
        name = as_text(pod.spec.get("nodeName"))
        self._named: NodeSelectorTerm = (from_node_name(name),) if name else ()
        self._placements = [self._named + term for term in pod.placements()]

    def contradiction(self) -> Requirement | None:
        """A requirement of the pod's that no allowed node can meet, if every term has one."""
        reasons = list(map(self._excluded_by, self._placements))
        return reasons[0] if reasons and all(reasons) else None

    def edits(self, *, by_inventory: bool) -> list[Edit]:
        """The edits that hold the pod to allowed nodes.

        With `by_inventory`, a term is left alone if the known nodes show that it selects only allowed ones.
        """

        def is_settled(term: NodeSelectorTerm) -> bool:
            unsaid = left_open_by(term, self._selector)
            return not unsaid or (by_inventory and self._selects_only(term, unsaid))

        if all(map(is_settled, self._placements)):
            return []
        return narrow(self._pod, [self._selector], lambda term: is_settled(self._named + term))

    def lost(self, own: Callable[[], list[NodeSelectorTerm]]) -> LostNodes | None:
        """The pod's pools, if none of their nodes is allowed. `own` gives its author's terms."""
        if not self._inventory.pools:
            return None
        if named := self._named_forbidden_nodes():
            return named
        shares_a_key = any(_on(need.key, term) for need in self._selector for term in self._placements)
        joined = [term + self._selector for term in self._placements] if shares_a_key else [self._selector]
        lost = self._usable.lost_by(joined, own)
        return lost and replace(lost, final=self._is_final(lost))

    def missed_by(self, pools: Sequence[Pool]) -> NodeSelectorTerm:
        """The requirements that none of the pod's nodes in these pools meets; else the whole selector."""
        nodes = [(pool, self._fit.selected(pool)) for pool in pools]
        missed = (need for need in self._selector if not any(mask & pool.meeting(need) for pool, mask in nodes))
        return tuple(missed) or self._selector

    def forbidden_pool(self) -> Pool | None:
        """A pool in which the pod, as it is, can use a node that is surely not allowed."""
        usable = {} if self._inventory.stale else self._usable.nodes
        return next((pool for pool, nodes in usable.items() if nodes & ~meeting_all(pool, self._selector)), None)

    def taint_in_the_way(self) -> tuple[Taint, Pool] | None:
        """A taint that alone keeps the pod from some allowed nodes."""
        fit = NodeFit(self._pod, self._inventory, [term + self._selector for term in self._pod.placements()])
        is_counted = fit.accelerators and counts_by_allocatable(self._pod)
        pools = fit.fitting() if is_counted else filter(fit.selected, self._inventory.card_pools)
        return next(((taint, pool) for pool in pools for taint in self._usable.lasting_taints(pool)), None)

    @lazy
    def _fit(self) -> NodeFit:
        return NodeFit(self._pod, self._inventory)

    def _excluded_by(self, term: NodeSelectorTerm) -> Requirement | None:
        for key in dict.fromkeys(need.key for need in self._selector) if term else ():
            own = _on(key, term)
            if own and can_all_hold(own) and not can_all_hold([*own, *_on(key, self._selector)]):
                return own[0]
        return None

    def _selects_only(self, term: NodeSelectorTerm, needs: NodeSelectorTerm) -> bool:
        """Whether each node that the term selects surely meets these requirements, as will any that comes later."""
        inventory = self._inventory
        if not term or inventory.stale:
            return False
        if named := self._named_in(term):
            return not _may_miss(named, needs)
        nodes, narrowing = self._selection(term)
        if not nodes or _may_miss(nodes, needs):
            return False
        spend(len(inventory.unknown_pools) * len(needs))
        if any(pool.may_start((*term, _opposite(need))) for pool in inventory.unknown_pools for need in needs):
            return False
        if not inventory.autoscaled and any(has_known_values(each, self._pools) for each in narrowing):
            return True
        # A model is in many pools, and it is often we who selected it.
        pins = [each for each in term if each.key not in (*LABELS, *ONE_NODE_KEYS)]
        pins = [each for each in pins if pins_known_nodes(each, self._pools)]
        return all(any(suggests(pin, need.key, nodes) for pin in pins) for need in needs)

    @lazy
    def _pools(self) -> Sequence[Pool]:
        """The pools that may have the pod's GPUs. Nothing need show that a node has those of a claim."""
        return self._inventory.pools if Trait.CLAIMS in self._pod.traits else self._inventory.card_pools

    def _selection(self, term: NodeSelectorTerm) -> tuple[dict[Pool, int], list[Requirement]]:
        """The nodes that the term selects, and those of its requirements that rule some node out.

        A requirement that would leave no node is passed over. Another fix may have added it, and that must not change
        the answer for this term.
        """
        nodes, narrowing = {pool: pool.everyone for pool in self._pools}, []
        for need in term:
            left = {pool: mask for pool, before in nodes.items() if (mask := before & pool.meeting(need))}
            if left and left != nodes:
                nodes = left
                narrowing.append(need)
        return nodes, narrowing

    def _named_in(self, term: NodeSelectorTerm) -> dict[Pool, int]:
        """The nodes that the term picks by name, if all are running. A pool at zero might otherwise be any of them."""
        for need in term:
            if need.key in ONE_NODE_KEYS and need.operator == "In":
                running = [pool for pool in self._inventory.pools if pool.spec.nodes and not pool.spec.partial]
                if has_known_values(need, running):
                    nodes = {pool: mask for pool in running if (mask := pool.meeting(need))}
                    return {pool: mask for pool in nodes if (mask := meeting_all(pool, term))} or nodes
        return {}

    def _named_forbidden_nodes(self) -> LostNodes | None:
        named = list(map(self._named_in, self._placements))
        nodes = [each for of_term in named for each in of_term.items()]
        if not (named and all(named)) or any(mask & meeting_all(pool, self._selector) for pool, mask in nodes):
            return None
        pins = {next(need for need in term if need.key in ONE_NODE_KEYS) for term in self._placements}
        pools = list(dict.fromkeys(pool for pool, _ in nodes))
        return LostNodes(pools, pins.pop() if len(pins) == 1 else None, final=not self._inventory.stale)

    def _is_final(self, lost: LostNodes) -> bool:
        """Whether no allowed node that suits the pod will come."""
        inventory = self._inventory
        if inventory.stale or self._may_claim_from_allowed_node():
            return False
        if self._named or not inventory.autoscaled:
            return True
        keys = [need.key for need in self.missed_by(lost.pools)]
        return all(
            self._excluded_by(term) or all(decides(term, key, inventory.card_pools) for key in keys)
            for term in self._placements
        )

    def _may_claim_from_allowed_node(self) -> bool:
        """Whether it has claims and selects some allowed node, which may have devices that we do not see."""
        if Trait.CLAIMS not in self._pod.traits:
            return False
        return any(self._fit.selected(pool) & meeting_all(pool, self._selector) for pool in self._inventory.pools)


def _on(key: str, term: NodeSelectorTerm) -> list[Requirement]:
    spend(1 + len(term) // 4)
    return [need for need in term if need.key == key]


def _opposite(need: Requirement) -> Requirement:
    return replace(need, operator=_OPPOSITES[need.operator])


def _may_miss(nodes: dict[Pool, int], needs: Iterable[Requirement]) -> bool:
    return any(mask & pool.meeting(opposite) for opposite in map(_opposite, needs) for pool, mask in nodes.items())

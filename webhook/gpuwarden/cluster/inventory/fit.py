"""Whether an empty node could hold a pod, by the scheduler's own arithmetic."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from gpuwarden.catalogue.families import BUILT_IN
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import GKE_CLASS, Pool
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text
from gpuwarden.kube.schedulers import is_default, scheduler_of
from gpuwarden.kube.selectors import NodeSelectorTerm, from_node_name
from gpuwarden.kube.taints import BARRING_EFFECTS, Taint
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.requests import effective_requests

# These schemes' schedulers track each card themselves, so a node's allocatable says little.
_COUNTED_BY_OWN_SCHEDULER = {Trait.HAMI, Trait.VOLCANO, Trait.ALIYUN, Trait.KAI}


def counts_by_allocatable(pod: GpuPod) -> bool:
    return pod.traits.isdisjoint(_COUNTED_BY_OWN_SCHEDULER)


def fit_is_knowable(pod: GpuPod, inventory: Inventory) -> bool:
    """Whether there are pools to compare with, and the pod asks for accelerators in amounts that a node counts."""
    sound = all(
        device.usable and device.usable.denominator == 1 and device.family.scheme != "legacy" for device in pod.devices
    )
    return (
        bool(inventory.pools or inventory.unknown_pools) and bool(pod.devices) and sound and counts_by_allocatable(pod)
    )


def _left_to_hami(pod: GpuPod, inventory: Inventory) -> set[str]:
    """Other vendors' names for a card's memory and cores, where no node lists them. HAMi's scheduler counts those."""
    measures = (each for each in pod.devices if each.family.unit != "device" and not each.family.scheme)
    return {each.name for each in measures if each.name not in inventory.offering and each.family in BUILT_IN}


class NodeFit:
    """What a pod requires of a node, and the pools that meet it. A set of a pool's nodes is a bit mask."""

    def __init__(self, pod: GpuPod, inventory: Inventory, placements: list[NodeSelectorTerm] | None = None) -> None:
        self._inventory = inventory
        self._selected: dict[Pool, int] = {}
        self.amounts = effective_requests(pod)
        self.accelerators = [name for name in {device.name: None for device in pod.devices} if name in self.amounts]
        if Trait.CLAIMS in pod.traits:  # a device class may stand behind the resource
            self._forget(set(self.accelerators))
        if Trait.MEASURED in pod.traits:
            self._forget(_left_to_hami(pod, inventory))
        if not is_default(scheduler_of(pod.spec)):
            foreign = (name for name in self.amounts if "/" in name)
            self._forget({name for name in foreign if name not in inventory.offering} - set(self.accelerators))
        self.placements = pod.placements() if placements is None else placements
        self._effects: tuple[str, ...] = BARRING_EFFECTS
        if node_name := as_text(pod.spec.get("nodeName")):
            # No scheduler sees it; the kubelet heeds only NoExecute.
            self.placements = [(from_node_name(node_name), *term) for term in self.placements]
            self._effects = ("NoExecute",)
        self._tolerations: list[JsonMap] = list(map(as_map, as_list(pod.spec.get("tolerations"))))
        if inventory.class_taints:
            self.tolerate(self._given_by_gke())

    def _given_by_gke(self) -> list[JsonMap]:
        """The tolerations that GKE adds to a pod for the compute class that it selects."""
        needs = [need for term in self.placements for need in term if need.key == GKE_CLASS and need.operator == "In"]
        spend(len(self._inventory.class_taints) + sum(len(need.values) for need in needs))
        selected = {value for need in needs for value in need.values}
        return [
            {"key": GKE_CLASS, "value": taint.value, "effect": "NoSchedule"}
            for taint in self._inventory.class_taints
            if taint.value in selected
        ]

    def _forget(self, names: Collection[str]) -> None:
        self.amounts = {name: amount for name, amount in self.amounts.items() if name not in names}
        self.accelerators = [name for name in self.accelerators if name not in names]

    def rename(self, old: str, new: str) -> None:
        """Count a resource under the name that a later fix gives it."""
        if old in self.amounts:
            self.amounts[new] = max(self.amounts.pop(old), self.amounts.get(new, 0))
            self.accelerators = list(dict.fromkeys(new if name == old else name for name in self.accelerators))

    def tolerate(self, tolerations: Iterable[JsonMap]) -> None:
        """Count tolerations that the pod is given later."""
        self._tolerations += tolerations

    def candidates(self) -> Iterable[Pool]:
        """The pools that offer each of its accelerators at all."""
        if not self.accelerators:
            return self._inventory.pools
        first, *others = self.accelerators
        offering = self._inventory.offering.get(first, [])
        spend(len(offering) * (1 + len(others)) // 2)
        return [pool for pool in offering if all(map(pool.most, others))] if others else offering

    def selected(self, pool: Pool) -> int:
        """The mask of the pool's nodes that the pod's selectors and affinity allow."""
        spend(2)
        if (nodes := self._selected.get(pool)) is None:
            nodes = 0
            for term in self.placements:
                nodes |= meeting_all(pool, term)
                if nodes == pool.everyone:
                    break
            self._selected[pool] = nodes
        return nodes

    def selected_pools(self) -> Iterator[tuple[Pool, int]]:
        """The candidates that the pod selects, each with those nodes. Derived pools of one size count once."""
        index = self._inventory.index
        mask = index.selecting(self.placements)
        while mask:
            pool = next(index.pools_in(mask))
            mask &= mask - 1
            if all(map(pool.most, self.accelerators)) and (nodes := self.selected(pool)):
                yield pool, nodes
                if nodes == pool.everyone:
                    mask &= ~index.same_sizes(pool)

    def large_enough(self, pool: Pool, nodes: int) -> int:
        """Those of these nodes that have all that the pod requests."""
        for name, amount in self.amounts.items():
            nodes &= pool.holding(name, amount, accelerator=name in self.accelerators)
            if not nodes:
                break
        return nodes

    def short_of(self, pool: Pool, nodes: int) -> str | None:
        """The first resource that leaves none of these nodes large enough; None if one is."""
        for name, amount in self.amounts.items():
            nodes &= pool.holding(name, amount, accelerator=name in self.accelerators)
            if not nodes:
                return name
        return None

    def untolerated_taints(self, pool: Pool) -> list[Taint]:
        spend(2)
        return [t for t in pool.spec.taints if t.effect in self._effects and not t.tolerated_by(self._tolerations)]

    def fits_but_for_taints(self, pool: Pool) -> bool:
        nodes = self.selected(pool)
        return bool(nodes and self.large_enough(pool, nodes))

    def fitting(
        self, tolerable: Collection[str] | None = None, also: Sequence[NodeSelectorTerm] | None = None
    ) -> Iterator[Pool]:
        """The pools that could hold the pod, and that may have nodes which meet one of `also`.

        With `tolerable`, only those whose taints the pod tolerates, or would with a toleration for these keys.
        """
        index = self._inventory.index
        mask = self._likely() & (index.all if also is None else index.selecting(also))
        if mask and tolerable is not None:
            mask = self._unblocked(mask, tolerable)
        return filter(self.fits_but_for_taints, index.pools_in(mask))

    def blocking_taints(self, tolerable: Collection[str]) -> Iterator[tuple[Taint, Iterator[Pool]]]:
        """Each taint with one of these keys, and the pools that could hold the pod once all such are tolerated."""
        index = self._inventory.index
        for taint, pools in index.untolerated(self._unblocked(self._likely(), tolerable), self._tolerations):
            if taint.effect in self._effects:
                yield taint, filter(self.fits_but_for_taints, index.pools_in(pools))

    def _likely(self) -> int:
        """The mask of the pools that the index cannot rule out by labels and size."""
        index = self._inventory.index
        selected = index.selecting(self.placements)
        return selected and selected & index.holding(self.amounts, self.accelerators)

    def _unblocked(self, mask: int, tolerable: Collection[str]) -> int:
        """Those of these pools whose taints the pod tolerates, or would with a toleration for these keys."""
        for taint, pools in self._inventory.index.untolerated(mask, self._tolerations):
            if taint.effect in self._effects and not (taint.key in tolerable and taint.effect == "NoSchedule"):
                mask &= ~pools
        return mask

    def unknown_pools(self, also: Sequence[NodeSelectorTerm] = ((),)) -> Iterator[UnknownPool]:
        """The autoscaled pools whose nodes we cannot describe, and that may hold the pod. Taints are not looked at."""
        if not self._inventory.unknown_pools:
            return
        index = self._inventory.unknown_index
        for pool in index.pools_in(index.selecting(self.placements) & index.holding(self.amounts, self.accelerators)):
            if self.large_enough(pool, pool.everyone) and any(
                pool.may_start(term + further) for term in self.placements for further in also
            ):
                yield pool

    def landing_pools(self) -> list[Pool]:
        """Where the pod can land. If only taints keep it from every pool, where it would with a toleration."""
        return list(self.fitting(tolerable=())) or list(self.fitting())


def meeting_all(pool: Pool, term: NodeSelectorTerm) -> int:
    """The pool's nodes that meet every requirement of the term."""
    spend(1)
    nodes = pool.everyone
    for requirement in term:
        nodes &= pool.meeting(requirement)
        if not nodes:
            return 0
    # A node that is yet to come has a choice of values, and must meet the term with one of them.
    if len(term) > 1 and isinstance(pool, TemplatePool) and not pool.template.allows_together(term):
        return 0
    return nodes

"""The nodes that a pod can use, and whether narrowing its placement would leave it none."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct

from gpuwarden.catalogue.families import LEGACY_GPU, NVIDIA_GPU
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable, meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.templates import TemplatePool
from gpuwarden.cluster.scheduling.pins import pins_known_nodes
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, from_node_name
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.wording import listing, quote
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod


class LostNodes(Struct, frozen=True):
    """The pools that a pod can use today, where a further node affinity would rule out every one."""

    pools: list[Pool]
    pin: Requirement | None  # what ties the pod to them
    final: bool  # no other node will come
    confined: bool = False  # a policy keeps it off other nodes

    def __str__(self) -> str:
        if templates := [pool for pool in self.pools if isinstance(pool, TemplatePool)]:
            named = {pool.name for pool in templates}
            pools = listing((pool.title for pool in [*templates, *(p for p in self.pools if p.name not in named)]), 3)
        else:
            pools = f"pool{'s' * (len(self.pools) > 1)} {listing((quote(pool.name) for pool in self.pools), 3)}"
        text = f"it selects {self.pin}, which leaves only {pools}" if self.pin else f"only {pools} can hold it"
        return f"of the allowed nodes {text}" if self.confined else text


def tolerable_keys(pod: GpuPod, further: Sequence[str]) -> set[str]:
    """The keys of the taints that reserve nodes for the pod's own devices, and the further ones."""
    return {*further, *(key for device in pod.devices for key in (device.name, device.family.taint))}


def may_tolerate(taints: Sequence[Taint], keys: set[str]) -> bool:
    """Whether NoSchedule tolerations for these keys would cover all these taints."""
    return all(taint.key in keys and taint.effect == "NoSchedule" for taint in taints)


class UsableNodes:
    """The known nodes that a pod can use. If none can hold it as it is, those that it selects."""

    def __init__(
        self,
        pod: GpuPod,
        inventory: Inventory,
        tolerable: set[str],
        of_flavors: Sequence[JsonMap] = (),
        placements: list[NodeSelectorTerm] | None = None,
        held_to: NodeSelectorTerm = (),
    ) -> None:
        """Takes the pod as it will be once we and Kueue have changed it.

        tolerable: the keys of the NoSchedule taints for which we will give it tolerations.
        of_flavors: the tolerations that Kueue's flavors may give it.
        placements: node selector terms to use instead of the pod's own.
        held_to: the requirements that a policy will add to each of those terms.
        """
        self._pod, self._inventory, self._keys = pod, inventory, tolerable
        self._placements = pod.placements() if placements is None else placements
        self._of_flavors, self._held_to = of_flavors, held_to

    @lazy
    def _fit(self) -> NodeFit:
        fit = NodeFit(self._pod, self._inventory, [term + self._held_to for term in self._placements])
        fit.rename(LEGACY_GPU, NVIDIA_GPU)
        fit.tolerate(self._of_flavors)
        return fit

    @lazy
    def _counted(self) -> bool:
        return bool(self._fit.accelerators) and counts_by_allocatable(self._pod)

    def within(self, selector: NodeSelectorTerm) -> "UsableNodes":
        """Those of the nodes that meet the selector. If none does, all of them, so that a further loss still shows.

        The answer is the same whether or not the selector has been written into the pod yet.
        """
        if not selector:
            return self
        spend(len(selector) * sum(map(len, self._placements)))
        before = [tuple(need for need in term if need not in selector) for term in self._placements]
        like = partial(UsableNodes, self._pod, self._inventory, self._keys, self._of_flavors, before)
        anywhere = like()
        return like(selector) if anywhere.keeps_a_node([selector]) else anywhere

    def lasting_taints(self, pool: Pool) -> list[Taint]:
        """The pool's taints that the pod does not tolerate, and will not."""
        return [each for each in self._fit.untolerated_taints(pool) if not may_tolerate([each], self._keys)]

    @lazy
    def nodes(self) -> dict[Pool, int]:
        """Each pool, with the bit mask of those nodes in it."""
        inventory, pod, fit, counted, keys = self._inventory, self._pod, self._fit, self._counted, self._keys
        if not inventory.index.selecting(fit.placements):
            return {}
        offering = [*fit.candidates(), *inventory.dra_pools] if counted else inventory.card_pools
        selected = {pool: nodes for pool in offering if (nodes := fit.selected(pool))}
        holding = {
            pool: roomy
            for pool, nodes in selected.items()
            if (roomy := fit.large_enough(pool, nodes) if counted else nodes)
            # A custom resource's controller may add tolerations.
            and (pod.partial or may_tolerate(fit.untolerated_taints(pool), keys))
        }
        return holding or selected

    def keeps_a_node(self, alternatives: Sequence[NodeSelectorTerm]) -> bool:
        """Whether some node that the pod can use meets one of these terms."""
        fit = self._fit
        # The index nearly always finds one, which saves a look at every pool.
        if self._counted and any(
            fit.large_enough(pool, fit.selected(pool) & meeting_all(pool, term))
            for pool in fit.fitting(self._keys, alternatives)
            for term in alternatives
        ):
            return True
        if any(nodes & meeting_all(pool, term) for pool, nodes in self.nodes.items() for term in alternatives):
            return True
        return any(
            self._pod.partial or may_tolerate(fit.untolerated_taints(pool), self._keys)
            for pool in fit.unknown_pools(alternatives)
        )

    def lost_by(
        self, alternatives: Sequence[NodeSelectorTerm], own: Callable[[], list[NodeSelectorTerm]] | None = None
    ) -> LostNodes | None:
        """The pod's pools, if requiring one of these terms would leave it none. `own` gives its author's terms."""
        if self.keeps_a_node(alternatives) or not self.nodes:
            return None
        inventory = self._inventory
        if named := self._pod.spec.get("nodeName"):
            return LostNodes(list(self.nodes), from_node_name(str(named)), not inventory.stale)
        terms = own() if own else self._placements
        pinning = {need for need in set().union(*terms) if pins_known_nodes(need, inventory.card_pools)}
        pins = [next((need for need in term if need in pinning), None) for term in terms]
        pinned = all(pins) or any(pins_known_nodes(need, inventory.card_pools) for need in self._held_to)
        final = not inventory.stale and (pinned or not inventory.autoscaled)
        return LostNodes(list(self.nodes), pins[0] if len(set(pins)) == 1 else None, final, bool(self._held_to))

"""Whether narrowing a pod's placement would leave it no node."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from gpuwarden.catalogue.families import LEGACY_GPU, NVIDIA_GPU
from gpuwarden.cluster.inventory.autoscalers import pins_known_nodes
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable, meeting_all
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.templates import TemplatePool
from gpuwarden.kube.selectors import NODE_NAME, NodeSelectorTerm, Requirement
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.rules.base import Certainty, RuleContext, Violation
from gpuwarden.wording import listing, quote
from gpuwarden.workload.gpu_pod import GpuPod


class Loss(Struct, frozen=True):
    """All the pools that a pod can use, none of which it would keep."""

    pools: list[Pool]
    pin: Requirement | None  # what ties the pod to them
    final: bool  # no other node will come

    def __str__(self) -> str:
        if templates := [pool for pool in self.pools if isinstance(pool, TemplatePool)]:
            named = {pool.name for pool in templates}
            pools = listing((pool.title for pool in [*templates, *(p for p in self.pools if p.name not in named)]), 3)
        else:
            pools = f"pool{'s' * (len(self.pools) > 1)} {listing((quote(pool.name) for pool in self.pools), 3)}"
        return f"it selects {self.pin}, which leaves only {pools}" if self.pin else f"only {pools} can hold it"


def tolerable_keys(pod: GpuPod, further: Sequence[str]) -> set[str]:
    return {*further, *(key for device in pod.devices for key in (device.name, device.family.taint))}


def may_tolerate(taints: Sequence[Taint], keys: set[str]) -> bool:
    return all(taint.key in keys and taint.effect == "NoSchedule" for taint in taints)


class Reach:
    """The known nodes that a pod can use. If none can hold it as it is, those that it selects."""

    def __init__(self, pod: GpuPod, context: RuleContext) -> None:
        self._inventory = context.inventory
        self._pod = pod
        self._fit = fit = NodeFit(pod, context.inventory)
        fit.rename(LEGACY_GPU, NVIDIA_GPU)
        self._counted = bool(fit.accelerators) and counts_by_allocatable(pod)
        toleration = context.in_force("gpu-toleration", pod)
        self._keys = tolerable_keys(pod, toleration.options.keys) if toleration and toleration.fixes else set()

    @lazy
    def nodes(self) -> dict[Pool, int]:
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

    def loss(
        self, alternatives: Sequence[NodeSelectorTerm], own: Callable[[], list[NodeSelectorTerm]] | None = None
    ) -> Loss | None:
        """What requiring one of the alternatives would cost. `own` gives the terms as the author wrote them."""
        if self.keeps_a_node(alternatives) or not self.nodes:
            return None
        inventory = self._inventory
        if named := self._pod.spec.get("nodeName"):
            return Loss(list(self.nodes), Requirement(NODE_NAME, "In", (str(named),)), not inventory.stale)
        terms = own() if own else self._fit.placements
        pinning = {need for need in set().union(*terms) if pins_known_nodes(need, inventory.card_pools)}
        pins = [next((need for need in term if need in pinning), None) for term in terms]
        final = not inventory.stale and (all(pins) or not inventory.autoscaled)
        return Loss(list(self.nodes), pins[0] if len(set(pins)) == 1 else None, final)


def warning_of_wait(pod: GpuPod, context: RuleContext, wanted: str) -> list[Violation]:
    """For a pod that was narrowed to nodes that may yet come, where `no-node-fits` will not say so."""
    speaks = context.in_force("no-node-fits", pod)
    if speaks and speaks.mode != "audit" and pod.devices and counts_by_allocatable(pod):
        return []
    problem = f"no known node with {wanted} can hold the pod"
    remedy = "expect it to wait until an autoscaler adds one"
    return [Violation(problem, remedy, pod.anchor, certainty=Certainty.POSSIBLE, key="waits")]

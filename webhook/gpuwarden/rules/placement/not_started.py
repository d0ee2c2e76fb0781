"""Why an autoscaler would start no node for a pod."""

from gpuwarden.catalogue.models import LABELS
from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import GFD_MEMORY
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool
from gpuwarden.kube.quantity import show_amount
from gpuwarden.rules.base import Violation
from gpuwarden.wording import clip, listing
from gpuwarden.workload.gpu_pod import GpuPod


def unsupplied_label(pod: GpuPod, need: NodeFit, inventory: Inventory) -> Violation | None:
    """For a pod that selects no node: a label that it requires, and that Karpenter has not been told of."""
    pools = [*need.candidates(), *(pool for pool in _unknown_offering(need, inventory) if pool.may_start(()))]
    term = need.placements[0] if need.placements else ()
    of_node_pools = [pool for pool in pools if isinstance(pool, TemplatePool) and pool.template.kind == "NodePool"]
    for pool in of_node_pools:
        unmet = next((each for each in term if not pool.meeting(each)), None)
        if unmet is None or not all(pool.meeting(each) for each in term if pool.template.knows(each.key)):
            continue
        if any(other.meeting(unmet) or any(other.values_of(unmet.key)) for other in pools):
            return None  # some node has the label, so its values are the better thing to tell
        remedy = "add it to the NodePool's labels or requirements"
        if (own := pool.template.model_label) and unmet.key in LABELS:
            remedy = f"select the card by {own}, or {remedy}"
        elif unmet.key == GFD_MEMORY:
            remedy = f"use the annotation gpuwarden.io/min-gpu-memory, or {remedy}"
        problem = f"the pod requires {unmet}, but Karpenter cannot supply the label {clip(unmet.key)} in {pool.title}"
        return Violation(problem, remedy, pod.anchor, key=f"selector: {unmet}")
    return None


def no_unknown_node(pod: GpuPod, need: NodeFit, inventory: Inventory) -> Violation | None:
    """For a pod that selects no known node, where an autoscaler has types that we do not know."""
    offering = _unknown_offering(need, inventory)
    for pool in (pool for pool in offering if any(map(pool.may_start, need.placements))):
        if name := need.short_of(pool, pool.everyone):
            most = show_amount(name, pool.most(name))
            problem = (
                f"the pod needs {show_amount(name, need.amounts[name])} {clip(name)}, but {pool.title} allows {most}"
            )
            excess = need.amounts[name] - pool.most(name)
            return Violation(problem, f"ask for {most} or less", pod.anchor, key="size", excess=excess)
    possible = [pool for pool in offering if pool.may_start(())]
    if not possible or any(need.candidates()) or not need.placements:
        return None
    wanted = listing(map(str, need.placements[0]), 3)
    return Violation(
        f"{listing((pool.title for pool in possible), 3)} can start no node with {wanted}",
        "change the selector",
        pod.anchor,
    )


def _unknown_offering(need: NodeFit, inventory: Inventory) -> list[UnknownPool]:
    return [pool for pool in inventory.unknown_pools if all(map(pool.most, need.accelerators))]

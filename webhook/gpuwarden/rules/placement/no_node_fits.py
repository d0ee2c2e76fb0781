"""Pods that no node could hold, even when empty."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.fit import NodeFit, fit_is_knowable, meeting_all, requests_of
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.nodes import PCI_LABELS
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.templates import TemplatePool
from gpuwarden.kube.identity import is_daemon
from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import Amount, show_amount, show_raw
from gpuwarden.kube.selectors import NODE_NAME, Requirement
from gpuwarden.rules.base import (
    Example,
    Options,
    Pods,
    RuleContext,
    Violation,
    certain_unless,
    pod_yaml,
    rule,
)
from gpuwarden.rules.capacity.queue_tolerations import FLAVOR_FACTS, flavor_tolerations
from gpuwarden.rules.placement.gpu_toleration import unopposed
from gpuwarden.rules.placement.model_choice import own_placements
from gpuwarden.rules.placement.not_started import no_unknown_node, unsupplied_label
from gpuwarden.rules.placement.on_offer import offered_instead
from gpuwarden.rules.requests.resource_name_typo import intended_name
from gpuwarden.wording import clip, counted, listing, nearest
from gpuwarden.workload.gpu_pod import GpuPod

_POOLS_SHOWN = 2


@rule(
    "no-node-fits",
    "A pod that no node could hold, even when empty",
    default="warn",
    subject=Pods(needs_pools=True),
    reads=[NODES, *FLAVOR_FACTS],
    never_runs=True,
    example=Example(pod_yaml("nvidia.com/gpu: 9"), pod_yaml(), pools="{name: a100, allocatable: {nvidia.com/gpu: 8}}"),
)
def no_node_fits(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Needs an [inventory](inventory.md). Weighs the pod's effective requests, `nodeName`, `nodeSelector`,
    required node affinity and tolerations against an empty node of each pool; busy is not impossible.

    Nodes that [Karpenter or GKE](autoscalers.md) could start count too.

    It warns by default, because a pool that is scaled to zero grows only for a Pending pod. Even in
    `deny` mode it only warns on stale knowledge, on a node list without GPUs, and for a custom
    resource. It is quiet for a DaemonSet that selects no node, and for pods of HAMi, Volcano's
    sharing, Aliyun and KAI.
    """
    inventory = context.inventory
    if not fit_is_knowable(pod, inventory):
        return
    need = NodeFit(pod, inventory)
    need.tolerate(flavor_tolerations(pod, context))
    if _fits(pod, need):
        return
    if is_daemon(pod.object) and not any(
        need.selected(pool) and not need.untolerated_taints(pool) for pool in need.candidates()
    ):
        return
    if (tainted := need.landing_pools()) and not unopposed(tainted, pod, context):
        return  # another rule warns against these pools, so a toleration is no remedy
    declared = any(pool.declared for pool in inventory.pools)
    foreseen = declared or (inventory.has_templates and bool(inventory.gpu_pools))
    own = NodeFit(pod, inventory, own_placements(pod, context))
    # What our fixes wrote is never the author's fault.
    if own.placements != need.placements and any(own.fitting()):
        violation = _not_where_held(pod, need, own, inventory, context)
    else:
        violation = _why(pod, own, inventory, context)
    yield replace(
        violation,
        remedy=violation.remedy if foreseen else f"{violation.remedy}, unless an autoscaler adds other nodes",
        certainty=certain_unless(inventory.stale or pod.partial or not (declared or inventory.gpu_pools)),
    )


def _fits(pod: GpuPod, need: NodeFit) -> bool:
    # A custom resource's controller may add tolerations.
    return any(need.fitting(None if pod.partial else ())) or any(
        pod.partial or not need.untolerated_taints(pool) for pool in need.unknown_pools()
    )


def _typos(pod: GpuPod, need: NodeFit, context: RuleContext) -> dict[str, str]:
    """Each misspelt name that the pod needs, with the one that `resource-name-typo` tells it to write."""
    unheard_of = (name for _, name in pod.unknown_names if name not in context.inventory.offering)
    return {
        name: meant for name in unheard_of if name in need.amounts and (meant := intended_name(name, context.families))
    }


def _not_where_held(pod: GpuPod, need: NodeFit, own: NodeFit, inventory: Inventory, context: RuleContext) -> Violation:
    """For a pod that would fit, but for the models or nodes that it is held to."""
    if any(map(need.selected, need.candidates())):
        return _why(pod, need, inventory, context)
    written = set().union(*own.placements)
    held = listing((str(each) for term in need.placements for each in term if each not in written), 2)
    problem = f"for its kind of GPU the pod is held to nodes with {held}, and none can take it now"
    return Violation(problem, "ask the platform team for such a node", pod.anchor, key="held")


def _why(pod: GpuPod, need: NodeFit, inventory: Inventory, context: RuleContext) -> Violation:
    if tainted := [pool for pool in list(need.fitting()) or need.unknown_pools() if need.untolerated_taints(pool)]:
        reasons = [f"{pool.title} has {need.untolerated_taints(pool)[0]}" for pool in tainted]
        problem = f"the nodes that fit have a taint that the pod does not tolerate ({_some(reasons)})"
        return Violation(problem, "add a toleration", pod.anchor, key="taint")
    selected = list(need.selected_pools())
    explained = inventory.has_templates and not selected
    if explained and (why := unsupplied_label(pod, need, inventory) or no_unknown_node(pod, need, inventory)):
        return why
    for device in pod.devices:
        if device.name in need.accelerators and device.name not in inventory.offering:
            return Violation(*_not_offered(device.name, inventory), device.path, key=f"not offered: {device.name}")
    for name, meant in _typos(pod, need, context).items():
        return Violation(f"no node offers {clip(name)}", f"write {meant}", pod.anchor, key=f"not offered: {name}")
    offering = list(need.candidates())
    if not offering:
        problem = f"no one node offers {listing(need.accelerators)} together"
        return Violation(problem, "split the pod", pod.anchor, key="not offered together")
    if not selected:
        needs = (each for term in need.placements for each in term)
        unmet = next((each for each in needs if not _met_in(offering, each, inventory)), None)
        return Violation(
            *_not_selected(pod, need, unmet, offering, context), pod.anchor, key=f"selector: {unmet or ''}"
        )
    short = [(pool, lacking) for pool, nodes in selected if (lacking := need.short_of(pool, nodes))]
    if not short:
        return Violation("no node that the pod is held to can take it", "ask the platform team for one", pod.anchor)
    names = {name for _, name in short}
    if len(names) == 1:
        narrowed = any(need.placements) and not all(map(need.selected, offering))
        violation = _too_much(pod, need, names.pop(), [pool for pool, _ in short], narrowed=narrowed)
    else:
        # The pools that lack something other than GPUs are the nearer ones.
        largest: dict[tuple[str, str], Amount] = {}
        for pool, name in sorted(short, key=lambda each: each[1] in need.accelerators):
            largest[pool.title, name] = max(pool.most(name), largest.get((pool.title, name), 0))
        lacks = [
            f"{title} has {show_amount(name, most)} of {show_amount(name, need.amounts[name])} {clip(name)}"
            for (title, name), most in largest.items()
        ]
        violation = Violation(f"no node is large enough ({_some(lacks)})", "ask for less", pod.anchor)
    return replace(violation, key="size", excess=min(_times_too_large(need, pool) for pool, _ in short))


def _met_in(pools: Sequence[Pool], need: Requirement, inventory: Inventory) -> bool:
    return bool(inventory.index.selecting([(need,)])) and any(pool.meeting(need) for pool in pools)


def _times_too_large(need: NodeFit, pool: Pool) -> Amount:
    """By the resource that is furthest over. It never rises when an update asks for less."""
    ratios = (Fraction(amount) / most for name, amount in need.amounts.items() if (most := pool.most(name)))
    return max(ratios, default=0)


def _some(reasons: list[str]) -> str:
    reasons = list(dict.fromkeys(reasons))  # one NodePool gives many pools
    more = len(reasons) - _POOLS_SHOWN
    return "; ".join(reasons[:_POOLS_SHOWN] + [counted(more, "more pool")] * (more > 0))


def _not_offered(name: str, inventory: Inventory) -> tuple[str, str]:
    opening = f"no node offers {clip(name)}"
    if not inventory.accelerators:
        with_card = [pool for pool in inventory.pools if any(pool.labels.get(key) == "true" for key in PCI_LABELS)]
        if not (count := sum(max(len(pool.spec.nodes), 1) for pool in with_card)):
            # A cloud may have, or create, pools that we cannot see.
            remedy = "ask the platform team for a GPU pool" if inventory.autoscaled else "use a cluster with GPU nodes"
            return f"{opening}, or any other GPU", remedy
        having = f"{count} {'has' if count == 1 else 'have'} an NVIDIA PCI device"
        return f"no node advertises a GPU, though {having}", "check the driver and the device plugin"
    return f"{opening}; {offered_instead(name, inventory)}", "ask for that"


def _not_selected(
    pod: GpuPod, need: NodeFit, unmet: Requirement | None, offering: list[Pool], context: RuleContext
) -> tuple[str, str]:
    """`unmet` is the first requirement, of any term, that none of these pools meets."""
    inventory = context.inventory
    if not need.placements:
        return "the pod's node affinity has only empty terms, which match no node", "drop them"
    term = need.placements[0]
    alone = unmet if unmet in term else None
    if alone is None:
        upto = bisect_left(range(len(term)), True, key=lambda at: not any(meeting_all(p, term[:at]) for p in offering))
        return f"no GPU node has {listing(map(str, term[:upto]), 3)} all at once", "relax the selector"
    elsewhere = _met_in(inventory.pools, alone, inventory)
    opening = f"no node {f'with {listing(need.accelerators)} ' * elsewhere}has {alone}"
    if alone.key == NODE_NAME:
        return opening, "name another node"
    labelled = [value for pool in offering for value in islice(pool.values_of(alone.key), 1)]
    advisable = (unopposed(offering, pod, context) or offering) if labelled else []
    values = list({value: None for pool in advisable for value in islice(pool.values_of(alone.key), 6)})
    if not values:
        return f"{opening}; {_other_label(alone, inventory, context)}", "change the selector"
    same_model = [value for value in values if context.builder.overlaps(alone.values, value, alone.key)]
    if same_model and alone.operator == "In":
        return f"{opening}; here that model is spelt {same_model[0]}", "write that"
    return (
        f"{opening}; the values here are {', '.join(map(clip, values[:4]))}{', ...' * (len(values) > 4)}",
        "select one of those",
    )


def _other_label(need: Requirement, inventory: Inventory, context: RuleContext) -> str:
    keys = inventory.gpu_label_values
    model_keys = context.catalogue.labels
    in_use = [key for key in model_keys if key in keys] if need.key in model_keys else []
    other = in_use[0] if in_use else nearest(need.key, keys, 0.8)
    return f"nodes here have {other} ({listing(sorted(keys[other]), 3)})" if other else "no GPU node has that label"


def _as_written(container: Container, name: str) -> str:
    return show_raw(container.requests.get(name, container.limits.get(name)))


def _too_much(pod: GpuPod, need: NodeFit, name: str, pools: list[Pool], *, narrowed: bool) -> Violation:
    largest = max(pools, key=lambda pool: pool.most(name))
    most, wanted = show_amount(name, largest.most(name)), show_amount(name, need.amounts[name])
    askers = [container for container in pod.containers if requests_of(container).get(name)]
    if len(askers) == 1 and requests_of(askers[0])[name] == need.amounts[name]:
        asking = f"{askers[0]} asks for {_as_written(askers[0], name)} {clip(name)}"
    else:
        parts = " + ".join(_as_written(container, name) for container in askers[:4]) + " + ..." * (len(askers) > 4)
        asking = f"{counted(len(askers), 'container')} ask for {parts} {clip(name)}, which adds up to {wanted}"
        asking = asking if len(askers) > 1 else f"the pod needs {wanted} {clip(name)} in all"
    section = "requests" if askers and name not in askers[0].limits else "limits"
    path = askers[0].resource_path(section, name) if askers else pod.anchor
    if not largest.most(name):
        return Violation(f"{asking}, but no node with its GPUs offers any", "drop it", path)
    if largest.most(name) >= need.amounts[name]:
        problem = f"{asking}, but the nodes that suit it otherwise have less"
        return Violation(problem, "ask for less", path)
    which = "the largest node that it may use" if narrowed else "the largest node"
    spanning = ", and a pod cannot span nodes" if name in need.accelerators else ""
    problem = f"{asking}, but {which} ({largest.title}) has {most}{spanning}"
    if isinstance(largest, TemplatePool) and name in ("cpu", "memory"):
        return Violation(f"{problem} at most", "ask for less, and leave room for the system", path)
    return Violation(problem, f"ask for {most} or less", path)

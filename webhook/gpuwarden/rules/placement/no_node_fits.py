"""Pods that no node could hold, even when empty."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.misspellings import intended_name
from gpuwarden.catalogue.models import LABELS
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.fit import NodeFit, fit_is_knowable, meeting_all
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.nodes import PCI_LABELS, UNKNOWN_MEMORY, VOLCANO_CARDS
from gpuwarden.cluster.inventory.pool import GFD_MEMORY, Pool
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool
from gpuwarden.cluster.scheduling.kueue import FLAVOR_FACTS, flavor_tolerations
from gpuwarden.cluster.scheduling.model_choice import MEMORY_ANNOTATION
from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import Amount, show_amount, show_raw
from gpuwarden.kube.schedulers import may_be_hami, scheduler_of
from gpuwarden.kube.selectors import NODE_NAME, NodeSelectorTerm, Requirement
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.node_choice import advisable_pools, allowed_selector, own_placements
from gpuwarden.rules.registry import Options, Pods, further_check, rule
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import added_up, clip, counted, listing, nearest, quote
from gpuwarden.work import STEPS_TO_SPELL, spend
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod, Trait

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
    resource. It is quiet for a DaemonSet that matches no node, and for pods of HAMi, Volcano's
    sharing, Aliyun and KAI.
    """
    inventory = context.inventory
    if not fit_is_knowable(pod, inventory):
        return
    fit = NodeFit(pod, inventory)
    fit.tolerate(flavor_tolerations(pod, context.facts, context.namespace, from_api=context.request.from_api))
    if _fits(pod, fit):
        return
    if pod.is_daemon and not any(fit.selected(pool) and not fit.untolerated_taints(pool) for pool in fit.candidates()):
        return
    if (tainted := fit.landing_pools()) and not any(map(advisable_pools(pod, context), tainted)):
        return  # another rule warns against these pools, so a toleration is no remedy
    declared = inventory.has_declared
    foreseen = declared or (inventory.has_templates and bool(inventory.gpu_pools))
    own = NodeFit(pod, inventory, own_placements(pod, context))
    # What our fixes wrote is never the author's fault.
    if own.placements != fit.placements and any(own.fitting()):
        violation = _not_where_held(pod, fit, own, context)
    else:
        violation = _why(pod, _on_allowed_nodes(pod, own, context), context)
    yield replace(
        violation,
        remedy=violation.remedy if foreseen else f"{violation.remedy}, unless an autoscaler adds other nodes",
        certainty=certain_unless(inventory.stale or pod.partial or not (declared or inventory.gpu_pools)),
    )


def _fits(pod: GpuPod, fit: NodeFit) -> bool:
    # A custom resource's controller may add tolerations.
    return any(fit.fitting(None if pod.partial else ())) or any(
        pod.partial or not fit.untolerated_taints(pool) for pool in fit.unknown_pools()
    )


def _typos(pod: GpuPod, fit: NodeFit, context: RuleContext) -> dict[str, str]:
    """Each misspelt name that the pod needs, with the one that `resource-name-typo` tells it to write."""
    unheard_of = (name for _, name in pod.unknown_names if name not in context.inventory.offering)
    return {
        name: meant for name in unheard_of if name in fit.amounts and (meant := intended_name(name, context.families))
    }


def _on_allowed_nodes(pod: GpuPod, own: NodeFit, context: RuleContext) -> NodeFit:
    """The pod on the allowed nodes that it selects, if there are any, so that a remedy leads to one of those."""
    if not (selector := allowed_selector(pod, context)):
        return own
    joined = [term + selector for term in own.placements]
    allowed = NodeFit(pod, context.inventory, joined)
    return allowed if any(allowed.selected_pools()) else own


def _not_where_held(pod: GpuPod, fit: NodeFit, own: NodeFit, context: RuleContext) -> Violation:
    """Explains a pod that would fit as its author wrote it, but not on the nodes that our fixes hold it to."""
    if any(map(fit.selected, fit.candidates())):
        return _why(pod, fit, context)
    written = set().union(*own.placements)
    held = listing((str(each) for term in fit.placements for each in term if each not in written), 2)
    cause = "by the policy" if allowed_selector(pod, context) else "for its kind of GPU"
    problem = f"{cause} the pod is held to nodes with {held}, and none can take it now"
    return Violation(problem, "ask the platform team for such a node", pod.anchor, key="held")


def _why(pod: GpuPod, fit: NodeFit, context: RuleContext) -> Violation:
    """Names the first thing in the way: a taint, a resource that no node offers, a selector, or the pod's size."""
    inventory = context.inventory
    if tainted := [pool for pool in list(fit.fitting()) or fit.unknown_pools() if fit.untolerated_taints(pool)]:
        reasons = [f"{pool.title} has {fit.untolerated_taints(pool)[0]}" for pool in tainted]
        problem = f"the nodes that fit have a taint that the pod does not tolerate ({_some(reasons)})"
        return Violation(problem, "add a toleration", pod.anchor, key="taint")
    selected = list(fit.selected_pools())
    explained = inventory.has_templates and not selected
    if explained and (why := _unsupplied_label(pod, fit, inventory) or _no_unknown_node(pod, fit, inventory)):
        return why
    for device in pod.devices:
        if device.name in fit.accelerators and device.name not in inventory.offering:
            return Violation(*_not_offered(device.name, inventory), device.path, key=f"not offered: {device.name}")
    for name, meant in _typos(pod, fit, context).items():
        return Violation(f"no node offers {clip(name)}", f"write {meant}", pod.anchor, key=f"not offered: {name}")
    offering = list(fit.candidates())
    if not offering:
        problem = f"no one node offers {listing(fit.accelerators)} together"
        return Violation(problem, "split the pod", pod.anchor, key="not offered together")
    if not selected:
        needs = (each for term in fit.placements for each in term)
        unmet = next((each for each in needs if not _met_in(offering, each, inventory)), None)
        return Violation(*_not_selected(pod, fit, unmet, offering, context), pod.anchor, key=f"selector: {unmet or ''}")
    short = [(pool, lacking) for pool, nodes in selected if (lacking := fit.short_of(pool, nodes))]
    if not short:
        return Violation("no node that the pod is held to can take it", "ask the platform team for one", pod.anchor)
    names = {name for _, name in short}
    if len(names) == 1:
        narrowed = any(fit.placements) and not all(map(fit.selected, offering))
        violation = _too_much(pod, fit, names.pop(), [pool for pool, _ in short], narrowed=narrowed)
    else:
        # The pools that lack something other than GPUs are the nearer ones.
        largest: dict[tuple[str, str], Amount] = {}
        for pool, name in sorted(short, key=lambda each: each[1] in fit.accelerators):
            largest[pool.title, name] = max(pool.most(name), largest.get((pool.title, name), 0))
        lacks = [
            f"{title} has {show_amount(name, most)} of {show_amount(name, fit.amounts[name])} {clip(name)}"
            for (title, name), most in largest.items()
        ]
        violation = Violation(f"no node is large enough ({_some(lacks)})", "ask for less", pod.anchor)
    return replace(violation, key="size", excess=min(_times_too_large(fit, pool) for pool, _ in short))


def _met_in(pools: Sequence[Pool], wanted: Requirement, inventory: Inventory) -> bool:
    return bool(inventory.index.selecting([(wanted,)])) and any(pool.meeting(wanted) for pool in pools)


def _times_too_large(fit: NodeFit, pool: Pool) -> Amount:
    """How many times too large the pod is, by its worst resource. It never rises when an update asks for less."""
    spend(15 * len(fit.amounts))
    ratios = (Fraction(amount) / most for name, amount in fit.amounts.items() if (most := pool.most(name)))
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
    return f"{opening}; {inventory.offered_instead(name)}", "ask for that"


def _not_selected(
    pod: GpuPod, fit: NodeFit, unmet: Requirement | None, offering: list[Pool], context: RuleContext
) -> tuple[str, str]:
    """The problem and remedy for a pod that selects none of these pools. `unmet` is a requirement that none meets."""
    inventory = context.inventory
    if not fit.placements:
        return "the pod's node affinity has only empty terms, which match no node", "drop them"
    term = fit.placements[0]
    alone = unmet if unmet in term else None
    if alone is None:
        upto = bisect_left(range(len(term)), True, key=lambda at: not any(meeting_all(p, term[:at]) for p in offering))
        return f"no GPU node has {listing(map(str, term[:upto]), 3)} all at once", "relax the selector"
    elsewhere = _met_in(inventory.pools, alone, inventory)
    opening = f"no node {f'with {listing(fit.accelerators)} ' * elsewhere}has {alone}"
    if alone.key == NODE_NAME:
        return opening, "name another node"
    labelled = [value for pool in offering for value in islice(pool.values_of(alone.key), 1)]
    advisable = (list(filter(advisable_pools(pod, context), offering)) or offering) if labelled else []
    selector = allowed_selector(pod, context)
    values = list({value: None for pool in advisable for value in islice(_values(pool, alone.key, selector), 6)})
    if advisable and selector and not values:
        return f"{opening}; no allowed node has that label", "change the selector"
    if not values:
        return f"{opening}; {_other_label(alone, inventory, context)}", "change the selector"
    same_model = [value for value in values if context.builder.overlaps(alone.values, value, alone.key)]
    if same_model and alone.operator == "In":
        spelt = same_model[0]
        return f"{opening}; here that model is spelt {spelt}", f"set {clip(alone.key)} to {spelt}"
    return (
        f"{opening}; the values here are {', '.join(map(clip, values[:4]))}{', ...' * (len(values) > 4)}",
        "select one of those",
    )


def _values(pool: Pool, key: str, selector: NodeSelectorTerm) -> Iterator[str]:
    """The label's values on those of the pool's nodes that meet the selector."""
    for value in pool.values_of(key):
        if not selector or meeting_all(pool, (Requirement(key, "In", (value,)), *selector)):
            yield value


def _other_label(unmet: Requirement, inventory: Inventory, context: RuleContext) -> str:
    keys = inventory.gpu_label_values
    spend(STEPS_TO_SPELL * len(keys))
    model_keys = context.catalogue.labels
    in_use = [key for key in model_keys if key in keys] if unmet.key in model_keys else []
    other = in_use[0] if in_use else nearest(unmet.key, keys, 0.8)
    return f"nodes here have {other} ({listing(sorted(keys[other]), 3)})" if other else "no GPU node has that label"


def _as_written(container: Container, name: str) -> str:
    return show_raw(container.requests.get(name, container.limits.get(name)))


def _too_much(pod: GpuPod, fit: NodeFit, name: str, pools: list[Pool], *, narrowed: bool) -> Violation:
    largest = max(pools, key=lambda pool: pool.most(name))
    most, wanted = show_amount(name, largest.most(name)), show_amount(name, fit.amounts[name])
    askers = [container for container in pod.containers if container.requested.get(name)]
    if len(askers) == 1 and askers[0].requested[name] == fit.amounts[name]:
        asking = f"{askers[0]} asks for {_as_written(askers[0], name)} {clip(name)}"
    else:
        parts = added_up(_as_written(container, name) for container in askers)
        asking = f"{counted(len(askers), 'container')} ask for {parts} {clip(name)}, which adds up to {wanted}"
        asking = asking if len(askers) > 1 else f"the pod needs {wanted} {clip(name)} in all"
    section = "requests" if askers and name not in askers[0].limits else "limits"
    path = askers[0].resource_path(section, name) if askers else pod.anchor
    if not largest.most(name):
        return Violation(f"{asking}, but no node with its GPUs offers any", "drop it", path)
    if largest.most(name) >= fit.amounts[name]:
        problem = f"{asking}, but the nodes that suit it otherwise have less"
        return Violation(problem, "ask for less", path)
    which = "the largest node that it may use" if narrowed else "the largest node"
    spanning = ", and a pod cannot span nodes" if name in fit.accelerators else ""
    problem = f"{asking}, but {which} ({largest.title}) has {most}{spanning}"
    if isinstance(largest, TemplatePool) and name in ("cpu", "memory"):
        return Violation(f"{problem} at most", "ask for less, and leave room for the system", path)
    return Violation(problem, f"ask for {most} or less", path)


def _unsupplied_label(pod: GpuPod, fit: NodeFit, inventory: Inventory) -> Violation | None:
    """Explains a pod that selects no node because it requires a label that Karpenter has not been told of."""
    pools = [*fit.candidates(), *(pool for pool in _unknown_offering(fit, inventory) if pool.may_start(()))]
    term = fit.placements[0] if fit.placements else ()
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
            remedy = f"use the annotation {MEMORY_ANNOTATION}, or {remedy}"
        problem = f"the pod requires {unmet}, but Karpenter cannot supply the label {clip(unmet.key)} in {pool.title}"
        return Violation(problem, remedy, pod.anchor, key=f"selector: {unmet}")
    return None


def _no_unknown_node(pod: GpuPod, fit: NodeFit, inventory: Inventory) -> Violation | None:
    """Explains why an autoscaler would not even start a node of a type that we do not know."""
    offering = _unknown_offering(fit, inventory)
    for pool in (pool for pool in offering if any(map(pool.may_start, fit.placements))):
        if name := fit.short_of(pool, pool.everyone):
            most = show_amount(name, pool.most(name))
            problem = (
                f"the pod needs {show_amount(name, fit.amounts[name])} {clip(name)}, but {pool.title} allows {most}"
            )
            excess = fit.amounts[name] - pool.most(name)
            return Violation(problem, f"ask for {most} or less", pod.anchor, key="size", excess=excess)
    possible = [pool for pool in offering if pool.may_start(())]
    if not possible or any(fit.candidates()) or not fit.placements:
        return None
    wanted = listing(map(str, fit.placements[0]), 3)
    return Violation(
        f"{listing((pool.title for pool in possible), 3)} can start no node with {wanted}",
        "change the selector",
        pod.anchor,
    )


def _unknown_offering(fit: NodeFit, inventory: Inventory) -> list[UnknownPool]:
    return [pool for pool in inventory.unknown_pools if all(map(pool.most, fit.accelerators))]


class _VgpuScheme(Struct, frozen=True):
    name: str
    cards: str  # the resource that counts vGPUs
    memory: str  # the resource for the memory of each


class _VgpuRequest(Struct, frozen=True):
    """The vGPUs that one container asks for, and the memory of each."""

    cards: DeviceRequest | None
    memory: DeviceRequest | None

    @property
    def vgpus(self) -> Amount:
        return self.cards.usable if self.cards else 1

    @property
    def size(self) -> Amount:
        return self.memory.usable if self.memory else 0

    def cards_in(self, pool: Pool) -> int:
        """How many cards of one node are large enough."""
        return sum(memory >= self.size for memory in pool.spec.card_memory)


_HAMI = _VgpuScheme("HAMi", NVIDIA_GPU, "nvidia.com/gpumem")
_VOLCANO = _VgpuScheme("Volcano's vGPU plugin", VOLCANO_CARDS, "volcano.sh/vgpu-memory")


@further_check("no-node-fits", Pods(when=[Trait.HAMI, Trait.VOLCANO, Trait.SEVERAL], needs_pools=True))
def shared_cards(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Warns of a pod that the physical cards of HAMi's or Volcano's nodes could never hold.

    It never refuses one: these schedulers have settings that we cannot see, such as a factor for memory.
    """
    inventory = context.inventory
    if inventory.stale or not inventory.pools:
        return
    spend(len(inventory.gpu_pools))
    if volcano := next((each for each in pod.devices if each.name.startswith("volcano.sh/vgpu-")), None):
        scheme, device = _VOLCANO, volcano
        pools = inventory.offering.get(VOLCANO_CARDS, [])
    elif hami := next((each for each in pod.devices if each.family.scheme == "hami"), None):
        scheme, device = _HAMI, hami
        pools = [pool for pool in inventory.offering.get(NVIDIA_GPU, []) if _may_run_hami(pool, hami)]
    else:
        # HAMi also takes a pod that asks for nvidia.com/gpu alone, of which its nodes advertise many for each card.
        if any(pool.spec.card_memory for pool in inventory.offering.get(NVIDIA_GPU, [])):
            fit = NodeFit(pod, inventory)
            yield from _over_cards(pod, _HAMI, list(filter(fit.fits_but_for_taints, fit.candidates())))
        return
    if pools:
        yield from _over_cards(pod, scheme, list(filter(NodeFit(pod, inventory).selected, pools)))
    elif not pod.is_daemon:
        yield from _not_installed(pod, scheme, device, inventory)


def _may_run_hami(pool: Pool, device: DeviceRequest) -> bool:
    """Whether this pool may run HAMi. A declared pool, or one with no running node, counts as yes."""
    return bool(pool.spec.card_memory or pool.most(device.name) or pool.declared or not pool.spec.nodes)


def _not_installed(
    pod: GpuPod, scheme: _VgpuScheme, device: DeviceRequest, inventory: Inventory
) -> Iterator[Violation]:
    if scheme is _HAMI and not may_be_hami(scheduler_of(pod.spec)):
        return  # another scheduler may give these names a meaning of its own
    if scheme is _VOLCANO and not all(pool.spec.nodes for pool in inventory.gpu_pools):
        return  # a node that is yet to start may get the plugin
    instead = f", or ask for {NVIDIA_GPU} alone" if NVIDIA_GPU in inventory.offering else ""
    yield Violation(
        f"{device.saying()}, but no node runs {scheme.name}",
        f"have it installed{instead}",
        device.path,
        device.container,
        certainty=Certainty.POSSIBLE,
        key="not installed",
    )


def _over_cards(pod: GpuPod, scheme: _VgpuScheme, pools: list[Pool]) -> Iterator[Violation]:
    if not pools or any(not pool.spec.card_memory or UNKNOWN_MEMORY in pool.spec.card_memory for pool in pools):
        return
    for devices in pod.devices_of.values():
        asked = _VgpuRequest(devices.get(scheme.cards), devices.get(scheme.memory))
        spend(sum(4 + len(pool.spec.card_memory) for pool in pools))
        best = max(pools, key=asked.cards_in)
        most = asked.cards_in(best)
        if most >= asked.vgpus:
            continue
        if asked.memory and not most:
            best = max(pools, key=lambda pool: max(pool.spec.card_memory))
            device, most = asked.memory, max(best.spec.card_memory)
            reason = f"that is for each card, and the largest that it may use (pool {quote(best.name)}) has {most}"
        elif asked.cards:
            device = asked.cards
            some_too_small = any(len(pool.spec.card_memory) > most for pool in pools)
            cards = counted(most, "card") + " with that much memory" * some_too_small
            reason = f"each vGPU needs its own card, and the largest node (pool {quote(best.name)}) has {cards}"
        else:
            continue
        yield Violation(
            f"{device.saying()}, but {reason}",
            f"ask for {most} or less",
            device.path,
            device.container,
            certainty=Certainty.POSSIBLE,
            excess=device.usable - most,
        )

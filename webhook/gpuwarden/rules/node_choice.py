"""How the policy steers a pod to nodes.

Several rules write node affinity or tolerations, or warn against certain nodes, and each must allow for the others.
This module alone reads their settings, and hands them to `cluster/scheduling/`.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from gpuwarden.catalogue import mgpu
from gpuwarden.cluster.facts.queues import RESOURCE_FLAVORS
from gpuwarden.cluster.inventory.affinity_builder import ModelConstraint
from gpuwarden.cluster.inventory.fit import counts_by_allocatable, meeting_all
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.scheduling.flavor_choice import against_useless_flavors
from gpuwarden.cluster.scheduling.kueue import FLAVOR_FACTS, flavor_tolerations, is_in_queue
from gpuwarden.cluster.scheduling.model_choice import (
    ModelAffinity,
    ModelChoice,
    for_its_vendor,
    read_choice,
    sized_resource,
)
from gpuwarden.cluster.scheduling.usable_nodes import UsableNodes, tolerable_keys
from gpuwarden.kube.affinity import describe, narrow
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.registry import Setting
from gpuwarden.rules.violation import Certainty, Fix, Violation
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod, Trait

_AFFINITY = "accelerator-affinity"
MODEL_LABEL_OPTION = _AFFINITY, "node_label"  # it describes the nodes, so other rules heed it too
_ALLOWED = "accelerator-allowed"
_ALLOWED_NODES = "allowed-nodes"
_CONFLICT = "accelerator-conflict"
_MGPU_AFFINITY = "mgpu-affinity"
_NO_NODE_FITS = "no-node-fits"
_SHARED_COUNT = "shared-gpu-count"
_TOLERATION = "gpu-toleration"


def model_label(context: RuleContext) -> str | None:
    """The node label in which the policy says that models are named, if it says so."""
    return model_label_in(context.settings)


def model_label_in(settings: Mapping[str, Setting]) -> str | None:
    label: str | None = settings[_AFFINITY].options.node_label
    return label


def is_known_model(context: RuleContext, name: str) -> bool:
    """Whether the catalogue, the policy or a node's label has this name."""
    if context.catalogue.identify(name):
        return True
    return (
        name in context.settings[_AFFINITY].options.default
        or name in context.settings[_ALLOWED].options.models
        or context.builder.on_a_node(name, model_label(context))
    )


def stated_choice(pod: GpuPod, context: RuleContext) -> ModelChoice | None:
    """The GPU models and memory that the pod names by its label or annotations, if any."""
    return read_choice(pod, partial(is_known_model, context)) if Trait.MODEL_CHOICE in pod.traits else None


def constraint_for(
    pod: GpuPod, context: RuleContext, names: tuple[str, ...], memory: int = 0, label: str | None = None
) -> ModelConstraint:
    return ModelConstraint(names, memory, sized_resource(pod), label or model_label(context))


def stated_constraint(pod: GpuPod, context: RuleContext, stated: ModelChoice | None) -> ModelConstraint | None:
    """What the pod's own choice demands of a node. None if it demands nothing."""
    if not stated:
        return None
    # A MIG resource already says how much memory each slice has.
    memory = 0 if Trait.MIG in pod.traits else stated.memory
    return constraint_for(pod, context, stated.names, memory) if stated.names or memory else None


def allowed_constraint(pod: GpuPod, context: RuleContext) -> ModelConstraint | None:
    """The models to which `accelerator-allowed` holds the pod. None if it may use any."""
    setting = context.in_force(_ALLOWED, pod)
    if not setting or not (names := for_its_vendor(pod, context.catalogue, setting.options.models)):
        return None
    return constraint_for(pod, context, names, label=setting.options.node_label)


def default_constraint(pod: GpuPod, context: RuleContext) -> ModelConstraint | None:
    """The policy's default models, less those that the pod may not use."""
    names = for_its_vendor(pod, context.catalogue, context.settings[_AFFINITY].options.default)
    if names and (allowed := context.in_force(_ALLOWED, pod)):
        names = tuple(name for name in names if context.builder.overlaps(allowed.options.models, name))
    return constraint_for(pod, context, names) if names else None


def model_affinity(pod: GpuPod, context: RuleContext, constraint: ModelConstraint) -> ModelAffinity:
    return ModelAffinity(
        pod, context.builder, constraint, partial(usable_nodes, pod, context), partial(own_placements, pod, context)
    )


def allowed_selector(pod: GpuPod, context: RuleContext) -> NodeSelectorTerm:
    """The selector of the nodes that the pod is held to, or warned to keep to. Empty if there is none."""
    if not _is_shown(_ALLOWED_NODES, pod, context):
        return ()
    selector: NodeSelectorTerm = context.settings[_ALLOWED_NODES].options.selector_in(context.namespace)
    return selector


def usable_nodes(pod: GpuPod, context: RuleContext) -> UsableNodes:
    """The nodes that the pod can use once our fixes have given it tolerations, and held it to the allowed nodes."""
    usable = usable_nodes_anywhere(pod, context)
    return usable.within(allowed_selector(pod, context)) if context.settings[_ALLOWED_NODES].fixes else usable


def usable_nodes_anywhere(pod: GpuPod, context: RuleContext) -> UsableNodes:
    """The nodes, allowed or not, that the pod can use once it has the tolerations that we or Kueue will give it."""
    setting = context.in_force(_TOLERATION, pod)
    keys = tolerable_keys(pod, setting.options.keys) if setting and setting.fixes else set()
    of_flavors = []
    if context.inventory.tainted and context.rule.reads.issuperset(FLAVOR_FACTS):
        of_flavors = flavor_tolerations(pod, context.facts, context.namespace, from_api=context.request.from_api)
    return UsableNodes(pod, context.inventory, keys, of_flavors)


def own_placements(pod: GpuPod, context: RuleContext) -> list[NodeSelectorTerm]:
    """The pod's placements as its author wrote them, without the requirements that our fixes add.

    Ours are recognised only by being equal to what we would write. An author can write the same, so use this to word
    a finding, and never to let a pod pass.
    """
    if not (terms := pod.node_terms()):
        return pod.placements()
    constraints = {
        _AFFINITY: stated_constraint(pod, context, stated_choice(pod, context)) or default_constraint(pod, context),
        _ALLOWED: allowed_constraint(pod, context),
    }
    ours = {
        need
        for rule_id, constraint in constraints.items()
        if constraint and context.settings[rule_id].fixes
        for term in context.builder.plan(constraint)
        for need in term
    }
    if context.settings[_MGPU_AFFINITY].fixes and any(device.family.scheme == "mgpu" for device in pod.devices):
        ours.update(mgpu.node_requirements(pod))
    if context.settings[_ALLOWED_NODES].fixes:
        ours.update(allowed_selector(pod, context))
    # The pod's own spellings may follow ours in a list of values.
    lengths = {len(need.values) for need in ours}

    def is_ours(need: Requirement) -> bool:
        return need in ours or any(n > 1 and replace(need, values=need.values[:n]) in ours for n in lengths)

    selector = pod.node_selector()
    own = dict.fromkeys(tuple(need for need in term if not is_ours(need)) for term in terms if term)
    return [selector + term for term in own]


def off_useless_flavors(pod: GpuPod, context: RuleContext) -> Iterator[Violation]:
    """The fix that keeps a queued pod off Kueue's flavors whose nodes the running rule's affinity has ruled out."""
    flavors = context.facts(RESOURCE_FLAVORS).in_namespace().values()
    if not (flavors and context.setting.fixes and pod.has_spec) or pod.spec.get("nodeName"):
        return
    if not is_in_queue(pod, context.facts, context.namespace):
        return
    # Every queue's flavors count: its own may not exist yet, or it may move to another when it can no longer be fixed.
    if (term := against_useless_flavors(pod, flavors, context.inventory)) and (edits := narrow(pod, [term])):
        problem = "Kueue has flavors whose nodes it cannot use"
        yield Violation(
            problem, f"require the node affinity {describe([term])}", pod.anchor, fix=Fix(edits), key="flavors"
        )


def advisable_pools(pod: GpuPod, context: RuleContext) -> Callable[[Pool], bool]:
    """A test for the pools that no rule warns the pod against, for their model, their labels or being shared."""
    constraints = []
    if _is_shown(_ALLOWED, pod, context):
        constraints.append(allowed_constraint(pod, context))
    if _is_shown(_AFFINITY, pod, context) or _is_shown(_CONFLICT, pod, context):
        constraints.append(stated_constraint(pod, context, stated_choice(pod, context)))
    several: set[str] = set()
    if context.inventory.shared and _is_shown(_SHARED_COUNT, pod, context):
        # Where a resource is shares on every node, the warning is about the amount, and not about the pool.
        offering = context.inventory.offering
        several = {device.name for device in pod.devices if device.usable > 1}
        spend(sum(len(offering.get(name, ())) for name in several))
        several = {name for name in several if not all(pool.shares(name) for pool in offering.get(name, ()))}

    rules_out, selector = context.builder.rules_out, allowed_selector(pod, context)

    def advisable(pool: Pool) -> bool:
        spend(2 + 10 * len(constraints) + len(several))
        if selector and not meeting_all(pool, selector):
            return False
        for constraint in constraints:
            if constraint and rules_out(constraint, pool):
                return False
        return not (several and any(map(pool.shares, several)))

    return advisable


def warning_of_wait(pod: GpuPod, context: RuleContext, wanted: str) -> list[Violation]:
    """Warns a pod that was narrowed to nodes that are yet to come, unless `no-node-fits` will."""
    if _is_shown(_NO_NODE_FITS, pod, context) and pod.devices and counts_by_allocatable(pod):
        return []
    problem = f"no known node with {wanted} can hold the pod"
    remedy = "expect it to wait until an autoscaler adds one"
    return [Violation(problem, remedy, pod.anchor, certainty=Certainty.POSSIBLE, key="waits")]


def _is_shown(rule_id: str, pod: GpuPod, context: RuleContext) -> bool:
    """Whether the pod's author is told what this rule finds."""
    setting = context.in_force(rule_id, pod)
    return setting is not None and setting.mode != "audit"

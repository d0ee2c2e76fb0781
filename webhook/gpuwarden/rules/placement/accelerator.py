"""Which GPU models a pod runs on."""

from collections.abc import Iterator
from typing import Annotated

from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.affinity_builder import ModelConstraint
from gpuwarden.cluster.inventory.pool import slice_memory
from gpuwarden.documents.typed import about
from gpuwarden.rules.base import (
    Certainty,
    Example,
    FixStage,
    Options,
    Pods,
    RuleContext,
    Trait,
    Violation,
    pod_yaml,
    rule,
)
from gpuwarden.rules.placement.confinement import Confinement
from gpuwarden.rules.placement.model_choice import (
    LabelKey,
    ModelName,
    allowed_constraint,
    constraint_for,
    default_constraint,
    for_its_vendor,
    own_placements,
    pinned_values,
    stated_choice,
    stated_constraint,
)
from gpuwarden.wording import listing
from gpuwarden.workload.gpu_pod import GpuPod

_ON_T4 = "labels:\n  accelerator: nvidia-tesla-t4"
_AGREE = "drop one of the two, or make them agree"
_SELECTS_T4 = "nodeSelector:\n  accelerator: nvidia-tesla-t4"


class AffinityOptions(Options, kw_only=True, frozen=True):
    node_label: Annotated[
        LabelKey | None, about("the node label to write; default: the inventory's, else `accelerator`")
    ] = None
    default: Annotated[tuple[ModelName, ...], about("models for a pod that names and selects none")] = ()


@rule(
    "accelerator-affinity",
    "A pod that names GPU models or memory, without the node affinity for them",
    default="fix",
    options=AffinityOptions,
    fix_stage=FixStage.CHOSEN_MODELS,
    reads=[NODES],
    example=Example(pod_yaml(metadata=_ON_T4), pod_yaml(metadata=_ON_T4, spec=_SELECTS_T4)),
)
def accelerator_affinity(pod: GpuPod, options: AffinityOptions, context: RuleContext) -> Iterator[Violation]:
    """A pod names models with the label `accelerator` or the annotation `gpuwarden.io/accelerator`, which
    wins, and memory with `gpuwarden.io/min-gpu-memory`. The fix turns that into required node affinity.

    It is ANDed into every term that the pod has, so it only ever narrows. With an inventory it uses
    the labels that the cluster's nodes carry; where they carry none, it warns and writes nothing. A
    label that is no known model, and an annotation that cannot be read, only warn.

    It writes nothing that would leave the pod without a node for good: that is for `accelerator-conflict`
    to refuse. The `default` gives way to a pod that can run only on other models.
    """
    stated = stated_choice(pod, context)
    if not pod.has_spec or not (stated or options.default):
        return
    yield from stated.complaints if stated else ()
    if stated and (stated.names or stated.memory):
        if not (constraint := stated_constraint(pod, context, stated)):
            return
        wish, problem = Confinement(pod, context, constraint), f"the pod wants {stated}"
        conflict = context.in_force("accelerator-conflict", pod)
        refused = conflict and conflict.mode == "deny"
        if not (wish.dead_end or (not refused and wish.contradiction())):
            yield from wish.owed(problem, stated.path)
        elif not conflict or conflict.mode == "audit":
            problem = f"{problem}, but can run on no such node, so no affinity is written"
            yield Violation(problem, _AGREE, stated.path, certainty=Certainty.POSSIBLE)
    elif (constraint := default_constraint(pod, context)) and not pod.spec.get("nodeName"):
        wish = Confinement(pod, context, constraint)
        own_choice = any(
            pinned_values(term, context, constraint.label) or wish.excluded_by(term) for term in pod.placements()
        )
        if not own_choice and not wish.dead_end:
            problem = f"the pod names no GPU model, and the default here is {listing(constraint.names)}"
            yield from wish.owed(problem, pod.anchor)


@rule(
    "accelerator-conflict",
    "Named models that the pod's own selector or affinity rules out",
    subject=Pods(needs_trait=Trait.MODEL_CHOICE),
    reads=[NODES],
    example=Example(
        pod_yaml(metadata=_ON_T4, spec="nodeSelector:\n  accelerator: nvidia-tesla-k80"),
        pod_yaml(metadata=_ON_T4, spec=_SELECTS_T4),
    ),
)
def accelerator_conflict(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """No node can be of two models, so the pod would stay Pending.

    It is refused only when every term of its affinity rules the models out, or when the models or MIG
    slices that it names have less memory than it asks for. A model of another vendor than the resource
    only warns.

    With an [inventory](inventory.md#when-a-fix-would-leave-no-node) it is also refused when all the nodes
    that the pod can use have other cards, and no autoscaler can change that.
    """
    stated = stated_choice(pod, context)
    if not stated or not (stated.names or stated.memory):
        return
    constraint = constraint_for(pod, context, stated.names, stated.memory)
    wish = Confinement(pod, context, constraint)
    if wish.contradiction():
        reason = wish.contradiction(own_placements(pod, context))
        clash = f"also requires nodes with {reason}" if reason else "no model that it may use here is such"
        yield Violation(f"the pod wants {stated}, but {clash}", _AGREE, stated.path)
    elif (most := _most_memory(constraint, context)) and most < constraint.memory and not wish.has_a_node:
        problem = f"the pod wants {stated}, but what it asks for has {most // 1024}Gi"
        yield Violation(problem, "ask for a larger GPU, or for less memory", stated.path)
    elif pod.devices and stated.names and not for_its_vendor(pod, context, stated.names):
        problem = f"the pod wants {stated}, but {pod.devices[0].saying()}, another vendor's resource"
        yield Violation(problem, "make them agree", stated.path, certainty=Certainty.POSSIBLE)
    elif (written := stated_constraint(pod, context, stated)) and (
        reason_given := (wish if written == constraint else Confinement(pod, context, written)).dead_end
    ):
        remedy = "ask for what those nodes have, or let the pod use others"
        yield Violation(f"the pod wants {stated}, but {reason_given}", remedy, stated.path)


def _most_memory(constraint: ModelConstraint, context: RuleContext) -> int | None:
    if not constraint.memory:
        return None
    identified = [context.catalogue.identify(name) for name in constraint.names]
    sizes = [model.memory * 1024 for models in identified for model in models] if all(identified) else []
    return slice_memory(constraint.resource) or max(sizes, default=None)


class AllowedOptions(Options, kw_only=True, frozen=True):
    models: Annotated[tuple[ModelName, ...], about("the models that pods may use")] = ()
    node_label: Annotated[LabelKey | None, about("default: that of `accelerator-affinity`")] = None


@rule(
    "accelerator-allowed",
    "A GPU model outside the allowed ones",
    default="off",
    options=AllowedOptions,
    one_of=("models",),
    fix_stage=FixStage.ALLOWED_NODES,
    fixing_modes=("fix", "deny"),
    reads=[NODES],
    example=Example(
        pod_yaml(metadata="labels:\n  accelerator: nvidia-h100-80gb"),
        pod_yaml(metadata=_ON_T4, spec=_SELECTS_T4),
        options="{models: [nvidia-tesla-t4, nvidia-l4]}",
    ),
)
def accelerator_allowed(pod: GpuPod, options: AllowedOptions, context: RuleContext) -> Iterator[Violation]:
    """Keeps scarce cards for those who are meant to have them.

    A pod that names another model, or selects only others, is refused. In `deny` and `fix` mode any
    other pod is confined to the allowed models by node affinity. A list of one vendor's models says
    nothing about pods that ask for another vendor's devices.

    With an [inventory](inventory.md#when-a-fix-would-leave-no-node), a pod is also refused when all the
    nodes that it can use have other models, as when it selects a pool or an instance type. Where an
    autoscaler may yet add an allowed node, the pod is confined and gets a warning.
    """
    constraint = allowed_constraint(pod, context)
    if not constraint or not pod.has_spec:
        return
    allowed, wish = constraint.names, Confinement(pod, context, constraint)
    remedy = f"use one of {listing(allowed, 8)}"
    stated = stated_choice(pod, context)
    wanting = f"the pod wants {stated}" if stated and (stated.names or stated.memory) else ""
    if stated and (outside := [name for name in stated.names if not context.builder.overlaps(allowed, name)]):
        yield Violation(
            f"the pod wants {listing(outside)}, which is not allowed here", remedy, stated.path, key=listing(outside)
        )
    elif wish.contradiction():
        if reason := wish.contradiction(own_placements(pod, context)):
            wanting = f"the pod requires nodes with {reason}"
        problem = f"{wanting or 'the pod is held to the default model'}, which rules out every allowed model"
        yield Violation(problem, remedy, pod.anchor)
    elif dead_end := wish.dead_end:
        opening = f"{wanting}, and can" if wanting else "the pod can"
        problem = f"{opening} run on no allowed model ({dead_end})"
        yield Violation(problem, f"make it fit a node with one of {listing(allowed, 8)}", pod.anchor, key="no node")
    else:
        yield from wish.owed(f"only {listing(allowed)} may be used here", pod.anchor)

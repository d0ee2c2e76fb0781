"""Holding a pod to certain GPU models, without taking its last node away."""

from itertools import islice

from msgspec.structs import replace

from gpuwarden.catalogue.models import HAND_LABEL, names_no_card
from gpuwarden.cluster.inventory.affinity_builder import ModelConstraint
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.affinity import describe, narrow
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, first_contradiction
from gpuwarden.lazy import lazy
from gpuwarden.rules.base import Certainty, Fix, RuleContext, Violation
from gpuwarden.rules.placement.last_node import Loss, Reach, warning_of_wait
from gpuwarden.rules.placement.model_choice import own_placements, pinned_values
from gpuwarden.wording import listing
from gpuwarden.workload.gpu_pod import GpuPod

# Ours is repeated in every term of the pod's, so it must not grow with the pod.
_MOST_OWN_SPELLINGS = 8


class Confinement:
    """One wish for models or memory, laid against one pod."""

    def __init__(self, pod: GpuPod, context: RuleContext, constraint: ModelConstraint) -> None:
        self._pod, self._context, self._builder = pod, context, context.builder
        self._constraint = constraint
        self._placements = pod.placements()

    @lazy
    def _reach(self) -> Reach:
        return Reach(self._pod, self._context)

    @lazy
    def _plan(self) -> tuple[NodeSelectorTerm, ...]:
        """A pod that selects Tesla-T4 or A10 and wants t4 must keep its Tesla-T4 nodes."""
        plan = self._builder.plan(self._constraint)
        own = [need for term in self._placements for need in term if need.operator == "In"]
        if not own:
            return plan
        widened = []
        for first, *rest in plan:
            spelt = {value: None for need in own if need.key == first.key for value in need.values}
            new = (value for value in spelt if first.operator == "In" and value not in first.values)
            fitting = (value for value in new if self._builder.grants(self._constraint, value, first.key))
            widened.append((replace(first, values=(*first.values, *islice(fitting, _MOST_OWN_SPELLINGS))), *rest))
        return tuple(widened)

    @lazy
    def _loss(self) -> Loss | None:
        if not self._builder.inventory.card_pools or all(map(self._settled, self._placements)):
            return None
        return self._reach.loss(self._plan, lambda: own_placements(self._pod, self._context))

    @property
    def dead_end(self) -> str | None:
        """Why the pod can never have its wish, going by the nodes that it can use."""
        loss = self._loss
        if not (loss and loss.final and all(self._builder.rules_out(self._constraint, pool) for pool in loss.pools)):
            return None
        return f"{loss}, with {listing((self._builder.card_of(self._constraint, pool) for pool in loss.pools), 3)}"

    @property
    def has_a_node(self) -> bool:
        """Whether the pod can use a known node that grants the wish, whatever its labels seem to say."""
        return any(self._builder.suits(self._constraint, pool) for pool in self._reach.nodes)

    def contradiction(self, placements: list[NodeSelectorTerm] | None = None) -> Requirement | None:
        """A requirement that rules the wish out, if every term has one."""
        reasons = [self.excluded_by(term) for term in (self._placements if placements is None else placements)]
        return reasons[0] if reasons and all(reasons) and not self.has_a_node else None

    def excluded_by(self, term: NodeSelectorTerm) -> Requirement | None:
        """The requirement of the term that keeps the pod off every node that the wish allows."""
        builder, constraint = self._builder, self._constraint
        plan = builder.plan(constraint)
        if not term or term in plan or self._selects_vendor(term):
            return None
        for key, values in pinned_values(term, self._context, constraint.label):
            if values and all(builder.falls_short(constraint, value, key) for value in values):
                return Requirement(key, "In", values)
        reasons = [first_contradiction(term, each) for each in plan]
        if not reasons or not all(reasons) or (reason := reasons[0]) is None:
            return None
        respelt = reason.operator == "In" and any(builder.grants(constraint, v, reason.key) for v in reason.values)
        return None if respelt else reason

    def owed(self, problem: str, path: KeyPath) -> list[Violation]:
        """What it takes for the pod to run only where the wish holds; nothing when it already does."""

        def doubt(reason: str) -> Violation:
            remedy = "ask the platform team to label the GPU nodes"
            return Violation(f"{problem}, but {reason}", remedy, path, certainty=Certainty.POSSIBLE, key="unlabelled")

        if all(map(self._settled, self._placements)):
            return []
        if not (plan := self._plan):
            return [doubt("no GPU node has a label that tells models apart")]
        builder, constraint, warnings = self._builder, self._constraint, []
        if any(map(self._selects_vendor, self._placements)):
            warnings.append(doubt(f"the label {HAND_LABEL} names only a vendor here, and no other is known"))
        elif loss := self._loss:
            # The plan cannot name these pools, yet they may have the right card. The pod keeps them.
            kept = [pool for pool in loss.pools if not builder.rules_out(constraint, pool)]
            if not kept:
                warnings += warning_of_wait(self._pod, self._context, describe(plan))
            elif unsure := [pool for pool in kept if not builder.suits(constraint, pool)]:
                warnings.append(doubt(f"{replace(loss, pools=unsure, pin=None)}, whose labels do not tell the model"))
            plan = (*plan, *dict.fromkeys(builder.nodes_like(pool, plan) for pool in kept))
        if edits := narrow(self._pod, plan, lambda term: self._settled(term) or self._selects_vendor(term)):
            return [Violation(problem, f"require the node affinity {describe(plan)}", path, fix=Fix(edits)), *warnings]
        return warnings

    def _settled(self, term: NodeSelectorTerm) -> bool:
        if not term or self._constraint.memory:
            return False
        return any(
            all(self._builder.covers(self._constraint.names, value, key) for value in values)
            for key, values in pinned_values(term, self._context, self._constraint.label)
        )

    def _selects_vendor(self, term: NodeSelectorTerm) -> bool:
        """Where `accelerator` is only our guess, accelerator=nvidia shows that the guess is wrong."""
        inventory = self._builder.inventory
        if not term or self._constraint.label or inventory.card_pools or inventory.provisioner_labels:
            return False
        return any(
            need.key == HAND_LABEL and need.operator == "In" and all(map(names_no_card, need.values)) for need in term
        )

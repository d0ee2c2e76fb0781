"""The GPU models and memory that a pod asks for, and the node affinity that holds it to them."""

import math
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.models import HAND_LABEL, Catalogue, names_no_card
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder, ModelConstraint, label_safe
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE
from gpuwarden.cluster.scheduling.usable_nodes import LostNodes, UsableNodes
from gpuwarden.documents.typed import about
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.affinity import narrow
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.quantity import quantity_or_none, show_raw
from gpuwarden.kube.selectors import LABEL_VALUE, NodeSelectorTerm, Requirement, first_contradiction, label_text
from gpuwarden.lazy import lazy
from gpuwarden.limits import LONGEST_NAME, MIB
from gpuwarden.wording import clip, listing
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import MODEL_LABEL, GpuPod

MODEL_ANNOTATION = "gpuwarden.io/accelerator"
MEMORY_ANNOTATION = "gpuwarden.io/min-gpu-memory"
MOST_NAMES = 64
_STEPS_FOR_A_POOL = 20  # to tell whether it has a model
# Our requirement is repeated in every term of the pod's affinity, so it must not grow with the pod.
_MOST_OWN_SPELLINGS = 8

ModelName = Annotated[str, about("a GPU model", pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_. ]{0,61}[A-Za-z0-9])?$")]


class ModelChoice(Struct, frozen=True):
    """What a pod's label and annotations ask for: models, memory or both."""

    names: tuple[str, ...]
    memory: int  # MiB
    memory_as_written: str
    path: KeyPath

    def __str__(self) -> str:
        memory = f"at least {self.memory_as_written} of GPU memory" if self.memory else ""
        return " with ".join(filter(None, (listing(self.names), memory)))


def read_choice(pod: GpuPod, is_known: Callable[[str], bool]) -> ModelChoice | None:
    """The pod's choice, if it makes one. The annotation wins over the label, which counts only for a known model."""
    memory = _annotated_memory(pod)
    if names := annotated_models(pod):
        path = pod.annotation_path(MODEL_ANNOTATION)
    elif (name := label_text(pod.labels.get(MODEL_LABEL, ""))) and LABEL_VALUE.fullmatch(name) and is_known(name):
        names, path = (name,), pod.label_path(MODEL_LABEL)
    elif memory:
        path = pod.annotation_path(MEMORY_ANNOTATION)
    else:
        return None
    return ModelChoice(names, memory, show_raw(pod.annotations[MEMORY_ANNOTATION]) if memory else "", path)


def annotated_models(pod: GpuPod) -> tuple[str, ...]:
    """The names that the annotation lists, known or not. Empty if it is missing or cannot be read."""
    if MODEL_ANNOTATION not in pod.annotations:
        return ()
    names = tuple(filter(None, map(label_safe, label_text(pod.annotations[MODEL_ANNOTATION]).split(","))))
    return names if len(names) <= MOST_NAMES and all(map(LABEL_VALUE.fullmatch, names)) else ()


def _annotated_memory(pod: GpuPod) -> int:
    """The MiB that the annotation asks for; 0 if it is missing or is no plausible size."""
    if MEMORY_ANNOTATION not in pod.annotations:
        return 0
    size = quantity_or_none(pod.annotations[MEMORY_ANNOTATION]) or 0
    return math.ceil(size / MIB) if MIB <= size < MIB << 24 else 0


def sized_resource(pod: GpuPod) -> str:
    """The resource whose unit must have the memory: the pod's MIG slice or replica, or else a whole card."""
    for device in pod.devices:
        if device.family.scheme in ("mig", "replica"):
            return clip(device.name, LONGEST_NAME)
    return NVIDIA_GPU


def for_its_vendor(pod: GpuPod, catalogue: Catalogue, names: Iterable[str]) -> tuple[str, ...]:
    """Those model names that are of the pod's vendor, so that NVIDIA's are not forced on a pod with TPUs."""
    identify, vendors = catalogue.identify, pod.vendors
    return tuple([name for name in names if "" in vendors or {model.vendor for model in identify(name)} <= vendors])


class Narrowing(Struct, frozen=True):
    """The edits that hold a pod to its models, and what remains uncertain after them."""

    edits: list[Edit] = []
    terms: tuple[NodeSelectorTerm, ...] = ()  # a node must meet one of them
    unlabelled: str = ""  # why the nodes' labels cannot ensure the model
    unconfirmed: bool = False  # the nodes have a model label, but no value of it is known to mean these models
    waits: bool = False  # no known node is left, though an autoscaler may add one


class ModelAffinity:
    """Holds one pod to certain models or memory, without taking its last node away."""

    def __init__(
        self,
        pod: GpuPod,
        builder: AffinityBuilder,
        constraint: ModelConstraint,
        usable: Callable[[], UsableNodes],
        own_placements: Callable[[], list[NodeSelectorTerm]],
    ) -> None:
        """`usable` gives the pod's nodes, and `own_placements` its author's terms. Each is called only if needed."""
        self._pod, self._builder, self._constraint = pod, builder, constraint
        self._find_usable, self._own_placements = usable, own_placements
        self._placements = pod.placements()

    @property
    def dead_end(self) -> str | None:
        """Describes the pod's nodes, if all have other cards and no suitable node will come. Otherwise None."""
        return self._other_cards(self._lost) if self._lost and self._lost.final else None

    @property
    def cannot_be_kept_off(self) -> str | None:
        """Describes the pod's nodes, if all have other cards and no affinity can keep it off them. Otherwise None."""
        if self._plan or not self._lost or self._builder.inventory.stale:
            return None
        return self._other_cards(self._lost)

    def _other_cards(self, lost: LostNodes) -> str | None:
        if not all(self._builder.rules_out(self._constraint, pool) for pool in lost.pools):
            return None
        return f"{lost}, with {listing((self._builder.card_of(self._constraint, pool) for pool in lost.pools), 3)}"

    @property
    def has_a_node(self) -> bool:
        """Whether the pod can use a known node that meets the constraint, whatever its selectors seem to say."""
        spend(_STEPS_FOR_A_POOL * len(self._usable.nodes))
        return any(self._builder.suits(self._constraint, pool) for pool in self._usable.nodes)

    def contradiction(self, placements: list[NodeSelectorTerm] | None = None) -> Requirement | None:
        """A requirement that rules the models out, if every term has one."""
        reasons = [self.excluded_by(term) for term in (self._placements if placements is None else placements)]
        return reasons[0] if reasons and all(reasons) and not self.has_a_node else None

    def excluded_by(self, term: NodeSelectorTerm) -> Requirement | None:
        """The requirement of the term that keeps the pod off every node that the constraint allows."""
        builder, constraint = self._builder, self._constraint
        plan = builder.plan(constraint)
        if not term or term in plan or self._selects_vendor(term):
            return None
        for key, values in builder.pinned_values(term, constraint.label):
            if values and all(builder.falls_short(constraint, value, key) for value in values):
                return Requirement(key, "In", values)
        reasons = [first_contradiction(term, each) for each in plan]
        if not reasons or not all(reasons) or (reason := reasons[0]) is None:
            return None
        respelt = reason.operator == "In" and any(self._may_keep(reason.key, value) for value in reason.values)
        return None if respelt else reason

    def narrowing(self) -> Narrowing:
        """What it takes for the pod to run only on such nodes; nothing if it already does."""
        if all(map(self._settled, self._placements)):
            return Narrowing()
        builder, constraint, unlabelled, waits = self._builder, self._constraint, "", False
        if not (plan := self._plan):
            if not builder.has_model_label(constraint):
                return Narrowing(unlabelled="no GPU node has a label that tells models apart")
            if not self._lost or self._other_cards(self._lost):
                return Narrowing(unconfirmed=True)
        elif unknown := self._unknown_types:
            unlabelled = f"the model of {listing(unknown, 3)} is not known"
        if any(map(self._selects_vendor, self._placements)):
            unlabelled = f"the label {HAND_LABEL} names only a vendor here, and no other is known"
        elif lost := self._lost:
            # The plan cannot name these pools, yet they may have the right card. The pod keeps them.
            kept = [pool for pool in lost.pools if not builder.rules_out(constraint, pool)]
            waits = not kept
            if unsure := [pool for pool in kept if not builder.suits(constraint, pool)]:
                unlabelled = f"{replace(lost, pools=unsure, pin=None)}, whose labels do not tell the model"
            plan = (*plan, *dict.fromkeys(builder.nodes_like(pool, plan) for pool in kept))
        edits = narrow(self._pod, plan, lambda term: self._settled(term) or self._selects_vendor(term))
        return Narrowing(edits, plan, unlabelled, waits=waits)

    @lazy
    def _usable(self) -> UsableNodes:
        return self._find_usable()

    @lazy
    def _plan(self) -> tuple[NodeSelectorTerm, ...]:
        """The builder's terms plus the pod's own spellings: one that selects Tesla-T4 and wants t4 keeps its nodes."""
        plan = self._builder.plan(self._constraint)
        own = [need for term in self._placements for need in term if need.operator == "In"]
        if not own:
            return plan
        spend(len(plan) * sum(1 + len(need.values) for need in own))
        widened = []
        for first, *rest in plan:
            spelt = {value: None for need in own if need.key == first.key for value in need.values}
            new = (value for value in spelt if first.operator == "In" and value not in first.values)
            fitting = (value for value in new if self._may_keep(first.key, value))
            widened.append((replace(first, values=(*first.values, *islice(fitting, _MOST_OWN_SPELLINGS))), *rest))
        return tuple(widened)

    @property
    def _unknown_types(self) -> tuple[str, ...]:
        """The instance types that the pod selects and is left to use, though the table lacks them."""
        [first, *_] = self._plan[0]
        if first.key != INSTANCE_TYPE:
            return ()
        [listed, *_] = self._builder.plan(self._constraint)[0]
        return first.values[len(listed.values) :]

    def _may_keep(self, key: str, value: str) -> bool:
        """Whether a value that the pod selects, and that the builder's terms lack, may be of a suitable node."""
        builder, constraint = self._builder, self._constraint
        if key != INSTANCE_TYPE:
            return builder.grants(constraint, value, key)
        # Where a term on a model label is written too, that one admits the types that the table lacks.
        return len(builder.plan(constraint)) == 1 and builder.may_be_suitable_type(constraint, value)

    @lazy
    def _lost(self) -> LostNodes | None:
        if not self._builder.inventory.card_pools or all(map(self._settled, self._placements)):
            return None
        lost = self._usable.lost_by(self._plan, self._own_placements)
        spend(_STEPS_FOR_A_POOL * len(lost.pools) if lost else 0)
        return lost

    def _settled(self, term: NodeSelectorTerm) -> bool:
        """Whether the term already allows only the named models."""
        if not term or self._constraint.memory:
            return False
        return any(
            all(self._builder.covers(self._constraint.names, value, key) for value in values)
            for key, values in self._builder.pinned_values(term, self._constraint.label)
        )

    def _selects_vendor(self, term: NodeSelectorTerm) -> bool:
        """Whether the term says accelerator=nvidia or the like, where we only guess that this label names models."""
        inventory = self._builder.inventory
        if not term or self._constraint.label or inventory.card_pools or inventory.provisioner_labels:
            return False
        return any(
            need.key == HAND_LABEL and need.operator == "In" and all(map(names_no_card, need.values)) for need in term
        )

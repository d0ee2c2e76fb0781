"""What a pod says about the GPU that it wants; shared by the placement rules."""

import math
from collections.abc import Iterable
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue import mgpu
from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.cluster.inventory.affinity_builder import ModelConstraint, label_safe
from gpuwarden.documents.typed import about
from gpuwarden.json_values import KeyPath, as_map, dig
from gpuwarden.kube.kinds import PodShape
from gpuwarden.kube.quantity import quantity_or_none, show_raw
from gpuwarden.kube.selectors import LABEL_VALUE, QUALIFIED_NAME, NodeSelectorTerm, Requirement, label_text
from gpuwarden.rules.base import (
    Certainty,
    RuleContext,
    Trait,
    Violation,
)
from gpuwarden.wording import clip, listing, near_miss, nearest, quote
from gpuwarden.workload.gpu_pod import ANNOTATION_PREFIX, GpuPod
from gpuwarden.workload.gpu_pod import MODEL_LABEL as MODEL_LABEL

MODEL_ANNOTATION = "gpuwarden.io/accelerator"
MEMORY_ANNOTATION = "gpuwarden.io/min-gpu-memory"
_OWN_ANNOTATIONS = ("metadata", "annotations")
_MIB = 1 << 20
MOST_NAMES = 64
_LONGEST_RESOURCE_NAME = 317

ModelName = Annotated[str, about("a GPU model", pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_. ]{0,61}[A-Za-z0-9])?$")]
LabelKey = Annotated[str, about("a label key", pattern=QUALIFIED_NAME)]


class ModelChoice(Struct, frozen=True):
    names: tuple[str, ...]
    memory: int
    path: KeyPath
    complaints: list[Violation]
    memory_as_written: str

    def __str__(self) -> str:
        memory = f"at least {self.memory_as_written} of GPU memory" if self.memory else ""
        return " with ".join(filter(None, (listing(self.names), memory)))


def stated_choice(pod: GpuPod, context: RuleContext) -> ModelChoice | None:
    """The pod's label and annotations, and what is unusable in them. None when it has none."""
    if Trait.MODEL_CHOICE not in pod.traits:
        return None
    ours = [key for key in pod.annotations if key.startswith(ANNOTATION_PREFIX)]
    stranded = _left_on_workload(pod) if pod.shape is PodShape.TEMPLATE else ()
    if not ours and not stranded and MODEL_LABEL not in pod.labels:
        return None
    complaints: list[Violation] = []

    def complain(path: KeyPath, problem: str, remedy: str) -> None:
        where = f"the {str(path[-2]).removesuffix('s')} {quote(path[-1])}"
        complaints.append(Violation(f"{where} {problem}", remedy, path, certainty=Certainty.POSSIBLE))

    for key in ours[:MOST_NAMES]:
        if key not in (MODEL_ANNOTATION, MEMORY_ANNOTATION) and (meant := _annotation_meant(key)):
            complain(pod.annotation_path(key), "has no effect", f"write {meant}")

    for key in stranded:
        complain((*_OWN_ANNOTATIONS, key), "has no effect on the workload itself", "move it to the pod template")

    names: tuple[str, ...] = ()
    path: KeyPath = ()
    if MODEL_ANNOTATION in pod.annotations:
        at, raw = pod.annotation_path(MODEL_ANNOTATION), pod.annotations[MODEL_ANNOTATION]
        given = tuple(filter(None, map(label_safe, label_text(raw).split(","))))
        if 0 < len(given) <= MOST_NAMES and all(map(LABEL_VALUE.fullmatch, given)):
            names, path = given, at
            for name in (name for name in names if not _is_known(name, context)):
                complain(at, f"names {quote(name)}, which is no known GPU model", _suggest(name, context))
        else:
            complain(at, f"is {quote(raw)}, and has no effect", 'list models with commas, such as "t4,l4"')
    if not names and MODEL_LABEL in pod.labels:
        at, name = pod.label_path(MODEL_LABEL), label_text(pod.labels[MODEL_LABEL])
        if LABEL_VALUE.fullmatch(name) and _is_known(name, context):
            names, path = (name,), at
        else:
            complain(at, f"is {quote(name)}, which is no known GPU model, so selects no node", _suggest(name, context))

    memory, as_written = 0, ""
    if MEMORY_ANNOTATION in pod.annotations:
        raw = pod.annotations[MEMORY_ANNOTATION]
        size = quantity_or_none(raw) or 0
        if _MIB <= size < _MIB << 24:
            memory, as_written = math.ceil(size / _MIB), show_raw(raw)
        else:
            complain(
                pod.annotation_path(MEMORY_ANNOTATION),
                f"is {quote(raw)}, and has no effect",
                "write a size such as 40Gi",
            )
    return ModelChoice(names, memory, path or pod.annotation_path(MEMORY_ANNOTATION), complaints, as_written)


def _left_on_workload(pod: GpuPod) -> list[str]:
    on_workload = as_map(dig(pod.object, _OWN_ANNOTATIONS))
    return [key for key in (MODEL_ANNOTATION, MEMORY_ANNOTATION) if key in on_workload and key not in pod.annotations]


def _annotation_meant(key: str) -> str | None:
    """All our annotations share a prefix, which must not make one look like another."""
    by_name = {each.partition("/")[2]: each for each in (MODEL_ANNOTATION, MEMORY_ANNOTATION)}
    name = near_miss(key.rpartition("/")[2], by_name)
    return by_name[name] if name else nearest(key, by_name.values(), 0.9)


def _is_known(name: str, context: RuleContext) -> bool:
    if context.catalogue.identify(name):
        return True
    affinity, allowed = (context.settings[f"accelerator-{each}"].options for each in ("affinity", "allowed"))
    return name in affinity.default or name in allowed.models or context.builder.on_a_node(name, affinity.node_label)


def _suggest(name: str, context: RuleContext) -> str:
    meant = near_miss(name, context.catalogue.names())
    return f"did you mean {meant}?" if meant else "to choose a model, name one such as nvidia-tesla-t4"


def constraint_for(
    pod: GpuPod, context: RuleContext, names: tuple[str, ...], memory: int = 0, label: str | None = None
) -> ModelConstraint:
    resource = NVIDIA_GPU
    for device in pod.devices:
        if device.family.scheme in ("mig", "replica"):
            resource = clip(device.name, _LONGEST_RESOURCE_NAME)
            break
    return ModelConstraint(
        names, memory, resource, label or context.settings["accelerator-affinity"].options.node_label
    )


def for_its_vendor(pod: GpuPod, context: RuleContext, names: Iterable[str]) -> tuple[str, ...]:
    """A policy's NVIDIA models must not be forced on a pod that asks for TPUs."""
    identify, vendors = context.catalogue.identify, pod.vendors
    return tuple([name for name in names if "" in vendors or {model.vendor for model in identify(name)} <= vendors])


def pinned_values(term: NodeSelectorTerm, context: RuleContext, label: str | None) -> list[tuple[str, tuple[str, ...]]]:
    """Each model label that the term pins to certain values, unless those name only a vendor."""
    builder = context.builder
    labels = builder.labels(label)
    return [
        (need.key, need.values)
        for need in term
        if need.key in labels and need.operator == "In" and builder.names_models(need, label)
    ]


def stated_constraint(pod: GpuPod, context: RuleContext, stated: ModelChoice | None) -> ModelConstraint | None:
    if not stated:
        return None
    # A MIG resource already says how much memory each slice has.
    memory = 0 if Trait.MIG in pod.traits else stated.memory
    return constraint_for(pod, context, stated.names, memory) if stated.names or memory else None


def allowed_constraint(pod: GpuPod, context: RuleContext) -> ModelConstraint | None:
    setting = context.in_force("accelerator-allowed", pod)
    if not setting or not (names := for_its_vendor(pod, context, setting.options.models)):
        return None
    return constraint_for(pod, context, names, label=setting.options.node_label)


def default_constraint(pod: GpuPod, context: RuleContext) -> ModelConstraint | None:
    names = for_its_vendor(pod, context, context.settings["accelerator-affinity"].options.default)
    if names and (allowed := context.in_force("accelerator-allowed", pod)):
        names = tuple(name for name in names if context.builder.overlaps(allowed.options.models, name))
    return constraint_for(pod, context, names) if names else None


def mgpu_needs(pod: GpuPod) -> NodeSelectorTerm:
    on_mgpu = Requirement(mgpu.NODE_LABEL, "In", ("mgpu",))
    policy = pod.annotations.get(mgpu.COMPUTE_POLICY)
    if policy == mgpu.DEFAULT_POLICY:
        return on_mgpu, Requirement(mgpu.COMPUTE_POLICY, "NotIn", mgpu.POLICIES[1:])
    return (on_mgpu, Requirement(mgpu.COMPUTE_POLICY, "In", (policy,))) if policy in mgpu.POLICIES else (on_mgpu,)


def own_placements(pod: GpuPod, context: RuleContext) -> list[NodeSelectorTerm]:
    """The pod's placements, less what our fixes write. A pod carries no mark of that, so it is known by its looks.

    An author can write the same, so this may word a finding, but must never excuse a pod.
    """
    if not (terms := pod.node_terms()):
        return pod.placements()
    wishes = {
        "accelerator-affinity": stated_constraint(pod, context, stated_choice(pod, context))
        or default_constraint(pod, context),
        "accelerator-allowed": allowed_constraint(pod, context),
    }
    ours = {
        need
        for rule_id, wish in wishes.items()
        if wish and context.settings[rule_id].fixes
        for term in context.builder.plan(wish)
        for need in term
    }
    if context.settings["mgpu-affinity"].fixes and any(device.family.scheme == "mgpu" for device in pod.devices):
        ours.update(mgpu_needs(pod))
    # The pod's own spellings may follow ours in a list of values.
    lengths = {len(need.values) for need in ours}

    def is_ours(need: Requirement) -> bool:
        return need in ours or any(n > 1 and replace(need, values=need.values[:n]) in ours for n in lengths)

    selector = pod.node_selector()
    own = dict.fromkeys(tuple(need for need in term if not is_ours(need)) for term in terms if term)
    return [selector + term for term in own]

"""The affinity annotation and the GPU-name label of Kubernetes 1.6."""

from collections.abc import Callable, Iterator
from itertools import chain, product

from msgspec.structs import replace

from gpuwarden.catalogue.models import HAND_LABEL, LEGACY_LABEL
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.affinity_builder import label_safe
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.affinity import narrow
from gpuwarden.kube.affinity_text import read_affinity
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.pod import REQUIRED_AFFINITY
from gpuwarden.kube.selectors import LABEL_VALUE, NodeSelectorTerm, Requirement, from_node_term, node_term
from gpuwarden.rules.base import (
    Certainty,
    Example,
    Fix,
    FixStage,
    Options,
    RuleContext,
    Violation,
    certain_unless,
    pod_yaml,
    rule,
)
from gpuwarden.rules.legacy.resource import is_migrating
from gpuwarden.rules.placement.last_node import Reach
from gpuwarden.rules.placement.model_choice import MOST_NAMES, constraint_for
from gpuwarden.workload.gpu_pod import GpuPod

ANNOTATION = "scheduler.alpha.kubernetes.io/affinity"
_REQUIRED = REQUIRED_AFFINITY[-1]
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_MOST_TERMS = 64
_MOST_VALUES = 4096


class _UnusableError(ValueError):
    """Its text says why the old form cannot be carried over."""


@rule(
    "legacy-affinity",
    "The old affinity annotation or GPU-name label",
    default="fix",
    fix_stage=FixStage.LEGACY_EXTRAS,
    reads=[NODES],
    example=Example(
        pod_yaml("alpha.kubernetes.io/nvidia-gpu: 1", spec=f"nodeSelector:\n  {LEGACY_LABEL}: Tesla-K80"),
        pod_yaml(metadata="labels:\n  accelerator: nvidia-tesla-k80"),
    ),
)
def legacy_affinity(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """The scheduler ignores the annotation `scheduler.alpha.kubernetes.io/affinity`, and nodes no longer
    carry `alpha.kubernetes.io/nvidia-gpu-name`.

    In a pod that `legacy-resource` migrates, the fix moves both into `spec.affinity`, under the label
    that `accelerator-affinity` would write. Any other pod only gets a warning, and so does one that the
    move would leave without a node.
    """
    annotated = ANNOTATION in pod.annotations
    if not annotated and "affinity" not in pod.spec and "nodeSelector" not in pod.spec:
        return
    labelled = any(need.key == LEGACY_LABEL for term in pod.placements() for need in term)
    labelled = labelled and LEGACY_LABEL not in context.inventory.gpu_label_values
    if annotated:
        problem, path = f"the annotation {ANNOTATION} is ignored by today's scheduler", pod.annotation_path(ANNOTATION)
        remedy = "write it as spec.affinity"
    elif labelled:
        problem, remedy = f"the pod selects {LEGACY_LABEL}, which nodes no longer carry", "select today's model label"
        selected = LEGACY_LABEL in as_map(pod.spec.get("nodeSelector"))
        path = (*pod.path, "nodeSelector", LEGACY_LABEL) if selected else (*pod.path, "affinity")
    else:
        return
    try:
        edits = _migrate(pod, context, labelled=labelled)
    except _UnusableError as error:
        yield Violation(f"{problem}, and {error}", remedy, path, certainty=Certainty.POSSIBLE)
        return
    migrating = is_migrating(pod, context)
    yield Violation(
        problem, remedy, path, fix=Fix(edits) if migrating else None, certainty=certain_unless(not migrating)
    )


def _migrate(pod: GpuPod, context: RuleContext, *, labelled: bool) -> list[Edit]:
    def translate(term: NodeSelectorTerm) -> list[NodeSelectorTerm]:
        return _all_of(*(_translate(need, pod, context) for need in term))

    edits = []
    extra: list[NodeSelectorTerm] = [()]
    if ANNOTATION in pod.annotations:
        old = _parse(pod.annotations[ANNOTATION])
        edits += [Edit("remove", pod.annotation_path(ANNOTATION)), *_carry_over(pod, old, translate)]
        if (required := dig(old, REQUIRED_AFFINITY[1:])) is not None:
            terms = map(from_node_term, as_list(required.get("nodeSelectorTerms")))
            extra = [new for term in terms if term for new in translate(term)]
    if labelled and (selected := tuple(need for need in pod.node_selector() if need.key == LEGACY_LABEL)):
        edits.append(Edit("remove", (*pod.path, "nodeSelector", LEGACY_LABEL)))
        extra = _all_of(extra, translate(selected))
    if not extra:
        raise _UnusableError("its terms match no node")
    own = pod.node_terms() or []
    if labelled and any(need.key == LEGACY_LABEL for term in own for need in term):
        rewritten = _all_of([new for term in own if term for new in translate(term)], extra)
        path = (*pod.path, *REQUIRED_AFFINITY, "nodeSelectorTerms")
        return [*edits, Edit("set", path, [node_term(term) for term in rewritten])]
    _check_size(own or [()], extra)
    # With the label, the pod has no node to lose.
    if not labelled and (loss := Reach(pod, context).loss(extra)) and loss.final:
        raise _UnusableError(f"its terms would leave the pod no node ({loss})")
    return edits + narrow(pod, extra)


def _parse(text: Json) -> JsonMap:
    try:
        return read_affinity(as_text(text))
    except ValueError as error:
        raise _UnusableError(error) from None


def _carry_over(
    pod: GpuPod, old: JsonMap, translate: Callable[[NodeSelectorTerm], list[NodeSelectorTerm]]
) -> Iterator[Edit]:
    """The annotation's preferences, and its affinity to other pods."""
    for kind, strength in product(old, (_REQUIRED, _PREFERRED)):
        if len(carried := as_list(dig(old, (kind, strength)))) > _MOST_TERMS:
            raise _UnusableError(f"it would take more than {_MOST_TERMS} terms")
        for item in carried:
            if kind == "nodeAffinity":
                terms = translate(from_node_term(item["preference"]))
                items = [{"weight": item.get("weight", 1), "preference": node_term(term)} for term in terms]
            else:
                items = [item]
            path = ("affinity", kind, strength)
            present = as_list(dig(pod.spec, path))
            yield from (Edit("append", (*pod.path, *path), new) for new in items if new not in present)


def _translate(need: Requirement, pod: GpuPod, context: RuleContext) -> list[NodeSelectorTerm]:
    if need.key != LEGACY_LABEL:
        if not need.is_legal():
            raise _UnusableError(f"its requirement {need} is not valid")
        return [(need,)]
    if len(need.values) > MOST_NAMES or not all(LABEL_VALUE.fullmatch(label_safe(value)) for value in need.values):
        raise _UnusableError(f"no label of today's nodes can say {need}")
    identify = context.catalogue.identify
    names = tuple(
        name
        for value in need.values
        for name in sorted({m.spellings(HAND_LABEL)[0] for m in identify(value)}) or [label_safe(value)]
    )
    plan = context.builder.plan(constraint_for(pod, context, names)) if names else ()
    if not plan or need.operator not in ("In", "NotIn") or not all(n.is_legal() for term in plan for n in term):
        raise _UnusableError(f"no label of today's nodes can say {need}")
    if need.operator == "In":
        return list(plan)
    return [tuple(replace(term[0], operator="NotIn") for term in plan)]


def _all_of(*choices: list[NodeSelectorTerm]) -> list[NodeSelectorTerm]:
    """Multiply out an AND of ORs."""
    _check_size(*choices)
    return [tuple(chain(*parts)) for parts in product(*choices)]


def _check_size(*choices: list[NodeSelectorTerm]) -> None:
    """Multiplying out repeats each term, so the patch could be far larger than the pod."""
    count = 1
    for alternatives in choices:
        count *= len(alternatives)
        if count > _MOST_TERMS:
            raise _UnusableError(f"it would take more than {_MOST_TERMS} terms")
    values = sum(
        count // len(alternatives) * (len(need.values) or 1)
        for alternatives in choices
        for term in alternatives
        for need in term
    )
    if values > _MOST_VALUES:
        raise _UnusableError(f"it would take more than {_MOST_VALUES} values")

"""Old names."""

from collections.abc import Iterable

from gpuwarden.cluster.scheduling import model_choice
from gpuwarden.cluster.scheduling.model_choice import MEMORY_ANNOTATION as MEMORY_ANNOTATION
from gpuwarden.cluster.scheduling.model_choice import MODEL_ANNOTATION as MODEL_ANNOTATION
from gpuwarden.cluster.scheduling.model_choice import ModelName as ModelName
from gpuwarden.kube.selectors import NodeSelectorTerm
from gpuwarden.rules.base import RuleContext
from gpuwarden.rules.node_choice import constraint_for as constraint_for
from gpuwarden.workload.gpu_pod import GpuPod


def for_its_vendor(pod: GpuPod, context: RuleContext, names: Iterable[str]) -> tuple[str, ...]:
    return model_choice.for_its_vendor(pod, context.catalogue, names)


def pinned_values(term: NodeSelectorTerm, context: RuleContext, label: str | None) -> list[tuple[str, tuple[str, ...]]]:
    return context.builder.pinned_values(term, label)

"""RuntimeClasses and PriorityClasses."""

from typing import Any

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.json_values import as_text

RUNTIME_CLASSES = FactKind(
    group="node.k8s.io",
    versions=("v1",),
    kind="RuntimeClass",
    plural="runtimeclasses",
    namespaced=False,
    fields=("handler",),
    read=lambda obj: as_text(obj.get("handler")),
    shape=str,
)
# The fact is whether pods that name no class get this one.
PRIORITY_CLASSES = FactKind(
    group="scheduling.k8s.io",
    versions=("v1",),
    kind="PriorityClass",
    plural="priorityclasses",
    namespaced=False,
    fields=("globalDefault",),
    read=lambda obj: obj.get("globalDefault") is True,
    shape=bool,
)

KINDS: tuple[FactKind[Any], ...] = (RUNTIME_CLASSES, PRIORITY_CLASSES)

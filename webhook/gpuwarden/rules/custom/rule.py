"""A team's own rule: a CEL expression that must be true of each workload."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gpuwarden.catalogue.models import Model
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.table import CLAIMS, NAMESPACES, NODES
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.cluster.inventory.templates import INSTANCE_TYPE, listed_values, present_key
from gpuwarden.json_values import Json, JsonMap, as_map, dig
from gpuwarden.kube.container import APP
from gpuwarden.kube.objects import NAME_LABEL
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NodeSelectorTerm
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.custom.expression import CompiledExpression, ExpressionError
from gpuwarden.rules.custom.inputs import LARGEST_INT
from gpuwarden.rules.examples import Example
from gpuwarden.rules.node_choice import model_label
from gpuwarden.rules.registry import Check, Definition, Options, Rule, Workloads
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuPodSet, GpuWorkload

_FACTS_BEHIND: dict[str, FactKind[Any]] = {"models": NODES, "namespaceLabels": NAMESPACES}
# A longer message would push the note that follows it out of a refusal.
_LONGEST_BEFORE_A_NOTE = 150


def custom_rule(definition: Definition, expression: CompiledExpression) -> Rule:
    def check(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
        if definition.kinds and workload.kind not in definition.kinds:
            return
        if context.request.is_patch:
            return  # the object that it is laid over may hold all that the expression asks for
        values = {name: _value_of(name, workload, context) for name in expression.variables}
        try:
            if expression.holds(values):
                return
            note = ""
        except ExpressionError as error:
            note = f"the expression failed: {error}"
        doubt = _unknown_fact(values, context)
        note = doubt or note
        problem = f"{clip(definition.message, _LONGEST_BEFORE_A_NOTE)} ({note})" if note else definition.message
        # Where the rule weighs the total, an old offender may keep or lower it, but not raise it.
        excess = values.get("totalGpus", 0)
        yield Violation(problem, definition.remedy, (), certainty=certain_unless(bool(doubt)), excess=excess)

    return Rule(
        id=definition.id,
        summary=definition.message,
        checks=[Check(Workloads(), check)],
        reads={*CLAIMS, *(kind for name, kind in _FACTS_BEHIND.items() if name in expression.variables)},
        example=Example(bad="", good=""),
        default=definition.mode,
        definition=definition,
    )


def _value_of(name: str, workload: GpuWorkload, context: RuleContext) -> Json:
    """The value of a variable. Each is worked out when it is first used, and once for all rules."""
    if name not in context.variables:
        value = _VARIABLES[name](workload, context)
        context.variables[name] = value if context.request.from_api else _without_nulls(value)
    return context.variables[name]


def _without_nulls(value: Json) -> Json:
    """The value as the webhook would see it: the API server drops a field left empty, as in `volumes:`."""
    if type(value) is dict:
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if type(value) is list else value


def _unknown_fact(values: Mapping[str, Json], context: RuleContext) -> str:
    """Why these values may not be the true ones. Empty if they can be trusted."""
    if "namespaceLabels" in values and context.namespace_labels is None:
        return "not certain, as the namespace's labels are unknown"
    if "models" in values and not values["models"] and context.inventory.stale:
        return "not certain, as the cluster's nodes are unknown"
    return ""


def _pod_set(member: GpuPodSet) -> JsonMap:
    pod, count = member.pod, member.pod_set.count
    metadata_path, spec = pod.location.metadata_path, pod.spec
    if pod.partial:  # a custom resource may keep its containers anywhere, or have only their resources
        spec = {**spec, "containers": [each.raw for each in pod.containers if each.role is APP]}
    return {
        "metadata": {} if metadata_path is None else as_map(dig(pod.object, metadata_path)),
        "spec": spec,
        "count": 1 if count is None else min(count, LARGEST_INT),
        "gpus": _whole_gpus(member.gpus),
    }


def _whole_gpus(gpus: Amount) -> int:
    return min(math.ceil(gpus), LARGEST_INT)


def _namespace_labels(workload: GpuWorkload, context: RuleContext) -> dict[str, str]:
    return {**(context.namespace_labels or {}), NAME_LABEL: context.namespace}


def _models(workload: GpuWorkload, context: RuleContext) -> list[str]:
    pods = (member.pod for member in workload.gpu_members)
    return sorted({model.name for pod in pods for model in _models_of(pod, context)})


def _models_of(pod: GpuPod, context: RuleContext) -> set[Model]:
    """The models of the pools that the pod can run in. Where pools do not tell, those that it selects by name."""
    inventory, label = context.inventory, model_label(context)
    found: set[Model] = set()
    if not inventory.stale:
        fit = NodeFit(pod, inventory)
        pools = fit.landing_pools() if counts_by_allocatable(pod) else [pool for pool, _ in fit.selected_pools()]
        found = {model for pool in pools for model in pool.models(label)}
        if found and not any(fit.unknown_pools()):
            return found
    for term in pod.placements():
        if named := list(_models_by_label(term, label, context)):
            found |= set.intersection(*named)
    return found


def _models_by_label(term: NodeSelectorTerm, label: str | None, context: RuleContext) -> Iterator[set[Model]]:
    """The models that the term allows, in one set for each label by which it asks for any."""
    naming = {INSTANCE_TYPE, *context.builder.labels(label)}
    for key in naming.intersection(present_key(each.key) for each in term):
        values = listed_values([each for each in term if present_key(each.key) == key]) or []
        if key == INSTANCE_TYPE:
            values = [each.model for value in values for each in context.instance_types.named(value)]
        if models := {model for value in values for model in context.catalogue.identify(value, key)}:
            yield models


_VARIABLES: dict[str, Callable[[GpuWorkload, RuleContext], Json]] = {
    "object": lambda workload, context: context.original,
    "pods": lambda workload, context: [_pod_set(member) for member in workload.members],
    "totalGpus": lambda workload, context: _whole_gpus(workload.total_gpus),
    "models": _models,
    "namespaceName": lambda workload, context: context.namespace,
    "namespaceLabels": _namespace_labels,
}

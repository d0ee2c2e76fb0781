"""A custom rule: a team's CEL expression that must be true of each workload, or of each GPU pod."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.models import Model
from gpuwarden.cluster.facts.table import CLAIMS_AND_GROUPS, NAMESPACES, NODES
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE
from gpuwarden.cluster.inventory.templates import listed_values, present_key
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, dig, without_nulls
from gpuwarden.kube.container import APP, Container
from gpuwarden.kube.default_labels import with_default_labels
from gpuwarden.kube.objects import NAME_LABEL
from gpuwarden.kube.pod_containers import CONTAINER_LISTS
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NodeSelectorTerm
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.custom.expression import CompiledExpression, ExpressionError
from gpuwarden.rules.custom.inputs import LARGEST_INT
from gpuwarden.rules.examples import Example
from gpuwarden.rules.node_choice import model_label
from gpuwarden.rules.registry import GPU_OR_CLAIM_PODS, Check, Definition, Options, Rule, Workloads
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import clip
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuPodSet, GpuWorkload

_LABELS_UNKNOWN = "the namespace's labels are unknown"
EXPRESSION_FAILED = "the expression failed"  # what follows may quote the object, so the log leaves it out
# A longer message would push the note that follows it out of a refusal.
_LONGEST_BEFORE_A_NOTE = 150
# Each container that is tried alone costs an evaluation. A pod with more than this gets one violation for them all.
_MOST_CONTAINERS_TRIED = 16


def custom_rule(definition: Definition, expression: CompiledExpression) -> Rule:
    judge = _Judge(definition, expression)
    of_pods = definition.subject == "pod"
    return Rule(
        id=definition.id,
        summary=definition.message,
        checks=[Check(GPU_OR_CLAIM_PODS, judge.pod) if of_pods else Check(Workloads(), judge.workload)],
        reads={*CLAIMS_AND_GROUPS, NAMESPACES, *([NODES] if "models" in expression.variables else [])},
        example=Example(bad="", good=""),
        default=definition.mode,
        asks_for=expression.texts,
        definition=definition,
    )


class _Failure(Struct, frozen=True):
    """An expression did not hold."""

    error: str = ""  # why it gave no answer; empty if it was simply false


class _Judge(Struct, frozen=True):
    """The checks of one rule. Neither judges a patch, whose base may hold all that the expression asks for."""

    definition: Definition
    expression: CompiledExpression

    def workload(self, workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
        kinds = self.definition.kinds
        if context.request.is_patch or (kinds and workload.kind not in kinds):
            return
        values = self._values(workload, context)
        if failure := self._failure(values):
            # Where the rule weighs the total, an old offender may keep or lower it, but not raise it.
            yield replace(self._violation(failure.error, values, context), excess=values.get("totalGpus", 0))
        else:
            yield from _unchecked(values, context, ())

    def pod(self, pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
        if context.request.is_patch or not context.uses_gpus(pod):
            return
        values = self._values(context.alone(pod), context)
        if not (failure := self._failure(values)):
            yield from _unchecked(values, context, pod.path)
            return
        culprits = [] if pod.partial or "pod" not in values else self._culprits(pod, values)
        for container, key in culprits or [(None, "pod")]:
            violation = self._violation(failure.error or str(container or ""), values, context)
            yield replace(violation, path=container.path if container else pod.path, container=container, key=key)

    def _culprits(self, pod: GpuPod, values: JsonMap) -> list[tuple[Container | None, str]]:
        """The containers that break the rule by themselves, each with a digest of what the rule reads of it.

        Each is a breach of its own, so a pod that has one cannot gain another. There are none to name if the rule is
        broken even without containers.
        """
        if self._failure(_with_only(values, None)):
            return []
        if len(pod.containers) > _MOST_CONTAINERS_TRIED:
            return [(None, self._containers_digest(values))]
        trials = ((each, _with_only(values, each)) for each in pod.containers)
        return [(each, self._containers_digest(trial)) for each, trial in trials if self._failure(trial)]

    def _containers_digest(self, values: JsonMap) -> str:
        spec = as_map(dig(self.expression.part_read(values), ("pod", "spec")))
        text = json.dumps([spec.get(key) or [] for key, _ in CONTAINER_LISTS], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()

    def _values(self, workload: GpuWorkload, context: RuleContext) -> JsonMap:
        values = {name: _value_of(name, workload, context) for name in self.expression.variables}
        if "models" in values:
            values["models"] = self.expression.model_spellings.names(values["models"], context.catalogue)
        return values

    def _failure(self, values: JsonMap) -> _Failure | None:
        try:
            return None if self.expression.holds(values) else _Failure()
        except ExpressionError as error:
            return _Failure(f"{EXPRESSION_FAILED}: {error}")

    def _violation(self, note: str, values: JsonMap, context: RuleContext) -> Violation:
        message, doubt = self.definition.message, _unknown_fact(values, context)
        if self.expression.texts.intersection(context.labels_awaited):
            doubt = _LABELS_UNKNOWN
        note = f"not certain, as {doubt}" if doubt else note
        problem = f"{clip(message, _LONGEST_BEFORE_A_NOTE)} ({note})" if note else message
        return Violation(problem, self.definition.remedy, (), certainty=certain_unless(bool(doubt)))


def _with_only(values: JsonMap, container: Container | None) -> JsonMap:
    """The values, had the pod only this container, or none."""
    written = values["pod"]["spec"]
    spec = written | {key: [] for key, _ in CONTAINER_LISTS if key in written}
    if container:
        key, at = container.path[-2:]
        spec[key] = [written[key][at]]
    return values | {"pod": values["pod"] | {"spec": spec}}


def _unchecked(values: JsonMap, context: RuleContext, path: KeyPath) -> Iterator[Violation]:
    """A warning, if the expression held for values that may not be the true ones."""
    if doubt := _unknown_fact(values, context):
        yield Violation(f"this rule could not be checked, as {doubt}", "", path, certainty=Certainty.POSSIBLE)


def _value_of(name: str, workload: GpuWorkload, context: RuleContext) -> Json:
    """The value of a variable. Each is worked out when it is first used, and once for all rules."""
    if name not in context.variables:
        value = _VARIABLES[name](workload, context)
        context.variables[name] = value if context.request.from_api else without_nulls(value)
    return context.variables[name]


def _unknown_fact(values: Mapping[str, Json], context: RuleContext) -> str:
    """Why these values may not be the true ones. Empty if they can be trusted."""
    if "namespaceLabels" in values and context.namespace_labels is None:
        return _LABELS_UNKNOWN
    if "models" in values and not values["models"] and context.inventory.stale:
        return "the cluster's nodes are unknown"
    return ""


def _pod_set(member: GpuPodSet) -> JsonMap:
    count = member.pod_set.count
    return _pod(member) | {"count": 1 if count is None else min(count, LARGEST_INT)}


def _pod(member: GpuPodSet) -> JsonMap:
    pod = member.pod
    metadata_path, spec = pod.location.metadata_path, pod.spec
    if pod.partial:  # a custom resource may keep its containers anywhere, or have only their resources
        spec = {**spec, "containers": [each.raw for each in pod.containers if each.role is APP]}
    return {
        "metadata": {} if metadata_path is None else as_map(dig(pod.object, metadata_path)),
        "spec": spec,
        "gpus": _whole_gpus(member.gpus),
    }


def _whole_gpus(gpus: Amount) -> int:
    return min(math.ceil(gpus), LARGEST_INT)


def _namespace_labels(workload: GpuWorkload, context: RuleContext) -> dict[str, str]:
    return {**(context.namespace_labels or {}), NAME_LABEL: context.namespace}


def _models(workload: GpuWorkload, context: RuleContext) -> set[Model]:
    pods = (member.pod for member in workload.gpu_members)
    return {model for pod in pods for model in _models_of(pod, context)}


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
    "object": lambda workload, context: with_default_labels(context.original),
    "pod": lambda workload, context: _pod(workload.members[0]),
    "pods": lambda workload, context: [_pod_set(member) for member in workload.members],
    "totalGpus": lambda workload, context: _whole_gpus(workload.total_gpus),
    "models": _models,
    "namespaceName": lambda workload, context: context.namespace,
    "namespaceLabels": _namespace_labels,
}

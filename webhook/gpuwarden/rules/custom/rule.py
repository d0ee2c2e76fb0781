"""A team's own rule: a CEL expression that must be true of each workload. Importing this module loads CEL."""

from collections.abc import Iterator
from typing import Any

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.table import CLAIMS, NAMESPACES, NODES
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.custom.expression import Expression, ExpressionError
from gpuwarden.rules.custom.variables import unknown_fact, value_of
from gpuwarden.rules.examples import Example
from gpuwarden.rules.registry import Check, Definition, Options, Rule
from gpuwarden.rules.request import Origin
from gpuwarden.rules.subjects import Workloads
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip
from gpuwarden.workload.gpu_workload import GpuWorkload

_FACTS_BEHIND: dict[str, FactKind[Any]] = {"models": NODES, "namespaceLabels": NAMESPACES}
# A longer message would push the note that follows it out of a refusal.
_LONGEST_BEFORE_A_NOTE = 150


def custom_rule(definition: Definition, expression: Expression) -> Rule:
    def check(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
        if definition.kinds and workload.kind not in definition.kinds:
            return
        if context.request.origin is Origin.PATCH_FILE:
            return  # the object that it is laid over may hold all that the expression asks for
        values = {name: value_of(name, workload, context) for name in expression.variables}
        try:
            if expression.holds(values):
                return
            note = ""
        except ExpressionError as error:
            note = f"the expression failed: {error}"
        doubt = unknown_fact(values, context)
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

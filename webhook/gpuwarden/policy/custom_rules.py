"""Reads the custom rules of policies, and checks what can be checked only once every file has been read."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gpuwarden.documents.typed import Converter
from gpuwarden.json_values import MISSING, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.files import CustomRuleSpec, PolicyFile
from gpuwarden.policy.layer import on_one_line
from gpuwarden.policy.named_kinds import NamedKinds
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import Definition, Rule
from gpuwarden.wording import near_miss, quote, unknown

if TYPE_CHECKING:
    from gpuwarden.rules.custom.expression import CompiledExpression

_CUSTOM_RULES = ("spec", "customRules")


class CustomRuleReader:
    def __init__(self) -> None:
        self._places: dict[str, str] = {}  # of faulty rules too, so that naming one is no second error
        self._rules_named: list[tuple[Converter, KeyPath, str]] = []
        self._expressions: list[tuple[Converter, KeyPath, CompiledExpression]] = []

    def read(self, converter: Converter, file: PolicyFile, kinds: NamedKinds) -> Iterator[Rule]:
        """The file's custom rules. A `file` with errors is MISSING: it gives none, but its expressions are checked."""
        specs = file.spec.custom_rules if file is not MISSING and file.spec else ()
        for at, raw in enumerate(map(as_map, as_list(dig(converter.document.value, _CUSTOM_RULES)))):
            path = (*_CUSTOM_RULES, at)
            place = self._define(converter, (*path, "id"), as_text(raw.get("id")))
            text = specs[at].expression if specs else as_text(raw.get("expression"))
            expression = _compile(converter, (*path, "expression"), text) if text or specs else None
            if not (specs and expression):
                continue
            from gpuwarden.rules.custom.rule import custom_rule

            spec = specs[at]
            for key, problem in _at_odds_with_subject(spec, expression):
                converter.fail((*path, key), problem)
            self._expressions.append((converter, (*path, "expression"), expression))
            kinds.add(converter, (*path, "kinds"), spec.kinds, may_lack_row=True)  # pods are found in any kind
            message, remedy, own_help = map(on_one_line, (spec.message, spec.remedy, spec.help))
            definition = Definition(
                spec.id, text, message, remedy, own_help, spec.kinds, spec.mode, file.metadata.name, place, spec.subject
            )
            yield custom_rule(definition, expression)

    def _define(self, converter: Converter, path: KeyPath, rule_id: str) -> str:
        found = converter.document.problem(path, "")
        place = f"{found.file}:{found.line}"
        if not rule_id.isprintable():
            converter.fail(path, f"{quote(rule_id)} has a line break or a control character; write it on one line")
        elif rule_id in self._places:
            converter.fail(path, f"{quote(rule_id)} is also defined at {self._places[rule_id]}; rename one")
        elif rule_id:
            self._places[rule_id] = place
        return place

    def must_be_defined(self, converter: Converter, path: KeyPath, rule_id: str) -> None:
        """Notes a custom rule that some file, even a later one, must define."""
        self._rules_named.append((converter, path, rule_id))

    def check_names(self) -> None:
        for converter, path, rule_id in self._rules_named:
            if rule_id not in self._places:
                converter.fail(path, undefined(rule_id, list(self._places)))

    def check_models(self, policy: Policy) -> None:
        """Refuses each GPU model that a rule names and would never meet."""
        for converter, path, expression in self._expressions:
            for problem in expression.model_spellings.problems(policy.catalogue):
                converter.fail(path, problem)


def undefined(rule_id: str, defined: Sequence[str]) -> str:
    if near_miss(rule_id, [*defined, *RULES]):
        return unknown("rule", rule_id, [*defined, *RULES])
    return f"unknown rule {quote(rule_id)}; none of the policies given defines it under customRules"


def _at_odds_with_subject(spec: CustomRuleSpec, expression: "CompiledExpression") -> Iterator[tuple[str, str]]:
    """Each key of the rule that makes no sense for its subject, and why."""
    used = expression.variables
    if spec.subject == "workload":
        if "pod" in used:
            yield "expression", "a rule about a workload has no `pod`; add `subject: pod`, or use `pods`"
        return
    if spec.kinds:
        yield "kinds", "a rule with `subject: pod` judges every GPU pod, whatever kind makes it; drop one of the two"
    for name, instead in (("pods", "pod"), ("totalGpus", "pod.gpus")):
        if name in used:
            yield "expression", f"a rule with `subject: pod` sees one pod, so it has no `{name}`; use `{instead}`"
    if "object" in used and not expression.reads_field("object", "kind"):
        problem = "with `subject: pod`, `object` is first the workload and then each of its Pods"
        yield "expression", f"{problem}; use `pod`, or test `object.kind`"


def _compile(converter: Converter, path: KeyPath, text: str) -> "CompiledExpression | None":
    from gpuwarden.rules.custom.expression import ExpressionError, compile_expression

    try:
        return compile_expression(text)
    except ExpressionError as error:
        converter.fail(path, str(error))
        return None

"""Turns what a rule found into a finding: what is done about it, and which policy is its cause."""

from itertools import islice

from msgspec.structs import replace

from gpuwarden.engine.updates import stable_key
from gpuwarden.engine.verdict import Action, Finding
from gpuwarden.json_values import JsonMap, KeyPath
from gpuwarden.kube.parts import Block
from gpuwarden.limits import MAX_FINDINGS
from gpuwarden.policy.settings import Scope
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.registry import CheckFunction, Setter, Setting
from gpuwarden.rules.violation import Applies, Certainty, Violation
from gpuwarden.wording import clip, printable, quote
from gpuwarden.work import OutOfSteps
from gpuwarden.workload.launch.operated_pods import OperatedPod

_LONGEST_MESSAGE = 2000
_NOBODY = Setter("", "", {})
_MOST_RETRIES = 4  # times that `blame` runs a check again, each with one policy fewer


def action_of(setting: Setting, violation: Violation, scope: Scope) -> Action:
    """What becomes of a violation that is not fixed."""
    if setting.mode == "audit" or violation.for_platform:
        return "audit"
    if violation.certainty is Certainty.POSSIBLE or setting.rule.id in scope.settings.in_doubt:
        return "warn"
    return "warn" if setting.mode == "warn" and violation.certainty is not Certainty.FATAL else "deny"


def finding_in_part(
    setting: Setting, setter: Setter, violation: Violation, scope: Scope, obj: JsonMap, block: Block
) -> Finding:
    """The finding for a violation in a part of a pod, such as Helm values, which may lie inside a string."""
    part, rule_id = block.part, setting.rule.id
    inner = violation.path[len(part.path) :]
    place, within = (part.path, inner) if part.is_text else (violation.path, ())
    key = stable_key(rule_id, Violation("", "", part.path), obj, None)
    key += stable_key(rule_id, Violation("", "", inner), part.value, None)
    return replace(
        finding_of(setting, setter, violation, action_of(setting, violation, scope), scope, place, key), within=within
    )


def finding_of(
    setting: Setting, setter: Setter, violation: Violation, action: Action, scope: Scope, place: KeyPath, key: str
) -> Finding:
    """The finding for a violation. In a trial its action is the trial's, and `would` keeps the real one."""
    would, help_text = None, setting.help or setter.help
    if (trial := scope.settings.enforcement) != "enforce" and action != "audit":
        would, action = None if action == "warn" else action, trial
    return Finding(
        setting.rule.id,
        action,
        printable(clip(violation.problem, _LONGEST_MESSAGE)),
        printable(clip(violation.remedy, _LONGEST_MESSAGE)),
        place,
        would,
        violation.excess,
        violation.certainty,
        key,
        violation.fix.edits if violation.fix else (),
        at=violation.at,
        policy=setter.policy and printable(clip(setter.policy)),
        help=help_text and printable(clip(help_text, _LONGEST_MESSAGE)),
        definition=setting.rule.definition,
        quiet=setting.quiet,
        fixes_workload=bool(violation.fix and violation.fix.applies is Applies.TO_WORKLOAD),
        for_platform=violation.for_platform,
    )


def blame(
    violations: list[Violation], setting: Setting, check: CheckFunction, subject: object, context: RuleContext
) -> list[tuple[Violation, Setter]]:
    """Pairs each violation with its cause: the highest policy without whose options it would not be found."""
    if not setting.setters or setting.mode == "warn":  # then only a fatal fault refuses, whatever the policy
        return [(each, _NOBODY) for each in violations]
    highest, *lower = reversed(setting.setters[-1 - _MOST_RETRIES :])
    causes = [highest] * len(violations)
    unsettled = list(range(len(violations)))
    for setter in lower if setting.mode == "deny" else ():
        found = _found_under(setter, check, subject, context)
        unsettled = [at for at in unsettled if (violations[at].problem, violations[at].path) in found]
        if not unsettled:
            break
        for at in unsettled:
            causes[at] = setter
    return list(zip(violations, causes, strict=True))


def _found_under(
    setter: Setter, check: CheckFunction, subject: object, context: RuleContext
) -> set[tuple[str, KeyPath]]:
    """What the check finds with only the options given by this policy and those beneath it."""
    try:
        options = context.rule.options(**setter.options)
        found = islice(check(subject, options, context.supposing(options)), MAX_FINDINGS)
        return {(each.problem, each.path) for each in found}
    except (Exception, OutOfSteps):  # the rule may not run without an option that a higher policy gives
        return set()


def in_written_object(violation: Violation, pod: OperatedPod) -> Violation:
    """A violation in the pod that an operator will make, pointing at the place that the author can edit."""
    path = pod.written_at(violation.path, violation.container)
    name, field = pod.runtime or ("", ())
    if not name or path[: len(field)] != field:
        return replace(violation, path=path)
    note = f"(this comes from the runtime {quote(name)})"
    return replace(violation, path=field, at=None, remedy=f"{violation.remedy} {note}".strip())

"""Finds the policy that causes a refusal, where several gave options to one rule."""

from itertools import islice

from gpuwarden.json_values import KeyPath
from gpuwarden.limits import MAX_FINDINGS
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.registry import CheckFunction, Setter, Setting
from gpuwarden.rules.violation import Violation

_NOBODY = Setter("", "", {})
_MOST_RETRIES = 4


def blame(
    violations: list[Violation], setting: Setting, check: CheckFunction, subject: object, context: RuleContext
) -> list[tuple[Violation, Setter]]:
    """Each with the highest policy without whose options the rule would not have found it."""
    if not setting.setters or setting.mode == "warn":  # what is refused even so, no policy asked for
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
    try:
        options = context.rule.options(**setter.options)
        found = islice(check(subject, options, context.supposing(options)), MAX_FINDINGS)
        return {(each.problem, each.path) for each in found}
    except Exception:  # the rule cannot run without an option that a higher policy gives
        return set()

"""What becomes of one object when one policy replaces another."""

import json
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from gpuwarden.documents.source import Source
from gpuwarden.engine.verdict import Action, Finding, Verdict
from gpuwarden.json_values import JsonMap
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.files import API_VERSION
from gpuwarden.policy.loading import compile_policy
from gpuwarden.rules import NEVER_RUNS, RULE_OF_CEILING, RULES
from gpuwarden.rules.violation import Certainty

Outcome = Literal["refused", "unschedulable", "changed", "warned", "allowed"]
OUTCOMES: tuple[Outcome, ...] = ("refused", "unschedulable", "changed", "warned", "allowed")  # worst first
# Judges an object by a policy, in circumstances that the caller knows: its namespace, its origin and the cluster.
Judge = Callable[[JsonMap, Policy], Verdict]

# What these find leaves room for some of a workload's pods, but never for all that it needs.
_NEVER_IN_FULL = frozenset(RULE_OF_CEILING.values()) - NEVER_RUNS


class Change(Struct, frozen=True):
    """One way in which the new policy treats an object differently."""

    outcome: Outcome
    rule: str
    message: str


class Compared(Struct, frozen=True):
    changes: list[Change]
    was_patched: bool  # by the old policy


class Comparison:
    """Judges objects by an old and a new policy, and tells what differs."""

    def __init__(self, old: Policy, new: Policy) -> None:
        self.old, self.new = old, new
        self._new_obstacles = self._old_obstacles = _finder_of_obstacles(new, new)
        # If the old policy declared no pools, the new ones describe nodes that were there all along, and hold for both.
        if old.declared_pools and old.declared_pools != new.declared_pools:
            self._old_obstacles = _finder_of_obstacles(new, old)

    @property
    def policies(self) -> tuple[Policy, ...]:
        """The policies that objects are judged by, so that the caller can load the facts that they read."""
        return self.old, self.new, self._new_obstacles

    def compare(self, obj: JsonMap, judge: Judge) -> Compared:
        before, after = judge(obj, self.old), judge(obj, self.new)
        return Compared(list(dict.fromkeys(self._changes(before, after, judge))), bool(before.steps))

    def _changes(self, before: Verdict, after: Verdict, judge: Judge) -> Iterator[Change]:
        denials = _by_key(before, "deny")
        if not after.allowed:
            new = (each for key, each in _by_key(after, "deny").items() if key not in denials)
            yield from (Change("refused", each.rule, each.message) for each in new)
        elif denials:
            yield from _no_longer_refused(before, after)
            yield from _new_warnings(before, after)
        elif obstacles := self._obstacles(before, after, judge):
            rules = ", ".join(dict.fromkeys(each.rule for each in _changed_fixes(before, after)))
            cause = f"the patch from {rules} changes, and then " if rules else ""
            yield from (Change("unschedulable", each.rule, cause + each.message) for each in obstacles)
        else:
            yield from _changed_fixes(before, after)
            yield from _new_warnings(before, after)

    def _obstacles(self, before: Verdict, after: Verdict, judge: Judge) -> list[Finding]:
        """Why the object can never run as the new policy admits it, if it could as the old one did."""
        if self._old_obstacles is self._new_obstacles and before.object == after.object:
            return []
        if not (found := list(filter(_is_obstacle, judge(after.object, self._new_obstacles).findings))):
            return []
        earlier = list(filter(_is_obstacle, judge(before.object, self._old_obstacles).findings))
        if any(each.rule in NEVER_RUNS and each.certainty is not Certainty.POSSIBLE for each in earlier):
            return []
        known = set(map(_key, earlier))
        return [each for each in found if _key(each) not in known]


def _finder_of_obstacles(policy: Policy, pools_of: Policy) -> Policy:
    """A policy that fixes nothing and says what keeps pods from running, whatever the real one has switched off."""
    rules = {rule_id: "warn" if rule_id in NEVER_RUNS | _NEVER_IN_FULL else "off" for rule_id in RULES}
    file = {"apiVersion": API_VERSION, "kind": "GPUPolicy", "metadata": {"name": "obstacles"}, "spec": {"rules": rules}}
    layers = compile_policy([Source("obstacles.json", json.dumps(file))]).layers
    return Policy([*policy.without_rules().layers, *layers], pools_of.declared_pools, pools_of.seen_pools)


def _is_obstacle(finding: Finding) -> bool:
    if finding.rule in _NEVER_IN_FULL:
        return finding.certainty is not Certainty.POSSIBLE
    return finding.rule in NEVER_RUNS and bool(finding.key)  # a rule that crashed leaves a finding without one


def _key(finding: Finding) -> tuple[str, str]:
    return finding.rule, finding.key


def _by_key(verdict: Verdict, action: Action) -> dict[tuple[str, str], Finding]:
    return {_key(each): each for each in verdict.findings if each.action == action}


def _no_longer_refused(before: Verdict, after: Verdict) -> Iterator[Change]:
    fixes, warnings = _by_key(after, "fix"), _by_key(after, "warn")
    for key, finding in _by_key(before, "deny").items():
        now = "now fixed" if key in fixes else "now only a warning" if key in warnings else "no longer refused"
        yield Change("allowed", finding.rule, f"{now}: {finding.problem}")


def _changed_fixes(before: Verdict, after: Verdict) -> Iterator[Change]:
    if before.object == after.object:
        return
    old, new = ([each for each in verdict.findings if each.action == "fix"] for verdict in (before, after))
    old_edits = {(_key(each), repr(list(each.edits))) for each in old}
    old_keys, new_keys = set(map(_key, old)), set(map(_key, new))
    for finding in new:
        if (_key(finding), repr(list(finding.edits))) not in old_edits:
            how = " differently" * (_key(finding) in old_keys) + ", quietly" * finding.is_quiet_fix
            yield Change("changed", finding.rule, f"now fixed{how}: {finding.message}")
    for finding in old:
        if _key(finding) not in new_keys:
            yield Change("changed", finding.rule, f"no longer fixed: {finding.problem}")


def _new_warnings(before: Verdict, after: Verdict) -> Iterator[Change]:
    """The warnings that the new policy adds or turns into a trial, and fixes that it stops keeping quiet.

    A refusal that became a warning is left out.
    """
    denials, warnings = _by_key(before, "deny"), _by_key(before, "warn")
    for key, finding in _by_key(after, "warn").items():
        if key not in denials and (key not in warnings or finding.would not in (None, warnings[key].would)):
            yield Change("warned", finding.rule, finding.message + finding.trial_note)
    quiet = {_key(each) for each in before.findings if each.is_quiet_fix}
    for key, finding in _by_key(after, "fix").items():
        if key in quiet and not finding.is_quiet_fix:
            yield Change("warned", finding.rule, f"its author is now told of the fix: {finding.message}")

"""Sorts an audit's verdicts: what counts against each workload, and what is no fault of its team."""

from collections import Counter, defaultdict

from gpuwarden.audit.applied_fixes import AppliedFixes
from gpuwarden.engine import ACTIONS, Finding, Verdict
from gpuwarden.engine.verdict import Exempted
from gpuwarden.kube.objects import ObjectReference
from gpuwarden.report.audit_teams import PlatformFinding, by_namespace
from gpuwarden.report.results import Entry, Result


class Findings:
    """An audit's findings, each under its topmost workload, so that it is reported once and not for each pod."""

    def __init__(self) -> None:
        self._of: dict[ObjectReference, list[Finding]] = {}
        self._for_platform: defaultdict[tuple[str, str], set[ObjectReference]] = defaultdict(set)
        self.exempted: defaultdict[Exempted, set[ObjectReference]] = defaultdict(set)
        self.already_fixed: dict[str, list[ObjectReference]] = {}  # by rule

    def add(self, subject: ObjectReference, verdict: Verdict) -> list[Finding]:
        """Files a verdict, and returns the findings that are new to the subject, since pods repeat their workload's."""
        so_far = self._of.setdefault(subject, [])
        for each in verdict.exempted:
            self.exempted[each].add(subject)
        if not verdict.findings:
            return []
        spoken = {(finding.rule, finding.action, finding.is_quiet_fix) for finding in so_far}
        # An annotation on the workload silences what its pods, which lack it, would repeat.
        spoken |= {(finding.rule, "warn", False) for finding in so_far if finding.silenced}
        new = []
        for finding in verdict.findings:
            if finding.for_platform:
                self._for_platform[finding.rule, finding.message].add(subject)
            elif (finding.rule, finding.action, finding.is_quiet_fix) not in spoken:
                new.append(finding)
        so_far += new
        return new

    def set_aside(self, applied: AppliedFixes) -> None:
        """Moves the fixes that pods have already from their workloads' findings to `already_fixed`."""
        by_rule: defaultdict[str, set[ObjectReference]] = defaultdict(set)
        for subject, findings in self._of.items():
            if findings and (done := {id(fix): fix for fix in applied.of(subject)}):
                findings[:] = [each for each in findings if id(each) not in done]
                for fix in done.values():
                    by_rule[fix.rule].add(subject)
        self.already_fixed = {rule: by_namespace(subjects) for rule, subjects in sorted(by_rule.items())}

    def result(self) -> Result:
        """The counts, and the findings. Those of one workload stand together, and its worst one decides where."""
        result = Result("cluster")
        for findings in self._of.values():
            result.summary.count(findings)
        found = {subject: sorted(findings, key=_rank) for subject, findings in self._of.items() if findings}
        subjects = sorted(found, key=lambda each: (_rank(found[each][0]), each.namespace, each.name))
        result.entries = [Entry(finding, subject) for subject in subjects for finding in found[subject]]
        return result

    def passed(self) -> dict[str, int]:
        """For each namespace in which anything was judged, the objects that drew no finding but a quiet fix."""
        passed: Counter[str] = Counter()
        for subject, findings in self._of.items():
            passed[subject.namespace] += all(each.is_quiet_fix for each in findings)
        return dict(passed)

    def for_platform(self) -> list[PlatformFinding]:
        """The findings that only the platform team can mend. Those that touch the most workloads come first."""
        found = [PlatformFinding(*key, by_namespace(subjects)) for key, subjects in self._for_platform.items()]
        return sorted(found, key=lambda each: (-len(each.workloads), each.rule, each.message))


def _rank(finding: Finding) -> tuple[bool, int]:
    return finding.is_quiet_fix, ACTIONS.index(finding.action)

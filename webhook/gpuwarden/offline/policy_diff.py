"""The part of `policy diff` that reads files: the two policies, and the manifests to compare them over."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.engine import Verdict
from gpuwarden.engine.policy_diff import Comparison
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.manifests import Manifest
from gpuwarden.offline.checking import Checker, unreadable
from gpuwarden.offline.project import refuse_projects
from gpuwarden.offline.targets import Target
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.loading import load_policy
from gpuwarden.report.policy_diff import ObjectChange, PolicyDiff


def load_comparison(old: Sequence[str], new: Sequence[str], defaults: Policy) -> Comparison:
    """Load both policies. Their nodes come from `defaults`: the list may be a pipe, so it is read only once."""
    refuse_projects([*old, *new])
    sides = []
    problems: list[Problem] = []
    for paths in (old, new):
        try:
            policy = load_policy(*(path for path in paths if path != os.devnull))
            sides.append(Policy(policy.layers, policy.declared_pools, defaults.seen_pools))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return Comparison(*sides)


class ManifestDiff:
    def __init__(self, comparison: Comparison, checker: Checker, targets: Sequence[Target]) -> None:
        """`checker` gives the namespace and the cluster. Its policy is replaced by each of those compared."""
        self._comparison = comparison
        learnt: set[FactKind[Any]] = set()
        for policy in comparison.policies:
            if not policy.facts_read <= learnt:
                checker = replace(checker, policy=policy)
                checker.learn(targets)
                learnt |= policy.facts_read
        self._checker = checker

    def run(self, targets: Iterable[Target]) -> PolicyDiff:
        diff = PolicyDiff()
        for target in targets:
            try:
                for found in self._checker.read(target.read(), named=target.named):
                    if isinstance(found, Problem):
                        diff.errors.append(found)
                    elif isinstance(found, Manifest):
                        diff.objects += 1
                        diff.changes += self._changes(found, target)
            except InputError as error:
                diff.errors += unreadable(target, error).errors
        return diff

    def _changes(self, manifest: Manifest, target: Target) -> list[ObjectChange]:
        def judge(obj: JsonMap, policy: Policy) -> Verdict:
            checker = replace(self._checker, policy=policy)
            return checker.judge(replace(manifest, value=obj), found_in_folder=not target.named)

        subject = self._checker.reference_to(manifest)
        compared = self._comparison.compare(manifest.value, judge)
        return [ObjectChange(subject, each, target.name) for each in compared.changes]

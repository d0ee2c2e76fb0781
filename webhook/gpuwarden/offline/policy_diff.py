"""Compares two policies over manifests."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.engine import Verdict
from gpuwarden.engine.comparison import Comparison
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.identity import ObjectReference, name_of, namespace_of
from gpuwarden.offline.checking import Checker, unreadable
from gpuwarden.offline.manifests import Manifest, read_manifests
from gpuwarden.offline.targets import Target
from gpuwarden.policy.compiled import Policy
from gpuwarden.report.policy_diff import Change, PolicyDiff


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
                for found in self._read(target):
                    if isinstance(found, Problem):
                        diff.errors.append(found)
                    else:
                        diff.objects += 1
                        diff.changes += self._changes(found, target)
            except InputError as error:
                diff.errors += unreadable(target, error).errors
        return diff

    def _read(self, target: Target) -> Iterator[Manifest | Problem]:
        source = target.read()
        found = read_manifests(source, named=True) if target.named else self._checker.sort(source)
        return (each for each in found if isinstance(each, Manifest | Problem))

    def _changes(self, manifest: Manifest, target: Target) -> list[Change]:
        def judge(obj: JsonMap, policy: Policy) -> Verdict:
            checker = replace(self._checker, policy=policy)
            return checker.judge(replace(manifest, value=obj), found_in_folder=not target.named)

        obj = manifest.value
        subject = ObjectReference(
            obj["apiVersion"], obj["kind"], namespace_of(obj) or self._checker.namespace, name_of(obj)
        )
        return [Change(subject, each, target.name) for each in self._comparison.compare(obj, judge).differences]

"""Judges files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import groupby

from msgspec import Struct, field

from gpuwarden.cluster.facts.kind import LearntFrom
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, ClusterSnapshot
from gpuwarden.documents.outline import Node, find
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document
from gpuwarden.documents.sorting import NO_OBJECT, Skipped, why_not_a_manifest
from gpuwarden.documents.source import Source
from gpuwarden.engine import Origin, Phase, Request, Verdict, evaluate
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.identity import ObjectReference, name_of, namespace_of
from gpuwarden.offline.command_lines import is_in_command_line, place_in_command_line
from gpuwarden.offline.embedded import node_within
from gpuwarden.offline.first_pass import objects_of_kinds
from gpuwarden.offline.kustomize import Patches
from gpuwarden.offline.manifests import Manifest, read_manifests, sort_manifests
from gpuwarden.offline.targets import Target
from gpuwarden.policy.compiled import Policy
from gpuwarden.report.results import Entry, Place, Result

_EXCERPT_WIDTH = 100

Judged = tuple[Manifest, Verdict]


class Checker(Struct):
    policy: Policy
    namespace: str = "default"
    namespace_labels: Mapping[str, str] | None = None
    today: date = field(default_factory=lambda: datetime.now(UTC).date())
    cluster: ClusterSnapshot = NO_CLUSTER
    _patches: Patches = field(default_factory=Patches)

    def learn(self, targets: Iterable[Target]) -> None:
        """A first pass, for the objects among the inputs that other objects' verdicts depend on."""
        kinds = {kind for kind in self.policy.facts_read if LearntFrom.MANIFESTS in kind.learnt_from}
        if kinds:
            found = objects_of_kinds(targets, kinds)
            self.cluster = self.cluster.with_objects(found, listed=False, namespace=self.namespace)

    def judge(self, manifest: Manifest, phase: Phase = Phase.MUTATE, *, found_in_folder: bool = False) -> Verdict:
        request = Request(
            namespace_of(manifest.value) or self.namespace,
            self.today,
            phase,
            Origin.PATCH_FILE if manifest.document.source.name in self._patches else Origin.FILE,
            namespace_labels=self.namespace_labels,
            duplicate_keys=manifest.shadowed,
            in_folder=found_in_folder,
        )
        return evaluate(manifest.value, request, self.policy, self.cluster)

    def check(self, target: Target) -> Result:
        try:
            return self.check_source(target.read(), named=target.named)
        except InputError as error:
            return unreadable(target, error)

    def check_source(self, source: Source, *, named: bool) -> Result:
        result = Result(source.name)
        result.summary.files = 1
        for _, group in groupby(self._judged(source, result, named=named), key=lambda each: id(each[0].document)):
            result.entries += self._locate(list(group))
        if not (result.summary.objects or result.errors or result.skip_reason):
            result.skip(NO_OBJECT)
        elif result.summary.objects and result.skip_reason:
            result.skip(f"{result.skip_reason}; its plain documents were judged")
        return result

    def sort(self, source: Source) -> Iterator[Manifest | Problem | Skipped]:
        return sort_manifests(source, is_patch=source.name in self._patches)

    def _judged(self, source: Source, result: Result, *, named: bool) -> Iterator[Judged]:
        for found in read_manifests(source, named=True) if named else self.sort(source):
            if isinstance(found, Skipped):
                result.skip(result.skip_reason or found.reason)
                continue
            if isinstance(found, Problem):
                result.fail(found)
                continue
            verdict = self.judge(found, found_in_folder=not named)
            result.summary.count(verdict.findings)
            if verdict.findings:
                yield found, verdict

    def _locate(self, judged: Sequence[Judged]) -> list[Entry]:
        """The findings of one document, with their places, in the order of the text."""
        document = judged[0][0].document
        found = [
            (manifest, each, (*manifest.prefix, *each.location))
            for manifest, verdict in judged
            for each in verdict.findings
        ]
        outline = document.outline(path for _, _, path in found)
        entries = []
        for manifest, finding, path in found:
            obj = manifest.value
            subject = ObjectReference(obj["apiVersion"], obj["kind"], namespace_of(obj) or self.namespace, name_of(obj))
            if finding.at or is_in_command_line(path):
                place = place_in_command_line(document, find(outline, path).node, finding.at)
            else:
                place = _place(document, outline, path, finding.within)
            entries.append(Entry(finding, subject, place))
        return sorted(entries, key=lambda entry: (entry.place.line, entry.place.column) if entry.place else ())


def unreadable(target: Target, error: InputError) -> Result:
    result = Result(target.name)
    result.summary.files = 1
    if not target.named and (reason := why_not_a_manifest(error.problems[0], target.data)):
        result.skip(reason)
    else:
        result.fail(*error.problems)
    return result


def _place(document: Document, outline: Node, path: KeyPath, within: KeyPath) -> Place:
    """From the key to the end of its value; for a map or a list, only the key or the first line."""
    source, node = document.source, node_within(document, find(outline, path).node, within)
    start = document.start + (node.key.start if node.key else node.opening)
    line, column = source.position(start)
    if node.text is not None and node.style not in ("|", ">"):
        end = document.start + node.end
    elif node.key:
        end = document.start + node.key.end
    else:
        end = start + len(source.line(line, column - 1, column + _EXCERPT_WIDTH).rstrip())
    end_line, end_column = source.position(max(end, start))
    first, stop = column - 1, column - 1 + min(end - start, _EXCERPT_WIDTH)
    excerpt = (
        source.line(line, max(first - _EXCERPT_WIDTH, 0), first),
        source.line(line, first, stop),
        source.line(line, stop, stop + _EXCERPT_WIDTH // 2),
    )
    return Place(source.name, line, column, end_line, end_column, excerpt, document.helm_source)

"""Judges the objects in files, as `gpuwarden check` does.

A first pass collects the objects that other verdicts depend on, such as quotas. The second judges each file.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, ClusterSnapshot
from gpuwarden.cluster.facts.table import fact_kind_of
from gpuwarden.dates import utc_today
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import Source
from gpuwarden.engine import Origin, Phase, Request, Verdict, evaluate
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.manifests import Manifest, is_helm_template
from gpuwarden.kube.objects import ObjectReference, name_of, namespace_of
from gpuwarden.kube.sorting import NO_OBJECT, Skipped, why_not_a_manifest
from gpuwarden.offline.kustomize import PatchFiles
from gpuwarden.offline.manifests import read_manifests, sort_manifests
from gpuwarden.offline.neighbours import Neighbours
from gpuwarden.offline.places import place_of
from gpuwarden.offline.project import Project
from gpuwarden.offline.targets import STDIN, Target
from gpuwarden.policy.compiled import Policy
from gpuwarden.regex import regex
from gpuwarden.report.results import Entry, Result, Summary

_PART_OF_A_NAME = regex(r"[\w./-]")
# Below this, starting processes costs more than it saves.
_FILES_PER_PROCESS = 150
_MOST_PROCESSES = 8

_Judged = tuple[Manifest, Verdict]


class Checker(Struct):
    """A policy, and the circumstances that files are judged in."""

    policy: Policy
    namespace: str = "default"
    namespace_labels: Mapping[str, str] | None = None
    today: date = field(default_factory=utc_today)
    cluster: ClusterSnapshot = NO_CLUSTER
    _patches: PatchFiles = field(default_factory=PatchFiles)
    _neighbours: Neighbours = field(default_factory=Neighbours)

    @classmethod
    def for_project(
        cls,
        project: Project,
        policy: Policy,
        cluster: ClusterSnapshot,
        namespace: str | None,
        labels: Mapping[str, str] | None,
    ) -> "Checker":
        """A checker with the project file's namespace and labels, unless flags give them."""
        return cls(
            policy,
            project.spec.namespace if namespace is None else namespace,
            project.spec.namespace_labels if labels is None else labels,
            cluster=cluster,
        )

    def learn(self, targets: Sequence[Target]) -> None:
        """Make the first pass: add to the cluster's facts those that rules may learn from the files themselves."""
        self._neighbours.note_kustomizations(target.name for target in targets)
        if kinds := self._kinds_to_learn():
            found = _objects_of_kinds(targets, kinds, self.policy.launchers.link_services)
            everywhere = self._neighbours.sort(found, self.namespace)
            self.cluster = self.cluster.with_objects(everywhere, listed=False, namespace=self.namespace)

    def for_render(self, namespace: str | None, objects: Iterable[JsonMap]) -> "Checker":
        """A checker for objects that are applied together. This one must not have learnt from any file."""
        namespace = namespace or self.namespace
        kinds = self._kinds_to_learn()
        known = (each for each in objects if fact_kind_of(each) in kinds)
        return replace(
            self, namespace=namespace, cluster=self.cluster.with_objects(known, listed=False, namespace=namespace)
        )

    def _kinds_to_learn(self) -> set[FactKind[Any]]:
        return {kind for kind in self.policy.facts_read if LearntFrom.MANIFESTS in kind.learnt_from}

    def judge(self, manifest: Manifest, phase: Phase = Phase.MUTATE, *, found_in_folder: bool = False) -> Verdict:
        """The verdict on one object, less the findings that every overlay which applies its file may mend."""
        request = Request(
            namespace_of(manifest.value) or self.namespace,
            self.today,
            phase,
            Origin.PATCH_FILE if manifest.document.source.name in self._patches else Origin.FILE,
            namespace_labels=self.namespace_labels,
            duplicate_keys=manifest.shadowed,
            in_folder=found_in_folder,
        )
        file = manifest.document.source.name
        cluster = self._neighbours.cluster_for(file, self.cluster, self.namespace)
        verdict = evaluate(manifest.value, request, self.policy, cluster)
        if verdict.findings and (overlays := self._neighbours.overlays_of(file)):
            verdict.findings[:] = [
                each for each in verdict.findings if not all(one.may_mend(each, manifest.value) for one in overlays)
            ]
        return verdict

    def check(self, target: Target) -> Result:
        try:
            source = target.read()
            result = self.check_source(source, named=target.named)
        except InputError as error:
            return unreadable(target, error)
        if target.data is not None and not result.summary.objects and _holds_nothing(source, named=target.named):
            # An empty pipe is an error whatever the flags, since that is what a failed `helm template` leaves.
            result = Result(target.name, summary=Summary(files=1))
            result.fail(Problem(target.name, None, f"{NO_OBJECT}; did the command that writes it fail?"))
        return result

    def check_source(self, source: Source, *, named: bool) -> Result:
        result = Result(source.name)
        result.summary.files = 1
        for _, group in groupby(self._judged(source, result, named=named), key=lambda each: id(each[0].document)):
            result.entries += self._locate(list(group))
        if not (result.summary.objects or result.errors or result.skip_reason):
            result.skip(NO_OBJECT)
        elif result.summary.objects and result.skip_reason:
            result.skip(f"{result.skip_reason}; its plain documents were judged")
            result.summary.editable = 0
        return result

    def read(self, source: Source, *, named: bool) -> Iterator[Manifest | Problem | Skipped]:
        """What a file holds. If the user `named` it, whatever is no object is a problem."""
        if named:
            return read_manifests(source, strict=True)
        return sort_manifests(source, is_patch=source.name in self._patches)

    def reference_to(self, manifest: Manifest) -> ObjectReference:
        obj = manifest.value
        return ObjectReference(obj["apiVersion"], obj["kind"], namespace_of(obj) or self.namespace, name_of(obj))

    def _judged(self, source: Source, result: Result, *, named: bool) -> Iterator[_Judged]:
        """The objects that have findings. Counts every object in `result`, and notes there what was no object."""
        for found in self.read(source, named=named):
            if isinstance(found, Skipped):
                result.skip(result.skip_reason or found.reason)
                continue
            if isinstance(found, Problem):
                result.fail(found)
                continue
            verdict = self.judge(found, found_in_folder=not named)
            self._warn_of_unwritable(found, verdict, found_in_folder=not named)
            result.summary.count(verdict.findings, is_editable=source.name != STDIN and not found.document.helm_source)
            if verdict.findings:
                yield found, verdict

    def _warn_of_unwritable(self, manifest: Manifest, verdict: Verdict, *, found_in_folder: bool) -> None:
        """Turn each fix that `fix` would not write into a warning. Only a custom kind can have such a fix."""
        has_fixes = any(each.action == "fix" and not each.quiet for each in verdict.findings)
        if not has_fixes or self.policy.workloads.row_of(manifest.value).built_in:
            return
        rewritten = self.judge(manifest, Phase.REWRITE, found_in_folder=found_in_folder)
        written = {(each.rule, each.key) for each in rewritten.findings if each.action == "fix"}
        for at, each in enumerate(verdict.findings):
            if each.action == "fix" and not each.quiet and (each.rule, each.key) not in written:
                verdict.findings[at] = replace(each, action="warn", edits=())

    def _locate(self, judged: Sequence[_Judged]) -> list[Entry]:
        """The findings of one document, with their places, in the order of the text."""
        document = judged[0][0].document
        found = [
            (manifest, each, (*manifest.prefix, *each.location))
            for manifest, verdict in judged
            for each in verdict.findings
        ]
        outline = document.outline(path for _, _, path in found)
        entries = [
            Entry(finding, self.reference_to(manifest), place_of(finding, document, outline, path))
            for manifest, finding, path in found
        ]
        return sorted(entries, key=lambda entry: (entry.place.line, entry.place.column) if entry.place else ())


def unreadable(target: Target, error: InputError) -> Result:
    """The result of a file that cannot be read. It is skipped if it was found in a folder and is no manifest."""
    result = Result(target.name)
    result.summary.files = 1
    if not target.named and (reason := why_not_a_manifest(error.problems[0], target.data)):
        result.skip(reason)
    else:
        result.fail(*error.problems)
    return result


def _holds_nothing(source: Source, *, named: bool) -> bool:
    """Whether a text has no object, and no broken object, syntax error or template that would explain why."""
    if named:
        return not is_helm_template(source) and not any(read_manifests(source, strict=False))
    return not any(sort_manifests(source))


def check_all(checker: Checker, targets: Sequence[Target]) -> Iterator[Result]:
    """Each file's result, in order. Many files are judged on several cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    processes = min(cores, _MOST_PROCESSES, len(targets) // _FILES_PER_PROCESS)
    if processes < 2:
        return map(checker.check, targets)
    from gpuwarden.offline.cores import check_on_cores

    return check_on_cores(checker.check, targets, processes)


def tallied(
    results: Iterable[Result], summary: Summary, paths: Sequence[str], *, need_objects: bool
) -> Iterator[Result]:
    """Add each result to the summary as it passes. With `need_objects`, end with an error if there was none."""
    for result in results:
        summary.add(result.summary)
        yield result
    if need_objects and not summary.objects and not summary.errors:
        nothing = Result(paths[0])
        nothing.fail(no_object_found(paths, summary.unrendered))
        summary.add(nothing.summary)
        yield nothing


def no_object_found(paths: Sequence[str], unrendered: str = "") -> Problem:
    advice = f"give `check` --render to judge {unrendered} there" if unrendered else "check the path"
    return Problem(", ".join(paths), None, f"no Kubernetes object was found; {advice}")


def _objects_of_kinds(
    targets: Iterable[Target], kinds: Collection[FactKind[Any]], further_names: Collection[str]
) -> Iterator[tuple[str, JsonMap]]:
    """The objects of these kinds, each with its file. Parsing is costly, so a file that can hold none is left out."""
    for target in targets:
        with contextlib.suppress(InputError):  # the second pass reports it
            source = target.read()
            if any(may_hold(source.text, kind, further_names) for kind in kinds):
                found = read_manifests(source, strict=False) if target.named else sort_manifests(source)
                yield from (
                    (source.name, each.value)
                    for each in found
                    if isinstance(each, Manifest) and fact_kind_of(each.value) in kinds
                )


def may_hold(text: str, kind: FactKind[Any], further_names: Collection[str] = ()) -> bool:
    """Whether the text may hold an object of this kind, told without parsing it.

    Where only some names matter, one document must have both the kind and such a name, each as a whole word.
    A policy can make `further_names` matter.
    """
    if kind.kind not in text:
        return False
    if not kind.names_that_matter:
        return True
    return any(
        (_has_word(document, kind.kind) or _has_word(document, f"{kind.kind}List"))
        and any(_has_word(document, name) for name in (*kind.names_that_matter, *further_names))
        for document in text.split("\n---")
    )


def _has_word(text: str, word: str) -> bool:
    # A pattern that begins with a look-behind is tried at every character, which is many times slower.
    found = re.finditer(rf"{re.escape(word)}(?!{_PART_OF_A_NAME.pattern})", text)
    return any(each.start() == 0 or not _PART_OF_A_NAME.match(text, each.start() - 1) for each in found)

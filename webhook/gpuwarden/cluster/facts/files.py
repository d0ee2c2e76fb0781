"""Reads cluster facts from files, as `kubectl get`, `gpuwarden snapshot` or a person wrote them."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from msgspec import Struct, field

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot, Facts, ObjectKey, key_of
from gpuwarden.cluster.facts.table import FACT_KINDS, fact_kind_of
from gpuwarden.documents.folders import walk
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import JsonMap, as_map, as_text
from gpuwarden.kube.manifests import Manifest, candidates_in, is_helm_template, missing_keys, objects_in, untyped
from gpuwarden.kube.objects import name_of
from gpuwarden.kube.sorting import Skipped, sort_documents, why_not_a_manifest
from gpuwarden.limits import MAX_NODE_LIST_BYTES
from gpuwarden.wording import listing, quote

_ADVICE = "give the output of `gpuwarden snapshot` or `kubectl get -o yaml`"


class ClusterFile(Struct, frozen=True):
    source: Source | Problem
    # A file that was asked for by name must hold objects; one that a folder yields need not.
    named: bool


def load_cluster(*paths: str | os.PathLike[str]) -> ClusterSnapshot:
    """Load Kubernetes objects from files or folders, as facts about a cluster. Raises InputError."""
    names = [os.fspath(path) for path in paths]
    return build_snapshot(read_cluster_files(names), names)


def read_cluster_files(paths: Iterable[str]) -> Iterator[ClusterFile]:
    for path in dict.fromkeys(paths):
        named = not Path(path).is_dir()
        for file in [path] if named else walk(path):
            source = file if isinstance(file, Problem) else _read(file)
            if named or isinstance(source, Source) or not why_not_a_manifest(source):
                yield ClusterFile(source, named)


def _read(file: str) -> Source | Problem:
    try:
        return Source.read(file, MAX_NODE_LIST_BYTES)
    except InputError as error:
        return error.problems[0]


def build_snapshot(files: Iterable[ClusterFile], paths: Sequence[str]) -> ClusterSnapshot:
    """The facts in the files; of two objects with one name, the later counts. `paths` are for the error message."""
    reader = _FactReader().read_all(files, paths)
    return ClusterSnapshot(
        {kind: Facts.build(kind, read, listed=kind not in reader.incomplete) for kind, read in reader.objects.items()}
    )


def load_objects(paths: Sequence[str]) -> dict[FactKind[Any], list[JsonMap]]:
    """The objects that `load_cluster` would read, as they are written. A kind with none was given as an empty list."""
    reader = _FactReader(whole=True).read_all(read_cluster_files(paths), paths)
    return {kind: list(by_key.values()) for kind, by_key in reader.objects.items()}


def _respelt(kind: str) -> str:
    """The known kind that this one misspells in case, spaces or punctuation; "" if there is none."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", kind))).lower()
    return next((each.kind for each in FACT_KINDS if each.kind.lower() == letters), "")


def _objects_among(document: Document) -> Iterator[Manifest | Problem]:
    """The objects in a folder's document. What lacks an apiVersion or a kind is a problem only if it may be a fact."""
    for each in candidates_in(document):
        if not missing_keys(each.value):
            yield each
        elif _may_be_a_fact(each.value) and (problem := untyped(each)):
            yield problem


def _may_be_a_fact(fields: JsonMap) -> bool:
    version = as_text(fields.get("apiVersion"))
    return any(fields.get("kind") == kind.kind or version in kind.api_versions for kind in FACT_KINDS)


class _FactReader(Struct):
    whole: bool = False  # keep each object, and not the fact that is read from it
    objects: dict[FactKind[Any], dict[ObjectKey, Any]] = {}
    # Kinds with an object in a version that we cannot read. No rule may say that one of these is missing.
    incomplete: set[FactKind[Any]] = field(default_factory=set)
    saw_empty_list: bool = False
    problems: list[Problem] = []

    def read_all(self, files: Iterable[ClusterFile], paths: Sequence[str]) -> Self:
        """Raises InputError with every problem that the files have."""
        for file in files:
            if isinstance(file.source, Problem):
                self.problems.append(file.source)
            else:
                self._read_source(file.source, named=file.named)
        if paths and not (self.problems or self.objects or self.saw_empty_list):
            kinds = listing([each.kind for each in FACT_KINDS], len(FACT_KINDS))
            self.problems.append(Problem(", ".join(paths), None, f"holds none of the kinds {kinds}; {_ADVICE}"))
        if self.problems:
            raise InputError(*dict.fromkeys(self.problems))
        return self

    def _read_source(self, source: Source, *, named: bool) -> None:
        if named and is_helm_template(source):
            self.problems.append(Problem(source.name, None, "is an unrendered Helm template; render it first"))
            return
        empty = True
        for document in read_documents(source) if named else sort_documents(source):
            empty = False
            if isinstance(document, Problem):
                self.problems.append(document)
            elif not isinstance(document, Skipped):
                self._read_document(document, named=named)
        if empty and named:
            self.problems.append(Problem(source.name, 1, f"is empty, or only comments; {_ADVICE}"))

    def _read_document(self, document: Document, *, named: bool) -> None:
        value = as_map(document.value)
        if as_text(value.get("kind")).endswith("List") and "items" in value and value["items"] in ([], None):
            self._read_empty_list(value)
            return
        for found in objects_in(document, named=True, advice=_ADVICE) if named else _objects_among(document):
            if isinstance(found, Problem):
                self.problems.append(found)
            elif kind := fact_kind_of(found.value):
                self._read_object(kind, found)
            elif meant := fact_kind_of({**found.value, "kind": _respelt(as_text(found.value["kind"]))}):
                # Passing it over would hide a node, and so refuse the pods that fit there.
                text = f"{quote(found.value['kind'])} is no kind; write {meant.kind}"
                self.problems.append(document.problem((*found.prefix, "kind"), text))

    def _read_empty_list(self, value: JsonMap) -> None:
        """Notes that a kind has no objects, as an empty NodeList says. kubectl's empty List names no kind."""
        self.saw_empty_list = True
        if kind := fact_kind_of({**value, "kind": value["kind"].removesuffix("List")}):
            self.objects.setdefault(kind, {})

    def _read_object(self, kind: FactKind[Any], manifest: Manifest) -> None:
        obj, read = manifest.value, self.objects.setdefault(kind, {})
        if as_text(obj.get("apiVersion")) not in kind.api_versions:
            self.incomplete.add(kind)
            if self.whole:
                read[key_of(kind, obj)] = obj
            if not kind.group:  # the core group has only ever had one version
                text = f"the apiVersion of a {kind.kind} is v1"
                self.problems.append(manifest.document.problem((*manifest.prefix, "apiVersion"), text))
            return
        faults = list(kind.faults(obj)) if kind.faults else []
        if not name_of(obj):
            faults.append((("metadata",), f"the {kind.kind} has no metadata.name; add one"))
        if type(as_map(obj.get("metadata")).get("labels") or {}) is not dict:
            faults.append((("metadata", "labels"), "labels must be a map, such as {team: research}"))
        self.problems += [manifest.document.problem((*manifest.prefix, *path), text) for path, text in faults]
        if not faults:
            read[key_of(kind, obj)] = obj if self.whole else kind.read(kind.trimmed(obj))

"""Finds the Kubernetes objects in files, folders and standard input."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gpuwarden.documents.folders import walk
from gpuwarden.documents.limits import MAX_FILE_BYTES
from gpuwarden.documents.paths import Json, JsonMap, KeyPath, as_map, as_text
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source, read_bytes
from gpuwarden.documents.values import Shadowed

STDIN = "<stdin>"
_HELM_ACTION = re.compile(
    r"\{\{-?\s*(?:if|range|with|end|include|define|template|toYaml)\b|\{\{[^{}\n]*\.(?:Values|Release|Chart)\b"
)
_HELM_ADVICE = "is an unrendered Helm template; run `helm template CHART | gpuwarden check -`"
_NO_OBJECT_ADVICE = "name manifests only, or pass --skip-other-files"


class Target(NamedTuple):
    name: str
    # A file that was asked for by name must hold objects; one that a folder yields need not.
    named: bool
    data: bytes | None = None
    problem: Problem | None = None

    def read(self) -> Source:
        if self.problem:
            raise InputError(self.problem)
        return Source.read(self.name) if self.data is None else Source.decode(self.name, self.data)


class Manifest(NamedTuple):
    """An object, and where it lies in its document: at the top, or among a List's items."""

    value: JsonMap
    document: Document
    prefix: KeyPath = ()

    @property
    def shadowed(self) -> list[Shadowed]:
        depth = len(self.prefix)
        inside = (each for each in self.document.shadowed if each.path[:depth] == self.prefix and each.path[depth:])
        return [Shadowed(each.path[depth:], each.value) for each in inside]


def find_targets(paths: Iterable[str], *, skip_others: bool = False) -> list[Target]:
    targets: dict[str, Target] = {}
    for path in dict.fromkeys(paths):
        if path == "-":
            targets[path] = Target(STDIN, not skip_others, sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
        elif Path(path).is_dir():
            for found in walk(path):
                target = Target(found.file, False, None, found) if isinstance(found, Problem) else Target(found, False)
                targets.setdefault(os.path.normpath(target.name), target)
        else:
            # A pipe, as from <(helm template), can be read only once.
            data = read_bytes(path) if Path(path).is_fifo() else None
            targets[os.path.normpath(path)] = Target(path, not skip_others, data)
    return list(targets.values())


def read_manifests(source: Source, *, named: bool) -> Iterator[Manifest | Problem]:
    """Yields nothing at all for a file that is skipped."""
    if "{{" in source.text and _is_helm_template(source):
        if named:
            yield Problem(source.name, source.position(source.text.index("{{"))[0], _HELM_ADVICE)
        return
    empty = True
    for document in read_documents(source):
        empty = False
        if isinstance(document, Problem):
            yield document
        else:
            yield from _objects(document, document.value, (), named=named)
    if empty and named:
        yield Problem(
            source.name, None, f"holds no Kubernetes object: it is empty, or only comments; {_NO_OBJECT_ADVICE}"
        )


def _objects(document: Document, value: Json, prefix: KeyPath, *, named: bool) -> Iterator[Manifest | Problem]:
    fields = as_map(value)
    missing = [key for key in ("apiVersion", "kind") if not as_text(fields.get(key))]
    if as_text(fields.get("kind")).endswith("List") and type(fields.get("items")) is list:
        # The items of a PodList, as the API server writes it, have no kind of their own.
        implied = {"apiVersion": fields.get("apiVersion"), "kind": fields["kind"].removesuffix("List")}
        for at, item in enumerate(fields["items"]):
            typed = {**implied, **item} if type(item) is dict and "kind" not in item else item
            yield from _objects(document, typed, (*prefix, "items", at), named=True)
    elif not missing:
        yield Manifest(fields, document, prefix)
    elif len(missing) == 1 and "metadata" in fields and "spec" in fields:
        yield document.problem(prefix, f"the object has no {missing[0]}, so kubectl would refuse it; add one")
    elif named:
        reason = f"it has no {' or '.join(missing)}" if type(value) is dict else "it is not a map"
        yield document.problem(prefix, f"is no Kubernetes object: {reason}; {_NO_OBJECT_ADVICE}")


def _is_helm_template(source: Source) -> bool:
    folders = Path(source.name).absolute().parents
    if any(folder.name == "templates" and (folder.parent / "Chart.yaml").exists() for folder in folders):
        return True
    if not _HELM_ACTION.search(source.text):
        return False
    # A rendered manifest may hold templates as text, so one must be where reading fails.
    lines = (each.line for each in read_documents(source) if isinstance(each, Problem) and each.line)
    return any("{{" in source.line(near) for line in lines for near in range(max(line - 2, 1), line + 1))

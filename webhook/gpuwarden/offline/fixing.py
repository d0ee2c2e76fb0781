"""Applies the engine's fixes to a file, or leaves it whole and says why."""

import json
import os
import stat
from collections.abc import Iterator
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import jsonpatch
import yaml
from msgspec import Struct, field
from msgspec.structs import replace

from gpuwarden.documents.events import yaml_events
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source, write_atomically
from gpuwarden.engine import Phase
from gpuwarden.kube.edits import Step
from gpuwarden.offline.checking import Checker
from gpuwarden.offline.diffing import Landmark, landmarks_in, unified_diff
from gpuwarden.offline.manifests import Manifest, read_manifests
from gpuwarden.offline.rounds import apply_steps

_ALIAS = "left unchanged: a YAML anchor or alias ties the place to another, so make the fixes by hand"
_DUPLICATE = "left unchanged: a key is written twice, so merge the two first"
_TEMPLATE = "left unchanged: part of it is a template, so make the fixes by hand"
_UNSAFE = "left unchanged: its layout cannot be edited safely, so make the fixes by hand"


class Piece(Struct, frozen=True):
    """New text for the part of the file that begins at `start`. The landmarks count from there."""

    start: int
    text: str
    landmarks: list[Landmark]


class Repair(Struct):
    source: Source
    text: str
    rules: list[str] = field(default_factory=list)
    obstacle: Problem | None = None
    landmarks: list[Landmark] = field(default_factory=list)

    def diff(self) -> str:
        if self.text == self.source.text:
            return ""
        return unified_diff(self.source.name, self.source.text, self.text, self.landmarks)

    def save(self) -> None:
        """Through any link, keeping the mode."""
        name = self.source.name
        path = Path(name).resolve()
        try:
            mode = path.stat().st_mode
            if not stat.S_ISREG(mode) or not os.access(path, os.W_OK):
                raise InputError(Problem(name, None, "left unchanged: it is not a file that you may write"))
            if path.read_bytes() != self.source.encode(self.source.text):
                raise InputError(Problem(name, None, "left unchanged: it was saved again meanwhile"))
            write_atomically(path, self.source.encode(self.text), stat.S_IMODE(mode))
        except OSError as error:
            raise InputError(Problem(name, None, f"left unchanged: cannot be written: {error.strerror}")) from None


def plan_repair(source: Source, checker: Checker, *, named: bool = True) -> Repair:
    found = list(read_manifests(source, named=False) if named else checker.sort(source))
    manifests = [each for each in found if isinstance(each, Manifest)]
    if any(isinstance(each, Problem) for each in found):
        return Repair(source, source.text)  # the check that follows says what cannot be read
    pieces, at, rules = [], 0, []
    for _, group in groupby(manifests, key=lambda manifest: manifest.document.start):
        steps: list[Step] = []
        for manifest in group:
            verdict = checker.judge(manifest, Phase.REWRITE, found_in_folder=not named)
            rules += [finding.rule for finding in verdict.findings if finding.action == "fix"]
            steps += [replace(step, path=(*manifest.prefix, *step.path)) for step in verdict.steps]
        document = manifest.document
        if steps:
            try:
                pieces += [_unchanged(source, at, document.start), rewrite(document, steps)]
            except InputError as error:
                return Repair(source, source.text, obstacle=error.problems[0])
            at = document.end
    if not pieces:
        return Repair(source, source.text, rules)
    if len(manifests) < len(found):
        return Repair(source, source.text, obstacle=Problem(source.name, None, _TEMPLATE))
    pieces.append(_unchanged(source, at, len(source.text)))
    return Repair(source, "".join(piece.text for piece in pieces), rules, landmarks=list(_landmarks_of(pieces)))


def _unchanged(source: Source, start: int, end: int) -> Piece:
    text = source.text[start:end]
    return Piece(start, text, landmarks_in(text))


def _landmarks_of(pieces: list[Piece]) -> Iterator[Landmark]:
    written = 0
    for piece in pieces:
        yield from (Landmark(piece.start + landmark.before, written + landmark.after) for landmark in piece.landmarks)
        written += len(piece.text)


def _first_document(document: Document) -> Iterator[Any]:
    return takewhile(lambda event: type(event) is not yaml.DocumentEndEvent, yaml_events(document.text))


def rewrite(document: Document, steps: list[Step]) -> Piece:
    """The new text, once reading it back has given exactly what the engine meant. Raises InputError."""
    # Through JSON, so that values shared by an alias become separate, as they are for kubectl.
    separate = json.loads(json.dumps(document.value))
    meant = jsonpatch.apply_patch(separate, [step.to_json_patch() for step in steps], in_place=True)
    try:
        text, landmarks = apply_steps(document.text, steps, is_json=document.is_json)
        reread = [each.value if isinstance(each, Document) else each for each in read_documents(Source("", text))]
        if reread == [meant]:
            return Piece(document.start, text, landmarks)
    except (yaml.YAMLError, LookupError, ValueError):
        pass  # an edit left text that cannot be read on
    aliased = not document.is_json and any(type(event) is yaml.AliasEvent for event in _first_document(document))
    reason = _ALIAS if aliased else _DUPLICATE if document.shadowed else _UNSAFE
    raise InputError(document.problem(steps[0].path, reason))

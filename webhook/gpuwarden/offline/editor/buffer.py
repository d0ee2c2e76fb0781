"""One version of an open document, judged as `check --skip-other-files` would judge it once saved."""

import os
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache

from lsprotocol import types
from msgspec import Struct
from msgspec.structs import astuple
from pygls.workspace import PositionCodec

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.sorting import Skipped
from gpuwarden.documents.source import Source
from gpuwarden.lazy import lazy
from gpuwarden.limits import MAX_BUFFER_BYTES
from gpuwarden.offline.diffing import Change, changes
from gpuwarden.offline.editor.own_files import own_file_problems
from gpuwarden.offline.editor.positions import Positions, touch
from gpuwarden.offline.editor.settings import Settings
from gpuwarden.offline.editor.unfinished import settled
from gpuwarden.offline.exclusions import Exclusions
from gpuwarden.offline.fixing import plan_repair
from gpuwarden.offline.manifests import Manifest
from gpuwarden.offline.single_fixes import ObjectFixes
from gpuwarden.offline.targets import Target
from gpuwarden.report.results import Entry
from gpuwarden.wording import counted, encodable, printable

_SEVERITIES = {
    "deny": types.DiagnosticSeverity.Error,
    "warn": types.DiagnosticSeverity.Warning,
    "fix": types.DiagnosticSeverity.Warning,
    "audit": types.DiagnosticSeverity.Information,
}
# Each is tried out on the document, and a longer menu is of no use beside "fix all".
_MOST_QUICK_FIXES = 20
_END_OF_LINE = 2**31 - 1


class Shown(Struct, frozen=True):
    entry: Entry
    diagnostic: types.Diagnostic
    start: int  # in the text


class Offer(Struct, frozen=True):
    title: str
    edits: list[types.TextEdit]
    diagnostic: types.Diagnostic | None = None


class Buffer:
    def __init__(self, name: str, text: str, settings: Settings, codec: PositionCodec) -> None:
        """Raises InputError for text that is binary or too large."""
        data = encodable(text).encode()
        self.settings = settings
        self._source = Source.decode(name, data, MAX_BUFFER_BYTES)
        self._positions = Positions(self._source, codec, has_mark=text.startswith("\ufeff"))
        self._saved = _saved_text(name)
        self._checker = settings.checker()
        self._is_excluded = Exclusions(settings.project).covers(name)
        self._is_judged = not (self._is_excluded or settings.problems)
        if self._is_judged:
            self._checker.learn([Target(name, False, data)])

    def diagnostics(self) -> list[types.Diagnostic]:
        own = [self._on_line(each, types.DiagnosticSeverity.Error) for each in self._own_problems]
        if self.is_held_up:
            note = Problem(self._source.name, 1, why_not_judged(self.settings))
            return [self._on_line(note, types.DiagnosticSeverity.Information)]
        return [*own, *(each.diagnostic for each in self._findings)]

    @lazy
    def is_held_up(self) -> bool:
        """Whether this is a manifest that waits for the settings to be mended."""
        if not self.settings.problems or self._is_excluded or self._own_problems:
            return False
        objects = (each.value for each in self._parts if isinstance(each, Manifest))
        return any(not each["apiVersion"].startswith("gpuwarden.io/") for each in objects)

    def findings_at(self, where: types.Range) -> list[Shown]:
        return [each for each in self._findings if touch(each.diagnostic.range, where)]

    def quick_fixes(self, where: types.Range) -> Iterator[Offer]:
        """For the findings on these lines, since the cursor is often in the indentation."""
        lines = types.Range(types.Position(where.start.line, 0), types.Position(where.end.line, _END_OF_LINE))
        near = [each for each in self.findings_at(lines) if each.entry.finding.edits]
        if not near or any(isinstance(each, Skipped) for each in self._parts):  # `fix` leaves a template alone
            return
        manifests = [each for each in self._parts if isinstance(each, Manifest)]
        starts = [_start_of(each) for each in manifests]
        fixes_of = cache(lambda at: ObjectFixes(manifests[at], self._checker))
        for shown in near[:_MOST_QUICK_FIXES]:
            if fix := fixes_of(bisect_right(starts, shown.start) - 1).of(shown.entry.finding):
                along = f" (with {', '.join(fix.other_rules)})" if fix.other_rules else ""
                title = f"Fix {shown.entry.finding.rule}{along}: {shown.entry.finding.remedy}"
                yield Offer(title, list(map(self._edit, fix.changes)), shown.diagnostic)

    @lazy
    def fix_all(self) -> Offer | None:
        if not any(each.entry.finding.edits for each in self._findings):
            return None
        repair = plan_repair(self._source, self._checker, named=False)
        edits = list(map(self._edit, changes(self._source.text, repair.text, repair.landmarks)))
        return Offer("Apply all of gpuwarden's fixes to this file", edits) if edits else None

    @lazy
    def _parts(self) -> list[Manifest | Problem | Skipped]:
        return list(self._checker.sort(self._source))

    @lazy
    def _findings(self) -> list[Shown]:
        """A file's errors are left out: they are broken YAML, or an object that is not yet whole."""
        if not self._is_judged:
            return []
        entries = settled(
            self._source,
            self._saved,
            lambda source: self._checker.check_source(source, named=False).entries_to_show,
            lambda entry: (entry.finding.rule, entry.place and entry.place.line),
        )
        return list(map(self._shown, entries))

    @lazy
    def _own_problems(self) -> list[Problem]:
        paths, is_saved = self.settings.paths, self._source.text == self._saved
        return settled(
            self._source, self._saved, lambda each: own_file_problems(each, paths, is_saved=is_saved), astuple
        )

    def _shown(self, entry: Entry) -> Shown:
        place, offset = entry.place, self._source.offset
        start, end = (offset(place.line, place.column), offset(place.end_line, place.end_column)) if place else (0, 0)
        diagnostic = types.Diagnostic(
            range=self._positions.span(start, end),
            message=printable(entry.message),
            severity=_SEVERITIES[entry.finding.action],
            code=entry.finding.rule,
            source="gpuwarden",
        )
        return Shown(entry, diagnostic, start)

    def _on_line(self, problem: Problem, severity: types.DiagnosticSeverity) -> types.Diagnostic:
        where = self._positions.of_line(problem.line or 1)
        return types.Diagnostic(range=where, message=printable(problem.message), severity=severity, source="gpuwarden")

    def _edit(self, change: Change) -> types.TextEdit:
        return types.TextEdit(self._positions.span(change.start, change.end), change.text)


def why_not_judged(settings: Settings) -> str:
    first, *others = settings.problems
    more = f" (and {counted(len(others), 'more error')})" if others else ""
    return f"gpuwarden judges no manifest until this is mended: {first}{more}"


def _start_of(manifest: Manifest) -> int:
    document = manifest.document
    return document.start + (document.node(manifest.prefix).start if manifest.prefix else 0)


def _saved_text(name: str) -> str:
    try:
        return encodable(Source.read(name, MAX_BUFFER_BYTES).text) if os.path.isfile(name) else ""  # noqa: PTH113
    except InputError:
        return ""

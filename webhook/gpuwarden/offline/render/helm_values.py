"""The layers of a release's values: what each holds, how to mark it, and where each value is written."""

import json
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.outline import find
from gpuwarden.documents.reader import Document
from gpuwarden.engine import Finding
from gpuwarden.json_values import Json, JsonMap, KeyPath, dig
from gpuwarden.offline.places import is_in_command_line, place_in_command_line, place_of
from gpuwarden.offline.render.helm_tracing import Candidate, is_scalar, text_of, walk
from gpuwarden.regex import regex
from gpuwarden.report.results import FilePlace
from gpuwarden.workload.crashes.redaction import redact

_ONLY_SYNTAX = regex(r"[\s\-\[\]{},]*")


class InlineValues(Struct, frozen=True):
    """Values that are written within another object, such as a HelmRelease."""

    values: JsonMap
    document: Document | None = None  # None if no line can be told for them
    path: KeyPath = ()  # to the map in that document, or to a string that holds it as YAML


class ValuesLayer(Struct, frozen=True):
    """The values of one document."""

    written: InlineValues
    is_default: bool = False  # from a chart's own values.yaml
    subchart: tuple[str, ...] = ()  # the keys under which a release sets these defaults

    def candidates(self, number: int) -> Iterator[Candidate]:
        for path, value in walk(self.written.values):
            if is_scalar(value):
                yield Candidate(number, path, text_of(value))
            if path and isinstance(path[-1], str):
                yield Candidate(number, path, path[-1], is_key=True)

    def marked(self, marked: Mapping[Candidate, str]) -> JsonMap:
        """The values to give helm, with these of its candidates changed. Of defaults, only the changed ones."""
        texts = {(each.path, each.is_key): text for each, text in marked.items()}
        touched = {each.path[:length] for each in marked for length in range(len(each.path) + 1)}

        def change(value: Json, path: KeyPath, keeps_all: bool) -> Json:
            if path not in touched:
                return value
            if isinstance(value, list):  # helm replaces a list whole
                return [change(item, (*path, at), keeps_all=True) for at, item in enumerate(value)]
            if isinstance(value, dict):
                keeps_all = keeps_all or (path, True) in texts
                return {
                    texts.get(((*path, key), True), key): change(item, (*path, key), keeps_all)
                    for key, item in value.items()
                    if keeps_all or (*path, key) in touched
                }
            return _in_place_of(value, texts[path, False]) if (path, False) in texts else value

        values: JsonMap = change(self.written.values, (), not self.is_default)
        for key in reversed(self.subchart):
            values = {key: values}
        return values

    def place(self, path: KeyPath, finding: Finding) -> FilePlace | None:
        """Where a value is written. The excerpt shows nothing else of its line, which may hold a secret."""
        document, start = self.written.document, self.written.path
        if document is None:
            return None
        outline, value = document.node(()), dig(self.written.values, path)
        is_in_string = isinstance(dig(document.value, start), str)
        found = find(outline, start if is_in_string else (*start, *path))
        plain = replace(finding, at=None, within=path if is_in_string else finding.within)
        is_command = finding.at or is_in_command_line(finding.location)
        holds_more = isinstance(value, dict | list) or (bool(is_command) and len(text_of(value).split()) > 1)
        if is_command and holds_more and not is_in_string:
            return place_in_command_line(document, found.node, finding.at)
        place = place_of(plain, document, found.node, ())
        before, within, after = place.excerpt
        if not _ONLY_SYNTAX.fullmatch(before):
            before = f"{before[: len(before) - len(before.lstrip())]}... "
        is_whole_line = holds_more and not found.node.key
        if is_whole_line or not found.exact or (is_in_string and (holds_more or found.node.style != "|")):
            within = "..."
        return replace(place, excerpt=(before, redact(within), after if _ONLY_SYNTAX.fullmatch(after) else " ..."))


def _in_place_of(scalar: Json, text: str) -> Json:
    """The marked text, as a value that a template treats like the scalar."""
    if isinstance(scalar, str):
        return text + scalar[len(scalar.rstrip()) :]
    return json.loads(text) if text.isdigit() else text

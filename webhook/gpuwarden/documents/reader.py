"""Splits a file into documents the way kubectl does, and reads each by itself."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from gpuwarden.documents.events import json_events, without_half_pairs, yaml_events
from gpuwarden.documents.outline import TextNode, build_outline, find
from gpuwarden.documents.problems import InputError, ParseError, Problem
from gpuwarden.documents.source import Source
from gpuwarden.documents.values import Shadowed, build_value
from gpuwarden.json_values import Json, JsonMap, KeyPath
from gpuwarden.limits import MAX_DEPTH, TOO_DEEP
from gpuwarden.regex import regex

_SEPARATOR = regex(r"---(?<![^\r\n\ufeff]---)(?=\s|#|$)")
_PREAMBLE = regex(r"(?:\s+|[#%][^\r\n]*|\.\.\.(?=\s|$))*+")
_BLANK = regex(r"\s*")
_HELM_SOURCE = regex(r"\s*# Source: ([^\r\n]+)")
_PASTED = regex(r"\xa0|^[ \t]*(?://|`)", re.MULTILINE)
_PASTED_ADVICE = {
    "\xa0": "replace the non-breaking space with a plain one",
    "/": "neither JSON nor YAML has // comments",
    "`": "remove the Markdown fence",
}
# Finding a value's line needs the parser's events again. A document of fewer characters than this keeps them;
# a larger one is parsed a second time, to save memory.
_KEEP_EVENTS_BELOW = 200_000


class Document(Struct):
    """One YAML document or JSON value, which takes the characters from `start` up to `end` of its source."""

    source: Source
    start: int
    end: int
    is_json: bool
    value: Json
    shadowed: list[Shadowed] = []
    events: list[Any] | None = None
    _whole: TextNode | None = None

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def helm_source(self) -> str | None:
        """The chart template that `helm template` says this came from."""
        match = _HELM_SOURCE.match(self.source.text, self.start, self.end)
        return match[1].strip() if match else None

    def outline(self, paths: Iterable[KeyPath] | None = None) -> TextNode:
        """Where each value stands, as offsets from `start`."""
        parse = json_events if self.is_json else yaml_events
        return build_outline(iter(self.events) if self.events else parse(self.text), paths)

    def node(self, path: KeyPath) -> TextNode:
        self._whole = self._whole or self.outline()
        return find(self._whole, path).node

    def problem(self, path: KeyPath, message: str) -> Problem:
        node = self.node(path)
        return self.source.problem(self.start + (node.key or node).start, message)


class Unreadable(Struct, frozen=True):
    """The text of a document that cannot be read, and where in it reading stopped."""

    problem: Problem
    text: str
    offset: int


def read_documents(source: Source) -> Iterator[Document | Problem]:
    """Each document that is not empty, or the reason that it cannot be read."""
    return (part.problem if isinstance(part, Unreadable) else part for part in read_parts(source))


def read_parts(source: Source) -> Iterator[Document | Unreadable]:
    """As `read_documents`, but keeps the text of a document that cannot be read."""
    text = source.text
    start = 0
    for separator in (*_SEPARATOR.finditer(text), None):
        end = separator.start() if separator else len(text)
        yield from _read_part(source, start, end)
        start = separator.end() if separator else end


def read_all(source: Source) -> list[Document]:
    """Every document; raises InputError if any cannot be read."""
    found = list(read_documents(source))
    if problems := [item for item in found if isinstance(item, Problem)]:
        raise InputError(*problems)
    return [item for item in found if isinstance(item, Document)]


def read_value(text: str) -> Json:
    """The value of trusted YAML, such as a rule's example."""
    return build_value(yaml_events(text))[0]


def read_data_file(beside: str, name: str) -> Json:
    """A table that ships in the package, next to the module `beside`."""
    return read_value(Path(beside).with_name(name).read_text(encoding="utf-8"))


def _read_part(source: Source, start: int, end: int) -> Iterator[Document | Unreadable]:
    text = source.text
    # Files joined with `cat` can have a byte order mark at the start of any document.
    while (first := _skip(_BLANK, text, start, end)) < end and text[first] == "\ufeff":
        start = first + 1
    if _skip(_PREAMBLE, text, start, end) == end:
        return
    try:
        documents = _read_json(source, first, end) if text[first] in "{[" else None
        for document in documents or [_read_yaml(source, start, end)]:
            if document.value is not None:
                yield document
    except ParseError as error:
        at = start + error.offset
        line = text[text.rfind("\n", 0, at) + 1 : at + 200].partition("\n")[0]
        hint = "; the line holds an unrendered {{ placeholder }}" if re.search(r"\{\{.*\}\}", line[-400:]) else ""
        yield Unreadable(source.problem(at, f"{error}{hint}"), text[start:end], error.offset)


def _skip(pattern: re.Pattern[str], text: str, start: int, end: int) -> int:
    match = pattern.match(text, start, end)
    return match.end() if match else start


def _read_yaml(source: Source, start: int, end: int) -> Document:
    text = source.text[start:end]
    kept: list[Any] | None = [] if len(text) < _KEEP_EVENTS_BELOW else None
    try:
        events = yaml_events(text)
        # `append` gives None, so the filter lets each event through, and is faster than a generator.
        value, shadowed = build_value(events if kept is None else filterfalse(kept.append, events))
        next(events, None)  # read the document's end too: the parser raises there if text is left over
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from None
    except yaml.reader.ReaderError as error:
        offset = len(text.encode(errors="replace")[: error.position].decode(errors="ignore"))
        raise ParseError(f"is not valid YAML: {error.reason}", offset) from None
    except UnicodeDecodeError:
        raise ParseError("is not valid YAML: a tag is not text", 0) from None
    return Document(source, start, end, False, value, shadowed, kept)


def _explain(error: yaml.MarkedYAMLError, text: str) -> ParseError:
    """The parser's error in plainer words, at the place where the author must look."""
    # For an unclosed quote or a key without its colon, the fault is where the token began.
    began = error.context and ("simple key" in error.context or "quoted scalar" in error.context)
    mark = (error.context_mark if began else None) or error.problem_mark
    offset = mark.index if mark else 0
    cause = error.problem
    if "nesting depth" in str(cause):  # libyaml reads ahead, so it can reach its own depth limit before we reach ours
        return ParseError(TOO_DEEP, offset)
    if text[offset : offset + 1] == "\t" or "tab character" in str(cause):
        cause = "a tab is used to indent; use spaces"
    elif pasted := _PASTED.search(text, max(text.rfind("\n", 0, max(text.rfind("\n", 0, offset), 0)), 0), offset + 3):
        offset, cause = pasted.end() - 1, f"{cause}; {_PASTED_ADVICE[pasted[0][-1]]}"
    return ParseError(f"is not valid YAML: {cause}", offset)


def _read_json(source: Source, start: int, end: int) -> list[Document] | None:
    """Read one or more JSON values in a row. None if the text is not JSON, since it may still be YAML."""
    has_duplicates = False

    def build_map(pairs: list[tuple[str, Json]]) -> JsonMap:
        nonlocal has_duplicates
        result = dict(pairs)
        has_duplicates = has_duplicates or len(result) < len(pairs)
        return result

    decoder = json.JSONDecoder(object_pairs_hook=build_map, parse_constant=str)
    text = without_half_pairs(source.text[start:end])
    documents = []
    at = 0
    while at < len(text):
        try:
            value, after = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            return None
        if _too_deep(value):
            raise ParseError(TOO_DEEP, at)
        shadowed = build_value(json_events(text[at:after]))[1] if has_duplicates else []
        documents.append(Document(source, start + at, start + after, True, value, shadowed))
        at = _skip(_PREAMBLE, text, after, len(text))
    return documents


def _too_deep(value: Json) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True

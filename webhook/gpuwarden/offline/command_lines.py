"""The place of a finding in a command line. Its excerpt shows the one flag, since the rest often holds tokens."""

import re
from functools import lru_cache

from gpuwarden.documents.outline import Node
from gpuwarden.documents.reader import Document
from gpuwarden.json_values import KeyPath
from gpuwarden.regex import regex
from gpuwarden.report.results import Place
from gpuwarden.wording import clip
from gpuwarden.workload.launch.words import At

_WIDTH = 100
_HIDDEN = "..."
_ONLY_SYNTAX_BEFORE = regex(r"""[\s-]*(?:name: +)?["']?""")
_ONLY_SYNTAX_AFTER = regex(r"""["']?,?\s*\\?""")
_BEFORE_VALUE = regex(r"""["']?(?:=|,?[ \t]*)(["']?)""")


def is_in_command_line(path: KeyPath) -> bool:
    return "command" in path[-2:] or "args" in path[-2:]


def place_in_command_line(document: Document, node: Node, at: At | None) -> Place:
    source = document.source
    span = _span_of(at, source.text, document.start + node.start, document.start + node.end) if at else None
    if span is None and node.key:
        span = document.start + node.key.start, document.start + node.key.end
    start, end = span or (document.start + node.opening,) * 2
    line, column = source.position(start)
    before = source.line(line, 0, column - 1) if column <= _WIDTH else _HIDDEN
    if not _ONLY_SYNTAX_BEFORE.fullmatch(before):
        before = f"{before[: len(before) - len(before.lstrip())]}{_HIDDEN} "
    if span:
        after = source.line(line, column - 1 + end - start, column + end - start + _WIDTH)
        excerpt = before, clip(source.text[start:end]), after if _ONLY_SYNTAX_AFTER.fullmatch(after) else f" {_HIDDEN}"
    else:
        excerpt = before.removesuffix(f"{_HIDDEN} "), _HIDDEN, ""
    return Place(source.name, line, column, *source.position(end), excerpt, document.helm_source)


def _span_of(at: At, text: str, start: int, stop: int) -> tuple[int, int] | None:
    """None if the file spells it another number of times than the string does, as when it comes from a $(VAR)."""
    if not at.spelling or at.earlier >= at.total or len(spans := _spans(at.spelling, text, start, stop)) != at.total:
        return None
    first, end = spans[at.earlier]
    gap = _BEFORE_VALUE.match(text, end)
    if gap and at.value and at.value.isprintable() and text.startswith(at.value + gap[1], gap.end()):
        end = gap.end() + len(at.value + gap[1])
    return first, end


@lru_cache(maxsize=8)  # one string's findings come together
def _spans(spelling: str, text: str, start: int, stop: int) -> list[tuple[int, int]]:
    return [each.span() for each in re.compile(re.escape(spelling)).finditer(text, start, stop)]

"""Where a finding stands in a file: its line and column, and the excerpt that a report shows."""

import re
from functools import lru_cache

from gpuwarden.documents.outline import TextNode, find
from gpuwarden.documents.reader import Document
from gpuwarden.documents.source import LINE_BREAK
from gpuwarden.engine import Finding
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.parts import read_text
from gpuwarden.regex import regex
from gpuwarden.report.results import FilePlace
from gpuwarden.wording import clip
from gpuwarden.workload.launch.words import At

_EXCERPT_WIDTH = 100
_HIDDEN = "..."
_ONLY_SYNTAX_BEFORE = regex(r"""[\s-]*(?:name: +)?["']?""")
_ONLY_SYNTAX_AFTER = regex(r"""["']?,?\s*\\?""")
_BEFORE_VALUE = regex(r"""["']?(?:=|,?[ \t]*)(["']?)""")
_read_text = lru_cache(maxsize=1)(read_text)  # one string's findings come together


def place_of(finding: Finding, document: Document, outline: TextNode, path: KeyPath) -> FilePlace:
    """Where a finding stands, given its path in the document and an outline that holds that path."""
    node = find(outline, path).node
    if finding.at or is_in_command_line(path):
        return place_in_command_line(document, node, finding.at)
    return _place_of_value(document, _node_within(document, node, finding.within))


def is_in_command_line(path: KeyPath) -> bool:
    """Whether a path leads to a container's command or args, or to one of their items."""
    return "command" in path[-2:] or "args" in path[-2:]


def place_of_key(document: Document, path: KeyPath) -> FilePlace:
    """The place of the key at a path. The excerpt holds only the key."""
    node, source = document.node(path), document.source
    key = node.key or node
    start, end = document.start + key.start, document.start + (key.end if node.key else key.start)
    return FilePlace(
        source.name, *source.position(start), *source.position(end), ("", source.text[start:end], ""), None
    )


def _place_of_value(document: Document, node: TextNode) -> FilePlace:
    """The span from a key to the end of its value. Of a map, a list or a block scalar, the key or the first line."""
    source = document.source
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
    return FilePlace(source.name, line, column, end_line, end_column, excerpt, document.helm_source)


def _node_within(document: Document, string: TextNode, path: KeyPath) -> TextNode:
    """The node at a path in the YAML that a string holds, with offsets in the outer document.

    Only a literal block keeps its text as written. For any other string, the string's own node is given.
    """
    inner = _read_text(string.text or "") if path and string.style == "|" else None
    if inner is None:
        return string
    source, found = document.source, inner.node(path)
    header = source.text.index("|", document.start + string.start)
    line_starts = [each.end() for each in LINE_BREAK.finditer(source.text, header, document.start + string.end)]
    header_line = source.position(header)[0]

    def in_document(offset: int) -> int | None:
        line, column = inner.source.position(inner.start + offset)
        if line > len(line_starts):
            return None
        written, read = source.line(header_line + line), inner.source.line(line)
        if not written.endswith(read):  # YAML also breaks lines at characters that editors do not
            return None
        return line_starts[line - 1] + len(written) - len(read) + column - 1 - document.start

    start, end = in_document((found.key or found).start), in_document(found.end)
    if start is None or end is None:
        return string
    node = TextNode(start, end)
    node.text = found.text
    return node


def place_in_command_line(document: Document, node: TextNode, at: At | None) -> FilePlace:
    """The place of one flag in a command line. The excerpt hides the rest of the line, which often holds tokens."""
    source = document.source
    span = _span_of(at, source.text, document.start + node.start, document.start + node.end) if at else None
    if span is None and node.key:
        span = document.start + node.key.start, document.start + node.key.end
    start, end = span or (document.start + node.opening,) * 2
    line, column = source.position(start)
    before = source.line(line, 0, column - 1) if column <= _EXCERPT_WIDTH else _HIDDEN
    if not _ONLY_SYNTAX_BEFORE.fullmatch(before):
        before = f"{before[: len(before) - len(before.lstrip())]}{_HIDDEN} "
    if span:
        after = source.line(line, column - 1 + end - start, column + end - start + _EXCERPT_WIDTH)
        excerpt = before, clip(source.text[start:end]), after if _ONLY_SYNTAX_AFTER.fullmatch(after) else f" {_HIDDEN}"
    else:
        excerpt = before.removesuffix(f"{_HIDDEN} "), _HIDDEN, ""
    return FilePlace(source.name, line, column, *source.position(end), excerpt, document.helm_source)


def _span_of(at: At, text: str, start: int, stop: int) -> tuple[int, int] | None:
    """The offsets of a flag, and of its value if that follows, within the string from `start` to `stop`.

    None if the file spells the flag more or less often than the string does, as when it comes from a $(VAR).
    """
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

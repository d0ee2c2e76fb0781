"""Where a value that was read from a string stands in the file."""

from functools import lru_cache

from gpuwarden.documents.outline import Node
from gpuwarden.documents.reader import Document
from gpuwarden.documents.source import LINE_BREAK
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.parts import read_text

_read_text = lru_cache(maxsize=1)(read_text)  # one string's findings come together


def node_within(document: Document, string: Node, path: KeyPath) -> Node:
    """The node at a path in a literal block. Any other string is escaped or folded, so the string itself is given."""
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
    node = Node(start, end)
    node.text = found.text
    return node

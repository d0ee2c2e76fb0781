"""Turns the engine's steps into the smallest changes to a document's text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuwarden.documents.events import json_events, yaml_events
from gpuwarden.documents.outline import Node, build_outline, find
from gpuwarden.documents.paths import Json, KeyPath
from gpuwarden.kube.edits import Step
from gpuwarden.offline.style import Style, column, dash_before, line_start

_REST_OF_LINE = re.compile(r"[^\r\n]*")
_NEXT_LINE = re.compile(r"(?:\r\n|\r|\n)([^\r\n]*)")
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_TO_NEXT_ITEM = re.compile(r"\s*,\s*")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def apply_steps(text: str, steps: Sequence[Step], *, is_json: bool) -> str:
    """The new text, which the caller must verify.

    A step that leads through an alias is passed over: it is either made at the anchor too, or the
    result will differ from what was meant.
    """
    pending = list(reversed(steps))
    while pending:
        editor = _Editor(text, is_json)
        splices: list[Splice] = []
        touched: set[KeyPath] = set()
        above_touched: set[KeyPath] = set()
        # Steps in unrelated places share one reading of the text.
        while pending:
            parent = pending[-1].path[:-1]
            ancestry = {parent[:depth] for depth in range(len(parent) + 1)}
            if parent in above_touched or ancestry & touched:
                break
            touched.add(parent)
            above_touched |= ancestry
            if splice := editor.splice(pending.pop()):
                splices.append(splice)
        pieces, at = [], 0
        for splice in sorted(splices, key=lambda each: each.start):
            pieces += [text[at : splice.start], splice.text]
            at = splice.end
        text = "".join([*pieces, text[at:]])
    return text


def _begin(node: Node) -> int:
    return (node.key or node).start


class _Editor:
    def __init__(self, text: str, is_json: bool) -> None:
        self.text = text
        self.root = build_outline((json_events if is_json else yaml_events)(text))
        self.style = Style.of(text, self.root, is_json=is_json)

    def splice(self, step: Step) -> Splice | None:
        parent, exact, borrowed = find(self.root, step.path[:-1])
        if borrowed or not exact:
            return None
        name = step.path[-1]
        node = parent.children.get(name)
        merged = node is not None and node.borrowed and not parent.start <= _begin(node) < parent.end
        if step.op == "add" or (merged and step.op == "replace"):
            return self._add(step.path[:-1], parent, {name: step.value} if parent.is_map else [step.value])
        if node is None or merged:
            return None
        if step.op == "move" and node.key:
            quote = node.key.style
            return Splice(node.key.start, node.key.end, f"{quote}{step.value}{quote}")
        if step.op == "replace":
            return self._replace(parent, node, step.value)
        return self._remove_inline(parent, node) if parent.flow else self._remove_lines(parent, node)

    def _add(self, path: KeyPath, parent: Node, entry: Json) -> Splice:
        if not parent.children:
            return self._replace(find(self.root, path[:-1]).node, parent, entry)
        last = max(parent.children.values(), key=lambda child: child.end)
        if parent.flow:
            margin = self.text[line_start(self.text, _begin(last)) : _begin(last)]
            own_line = margin.isspace()
            key = f"{self.style.scalar(next(iter(entry)))}: " if parent.is_map else ""
            value = self.style.flow(
                next(iter(entry.values() if parent.is_map else entry)), margin if own_line else None
            )
            return Splice(last.end, last.end, f",{self.style.newline + margin if own_line else ' '}{key}{value}")
        opening = parent.opening if parent.is_map else dash_before(self.text, parent.opening)
        indent = column(self.text, opening)
        lines = self._indented(self.style.block(entry), indent)
        if parent.is_map and self._ends_in_open_text(last):
            before = line_start(self.text, _begin(last))
            return Splice(before, before, lines.lstrip("\r\n") + self.style.newline)
        at = self._past_deeper_comments(self._line_end(parent), indent)
        return Splice(at, at, lines)

    def _replace(self, parent: Node, node: Node, value: Json) -> Splice:
        gap = " " if node.start == node.end else ""  # nothing stood after the colon
        if parent.flow or node.key is None or self.style.fits_on_a_line(value):
            margin = re.sub(r"\S.*", "", self.text[line_start(self.text, _begin(node)) : node.start])
            return self._swap(parent, node, node.start, node.end, gap + self.style.flow(value, margin))
        after_colon, end = self.text.index(":", node.key.end) + 1, self._line_end(node)
        indent = column(self.text, node.key.start)
        comments = "".join(f" {comment}" for comment in self._comments(node, after_colon, end))
        return Splice(after_colon, end, comments + self._indented(self.style.below_key(value), indent))

    def _remove_inline(self, parent: Node, node: Node) -> Splice:
        earlier = [child.end for child in parent.children.values() if parent.start < child.end <= _begin(node)]
        comma = _TO_NEXT_ITEM.match(self.text, node.end)
        if comma and (not earlier or self.text[comma.end()] not in "]}"):
            return self._swap(parent, node, _begin(node), comma.end(), "")
        return self._swap(parent, node, max(earlier, default=_begin(node)), node.end, "")

    def _swap(self, parent: Node, node: Node, start: int, end: int, text: str) -> Splice:
        """The comments of the span follow the new text."""
        line_end = self.style.newline + " " * column(self.text, _begin(node)) if parent.flow else ""
        return Splice(start, end, text + "".join(f" {each}{line_end}" for each in self._comments(node, start, end)))

    def _remove_lines(self, parent: Node, node: Node) -> Splice:
        """Comments among the lines stay."""
        text = self.text
        begin = _begin(node) if parent.is_map else dash_before(text, node.start)
        start, end = line_start(text, begin), self._line_end(node)
        comments = self._comments(node, begin, end)
        if text[start:begin].strip():  # the first key after a dash: the next key takes its place
            following = min(_begin(child) for child in parent.children.values() if _begin(child) > begin)
            margin = self.style.newline + " " * (begin - start)
            return Splice(begin, following, "".join(each + margin for each in self._comments(node, begin, following)))
        line_break = 2 if text[start - 2 : start] == "\r\n" else 1
        return Splice(start - line_break, end, self._indented(comments, begin - start))

    def _indented(self, lines: Sequence[str], indent: int) -> str:
        return "".join(f"{self.style.newline}{' ' * indent}{line}" for line in lines)

    def _line_end(self, node: Node) -> int:
        end = node.end
        while self.text[end - 1].isspace():  # a block scalar's span takes in the blank lines after it
            end -= 1
        rest = _REST_OF_LINE.match(self.text, end)
        return rest.end() if rest else end

    def _past_deeper_comments(self, at: int, indent: int) -> int:
        while (
            (line := _NEXT_LINE.match(self.text, at))
            and line[1][: indent + 1].isspace()
            and line[1].lstrip()[:1] == "#"
        ):
            at = line.end()
        return at

    def _ends_in_open_text(self, node: Node) -> bool:
        """A line after such a block scalar would change how it ends."""
        while node.children and not node.borrowed:
            node = max(node.children.values(), key=lambda child: child.end)
        span = self.text[node.start : node.end]
        return node.style in ("|", ">") and ("+" in span[:3] or not span.endswith(("\n", "\r")))

    def _comments(self, node: Node, start: int, end: int) -> list[str]:
        comments = []
        for scalar in (*sorted(_scalars(node), key=lambda each: each.start), Node(end, end)):
            comments += _COMMENT.findall(self.text, start, max(scalar.start, start))
            start = max(start, scalar.end)
        return comments


def _scalars(node: Node) -> Iterator[Node]:
    if node.key:
        yield node.key
    if node.text is not None or node.borrowed:
        yield node
    else:
        for child in node.children.values():
            if node.start <= _begin(child) < node.end:
                yield from _scalars(child)

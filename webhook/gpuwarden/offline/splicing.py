"""Turns the engine's steps into the smallest changes to a document's text."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpuwarden.documents.events import json_events, yaml_events
from gpuwarden.documents.outline import Node, build_outline, find
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, KeyPath
from gpuwarden.kube.edits import Step
from gpuwarden.offline.style import Style, dash_before

_REST_OF_LINE = re.compile(r"[^\r\n]*")
_NEXT_LINE = re.compile(r"(?:\r\n|\r|\n)([^\r\n]*)")
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_BLANKS = re.compile(r"[^\S\r\n]*")
_TO_NEXT_ITEM = re.compile(r"\s*,\s*")


class Splice(Struct, frozen=True):
    start: int
    end: int
    text: str


def _begin(node: Node) -> int:
    return (node.key or node).start


def _names(step: Step) -> tuple[str | int, ...]:
    return (step.path[-1], step.value) if step.op == "move" else (step.path[-1],)


class _Siblings:
    """The children of one map or list, and what has been done to them since the text was read."""

    def __init__(self, parent: Node) -> None:
        children = parent.children.values()
        self.parent = parent
        self.ends = sorted(child.end for child in children if parent.start < child.end)
        self.last = max(children, key=lambda child: child.end, default=parent)
        self.items = [] if parent.is_map else list(children)  # a removal shifts the positions of the rest
        self.names: set[str | int] = set()  # of the children that were changed or added
        self.removed_ends: set[int] = set()
        self.cut_back_to: int | None = None  # in brackets, where the children end now that the last are removed
        self.ends_in_open_text: bool | None = None
        self.closed = False  # the text must be read again before another step here

    def child(self, name: str | int) -> Node | None:
        if isinstance(name, int) and not self.parent.is_map:
            return self.items[name] if name < len(self.items) else None
        return self.parent.children.get(name)

    def end_before(self, node: Node) -> int | None:
        earlier = bisect_right(self.ends, _begin(node))
        return self.ends[earlier - 1] if earlier else None


class Editor:
    """One reading of a text. Its splices all refer to that text, and none overlaps another."""

    def __init__(self, text: str, is_json: bool) -> None:
        self.text = text
        self.root = build_outline((json_events if is_json else yaml_events)(text))
        self.style = Style.of(text, self.root, is_json=is_json)
        self._source = Source("", text)
        self._edited: dict[KeyPath, _Siblings] = {}

    def can_make(self, step: Step) -> bool:
        """Whether the step is independent of those already made in the same map or list."""
        siblings = self._edited.get(step.path[:-1])
        if siblings is None:
            return True
        node = siblings.child(step.path[-1])
        if siblings.closed or not self._is_self_contained(step, siblings.parent, node):
            return False
        if step.op != "remove" or node is None:
            return not siblings.removed_ends and siblings.names.isdisjoint(_names(step))
        if siblings.parent.flow and self._comma_to_remove(siblings, node) is None:
            # It takes the comma before it, which an earlier removal may have taken.
            return not siblings.names and siblings.end_before(node) not in siblings.removed_ends
        return not siblings.names

    def _is_self_contained(self, step: Step, parent: Node, node: Node | None) -> bool:
        """False where the step changes how its neighbours are edited."""
        if step.op == "add":
            return bool(parent.children)
        if node is None or node.borrowed:
            return False
        if step.op == "remove" and parent.flow:
            return "#" not in self.text[_begin(node) : node.end]
        if step.op == "remove":
            begin = _begin(node) if parent.is_map else dash_before(self.text, node.start)
            return len(self._margin(begin)) == self._column(begin)
        one_line = node.text is not None and node.style not in ("|", ">") and node.start < node.end
        return step.op == "move" or (one_line and not isinstance(step.value, dict | list))

    def splice(self, step: Step) -> Splice | None:
        path, name = step.path[:-1], step.path[-1]
        found = find(self.root, path)
        parent, exact, borrowed = found.node, found.exact, found.borrowed
        if borrowed or not exact:
            return None
        siblings = self._edited[path] = self._edited.get(path) or _Siblings(parent)
        node = siblings.child(name)
        splice = self._splice(step, siblings, node)
        siblings.closed = not self._is_self_contained(step, parent, node)
        if step.op != "remove":
            siblings.names.update(_names(step))
        elif node and splice:
            siblings.removed_ends.add(node.end)
            siblings.closed |= parent.flow and bool(splice.text)  # it left a comment
            if isinstance(name, int):
                del siblings.items[name]
        return splice

    def _splice(self, step: Step, siblings: _Siblings, node: Node | None) -> Splice | None:
        parent, name = siblings.parent, step.path[-1]
        merged = node is not None and node.borrowed and not parent.start <= _begin(node) < parent.end
        if step.op == "add" or (merged and step.op == "replace"):
            return self._add(step.path[:-1], siblings, {name: step.value} if parent.is_map else [step.value])
        if node is None or merged:
            return None
        if step.op == "move" and node.key:
            quote = node.key.style
            return Splice(node.key.start, node.key.end, f"{quote}{step.value}{quote}")
        if step.op == "replace":
            return self._replace(parent, node, step.value)
        return self._remove_inline(siblings, node) if parent.flow else self._remove_lines(parent, node)

    def _add(self, path: KeyPath, siblings: _Siblings, entry: Json) -> Splice:
        parent, last = siblings.parent, siblings.last
        if not parent.children:
            return self._replace(find(self.root, path[:-1]).node, parent, entry)
        if parent.flow:
            margin = self._margin(_begin(last))
            own_line = 0 < len(margin) == self._column(_begin(last))
            key = f"{self.style.scalar(next(iter(entry)))}: " if parent.is_map else ""
            value = self.style.flow(
                next(iter(entry.values() if parent.is_map else entry)), margin if own_line else None
            )
            return Splice(last.end, last.end, f",{self.style.newline + margin if own_line else ' '}{key}{value}")
        opening = parent.opening if parent.is_map else dash_before(self.text, parent.opening)
        indent = self._column(opening)
        lines = self._indented(self.style.block(entry), indent)
        if siblings.ends_in_open_text is None:
            siblings.ends_in_open_text = parent.is_map and self._ends_in_open_text(last)
        if siblings.ends_in_open_text:
            before = _begin(last) - self._column(_begin(last))
            return Splice(before, before, lines.lstrip("\r\n") + self.style.newline)
        at = self._past_deeper_comments(self._line_end(parent), indent)
        return Splice(at, at, lines)

    def _replace(self, parent: Node, node: Node, value: Json) -> Splice:
        gap = " " if node.start == node.end else ""  # nothing stood after the colon
        if parent.flow or node.key is None or self.style.fits_on_a_line(value):
            margin = self._margin(_begin(node)) + re.sub(r"\S.*", "", self.text[_begin(node) : node.start])
            return self._swap(parent, node, node.start, node.end, gap + self.style.flow(value, margin))
        after_colon, end = self.text.index(":", node.key.end) + 1, self._line_end(node)
        indent = self._column(node.key.start)
        comments = "".join(f" {comment}" for comment in self._comments(node, after_colon, end))
        return Splice(after_colon, end, comments + self._indented(self.style.below_key(value), indent))

    def _remove_inline(self, siblings: _Siblings, node: Node) -> Splice:
        if (past_comma := self._comma_to_remove(siblings, node)) is not None:
            return self._swap(siblings.parent, node, _begin(node), past_comma, "")
        siblings.cut_back_to = siblings.end_before(node) or _begin(node)
        return self._swap(siblings.parent, node, siblings.cut_back_to, node.end, "")

    def _comma_to_remove(self, siblings: _Siblings, node: Node) -> int | None:
        """Where the comma after the node ends; None for the last child, which takes the comma before it."""
        comma = None if node.end == siblings.cut_back_to else _TO_NEXT_ITEM.match(self.text, node.end)
        if comma and (siblings.end_before(node) is None or self.text[comma.end()] not in "]}"):
            return comma.end()
        return None

    def _swap(self, parent: Node, node: Node, start: int, end: int, text: str) -> Splice:
        """The comments of the span follow the new text."""
        comments = self._comments(node, start, end)
        line_end = self.style.newline + " " * self._column(_begin(node)) if parent.flow and comments else ""
        return Splice(start, end, text + "".join(f" {each}{line_end}" for each in comments))

    def _remove_lines(self, parent: Node, node: Node) -> Splice:
        """Comments among the lines stay."""
        text = self.text
        begin = _begin(node) if parent.is_map else dash_before(text, node.start)
        start, end = begin - self._column(begin), self._line_end(node)
        comments = self._comments(node, begin, end)
        if text[start:begin].strip():  # the first key after a dash: the next key takes its place
            following = min(_begin(child) for child in parent.children.values() if _begin(child) > begin)
            margin = self.style.newline + " " * (begin - start)
            return Splice(begin, following, "".join(each + margin for each in self._comments(node, begin, following)))
        line_break = 2 if text[start - 2 : start] == "\r\n" else 1
        return Splice(start - line_break, end, self._indented(comments, begin - start))

    def _column(self, offset: int) -> int:
        # By an index of the lines, since JSON may be one line of megabytes.
        return self._source.position(offset)[1] - 1

    def _margin(self, offset: int) -> str:
        """The blanks that open the line."""
        blanks = _BLANKS.match(self.text, offset - self._column(offset), offset)
        return blanks[0] if blanks else ""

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

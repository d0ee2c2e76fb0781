"""Makes the engine's steps in a document's text, and keeps every byte that they do not touch.

A step is one JSON Patch operation: add, replace, remove, or move (which renames a key). A splice is the same change to
the text: new characters for one span. Writing the fixed value out afresh would lose comments, quotes and layout. So the
Splicer finds each step's span in an outline of the text, and writes new values in the document's own style.

A splice moves all that follows it, so a step that builds on another needs a new outline. Parsing again after each step
would be quadratic. Hence rounds: each parses once, and makes every step that depends on no other of that round.

YAML writes a map or a list in two ways, which are edited differently: as a block of indented lines, or in flow style,
between brackets. JSON is all flow style. Nothing here proves its result right; fixing.py reads it back.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpuwarden.documents.events import json_events, yaml_events
from gpuwarden.documents.outline import TextNode, build_outline, find
from gpuwarden.documents.source import LINE_BREAK, Source
from gpuwarden.documents.values import stays_text
from gpuwarden.json_values import Json, KeyPath
from gpuwarden.kube.edits import Step
from gpuwarden.offline.diffing import Landmark, Splice, landmarks_in
from gpuwarden.regex import regex

_REST_OF_LINE = regex(r"[^\r\n]*")
_NEXT_LINE = regex(r"(?:\r\n|\r|\n)([^\r\n]*)")
_COMMENT = regex(r"(?<!\S)#[^\r\n]*")
_BLANKS = regex(r"[^\S\r\n]*")
_TO_NEXT_ITEM = regex(r"\s*,\s*")
_PLAIN = regex(r"[A-Za-z0-9_/][-A-Za-z0-9_./]*")


def apply_steps(text: str, steps: Sequence[Step], *, is_json: bool) -> tuple[str, list[Landmark]]:
    """The text with the steps made, which the caller must verify, and where the old lines are in it.

    A step that leads through an alias is passed over. Either another step makes the same change at the anchor, or the
    result will differ from what was meant.
    """
    landmarks = landmarks_in(text)
    while steps:
        splices, steps = _one_round(Splicer(text, is_json), steps)
        pieces, at = [], 0
        for splice in splices:
            pieces += [text[at : splice.start], splice.text]
            at = splice.end
        text = "".join([*pieces, text[at:]])
        landmarks = list(_moved(landmarks, splices))
    return text, landmarks


def _one_round(splicer: "Splicer", steps: Sequence[Step]) -> tuple[list[Splice], list[Step]]:
    """The splices of this round, in the order of the text, and the steps that must wait for the next.

    A step waits if an earlier one changes a map or list above or below its own, or gets in its way within its own.
    """
    splices, waiting = [], []
    touched: set[KeyPath] = set()  # the maps and lists that earlier steps change, in this round or a later one
    above_touched: set[KeyPath] = set()
    held_up: set[KeyPath] = set()  # those with a step that waits; their later steps must wait too
    for step in steps:
        parent = step.path[:-1]
        ancestors = {parent[:depth] for depth in range(len(parent))}
        if parent in held_up or parent in above_touched or ancestors & touched or not splicer.can_make(step):
            held_up.add(parent)
            waiting.append(step)
        elif splice := splicer.splice(step):
            splices.append(splice)
        touched.add(parent)
        above_touched |= ancestors
    return sorted(splices, key=lambda each: each.start), waiting


def _moved(landmarks: Sequence[Landmark], splices: Sequence[Splice]) -> Iterator[Landmark]:
    """The landmarks, shifted by the splices before them. Those inside a splice are dropped."""
    passed = shift = 0
    for landmark in landmarks:
        while passed < len(splices) and splices[passed].end <= landmark.after:
            splice = splices[passed]
            shift += len(splice.text) - (splice.end - splice.start)
            passed += 1
        if passed == len(splices) or landmark.after <= splices[passed].start:
            yield Landmark(landmark.before, landmark.after + shift)


class _Siblings:
    """The children of one map or list, and what has been done to them since the text was read."""

    def __init__(self, parent: TextNode) -> None:
        children = parent.children.values()
        self.parent = parent
        self.ends = sorted(child.end for child in children if parent.start < child.end)
        self.last = max(children, key=lambda child: child.end, default=parent)
        self.items = [] if parent.is_map else list(children)  # a removal shifts the positions of the rest
        self.names: set[str | int] = set()  # of the children that were changed or added
        self.removed_ends: set[int] = set()
        self.cut_back_to: int | None = None  # in brackets, where the children end now that the last are removed
        self.ends_in_open_text: bool | None = None  # None until an addition asks
        self.closed = False  # the text must be read again before another step here

    def child(self, name: str | int) -> TextNode | None:
        """The child at a key, or at a position as it is after the removals so far."""
        if isinstance(name, int) and not self.parent.is_map:
            return self.items[name] if name < len(self.items) else None
        return self.parent.children.get(name)

    def end_before(self, node: TextNode) -> int | None:
        """Where the child before this one ends. None for the first."""
        earlier = bisect_right(self.ends, _begin(node))
        return self.ends[earlier - 1] if earlier else None


class Splicer:
    """Turns the steps of one round into splices. All refer to the same text, and none overlaps another."""

    def __init__(self, text: str, is_json: bool) -> None:
        self.text = text
        self.root = build_outline((json_events if is_json else yaml_events)(text))
        source = Source("", text)
        self.style = _Style.of(source, self.root, is_json=is_json)
        self._column = source.column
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

    def _is_self_contained(self, step: Step, parent: TextNode, node: TextNode | None) -> bool:
        """Whether a step leaves its siblings' layout as the outline has it, so that they can be edited too.

        These do not: filling an empty map or list, removing a comment within brackets or the key that shares a dash's
        line, editing an alias, and any replacement but that of one short scalar by another.
        """
        if step.op == "add":
            return bool(parent.children)
        if node is None or node.borrowed:
            return False
        if step.op == "remove" and parent.flow:
            return "#" not in self.text[_begin(node) : node.end]
        if step.op == "remove":
            begin = _begin(node) if parent.is_map else _dash_before(self.text, node.start)
            return len(self._margin(begin)) == self._column(begin)
        one_line = node.text is not None and node.style not in ("|", ">") and node.start < node.end
        return step.op == "move" or (one_line and not isinstance(step.value, dict | list))

    def splice(self, step: Step) -> Splice | None:
        """The splice for a step, noted so that `can_make` knows of it. None if its place has no text of its own."""
        path, name = step.path[:-1], step.path[-1]
        found = find(self.root, path)
        if found.borrowed or not found.exact:
            return None
        parent = found.node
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

    def _splice(self, step: Step, siblings: _Siblings, node: TextNode | None) -> Splice | None:
        parent, name = siblings.parent, step.path[-1]
        # A key that comes from "<<" has no text in this map. It is overridden by adding one.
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
        """Add the one key or item of `entry` after the last child of the map or list at `path`."""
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
        opening = parent.opening if parent.is_map else _dash_before(self.text, parent.opening)
        indent = self._column(opening)
        lines = self._indented(self.style.block(entry), indent)
        if siblings.ends_in_open_text is None:
            siblings.ends_in_open_text = parent.is_map and self._ends_in_open_text(last)
        if siblings.ends_in_open_text:  # the new key goes before the last
            before = _begin(last) - self._column(_begin(last))
            return Splice(before, before, lines.lstrip("\r\n") + self.style.newline)
        at = self._past_deeper_comments(self._line_end(parent), indent)
        return Splice(at, at, lines)

    def _replace(self, parent: TextNode, node: TextNode, value: Json) -> Splice:
        """Put a new value in the old one's place, or in a block below the key if it needs lines of its own."""
        gap = " " if node.start == node.end else ""  # nothing stood after the colon
        if parent.flow or node.key is None or self.style.fits_on_a_line(value):
            margin = self._margin(_begin(node)) + re.sub(r"\S.*", "", self.text[_begin(node) : node.start])
            return self._swap(parent, node, node.start, node.end, gap + self.style.flow(value, margin))
        after_colon, end = self.text.index(":", node.key.end) + 1, self._line_end(node)
        indent = self._column(node.key.start)
        comments = "".join(f" {comment}" for comment in self._comments(node, after_colon, end))
        return Splice(after_colon, end, comments + self._indented(self.style.below_key(value), indent))

    def _remove_inline(self, siblings: _Siblings, node: TextNode) -> Splice:
        """Remove a child from between brackets, with the comma that it no longer needs."""
        if (past_comma := self._comma_to_remove(siblings, node)) is not None:
            return self._swap(siblings.parent, node, _begin(node), past_comma, "")
        siblings.cut_back_to = siblings.end_before(node) or _begin(node)
        return self._swap(siblings.parent, node, siblings.cut_back_to, node.end, "")

    def _comma_to_remove(self, siblings: _Siblings, node: TextNode) -> int | None:
        """Where the comma after a child ends. None for the last child, which takes the comma before it."""
        comma = None if node.end == siblings.cut_back_to else _TO_NEXT_ITEM.match(self.text, node.end)
        if comma and (siblings.end_before(node) is None or self.text[comma.end()] not in "]}"):
            return comma.end()
        return None

    def _swap(self, parent: TextNode, node: TextNode, start: int, end: int, text: str) -> Splice:
        """Replace a span, and write the comments that it held after the new text."""
        comments = self._comments(node, start, end)
        line_end = self.style.newline + " " * self._column(_begin(node)) if parent.flow and comments else ""
        return Splice(start, end, text + "".join(f" {each}{line_end}" for each in comments))

    def _remove_lines(self, parent: TextNode, node: TextNode) -> Splice:
        """Remove the lines of a child of a block. Comments among them stay."""
        text = self.text
        begin = _begin(node) if parent.is_map else _dash_before(text, node.start)
        start, end = begin - self._column(begin), self._line_end(node)
        comments = self._comments(node, begin, end)
        if text[start:begin].strip():  # the first key after a dash: the next key takes its place
            following = min(_begin(child) for child in parent.children.values() if _begin(child) > begin)
            margin = self.style.newline + " " * (begin - start)
            return Splice(begin, following, "".join(each + margin for each in self._comments(node, begin, following)))
        line_break = 2 if text[start - 2 : start] == "\r\n" else 1
        return Splice(start - line_break, end, self._indented(comments, begin - start))

    def _margin(self, offset: int) -> str:
        """The blanks that open the line."""
        blanks = _BLANKS.match(self.text, offset - self._column(offset), offset)
        return blanks[0] if blanks else ""

    def _indented(self, lines: Sequence[str], indent: int) -> str:
        """The lines at an indentation, each after a line break, ready to insert at the end of a line."""
        return "".join(f"{self.style.newline}{' ' * indent}{line}" for line in lines)

    def _line_end(self, node: TextNode) -> int:
        """The end of the node's last line, after any comment on it and before the line break."""
        end = node.end
        while self.text[end - 1].isspace():  # a block scalar's span takes in the blank lines after it
            end -= 1
        rest = _REST_OF_LINE.match(self.text, end)
        return rest.end() if rest else end

    def _past_deeper_comments(self, at: int, indent: int) -> int:
        """Move from the end of a line past the comments indented further, which belong to the value above."""
        while (
            (line := _NEXT_LINE.match(self.text, at))
            and line[1][: indent + 1].isspace()
            and line[1].lstrip()[:1] == "#"
        ):
            at = line.end()
        return at

    def _ends_in_open_text(self, node: TextNode) -> bool:
        """Whether the node ends in a block scalar whose value a line after it would change.

        That is one that keeps its trailing blank lines (`|+`), or one that ends the text without a line break.
        """
        while node.children and not node.borrowed:
            node = max(node.children.values(), key=lambda child: child.end)
        span = self.text[node.start : node.end]
        return node.style in ("|", ">") and ("+" in span[:3] or not span.endswith(("\n", "\r")))

    def _comments(self, node: TextNode, start: int, end: int) -> list[str]:
        """The comments in a span of the node. A # within one of its scalars is not one."""
        comments = []
        for scalar in (*sorted(_scalars(node), key=lambda each: each.start), TextNode(end, end)):
            comments += _COMMENT.findall(self.text, start, max(scalar.start, start))
            start = max(start, scalar.end)
        return comments


class _Style(Struct, frozen=True):
    """How a document is laid out, so that new values can be written to match."""

    newline: str
    is_json: bool
    indent: str  # of a map within a map
    list_indent: int  # of a dash, from its key
    inline_lists: bool  # lists of scalars are written [a, b]

    @classmethod
    def of(cls, source: Source, root: TextNode, *, is_json: bool) -> "_Style":
        """Learn each habit from its first example in the text. Without one: two spaces, and dashes not indented."""
        text, column = source.text, source.column
        nodes = [node for node in _descendants(root) if node.key and node.children]
        blocks = [(node, column(node.key.start)) for node in nodes if node.key and not node.flow]
        maps = (column(node.opening) - of_key for node, of_key in blocks if node.is_map)
        lists = (column(_dash_before(text, node.opening)) - of_key for node, of_key in blocks if not node.is_map)
        scalar_lists = (node.flow for node in nodes if not node.is_map and node.children[0].text is not None)
        indent = " " * next(maps, 2)
        if root.flow:
            is_json = is_json or text[root.opening] == '"'  # JSON with a comment or a trailing comma
            indent = text[root.opening - column(root.opening) : root.opening]
            indent = indent[column(root.start) :] if indent.isspace() else ""
        line_break = LINE_BREAK.search(text)
        return cls(line_break[0] if line_break else "\n", is_json, indent, next(lists, 0), next(scalar_lists, False))

    def scalar(self, value: Json) -> str:
        """A scalar as text, quoted unless it is a string that is safe without."""
        plain = type(value) is str and not self.is_json and _PLAIN.fullmatch(value) and stays_text(value)
        return value if plain else json.dumps(value)

    def flow(self, value: Json, margin: str | None = None) -> str:
        """A value in flow style, on one line. Given the `margin` of its first line, indented JSON takes several."""
        if self.is_json:
            if margin is None or not self.indent:
                return json.dumps(value)
            return json.dumps(value, indent=self.indent).replace("\n", self.newline + margin)
        if type(value) is dict:
            return "{" + ", ".join(f"{self.scalar(key)}: {self.flow(item)}" for key, item in value.items()) + "}"
        return f"[{', '.join(map(self.flow, value))}]" if type(value) is list else self.scalar(value)

    def fits_on_a_line(self, value: Json) -> bool:
        """Whether the value belongs on its key's line, rather than in a block below it."""
        if not isinstance(value, dict | list) or not value:
            return True
        return self.inline_lists and type(value) is list and not any(isinstance(item, dict | list) for item in value)

    def below_key(self, value: Json) -> list[str]:
        """The lines of a map or a list, indented as under a key at column 0."""
        margin = self.indent if type(value) is dict else " " * self.list_indent
        return [margin + line for line in self.block(value)]

    def block(self, value: Json) -> list[str]:
        """The lines of a map or a list, at column 0."""
        lines = []
        if type(value) is dict:
            for key, item in value.items():
                if self.fits_on_a_line(item):
                    lines.append(f"{self.scalar(key)}: {self.flow(item)}")
                else:
                    lines += [f"{self.scalar(key)}:", *self.below_key(item)]
            return lines
        for item in value:
            first, *rest = [self.flow(item)] if self.fits_on_a_line(item) else self.block(item)
            lines += [f"- {first}", *(f"  {line}" for line in rest)]
        return lines


def _begin(node: TextNode) -> int:
    """Where an entry begins: at its key, if it has one."""
    return (node.key or node).start


def _names(step: Step) -> tuple[str | int, ...]:
    """The keys or positions that a step touches. A move has two."""
    return (step.path[-1], step.value) if step.op == "move" else (step.path[-1],)


def _scalars(node: TextNode) -> Iterator[TextNode]:
    """The keys, scalars and aliases that are written within the node, and its own key."""
    if node.key:
        yield node.key
    if node.text is not None or node.borrowed:
        yield node
    else:
        for child in node.children.values():
            if node.start <= _begin(child) < node.end:
                yield from _scalars(child)


def _descendants(node: TextNode) -> Iterator[TextNode]:
    for child in node.children.values():
        if not child.borrowed:
            yield child
            yield from _descendants(child)


def _dash_before(text: str, offset: int) -> int:
    """The offset of the dash that opens the list item at this offset."""
    return text.rfind("-", 0, offset)

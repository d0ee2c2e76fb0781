"""Where each value stands in a document's text: a tree with the shape of the value, which holds offsets."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from msgspec import Struct
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from gpuwarden.json_values import KeyPath

_Wanted = dict[str | int, "_Wanted"]


class TextNode:
    """The span of one value, from `start` up to `end`, with its `key` if it stands in a map.

    A scalar has its `text`, and a `style`: the quote, | or > that opens it, or nothing. A map or a list has `children`,
    and is `flow` if it is written between brackets. A node is `borrowed` if it comes from an alias or a merge key, so
    that its children are written elsewhere.
    """

    __slots__ = ("borrowed", "children", "end", "flow", "is_map", "key", "opening", "start", "style", "text")

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.opening = start  # where the first key or item starts, after any anchor or tag
        self.key: TextNode | None = None
        self.children: dict[str | int, TextNode] = {}
        self.text: str | None = None
        self.style = ""
        self.is_map = self.flow = self.borrowed = False

    def borrow(self) -> "TextNode":
        twin = TextNode(self.start, self.end)
        twin.key, twin.children, twin.text, twin.is_map = self.key, self.children, self.text, self.is_map
        twin.borrowed = True
        return twin


class Found(Struct, frozen=True):
    """A node, whether it is the `exact` one that was asked for, and whether the way to it led through an alias."""

    node: TextNode
    exact: bool
    borrowed: bool


def build_outline(events: Iterator[Any], paths: Iterable[KeyPath] | None = None) -> TextNode:
    """The nodes of a document that is known to be valid. With `paths`, keeps only the nodes along those paths."""
    wanted: _Wanted = {}
    for path in paths or ():
        level = wanted
        for step in path:
            level = level.setdefault(step, {})
    first = next(events, None)
    return _node(first, events, None if paths is None else wanted, {}) if first else TextNode(0, 0)


def find(root: TextNode, path: KeyPath) -> Found:
    """The node at the path, or the nearest one above it."""
    node, borrowed = root, False
    for step in path:
        if step not in node.children:
            return Found(node, False, borrowed)
        node = node.children[step]
        borrowed = borrowed or node.borrowed
    return Found(node, True, borrowed)


def _node(event: Any, events: Iterator[Any], wanted: _Wanted | None, anchors: dict[str, TextNode]) -> TextNode:
    kind = type(event)
    node = TextNode(event.start_mark.index, event.end_mark.index)
    if kind is AliasEvent:
        alias = anchors[event.anchor].borrow()
        alias.start, alias.end = node.start, node.end
        return alias
    if kind is ScalarEvent:
        node.text, node.style = event.value, event.style or ""
    else:
        node.is_map, node.flow = kind is MappingStartEvent, bool(event.flow_style)
        _read_children(node, events, None if event.anchor else wanted, anchors)
    if event.anchor:
        anchors[event.anchor] = node
    return node


def _read_children(node: TextNode, events: Iterator[Any], wanted: _Wanted | None, anchors: dict[str, TextNode]) -> None:
    """Read the events of a map or a list up to its end, and give the node its children and its `end`."""
    for position, event in enumerate(events):
        if type(event) is MappingEndEvent or type(event) is SequenceEndEvent:
            if node.flow:
                node.end = cast(Any, event).end_mark.index
            return
        if position == 0:
            node.opening = event.start_mark.index
        key = _node(event, events, None, anchors) if node.is_map else None
        step = position if key is None else key.text or ""
        is_merge = step == "<<" and key is not None and not key.style
        first = event if key is None else next(events)
        if wanted is not None and step not in wanted and not is_merge:
            node.end = _pass_over(first, events, anchors)
            continue
        child = _node(first, events, None if wanted is None or is_merge else wanted[step], anchors)
        child.key = key
        node.end = child.end
        if is_merge:
            for source in [child] if child.is_map else reversed(child.children.values()):
                node.children.update({name: item.borrow() for name, item in source.children.items()})
        else:
            node.children[step] = child


def _pass_over(event: Any, events: Iterator[Any], anchors: dict[str, TextNode]) -> int:
    """Skip a value's events, and return its end. Only its anchors get nodes, since a wanted value may refer to them."""
    is_flow: list[bool] = []  # for each open map or list
    end = 0
    while True:
        kind = type(event)
        if kind is MappingEndEvent or kind is SequenceEndEvent:
            if is_flow.pop():
                end = event.end_mark.index
        elif event.anchor:
            end = _node(event, events, None, anchors).end
        elif kind is ScalarEvent:
            end = event.end_mark.index
        else:
            is_flow.append(event.flow_style)
        if not is_flow:
            return end
        event = next(events)

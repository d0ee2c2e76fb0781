"""Where each value stands in a document's text."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

from msgspec import Struct
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from gpuwarden.json_values import KeyPath

_Wanted = dict[str | int, "_Wanted"]


class Node:
    """A value's span in characters. It is `borrowed` if it comes from an alias or a merge key, so has no text here."""

    __slots__ = ("borrowed", "children", "end", "flow", "is_map", "key", "opening", "start", "style", "text")

    def __init__(self, start: int, end: int) -> None:
        self.start = start
        self.end = end
        self.opening = start  # where the first key or item starts, after any anchor or tag
        self.key: Node | None = None
        self.children: dict[str | int, Node] = {}
        self.text: str | None = None
        self.style = ""
        self.is_map = self.flow = self.borrowed = False

    def borrow(self) -> "Node":
        twin = Node(self.start, self.end)
        twin.key, twin.children, twin.text, twin.is_map = self.key, self.children, self.text, self.is_map
        twin.borrowed = True
        return twin


class Found(Struct, frozen=True):
    node: Node
    exact: bool
    borrowed: bool


def build_outline(events: Iterator[Any], paths: Iterable[KeyPath] | None = None) -> Node:
    """The nodes of a document that is known to be valid. With `paths`, keeps only the nodes along those paths."""
    wanted: _Wanted = {}
    for path in paths or ():
        level = wanted
        for step in path:
            level = level.setdefault(step, {})
    first = next(events, None)
    return _node(first, events, None if paths is None else wanted, {}) if first else Node(0, 0)


def find(root: Node, path: KeyPath) -> Found:
    """The node at the path, or the nearest one above it."""
    node, borrowed = root, False
    for step in path:
        if step not in node.children:
            return Found(node, False, borrowed)
        node = node.children[step]
        borrowed = borrowed or node.borrowed
    return Found(node, True, borrowed)


def _node(event: Any, events: Iterator[Any], wanted: _Wanted | None, anchors: dict[str, Node]) -> Node:
    kind = type(event)
    node = Node(event.start_mark.index, event.end_mark.index)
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


def _read_children(node: Node, events: Iterator[Any], wanted: _Wanted | None, anchors: dict[str, Node]) -> None:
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


def _pass_over(event: Any, events: Iterator[Any], anchors: dict[str, Node]) -> int:
    """Where a value ends. It gets nodes only for its anchors, which a value that is wanted may refer to."""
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

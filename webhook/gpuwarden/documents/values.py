"""Turns parser events into JSON values, without recursion and within the limits."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from gpuwarden.documents.problems import ParseError
from gpuwarden.documents.scalars import SPECIAL_STARTS, as_key, read_plain, read_tagged
from gpuwarden.json_values import Json, JsonMap, KeyPath
from gpuwarden.limits import MAX_ALIAS_EXPANSION, MAX_DEPTH, TOO_DEEP
from gpuwarden.wording import quote

_MERGE: Any = object()


class Shadowed(Struct, frozen=True):
    """A value that a later duplicate of its key has replaced."""

    path: KeyPath
    value: Json


def build_value(events: Iterable[Any]) -> tuple[Json, list[Shadowed]]:  # noqa: C901 - not split, for speed
    """Read one node from the events, and stop after it."""
    shadowed: list[Shadowed] = []
    anchors: dict[str, tuple[Json, int, int]] = {}  # the value, how many values it holds, how deep it nests
    merged: dict[int, set[str]] = {}  # by depth: keys that came from "<<" and may be overridden
    # For each open map or list: its parent, its key there, its anchor, and `size` and `deepest` when it opened.
    stack: list[tuple[Any, Any, str | None, int, int]] = []
    parent: Any = None
    key: Any = None
    size = expansion = deepest = 0
    event: Any = None
    try:
        for event in events:
            kind = type(event)
            size += 1
            if kind is ScalarEvent:
                value = event.value
                if event.tag:
                    value = read_tagged(event.tag, value)
                elif not event.style and value[:1] in SPECIAL_STARTS:
                    is_merge = value == "<<" and key is None and type(parent) is dict
                    value = _MERGE if is_merge else read_plain(value)
                if event.anchor:
                    anchors[event.anchor] = ("<<" if value is _MERGE else value, 1, 0)
            elif kind is MappingEndEvent or kind is SequenceEndEvent:
                value = parent
                if merged:
                    merged.pop(len(stack), None)
                parent, key, anchor, size_before, deepest_before = stack.pop()
                if anchor:
                    anchors[anchor] = (value, size - size_before, deepest - len(stack))
                if deepest_before > deepest:
                    deepest = deepest_before
            elif kind is AliasEvent:
                if event.anchor not in anchors:
                    raise ValueError(f"the alias {quote(event.anchor)} has no finished anchor above it")
                value, weight, height = anchors[event.anchor]
                size += weight
                expansion += weight
                deepest = max(deepest, len(stack) + height)
                if expansion > MAX_ALIAS_EXPANSION:
                    raise ValueError(f"aliases expand past the limit of {MAX_ALIAS_EXPANSION:,} values")
                if deepest > MAX_DEPTH:
                    raise ValueError(TOO_DEEP)
            else:
                stack.append((parent, key, event.anchor, size, deepest))
                deepest = len(stack)
                if deepest > MAX_DEPTH:
                    raise ValueError(TOO_DEEP)
                parent = {} if kind is MappingStartEvent else []
                key = None
                continue

            if type(parent) is not dict:
                if parent is None:
                    return value, shadowed
                parent.append(value)
            elif key is None:
                key = value if type(value) is str or value is _MERGE else as_key(value)
            else:
                if key is _MERGE:
                    merged.setdefault(len(stack), set()).update(_merge_into(parent, value))
                else:
                    if key in parent and key not in merged.get(len(stack), ()):
                        shadowed.append(Shadowed((*_path_of(stack), key), parent[key]))
                    parent[key] = value
                key = None
    except ValueError as error:
        raise ParseError(str(error), event.start_mark.index) from None
    return None, shadowed


def _merge_into(target: JsonMap, value: Json) -> set[str]:
    sources = value if type(value) is list else [value]
    if any(type(source) is not dict for source in sources):
        raise ValueError('"<<" merges a map or a list of maps')
    for source in reversed(sources):
        target.update(source)
    return {key for source in sources for key in source}


def _path_of(stack: list[tuple[Any, Any, str | None, int, int]]) -> KeyPath:
    steps = (len(parent) if type(parent) is list else key for parent, key, *_ in stack[1:])
    return tuple(step for step in steps if isinstance(step, str | int))

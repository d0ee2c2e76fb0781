"""Turns parser events into JSON values, without recursion and within the limits.

Scalars are read as kubectl reads them (go-yaml 2), which follows neither YAML 1.1 nor 1.2.
"""

import base64
import binascii
import math
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from gpuwarden.documents.problems import ParseError
from gpuwarden.json_values import MISSING, Json, JsonMap, KeyPath
from gpuwarden.limits import MAX_ALIAS_EXPANSION, MAX_DEPTH, TOO_DEEP
from gpuwarden.regex import regex
from gpuwarden.wording import quote

_MERGE: Any = object()
_WORDS: dict[str, Json] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL"), None),
}
_NUMBER_STARTS = frozenset("+-.0123456789")
# Any other unquoted scalar is text, unless it starts like a number. Most are, and need no call of `_read_plain`.
_SPECIAL_WORDS = frozenset((*_WORDS, "<<"))
_INTEGER = regex(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]+)|[1-9][0-9]*|0)")
_FLOAT = regex(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_JSON = regex(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_LONGEST_NUMBER = 400  # in characters; more digits overflow a float64, and Go then reads them as text
_RESOLVING_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


class Shadowed(Struct, frozen=True):
    """A value that a later duplicate of its key has replaced."""

    path: KeyPath
    value: Json


def build_value(events: Iterable[Any]) -> tuple[Json, list[Shadowed]]:  # noqa: C901 - not split, for speed
    """Read one value from the events, and stop after it. Also gives the values that duplicate keys have replaced."""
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
                    value = _read_tagged(event.tag, value)
                elif not event.style and (value in _SPECIAL_WORDS or value[0] in _NUMBER_STARTS):
                    is_merge = value == "<<" and key is None and type(parent) is dict
                    value = _MERGE if is_merge else _read_plain(value)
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
                key = value if type(value) is str or value is _MERGE else _as_key(value)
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
    """Copy in the maps that a "<<" key names, and return their keys."""
    sources = value if type(value) is list else [value]
    if any(type(source) is not dict for source in sources):
        raise ValueError('"<<" merges a map or a list of maps')
    for source in reversed(sources):
        target.update(source)
    return {key for source in sources for key in source}


def _path_of(stack: list[tuple[Any, Any, str | None, int, int]]) -> KeyPath:
    """The path of the innermost map or list that is open."""
    steps = (len(parent) if type(parent) is list else key for parent, key, *_ in stack[1:])
    return tuple(step for step in steps if isinstance(step, str | int))


def stays_text(text: str) -> bool:
    """Whether the text, unquoted, would not be taken for a number, a boolean or null."""
    try:
        return type(_read_plain(text)) is str and text != "<<"
    except ValueError:
        return False


def _read_plain(text: str) -> Json:
    """The value of an unquoted scalar. Raises ValueError for one that JSON cannot hold."""
    word = _WORDS.get(text, MISSING)
    if word is not MISSING:
        return word
    if text[0] not in _NUMBER_STARTS or len(text) > _LONGEST_NUMBER:
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        return int(digits, 8 if integer[1] else 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    if _NOT_JSON.fullmatch(text):
        raise ValueError(f"{text} is not a number that Kubernetes accepts; quote it if it is text")
    return text


def _read_tagged(tag: str, text: str) -> Json:
    if tag in _RESOLVING_TAGS:
        return _read_plain(text)
    if tag == "tag:yaml.org,2002:binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except binascii.Error:
            raise ValueError("the !!binary value is not base64") from None
    return text


def _as_key(value: Json) -> str:
    """A key as text. JSON has no other, so kubectl spells out numbers and booleans."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | float):
        return str(value)
    raise ValueError("a key must be text, not null, a list or a map")

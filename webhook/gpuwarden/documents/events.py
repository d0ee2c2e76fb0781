"""Parser events for YAML (from libyaml) and for JSON, so that one reader serves both."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from gpuwarden.regex import regex
from gpuwarden.wording import encodable

_Parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_JSON_TOKEN = regex(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|[^][{}\s,:"]+')
_ESCAPE = regex(r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(?P<half>\\u[dD][89a-fA-F][0-9a-fA-F]{2})")
_BRACKETS: dict[str, Any] = {
    "{": yaml.MappingStartEvent,
    "[": yaml.SequenceStartEvent,
    "}": yaml.MappingEndEvent,
    "]": yaml.SequenceEndEvent,
}


def yaml_events(text: str) -> Iterator[Any]:
    """Events of the first document, starting at its root node. Like kubectl, ignores the rest."""
    parser = _Parser(encodable(text))
    parser.get_event()
    if isinstance(parser.get_event(), yaml.StreamEndEvent):
        return iter(())
    return iter(parser.get_event, None)


def without_half_pairs(text: str) -> str:
    """Replace each lone half of a surrogate pair with U+FFFD, as Go does. The length is kept, so positions hold."""
    if "\\ud" in text or "\\uD" in text:
        text = _ESCAPE.sub(lambda escape: "\\ufffd" if escape["half"] else escape[0], text)
    return encodable(text)


def json_events(text: str) -> Iterator[Any]:
    """Events of text that is known to be valid JSON."""
    for match in _JSON_TOKEN.finditer(without_half_pairs(text)):
        token = match[0]
        start, end = (yaml.Mark("", index, 0, 0, None, 0) for index in match.span())
        if token in "{[":
            yield _BRACKETS[token](None, None, True, start, end, True)
        elif token in "}]":
            yield _BRACKETS[token](start, end)
        elif token[0] == '"':
            value = json.loads(token) if "\\" in token else token[1:-1]
            yield yaml.ScalarEvent(None, None, (False, True), value, start, end, '"')
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token, start, end, None)

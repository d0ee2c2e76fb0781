"""Helpers for putting users' text into messages."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from gpuwarden.regex import regex

_LONGEST_QUOTE = 80
_MOST_CHOICES = 64
_LISTED_BY = {"rule": "gpuwarden explain", "command": "gpuwarden --help"}
_CLAUSE_MARKS = regex(r'"[^"]{0,200}"|`[^`]{0,200}`|[()]|; ')
_SURROGATE = regex("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Replace each byte that was not UTF-8, and each lone half of a surrogate pair, with U+FFFD, as Go does."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Spell out control characters, so that the text stays on one line and cannot send commands to a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def clip(text: str, width: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def quote(value: object) -> str:
    """A value as a message shows it: clipped and in quotes, or in a word if it is a map or a list."""
    if isinstance(value, dict):
        return "a map"
    if isinstance(value, list):
        return "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f'"{clip(str(value))}"'


def listing(items: Iterable[str], most: int = 4) -> str:
    """The first few distinct items with commas between, and a count of the rest."""
    names = list(dict.fromkeys(items))
    shown = ", ".join(clip(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def added_up(terms: Iterable[str], most: int = 4) -> str:
    """The first few terms with plus signs between, and dots for the rest."""
    first = list(islice(terms, most + 1))
    return " + ".join([*first[:most], "..."] if len(first) > most else first)


def clauses(text: str) -> list[str]:
    """A sentence in parts, split at each semicolon that is outside brackets and quotes."""
    parts, start, depth = [], 0, 0
    for mark in _CLAUSE_MARKS.finditer(text):
        if mark[0] == "; " and not depth:
            parts.append(text[start : mark.start()])
            start = mark.end()
        depth = max(depth + (mark[0] == "(") - (mark[0] == ")"), 0)
    return [*parts, text[start:]]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.0) -> str | None:
    """The choice most like the word, in any case. None if none is as alike as `cutoff`, on a scale from 0 to 1."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(clip(word.lower()), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def near_miss(word: str, choices: Iterable[str]) -> str | None:
    """The choice that the word is a slip for: about one letter in five may differ, or one in a short word."""
    return nearest(word, choices, 0.75 if len(word) <= 4 else 0.8)


def unknown(what: str, word: object, choices: Iterable[str]) -> str:
    """The message for a word that is none of the choices, with the one that was probably meant."""
    valid, opening = list(choices), f"unknown {what} {quote(word)}"
    if not valid:
        return f"{opening}; none is expected here"
    all_valid = f"(valid: {listing(valid, _MOST_CHOICES)})"
    if meant := near_miss(str(word), valid):
        message = f'{opening}; did you mean "{meant}"?'
        return f"{message} {all_valid}" if len(valid) <= 10 else message
    return f"{opening}; `{_LISTED_BY[what]}` lists them" if what in _LISTED_BY else f"{opening} {all_valid}"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *rows))

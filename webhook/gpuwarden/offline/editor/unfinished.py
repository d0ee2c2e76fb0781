"""Lines that are valid YAML, but that the author is plainly still typing."""

import re
from collections.abc import Callable, Hashable
from typing import TypeVar

from gpuwarden.documents.source import LINE_BREAK, Source

T = TypeVar("T")

_UNFINISHED = re.compile(
    r"""(?P<margin>[ ]*+(?:-[ ]++)*+)
    (?: [\w./"'-]++:(?:[ ]++(?P<value>""|''|[+.-]|[0-9]++[.e]))?  # a key with no value, or with the start of one
    | (?P<word>[A-Za-z][\w./-]*+)                                # a key with no colon yet
    )(?:[ ]++\#.*)?[ ]*+""",
    re.VERBOSE,
)


def settled(
    source: Source, saved: str, judge: Callable[[Source], list[T]], identity: Callable[[T], Hashable]
) -> list[T]:
    """What `judge` finds both with the unfinished lines and without them. A line that was saved is finished."""
    found = judge(source)
    if not found or source.text == saved:
        return found
    lines = LINE_BREAK.split(source.text)
    without = _without_unfinished(lines, set(LINE_BREAK.split(saved)))
    if without == lines:
        return found
    remaining = set(map(identity, judge(Source(source.name, "\n".join(without)))))
    return [each for each in found if identity(each) in remaining]


def _without_unfinished(lines: list[str], saved: set[str]) -> list[str]:
    """Every other line keeps its number."""
    result = list(lines)
    written = [at for at, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")]
    texts = ["", *(lines[at] for at in written), ""]
    for at, before, line, after in zip(written, texts, texts[1:], texts[2:], strict=False):
        if line not in saved and (match := _UNFINISHED.fullmatch(line)) and _is_unfinished(match, before, after):
            result[at] = match["margin"]
    return result


def _is_unfinished(match: re.Match[str], before: str, after: str) -> bool:
    if match["word"]:
        return "-" not in match["margin"] and before.rstrip().endswith(":")
    depth, next_depth = len(match["margin"]), len(after) - len(after.lstrip())
    has_entries = next_depth > depth or (next_depth == depth and after.split(maxsplit=1)[:1] == ["-"])
    return bool(match["value"]) or not has_entries

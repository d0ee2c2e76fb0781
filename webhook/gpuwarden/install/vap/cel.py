"""Pieces of CEL. Policy text enters an expression only through `text` and `glob_pattern`."""

import re
from collections.abc import Iterable

from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.regex import regex
from gpuwarden.wording import quote

_GLOB_PART = regex(r"\[!?[-a-zA-Z0-9]+\]|.", re.DOTALL)


class InexpressibleError(Exception):
    """Its text says why CEL cannot give the engine's verdict."""


def text(value: str) -> str:
    safe = (char if " " <= char <= "~" and char not in "'\\" else f"\\U{ord(char):08x}" for char in value)
    return f"'{''.join(safe)}'"


def array(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def all_of(parts: Iterable[str]) -> str:
    return "(" + (" && ".join(parts) or "true") + ")"


def glob_pattern(globs: Iterable[str]) -> str:
    """A literal that holds one RE2 pattern for all the globs."""
    patterns = ("".join(_glob_part(part, glob) for part in _GLOB_PART.findall(glob)) for glob in globs)
    return text(f"(?s)^({'|'.join(patterns)})$")


def _glob_part(part: str, glob: str) -> str:
    if part in ("*", "?"):
        return ".*" if part == "*" else "."
    if part == "[" or any(low > high for low, high in re.findall(r"(?=(\w)-(\w))", part)):
        raise InexpressibleError(f"the glob {quote(glob)} has a character class that cannot be translated")
    if len(part) > 1:
        return part.replace("[!", "[^")
    if part.isascii() and (part.isalnum() or part in "-_/:@"):
        return part
    return "[.]" if part == "." else f"\\x{{{ord(part):x}}}"


def selects(term: NodeSelectorTerm, labels: str) -> list[str]:
    return [_requirement(need, labels) for need in term]


def _requirement(need: Requirement, labels: str) -> str:
    key = text(need.key)
    held = f"{key} in {labels}" + (f" && {labels}[{key}] in {array(map(text, need.values))}" if need.values else "")
    return f"({held})" if need.operator in ("In", "Exists") else f"!({held})"

"""The globs in which a policy may give names, as `fnmatch` reads them."""

import fnmatch
from collections.abc import Iterable

from gpuwarden.regex import regex

WILDCARD = regex(r"[*?]|\[!?\]?[^\]]*\]")  # a "]" that comes first in a class does not close it


def is_glob(text: str) -> bool:
    """Whether it has a wildcard, and so is no plain name."""
    return WILDCARD.search(text) is not None


class Globs:
    """A set of names and globs. The globs are tried only when the plain names fail."""

    __slots__ = ("_pattern", "is_plain", "plain")

    def __init__(self, globs: Iterable[str]) -> None:
        self.plain = frozenset(globs)  # all as they are written, the globs too
        wild = [fnmatch.translate(glob) for glob in self.plain if is_glob(glob)]
        self.is_plain = not wild
        self._pattern = regex("|".join(wild)) if wild else None

    def __contains__(self, name: str) -> bool:
        return name in self.plain or (self._pattern is not None and self._pattern.match(name) is not None)

"""Patterns in gitignore's syntax. Imported only when there are some, as pathspec is slow to load."""

import re
from collections.abc import Iterable
from pathlib import Path

from pathspec import GitIgnoreSpec

from gpuwarden.wording import quote


def pattern_fault(line: str) -> str | None:
    try:
        GitIgnoreSpec.from_lines([line], backend="simple")
    except (ValueError, re.error):
        return f"{quote(line)} is no pattern in gitignore's syntax"
    return None


class Patterns:
    """The lines of a .gitignore that lies in `base`. As in git, a malformed line matches nothing."""

    def __init__(self, base: Path, lines: Iterable[str]) -> None:
        self._base = base
        self._lines = [line for line in lines if not pattern_fault(line)]
        # Given "a/", pathspec answers for what the folder holds. A walk asks about the folder itself, as git does,
        # so we match bare names, and keep the lines that end in a slash for folders.
        for_files = [line for line in self._lines if not line.rstrip().endswith("/")]
        for_folders = [re.sub(r"(?<=[^!/\\])/ *$", "", line) for line in self._lines]
        self._for_files = GitIgnoreSpec.from_lines(for_files, backend="simple")
        self._for_folders = GitIgnoreSpec.from_lines(for_folders, backend="simple")

    def excludes(self, path: Path, *, is_folder: bool) -> bool | None:
        """Whether the last line that matches the path excludes it. None if no line matches."""
        if path == self._base or not path.is_relative_to(self._base):
            return None
        spec = self._for_folders if is_folder else self._for_files
        return spec.check_file(path.relative_to(self._base).as_posix()).include

    def sparing(self, folder: Path) -> "Patterns":
        """These patterns, without the lines that exclude the folder as a whole."""
        if not self.excludes(folder, is_folder=True):
            return self
        kept = (line for line in self._lines if not Patterns(self._base, [line]).excludes(folder, is_folder=True))
        return Patterns(self._base, kept)

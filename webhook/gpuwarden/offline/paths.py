"""A file's path as files are compared and as reports show it, and the git repository that it lies in."""

import os
from pathlib import Path


def real(name: str | Path) -> Path:
    """The absolute path, with links followed. Unlike `Path.resolve`, it does not raise at a loop of links."""
    return Path(os.path.realpath(name))


def shown(path: Path) -> str:
    """A path as reports name it: from the working folder, if it lies below that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def repository_top(folder: Path) -> Path | None:
    """The top of the git working tree that holds an absolute folder, if one does."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)

"""Finds the YAML and JSON files in a folder."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gpuwarden.documents.problems import Problem

_EXTENSIONS = (".yaml", ".yml", ".json")
# A mounted ConfigMap keeps a second copy of each file under "..data"; "._" marks macOS metadata.
_SKIPPED_PREFIXES = ("..", "._", ".#")
_SKIPPED_FOLDERS = {".git", ".hg", ".venv", ".tox", "node_modules", "__pycache__", "__MACOSX"}


def is_document(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS)


def stamps(paths: Iterable[str | Path]) -> list[object]:
    """A value that changes whenever a file in the paths is added, changed or removed."""
    found: list[object] = []
    for path in map(str, paths):
        for file in walk(path) if os.path.isdir(path) else [path]:  # noqa: PTH112
            try:
                # The kubelet updates a ConfigMap by swapping a link. stat() follows it, and sees a new inode.
                status = Path(str(file)).stat()
                found.append((file, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            except OSError:  # loading reports it
                found.append(file)
    return found


def walk(folder: str, is_excluded: Callable[[str, bool], bool] | None = None) -> Iterator[str | Problem]:
    """The YAML and JSON files below a folder, in a stable order. Follows links, and enters no folder twice.

    `is_excluded` is given a path and whether it is a folder. An excluded folder is not entered.
    """
    seen = set()
    pending = [folder]
    while pending:
        current = pending.pop()
        if (real := os.path.realpath(current)) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(current), key=lambda entry: entry.name)
        except OSError as error:
            yield Problem(current, None, f"cannot be read: {error.strerror}")
            continue
        folders = []
        for entry in entries:
            if entry.name.startswith(_SKIPPED_PREFIXES) or entry.name in _SKIPPED_FOLDERS:
                continue
            path = entry.path.removeprefix("./")
            is_folder = os.path.isdir(path)  # noqa: PTH112 - entry.is_dir() would raise on a loop of links
            if not (is_folder or is_document(entry.name)) or (is_excluded and is_excluded(path, is_folder)):
                continue
            if is_folder:
                folders.append(path)
            else:
                regular = os.path.isfile(path)  # noqa: PTH113
                yield path if regular else Problem(path, None, "is a pipe, a device or a broken link")
        pending.extend(reversed(folders))

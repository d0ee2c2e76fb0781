"""Turns the paths that the user gave into the files to read."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.folders import walk
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import Source, read_bytes
from gpuwarden.limits import MAX_FILE_BYTES
from gpuwarden.offline.exclusions import Exclusions

STDIN = "<stdin>"


class Target(Struct, frozen=True):
    name: str
    # A file that was asked for by name must hold objects; one that a folder yields need not.
    named: bool
    data: bytes | None = None
    problem: Problem | None = None
    found_in: tuple[str, ...] = ()  # the given folders that yield it; none if it was asked for by name

    def read(self) -> Source:
        if self.problem:
            raise InputError(self.problem)
        return Source.read(self.name) if self.data is None else Source.decode(self.name, self.data)


def find_targets(
    paths: Iterable[str], *, skip_others: bool = False, exclusions: Exclusions | None = None
) -> list[Target]:
    """With `skip_others`, as a commit hook passes it, a named file is treated as if found in the working folder."""
    exclusions = exclusions or Exclusions()
    targets: dict[str, Target] = {}
    for path in dict.fromkeys(paths):
        if path == "-":
            targets[path] = Target(STDIN, not skip_others, sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
        elif Path(path).is_dir():
            for found in walk(path, exclusions.within(path)):
                name, problem = (found.file, found) if isinstance(found, Problem) else (found, None)
                key = os.path.normpath(name)
                if key not in targets:
                    targets[key] = Target(name, False, None, problem, (path,))
                elif targets[key].found_in:
                    targets[key] = replace(targets[key], found_in=(*targets[key].found_in, path))
        elif Path(path).is_fifo():  # a pipe, as from <(helm template), can be read only once
            targets[os.path.normpath(path)] = Target(path, not skip_others, read_bytes(path))
        elif not skip_others:
            targets[os.path.normpath(path)] = Target(path, True)
        elif not exclusions.covers(path):
            targets.setdefault(os.path.normpath(path), Target(path, False, found_in=(".",)))
    return list(targets.values())

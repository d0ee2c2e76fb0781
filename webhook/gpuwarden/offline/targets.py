"""Finds the files to read: those in the paths that the user gave, less what is excluded.

It also tells which of them are others' code, which `check` judges and `fix` leaves alone.
"""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.folders import walk
from gpuwarden.documents.problems import InputError, Problem, UserError
from gpuwarden.documents.source import LINE_BREAK, Source, read_bytes
from gpuwarden.limits import MAX_FILE_BYTES
from gpuwarden.offline.paths import real, repository_top
from gpuwarden.offline.project import NO_PROJECT, Project

if TYPE_CHECKING:
    from gpuwarden.offline.patterns import Patterns

STDIN = "<stdin>"
# Copies of other projects, and what package managers install. The next update would undo a fix there.
_OTHERS_FOLDERS = frozenset({
    "vendor", "vendored", "_vendor", "third_party", "third-party", "thirdparty", "3rdparty", "3rd_party", "3rd-party",
    "node_modules", "bower_components", ".yarn",
    "venv", ".venv", ".tox", ".nox", ".eggs", ".direnv", ".pixi", "site-packages", "dist-packages", "__pypackages__",
    ".terraform", ".terragrunt-cache", ".external_modules", ".cache",
})  # fmt: skip
# These mark a Python or conda environment, whatever its name.
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


class Target(Struct, frozen=True):
    """One file to read. `data` is set for a stream, which can be read only once."""

    name: str
    # A file that was asked for by name must hold objects; one that a folder yields need not.
    named: bool
    data: bytes | None = None
    problem: Problem | None = None
    found_in: tuple[str, ...] = ()  # the user's folders that hold it; none if it was asked for by name

    def read(self) -> Source:
        if self.problem:
            raise InputError(self.problem)
        return Source.read(self.name) if self.data is None else Source.decode(self.name, self.data)


class Exclusions:
    """Which files and folders to pass over.

    The last pattern that matches wins, in this order: .gitignore files from the top down, the project's excludes, and
    the `globs` of --exclude.
    """

    def __init__(self, project: Project = NO_PROJECT, globs: Sequence[str] = ()) -> None:
        if globs:
            from gpuwarden.offline.patterns import pattern_fault

            if fault := next(filter(None, map(pattern_fault, globs)), None):
                raise UserError(f"--exclude: {fault}")
        self._project = project
        self._project_folder = project.folder.resolve()
        self._of_project = _compiled(self._project_folder, project.spec.exclude)
        self._gitignores: dict[Path, list[Patterns]] = {}
        self._is_empty = not (globs or project.spec.exclude or project.spec.respect_gitignore)
        self._of_globs = cache(lambda base: _compiled(base, [_anchored(glob, base) for glob in globs]))

    def within(self, folder: str) -> Callable[[str, bool], bool] | None:
        """The test by which `walk` passes over paths in a folder. Patterns that exclude all of it do not count."""
        if self._is_empty:
            return None
        top = _absolute(folder)
        # Globs start at the working folder, unless that does not hold this one.
        base = Path.cwd() if top.is_relative_to(Path.cwd()) else top
        spared = cache(lambda patterns: patterns.sparing(top))

        def is_excluded(name: str, is_folder: bool) -> bool:
            path = top / os.path.relpath(name, folder)
            return _excludes(map(spared, self._in_force(path.parent, base)), path, is_folder=is_folder)

        return is_excluded

    def covers(self, file: str) -> bool:
        """Whether a walk from the top would pass over this file."""
        if self._is_empty:
            return False
        path, base = _absolute(file), Path.cwd()
        return any(
            _excludes(self._in_force(each.parent, base), each, is_folder=each != path) for each in (path, *path.parents)
        )

    def _in_force(self, folder: Path, base: Path) -> "list[Patterns]":
        ignored = self._gitignores_for(folder) if self._project.spec.respect_gitignore else []
        return [*ignored, *self._of_project, *self._of_globs(base)]

    def _gitignores_for(self, folder: Path) -> "list[Patterns]":
        """The .gitignore files over a folder, from the top of its repository, or else from the project's folder."""
        if folder not in self._gitignores:
            top = repository_top(folder)
            below = (top or self._project_folder) in folder.parents
            found = list(self._gitignores_for(folder.parent)) if below else []
            file = folder / ".gitignore"
            if (top or folder.is_relative_to(self._project_folder)) and os.path.isfile(file):  # noqa: PTH113
                found += _compiled(folder, LINE_BREAK.split(Source.read(file).text))
            self._gitignores[folder] = found
        return self._gitignores[folder]


def find_targets(
    paths: Iterable[str], *, skip_others: bool = False, exclusions: Exclusions | None = None
) -> list[Target]:
    """The files in the paths, each once.

    With `skip_others`, which a commit hook passes, a named file is treated as if found in the working folder.
    """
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


def others_folder(target: Target) -> str | None:
    """The folder of others' code that holds the file, unless the user named that folder or something in it."""
    folders = [_others_folder_below(top, target.name) for top in target.found_in]
    return folders[0] if folders and all(folders) else None


def others_folders(targets: Iterable[Target]) -> list[str]:
    """The folders of others' code that hold these files. One file stands for its neighbours, unless it is a link."""
    by_folder = {
        (each.found_in, each.name if os.path.islink(each.name) else os.path.dirname(each.name)): each  # noqa: PTH114, PTH120
        for each in targets
    }
    return list(dict.fromkeys(filter(None, map(others_folder, by_folder.values()))))


def _compiled(base: Path, lines: Sequence[str]) -> "list[Patterns]":
    if not lines:
        return []
    from gpuwarden.offline.patterns import Patterns

    return [Patterns(base, lines)]


def _excludes(in_force: "Iterable[Patterns]", path: Path, *, is_folder: bool) -> bool:
    answers = (patterns.excludes(path, is_folder=is_folder) for patterns in reversed(list(in_force)))
    return next((answer for answer in answers if answer is not None), False)


def _absolute(name: str) -> Path:
    """An absolute path. Links inside the working folder keep their names, which is how patterns know them."""
    path = Path(os.path.abspath(name))  # noqa: PTH100
    return path if path.is_relative_to(Path.cwd()) else real(path)


def _anchored(glob: str, base: Path) -> str:
    """A glob in gitignore's syntax. A shell completes paths as ./a, ../a or /home/a, which would match nothing."""
    if glob.startswith(("./", "../", "/")) and base in (path := _absolute(glob)).parents:
        return "/" + path.relative_to(base).as_posix() + "/" * glob.endswith("/")
    return glob


def _others_folder_below(top: str, file: str) -> str | None:
    # A fix is written through links, so what counts is where the file really lies.
    real_top, real_file = real(top), real(file)
    shared = len(os.path.commonprefix([real_top.parts, real_file.parts]))  # noqa: RUF071 - these are whole names
    folders = [Path(*real_file.parts[:depth]) for depth in range(shared + 1, len(real_file.parts))]
    if shared < len(real_top.parts):  # vendor/ may itself be a link to somewhere outside
        folders += [real_top / each for each in Path(os.path.relpath(file, top)).parents[:-1]]
    found = next(filter(_is_others, folders), None)
    return os.path.normpath(Path(top, os.path.relpath(found, real_top))) if found else None


def _is_others(folder: Path) -> bool:
    return folder.name.lower() in _OTHERS_FOLDERS or any(
        os.path.lexists(folder / marker) for marker in _ENVIRONMENT_MARKERS
    )

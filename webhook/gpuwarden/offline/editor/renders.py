"""Renders what a saved file affects, away from the server's loop, and keeps the findings for each file."""

import asyncio
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import LINE_BREAK, Source
from gpuwarden.limits import MAX_BUFFER_BYTES
from gpuwarden.offline.editor.settings import EditorSettings
from gpuwarden.offline.targets import Exclusions, find_targets
from gpuwarden.report.results import Entry
from gpuwarden.wording import encodable


class Found(Struct, frozen=True):
    """A finding or an error of a render, with the text of the file in which its lines are counted."""

    file: Path
    text: str
    item: Entry | Problem


class RecipeFindings(Struct, frozen=True):
    """What one chart or overlay gave."""

    declared_in: Path
    found: list[Found]


class Renders:
    def __init__(self, show: Callable[[Iterable[Path]], None], log: Callable[[str], None]) -> None:
        """`show` is given the files whose findings have changed."""
        self._show, self._log = show, log
        self._reports: dict[tuple[Path, str], RecipeFindings] = {}  # by the project's folder and the recipe's title
        self._saved: dict[Path, EditorSettings] = {}
        self._worker = ThreadPoolExecutor(1)
        self._task: asyncio.Task[None] | None = None

    def found_in(self, file: Path) -> list[Found]:
        real = file.resolve()
        return [each for report in self._reports.values() for each in report.found if each.file == real]

    def saved(self, file: Path, settings: EditorSettings) -> None:
        if not settings.problems and (settings.project.spec.renders_something or self._reports):
            self._saved[file] = settings
            if not self._task or self._task.done():
                self._task = asyncio.get_running_loop().create_task(self._work())

    async def _work(self) -> None:
        """One render at a time, so that an older result never replaces a newer."""
        while self._saved:
            file = next(iter(self._saved))
            settings = self._saved.pop(file)
            try:
                reports, notes = await asyncio.get_running_loop().run_in_executor(self._worker, _render, file, settings)
            except InputError as error:
                self._log(f"Not rendered: {error}")
                continue
            for note in notes:
                self._log(note)
            self._keep(reports, file.resolve(), settings)

    def _keep(self, reports: dict[str, RecipeFindings], saved: Path, settings: EditorSettings) -> None:
        project = settings.project
        folder = project.folder.resolve()
        is_project = bool(project.document and Path(project.document.source.name).resolve() == saved)
        stale = [
            key
            for key, report in self._reports.items()
            if key[0] == folder and (is_project or key[1] in reports or report.declared_in == saved)
        ]
        changed = [*map(self._reports.pop, stale), *reports.values()]
        self._reports |= {(folder, title): report for title, report in reports.items()}
        self._show({each.file for report in changed for each in report.found})


def saved_text(name: str) -> str:
    try:
        return encodable(Source.read(name, MAX_BUFFER_BYTES).text) if os.path.isfile(name) else ""  # noqa: PTH113
    except InputError:
        return ""


def _render(file: Path, settings: EditorSettings) -> tuple[dict[str, RecipeFindings], list[str]]:
    from gpuwarden.offline.render.choosing import RenderRequest, render_and_check
    from gpuwarden.offline.render.programs import Programs

    texts = {file.resolve(): saved_text(str(file))}  # read first, since it may be saved again during the render
    project = settings.project
    exclusions = Exclusions(project)
    request = RenderRequest(project, find_targets([str(file)], skip_others=True, exclusions=exclusions), exclusions)
    outcome = render_and_check(request, settings.checker(), Programs(remote_globs=project.spec.allow_remote))
    reports = {
        each.recipe.title: RecipeFindings(Path(each.recipe.declared_at.file).resolve(), []) for each in outcome.rendered
    }
    count_lines = cache(lambda text: len(LINE_BREAK.split(text)))

    def keep(title: str, item: Entry | Problem, name: str, last_line: int) -> None:
        if (path := Path(name).resolve()) not in texts:
            texts[path] = saved_text(name)
        if last_line <= count_lines(texts[path]):  # or the file has shrunk during the render
            reports[title].found.append(Found(path, texts[path], item))

    for each in outcome.rendered:
        for error in each.result.errors:
            keep(each.recipe.title, error, error.file, error.line or 0)
        for entry in each.result.entries_to_show:
            place = entry.place or each.recipe.declared_at
            for title in entry.rendered_by:  # a shared fault stays until each of them is rid of it
                keep(title, entry, place.file, place.end_line)
    return reports, outcome.notes

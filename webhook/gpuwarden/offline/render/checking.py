"""Judges what recipes render. No render's objects count as facts for another, since no two need be applied together."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import Source
from gpuwarden.kube.manifests import Manifest
from gpuwarden.offline.checking import Checker
from gpuwarden.offline.manifests import read_manifests
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.offline.render.recipe import Fault, Recipe
from gpuwarden.report.results import Entry, Result

_MOST_AT_ONCE = 8


class Rendered(Struct, frozen=True):
    """What was found in one recipe's objects."""

    recipe: Recipe
    result: Result
    error: RenderError | InputError | None = None  # why it could not be rendered

    @property
    def failed(self) -> bool:
        return self.error is not None


@contextmanager
def render_pool(programs: Programs) -> Iterator[ThreadPoolExecutor]:
    """Threads in which to run several renders at once. On an error or Ctrl-C, their programs are ended."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE)) as pool:
        try:
            yield pool
        except BaseException:
            programs.cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise


def check_rendered(checker: Checker, recipes: Sequence[Recipe], programs: Programs) -> list[Rendered]:
    """Each recipe's result, in order. A fault that several share is told once, by the first."""
    with render_pool(programs) as pool:
        renders = pool.map(lambda recipe: recipe.render_or_error(programs), recipes)
        found = [_judged(checker, recipe, each, programs) for recipe, each in zip(recipes, renders, strict=True)]
    _tell_once(found)
    return found


def _problem(recipe: Recipe, words: str) -> Problem:
    return Problem(recipe.declared_at.file, recipe.declared_at.line or None, f"{recipe.title} {words}")


def _judged(
    checker: Checker, recipe: Recipe, render: Source | RenderError | InputError, programs: Programs
) -> Rendered:
    result = Result(recipe.title)
    if isinstance(render, RenderError):
        result.fail(_problem(recipe, f"cannot be rendered: {render}"))
        return Rendered(recipe, result, render)
    if isinstance(render, InputError):
        result.fail(*render.problems)
        return Rendered(recipe, result, render)
    result.summary.renders = 1
    manifests = list(_objects(render, recipe, result))
    alone = checker.for_render(recipe.namespace, [each.value for each in manifests])
    faults = []
    for manifest in manifests:
        findings = alone.judge(manifest).findings
        result.summary.count(findings, is_editable=False)
        faults += [Fault(each, manifest) for each in findings]
    for fault, place in zip(faults, recipe.places(faults, programs) if faults else (), strict=True):
        result.entries.append(Entry(fault.finding, alone.reference_to(fault.manifest), place, (recipe.title,)))
    return Rendered(recipe, result)


def _objects(render: Source, recipe: Recipe, result: Result) -> Iterator[Manifest]:
    """The rendered objects but for Secrets, which no rule needs and no report may quote."""
    for found in read_manifests(render, strict=False):
        if isinstance(found, Problem):  # its words may quote the text
            result.fail(
                _problem(recipe, f"renders something that is no valid object, at line {found.line} of its output")
            )
        elif found.value["kind"] == "Secret":
            result.summary.objects += 1
        else:
            yield found


def _tell_once(found: Sequence[Rendered]) -> None:
    """Keeps the first entry of each fault, and names there every recipe that has it."""
    first: dict[object, tuple[Result, int]] = {}
    for result in (each.result for each in found):
        entries, result.entries = result.entries, []
        alike: Counter[object] = Counter()  # two objects of one render are two faults, even at one place
        for entry in entries:
            fault = entry.finding.rule, entry.finding.action, entry.finding.problem, entry.place
            alike[fault] += 1
            key = fault, alike[fault]
            if key in first:
                holder, at = first[key]
                titles = dict.fromkeys((*holder.entries[at].rendered_by, *entry.rendered_by))
                holder.entries[at] = replace(holder.entries[at], rendered_by=tuple(titles))
            else:
                first[key] = result, len(result.entries)
                result.entries.append(entry)

"""Chooses what to render for some files, has it judged, and tells which files are left to be judged as they are."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.problems import InputError
from gpuwarden.kube.manifests import CHART_FILE, Manifest
from gpuwarden.offline.checking import Checker
from gpuwarden.offline.kustomize import KUSTOMIZATION_NAMES, built_from
from gpuwarden.offline.manifests import sort_manifests
from gpuwarden.offline.paths import real, shown
from gpuwarden.offline.project import Project
from gpuwarden.offline.render.checking import Rendered, check_rendered, render_pool
from gpuwarden.offline.render.declared_release import (
    DeclaredRelease,
    MisdeclaredRelease,
    RenderedOverlay,
    title_of,
    without_objects,
)
from gpuwarden.offline.render.gitops import Checkout
from gpuwarden.offline.render.helm import Chart, Release
from gpuwarden.offline.render.kustomize import Overlay
from gpuwarden.offline.render.listed import listed_overlays, listed_releases
from gpuwarden.offline.render.programs import FetchRefusedError, Programs
from gpuwarden.offline.render.recipe import Recipe
from gpuwarden.offline.render.releases import Releases, declares_releases, file_of
from gpuwarden.offline.render.remotes import refused_addresses
from gpuwarden.offline.render.survey import Survey
from gpuwarden.offline.render.unjudged import Unjudged, notes_on, notes_on_unused
from gpuwarden.offline.targets import Exclusions, Target, find_targets
from gpuwarden.report.results import Result, Summary

# What helm reads of a chart. Its other files, such as further values, are still judged as they are.
_CHART_PARTS = (CHART_FILE, "Chart.lock", "values.yaml", "values.schema.json", "templates", "charts")


class RenderRequest(Struct, frozen=True):
    project: Project
    targets: Sequence[Target]  # the files to check
    exclusions: Exclusions
    named: Sequence[Recipe] = ()  # rendered whatever the targets are
    finds: bool = False  # whether to render what is found among the targets
    around: str | None = None  # a folder to search too, for what the targets affect


class RenderOutcome(Struct, frozen=True):
    results: list[Result]
    left: list[Target]  # to be judged as they are
    notes: list[str]  # why some went unjudged
    rendered: list[Rendered]


def render_and_check(request: RenderRequest, checker: Checker, programs: Programs) -> RenderOutcome:
    """Raises InputError if the project file lists a path that does not exist."""
    if problems := request.project.missing_render_paths():
        raise InputError(*problems)
    return _Run(request, checker, programs).outcome()


class _Run:
    """One run. Overlays are rendered first, since their objects may declare releases, and are judged last."""

    def __init__(self, request: RenderRequest, checker: Checker, programs: Programs) -> None:
        self._request, self._checker, self._programs = request, checker, programs
        project = request.project
        self._files = {real(each.name) for each in request.targets if each.data is None}
        self._touched = self._files | {folder for file in self._files for folder in file.parents}
        self._touches_project = bool(project.document and real(project.document.source.name) in self._files)
        self._finds = request.finds or project.spec.render
        around = str(project.folder) if project.spec.render else request.around
        nearby = find_targets([around], exclusions=request.exclusions) if around and self._files else []
        self._survey = Survey([*nearby, *request.targets] if self._finds else [], request.exclusions)
        self._releases = Releases(self._survey, request.exclusions)
        self._asked_for = [*request.named, *listed_releases(project), *listed_overlays(project)]
        self._unjudged: list[Unjudged] = []
        self._declared_charts: set[Path] = set()
        self._partly_judged: list[Manifest] = []  # each declares a release that is not rendered
        self._unrendered: list[Recipe] = []  # each failed, or would have had to fetch something

    def outcome(self) -> RenderOutcome:
        overlays = self._rendered_overlays()
        declared = [*self._written_releases(), *(each for overlay in overlays for each in self._releases_in(overlay))]
        releases = [each for each in self._asked_for if isinstance(each, Release)]
        self._declared_charts |= {real(each.chart.name) for each in releases}
        charts = [each for each in releases if each in self._request.named or self._affects(each.inputs())]
        rendered = list(self._checked([*charts, *self._found_charts(), *declared]))
        judged = self._judged_objects(rendered)
        for overlay in overlays:
            overlay.judged_elsewhere = [each for each in judged if each.document.source is overlay.output]
        rendered += self._checked(overlays)

        left = list(self._left(rendered, judged))
        results = [each.result for each in rendered]
        notes = notes_on(self._unjudged)
        if self._survey.charts:
            notes += notes_on_unused(self._unused(left))
        if self._unjudged:
            count = sum(each.is_overlay for each in self._unjudged)
            summary = Summary(unrendered_charts=len(self._unjudged) - count, unrendered_overlays=count)
            results.append(Result("charts and overlays", summary=summary))
        return RenderOutcome(results, left, notes, rendered)

    def _affects(self, inputs: Iterable[Path]) -> bool:
        return self._touches_project or not self._touched.isdisjoint(inputs)

    def _rendered_overlays(self) -> list[RenderedOverlay]:
        asked = [each for each in self._asked_for if isinstance(each, Overlay)]
        chosen = [
            each for each in asked if each in self._request.named or self._affects_overlay(_files_of(each.inputs()))
        ]
        known = {real(each.folder) for each in asked}
        for folder, inputs in self._survey.kustomizations.items():
            if folder not in self._survey.overlays and folder not in self._releases.applied_folders:
                continue
            if folder in known or not self._affects_overlay(_files_of(inputs)):
                continue
            namespaces = self._releases.destinations.get(folder, set())
            namespace = min(namespaces) if len(namespaces) == 1 else None
            # Flux lets a kustomization use any file of the repository.
            top = Checkout(folder).top if self._survey.has_flux else None
            is_free = top is not None and all(each.is_relative_to(top) for each in inputs)
            chosen.append(Overlay(shown(folder), namespace=namespace, loads_any_file=is_free))
        with render_pool(self._programs) as pool:
            return list(pool.map(lambda each: RenderedOverlay(each, self._programs), chosen))

    def _affects_overlay(self, inputs: Collection[Path]) -> bool:
        """Whether the files bear on an overlay, or on a release that is written in it, as its chart does."""
        holders = (each for path in inputs for each in self._releases.by_file.get(path, ()))
        releases = (each for holder in holders for each in self._releases.of(holder))
        return self._affects(inputs) or any(
            isinstance(each, DeclaredRelease) and self._affects(each.inputs()) for each in releases
        )

    def _written_releases(self) -> Iterator[Recipe]:
        """The releases that are declared outside any overlay. A patch may mend the others: see `_releases_in`."""
        overlaid = {path for inputs in self._survey.overlays.values() for path in inputs}
        for file, holders in self._releases.by_file.items():
            for holder in holders:
                for release in self._releases.of(holder):
                    if isinstance(release, DeclaredRelease) and release.declared.is_local:
                        self._declared_charts.add(real(release.declared.chart.name))
                    if file not in overlaid:
                        yield from self._if_wanted(release, holder, [file])

    def _releases_in(self, overlay: RenderedOverlay) -> Iterator[Recipe]:
        """The releases that are declared among an overlay's rendered objects."""
        touched = [path for path in _files_of(overlay.inputs()) if path in self._touched]
        titles = {path: set(map(title_of, self._releases.by_file.get(path, ()))) for path in touched}
        holders = list(filter(declares_releases, overlay.objects if self._finds else ()))
        all_titles = set(map(title_of, holders))
        for holder in holders:
            others = all_titles - {title_of(holder)}  # a file that holds only other releases does not affect this one
            files = [path for path in touched if not (titles[path] and titles[path] <= others)]
            for release in self._releases.of(holder, overlay):
                yield from self._if_wanted(release, holder, files)

    def _if_wanted(
        self, release: DeclaredRelease | MisdeclaredRelease | Unjudged, holder: Manifest, files: Sequence[Path]
    ) -> Iterator[Recipe]:
        """The release, if the targets affect it or its `files`, and we can see all that it needs."""
        if not self._affects([*files, *(() if isinstance(release, Unjudged) else release.inputs())]):
            self._partly_judged.append(holder)
            return
        if isinstance(release, DeclaredRelease):
            if release.declared.is_local or not (refused := refused_addresses(release.release, self._programs)):
                yield release
                return
            self._unrendered.append(release)
            release = Unjudged(release.title, addresses=refused)
        if isinstance(release, Unjudged):
            self._unjudged.append(release)
        else:
            yield release
        self._partly_judged.append(holder)

    def _found_charts(self) -> Iterator[Release]:
        """The charts to render with their default values: those for which no release or overlay gives others."""
        inflated = {path for inputs in self._survey.overlays.values() for path in _files_of(inputs)}
        for folder in self._survey.charts:
            release = Release(Chart(shown(folder)))
            if folder in self._declared_charts or folder in inflated:
                continue
            if self._affects(release.inputs()):
                yield release

    def _checked(self, recipes: Sequence[Recipe]) -> Iterator[Rendered]:
        """Renders and judges the recipes. One whose failure has an excuse is noted as unjudged, and gives no result."""
        for each in check_rendered(self._checker, recipes, self._programs):
            self._unrendered += [each.recipe] if each.failed else []
            if each.failed and (excuse := self._excuse_for(each)):
                self._unjudged.append(excuse)
                self._partly_judged += [each.recipe.holder] if isinstance(each.recipe, DeclaredRelease) else []
            else:
                yield each

    def _excuse_for(self, failure: Rendered) -> Unjudged | None:
        """Why a failed render is no error of its author's. None if it is one, or if the user asked for that render."""
        recipe = _inner(failure.recipe)
        if recipe in self._asked_for or isinstance(recipe, MisdeclaredRelease):
            return None
        # Only a render shows whether a dependency that values can switch off is needed.
        if isinstance(failure.error, FetchRefusedError):
            addresses = refused_addresses(recipe, self._programs)
            reason = "" if addresses else failure.result.errors[0].message
            return Unjudged(recipe.title, reason, addresses, isinstance(recipe, Overlay))
        if isinstance(failure.recipe, DeclaredRelease) and "${" in str(failure.recipe.holder.value):
            return Unjudged(recipe.title, "it fails to render while its ${...} variables are not substituted")
        return None

    def _judged_objects(self, rendered: Sequence[Rendered]) -> list[Manifest]:
        """The objects whose values were judged in a chart, and so need not be judged alone."""
        releases = [(each.recipe, each.failed) for each in rendered if isinstance(each.recipe, DeclaredRelease)]
        partly = {id(each) for each in self._partly_judged} | {id(each.holder) for each, failed in releases if failed}
        used = (
            each for release, failed in releases if not failed for each in (release.holder, *release.declared.read_from)
        )
        return [each for each in used if id(each) not in partly]

    def _left(self, rendered: Sequence[Rendered], judged: Sequence[Manifest]) -> Iterator[Target]:
        """The targets that no render has covered. Objects that were `judged` in a chart are blanked out of theirs."""
        consumed = {path for each in rendered if not each.failed for path in _consumed_by(each.recipe)}
        # A chart's failure is told once. Its files were not named as manifests, so it is no fault that they are none.
        failed = [_inner(each.recipe) for each in rendered if each.failed]
        charts = [real(each.chart.name) for each in failed if isinstance(each, Release)]
        consumed |= {chart / part for chart in charts for part in (CHART_FILE, "templates")}
        tried = {path for each in self._unrendered if isinstance(_inner(each), Release) for path in _consumed_by(each)}
        judged_in: dict[Path, list[Manifest]] = {}
        for each in judged:
            judged_in.setdefault(file_of(each), []).append(each)
        for target in self._request.targets:
            file = real(target.name)
            if target.data is not None:
                yield target
            elif not consumed.isdisjoint((file, *file.parents)):
                continue
            elif not tried.isdisjoint((file, *file.parents)):
                yield replace(target, named=False)
            elif objects := judged_in.get(file):
                rest = without_objects(objects[0].document.source, objects)
                if found := list(sort_manifests(rest)):
                    has_objects = any(isinstance(each, Manifest) for each in found)
                    yield replace(target, data=rest.text.encode(errors="replace")) if has_objects else target
            else:
                yield target

    def _unused(self, left: Sequence[Target]) -> list[Target]:
        """The files that are no chart's own, and that no render was to use."""
        meant = {path for each in self._unrendered for path in _consumed_by(each)}
        files = ((each, real(each.name)) for each in left if each.data is None)
        return [each for each, file in files if file not in meant and not _is_default_values_file(file)]


def _is_default_values_file(file: Path) -> bool:
    return file.name == "values.yaml" and os.path.isfile(file.with_name(CHART_FILE))  # noqa: PTH113 - it never raises


def _files_of(inputs: Iterable[Path]) -> list[Path]:
    """An overlay's inputs without the folders of its bases, of which it reads only the files that they list."""
    paths = set(inputs)
    return [each for each in paths if paths.isdisjoint(each / name for name in KUSTOMIZATION_NAMES)]


def _inner(recipe: Recipe) -> Recipe:
    """The Release or Overlay that does a recipe's rendering."""
    if isinstance(recipe, RenderedOverlay):
        return recipe.overlay
    return recipe.release if isinstance(recipe, DeclaredRelease) else recipe


def _consumed_by(recipe: Recipe) -> Iterator[Path]:
    """The files and folders whose content a recipe's render covers, so that they need not be judged alone."""
    release = _inner(recipe)
    paths = []
    if isinstance(release, Overlay):
        paths = _files_of(built_from(Path(release.folder)))
    elif isinstance(release, Release):
        paths = [real(each) for each in (release.chart.name, *release.values) if isinstance(each, str)]
    for path in paths:
        is_chart = os.path.isfile(path / CHART_FILE)  # noqa: PTH113 - it never raises
        yield from [path / part for part in _CHART_PARTS] if is_chart else [path]

"""Renders a release that an object declares, and traces its findings back through the overlay that gave the object."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gpuwarden.documents.reader import Document
from gpuwarden.documents.source import Source
from gpuwarden.json_values import KeyPath, dig
from gpuwarden.kube.manifests import Manifest
from gpuwarden.kube.objects import name_of
from gpuwarden.lazy import lazy
from gpuwarden.offline.manifests import read_manifests
from gpuwarden.offline.paths import real, shown
from gpuwarden.offline.places import place_of, place_of_key
from gpuwarden.offline.render.gitops import Declared, MissingPathError, Parameter
from gpuwarden.offline.render.helm import InlineValues, Release
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.offline.render.recipe import Fault, Recipe
from gpuwarden.report.results import FilePlace


class RenderedOverlay(Recipe):
    """An overlay that is rendered ahead of being judged, so that the releases among its objects can be rendered too."""

    def __init__(self, overlay: Recipe, programs: Programs) -> None:
        self.overlay = overlay
        self.title, self.declared_at, self.namespace = overlay.title, overlay.declared_at, overlay.namespace
        self.judged_elsewhere: list[Manifest] = []
        self.output = overlay.render_or_error(programs)

    @lazy
    def objects(self) -> list[Manifest]:
        found = read_manifests(self.output, strict=False) if isinstance(self.output, Source) else ()
        return [each for each in found if isinstance(each, Manifest)]

    @lazy
    def _inputs(self) -> Collection[Path]:
        return frozenset(self.overlay.inputs())

    def inputs(self) -> Collection[Path]:
        return self._inputs

    def render(self, programs: Programs) -> Source:
        if not isinstance(self.output, Source):
            raise self.output
        return without_objects(self.output, self.judged_elsewhere)

    def places(self, faults: Sequence[Fault], programs: Programs) -> Sequence[FilePlace]:
        return self.overlay.places(faults, programs)


def without_objects(source: Source, objects: Iterable[Manifest]) -> Source:
    """The text with these objects' documents made blank, so that the others keep their places."""
    pieces, end = [], 0
    for start, stop in sorted({(each.document.start, each.document.end) for each in objects if not each.prefix}):
        lines = source.text[start:stop].split("\n")
        blank = ("---".ljust(len(line)) if line.startswith("---") else " " * len(line) for line in lines)
        pieces += [source.text[end:start], "\n".join(blank)]
        end = stop
    return Source(source.name, "".join(pieces) + source.text[end:]) if pieces else source


class DeclaredRelease(Recipe):
    """A release that a HelmRelease or an Application declares."""

    def __init__(
        self, declared: Declared, holder: Manifest, written: Sequence[Manifest], overlay: RenderedOverlay | None
    ) -> None:
        """`holder` declares the release. If an `overlay` gave it, `written` are the objects in that overlay's files."""
        self.declared, self.holder, self.overlay, self._written = declared, holder, overlay, written
        self.title = _release_title(holder, overlay)
        self.namespace = declared.namespace or (overlay.namespace if overlay else None)
        self.declared_at = self._where_declared()
        self._parameters = [each for each in declared.values if isinstance(each, Parameter)]
        self.release = Release(
            declared.chart,
            [each.values if isinstance(each, Parameter) else self._as_written(each) for each in declared.values],
            name=declared.name,
            namespace=self.namespace,
            declared_at=self.declared_at,
            title=self.title,
        )

    def inputs(self) -> Collection[Path]:
        files = [each.document.source.name for each in self.declared.read_from] + [self.declared_at.file]
        return [*self.release.inputs(), *(real(each) for each in files)]

    def render(self, programs: Programs) -> Source:
        return self.release.render(programs)

    def places(self, faults: Sequence[Fault], programs: Programs) -> Sequence[FilePlace]:
        found = self.release.places(faults, programs)
        return [self._in_a_file(place, fault, programs) for place, fault in zip(found, faults, strict=True)]

    def _where_declared(self) -> FilePlace:
        holder = self.holder
        if self.overlay:
            alike = [each for each in self._written if title_of(each) == title_of(holder)]
            whole = [
                each for each in alike if dig(each.value, ("spec", "chart")) or dig(each.value, ("spec", "chartRef"))
            ]
            if len(candidates := whole or alike) != 1:
                return self.overlay.declared_at
            (holder,) = candidates
        return place_of_key(holder.document, (*holder.prefix, "kind"))

    def _as_written(self, values: str | InlineValues) -> str | InlineValues:
        """Traces values in an overlay's output to the one object or file that holds the same, if there is one."""
        if isinstance(values, str) or not (document := values.document) or not self._is_rendered(document):
            return values
        held = dig(document.value, values.path)
        same: list[str | InlineValues] = [
            replace(values, document=each.document)
            for each in self._written
            if name_of(each.value) == dig(document.value, ("metadata", "name"))
            and dig(each.document.value, values.path) == held
        ]
        if isinstance(held, str) and self.overlay:  # as a configMapGenerator reads it
            same += [shown(file) for file in self.overlay.inputs() if _holds(file, held)]
        return same[0] if len(same) == 1 else values

    def _is_rendered(self, document: Document) -> bool:
        return self.overlay is not None and document.source is self.overlay.output

    def _in_a_file(self, place: FilePlace, fault: Fault, programs: Programs) -> FilePlace:
        """A place in a parameter or in the overlay's output, moved to the file in which the author wrote that."""
        if not (origin := self._origin(place)):
            return place
        manifest, path = origin
        finding = replace(fault.finding, location=path, within=())
        if self.overlay and self._is_rendered(manifest.document):
            (moved,) = self.overlay.places([Fault(finding, manifest)], programs)
        else:
            whole_path = (*manifest.prefix, *path)
            moved = place_of(finding, manifest.document, manifest.document.outline([whole_path]), whole_path)
        return replace(moved, chart_source=place.chart_source)

    def _origin(self, place: FilePlace) -> tuple[Manifest, KeyPath] | None:
        """The object and the path that a place stands for, if it lies in a parameter or in the overlay's output."""
        for each in reversed(self._parameters):
            if each.values.document and each.values.document.source.name == place.file:
                return each.manifest, each.path
        for manifest in (self.holder, *self.declared.read_from):
            document = manifest.document
            if place.line and place.file == document.source.name and self._is_rendered(document):
                offset = document.source.offset(place.line, place.column)
                if document.start <= offset < document.end:
                    return manifest, _path_at(document, offset - document.start)
        return None


class MisdeclaredRelease(Recipe):
    """A release that names a path which does not exist. Its render fails, at the line of that path."""

    def __init__(
        self, error: MissingPathError, holder: Manifest, written: Sequence[Manifest], overlay: RenderedOverlay | None
    ) -> None:
        self._words, manifest = str(error), error.manifest
        self.title = _release_title(holder, overlay)
        if overlay and manifest.document.source is overlay.output:
            path = dig(manifest.value, error.at)
            same = [it for it in written if title_of(it) == title_of(manifest) and dig(it.value, error.at) == path]
            if len(same) != 1:
                self.declared_at = overlay.declared_at
                return
            (manifest,) = same
        at = error.at if dig(manifest.value, error.at) else ("kind",)
        self.declared_at = place_of_key(manifest.document, (*manifest.prefix, *at))

    def inputs(self) -> Collection[Path]:
        return [real(self.declared_at.file)]

    def render(self, programs: Programs) -> Source:
        raise RenderError(self._words)

    def places(self, faults: Sequence[Fault], programs: Programs) -> Sequence[FilePlace]:
        return [self.declared_at] * len(faults)


def title_of(manifest: Manifest) -> str:
    return f"{manifest.value['kind']} {name_of(manifest.value)}"


def _release_title(holder: Manifest, overlay: RenderedOverlay | None) -> str:
    return title_of(holder) + (f" of {overlay.title}" if overlay else "")


def _path_at(document: Document, offset: int) -> KeyPath:
    """The path of the innermost entry that is written at an offset."""
    path: KeyPath = ()
    while True:
        value = dig(document.value, path)
        keys: Iterable[str | int] = (
            value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        )
        for key in keys:
            node = document.node((*path, key))
            if (node.key or node).start <= offset < node.end:
                path = (*path, key)
                break
        else:
            return path


def _holds(file: Path, text: str) -> bool:
    data = text.encode(errors="replace")
    with suppress(OSError):
        return os.path.isfile(file) and file.stat().st_size == len(data) and file.read_bytes() == data  # noqa: PTH113
    return False

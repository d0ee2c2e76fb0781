"""A chart with its values, rendered by `helm template`."""

import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.json_values import JsonMap, as_map
from gpuwarden.lazy import lazy
from gpuwarden.limits import MAX_FILE_BYTES
from gpuwarden.offline.paths import real
from gpuwarden.offline.render.helm_charts import Chart, ReadyChart, copy_chart, local_path
from gpuwarden.offline.render.helm_errors import without_values
from gpuwarden.offline.render.helm_files import local_charts, metadata_of, schema_addresses
from gpuwarden.offline.render.helm_places import Placer
from gpuwarden.offline.render.helm_program import SKIP_SCHEMA, Scratch, Template
from gpuwarden.offline.render.helm_values import InlineValues
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.offline.render.recipe import Fault, Recipe
from gpuwarden.report.results import FilePlace

__all__ = ["Chart", "InlineValues", "Release"]

_IS_A_LIBRARY = "library charts are not installable"


class Release(Recipe):
    """One installation of a chart: its values, its name and its namespace."""

    def __init__(
        self,
        chart: Chart,
        values: Sequence[str | InlineValues] = (),
        *,
        name: str = "",
        namespace: str | None = None,
        declared_at: FilePlace | None = None,
        title: str = "",
    ) -> None:
        """`values` are files and inline values, of which the later wins."""
        self.chart, self.values, self.name, self.namespace = chart, values, name or "release-name", namespace
        self.declared_at = declared_at or FilePlace.whole(chart.name)
        self.title = title or f"chart {chart.name}"
        self._is_declared = declared_at is not None
        self._files: dict[str, Source] = {}

    def inputs(self) -> Collection[Path]:
        paths = [Path(each) for each in self.values if isinstance(each, str) and each != "-"]
        paths += [Path(it.document.source.name) for it in self.values if not isinstance(it, str) and it.document]
        if chart := local_path(self.chart):
            paths.append(chart)
            with suppress(InputError, OSError):  # the render will report it
                paths += [folder for folder, _ in local_charts(chart)]
        return list(dict.fromkeys(map(real, paths)))

    def render(self, programs: Programs) -> Source:
        try:
            self._rendered = Source.decode(self.title, self._render(programs))
        except OSError as error:
            raise RenderError(f"its files cannot be copied: {error}") from None
        return self._rendered

    def places(self, faults: Sequence[Fault], programs: Programs) -> Sequence[FilePlace]:
        names = [each.name for each in self._files.values()]
        fallback = FilePlace.whole(names[-1]) if names and not self._is_declared else self.declared_at
        chart = local_path(self.chart)
        try:
            again = partial(self._render_changed, programs)
            placer = Placer(chart if chart and chart.is_dir() else None, self._given(), self._rendered, again, fallback)
            return placer.places(faults)
        except (InputError, OSError):  # helm read a file that we cannot, so no line is certain
            return [replace(fallback, chart_source=each.manifest.document.helm_source) for each in faults]

    @lazy
    def _scratch(self) -> Scratch:
        return Scratch()

    def _render(self, programs: Programs) -> bytes:
        local = local_path(self.chart)
        if local and metadata_of(local).get("type") == "library":
            return b""
        files = [self._written(self._text_of(each)) for each in self.values]
        self._template = Template(self.name, self.namespace, self._scratch)
        self._ready = ready = ReadyChart(self.chart, programs, self._scratch)
        ready.prepare()
        while True:
            # To validate values, helm fetches whatever a schema refers to.
            may_validate = self.chart.is_named_by_user or all(map(programs.may_fetch, schema_addresses(ready.path)))
            try:
                return self._template.run(programs, ready.path, files, *([] if may_validate else [SKIP_SCHEMA]))
            except RenderError as error:
                if _IS_A_LIBRARY in str(error):
                    return b""
                if not ready.fetch_what_is_missed(error):
                    words = without_values(str(error), self._readable_values())
                    raise RenderError(self._with_real_names(words, files)) from None

    def _text_of(self, values: str | InlineValues) -> bytes:
        """The text of some values. We read files ourselves: helm would fetch an address, and use up a pipe."""
        if not isinstance(values, str):
            return dump_yaml([values.values]).encode()
        if values == "-":
            if values not in self._files:
                self._files[values] = Source.decode("<stdin>", sys.stdin.buffer.read(MAX_FILE_BYTES + 1))
        elif values not in self._files or Path(values).is_file():
            self._files[values] = Source.read(values)
        return self._files[values].text.encode(errors="surrogateescape")

    def _written(self, text: bytes) -> Path:
        file = self._scratch.new_folder() / "values.yaml"
        file.write_bytes(text)
        return file

    def _with_real_names(self, words: str, files: Sequence[Path]) -> str:
        for file, values in zip(files, self.values, strict=True):
            words = words.replace(str(file), self._files[values].name if isinstance(values, str) else "inline values")
        return words.replace(str(self._ready.path), self.chart.name)

    def _readable_values(self) -> list[JsonMap]:
        """The values of each document that can be parsed."""
        found = [each.values for each in self.values if not isinstance(each, str)]
        for file in self._files.values():
            with suppress(InputError):
                found += [as_map(document.value) for document in read_all(file)]
        return found

    def _given(self) -> list[InlineValues]:
        """The values of each document, in order."""
        given = []
        for each in self.values:
            if isinstance(each, str):
                given += [InlineValues(as_map(document.value), document) for document in read_all(self._files[each])]
            else:
                given.append(each)
        return given

    def _render_changed(self, programs: Programs, values: Sequence[JsonMap], texts: dict[Path, bytes]) -> Source | None:
        """A render with other values, and other texts in the chart's files. None if it fails."""
        chart = self._chart_with(texts) if texts else self._ready.path
        files = [self._written(dump_yaml([each]).encode()) for each in values]
        for flags in ([SKIP_SCHEMA], []):  # a schema may refuse a marked value
            try:
                return Source.decode(self.title, self._template.run(programs, chart, files, *flags))
            except RenderError as error:
                if f"unknown flag: {SKIP_SCHEMA}" not in str(error):  # as older releases of Helm 3 say
                    break
        return None

    def _chart_with(self, texts: dict[Path, bytes]) -> Path:
        """A copy of the chart, in which these of its files hold other texts."""
        ready, changed = self._ready, self._scratch.new_folder() / "chart"
        copy_chart(ready.path, changed)
        for copy, original in (ready.copies or {ready.path: Path(self.chart.name)}).items():
            for file, text in texts.items():
                if file.is_relative_to(original) and ".." not in (inner := file.relative_to(original)).parts:
                    target = changed / copy.relative_to(ready.path) / inner
                    if target.is_file():
                        target.write_bytes(text)
        return changed

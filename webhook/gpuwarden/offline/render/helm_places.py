"""Chooses the line that a chart's user would change: a value, else a line of a template, else a whole file."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import Source
from gpuwarden.json_values import JsonMap, KeyPath, as_map, existing_part
from gpuwarden.offline.render.helm_files import documents_of, local_charts
from gpuwarden.offline.render.helm_tracing import (
    Candidate,
    Marked,
    Question,
    fields_of,
    objects_by_id,
    trace,
)
from gpuwarden.offline.render.helm_values import InlineValues, ValuesLayer
from gpuwarden.offline.render.recipe import Fault, blamed_by
from gpuwarden.report.results import FilePlace
from gpuwarden.workload.crashes.redaction import redact

_MOST_RENDERS_FOR_VALUES = 4  # and one more for the templates
_REQUEST_PARENTS = (("resources", "limits"), ("resources", "requests"))

# Renders with these values, and with these texts in place of the chart's files. None if that fails.
Rerender = Callable[[Sequence[JsonMap], dict[Path, bytes]], Source | None]


class _Origin(Struct, frozen=True):
    layer: int
    path: KeyPath  # empty for the layer as a whole


class _Traced(Struct):
    fault: Fault
    questions: list[Question]
    place: FilePlace | None = None
    default_request: FilePlace | None = None  # the place, if the field proves to be the template's own text

    @property
    def path(self) -> KeyPath:
        return existing_part(self.fault.manifest.value, self.fault.finding.location)

    @property
    def is_block(self) -> bool:
        """Whether the fault lies in a map or a list as a whole."""
        return any(each.field.is_in_block for each in self.questions)

    @property
    def origins(self) -> list[Candidate]:
        """The values that became the first traced field that has any. Empty if it or an earlier one is in doubt."""
        for each in self.questions:
            if not each.field.is_request and (each.origins or not each.is_settled):
                return each.origins if each.is_settled else []
        return []

    @property
    def request_origins(self) -> list[Candidate]:
        """The values that became the GPU request, if the rule may blame that."""
        return [each for one in self.questions if one.field.is_request and one.is_settled for each in one.origins]


class Placer:
    """Places the faults of one render."""

    def __init__(
        self, chart: Path | None, given: Sequence[InlineValues], render: Source, again: Rerender, fallback: FilePlace
    ) -> None:
        """`chart` is None unless it is a folder in the repository. `fallback` is for a fault that no file shows."""
        self._render, self._again, self._fallback = render, again, fallback
        self._charts = {keys: folder for folder, keys in local_charts(chart)} if chart else {}
        self._layers = [
            ValuesLayer(InlineValues(as_map(document.value), document), is_default=True, subchart=keys)
            for keys, folder in reversed(self._charts.items())
            for document in documents_of(folder / "values.yaml")
        ]
        self._layers += map(ValuesLayer, given)

    def places(self, faults: Sequence[Fault]) -> list[FilePlace]:
        ids = {(each.document.start, each.prefix): key for key, each in objects_by_id(self._render).items()}
        traced = []
        for fault in faults:
            object_id = ids.get((fault.manifest.document.start, fault.manifest.prefix))
            traced.append(
                _Traced(fault, [Question(object_id, fault.manifest.value, each) for each in fields_of(fault)])
            )
        self._place_in_values(traced)
        self._place_in_templates([each for each in traced if not (each.place or each.is_block)])
        return [
            replace(each.place or self._whole_file(each), chart_source=each.fault.manifest.document.helm_source)
            for each in traced
        ]

    def _place_in_values(self, traced: Sequence[_Traced]) -> None:
        def render(marked: Marked) -> Source | None:
            values = []
            for number, layer in enumerate(self._layers):
                own = {each: text for each, text in marked.items() if each.layer == number}
                if own or not layer.is_default:
                    values.append(layer.marked(own))
            return self._again(values, {})

        numbered = reversed(list(enumerate(self._layers)))
        candidates = [each for number, layer in numbered for each in layer.candidates(number)]
        questions = [question for each in traced for question in each.questions]
        trace(questions, candidates, self._render, render, _MOST_RENDERS_FOR_VALUES)
        for each in traced:
            field = _block_origin(each) if each.is_block else _scalar_origin(each, each.origins)
            request = _scalar_origin(each, each.request_origins)
            if field and _is_nested_by_template(each, field):
                each.place = self._whole_file(each)
            elif field:
                each.place = self._place_of(request if request and request.layer > field.layer else field, each.fault)
            elif request and self._layers[request.layer].is_default:  # the user's values may have computed the field
                each.default_request = self._place_of(request, each.fault)
            elif request:
                each.place = self._place_of(request, each.fault)

    def _place_of(self, origin: _Origin, fault: Fault) -> FilePlace:
        layer = self._layers[origin.layer]
        if origin.path:
            return layer.place(origin.path, fault.finding) or self._fallback
        document = layer.written.document
        return FilePlace.whole(document.source.name) if document and not layer.written.path else self._fallback

    def _place_in_templates(self, traced: Sequence[_Traced]) -> None:
        """Marks each spelling of a field in its template and the chart's helpers, and sees which is rendered."""
        files: dict[Path, Source] = {}
        candidates: dict[Candidate, None] = {}
        for each in traced:
            if not (template := self._template_of(each.fault)):
                continue
            each.questions = [Question(one.object_id, one.obj, one.field) for one in each.questions[:1]]
            for file in (template, *sorted(template.parent.glob("_*"))):
                try:
                    source = files[file] = files.get(file) or Source.read(file)
                except InputError:
                    continue
                for field in (one.field for one in each.questions):
                    text = field.text[field.start : field.end]
                    offsets = _literal_offsets(source.text, text)
                    candidates.update(dict.fromkeys(Candidate(0, (str(file), at), text) for at in offsets))

        def render(marked: Marked) -> Source | None:
            texts: dict[Path, str] = {}
            for each in sorted(marked, reverse=True):  # from the end, so that the offsets hold
                file, at = Path(str(each.path[0])), int(each.path[1])
                text = texts.get(file, files[file].text)
                texts[file] = text[:at] + marked[each] + text[at + len(each.text) :]
            values = [layer.written.values for layer in self._layers if not layer.is_default]
            return self._again(values, {file: files[file].encode(text) for file, text in texts.items()})

        if not candidates:
            return
        trace([one for each in traced for one in each.questions], list(candidates), self._render, render, 1)
        for each in traced:
            if len(origins := each.origins) == 1 and origins[0] in candidates:
                (name, at), text = origins[0].path, origins[0].text
                source = files[Path(str(name))]
                line, column = source.position(int(at))
                excerpt = "... ", redact(text), ""
                literal = FilePlace(source.name, line, column, line, column + len(text), excerpt, None)
                each.place = each.default_request or literal

    def _template_of(self, fault: Fault) -> Path | None:
        """The real path of what helm calls chart/charts/subchart/templates/file."""
        steps = (fault.manifest.document.helm_source or "").split("/")[1:]
        keys: tuple[str, ...] = ()
        while len(steps) > 2 and steps[0] == "charts":
            keys, steps = (*keys, steps[1]), steps[2:]
        file = self._charts[keys].joinpath(*steps) if keys in self._charts and ".." not in steps else None
        return file if file and file.is_file() else None

    def _whole_file(self, traced: _Traced) -> FilePlace:
        is_left_out = any(each.field.is_absent for each in traced.questions)
        if is_left_out and not all(layer.is_default for layer in self._layers):
            return self._fallback  # the release's values are where a GPU would be asked for
        template = self._template_of(traced.fault)
        return FilePlace.whole(str(template)) if template else self._fallback


def _literal_offsets(template: str, text: str) -> list[int]:
    """Where a word stands in a template, outside its actions."""
    if len(text.split()) != 1:
        return []
    found = re.finditer(rf"(?s:\{{\{{.*?\}}\}})|(?<![\w./])({re.escape(text)})(?![\w./-])", template)
    return [each.start() for each in found if each[1]]


def _is_nested_by_template(traced: _Traced, origin: _Origin) -> bool:
    """Whether a misplaced request stands rightly in the values, so that the template must have moved it."""
    if blamed_by(traced.fault.finding) != "nesting":
        return False
    return origin.path[-3:-1] in _REQUEST_PARENTS and traced.path[-3:-1] not in _REQUEST_PARENTS


def _scalar_origin(traced: _Traced, origins: Sequence[Candidate]) -> _Origin | None:
    """The layer and path of the value. Of several that were joined, their map if it is named like the field."""
    if not origins:
        return None
    layer = max(each.layer for each in origins)
    paths = {each.path for each in origins if each.layer == layer}
    if len(paths) == 1:
        return _Origin(layer, paths.pop())
    parent, *others = {path[:-1] for path in paths}
    return _Origin(layer, parent if not others and parent[-1:] == traced.path[-1:] else ())


def _block_origin(traced: _Traced) -> _Origin | None:
    """The map or list of values that became the block: it gave every scalar, or it gave some and has the same name."""
    blocks = []
    for question in traced.questions:
        inner = question.field.path[len(traced.path) :]
        blocks += [
            (each.layer, each.path[: -len(inner)])
            for each in question.origins
            if not each.is_key and each.path[-len(inner) :] == inner
        ]
    paths = {path for _, path in blocks}
    if len(paths) != 1 or not (path := paths.pop()):
        return None
    is_named_alike = isinstance(path[-1], str) and path[-1:] == traced.path[-1:]
    is_whole = len(blocks) == len(traced.questions)
    return _Origin(max(layer for layer, _ in blocks), path) if is_whole or is_named_alike else None

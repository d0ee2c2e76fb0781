"""Finds the line that put a fault into an overlay's objects.

Each value that could be the source gets a mark of its own, and a copy is rendered. The mark that arrives at the fault's
field names the line, so kustomize itself decides what merges, moves and is renamed.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source
from gpuwarden.engine import Finding
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig, existing_part, pointer
from gpuwarden.offline.kustomize import Contents
from gpuwarden.offline.paths import shown
from gpuwarden.offline.places import is_in_command_line, place_in_command_line, place_of
from gpuwarden.offline.render.programs import RenderError
from gpuwarden.offline.render.recipe import Fault, blamed_by
from gpuwarden.regex import regex
from gpuwarden.report.results import FilePlace

Render = Callable[[Mapping[Path, str]], Source]

# A mark is a number, so that it can stand where a number must. A string gets it at its end, and a map as a key.
_FIRST_MARK = 1_907_300_000
_MARK = regex(r"19073\d{5}")
# Objects and list items are matched by these, so a mark would change the outcome. Their map is marked instead.
_IDENTIFYING_KEYS = frozenset(
    ("apiVersion", "kind", "name", "namespace", "mountPath", "devicePath", "containerPort", "protocol", "topologyKey")
)
_WORD = regex(r"""[^\s"',:;()]+""")
_IMAGE_KEYS = ("newName", "newTag", "digest")


class _Text(Struct, eq=False):
    """A YAML document that an author wrote: in a file, or as a patch in a string of the `outer` one."""

    file: Path
    document: Document
    holds_objects: bool  # or patches; if not, it holds kustomize's own settings
    outer: "_Spot | None" = None


class _Spot(Struct, frozen=True):
    """A value in a document."""

    text: _Text
    path: KeyPath

    @property
    def value(self) -> Json:
        return dig(self.text.document.value, self.path)

    @property
    def operation(self) -> JsonMap:
        """The JSON 6902 operation that it is a part of, if any."""
        return as_map(dig(self.text.document.value, self.path[:1])) if type(self.text.document.value) is list else {}


class Trace:
    """The search for the places of one overlay's faults. It renders once, or twice if the marks break a patch."""

    def __init__(self, contents: Contents, faults: Sequence[Fault]) -> None:
        self._faults = faults
        files = {use.path: use.role for use in contents.uses if not use.is_remote}
        self._resources = {file for file, role in files.items() if role == "resource"}
        self._texts = [
            text
            for file, role in files.items()
            if role not in ("data", "chart")
            for text in _texts_in(file, holds_objects=role in ("resource", "patch"))
        ]
        self._spots = [_Spot(text, path) for text in self._texts for path in _paths(text.document.value)]
        self._objects = [spot for spot in self._spots if _is_object(spot)]

    def places(self, render: Render) -> list[FilePlace | None]:
        """Each fault's line, or else the file that its object comes from. None if that is not a local one."""
        try:
            return self._follow(render, self._candidates)
        except RenderError:  # such as a patch that tests for a value which now has a mark
            return self._follow(render, lambda _: ())

    def _follow(self, render: Render, candidates: Callable[[Fault], Iterable[_Spot]]) -> list[FilePlace | None]:
        faults = self._faults
        chosen = {*self._objects, *(spot for fault in faults for spot in candidates(fault))}
        spots = {str(_FIRST_MARK + at): spot for at, spot in enumerate(filter(chosen.__contains__, self._spots))}
        rendered = read_all(render(_marked_files(self._texts, {spot: mark for mark, spot in spots.items()})))
        objects = {_identity(each.value): each.value for each in rendered}
        return [self._place(fault, objects.get(_identity(fault.manifest.value)), spots) for fault in faults]

    def _candidates(self, fault: Fault) -> Iterator[_Spot]:
        for path in (_traced_path(fault), *_amounts_named(fault)):
            yield from self._sources_of(dig(fault.manifest.value, path), _last_key(path))

    def _sources_of(self, value: Json, key: str) -> Iterator[_Spot]:
        wanted = value if type(value) is list else [value]
        texts = {str(each) for each in wanted if _is_scalar(each)}
        has_maps = any(type(each) is dict for each in wanted)
        for spot in self._spots:
            if type(spot.value) is dict:
                if has_maps and _is_data(spot) and _lands_on(spot, key) and "$patch" not in spot.value:
                    yield spot
            elif _is_scalar(spot.value) and _may_give(spot, texts, key):
                yield spot

    def _place(self, fault: Fault, marked: Json, spots: Mapping[str, _Spot]) -> FilePlace | None:
        def sources(value: Json) -> list[_Spot]:
            return [spots[mark] for mark in sorted(_marks_on(value)) if mark in spots]

        def arrived_at(path: KeyPath) -> list[_Spot]:
            return sources(dig(marked, path)) if _is_same_field(fault.manifest.value, marked, path) else []

        path = _traced_path(fault)
        if (found := arrived_at(path)) and (spot := self._written_at(fault, path, found)):
            for amount in _amounts_named(fault):
                if (setters := arrived_at(amount)) and _overrides(setters[0], spot, amount, fault.finding):
                    return _line_of(replace(fault.finding, location=amount, at=None, within=()), setters[0])
            return _line_of(fault.finding, spot)
        origins = (each.text.file for each in sources(marked) if each.text.file in self._resources)  # not its patches
        return next((FilePlace.whole(shown(file)) for file in origins), None)

    def _written_at(self, fault: Fault, path: KeyPath, found: Sequence[_Spot]) -> _Spot | None:
        """The spot to show, among those whose marks arrived. A map or a list is shown where it was begun."""
        first, location = found[0], existing_part(fault.manifest.value, fault.finding.location)
        value = dig(fault.manifest.value, path)
        if path != location:
            return _Spot(first.text, (*first.path, location[-1]))
        if type(value) is list:
            return _Spot(first.text, first.path[:-1])
        if _is_scalar(value) and len(found) > 1:  # an image's name and its tag
            entries = {_Spot(each.text, each.path[:-1]) for each in found}
            return entries.pop() if len(entries) == 1 else None
        if blamed_by(fault.finding) == "key" and first.path[-1:] != path[-1:]:
            if first.operation.get("op") == "add":
                return _Spot(first.text, (first.path[0], "path"))
            spellings = [spot for spot in self._spots if _spells(spot, str(path[-1]))]
            return spellings[0] if len(spellings) == 1 else None
        return first


def _texts_in(file: Path, *, holds_objects: bool) -> Iterator[_Text]:
    """A file's documents, each followed by the patches that are written in it."""
    with suppress(InputError, OSError):
        for document in read_all(Source.read(shown(file))) if file.is_file() else ():
            yield (text := _Text(file, document, holds_objects))
            for path in () if holds_objects else _paths(document.value):
                if _last_key(path) in ("patch", "jsonOp", "patchesStrategicMerge"):
                    yield from _patches_in(_Spot(text, path))


def _patches_in(string: _Spot) -> Iterator[_Text]:
    with suppress(InputError):
        for document in read_all(Source(string.text.document.source.name, as_text(string.value))):
            if not _is_scalar(document.value):  # a file's name
                yield _Text(string.text.file, document, holds_objects=True, outer=string)


def _paths(value: Json, path: KeyPath = ()) -> Iterator[KeyPath]:
    """The path of every value, but for those in Secrets, which no report may quote."""
    if as_map(value).get("kind") != "Secret" and path[:1] != ("secretGenerator",):
        yield path
        for step, item in value.items() if type(value) is dict else enumerate(as_list(value)):
            yield from _paths(item, (*path, step))


def _is_scalar(value: Json) -> bool:
    return value is not None and type(value) not in (dict, list)


def _last_key(path: KeyPath) -> str:
    return next((step for step in reversed(path) if type(step) is str), "")


def _identity(obj: Json) -> tuple[str, ...]:
    return tuple(
        str(dig(obj, path)) for path in (("apiVersion",), ("kind",), ("metadata", "namespace"), ("metadata", "name"))
    )


def _is_object(spot: _Spot) -> bool:
    """Whether it is a whole object, or a strategic merge patch of one."""
    is_top = not spot.path or spot.path[:-1] == ("items",)
    return (
        is_top
        and spot.text.holds_objects
        and "kind" in as_map(spot.value)
        and not {"items", "$patch"} & set(spot.value)
    )


def _is_data(spot: _Spot) -> bool:
    """Whether it ends up in an object, and is no instruction to kustomize."""
    if operation := spot.operation:
        return spot.path[1:2] == ("value",) and operation.get("op") != "test"
    return spot.text.holds_objects and not _last_key(spot.path).startswith("$")


def _lands_on(spot: _Spot, key: str) -> bool:
    return _last_key(spot.path) == key or bool(spot.operation and _last_key(spot.path) == "value")


def _may_give(spot: _Spot, texts: set[str], key: str) -> bool:
    """Whether a scalar could be the source of a field that has this key, and one of these texts."""
    text, own_key = str(spot.value), _last_key(spot.path)
    if spot.text.holds_objects:
        return text in texts and _is_data(spot) and own_key not in _IDENTIFYING_KEYS
    if own_key in _IMAGE_KEYS:
        return key == "image" and any(text in each for each in texts)
    if own_key == "literals":
        return text.partition("=")[2] in texts
    is_label = any(step in ("commonLabels", "commonAnnotations", "pairs") for step in spot.path)
    return text in texts and (own_key in ("count", "sourceValue") or is_label)


def _traced_path(fault: Fault) -> KeyPath:
    path = existing_part(fault.manifest.value, fault.finding.location)
    return path[:-1] if path and path[-1] in _IDENTIFYING_KEYS else path


def _amounts_named(fault: Fault) -> list[KeyPath]:
    """The container's other limits and requests that a finding names, such as the GPUs that a flag exceeds."""
    finding, obj = fault.finding, fault.manifest.value
    if blamed_by(finding) == "key":
        return []
    container, words = _container_around(obj, finding.location), _words(finding.problem)
    sections = [(*container, "resources", section) for section in ("limits", "requests")]
    amounts = [(*section, name) for section in sections for name in as_map(dig(obj, section)) if name in words]
    return [path for path in amounts if path != finding.location]


def _container_around(value: Json, path: KeyPath) -> KeyPath:
    starts = (path[:end] for end in reversed(range(len(path))))
    return next((start for start in starts if "resources" in as_map(dig(value, start))), ())


def _overrides(amount: _Spot, field: _Spot, path: KeyPath, finding: Finding) -> bool:
    """Whether an amount replaces the one written beside the field, and the finding calls for that earlier one."""
    document = field.text.document.value
    earlier = str(dig(document, (*_container_around(document, field.path), *path[-3:]), ""))
    return amount.text is not field.text and earlier != str(amount.value) and earlier in _words(finding.statement)


def _words(message: str) -> list[str]:
    return _WORD.findall(message)


def _spells(spot: _Spot, key: str) -> bool:
    """Whether it brings this key into an object: as a key, or as the end of an operation's or a replacement's path."""
    if spot.operation and spot.path[1:] == ("path",):
        return spot.operation.get("op") in ("add", "move", "copy") and as_text(spot.value).endswith(pointer((key,)))
    if _last_key(spot.path) == "fieldPaths":
        return as_text(spot.value).removesuffix("]").endswith(key)
    return spot.path[-1:] == (key,)


def _marked_files(texts: Sequence[_Text], marks: Mapping[_Spot, str]) -> dict[Path, str]:
    """The new text of each file that has a mark."""
    inner: dict[_Spot, list[_Text]] = {}
    for text in texts:
        if text.outer:
            inner.setdefault(text.outer, []).append(text)

    def written(documents: Iterable[_Text]) -> str:
        values = (marked(_Spot(each, ()), each.document.value) for each in documents)
        return "\n---\n".join(json.dumps(value, ensure_ascii=False) for value in values) + "\n"

    def marked(spot: _Spot, value: Json) -> Json:
        mark = marks.get(spot)
        if spot in inner:
            return written(inner[spot])
        if type(value) is dict:
            items = {key: marked(_Spot(spot.text, (*spot.path, key)), item) for key, item in value.items()}
            return items | {f"mark{mark}": "mark"} if mark else items
        if type(value) is list:
            return [marked(_Spot(spot.text, (*spot.path, at)), item) for at, item in enumerate(value)]
        if not mark:
            return value
        return value + mark if type(value) is str else int(mark)

    by_file: dict[Path, list[_Text]] = {spot.text.file: [] for spot in marks}
    for text in texts:
        if text.file in by_file and not text.outer:
            by_file[text.file].append(text)
    # The comment keeps kustomize from reading several documents as one JSON value.
    return {file: ("# marked\n" if len(each) > 1 else "") + written(each) for file, each in by_file.items()}


def _marks_on(value: Json) -> list[str]:
    if type(value) is list:
        return [mark for item in value for mark in _marks_on(item)]
    return _MARK.findall(" ".join(value) if type(value) is dict else str(value))


def _is_same_field(plain: Json, marked: Json, path: KeyPath) -> bool:
    """Whether the path leads to the same field: each list on the way is as long, and a text differs only by marks."""
    text = dig(plain, path)
    if type(text) is str and _MARK.sub("", str(dig(marked, path))) not in (text, ""):
        return False
    starts = (path[:end] for end in range(len(path)))
    return all(len(as_list(dig(plain, start))) == len(as_list(dig(marked, start))) for start in starts)


def _line_of(finding: Finding, spot: _Spot) -> FilePlace:
    document, outer = spot.text.document, spot.text.outer
    if outer:
        if not (in_file := _within_file(document, outer)):
            return place_in_command_line(outer.text.document, outer.text.document.node(outer.path), None)
        document = in_file
    # An operation's own path does not show that its value is a part of a command line.
    if spot.operation and is_in_command_line(finding.location):
        return place_in_command_line(document, document.node(spot.path), finding.at)
    return place_of(finding, document, document.outline(), spot.path)


def _within_file(patch: Document, string: _Spot) -> Document | None:
    """An inline patch as a stretch of its file. None unless it is in a literal block, which keeps its lines."""
    outer = string.text.document
    node, source = outer.node(string.path), outer.source
    if node.style != "|":
        return None
    header = source.position(source.text.index("|", outer.start + node.start))[0]

    def in_file(offset: int) -> int:
        line, column = patch.source.position(offset)
        indent = len(source.line(header + line)) - len(patch.source.line(line))
        return source.offset(header + line, column + indent if column > 1 else 1)

    end = in_file(len(patch.source.text[: patch.end].rstrip()))
    return Document(source, in_file(patch.start), end, patch.is_json, patch.value)

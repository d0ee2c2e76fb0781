"""Reads what a chart's folder or archive says of itself: its dependencies, and what its schemas refer to."""

import io
import os
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source, read_bytes
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text
from gpuwarden.kube.manifests import CHART_FILE
from gpuwarden.limits import MAX_FILE_BYTES
from gpuwarden.regex import regex

_SCHEMA = "values.schema.json"
_DEEPEST_SUBCHART = 8
_SCHEMA_ADDRESS = regex(r'"\$(ref|dynamicRef|schema|id)"\s*:\s*"([^"#]+)')
_BUILT_IN_SCHEMA = regex(r"https?://json-schema\.org/")


class Dependency(Struct, frozen=True):
    name: str
    alias: str  # the key of its values, which is its name unless the chart gives another
    repository: str
    version: str  # the locked one, if there is a lock
    is_optional: bool  # values may switch it off
    folder: Path | None  # where it is, if it is a folder in charts/ or at a file:// address
    is_in_charts: bool


def documents_of(file: Path) -> list[Document]:
    """A chart file's documents. Empty if the file is absent or broken, which is for helm to report."""
    try:
        return read_all(Source.read(file)) if file.is_file() else []
    except InputError:
        return []


def metadata_of(chart: Path, file: str = CHART_FILE) -> JsonMap:
    return next((as_map(each.value) for each in documents_of(chart / file)), {})


def dependencies_of(chart: Path) -> list[Dependency]:
    def listed(*files: str) -> list[JsonMap]:
        return [as_map(each) for file in files for each in as_list(metadata_of(chart, file).get("dependencies"))]

    declared = listed(CHART_FILE, "requirements.yaml")
    if not declared:
        return []
    locks = listed("Chart.lock", "requirements.lock")
    locked = {as_text(each.get("name")): each.get("version") for each in locks}
    folders = {
        as_text(metadata_of(each.parent).get("name")): each.parent for each in chart.glob(f"charts/*/{CHART_FILE}")
    }
    archives = {_name_in(each) for each in chart.glob("charts/*.tgz")}
    names = [as_text(each.get("name")) for each in declared]
    found = []
    for name, each in zip(names, declared, strict=True):
        repository, folder = as_text(each.get("repository")), folders.get(name)
        if not folder and repository.startswith("file://"):
            folder = Path(os.path.normpath(chart / repository.removeprefix("file://")))
        version = (names.count(name) == 1 and locked.get(name)) or each.get("version") or ""
        alias, is_optional = as_text(each.get("alias")) or name, bool(each.get("condition") or each.get("tags"))
        is_in_charts = name in folders or name in archives
        found.append(Dependency(name, alias, repository, str(version), is_optional, folder, is_in_charts))
    return found


def local_charts(chart: Path) -> list[tuple[Path, tuple[str, ...]]]:
    """The chart's folder and those of its subcharts, parents first, each with the keys under which its values go."""
    found: list[tuple[Path, tuple[str, ...]]] = []

    def visit(folder: Path, keys: tuple[str, ...], above: frozenset[Path]) -> None:
        if folder.resolve() in above:
            return
        found.append((folder, keys))
        below = {each.alias: each.folder for each in dependencies_of(folder) if each.folder}
        for each in sorted(file.parent for file in folder.glob(f"charts/*/{CHART_FILE}")):
            if each not in below.values():
                below.setdefault(as_text(metadata_of(each).get("name")), each)
        for key, each in below.items():
            visit(each, (*keys, key), above | {folder.resolve()})

    visit(chart, (), frozenset())
    return found


def schema_addresses(chart: Path) -> set[str]:
    """The addresses that helm may fetch to validate values, for this chart and its subcharts."""
    addresses: set[str] = set()
    for schema in _schemas(chart):
        found = _SCHEMA_ADDRESS.findall(schema.decode(errors="replace").replace("\\/", "/"))
        has_relative = any(key != "id" and "://" not in address for key, address in found)
        addresses.update(
            address
            for key, address in found
            if "://" in address and (key != "id" or has_relative)  # $id is the base of a relative reference
            if not (key == "schema" and _BUILT_IN_SCHEMA.match(address))
        )
    return addresses


def _schemas(chart: Path, depth: int = 0) -> Iterator[bytes]:
    if depth > _DEEPEST_SUBCHART:
        return
    if chart.is_file():
        if depth == 0 or chart.suffix == ".tgz":
            yield from _archived_schemas(read_bytes(chart), depth)
        return
    if (chart / _SCHEMA).is_file():
        yield read_bytes(chart / _SCHEMA)
    for each in chart.glob("charts/*"):
        yield from _schemas(each, depth + 1)


def _archived_schemas(archive: bytes, depth: int) -> Iterator[bytes]:
    for name, data in _members(archive, (_SCHEMA, ".tgz")):
        if name.endswith(_SCHEMA):
            yield data
        elif depth < _DEEPEST_SUBCHART:
            yield from _archived_schemas(data, depth + 1)


def _name_in(archive: Path) -> str | None:
    """The name of an archived chart."""
    for name, data in _members(read_bytes(archive), (f"/{CHART_FILE}",)):
        if name.count("/") == 1:
            documents = read_all(Source.decode(f"{archive}/{name}", data))
            return next((as_text(as_map(each.value).get("name")) for each in documents), None)
    return None


def _members(archive: bytes, endings: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    """The files whose names end so. A broken archive is for helm to report."""
    with suppress(tarfile.TarError, OSError, EOFError, zlib.error), tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if member.isfile() and member.name.endswith(endings) and (file := tar.extractfile(member)):
                yield member.name, file.read(MAX_FILE_BYTES)

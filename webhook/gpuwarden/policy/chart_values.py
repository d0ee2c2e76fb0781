"""Turns policy files and folders into the chart's `policies` value, as Helm reads no file outside a chart."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuwarden.documents.problems import UserError
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import LINE_BREAK, Source
from gpuwarden.documents.writer import dump_yaml
from gpuwarden.json_values import as_map
from gpuwarden.limits import MIB
from gpuwarden.policy.loading import compile_policy, read_sources
from gpuwarden.regex import regex

MAX_CONFIGMAP_BYTES = MIB
# A ConfigMap's key has at most 253 characters. The rest is left for the numbers and the extension.
_LONGEST_STEM = 220
_SERVED_KINDS = ("GPUPolicy", "GPUInventory")
# A byte order mark between joined files, or a byte that is not UTF-8.
_NOT_FOR_HELM = regex("[\ufeff\ud800-\udfff]")


def chart_policies(paths: Sequence[str]) -> dict[str, str]:
    """The text of each policy and inventory file by its ConfigMap key. Raises InputError if they do not load."""
    sources = read_sources(paths)
    compile_policy(sources)
    texts: dict[str, str] = {}
    inventories = []
    for source in (each for each in sources if isinstance(each, Source)):
        documents = read_all(source)
        if served := [each for each in documents if _kind(each) in _SERVED_KINDS]:
            texts[source.name] = _text(source, served, is_whole=len(served) == len(documents))
        if any(_kind(each) == "GPUInventory" for each in served):
            inventories.append(source.name)
    if not texts:
        raise UserError(f"no GPUPolicy or GPUInventory was found in {', '.join(paths)}")
    _check_size(texts)
    folder = _common_folder(paths)
    stems = {file: _stem(file, folder) for file in texts}
    if len(inventories) > 1:
        # Pools keep the order of their files, and a replica reads those in the order of their keys.
        for number, file in enumerate(inventories, 1):
            stems[file] = f"{number:0{len(str(len(inventories)))}}.{stems[file]}"
    return dict(zip(_unique_keys(stems.values()), texts.values(), strict=True))


def _kind(document: Document) -> object:
    value = as_map(document.value)
    return None if "$schema" in value else value.get("kind")  # the loader takes that for a JSON Schema


def _text(source: Source, served: Sequence[Document], *, is_whole: bool) -> str:
    """The file as it is written, so that line numbers hold, if it is all served and the chart can parse it."""
    if is_whole and not any(each.is_json for each in served) and not _NOT_FOR_HELM.search(source.text):
        # Blank lines at the end would make the writer close its document, and nothing could follow in the values.
        return LINE_BREAK.sub("\n", source.text).rstrip("\n") + "\n"
    return dump_yaml(each.value for each in served)


def _check_size(texts: dict[str, str]) -> None:
    sizes = {file: len(text.encode()) for file, text in texts.items()}
    if (total := sum(sizes.values())) > MAX_CONFIGMAP_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        raise UserError(
            f"the policies come to {total:,} bytes, and a ConfigMap holds {MAX_CONFIGMAP_BYTES:,}; "
            f"shorten them, starting with {largest} ({sizes[largest]:,} bytes)"
        )


def _common_folder(paths: Iterable[str]) -> str:
    folders = (path if Path(path).is_dir() else Path(path).parent for path in paths)
    return os.path.commonpath([os.path.abspath(each) for each in folders])  # noqa: PTH100 - links keep their names


def _stem(file: str, folder: str) -> str:
    """A file's path as the stem of a ConfigMap key: teams/ml ops.yml gives teams.ml-ops."""
    parts = Path(os.path.relpath(file, folder)).with_suffix("").parts
    return re.sub(r"[^-._A-Za-z0-9]+", "-", ".".join(parts))[-_LONGEST_STEM:].lstrip("-._") or "policy"


def _unique_keys(stems: Iterable[str]) -> list[str]:
    keys: dict[str, None] = {}
    uses: dict[str, int] = {}
    for stem in stems:
        key = f"{stem}.yaml"
        while key in keys:
            uses[stem] = uses.get(stem, 1) + 1
            key = f"{stem}-{uses[stem]}.yaml"
        keys[key] = None
    return list(keys)

"""Tells which files a kustomization lays over others."""

import os
from pathlib import Path

from gpuwarden.documents.paths import as_list, as_map, as_text
from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class Patches:
    """Holds a file's name if a kustomization in its folder, or in one above, lists it as a patch."""

    def __init__(self) -> None:
        self._by_folder: dict[Path, frozenset[str]] = {}

    def __contains__(self, file: str) -> bool:
        path = os.path.abspath(file)  # noqa: PTH100 - links stay, as the kustomization names them
        return path in self._known_in(Path(path).parent)

    def _known_in(self, folder: Path) -> frozenset[str]:
        if folder not in self._by_folder:
            above = self._known_in(folder.parent) if folder.parent != folder else frozenset()
            listed = {os.path.normpath(folder / name) for each in _NAMES for name in _listed(folder / each)}
            self._by_folder[folder] = above | listed if listed else above
        return self._by_folder[folder]


def _listed(kustomization: Path) -> list[str]:
    try:
        documents = read_all(Source.read(str(kustomization))) if kustomization.is_file() else []
    except (InputError, OSError):  # it is reported if it is among the inputs
        return []
    fields = as_map(documents[0].value) if documents else {}
    entries = [*as_list(fields.get("patches")), *as_list(fields.get("patchesStrategicMerge"))]
    return [as_text(entry) or as_text(as_map(entry).get("path")) for entry in entries]

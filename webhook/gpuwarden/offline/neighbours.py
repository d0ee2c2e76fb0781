"""Which of the objects in the inputs count as facts for which file: those that may be applied with it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpuwarden.cluster.facts.snapshot import ClusterSnapshot, key_of
from gpuwarden.cluster.facts.table import fact_kind_of
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import namespace_of
from gpuwarden.lazy import lazy
from gpuwarden.offline.kustomize import KUSTOMIZATION_NAMES
from gpuwarden.offline.paths import real

if TYPE_CHECKING:
    from gpuwarden.offline.overlays import UnrenderedOverlay


class Neighbours:
    """Sorts objects into those that hold for every file, and those that hold only near their own.

    An object in a kustomization holds only within its overlays, unless it stays in a namespace that it names.
    Of several objects with one name, a file gets its own, else its overlay's, else its folder's, else the last.
    """

    def __init__(self) -> None:
        self._kustomizations: list[str] = []
        self._near: dict[Path | UnrenderedOverlay, list[JsonMap]] = {}  # by file, folder and overlay
        self._last: tuple[object, ClusterSnapshot] | None = None

    def note_kustomizations(self, files: Iterable[str]) -> None:
        """Notes the kustomizations among these files. They are read only if a fact or a finding calls for it."""
        self._kustomizations += [
            each for each in files if each.endswith(KUSTOMIZATION_NAMES) and Path(each).name in KUSTOMIZATION_NAMES
        ]

    @lazy
    def _overlays(self) -> dict[Path, list["UnrenderedOverlay"]]:
        from gpuwarden.offline.overlays import overlays_by_file  # most runs have none

        return overlays_by_file(self._kustomizations)

    def overlays_of(self, file: str) -> Sequence["UnrenderedOverlay"]:
        return self._overlays.get(real(file), ()) if self._kustomizations else ()

    def sort(self, found: Iterable[tuple[str, JsonMap]], namespace: str) -> list[JsonMap]:
        """Takes objects with their files. Keeps those that hold nearby, and returns those that hold everywhere."""
        facts = [(file, obj, kind) for file, obj in found if (kind := fact_kind_of(obj))]
        namesakes = Counter((kind, key_of(kind, obj, namespace)) for _, obj, kind in facts)
        everywhere = []
        for file, obj, kind in facts:
            path, own = real(file), namespace_of(obj)
            overlays = self.overlays_of(file)
            if overlays and kind.names_that_matter:  # kustomize mends references to a name, but not what it means
                overlays = [each for each in overlays if not each.renames(path)]
                if not overlays:
                    continue
            stays = not overlays or not kind.namespaced or (own and not all(each.moves(path, own) for each in overlays))
            if stays:
                everywhere.append(obj)
            if not stays or namesakes[kind, key_of(kind, obj, namespace)] > 1:
                places: list[Path | UnrenderedOverlay] = [path, *overlays] if overlays else [path, path.parent]
                for place in places:
                    self._near.setdefault(place, []).append(obj)
        return everywhere

    def cluster_for(self, file: str, cluster: ClusterSnapshot, namespace: str) -> ClusterSnapshot:
        """The cluster, with the objects that hold near this file."""
        if not self._near:
            return cluster
        path = real(file)
        places = [each for each in (path.parent, *self.overlays_of(file), path) if each in self._near]
        if self._last is None or self._last[0] != (places, cluster):  # files come folder by folder
            near = (obj for place in places for obj in self._near[place])
            self._last = (places, cluster), cluster.with_objects(near, listed=False, namespace=namespace)
        return self._last[1]

"""Finds what can be rendered among files: charts, overlays, and the objects that declare releases."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gpuwarden.documents.problems import InputError
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.manifests import CHART_FILE, Manifest
from gpuwarden.kube.objects import name_of, namespace_of
from gpuwarden.lazy import lazy
from gpuwarden.offline.kustomize import included_by, is_component, kustomization_in, top_overlays
from gpuwarden.offline.manifests import sort_manifests
from gpuwarden.offline.paths import real
from gpuwarden.offline.render.helm_files import metadata_of
from gpuwarden.offline.targets import Exclusions, Target

_FLUX_GROUPS = ".toolkit.fluxcd.io/"
_GITOPS_GROUPS = (_FLUX_GROUPS, "argoproj.io/")


class Survey:
    """What some files hold. Every path is resolved."""

    def __init__(self, targets: Sequence[Target], exclusions: Exclusions) -> None:
        self._files = {real(each.name): each for each in targets if each.data is None}
        self._exclusions = exclusions
        self._objects: dict[Path, list[Manifest]] = {}

    @lazy
    def charts(self) -> list[Path]:
        """The folders of charts, but for subcharts and libraries, which are not installed alone."""
        folders = [file.parent for file in self._files if file.name == CHART_FILE]
        return [each for each in folders if not _is_subchart(each) and _is_installable(metadata_of(each))]

    @lazy
    def kustomizations(self) -> dict[Path, Collection[Path]]:
        """The folder of each kustomization that is no Component, with all that it uses."""
        folders = dict.fromkeys(file.parent for file in self._files)
        return {each: included_by(each) for each in folders if self._has_kustomization(each) and not is_component(each)}

    @lazy
    def overlays(self) -> dict[Path, Collection[Path]]:
        """The kustomizations that no other includes."""
        return {each: self.kustomizations[each] for each in top_overlays(self.kustomizations)}

    @lazy
    def gitops_objects(self) -> list[Manifest]:
        """The objects in each file that has one of Flux's or Argo CD's."""
        return list(self._objects_in_files_with(_GITOPS_GROUPS))

    @lazy
    def has_flux(self) -> bool:
        return any(_FLUX_GROUPS in str(each.value["apiVersion"]) for each in self.gitops_objects)

    @lazy
    def config_maps(self) -> "Index":
        return Index(list(self._objects_in_files_with(("ConfigMap",))))

    @lazy
    def sources(self) -> "Index":
        return Index(self.gitops_objects)

    def _has_kustomization(self, folder: Path) -> bool:
        file = kustomization_in(folder)
        if not file or file.suffix:
            return file in self._files
        return not self._exclusions.covers(str(file))  # a walk yields no file without a suffix

    def _objects_in_files_with(self, words: Sequence[str]) -> Iterator[Manifest]:
        """The objects of the files that have one of the words. Parsing is costly, so the others are passed over."""
        for file, target in self._files.items():
            with suppress(InputError):  # it is reported when the file is judged
                source = target.read()
                if any(word in source.text for word in words):
                    if file not in self._objects:
                        self._objects[file] = [each for each in sort_manifests(source) if isinstance(each, Manifest)]
                    yield from self._objects[file]


class Index:
    """Objects by kind and name."""

    def __init__(self, objects: Sequence[Manifest]) -> None:
        self._by_name: dict[tuple[str, str], list[Manifest]] = {}
        for each in objects:
            self._by_name.setdefault((each.value["kind"], name_of(each.value)), []).append(each)

    def candidates(self, kind: str, name: str, namespace: str) -> list[Manifest]:
        """Those in the namespace, or else those that may be: a namespace is often set only when they are applied."""
        named = self._by_name.get((kind, name), [])
        exact = [each for each in named if namespace and namespace_of(each.value) == namespace]
        return exact or [each for each in named if not (namespace and namespace_of(each.value))]


def _is_installable(fields: JsonMap) -> bool:
    return fields.get("type") != "library" and "kind" not in fields  # a manifest may have a chart's file name


def _is_subchart(folder: Path) -> bool:
    return folder.parent.name == "charts" and os.path.isfile(folder.parent.parent / CHART_FILE)  # noqa: PTH113

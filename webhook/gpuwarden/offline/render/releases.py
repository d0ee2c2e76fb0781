"""Makes recipes of the HelmReleases and Applications in files, and in what overlays render."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from gpuwarden.json_values import as_map, as_text, dig
from gpuwarden.kube.manifests import Manifest
from gpuwarden.kube.objects import namespace_of
from gpuwarden.lazy import lazy
from gpuwarden.offline.paths import real
from gpuwarden.offline.render import argo, flux
from gpuwarden.offline.render.declared_release import DeclaredRelease, MisdeclaredRelease, RenderedOverlay, title_of
from gpuwarden.offline.render.gitops import Checkout, Declared, MissingPathError, UnjudgedError, spec_of
from gpuwarden.offline.render.survey import Index, Survey
from gpuwarden.offline.render.unjudged import Unjudged
from gpuwarden.offline.targets import Exclusions, find_targets


def declares_releases(manifest: Manifest) -> bool:
    return flux.is_helm_release(manifest) or argo.is_application(manifest)


def file_of(manifest: Manifest) -> Path:
    return real(manifest.document.source.name)


class _AppliedFolder(Struct, frozen=True):
    """A folder that an Application or a Flux Kustomization names."""

    folder: Path
    namespace: str | None
    is_as_written: bool  # its source may be this repository, and the object adds no patch


class Releases:
    """What the objects of Flux and Argo CD in a survey declare: releases, and folders to apply."""

    def __init__(self, survey: Survey, exclusions: Exclusions) -> None:
        self._survey, self._exclusions = survey, exclusions
        self._repositories: dict[Path, Survey] = {}
        self._in_overlay: dict[RenderedOverlay, tuple[Index, list[Manifest]]] = {}

    @lazy
    def by_file(self) -> dict[Path, list[Manifest]]:
        """The objects that declare releases, as they are written."""
        found: dict[Path, list[Manifest]] = {}
        for each in filter(declares_releases, self._survey.gitops_objects):
            found.setdefault(file_of(each), []).append(each)
        return found

    @lazy
    def destinations(self) -> dict[Path, set[str]]:
        """The namespaces to which Applications and Flux's Kustomizations apply each folder."""
        found: dict[Path, set[str]] = {}
        for each in self._applied:
            if each.namespace and "$" not in each.namespace:
                found.setdefault(each.folder, set()).add(each.namespace)
        return found

    @lazy
    def applied_folders(self) -> set[Path]:
        """The folders of this repository that Applications and Flux's Kustomizations apply, with no patch of theirs."""
        return {each.folder for each in self._applied if each.is_as_written}

    @lazy
    def _applied(self) -> list[_AppliedFolder]:
        return [each for manifest in self._survey.gitops_objects for each in self._applied_by(manifest)]

    def _applied_by(self, manifest: Manifest) -> Iterator[_AppliedFolder]:
        checkout = Checkout(file_of(manifest).parent)
        if argo.is_application(manifest):
            namespace = argo.destination_of(manifest)
            specs = (as_map(dig(manifest.value, at)) for at in argo.source_paths(manifest))
            sources = [(each, argo.applies_as_written(each, checkout)) for each in specs]
        elif flux.is_flux_kustomization(manifest):
            namespace = as_text(spec_of(manifest).get("targetNamespace"))
            sources = [(spec_of(manifest), self._applies_as_written(manifest, checkout))]
        else:
            return
        for source, is_as_written in sources:
            if (path := as_text(source.get("path"))) and (folder := checkout.find(path)):
                yield _AppliedFolder(real(folder), namespace, is_as_written)

    def _applies_as_written(self, kustomization: Manifest, checkout: Checkout) -> bool:
        spec = spec_of(kustomization)
        reference = as_map(spec.get("sourceRef"))
        if reference.get("kind") != "GitRepository" or spec.get("patches") or spec.get("components"):
            return False
        name = as_text(reference.get("name"))
        namespace = as_text(reference.get("namespace")) or namespace_of(kustomization.value) or ""
        source = self._lookup(None, checkout, file_of(kustomization), "GitRepository", name, namespace)
        return flux.may_be_this_repository(name, source, checkout)

    def of(
        self, holder: Manifest, overlay: RenderedOverlay | None = None
    ) -> Iterator[DeclaredRelease | MisdeclaredRelease | Unjudged]:
        """The releases that an object declares. `overlay` is the one that rendered the object."""
        file = real(overlay.declared_at.file) if overlay else file_of(holder)
        checkout = Checkout(file if file.is_dir() else file.parent)
        readers: list[Callable[[], Declared | None]]
        if argo.is_application(holder):
            readers = [partial(argo.declared_by_source, holder, at, checkout) for at in argo.source_paths(holder)]
        else:
            readers = [partial(self._of_flux, holder, overlay, checkout, file)]
        for read in readers:
            try:
                if declared := read():
                    if not (declared.chart.name + declared.chart.repository).isprintable():
                        raise UnjudgedError("the chart's address holds a control character")
                    yield DeclaredRelease(declared, holder, self._about(overlay)[1] if overlay else (), overlay)
            except MissingPathError as error:
                yield MisdeclaredRelease(error, holder, self._about(overlay)[1] if overlay else (), overlay)
            except UnjudgedError as error:
                yield Unjudged(title_of(holder), str(error))

    def _of_flux(self, holder: Manifest, overlay: RenderedOverlay | None, checkout: Checkout, file: Path) -> Declared:
        for each in self._patching_kustomizations:
            folder = checkout.find(as_text(spec_of(each).get("path")))
            if folder and file.is_relative_to(folder) and flux.patches_values(each, holder):
                raise UnjudgedError("a Flux Kustomization patches the values")
        return flux.declared_by_release(holder, partial(self._lookup, overlay, checkout, file), checkout)

    @lazy
    def _patching_kustomizations(self) -> list[Manifest]:
        found = filter(flux.is_flux_kustomization, self._survey.gitops_objects)
        return [each for each in found if spec_of(each).get("patches")]

    def _about(self, overlay: RenderedOverlay) -> tuple[Index, list[Manifest]]:
        """What an overlay renders, and the releases that are written in its files."""
        if overlay not in self._in_overlay:
            written = [each for path in sorted(overlay.inputs()) for each in self.by_file.get(path, ())]
            self._in_overlay[overlay] = Index(overlay.objects), written
        return self._in_overlay[overlay]

    def _lookup(
        self, overlay: RenderedOverlay | None, checkout: Checkout, file: Path, kind: str, name: str, namespace: str
    ) -> Manifest | None:
        """The object that is meant: the overlay's own, else one in the files, else one elsewhere in the repository."""
        for index in self._indexes(overlay, checkout, kind):
            if found := index.candidates(kind, name, namespace):
                found = [each for each in found if file_of(each) == file] or found
                contents = [(each.value.get("spec"), each.value.get("data")) for each in found]
                return found[0] if all(each == contents[0] for each in contents) else None
        return None

    def _indexes(self, overlay: RenderedOverlay | None, checkout: Checkout, kind: str) -> Iterator[Index]:
        if overlay:
            yield self._about(overlay)[0]
        yield self._survey.config_maps if kind == "ConfigMap" else self._survey.sources
        if (top := checkout.top) and kind in flux.SOURCE_KINDS:
            if top not in self._repositories:
                self._repositories[top] = Survey(
                    find_targets([str(top)], exclusions=self._exclusions), self._exclusions
                )
            yield self._repositories[top].sources

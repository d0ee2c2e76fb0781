"""The charts and overlays that a project file lists."""

from collections.abc import Iterator

from gpuwarden.offline.paths import real, shown
from gpuwarden.offline.places import place_of_key
from gpuwarden.offline.project import Project
from gpuwarden.offline.render.helm import Chart, Release
from gpuwarden.offline.render.kustomize import Overlay
from gpuwarden.wording import listing


def listed_releases(project: Project) -> Iterator[Release]:
    for at, listed in enumerate(project.spec.charts):
        name = shown(real(project.folder / listed.chart)) if listed.is_local else listed.chart
        values = [shown(real(project.folder / each)) for each in listed.values]
        yield Release(
            Chart(name, listed.repository, listed.version, is_named_by_user=True),
            values,
            name=listed.release_name,
            namespace=listed.namespace or None,
            declared_at=place_of_key(project.document, ("spec", "charts", at, "chart")) if project.document else None,
            title=f"chart {name}" + (f" with {listing(values)}" if values else ""),
        )


def listed_overlays(project: Project) -> Iterator[Overlay]:
    for listed in project.spec.overlays:
        yield Overlay(shown(real(project.folder / listed.path)), namespace=listed.namespace or None)

"""Counts the charts and overlays among files that are judged as they are, by their names alone."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuwarden.kube.manifests import CHART_FILE
from gpuwarden.offline.kustomize import KUSTOMIZATION_NAMES
from gpuwarden.offline.targets import Target
from gpuwarden.report.results import Summary


def count_unrendered(targets: Sequence[Target], *, by_parts: bool) -> Summary:
    """The charts, less their subcharts, and the folders with a kustomization, whether overlays or bases.

    With `by_parts`, a chart counts too if one of its templates or values files is among them, as in a commit hook.
    """
    names = [target.name for target in targets if target.name.endswith((CHART_FILE, *KUSTOMIZATION_NAMES))]
    paths = list(map(Path, names))
    charts = {path.parent for path in paths if path.name == CHART_FILE}
    if by_parts:
        parts = (Path(each.name) for each in targets if "templates" in each.name or "values" in each.name)
        charts.update(chart for part in parts for chart in _charts_of(part))
    return Summary(
        unrendered_charts=sum(charts.isdisjoint(folder.parents) for folder in charts),
        unrendered_overlays=len({path.parent for path in paths if path.name in KUSTOMIZATION_NAMES}),
    )


def _charts_of(file: Path) -> Iterator[Path]:
    """The charts that hold a file among their templates, or as values beside their Chart.yaml."""
    folders = [each.parent for each in file.parents if each.name == "templates"]
    folders += [file.parent] if "values" in file.name else []
    return (each for each in folders if os.path.isfile(each / CHART_FILE))  # noqa: PTH113 - it never raises

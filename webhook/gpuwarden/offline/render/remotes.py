"""What a chart or an overlay would fetch."""

from pathlib import Path

from gpuwarden.offline.kustomize import Contents
from gpuwarden.offline.render.helm import Release
from gpuwarden.offline.render.helm_charts import Chart, local_path, remote_chart
from gpuwarden.offline.render.helm_files import dependencies_of
from gpuwarden.offline.render.kustomize import Overlay
from gpuwarden.offline.render.programs import Programs
from gpuwarden.offline.render.recipe import Recipe


def refused_addresses(recipe: Recipe, programs: Programs) -> list[str]:
    """What a recipe may have to fetch and is not allowed to: its chart, its dependencies or its bases."""
    charts: list[Chart] = []
    bases: list[str] = []
    if isinstance(recipe, Overlay):
        contents = Contents(Path(recipe.folder))
        charts = [Chart(each["name"], each["repo"]) for each in contents.charts if each.must_be_pulled]
        bases = [use.name for use in contents.uses if use.is_remote]
    elif isinstance(recipe, Release) and (local := local_path(recipe.chart)):
        absent = (each for each in dependencies_of(local) if not (each.is_in_charts or each.folder))
        charts = [remote_chart(each) for each in absent if each.repository]
    elif isinstance(recipe, Release):
        charts = [recipe.chart]
    refused = [each.address for each in charts if not each.may_be_fetched(programs)]
    refused += [each for each in bases if not programs.may_fetch(each)]
    return list(dict.fromkeys(refused))

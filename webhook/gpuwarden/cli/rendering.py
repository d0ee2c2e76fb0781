"""The flags by which `check` renders charts and overlays. The renderers are imported only if there is one to run."""

import click

from gpuwarden.cli.inputs import Inputs, ManifestOptions
from gpuwarden.cli.options import F, read_seconds
from gpuwarden.offline.targets import Target
from gpuwarden.report.results import Result
from gpuwarden.wording import printable


class RenderOptions(ManifestOptions):
    """The values of `manifest_options` and `render_options`."""

    chart: str | None
    values: tuple[str, ...]
    overlays: tuple[str, ...]
    render: bool
    remote_globs: tuple[str, ...]
    render_timeout: int


def render_options(command: F) -> F:
    options = (
        click.option(
            "--chart", help="A Helm chart to render with your helm: a folder, repo/name or an oci:// address."
        ),
        click.option("--values", multiple=True, type=click.Path(), help="A values file for --chart. Repeatable."),
        click.option(
            "-k", "--kustomize", "overlays", multiple=True, type=click.Path(), help="An overlay to render. Repeatable."
        ),
        click.option(
            "--render", is_flag=True, help="Render the charts, overlays, HelmReleases and Applications in PATH."
        ),
        click.option(
            "--allow-remote",
            "remote_globs",
            multiple=True,
            metavar="GLOB",
            help="Addresses of charts and bases that a render may fetch. Repeatable.",
        ),
        click.option(
            "--render-timeout", default="60s", show_default=True, callback=read_seconds, help="For each render."
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


def names_a_render(options: RenderOptions) -> bool:
    return bool(options["chart"] or options["overlays"])


def render_all(options: RenderOptions, inputs: Inputs) -> tuple[list[Result], list[Target]]:
    """The results of all that is to be rendered, and the files that are left to be judged as they are."""
    project, checker, targets = inputs.project, inputs.checker, inputs.targets
    if options["values"] and not options["chart"]:
        raise click.UsageError("--values needs --chart")
    if not (names_a_render(options) or options["render"] or project.spec.renders_something):
        return [], list(targets)
    from gpuwarden.offline.render.choosing import RenderRequest, render_and_check
    from gpuwarden.offline.render.helm import Chart, Release
    from gpuwarden.offline.render.kustomize import Overlay
    from gpuwarden.offline.render.programs import Programs
    from gpuwarden.offline.render.recipe import Recipe

    named: list[Recipe] = [Overlay(folder) for folder in options["overlays"]]
    if chart := options["chart"]:
        named.insert(0, Release(Chart(chart, is_named_by_user=True), options["values"], namespace=checker.namespace))
    request = RenderRequest(
        project,
        targets,
        inputs.exclusions,
        named,
        finds=options["render"],
        # A commit hook names only the changed files, and the charts that hold them lie around those.
        around="." if options["render"] and options["skip_other_files"] else None,
    )
    programs = Programs(options["render_timeout"], (*options["remote_globs"], *project.spec.allow_remote))
    outcome = render_and_check(request, checker, programs)
    for note in outcome.notes:
        click.echo(printable(f"note: {note}"), err=True)
    return outcome.results, outcome.left

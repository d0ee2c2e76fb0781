import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Unpack

import click

from gpuwarden.cli.inputs import manifest_options, read_inputs
from gpuwarden.cli.options import format_option, kubeconfig_options
from gpuwarden.cli.rendering import RenderOptions, names_a_render, render_all, render_options
from gpuwarden.cli.terminal import wants_colour, with_progress
from gpuwarden.offline.checking import check_all, tallied
from gpuwarden.offline.targets import Target, others_folders
from gpuwarden.offline.unrendered import count_unrendered
from gpuwarden.report.results import Result, Summary
from gpuwarden.report.text import TextReport
from gpuwarden.wording import listing, printable

if TYPE_CHECKING:
    from gpuwarden.client.api import Api


class _Options(RenderOptions):
    live: bool
    kubeconfig: str | None
    context: str | None


@click.command()
@manifest_options
@render_options
@click.option("--live", is_flag=True, help="Take the facts and the installed policy from the current cluster.")
@kubeconfig_options
@format_option("json", "sarif", "junit", "github")
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings and fixes too.")
@click.option("--show-skipped", is_flag=True, help="List each skipped file with the reason, in text and JSON reports.")
def check(form: str, strict: bool, show_skipped: bool, **given: Unpack[_Options]) -> None:
    """Judge manifests as the webhook would.

    PATH is a file, a folder, or - for standard input. Needs no cluster, unless you give --live.
    Exits with 1 if anything is denied, and with 2 if an input cannot be read.
    """
    inputs = read_inputs(given, needs_paths=not names_a_render(given), api=_live_cluster(given))
    checker = inputs.checker
    rendered, targets = render_all(given, inputs)
    checker.learn(targets)
    has_searched = given["render"] or inputs.project.spec.render
    renderable = count_unrendered(targets, by_parts=not (rendered or has_searched))
    summary = Summary(searches=1) if has_searched else renderable  # a search counts what it leaves unjudged
    # A search may find only what is never rendered alone, such as a library chart. The path is right all the same.
    may_be_empty = given["skip_other_files"] or rendered or (has_searched and renderable.unrendered)
    checked = with_progress(check_all(checker, targets), len(targets), "Checking")
    faulty: list[Target] = []
    checked = _noting_faulty(checked, targets, faulty)
    results = tallied(chain(rendered, checked), summary, inputs.paths, need_objects=not may_be_empty)
    if form == "text":
        report = TextReport(colour=wants_colour(), show_skipped=show_skipped)(results, summary)
    else:
        from gpuwarden.report import formats

        options = {"junit": {"strict": strict}, "json": {"show_skipped": show_skipped}}.get(form, {})
        report = getattr(formats, f"{form}_report")(results, summary, **options)
    sys.stdout.writelines(report)
    sys.stdout.flush()
    if form == "text" and (others := others_folders(faulty)):
        note = f"Some findings are in others' code, which `fix` changes only if it is named: {listing(others, 5)}."
        click.echo(printable(f"{note} --exclude passes over a folder."), err=True)
    sys.exit(summary.exit_status(strict=strict))


def _live_cluster(given: _Options) -> "Api | None":
    if not given["live"]:
        if given["kubeconfig"] or given["context"]:
            raise click.UsageError("--kubeconfig and --context need --live")
        return None
    from gpuwarden.client.api import Api

    return Api(given["kubeconfig"], given["context"])


def _noting_faulty(results: Iterable[Result], targets: list[Target], faulty: list[Target]) -> Iterator[Result]:
    """Pass the results on, and collect in `faulty` the files that had findings or errors."""
    for result, target in zip(results, targets, strict=True):
        if result.entries or result.errors:
            faulty.append(target)
        yield result

import json
import sys
from datetime import UTC, datetime

import click

from gpuwarden.audit.explain_workloads import explain_workloads, fetch, read_targets, require_namespace
from gpuwarden.audit.installed_policy import choose_policy
from gpuwarden.cli.options import format_option, kubeconfig_options, rule_options
from gpuwarden.cli.terminal import progress_bar, wants_colour
from gpuwarden.client.api import Api
from gpuwarden.client.listing import Lister
from gpuwarden.report.why import explanation_lines, why_json
from gpuwarden.wording import counted, listing, printable, quote


@click.command()
@click.argument("words", nargs=-1, metavar="[KIND/NAME]...")
@click.option("-n", "--namespace", help="The workload's namespace. Default: that of kubectl's context.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Every stuck GPU workload in the cluster.")
@format_option("json", flags=("-o", "--format"))
@rule_options
@kubeconfig_options
def why(
    words: tuple[str, ...],
    namespace: str | None,
    all_namespaces: bool,
    form: str,
    policies: tuple[str, ...],
    nodes: str | None,
    cluster_paths: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Say why a GPU workload is not running, and what to do.

    Name a pod or a workload as for kubectl, such as job/train or deploy/llm. With no name, it covers every stuck GPU
    workload in the namespace. It changes nothing, and needs only your own rights.

    Exit status: 0 nothing is wrong, 1 something is stuck, 2 an error.
    """
    targets = read_targets(words)
    if all_namespaces and (targets or namespace):
        raise click.UsageError("--all-namespaces takes no name and no --namespace")
    api = Api(kubeconfig, context)
    namespace = namespace or api.default_namespace()
    if not all_namespaces:
        require_namespace(api, namespace)
    chosen = choose_policy(api, policies, nodes, cluster_paths, installed="prefer")
    now = datetime.now(UTC)
    with progress_bar() as progress:
        lister = Lister(api, [] if all_namespaces else [namespace], progress)
        asked = [fetch(lister, chosen.policy, namespace, kind, name) for kind, name in targets]
        explained = explain_workloads(lister, chosen.policy, chosen.cluster, asked, now)
    shown = [each for each in explained if each.stuck or asked]
    unreadable = list(dict.fromkeys(lister.unreadable))
    errors = [str(problem) for problem in lister.failures]
    if form == "json":
        policy = {"origin": chosen.origin, "description": chosen.sentence}
        report = why_json(shown) | {"unreadable": unreadable, "errors": errors, "policy": policy}
        click.echo(json.dumps(report, indent=2))
    else:
        blocks = ["\n".join(explanation_lines(each, now, colour=wants_colour())) for each in shown]
        where = "the namespaces that you may read" if all_namespaces else quote(namespace)
        quiet = f"Nothing is stuck among the {counted(len(explained), 'GPU workload')} in {where}."
        click.echo("\n\n".join(blocks) or printable(quiet))
        click.echo(f"\n{printable(chosen.sentence)}")
        if unreadable:
            click.echo(f"Not allowed to list, and so not taken into account: {listing(unreadable, 40)}.")
        for error in errors:
            click.echo(f"note: {error}", err=True)
    sys.exit(int(any(each.stuck for each in shown)))

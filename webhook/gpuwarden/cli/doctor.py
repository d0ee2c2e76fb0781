import sys
from datetime import UTC, datetime

import click

from gpuwarden.cli.options import cluster_options, rule_options
from gpuwarden.documents.text import printable
from gpuwarden.policy.loading import load_policy


@click.command()
@click.option("--name", default="gpuwarden", show_default=True, help="The name of the webhook configurations.")
@click.option("-n", "--namespace", default="default", show_default=True, help="Where to try the dry-run pods.")
@rule_options
@cluster_options
def doctor(
    name: str, namespace: str, policies: tuple[str, ...], nodes: str | None, kubeconfig: str | None, context: str | None
) -> None:
    """Test an installation from end to end, changing nothing.

    The policy is read from the installation's ConfigMap, unless --policy is given.
    Exits with 1 if a check fails.
    """
    from gpuwarden.cluster.api import Api
    from gpuwarden.cluster.doctor import Doctor

    policy = load_policy(*policies, nodes=nodes) if policies else None
    failed = False
    for check, diagnosis in Doctor(Api(kubeconfig, context), name, namespace, policy, datetime.now(UTC)).examine():
        click.echo(printable(f"{diagnosis.status:<5}{check:<14}{diagnosis.text}"))
        if diagnosis.advice:
            click.echo(printable(f"{'':<19}To do: {diagnosis.advice}"))
        failed |= diagnosis.status == "FAIL"
    sys.exit(int(failed))

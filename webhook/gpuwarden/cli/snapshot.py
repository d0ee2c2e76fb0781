import click

from gpuwarden.cli.options import kubeconfig_options
from gpuwarden.documents.problems import UserError
from gpuwarden.documents.writer import dump_yaml


@click.command()
@kubeconfig_options
def snapshot(kubeconfig: str | None, context: str | None) -> None:
    """Print the cluster's nodes, quotas and queues, for use offline.

    Save them in a file, and give it to --cluster. A kind that is not installed, or that you may not list, is
    named on standard error and left out.
    """
    from gpuwarden.client.api import Api
    from gpuwarden.client.facts import snapshot_lists

    # Nothing is printed until all is read, so that a failure leaves no part that could pass for the whole.
    lists = list(snapshot_lists(Api(kubeconfig, context), lambda text: click.echo(f"note: {text}", err=True)))
    if not lists:
        raise UserError("no kind could be listed; run this with more rights")
    click.echo(dump_yaml(lists), nl=False)

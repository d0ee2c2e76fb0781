import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import click
from msgspec.structs import asdict

from gpuwarden.cli.options import read_minor, rule_options
from gpuwarden.documents.problems import UserError
from gpuwarden.install.sandbox.programs import DEFAULT_KUBERNETES, default_version
from gpuwarden.policy.files import Enforcement
from gpuwarden.wording import printable


def _read_version(context: click.Context, parameter: click.Parameter, given: str | None) -> str:
    return default_version() if given is None else f"1.{read_minor(context, parameter, given)}"


@click.command(context_settings={"allow_interspersed_args": False})
@rule_options
@click.option(
    "--kube-version",
    "version",
    callback=_read_version,
    help=f"The Kubernetes version, from 1.25 to the default, {DEFAULT_KUBERNETES}. It is downloaded once.",
)
@click.option(
    "--enforcement",
    type=click.Choice(get_args(Enforcement)),
    default="enforce",
    show_default=True,
    help="As the chart's value. With warn or audit it rehearses a trial, which refuses and changes nothing.",
)
@click.argument("command", nargs=-1)
def sandbox(
    policies: tuple[str, ...],
    nodes: str | None,
    cluster_paths: tuple[str, ...],
    version: str,
    enforcement: Enforcement,
    command: tuple[str, ...],
) -> None:
    """Try the webhook behind a real, throwaway control plane.

    Runs COMMAND (default: a shell) with kubectl and KUBECONFIG set, then removes everything.
    GPUWARDEN_LOG is the file of the webhook's log, and GPUWARDEN_METRICS the URL of its metrics.
    Your own kubeconfig is never read or written.

    If KUBEBUILDER_ASSETS names a folder of Kubernetes' programs, of any version, those are used and nothing is fetched.
    """
    from gpuwarden.audit.installed_policy import SANDBOX_VARIABLE, SandboxPolicy
    from gpuwarden.install.sandbox.session import sandbox as start

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _leave)
    with start(policies, nodes, version, cluster_paths, _note, enforcement) as webhook:
        environment = webhook.plane.environment()
        environment["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
        environment |= {"GPUWARDEN_LOG": str(webhook.process.log), "GPUWARDEN_METRICS": webhook.metrics_url}
        paths = [str(Path(each).absolute()) for each in policies]
        installed = SandboxPolicy(webhook.plane.api.host, paths, enforcement)
        environment[SANDBOX_VARIABLE] = json.dumps(asdict(installed))
        if not command:
            click.echo(
                f"Kubernetes {version} is up, with gpuwarden registered. Try `kubectl get nodes`; `exit` removes it.",
                err=True,
            )
            click.echo("The webhook's log is in $GPUWARDEN_LOG, and its metrics are at $GPUWARDEN_METRICS.", err=True)
            if enforcement != "enforce":
                audit = "gpuwarden audit --installed-policy --enforce"
                click.echo(f"This is a trial. `{audit}` shows what would be refused.", err=True)
            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the shell's to handle
        status = _run(command or [os.environ.get("SHELL", "sh")], environment)
    sys.exit(status)


def _note(text: str) -> None:
    click.echo(f"note: {printable(text)}", err=True)


def _leave(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clean-up short
    sys.exit(128 + number)


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    try:
        child = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise UserError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        status = child.wait()
    finally:
        child.terminate()
        try:
            child.wait(2)
        except subprocess.TimeoutExpired:
            child.kill()
    return status if status >= 0 else 128 - status

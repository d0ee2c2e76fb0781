import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpuwarden.cli.options import PORT, kubeconfig_options, rule_options
from gpuwarden.documents.problems import UserError
from gpuwarden.kube.well_known import NAME
from gpuwarden.policy.files import Enforcement
from gpuwarden.regex import regex
from gpuwarden.replica.state import StateFolder

if TYPE_CHECKING:
    from gpuwarden.admission.decision import RefuseIn

_FILE = click.Path(dir_okay=False, path_type=Path)
_OBJECT_NAME = regex(r"[a-z0-9-]+/[a-z0-9.-]+")


@click.command()
@click.option("--host", default="0.0.0.0", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=10250,
    type=PORT,
    show_default=True,
    help="The HTTPS port. A private GKE cluster reaches only 10250 and 443.",
)
@click.option("--tls-cert", type=_FILE, help="The PEM certificate; reloaded when it changes.")
@click.option("--tls-key", type=_FILE, help="The certificate's PEM key.")
@click.option("--workers", default=2, type=click.IntRange(1, 64), show_default=True, help="Worker processes.")
@click.option("--metrics-port", type=PORT, help="Serve /metrics on this port, in plain HTTP.")
@rule_options
@click.option(
    "--policy-configmap",
    metavar="NAMESPACE/NAME",
    help="Watch this ConfigMap for the policy. --policy, where it is mounted, serves while that fails.",
)
@click.option(
    "--enforcement",
    type=click.Choice(["warn", "audit"]),
    help="Run as a trial, whatever the policies say: refuse and change nothing.",
)
@click.option(
    "--refuse-in",
    type=click.Choice(["both", "validate"]),
    default="both",
    show_default=True,
    help="With validate, /mutate leaves refusals to /validate, so that other webhooks can mend an object first.",
)
@click.option("--watch-cluster", is_flag=True, help="Watch nodes, quotas, queues and the like, for the rules.")
@click.option("--cert-secret", metavar="NAMESPACE/NAME", help="Serve the certificate in this Secret.")
@click.option(
    "--cert-mode",
    type=click.Choice(["self-managed", "cert-manager", "secret"]),
    default="self-managed",
    show_default=True,
    help="Who fills that Secret: the replicas, cert-manager, or you.",
)
@click.option("--cert-host", multiple=True, help="A name that its certificate must have. Repeatable.")
@click.option(
    "--registration",
    default=NAME,
    show_default=True,
    help="The webhook configurations whose caBundle to keep in step.",
)
@kubeconfig_options
def serve(
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    workers: int,
    metrics_port: int | None,
    policies: tuple[str, ...],
    nodes: str | None,
    cluster_paths: tuple[str, ...],
    policy_configmap: str | None,
    enforcement: Enforcement | None,
    refuse_in: "RefuseIn",
    watch_cluster: bool,
    cert_secret: str | None,
    cert_mode: str,
    cert_host: tuple[str, ...],
    registration: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Run the admission webhook."""
    if sys.platform == "win32":
        raise UserError("the webhook runs on Linux and macOS only")
    if cert_secret and (tls_cert or tls_key or not cert_host or cert_secret.count("/") != 1):
        raise click.UsageError(
            "--cert-secret takes NAMESPACE/NAME, needs --cert-host, and replaces --tls-cert and --tls-key"
        )
    if not cert_secret and not (tls_cert and tls_key):
        raise click.UsageError("give --tls-cert and --tls-key (`gpuwarden certs create` makes them), or --cert-secret")
    if policy_configmap is not None and (len(policies) > 1 or not _OBJECT_NAME.fullmatch(policy_configmap)):
        raise click.UsageError("--policy-configmap takes NAMESPACE/NAME, and stands in for at most one --policy")
    if metrics_port == port:
        raise click.UsageError("--metrics-port must differ from --port")
    from gpuwarden.server.reloader import Inputs
    from gpuwarden.server.runner import WebhookServer

    master, state = os.getpid(), StateFolder.create()
    helper = []
    if watch_cluster or cert_secret or metrics_port or policy_configmap:
        given = {"metrics-port": metrics_port, "cert-secret": cert_secret, "kubeconfig": kubeconfig, "context": context}
        given["policy-configmap"] = policy_configmap
        helper = [
            sys.executable,
            "-m",
            "gpuwarden",
            "helper",
            str(state.root),
            f"--host={host}",
            f"--registration={registration}",
            f"--cert-mode={cert_mode}",
        ]
        helper += [f"--{flag}={value}" for flag, value in given.items() if value]
        helper += [*(f"--cert-host={name}" for name in cert_host), *["--watch-cluster"] * watch_cluster]
    pair = tls_cert or state.tls_pair, tls_key or state.tls_pair
    try:
        WebhookServer(
            Inputs(
                policies, nodes, enforcement, *pair, state, watch_cluster, cluster_paths, policy_configmap, refuse_in
            ),
            host,
            port,
            workers,
            metrics_port,
            helper,
        ).run()
    finally:
        if os.getpid() == master:
            shutil.rmtree(state.root, ignore_errors=True)

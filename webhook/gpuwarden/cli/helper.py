import os
import sys
import time
from pathlib import Path

import click

from gpuwarden.cli.options import kubeconfig_options
from gpuwarden.replica.counters import HELPER_ROW, SharedCounters
from gpuwarden.replica.state import StateFolder, StateWriter
from gpuwarden.replica.vitals import UNSAVED, Vitals, stuck_threads
from gpuwarden.report.log import log, start_server_log


@click.command(hidden=True)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--counters", "descriptor", type=int, required=True)
@click.option("--host", required=True)
@click.option("--metrics-port", type=int)
@click.option("--watch-cluster", is_flag=True)
@click.option("--policy-configmap")
@click.option("--cert-secret")
@click.option("--cert-mode", default="self-managed")
@click.option("--cert-host", multiple=True)
@click.option("--registration", required=True)
@kubeconfig_options
def helper(
    folder: Path,
    descriptor: int,
    host: str,
    metrics_port: int | None,
    watch_cluster: bool,
    policy_configmap: str | None,
    cert_secret: str | None,
    cert_mode: str,
    cert_host: tuple[str, ...],
    registration: str,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """The one process of a replica that talks to the API server. `serve` starts it; it is not public."""
    parent, state, counters = os.getppid(), StateFolder(folder), SharedCounters(descriptor)
    start_server_log()
    writers: list[StateWriter] = []
    if policy_configmap or watch_cluster or cert_secret:
        from gpuwarden.client.api import Api
        from gpuwarden.client.policy_watcher import PolicyWatcher
        from gpuwarden.client.reflector import reflectors

        api = Api(kubeconfig, context)
        if policy_configmap:
            writers.append(PolicyWatcher(api, state, policy_configmap))
        if watch_cluster:
            writers += reflectors(api, state)
        if cert_secret:
            from gpuwarden.install.certs.keeper import CertificateKeeper

            writers.append(CertificateKeeper(api, cert_secret, cert_host, registration, state.tls_pair, cert_mode))
    if metrics_port:
        from gpuwarden.server.metrics import serve_metrics

        serve_metrics(counters, state, host, metrics_port, watching=watch_cluster)
    for writer in writers:
        writer.start()
    row = counters.row(HELPER_ROW)
    vitals = Vitals(row)
    while os.getppid() == parent:
        if stuck := stuck_threads():
            log("helper-stuck", "error", threads=stuck)
            sys.exit(1)  # the master starts another
        row.set(UNSAVED, any(writer.unsaved for writer in writers))
        vitals.check()
        time.sleep(0.5)

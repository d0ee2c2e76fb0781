"""Following the live cluster."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from gpuwarden.client.api import ApiError
from gpuwarden.client.reflector import reflectors
from gpuwarden.documents.reader import read_value
from gpuwarden.install.certs.keeper import CertificateKeeper
from gpuwarden.install.sandbox.session import Webhook, control_plane
from gpuwarden.replica.counters import SharedCounters
from gpuwarden.replica.state import StateFolder
from tests.live import KUBERNETES, apply, ask, children, connect, eventually, kubectl, namespace
from tests.support import GPU, compiled, node, pod, policy_file, review, run, write


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    capped = policy_file(
        match={"namespaceSelector": {"matchLabels": {"tier": "dev"}}}, rules={"max-gpus": {"perPod": 0}}
    )
    path = write(
        tmp_path_factory.mktemp("policy") / "p.yaml", capped, policy_file("all", rules={"no-node-fits": "deny"})
    )
    with control_plane(KUBERNETES, controllers=()) as plane:
        plane.api.call("POST", "/api/v1/nodes", node("first", {GPU: 1}))
        started = Webhook(
            plane, [f"--policy={path}", "--workers=3", "--watch-cluster", f"--kubeconfig={plane.kubeconfig}"]
        )
        try:
            started.register(compiled())
            yield started
        finally:
            started.process.stop()


def becomes(webhook, allowed, obj, where="default"):
    """In every worker: each try is a new connection, which any of them may take."""
    ca = webhook.certs / "ca.crt"
    eventually(
        lambda: all(ask(webhook.port, ca, review(obj, namespace=where))["allowed"] == allowed for _ in range(40))
    )


def grow(webhook, gpus):
    becomes(webhook, False, pod({GPU: gpus}))
    webhook.plane.api.call("POST", "/api/v1/nodes", node(f"n{gpus}", {GPU: gpus}))
    becomes(webhook, True, pod({GPU: gpus}))


def test_a_node_that_comes_or_goes_changes_the_verdict_in_every_worker(webhook):
    grow(webhook, 2)
    webhook.plane.api.call("DELETE", "/api/v1/nodes/n2")
    becomes(webhook, False, pod({GPU: 2}))
    assert "[no-node-fits]" in apply(webhook.plane, pod({GPU: 2}), check=False).stderr


def test_a_namespaces_labels_select_policies(webhook):
    where = namespace(webhook.plane, "team", tier="dev")
    becomes(webhook, False, pod({GPU: 1}), where)
    kubectl(webhook.plane, "label", "namespace", where, "tier-")
    becomes(webhook, True, pod({GPU: 1}), where)


def test_the_watch_survives_an_api_server_restart_and_the_helpers_death(webhook):
    server = webhook.plane.processes["kube-apiserver"]
    server.stop()
    becomes(webhook, True, pod({GPU: 1}))  # no review needs the API server
    server.start()
    webhook.plane.wait_for_api()
    grow(webhook, 3)
    (helper,) = [pid for pid, command in children(webhook.process).items() if " helper " in command]
    os.kill(helper, signal.SIGKILL)
    grow(webhook, 4)


def child_processes(webhook, command):
    return {pid for pid, words in children(webhook.process).items() if f"gpuwarden {command} " in words}


def readiness(webhook):
    connection = connect(webhook.port, webhook.certs / "ca.crt")
    connection.request("GET", "/readyz")
    return connection.getresponse().status


def test_a_deleted_state_folder_is_rebuilt_and_caps_hold_meanwhile(webhook):
    where = namespace(webhook.plane, "capped", tier="dev")
    becomes(webhook, False, pod({GPU: 1}), where)
    time.sleep(3)  # new workers start from the master's facts, which it reads each second and shows to nobody
    (folder,) = webhook.certs.glob("gpuwarden-*")
    (helper,), workers = child_processes(webhook, "helper"), child_processes(webhook, "serve")
    files = {each.name for each in folder.glob("[!.]*")}

    def is_capped():
        return not ask(webhook.port, webhook.certs / "ca.crt", review(pod({GPU: 1}), namespace=where))["allowed"]

    def all_workers_are_new():
        assert is_capped()
        now = child_processes(webhook, "serve")
        return len(now - workers) == len(workers)

    os.kill(helper, signal.SIGSTOP)  # so that the folder stays empty for as long as we like
    try:
        shutil.rmtree(folder)
        eventually(folder.exists)
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: not child_processes(webhook, "serve") & workers)
        eventually(all_workers_are_new)
        assert all(is_capped() for _ in range(10))
    finally:
        os.kill(helper, signal.SIGCONT)
    eventually(lambda: files <= {each.name for each in folder.iterdir()})
    assert folder.stat().st_mode & 0o777 == 0o700
    kubectl(webhook.plane, "label", "namespace", where, "tier-")
    becomes(webhook, True, pod({GPU: 1}), where)


def test_a_folder_that_takes_no_more_fails_the_probe_until_it_does(webhook):
    (helper,), workers = child_processes(webhook, "helper"), child_processes(webhook, "serve")
    limits = resource.prlimit(helper, resource.RLIMIT_FSIZE)
    resource.prlimit(helper, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        where = namespace(webhook.plane, "late", tier="dev")
        eventually(lambda: readiness(webhook) == 503)
    finally:
        resource.prlimit(helper, resource.RLIMIT_FSIZE, limits)
    eventually(lambda: readiness(webhook) == 200)
    becomes(webhook, False, pod({GPU: 1}), where)
    assert child_processes(webhook, "serve") == workers


def test_a_lost_certificate_comes_back(webhook, tmp_path):
    file = tmp_path / "tls.pem"
    keeper = CertificateKeeper(webhook.plane.api, "default/tls", ["h"], "unregistered", file)
    keeper.reconcile(datetime.now(UTC))
    served = file.read_bytes()
    shutil.rmtree(tmp_path)
    keeper.reconcile(datetime.now(UTC))
    assert keeper.unsaved
    tmp_path.mkdir()
    keeper.reconcile(datetime.now(UTC))
    assert (keeper.unsaved, file.read_bytes()) == (False, served)


def test_a_helper_with_a_stuck_thread_exits(webhook, tmp_path):
    """A watch lasts a minute, so with one second allowed, its thread is late."""
    program = "from gpuwarden.client import watch; watch.STUCK_SECONDS = 1; import gpuwarden.__main__"
    counters = SharedCounters.create().descriptor
    command = [sys.executable, "-c", program, "helper", tmp_path, f"--counters={counters}", "--host=127.0.0.1"]
    command += ["--registration=unregistered", "--watch-cluster", f"--kubeconfig={webhook.plane.kubeconfig}"]
    result = subprocess.run(command, pass_fds=[counters], capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, '"helper-stuck"' in result.stderr) == (1, True)


def test_an_expired_version_and_a_silent_server_each_lead_to_a_new_list(webhook, tmp_path):
    plane, state = webhook.plane, StateFolder(tmp_path)
    reflector = reflectors(plane.api, state)[0]
    reflector.watch_seconds, reflector.version = 1, "1"
    with pytest.raises(ApiError) as gone:
        reflector.follow_once()
    assert gone.value.status == 410
    reflector.follow_once()
    assert "first" in state.facts_file("nodes").read_text()
    server = plane.processes["kube-apiserver"].popen
    server.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(ApiError, match="timed out"):
            reflector.follow_once()
    finally:
        server.send_signal(signal.SIGCONT)
    state.facts_file("nodes").unlink()
    reflector.follow_once()
    assert state.facts_file("nodes").exists()


def test_inventory_nodes_reads_the_cluster_as_it_reads_kubectls_output(webhook):
    live = run("inventory", "nodes", "--kubeconfig", webhook.plane.kubeconfig, "--context", "sandbox").stdout
    assert read_value(live)["spec"]["pools"]
    assert (
        live == run("inventory", "nodes", "-", stdin=kubectl(webhook.plane, "get", "nodes", "-o", "yaml").stdout).stdout
    )
    assert "cannot use the kubeconfig" in run("inventory", "nodes").stderr

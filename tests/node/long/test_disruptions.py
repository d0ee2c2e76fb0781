"""The disruptions of docs/benchmarks.md, through the real kubelet and kube-proxy. `pytest -s` prints the counts."""

import base64
import json
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from gpuwarden.client.api import ApiError
from gpuwarden.install.certs.certificates import make_leaf
from gpuwarden.install.certs.secret import Contents
from tests.live import dry_run
from tests.node.long.replicas import busiest, inside, metrics, served_certificate, served_policies
from tests.node.long.stream import CLIENTS, Stream, fate_of, wait_for_verdicts
from tests.support import GPU, pod, policy_file

SECRET = "/api/v1/namespaces/gpuwarden/secrets/gpuwarden-tls"
CONFIGMAPS = "/api/v1/namespaces/gpuwarden/configmaps"
CONFIGMAP = f"{CONFIGMAPS}/gpuwarden-policy"
RELOAD_FAILING = 'gpuwarden_reload_failing{source="policy"}'
BROKEN = "apiVersion: gpuwarden.io/v1\nkind: GPUPolicy\nmetadata: {name: b}\nspec:\n  rules: {max-gpu: off}"


def install(node, cap=4, **values):
    node.shell(
        "helm upgrade --install gpuwarden manifests/chart --namespace gpuwarden --create-namespace --values -",
        stdin={"policies": {"cluster": policy_file(rules={"max-gpus": {"perPod": cap}})}, **values},
    )


@pytest.fixture(scope="module", autouse=True)
def _installed(node):
    install(node)


@pytest.fixture(autouse=True)
def replicas(node, _installed):
    """Each test begins with two that work."""
    ready = node.wait_for_replicas()
    assert len(ready) == 2
    wait_for_verdicts(node)
    return ready


def kubectl(node, *words):
    return node.run("kubectl", "--namespace=gpuwarden", *words).stdout


def seconds_to_reach(node, replicas, cap):
    """From when the API server announces the changed ConfigMap, until every worker of each replica serves it."""
    old = served_policies(node, replicas[0])
    changes = node.api.watch(CONFIGMAPS, node.api.get(CONFIGMAPS)["metadata"]["resourceVersion"], 120)

    def arrival(replica):
        node.wait_until(lambda: (now := served_policies(node, replica)) and not now & old)
        return time.monotonic()

    with ThreadPoolExecutor() as pool:
        helm = pool.submit(install, node, cap)
        assert any(each["object"]["metadata"].get("name") == "gpuwarden-policy" for each in changes), helm.exception()
        stored = time.monotonic()
        seconds = [each - stored for each in pool.map(arrival, replicas)]
        helm.result()
    return seconds


def test_a_policy_change(node, replicas):
    seconds = []
    with Stream(node, "five policy changes") as stream:
        for cap in (2, 5, 3, 6, 4):
            seconds.append(seconds_to_reach(node, replicas, cap))
            assert dry_run(node, pod({GPU: cap}))[0]
            assert "[max-gpus]" in dry_run(node, pod({GPU: cap + 1}))[1]
    print("seconds to reach every replica (target 5):", *(f"{max(each):.2f}" for each in seconds))
    print(f"the replicas disagreed for at most {max(max(each) - min(each) for each in seconds):.2f} s")
    stream.assert_nothing_lost()
    assert [each["metadata"]["uid"] for each in node.wait_for_replicas()] == [
        each["metadata"]["uid"] for each in replicas
    ]


def test_a_broken_policy(node, replicas):
    def write(text):
        change = [{"op": "replace", "path": "/data/cluster.yaml", "value": text}]
        node.api.call("PATCH", CONFIGMAP, change, fieldManager="test")

    installed = node.api.get(CONFIGMAP)
    good = installed["data"]["cluster.yaml"]
    with Stream(node, "a broken policy") as stream:
        with pytest.raises(ApiError, match=r"\[policy\] cluster.yaml:5: .* did you mean"):
            write(BROKEN)
        # Without its label the ConfigMap is not checked, as when the webhook is down.
        kubectl(node, "label", "configmap", "gpuwarden-policy", "gpuwarden.io/policy-")
        write(BROKEN)
        node.wait_until(lambda: all(metrics(node, each)[RELOAD_FAILING] for each in replicas))
        stream.go_on()
        assert "[max-gpus]" in dry_run(node, pod({GPU: 7}))[1]
        write(good)
        node.wait_until(lambda: not any(metrics(node, each)[RELOAD_FAILING] for each in replicas))
    kubectl(node, "label", "configmap", "gpuwarden-policy", "gpuwarden.io/policy=true")
    # Hand the fields back to Helm, or a later test could not change the policy.
    owners = {"op": "replace", "path": "/metadata/managedFields", "value": installed["metadata"]["managedFields"]}
    node.api.call("PATCH", CONFIGMAP, [owners])
    stream.assert_nothing_lost()


def certificates(node):
    return Contents.read((node.api.find(SECRET) or {}).get("data", {}))


def wait_for_a_new_leaf(node, replicas, old):
    leaf = node.wait_until(
        lambda: (found := certificates(node).leaf) and found.certificate != old.certificate and found
    )
    node.wait_until(lambda: all(served_certificate(node, each) == leaf.certificate_pem for each in replicas))
    # Kept-alive connections would hide a certificate that is not trusted, and a burst needs new ones.
    with ThreadPoolExecutor(24) as pool:
        assert set(pool.map(lambda _: fate_of(node, "good"), range(48))) == {("admitted", "")}
    return leaf


def test_a_leaf_renewal(node, replicas):
    aged = make_leaf(certificates(node).ca, ["gpuwarden.gpuwarden.svc"], datetime.now(UTC) - timedelta(days=300))
    files = {"tls.crt": aged.certificate_pem, "tls.key": aged.key_pem}
    data = {name: base64.b64encode(pem).decode() for name, pem in files.items()}
    with Stream(node, "a leaf renewal") as stream:
        kubectl(node, "patch", "secret", "gpuwarden-tls", "--patch", json.dumps({"data": data}))
        assert wait_for_a_new_leaf(node, replicas, aged).certificate.issuer == aged.certificate.issuer
    stream.assert_nothing_lost()


def test_a_ca_change(node, replicas):
    old = certificates(node).leaf
    with Stream(node, "a CA change, by deleting the Secret") as stream:
        node.api.call("DELETE", SECRET)
        assert wait_for_a_new_leaf(node, replicas, old).certificate.issuer != old.certificate.issuer
    stream.assert_nothing_lost()


def names(pods):
    return {each["metadata"]["name"] for each in pods}


def test_a_rolling_restart(node, replicas):
    with Stream(node, "a rolling restart") as stream:
        kubectl(node, "rollout", "restart", "deployment/gpuwarden")
        assert not names(node.wait_for_replicas()) & names(replicas)
    stream.assert_nothing_lost()


def test_a_deleted_replica(node):
    with Stream(node, "a deleted replica") as stream:
        name = busiest(node, stream)["metadata"]["name"]
        kubectl(node, "delete", "pod", name)
        assert name not in names(node.wait_for_replicas())
    stream.assert_nothing_lost()


def container_status(node, replica):
    found = node.api.get(f"/api/v1/namespaces/gpuwarden/pods/{replica['metadata']['name']}")
    return found["status"]["containerStatuses"][0]


def workers(node, replica):
    """Their ids in the container, where the master is 1. Its only other child is the helper."""
    children = inside(node, replica, "cat", "/proc/1/task/1/children").split()
    return [each for each in children if "\0serve\0" in inside(node, replica, "cat", f"/proc/{each}/cmdline")]


def test_a_killed_worker(node):
    with Stream(node, "a killed worker") as stream:
        replica = busiest(node, stream)
        (worker,) = workers(node, replica)
        inside(node, replica, "sh", "-c", f"kill -KILL {worker}")
        stream.go_on()
        assert workers(node, replica) not in ([], [worker])
    assert container_status(node, replica)["restartCount"] == 0
    # Each connection that the API server had open to the dead worker can fail once: one for each client and phase.
    assert stream.counts["failed"] == len(stream.faults) <= CLIENTS * 2, stream


def test_a_killed_container(node):
    def state_folders_and_keys():
        folders = inside(node, replica, "find", "/tmp", "-mindepth", "1", "-maxdepth", "1").split()
        return folders, inside(node, replica, "grep", "-rl", "PRIVATE KEY", "/tmp").split()

    with Stream(node, "a killed container") as stream:
        replica = busiest(node, stream)
        (dead_folder,), _ = state_folders_and_keys()
        container = container_status(node, replica)["containerID"].removeprefix("containerd://")
        node.run("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=KILL", container)
        node.wait_until(lambda: (status := container_status(node, replica))["restartCount"] and status["ready"])
    # The Service sends calls to the dead one until the kubelet has noticed. They fail closed.
    assert stream.counts["failed"] == len(stream.faults), stream
    (folder,), keys = state_folders_and_keys()
    assert folder != dead_folder
    assert keys == [f"{folder}/tls.pem"]
    with Stream(node, "once it is back") as stream:
        pass
    stream.assert_nothing_lost()


def test_an_api_server_restart(node, replicas):
    (process,) = node.run("pgrep", "--exact", "kube-apiserver").stdout.split()  # the node sees only its own
    command = node.run("cat", f"/proc/{process}/cmdline").stdout.split("\0")[:-1]
    with Stream(node, "an API server restart") as stream:
        node.shell(f"kill -KILL {process}; while grep -qs . /proc/{process}/cmdline; do sleep 0.1; done")
        node.shell(f"setsid --fork {shlex.join(command)} >>{node.folder}/kube-apiserver.log 2>&1")
        stream.go_on()
    # A new API server takes requests a moment before it has read its Services, and so cannot yet call any webhook.
    too_early = [each for each in stream.faults if 'service "gpuwarden" not found' in each]
    # It may listen again so soon that no request is lost, so only its process shows that it did restart.
    assert node.run("pgrep", "--newest", "--exact", "kube-apiserver").stdout.split() != [process]
    assert (stream.counts["wrong"], stream.counts["failed"], stream.failed_open) == (0, len(too_early), 0), stream
    print(f"a policy change then reached every replica in {max(seconds_to_reach(node, replicas, 2)):.2f} s")


def test_the_stream_sees_an_outage(node):
    """Else the zeros above would mean nothing."""
    install(node, webhook={"failOpen": True})
    with Stream(node, "no replica, failing open") as stream:
        kubectl(node, "scale", "deployment/gpuwarden", "--replicas=0")
        node.wait_until(lambda: stream.counts["wrong"])
        kubectl(node, "scale", "deployment/gpuwarden", "--replicas=2")
        node.wait_for_replicas()
        wait_for_verdicts(node)
    assert stream.failed_open >= stream.counts["wrong"] > 0

"""Measurements through a real API server."""

import base64
import itertools
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

from benchmarks import servers, workload
from benchmarks.measure import GPUWARDEN, Row, family, in_turns, memory_mb, stopwatch, timed
from gpuwarden import Policy
from gpuwarden.client.api import Api, ApiError
from gpuwarden.install.registration import Registration
from gpuwarden.install.sandbox.session import control_plane
from gpuwarden.install.vap import Export

CLIENTS = 50
REQUESTED_MIB = 256  # the chart's request for a replica


def create_all(plane, requests):
    """From 50 clients, each with a connection of its own. Any failure ends the run."""
    clients, requests = [Api(str(plane.kubeconfig)) for _ in range(CLIENTS)], list(requests)

    def work(at):
        for path, obj in requests[at::CLIENTS]:
            clients[at].call("POST", path, obj)

    with ThreadPoolExecutor(CLIENTS) as pool:
        return stopwatch(lambda: list(pool.map(work, range(CLIENTS))))


def wait_for_refusals(plane, *, expected):
    bad = workload.named(5 * 4 + 3)  # a privileged mGPU pod, which every side refuses
    for _ in range(600):
        try:
            refused = not plane.api.call("POST", "/api/v1/namespaces/default/pods", bad, dryRun="All")
        except ApiError as error:
            refused = "mgpu-privileged" in str(error)
        if refused == expected:
            return
        time.sleep(0.1)
    raise SystemExit("the registration did not take effect")


@contextmanager
def applied(plane, objects):
    paths = [f"/apis/{each['apiVersion']}/{re.sub('y$', 'ie', each['kind'].lower())}s" for each in objects]
    for path, each in zip(paths, objects, strict=True):
        plane.api.call("POST", path, each)
    wait_for_refusals(plane, expected=bool(objects))
    yield
    for path in set(paths):
        plane.api.call("DELETE", path)
    wait_for_refusals(plane, expected=False)


def registration(server):
    """The mutating configuration, the same for both but for the address."""
    mutating = Registration(server.url, base64.b64encode(server.ca.read_bytes()).decode()).configurations(Policy())[0]
    for hook in mutating["webhooks"]:
        hook["clientConfig"]["url"] = server.url + server.route
    return [mutating]


def burst(folder):
    namespaces = (f"burst-{at}" for at in itertools.count())
    pods = [workload.named(at, sort=at % 3) for at in range(1000)]
    with (
        control_plane(controllers=()) as plane,
        servers.gpuwarden(folder, pinned=False) as ours,
        servers.opa(folder, pinned=False) as theirs,
    ):

        def side(objects):
            def measure():
                where = next(namespaces)
                plane.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": where}})
                with applied(plane, objects):
                    return [create_all(plane, ((f"/api/v1/namespaces/{where}/pods", each) for each in pods))]

            return measure

        exported = Export(Policy(), (), datetime.now(UTC).date()).objects
        sides = map(side, ([], registration(ours), registration(theirs), exported))
        (bare,), (with_ours,), (with_opa,), (with_vap,) = in_turns(*sides, rounds=7)
    figures = (
        f"{with_ours:.2f} and {with_opa:.2f} s; no webhook {bare:.2f} s, exported VAP {with_vap:.2f} s; no failure"
    )
    yield Row(
        "Time added to 1,000 pods from 50 clients, against OPA", figures, (with_ours - bare) / (with_opa - bare), 1
    )


def watch(folder):
    with control_plane(controllers=()) as plane:
        create_all(plane, (("/api/v1/nodes", workload.node(at, images=40)) for at in range(5000)))
        sizes = []
        for flags in (["--watch-cluster", f"--kubeconfig={plane.kubeconfig}"], []):
            with servers.gpuwarden(folder, *flags, pinned=False) as server:
                if flags:
                    server.process.wait_until(lambda: "cluster-known" in server.process.log.read_text())
                    for at in range(5000, 5010):  # reloads count too
                        plane.api.call("POST", "/api/v1/nodes", workload.node(at))
                        time.sleep(1)
                list(server.answers(map(workload.review, range(1000))))
                sizes.append(sum(memory_mb(pid, "Pss") for pid in family(server.process.popen.pid)))
    yield Row(
        "Memory that watching 5,000 nodes adds, against 150 MB",
        f"a replica takes {sizes[0]:.0f} and {sizes[1]:.0f} MB",
        (sizes[0] - sizes[1]) / 150,
        1,
    )


@contextmanager
def watching(folder, plane):
    """A replica that knows the cluster. Gives a function that measures its MiB."""
    with servers.gpuwarden(folder, "--watch-cluster", f"--kubeconfig={plane.kubeconfig}", pinned=False) as server:
        server.process.wait_until(lambda: "cluster-known" in server.process.log.read_text())
        yield lambda: sum(memory_mb(pid, "Pss") for pid in family(server.process.popen.pid))


def large_facts(folder):
    limits = [{"type": "Container", "min": {f"example.org/r{at}": "1" for at in range(20_000)}}]
    with control_plane(controllers=()) as plane:
        for at in range(40):  # the API server adds a default request for each key, which makes 1 MiB
            made = {"metadata": {"name": f"large-{at}"}, "spec": {"limits": limits}}
            plane.api.call("POST", "/api/v1/namespaces/default/limitranges", made)
        with watching(folder, plane) as memory:
            size = memory()
    what = "A replica beside 40 LimitRanges of 1 MiB in one namespace, against the chart's request"
    yield Row(what, f"{size:.0f} MiB", size / REQUESTED_MIB, 1)


def changing_nodes(folder):
    with control_plane(controllers=()) as plane:
        create_all(plane, (("/api/v1/nodes", workload.node(at)) for at in range(5000)))
        with watching(folder, plane) as memory:
            sizes = []
            for at in range(60):
                change = [{"op": "add", "path": "/metadata/labels/changing", "value": str(at)}]
                plane.api.call("PATCH", f"/api/v1/nodes/node-{at}", change)
                time.sleep(1)
                sizes.append(memory())
    what = "A replica while the labels of 5,000 nodes keep changing, against the chart's request"
    yield Row(what, f"{sizes[0]:.0f} MiB at first, and {max(sizes):.0f} at most", max(sizes) / REQUESTED_MIB, 1)


def large_jobs(folder):
    container = {"name": "main", "image": "busybox", "args": ["ab"] * 200_000}
    spec = {"suspend": True, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    with control_plane(controllers=()) as plane:
        for at in range(70):
            made = {"metadata": {"name": f"large-{at}"}, "spec": spec}
            plane.api.call("POST", "/apis/batch/v1/namespaces/default/jobs", made)
        _, memory = timed(GPUWARDEN, "audit", "--format=json", env=plane.environment())
    yield Row("Memory of an audit of 70 Jobs of 1 MB, against 300 MB", f"{memory:.0f} MB", memory / 300, 1)


def audit(folder):
    """`audit` and `why` share one cluster, which is slow to build."""

    def running(at):
        made = workload.named(at, sort=at % 3)
        made["spec"]["nodeName"] = f"node-{at % 500}"
        return f"/api/v1/namespaces/{workload.NAMESPACES[at % 200]}/pods", made

    with control_plane(controllers=()) as plane:
        create_all(plane, (("/api/v1/namespaces", {"metadata": {"name": name}}) for name in workload.NAMESPACES))
        create_all(plane, (("/api/v1/nodes", workload.node(at)) for at in range(500)))
        create_all(plane, map(running, range(20_000)))
        waiting = workload.named(20_000, sort=0)
        plane.api.call("POST", f"/api/v1/namespaces/{workload.NAMESPACES[0]}/pods", waiting)
        why = [GPUWARDEN, "why", f"pod/{waiting['metadata']['name']}", "-n", workload.NAMESPACES[0], "--format=json"]
        answer = subprocess.run(why, env=plane.environment(), stdout=subprocess.PIPE, check=False).stdout
        if [each["reason"] for each in json.loads(answer)["reasons"]] != ["busy"]:
            raise SystemExit(f"the pod must be busy, so that every pod is read, but `why` said {answer.decode()}")
        (ours, memory), (explaining, its_memory), (theirs, _) = in_turns(
            lambda: timed(GPUWARDEN, "audit", "--format=json", env=plane.environment()),
            lambda: timed(*why, env=plane.environment(), expected=[1]),
            lambda: timed(
                plane.programs / "kubectl", "get", "pods", "-A", "-o", "json", env=plane.environment(), expected=[0]
            ),
            rounds=1,
        )
    yield Row(
        "Time of an audit of 20,000 pods, against `kubectl get pods -A -o json`",
        f"{ours:.1f} and {theirs:.1f} s",
        ours / theirs,
        2,
    )
    yield Row("Its memory, against 300 MB", f"{memory:.0f} MB", memory / 300, 1)
    yield Row(
        "`why` on a cluster of 20,000 pods, against `kubectl get pods -A -o json`",
        f"{explaining:.1f} and {theirs:.1f} s; {its_memory:.0f} MB",
        explaining / theirs,
        0.5,
    )

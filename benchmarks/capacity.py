"""Reviews in a large cluster with quotas, queues and NodePools, against a small one. SCALE=0.02 is a quick trial."""

import itertools
import json
import os
import time
from pathlib import Path

import yaml

from benchmarks import servers, workload
from benchmarks.cluster import create_all
from benchmarks.measure import HERE, Row, family, in_turns, memory_mb
from gpuwarden.client.facts import served_as
from gpuwarden.client.listing import Resource
from gpuwarden.cluster.facts.table import fact_kind_of
from gpuwarden.install.sandbox.session import control_plane
from gpuwarden.kube.quantity import parse_quantity

SCALE = float(os.environ.get("SCALE", "1"))
NODES, TEAMS, NODE_POOLS = round(5000 * SCALE), round(2000 * SCALE), 50
SMALL = 50, 20, 5
TEAMS_IN_A_CLUSTER_QUEUE = 10
REVIEWS, ROUNDS = max(round(300 * SCALE), 30), 3
KUEUE = "kueue.x-k8s.io/v1beta1"
FAMILIES = ["g4dn", "g5", "g6", "p4d", "p5"]


def made(api_version, kind, name, spec, namespace=None):
    metadata = {"name": name, "namespace": namespace} if namespace else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def cluster_objects(nodes, teams, node_pools):
    """Each team has a quota and a LocalQueue. All ClusterQueues are in one cohort."""
    yield from map(workload.node, range(nodes))
    yield made(KUEUE, "ResourceFlavor", "gpus", {})
    for at in range(teams):
        team, shared = f"team-{at}", f"queue-{at // TEAMS_IN_A_CLUSTER_QUEUE}"
        yield made("v1", "Namespace", team, {})
        yield made("v1", "ResourceQuota", "gpus", {"hard": {f"requests.{workload.GPU}": str(64 + at % 64)}}, team)
        yield made(KUEUE, "LocalQueue", "main", {"clusterQueue": shared}, team)
        if at % TEAMS_IN_A_CLUSTER_QUEUE == 0:
            quotas = {workload.GPU: "64", "cpu": "1000", "memory": "8Ti"}
            resources = [{"name": name, "nominalQuota": amount} for name, amount in quotas.items()]
            group = {"coveredResources": list(quotas), "flavors": [{"name": "gpus", "resources": resources}]}
            spec = {"cohort": "all", "namespaceSelector": {}, "resourceGroups": [group]}
            yield made(KUEUE, "ClusterQueue", shared, spec)
    for at in range(node_pools):
        template = {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            "requirements": [
                {"key": "karpenter.k8s.aws/instance-family", "operator": "In", "values": [FAMILIES[at % 5]]}
            ],
        }
        spec = {"template": {"spec": template}, "limits": {workload.GPU: "256"}}
        yield made("karpenter.sh/v1", "NodePool", f"karpenter-{at}", spec)


def define(plane, obj):
    """A definition with no schema: the kind's own controller does not run here."""
    kind = fact_kind_of(obj)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.kind, "plural": kind.plural},
        "versions": [{"name": obj["apiVersion"].split("/")[1], "served": True, "storage": True, "schema": schema}],
    }
    definition = {"metadata": {"name": kind.resource}, "spec": spec}
    plane.api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)


def creation(obj):
    resource = Resource(obj["apiVersion"], obj["kind"], fact_kind_of(obj).plural)
    return resource.path(obj["metadata"].get("namespace", "")), obj


def populate(plane, objects):
    custom = {each["kind"]: each for each in objects if each["apiVersion"] != "v1"}.values()
    for each in custom:
        define(plane, each)
    create_all(plane, (creation(each) for each in objects if each["kind"] in ("Node", "Namespace")))
    plane.processes["kube-apiserver"].wait_until(lambda: all(served_as(plane.api, fact_kind_of(c)) for c in custom))
    create_all(plane, (creation(each) for each in objects if each["kind"] not in ("Node", "Namespace")))


def job(number, pods=4):
    template = workload.named(number, sort=0)
    metadata = {"name": f"job-{number}", "labels": {"kueue.x-k8s.io/queue-name": "main"}}
    spec = {"parallelism": pods, "template": {"spec": template["spec"]}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def deployment(number):
    template = workload.named(number, sort=0)
    labels = template["metadata"]["labels"]
    pod = {"metadata": {"labels": labels}, "spec": {**template["spec"], "restartPolicy": "Always"}}
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}
    return made("apps/v1", "Deployment", f"server-{number}", spec)


def review(number, obj, teams):
    """As a person sends it, since what a controller makes is not judged as a workload."""
    body = json.loads(workload.review(number, obj))
    group, _, version = obj["apiVersion"].rpartition("/")
    body["request"] |= {
        "kind": {"group": group, "version": version, "kind": obj["kind"]},
        "resource": {"group": group, "version": version, "resource": f"{obj['kind'].lower()}s"},
        "namespace": f"team-{number % teams}",
        "userInfo": {"username": "author"},
    }
    return json.dumps(body)


def require_knowledge(server, teams):
    """A server that ignored the quotas or the queues would be quick for the wrong reason."""
    huge = job(0, pods=1)
    huge["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {workload.GPU: "100000"}}
    told = json.dumps(list(server.answers([review(teams - 1, huge, teams)])))
    if silent := [rule for rule in ("quota-exceeded", "queue-never-admits") if f"[{rule}]" not in told]:
        raise SystemExit(f"{' and '.join(silent)} said nothing of a Job of 100,000 GPUs: {told}")


def timer(server, teams, make):
    """The worker's CPU time for one review, in µs. Each round goes on to other namespaces."""
    stat, numbers = Path(f"/proc/{worker_of(server)}/stat"), itertools.count()

    def seconds():
        return sum(map(int, stat.read_text().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")

    def measure():
        bodies = [review(at, make(at), teams) for at in itertools.islice(numbers, REVIEWS)]
        before = seconds()
        list(server.answers(bodies))
        return [(seconds() - before) / REVIEWS * 1e6]

    return measure


def worker_of(server):
    children = family(server.process.popen.pid)[1:]
    return next(pid for pid in children if b"\0serve\0" in Path(f"/proc/{pid}/cmdline").read_bytes())


def capacity(folder):
    file = folder / "small.json"
    file.write_text(json.dumps({"kind": "List", "items": list(cluster_objects(*SMALL))}))
    what = f"{NODES:,} nodes, {TEAMS:,} quotas and queues and {NODE_POOLS} NodePools"
    with control_plane(controllers=()) as plane:
        populate(plane, list(cluster_objects(NODES, TEAMS, NODE_POOLS)))
        with servers.gpuwarden(folder, "--watch-cluster", f"--kubeconfig={plane.kubeconfig}") as large:
            with servers.gpuwarden(folder, f"--cluster={file}") as small:
                large.process.wait_until(lambda: "cluster-known" in large.process.log.read_text())
                require_knowledge(large, TEAMS)
                require_knowledge(small, SMALL[1])
                for sort, make in (("pod", workload.named), ("workload", lambda at: (job, deployment)[at % 2](at))):
                    (slow,), (quick,) = in_turns(timer(large, TEAMS, make), timer(small, SMALL[1], make), rounds=ROUNDS)
                    figures = f"{slow:.0f} and {quick:.0f} µs of CPU"
                    yield Row(f"A {sort}'s review with {what}, against a small cluster", figures, slow / quick, 1.5)
            sizes = []
            for at in range(NODES, NODES + 4):  # reloads count too
                plane.api.call("POST", "/api/v1/nodes", workload.node(at))
                time.sleep(1)
                sizes.append(sum(memory_mb(pid, "Pss") for pid in family(large.process.popen.pid)))
    request = yaml.safe_load((HERE.parent / "manifests/chart/values.yaml").read_text())["resources"]["requests"]
    allowed = float(parse_quantity(request["memory"])) / 2**20
    figures = f"{max(sizes):.0f} and {allowed:.0f} MB"
    yield Row("A replica's memory in the large cluster, against the chart's request", figures, max(sizes) / allowed, 1)

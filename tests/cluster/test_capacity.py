"""The real scheduler and Deployment controller as the oracle for `workload-too-large` and `rollout-stalls`."""

import contextlib
import random
from collections import Counter

import pytest

from gpuwarden.client.api import ApiError
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.install.sandbox.session import control_plane
from tests.live import KUBERNETES, add_nodes, eventually, must_create, namespace
from tests.support import GPU, compiled, custom, findings_of, judge, node, pod, workload

SHAPES = 24
# Replicas, maxSurge and maxUnavailable, on both sides of each rounding.
STRATEGIES = [
    (1, None, None), (3, None, None), (4, None, None), (2, 0, 1), (2, 1, 0), (4, "1%", "24%"), (2, "0%", "49%"),
    (3, 2, "33%"), (3, 1, "34%"),
]  # fmt: skip


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES, controllers=("deployment", "replicaset", "resourcequota")) as started:
        yield started


def has_condition(obj, **fields):
    return any(fields.items() <= each.items() for each in obj["status"].get("conditions", []))


def is_unschedulable(found):
    return not found["spec"].get("nodeName") and has_condition(found, reason="Unschedulable")


def speaks(rule, obj, policy, cluster, where="default"):
    return bool(findings_of(judge(obj, policy, where, cluster), rule))


class Rollout:
    """A Deployment in a namespace of its own, where the nodes or a quota leave room for `spare` more pods."""

    def __init__(self, name, strategy, bound_by, spare):
        self.name, self.case = name, (strategy, bound_by, spare)
        self.replicas, surge, unavailable = strategy
        bounds = {"maxSurge": surge, "maxUnavailable": unavailable} if surge is not None else {}
        shape = pod({GPU: 2}, name=name, nodeSelector={"set": name})
        self.obj = workload(shape, replicas=self.replicas, strategy={"rollingUpdate": bounds})
        gpus = 2 * (self.replicas + spare) + 1
        self.node = node(name, {GPU: gpus if bound_by == "nodes" else 64}, {"set": name})
        quota = custom("v1", "ResourceQuota", {"hard": {f"requests.{GPU}": str(gpus)}})
        self.quotas = [quota | {"metadata": {"name": "gpus", "namespace": name}}] * (bound_by == "quota")


class Cluster:
    """One look at the rollouts' objects. Looking also does the kubelet's work."""

    def __init__(self, plane):
        def by_namespace(path):
            found = {}
            for each in plane.api.get(path)["items"]:
                found.setdefault(each["metadata"]["namespace"], []).append(each)
            return found

        # Deployments first: whatever their status reports is then in the later lists too.
        self.deployments = by_namespace("/apis/apps/v1/deployments")
        self.replica_sets = by_namespace("/apis/apps/v1/replicasets")
        self.pods = by_namespace("/api/v1/pods")
        for each in (each for pods in self.pods.values() for each in pods):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**each["metadata"])
            with contextlib.suppress(ApiError):  # it changed meanwhile, and the next look will see it
                if each["metadata"].get("deletionTimestamp"):
                    plane.api.call("DELETE", path, gracePeriodSeconds=0)
                elif each["spec"].get("nodeName") and each["status"]["phase"] == "Pending":
                    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                    plane.api.call("PUT", f"{path}/status", each | {"status": each["status"] | status})
        # A ReplicaSet that a quota refused backs off for up to minutes. Any change makes it try again at once.
        for each in (each for sets in self.replica_sets.values() for each in sets):
            if has_condition(each, type="ReplicaFailure"):
                path = "/apis/apps/v1/namespaces/{namespace}/replicasets/{name}".format(**each["metadata"])
                version = each["metadata"]["resourceVersion"]
                plane.api.call("PATCH", path, [{"op": "add", "path": "/metadata/annotations/retry", "value": version}])

    def state_of(self, rollout):
        (deployment,) = self.deployments[rollout.name]
        status = deployment["status"]
        if status.get("observedGeneration") != deployment["metadata"]["generation"]:
            return None
        if all(status.get(key) == rollout.replicas for key in ("replicas", "updatedReplicas", "availableReplicas")):
            return "complete"
        sets = self.replica_sets.get(rollout.name, [])
        old = [each for each in sets if "annotations" not in each["spec"]["template"]["metadata"]]
        refused = any(has_condition(each, type="ReplicaFailure") for each in sets)
        waiting = refused or any(map(is_unschedulable, self.pods.get(rollout.name, [])))
        untouched = len(sets) == 2 and old[0]["spec"]["replicas"] == rollout.replicas
        return "blocked" if waiting and untouched and not self._started_a_new_pod(rollout) else None

    def _started_a_new_pod(self, rollout):
        return sum(bool(each["spec"].get("nodeName")) for each in self.pods[rollout.name]) > rollout.replicas


def test_a_rollout_stalls_exactly_when_the_rule_says_so(plane):
    spares = [*((each, 0) for each in STRATEGIES), ((1, None, None), 1), ((2, 1, 0), 1)]
    cases = [(each, bound_by, spare) for each, spare in spares for bound_by in ("nodes", "quota")]
    rollouts = [Rollout(f"rollout{at}", *case) for at, case in enumerate(cases)]
    add_nodes(plane, [each.node for each in rollouts])
    for each in rollouts:
        namespace(plane, each.name)
        for quota in each.quotas:
            must_create(plane, quota, each.name)
    eventually(lambda: all(each["status"].get("used") for each in plane.api.get("/api/v1/resourcequotas")["items"]))
    for each in rollouts:
        must_create(plane, each.obj, each.name)

    def settled():
        def states():
            seen = Cluster(plane)
            found = [seen.state_of(each) for each in rollouts]
            return all(found) and found

        return eventually(states, 120)

    def change_all(path, value):
        for each in rollouts:
            patch = [{"op": "add", "path": path, "value": value}]
            plane.api.call("PATCH", f"/apis/apps/v1/namespaces/{each.name}/deployments/{each.name}", patch)

    assert set(settled()) == {"complete"}
    change_all("/spec/template/metadata/annotations", {"revision": "2"})
    settled()
    # A new pod can be refused just before the controller stops an old one. So make it decide once more, and say so.
    change_all("/spec/revisionHistoryLimit", 5)
    states = settled()

    facts = [obj for each in rollouts for obj in (each.node, *each.quotas)]
    policy, cluster = compiled(), NO_CLUSTER.with_objects(facts, listed=True)
    said = {each.case for each in rollouts if speaks("rollout-stalls", each.obj, policy, cluster, each.name)}
    assert said == {each.case for each, state in zip(rollouts, states, strict=True) if state == "blocked"}
    print(f"{len(rollouts)} rollouts: {Counter(states)}")
    assert {bound_by for _, bound_by, _ in said} == {"nodes", "quota"}


def random_shape(rng, name):
    """Nodes of its own, and a pod that selects them."""
    nodes = []
    for at in range(rng.randint(2, 5)):
        amounts = {GPU: rng.choice([2, 4, 4, 8]), "cpu": rng.choice(["7500m", 16]), "pods": rng.choice([2, 110, 110])}
        amounts["memory"] = rng.choice(["31Gi", "32Gi", "64Gi"])
        taints = [{"key": "team", "effect": "NoSchedule"}] * (rng.random() < 0.2)
        nodes.append(node(f"{name}-{at}", amounts, {"set": name, "disk": rng.choice(["ssd", "ssd", "hdd"])}, taints))
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}}
    spec = {"nodeSelector": {"set": name} | rng.choice([{}, {}, {"disk": "ssd"}])} | rng.choice(
        [
            {},
            {"tolerations": [{"key": "team", "operator": "Exists"}]},
            {"initContainers": [{"name": "warm", "image": "i", "resources": {"requests": {"cpu": "7"}}}]},
            {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}},
            {"main": {"ports": [{"containerPort": 80, **rng.choice([{}, {"hostPort": 80}])}]}},
        ]
    )
    requests = {"cpu": rng.choice(["500m", "2500m", "4"]), "memory": rng.choice(["1Gi", "16Gi"])}
    return nodes, pod({GPU: rng.choice([1, 2, 2, 3, 4])}, requests, name=name, **spec)


def test_the_most_pods_is_what_the_scheduler_binds(plane):
    rng = random.Random(1)
    shapes = [random_shape(rng, f"shape{at}") for at in range(SHAPES)]
    nodes = [each for own, _ in shapes for each in own]
    add_nodes(plane, nodes)
    where, asked = namespace(plane, "sizes"), 0
    for own, shape in shapes:
        gpus = shape["spec"]["containers"][0]["resources"]["limits"][GPU]
        too_many = 1 + sum(int(each["status"]["allocatable"][GPU]) // gpus for each in own)
        must_create(plane, workload(shape, replicas=too_many), where)
        asked += too_many

    def all_decided():
        pods = plane.api.get(f"/api/v1/namespaces/{where}/pods")["items"]
        return sum(bool(each["spec"].get("nodeName")) or is_unschedulable(each) for each in pods) == asked and pods

    pods = eventually(all_decided, 120)
    bound = Counter(each["metadata"]["labels"]["app"] for each in pods if each["spec"].get("nodeName"))
    policy, cluster = compiled(), NO_CLUSTER.with_objects(nodes, listed=True)
    for _, shape in shapes:
        most = bound[shape["metadata"]["name"]]
        assert not speaks("workload-too-large", workload(shape, replicas=most), policy, cluster), shape
        one_more = workload(shape, replicas=most + 1)
        assert speaks("workload-too-large", one_more, policy, cluster) == (most > 0), shape
        assert speaks("no-node-fits", one_more, policy, cluster) == (most == 0), shape
    print(f"{SHAPES} shapes on {len(nodes)} nodes: {len(bound)} fit, and {bound.total()} of {asked} pods were bound")
    assert len(bound) > SHAPES * 0.75

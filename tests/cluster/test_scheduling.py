"""The real kube-scheduler as the oracle."""

import json
import os
import random

import pytest

from gpuwarden.install.sandbox.session import control_plane
from tests.live import KUBERNETES, MINOR, create, eventually, scheduled_to
from tests.support import GPU, REQUIRED, actions, compiled, container, judge, need, node, pod

PODS = int(os.environ.get("GPUWARDEN_TEST_PODS", "120"))
RESOURCES = [*[GPU] * 7, GPU + ".shared", "nvidia.com/mig-1g.5gb", "amd.com/gpu"]
LABELS = {"zone": ["a", "b", "c"], "disk": ["ssd", "hdd"], "rank": ["1", "5", "9", "x"], "accelerator": ["t4", "a100"]}
TAINTS = [
    {"key": key, "value": "x", "effect": e}
    for key in (GPU, "team")
    for e in ("NoSchedule", "NoExecute", "PreferNoSchedule")
]


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES) as started:
        yield started


@pytest.fixture
def with_nodes(plane):
    def add(nodes):
        for each in nodes:
            plane.api.call("POST", "/api/v1/nodes", each)
        for each in nodes:  # the scheduler learns of nodes by a watch of its own
            name = each["metadata"]["name"]
            probe = pod(tolerations=[{"operator": "Exists"}], nodeSelector={"kubernetes.io/hostname": name})
            eventually(lambda probe=probe: schedule(plane, probe))
        return plane.api.get("/api/v1/nodes")["items"]

    yield add
    plane.api.call("DELETE", "/api/v1/nodes")


def schedule(plane, obj):
    """Alone, so that every node is empty."""
    stored, told = create(plane, {**obj, "metadata": {"generateName": "p-"}})
    assert stored, told
    name = stored["metadata"]["name"]
    chosen = scheduled_to(plane, name)
    plane.api.call("DELETE", f"/api/v1/namespaces/default/pods/{name}", gracePeriodSeconds=0)
    return chosen


def random_nodes(rng):
    nodes = []
    for kind in range(9):
        devices = {
            rng.choice(RESOURCES): rng.choice([1, 2, 4, 8, 8]),
            **({"example.com/nic": 1} if kind % 3 == 0 else {}),
        }
        taints, model = rng.sample(TAINTS, rng.choice([0, 0, 1, 2])), rng.choice(LABELS["accelerator"])
        for twin in range(rng.randint(1, 3)):
            labels = {key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.75}
            sizes = {"cpu": rng.choice(["3500m", "8", "32"]), "memory": rng.choice(["16Gi", "64Gi"])}
            nodes.append(node(f"n{kind}-{twin}", devices | sizes, labels | {"accelerator": model}, taints))
    return nodes


def random_pod(rng, hosts):
    def some(make, *counts):
        return [make() for _ in range(rng.choice(counts))]

    def expression():
        key, operator = (
            rng.choice(list(LABELS)),
            rng.choice(["In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
        )
        if operator in ("Gt", "Lt"):
            return need("rank", operator, rng.choice(["1", "5", "8"]))
        return need(key, operator, *(rng.sample(LABELS[key], rng.randint(1, 2)) if "In" in operator else ()))

    def term():
        by_name = [need("metadata.name", rng.choice(["In", "NotIn"]), rng.choice(hosts))] if rng.random() < 0.15 else []
        return {"matchExpressions": some(expression, 0, 1, 1, 1, 2), "matchFields": by_name}

    def toleration():
        taint = rng.choice(TAINTS)
        return rng.choice(
            [taint, {**taint, "value": "y"}, {"key": taint["key"], "operator": "Exists"}, {"operator": "Exists"}]
        )

    def sized(name, gpus, **fields):
        limits = {resource: gpus, "memory": rng.choice(["1Gi", "8Gi", "15Gi"]), "cpu": "4"}
        limits |= {"example.com/nic": 1} if rng.random() < 0.08 else {}
        return container(limits, rng.choice([None, {"cpu": "500m"}, {"cpu": "1750m"}]), name=name, **fields)

    resource = rng.choice(RESOURCES)
    restart = [{}, {"restartPolicy": "Always"}] if MINOR >= 29 else [{}]
    made = pod(tolerations=some(toleration, 0, 1, 2, 3))
    spec = made["spec"]
    spec["containers"] = [
        sized("a", rng.choice([1, 1, 1, 2, 4, 9])),
        *some(lambda: sized("b", rng.choice([0, 1])), 0, 0, 1),
    ]
    spec["initContainers"] = [
        sized(f"i{at}", rng.choice([0, 1, 2]), **rng.choice(restart)) for at in range(rng.choice([0, 0, 1, 2]))
    ]
    if rng.random() < 0.15:
        spec |= {"runtimeClassName": "heavy", "overhead": {"cpu": "2", "memory": "1Gi"}}
    if rng.random() < 0.3:
        spec["nodeSelector"] = rng.choice([{"kubernetes.io/hostname": rng.choice(hosts)}, {"zone": rng.choice("abd")}])
    if rng.random() < 0.5:
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": some(term, 1, 2, 3)}}}
    return made


def test_no_node_fits_agrees_with_the_scheduler(plane, with_nodes):
    heavy = {"metadata": {"name": "heavy"}, "handler": "h", "overhead": {"podFixed": {"cpu": "2", "memory": "1Gi"}}}
    plane.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", heavy)
    rng = random.Random(int(os.environ.get("GPUWARDEN_TEST_SEED", "1")))
    nodes = with_nodes(random_nodes(rng))
    policy = compiled(nodes=nodes, rules={"gpu-toleration": "off"})
    assert len(policy.inventory.pools) < len(nodes)
    bound = 0
    for _ in range(PODS):
        obj = random_pod(rng, [each["metadata"]["name"] for each in nodes])
        fits = "no-node-fits" not in actions(judge(obj, policy))
        # The last pod may still be in the scheduler's cache, so a refusal is asked for again.
        chosen = schedule(plane, obj) or (fits and schedule(plane, obj))
        assert bool(chosen) == fits, json.dumps(obj)
        bound += fits
    print(f"{PODS} pods, {bound} bound, on {len(nodes)} nodes")
    assert PODS / 5 < bound < PODS * 4 / 5


def karpenter(name, memory):
    return {"karpenter.k8s.aws/instance-gpu-name": name, "karpenter.k8s.aws/instance-gpu-memory": memory}


def gfd(product, memory):
    return {"nvidia.com/gpu.product": product, "nvidia.com/gpu.memory": memory}


def under(key, *values):
    return [{key: value} for value in values]


GKE = "cloud.google.com/gke-accelerator"
# A T4, a card or slice of under 80 GB, and one of 80 GB.
SCHEMES = {
    "hand": under("accelerator", "nvidia-tesla-t4", "nvidia-a10", "nvidia-h100-80gb"),
    "gke": [
        {GKE: "nvidia-tesla-t4"},
        {GKE: "nvidia-a100-80gb", "cloud.google.com/gke-gpu-partition-size": "1g.10gb"},
        {GKE: "nvidia-a100-80gb"},
    ],
    "eks": under("k8s.amazonaws.com/accelerator", "nvidia-tesla-t4", "nvidia-a10g", "nvidia-h100"),
    "karpenter": [karpenter("t4", "16384"), karpenter("a100", "40960"), karpenter("a100", "81920")],
    "volcengine": under(
        "machine.cluster.vke.volcengine.com/gpu-name", "Tesla-T4", "NVIDIA-L20", "NVIDIA-A800-SXM4-80GB"
    ),
    "gfd": [
        gfd("Tesla-T4-SHARED", "15360"),
        gfd("NVIDIA-H100-80GB-HBM3-MIG-3g.40gb", "40192"),
        gfd("NVIDIA-H100-80GB-HBM3", "81559"),
    ],
    "mixed": [
        {"accelerator": "nvidia", **gfd("Tesla-T4", "15360")},
        karpenter("l4", "22888"),
        gfd("NVIDIA-Future", "81559"),
    ],
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_one_manifest_is_bound_to_the_right_card_in_every_scheme(plane, with_nodes, scheme):
    taint = [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
    names = [f"{scheme}-{size}" for size in ("t4", "middle", "large")]
    policy = compiled(
        nodes=with_nodes(
            [node(name, {GPU: 1}, labels, taint) for name, labels in zip(names, SCHEMES[scheme], strict=True)]
        )
    )
    wishes = {
        names[0]: {"labels": {"accelerator": "t4"}},
        names[2]: {"annotations": {"gpuwarden.io/min-gpu-memory": "80Gi"}},
    }
    for right, wish in wishes.items():
        fixed = judge(pod({GPU: 1}, **wish), policy).object
        assert judge(fixed, policy).findings == []
        assert schedule(plane, fixed) == right
        for wrong in set(names) - {right}:
            assert not schedule(
                plane, {**fixed, "spec": {**fixed["spec"], "nodeSelector": {"kubernetes.io/hostname": wrong}}}
            )

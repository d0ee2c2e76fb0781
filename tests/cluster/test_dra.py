"""Plain limits on nodes that offer GPUs through DRA, with the real scheduler as the oracle."""

import json

import pytest

from gpuwarden import load_policy
from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.install.sandbox import programs
from gpuwarden.install.sandbox.control_plane import ControlPlane
from gpuwarden.install.sandbox.session import Webhook
from tests.cases.devices import device_class, resource_slice
from tests.live import KUBERNETES, MINOR, create, dry_run, eventually, kubectl, scheduled_to
from tests.support import GPU, actions, container, judge, node, pod, policy_file, run, write

# Before 1.34 no scheduler can bind such a pod, and only the engine's part is tested.
HAS_ORACLE = MINOR >= 34
CLUSTER = [
    *(node(name) for name in ("cpu", "small", "large")),
    device_class(),
    resource_slice("small", "gpu", "mig", "mig"),
    resource_slice("large", *["gpu"] * 8),
    resource_slice("large", *["gpu"] * 4, generation=2),
]


def on(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


# Those that fit come last, so that the others meet empty nodes.
PODS = [
    (pod({GPU: 5}, name="five"), ""),
    (pod({GPU: 3}, name="three-and-two", more=[container({GPU: 2}, name="second")]), ""),
    (pod({GPU: 1}, name="on-cpu", **on("cpu")), ""),
    (pod({GPU: 2}, name="two-on-small", **on("small")), ""),
    (pod({GPU: 1}, name="one-on-small", **on("small")), "small"),
    (pod({GPU: 4}, name="four"), "large"),
]


@pytest.fixture
def plane(tmp_path):
    if not HAS_ORACLE:
        yield None
        return
    started = ControlPlane(programs.control_plane(KUBERNETES), tmp_path)
    try:
        started.start(controllers=["namespace"], feature_gates=["DRAExtendedResource"])
        kubectl(started, "create", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": CLUSTER})
        yield started
    finally:
        started.stop()


def assert_the_engine_agrees(cluster):
    for obj, bound_to in PODS:
        assert bool(actions(judge(obj, cluster=cluster), "no-node-fits")) == (not bound_to), obj["metadata"]


def test_we_agree_with_the_scheduler_and_let_its_claims_through(plane, tmp_path):
    assert_the_engine_agrees(NO_CLUSTER.with_objects(CLUSTER, listed=True))
    if not HAS_ORACLE:
        return
    kubeconfig = f"--kubeconfig={plane.kubeconfig}"
    assert_the_engine_agrees(load_cluster(write(tmp_path / "cluster.yaml", run("snapshot", kubeconfig).stdout)))

    exemption = {"rules": ["max-gpus"], "reason": "r", "images": ["trainer"]}
    policy = write(tmp_path / "p.yaml", policy_file(rules={"max-gpus": {"perPod": 1}}, exemptions=[exemption]))
    webhook = Webhook(plane, [f"--policy={policy}", "--workers=1", "--watch-cluster", kubeconfig])
    try:
        webhook.register(load_policy(policy))
        eventually(lambda: "has 4" in dry_run(plane, pod({GPU: 5}))[1])
        for obj, bound_to in PODS:
            stored, told = create(plane, obj)
            assert stored, told
            assert ("[no-node-fits]" in told) == (not bound_to), told
            assert scheduled_to(plane, obj["metadata"]["name"]) == bound_to

        claims = plane.api.get("/apis/resource.k8s.io/v1/resourceclaims")["items"]
        (own,) = (each for each in claims if each["metadata"]["name"].startswith("four-"))
        metadata = {"name": "copy", **{key: own["metadata"][key] for key in ("annotations", "ownerReferences")}}
        copy = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": own["spec"]}
        stored, told = dry_run(plane, copy)
        assert stored is None
        assert "[max-gpus]" in told
    finally:
        webhook.process.stop()

    audit = json.loads(run("audit", kubeconfig, f"--policy={policy}", "--format=json").stdout)
    assert {each["rule"] for each in audit["findings"]} & {"max-gpus", "no-node-fits"} == {"no-node-fits"}

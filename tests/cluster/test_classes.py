"""`missing-class` speaks exactly when the API server refuses the pod, or the scheduler cannot place it."""

import pytest

from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.install.sandbox.session import control_plane
from tests.cases.classes import AMD, CLASSES
from tests.live import KUBERNETES, MINOR, apply, create, dry_run, eventually, kubectl, scheduled_to
from tests.support import GPU, as_list, claim, findings_of, judge, node, pod, workload, write


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES) as started:
        apply(started, as_list(CLASSES if MINOR >= 34 else CLASSES[:2]))
        eventually(lambda: dry_run(started, pod(runtimeClassName="kata", priorityClassName="training"))[0])
        eventually(lambda: dry_run(started, pod(priorityClassName="system-node-critical"))[0])
        eventually(lambda: dry_run(started, pod(priorityClassName="system-cluster-critical"))[0])
        yield started


def listed(plane, kinds, folder):
    return load_cluster(write(folder / "classes.yaml", kubectl(plane, "get", kinds, "-o", "yaml").stdout))


@pytest.mark.parametrize("field", ["runtimeClassName", "priorityClassName"])
def test_we_agree_with_the_api_server(plane, field, tmp_path):
    cluster = listed(plane, "runtimeclasses,priorityclasses", tmp_path)
    outcomes = set()
    for name in ("kata", "training", "nvidia", "system-node-critical", "system-cluster-critical", "system-other"):
        obj = pod({GPU: 1}, **{field: name})
        stored, told = dry_run(plane, obj)
        assert bool(findings_of(judge(workload(obj), cluster=cluster), "missing-class")) == (not stored), told
        assert dry_run(plane, workload(obj))[0]
        outcomes.add(bool(stored))
    assert outcomes == {True, False}


@pytest.mark.skipif(MINOR < 34, reason="DRA is on by default from 1.34")
def test_we_agree_with_the_scheduler(plane, tmp_path):
    devices = {
        "driver": "gpu.amd.com",
        "nodeName": "n",
        "pool": {"name": "n", "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"card-{at}"} for at in range(4)],
    }
    head = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "n"}}
    apply(plane, as_list([node("n"), head | {"spec": devices}]))
    cluster = listed(plane, "deviceclasses", tmp_path)

    def claiming(name, request):
        wanted = claim(request, name=name)
        assert create(plane, wanted)[0]
        assert create(plane, pod(name=name, resourceClaims=[{"name": "c", "resourceClaimName": name}]))[0]
        return findings_of(judge(wanted, cluster=cluster), "missing-class")

    def status(name):
        return str(plane.api.get(f"/api/v1/namespaces/default/pods/{name}")["status"])

    assert not claiming("present", AMD)
    assert eventually(lambda: scheduled_to(plane, "present")) == "n"
    for name, request in (("absent", {}), ("second-choice", [AMD, {}])):
        assert claiming(name, request)
        eventually(lambda name=name: "device class gpu.nvidia.com does not exist" in status(name))

"""The one sum of a pod's requests."""

import pytest

from gpuwarden.cluster.scheduling.quota import pod_charges
from gpuwarden.kube.locations import PodLocation, PodShape
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.requests import DefaultedPod, effective_requests
from tests.support import GPU, compiled, container, pod

INIT = container({"cpu": 5}, name="init")
SIDECAR = container({"cpu": 2}, name="side", restartPolicy="Always")


def view(obj):
    return GpuPod(obj, PodLocation(PodShape.POD, ("spec",), ("metadata",)), compiled().families)


@pytest.mark.parametrize(
    ("obj", "cpu"),
    [
        (pod({"cpu": 8}), 8),
        (pod({"cpu": 8}, {"cpu": 1}), 1),
        (pod({"cpu": 1}, initContainers=[INIT]), 5),
        (pod({"cpu": 1}, initContainers=[SIDECAR, INIT]), 7),
        (pod({"cpu": 1}, initContainers=[INIT, SIDECAR]), 5),
        (pod({"cpu": 4}, initContainers=[INIT, SIDECAR]), 6),
        (pod({"cpu": 1}, overhead={"cpu": 2}), 3),
        (pod({"cpu": 1}, resources={"requests": {"cpu": 4}}, overhead={"cpu": 2}), 6),
        (pod({"cpu": 1}, resources={"limits": {"cpu": 4}}), 1),
        (pod({GPU: 1}, resources={"limits": {"cpu": 4}}), 4),
        (pod({GPU: 1}, resources={"requests": {"cpu": 0}, "limits": {"cpu": 4}}), None),
    ],
)
def test_a_node_and_a_quota_are_charged_the_same(obj, cpu):
    assert effective_requests(view(obj)).get("cpu") == cpu
    assert pod_charges(DefaultedPod(view(obj), {})).get("requests.cpu") == cpu


def test_accelerators_come_first_and_never_from_the_pod_level():
    obj = pod({"cpu": 1, GPU: 2}, resources={"requests": {GPU: 8}})
    assert list(effective_requests(view(obj)).items()) == [(GPU, 2), ("cpu", 1)]

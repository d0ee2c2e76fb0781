"""Which kinds gpu-nodes-reserved judges: those whose controller adds no GPU, unless they run on every node."""

import pytest

from tests.support import GPU, actions, judge, pod, workload

RULE = "gpu-nodes-reserved"


@pytest.mark.parametrize(
    ("api_version", "kind", "expected"),
    [
        ("apps/v1", "Deployment", {RULE: "deny"}),
        ("argoproj.io/v1alpha1", "Rollout", {RULE: "deny"}),
        ("apps/v1", "DaemonSet", {}),
        ("example.com/v1", "Trainer", {}),
    ],
)
def test_a_toleration_is_refused_only_where_no_gpu_can_be_added(api_version, kind, expected):
    obj = workload(pod(tolerations=[{"key": GPU, "operator": "Exists"}]), kind) | {"apiVersion": api_version}
    assert actions(judge(obj, rules={RULE: "deny"}), RULE) == expected


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"nvidia.com/GA102GL_A10": 1}, {}),
        ({"example.com/cuda-card": 1}, {}),
        ({"nvidia.com/GA102GL_A10": 0}, {RULE: "deny"}),
        ({"example.com/licence": 1}, {RULE: "deny"}),
        *(({f"nvidia.com/{nic}": 1}, {RULE: "deny"}) for nic in ("hostdev", "rdma_shared_device_a", "mlnxnics")),
    ],
)
def test_an_unknown_resource_that_may_be_a_gpu_is_let_onto_gpu_nodes(limits, expected):
    obj = pod(limits, tolerations=[{"key": GPU, "operator": "Exists"}])
    assert actions(judge(obj, rules={RULE: "deny"}), RULE) == expected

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

"""`doctor` holds declared pools against the nodes of a real API server."""

import pytest

from gpuwarden.install.sandbox.session import control_plane
from tests.live import KUBERNETES
from tests.support import GPU, inventory_file, node, run, write

GROUP = "eks.amazonaws.com/nodegroup"
TAINT = {"key": GPU, "effect": "NoSchedule"}
TRAIN = {
    "name": "train",
    "labels": {GROUP: "train", "team": "ml"},
    "taints": [TAINT],
    "allocatable": {GPU: 8, "cpu": 64, "memory": "280Gi"},
    "maxNodes": 2,
}
SERVE = {"name": "serve", "labels": {"accelerator": "t4"}, "allocatable": {GPU: 1}}
AT_ZERO = {"name": "spare", "labels": {"accelerator": "h100"}, "allocatable": {GPU: 8}, "maxNodes": 0}


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES, controllers=()) as plane:
        for each in (
            *(node(f"train-{n}", {GPU: 8}, TRAIN["labels"], [TAINT]) for n in (1, 2)),
            node("serve-1", {GPU: 1}, {"zone": "a"} | SERVE["labels"]),
            node("provisioned", {GPU: 4}, {"karpenter.sh/nodepool": "gpu"}),
            node("plain"),
        ):
            plane.api.call("POST", "/api/v1/nodes", each)
        yield plane


def inventory_lines(plane, folder, *pools):
    policy = write(folder / "pools.yaml", inventory_file(*pools))
    lines = run("doctor", "--kubeconfig", plane.kubeconfig, "--policy", policy).stdout.splitlines()
    return [" ".join(line.split()) for line in lines[2:]]  # the first two say that nothing is installed


def test_agreement_with_a_pool_at_zero(plane, tmp_path):
    lines = inventory_lines(plane, tmp_path, TRAIN, SERVE, AT_ZERO)
    assert lines == ["ok inventory no running GPU node disagrees with the 3 declared pools"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"allocatable": {GPU: 4}}, "pool train differs from train-1, train-2: nvidia.com/gpu is 8, not 4"),
        ({"allocatable": {GPU: 8, "cpu": 16}}, "cpu is far from 16"),
        ({"taints": []}, "the taint nvidia.com/gpu:NoSchedule is not declared"),
        ({"taints": [TAINT, {"key": "a", "effect": "NoExecute"}]}, "the taint a:NoExecute is missing"),
        ({"labels": {GROUP: "train", "team": "web"}}, 'the label team is "ml", not "web"'),
        ({"labels": {GROUP: "other"}}, "no declared pool describes 2 GPU nodes: train-1, train-2"),
        ({"maxNodes": 1}, "pool train has 2 nodes, but its maxNodes is 1"),
    ],
)
def test_a_disagreement_is_one_warning_with_advice(plane, tmp_path, change, said):
    warning, advice = inventory_lines(plane, tmp_path, TRAIN | change, SERVE, AT_ZERO)
    assert warning.startswith("warn inventory")
    assert warning.endswith(said)
    assert advice.startswith("To do:")


def test_a_node_group_shares_its_size(plane, tmp_path):
    shared = {"nodeGroup": "all", "maxNodes": 2}
    warning, _ = inventory_lines(plane, tmp_path, TRAIN | shared, SERVE | shared)
    assert warning.endswith("pool all has 3 nodes, but its maxNodes is 2")

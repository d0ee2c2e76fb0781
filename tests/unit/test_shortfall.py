"""Which controllers lack pods, in states that need a kubelet to reach."""

import pytest
from msgspec.structs import astuple

from gpuwarden.diagnosis.controllers import lacks_pods
from gpuwarden.diagnosis.creation import Refuser, read_refusal
from tests.support import GPU, compiled, pod, workload

TWO = {"parallelism": 2, "completions": 4}
ORDERED = {"replicas": 3, "podManagementPolicy": "OrderedReady"}


@pytest.mark.parametrize(
    ("kind", "spec", "status", "lacks"),
    [
        ("Job", TWO, {"active": 1, "succeeded": 2}, True),
        ("Job", TWO, {"active": 1, "succeeded": 2, "uncountedTerminatedPods": {"succeeded": ["a"]}}, False),
        ("Job", TWO, {"active": 1, "failedIndexes": "0,2-3"}, False),
        ("Job", TWO, {"active": 1, "failedIndexes": "2-3"}, True),
        ("Job", TWO, {"active": 1, "terminating": 1}, True),
        ("Job", TWO | {"podReplacementPolicy": "Failed"}, {"active": 1, "terminating": 1}, False),
        ("Job", TWO, {"conditions": [{"type": "FailureTarget", "status": "True"}]}, False),
        ("Job", {"parallelism": 3}, {"active": 1, "succeeded": 1}, False),
        ("StatefulSet", ORDERED, {"replicas": 1}, False),
        ("StatefulSet", ORDERED, {"replicas": 1, "availableReplicas": 1}, True),
        ("StatefulSet", ORDERED | {"podManagementPolicy": "Parallel"}, {"replicas": 1}, True),
    ],
)
def test_a_controller_lacks_only_the_pods_that_it_would_make_now(kind, spec, status, lacks):
    obj = workload(pod({GPU: 1}), kind, **spec) | {"status": status}
    assert lacks_pods(obj, compiled(), has_pods=True) is lacks


def test_a_missing_service_account_is_read_from_the_error():
    """The test control plane runs without the admission plugin that says this."""
    error = 'pods "w-" is forbidden: error looking up service account ml/trainer: serviceaccount "trainer" not found'
    assert astuple(read_refusal(error))[:2] == (Refuser.SERVICE_ACCOUNT, "trainer")


@pytest.mark.parametrize("error", ["", "Error creating: etcdserver: request timed out", 'pods "w-0" already exists'])
def test_other_errors_are_no_refusals(error):
    assert read_refusal(error) is None

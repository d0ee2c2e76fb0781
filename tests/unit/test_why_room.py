"""Pods for which no node has room."""

from tests.diagnosis import causes, gpu_node, pending, running


def test_a_pod_may_preempt_only_those_of_a_lower_priority():
    cluster = [gpu_node(), running(gpus=8, priority=5)]
    assert [causes(pending(priority=each), *cluster) for each in (4, 5, 6)] == [["busy"], ["busy"], []]

"""What several readers must agree on: CPU-only machines, GKE's partitions, passing taints and a Job's queue."""

import pytest

from gpuwarden.catalogue.instance_types import InstanceTypes, is_cpu_only
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.schedulers import QUEUE_LABEL
from gpuwarden.kube.workload import Workload
from tests.support import GPU, actions, judge, need, node, pod, run, write
from tests.unit.test_autoscalers import AWS, CLASS, G5, cluster, compute_class, node_pool, said


def test_no_type_with_accelerators_passes_for_cpu_only():
    assert [each.name for each in InstanceTypes() if is_cpu_only(each.cloud, each.name)] == []


@pytest.mark.parametrize(
    "requirement",
    [need(AWS + "category", "In", "c", "m", "r", "x", "z", "hpc"), need(AWS + "family", "In", "im4gn", "u-6tb1")],
)
def test_a_node_pool_of_memory_or_storage_machines_has_no_gpus(requirement):
    assert said(pod({GPU: 1}), node_pool(requirement))


@pytest.mark.parametrize(
    ("card", "profile", "most"),
    [("nvidia-a100-80gb", "1g.20gb", 4), ("nvidia-rtx-pro-6000", "2g.48gb", 2), ("nvidia-z900", "2g.99gb", 3)],
)
def test_a_compute_class_has_as_many_partitions_as_its_card_holds(card, profile, most):
    written = compute_class({"gpu": {"type": card, "count": 1, "gpuSharing": {"gpuPartitionSize": profile}}})
    assert not said(pod({GPU: most}, nodeSelector={CLASS: "serve"}), written)
    assert f"has {most}" in said(pod({GPU: most + 1}, nodeSelector={CLASS: "serve"}), written)


@pytest.mark.parametrize(("key", "reserves"), [("team", True), ("node.cilium.io/agent-not-ready", False)])
def test_a_taint_that_passes_reserves_no_gpu_node(key, reserves):
    nodes = cluster(node_pool(G5, taints=[{"key": key, "effect": "NoSchedule"}]), node("cpu"))
    rule = "gpu-nodes-reserved"
    verdict = judge(pod(tolerations=[{"key": key, "operator": "Exists"}]), cluster=nodes, rules={rule: "deny"})
    assert bool(actions(verdict, rule)) == reserves


@pytest.mark.parametrize(("own", "queue"), [({}, "research"), ({"team": "a"}, ""), ({QUEUE_LABEL: "own"}, "own")])
def test_a_job_without_labels_is_in_its_templates_queue(own, queue):
    job = {"metadata": {"labels": own}, "spec": {"template": {"metadata": {"labels": {QUEUE_LABEL: "research"}}}}}
    for fields in ({"kind": "Job", **job}, {"kind": "CronJob", "spec": {"jobTemplate": job}}):
        assert Workload({"apiVersion": "batch/v1", **fields}, (), KnownKinds()).queue_name == queue


def test_a_node_whose_allocatable_is_no_map_is_an_error(tmp_path):
    write(tmp_path / "c.yaml", "apiVersion: v1\nkind: Node\nmetadata: {name: a}\nstatus:\n  allocatable: [cpu]\n")
    result = run("inventory", "show", "--cluster", tmp_path / "c.yaml")
    assert (result.exit_code, "c.yaml:5: allocatable must be a map" in result.stderr) == (2, True)

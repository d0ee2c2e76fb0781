"""How `why` sorts objects into workloads and orders its reasons, and the reason `never-fits`."""

import pkgutil
import re
from importlib import import_module

import pytest

from gpuwarden import diagnosis
from gpuwarden.diagnosis.reason import CAUSES, Cause, Reason
from gpuwarden.documents.problems import UserError
from tests.diagnosis import (
    NOW,
    ago,
    causes,
    controller,
    event,
    explained,
    gpu_node,
    pending,
    reasons,
    running,
    stored,
    swept,
    thing,
)
from tests.support import GPU, ROOT, pod


def test_a_reason_without_a_row_cannot_be_made():
    with pytest.raises(ValueError, match="'unlucky' has no row"):
        Reason("unlucky", "message", "remedy")


def test_a_reason_from_a_module_that_its_row_does_not_name_is_not_dropped_quietly(monkeypatch):
    monkeypatch.setitem(CAUSES, "busy", Cause(["devices"]))
    with pytest.raises(ValueError, match="does not name the module 'room'"):
        explained(pending(), gpu_node(), running(gpus=8))


def test_each_module_that_finds_reasons_is_in_the_table():
    names = (each.name for each in pkgutil.iter_modules(diagnosis.__path__))
    finders = {name for name in names if hasattr(import_module(f"{diagnosis.__name__}.{name}"), "reasons")}
    assert finders == {name for row in CAUSES.values() for name in row.found_by}


def test_the_order_of_reasons_is_the_documented_one_and_only_an_earlier_one_hides():
    codes = list(CAUSES)
    table = (ROOT / "docs/why.md").read_text().partition("| Reason | Means |")[2].partition("\n\n")[0]
    assert re.findall(r"^\| `(\S+)` ", table, re.MULTILINE) == codes
    assert all(set(row.hidden_by) <= set(codes[:at]) for at, row in enumerate(CAUSES.values()))


def test_a_sweep_has_each_gpu_workload_once_under_its_topmost_owner():
    deployment = controller("Deployment", "web")
    replicas = controller("ReplicaSet", "web-1", owner=deployment)
    misspelt = pending("typo", 0, limits={"nvidia.com/gpus": 1})
    found = swept(deployment, replicas, running(owner=replicas), pending("cpu", 0), misspelt, pending("bare"))
    assert list(found) == ["bare", "typo", "web"]


def test_a_workload_that_is_named_is_explained_without_its_siblings():
    job = controller(parallelism=2, completions=2, status={"active": 2})
    good, bad = running(owner=job), pending(gpus=9, owner=job)
    assert (causes(good, job, bad, gpu_node()), causes(job, good, bad, gpu_node())) == ([], ["never-fits"])


def test_an_object_without_pods_is_no_workload():
    with pytest.raises(UserError, match="is no workload"):
        explained(thing("v1", "ConfigMap", "c"))


def test_the_state_counts_the_pods_and_the_wait_is_that_of_the_first():
    job = controller(status={"active": 1})
    phases = [
        stored(running(phase), status={"phase": phase}) for phase in ("Succeeded", "Failed", "Running", "Pending")
    ]
    pods = [pending("a", age=3), pending("b", age=7), running(), running("c", metadata={"deletionTimestamp": ago(0)})]
    found = explained(job, *(stored(each, owner=job) for each in (*pods, *phases)))
    assert found.state == (
        "2 pods not scheduled, 1 pod failing, 1 pod running, 1 pod terminating, 1 pod completed, "
        "1 pod running but not ready, 1 pod starting"
    )
    assert (NOW - found.since).seconds == 7 * 60


@pytest.mark.parametrize(
    ("obj", "state", "stuck"),
    [
        (running(), "running", False),
        (pending(), "not scheduled", True),
        (controller(), "no pods", True),
        (controller("Deployment", replicas=0), "no pods", False),
        (controller(status={"completionTime": ago(1)}), "ended", False),
    ],
)
def test_a_workload_is_stuck_while_it_wants_a_pod_that_has_no_node(obj, state, stuck):
    found = explained(obj)
    assert (found.state, found.stuck, found.since is not None) == (state, stuck, stuck)


def test_reasons_come_in_the_order_to_act_on_them_and_three_of_a_kind_at_most():
    job = controller(parallelism=2, completions=2, status={"active": 1})
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in "abcd"]
    waiting = pending(gpus=9, owner=job, volumes=volumes, schedulingGates=[{"name": "g"}])
    refusal = event(job, 'admission webhook "a.b" denied the request: no')
    assert causes(job, waiting, refusal, gpu_node()) == ["refused", "never-fits", "gated", "volume", "volume", "volume"]


def test_a_stalled_rollout_hides_the_lack_of_room():
    def revision(number):
        return {"annotations": {"deployment.kubernetes.io/revision": number}}

    deployment = controller("Deployment", gpus=8, metadata=revision("2"), status={"replicas": 2})
    old, new = (
        controller("ReplicaSet", f"w-{at}", 8, owner=deployment, metadata=revision(at), status={"replicas": 1})
        for at in "12"
    )
    cluster = [old, new, gpu_node(), pending(gpus=8, owner=new)]
    assert causes(deployment, *cluster, running(gpus=8, owner=old)) == ["rollout"]
    assert causes(deployment, *cluster, running(gpus=8)) == ["busy"]


def test_a_pod_that_no_node_could_hold_never_fits():
    [reason] = reasons(pending(gpus=9), gpu_node())
    assert (reason.cause, reason.rule) == ("never-fits", "no-node-fits")


def test_a_template_is_judged_only_while_it_has_no_pods():
    job = controller(gpus=9, parallelism=2, completions=2)
    assert "no-node-fits" in [each.rule for each in reasons(job, gpu_node())]
    assert "no-node-fits" not in [each.rule for each in reasons(job, gpu_node(), running(owner=job))]


def test_a_gang_that_is_larger_than_the_cluster_never_fits():
    spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": 2, "template": {"spec": pod({GPU: 8})["spec"]}}}}
    job = thing("kubeflow.org/v1", "PyTorchJob", "w", spec=spec)
    found = reasons(job, gpu_node(), running(gpus=8, owner=job), pending(gpus=8, owner=job))
    assert (found[0].cause, found[0].rule) == ("never-fits", "workload-too-large")

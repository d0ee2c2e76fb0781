"""Old offenders, other webhooks, and an outage."""

import json

import pytest

from gpuwarden.install.sandbox.session import Webhook, control_plane
from tests.live import KUBERNETES, MINOR, apply, dry_run, eventually, kubectl, namespace, scheduled_to
from tests.support import (
    GPU,
    LEGACY,
    PRIVILEGED,
    SHARE,
    affinity,
    compiled,
    container,
    inventory_file,
    need,
    node,
    pod,
    policy_file,
    workload,
    write,
)

TYPO = {"nvidia.com/gpus": 1}
T4, TAINTS = {"accelerator": "t4"}, [{"key": GPU, "effect": "NoSchedule"}]
POLICIES = [
    policy_file(match={"namespaces": ["placed"]}, rules={"accelerator-affinity": {"default": ["t4"]}}),
    policy_file("trial", match={"namespaces": ["trial"]}, enforcement="warn"),
    policy_file("cap", match={"namespaces": ["capped"]}, rules={"max-gpus": {"perWorkload": 4}}),
    inventory_file({"name": "t4", "labels": T4, "taints": TAINTS, "allocatable": {GPU: 4}}),
]


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    policy = write(tmp_path_factory.mktemp("policy") / "p.yaml", *POLICIES)
    with control_plane(KUBERNETES) as plane:
        for offender in (
            pod(SHARE, name="bare", main={"securityContext": PRIVILEGED}),
            workload(pod(TYPO, name="old"), replicas=3),
        ):
            offender["metadata"]["finalizers"] = ["example.com/hold"]
            apply(plane, offender)
        eventually(lambda: len(old_pods(plane)) == 3)
        started = Webhook(plane, ["--workers=1", f"--policy={policy}"])
        try:
            started.register(compiled())
            yield started
        finally:
            started.process.stop()


def old_pods(plane):
    return plane.api.get("/api/v1/namespaces/default/pods", labelSelector="app=old")["items"]


def test_a_workload_is_capped_when_applied_and_its_controllers_are_left_to_work(webhook):
    plane, where = webhook.plane, ["-n", namespace(webhook.plane, "capped")]
    two = pod({GPU: 2}, name="w", nodeSelector={"pool": "none"})
    invented = workload(two, "ReplicaSet", replicas=3)
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "w", "uid": "1", "controller": True}
    invented["metadata"]["ownerReferences"] = [owner]
    for obj in (workload(two, replicas=3), workload(two, "Job", parallelism=3), invented):
        assert "6 GPUs at once" in apply(plane, obj, *where, check=False).stderr
    apply(plane, workload(two, replicas=2), *where)
    kubectl(plane, "scale", "deployment/w", "--replicas=3", *where)  # a subresource, which we are not sent
    eventually(lambda: len(plane.api.get("/api/v1/namespaces/capped/pods")["items"]) == 3)
    assert "makes it no worse" in kubectl(plane, "label", "deployment/w", "a=b", *where).stderr


def test_an_old_offender_can_be_scaled_down_labelled_freed_and_deleted(webhook):
    plane = webhook.plane
    assert (
        "new pods will be refused"
        in kubectl(plane, "patch", "deployment/old", "-p", '{"spec": {"replicas": 2}}').stderr
    )
    kubectl(plane, "scale", "deployment/old", "--replicas=1")
    eventually(lambda: len(old_pods(plane)) == 1)
    for name in ("deployment/old", "pod/bare"):
        kubectl(plane, "label", name, "team=a")
        kubectl(plane, "set", "image", name, "train=newer")
        kubectl(plane, "delete", name, "--wait=false")
        kubectl(plane, "patch", name, "--type=merge", "-p", '{"metadata": {"finalizers": null}}')
        assert "NotFound" in kubectl(plane, "get", name, check=False).stderr


def test_a_warning_reaches_the_user_once_though_both_phases_give_it(webhook):
    assert (
        apply(webhook.plane, pod({GPU: 1}, name="warned", labels={"accelerator": "gpu"})).stderr.count(
            "[accelerator-affinity]"
        )
        == 1
    )


def test_a_trial_tells_the_user_once_what_would_happen(webhook):
    stored, told = dry_run(webhook.plane, pod({LEGACY: "1Gi"}), namespace(webhook.plane, "trial"))
    assert LEGACY in stored["spec"]["containers"][0]["resources"]["limits"]
    assert [line.rpartition("(")[2] for line in told.splitlines()] == [
        "trial: would be refused)",
        "trial: would be fixed)",
    ]


def test_a_bound_pod_with_our_toleration_and_default_model_can_be_applied_again(webhook):
    plane, where = webhook.plane, namespace(webhook.plane, "placed")
    plane.api.call("POST", "/api/v1/nodes", node("t4", {GPU: 4}, T4, TAINTS))
    own = {"tolerations": [{"key": "own", "operator": "Exists"}]}
    for obj in (
        pod({GPU: 1}, name="one", **own, nodeSelector=T4),
        pod({GPU: 1}, name="two", **own, affinity=affinity([need("a", "DoesNotExist")])),
    ):
        assert "[gpu-toleration]" in apply(plane, obj, "-n", where).stderr
        eventually(lambda obj=obj: scheduled_to(plane, obj["metadata"]["name"], where))
        apply(plane, obj, "-n", where)


def test_validation_refuses_what_gets_past_the_mutating_phase(webhook):
    plane, path = webhook.plane, "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/gpuwarden"
    skip = {"matchExpressions": [need("added-later", "DoesNotExist")]}
    plane.api.call("PATCH", path, [{"op": "add", "path": "/webhooks/0/objectSelector", "value": skip}])
    eventually(lambda: LEGACY in json.dumps(dry_run(plane, pod({LEGACY: 1}, labels={"added-later": "x"}))[0]))
    stored, told = dry_run(plane, pod(SHARE, labels={"added-later": "x"}, main={"securityContext": PRIVILEGED}))
    assert stored is None
    assert "[mgpu-privileged]" in told


def test_an_outage_holds_only_gpu_pods_outside_the_system_namespaces(webhook):
    plane = webhook.plane
    apply(plane, workload(pod({GPU: 1}, name="serving"), replicas=0))
    apply(plane, pod({GPU: 1}, name="running"))
    webhook.process.stop()
    try:
        for harmless in (None, {"cpu": 1}, {GPU: 0}, {"example.com/nic": 1}):
            assert dry_run(plane, pod(harmless))[0]
        kubectl(plane, "set", "image", "deployment/serving", "pod/running", "train=newer")
        for system in (
            "kube-system",
            namespace(plane, "gpuwarden"),
            namespace(plane, "gpu-operator"),
            namespace(plane, "calico-system"),
        ):
            assert dry_run(plane, pod({GPU: 1}), system)[0]
        for held in (
            pod({GPU: 1}),
            pod({LEGACY: 1}),
            pod(SHARE),
            pod(initContainers=[container({"amd.com/gpu": 1}, name="i")]),
        ):
            stored, told = dry_run(plane, held)
            # Without matchConditions every entry fails open.
            assert (stored is None and "failed calling webhook" in told) == (MINOR >= 28)
    finally:
        webhook.process.start()
    eventually(lambda: "[legacy-resource]" in dry_run(plane, pod({LEGACY: 1}))[1])

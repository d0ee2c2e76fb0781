"""The rules, behind a real kube-apiserver."""

import json
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gpuwarden import load_policy
from gpuwarden.client.api import ApiError
from gpuwarden.documents.reader import read_value
from gpuwarden.install.sandbox.objects import default_pools, node_objects
from gpuwarden.install.sandbox.session import Webhook, control_plane
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.rules import RULES
from tests import strategies
from tests.cases import CASES, IDS, OLD_AFFINITY, known_kinds, mounting, rules_of
from tests.live import KUBERNETES, MINOR, apply, define_kinds, dry_run, eventually, kubectl, namespace, scheduled_to
from tests.support import (
    GPU,
    LEGACY,
    PRIVILEGED,
    ROOT,
    SHARE,
    affinity,
    container,
    custom,
    need,
    pod,
    policy_file,
    run,
    workload,
    write,
)

TAUGHT = {
    "resources": ["example.com/npu"],
    "workloads": [{"group": "example.com", "kind": "Run", "templates": ["spec.pod"]}],
}


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    files = [
        policy_file(f"case-{at}", match={"namespaces": [f"case-{at}"]}, rules=rules_of(case))
        for at, case in enumerate(CASES)
        if case.options and case.needs_only_its_object
    ]
    return write(tmp_path_factory.mktemp("policy") / "policy.yaml", *files, policy_file("taught", **TAUGHT))


@pytest.fixture(scope="module")
def plane(policy_path):
    """With the mutating configuration alone, which must be a full install."""
    with control_plane(KUBERNETES) as started:
        for each in node_objects(default_pools()):
            started.api.call("POST", "/api/v1/nodes", each)
        kubectl(
            started,
            "create",
            "-f",
            "-",
            stdin={
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "nvidia"},
                "handler": "nvidia",
                "overhead": {"podFixed": {"cpu": "1"}},
            },
        )
        webhook = Webhook(started, [f"--policy={policy_path}", "--workers=1"])
        try:
            webhook.register(load_policy(policy_path), ["mutate"])
            yield started
        finally:
            webhook.process.stop()


def rules_in(text):
    return {rule for rule in re.findall(r"\[([a-z-]+)\] ", text) if rule in RULES}


SERVED = ("v1", "apps/v1", "batch/v1", *(["resource.k8s.io/v1"] if MINOR >= 34 else []))


def can_be_applied(case):
    knows_its_fields = MINOR >= 29 or '"Always"' not in json.dumps(case.obj)  # sidecars
    knows_its_fields &= MINOR >= 27 or '"ordinals"' not in json.dumps(case.obj)
    return case.needs_only_its_object and case.obj["apiVersion"] in SERVED and knows_its_fields


@pytest.mark.parametrize(
    ("at", "case"),
    [each for each in enumerate(CASES) if can_be_applied(each[1])],
    ids=lambda each: IDS[each] if isinstance(each, int) else "",
)
def test_case(plane, at, case):
    where = namespace(plane, f"case-{at}") if case.options else "default"
    stored, told = dry_run(plane, case.obj, where)
    if case.action == "deny":
        assert stored is None
        told = told.partition("denied the request")[2]
    else:
        assert stored or not case.action, told
    assert (case.rule in rules_in(told)) == bool(case.action)
    assert all(fragment in told for fragment in case.says)


@pytest.mark.parametrize(
    "kind",
    ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob", "ReplicationController", "PodTemplate"],
)
def test_a_bad_workload_is_refused_when_it_is_applied(plane, kind):
    stored, told = dry_run(plane, workload(pod({GPU: "1Gi"}), kind))
    assert (stored, rules_in(told)) == (None, {"invalid-quantity"})


def test_a_taught_resource_is_sent_to_us(plane):
    assert rules_in(dry_run(plane, pod({"example.com/npu": "1Gi"}))[1]) == {"invalid-quantity"}


def test_a_deployment_is_stored_as_written_and_its_pods_are_rewritten(plane):
    apply(plane, (ROOT / "examples/legacy-deployment.yaml").read_text())

    def bound():
        pods = plane.api.get("/api/v1/namespaces/default/pods", labelSelector="app=legacy")["items"]
        return len(pods) == 2 and all(each["spec"].get("nodeName") for each in pods) and pods

    for each in eventually(bound):
        assert each["spec"]["nodeName"] == "p100"
        assert each["spec"]["containers"][0]["resources"] == {"limits": {GPU: "1"}, "requests": {GPU: "1"}}
    apply(plane, (ROOT / "examples/legacy-deployment.yaml").read_text())
    (replica_set,) = plane.api.get("/apis/apps/v1/namespaces/default/replicasets", labelSelector="app=legacy")["items"]
    for stored in (replica_set, plane.api.get("/apis/apps/v1/namespaces/default/deployments/legacy")):
        assert stored["metadata"]["generation"] == 1
        assert stored["spec"]["template"]["spec"]["containers"][0]["resources"] == {"limits": {LEGACY: "1"}}


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client", "server"])
@pytest.mark.parametrize(
    "obj",
    [
        {**mounting("/usr/lib/nvidia-375", {LEGACY: 1}), "metadata": {"name": "old", "annotations": OLD_AFFINITY}},
        pod(
            {LEGACY: 1}, {LEGACY: 1}, name="selector", nodeSelector={"alpha.kubernetes.io/nvidia-gpu-name": "Tesla-K80"}
        ),
        pod(
            {GPU: 1},
            name="terms",
            labels={"accelerator": "t4"},
            affinity=affinity([need("a", "DoesNotExist")], [need("b", "Exists")]),
        ),
        pod(SHARE, name="share"),
    ],
    ids=lambda obj: obj["metadata"]["name"],
)
def test_a_patched_bare_pod_can_be_applied_again(plane, obj, flags):
    name = obj["metadata"]["name"]
    where = namespace(plane, f"twice-{name}-{len(flags)}")
    assert "done for you" in apply(plane, obj, "-n", where, *flags).stderr
    assert scheduled_to(plane, name, where)
    stored = plane.api.get(f"/api/v1/namespaces/{where}/pods/{name}")["spec"]
    apply(plane, obj, "-n", where, *flags)
    assert plane.api.get(f"/api/v1/namespaces/{where}/pods/{name}")["spec"] == stored


def test_a_privileged_debug_container_cannot_join_an_mgpu_pod(plane):
    apply(plane, pod(SHARE, name="debugged"))

    def debug(**fields):
        patch = [{"op": "add", "path": "/spec/ephemeralContainers", "value": [container(name="debug", **fields)]}]
        return plane.api.call("PATCH", "/api/v1/namespaces/default/pods/debugged/ephemeralcontainers", patch)

    with pytest.raises(ApiError, match=r'\[mgpu-privileged\] ephemeral container "debug"'):
        debug(securityContext=PRIVILEGED)
    assert debug().body["spec"]["ephemeralContainers"]


SPELLINGS = st.from_regex(
    r" ?[-+]?[0-9]{0,4}(\.[0-9]{0,5})?([KMGTPE]i|[numkKMGTPEi]|[eE][-+]?[0-9]{0,2}|mi|b)? ?", fullmatch=True
)


@settings(max_examples=settings().max_examples * 3)
@given(SPELLINGS | st.text("01.-+eEmi_, x\t", max_size=5))
def test_quantities_are_read_as_the_api_server_reads_them(plane, text):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"cpu": text}}}
    stored, told = dry_run(plane, quota)
    ours = quantity_or_none(text)
    if stored is None:
        assert ours is None if "cannot be handled" in told else ours < 0
    elif ours is None or ours < 10**18:  # above that, Go drops the suffix when it prints
        assert ours == quantity_or_none(stored["spec"]["hard"]["cpu"]) is not None


def offline(policy_path, obj):
    result = run("check", "-", "--format=json", "--policy", policy_path, stdin=json.dumps(obj))
    return result.exit_code == 0, {each["rule"] for each in json.loads(result.stdout)["findings"]}


@given(strategies.pods(), st.sampled_from([None, None, "Deployment", "CronJob"]))
def test_check_gives_the_clusters_verdict_and_rules(plane, policy_path, obj, kind):
    for each in obj["spec"]["containers"] + obj["spec"].get("initContainers", []):
        resources = each.get("resources", {})
        # Asking for none is left to Kubernetes, which wants a limit even for that.
        assume(
            all(amount or name in resources.get("limits", {}) for name, amount in resources.get("requests", {}).items())
        )
    obj = workload(obj, kind) if kind else obj
    stored, told = dry_run(plane, obj)
    assert offline(policy_path, obj) == (stored is not None, rules_in(told)), told


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda path: path.stem)
def test_check_agrees_with_the_cluster_on_the_examples(plane, policy_path, path):
    result = kubectl(plane, "create", "--dry-run=server", "-n", namespace(plane, path.stem), "-f", path, check=False)
    assert offline(policy_path, read_value(path.read_text())) == (result.returncode == 0, rules_in(result.stderr))


def test_custom_resources_are_sent_to_us(plane):
    taught = custom("example.com/v1", "Run", {"pod": {"spec": pod({GPU: 0.5})["spec"]}})
    objects = [*known_kinds({"limits": {GPU: 0.5}}), taught]
    define_kinds(plane, objects)
    for obj in objects:
        stored, told = dry_run(plane, obj)
        assert (stored, rules_in(told)) == (None, {"fractional-gpu"}), obj["kind"]

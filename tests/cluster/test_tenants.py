"""Ways past a rule, each tried by a tenant who has only a Role in one namespace."""

import json

import pytest

from gpuwarden.install.sandbox.session import Webhook, control_plane
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, configuration_path
from tests.live import KUBERNETES, MINOR, apply, eventually, kubectl, namespace, register_again
from tests.support import GPU, PRIVILEGED, affinity, compiled, container, need, pod, policy_file, write

KUEUE = "system:serviceaccount:kueue-system:kueue-controller-manager"
OWN_KUEUE = "system:serviceaccount:team:kueue-controller-manager"
CDI = {"cdi.k8s.io/gpus": "nvidia.com/gpu=all"}
SEES_ALL = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}
GPU_NODES = {"nvidia.com/gpu.present": "true"}
RULES = {"gpu-bypass": "deny", "max-gpus": {"perPod": 2}, "accelerator-allowed": {"models": ["t4"]}}
POLICIES = [
    policy_file(rules=RULES),
    policy_file(
        "small",
        priority=1,
        match={"podSelector": {"matchLabels": {"size": "small"}}},
        rules={"max-gpus": {"perPod": 1}},
    ),
]
needs_gates = pytest.mark.skipif(MINOR < 27, reason="scheduling gates came with Kubernetes 1.27")
needs_conditions = pytest.mark.skipif(MINOR < 28, reason="matchConditions came with Kubernetes 1.28")


class Tenant:
    def __init__(self, plane, user="tenant"):
        self.plane, self.user = plane, user

    def kubectl(self, *arguments, stdin=None):
        return kubectl(self.plane, f"--as={self.user}", "-n", "team", *arguments, stdin=stdin, check=False)

    def tries(self, obj):
        path = "/api/v1/namespaces/team/pods?dryRun=All"
        return self.kubectl("create", "--raw", path, "-f", "-", stdin=obj)

    def creates(self, obj):
        obj["metadata"]["generateName"] = obj["metadata"].pop("name")
        return json.loads(admitted(self.kubectl("create", "-f", "-", "-ojson", stdin=obj)).stdout)["metadata"]["name"]

    def patches(self, name, patch):
        return self.kubectl("patch", "pod", name, "--type=merge", "-p", json.dumps(patch))


def admitted(result):
    assert result.returncode == 0, result.stderr
    return result


def refused(result, reason):
    assert result.returncode != 0
    assert reason in result.stderr


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    policy = write(tmp_path_factory.mktemp("policy") / "p.yaml", *POLICIES)
    with control_plane(KUBERNETES) as plane:
        where = ["-n", namespace(plane, "team")]
        verbs, resources = "--verb=get,create,patch,delete", "--resource=pods,pods/ephemeralcontainers"
        kubectl(plane, "create", "role", "tenant", verbs, resources, *where)
        users = [f"--user={user}" for user in ("tenant", KUEUE, OWN_KUEUE)]
        kubectl(plane, "create", "rolebinding", "tenant", "--role=tenant", *users, *where)
        eventually(lambda: Tenant(plane).tries(pod()).returncode == 0)
        offender = pod({GPU: 4}, name="offender", annotations=CDI)
        offender["metadata"]["finalizers"] = ["example.com/hold"]
        apply(plane, offender, *where)
        started = Webhook(plane, ["--workers=1", f"--policy={policy}"])
        try:
            started.register(compiled(*POLICIES))
            yield started
        finally:
            started.process.stop()


@pytest.fixture
def tenant(webhook):
    return Tenant(webhook.plane)


def long_names(count, length=300):
    domain = ".".join(["d" * 59] * 4)[: length - 61].rstrip(".")
    return [f"{domain}/{at:060}" for at in range(count)]


def containers(count, limits=None, **fields):
    return [container(limits, name=f"c{at}", **fields) for at in range(count)]


def variables(count):
    return [{"name": f"V{at}"} for at in range(count)]


def mounts(count, length):
    return [{"name": "v0", "mountPath": f"/{at}".ljust(length, "m")} for at in range(count)]


def volumes(count, length):
    return [{"name": f"v{at}", "hostPath": {"path": "/".ljust(length, "h")}} for at in range(count)]


def tolerations(count):
    return [{"key": f"node.kubernetes.io/{at:063}", "operator": "Exists"} for at in range(count)]


def capabilities(count, length):
    return {"capabilities": {"add": ["C" * length] * count}}


OVERSIZED = {
    "annotations": lambda: pod(annotations=dict.fromkeys((f"a{at}" for at in range(9000)), "")),
    "annotation keys": lambda: pod(annotations=dict.fromkeys(long_names(200), "")),
    "containers": lambda: pod(more=containers(6000)),
    "variables": lambda: pod(main={"env": [{"name": "NVIDIA_VISIBLE_DEVICE_"}] * 7000}),
    "mounts": lambda: pod(main={"volumeMounts": mounts(2000, 500)}, volumes=volumes(1, 5)),
    "host paths": lambda: pod(volumes=volumes(1, 1_200_000)),
    "resource names": lambda: pod(dict.fromkeys(long_names(200), 1)),
    "capabilities": lambda: pod(main={"securityContext": capabilities(1, 1_400_000)}),
    "tolerations": lambda: pod(more=containers(150, securityContext=PRIVILEGED), tolerations=tolerations(600)),
}


def with_last(obj, *arguments, **fields):
    obj["spec"]["containers"].append(container(*arguments, name="last", **fields))
    return obj


@pytest.mark.parametrize("axis", OVERSIZED)
def test_padding_hides_no_bypass(tenant, axis):
    refused(tenant.tries(with_last(OVERSIZED[axis](), env=[SEES_ALL])), 'gpuwarden.io" denied the request')


def test_padding_hides_no_annotation_that_an_update_adds(tenant):
    name = tenant.creates(OVERSIZED["annotation keys"]())
    refused(tenant.patches(name, {"metadata": {"annotations": CDI}}), "[gpu-bypass]")


@pytest.mark.parametrize("state", [pytest.param("gated", marks=needs_gates), "waiting", "bound"])
@pytest.mark.parametrize(
    ("annotations", "rule"),
    [
        (CDI, "[gpu-bypass]"),
        ({"devices.gke.io/container.train": "- path: /dev/nvidia0"}, "[gpu-bypass]"),
        ({"gpu-fraction": "0.5", "gpu-fraction-num-devices": "8"}, "[max-gpus]"),
    ],
)
def test_an_annotation_added_later_is_judged(tenant, state, annotations, rule):
    spec = {"gated": {"schedulingGates": [{"name": "own"}]}, "waiting": {}, "bound": {"nodeName": "n"}}[state]
    name = tenant.creates(pod(schedulerName="kai-scheduler", **spec))
    refused(tenant.patches(name, {"metadata": {"annotations": annotations}}), rule)


@needs_gates
@pytest.mark.parametrize(
    "aim",
    [
        {"nodeSelector": GPU_NODES},
        {"affinity": affinity([need("nvidia.com/gpu.present", "Exists")])},
        {"tolerations": [{"key": GPU, "operator": "Exists"}]},
    ],
)
def test_a_privileged_pod_cannot_be_aimed_at_gpus_later_even_by_acting_like_kueue(tenant, aim):
    name = tenant.creates(
        pod(main={"securityContext": PRIVILEGED}, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    )
    stored = json.loads(tenant.kubectl("get", "pod", name, "-ojson").stdout)["spec"]
    spec = {**aim, "tolerations": [*stored.get("tolerations", ()), *aim.get("tolerations", ())]}
    ungating = {"spec": {**spec, "schedulingGates": None}}
    refused(tenant.patches(name, {"spec": spec}), "[gpu-bypass]")
    refused(Tenant(tenant.plane, OWN_KUEUE).patches(name, ungating), "[gpu-bypass]")
    assert "[gpu-bypass]" in admitted(Tenant(tenant.plane, KUEUE).patches(name, ungating)).stderr


@needs_gates
def test_a_model_chosen_later_is_refused_unless_kueue_chooses_it(tenant):
    name = tenant.creates(pod({GPU: 1}, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]))
    flavor = {"nodeSelector": {"cloud.google.com/gke-accelerator": "nvidia-l4"}}
    refused(tenant.patches(name, {"spec": flavor}), "[accelerator-")
    ungating = {"spec": {**flavor, "schedulingGates": None}}
    refused(tenant.patches(name, ungating), "[accelerator-")
    admitted(Tenant(tenant.plane, KUEUE).patches(name, ungating))


def test_a_label_moves_a_pod_under_a_stricter_policy_whether_or_not_it_is_bound(tenant):
    small = {"metadata": {"labels": {"size": "small"}}}
    refused(tenant.patches(tenant.creates(pod({GPU: 2})), small), "[max-gpus]")
    bound = tenant.creates(pod({GPU: 2}, nodeName="n", nodeSelector={"accelerator": "t4"}))
    refused(tenant.patches(bound, small), "[max-gpus]")


def test_an_old_offender_is_changed_and_deleted_in_silence_but_gains_nothing(tenant):
    for harmless in ({"labels": {"a": "b"}}, {"annotations": {"a": "b"}}):
        assert not admitted(tenant.patches("offender", {"metadata": harmless})).stderr
    refused(tenant.patches("offender", {"metadata": {"annotations": {"cdi.k8s.io/more": GPU + "=1"}}}), "[gpu-bypass]")
    admitted(tenant.kubectl("delete", "pod", "offender", "--wait=false"))
    admitted(tenant.patches("offender", {"metadata": {"finalizers": None}}))
    refused(tenant.kubectl("get", "pod", "offender"), "NotFound")


def ordinary():
    each = {"env": variables(200), "volumeMounts": mounts(30, 60), "requests": {"cpu": 1, "memory": "1Gi"}}
    annotations = dict.fromkeys((f"example.com/{at:048}" for at in range(100)), "v")
    return pod(
        more=containers(20, **each), annotations=annotations, volumes=volumes(40, 60), tolerations=tolerations(20)
    )


def near_every_limit():
    """It matches nothing, so each condition is worked out to its end."""
    limits = {"cpu": 1, "memory": "1Gi"}
    each = {"env": [{"name": "NVIDIA_VISIBLE_DEVICE_"}] * 30, "volumeMounts": mounts(7, 70)}
    more = containers(199, limits, securityContext={**PRIVILEGED, **capabilities(2, 40)}, **each)
    annotations = dict.fromkeys((f"{at:010}" for at in range(400)), "")
    return pod(more=more, annotations=annotations, volumes=volumes(500, 40), tolerations=tolerations(5))


@needs_gates
def test_a_gated_pod_that_we_patched_is_applied_again_in_silence(tenant):
    obj = pod({GPU: 1}, name="again", affinity=affinity([need("a", "DoesNotExist")]), schedulingGates=[{"name": "own"}])
    assert "done for you" in admitted(tenant.kubectl("apply", "-f", "-", stdin=obj)).stderr
    assert not admitted(tenant.kubectl("apply", "-f", "-", stdin=obj)).stderr


@needs_conditions
def test_a_policy_with_many_resources_keeps_the_conditions_within_their_cost(webhook, tenant):
    def is_sent_as_a_gpu():
        return '"pods.gpuwarden.io" denied' in tenant.tries(pod({"example.com/card-0": 1}, annotations=CDI)).stderr

    register_again(
        webhook, compiled(*POLICIES, policy_file("many", resources=[f"example.com/card-{at}" for at in range(500)]))
    )
    try:
        eventually(is_sent_as_a_gpu)
        for padded in (pod(dict.fromkeys(long_names(20), 1)), pod(annotations=dict.fromkeys(long_names(20), ""))):
            admitted(tenant.tries(padded))
            refused(tenant.tries(with_last(padded, env=[SEES_ALL])), "[gpu-bypass]")
    finally:
        register_again(webhook, compiled(*POLICIES))
        eventually(lambda: not is_sent_as_a_gpu())


@needs_conditions
def test_an_outage_shows_what_is_sent_and_to_which_entry(webhook, tenant):
    plane = webhook.plane
    plain, gpu = tenant.creates(ordinary()), tenant.creates(pod({GPU: 1}))
    webhook.process.stop()
    for axis in ("annotation keys", "resource names", "tolerations"):
        admitted(tenant.tries(OVERSIZED[axis]()))
        refused(tenant.tries(with_last(OVERSIZED[axis](), {GPU: 1})), 'failed calling webhook "pods.')
    admitted(tenant.patches(gpu, {"metadata": {"annotations": {"a": "b"}}}))

    # With every entry closed, what is admitted was neither sent nor too costly to test.
    for phase in CONFIGURATION_KINDS:
        path = configuration_path(phase, "gpuwarden")
        closed = plane.api.get(path)
        for hook in closed["webhooks"]:
            hook["failurePolicy"] = "Fail"
        plane.api.call("PUT", path, closed)
    eventually(lambda: tenant.tries(pod(annotations=CDI)).returncode)
    admitted(tenant.tries(ordinary()))
    admitted(tenant.tries(near_every_limit()))
    admitted(tenant.patches(plain, {"metadata": {"annotations": {"a": "b"}, "labels": {"a": "b"}}}))
    admitted(tenant.patches(gpu, {"metadata": {"finalizers": ["example.com/hold"]}}))
    refused(tenant.patches(gpu, {"metadata": {"labels": {"a": "b"}}}), "failed calling webhook")
    for make in OVERSIZED.values():
        refused(tenant.tries(make()), 'failed calling webhook "other-pods.')
    # The dearest pod that is still tested: its resource names are matched last, and in vain.
    dearest = near_every_limit()
    dearest["spec"]["containers"][-1]["resources"]["limits"] |= dict.fromkeys(long_names(14), 1)
    refused(tenant.tries(dearest), 'failed calling webhook "other-pods.')

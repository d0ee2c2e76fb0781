import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.engine import Origin, Phase, Request, evaluate
from tests.cases import BYPASSES, variable
from tests.cases.isolation import owned_by_daemon_set, privileged
from tests.cases.isolation_advice import CARELESS, NEEDED
from tests.support import (
    GPU,
    PRIVILEGED,
    TODAY,
    actions,
    affinity,
    claim,
    compiled,
    container,
    findings_of,
    judge,
    need,
    node,
    pod,
    policy_file,
    run,
    workload,
    write,
)

CLOSED = {"gpu-bypass": "deny", "hide-unrequested-gpus": "fix"}


@pytest.mark.parametrize("namespace", ["gpu-operator", "kube-system", "nvidia-device-plugin", "dra-driver-nvidia-gpu"])
def test_the_gpu_stack_is_exempt_by_namespace(namespace):
    assert all(actions(judge(route, namespace=namespace, rules=CLOSED), *CLOSED) == {} for route in BYPASSES)


def test_a_pod_cannot_copy_its_way_into_the_gpu_stack():
    disguised = workload(
        {
            **BYPASSES[0],
            "metadata": {"name": "nvidia-device-plugin", "labels": {"app.kubernetes.io/managed-by": "gpu-operator"}},
        },
        "DaemonSet",
    )
    assert not judge(disguised, rules=CLOSED).allowed


def test_with_an_inventory_any_selector_that_picks_only_gpu_nodes_is_an_aim():
    policy = compiled(nodes=[node("g", {GPU: 8}, {"pool": "big"}), node("c", labels={"pool": "small"})])

    def flagged(**spec):
        return "gpu-bypass" in actions(judge(pod(main={"securityContext": PRIVILEGED}, **spec), policy))

    assert [flagged(nodeName="g"), flagged(nodeSelector={"pool": "big"}), flagged(nodeName="c"), flagged()] == [
        True,
        True,
        False,
        False,
    ]


def test_only_containers_without_a_gpu_are_blinded():
    mixed = pod(
        {GPU: 1},
        more=[
            container(name="log", env=[{"name": "A", "value": "b"}]),
            {**container(name="dra"), "resources": {"claims": [{"name": "c"}]}},
        ],
    )
    envs = [each.get("env") for each in judge(mixed, rules=CLOSED).object["spec"]["containers"]]
    assert envs == [None, [{"name": "A", "value": "b"}, {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}], None]


def test_offline_a_pods_claims_add_to_its_total(tmp_path):
    policy = write(tmp_path / "policy.yaml", policy_file(rules={"max-gpus": {"perPod": 2}}))
    user = write(tmp_path / "a.yaml", pod({GPU: 1}, resourceClaims=[{"name": "x", "resourceClaimTemplateName": "c"}]))
    template = write(tmp_path / "z.yaml", claim({"count": 2}, kind="ResourceClaimTemplate"))
    assert run("check", "--policy", policy, user).exit_code == run("check", "--policy", policy, template).exit_code == 0
    assert "asks for 3 GPUs (nvidia.com/gpu, gpu.nvidia.com)" in run("check", "--policy", policy, user, template).stdout


def test_a_policy_teaches_device_classes():
    own, rules = claim({"deviceClassName": "big-cards", "count": 3}), {"max-gpus": {"perPod": 2}}
    assert judge(own, rules=rules).allowed
    assert not judge(own, rules=rules, deviceClasses=["big-*"]).allowed


def closed_cluster():
    return compiled(nodes=[node("g", {GPU: 8}, {"pool": "big"}), node("c", labels={"pool": "small"})], rules=CLOSED)


@pytest.mark.parametrize(
    "obj",
    [
        privileged(affinity=affinity([need("pool", "NotIn", "small")])),
        privileged(affinity=affinity([need("pool", "In", "big")], [need("pool", "In", "small")])),
        workload(privileged(nodeSelector={"pool": "big"}), "DaemonSet"),
        owned_by_daemon_set(privileged(nodeName="g")),
        privileged(runtimeClassName="nvidia"),
        privileged(resourceClaims=[{"name": "nic", "resourceClaimName": "harmless"}]),
    ],
)
def test_deny_sees_an_aim_however_it_is_written(obj):
    assert actions(judge(obj, closed_cluster()), "gpu-bypass") == {"gpu-bypass": "deny"}


@pytest.mark.parametrize(("origin", "allowed"), [(Origin.CONTROLLER, True), (Origin.API, False)])
def test_only_the_controller_may_pin_a_node_agent_to_a_gpu_node(origin, allowed):
    required = {"nodeSelectorTerms": [{"matchFields": [need("metadata.name", "In", "g")]}]}
    agent = privileged(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}})
    request = Request("default", TODAY, origin=origin)
    assert evaluate(owned_by_daemon_set(agent), request, closed_cluster()).allowed is allowed


def test_a_new_debug_container_is_blinded_or_refused():
    earlier = container(name="earlier")

    def debug(phase, **fields):
        debugged = pod(ephemeralContainers=[earlier, container(name="debug", **fields)])
        request = Request("default", TODAY, phase, Origin.API, pod(ephemeralContainers=[earlier]))
        return evaluate(debugged, request, closed_cluster())

    patched = debug(Phase.MUTATE).object["spec"]["ephemeralContainers"]
    assert patched == [earlier, container(name="debug", **variable("void"))]
    assert actions(debug(Phase.VALIDATE), "hide-unrequested-gpus") == {"hide-unrequested-gpus": "deny"}
    assert actions(debug(Phase.VALIDATE, **variable("void")), *CLOSED) == {}


@pytest.mark.parametrize(
    ("mode", "enforcement", "action"),
    [("deny", "enforce", "deny"), ("audit", "enforce", "audit"), ("deny", "warn", "warn")],
)
def test_the_guard_takes_no_excuse_but_says_how_to_be_exempted(mode, enforcement, action):
    policy = compiled(rules={"gpu-bypass": mode}, enforcement=enforcement)
    for needed in (*NEEDED, claim({"adminAccess": True})):
        (finding,) = findings_of(judge(needed, policy, "agents"), "gpu-bypass")
        assert finding.action == action
        assert '"agents" in gpu-bypass\'s exemptNamespaces' in finding.remedy
        assert "drop" not in finding.remedy
    for careless in CARELESS:
        (finding,) = findings_of(judge(careless, policy), "gpu-bypass")
        assert (finding.action, finding.remedy[:4]) == (action, "drop")


def test_the_exemption_that_the_guard_advises_works():
    policy = compiled(rules={"gpu-bypass": {"mode": "deny", "exemptNamespaces": ["agents"]}})
    assert not any(findings_of(judge(needed, policy, "agents"), "gpu-bypass") for needed in NEEDED)


@pytest.mark.parametrize(
    ("asked", "told"), [({"adminAccess": True}, False), ({"allocationMode": "All"}, False), ({"count": 1}, True)]
)
def test_advice_reads_what_a_privileged_pod_claims(asked, told):
    cluster = NO_CLUSTER.with_objects(
        [{**claim(asked), "metadata": {"name": "c", "namespace": "default"}}], listed=True
    )
    claiming = privileged(resourceClaims=[{"name": "gpu", "resourceClaimName": "c"}])
    assert bool(findings_of(judge(claiming, cluster=cluster), "gpu-bypass")) is told


def test_a_count_that_is_a_placeholder_may_be_the_whole_node():
    assert not findings_of(judge(pod({GPU: "${GPUS}"}, main={"securityContext": PRIVILEGED})), "gpu-bypass")


def test_admin_access_is_no_matter_for_advice():
    assert not findings_of(judge(claim({"adminAccess": True})), "gpu-bypass")

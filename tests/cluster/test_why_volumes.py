"""`why` on volumes, failed pods and DRA devices. There is no kubelet, so the tests write what one would."""

import re
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from gpuwarden.install.sandbox import programs
from gpuwarden.install.sandbox.control_plane import ControlPlane
from tests.cases.devices import device_class, resource_slice
from tests.live import KUBERNETES, MINOR, add_nodes, eventually, must_create, namespace, scheduled_to
from tests.support import GPU, claim, container, need, node, pod, workload
from tests.why import ask, causes, first_reason, let_scheduler_catch_up, tenant

ZONE, OLD_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
HAS_DRA = MINOR >= 34
CONTROLLERS = ["deployment", "replicaset", "job", "ephemeral-volume"]
NODES = [
    node("cpu-a", labels={ZONE: "a"}),
    node("gpu-b", {GPU: 400}, {ZONE: "b", "accelerator": "nvidia-tesla-a100"}),
    node("gpu-c", {GPU: 1}, {ZONE: "c", "accelerator": "nvidia-tesla-v100"}),
    *(node(name, labels={ZONE: "d"}) for name in ("dra-1", "dra-2")),
]
NUMBERS = count()


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    started = ControlPlane(programs.control_plane(KUBERNETES), tmp_path_factory.mktemp("why-volumes"))
    try:
        started.start(
            controllers=CONTROLLERS + ["resourceclaim-controller"] * HAS_DRA,
            feature_gates=["DRAExtendedResource"] if HAS_DRA else ["ReadWriteOncePod"] * (MINOR < 29),
        )
        for name, mode in (("now", "Immediate"), ("later", "WaitForFirstConsumer")):
            made = {"metadata": {"name": name}, "provisioner": "disks.example.com", "volumeBindingMode": mode}
            started.api.call("POST", "/apis/storage.k8s.io/v1/storageclasses", made)
        add_nodes(started, NODES)
        yield started
    finally:
        started.stop()


@pytest.fixture
def where(plane):
    """A namespace. Pods left waiting in it are deleted, or they would take what a later test adds or frees."""
    name = namespace(plane, f"team-{next(NUMBERS)}")
    yield name
    plane.api.call("DELETE", f"/api/v1/namespaces/{name}/pods", fieldSelector="spec.nodeName=")
    let_scheduler_catch_up(plane)


def claim_spec(mode="ReadWriteOnce", **fields):
    return {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}, **fields}


def add_claim(plane, where, name="data", annotations=None, **fields):
    made = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "annotations": annotations}}
    must_create(plane, made | {"spec": claim_spec(**fields)}, where)
    return f"/api/v1/namespaces/{where}/persistentvolumeclaims/{name}"


def add_bound_claim(plane, where, name="data", *, term=None, labels=None, mode="ReadWriteOnce", phase="Bound"):
    """As the volume controller leaves it. That controller itself may take 15 seconds over each."""
    volume = f"{where}-{name}"
    spec = {"accessModes": [mode], "capacity": {"storage": "1Gi"}}
    spec |= {"csi": {"driver": "disks.example.com", "volumeHandle": volume}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}} if term else {}
    plane.api.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": volume, "labels": labels}, "spec": spec})
    path = add_claim(plane, where, name, {"pv.kubernetes.io/bind-completed": "yes"}, mode=mode, volumeName=volume)
    plane.api.call("PUT", f"{path}/status", plane.api.get(path) | {"status": {"phase": phase}})
    return path


def in_zone(*zones):
    return {"matchExpressions": [need(ZONE, "In", *zones)]}


def using(*claims, **fields):
    volumes = [{"name": f"v{at}", "persistentVolumeClaim": {"claimName": name}} for at, name in enumerate(claims)]
    return pod({GPU: 1}, volumes=volumes, **fields)


def place(plane, where, obj):
    must_create(plane, obj, where)
    return scheduled_to(plane, obj["metadata"]["name"], where)


def place_once_volumes_are_seen(plane, where, obj):
    """The scheduler may hear of a pod before it hears of the pod's claim or volume, and then tries again."""
    path = f"/api/v1/namespaces/{where}/pods/{obj['metadata']['name']}"
    place(plane, where, obj)
    eventually(lambda: not re.search("not found|non-existent", str(plane.api.get(path)["status"])))
    return plane.api.get(path)["spec"].get("nodeName", "")


def assert_says(reason, cause, *words):
    assert reason["reason"] == cause, reason
    assert all(word in f"{reason['message']} | {reason.get('evidence')} | {reason['remedy']}" for word in words), reason


def only_reason(plane, where, *words, **options):
    (reason,) = ask(plane, where, *words, **options)["reasons"]
    return reason


def test_a_claim_that_is_missing_or_cannot_be_bound(plane, where):
    add_claim(plane, where, "no-class")
    add_claim(plane, where, "wrong-class", storageClassName="fast")
    add_claim(plane, where, "unprovisioned", storageClassName="now")
    add_claim(plane, where, "prebound", storageClassName="later", volumeName="absent")
    expected = {
        "no-clas": ("does not exist", 'there is "no-class"'),
        "no-class": ("no StorageClass",),
        "wrong-class": ('"fast" does not exist', "later, now"),
        "unprovisioned": ("disks.example.com",),
        "prebound": ('"absent"',),
    }
    assert not any(place(plane, where, using(name, name=name)) for name in expected)
    only_pods = tenant(plane, where, {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]})
    for kubeconfig in (None, tenant(plane, where), only_pods):
        reasons = {each["name"]: each for each in ask(plane, where, kubeconfig=kubeconfig)["reasons"]}
        for name, words in expected.items():
            assert_says(reasons[name], "volume", f'"{name}"', *(() if kubeconfig else words))


def test_a_claim_that_is_lost_or_being_deleted(plane, where):
    plane.api.call("DELETE", add_bound_claim(plane, where, "going"))
    add_bound_claim(plane, where, "lost", phase="Lost")
    assert not place(plane, where, using("going", "lost"))
    going, gone = ask(plane, where, "pod/p")["reasons"]
    assert_says(going, "volume", "being deleted")
    assert_says(gone, "volume", "Lost")


def test_ephemeral_volumes_and_a_claim_that_waits_for_its_pod(plane, where):
    def scratch(name, of_class):
        template = {"volumeClaimTemplate": {"spec": claim_spec(storageClassName=of_class)}}
        return pod({GPU: 1}, name=name, nodeSelector={ZONE: "b"}, volumes=[{"name": "tmp", "ephemeral": template}])

    add_claim(plane, where, "taken-tmp", storageClassName="later")
    for each in (scratch("taken", "later"), scratch("wrong", "fast"), scratch("fine", "later")):
        must_create(plane, each, where)
    claims = f"/api/v1/namespaces/{where}/persistentvolumeclaims"
    eventually(lambda: len(plane.api.get(claims)["items"]) == 3)
    taken, wrong = (each for each in ask(plane, where)["reasons"] if each["reason"] == "volume")
    assert_says(taken, "volume", '"taken-tmp"', "not made for this pod")
    assert_says(wrong, "volume", '"wrong-tmp"', '"fast"')


@pytest.mark.parametrize(
    ("volume", "reachable"),
    [
        ({"term": in_zone("a")}, False),
        ({"labels": {ZONE: "a"}}, False),
        ({"labels": {OLD_ZONE: "a__d"}}, False),
        ({"term": in_zone("a", "b")}, True),
        ({"labels": {ZONE: "a__b"}}, True),
        ({"term": in_zone("b") | {"matchFields": [need("metadata.name", "In", "cpu-a")]}}, True),
    ],
)
def test_we_agree_with_the_scheduler_on_which_nodes_reach_a_volume(plane, where, volume, reachable):
    add_bound_claim(plane, where, **volume)
    # A gate would do, but old versions have none: no scheduler has this name, so the pod waits whatever its volume.
    must_create(plane, using("data", name="asked", schedulerName="none"), where)
    assert bool(place_once_volumes_are_seen(plane, where, using("data"))) == reachable
    assert ("volume" in causes(ask(plane, where, "pod/asked"))) != reachable


def test_a_volume_in_a_zone_without_gpus_and_what_a_tenant_is_told(plane, where):
    add_bound_claim(plane, where, term=in_zone("a"))
    assert not place_once_volumes_are_seen(plane, where, using("data"))
    assert not place_once_volumes_are_seen(plane, where, using("data", name="in-b", nodeSelector={ZONE: "b"}))
    assert_says(only_reason(plane, where, "pod/p"), "volume", f"{ZONE}=a", f"{ZONE} In [b, c]")
    # Without the nodes, "Insufficient nvidia.com/gpu" could mean that the volume's zone is only full.
    own = tenant(plane, where)
    unsure = ask(plane, where, "pod/p", kubeconfig=own)
    assert (causes(unsure), unsure["exit"]) == ([], 1)
    assert "Insufficient" in unsure["workloads"][0]["reported"][0]
    assert "persistentvolumes" in unsure["unreadable"]
    if MINOR > 25:  # there the scheduler's message does not show the cause
        assert_says(only_reason(plane, where, "pod/in-b", kubeconfig=own), "volume", '"data"', "the scheduler says")


def test_two_volumes_in_two_zones_and_a_zone_that_is_only_full(plane, where):
    for zone in "bc":
        add_bound_claim(plane, where, zone, term=in_zone(zone))
    assert not place_once_volumes_are_seen(plane, where, using("b", "c", name="both"))
    assert_says(only_reason(plane, where, "pod/both"), "volume", f"{ZONE}=b", f"{ZONE}=c")
    assert place_once_volumes_are_seen(plane, where, using("c", name="first")) == "gpu-c"
    assert not place_once_volumes_are_seen(plane, where, using("c", name="second"))
    assert causes(ask(plane, where, "pod/second")) == ["busy"]
    for name in ("second", "first"):
        plane.api.call("DELETE", f"/api/v1/namespaces/{where}/pods/{name}", gracePeriodSeconds=0)


def test_a_claim_for_one_pod_is_in_use_until_that_pod_ends(plane, where):
    add_bound_claim(plane, where, mode="ReadWriteOncePod", term=in_zone("b"))
    assert place_once_volumes_are_seen(plane, where, using("data", name="first"))
    assert not place_once_volumes_are_seen(plane, where, using("data"))
    reason = only_reason(plane, where, "pod/p", kubeconfig=tenant(plane, where))
    assert_says(reason, "volume", "ReadWriteOncePod", '"first"')
    write_status(plane, where, "first", phase="Succeeded")
    assert "volume" not in causes(ask(plane, where, "pod/p"))


def write_status(plane, where, name, **status):
    path = f"/api/v1/namespaces/{where}/pods/{name}"
    stored = plane.api.get(path)
    plane.api.call("PUT", f"{path}/status", stored | {"status": stored["status"] | status})


def run_of(code, reason="Error", seconds=3, **fields):
    end = datetime.now(UTC)
    times = {"startedAt": end - timedelta(seconds=seconds), "finishedAt": end}
    return {"terminated": {"exitCode": code, "reason": reason, **fields} | {k: f"{v:%FT%TZ}" for k, v in times.items()}}


def state(now, before=None, *, name="train", ready=False, phase="Running", of="containerStatuses"):
    status = {"name": name, "image": "i", "imageID": "", "ready": ready, "state": now, "lastState": before or {}}
    conditions = [{"type": "Ready", "status": str(ready)}]
    return {"phase": phase, "conditions": conditions, of: [status | {"restartCount": 4 if before else 0}]}


def waiting(reason, message=""):
    return {"waiting": {"reason": reason, "message": message}}


def looping(*run, name="train", of="containerStatuses", **fields):
    return state(waiting("CrashLoopBackOff"), run_of(*run, **fields), name=name, of=of)


def rejected(reason, message):
    return {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {message}"}


def server(gpus, size, **fields):
    command = ["vllm", "serve", "example/chat", f"--tensor-parallel-size={size}"]
    shm = {"volumes": [{"name": "shm", "emptyDir": {"medium": "Memory"}}]}
    main = {"command": command, "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}], **fields}
    return pod({GPU: gpus}, main=main, more=[container(name="proxy")], initContainers=[container(name="fetch")], **shm)


READY = state({"running": {}}, run_of(1), ready=True)
EXITED = state(run_of(3), phase="Failed")
PROBED = server(1, 1, livenessProbe={"httpGet": {"path": "/health", "port": 8000}})
CUDA_13 = pod({GPU: 1}, main={"image": "pytorch/pytorch:2.9.1-cuda13.0-cudnn9-runtime"})
SHARES = pod({"nvidia.com/gpu.shared": 2})
TOO_MANY = "Allocate failed due to invalid request: maximum request size for shared resources is 1; found 2"
SHM_FULL = "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm)"
# By name: the pod, its status, the rule to blame, and words that must be said.
FAILURES = {
    "short": (server(1, 4), looping(1), "launcher-gpu-count", "code 1", "CrashLoopBackOff", "ask for 4"),
    "between-restarts": (server(1, 4), state(run_of(1), run_of(1)), "launcher-gpu-count", "4 restarts"),
    "idle": (server(4, 1), looping(1), None, "idle -c train --previous`"),
    "other-container": (server(1, 4), looping(1, name="proxy"), None, '"proxy"'),
    "init": (server(1, 4), looping(1, name="fetch", of="initContainerStatuses"), None, 'init container "fetch"'),
    "pull": (server(1, 4), state(waiting("ImagePullBackOff"), phase="Pending"), None, 'image "trainer"'),
    "memory": (server(1, 4), looping(137, "OOMKilled"), None, "out of memory"),
    "shm": (pod({GPU: 4}), looping(1, message=SHM_FULL), "shared-memory", "/dev/shm"),
    "no-evidence-of-shm": (pod({GPU: 4}), looping(1), None),
    "secret": (pod({GPU: 4}), state(waiting("CreateContainerConfigError", 'secret "s" not found')), None, '"s"'),
    "no-program": (pod({GPU: 4}), looping(128, "StartError", message="not found in $PATH"), None, "$PATH"),
    "probe": (PROBED, looping(137, seconds=60), "probe-kills-loading", "startupProbe"),
    "probe-and-code-1": (PROBED, looping(1, seconds=31), "probe-kills-loading"),
    "before-the-probe": (PROBED, looping(1, seconds=3), None),
    "shares": (SHARES, rejected("UnexpectedAdmissionError", TOO_MANY), "shared-gpu-count", "ask for 1"),
    "unhealthy": (SHARES, rejected("UnexpectedAdmissionError", "no healthy devices"), None, "device plugin"),
    "full": (pod({GPU: 4}), rejected(f"OutOf{GPU}", "Node didn't have enough resource"), None, "rejected", "gpu-b"),
    "evicted": (pod({GPU: 4}), EXITED | {"reason": "Evicted", "message": "low on memory"}, None, "low on memory"),
    "on-v100": (CUDA_13, looping(1), "image-mismatch", "compute capability"),
    "on-a100": (CUDA_13, looping(1), None),
}


def bound(obj, name, on="gpu-b"):
    return obj | {"metadata": {"name": name}, "spec": obj["spec"] | {"nodeName": on}}


def test_a_rule_is_blamed_only_for_a_failure_that_it_can_cause(plane, where):
    for name, (obj, status, *_) in {**FAILURES, "recovered": (server(1, 4), READY)}.items():
        must_create(plane, bound(obj, name, "gpu-c" if name == "on-v100" else "gpu-b"), where)
        write_status(plane, where, name, **status)
    reasons = ask(plane, where)["reasons"]
    assert sorted(each["name"] for each in reasons) == sorted(FAILURES)
    for reason in reasons:
        _, _, rule, *words = FAILURES[reason["name"]]
        assert reason.get("rule") == rule, reason
        assert_says(reason, "failed", *words)


def live_pods(plane, where, number):
    def found():
        pods = plane.api.get(f"/api/v1/namespaces/{where}/pods")["items"]
        live = [each for each in pods if each["status"]["phase"] == "Pending" and each["spec"].get("nodeName")]
        return len(live) == number and [each["metadata"]["name"] for each in live]

    return eventually(found)


def test_pods_that_fail_alike_give_one_reason_until_healthy_ones_replace_them(plane, where):
    must_create(plane, workload(pod({GPU: 1}, nodeSelector={ZONE: "b"}), replicas=3), where)
    for name in live_pods(plane, where, 3):
        write_status(plane, where, name, **rejected("TopologyAffinityError", "Resources cannot be allocated"))
    replacements = live_pods(plane, where, 3)
    assert_says(only_reason(plane, where, "deploy/p"), "failed", "and 2 more", "TopologyAffinityError", "NUMA")
    for name in replacements:
        write_status(plane, where, name, **READY)
    eventually(lambda: ask(plane, where, "deploy/p")["exit"] == 0)


def test_a_job_that_failed_by_itself_is_told_only_when_it_is_named(plane, where):
    must_create(plane, workload(pod({GPU: 1}, nodeSelector={ZONE: "b"}), "Job", backoffLimit=0), where)
    (name,) = live_pods(plane, where, 1)
    write_status(plane, where, name, **EXITED)
    eventually(lambda: plane.api.get(f"/apis/batch/v1/namespaces/{where}/jobs/p")["status"].get("conditions"))
    assert_says(only_reason(plane, where, "job/p"), "failed", "BackoffLimitExceeded", "code 3", f"{name} -c train`")
    assert ask(plane, where)["exit"] == 0
    plane.api.call("DELETE", f"/api/v1/namespaces/{where}/pods/{name}")
    eventually(lambda: "no failed pod is left" in first_reason(plane, where, "job/p")["remedy"])


@pytest.mark.skipif(MINOR == 25, reason="its controller does not complete such a Job")
def test_a_job_that_succeeded_after_a_failure_has_nothing_wrong(plane, where):
    short = server(1, 4)
    short["spec"]["nodeSelector"] = {ZONE: "b"}
    must_create(plane, workload(short, "Job", parallelism=2), where)
    first, second = live_pods(plane, where, 2)
    write_status(plane, where, first, **EXITED)
    write_status(plane, where, second, phase="Succeeded")
    eventually(lambda: plane.api.get(f"/apis/batch/v1/namespaces/{where}/jobs/p")["status"].get("completionTime"))
    assert [ask(plane, where, *words)["exit"] for words in ((), ("job/p",))] == [0, 0]


def test_only_the_latest_run_of_a_cron_job_counts(plane, where):
    short = server(1, 4)
    short["spec"]["nodeSelector"] = {ZONE: "b"}
    owner = must_create(plane, workload(short, "CronJob"), where)
    reference = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "p", "uid": owner["metadata"]["uid"]}

    def start_run(name):
        metadata = {"name": name, "ownerReferences": [reference | {"controller": True}]}
        must_create(plane, workload(short, "Job", backoffLimit=0) | {"metadata": metadata}, where)
        return live_pods(plane, where, 1)[0]

    write_status(plane, where, start_run("p-1"), **EXITED)
    eventually(lambda: plane.api.get(f"/apis/batch/v1/namespaces/{where}/jobs/p-1")["status"].get("conditions"))
    assert only_reason(plane, where)["rule"] == "launcher-gpu-count"
    write_status(plane, where, start_run("p-2"), **READY)
    assert causes(ask(plane, where, "cronjob/p")) == []


@pytest.mark.skipif(not HAS_DRA, reason="this version has no stable DRA")
def test_dra_devices_that_others_hold_and_claims_that_are_missing(plane, where):
    def claiming(name, template, **spec):
        references = [{"name": "gpus", "resourceClaimTemplateName": template}]
        return pod(name=name, main={"resources": {"claims": [{"name": "gpus"}]}}, resourceClaims=references, **spec)

    slices = [resource_slice(name, "gpu", "gpu", "gpu", "mig") for name in ("dra-1", "dra-2")]
    for each, plural in ((device_class(), "deviceclasses"), *((each, "resourceslices") for each in slices)):
        plane.api.call("POST", f"/apis/resource.k8s.io/v1/{plural}", each)
    picky = {"count": 2, "selectors": [{"cel": {"expression": "device.driver != ''"}}]}
    for name, request in {"two": {"count": 2}, "three": {"count": 3}, "picky": picky}.items():
        must_create(plane, claim(request, kind="ResourceClaimTemplate", name=name), where)
    for name in ("first", "second"):
        must_create(plane, claiming(name, "two"), where)
        eventually(lambda name=name: scheduled_to(plane, name, where))
    limit = pod({GPU: 2}, name="limit", nodeSelector={ZONE: "d"})
    assert not any(place(plane, where, each) for each in (limit, *(claiming(n, n) for n in ("two", "three", "picky"))))
    must_create(plane, claiming("typo", "thre"), where)
    must_create(plane, pod(name="absent", resourceClaims=[{"name": "gpus", "resourceClaimName": "c"}]), where)

    reasons = {each["name"]: each for each in ask(plane, where)["reasons"]}
    assert "picky" not in reasons
    assert_says(reasons["typo"], "volume", 'ResourceClaimTemplate "thre"', '"three"')
    assert_says(reasons["absent"], "volume", 'ResourceClaim "c"')
    assert_says(reasons["three"], "busy", "4 of the 6", f"Pod {where}/first (2")
    for name in ("two", "limit"):
        assert_says(reasons[name], "fragmented", "2 are free, but at most 1")
    assert causes(ask(plane, where, "pod/two", kubeconfig=tenant(plane, where))) == []

    (blocker,) = reasons["three"]["blockers"]
    for name in ("two", "limit", "picky"):
        plane.api.call("DELETE", f"/api/v1/namespaces/{where}/pods/{name}", gracePeriodSeconds=0)
    let_scheduler_catch_up(plane)  # or it may give the devices to a pod that is gone
    plane.api.call("DELETE", f"/api/v1/namespaces/{where}/pods/{blocker.partition('/')[2]}", gracePeriodSeconds=0)
    eventually(lambda: scheduled_to(plane, "three", where))


def test_a_pod_with_a_node_that_cannot_mount_a_volume(plane, where):
    stored = must_create(plane, pod({GPU: 1}, nodeName="gpu-b"), where)

    def kubelet_says(reason, message, seconds_ago):
        about = {"kind": "Pod", **{key: stored["metadata"][key] for key in ("name", "namespace", "uid")}}
        when = f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"
        event = {"metadata": {"generateName": "p."}, "involvedObject": about, "lastTimestamp": when}
        plane.api.call("POST", f"/api/v1/namespaces/{where}/events", event | {"reason": reason, "message": message})

    assert ask(plane, where, "p")["exit"] == 0
    kubelet_says("FailedMount", 'MountVolume.SetUp failed for volume "token" : secret "hub" not found', 30)
    (reason,) = ask(plane, where)["reasons"]
    assert reason["reason"] == "volume"
    assert 'secret "hub" not found' in reason["message"]
    kubelet_says("Pulling", 'Pulling image "trainer"', 5)
    assert ask(plane, where, "p")["exit"] == 0

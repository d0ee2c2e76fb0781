"""The API server's own LimitRanger and ResourceQuota are the oracle for the two rules about quotas."""

import random
from collections import Counter

import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, Facts
from gpuwarden.cluster.facts.table import LIMIT_RANGES
from gpuwarden.install.sandbox.session import control_plane
from tests.cases.quotas import DEVICES, GPUS, limit_range, of_priority, quota
from tests.live import KUBERNETES, MINOR, create, dry_run, eventually, namespace
from tests.support import GPU, claim, compiled, container, findings_of, judge, only, pod

NAMESPACES, PODS_IN_EACH = 80, 10
OVERHEAD = {"cpu": "750m", "memory": "1Gi"}
HARD = {
    **dict.fromkeys(("cpu", "requests.cpu", "limits.cpu"), (3, 6, 16)),
    **dict.fromkeys(("memory", "requests.memory", "limits.memory"), ("4Gi", "8Gi", "32Gi")),
    **dict.fromkeys(("pods", "count/pods", GPU, f"limits.{GPU}"), (0, 1, 1, 9, 9)),
}
SCOPES = [
    *({"scopes": [name]} for name in ("Terminating", "NotTerminating", "NotBestEffort", "CrossNamespacePodAffinity")),
    {"scopes": ["BestEffort"]},
    {"scopes": ["NotTerminating"], "scopeSelector": of_priority("In", "high")},
    *({"scopeSelector": of_priority(*each)} for each in (("In", "low"), ("NotIn", "low"), ("Exists",))),
    {"scopeSelector": of_priority("DoesNotExist")},
]
CONTAINER_LIMITS = [
    {"default": {"cpu": 1, "memory": "1Gi"}},
    {"default": {"cpu": 2, "memory": "2Gi"}, "defaultRequest": {"cpu": "250m"}},
    {"max": {"cpu": 2, "memory": "4Gi"}},
    {"max": {GPU: 2}},
    {"max": {GPU: 2}, "default": {GPU: 0}},
    {"min": {"cpu": 1}},
    {"min": {GPU: 1}},
    {"maxLimitRequestRatio": {"cpu": 2}, "default": {"cpu": 2}},
]
POD_LIMITS = [
    {"max": {"cpu": 4}},
    {"max": {GPU: 3}},
    {"min": {"memory": "2Gi"}},
    {"maxLimitRequestRatio": {"cpu": 1.5}},
]
REASONS = ("exceeded quota", "must specify", "maximum", "minimum", "ratio", "is invalid")


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES, controllers=()) as started:
        for name in ("low", "high"):
            body = {"metadata": {"name": name}, "value": 1}
            started.api.call("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", body)
        body = {"metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": OVERHEAD}}
        started.api.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", body)
        yield started


def install(plane, objects):
    """A quota is enforced once it has a status, which is its controller's part."""
    for obj in objects:
        where = obj["metadata"]["namespace"]
        stored, told = create(plane, obj, where)
        assert stored, told
        if hard := obj["spec"].get("hard"):
            stored["status"] = {"hard": hard, "used": dict.fromkeys(hard, 0)}
            path = f"/api/v1/namespaces/{where}/resourcequotas/{obj['metadata']['name']}/status"
            plane.api.call("PUT", path, stored)


def enforce(plane, name, objects):
    """The API server's caches follow each kind in order, so they hold `objects` once they hold a later change."""
    where = namespace(plane, f"after-{name}")
    install(plane, [quota({"pods": 9}, "a", where), limit_range({}, name="a", namespace=where), *objects])
    install(plane, [quota({"pods": 0}, "b", where), limit_range({"max": {"cpu": 1}}, name="b", namespace=where)])
    eventually(lambda: "exceeded quota" in dry_run(plane, pod(), where)[1])
    eventually(lambda: "maximum cpu" in dry_run(plane, pod({"cpu": 2}), where)[1])


def random_bounds(rng, where):
    for at in range(rng.choice((0, 1, 1, 2))):
        scope = rng.choice(SCOPES) if rng.random() < 0.6 else {}
        keys = ["pods"] if scope.get("scopes") == ["BestEffort"] else rng.sample(sorted(HARD), rng.randint(0, 2))
        hard = {GPUS: rng.choice((1, 2, 4, 8)), **{key: rng.choice(HARD[key]) for key in keys}}
        yield quota(hard, f"q{at}", where, **scope)
    if rng.random() < 0.55:
        yield limit_range(rng.choice(CONTAINER_LIMITS), name="containers", namespace=where)
    if rng.random() < 0.25:
        yield limit_range({"type": "Pod", **rng.choice(POD_LIMITS)}, name="pods", namespace=where)


def random_container(rng, name, gpus, **fields):
    limits, requests = {GPU: gpus} if gpus else {}, {}
    for resource, unit in (("cpu", ""), ("memory", "Gi")) if rng.random() < 0.75 else ():
        request, limit = sorted(rng.choices((0.5, 1, 1, 2, 3), k=2))
        requests |= {resource: f"{request}{unit}"} if rng.random() < 0.7 else {}
        limits |= {resource: f"{limit}{unit}"} if rng.random() < 0.8 else {}
    return container(limits, requests, name, **fields)


def random_pod(rng):
    def some(prefix, **fields):
        count = rng.choice((0, 0, 0, 1))
        return [random_container(rng, f"{prefix}{at}", rng.choice((0, 0, 1, 2)), **fields) for at in range(count)]

    steps = [*some("init"), *(some("side", restartPolicy="Always") if MINOR >= 29 else ())]
    rng.shuffle(steps)
    spec = {"containers": [random_container(rng, "main", rng.choice((1, 1, 2, 4))), *some("more")]}
    # The API server has no default class, which a written priority of 0 tells us.
    spec |= rng.choice(({"priority": 0}, {"priorityClassName": "low"}, {"priorityClassName": "high"}))
    term = {"topologyKey": "zone", **rng.choice(({}, {"namespaces": ["a"]}, {"namespaceSelector": {}}))}
    options = [
        (1, {"initContainers": steps}),
        (0.4, {"activeDeadlineSeconds": 60}),
        (0.2, {"runtimeClassName": "vm", "overhead": OVERHEAD}),
        (0.4, {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        (0.15 if MINOR >= 34 else 0, {"resources": {rng.choice(("limits", "requests")): {"cpu": 12}}}),
    ]
    for chance, fields in options:
        spec |= fields if rng.random() < chance else {}
    return {**pod(), "spec": spec}


def test_we_warn_of_exactly_the_pods_that_an_empty_namespace_refuses(plane):
    rng, policy = random.Random(1), compiled(rules=only("quota-exceeded"))
    names = [namespace(plane, f"seeded-{at}") for at in range(NAMESPACES)]
    objects = [obj for where in names for obj in random_bounds(rng, where)]
    enforce(plane, "seeded", objects)
    cluster = NO_CLUSTER.with_facts(LIMIT_RANGES, Facts(listed=True)).with_objects(objects, listed=True)
    outcomes = Counter()
    for where in names:
        for _ in range(PODS_IN_EACH):
            obj = random_pod(rng)
            stored, told = dry_run(plane, obj, where)
            ours = [each.message for each in findings_of(judge(obj, policy, where, cluster), "quota-exceeded")]
            # 1.25 adds up a pod's containers in another way, as docs/kubernetes.md says.
            may_differ = MINOR == 25 and "per pod" in " ".join([told, *ours]).lower()
            assert may_differ or len(ours) == (0 if stored else 1), (where, obj, told, ours)
            outcomes["admitted" if stored else next(each for each in REASONS if each in told)] += 1
    print(dict(outcomes))
    assert all(outcomes[each] >= 5 for each in REASONS), outcomes
    assert outcomes["admitted"] >= 200, outcomes


@pytest.mark.skipif(MINOR < 34, reason="claims are v1 from Kubernetes 1.34")
def test_we_charge_claims_as_the_api_server_does(plane):
    where = namespace(plane, "claims")
    objects = [quota({DEVICES: 4}, "a", where), quota({DEVICES: 0}, "b", where, scopes=["NotTerminating"])]
    enforce(plane, "claims", objects)
    cluster = NO_CLUSTER.with_objects(objects, listed=True)
    two, four, five = ({"count": count} for count in (2, 4, 5))
    admitted = []
    for requests in (
        [four],
        [five],
        [two, two],
        [two, two, {}],
        [[two, four]],
        [[two, five]],
        [{"allocationMode": "All"}],
    ):
        stored, told = dry_run(plane, claim(*requests), where)
        ours = findings_of(judge(claim(*requests), namespace=where, cluster=cluster), "quota-exceeded")
        assert bool(ours) == ("exceeded quota" in told) != bool(stored), (requests, told)
        admitted.append(bool(stored))
    assert admitted == [True, False, True, False, True, False, False]


def test_each_mistake_is_real_and_its_remedy_works(plane):
    def treatment(where):
        """The GPUs of a pod that names none, and whether one that asks for 8 is admitted."""
        plain, _ = dry_run(plane, pod(), where)
        gpus = plain and plain["spec"]["containers"][0]["resources"].get("limits", {}).get(GPU, "0")
        return gpus, bool(dry_run(plane, pod({GPU: 8}), where)[0])

    works = ("0", False)
    pod_max = {"type": "Pod", "max": {GPU: 4}}
    trials = [
        *((quota({key: 4}), ("0", True)) for key in (GPU, f"limits.{GPU}", f"request.{GPU}", f"{GPUS}s")),
        (quota({GPUS: 4}), works),
        (limit_range({"max": {GPU: 4}}), ("4", False)),
        (limit_range({"max": {GPU: 4}, "default": {GPU: 0}, "defaultRequest": {GPU: 0}}), works),
        (limit_range(pod_max), (None, False)),
        (limit_range(pod_max, {"default": {GPU: 0}}), works),
    ]
    for at, (obj, _) in enumerate(trials):
        obj["metadata"]["namespace"] = namespace(plane, f"mistake-{at}")
    enforce(plane, "mistakes", [obj for obj, _ in trials])
    for obj, expected in trials:
        assert treatment(obj["metadata"]["namespace"]) == expected, obj
        assert bool(findings_of(judge(obj), "quota-mistake")) == (expected != works), obj

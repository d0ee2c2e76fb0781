import copy
import json
from datetime import date

import pytest

from gpuwarden.admission.policy_configmap import configmap_errors
from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.documents.source import Source
from gpuwarden.engine import Request, evaluate
from gpuwarden.engine.oversized import TooLargeError, check_patch
from gpuwarden.kube.edits import Step
from gpuwarden.kube.well_known import POLICY_LABEL
from gpuwarden.policy.loading import compile_policy

GPU = {"name": "c", "image": "x", "resources": {"limits": {"nvidia.com/gpu": "1"}}}
PLAIN = {"name": "c", "image": "x"}


def policy_text(spec):
    return json.dumps({"apiVersion": "gpuwarden.io/v1", "kind": "GPUPolicy", "metadata": {"name": "p"}, "spec": spec})


def judge(obj, old=None, **spec):
    policy = compile_policy([Source.decode("p.json", policy_text(spec).encode())])
    return evaluate(obj, Request("team", date(2030, 1, 1), old=old), policy)


def deployment(**spec):
    template = {"spec": {"containers": [GPU], **spec}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "d"},
        "spec": {"replicas": 3, "template": template},
    }


def affinity(count):
    terms = [{"matchExpressions": [{"key": "k", "operator": "Exists"}]}] * count
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def custom(spec):
    return {"apiVersion": "example.com/v1", "kind": "Fleet", "spec": spec}


OVERSIZED = {
    "3,100 containers": deployment(containers=[GPU] * 4001),
    "500 node affinity terms": deployment(affinity=affinity(501)),
    "5,000 node selector": deployment(affinity=affinity(100), nodeSelector={f"k{n}": "v" for n in range(100)}),
    "2,000 tolerations": deployment(tolerations=[{}] * 2001),
    "1,000 references": deployment(resourceClaims=[{}] * 1001),
    "50,000 values": deployment(volumes=[{"name": "v"}] * 30_000),
    "200 different": deployment(containers=[{"resources": {"limits": {f"a.b/c{n}": 1 for n in range(201)}}}]),
    "250 pod templates": custom([{"containers": [GPU]}] * 251),
    "1,024 characters in a host": deployment(volumes=[{"hostPath": {"path": "/a" * 600}}]),
    "1,024 characters in a node": deployment(nodeSelector={"k": "v" * 1024}),
    "4,096 bytes": deployment() | {"metadata": {"generateName": "n" * 5000}},
    "50,000": custom([*[[1]] * 50_001, {"containers": [GPU]}]),
    "512 characters": custom({"k" * 600: {"containers": [GPU]}}),
}


@pytest.mark.parametrize("limit", OVERSIZED)
def test_past_a_limit_the_object_is_refused_and_the_limit_named(limit):
    verdict = judge(OVERSIZED[limit])
    [finding] = verdict.findings
    assert (finding.rule, finding.action, verdict.patch) == ("size-limit", "deny", [])
    assert f"limit of {limit}" in finding.problem


def test_at_the_limit_it_is_judged():
    assert "size-limit" not in {each.rule for each in judge(deployment(affinity=affinity(500))).findings}


def test_a_trial_refuses_nothing():
    [finding] = judge(OVERSIZED["2,000 tolerations"], enforcement="warn").findings
    assert (finding.action, finding.would) == ("warn", "deny")


def test_an_object_without_gpus_is_refused_only_where_every_pod_is_confined():
    obj = deployment(containers=[PLAIN] * 4001)
    assert [each.action for each in judge(obj).findings] == ["audit"]
    assert not judge(obj, rules={"gpu-bypass": "deny"}).allowed
    assert judge(custom(list(range(60_000)))).findings == []


@pytest.mark.parametrize(
    ("change", "allowed"),
    [
        ({"replicas": 0}, True),
        ({"paused": True}, True),
        ({"replicas": 4}, False),
        (OVERSIZED["3,100 containers"]["spec"], False),
    ],
)
def test_an_old_oversized_object_can_only_wind_down(change, allowed):
    old = OVERSIZED["2,000 tolerations"]
    new = copy.deepcopy(old)
    new["spec"] |= change
    assert judge(new, old).allowed is allowed


def test_a_patch_is_bounded_by_the_object():
    steps = [Step("add", ("a",), "x" * 1000)] * 100
    check_patch({"a": "x" * 50_000}, steps)
    with pytest.raises(TooLargeError, match="bytes of fixes"):
        check_patch({}, steps)


def test_long_resource_names_are_not_cached():
    families = ResourceFamilies()
    families.find("x" * 1000)
    assert families._find_cached.cache_info().currsize == 0


def test_the_review_of_a_policy_stops_at_a_hundred_errors():
    data = {"p.json": policy_text({"rules": {f"r{n}": "deny" for n in range(10_000)}})}
    errors = configmap_errors({"metadata": {"labels": {POLICY_LABEL: "true"}}, "data": data})
    assert "and at least 80 more" in errors

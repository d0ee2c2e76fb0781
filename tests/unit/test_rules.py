import copy
import json
import re

import jsonpointer
import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.documents.reader import read_documents, read_value
from gpuwarden.documents.source import Source
from gpuwarden.engine import Request, evaluate
from gpuwarden.rules import RULES
from tests.cases import CASES, IDS, OLD_AFFINITY, OLD_ANNOTATION, OLD_LABEL, mounting
from tests.support import (
    GPU,
    LEGACY,
    REQUIRED,
    SHARE,
    TODAY,
    V,
    actions,
    affinity,
    compiled,
    container,
    findings_of,
    judge,
    need,
    pod,
    terms_of,
)


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_case(case):
    findings = findings_of(case.verdict(), case.rule)
    assert {each.action for each in findings} == ({case.action} if case.action else set())
    for fragment in case.says:
        assert fragment in " ".join(each.message for each in findings)
    for finding in findings:
        assert finding.problem
        assert finding.remedy
        assert not re.search(r"\bNone\b", finding.message)
        jsonpointer.resolve_pointer(case.obj, finding.path)


FAILING_PODS = {name: case for name, case in zip(IDS, CASES, strict=True) if case.action and case.obj["kind"] == "Pod"}


@pytest.mark.parametrize("case", FAILING_PODS.values(), ids=FAILING_PODS)
def test_a_finding_about_a_container_yields_to_an_exemption_of_its_image(case):
    obj = copy.deepcopy(case.obj)
    obj["spec"].setdefault("initContainers", []).append(container(name="not-exempt", image="other"))
    exemption = {"rules": [case.rule], "reason": "r", "images": ["trainer"]}
    left = findings_of(case._replace(obj=obj).verdict(exemptions=[exemption]), case.rule)
    assert [each.message for each in left if re.match(r'(init )?container "(?!not-exempt)', each.problem)] == []


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_every_rule_has_a_passing_and_a_failing_case(rule):
    switched_on = [case for case in CASES if case.rule == rule.id and (case.options or rule.default) != "off"]
    assert any(case.action for case in switched_on), "add a failing case to tests/cases/"
    assert any(not case.action for case in switched_on), "add a passing case to tests/cases/, with the rule on"


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_documented_examples(rule):
    example = rule.example
    options = read_value(example.options)
    if rule.default == "off":
        options["mode"] = rule.mode_when_on
    policy = compiled(rules={rule.id: options}, pools=[read_value(example.pools)] if example.pools else ())
    objects = [each.value for each in read_documents(Source("cluster", example.cluster))]
    cluster = NO_CLUSTER.with_objects(objects, listed=True)

    def found(text):
        (document,) = read_documents(Source("example", text))
        return evaluate(document.value, Request("default", TODAY, duplicate_keys=document.shadowed), policy, cluster)

    assert rule.id in actions(found(example.bad))
    assert rule.id not in actions(found(example.good))
    assert found(example.good).allowed
    assert len(rule.documentation) > 40


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("$N", "placeholder"),
        ("{{ gpus }}", "placeholder"),
        ("two", "not a quantity"),
        (True, "not a quantity"),
        ([1], "a list"),
        ("", "not a quantity"),
        ("1e999999999", "limit of 100"),
        ("9" * 100_000, "limit of 64"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_values_that_the_api_server_cannot_decode(value, reason):
    (finding,) = findings_of(judge(pod({GPU: value})), "invalid-quantity", "fractional-gpu")
    assert (finding.rule, finding.action) == ("invalid-quantity", "deny")
    assert reason in finding.message
    assert len(finding.message) < 300


def test_a_legacy_pod_is_migrated_whole():
    old = mounting("/usr/lib/nvidia-375", {LEGACY: 2})
    old["metadata"]["annotations"] = OLD_AFFINITY
    old["spec"]["containers"][0]["resources"]["requests"] = {LEGACY: "2"}
    k80_or_p100 = need("accelerator", "In", "nvidia-tesla-k80", "nvidia-tesla-p100")
    assert judge(old).object == pod({GPU: 2}, {GPU: "2"}, affinity=affinity([k80_or_p100]))


def test_the_legacy_name_goes_when_the_new_one_is_there_already():
    assert judge(pod({LEGACY: 1, GPU: "1000m"})).object == pod({GPU: "1000m"})


def test_the_old_annotations_preference_is_translated():
    def preferring(expression):
        term = {"weight": 5, "preference": {"matchExpressions": [expression]}}
        return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}

    old = pod({LEGACY: 1}, annotations={OLD_ANNOTATION: json.dumps(preferring(need(OLD_LABEL, "In", "Tesla K80")))})
    assert judge(old).object == pod({GPU: 1}, affinity=preferring(need("accelerator", "In", "nvidia-tesla-k80")))


def test_a_driver_volume_stays_while_another_container_mounts_it():
    old = mounting("/usr/lib/nvidia-375", {LEGACY: 1})
    old["spec"]["containers"].append(container(name="b", volumeMounts=[{"name": "v", "mountPath": "/v"}]))
    spec = judge(old).object["spec"]
    assert "volumeMounts" not in spec["containers"][0]
    assert spec["volumes"] == old["spec"]["volumes"]


def test_an_exempt_container_keeps_its_driver_mount_and_the_volume():
    old = mounting("/usr/lib/nvidia-375", {LEGACY: 1})
    mounts = [{"name": "v", "mountPath": "/v"}]
    old["spec"]["containers"].append(container({LEGACY: 1}, name="b", image="vendor", volumeMounts=mounts))
    exemption = {"rules": ["driver-host-mount"], "reason": "r", "images": ["vendor"]}
    spec = judge(old, exemptions=[exemption]).object["spec"]
    assert [each.get("volumeMounts") for each in spec["containers"]] == [None, mounts]
    assert spec["volumes"] == old["spec"]["volumes"]


def test_driver_mounts_stay_when_the_legacy_name_does():
    old = mounting("/usr/lib/nvidia-375", {LEGACY: 1})
    assert judge(old, rules={"legacy-resource": "warn"}).object == old


def test_the_old_label_is_translated_inside_the_pods_own_terms():
    old = pod({LEGACY: 1}, affinity=affinity([need("zone", "In", "a"), need(OLD_LABEL, "NotIn", "Tesla-K80")]))
    assert terms_of(judge(old).object) == [[need("zone", "In", "a"), need("accelerator", "NotIn", "nvidia-tesla-k80")]]


def test_the_old_annotations_pod_affinity_is_carried_over():
    apart = {"podAntiAffinity": {REQUIRED: [{"topologyKey": "zone", "labelSelector": {}}]}}
    assert judge(pod({LEGACY: 1}, annotations={OLD_ANNOTATION: json.dumps(apart)})).object == pod(
        {GPU: 1}, affinity=apart
    )


def test_the_annotation_wins_over_the_label():
    both = pod(
        {GPU: 1}, labels={"accelerator": "t4"}, annotations={"gpuwarden.io/accelerator": "nvidia-tesla-k80, nvidia-l4"}
    )
    assert terms_of(judge(both).object) == [[need("accelerator", "In", "nvidia-tesla-k80", "nvidia-l4")]]


def test_mgpu_affinity_follows_the_compute_policy():
    burst = pod(SHARE, annotations={V + "mgpu-compute-policy": "native-burst-share"})
    expected = [
        need("vke.node.gpu.schedule", "In", "mgpu"),
        need(V + "mgpu-compute-policy", "In", "native-burst-share"),
    ]
    assert terms_of(judge(burst).object) == [expected]


def test_a_default_model_that_a_team_may_not_use_is_not_forced_on_it():
    rules = {"accelerator-affinity": {"default": ["k80"]}, "accelerator-allowed": {"models": ["nvidia-tesla-t4"]}}
    assert terms_of(judge(pod({GPU: 1}), rules=rules).object) == [[need("accelerator", "In", "nvidia-tesla-t4")]]


def test_another_runtime_class_is_never_replaced():
    verdict = judge(pod({GPU: 1}, runtimeClassName="kata"), rules={"runtime-class": {"name": "nvidia"}})
    assert (actions(verdict, "runtime-class"), verdict.patch) == ({"runtime-class": "warn"}, [])

"""What the engine puts in a finding, and whose policy decides it."""

import jsonpatch
import pytest
from msgspec.structs import replace

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.documents.values import Shadowed
from gpuwarden.engine import Origin, Request, evaluate
from gpuwarden.kube.edits import Draft
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import Check, Pods, Workloads
from gpuwarden.rules.violation import Certainty, Violation
from tests.support import (
    GPU,
    LEGACY,
    TODAY,
    actions,
    claim,
    compiled,
    container,
    custom,
    findings_of,
    judge,
    only,
    pod,
    policy_file,
    workload,
)

LOST_GPU = [(("spec", "containers", 0, "resources"), {"limits": {GPU: 4}})]


@pytest.fixture
def policy_running(monkeypatch):
    """A policy in which `max-containers` runs the given check instead of its own."""

    def make(subject, check):
        rule = replace(RULES["max-containers"], checks=[Check(subject, check)])
        monkeypatch.setitem(RULES, rule.id, rule)
        return compiled(rules={rule.id: {"max": 1}})

    return make


def test_a_finding_carries_the_edits_of_its_own_fix():
    old = pod({LEGACY: 1})
    (finding,) = findings_of(judge(old, rules={"legacy-resource": "warn"}), "legacy-resource")
    draft = Draft(old)
    draft.apply(finding.edits)
    assert draft.object == pod({GPU: 1})


def test_a_crash_is_kept_and_becomes_a_warning(policy_running):
    policy = policy_running(Pods(), lambda *_: 1 / 0)
    verdict = evaluate(pod({GPU: 1}), Request("default", TODAY), policy)
    (finding,) = findings_of(verdict, "max-containers")
    assert [(rule, type(error)) for rule, error in verdict.crashes] == [("max-containers", ZeroDivisionError)]
    assert (finding.action, finding.path, "ZeroDivisionError" in finding.problem) == ("warn", "", True)


def test_a_workloads_finding_points_into_the_original_after_a_fix(policy_running):
    limits = ("spec", "template", "spec", "containers", 0, "resources", "limits")
    policy = policy_running(Workloads(), lambda *_: [Violation("p", "r", (*limits, GPU))])
    (finding,) = findings_of(judge(workload(pod({LEGACY: 1})), policy), "max-containers")
    assert finding.location == (*limits, LEGACY)


def test_each_fault_of_a_workload_is_told_once_at_its_greatest_excess(policy_running):
    faults = [Violation("p", "r", (), key=key, excess=excess) for key, excess in (("a", 1), ("a", 3), ("b", 2))]
    verdict = judge(workload(pod({GPU: 1})), policy_running(Workloads(), lambda *_: faults))
    assert [each.excess for each in findings_of(verdict, "max-containers")] == [3, 2]


def test_the_clusters_namespace_labels_win_over_the_requests():
    policy = compiled(match={"namespaceSelector": {"matchLabels": {"tier": "dev"}}}, rules={"max-gpus": {"perPod": 0}})

    def found(in_cluster, in_request):
        namespace = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": "ml", "labels": {"tier": in_cluster}},
        }
        cluster = NO_CLUSTER.with_objects([namespace] if in_cluster else [], listed=True)
        request = Request("ml", TODAY, namespace_labels={"tier": in_request})
        return actions(evaluate(pod({GPU: 1}), request, policy, cluster), "max-gpus")

    assert found("dev", "prod") == found(None, "dev") == {"max-gpus": "deny"}
    assert found("prod", "dev") == found(None, "prod") == {}


def test_a_patch_file_gets_a_rename_and_no_addition():
    patch = pod({LEGACY: 1}, labels={"accelerator": "t4"})
    policy = compiled(rules=only("legacy-resource", "accelerator-affinity"))
    verdict = evaluate(patch, Request("default", TODAY, origin=Origin.PATCH_FILE), policy)
    assert actions(verdict) == {"legacy-resource": "fix", "accelerator-affinity": "warn"}


def test_an_exemption_by_image_covers_that_container_alone():
    both = pod({GPU: 0.5}, more=[container({GPU: 0.5}, name="b", image="vendor")])
    verdict = judge(both, exemptions=[{"rules": ["fractional-gpu"], "reason": "r", "images": ["vendor"]}])
    assert [each.location[2] for each in findings_of(verdict, "fractional-gpu")] == [0]


def test_a_duplicate_key_adds_to_the_other_findings_under_its_pods_policy():
    strict = policy_file(match={"podSelector": {"matchLabels": {"app": "p"}}}, rules={"duplicate-key": "deny"})
    lost = [Shadowed(("spec", "template", *path), value) for path, value in LOST_GPU]
    verdict = judge(workload(pod({GPU: 0.5})), compiled(strict), duplicate_keys=lost)
    assert actions(verdict, "duplicate-key", "fractional-gpu") == {"duplicate-key": "deny", "fractional-gpu": "deny"}


def test_an_object_without_pods_is_judged_for_duplicate_keys_too():
    verdict = judge(
        custom("example.com/v1", "Thing", {"size": 1}), duplicate_keys=[Shadowed(("spec", "size"), {GPU: 1})]
    )
    assert actions(verdict, "duplicate-key") == {"duplicate-key": "warn"}


def test_an_old_fault_of_one_rule_does_not_cover_another_rules_in_the_same_place():
    assert not judge(workload(pod({GPU: "1Gi"})), old=workload(pod({GPU: 0.5}))).allowed


def test_an_old_fault_of_one_request_does_not_cover_anothers():
    admin, rules = {"adminAccess": True}, {"gpu-bypass": "deny"}
    assert judge(claim(admin, {}), old=claim(admin, {}), rules=rules).allowed
    assert not judge(claim({}, admin), old=claim(admin, {}), rules=rules).allowed


def test_one_rule_may_fix_several_containers():
    def both(name):
        return pod({name: 1}, more=[container({name: 2}, name="b")])

    assert judge(both(LEGACY), rules=only("legacy-resource")).object == both(GPU)


def test_the_patch_holds_the_fixes_of_every_template():
    def job(name):
        tasks = [{"name": task, "template": {"spec": pod({name: 1})["spec"]}} for task in "ab"]
        return custom("batch.volcano.sh/v1alpha1", "Job", {"tasks": tasks})

    assert jsonpatch.apply_patch(job(LEGACY), judge(job(LEGACY), rules=only("legacy-resource")).patch) == job(GPU)


def test_a_doubtful_finding_says_so_and_a_trial_has_nothing_to_add_to_it():
    (finding,) = findings_of(judge(pod({GPU: 8000}), enforcement="warn"), "invalid-quantity")
    assert (finding.certainty, finding.action, finding.would) == (Certainty.POSSIBLE, "warn", None)

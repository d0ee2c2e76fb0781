"""Rules about a whole workload, with `max-gpus` and its `perWorkload` as the example."""

import json

import pytest

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.engine import Origin, Request, evaluate
from tests.support import GPU, PRIVILEGED, TODAY, claim, compiled, custom, judge, pod, policy_file, run, workload, write

CAP = {"max-gpus": {"perWorkload": 16}}


def capped(obj, policy=None, **arguments):
    verdict = judge(obj, policy or compiled(rules=CAP), **arguments)
    return [each for each in verdict.findings if each.rule == "max-gpus"]


def template(gpus, **labels):
    return {"metadata": {"labels": labels}, "spec": pod({GPU: gpus} if gpus else None)["spec"]}


def volcano(*tasks):
    listed = [{"name": f"t{at}", "replicas": count, "template": each} for at, (count, each) in enumerate(tasks)]
    return custom("batch.volcano.sh/v1alpha1", "Job", {"tasks": listed})


def claiming(field="resourceClaimTemplateName", **main):
    uses = {"resources": {"claims": [{"name": "cards"}]}, **main}
    return pod(main=uses, resourceClaims=[{"name": "cards", field: "c"}])


def test_a_job_of_small_pods_passes_the_pod_cap_and_not_the_workload_cap():
    job = workload(pod({GPU: 2}), "Job", parallelism=32)
    assert capped(job, compiled(rules={"max-gpus": {"perPod": 2}})) == []
    (finding,) = capped(job)
    assert (finding.action, finding.path) == ("deny", "/spec/parallelism")
    assert 'Job "p" asks for 64 GPUs at once (32 pods of 2), over the cap of 16' in finding.message


@pytest.mark.parametrize(
    ("obj", "refused"),
    [
        (workload(pod({GPU: 2}), replicas=8), False),
        (workload(pod({GPU: 2}), replicas=9), True),
        (workload(pod({GPU: 17}), replicas=0), False),
        (workload(pod(), replicas=99), False),
        (workload(pod({GPU: 2}), "Job", parallelism=32, completions=8), False),
        (workload(pod({GPU: 2}), "Job", completions=32), False),
        (workload(pod({GPU: 2}), "CronJob", parallelism=9), True),
        (workload(pod({GPU: 16}), "DaemonSet"), False),
        (workload(pod({GPU: 17}), "DaemonSet"), True),
        (pod({GPU: 17}), True),
        (volcano((1, template(8)), (1, template(8)), (9, template(0))), False),
    ],
)
def test_only_pods_that_run_at_once_count(obj, refused):
    assert [each.action for each in capped(obj)] == ["deny"] * refused


def test_it_speaks_once_however_many_templates_there_are():
    (finding,) = capped(volcano((1, template(8)), (3, template(8)), (1, template(1))))
    assert "33 GPUs at once (1 pod of 8 + 3 pods of 8 + 1 pod of 1)" in finding.message
    assert finding.path == "/spec/tasks/1/replicas"


@pytest.mark.parametrize(("status", "refused"), [("Complete", False), ("Ready", True)])
def test_the_stages_of_a_jobset_are_not_added_up(status, refused):
    job = {"replicas": 2, "template": {"spec": {"template": template(8)}}}
    stages = [{"name": "a", **job}, {"name": "b", "dependsOn": [{"name": "a", "status": status}], **job}]
    assert len(capped(custom("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": stages}))) == refused


def test_the_strictest_policy_of_any_gpu_template_decides():
    strict = policy_file("strict", priority=1, match={"podSelector": {"matchLabels": {"role": "w"}}}, rules=CAP)
    policy = compiled(strict, rules={"max-gpus": {"mode": "warn", "perWorkload": 20}})
    (finding,) = capped(volcano((1, template(8)), (3, template(8, role="w"))), policy)
    assert "cap of 16" in finding.message


def test_an_exemption_must_cover_every_gpu_template():
    exemption = {"rules": ["max-gpus"], "reason": "a test", "podSelector": {"matchLabels": {"big": "yes"}}}
    policy = compiled(rules=CAP, exemptions=[exemption])
    assert capped(volcano((1, template(1, big="yes")), (3, template(8))), policy)
    assert not capped(volcano((1, template(0)), (3, template(8, big="yes"))), policy)


def test_a_template_gives_each_pod_devices_and_a_claim_is_shared():
    claims = [claim({"count": 2}), claim({"count": 2}, kind="ResourceClaimTemplate")]
    cluster = NO_CLUSTER.with_objects(claims, listed=False)
    (finding,) = capped(workload(claiming(), "Job", parallelism=9), cluster=cluster)
    assert "18 GPUs" in finding.message
    assert not capped(workload(claiming("resourceClaimName"), "Job", parallelism=9), cluster=cluster)


def test_what_a_controller_makes_is_not_judged_as_a_workload():
    replicas = workload(pod({GPU: 2}), "ReplicaSet", replicas=9)
    policy = compiled(rules=CAP)
    assert evaluate(replicas, Request("default", TODAY, origin=Origin.CONTROLLER), policy).allowed
    assert not evaluate(replicas, Request("default", TODAY, origin=Origin.API), policy).allowed


def test_a_trial_refuses_no_workload():
    (finding,) = capped(workload(pod({GPU: 2}), replicas=9), compiled(rules=CAP, enforcement="warn"))
    assert (finding.action, finding.would) == ("warn", "deny")


@pytest.mark.parametrize("unrelated_rule", [{}, {"max-gpus": {"perPod": 8}}])
@pytest.mark.parametrize(("device_class", "refused"), [("gpu.nvidia.com", True), ("nic.example.com", False)])
def test_a_claim_among_the_inputs_counts_for_every_rule_that_reads_it(tmp_path, unrelated_rule, device_class, refused):
    policy = write(tmp_path / "policy.yaml", policy_file(rules={"gpu-bypass": "deny", **unrelated_rule}))
    template = claim({"deviceClassName": device_class}, kind="ResourceClaimTemplate")
    manifests = write(tmp_path / "pod.yaml", claiming(securityContext=PRIVILEGED), template)
    report = json.loads(run("check", "--format=json", "--policy", policy, manifests).stdout)
    assert [each["rule"] for each in report["findings"] if each["action"] == "deny"] == ["gpu-bypass"] * refused


def test_an_unrelated_claim_does_not_change_how_an_unknown_one_is_judged():
    obj = pod(main={"securityContext": PRIVILEGED}, resourceClaims=[{"name": "gpu", "resourceClaimName": "elsewhere"}])
    for cluster in (NO_CLUSTER, NO_CLUSTER.with_objects([claim({})], listed=False)):
        assert not judge(obj, cluster=cluster, rules={"gpu-bypass": "deny"}).allowed

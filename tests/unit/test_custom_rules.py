"""A custom rule is a rule like any other."""

import json
import subprocess
import sys

import jsonschema
import pytest

from gpuwarden.admission.decision import Loaded
from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import Source
from gpuwarden.engine import Finding, Origin, Request, evaluate
from gpuwarden.policy.loading import compile_policy
from gpuwarden.policy.schema import schema_text
from gpuwarden.replica.counters import SharedCounters
from gpuwarden.server.app import create_app
from gpuwarden.server.metrics import Metrics
from tests.support import (
    GPU,
    LEGACY,
    STALE_NODES,
    TODAY,
    compiled,
    custom,
    judge,
    node,
    pod,
    policy_file,
    review,
    run,
    workload,
    write,
)

ID = "acme/rule"
JOB = workload(pod({GPU: 2}), "Job", parallelism=3)
NODES = [node("a", {GPU: 1}, {"accelerator": "nvidia-t4"}), node("b", {GPU: 8}, {"accelerator": "nvidia-h100"})]
TEAM_A = {"namespaceSelector": {"matchLabels": {"team": "a"}}}


def house(expression="false", spec=None, **fields):
    rule = {"id": ID, "expression": expression, "message": "it breaks the rule", **fields}
    return policy_file("house", customRules=[rule], **spec or {})


def ours(verdict):
    return [each for each in verdict.findings if each.rule == ID]


def said(obj, *files, nodes=None, **request):
    return [each.action for each in ours(judge(obj, compiled(*files, nodes=nodes), **request))]


@pytest.mark.parametrize(
    ("obj", "expression"),
    [
        (JOB, "object.kind == 'Job' && namespaceName == 'default'"),
        (JOB, "totalGpus == 6 && pods[0].count == 3 && pods[0].gpus == 2 && pods[0].metadata.labels.app == 'p'"),
        (workload(pod({GPU: 2}), "DaemonSet"), "totalGpus == 2"),
        (pod({LEGACY: 1}), f"'{GPU}' in pods[0].spec.containers[0].resources.limits"),
        (pod({LEGACY: 1}), f"'{LEGACY}' in object.spec.containers[0].resources.limits"),
        (pod({GPU: 1}), "size(models) == 0"),
        (pod({GPU: 1}, annotations={"gpuwarden.io/accelerator": "h100"}), "models == ['h100']"),
        (pod({GPU: 1}, nodeSelector={"node.kubernetes.io/instance-type": "g4dn.xlarge"}), "models == ['t4']"),
        (
            custom(
                "trainer.kubeflow.org/v1alpha1",
                "TrainJob",
                {"trainer": {"numNodes": 2, "resourcesPerNode": {"limits": {GPU: 4}}}},
            ),
            "totalGpus == 8 && size(pods[0].spec.containers) == 1",
        ),
    ],
)
def test_the_variables(obj, expression):
    assert said(obj, house(expression)) == []
    assert said(obj, house(f"!({expression})")) == ["deny"]


def test_models_come_from_the_instance_types_that_the_policy_adds_too():
    added = {"instanceTypes": [{"cloud": "aws", "name": "p9.48xlarge", "gpus": 8, "model": "h100"}]}
    no_h100 = house("!models.exists(m, m.startsWith('h100'))", spec=added)
    for name, expected in [("p5.48xlarge", ["deny"]), ("p9.48xlarge", ["deny"]), ("g4dn.xlarge", [])]:
        assert said(pod({GPU: 1}, nodeSelector={"node.kubernetes.io/instance-type": name}), no_h100) == expected


@pytest.mark.parametrize(
    ("kind", "field", "total"),
    [("ResourceClaim", "resourceClaimName", 1), ("ResourceClaimTemplate", "resourceClaimTemplateName", 8)],
)
def test_the_total_counts_a_claim_once_if_the_pods_share_it(tmp_path, kind, field, total):
    spec = {"devices": {"requests": [{"name": "g", "exactly": {"deviceClassName": "gpu.nvidia.com"}}]}}
    claim = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": "one", "namespace": "default"},
        "spec": spec if kind == "ResourceClaim" else {"spec": spec},
    }
    cluster = load_cluster(write(tmp_path / "claim.yaml", claim))
    eight = workload(pod(resourceClaims=[{"name": "g", field: "one"}]), replicas=8)
    assert said(eight, house(f"totalGpus == {total} && pods[0].gpus == 1"), cluster=cluster) == []
    assert said(eight, house(f"totalGpus != {total}"), cluster=cluster) == ["deny"]


def test_the_total_does_not_add_up_templates_that_may_take_turns():
    steps = [{"name": f"step-{gpus}", "container": pod({GPU: gpus})["spec"]["containers"][0]} for gpus in (2, 3)]
    flow = custom("argoproj.io/v1alpha1", "Workflow", {"templates": steps})
    assert said(flow, house("totalGpus == 3 && size(pods) == 2")) == []
    assert said(flow, house("totalGpus != 3")) == ["deny"]


def test_models_are_those_of_the_nodes_that_fit_and_stale_ones_refuse_nothing():
    assert said(pod({GPU: 1}), house("models == ['h100', 't4']"), nodes=NODES) == []
    assert said(pod({GPU: 1}), house("models == ['h100']"), nodes=NODES) == ["deny"]
    assert said(pod({GPU: 2}), house("models == ['h100']"), nodes=NODES) == []
    assert said(pod({GPU: 1}), house("'t4' in models"), cluster=STALE_NODES) == ["warn"]


@pytest.mark.parametrize(("labels", "expected"), [(None, ["warn"]), ({}, ["deny"]), ({"team": "a"}, [])])
def test_unknown_namespace_labels_refuse_nothing(labels, expected):
    request = Request("ml", TODAY, namespace_labels=labels)
    verdict = evaluate(JOB, request, compiled(house("namespaceLabels['team'] == 'a'")))
    assert [each.action for each in ours(verdict)] == expected


def test_an_expression_that_fails_is_false_and_says_why():
    (finding,) = ours(judge(JOB, compiled(house("object.spec.missing == 1"))))
    assert finding.action == "deny"
    assert finding.problem.startswith("it breaks the rule (the expression failed: ")
    assert "missing" in finding.problem


def test_it_judges_only_gpu_workloads_of_its_kinds_that_a_person_applied():
    assert said(JOB, house(kinds=["Job"])) == ["deny"]
    assert said(JOB, house(kinds=["Deployment"])) == said(pod(), house()) == []
    for origin in (Origin.CONTROLLER, Origin.PATCH_FILE):
        assert ours(evaluate(JOB, Request("ml", TODAY, origin=origin), compiled(house()))) == []


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [
        ({}, {}, ["deny"]),
        ({}, {"rules": {ID: "warn"}}, ["warn"]),
        ({}, {"rules": {ID: {"mode": "audit"}}}, ["audit"]),
        ({}, {"rules": {ID: False}}, []),
        ({}, {"rules": {ID: "off"}, "priority": -1}, ["deny"]),
        ({}, {"rules": {ID: "off"}, "match": {"namespaces": ["other"]}}, ["deny"]),
        ({"match": {"namespaces": ["other"]}}, {"rules": {ID: "deny"}}, []),
        ({}, {"enforcement": "warn"}, ["warn"]),
        ({}, {"enforcement": "warn", "match": TEAM_A}, ["warn"]),
        ({}, {"exemptions": [{"rules": [ID], "reason": "r", "names": ["p"]}]}, []),
        ({}, {"exemptions": [{"rules": ["*"], "reason": "r"}]}, []),
        ({}, {"exemptions": [{"rules": [ID], "reason": "r", "names": ["q"]}]}, ["deny"]),
    ],
)
def test_layers_trials_and_exemptions(own, other, expected):
    assert said(JOB, policy_file("another", **other), house(spec=own)) == expected


def test_only_a_warning_can_be_silenced():
    quiet = pod({GPU: 1}, annotations={"gpuwarden.io/silence": ID})
    assert (said(quiet, house(mode="warn")), said(quiet, house())) == (["audit"], ["deny"])


def test_an_old_offender_may_stay_but_not_grow():
    policy, larger = compiled(house("totalGpus <= 4")), workload(pod({GPU: 2}), "Job", parallelism=4)
    (spared,) = ours(judge(JOB, policy, old=larger))
    assert (spared.action, spared.message) == ("warn", "it breaks the rule: this update makes it no worse")
    assert [each.action for each in ours(judge(larger, policy, old=JOB))] == ["deny"]


def test_every_error_has_its_file_and_line():
    text = """\
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: house}
spec:
  customRules:
    - {id: acme/a, message: m, expression: "totalGpu < 3"}
    - {id: acme/a, message: m, expression: "true"}
    - {id: acme/b, message: m, expression: "true", kinds: [Jobs, NIMService]}
  rules:
    acme/a: warn
    other/nothing: warn
    acme/b: fix
  exemptions:
    - {rules: [acme/bb], reason: r}
"""
    with pytest.raises(InputError) as raised:
        compile_policy([Source("house.yaml", text)])
    expected = {
        6: "totalGpu",
        7: "also defined at house.yaml:6",
        8: 'did you mean "Job"',
        11: "none of the policies given defines it",
        12: "has no fix",
        14: 'did you mean "acme/b"',
    }
    assert [(each.file, each.line) for each in raised.value.problems] == [("house.yaml", line) for line in expected]
    for problem in raised.value.problems:
        assert expected[problem.line] in problem.message


def test_the_commands_know_it(tmp_path):
    policy = write(tmp_path / "house.yaml", house("totalGpus < 2", message="too <b>many</b>"))
    job, flag = write(tmp_path / "job.yaml", JOB), f"--policy={policy}"
    assert "    expression: totalGpus < 2" in run("explain", ID, flag).stdout
    assert run("explain", flag).stdout.splitlines()[-1].split()[:2] == [ID, "deny"]
    assert "--policy" in run("explain", ID).stderr
    assert 'expression="totalGpus < 2"' in run("policy", "show", flag).stdout
    assert f"{ID} is left out" in run("export", "vap", flag).stderr
    for form in ("text", "json", "junit", "github"):
        result = run("check", job, flag, "--format", form)
        assert (result.exit_code, ID in result.stdout) == (1, True)
    (sarif,) = json.loads(run("check", job, flag, "--format", "sarif").stdout)["runs"]
    described = {each["id"]: each["shortDescription"]["text"] for each in sarif["tool"]["driver"]["rules"]}
    assert ID in {each["ruleId"] for each in sarif["results"]}
    assert described[ID] == "too <b>many</b>"


@pytest.mark.parametrize(
    ("rules", "status", "says"),
    [({ID: "deny"}, 0, "1 case passed"), ({ID: "warn"}, 1, "got [acme/rule: deny]"), (["acme/rul"], 2, "did you mean")],
)
def test_a_policy_test_may_expect_it(tmp_path, rules, status, says):
    cases = [{"name": "c", "object": pod({GPU: 1}), "expect": {"rules": rules}}]
    write(tmp_path / "all.yaml", house(), {**policy_file(cases=cases), "kind": "GPUPolicyTest"})
    result = run("policy", "test", tmp_path)
    assert (result.exit_code, says in result.output) == (status, True), result.output


def test_the_schema_takes_custom_ids_and_help():
    validator = jsonschema.Draft7Validator(json.loads(schema_text()))
    spec = {"rules": {ID: {"help": "h"}, "max-gpus": {"help": "h"}}, "exemptions": [{"rules": [ID], "reason": "r"}]}
    validator.validate(house(spec=spec, mode=False))
    for slip in (house(id="plain"), policy_file(rules={ID: "fix"}), policy_file(rules={"max-gpus": {"help": []}})):
        assert not validator.is_valid(slip)


def test_rule_labels_are_bounded_over_reloads_and_workers():
    counters = SharedCounters.create()
    for worker in range(3):
        findings = [Finding(f"acme/{worker}-{at}", "deny", "p", "r", ()) for at in range(1000)]
        Metrics(counters).review("mutate", "denied", findings, 0.001)
    counts = {name.split()[2]: count for name, count in counters.totals().items() if name.startswith("findings ")}
    assert (len(counts), counts["acme/0-0"], counts["custom"]) == (51, 1, 2950)


@pytest.mark.parametrize(("file", "imported"), [(policy_file(help="h"), False), (house(), True)])
def test_cel_is_imported_only_for_a_custom_rule(tmp_path, file, imported):
    arguments = ["check", write(tmp_path / "job.yaml", JOB), "--policy", write(tmp_path / "p.yaml", file)]
    command = [sys.executable, "-X", "importtime", "-m", "gpuwarden", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "Checked 1 object" in done.stdout
    assert ("cel_expr_python" in done.stderr) == imported


def test_the_webhook_and_check_say_the_same(tmp_path):
    file = house("totalGpus <= 4", spec={"help": "Ask us."}, remedy="run fewer pods")
    expected = 'it breaks the rule: run fewer pods (policy "house"). Ask us.'
    arguments = write(tmp_path / "job.yaml", JOB), "--policy", write(tmp_path / "house.yaml", file)
    findings = json.loads(run("check", *arguments, "--format", "json").stdout)["findings"]
    assert [each["message"] for each in findings if each["rule"] == ID] == [expected]
    client = create_app(lambda: Loaded(compiled(file), "digest")).test_client()
    for phase in ("mutate", "validate"):
        response = client.post(f"/{phase}", json=review(JOB)).json["response"]
        assert (response["allowed"], response["status"]["message"]) == (False, f"[{ID}] {expected}")


@pytest.mark.parametrize("spec", ["object.spec", "pods[0].spec"])
def test_a_field_that_a_file_leaves_empty_is_absent(spec):
    policy = compiled(house(f"{spec}.?volumes.orValue([]).size() == 0 && !has({spec}.volumes)"))
    assert judge(pod({GPU: 1}, volumes=None), policy).allowed

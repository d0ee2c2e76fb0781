import json
import re
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest

from gpuwarden import load_policy
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.rules import RULES
from scripts.rule_reference import default_policy
from tests.support import GPU, LEGACY, ROOT, only, pod, policy_file, run, write

COMPANY = ROOT / "policies/company"
# The company's cluster.yaml holds Kubernetes' own objects.
SHIPPED = sorted(set((ROOT / "policies").rglob("*.yaml")) - {COMPANY / "cluster.yaml"})


def suite(tmp_path, **case):
    write(tmp_path / "only.policy", policy_file(rules=only("legacy-resource", "fractional-gpu")))
    spec = {"policies": ["only.policy"], "cases": [{"name": "c", "object": pod({LEGACY: 1}), **case}]}
    return write(tmp_path / "t.yaml", {**policy_file(**spec), "kind": "GPUPolicyTest"})


def test_init_writes_a_starter_that_passes_its_test_and_never_overwrites(tmp_path):
    assert run("policy", "init", tmp_path).exit_code == 0
    assert run("policy", "validate", tmp_path).exit_code == 0
    assert "3 cases passed, 0 failed" in run("policy", "test", tmp_path).stdout
    assert run("policy", "init", tmp_path).exit_code == 2


def test_every_shipped_policy_has_tests_and_they_pass():
    result = run("policy", "test", ROOT / "policies")
    assert result.exit_code == 0, result.output
    tests = [path for path in SHIPPED if "tests" in (path.parent.name, path.stem)]
    named = {
        (path.parent / each).resolve()
        for path in tests
        for each in read_all(Source.read(path))[0].value["spec"]["policies"]
    }
    assert [path for path in SHIPPED if path not in tests and named.isdisjoint((path, *path.parents))] == []


def test_the_house_rules_can_be_loaded_together():
    result = run("policy", "validate", "--strict", ROOT / "policies/house-rules")
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("namespaces", "days", "says"),
    [(["research"], 89, "Valid"), (None, 89, "namespaces"), (["research"], 92, "90 days")],
)
def test_the_company_takes_only_exemptions_that_are_confined_and_short(tmp_path, namespaces, days, says):
    expires = str(datetime.now(UTC).date() + timedelta(days))
    exemption = {"rules": ["acme/cost-centre"], "reason": "r", "namespaces": namespaces, "expires": expires}
    result = run("policy", "validate", COMPANY, write(tmp_path / "new.yaml", policy_file(exemptions=[exemption])))
    assert result.exit_code == (0 if says == "Valid" else 2)
    assert says in result.output


def test_the_defaults_written_out_are_the_defaults(tmp_path):
    text = default_policy()
    written = load_policy(write(tmp_path / "defaults.yaml", text))
    for rule_id, setting in written.scope("any", None, {}).settings.rules.items():
        assert (setting.mode, setting.options) == (RULES[rule_id].default, RULES[rule_id].options())
        assert f" {rule_id}:" in text


def test_each_comment_in_the_defaults_switches_its_rule_on(tmp_path):
    text = re.sub(r"(?m)^    # ([a-z-]+: )", r"    \1", default_policy())
    written = load_policy(write(tmp_path / "defaults.yaml", text))
    assert [each.rule.id for each in written.scope("any", None, {}).rules.values() if each.mode == "off"] == []


def test_the_schema_takes_the_shipped_files_and_refuses_slips():
    validator = jsonschema.Draft7Validator(json.loads(run("policy", "schema").stdout))
    validator.check_schema(validator.schema)
    for path in SHIPPED:
        assert (path.parent / path.read_text().partition("$schema=")[2].partition("\n")[0]).exists()
        for document in read_all(Source.read(path)):
            validator.validate(document.value)
    for slip in (
        {"rules": {"max-gpu": "deny"}},
        {"rules": {"fractional-gpu": "fix"}},
        {"rules": {"max-gpus": {"perpod": 1}}},
        {"mach": {}},
    ):
        assert not validator.is_valid(policy_file(**slip))


@pytest.mark.parametrize(
    ("expect", "status", "says"),
    [
        ({"verdict": "allow", "rules": ["legacy-resource"], "unchanged": False}, 0, "1 case passed"),
        ({"verdict": "deny"}, 1, "expected the verdict deny, got allow"),
        ({"rules": []}, 1, "got [legacy-resource]"),
        ({"rules": {"legacy-resource": "warn"}}, 1, "got [legacy-resource: fix]"),
        ({"unchanged": True}, 1, "expected no change"),
        ({"result": {"spec": {"containers": [{"resources": {"limits": {GPU: 2}}}]}}}, 1, "to be 2, got 1"),
        ({}, 2, "expects nothing"),
        ({"rules": ["legacy"]}, 2, "unknown rule"),
    ],
)
def test_a_case_passes_fails_or_is_an_error(tmp_path, expect, status, says):
    result = run("policy", "test", suite(tmp_path, expect=expect))
    assert result.exit_code == status
    assert says in result.output


def test_a_case_may_name_a_file_and_no_tests_is_an_error(tmp_path):
    assert run("policy", "test", tmp_path).exit_code == 2
    write(tmp_path / "pod.yaml", pod({GPU: 0.5}))
    assert "unknown kind" in run("policy", "validate", tmp_path).stderr
    path = suite(tmp_path, object=None, file="pod.yaml", expect={"verdict": "deny"})
    assert run("policy", "test", path).exit_code == 0


def test_a_test_file_with_a_misspelt_kind_is_not_passed_over(tmp_path):
    suite(tmp_path, expect={"verdict": "allow"})
    write(tmp_path / "other.yaml", {**policy_file(), "kind": "GPUPolicyTests"})
    assert 'did you mean "GPUPolicyTest"' in run("policy", "test", tmp_path).stderr


def test_show_names_the_file_of_each_rule_and_flags_expiries(tmp_path):
    today = datetime.now(UTC).date()
    exemptions = [
        {"rules": ["max-gpus"], "reason": f"in {days}", "expires": str(today + timedelta(days))} for days in (-2, 5, 90)
    ]
    path = write(tmp_path / "p.yaml", policy_file(rules={"max-gpus": {"perPod": 3}}, exemptions=exemptions))
    lines = [line.strip() for line in run("policy", "show", "--policy", path, "-n", "ml").stdout.splitlines()]
    assert next(line for line in lines if line.startswith("max-gpus")).split() == [
        "max-gpus",
        "deny",
        f"{path}:9",
        "perPod=3",
    ]
    assert [line.split()[0] for line in lines if ": in " in line] == ["LAPSED", "EXPIRES", "until"]


def test_explain():
    assert len(run("explain").stdout.splitlines()) == len(RULES)
    assert "`perPod`: the most devices" in run("explain", "max-gpus").stdout
    assert 'did you mean "max-gpus"' in run("explain", "max-gpu").stderr

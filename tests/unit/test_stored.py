"""What people stored keeps its meaning, and all that they can store has a sample in tests/stored."""

import base64
import json
import shutil
from copy import deepcopy
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest

from gpuwarden.admission.decision import Loaded, decide
from gpuwarden.admission.envelope import read_request
from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER
from gpuwarden.cluster.facts.table import WATCHED_KINDS
from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import dig
from gpuwarden.policy.loading import load_policy
from gpuwarden.policy.schema import schema_text
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import COMMON_KEYS
from tests.chart import CHART, of_kind, render, webhooks
from tests.support import GPU, ROOT, actions, compiled, judge, pod, policy_file, review, run, workload, write

STORED = ROOT / "tests/stored"
SAMPLE = STORED / "v1-0.2"
SCHEMA = json.loads(schema_text())


def parsed(text):
    return [each.value for each in read_documents(Source("text", text))]


def documents(path):
    return parsed(path.read_text())


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def fields(value, schema, owner="", path=()):
    """Each field of the schema that a value gives: its name, such as PoolSpec.maxNodes, and its path."""
    if "$ref" in schema:
        owner = schema["$ref"].rpartition("/")[2]
        schema = SCHEMA["definitions"][owner]
    for choice in schema.get("anyOf", ()):
        yield from fields(value, choice, owner, path)
    if isinstance(value, list):
        for at, item in enumerate(value):
            yield from fields(item, schema.get("items", {}), owner, (*path, at))
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in schema.get("properties", ()):
                yield f"{owner}.{key}", (*path, key)
                yield from fields(item, schema["properties"][key], f"{owner}.{key}", (*path, key))
            elif isinstance(schema.get("additionalProperties"), dict):
                yield from fields(item, schema["additionalProperties"], owner, (*path, key))


def fields_of(document):
    (schema,) = (
        each["then"] for each in SCHEMA["allOf"] if each["if"]["properties"]["kind"]["const"] == document["kind"]
    )
    return list(fields(document, schema))


def our_documents(pattern):
    found = (each for path in sorted(STORED.glob(pattern)) for each in documents(path))
    return [each for each in found if each.get("apiVersion") == "gpuwarden.io/v1"]


def sampled(pattern):
    return {name for document in our_documents(pattern) for name, _ in fields_of(document)}


def test_every_field_rule_and_option_has_a_sample():
    wanted = {f"{owner}.{key}" for owner, each in SCHEMA["definitions"].items() for key in each["properties"]}
    for rule, setting in SCHEMA["definitions"]["PolicySpec"]["properties"]["rules"]["properties"].items():
        options = setting["anyOf"][1]["properties"].keys() - COMMON_KEYS
        wanted |= {f"PolicySpec.rules.{rule}", *(f"PolicySpec.rules.{rule}.{option}" for option in options)}
    assert wanted - sampled("*/*") == set(), "add a file to the newest folder of tests/stored, with a sample of these"


def keys_allowed(schema, path=()):
    for key, inner in schema.get("properties", {}).items():
        yield from keys_allowed(inner, (*path, key)) if "properties" in inner else [(*path, key)]


def test_every_value_of_the_chart_has_a_sample():
    schema = json.loads((CHART / "values.schema.json").read_text())
    samples = [each for path in STORED.glob("*/*values*.yaml") for each in documents(path)]
    wanted = set(keys_allowed(schema)) - {("global",)}  # Helm's own
    missing = {path for path in wanted if all(dig(sample, path) is None for sample in samples)}
    assert missing == set(), "add a values file to the newest folder of tests/stored, with a sample of these"
    for sample in samples:
        jsonschema.validate({"enforcement": "enforce"} | sample, schema)


def test_every_watched_kind_has_a_sample():
    lists = [each for path in STORED.glob("*/snapshot*.yaml") for each in documents(path)]
    assert {item["kind"] for each in lists for item in each["items"]} >= {kind.kind for kind in WATCHED_KINDS}


def test_the_samples_fit_the_schema():
    validator = jsonschema.Draft7Validator(SCHEMA)
    assert [error.message for each in our_documents("*/*") for error in validator.iter_errors(each)] == []


def test_every_stored_policy_and_snapshot_loads():
    for folder in sorted(STORED.iterdir()):
        for path in sorted(folder.glob("*.yaml")):
            kinds = [each.get("kind") for each in documents(path)]
            if path.name.startswith("snapshot"):
                cluster = load_cluster(path)
                assert any(any(cluster.of(kind).last_seen.values()) for kind in WATCHED_KINDS), path
            elif "GPUPolicy" in kinds:
                assert len(load_policy(path).layers) == kinds.count("GPUPolicy"), path


@pytest.mark.parametrize(
    ("path", "cases"),
    [
        ("v1", 2),
        ("v1-house", 3),
        ("v1-0.2/tests.yaml", 51),
        ("v1-0.3/kinds.yaml", 3),
        ("v1-0.3/expiring.yaml", 4),
        ("v1-0.3/annotations.yaml", 4),
    ],
)
def test_stored_cases_still_pass(path, cases):
    result = run("policy", "test", STORED / path)
    assert f"{cases} cases passed, 0 failed" in result.stdout, result.output


def cluster_of(lists):
    return NO_CLUSTER.with_objects([item for each in lists for item in each["items"]], listed=True)


def said(suite, policy, cluster):
    for case in suite["spec"]["cases"]:
        verdict = judge(case["object"], policy, case.get("namespace", "default"), cluster)
        yield [(each.rule, each.action, each.message) for each in verdict.findings]


def test_each_field_that_is_new_in_the_sample_changes_what_is_said():
    files = [*documents(SAMPLE / "policy.yaml"), *documents(SAMPLE / "inventory.yaml")]
    declared, seen = documents(SAMPLE / "tests.yaml")
    cluster = cluster_of(documents(SAMPLE / "snapshot.yaml"))

    def all_said(files):
        yield from said(declared, compiled(*files), NO_CLUSTER)
        yield from said(seen, compiled(*files[:-1]), cluster)

    expected = list(all_said(files))
    given = [fields_of(document) for document in files]

    def matters(name):
        without = deepcopy(files)
        for document, its_fields in zip(without, given, strict=True):
            for *way, key in (path for each, path in its_fields if each == name):
                parent = document
                for step in way:
                    parent = parent[step]
                del parent[key]
        try:
            return any(now != before for now, before in zip(all_said(without), expected, strict=True))
        except InputError:  # it is required
            return True

    new = {name for its_fields in given for name, _ in its_fields} - sampled("v1/*")
    # These are about who asks and about other files, so the next two tests show their effect.
    assert {name for name in new if not matters(name)} == {
        "PolicySpec.controllers",
        "PolicySpec.exemptionLimits",
        "ExemptionLimits.requireNamespaces",
        "ExemptionLimits.maxDays",
    }


@pytest.mark.parametrize(("user", "allowed"), [("system:serviceaccount:airflow:scheduler", True), ("someone", False)])
def test_the_stored_controllers_are_believed(user, allowed):
    job = workload(pod({GPU: 1}), "Job", parallelism=5)
    job["metadata"]["ownerReferences"] = [{"kind": "Dag", "name": "d", "uid": "1", "controller": True}]
    request = read_request(json.dumps(review(job, namespace="house", userInfo={"username": user})).encode())
    assert decide("validate", request, Loaded(compiled(*documents(SAMPLE / "policy.yaml"))))[0].allowed == allowed


def test_the_stored_limits_hold_exemptions():
    def load(days, **where):
        expires = str(datetime.now(UTC).date() + timedelta(days))
        exemption = {"rules": ["max-gpus"], "reason": "r", "expires": expires, **where}
        compiled(*documents(SAMPLE / "policy.yaml"), exemptions=[exemption])

    load(89, namespaces=["a"])
    with pytest.raises(InputError, match="90"):
        load(92, namespaces=["a"])
    with pytest.raises(InputError, match="namespace"):
        load(89)


def test_each_kind_in_the_snapshot_changes_what_is_said():
    lists, suite = documents(SAMPLE / "snapshot.yaml"), documents(SAMPLE / "tests.yaml")[1]
    policy = compiled(*documents(SAMPLE / "policy.yaml"))
    expected = list(said(suite, policy, cluster_of(lists)))
    for left_out in lists:
        others = cluster_of(each for each in lists if each is not left_out)
        assert list(said(suite, policy, others)) != expected, left_out["kind"]


@pytest.mark.parametrize("rule", documents(SAMPLE / "every-rule.yaml")[0]["spec"]["rules"])
def test_each_stored_rule_id_still_sets_its_rule(rule):
    example = RULES[rule].example
    options = policy_file(priority=1, rules={rule: parsed(example.options)[0]})  # it leaves the stored mode as it is
    policy = compiled(*documents(SAMPLE / "every-rule.yaml"), options, pools=parsed(example.pools))
    cluster = NO_CLUSTER.with_objects(parsed(example.cluster), listed=True)
    (bad,) = read_documents(Source("bad", example.bad))
    assert actions(judge(bad.value, policy, cluster=cluster, duplicate_keys=bad.shadowed), rule) == {rule: "audit"}


def test_the_stored_project_chooses_the_files_and_the_facts(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "v1-project", tmp_path / "project"))
    (tmp_path / "project/.git").mkdir()
    write(tmp_path / "project/.gitignore", "built/")
    for name in ("old/a.yaml", "built/a.yaml", "a.gen.yaml", "kept.gen.yaml"):
        write(tmp_path / "project" / name, pod({GPU: 9}))
    findings = json.loads(run("check", ".", "--format=json").stdout)["findings"]
    assert {each["file"].removeprefix("./") for each in findings} == {"kept.gen.yaml"}
    assert {each["rule"] for each in findings} >= {"max-gpus", "no-node-fits"}


def test_the_stored_values_reach_what_the_chart_makes():
    (values,) = documents(SAMPLE / "values.yaml")
    objects = render(values)
    texts, default_texts = json.dumps(objects), json.dumps(render())
    # Most values are chosen to stand out. The others are looked up in their places below.
    telling = [str(value) for _, value in leaves(values) if type(value) is not bool and str(value) not in default_texts]
    missing = [each for each in telling if "\n" not in each and each not in texts and each != "cert-manager"]
    assert len(telling) > 30
    assert missing == []

    kinds = {each["kind"] for each in objects}
    assert kinds >= {"Certificate", "NetworkPolicy", "ServiceMonitor", "PrometheusRule", "CronJob"}
    assert "PodDisruptionBudget" not in kinds
    scaler = of_kind(objects, "HorizontalPodAutoscaler")[0]["spec"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (3, 17)
    assert {hook["failurePolicy"] for hook in webhooks(objects)} == {"Ignore"}
    spec = of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]
    flags = set(spec["containers"][0]["args"])
    assert spec["hostNetwork"] is True
    assert flags >= {"--enforcement=warn", "--workers=2", "--host=::"}
    assert "--watch-cluster" not in flags
    assert "--format=json" in json.dumps(of_kind(objects, "CronJob"))
    served = [each for text in of_kind(objects, "ConfigMap")[0]["data"].values() for each in parsed(text)]
    job = workload(pod({GPU: 1}), "Job", parallelism=25)
    assert actions(judge(job, compiled(*served)), "max-gpus", "max-runtime").keys() == {"max-gpus", "max-runtime"}


def test_the_stored_values_close_workloads():
    (values,) = documents(STORED / "v1-0.3/values.yaml")
    policies = {hook["name"]: hook["failurePolicy"] for hook in webhooks(render(values))}
    assert policies["gpu-workloads.gpuwarden.io"] == "Fail"


def test_the_stored_values_name_a_certificate():
    (values,) = documents(STORED / "v1-0.3/values-own-certificate.yaml")
    objects = render(values)
    bundles = {base64.b64decode(hook["clientConfig"]["caBundle"]).decode() for hook in webhooks(objects)}
    assert bundles == {values["certificate"]["caBundle"]}
    assert "stored-secret" in json.dumps(of_kind(objects, "Deployment"))


def test_the_stored_output_of_policy_values_gives_the_chart_its_policies():
    (values,) = documents(SAMPLE / "policy-values.yaml")
    served = [each for text in of_kind(render(values), "ConfigMap")[0]["data"].values() for each in parsed(text)]
    policy = compiled(*served)
    for case in documents(SAMPLE / "tests.yaml")[0]["spec"]["cases"]:
        assert actions(judge(case["object"], policy, case.get("namespace", "default"))) == case["expect"]["rules"]

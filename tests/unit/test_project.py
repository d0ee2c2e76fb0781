"""The project file."""

import json
from pathlib import Path

import jsonschema
import pytest

from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.offline.project import NO_PROJECT, choose_project, find_project
from gpuwarden.policy.schema import schema_text
from tests.support import GPU, ROOT, as_list, node, pod, policy_file, run, write

HEAD = "apiVersion: gpuwarden.io/v1\nkind: GPUProject\n"
STORED = ROOT / "tests/stored/v1-project/gpuwarden.yaml"
CAP = policy_file(rules={"max-gpus": {"mode": "deny", "perPod": 2}})


@pytest.fixture(autouse=True)
def _beside_a_pod(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("deploy/pod.yaml"), pod({GPU: 4}))


def capped_in(*arguments):
    findings = json.loads(run("check", "--format=json", *arguments).stdout)["findings"]
    return [each["namespace"] for each in findings if each["rule"] == "max-gpus"]


@pytest.mark.parametrize("name", ["gpuwarden.yaml", ".gpuwarden.yaml"])
def test_it_is_found_upward_with_paths_relative_to_it_and_flags_win(name, monkeypatch):
    write(Path(name), HEAD + "spec: {policies: [policies], namespace: ml, exclude: [/deploy/old]}")
    write(Path("policies/cap.yaml"), CAP)
    write(Path("lax.yaml"), policy_file())
    write(Path("deploy/old/pod.yaml"), pod({GPU: 4}))
    monkeypatch.chdir("deploy")
    assert capped_in(".") == ["ml"]
    assert capped_in(".", "-n", "default") == ["default"]
    assert capped_in(".", "--policy=../lax.yaml") == capped_in(".", "--no-project") == []


def test_the_nearest_counts_and_the_hidden_name_first():
    for at, name in enumerate(["gpuwarden.yaml", "deploy/gpuwarden.yaml", "deploy/.gpuwarden.yaml"]):
        write(Path(name), f"{HEAD}spec: {{namespace: n{at}}}")
        assert find_project("deploy").spec.namespace == f"n{at}"


@pytest.mark.parametrize("other", [CAP, pod(), "replicas: 2", "", "a: {{ .Values.a }}\n{{- end }}"])
def test_another_file_of_that_name_is_passed_over(other):
    write(Path("deploy/gpuwarden.yaml"), other)
    assert find_project("deploy") is NO_PROJECT
    write(Path("gpuwarden.yaml"), HEAD + "spec: {namespace: ml}")
    assert find_project("deploy").spec.namespace == "ml"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEAD + "spec:\n  excludes: [a]", ':4: spec.excludes: unknown key "excludes"'),
        (HEAD + "spec:\n  exclude:\n  - a\n  - b\\", ":6: spec.exclude[1]"),
        (HEAD + "spec:\n  cluster: [gone]", ':4: spec.cluster[0]: "gone" does not exist'),
        (HEAD + "spec:\n  exclude: [*.yaml]", ":4: "),
        (HEAD.replace("v1", "v2"), ":1: apiVersion"),
        (HEAD.replace("Project", "Projekt"), ':2: unknown kind "GPUProjekt"'),
        (f"{HEAD}---\n{HEAD}", ":5: is a second GPUProject"),
    ],
)
def test_errors_name_the_file_and_line(text, said):
    write(Path("gpuwarden.yaml"), text)
    for result in (run("check", "deploy"), run("fix", "deploy"), run("policy", "validate", "gpuwarden.yaml")):
        assert result.exit_code == 2
        assert f"gpuwarden.yaml{said}" in result.stderr


def test_a_file_that_would_have_no_effect_is_an_error():
    write(Path("gpuwarden.yaml"), HEAD)
    assert "name it with --project" in run("check", "deploy", "--policy=gpuwarden.yaml").stderr
    assert "holds no GPUProject" in run("check", "deploy", "--project=deploy/pod.yaml").stderr
    write(Path(".gpuwarden.yaml"), "exclude: [old]")
    assert ".gpuwarden.yaml:1: holds no GPUProject" in run("check", "deploy").stderr


def test_a_folder_of_policies_may_hold_it_and_its_cluster():
    write(Path("platform/gpuwarden.yaml"), HEAD + "spec: {policies: [.], cluster: [cluster.yaml]}")
    write(Path("platform/cap.yaml"), CAP)
    write(Path("platform/cluster.yaml"), as_list([node("a", {GPU: 8})]))
    assert capped_in("deploy", "--policy=platform") == ["default"]
    assert capped_in("deploy", "--project=platform/gpuwarden.yaml") == ["default"]
    assert "1 project file" in run("policy", "validate", "platform").stdout


def test_the_stored_project_still_means_the_same_and_fits_the_schema():
    spec = choose_project(str(STORED), no_project=False).spec
    assert (spec.exclude, spec.respect_gitignore) == (("old/", "*.gen.yaml", "!kept.gen.yaml"), True)
    assert capped_in("deploy", "--project", STORED) == ["research"]
    validator = jsonschema.Draft7Validator(json.loads(schema_text()))
    written = read_all(Source.read(STORED))[0].value
    assert validator.is_valid(written)
    assert not validator.is_valid({**written, "spec": {"excludes": []}})

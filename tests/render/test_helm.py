"""Charts, rendered by the real Helm 3 and 4."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.engine import Finding
from gpuwarden.offline.manifests import read_manifests
from gpuwarden.offline.render.helm import Chart, InlineValues, Release
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.offline.render.recipe import Fault
from tests.live import helm_folder
from tests.render.file_server import serving
from tests.support import run, run_process

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}
  namespace: {{ .Release.Namespace }}
spec:
  containers:
  - name: main
    image: {{ .Values.image }}
    {{- with .Values.script }}
    command: [sh, -c, {{ quote . }}]
    {{- else }}
    args: [--model, m, --tensor-parallel-size, {{ quote .Values.tensor }}]
    {{- end }}
    env: [{{ range $name, $value := .Values.env }}{name: {{ upper $name }}, value: {{ quote $value }}},{{ end }}]
    resources:
      limits:
        {{- if gt (int .Values.gpus) 0 }}
        {{ .Values.resource }}: {{ .Values.gpus }}
        {{- end }}
        {{- if eq .Values.mode "literal" }}
        amd.com/gpus: 1
        {{- else if ne .Values.mode "1" }}{{ fail "no such mode" }}
        {{- end }}
        {{- with .Values.limits }}{{ toYaml . | nindent 8 }}{{ end }}
"""
DEFAULTS = 'image: vllm/vllm-openai:v0.10.1\nresource: nvidia.com/gpu\ngpus: 1\ntensor: 1\nmode: "1"\n'
GPUS = ("spec", "containers", 0, "resources", "limits", "nvidia.com/gpu")


@pytest.fixture(autouse=True, params=[3, 4])
def major(request, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{helm_folder(request.param)}{os.pathsep}{os.environ['PATH']}")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"HELM_{name}_HOME", str(tmp_path / "helm" / name))
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")
    assert helm("version", "--short").startswith(f"v{request.param}.")
    return request.param


@pytest.fixture
def server(tmp_path):
    """A chart repository that holds the chart `remote`, and lists the paths that it was `asked` for."""
    with serving(tmp_path / "served") as served:
        helm("package", chart(tmp_path / "remote"), "--destination", served.folder)
        helm("repo", "index", served.folder, "--url", served.url)
        yield served


def helm(*arguments):
    return subprocess.run(["helm", *arguments], capture_output=True, text=True, check=True).stdout


def write(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)
    return str(file)


def chart(folder="app", values=DEFAULTS, **metadata):
    about = {"apiVersion": "v2", "name": Path(folder).name, "version": "1.0.0", **metadata}
    write(f"{folder}/Chart.yaml", json.dumps(about))
    write(f"{folder}/values.yaml", values)
    write(f"{folder}/templates/pod.yaml", POD)
    return str(folder)


def places(rule, *values, name="app"):
    files = [f"--values={write(f'{at}.yaml', text)}" for at, text in enumerate(values)]
    report = json.loads(run("check", "--chart", name, *files, "--format=json").stdout)
    found = [each for each in report["findings"] if each["rule"] == rule]
    assert all(each["source"].endswith("templates/pod.yaml") for each in found)
    return [(each["file"], each["line"]) for each in found]


def every_file():
    return {each: each.is_file() and each.read_bytes() for each in Path().rglob("*")}


@pytest.mark.parametrize(
    ("rule", "values", "place"),
    [
        ("resource-name-typo", ["gpus: 1\nresource: nvidia/gpu"], ("0.yaml", 2)),
        ("resource-name-typo", ["limits:\n  amd/gpu: 1", "\nlimits:\n  amd/gpu: 2", "gpus: 1"], ("1.yaml", 3)),
        ("resource-name-typo", ["mode: literal"], ("app/templates/pod.yaml", 22)),
        ("launcher-gpu-count", ["unused: 4\ntensor: 4\nalso: 4"], ("0.yaml", 2)),
        ("launcher-gpu-count", ["tensor: 4", "\ntensor: 4"], ("1.yaml", 2)),
        ("launcher-gpu-count", ["script: |\n  cd /\n  vllm serve m \\\n    -tp 4\n"], ("0.yaml", 4)),
        ("cuda-visible-devices", ["env:\n  a: 3\n  cuda_visible_devices: 3"], ("0.yaml", 3)),
        ("gpu-not-requested", ["unused: 0\ngpus: 0.5"], ("0.yaml", 2)),
        ("gpu-not-requested", ["gpus: null"], ("0.yaml", None)),
    ],
)
def test_a_fault_is_placed_where_it_was_written(rule, values, place):
    chart()
    assert places(rule, *values) == [place]


@pytest.mark.parametrize(
    ("indent", "section", "place"), [(4, "limits", ("app/templates/pod.yaml", None)), (6, "limit", ("0.yaml", 3))]
)
def test_a_request_is_misplaced_by_the_template_or_by_the_values(indent, section, place):
    template = POD.partition("      limits:")[0] + f"{{{{ toYaml .Values.resources | indent {indent} }}}}\n"
    write(f"{chart()}/templates/pod.yaml", template)
    assert places("misplaced-resource", f"resources:\n  {section}:\n    nvidia.com/gpu: 1") == [place]


def test_a_default_is_placed_in_its_chart_and_no_file_changes():
    chart("lib", DEFAULTS.replace("gpu\n", "gpus\n"))
    chart(dependencies=[{"name": "lib", "alias": "other", "version": "1.x", "repository": "file://../lib"}])
    before = every_file()
    assert places("resource-name-typo") == [("lib/values.yaml", 2)]
    assert every_file() == before
    assert Path("lib").resolve() in Release(Chart("app")).inputs()
    assert ("lib/templates/pod.yaml", 22) in places("resource-name-typo", "other: {mode: literal}")


def test_a_computed_field_is_not_blamed_on_a_value_that_equals_it():
    write(f"{chart()}/templates/pod.yaml", POD.replace("quote .Values.tensor", "add1 .Values.extra | quote"))
    write("app/values.yaml", DEFAULTS + "other: 4\n")
    found = places("launcher-gpu-count", "extra: 3\nunused: 4\ngpus: 3")
    assert found == [("0.yaml", 3)]


@pytest.mark.parametrize(
    ("flag", "values", "place"),
    [
        ("mul .Values.tensor 2", ["tensor: 3"], ("app/templates/pod.yaml", None)),
        ("mul .Values.tensor .Values.stages", ["stages: 2"], ("app/templates/pod.yaml", None)),
        (".Values.tensor", ["\ngpus: 1"], ("0.yaml", 2)),
        (".Values.tensor", ["tensor: 2", "gpus: 1"], ("1.yaml", 1)),
        (".Values.tensor", ["gpus: 1", "tensor: 2"], ("1.yaml", 1)),
        (".Values.tensor", ["gpus: 1\ntensor: 2"], ("0.yaml", 2)),
        (None, [], ("app/values.yaml", 3)),
    ],
)
def test_the_flag_or_the_request_is_blamed_by_who_set_it(flag, values, place):
    chart(values=DEFAULTS.replace(": 1\n", ": 4\n") + "stages: 1\n")
    written = f'"{{{{ {flag} }}}}"' if flag else '"8"'
    write("app/templates/pod.yaml", POD.replace("{{ quote .Values.tensor }}", written))
    assert places("launcher-gpu-count", *values) == [place]


@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ('plain: "*Hunter2Xy"', "app/templates/secret.yaml.*unknown anchor"),
        ('plain: "{{Hunter2Xy}}"', "app/templates/secret.yaml.*invalid map key"),
        ('plain: "!!int Hunter2Xy"', "app/templates/secret.yaml.*cannot decode"),
        ("plain: *Hunter2Xy", "v.yaml.*unknown anchor"),
        ("lower: Hunter2-Xy", "'/lower'.*does not match pattern"),
        ("lower: it's Hunter2", "'/lower'.*does not match pattern"),
        ("refused: Hunter2-Xy", "app/templates/secret.yaml.*is too weak"),
    ],
)
def test_an_error_quotes_no_value(values, kept):
    write(f"{chart()}/values.schema.json", json.dumps({"properties": {"lower": {"pattern": "^[a-z]+$"}}}))
    refusal = '{{ with .Values.refused }}{{ fail (printf "%s is too weak" .) }}{{ end }}'
    write("app/templates/secret.yaml", refusal + "kind: Secret\nstringData:\n  a: {{ .Values.plain }}\n")
    with pytest.raises(RenderError, match=kept) as raised:
        Release(Chart("app"), [write("v.yaml", values)]).render(Programs())
    assert "Hunter2" not in str(raised.value)


def test_a_mistyped_folder_is_called_one():
    assert "no such folder exists" in run("check", "--chart", "charts/typo").output


def test_an_archive_has_no_line_of_its_own():
    helm("package", chart())
    assert places("resource-name-typo", "mode: literal", name="app-1.0.0.tgz") == [("0.yaml", None)]


@pytest.mark.parametrize("style", ["", "|"])
def test_inline_values_are_placed_though_a_mark_breaks_the_render(style):
    (document,) = read_all(Source("release.yaml", f'values: {style}\n  mode: "1"\n  gpus: 1\n  token: hunter2\n'))
    release = Release(Chart(chart()), [InlineValues({"mode": "1", "gpus": 1}, document, ("values",))])
    (pod,) = read_manifests(release.render(Programs()), strict=False)
    (place,) = release.places([Fault(Finding("max-gpus", "deny", "", "", GPUS), pod)], Programs())
    assert (place.file, place.line, place.chart_source) == ("release.yaml", 3, "app/templates/pod.yaml")


@pytest.mark.parametrize(
    "values", ["{a: hunter2, tensor: 4, b: hunter2}", "tensor: 4 # hunter2", "script: vllm serve m -tp 4 --x hunter2"]
)
def test_nothing_beside_the_value_is_quoted(values):
    output = run("check", "--chart", chart(), "--values", write("v.yaml", values)).output
    assert "v.yaml:1" in output
    assert "hunter2" not in output


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin"])
def test_values_from_a_pipe_are_read_once(pipe):
    result = run_process("check", "--chart", chart(), "--values", pipe, "--format=json", input="\ntensor: 4\n")
    assert [each["line"] for each in json.loads(result.stdout)["findings"]] == [2]


def test_the_release_has_its_name_and_namespace_and_no_test_hook():
    hook = "apiVersion: v1\nkind: Pod\nmetadata: {name: hook, annotations: {helm.sh/hook: test}}"
    write(f"{chart()}/templates/test.yaml", hook)
    (pod,) = read_manifests(Release(Chart("app"), name="mine", namespace="ml").render(Programs()), strict=False)
    assert pod.value["metadata"] == {"name": "mine-app", "namespace": "ml"}


@pytest.mark.parametrize("constraint", [">=1.99.0-0", "<1.12", ">1.98 <1.100"])
def test_a_kube_version_needs_no_cluster(constraint):
    assert "kind: Pod" in Release(Chart(chart(kubeVersion=constraint))).render(Programs()).text


def test_a_library_renders_nothing():
    helm("package", chart(type="library"))
    assert [Release(Chart(each)).render(Programs()).text for each in ("app", "app-1.0.0.tgz")] == ["", ""]


@pytest.mark.parametrize(("values", "words"), [("mode: x", "no such mode"), ("a: [", "failed to parse v.yaml")])
def test_a_failure_is_told_in_helms_words(values, words):
    with pytest.raises(RenderError, match=words):
        Release(Chart(chart()), [write("v.yaml", values)]).render(Programs())


def test_a_remote_chart_is_pulled_only_if_allowed_and_then_once(server):
    releases = [Release(Chart("remote", server.url, "1.0.0"), name=name) for name in "ab"]
    with pytest.raises(RenderError, match=f"--allow-remote {server.url}/remote "):
        releases[0].render(Programs())
    assert not server.asked
    assert all("kind: Pod" in each.render(Programs(remote_globs=[f"{server.url}/*"])).text for each in releases)
    assert server.asked == ["/index.yaml", "/remote-1.0.0.tgz"]


def test_a_chart_of_an_added_repository_is_traced_with_one_pull(server):
    helm("repo", "add", "ours", server.url)
    assert places("launcher-gpu-count", "tensor: 4", name="ours/remote") == [("0.yaml", 1)]
    assert server.asked.count("/remote-1.0.0.tgz") == 1


def test_a_remote_dependency_is_fetched_only_if_it_is_on_and_allowed(server):
    chart(dependencies=[{"name": "remote", "version": "^1.0", "repository": server.url, "condition": "remote.use"}])
    before = every_file()
    off, on = (Release(Chart("app"), [InlineValues({"remote": {"use": use}})]) for use in (False, True))
    assert off.render(Programs()).text.count("kind: Pod") == 1
    with pytest.raises(RenderError, match=r"missing in charts/ directory: remote.*--allow-remote"):
        on.render(Programs())
    assert not server.asked
    assert on.render(Programs(remote_globs=[server.url])).text.count("kind: Pod") == 2
    assert every_file() == before


def test_a_schema_does_not_reach_the_network(server):
    write(f"{chart()}/values.schema.json", json.dumps({"$ref": f"{server.url}/schema.json"}))
    helm("package", "app")
    assert all("kind: Pod" in Release(Chart(each)).render(Programs()).text for each in ("app", "app-1.0.0.tgz"))
    assert not server.asked


def test_no_plugin_runs(tmp_path):
    plugin, ran = tmp_path / "helm/DATA/plugins/getter", tmp_path / "ran"
    about = {"name": "getter", "version": "1.0.0", "downloaders": [{"command": "get", "protocols": ["ours"]}]}
    write(plugin / "plugin.yaml", json.dumps(about))
    Path(write(plugin / "get", f"#!/bin/sh\n{shutil.which('touch')} {ran}\n")).chmod(0o755)
    with pytest.raises(RenderError, match="ours"):
        Release(Chart("ours://charts/app.tgz", is_named_by_user=True)).render(Programs())
    assert not ran.exists()
    subprocess.run(["helm", "pull", "ours://charts/app.tgz"], capture_output=True, check=False)
    assert ran.exists()  # so helm by itself would have run it

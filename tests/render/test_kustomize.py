"""Overlays, rendered by the real kustomize and kubectl."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gpuwarden.install.sandbox import programs
from gpuwarden.offline.kustomize import included_by, is_component
from gpuwarden.offline.render.kustomize import Overlay
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.offline.render.remotes import refused_addresses
from tests.live import KUBERNETES, helm_folder, tool
from tests.render.file_server import serving
from tests.support import run

BASE = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec:
      containers:
      - name: proxy
        image: envoy:1
      - name: server
        image: vllm/vllm-openai:v0.10.1
        args: [--model, org/model]
        resources:
          limits:
            nvidia.com/gpu: 1
"""
TYPO = BASE.replace("nvidia.com/gpu: 1", "nvidia.com/gpus: 1 # here")
MERGE = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  template:
    spec:
      containers:
      - name: server
        resources:
          limits:
            nvidia.com/gpu: 0.5 # here
"""
SERVER = "/spec/template/spec/containers/1"
GPUS = f"{SERVER}/resources/limits/nvidia.com~1gpu"
ON_BASE = "resources: [../base]\nnamePrefix: prod-\n"
COMPONENT = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n"


def inline(patch):
    return "patches:\n- target: {kind: Deployment}\n  patch: |-\n" + "".join(f"    {x}\n" for x in patch.splitlines())


def write(files):
    for name, text in files.items():
        path = Path(name if "." in name else f"{name}/kustomization.yaml")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def check(*arguments):
    """Checks the overlay prod, and that no file changes."""
    before = files()
    result = run("check", "-k", "prod", *arguments)
    assert files() == before
    return result


def places(*arguments):
    return [(each["file"], each["line"]) for each in json.loads(check("-o", "json", *arguments).stdout)["findings"]]


def marked_line():
    lines = ((path, at, line) for path, data in files().items() for at, line in enumerate(data.splitlines(), 1))
    return next((str(path), at) for path, at, line in lines if b"# here" in line)


@pytest.fixture(scope="module")
def helm_3():
    return helm_folder(3) / "helm"


@pytest.fixture(autouse=True, params=["kustomize", "kubectl"])
def repository(request, tmp_path, monkeypatch):
    """A working folder with a base, and a PATH with only one of the two programs."""
    builder = tool("kustomize") if request.param == "kustomize" else programs.control_plane(KUBERNETES) / "kubectl"
    for folder in ("bin", "repository"):
        (tmp_path / folder).mkdir()
    for program in (builder, tool("helm"), Path(shutil.which("git"))):
        (tmp_path / "bin" / program.name).symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "repository")
    write({"base": "resources: [llm.yaml]\n", "base/llm.yaml": BASE, "prod": ON_BASE})


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "served") as served:
        yield served


MISTAKES = {
    "base": {"base/llm.yaml": TYPO},
    "base whose containers move": {
        "base/llm.yaml": TYPO,
        "prod": ON_BASE + inline(MERGE.partition("        resources")[0] + "        workingDir: /a"),
    },
    "second document": {"base/llm.yaml": BASE.replace("{name: llm}", "{name: other}") + "---\n" + TYPO},
    "patch file": {"prod": ON_BASE + "patches: [{path: p.yaml}]", "prod/p.yaml": MERGE},
    "inline patch": {"prod": ON_BASE + inline(MERGE)},
    "later of two equal patches": {
        "prod": ON_BASE + "patches: [{path: z.yaml}, {path: p.yaml}]",
        "prod/z.yaml": MERGE.replace("# here", ""),
        "prod/p.yaml": MERGE,
    },
    "component": {"prod": ON_BASE + "components: [../gpu]", "gpu": COMPONENT + inline(MERGE)},
    "operation's value": {"prod": ON_BASE + inline(f"- op: replace\n  path: {GPUS}\n  value: 0.5 # here")},
    "operation's path": {"prod": ON_BASE + inline(f"- op: add\n  path: {GPUS}s # here\n  value: 1")},
    "move": {"prod": ON_BASE + inline(f"- op: move\n  from: {GPUS}\n  path: {GPUS}s # here")},
    "key whose value is replaced": {
        "base/llm.yaml": TYPO,
        "prod": ON_BASE + inline(f"- op: replace\n  path: {GPUS}s\n  value: 1"),
    },
    "flag": {
        "prod": ON_BASE + "patches: [{path: p.yaml, target: {kind: Deployment}}]",
        "prod/p.yaml": f"- op: add\n  path: {SERVER}/args/-\n  value: --tensor-parallel-size=4 # here\n",
    },
    "images": {
        "prod": ON_BASE + "images:\n- name: vllm/vllm-openai\n  newName: rocm/vllm # here\n",
    },
    "image's name and tag": {
        "prod": ON_BASE + "images:\n- name: vllm/vllm-openai # here\n  newName: rocm/vllm\n  newTag: v1\n",
    },
    "two patches in one string": {
        "prod": ON_BASE
        + inline(MERGE.partition("spec")[0] + "---\n" + MERGE).replace("target: {kind: Deployment}\n  ", "")
    },
    "saved on Windows": {"prod": "\ufeff" + (ON_BASE + inline(MERGE)).replace("\n", "\r\n")},
    "fewer GPUs than the base's flag needs": {
        "base/llm.yaml": BASE.replace("gpu: 1", "gpu: 2").replace("org/model", "org/model, -tp=2"),
        "prod": ON_BASE + inline(MERGE.replace("0.5", "1")),
    },
    "base's flag, with its GPUs restated": {
        "base/llm.yaml": BASE.replace("org/model]", "org/model, -tp=2] # here"),
        "prod": ON_BASE + inline(MERGE.replace("0.5 # here", "1")),
    },
    "limit that leaves the base's request behind": {
        "base/llm.yaml": BASE.replace("gpu: 1", "gpu: 2") + "          requests: {nvidia.com/gpu: 2}\n",
        "prod": ON_BASE + inline(MERGE.replace("0.5", "1")),
    },
    "more GPUs than the base's server takes": {"prod": ON_BASE + inline(MERGE.replace("0.5", "2"))},
    "replacement": {
        "prod": ON_BASE + "configMapGenerator:\n- name: sizes\n  literals:\n  - gpus=500m # here\n"
        "replacements:\n- source: {kind: ConfigMap, fieldPath: data.gpus}\n  targets:\n  - select: {kind: Deployment}\n"
        "    fieldPaths: ['spec.template.spec.containers.1.resources.limits.[nvidia.com/gpu]']\n",
        "base/llm.yaml": BASE.replace("gpu: 1", 'gpu: "1"'),
    },
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_shown_at_its_line(mistake):
    write(MISTAKES[mistake])
    assert set(places()) == {marked_line()}


def test_a_good_overlay_passes():
    assert places() == []


def test_a_fault_in_a_shared_base_is_told_once():
    write({"base/llm.yaml": TYPO, "test": "resources: [../base]\nnameSuffix: -test"})
    assert places("-k", "test") == [marked_line()]


def test_a_value_that_cannot_be_followed_gives_the_base_without_a_line():
    write({"base/llm.yaml": TYPO, "prod": ON_BASE + inline(f"- {{op: test, path: {GPUS}s, value: 1}}")})
    assert [(file, line or 0) for file, line in places()] == [("base/llm.yaml", 0)]


def test_the_rest_of_a_command_line_is_hidden():
    write({"prod": ON_BASE + inline(f"- {{op: add, path: {SERVER}/args, value: [--api-key=hush, -tp=4]}}")})
    output = check().output
    assert "prod/kustomization.yaml:6" in output
    assert "hush" not in output


def test_what_is_no_overlay_is_refused(monkeypatch):
    write({"gpu": COMPONENT, "empty/a.txt": ""})
    assert is_component(Path("gpu"))
    for folder, words in (("gpu", "a Component"), ("empty", "no kustomization"), ("absent", "not a folder")):
        with pytest.raises(RenderError, match=words):
            Overlay(folder).render(Programs())
    monkeypatch.setenv("PATH", "empty")
    assert "neither kustomize nor kubectl" in check().output


def test_files_outside_the_folder_need_the_keyword():
    write({"prod": "resources: [../base/llm.yaml]"})
    assert "kind: Deployment" in Overlay("prod", loads_any_file=True).render(Programs()).text
    with pytest.raises(RenderError, match="security"):
        Overlay("prod").render(Programs())


def test_no_function_runs(tmp_path):
    function = "metadata: {name: f, annotations: {config.kubernetes.io/function: 'exec: {path: ./f.sh}'}}"
    write({"prod": ON_BASE + "transformers: [f.yaml]", "prod/f.yaml": f"apiVersion: a/v1\nkind: F\n{function}"})
    write({"prod/f.sh": f"#!/bin/sh\n: > {tmp_path}/ran\n"})
    Path("prod/f.sh").chmod(0o755)
    assert "cannot be rendered" in check().output
    assert not (tmp_path / "ran").exists()


def test_a_remote_file_is_fetched_only_if_allowed(server):
    (server.folder / "llm.yaml").write_text(TYPO)
    write({"base": f"resources: ['{server.url}/llm.yaml']"})
    assert refused_addresses(Overlay("prod"), Programs()) == [f"{server.url}/llm.yaml"]
    assert f"--allow-remote {server.url}/llm.yaml" in check().output
    assert server.asked == []
    assert [file for file, _ in places("--allow-remote", f"{server.url}/*")] == ["prod/kustomization.yaml"]


def test_what_a_remote_base_fetches_must_be_allowed_too(server, tmp_path):
    (server.folder / "llm.yaml").write_text(BASE)
    remote = tmp_path / "remote"
    write({f"{remote}/app/kustomization.yaml": f"resources: ['{server.url}/llm.yaml']"})
    for words in ("init -b main", "add .", "-c user.name=a -c user.email=a@b commit -m a"):
        subprocess.run(["git", *words.split()], cwd=remote, check=True, capture_output=True)
    write({"prod": f"resources: ['file://{remote}//app?ref=main&submodules=false']\n" + inline(MERGE)})
    assert f"--allow-remote 'file://{remote}//app*'" in check().output
    assert f"would fetch {server.url}" in check("--allow-remote", "file://*").output
    assert server.asked == []
    assert places("--allow-remote", "file://*", "--allow-remote", f"{server.url}/*") == [marked_line()]


def test_a_chart_is_pulled_into_a_copy_if_allowed(server, tmp_path):
    write({"llm/Chart.yaml": "{apiVersion: v2, name: llm, version: 1.0.0}", "llm/values.yaml": "a: 1"})
    write({"llm/templates/llm.yaml": BASE})
    subprocess.run(["helm", "package", "llm", "-d", server.folder], check=True, capture_output=True)
    subprocess.run(["helm", "repo", "index", server.folder], check=True, capture_output=True)
    write({"prod": f"helmCharts: [{{name: llm, version: 1.0.0, repo: '{server.url}'}}]\n" + inline(MERGE)})
    assert f"--allow-remote {server.url}/llm" in check().output
    assert server.asked == []
    result = check("--allow-remote", f"{server.url}/llm")
    # The kustomize in kubectl 1.34 asks for Helm's version with a flag that Helm 4 lacks.
    expected = "{}:{}".format(*marked_line()) if (tmp_path / "bin/kustomize").exists() else "helm"
    assert expected in result.output


@pytest.mark.parametrize("settings", ["helmGlobals: {configHome: here}", "helmGlobals: {chartHome: /charts}"])
def test_helm_is_kept_in_the_copy(settings):
    write({"prod": f"{settings}\nhelmCharts: [{{name: llm}}]"})
    assert "Home " in check().output


def test_all_that_an_overlay_uses_is_listed():
    uses = "transformers: [t.yaml]\nconfigMapGenerator: [{name: a, files: [key=a.txt]}]\nreplacements: [{path: r.yaml}]"
    write({"prod": ON_BASE + uses, "prod/t.yaml": "kind: PatchTransformer\npath: p.yaml", "base": "bases: [../prod]"})
    assert {os.path.relpath(path) for path in included_by(Path("prod"))} == {
        "base",
        "base/kustomization.yaml",
        *(f"prod/{name}" for name in ("kustomization.yaml", "t.yaml", "p.yaml", "a.txt", "r.yaml")),
    }


SECRET = "    apiVersion: v1\n    kind: Secret\n    stringData: {pw: HUNTER2}\n"
ECHOES = {
    "secretGenerator: [{name: s, literals: [pw=HUNTER2, HUNTER2]}]": "expected key=value",
    f"secretGenerator: [{{name: s, literals: [pw={'HUNTER2' * 200}, oops]}}]": "literal sources",
    "secretGenerator: [{name: s, envs: [s.env]}]": "invalid utf8",
    f"patches:\n- patch: |\n{SECRET}": "unable to parse SM or JSON patch",
    f"patches:\n- path: p.yaml\n  patch: |\n{SECRET}": "can't be set at the same time",
    "patches: [{patch: '- {op: add, path: /a, value: HUNTER2}'}]": "must specify a target",
    f"patchesStrategicMerge:\n- |\n{SECRET}": "PatchStrategicMergeTransformer",
    f"transformers:\n- |\n{SECRET}": "accumulating resources",
    "resources: [s.yaml]": "unknown anchor",
}


@pytest.mark.parametrize(("kustomization", "cause"), ECHOES.items(), ids=ECHOES.values())
def test_an_error_gives_its_cause_and_no_secret(kustomization, cause):
    write({"prod": kustomization, "prod/s.yaml": "kind: Secret\nstringData: {pw: *HUNTER2}"})
    Path("prod/s.env").write_bytes(b"pw=HUNTER2\xff\n")
    output = check().output
    assert cause in output
    assert "HUNTER2" not in output


def test_a_patch_is_not_blamed_for_a_fault_of_a_chart(tmp_path, helm_3):
    if not (tmp_path / "bin/kustomize").exists():  # the kustomize in kubectl 1.34 cannot run Helm 4
        (tmp_path / "bin/helm").unlink()
        (tmp_path / "bin/helm").symlink_to(helm_3)
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: llm, version: 1.0.0}",
        "values.yaml": "a: 1",
        "templates/a.yaml": TYPO,
    }
    write({f"prod/charts/llm/{name}": text for name, text in chart.items()})
    write({"prod": "helmCharts: [{name: llm}]\npatches: [{path: label.yaml}]"})
    write({"prod/label.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: llm, labels: {team: a}}}"})
    assert [file for file, _ in places()] == ["prod/kustomization.yaml"]


def test_a_file_outside_the_working_folder_is_named_by_its_whole_path(monkeypatch):
    write({"base/llm.yaml": TYPO})
    base = Path("base/llm.yaml").resolve()
    monkeypatch.chdir("prod")
    (finding,) = json.loads(run("check", "-k", ".", "-o", "json").stdout)["findings"]
    assert finding["file"] == str(base)

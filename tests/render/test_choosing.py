"""What `--render` and the project file choose to render, with the real helm and kustomize."""

import copy
import shutil
import subprocess
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from tests.render.file_server import serving
from tests.render.gitops_repository import Checked, application, chart, helm_release, path_with_renderers, project
from tests.support import pod, run, write

HALF = "values:\n    gpus: 0.5"
HALF_A_GPU = pod({"nvidia.com/gpu": "0.5"})
OURS = "repoURL: https://git.example.com/team/cluster.git"
PINNED = f"{OURS}\n    targetRevision: v1.0.0"


@pytest.fixture(autouse=True)
def _repository(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_with_renderers())
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / name))
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    monkeypatch.chdir(tmp_path / "repo")
    subprocess.run(["git", "remote", "add", "origin", "git@git.example.com:team/cluster.git"], check=True)
    chart("charts/model")


@pytest.fixture
def charts_served(tmp_path):
    """The address of a chart repository that holds `model`, and the paths asked of it."""
    with serving(tmp_path / "served") as server:
        subprocess.run(["helm", "package", "charts/model", "-d", server.folder], check=True, capture_output=True)
        subprocess.run(["helm", "repo", "index", server.folder], check=True)
        shutil.rmtree("charts")
        yield server.url, server.asked


def put(name, *documents):
    write(Path(name), *documents)


def test_charts_are_rendered_but_not_subcharts_or_libraries():
    chart("charts/half", gpus=0.5)
    chart("charts/model/charts/sub")
    chart("charts/common", more="type: library")
    checked = Checked("--render", ".")
    assert checked.places == ["charts/half/values.yaml:1"]
    assert checked.summary["renders"] == 2
    assert "unrenderedCharts" not in checked.summary


def test_only_the_outermost_overlay_is_rendered_and_files_that_it_leaves_out_are_judged():
    put("base/kustomization.yaml", "resources: [pod.yaml]")
    put("base/pod.yaml", HALF_A_GPU)
    put("base/stray.yaml", HALF_A_GPU)
    put("mend/kustomization.yaml", "kind: Component\npatches: [{path: one.yaml}]")
    put("mend/one.yaml", pod({"nvidia.com/gpu": "1"}))
    put("prod/Kustomization", "resources: [../base]\ncomponents: [../mend]")
    put("prod/notes.yaml", "a: b")
    checked = Checked("--render", "base", "mend", "prod")
    assert [each["file"] for each in checked.findings] == ["base/stray.yaml"]
    assert (checked.summary["renders"], checked.summary["skipped"]) == (1, 1)


def test_the_files_of_a_failed_render_are_judged_as_they_are():
    put("app/kustomization.yaml", "resources: [pod.yaml, gone.yaml]")
    put("app/pod.yaml", HALF_A_GPU)
    checked = Checked("--render", "app")
    assert (checked.status, [each["file"] for each in checked.findings]) == (2, ["app/pod.yaml"])


def test_overlays_that_include_each_other_are_an_error():
    put("a/kustomization.yaml", "resources: [../b]")
    put("b/kustomization.yaml", "resources: [../a]")
    assert Checked("--render", "a", "b").status == 2


def test_excludes_hold():
    chart("charts/half", gpus=0.5)
    checked = Checked("--render", ".", "--exclude", "half")
    assert (checked.status, checked.summary["renders"]) == (0, 1)


def test_a_release_is_judged_once_and_so_is_its_neighbour_in_the_file():
    values = f"{HALF}\n    resources: {{limits: {{nvidia.com/gpu: 0.5}}}}"
    put("apps/chat.yaml", helm_release(values), HALF_A_GPU)
    checked = Checked("--render", ".")
    assert [(each["name"], each["namespace"]) for each in checked.findings] == [("chat", "ml"), ("p", "default")]
    assert (checked.places[0], checked.summary["renders"]) == ("apps/chat.yaml:7", 1)


@pytest.mark.parametrize(
    ("rest", "places"),
    [
        ("valuesFrom: [{kind: ConfigMap, name: sizes}]", ["apps/sizes.yaml:6"]),
        ("valuesFrom: [{kind: ConfigMap, name: sizes}]\n  values: {gpus: 1}", []),
        (
            "valuesFrom: [{kind: ConfigMap, name: sizes, valuesKey: half, targetPath: gpus}]\n  values: {gpus: 1}",
            ["apps/sizes.yaml:7"],
        ),
    ],
)
def test_values_from_config_maps_are_laid_in_flux_s_order(rest, places):
    data = "data:\n  values.yaml: |\n    gpus: 0.5\n  half: '0.5'\n"
    put("apps/sizes.yaml", f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: sizes}}\n{data}")
    put("apps/chat.yaml", helm_release(rest))
    assert Checked("--render", ".").places == places


@pytest.mark.parametrize(
    ("written", "patched", "places"), [(0.5, 1, []), (1, 0.5, ["prod/size.yaml:6"]), (0.5, None, ["base/chat.yaml:7"])]
)
def test_a_release_is_judged_as_its_overlay_renders_it(written, patched, places):
    put("base/chat.yaml", helm_release(f"values:\n    gpus: {written}"))
    put("base/kustomization.yaml", "resources: [chat.yaml]")
    head = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: chat, namespace: ml}\n"
    put("prod/size.yaml", f"{head}spec:\n  values:\n    {f'gpus: {patched}' if patched else 'other: 1'}\n")
    put("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: size.yaml}]")
    checked = Checked("--render", ".")
    assert (checked.places, checked.summary["renders"]) == (places, 2)


def test_values_that_a_generator_reads_are_traced_to_their_file():
    put("app/chat.yaml", helm_release("valuesFrom: [{kind: ConfigMap, name: sizes}]"))
    put("app/values.yaml", "# sizes\ngpus: 0.5\n")
    generator = "[{name: sizes, files: [values.yaml], options: {disableNameSuffixHash: true}}]"
    put("app/kustomization.yaml", f"resources: [chat.yaml]\nconfigMapGenerator: {generator}")
    assert Checked("--render", ".").places == ["app/values.yaml:2"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (helm_release(f"valuesFrom: [{{kind: Secret, name: s}}]\n  {HALF}"), "Secret"),
        (helm_release(f"postRenderers: [{{kustomize: {{}}}}]\n  {HALF}"), "post-renderers"),
        (helm_release(HALF, "model", "kind: HelmRepository, name: gone"), "source is not in the files"),
        (helm_release("values: [1]"), "not a map"),
        (application("source: {repoURL: 'https://x.example/other', path: charts/model, helm: {a: b}}"), "another git"),
        (
            application(f"source:\n    {PINNED}\n    path: charts/model\n    helm: {{valueFiles: [a.yaml]}}"),
            "a.yaml",
        ),
    ],
)
def test_what_we_cannot_see_is_counted_and_is_no_error(text, reason):
    put("apps/chat.yaml", text)
    checked = Checked("--render", "apps")
    assert (checked.status, checked.summary["unrenderedCharts"]) == (0, 1)
    assert reason in checked.notes


def test_a_release_that_flux_itself_patches_is_unjudged():
    put("apps/chat.yaml", helm_release(HALF))
    patch = {"target": {"kind": "HelmRelease"}, "patch": "[{op: add, path: /spec/values/gpus, value: 1}]"}
    head = {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": "apps"}}
    put("clusters/apps.yaml", {**head, "spec": {"path": "./apps", "patches": [patch]}})
    checked = Checked("--render", "apps", "clusters")
    assert (checked.status, checked.summary["unrenderedCharts"]) == (0, 1)


def test_a_remote_chart_is_fetched_only_if_allowed(charts_served):
    url, asked = charts_served
    head = {"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "models"}}
    put("sources/models.yaml", {**head, "spec": {"url": url}})
    put("apps/chat.yaml", helm_release(HALF, "model", "kind: HelmRepository, name: models"))
    refused = Checked("--render", "apps")
    assert (refused.status, refused.summary["unrenderedCharts"], asked) == (0, 1, [])
    assert url in refused.notes
    assert "--allow-remote" in refused.notes
    assert Checked("--render", "apps", "--allow-remote", f"{url}/*").places == ["apps/chat.yaml:7"]
    project(f"render: true\n  allowRemote: ['{url}']")
    assert Checked("apps").places == ["apps/chat.yaml:7"]


def test_a_remote_base_or_dependency_is_unjudged_and_not_fetched(charts_served):
    url, asked = charts_served
    chart("umbrella", more=f"dependencies: [{{name: model, version: 1.0.0, repository: '{url}'}}]")
    put("app/kustomization.yaml", f"resources: ['{url}/pod.yaml?token=hidden']")
    checked = Checked("--render", ".")
    assert (checked.status, asked) == (0, [])
    assert (checked.summary["unrenderedCharts"], checked.summary["unrenderedOverlays"]) == (1, 1)
    assert "hidden" not in checked.notes


def test_a_note_names_only_the_addresses_that_would_be_fetched(charts_served):
    url, asked = charts_served
    chart("common", more="type: library")
    listed = {"common": "file://../common", "model": url, "cache": "@team"}
    dependencies = [{"name": name, "version": "1.0.0", "repository": at} for name, at in listed.items()]
    chart("umbrella", more=f"dependencies: {dependencies}")
    notes = Checked("--render", ".").notes
    assert (f"{url}/model" in notes, " team/cache" in notes, "common" in notes, asked) == (True, True, False, [])


def test_a_failure_that_only_mentions_the_flag_is_an_error():
    put("charts/model/templates/pod.yaml", '{{ fail "this needs --allow-remote-access" }}')
    checked = Checked("--render", ".")
    assert (checked.status, checked.summary["errors"], checked.notes) == (2, 1, "")


def test_a_library_alone_is_neither_unjudged_nor_an_error():
    chart("common", more="type: library")
    checked = Checked("--render", "common")
    assert (checked.status, checked.summary.get("unrenderedCharts")) == (0, None)


@pytest.mark.parametrize(
    ("helm", "places"),
    [
        ("valueFiles: [../../sizes/half.yaml]", ["sizes/half.yaml:1"]),
        ("valueFiles: [/sizes/half.yaml, gone.yaml]\n      ignoreMissingValueFiles: true", ["sizes/half.yaml:1"]),
        ("values: |\n        gpus: 0.5", ["apps/chat.yaml:11"]),
        ("values: 'gpus: 0.5'\n      valuesObject: {other: 1}", []),
        (
            "valuesObject: {gpus: 1}\n      parameters:\n        - name: gpus\n          value: '0.5'",
            ["apps/chat.yaml:13"],
        ),
    ],
)
def test_an_application_s_values(helm, places):
    put("sizes/half.yaml", "gpus: 0.5")
    put("apps/chat.yaml", application(f"source:\n    {OURS}\n    path: charts/model\n    helm:\n      {helm}"))
    checked = Checked("--render", ".")
    assert (checked.places, checked.summary["renders"]) == (places, 1)
    assert all(each["namespace"] == "serving" for each in checked.findings)


def test_an_application_takes_values_from_another_of_its_sources(charts_served):
    url, _ = charts_served
    put("sizes/half.yaml", "gpus: 0.5")
    remote = f"{{repoURL: '{url}', chart: model, targetRevision: 1.0.0, helm: {{valueFiles: [$git/sizes/half.yaml]}}}}"
    put("apps/chat.yaml", application(f"sources:\n    - {remote}\n    - {OURS}\n      ref: git"))
    assert Checked("--render", ".", "--allow-remote", url).places == ["sizes/half.yaml:1"]


def test_an_overlay_gets_the_namespace_of_its_application():
    put("app/kustomization.yaml", "resources: [pod.yaml]")
    put("app/pod.yaml", HALF_A_GPU)
    put("apps/chat.yaml", application(f"source:\n    {OURS}\n    path: app"))
    assert [each["namespace"] for each in Checked("--render", "app", "apps").findings] == ["serving"]


@pytest.mark.parametrize(
    ("changed", "namespaces"),
    [
        ("half.yaml", ["serving"]),
        ("charts/model/templates/_helpers.tpl", ["serving"]),
        ("app/pod.yaml", ["training"]),
        ("other.yaml", []),
        (".gpuwarden.yaml", ["serving", "training"]),
    ],
)
def test_the_hook_renders_only_the_listed_recipes_that_a_change_affects(changed, namespaces):
    project(
        "charts: [{chart: charts/model, values: [half.yaml], namespace: serving}]\n"
        "  overlays: [{path: app, namespace: training}]"
    )
    put("half.yaml", "gpus: 0.5")
    put("charts/model/templates/_helpers.tpl", '{{- define "a" }}a{{ end }}')
    put("app/kustomization.yaml", "resources: [pod.yaml]")
    put("app/pod.yaml", HALF_A_GPU)
    put("other.yaml", "a: b")
    checked = Checked("--skip-other-files", changed)
    assert [each["namespace"] for each in checked.findings] == namespaces
    assert checked.summary.get("renders", 0) == len(namespaces)


@pytest.mark.parametrize(("changed", "renders"), [("app/a.yaml", 2), ("charts/model/values.yaml", 3)])
def test_the_hook_finds_the_releases_that_a_change_affects(changed, renders):
    project("render: true")
    for name in "ab":
        put(f"app/{name}.yaml", helm_release("values: {}", name=name))
    put("app/kustomization.yaml", "resources: [a.yaml, b.yaml]")
    assert Checked("--skip-other-files", changed).summary["renders"] == renders


@pytest.mark.parametrize(
    ("name", "data"), [("a.tpl", b"{{ x }}: ["), ("a.env", b"A=b: [\nC=d"), ("charts/a.tgz", b"\x1f\x8b\0\xff")]
)
def test_the_hook_passes_over_parts_of_charts_where_nothing_is_rendered(name, data):
    Path(name).write_bytes(data)
    assert Checked("--skip-other-files", name).status == 0


@pytest.mark.parametrize("command", [("policy", "validate", ".gpuwarden.yaml"), ("check", ".")])
def test_listed_paths_must_exist(command):
    project("charts: [{chart: charts/model, values: [gone.yaml]}]\n  overlays: [{path: nowhere}]")
    result = run(*command)
    assert result.exit_code
    assert "spec.charts[0].values[0]" in result.output
    assert "spec.overlays[0].path" in result.output


def test_the_stored_project_file_is_valid():
    assert run("policy", "validate", Path(__file__).parents[1] / "stored/v1-0.3/project-rendering.yaml").exit_code == 0


def _paths_in(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from _paths_in(item, (*path, key))


@pytest.mark.parametrize("odd", [None, 7, ["a"], {"a": 1}, "a\0b", "x" * 5000], ids=lambda each: repr(each)[:9])
def test_an_odd_value_in_any_field_gives_no_traceback(odd):
    remote = {"repoURL": "http://127.0.0.1:1", "chart": "a", "targetRevision": "1"}
    helm = {
        "valueFiles": ["$git/charts/model/values.yaml"],
        "values": "a: b",
        "parameters": [{"name": "a", "value": "b"}],
    }
    sources = [{**remote, "helm": helm}, {"repoURL": "cluster", "ref": "git", "path": "charts"}]
    release = {
        "chart": {"spec": {"chart": "a", "valuesFiles": [], "sourceRef": {"kind": "HelmRepository", "name": "a"}}},
        "valuesFrom": [{"kind": "ConfigMap", "name": "a", "valuesKey": "a", "targetPath": "a"}],
    }
    objects = [
        ("argoproj.io/v1alpha1", "Application", {"spec": {"sources": sources, "destination": {"namespace": "a"}}}),
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", {"spec": release}),
        ("source.toolkit.fluxcd.io/v1", "HelmRepository", {"spec": {"url": remote["repoURL"]}}),
        ("kustomize.toolkit.fluxcd.io/v1", "Kustomization", {"spec": {"path": "a", "targetNamespace": "a"}}),
        ("v1", "ConfigMap", {"data": {"a": "b"}}),
    ]
    whole = [
        {"apiVersion": version, "kind": kind, "metadata": {"name": "a"}, **rest} for version, kind, rest in objects
    ]
    for *above, key in (path for path in _paths_in(whole) if path[1:2] in (("spec",), ("data",))):
        changed = copy.deepcopy(whole)
        reduce(getitem, above, changed)[key] = odd
        put("apps/all.yaml", *changed)
        assert Checked("--render", "apps").status == 0, (above, key)


def test_a_long_name_is_shortened_as_flux_does():
    put("apps/chat.yaml", helm_release(HALF, name="a" * 60))
    (finding,) = Checked("--render", "apps").findings
    assert (finding["name"][:41], len(finding["name"])) == ("a" * 40 + "-", 53)


@pytest.mark.parametrize(
    ("folder", "more"),
    [
        ("charts", ""),
        ("charts", ", version: 1.0.0"),
        ("charts/used-1.0.0", ", version: 1.0.0, repo: 'http://127.0.0.1:1'"),
    ],
)
def test_an_inflated_chart_does_not_hide_its_neighbours(folder, more):
    chart(f"{folder}/used", gpus=0.5)
    chart("charts/half", gpus=0.5)
    put("charts/loose.yaml", HALF_A_GPU)
    put("kustomization.yaml", f"helmCharts: [{{name: used, releaseName: r, valuesInline: {{gpus: 1}}{more}}}]")
    checked = Checked("--render", ".", "--allow-remote", "http://127.0.0.1:1")
    assert (checked.status, {each["file"] for each in checked.findings}) == (
        1,
        {"charts/half/values.yaml", "charts/loose.yaml"},
    )


def flux_kustomization(more=""):
    head = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: a}\n"
    return f"{head}spec: {{path: ./base, sourceRef: {{kind: GitRepository, name: flux-system}}{more}}}"


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (application(f"source:\n    {OURS}\n    path: base"), 1),
        (application(f"source:\n    {OURS}\n    path: base\n    kustomize: {{components: [../mend]}}"), 0),
        (application("source: {repoURL: 'https://x.example/other', path: base}"), 0),
        (flux_kustomization(), 1),
        (flux_kustomization(", components: [../mend]"), 0),
    ],
)
def test_a_base_that_is_applied_itself_is_rendered_too(text, status):
    put("base/kustomization.yaml", "resources: [pod.yaml]")
    put("base/pod.yaml", HALF_A_GPU)
    put("prod/kustomization.yaml", "resources: [../base]\npatches: [{path: one.yaml}]")
    put("prod/one.yaml", pod({"nvidia.com/gpu": "1"}))
    put("app.yaml", text)
    assert Checked("--render", ".").status == status


def test_a_manifest_that_is_copied_into_a_config_map_is_judged():
    put("app/kustomization.yaml", "configMapGenerator: [{name: a, files: [job.yaml]}]")
    put("app/job.yaml", HALF_A_GPU)
    assert [each["file"] for each in Checked("--render", "app").findings] == ["app/job.yaml"]


def from_git(spec="", chart="./charts/modl", url="https://git.example.com/team/cluster"):
    head = "apiVersion: source.toolkit.fluxcd.io/v1\nkind: GitRepository\nmetadata: {name: git}\n"
    release = helm_release("values: {}", chart, "kind: GitRepository, name: git")
    return f"{release}---\n{head}spec: {{url: '{url}', {spec}}}"


@pytest.mark.parametrize("is_overlaid", [False, True])
@pytest.mark.parametrize(
    ("text", "line", "path"),
    [
        (from_git(), 5, "./charts/modl"),
        (from_git("ref: {branch: main}", "./charts/model, valuesFiles: [prd.yaml]"), 5, "prd.yaml"),
        (application(f"source:\n    {OURS}\n    path: charts/modl\n    helm: {{releaseName: a}}"), 8, "charts/modl"),
        (
            application(
                f"source:\n    {OURS}\n    path: charts/model\n    helm:\n      valueFiles:\n        - prd.yaml"
            ),
            11,
            "prd.yaml",
        ),
    ],
)
def test_a_mistyped_path_is_an_error_at_its_line(text, line, path, is_overlaid):
    put("apps/chat.yaml", text)
    if is_overlaid:
        put("apps/kustomization.yaml", "resources: [chat.yaml]")
    checked = Checked("--render", ".")
    (error,) = checked.report["errors"]
    assert (checked.status, error["file"], error["line"]) == (2, "apps/chat.yaml", line)
    assert path in error["message"]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (from_git("ref: {tag: v1}"), "./charts/modl"),
        (from_git("ref: {branch: release}"), "./charts/modl"),
        (from_git("include: [{repository: {name: more}}]"), "./charts/modl"),
        (from_git(url="https://git.example.com/fork/cluster"), "./charts/modl"),
        (from_git(chart="'./charts/${name}'"), "${name}"),
        (from_git(chart="./vendor/model"), "./vendor/model"),
    ],
)
def test_a_path_that_may_be_in_the_source_is_named_in_a_note(text, path):
    put(".gitmodules", '[submodule "vendor"]\npath = vendor\n')
    put("apps/chat.yaml", text)
    checked = Checked("--render", ".")
    assert (checked.status, path in checked.notes) == (0, True)


def test_values_that_no_release_uses_get_one_note():
    for name in ("used", "prod", "test"):
        put(f"values/{name}.yaml", "resources: {limits: {nvidia.com/gpu: 1}}")
    project("charts: [{chart: charts/model, values: [values/used.yaml]}]")
    (note,) = Checked("--render", ".").notes.splitlines()
    assert "uses values/prod.yaml, values/test.yaml: " in note
    assert not Checked("--render", "values").notes


def test_a_chart_that_fails_gets_one_error():
    project("render: true")
    put("charts/model/templates/pod.yaml", 'kind: Pod\n{{ fail "no" }}')
    files = [f"charts/model/{name}" for name in ("Chart.yaml", "values.yaml", "templates/pod.yaml")]
    (error,) = Checked(*files).report["errors"]
    assert "cannot be rendered" in error["message"]

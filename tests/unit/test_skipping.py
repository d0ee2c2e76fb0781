"""What a folder may hold besides good manifests, and how it is reported."""

import json

import pytest

import gpuwarden
from gpuwarden import limits
from gpuwarden.rules import RULES
from tests.support import GPU, as_list, pod, run, write

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: demo
spec:
  containers:
  - name: main
    image: app:1
    resources:
      limits:
        nvidia.com/gpu: 1
"""
AS_JSON = json.dumps(pod({GPU: 1}), indent=2)
# Text that looks like placeholders, in a manifest that needs no rendering.
BUSY = POD.replace(
    "    image: app:1\n",
    """\
    args: ["$(RANK)", "{{ .Values.x }}"]
    command:
    - |
      {% raw %}
      ${HOME}
      a: #@ b
    workingDir: ${HOME}/<dir>
    image: app:1
""",
)


def image(text, base=POD):
    return base.replace("app:1", text)


def line(text, base=POD):
    return base.replace("    resources:", f"{text}\n    resources:")


TEMPLATES = [
    *map(image, ["{{ .Image }}", "{{cookiecutter.name}}:1", '"{{ get("a") }}"', "{repo}/app", "{}/app", "%s"]),
    *map(image, ["%(image)s", "@IMAGE@", "%IMAGE%", "[[ .image ]]:1", "<%= a ? b : c %>", "<image: yours>", "[${A}]"]),
    *map(image, ["#@ data.values.image", "|{{ .Text | nindent 6 }}", '${big ? "a" : "b"}', "${{ a ? b : c }}"]),
    *map(image, ["[YOUR REGISTRY]/app", "{your registry}/app", "{$repo}/app"]),
    *map(line, ["{% if a %}", "{{- with .a }}", "<% if a %>", "${MORE}", "    $MORE", "%{ if a }", "    __MORE__"]),
    *map(
        line, ["    {more}", "    <more>", "    ...", "% if a:", "{# a\nnote #}", "{{/* a\nnote */}}", "    MORE_ENV"]
    ),
    "{% for a in b %}\n" + POD + "{% endfor %}\n",
    AS_JSON.replace('"Pod"', '"Pod", "x": ${COUNT}'),
]
OTHER = {
    "empty": "",
    "json with comments": '{\n  // a note\n  "kind": "Build", /* more */ "a": [1,],\n}',
    "json lines": '{"kind": "Row"}\n{"kind": "Row"}\n{"kind": "Ro',
    "tags": "kind: !Ref Kind\na: !reference [.b, c]\nd: !!python/name:e.f\n",
    "infinity": "kind: Score\nbest: .inf\n",
    "quoted object": "- k8s:\n    definition:\n      apiVersion: v1\n      kind: Pod\n  when: @x\n",
    "quoted in json": '{"a": {"apiVersion": "v1", "kind": "Pod"} // note\n "b": 1}',
    "numbered version": "apiVersion: 1\nsources:\n- kind: Logs\n  url: @x\n",
    "borrowed keys": "kind: Dashboard\nmetadata: {name: a}\nspec: {panels: []}\n",
    "no kind": "apiVersion: tool.example/v2\nmetadata: {name: a}\nspec: {}\n",
    "json patch": "- {op: add, path: /kind, value: Pod}\n",
    "odd items": '{"kind": "WishList", "items": [1, null, {"a": 1}]}',
    "binary": "\x7fELF\0\0\0\0kind",
}
BREAKS = {
    "indentation": lambda text: text.replace("    image", "     image").replace("    resources", "   resources"),
    "first line": lambda text: "  " + text.replace("kind", "    kind"),
    "tab": lambda text: text.replace("    image", "\timage"),
    "conflict": lambda text: line("<<<<<<< HEAD\n    tty: true\n=======\n    tty: false\n>>>>>>> topic", text),
    "quote": lambda text: text.replace("name: main", 'name: "main'),
    "bracket": lambda text: image("[app", text),
    "colon": lambda text: text.replace("apiVersion:", "apiVersion"),
    "below an empty map": lambda text: text.replace("resources:", "resources: {}"),
    "infinity": lambda text: image(".inf", text),
    "zero byte": lambda text: image("a\0", text),
    "control character": lambda text: image("a\x01", text),
    "no apiVersion": lambda text: text.replace("apiVersion: v1\n", ""),
    "no kind": lambda text: text.replace("kind: Pod\n", ""),
    "cut off": lambda text: text[: text.index("Pod")] + "[",
    "stray document": lambda text: text + "---\na: [\n",
}


def check(folder, *more):
    write(folder / "good.yaml", POD)
    result = run("check", "--format=json", "--show-skipped", folder, *more)
    return result.exit_code, json.loads(result.stdout)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_template_is_skipped(tmp_path, text, newline):
    path = write(tmp_path / "a.yaml", text.replace("\n", newline))
    status, found = check(tmp_path)
    assert (status, [each["file"] for each in found["skipped"]]) == (0, [str(path)])
    assert found["skipped"][0]["reason"].startswith("is a template (line ")


@pytest.mark.parametrize("name", OTHER)
def test_another_file_is_skipped_in_a_folder_and_an_error_when_named(tmp_path, name):
    path = write(tmp_path / "a.yaml", OTHER[name])
    status, found = check(tmp_path)
    assert (status, found["summary"]["skipped"], len(found["skipped"])) == (0, 1, 1)
    assert (run("check", path).exit_code, run("check", "--skip-other-files", path).exit_code) == (2, 0)


@pytest.mark.parametrize("text", [POD, BUSY], ids=["plain", "busy"])
@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_manifest_is_reported(tmp_path, name, text):
    path = write(tmp_path / "a.yaml", BREAKS[name](text))
    write(tmp_path / "whole.yaml", text)
    status, found = check(tmp_path)
    assert (status, [each["file"] for each in found["errors"]], found["skipped"]) == (2, [str(path)], [])


@pytest.mark.parametrize(
    "data", [AS_JSON[:-9].encode(), AS_JSON.replace(",", "", 1).encode(), POD.encode("utf-16")[:-1]]
)
def test_a_damaged_manifest_is_reported(tmp_path, data):
    (tmp_path / "a.json").write_bytes(data)
    assert check(tmp_path)[1]["summary"].items() >= {"errors": 1, "skipped": 0}.items()


@pytest.mark.parametrize(("neighbour", "errors"), [(TEMPLATES[0], 0), (BREAKS["tab"](POD), 1)])
def test_the_good_documents_of_a_file_are_judged(tmp_path, neighbour, errors):
    write(tmp_path / "a.yaml", neighbour, pod({GPU: 0.5}))
    assert check(tmp_path)[1]["summary"].items() >= {"denied": 1, "errors": errors, "skipped": 1 - errors}.items()


def test_odd_items_of_a_list_and_a_patch_without_a_version_are_no_errors(tmp_path):
    write(tmp_path / "list.json", as_list([None, "a", {"b": 1}, pod({GPU: 0.5})]))
    write(tmp_path / "patch.yaml", BREAKS["no apiVersion"](POD))
    write(tmp_path / "kustomization.yaml", "patches: [{path: patch.yaml, target: {kind: Pod}}]")
    assert check(tmp_path)[1]["summary"].items() >= {"denied": 1, "errors": 0, "skipped": 2}.items()


def test_a_cluster_folder_passes_over_the_same_files(tmp_path):
    for at, text in enumerate([*TEMPLATES, *OTHER.values()]):
        write(tmp_path / f"{at}.yaml", text)
    (tmp_path / "link.yaml").symlink_to("absent")
    with (tmp_path / "huge.json").open("wb") as huge:
        huge.truncate(limits.MAX_NODE_LIST_BYTES + 1)
    write(tmp_path / "ns.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}")
    assert check(tmp_path, "--cluster", tmp_path)[0] == 0
    assert run("fix", "--diff", tmp_path).exit_code == 0
    write(tmp_path / "node.yaml", "apiVersion: v1\nkind: Node\nmetadata:\n\tname: a")
    with pytest.raises(gpuwarden.InputError, match=r"node\.yaml:4"):
        gpuwarden.load_cluster(tmp_path)


def test_fix_leaves_a_template_whole(tmp_path):
    text = f"{TEMPLATES[0]}---\n{POD.replace(GPU, 'alpha.kubernetes.io/nvidia-gpu')}"
    path = write(tmp_path / "a.yaml", text)
    result = run("fix", tmp_path)
    assert (result.exit_code, path.read_text(), "part of it is a template" in result.stdout) == (1, text, True)


def test_skipped_files_are_listed_only_on_request(tmp_path):
    write(tmp_path / "a\x1b.yaml", "a: 1", "b: 2")
    write(tmp_path / "b.yaml", POD)
    listed = f"skipped: {tmp_path}/a\\x1b.yaml: holds no Kubernetes object\n"
    assert listed in run("check", "--show-skipped", tmp_path).stdout
    assert listed not in run("check", tmp_path).stdout
    assert "skipped" not in json.loads(run("check", "--format=json", tmp_path).stdout)


def test_a_missing_file_is_never_skipped(tmp_path):
    assert run("check", "--skip-other-files", tmp_path / "absent.yaml").exit_code == 2


def test_sarif_describes_every_id_and_escapes_braces():
    (found,) = json.loads(run("check", "--format=sarif", "-", stdin=json.dumps(pod({GPU: "a{0}"}))).stdout)["runs"]
    rules = {each["id"]: each for each in found["tool"]["driver"]["rules"]}
    assert set(rules) == {*RULES, "size-limit"}
    assert all(each["fullDescription"]["text"] and each["help"]["text"] for each in rules.values())
    for name in ("size-limit", "fractional-gpu"):
        assert rules[name]["help"]["markdown"] == run("explain", name).stdout
    assert "a{{0}}" in found["results"][0]["message"]["text"]

"""--exclude, .gitignore, and others' code."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from gpuwarden.offline.project import find_project
from gpuwarden.offline.targets import Exclusions, find_targets
from tests.support import GPU, LEGACY, pod, policy_file, run, run_process, write

FILES = ["a.yaml", "a.gen.yaml", "out/a.yaml", "out/kept.yaml", "out/in/a.yaml", "app/a.yaml", "app/out/a.yaml"]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lay_out(*names, obj=None):
    for name in names:
        write(Path(name), obj or pod({GPU: 0.5}))


def project(**spec):
    write(Path("gpuwarden.yaml"), {**policy_file(**spec), "kind": "GPUProject"})


def reported(*arguments):
    return {each["file"] for each in json.loads(run("check", "--format=json", *arguments).stdout)["findings"]}


@pytest.mark.parametrize(
    ("top", "nested"),
    [
        ("out", ""),
        ("/out/", ""),
        ("*.gen.yaml\r\n# a.yaml\r\n", "a.yaml"),
        ("out/\n!out/kept.yaml", ""),
        ("out/*\n!out/kept.yaml", ""),
        ("out/**\n!out/kept.yaml", ""),
        ("out/", "!out/"),
        ("a.yaml", "!/a.yaml"),
        ("/*\n!/app", "/out"),
        ("*\n!*/\n!kept.yaml", ""),
        ("\ufeff**/in\nbroken\\\n!\n[z-a]", ""),
    ],
)
def test_a_folder_and_a_hook_pass_over_what_git_ignores(top, nested):
    lay_out(*FILES)
    Path(".gitignore").write_bytes(top.encode())
    Path("app/.gitignore").write_text(nested)
    alone = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", "init", "-q"], check=True, env=alone)
    seen_by_git = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True, env=alone)
    assert reported(".") == set(FILES)
    project(respectGitignore=True)
    assert reported(".") == reported("--skip-other-files", *FILES) == set(seen_by_git.split()) & set(FILES)


def test_the_gitignore_above_the_project_counts(monkeypatch):
    lay_out(*FILES)
    Path(".git").mkdir()
    Path(".gitignore").write_text("/app/out")
    monkeypatch.chdir("app")
    project(respectGitignore=True)
    assert reported(".") == {"a.yaml"}


def test_flags_add_to_the_projects_excludes_and_have_the_last_word():
    lay_out(*FILES)
    project(exclude=["out/", "*.gen.yaml"])
    assert reported(".", "--exclude=./app", "--exclude=!a.gen.yaml") == {"a.yaml", "a.gen.yaml"}


def test_what_is_named_is_checked_though_excluded():
    lay_out(*FILES)
    project(exclude=["out/", "kept.yaml"])
    assert reported("out") == {"out/a.yaml", "out/in/a.yaml"}
    assert reported("out/kept.yaml") == {"out/kept.yaml"}
    assert run("check", "--skip-other-files", "out/a.yaml").exit_code == 0


def test_globs_start_at_a_folder_outside_the_working_one(monkeypatch):
    lay_out(*FILES)
    monkeypatch.chdir("app")
    assert reported("../out", "--exclude=/a.yaml", "--exclude=../out/in") == {"../out/kept.yaml"}


def test_an_excluded_folder_is_not_walked(monkeypatch):
    lay_out(*FILES)
    entered, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: entered.append(path) or scandir(path))
    find_targets(["."], exclusions=Exclusions(find_project(), ["out"]))
    assert entered == [".", "app"]


def test_a_malformed_glob_is_named():
    result = run("check", ".", "--exclude=old\\")
    assert (result.exit_code, "--exclude" in result.stderr, "gitignore's syntax" in result.stderr) == (2, True, True)


def test_pathspec_is_not_loaded_without_patterns():
    lay_out("a.yaml")
    imports = run_process("check", ".", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "offline.targets" in imports
    assert "pathspec" not in imports


def is_fixed(name):
    return LEGACY not in Path(name).read_text()


@pytest.mark.parametrize("folder", ["vendor", "venv", "infra/.terraform", "third_party", "lib/site-packages", "py312"])
def test_fix_leaves_others_code_alone_until_it_is_named(folder):
    theirs = [f"{folder}/{name}/pod.yaml" for name in "abc"]
    lay_out("ours.yaml", *theirs, obj=pod({LEGACY: 1}))
    write(Path("py312/pyvenv.cfg"), "")
    Path("link").symlink_to(f"{folder}/a")
    checked = run("check", ".")
    assert "4 fixable" in checked.stdout
    assert f"only if it is named: {folder}." in checked.stderr
    for arguments in (["."], ["--skip-other-files", *theirs]):
        result = run("fix", *arguments)
        assert result.exit_code == 0
        assert f"Left others' code alone: {folder}." in result.stdout
    assert is_fixed("ours.yaml")
    assert not any(map(is_fixed, theirs))
    for count, named in enumerate([theirs[0], f"{folder}/b", folder], 1):
        run("fix", ".", named)
        assert sum(map(is_fixed, theirs)) == count


def test_fix_works_in_a_checkout_under_vendor_and_takes_excludes(monkeypatch):
    lay_out("vendor/ours/a.yaml", "vendor/ours/b.yaml", obj=pod({LEGACY: 1}))
    monkeypatch.chdir("vendor/ours")
    run("fix", Path.cwd(), "--exclude=b.yaml")
    assert (is_fixed("a.yaml"), is_fixed("b.yaml")) == (True, False)

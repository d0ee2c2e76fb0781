"""The locks agree with pyproject.toml, the image is built from them, and the check of the workflows can fail."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
RUNTIME, EXTRAS = PYPROJECT["project"]["dependencies"], PYPROJECT["project"]["optional-dependencies"]
LOCKS = {
    "requirements-build.lock": PYPROJECT["build-system"]["requires"],
    "requirements-image.lock": RUNTIME,
    "requirements.lock": RUNTIME + EXTRAS["llm"] + EXTRAS["sandbox"],
    "requirements-dev.lock": RUNTIME + [each for extra in EXTRAS.values() for each in extra],
}


def versions_in(lock):
    return dict(re.findall(r"^(\S+)==(\S+)", (ROOT / lock).read_text(), re.MULTILINE))


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_holds_what_pyproject_asks_for_and_names_no_index(lock):
    versions = versions_in(lock)
    for wanted in map(Requirement, LOCKS[lock]):
        if wanted.name != "gpuwarden":
            assert versions[canonicalize_name(wanted.name)] in wanted.specifier, f"{wanted}: run scripts/lock"
    assert "://" not in (ROOT / lock).read_text()


def test_the_image_runs_the_versions_that_are_tested():
    assert versions_in("requirements-image.lock").items() <= versions_in("requirements-dev.lock").items()


def test_the_base_image_is_the_one_that_dependabot_updates():
    text = (ROOT / "Containerfile").read_text()
    assert re.search(r"ARG BASE=(\S+)", text)[1] == re.search(r"FROM (\S+) AS for-dependabot", text)[1]


def test_the_image_fetches_nothing_without_a_hash():
    installs = re.findall(r" install (.*)", (ROOT / "Containerfile").read_text())
    fetching = [flags for flags in installs if "--no-index" not in flags]
    assert len(fetching) == 2
    for flags in fetching:
        assert "--require-hashes --only-binary :all:" in flags
        lock = re.search(r"--requirement (\S+)", flags)[1]
        entries = (ROOT / lock).read_text().replace("\\\n", "").splitlines()
        assert [each for each in entries if "--hash=sha256:" not in each] == []


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("needs: build", "needs: built", "[job-needs]"),  # actionlint
        (r'"\$GITHUB_OUTPUT"', "$GITHUB_OUTPUT", "[shellcheck]"),
        (r"actions/checkout@\w+", "actions/checkout@v7", "unpinned-uses"),  # zizmor
        (r"permissions:\n +contents: write", "permissions: write-all", "excessive-permissions"),
    ],
)
def test_a_fault_in_a_workflow_fails_the_check(right, wrong, said, tmp_path):
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    release = tmp_path / ".github/workflows/release.yaml"
    release.write_text(re.sub(right, wrong, release.read_text(), count=1))
    command = [sys.executable, ROOT / "scripts/check_workflows.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert said in result.stdout

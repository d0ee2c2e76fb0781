"""The last commit, installed with all its dependencies into an empty environment."""

import subprocess
import sys

from tests.support import ROOT


def test_the_demo_runs_from_a_git_url(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run(
        [tmp_path / "venv/bin/pip", "install", "--quiet", f"gpuwarden[sandbox] @ git+file://localhost{ROOT}"],
        check=True,
    )
    tour = subprocess.check_output(
        [tmp_path / "venv/bin/gpuwarden", "sandbox", "--", "sh", ROOT / "examples/tour.sh"], cwd=tmp_path, text=True
    )
    assert "[resource-name-typo]" in tour

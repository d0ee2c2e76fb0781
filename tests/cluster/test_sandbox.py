import json
import os
import platform
import signal
import subprocess
import sys

import pytest

from gpuwarden.audit.installed_policy import SANDBOX_VARIABLE, installed_policy
from gpuwarden.documents.problems import UserError
from gpuwarden.install.sandbox import programs
from gpuwarden.install.sandbox.session import control_plane
from tests.live import eventually
from tests.support import GPU, LEGACY, ROOT, pod, policy_file, run_process, write


def processes_using(folder):
    listing = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True, check=True).stdout
    return [line for line in listing.splitlines() if f"{folder}/gpuwarden-" in line]


def test_the_demo_runs_from_a_wheel_and_leaves_the_users_files_alone(tmp_path):
    subprocess.run([sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    site, home = tmp_path / "site", tmp_path / "home"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "install",
            "--quiet",
            "--no-deps",
            "--python",
            sys.executable,
            "--target",
            site,
            wheel,
        ],
        check=True,
    )
    own = write(home / ".kube/config", "not: [a kubeconfig")
    env = {
        **os.environ,
        "PYTHONPATH": str(site),
        "HOME": str(home),
        "KUBECONFIG": str(own),
        "XDG_CACHE_HOME": str(programs.cache_folder().parent),
    }
    location = subprocess.check_output(
        [sys.executable, "-c", "import gpuwarden; print(gpuwarden.__file__)"], env=env, text=True
    )
    assert location.startswith(str(site))
    result = run_process("sandbox", "--", "sh", ROOT / "examples/tour.sh", env=env, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [path for path in home.rglob("*") if path.is_file()] == [own]
    assert own.read_text() == "not: [a kubeconfig"
    assert all(said in result.stdout for said in ("[no-node-fits]", "[quota-exceeded]", 'quota: ResourceQuota "gpus"'))
    console = (ROOT / "README.md").read_text().split("```console\n")[1].split("```")[0]
    shown = [line for line in console.splitlines() if not line.startswith(("$", "Job research/"))]  # that has its age
    assert shown
    assert all(line in result.stdout for line in shown)
    assert len(result.stdout.split()) < 2 * 225  # two minutes of reading


def test_the_tour_of_repairs_ends_as_it_says():
    result = run_process("sandbox", "--", "sh", ROOT / "examples/repairs-tour.sh")
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(said in result.stdout for said in ("[legacy-resource]", "map[nvidia.com/gpu:1]", "[fractional-gpu]"))


@pytest.mark.parametrize(
    ("number", "moment"), [(signal.SIGINT, "starting"), (signal.SIGINT, "running"), (signal.SIGKILL, "running")]
)
def test_no_process_is_left_behind(tmp_path, number, moment):
    command = [sys.executable, "-m", "gpuwarden", "sandbox", "--", "sh", "-c", "touch running; exec cat"]
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, env=env, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as sandbox:
        eventually(
            lambda: (tmp_path / "running").exists() if moment == "running" else len(processes_using(tmp_path)) > 1, 120
        )
        sandbox.send_signal(number)
        assert "Traceback" not in sandbox.communicate()[1]
    eventually(lambda: not processes_using(tmp_path))
    assert number == signal.SIGKILL or not list(tmp_path.glob("gpuwarden-*"))


def test_the_command_can_read_the_log_and_the_metrics():
    script = """
import os, urllib.request
print(open(os.environ["GPUWARDEN_LOG"]).read())
print(urllib.request.urlopen(os.environ["GPUWARDEN_METRICS"]).read().decode())
"""
    result = run_process("sandbox", "--", sys.executable, "-c", script)
    assert "cluster-known" in result.stdout, result.stderr
    assert "gpuwarden_reviews_total" in result.stdout


TRIAL = """set -e
kubectl apply -f large.yaml -f legacy.yaml
kubectl get pod legacy -o 'jsonpath={.spec.containers[0].resources.limits}'
kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o 'jsonpath={..failurePolicy}' > failure
report=$PWD/report && cd /
gpuwarden audit --installed-policy --enforce > "$report"
"""


@pytest.mark.parametrize("enforcement", ["audit", "warn"])
def test_a_trial_refuses_and_changes_nothing_and_audit_shows_what_would_be_refused(tmp_path, enforcement):
    write(tmp_path / "policy.yaml", policy_file(rules={"max-gpus": {"perPod": 1}}))
    write(tmp_path / "large.yaml", pod({GPU: 2}) | {"metadata": {"name": "large"}})
    write(tmp_path / "legacy.yaml", pod({LEGACY: 1}) | {"metadata": {"name": "legacy"}})
    flags = ["--policy=policy.yaml", f"--enforcement={enforcement}"]
    result = run_process("sandbox", *flags, "--", "sh", "-c", TRIAL, cwd=tmp_path)
    assert "pod/large created" in result.stdout, result.stderr
    assert LEGACY in result.stdout
    assert ("[max-gpus]" in result.stderr) == (enforcement == "warn")
    assert set((tmp_path / "failure").read_text().split()) == {"Ignore"}
    assert result.returncode == 1
    assert "deny [max-gpus]" in " ".join((tmp_path / "report").read_text().split())


def test_the_policy_of_one_sandbox_is_not_taken_for_that_of_another_cluster(monkeypatch):
    told = {"server": "https://another.example", "paths": [], "enforcement": "warn"}
    with control_plane(controllers=()) as plane:
        monkeypatch.setenv(SANDBOX_VARIABLE, json.dumps(told))
        assert installed_policy(plane.api) is None
        monkeypatch.setenv(SANDBOX_VARIABLE, json.dumps(told | {"server": plane.api.host}))
        assert installed_policy(plane.api).enforcement == "warn"
        monkeypatch.setenv(SANDBOX_VARIABLE, "1")
        with pytest.raises(UserError, match="unset it"):
            installed_policy(plane.api)


def test_a_platform_without_builds_is_told_so(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    with pytest.raises(UserError, match="no Kubernetes control plane for Windows"):
        programs.control_plane()

"""The sandbox on a folder that KUBEBUILDER_ASSETS names, and our commands on a cluster that is newer than they are."""

import os

import pytest
import yaml

from gpuwarden.documents.problems import UserError
from gpuwarden.install.sandbox import programs
from gpuwarden.install.sandbox.control_plane import CONTROLLER_PROGRAMS
from gpuwarden.install.sandbox.session import Webhook, control_plane, sandbox
from tests.chart import render, webhooks
from tests.live import KUBERNETES, eventually, must_create
from tests.support import GPU, compiled, pod, run, run_process, workload, write

ENVTEST = ("etcd", "kube-apiserver", "kubectl")
FAILS = "#!/bin/sh\necho unknown flag; exit 1"
NEWER = ("v1.37.2-eks-abc1234", "v1.36.1-gke.1200000", "v1.35.0+k3s1", "v1.38.0-alpha.1", "v1.100.0")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """As envtest fills it. The cache is empty, so a download would show."""
    real, own = programs.control_plane(KUBERNETES), tmp_path / "own programs"
    own.mkdir()
    for name in ENVTEST:
        (own / name).symlink_to(real / name)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(own))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield own
    assert not (tmp_path / "cache/gpuwarden").exists()


def replace(program, text, mode=0o755):
    program.unlink()
    write(program, text).chmod(mode)


def add_controllers(folder):
    for name in CONTROLLER_PROGRAMS:
        (folder / name).symlink_to((folder / "kubectl").readlink().with_name(name))


def spoil_the_scheduler(folder):
    add_controllers(folder)
    replace(folder / "kube-scheduler", FAILS)


def test_envtests_folder_is_enough_for_admission(folder, tmp_path):
    write(tmp_path / "pod.yaml", pod({GPU: "1Gi"}))
    env = {**os.environ, "KUBEBUILDER_ASSETS": folder.name, "SHELL": "sh"}
    script = "cd /; command -v kubectl; cd - > /dev/null; kubectl apply -f pod.yaml"
    result = run_process("sandbox", input=script, env=env, cwd=tmp_path)
    assert result.stdout == f"{folder}/kubectl\n", result.stderr
    assert f"Kubernetes {KUBERNETES} is up" in result.stderr
    assert "has no kube-scheduler or kube-controller-manager, so only the API server" in result.stderr
    assert "denied the request" in result.stderr


def test_with_the_other_two_programs_workloads_get_pods_and_nodes(folder):
    add_controllers(folder)
    notes = []
    with sandbox(version=KUBERNETES, note=notes.append) as webhook:
        must_create(webhook.plane, workload(pod({GPU: 1})), "default")
        eventually(lambda: webhook.plane.api.get("/api/v1/pods", fieldSelector="spec.nodeName!=")["items"])
    assert not notes


def test_a_test_that_needs_controllers_is_told_that_they_are_missing(folder):
    with pytest.raises(UserError, match=f"{folder} has no kube-scheduler"), control_plane():
        pass


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda own: own.rename(own.with_name("moved")), "which is no folder"),
        (lambda own: (own / "etcd").unlink(), "which has no etcd"),
        (lambda own: replace(own / "kubectl", "#!/bin/sh\n", 0o644), "kubectl may not be run"),
        (lambda own: replace(own / "kube-apiserver", "for another processor"), "kube-apiserver: Exec format error"),
        (lambda own: replace(own / "etcd", "for another processor"), "etcd: Exec format error"),
        (lambda own: replace(own / "etcd", FAILS), "unknown flag"),
        (spoil_the_scheduler, "kube-scheduler ended with status 1"),
        (lambda own: replace(own / "kube-apiserver", "#!/bin/sh\necho hello"), "names no version of Kubernetes"),
    ],
)
def test_a_faulty_folder_is_a_clear_error(folder, spoil, said):
    spoil(folder)
    result = run_process("sandbox", "--", "true")
    assert result.returncode == 2
    assert said in result.stderr
    assert "Traceback" not in result.stderr


def test_the_version_is_the_programs_and_no_other_may_be_asked_for(folder):
    replace(folder / "kube-apiserver", f"#!/bin/sh\necho Kubernetes {NEWER[0]}")
    assert programs.default_version() == "1.37"
    assert programs.control_plane("1.37") == folder
    with pytest.raises(UserError, match=r"1\.34 was asked for, .* which holds 1\.37"):
        programs.control_plane("1.34")


def test_serve_and_doctor_never_ask_for_the_version_so_they_can_refuse_none(tmp_path):
    rules = [{"level": "Metadata", "nonResourceURLs": ["/version*"], "omitStages": ["ResponseComplete"]}]
    policy = write(tmp_path / "audit.yaml", {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules})
    log = tmp_path / "audit.log"
    flags = [f"--audit-policy-file={policy}", f"--audit-log-path={log}"]
    with control_plane(KUBERNETES, controllers=(), api_flags=flags) as plane:
        webhook = Webhook(plane, ["--workers=1", "--watch-cluster", f"--kubeconfig={plane.kubeconfig}"])
        try:
            webhook.register(compiled())
            webhook.wait_for_cluster_knowledge()
            assert run("doctor", "--kubeconfig", plane.kubeconfig).exit_code == 0
        finally:
            webhook.process.stop()
    assert log.read_text().count('"username":"admin"') == 1  # `register` asks, which shows that a call is seen


@pytest.mark.parametrize("version", [*NEWER, "1.37+"])
def test_a_newer_version_gets_the_registration_of_the_newest_that_is_tested(tmp_path, version):
    run("certs", "create", "--dir", tmp_path, "--host", "h")
    command = ("registration", "--url=https://h", "--ca-file", tmp_path / "ca.crt")
    printed = run(*command, "--kube-version", version).stdout
    assert printed == run(*command).stdout
    assert "matchConditions" in webhooks(yaml.load_all(printed, yaml.CSafeLoader))[0]


def test_the_chart_is_the_same_on_a_newer_version():
    tested = render()
    assert all(render(version=version) == tested for version in NEWER)

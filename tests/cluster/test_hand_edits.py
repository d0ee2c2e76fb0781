"""What Helm does after someone has changed the release with kubectl. No replica runs, so the webhook fails open."""

import json
import subprocess

import pytest

from gpuwarden.install.sandbox import programs
from gpuwarden.install.sandbox.session import control_plane
from tests.chart import CHART
from tests.live import KUBERNETES, kubectl


class Release:
    def __init__(self, plane, name, helm_version):
        self.plane, self.name = plane, f"gpuwarden-{name}"
        self.helm = programs.fetch([f"kubernetes-helm={helm_version}"]) / "helm"
        self.env = {**plane.environment(), "HELM_CACHE_HOME": str(plane.folder), "PATH": str(plane.programs)}

    def upgrade(self, *flags, **values):
        command = [self.helm, "upgrade", "--install", self.name, CHART, "--namespace=default", "--values=-", *flags]
        text = json.dumps({"enforcement": "audit", **values})
        return subprocess.run(command, input=text, env=self.env, capture_output=True, text=True, check=False)

    def upgraded(self, *flags, **values):
        result = self.upgrade(*flags, **values)
        assert result.returncode == 0, result.stderr

    def edit(self, **files):
        patch = json.dumps({"data": {f"{name}.yaml": text for name, text in files.items()}})
        kubectl(self.plane, "patch", "configmap", f"{self.name}-policy", "--field-manager=kubectl-edit", "-p", patch)

    def follow_the_advice(self, refusal):
        commands = [line for line in refusal.stderr.splitlines() if line.startswith("kubectl ")]
        subprocess.run(["/bin/sh", "-ec", "\n".join(commands)], env=self.env, check=True)

    def files(self):
        return self.plane.api.get(f"/api/v1/namespaces/default/configmaps/{self.name}-policy").get("data", {})

    def deployment(self):
        return self.plane.api.get(f"/apis/apps/v1/namespaces/default/deployments/{self.name}")["spec"]


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES, controllers=()) as plane:
        yield plane


def test_helm_4_stops_before_it_applies_anything_and_its_advice_mends_later_upgrades_too(plane):
    release = Release(plane, "edited", 4)
    release.upgraded(policies={"kept": "# 1\n", "discarded": "# 1\n", "untouched": "# 1\n"})
    release.edit(kept="# 2\n\n", discarded="# 2\n", added="# 2\n")
    kubectl(plane, "scale", "deployment", release.name, "--replicas=5")
    before = release.files(), release.deployment()

    wanted = {"kept": "# 2\n\n", "discarded": "# 1\n", "untouched": "# 3\n"}
    refusal = release.upgrade(enforcement="warn", policies=wanted)
    assert refusal.returncode == 1
    assert "policy: added.yaml (by kubectl-edit), discarded.yaml (by kubectl-edit)\n" in refusal.stderr
    assert "replicas (by kubectl)" in refusal.stderr
    release.follow_the_advice(refusal)
    assert (release.files(), release.deployment()) == before

    # The off switch is a change by hand too, and one that leaves no conflict.
    kubectl(plane, "delete", "mutatingwebhookconfiguration,validatingwebhookconfiguration", release.name)
    release.upgraded(enforcement="warn", policies=wanted)
    assert release.files() == {f"{name}.yaml": text for name, text in wanted.items()}
    assert release.deployment()["replicas"] == 2
    release.upgraded(policies={"kept": "# 4\n"}, replicas=3, webhook={"excludeNamespaces": ["sandbox"]})
    assert (release.files(), release.deployment()["replicas"]) == ({"kept.yaml": "# 4\n"}, 3)
    assert "sandbox" in kubectl(plane, "get", "validatingwebhookconfiguration", release.name, "-o", "json").stdout


def test_a_first_file_added_by_hand_stops_all_but_those_who_force(plane):
    release = Release(plane, "empty", 4)
    release.upgraded()
    release.edit(a="# 2\n")
    refusal = release.upgrade(checkConflicts=None)  # absent, as under --reuse-values from 0.1.0
    assert "a.yaml (by kubectl-edit)" in refusal.stderr
    release.follow_the_advice(refusal)
    release.edit(a="# 3\n")
    release.upgraded("--force-conflicts", policies={"a": "# 1\n"}, checkConflicts=False)
    assert release.files() == {"a.yaml": "# 1\n"}


def test_a_release_from_helm_3_overwrites_the_edit_on_either_helm(plane):
    Release(plane, "old", 3).upgraded(policies={"a": "# 1\n"})
    for helm_version in (3, 4):
        release = Release(plane, "old", helm_version)
        release.edit(a="# 2\n")
        release.upgraded(policies={"a": "# 1\n"})
        assert release.files() == {"a.yaml": "# 1\n"}

"""The isolation rules against a tenant who holds a namespaced Role."""

import json

import pytest

from gpuwarden.install.sandbox.session import Webhook, control_plane
from gpuwarden.policy.loading import load_policy
from tests.cases.isolation import EXCUSES, FROM_MAP, NOT_SERVED, kai_share, privileged, variable
from tests.live import KUBERNETES, apply, kubectl, namespace
from tests.support import pod, policy_file, write

AS_TENANT = ("-n", "team", "--as=tenant")
VOID = variable("void")


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    rules = {"gpu-bypass": "deny", "hide-unrequested-gpus": "fix"}
    path = write(tmp_path_factory.mktemp("policy") / "policy.yaml", policy_file(rules=rules))
    with control_plane(KUBERNETES) as started:
        namespace(started, "team")
        resources = "--resource=pods,pods/ephemeralcontainers,daemonsets"
        kubectl(started, "-n", "team", "create", "role", "tenant", "--verb=get,create,patch", resources)
        kubectl(started, "-n", "team", "create", "rolebinding", "tenant", "--role=tenant", "--user=tenant")
        webhook = Webhook(started, [f"--policy={path}", "--workers=1"])
        try:
            webhook.register(load_policy(path), ["mutate", "validate"])
            yield started
        finally:
            webhook.process.stop()


@pytest.mark.parametrize("obj", [*EXCUSES, kai_share(FROM_MAP, nodeName="n")])
def test_no_excuse_gets_past_a_denial(plane, obj):
    result = apply(plane, obj, *AS_TENANT, "--dry-run=server", check=False)
    assert result.returncode == 1
    assert "[gpu-bypass]" in result.stderr.partition("denied the request")[2]


@pytest.mark.parametrize("obj", [*NOT_SERVED, privileged()])
def test_a_container_that_gets_no_gpu_is_blinded(plane, obj):
    stored = json.loads(apply(plane, obj, *AS_TENANT, "--dry-run=server", "-o", "json").stdout)
    assert stored["spec"]["containers"][0]["env"] == VOID["env"]


def test_no_debug_container_is_stored_with_its_eyes_open(plane):
    apply(plane, pod(name="debugged"), *AS_TENANT)

    def debug(name, *flags):
        return kubectl(plane, *AS_TENANT, "debug", "debugged", "--image=tools", "-c", name, *flags, check=False)

    assert "[hide-unrequested-gpus]" in debug("plain").stderr
    assert debug("told", "--env=NVIDIA_VISIBLE_DEVICES=void").returncode == 0
    stored = plane.api.get("/api/v1/namespaces/team/pods/debugged")["spec"]["ephemeralContainers"]
    assert [each["name"] for each in stored] == ["plain", "told"]
    assert all(each.get("env") == VOID["env"] for each in stored)

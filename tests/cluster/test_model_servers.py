"""A server's bare Pod asks for no GPU, so it reaches the webhook only by its image's name."""

import pytest

from gpuwarden.install.sandbox.session import Webhook, control_plane
from tests.cases.model_servers import NIM, VLLM, bare_server
from tests.cluster.test_tenants import long_names, near_every_limit
from tests.live import KUBERNETES, dry_run
from tests.support import compiled, container


@pytest.fixture(scope="module")
def plane():
    with control_plane(KUBERNETES) as started:
        webhook = Webhook(started, ["--workers=1"])
        try:
            webhook.register(compiled())
            yield started
        finally:
            webhook.process.stop()


def dearest_pod():
    """As costly to test as a pod can be, with its server last."""
    obj = near_every_limit()
    for each in obj["spec"]["containers"]:
        each["image"] = "i" * 100
    last = obj["spec"]["containers"][-1]
    last["resources"]["limits"] |= dict.fromkeys(long_names(14), 0)
    last.update(image=NIM, securityContext={})
    return obj


PODS = {
    "plain": bare_server,
    "mirrored": lambda: bare_server(image=f"mirror.example/hub/{VLLM}"),
    "dearest": dearest_pod,
    "too large to test": lambda: bare_server(spec={"initContainers": [container(name="i", image="i" * 1_200_000)]}),
}


@pytest.mark.parametrize("name", PODS)
def test_a_server_without_a_gpu_is_sent_and_warned_of(plane, name):
    stored, told = dry_run(plane, PODS[name]())
    assert stored
    assert "[gpu-not-requested]" in told

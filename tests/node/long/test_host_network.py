"""A rollout on the host's network, with the real controllers and scheduler.

It takes two nodes, so the test plays their kubelets.
"""

import contextlib

from gpuwarden.client.api import ApiError
from gpuwarden.install.sandbox.session import control_plane
from tests.chart import of_kind, render
from tests.live import KUBERNETES, eventually, kubectl, namespace
from tests.support import as_list

PODS = "/api/v1/namespaces/gpuwarden/pods"
READY = [{"type": "Ready", "status": "True"}]


def play_kubelets(api):
    """Ends the pods that are to end, and starts those that have a node. Returns the images that were serving."""
    serving = []
    for pod in api.get(PODS)["items"]:
        path = f"{PODS}/{pod['metadata']['name']}"
        with contextlib.suppress(ApiError):  # it has changed meanwhile, and gets another turn
            if "deletionTimestamp" in pod["metadata"]:
                api.call("DELETE", path, gracePeriodSeconds=0)
            elif pod["status"]["phase"] == "Running":
                serving.append(pod["spec"]["containers"][0]["image"])
            elif pod["spec"].get("nodeName"):
                api.call("PUT", f"{path}/status", {**pod, "status": {"phase": "Running", "conditions": READY}})
    return serving


def test_two_replicas_on_two_nodes_are_replaced_while_one_serves():
    with control_plane(KUBERNETES, controllers=("deployment", "replicaset")) as plane:
        namespace(plane, "gpuwarden")
        room = {"cpu": "4", "memory": "8Gi", "pods": "10"}
        for name in "ab":
            node = {"metadata": {"name": name}, "status": {"allocatable": room, "capacity": room, "conditions": READY}}
            plane.api.call("POST", "/api/v1/nodes", node)

        def apply(tag):
            objects = render({"hostNetwork": True, "port": 9443, "image": {"tag": tag}})
            wanted = of_kind(objects, "PriorityClass") + of_kind(objects, "Deployment")
            kubectl(plane, "apply", "-f", "-", stdin=as_list(wanted))

        def is_replaced():
            serving = play_kubelets(plane.api)
            assert serving
            return serving == ["gpuwarden:new"] * 2

        apply("old")
        eventually(lambda: len(play_kubelets(plane.api)) == 2)
        apply("new")
        eventually(is_replaced)

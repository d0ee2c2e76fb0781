"""A real one-node cluster, as the tests see it.

with Node() as node:
    node.load_image()
    node.shell("helm install gpuwarden manifests/chart --namespace gpuwarden --create-namespace")
    node.wait_for_replicas()
"""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

from gpuwarden.client.api import Api
from gpuwarden.install.sandbox import programs
from gpuwarden.version import __version__
from tests.live import eventually
from tests.node import debian, images
from tests.node.enclosure import CHECKOUT, Enclosure
from tests.node.mounts import SYSTEM_PATH
from tests.node.settings import BUSYBOX_IMAGE, PAUSE_IMAGE

CHART_IMAGE = f"gpuwarden:{__version__}"
_CLONE_NEWNET = 0x40000000


def helm_folder(version):
    return programs.fetch([f"kubernetes-helm={version}"])


class Node:
    """`folder` holds each program's log. `helm_version` is 3 or 4, and can be changed at any time."""

    def __init__(self, helm_version=4):
        self.helm_version = helm_version

    def __enter__(self):
        self._kubernetes = programs.control_plane()
        pause, busybox = images.small_images()
        with contextlib.ExitStack() as undo:
            enclosure = Enclosure("tests.node.boot", debian.node_programs(), self._kubernetes, whole_machine=True)
            undo.enter_context(enclosure)
            self.folder, self.first_process = enclosure.folder, enclosure.first_process
            self.kubeconfig = self.folder / "admin.kubeconfig"
            self.api = _NodeApi(self)
            self._import(pause, PAUSE_IMAGE)
            self._import(busybox, BUSYBOX_IMAGE)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def load_image(self, tag=CHART_IMAGE, commit=None):
        """The image of a commit, or else of the checkout as it is now."""
        self._import(images.gpuwarden_image(commit), tag)

    def command(self, *words, cwd=CHECKOUT, env=None):
        """A command line that runs `words` on the node, with kubectl, helm and gpuwarden on PATH."""
        path = [helm_folder(self.helm_version), self._kubernetes, Path(sys.executable).parent, SYSTEM_PATH]
        variables = {
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": self.folder,
            "KUBECONFIG": self.kubeconfig,
            "LANG": "C.UTF-8",
            **(env or {}),
        }
        enter = ["nsenter", f"--target={self.first_process}", "--mount", "--net", "--pid", "--ipc", "--uts"]
        environment = ["env", "--ignore-environment", f"--chdir={cwd}", *(f"{k}={v}" for k, v in variables.items())]
        return [*enter, *environment, *map(str, words)]

    def run(self, *words, stdin="", check=True, timeout=300, **where):
        """`stdin` is text, or an object to send as JSON. `where` is `cwd` and `env`."""
        text = stdin if isinstance(stdin, str) else json.dumps(stdin)
        result = subprocess.run(
            self.command(*words, **where), input=text, capture_output=True, text=True, timeout=timeout, check=False
        )
        assert not check or result.returncode == 0, f"{words} failed:\n{result.stdout}{result.stderr}"
        return result

    def shell(self, script, **options):
        """Stops at the first command that fails."""
        return self.run("bash", "-e", "-o", "pipefail", "-c", script, **options)

    @contextlib.contextmanager
    def network(self):
        """Sockets that this thread opens meanwhile are the node's, and so reach its pods and Services."""
        with Path("/proc/thread-self/ns/net").open() as ours, Path(f"/proc/{self.first_process}/ns/net").open() as its:
            _enter_network(its)
            try:
                yield
            finally:
                _enter_network(ours)

    def wait_for_replicas(self, name="gpuwarden", namespace="gpuwarden", seconds=180):
        """The Deployment's pods, once all are new and ready. Old ones still answer after `helm --wait` has returned."""

        def settled():
            deployment = self.api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
            spec, status = deployment["spec"], deployment["status"]
            selector = ",".join(f"{key}={value}" for key, value in spec["selector"]["matchLabels"].items())
            pods = self.api.get(f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector)["items"]
            counts = {len(pods), status.get("updatedReplicas", 0), status.get("readyReplicas", 0)}
            is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
            leaving = any("deletionTimestamp" in pod["metadata"] for pod in pods)
            return is_current and counts == {spec["replicas"]} and not leaving and [pods]

        return self.wait_until(settled, seconds)[0]

    def wait_until(self, condition, seconds=180):
        """If it never holds, the failure says what the pods were doing."""
        try:
            return eventually(condition, seconds)
        except AssertionError:
            state = self.shell("kubectl get pods -A -o wide; kubectl events -A | tail -n 30", check=False).stdout
            raise AssertionError(f"it never happened\n{state}") from None

    def _import(self, archive, tag):
        command = self.command("ctr", "--namespace=k8s.io", "images", "import", "-")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as ctr:
            images.write_tagged(archive, tag, ctr.stdin)
        assert ctr.returncode == 0, f"containerd did not take {tag}"


class _NodeApi(Api):
    def __init__(self, node):
        super().__init__(str(node.kubeconfig))
        self._node = node

    def _open(self, *arguments, **options):
        with self._node.network():
            return super()._open(*arguments, **options)


def _enter_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")

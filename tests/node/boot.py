"""The node from the inside: its mounts, its network and its programs. cluster.py runs this in an Enclosure."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from gpuwarden.client.api import Api
from gpuwarden.install.certs.certificates import make_ca, write_certificates
from gpuwarden.install.sandbox.processes import Process
from tests.node import cgroups, mounts, settings
from tests.node.device_plugin import RESOURCE
from tests.node.enclosure import READY
from tests.node.settings import ADDRESS, NAME

# The names that they have in a real cluster, by which the webhook knows them.
USERS = {
    "admin": "admin",
    "kubelet": f"system:node:{NAME}",
    **{name: f"system:{name}" for name in ("kube-controller-manager", "kube-scheduler", "kube-proxy")},
}
PATIENCE_SECONDS = 240


def isolate(programs):
    mounts.throwaway_system(programs)
    cgroups.mount_afresh()
    mounts.protect_kernel_settings()
    # The kubelet needs this. The namespace is already apart from the machine's, so nothing is shared with that.
    mounts.mount("--make-rshared", "/")
    socket.sethostname(NAME)
    Path("/etc/resolv.conf").write_text("")
    # Installing the package would have made these links.
    for name in (f"{family}{verb}" for family in ("iptables", "ip6tables") for verb in ("", "-save", "-restore")):
        Path("/usr/sbin", name).unlink(missing_ok=True)
        Path("/usr/sbin", name).symlink_to("xtables-nft-multi")
    subprocess.run(["ip", "-batch", "-"], input=settings.NETWORK, text=True, check=True)


def write_credentials(folder):
    write_certificates(folder, ["127.0.0.1", ADDRESS, settings.API_SERVICE, "kubernetes.default.svc"])
    signing = make_ca(datetime.now(UTC))
    (folder / "accounts.key").write_bytes(signing.key_pem)
    public = signing.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    (folder / "accounts.pub").write_bytes(public)
    with (folder / "tokens.csv").open("w") as tokens:
        for name, user in USERS.items():
            token = secrets.token_hex(16)
            print(token, user, name, "system:masters", sep=",", file=tokens)
            path = folder / f"{name}.kubeconfig"
            path.touch(mode=0o600)
            path.write_text(json.dumps(settings.kubeconfig(folder / "ca.crt", token)))


def start_programs(folder, kubernetes):
    def start(name, *command):
        command = command or [kubernetes / name, *settings.flags(folder)[name]]
        return Process(name, command, folder, {**os.environ, "ETCD_UNSUPPORTED_ARCH": "arm64"})

    def node_status():
        return api.get(f"/api/v1/nodes/{NAME}")["status"]

    def is_schedulable():
        return not api.get(f"/api/v1/nodes/{NAME}")["spec"].get("taints")

    api = Api(str(folder / "admin.kubeconfig"))
    containerd = start("containerd", "containerd")
    start("etcd")
    start("kube-apiserver").wait_until(api.is_ready, PATIENCE_SECONDS)
    containerd.wait_until(Path(settings.CONTAINERD_SOCKET).exists)
    kubelet, controllers = start("kubelet"), start("kube-controller-manager")
    start("kube-scheduler")
    # The kubelet empties the plugins' folder before it listens there.
    kubelet.wait_until(Path("/var/lib/kubelet/device-plugins/kubelet.sock").exists, PATIENCE_SECONDS)
    plugin = start("device-plugin", sys.executable, "-m", "tests.node.device_plugin")
    kubelet.wait_until(node_status, PATIENCE_SECONDS)
    proxy = start("kube-proxy")
    plugin.wait_until(lambda: node_status()["allocatable"].get(RESOURCE, "0") != "0", PATIENCE_SECONDS)
    controllers.wait_until(lambda: api.find("/api/v1/namespaces/default/serviceaccounts/default"), PATIENCE_SECONDS)
    kubelet.wait_until(is_schedulable, PATIENCE_SECONDS)
    proxy.wait_until(lambda: socket.create_connection((settings.API_SERVICE, 443), timeout=1), PATIENCE_SECONDS).close()


def main(folder, programs, kubernetes):
    # Nothing of the user's may steer the node's programs, such as a proxy or ETCD_DATA_DIR.
    for name in set(os.environ) - {"PATH", "PYTHONPATH"}:
        del os.environ[name]
    os.environ["HOME"] = str(folder)
    isolate(programs)
    write_credentials(folder)
    for path, text in settings.files().items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    start_programs(folder, kubernetes)
    print(READY, flush=True)
    signal.pause()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

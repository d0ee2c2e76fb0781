"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager on loopback."""

import json
import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from gpuwarden.client.api import Api
from gpuwarden.documents.problems import UserError
from gpuwarden.install.certs.certificates import make_ca, write_certificates
from gpuwarden.install.sandbox.assets import missing_from
from gpuwarden.install.sandbox.processes import Process, free_port, is_listening

CONTROLLERS = (
    *("deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset"),
    *("job", "cronjob", "garbagecollector", "namespace", "resourcequota", "clusterrole-aggregation"),
)
CONTROLLER_PROGRAMS = ("kube-scheduler", "kube-controller-manager")
# In the loopback range: the API server dials a Service's address directly, and nothing leaves the machine.
SERVICE_RANGE = "127.77.0.0/16"


class ControlPlane:
    """The programs in the folder `programs`, with their data, credentials and logs in `folder`."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs = programs
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.processes: dict[str, Process] = {}
        self._port = free_port()

    def start(
        self,
        *,
        controllers: Sequence[str] = CONTROLLERS,
        api_flags: Sequence[str] = (),
        feature_gates: Sequence[str] = (),
    ) -> None:
        """Starts the programs, each with the feature gates on. With no controllers there is no scheduler either."""
        if controllers and (absent := missing_from(self.programs, CONTROLLER_PROGRAMS)):
            raise UserError(f"controllers are needed, but {self.programs} has no {' or '.join(absent)}")
        gates = [f"--feature-gates={gate}=true" for gate in feature_gates]
        folder = self.folder
        self._write_credentials()
        self.api = Api(str(self.kubeconfig))
        etcd = self._start_etcd()
        self._run(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={self._port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={folder / 'apiserver/tls.crt'}",
            f"--tls-private-key-file={folder / 'apiserver/tls.key'}",
            f"--service-account-key-file={folder / 'accounts.pub'}",
            f"--service-account-signing-key-file={folder / 'accounts.key'}",
            "--service-account-issuer=https://sandbox.invalid",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            # No kubelet will ever mount a token or report a node ready.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *gates,
            *api_flags,
        )
        self.wait_for_api()
        if controllers:
            self._run_client("kube-scheduler", *gates)
            self._run_client("kube-controller-manager", *gates, f"--controllers={','.join(controllers)}")

    def wait_for_api(self) -> None:
        self.processes["kube-apiserver"].wait_until(
            lambda: self.api.is_ready() and self.api.find("/api/v1/namespaces/default")
        )

    def write_kubeconfig(self, path: Path, token: str) -> None:
        cluster = {
            "server": f"https://127.0.0.1:{self._port}",
            "certificate-authority": str(self.folder / "apiserver/ca.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config))

    def environment(self) -> dict[str, str]:
        """The environment for a kubectl that touches nothing of the user's own."""
        bypass = ",".join(filter(None, (os.environ.get("NO_PROXY") or os.environ.get("no_proxy"), "127.0.0.1")))
        return {
            **os.environ,
            "PATH": f"{self.programs}{os.pathsep}{os.environ.get('PATH', '')}",
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl-cache"),
            "KUBERC": "off",
            "NO_PROXY": bypass,
            "no_proxy": bypass,
        }

    def stop(self) -> None:
        for process in reversed(self.processes.values()):
            process.stop()

    def _write_credentials(self) -> None:
        """Writes the API server's certificate and keys, and a token and a kubeconfig for each client."""
        folder, token = self.folder, secrets.token_hex(16)
        write_certificates(folder / "apiserver", ["127.0.0.1"])
        signing = make_ca(datetime.now(UTC))
        (folder / "accounts.key").write_bytes(signing.key_pem)
        (folder / "accounts.pub").write_bytes(
            signing.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        )
        # These get the user names that they have in a real cluster, by which the webhook knows them.
        tokens = {name: secrets.token_hex(16) for name in CONTROLLER_PROGRAMS}
        (folder / "tokens.csv").write_text(
            f"{token},admin,admin,system:masters\n"
            + "".join(f"{own},system:{name},{name},system:masters\n" for name, own in tokens.items())
        )
        for name, own in tokens.items():
            self.write_kubeconfig(folder / f"{name}.kubeconfig", own)
        self.write_kubeconfig(self.kubeconfig, token)

    def _start_etcd(self) -> str:
        """Returns its URL, once it listens."""
        port = free_port()
        etcd, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{free_port()}"
        self._run(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.processes["etcd"].wait_until(lambda: is_listening(port))
        return etcd

    def _run_client(self, name: str, *flags: str) -> None:
        kubeconfig = self.folder / f"{name}.kubeconfig"
        self._run(
            name, f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", *flags
        )

    def _run(self, name: str, *flags: str) -> None:
        environment = {key: value for key, value in self.environment().items() if not key.startswith("ETCD_")}
        environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 asks for this on Arm, and ignores it elsewhere
        self.processes[name] = Process(name, [self.programs / name, *flags], self.folder, environment)

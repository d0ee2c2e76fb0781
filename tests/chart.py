"""Renders and installs the chart, and runs one replica of its Deployment without a kubelet."""

import contextlib
import http.client
import json
import ssl
import subprocess
import sys

import yaml

from gpuwarden.install.probe import answering_phases
from gpuwarden.install.sandbox.processes import Process, free_port
from tests.live import kubectl, scrape, tool
from tests.support import ROOT

CHART = ROOT / "manifests/chart"
DEPLOYMENT = "/apis/apps/v1/namespaces/gpuwarden/deployments/gpuwarden"
PODS = "/api/v1/namespaces/gpuwarden/pods"


def helm(*arguments, values=None, env=None):
    command = [tool("helm"), *map(str, arguments), "--namespace=gpuwarden", *([] if values is None else ["--values=-"])]
    return subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)


def render(values=None, version="1.34.0"):
    result = helm("template", "gpuwarden", CHART, f"--kube-version={version}", values=values or {})
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.safe_load_all(result.stdout) if each]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def webhooks(objects):
    return [hook for each in objects for hook in each.get("webhooks", ())]


def mount(folder, files):
    """As the kubelet updates a ConfigMap's volume: a new hidden folder, and one link swapped."""
    folder.mkdir(exist_ok=True)
    version = folder / f"..{len(list(folder.iterdir()))}"
    version.mkdir()
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..new").symlink_to(version.name)
    (folder / "..new").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")


class Installation:
    """The replica listens on the Service's own address, which is on loopback, so no kube-proxy is needed."""

    def __init__(self, plane, **values):
        self.plane, self.port, self.metrics_port = plane, free_port(), free_port()
        self.values = {
            "port": self.port,
            "service": {"port": self.port},
            "metrics": {"port": self.metrics_port},
            **values,
        }
        self.policy_folder = plane.folder / "mounted-policy"
        self.replica = None
        result = self.helm("install", "--create-namespace")
        assert result.returncode == 0, result.stderr
        self.notes = result.stdout
        self.sync_policy()
        self.kubeconfig = plane.folder / "replica-kubeconfig"
        plane.write_kubeconfig(
            self.kubeconfig, kubectl(plane, "create", "token", "gpuwarden", "-n", "gpuwarden").stdout.strip()
        )
        self.address = plane.api.get("/api/v1/namespaces/gpuwarden/services/gpuwarden")["spec"]["clusterIP"]

    def helm(self, verb, *flags, **values):
        env = {**self.plane.environment(), "HELM_CACHE_HOME": str(self.plane.folder)}
        if verb == "uninstall":
            return helm(verb, "gpuwarden", env=env)
        return helm(verb, "gpuwarden", CHART, *flags, values=self.values | values, env=env)

    def sync_policy(self):
        mount(
            self.policy_folder,
            self.plane.api.get("/api/v1/namespaces/gpuwarden/configmaps/gpuwarden-policy").get("data", {}),
        )

    def start(self, *flags):
        """In place of any other, with the Deployment's own arguments and its ServiceAccount's token."""
        self.stop()
        arguments = [
            each.replace("0.0.0.0", self.address).replace("/etc/gpuwarden/policy", str(self.policy_folder))
            for each in self.plane.api.get(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0]["args"]
        ]
        env = {**self.plane.environment(), "KUBECONFIG": str(self.kubeconfig), "TMPDIR": str(self.plane.folder)}
        self.replica = Process(
            "replica", [sys.executable, "-m", "gpuwarden", *arguments, *flags], self.plane.folder, env
        )
        self.replica.wait_until(lambda: len(answering_phases(self.plane.api)) == 2)

    def report_running(self):
        """The Pod that a controller and a kubelet would show for a replica started just now."""
        if self.plane.api.find(f"{PODS}/replica"):
            self.plane.api.call("DELETE", f"{PODS}/replica", gracePeriodSeconds=0)
        template = self.plane.api.get(DEPLOYMENT)["spec"]["template"]
        metadata = {"name": "replica", "labels": template["metadata"]["labels"]}
        made = self.plane.api.call("POST", PODS, {"metadata": metadata, "spec": {**template["spec"], "nodeName": "n"}})
        container = {"name": "gpuwarden", "state": {"running": {}}, "ready": True}
        status = {"phase": "Running", "podIP": self.address, "containerStatuses": [container]}
        self.plane.api.call("PUT", f"{PODS}/replica/status", {**made.body, "status": status})

    def report_rolled_out(self):
        deployment = self.plane.api.get(DEPLOYMENT)
        status = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas"), deployment["spec"]["replicas"])
        status["observedGeneration"] = deployment["metadata"]["generation"]
        self.plane.api.call("PUT", f"{DEPLOYMENT}/status", {**deployment, "status": status})

    def status(self):
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as for pods/proxy
        connection = http.client.HTTPSConnection(self.address, self.port, context=context, timeout=30)
        with contextlib.closing(connection):
            connection.request("GET", "/statusz")
            return json.load(connection.getresponse())

    def metrics(self):
        return scrape(self.metrics_port, self.address)

    def log(self):
        return self.replica.log.read_text()

    def stop(self):
        if self.replica:
            self.replica.stop()
            self.replica.log.unlink()
            self.replica = None

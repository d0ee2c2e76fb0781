"""Changes of certificate mode with the real Helm, API server and RBAC. The test plays the pods, and sets the clock."""

import itertools
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from gpuwarden.client.api import Api
from gpuwarden.install.certs.certificates import decoded, read_certificates
from gpuwarden.install.certs.keeper import CaBundles, CertificateKeeper
from gpuwarden.install.doctor.checks import check_certificate
from gpuwarden.install.sandbox import programs
from gpuwarden.install.sandbox.session import control_plane
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, configuration_path
from tests.cert_manager import CertManager, create_tls_secret, new_tls_data
from tests.chart import CHART
from tests.live import KUBERNETES, namespace

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    with control_plane(KUBERNETES, controllers=()) as plane:
        yield plane, CertManager(plane.api)


class Release:
    def __init__(self, cluster, helm_version, mode):
        self.plane, self.cert_manager = cluster
        self.api, self.now = self.plane.api, datetime.now(UTC)
        self.program = programs.fetch([f"kubernetes-helm={helm_version}"]) / "helm"
        self.name = namespace(self.plane, f"gpuwarden-{next(NUMBERS)}")
        self.prefix, self.host = f"/api/v1/namespaces/{self.name}", f"{self.name}.{self.name}.svc"
        self.replicas = {}
        self.upgrade(self.values(mode))
        account = self.api.call("POST", f"{self.prefix}/serviceaccounts/{self.name}/token", {"spec": {}}).body
        self.plane.write_kubeconfig(self.plane.folder / self.name, account["status"]["token"])
        self.account = Api(str(self.plane.folder / self.name))
        self.start()
        self.wait(2)

    def values(self, mode):
        if mode != "secret":
            return {"mode": mode}
        name, data = f"own-{next(NUMBERS)}", new_tls_data(self.host)
        create_tls_secret(self.api, self.name, name, data)
        return {"mode": mode, "secretName": name, "caBundle": decoded(data["ca.crt"]).decode()}

    def upgrade(self, certificate, *, fails=False):
        command = [self.program, "upgrade", "--install", self.name, CHART, f"--namespace={self.name}", "--values=-"]
        # Helm spends most of its time on the server's schemas, and the server checks the objects anyway.
        command.append("--disable-openapi-validation")
        env = {**self.plane.environment(), "HELM_CACHE_HOME": str(self.plane.folder)}
        values = json.dumps({"certificate": certificate})
        result = subprocess.run(command, input=values, env=env, capture_output=True, text=True, check=False)
        assert bool(result.returncode) == fails, result.stderr
        self.cert_manager.act()
        return result.stderr

    def template(self):
        return self.api.get(f"/apis/apps/v1/namespaces/{self.name}/deployments/{self.name}")["spec"]["template"]

    def start(self, template=None):
        """A replica, and the file that holds what it serves."""
        template, name = template or self.template(), f"replica-{next(NUMBERS)}"
        self.api.call("POST", f"{self.prefix}/pods", {**template, "metadata": {**template["metadata"], "name": name}})
        flags = dict(each.partition("=")[::2] for each in template["spec"]["containers"][0]["args"])
        file, keeper = self.plane.folder / name, None
        if secret := flags.get("--cert-secret"):
            mode = flags.get("--cert-mode", "self-managed")
            keeper = CertificateKeeper(self.account, secret, [self.host], self.name, file, mode)
        else:
            secret = template["spec"]["volumes"][-1]["secret"]["secretName"]
            file.write_bytes(decoded(self.api.get(f"{self.prefix}/secrets/{secret}")["data"]["tls.crt"]))
        self.replicas[name] = keeper, file
        return name, file

    def stop(self, name):
        self.api.call("DELETE", f"{self.prefix}/pods/{name}")
        del self.replicas[name]

    def wait(self, seconds):
        """Each replica takes a turn, and after each turn all that is served must be trusted."""
        self.now += timedelta(seconds=seconds)
        for keeper, _ in self.replicas.values():
            if keeper:
                keeper.reconcile(self.now)
            bundles = CaBundles(self.api, self.name)
            for _, file in self.replicas.values():
                assert not file.exists() or bundles.trust(read_certificates(file.read_bytes()), self.now)

    def authorities(self):
        (bundle,) = CaBundles(self.api, self.name).authorities
        return bundle

    def roll(self):
        (old,) = self.replicas
        self.wait(2)
        _, file = self.start()
        self.wait(2)
        assert not file.exists(), "it was ready before every API server could know its CA"
        self.wait(6)
        assert file.exists()
        self.wait(7200)
        assert len(self.authorities()) == 2
        self.stop(old)
        self.wait(60)
        assert len(self.authorities()) == 1

    def diagnosis(self):
        configurations = {phase: self.api.get(configuration_path(phase, self.name)) for phase in CONFIGURATION_KINDS}
        return check_certificate(self.api, configurations, {"namespace": self.name, "name": self.name}, self.now)


@pytest.mark.parametrize(
    ("helm_version", "modes"),
    [
        (4, ("self-managed", "secret", "cert-manager")),
        (4, ("cert-manager", "secret", "secret")),
        (4, ("secret", "self-managed", "cert-manager")),
        (3, ("secret", "cert-manager", "self-managed")),
    ],
    ids=str,
)
def test_old_and_new_replicas_are_trusted_throughout(cluster, helm_version, modes):
    release = Release(cluster, helm_version, modes[0])
    for mode in modes[1:]:
        values = release.values(mode)
        release.upgrade(values)
        release.roll()
    before = release.template(), release.authorities()
    release.upgrade(values)
    assert (release.template(), release.authorities()) == before
    assert release.diagnosis().status == "ok"


def test_an_unsafe_change_is_refused_or_waits(cluster):
    release = Release(cluster, 4, "self-managed")
    before, good = release.template(), release.values("secret")
    assert "no Secret absent" in release.upgrade(good | {"secretName": "absent"}, fails=True)

    old_template = release.template()
    old_template["spec"]["containers"][0]["args"].remove(f"--policy-configmap={release.name}/{release.name}-policy")
    old, _ = release.start(old_template)
    assert "gpuwarden 0.1 still run" in release.upgrade(good, fails=True)
    release.stop(old)
    assert release.template() == before

    release.upgrade(good | {"caBundle": release.values("secret")["caBundle"]})
    _, waiting = release.start()
    _, restarted = release.start(before)
    release.wait(2)
    release.wait(7200)
    assert (waiting.exists(), restarted.exists()) == (False, True)
    found = release.diagnosis()
    assert (found.status, found.text) == (
        "FAIL",
        f"caBundle does not match the certificate in the Secret {good['secretName']}",
    )
    release.upgrade(good)
    release.wait(2)
    release.wait(6)
    assert waiting.exists()


def test_a_new_ca_under_the_same_name_waits_for_its_certificate(cluster):
    release = Release(cluster, 3, "secret")
    (old,) = release.replicas
    name, data = release.template()["spec"]["volumes"][-1]["secret"]["secretName"], new_tls_data(release.host)
    release.upgrade({"mode": "secret", "secretName": name, "caBundle": decoded(data["ca.crt"]).decode()})
    files = [release.start()[1] for _ in range(2)]
    release.wait(2)
    release.wait(6)
    release.stop(old)
    release.wait(7200)
    release.api.call("PATCH", f"{release.prefix}/secrets/{name}", [{"op": "replace", "path": "/data", "value": data}])
    release.wait(2)
    release.wait(60)
    assert {file.read_bytes() for file in files} == {decoded(data["tls.crt"]) + decoded(data["tls.key"])}
    assert CaBundles(release.api, release.name).texts == [data["ca.crt"]]

    # Whatever the annotations say, doctor judges the Secret that a pod mounts.
    stray = release.api.get(f"{release.prefix}/pods")["items"][0]
    stray["spec"]["containers"][0] |= {
        "args": ["--tls-cert=/tls/tls.crt"],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    }
    stray["spec"]["volumes"] = [{"name": "tls", "secret": {"secretName": release.values("secret")["secretName"]}}]
    assert release.diagnosis().status == "ok"
    release.start({"metadata": {"labels": stray["metadata"]["labels"]}, "spec": stray["spec"]})
    assert release.diagnosis().status == "FAIL"

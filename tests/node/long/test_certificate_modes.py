"""Every change of certificate mode under a stream of pods, with the blocks of certs/README.md as they are written.

cert-manager itself does not run here: tests/cert_manager.py plays it.
"""

import re
import shutil

import pytest
import yaml

from gpuwarden.install.certs.certificates import decoded
from gpuwarden.install.certs.keeper import CaBundles
from tests.cert_manager import CertManager, create_tls_secret, new_tls_data
from tests.node.long.stream import Stream, wait_for_verdicts
from tests.support import ROOT

HOST = "gpuwarden.gpuwarden.svc"
BLOCKS = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "certs/README.md").read_text(), re.MULTILINE | re.DOTALL)


def block(words):
    (found,) = [each for each in BLOCKS if words in each]
    return found


class Operator:
    def __init__(self, node, folder):
        self.node, self.folder, self.values = node, folder, folder / "gpuwarden-values.yaml"
        (folder / "manifests").symlink_to(ROOT / "manifests")
        node.shell("kubectl create namespace gpuwarden")

    def shell(self, script, **options):
        return self.node.shell(script, cwd=self.folder, timeout=600, **options)

    def choose(self, mode):
        self.values.write_text(block(f"mode: {mode}") if mode in ("cert-manager", "self-managed") else "")
        if mode == "secret":
            self.shell(block("certs create"))
        elif mode == "another secret":
            data = new_tls_data(HOST)
            create_tls_secret(self.node.api, "gpuwarden", "next-tls", data)
            given = {"mode": "secret", "secretName": "next-tls", "caBundle": decoded(data["ca.crt"]).decode()}
            self.values.write_text(yaml.safe_dump({"certificate": given}))

    def add(self, text):
        self.values.write_text(self.values.read_text() + text)

    def upgrade(self):
        self.shell(block("helm upgrade"))
        return {pod["metadata"]["name"] for pod in self.node.wait_for_replicas()}

    def install(self, mode):
        self.choose(mode)
        self.upgrade()
        wait_for_verdicts(self.node)

    def authorities(self):
        return {each for bundle in CaBundles(self.node.api, "gpuwarden").authorities for each in bundle}

    def wait_until_gone(self, authorities):
        self.node.wait_until(lambda: not authorities & self.authorities())


@pytest.fixture(scope="module")
def cert_manager(node):
    with CertManager(node.api).running():
        yield


@pytest.fixture(params=[3, 4], ids=["helm3", "helm4"])
def operator(request, node, cert_manager, tmp_path):
    node.helm_version = request.param
    yield Operator(node, tmp_path)
    node.shell("helm uninstall gpuwarden --namespace gpuwarden --ignore-not-found; kubectl delete namespace gpuwarden")


@pytest.mark.parametrize(
    "modes",
    [
        ("self-managed", "secret", "cert-manager"),
        ("secret", "self-managed", "cert-manager", "self-managed"),
        ("cert-manager", "secret", "another secret"),
    ],
    ids=" > ".join,
)
def test_a_change_of_mode_loses_nothing(node, operator, modes):
    operator.install(modes[0])
    with Stream(node, f"Helm {node.helm_version}: {' > '.join(modes)}") as stream:
        replicas = {pod["metadata"]["name"] for pod in node.wait_for_replicas()}
        for mode in modes[1:]:
            before, former = replicas, operator.authorities()
            operator.choose(mode)
            replicas = operator.upgrade()
            assert replicas.isdisjoint(before)
            assert operator.authorities() - former or modes.count(mode) > 1  # an earlier CA may still be there
        operator.add("podDisruptionBudget: {enabled: false}\n")
        assert operator.upgrade() == replicas
        node.wait_until(lambda: len(operator.authorities()) == 1)
    stream.assert_nothing_lost()


def test_a_new_ca_under_the_same_name_and_taking_the_rights_back(node, operator):
    operator.install("secret")
    former = operator.authorities()
    with Stream(node, f"Helm {node.helm_version}: a new CA under the same name") as stream:
        shutil.rmtree(operator.folder / "tls")
        operator.values.write_text("")
        create, replace, values = block("certs create").split("\n", 2)
        operator.shell(f"{create}\n{values}")
        operator.upgrade()
        operator.shell(f"{replace} --dry-run=client --output=yaml | kubectl replace --filename=-")
        operator.wait_until_gone(former)
        operator.shell(block("kubectl annotate"))
        operator.upgrade()
    stream.assert_nothing_lost()
    may = (
        "kubectl auth can-i patch mutatingwebhookconfiguration/gpuwarden --as=system:serviceaccount:gpuwarden:gpuwarden"
    )
    assert operator.shell(may, check=False).stdout == "no\n"


def test_a_wrong_ca_waits_and_a_self_managed_release_rolls_back(node, operator):
    operator.install("self-managed")
    with Stream(node, f"Helm {node.helm_version}: a wrong CA, the right one, and a rollback") as stream:
        operator.choose("secret")
        right = operator.values.read_text()
        wrong = yaml.safe_load(right)
        wrong["certificate"]["caBundle"] = decoded(new_tls_data(HOST)["ca.crt"]).decode()
        operator.values.write_text(yaml.safe_dump(wrong))
        assert operator.shell(block("helm upgrade").splitlines()[0] + " --timeout=20s", check=False).returncode
        logs = "kubectl logs --namespace=gpuwarden --selector=app.kubernetes.io/component=webhook"
        node.wait_until(lambda: "certificate.caBundle must hold" in operator.shell(logs, check=False).stdout)
        operator.values.write_text(right)
        operator.upgrade()
        operator.shell("helm rollback gpuwarden 1 --namespace gpuwarden --wait")
        node.wait_for_replicas()
    stream.assert_nothing_lost()


@pytest.mark.parametrize("operator", [4], ids=["helm4"], indirect=True)
def test_a_tool_without_lookup_changes_the_mode(node, operator):
    sync = (
        "helm template gpuwarden manifests/chart --namespace gpuwarden --values gpuwarden-values.yaml "
        "--kube-version 1.34.0 | kubectl {} --filename=-"
    )
    operator.choose("self-managed")
    operator.add(block("ca-keeper: replicas"))
    operator.shell(sync.format("apply"))
    node.wait_for_replicas()
    wait_for_verdicts(node)
    former = operator.authorities()
    with Stream(node, "helm template: self-managed > secret") as stream:
        operator.choose("secret")
        operator.add(block("ca-keeper: replicas"))
        operator.shell(sync.format("apply"))
        node.wait_for_replicas()
        operator.wait_until_gone(former)
    operator.shell(sync.format("delete"))
    stream.assert_nothing_lost()

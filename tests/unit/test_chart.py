import shutil
import subprocess

import pytest
import yaml

import gpuwarden
from gpuwarden.server.worker import STOP_SECONDS
from tests.chart import CHART, ROOT, helm, of_kind, render, webhooks
from tests.live import tool
from tests.support import policy_file, run, write

TEACHING = """\ufeff# two documents
apiVersion: gpuwarden.io/v1\r
kind: GPUPolicy
metadata: {name: a}
spec:
  resources: [z.example/npu-*, {name: a.example/mem, unit: MiB}]
  deviceClasses: [big-cards]
  rules: {hide-unrequested-gpus: off}
---
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata: {name: b}
spec:
  workloads:
    - {group: example.com, kind: Run, templates: [spec.pod]}
    - {group: example.com, kind: Proxy, resource: proxies, templates: [spec.pod]}
    - {group: example.com, kind: Study, templates: [spec.pod]}
    - {group: example.com, kind: Batch, templates: [spec.pod]}
"""
HIDING = policy_file(rules={"hide-unrequested-gpus": {"mode": "fix"}})
QUEUED = policy_file("queued", queueControllers=["system:serviceaccount:queues:*", "a-queue"])
RESERVING = policy_file(rules={"gpu-nodes-reserved": "deny", "max-runtime": {"seconds": 60}})


@pytest.mark.parametrize(
    ("values", "flags", "version"),
    [
        ({}, [], "1.34.0"),
        ({}, [], "1.27.3-eks-1"),
        ({"policies": {"a": TEACHING}}, [], "1.28.0"),
        ({"policies": {"a.yaml": RESERVING}}, [], "1.34.0"),
        (
            {"policies": {"a.yaml": HIDING}, "webhook": {"closeSideDoors": True, "excludeNamespaces": ["x"]}},
            ["--close-side-doors", "--exclude-namespace=x"],
            "1.34.0",
        ),
        ({"enforcement": "audit", "webhook": {"closeSideDoors": True}}, ["--fail-open"], "1.34.0"),
        ({"webhook": {"closeWorkloads": True}}, ["--close-workloads"], "1.34.0"),
        ({"webhook": {"closeWorkloads": True}}, ["--close-workloads"], "1.27.0"),
        ({"webhook": {"closeWorkloads": True, "failOpen": True}}, ["--close-workloads", "--fail-open"], "1.34.0"),
        (
            {"policies": {"a": TEACHING, "b": QUEUED}, "webhook": {"closeWorkloads": True}},
            ["--close-workloads"],
            "1.34.0",
        ),
    ],
)
def test_the_chart_registers_what_the_command_does(tmp_path, values, flags, version):
    objects = render(values, version)
    for name, text in of_kind(objects, "ConfigMap")[0].get("data", {}).items():
        flags = [*flags, "--policy", write(tmp_path / name, text)]
    run("certs", "create", "--dir", tmp_path, "--host", "h")
    printed = run(
        "registration", "--url=https://h", "--ca-file", tmp_path / "ca.crt", "--kube-version", version, *flags
    ).stdout
    for ours, theirs in zip(webhooks(objects), webhooks(yaml.safe_load_all(printed)), strict=True):
        own_namespace_only = {"namespaceSelector": None} if "objectSelector" in ours else {}
        assert {**ours, "clientConfig": None, **own_namespace_only} == {
            **theirs,
            "clientConfig": None,
            **own_namespace_only,
        }


@pytest.mark.parametrize(("values", "version"), [({"enforcement": "audit"}, "1.34.0"), ({}, "1.25.0")])
def test_a_trial_and_an_old_server_fail_open(values, version):
    assert {hook["failurePolicy"] for hook in webhooks(render(values, version))} == {"Ignore"}


@pytest.mark.parametrize("mode", ["self-managed", "cert-manager"])
def test_the_same_values_give_the_same_bytes_with_no_key_or_hook(mode):
    first, second = (
        helm("template", "gpuwarden", CHART, values={"certificate": {"mode": mode}}).stdout for _ in range(2)
    )
    assert first == second
    assert "kind: Deployment" in first
    assert not any(word in first for word in ("PRIVATE KEY", "caBundle:", "kind: Secret", "helm.sh/hook"))


def test_the_default_deployment():
    objects = render()
    spec = of_kind(objects, "Deployment")[0]["spec"]
    (main,) = spec["template"]["spec"]["containers"]
    assert main["image"] == f"gpuwarden:{gpuwarden.__version__}"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == gpuwarden.__version__
    assert "--port=10250" in main["args"]
    assert main["securityContext"]["readOnlyRootFilesystem"]
    _, pause = main["lifecycle"]["preStop"]["exec"]["command"]
    assert int(pause) + STOP_SECONDS < spec["template"]["spec"]["terminationGracePeriodSeconds"]
    assert (spec["replicas"], spec["strategy"]["rollingUpdate"]["maxUnavailable"]) == (2, 0)
    assert of_kind(objects, "PodDisruptionBudget")[0]["spec"]["selector"] == spec["selector"]


def test_cert_manager_signs_with_a_separate_long_lived_ca():
    objects = render({"certificate": {"mode": "cert-manager"}, "watchCluster": False})
    ca, leaf = (each["spec"] for each in of_kind(objects, "Certificate"))
    assert (ca["isCA"], leaf["dnsNames"]) == (True, ["gpuwarden.gpuwarden.svc"])
    assert (
        of_kind(objects, "MutatingWebhookConfiguration")[0]["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
        == "gpuwarden/gpuwarden-ca"
    )
    assert {"name": "tls", "secret": {"secretName": leaf["secretName"]}} in of_kind(objects, "Deployment")[0]["spec"][
        "template"
    ]["spec"]["volumes"]
    assert not of_kind(objects, "ClusterRole")
    assert [rule["resources"] for rule in of_kind(objects, "Role")[0]["rules"]] == [["configmaps"]]


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"replica": 3}, "replica"),
        ({"enforcement": "off"}, "enforcement"),
        ({"enforcement": None}, "enforcement"),
        ({"hostNetwork": True}, "kubelet"),
        ({"certificate": {"mode": "secret", "secretName": "s"}}, "caBundle"),
        ({"policies": {"a": policy_file(resources=["a/b') || true"])}}, "no resource name"),
        ({"policies": {"a": "", "a.yaml": ""}}, "both be the file a.yaml"),
    ],
)
def test_bad_values_are_refused(values, says):
    result = helm("template", "gpuwarden", CHART, values=values)
    assert result.returncode == 1
    assert says in result.stderr


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("values", [{}, {"audit": {"enabled": True}, "tenantView": {"enabled": True}}])
def test_values_that_are_newer_than_a_release_may_be_absent(release, values, tmp_path):
    """`helm upgrade --reuse-values` puts the old chart's defaults in the place of the new one's."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(ROOT / f"tests/stored/chart-defaults/{release}.yaml", chart / "values.yaml")
    result = helm("template", "gpuwarden", chart, "--kube-version=1.34.0", values=values)
    assert result.returncode == 0, result.stderr
    assert [each for each in yaml.safe_load_all(result.stdout) if each] == render(values)


def test_the_kustomize_base_builds_and_checks_clean():
    built = subprocess.check_output([tool("kustomize"), "build", ROOT / "manifests"])
    assert len(list(yaml.safe_load_all(built))) == len(render()) + 1
    assert run("check", "--strict", "-", stdin=built).exit_code == 0


def test_the_service_monitor_keeps_a_teams_namespace():
    (monitor,) = of_kind(render({"serviceMonitor": {"enabled": True}}), "ServiceMonitor")
    assert monitor["spec"]["endpoints"] == [{"port": "metrics", "honorLabels": True}]

import base64
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from gpuwarden.install.certs.certificates import decoded, is_trusted, make_ca, make_leaf, read_certificates
from gpuwarden.install.certs.keeper import former_authorities, joined
from gpuwarden.install.certs.secret import offer_of
from tests.cert_manager import encoded, new_tls_data
from tests.chart import of_kind, render, webhooks
from tests.support import run, write

HOST = "gpuwarden.gpuwarden.svc"


def test_create_keeps_the_key_private_and_never_overwrites_unasked(tmp_path):
    arguments = ("certs", "create", "--dir", tmp_path / "new", "--host", "localhost", "127.0.0.1")
    assert run(*arguments).exit_code == 0
    key = tmp_path / "new/tls.key"
    first = key.read_bytes()
    assert key.stat().st_mode & 0o777 == 0o600
    again = run(*arguments)
    assert (again.exit_code, key.read_bytes()) == (2, first)
    assert "--force" in again.stderr
    assert run(*arguments, "--force").exit_code == 0
    assert key.read_bytes() != first


def test_a_url_is_no_host(tmp_path):
    result = run("certs", "create", "--dir", tmp_path, "--host", "https://a:1")
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "without scheme or port" in result.stderr


def test_registration_publishes_certificates_and_never_a_key(tmp_path):
    run("certs", "create", "--dir", tmp_path, "--host", "localhost")
    both = write(tmp_path / "both.pem", (tmp_path / "tls.key").read_text() + (tmp_path / "ca.crt").read_text())
    mutating, validating = yaml.safe_load_all(run("registration", "--url", "https://h:1/", "--ca-file", both).stdout)
    for webhook in mutating["webhooks"] + validating["webhooks"]:
        assert base64.b64decode(webhook["clientConfig"]["caBundle"]) == (tmp_path / "ca.crt").read_bytes()
        assert webhook["sideEffects"] == "None"
        assert not any("DELETE" in rule["operations"] for rule in webhook["rules"])
    assert {(each["clientConfig"]["url"], each["reinvocationPolicy"]) for each in mutating["webhooks"]} == {
        ("https://h:1/mutate", "IfNeeded")
    }
    assert [each["failurePolicy"] for each in mutating["webhooks"]] == ["Fail", "Ignore", "Ignore", "Ignore"]
    assert run("registration", "--url", "http://h", "--ca-file", both).exit_code == 2
    assert run("registration", "--url", "https://h", "--ca-file", tmp_path / "tls.key").exit_code == 2


@pytest.mark.parametrize(
    ("host", "changes", "days", "fault"),
    [
        (HOST, {}, 0, ""),
        ("*.GPUwarden.svc", {}, 0, ""),
        ("*.svc", {}, 0, f"does not name {HOST}"),
        (HOST, {"tls.crt": "not base64"}, 0, "holds no certificate"),
        (HOST, {"tls.key": new_tls_data(HOST)["tls.key"]}, 0, "is not the unencrypted key"),
        (HOST, {}, 400, "has expired"),
        (HOST, {}, -1, "not valid yet"),
    ],
    ids=range(7),
)
def test_only_a_secret_that_would_work_is_served(host, changes, days, fault):
    offer = offer_of(new_tls_data(host) | changes, "", [HOST], datetime.now(UTC) + timedelta(days))
    assert fault in offer.fault
    assert bool(offer.pair) == (not fault) == (not offer.fault)


def test_trust_follows_the_chain_from_the_leaf_to_a_valid_ca():
    now = datetime.now(UTC)
    root, other = make_ca(now, timedelta(days=10)), make_ca(now)
    middle = make_leaf(root, ["middle"], now)
    leaf = make_leaf(middle, [HOST], now).certificate
    assert is_trusted([leaf, middle.certificate], [other.certificate, root.certificate], now)
    assert not is_trusted([leaf], [root.certificate], now)
    assert not is_trusted([leaf, other.certificate], [other.certificate], now)
    assert not is_trusted([leaf, middle.certificate], [root.certificate], now + timedelta(days=11))


def test_a_bundle_keeps_former_cas_once_each_and_is_otherwise_as_given():
    now = datetime.now(UTC)
    new, old, expired = (make_ca(now - timedelta(days)).certificate_pem for days in (0, 1, 4000))
    wanted = encoded(b"# ours\r\n" + new)
    former = former_authorities(wanted, [read_certificates(old + expired), read_certificates(new + old)], now)
    assert decoded(joined(wanted, former)) == new + old
    assert joined(wanted, []) == wanted


def test_without_a_cluster_helm_holds_the_bundle_unless_it_is_handed_over():
    ca = make_ca(datetime.now(UTC)).certificate_pem
    values = {"certificate": {"mode": "secret", "secretName": "s", "caBundle": ca.decode()}, "watchCluster": False}
    objects = render(values)
    assert {hook["clientConfig"]["caBundle"] for hook in webhooks(objects)} == {encoded(ca)}
    assert not of_kind(objects, "ClusterRole")
    objects = render(values | {"webhook": {"annotations": {"gpuwarden.io/ca-keeper": "replicas"}}})
    assert not any("caBundle" in hook["clientConfig"] for hook in webhooks(objects))
    assert (
        "--cert-mode=secret" in of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0]["args"]
    )

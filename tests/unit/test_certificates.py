import base64

import yaml

from tests.support import run, write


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

"""`gpuwarden serve` as a real process."""

import contextlib
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import time

import pytest

from gpuwarden.install.certs.certificates import write_certificates
from gpuwarden.install.sandbox.processes import Process, free_port
from tests.chart import mount
from tests.live import ask, children, connect, eventually, scrape
from tests.support import GPU, pod, policy_file, review, run_process, write

WORKERS = 2


def capped(at):
    return {"p.yaml": json.dumps(policy_file(rules={"max-gpus": {"perPod": at}}))}


class Served:
    def __init__(self, folder, workers=WORKERS):
        self.folder, self.ca, self.port, self.metrics_port = folder, folder / "ca.crt", free_port(), free_port()
        write_certificates(folder, ["127.0.0.1"])
        mount(folder / "policy", capped(4))
        flags = {"host": "127.0.0.1", "port": self.port, "metrics-port": self.metrics_port, "workers": workers}
        flags |= {"tls-cert": folder / "tls.crt", "tls-key": folder / "tls.key", "policy": folder / "policy"}
        self.flags = [f"--{name}={value}" for name, value in flags.items()]
        self.process = Process(
            "serve",
            [sys.executable, "-m", "gpuwarden", "serve", *self.flags],
            folder,
            {**os.environ, "TMPDIR": str(folder)},
        )
        self.process.wait_until(lambda: sum(self.policies().values()) == workers)

    def policies(self):
        return {
            name: count for name, count in scrape(self.metrics_port).items() if name.startswith("gpuwarden_policy_info")
        }

    def allows(self, gpus):
        return {ask(self.port, self.ca, review(pod({GPU: gpus})))["allowed"] for _ in range(20)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    started = Served(tmp_path_factory.mktemp("serve"))
    yield started
    started.process.stop()


def test_routes_share_one_kept_alive_connection(served):
    connection, sockets = connect(served.port, served.ca), set()
    for method, route, status in [
        ("GET", "/healthz", 200),
        ("GET", "/readyz", 200),
        ("POST", "/validate", 400),
        ("GET", "/mutate", 405),
        ("GET", "/metrics", 404),
    ]:
        connection.request(method, route)
        response = connection.getresponse()
        assert (response.status, bool(response.read())) == (status, True)
        sockets.add(connection.sock)
    assert len(sockets) == 1


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_before_1_2_is_refused(served):
    context = ssl.create_default_context(cafile=served.ca)
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    context.minimum_version = ssl.TLSVersion.TLSv1

    def handshake(version):
        context.maximum_version = version
        with context.wrap_socket(
            socket.create_connection(("127.0.0.1", served.port)), server_hostname="127.0.0.1"
        ) as tls:
            return tls.version()

    assert handshake(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    with pytest.raises((ssl.SSLError, ConnectionError)):
        handshake(ssl.TLSVersion.TLSv1_1)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(7 << 20, 200), ((7 << 20) + 1, 413), (40 << 20, 413)])
def test_the_body_limit(served, size, status, chunked):
    body = json.dumps(review(pod())).encode().ljust(size)
    connection = connect(served.port, served.ca)
    connection.request("POST", "/mutate", (body[at : at + 65536] for at in range(0, size, 65536)) if chunked else body)
    response = connection.getresponse()
    assert response.status == status
    assert (b"limit of 7 MiB" in response.read()) == (status == 413)


def test_clients_that_stall_or_hang_up_hold_up_nobody(served):
    stalled = [socket.create_connection(("127.0.0.1", served.port)) for _ in range(20)]
    for opening in [
        b"POST /mut",
        b"POST /mutate HTTP/1.1\r\nHost: h\r\nContent-Length: 99\r\n\r\n{",
        b"\x00\x1b[31m\r\n\r\n",
    ] * 10:
        stalled.append(connect(served.port, served.ca))
        stalled[-1].send(opening)
    assert served.allows(1) == {True}
    for each in stalled:
        each.close()
    assert served.allows(1) == {True}
    assert all(json.loads(line)["event"] for line in served.process.log.read_text().splitlines())


def test_endless_headers_and_a_request_that_never_ends_are_cut_off(served):
    slow, wordy = connect(served.port, served.ca), connect(served.port, served.ca)
    slow.send(b"POST /mutate HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
    wordy.send(b"POST /mutate HTTP/1.1\r\nA: " + b"x" * (1 << 20))
    assert b"limit of 64 KiB" in wordy.sock.recv(4096)
    with contextlib.suppress(ConnectionResetError):
        assert slow.sock.recv(1) == b""


def test_metrics_add_up_over_workers(served):
    series = 'gpuwarden_findings_total{action="deny",phase="mutate",rule="fractional-gpu"}'
    before = scrape(served.metrics_port).get(series, 0)
    served.allows(0.5)
    assert scrape(served.metrics_port)[series] == before + 20


def test_a_policy_change_reaches_every_worker_and_a_bad_one_reaches_none(served):
    assert served.allows(3) == {True}
    first = served.policies()
    mount(served.folder / "policy", capped(2))
    eventually(lambda: (now := served.policies()) != first and list(now.values()) == [WORKERS])
    assert served.allows(3) == {False}
    good = served.policies()

    mount(served.folder / "policy", {"p.yaml": capped(8)["p.yaml"][:-9]})
    eventually(lambda: scrape(served.metrics_port)['gpuwarden_reload_failures_total{source="policy"}'] == 1)
    eventually(lambda: "p.yaml:1: is not valid YAML" in served.process.log.read_text())  # the log is written in batches
    # New workers, too, must start from the last good policy, and not from the first.
    workers = [pid for pid, command in children(served.process).items() if " serve " in command]
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not children(served.process).keys() & set(workers) and served.policies() == good)
    assert served.allows(3) == {False}
    assert scrape(served.metrics_port)['gpuwarden_reload_failing{source="policy"}'] == 1
    mount(served.folder / "policy", capped(4))
    eventually(lambda: served.policies() == first)


def test_a_new_certificate_is_served_and_half_of_one_is_not(served):
    write_certificates(served.folder / "next", ["127.0.0.1"], days=30)
    (served.folder / "next/tls.key").replace(served.folder / "tls.key")
    eventually(lambda: scrape(served.metrics_port)['gpuwarden_reload_failures_total{source="tls"}'] == 1)
    assert served.allows(1) == {True}
    (served.folder / "next/tls.crt").replace(served.folder / "tls.crt")
    (served.folder / "next/ca.crt").replace(served.ca)
    eventually(
        lambda: scrape(served.metrics_port)["gpuwarden_certificate_expiry_timestamp_seconds"] < time.time() + 31 * 86400
    )
    eventually(lambda: scrape(served.metrics_port)['gpuwarden_reload_failing{source="tls"}'] == 0)

    def every_worker_has_it():
        with contextlib.suppress(ssl.SSLCertVerificationError):
            return all(served.allows(1) == {True} for _ in range(5))

    # The metrics show the first worker to switch, and the other may be a poll behind.
    eventually(every_worker_has_it)


def test_what_stops_serve_is_said_plainly(served, tmp_path):
    bad = write(
        tmp_path / "bad.yaml",
        "apiVersion: gpuwarden.io/v1\nkind: GPUPolicy\nmetadata: {name: b}\nspec:\n  rules: {max-gpu: deny}",
    )
    elsewhere = [f"--port={free_port()}", f"--metrics-port={free_port()}"]
    reasons = {
        'bad.yaml:5: spec.rules.max-gpu: unknown rule "max-gpu"; did you mean "max-gpus"?': [f"--policy={bad}"],
        "Address already in use": [],
        "is not the unencrypted PEM key": [*elsewhere, f"--tls-key={bad}"],
        "cannot use the kubeconfig": [*elsewhere, "--watch-cluster"],
    }
    for reason, flags in reasons.items():
        result = run_process("serve", *served.flags, *flags)
        assert (result.returncode, "Traceback" in result.stderr) == (2, False)
        assert reason in result.stderr


def test_a_stop_is_clean(tmp_path):
    served = Served(tmp_path)
    try:
        started = children(served.process)
        served.process.popen.terminate()
        assert served.process.popen.wait(30) == 0
        assert not list(tmp_path.glob("gpuwarden-*"))
        assert (
            subprocess.run(["ps", "-p", ",".join(map(str, started))], capture_output=True, check=False).returncode == 1
        )
    finally:
        served.process.stop()


def test_a_stop_fails_no_request_on_any_open_connection(tmp_path):
    served = Served(tmp_path, workers=1)
    body = json.dumps(review(pod({GPU: 1}))).encode()

    def answer(connection):
        response = connection.getresponse()
        assert json.load(response)["response"]["allowed"]
        return response.getheader("Connection")

    def use(connection):
        connection.request("POST", "/mutate", body)
        return answer(connection)

    try:
        busy, idle, halfway, late = (connect(served.port, served.ca) for _ in range(4))
        assert [use(each) for each in (busy, idle, halfway)] == [None] * 3
        halfway.request("POST", "/mutate", body[:9], {"Content-Length": len(body)})
        served.process.popen.terminate()
        # Told to close, a client opens its next connection to another replica.
        eventually(lambda: use(busy) == "close")
        time.sleep(1.2)  # the sweep for stalled clients must have had a turn
        halfway.send(body[9:])
        assert [answer(halfway), use(idle), use(late)] == ["close"] * 3
        assert served.process.popen.wait(30) == 0
    finally:
        served.process.stop()

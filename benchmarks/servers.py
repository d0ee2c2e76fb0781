"""gpuwarden and OPA as TLS servers, and load on them."""

import http.client
import itertools
import json
import os
import ssl
import subprocess
from contextlib import closing, contextmanager

from benchmarks.measure import GPUWARDEN, HERE, peer
from gpuwarden.install.certs.certificates import write_certificates
from gpuwarden.install.sandbox.processes import Process, free_port

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
_SERIALS = itertools.count(0, 10**7)


class Server:
    def __init__(self, folder, route):
        self.port, self.route = free_port(), route
        self.folder = folder / str(self.port)
        write_certificates(self.folder, ["127.0.0.1"])
        self.cert, self.key, self.ca = (self.folder / name for name in ("tls.crt", "tls.key", "ca.crt"))
        self.url = f"https://127.0.0.1:{self.port}"

    @contextmanager
    def running(self, command, *, pinned):
        pin = ["taskset", "--cpu-list", SERVER_CORE] if pinned else []
        self.process = Process("server", [*pin, *command], self.folder, {**os.environ, "TMPDIR": str(self.folder)})
        try:
            self.process.wait_until(lambda: ssl.get_server_certificate(("127.0.0.1", self.port), timeout=30))
            yield self
        finally:
            self.process.stop()

    def answers(self, bodies):
        context = ssl.create_default_context(cafile=self.ca)
        with closing(http.client.HTTPSConnection("127.0.0.1", self.port, context=context)) as connection:
            for body in bodies:
                connection.request("POST", self.route, body.encode(), {"Content-Type": "application/json"})
                yield json.load(connection.getresponse())["response"]

    def load(self, bodies, seconds=1):
        """Reviews a second, and the 99th percentile in ms."""
        wrk = [
            "taskset",
            "--cpu-list",
            CLIENT_CORE,
            os.environ["WRK"],
            "--threads=1",
            "--connections=8",
            f"--duration={seconds}",
        ]
        command = [*wrk, f"--script={HERE / 'load.lua'}", self.url + self.route, "--", bodies, next(_SERIALS)]
        count, microseconds, p99, errors = map(
            int, subprocess.check_output(list(map(str, command)), text=True).split("RESULT")[1].split()
        )
        if errors:
            raise SystemExit(f"{errors} requests failed")
        return count / microseconds * 1e6, p99 / 1000


def gpuwarden(folder, *flags, pinned=True):
    """With its log and its metrics on, as the chart runs it."""
    server = Server(folder, "/mutate")
    command = [
        GPUWARDEN,
        "serve",
        "--host=127.0.0.1",
        f"--port={server.port}",
        "--workers=1",
        f"--metrics-port={free_port()}",
    ]
    return server.running([*command, f"--tls-cert={server.cert}", f"--tls-key={server.key}", *flags], pinned=pinned)


def opa(folder, rules="gpu.rego", *, pinned=True):
    """With no log, to its advantage."""
    server = Server(folder, "/")
    command = [
        peer("opa"),
        "run",
        "--server",
        "--skip-version-check",
        "--log-level=error",
        f"--addr=127.0.0.1:{server.port}",
    ]
    policy = [HERE / "peers/webhook.rego", HERE / "peers" / rules]
    return server.running(
        [*command, f"--tls-cert-file={server.cert}", f"--tls-private-key-file={server.key}", *policy],
        pinned=pinned,
    )

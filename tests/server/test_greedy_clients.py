"""Clients that would make a worker hold too much are dropped, and others are served."""

import socket
import ssl
from contextlib import ExitStack, closing, suppress

import pytest

from gpuwarden.server.budget import MAX_CONNECTIONS
from tests.live import connect
from tests.server.test_review_connection import body_of, post
from tests.server.test_serving import Served


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    started = Served(tmp_path_factory.mktemp("greedy"), workers=1)
    yield started
    started.process.stop()


@pytest.mark.parametrize(
    ("count", "data"),
    [
        (1, b"GET /healthz HTTP/1.1\r\n\r\n" * 5_000),
        (1, b"POST /mutate HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + b"a: b\r\n" * 400_000),
        (8, post(b" " * 7_000_000)[:-1]),
        (MAX_CONNECTIONS + 1, b""),
    ],
    ids=["pipelined", "trailers", "unfinished", "idle"],
)
def test_the_first_is_dropped_and_a_large_review_is_then_answered(served, count, data):
    context = ssl.create_default_context(cafile=served.ca)
    with ExitStack() as held:
        clients = []
        for _ in range(count):
            plain = socket.create_connection(("127.0.0.1", served.port), timeout=8)
            clients.append(held.enter_context(context.wrap_socket(plain, server_hostname="127.0.0.1")))
            with suppress(ConnectionError, ssl.SSLError):
                clients[-1].sendall(data)
        with suppress(ConnectionError, ssl.SSLError):
            while clients[0].recv(65536):
                pass
        assert served.allows(1) == {True}
    with closing(connect(served.port, served.ca)) as connection:
        connection.request("POST", "/mutate", body_of("a").ljust(7_000_000))
        assert connection.getresponse().status == 200
    assert '"error"' not in served.process.log.read_text()

"""The Flask app under other WSGI servers, and the worker's direct way of answering beside it."""

import asyncio
import contextlib
import http.client
import json
import threading
import wsgiref.simple_server
from unittest.mock import Mock

import flask
import pytest
import werkzeug.serving

from gpuwarden.admission.decision import Loaded
from gpuwarden.limits import MAX_REVIEW_BYTES
from gpuwarden.server.app import create_app
from gpuwarden.server.bridge import Bridge
from tests.support import GPU, LEGACY, compiled, pod, review

LOADED = Loaded(compiled())
ALLOWED, PATCHED, DENIED = (json.dumps(review(pod(each))).encode() for each in ({GPU: 1}, {LEGACY: 1}, {GPU: 0.5}))
REQUESTS = {
    "allowed": ("POST", "/mutate", ALLOWED, 200),
    "patched": ("POST", "/mutate", PATCHED, 200),
    "warned": ("POST", "/validate", PATCHED, 200),
    "denied": ("POST", "/validate", DENIED, 200),
    "not ascii": ("POST", "/mutate", json.dumps(review(pod({GPU: "\u62d2\u7edd"}))).encode(), 200),
    "at the limit": ("POST", "/mutate", ALLOWED.ljust(MAX_REVIEW_BYTES), 200),
    "over the limit": ("POST", "/mutate", ALLOWED.ljust(MAX_REVIEW_BYTES + 1), 413),
    "cut short": ("POST", "/mutate", ALLOWED[:-1], 400),
    "empty": ("POST", "/validate", b"", 400),
    "wrong method": ("PUT", "/mutate", ALLOWED, 405),
    "wrong route": ("POST", "/mutate/", ALLOWED, 404),
    "health": ("GET", "/healthz", b"", 200),
    "health by HEAD": ("HEAD", "/readyz", b"", 200),
}


def through_worker(method, path, body, metrics=None):
    sent = []

    async def receive():
        return {"type": "http.request", "body": body}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": method, "path": path, "headers": []}
    asyncio.run(Bridge(lambda: LOADED, metrics, lambda: None)(scope, receive, send))
    start, end = sent
    return start["status"], [(name.decode().lower(), value.decode()) for name, value in start["headers"]], end["body"]


def through_flask(method, path, body, metrics=None):
    reply = create_app(lambda: LOADED, metrics).test_client().open(path, method=method, data=body)
    return reply.status_code, [(name.lower(), value) for name, value in reply.headers], reply.data


@pytest.mark.parametrize("case", REQUESTS)
def test_the_worker_and_flask_give_the_same_bytes_log_and_metrics(case, capfd):
    *request, status = REQUESTS[case]

    def observe(way):
        metrics = Mock()
        reply = way(*request, metrics)
        counted = [call.args[:2] for call in metrics.review.call_args_list]
        logged = [json.loads(line) | {"time": None} for line in capfd.readouterr().err.splitlines()]
        return reply, counted, logged

    observed = observe(through_worker)
    assert observed == observe(through_flask)
    assert observed[0][0] == status


def test_the_worker_hands_flask_only_what_is_not_a_review():
    paths = []
    with flask.request_started.connected_to(lambda _app: paths.append(flask.request.path)):
        through_worker("POST", "/mutate", ALLOWED)
        through_worker("POST", "/validate", b"{}")
    assert paths == ["/validate"]


def test_flasks_hooks_can_read_a_review_and_edit_its_answer():
    app = create_app(lambda: LOADED)

    @app.before_request
    def remember_uid():
        flask.g.uid = flask.request.json["request"]["uid"]

    @app.after_request
    def add_header(response):
        response.headers["X-Review"] = f"{flask.g.uid} {response.json['response']['allowed']}"
        return response

    reply = app.test_client().post("/mutate", data=DENIED, content_type="application/json")
    assert (reply.status_code, reply.headers["X-Review"]) == (200, "u-1 False")


def post_to_server(make_server, body):
    with make_server("127.0.0.1", 0, create_app(lambda: LOADED)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with contextlib.closing(http.client.HTTPConnection(*server.server_address, timeout=30)) as connection:
            connection.request("POST", "/mutate?timeout=10s", body)
            response = connection.getresponse()
            return response.status, response.read()


def test_the_app_runs_under_the_standard_librarys_server():
    assert post_to_server(wsgiref.simple_server.make_server, PATCHED) == through_worker("POST", "/mutate", PATCHED)[::2]


@pytest.mark.parametrize(("size", "status"), [(MAX_REVIEW_BYTES, 200), (MAX_REVIEW_BYTES + 1, 413)])
def test_a_chunked_body_has_the_same_limit_under_another_server(size, status):
    assert post_to_server(werkzeug.serving.make_server, iter([ALLOWED.ljust(size)]))[0] == status

"""The ASGI app that a worker runs: it answers well-formed reviews itself, and hands every other request to Flask.

Flask's work for a request costs about as much as judging a pod, so reviews call the routes' own function directly.
Both ways run on the event loop, and only once the whole body has arrived, so a client that stalls holds up nobody.
"""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any

import flask
from msgspec import Struct

from gpuwarden.admission.decision import Endpoint, Loaded
from gpuwarden.admission.envelope import BadReviewError
from gpuwarden.limits import MAX_REVIEW_BYTES
from gpuwarden.server.app import answer_review, create_app
from gpuwarden.server.metrics import Metrics

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

PHASES: dict[str, Endpoint] = {"/mutate": "mutate", "/validate": "validate"}
# In a request's state: a function to call with the size of its answer.
ON_ANSWER = "on_answer"
# How long to go on reading a body that is too large. Closing at once would reset the connection, and a client that
# is still sending would never see our 413.
_DISCARD_SECONDS = 1.5


class _HttpResponse(Struct, frozen=True):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class Bridge:
    def __init__(
        self, current: Callable[[], Loaded], metrics: Metrics | None, why_unready: Callable[[], str | None]
    ) -> None:
        self._current, self._metrics = current, metrics
        self._flask_app = create_app(current, metrics, why_unready)

    def answer(self, phase: Endpoint, body: bytes) -> bytes | None:
        """The answer to a review, or None for any other body, which Flask then refuses and counts."""
        try:
            return answer_review(phase, body, self._current(), self._metrics)
        except BadReviewError:
            return None

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        reply = self._reply_to(scope, await _read_body(scope, receive))
        if on_answer := scope.get("state", {}).get(ON_ANSWER):
            on_answer(len(reply.body))
        with contextlib.suppress(OSError):  # the client has hung up
            await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
            await send({"type": "http.response.body", "body": reply.body})

    def _reply_to(self, scope: Message, body: bytes | None) -> _HttpResponse:
        phase = PHASES.get(scope["path"])
        if phase and scope["method"] == "POST" and body is not None and (answer := self.answer(phase, body)):
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
            return _HttpResponse(200, headers, answer)
        return _ask_flask(self._flask_app, scope, body)


def _ask_flask(app: flask.Flask, scope: Message, body: bytes | None) -> _HttpResponse:
    """Calls the app as a WSGI server would, but without the headers and the query, which no route reads."""
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": "",
        # A body that was too large has not been kept. This length makes Flask refuse it without reading.
        "CONTENT_LENGTH": str(sys.maxsize if body is None else len(body)),
        "SERVER_NAME": "gpuwarden",
        "SERVER_PORT": "443",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "https",
        "wsgi.input": BytesIO(body or b""),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    response = flask.Response.from_app(app, environ, buffered=True)
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in response.headers]
    return _HttpResponse(response.status_code, headers, response.get_data())


async def _read_body(scope: Message, receive: Receive) -> bytes | None:
    """The body, or None if it is over the limit. One that breaks off is returned as far as it came."""
    headers = dict(scope["headers"])
    if int(headers.get(b"content-length", 0)) > MAX_REVIEW_BYTES:
        if b"expect" not in headers:  # with "Expect: 100-continue", the client sends nothing until we start to read
            await _discard_body(receive)
        return None
    message = await receive()
    body = bytearray(message.get("body", b""))
    while message.get("more_body"):
        if len(body) > MAX_REVIEW_BYTES:
            body.clear()
            await _discard_body(receive)
            return None
        message = await receive()
        body += message.get("body", b"")
    return bytes(body) if len(body) <= MAX_REVIEW_BYTES else None


async def _discard_body(receive: Receive) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_SECONDS):
            while (await receive()).get("more_body"):
                pass

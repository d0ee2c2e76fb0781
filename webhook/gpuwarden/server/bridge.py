"""Calls the Flask app inline from the worker's event loop.

The event loop does all the waiting, so a client that stalls holds up nobody. A review takes well under
a millisecond of pure computation, for which handing over to a thread would only add time.
"""

import asyncio
import contextlib
import sys
from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any
from wsgiref.types import WSGIApplication

from gpuwarden.documents.limits import MAX_REVIEW_BYTES

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Closing on a client that is still sending would reset the connection before it reads our 413.
_DISCARD_SECONDS = 1.5
_ENVIRON = {
    "SCRIPT_NAME": "",
    "QUERY_STRING": "",
    "SERVER_NAME": "gpuwarden",
    "SERVER_PORT": "443",
    "SERVER_PROTOCOL": "HTTP/1.1",
    "wsgi.version": (1, 0),
    "wsgi.url_scheme": "https",
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": False,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}


def inline(app: WSGIApplication) -> Callable[[Message, Receive, Send], Awaitable[None]]:
    async def call(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        given = dict(scope["headers"])
        body = None
        if int(given.get(b"content-length", 0)) <= MAX_REVIEW_BYTES:
            body = await _read_body(receive)
        elif b"expect" not in given:
            await _discard(receive)
        start: Message = {"type": "http.response.start"}

        def start_response(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
            start["status"] = int(status[:3])
            start["headers"] = [(name.encode(), value.encode()) for name, value in headers]

        environ = {
            **_ENVIRON,
            "REQUEST_METHOD": scope["method"],
            "PATH_INFO": scope["path"].encode().decode("latin-1"),
            "CONTENT_LENGTH": str(MAX_REVIEW_BYTES + 1 if body is None else len(body)),
            "wsgi.input": BytesIO(body or b""),
        }
        answer = b"".join(app(environ, start_response))
        with contextlib.suppress(OSError):  # the client has hung up
            await send(start)
            await send({"type": "http.response.body", "body": answer})

    return call


async def _read_body(receive: Receive) -> bytes | None:
    """None past the limit. A body that breaks off is returned as far as it came."""
    message = await receive()
    if not message.get("more_body"):
        whole: bytes = message.get("body", b"")
        return whole
    body = bytearray(message["body"])
    while message.get("more_body"):
        if len(body) > MAX_REVIEW_BYTES:
            await _discard(receive)
            return None
        message = await receive()
        body += message.get("body", b"")
    return bytes(body)


async def _discard(receive: Receive) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DISCARD_SECONDS):
            while (await receive()).get("more_body"):
                pass

"""One HTTP connection, with limits on what a client can make it hold."""

import asyncio
import gc
import itertools
import time
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpuwarden.documents.limits import MAX_HEADER_BYTES, MAX_REQUEST_SECONDS

# Longer than the API server's 90 s, so that it is never we who close an idle connection.
IDLE_SECONDS = 120
_COLLECT_EVERY = 16
_CLOSED = itertools.count(1)


class _OneWrite:
    """A transport that holds a response's head until its body comes, to save a TLS record and a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if data.startswith(b"HTTP/1.1 200 ") and b"application/json" in data:  # a review, so never a HEAD
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class BoundedConnection(HttpToolsProtocol):
    """uvicorn limits neither the time that a request takes to arrive nor the size of its head."""

    cut_off_at = float("inf")
    _head_bytes: int | None = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _OneWrite(transport)))
        self.cut_off_at = time.monotonic() + IDLE_SECONDS

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.timeout_keep_alive_task:  # after a reset it would keep the connection's buffers for minutes
            self.timeout_keep_alive_task.cancel()
        # A closed connection is a cycle of few objects and large buffers, which the collector would overlook.
        if next(_CLOSED) % _COLLECT_EVERY == 0:
            self.loop.call_soon(gc.collect)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            if self._head_bytes > MAX_HEADER_BYTES:
                self.send_400_response(f"the headers are larger than the limit of {MAX_HEADER_BYTES // 1024} KiB")
                return
            self._head_bytes += len(data)
        super().data_received(data)

    def on_message_begin(self) -> None:
        self.cut_off_at = time.monotonic() + MAX_REQUEST_SECONDS
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.cut_off_at, self._head_bytes = time.monotonic() + IDLE_SECONDS, 0
        super().on_message_complete()

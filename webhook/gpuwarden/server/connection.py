"""One HTTP connection, with limits on what a client can make it hold."""

import asyncio
import gc
import itertools
import time

from gpuwarden.limits import MAX_HEADER_BYTES, MAX_REQUEST_SECONDS
from gpuwarden.replica.vitals import check_descriptors
from gpuwarden.server.review_connection import ReviewConnection

# The API server closes a connection that has been idle for 90 s. If we closed it first, a review could be on its way.
IDLE_SECONDS = 120
_COLLECT_EVERY = 16
_CLOSED = itertools.count(1)


class BoundedConnection(ReviewConnection):
    """Adds two limits that uvicorn lacks: on the time that a request takes to arrive, and on its headers' size."""

    cut_off_at = float("inf")  # once a second, the worker aborts each connection that is past this time
    _head_bytes: int | None = 0  # None while a body is being read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.cut_off_at = time.monotonic() + IDLE_SECONDS
        check_descriptors()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # After a reset, uvicorn leaves its idle timer running, which keeps the connection's buffers for minutes.
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()
        # Only the garbage collector can free a closed connection's buffers. It counts objects, not bytes, so left to
        # itself it would run too seldom.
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

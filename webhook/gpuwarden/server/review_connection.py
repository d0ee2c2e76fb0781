"""A connection that answers a review as soon as its last byte is read, in one write.

uvicorn gives each request a task, a timer and two writes, which together cost a third as much as judging a pod.
Whatever is out of the ordinary is still handed over to it, with all that has been read, and gets the same answer.
"""

import time
from typing import cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpuwarden.admission.decision import Phase
from gpuwarden.limits import MAX_REVIEW_BYTES
from gpuwarden.server.bridge import PHASES, Bridge

_ROUTES = {path.encode(): phase for path, phase in PHASES.items()}
_ANSWER = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"


class ReviewConnection(HttpToolsProtocol):
    _phase: Phase | None = None  # set while we read a review that uvicorn has not been told of
    _review: bytearray

    def on_headers_complete(self) -> None:
        phase = _ROUTES.get(httptools.parse_url(self.url).path)
        if phase and self._is_ordinary_post():
            self._phase, self._review = phase, bytearray()
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._phase:
            self._review += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._phase and self._can_answer_now() and (answer := self._answer(self._phase)):
            self._phase = None
            self._review.clear()
            self.transport.write(_ANSWER % (len(answer), answer))
        else:
            self._hand_over()
            super().on_message_complete()

    def shutdown(self) -> None:
        self._hand_over()  # or the connection would look idle, and be closed at once
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        self._hand_over()  # a review that breaks off is counted
        super().connection_lost(exc)

    def _is_ordinary_post(self) -> bool:
        parser = self.parser
        return (
            parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (parser.should_upgrade() or self.expect_100_continue)
            and 0 < int(dict(self.headers).get(b"content-length", 0)) <= MAX_REVIEW_BYTES
            and (self.cycle is None or self.cycle.response_complete)  # answers must keep their order
        )

    def _can_answer_now(self) -> bool:
        """Not if the client has yet to read earlier answers, or must be told that the connection ends."""
        return not self.flow.write_paused and time.monotonic() < self.deadline

    def _answer(self, phase: Phase) -> bytes | None:
        try:
            return cast(Bridge, self.app).answer(phase, bytes(self._review))
        except Exception:  # uvicorn will meet it too, log it and answer 500
            return None

    def _hand_over(self) -> None:
        if self._phase:
            self._phase = None
            super().on_headers_complete()
            super().on_body(bytes(self._review))
            self._review.clear()

"""Flask without the work that a webhook never needs: host names, sessions, cookies and streaming.

With the defaults, these take longer than judging a pod does.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import flask
from flask.sessions import NullSession, SessionInterface
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.routing import MapAdapter


class _NoSessions(SessionInterface):
    _nothing = NullSession()

    def open_session(self, app: flask.Flask, request: flask.Request) -> NullSession:
        return self._nothing


class _Request(flask.Request):
    # Only blueprints need these, and working them out for each hook is slow.
    blueprints: list[str] = []
    host = "gpuwarden"


class _Route(MapAdapter):
    """The match for one method and path, remembered."""

    _found: Any = None

    def match(self, *arguments: Any, **options: Any) -> Any:
        if self._found is None:
            self._found = super().match(*arguments, **options)
        return self._found


class JsonAnswer(flask.Response):
    """A 200 with a finished JSON body. It has no headers to edit."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", str(len(self._body)))])
        return (self._body,)


class LeanFlask(flask.Flask):
    request_class = _Request
    session_interface = _NoSessions()

    def __init__(self, name: str) -> None:
        super().__init__(name, static_folder=None)
        self._route = lru_cache(maxsize=64)(
            lambda method, path: _Route(self.url_map, "gpuwarden", "/", "", "https", path, method)
        )

    def create_url_adapter(self, request: flask.Request | None) -> MapAdapter | None:
        return None if request is None else self._route(request.method, request.path)

    def ensure_sync(self, func: Callable[..., Any]) -> Callable[..., Any]:
        return func


def request_body(limit: int) -> bytes:
    """The server has read the body already, and says how long it is."""
    environ = flask.request.environ
    length = int(environ.get("CONTENT_LENGTH") or 0)
    if length > limit:
        raise RequestEntityTooLarge
    body: bytes = environ["wsgi.input"].read(length)
    return body

"""Raw JSON calls to an API server."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from msgspec import Struct

from gpuwarden.client.access import Access, is_secure
from gpuwarden.client.kubeconfig import AccessError
from gpuwarden.client.retries import TOO_MANY_REQUESTS, Retries
from gpuwarden.documents.problems import UserError
from gpuwarden.json_values import Json, JsonMap, as_map, as_text

BAD_REQUEST = 400
UNAUTHORIZED = 401
FORBIDDEN = 403
NOT_FOUND = 404
CONFLICT = 409
PAGE_SIZE = 500
PAGE_BYTES = 4 << 20  # decoded, a page can take twenty times as much
_WATCH_GRACE_SECONDS = 6


class ApiError(UserError):
    """A call that failed. `status` is the HTTP status, or 0 when there was no answer."""

    def __init__(self, status: int, message: str, warnings: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.warnings = warnings
        self.status = status


class Reply(Struct, frozen=True):
    body: JsonMap
    warnings: list[str]


class Api:
    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._access = Access(kubeconfig, context)
        self.host = self._access.host

    def default_namespace(self) -> str:
        """The namespace that kubectl would use."""
        return self._access.default_namespace()

    def call(self, method: str, path: str, body: Json = None, **query: object) -> Reply:
        response = self._open(method, path, body, query, timeout=30)
        return Reply(as_map(self._decode(response.data, dict)), _warnings(response))

    def get(self, path: str, **query: object) -> JsonMap:
        return self.call("GET", path, **query).body

    def find(self, path: str) -> JsonMap | None:
        """As `get`, but None if there is no such object."""
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == NOT_FOUND:
                return None
            raise

    def is_ready(self) -> bool:
        return bool(self._open("GET", "/readyz", None, {}, timeout=5, patient=False).status == 200)

    def pages(self, path: str, shape: Any = dict, **query: object) -> Iterator[Any]:
        """A list, a page at a time. `shape` is a TypedDict that keeps only what is needed.

        The API server bounds a page only by its count of objects, so one that is too large is asked for again in parts.
        """
        token, limit = "", PAGE_SIZE
        while True:
            data = self._page(path, {**query, "limit": limit, "continue": token}, bounded=limit > 1)
            if data is None:
                limit = max(limit // 8, 1)
                continue
            page = self._decode(data, shape)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            limit = max(min(limit * PAGE_BYTES * 3 // (4 * len(data)), limit * 8, PAGE_SIZE), 1)

    def _page(self, path: str, query: Mapping[str, object], *, bounded: bool) -> bytes | None:
        """One page's JSON. If `bounded`, gives None as soon as that passes PAGE_BYTES."""
        response, data = self._open("GET", path, None, query, timeout=60, stream=True), bytearray()
        try:
            for chunk in response.stream(1 << 16):
                data += chunk
                if bounded and len(data) > PAGE_BYTES:
                    return None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._error(0, f"cannot reach the API server at {self.host}: {error}") from None
        finally:
            response.close()  # a connection that was read to the end is back in the pool by now
        return bytes(data)

    def read_bytes(self, path: str, most: int, seconds: float, **query: object) -> bytes:
        """At most the first `most` bytes of an answer that is not JSON. It tries once, and gives up on a slow one."""
        deadline = time.monotonic() + seconds
        response, data = self._open("GET", path, None, query, timeout=seconds, stream=True, patient=False), bytearray()
        try:
            while len(data) < most and (chunk := response.read1(min(1 << 16, most - len(data)))):
                data += chunk
                if time.monotonic() > deadline:
                    raise self._error(0, f"the answer took over {seconds} seconds")
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._error(0, f"the answer broke off: {error}") from None
        finally:
            response.close()
        return bytes(data)

    def watch(self, path: str, version: str, seconds: int, **selectors: str) -> Iterator[JsonMap]:
        """Yields events until the server ends the watch, after `seconds`. Raises ApiError if it stays silent longer."""
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        response = self._open("GET", path, None, query | selectors, timeout=seconds + _WATCH_GRACE_SECONDS, stream=True)
        try:
            for line in response:
                event = self._decode(line, dict)
                if event["type"] == "ERROR":
                    raise self._error(event["object"].get("code", 0), as_text(event["object"].get("message")))
                yield event
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._error(0, f"the watch of {path} broke off: {error}") from None
        finally:
            response.close()

    def _decode(self, data: bytes, shape: Any) -> Any:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError as error:
            raise self._error(0, f"{self.host} did not answer as an API server does: {error}") from None

    def _error(self, status: int, message: str, warnings: Sequence[str] = ()) -> ApiError:
        return ApiError(status, self._access.secrets.hide(message), warnings)

    def _open(
        self,
        method: str,
        path: str,
        body: Json,
        query: Mapping[str, object],
        *,
        timeout: float,
        stream: bool = False,
        patient: bool = True,
    ) -> Any:
        """Sends a request and returns its response, or raises ApiError. If `patient`, it retries as kubectl does."""
        try:
            headers = self._access.headers()
        except AccessError as error:
            raise ApiError(UNAUTHORIZED, str(error)) from None
        headers.update({"Accept": "application/json", "User-Agent": "gpuwarden"})
        patch_type = "json-patch+json" if type(body) is list else "apply-patch+yaml"
        headers["Content-Type"] = f"application/{patch_type if method == 'PATCH' else 'json'}"
        try:
            response = self._access.pool.request(
                method,
                f"{self.host.rstrip('/')}{path}?{urlencode(query)}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=5, read=timeout),
                retries=patient and Retries.for_one_call(),
                redirect=False,
                preload_content=not stream,
            )
            if response.status < 300:
                return response
            text = response.data
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._error(0, f"cannot reach the API server at {self.host}: {error}") from None
        try:
            message = as_text(as_map(msgspec.json.decode(text)).get("message"))
        except msgspec.DecodeError:
            message = self._access.secrets.hide(text.decode(errors="replace"))[:200]
        message = message or f"{method} {path} gave HTTP {response.status}"
        if response.status == UNAUTHORIZED and not is_secure(self.host):
            message = f"the API server at {self.host} wants credentials, which are sent only over https: {message}"
        elif response.status == UNAUTHORIZED:
            message = f"the API server at {self.host} does not accept the credentials: {message}"
        elif response.status == TOO_MANY_REQUESTS and patient:
            message = f"the API server at {self.host} is still too busy after several tries: {message}"
        raise self._error(response.status, message, _warnings(response))


def _warnings(response: Any) -> list[str]:
    return [text.partition('"')[2][:-1].replace('\\"', '"') for text in response.headers.getlist("Warning")]

"""Raw JSON calls to an API server, over the kubernetes client's configuration and connections."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
import urllib3
from msgspec import Struct

from gpuwarden.documents.problems import UserError
from gpuwarden.json_values import Json, JsonMap, as_map, as_text

FORBIDDEN = 403
NOT_FOUND = 404
CONFLICT = 409
PAGE_SIZE = 500
PAGE_BYTES = 4 << 20  # decoded, a page can take twenty times as much
_WATCH_GRACE_SECONDS = 6
_OWN_NAMESPACE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
# Each watch holds a connection. The client's own limit follows the number of cores, and it warns of each extra one.
_MOST_CONNECTIONS = 64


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
        """Finds the cluster as kubectl does: by the file given, KUBECONFIG, ~/.kube/config, or the pod's account."""
        from kubernetes import client, config

        self._configuration = client.Configuration()
        file = kubeconfig or os.environ.get("KUBECONFIG") or str(Path("~/.kube/config").expanduser())
        in_cluster = not (kubeconfig or context or "KUBECONFIG" in os.environ or Path(file).exists())
        in_cluster = in_cluster and "KUBERNETES_SERVICE_HOST" in os.environ
        try:
            if in_cluster:
                config.load_incluster_config(client_configuration=self._configuration)
            else:
                config.load_kube_config(file, context, self._configuration, persist_config=False)
        except Exception as error:  # the loader lets YAML, type and plugin errors through
            source = "the pod's service account" if in_cluster else f"the kubeconfig {file}"
            is_missing = not in_cluster and not any(Path(each).expanduser().exists() for each in file.split(os.pathsep))
            raise UserError(f"cannot use {source}: {'there is no such file' if is_missing else error}") from None
        self._configuration.proxy = None if _is_loopback(self._configuration.host) else self._configuration.proxy
        self._configuration.connection_pool_maxsize = _MOST_CONNECTIONS
        self._file, self._context, self._in_cluster = file, context, in_cluster
        self.host: str = self._configuration.host
        self._pool = client.ApiClient(self._configuration).rest_client.pool_manager

    def default_namespace(self) -> str:
        """The namespace that kubectl would use."""
        from kubernetes import config

        if self._in_cluster:
            return Path(_OWN_NAMESPACE).read_text(encoding="utf-8").strip()
        contexts, current = config.list_kube_config_contexts(self._file)
        chosen = next((each for each in contexts if each["name"] == self._context), current)
        return as_text(chosen["context"].get("namespace")) or "default"

    def call(self, method: str, path: str, body: Json = None, **query: object) -> Reply:
        response = self._open(method, path, body, query, timeout=30)
        return Reply(as_map(self._decode(response.data, dict)), _warnings(response))

    def get(self, path: str, **query: object) -> JsonMap:
        return self.call("GET", path, **query).body

    def find(self, path: str) -> JsonMap | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status == NOT_FOUND:
                return None
            raise

    def is_ready(self) -> bool:
        return bool(self._open("GET", "/readyz", None, {}, timeout=5).status == 200)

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
            raise ApiError(0, f"cannot reach the API server at {self.host}: {error}") from None
        finally:
            response.close()  # a connection that was read to the end is back in the pool by now
        return bytes(data)

    def watch(self, path: str, version: str, seconds: int, **selectors: str) -> Iterator[JsonMap]:
        """Yields events until the server ends the watch, after `seconds`. Raises ApiError if it stays silent longer."""
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        response = self._open("GET", path, None, query | selectors, timeout=seconds + _WATCH_GRACE_SECONDS, stream=True)
        try:
            for line in response:
                event = self._decode(line, dict)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 0), as_text(event["object"].get("message")))
                yield event
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"the watch of {path} broke off: {error}") from None
        finally:
            response.close()

    def _decode(self, data: bytes, shape: Any) -> Any:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError as error:
            raise ApiError(0, f"{self.host} did not answer as an API server does: {error}") from None

    def _open(
        self, method: str, path: str, body: Json, query: Mapping[str, object], *, timeout: float, stream: bool = False
    ) -> Any:
        headers = {"Accept": "application/json", "User-Agent": "gpuwarden"}
        patch_type = "json-patch+json" if type(body) is list else "apply-patch+yaml"
        headers["Content-Type"] = f"application/{patch_type if method == 'PATCH' else 'json'}"
        # Asked each time: the client renews a token that is about to expire.
        headers |= {
            each["key"]: each["value"] for each in self._configuration.auth_settings().values() if each["value"]
        }
        try:
            response = self._pool.request(
                method,
                f"{self.host.rstrip('/')}{path}?{urlencode(query)}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=5, read=timeout),
                retries=False,
                preload_content=not stream,
            )
            if response.status < 300:
                return response
            text = response.data
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"cannot reach the API server at {self.host}: {error}") from None
        try:
            message = as_text(as_map(msgspec.json.decode(text)).get("message"))
        except msgspec.DecodeError:
            message = text[:200].decode(errors="replace")
        raise ApiError(response.status, message or f"{method} {path} gave HTTP {response.status}", _warnings(response))


def _is_loopback(url: str) -> bool:
    """Whether the URL names this machine, for which kubectl uses no proxy."""
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


def _warnings(response: Any) -> list[str]:
    return [text.partition('"')[2][:-1].replace('\\"', '"') for text in response.headers.getlist("Warning")]

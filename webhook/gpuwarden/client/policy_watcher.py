"""Follows the policy's ConfigMap, and writes it into the state folder for the workers."""

import contextlib

import msgspec

from gpuwarden.client.api import Api
from gpuwarden.client.watch import STUCK_SECONDS, Interruption, Watcher
from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import write_atomically
from gpuwarden.json_values import JsonMap
from gpuwarden.limits import MAX_POLICY_ERRORS
from gpuwarden.policy.loading import compile_policy
from gpuwarden.replica.live_policy import PolicyVersion, PolicyWatchState, sources_of
from gpuwarden.replica.state import StateFolder, signature_of
from gpuwarden.replica.vitals import back_within


class PolicyWatcher(Watcher):
    """Follows one ConfigMap. It lists before every watch, and writes each change at once."""

    # Short after a failure, as a change may be waiting when the API server is back.
    _PAUSES = {"working": (0.25, 0.25), "unavailable": (10, 10), "failing": (2, 2), "crashed": (2, 2)}
    _LOGS_EACH_FAILURE = False

    def __init__(self, api: Api, state: StateFolder, configmap: str) -> None:
        self._namespace, name = configmap.split("/")
        # RBAC's resourceNames allows a list or a watch only with this selector.
        super().__init__(api, "policy", fieldSelector=f"metadata.name={name}")
        self._configmap, self._file = configmap, state.policy
        self._seen: PolicyWatchState | None = None
        self._good: PolicyVersion | None = None
        self._written: tuple[PolicyWatchState, tuple[int, int] | None] | None = None

    def _find_path(self) -> str:
        return f"/api/v1/namespaces/{self._namespace}/configmaps"

    def _list(self, path: str) -> str:
        # A list that names no resource version is never answered from a cache that lags.
        listed = self._api.get(path, **self._selectors)
        self._take(next(iter(listed["items"]), {}), deleted=not listed["items"])
        return str(listed["metadata"]["resourceVersion"])

    def _take(self, obj: JsonMap, *, deleted: bool) -> None:
        version = PolicyVersion(exists=False) if deleted else msgspec.convert(obj, PolicyVersion)
        if self._seen and (self._seen.newest, self._seen.watch) == (version, "working"):
            return
        self._seen = PolicyWatchState(version, self._good)
        self._save()
        # Compiled after it is written, so that the workers need not wait for that.
        with contextlib.suppress(InputError):
            compile_policy(sources_of(version, self._configmap), most_problems=MAX_POLICY_ERRORS)
            self._good = version
        back_within(STUCK_SECONDS)

    def _on_watch_end(self, version: str) -> str:
        return ""

    def _on_interruption(self, reason: Interruption) -> None:
        self._good = None  # forgotten, as the workers may get a newer good one from the mounted folder meanwhile
        newest = self._seen.newest if self._seen else None
        self._seen = PolicyWatchState(newest, watch="forbidden" if reason == "forbidden" else "failing")
        self._save()

    def _write(self, *, changed: bool) -> None:
        if (seen := self._seen) and self._written != (seen, signature_of(self._file)):
            write_atomically(self._file, msgspec.json.encode(seen))
            self._written = seen, signature_of(self._file)

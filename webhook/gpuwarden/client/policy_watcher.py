"""Follows the policy's ConfigMap, and writes it into the state folder for the workers."""

import contextlib
import random
import threading
import time

import msgspec

from gpuwarden.client.api import FORBIDDEN, Api, ApiError
from gpuwarden.client.reflector import WATCH_SECONDS
from gpuwarden.documents.problems import InputError
from gpuwarden.documents.source import write_atomically
from gpuwarden.json_values import JsonMap
from gpuwarden.limits import MAX_POLICY_ERRORS
from gpuwarden.policy.loading import compile_policy
from gpuwarden.replica.live_policy import PolicyNews, Version, sources_of
from gpuwarden.replica.state import StateFolder, signature_of
from gpuwarden.replica.vitals import back_within
from gpuwarden.report.log import log, log_crash, log_rarely

# Before the next list. Short after a failure, as a change may be waiting when the API server is back.
_PAUSE_SECONDS = {"working": 0.25, "failing": 2.0, "forbidden": 10.0}
_STUCK_SECONDS = 120
_REPAIR_SECONDS = 0.5


class PolicyWatcher:
    def __init__(self, configmap: str, state: StateFolder, kubeconfig: str | None, context: str | None) -> None:
        namespace, name = configmap.split("/")
        self._api, self._path = Api(kubeconfig, context), f"/api/v1/namespaces/{namespace}/configmaps"
        # RBAC's resourceNames allows a list or a watch only with this selector.
        self._selector = f"metadata.name={name}"
        self._configmap, self._file = configmap, state.policy
        self._news: PolicyNews | None = None
        self._good: Version | None = None
        self._written: tuple[PolicyNews, tuple[int, int] | None] | None = None
        self._writing = threading.Lock()
        self._logged: int | None = None
        self.unsaved = False

    def start(self) -> None:
        for job in (self._follow_forever, self._repair_forever):
            threading.Thread(target=job, name=f"policy{job.__name__}", daemon=True).start()

    def _follow_forever(self) -> None:
        while True:
            back_within(_STUCK_SECONDS)
            try:
                self._follow_once()
            except ApiError as error:
                if error.status != self._logged:
                    self._logged = error.status
                    log("watch-failed", "warning", resource="policy", status=error.status, message=str(error))
                self._lose_watch(forbidden=error.status == FORBIDDEN)
            except Exception as error:  # the watch must outlive any one odd object
                log_crash("watch-crashed", error, resource="policy")
                self._lose_watch(forbidden=False)
            time.sleep(_PAUSE_SECONDS[self._news.watch if self._news else "failing"] * random.uniform(0.5, 1))

    def _follow_once(self) -> None:
        # A list that names no resource version is never answered from a cache that lags.
        listed = self._api.get(self._path, fieldSelector=self._selector)
        self._take(next(iter(listed["items"]), None))
        since = listed["metadata"]["resourceVersion"]
        for event in self._api.watch(self._path, since, WATCH_SECONDS, fieldSelector=self._selector):
            if event["type"] != "BOOKMARK":
                self._take(None if event["type"] == "DELETED" else event["object"])
        self._logged = None

    def _take(self, configmap: JsonMap | None) -> None:
        version = Version(exists=False) if configmap is None else msgspec.convert(configmap, Version)
        if self._news and (self._news.newest, self._news.watch) == (version, "working"):
            return
        self._news = PolicyNews(version, self._good)
        self._save()
        # Tried only now, so that the workers need not wait for it.
        with contextlib.suppress(InputError):
            compile_policy(sources_of(version, self._configmap), most_problems=MAX_POLICY_ERRORS)
            self._good = version
        back_within(_STUCK_SECONDS)

    def _lose_watch(self, *, forbidden: bool) -> None:
        self._good = None  # the mounted folder may bring the workers a newer one meanwhile
        newest = self._news.newest if self._news else None
        self._news = PolicyNews(newest, watch="forbidden" if forbidden else "failing")
        self._save()

    def _repair_forever(self) -> None:
        while True:
            back_within(_STUCK_SECONDS)
            self._save()
            time.sleep(_REPAIR_SECONDS)

    def _save(self) -> None:
        """Bring the file into line with what we know, whatever has happened to it."""
        with self._writing:
            try:
                if (news := self._news) and self._written != (news, signature_of(self._file)):
                    write_atomically(self._file, msgspec.json.encode(news))
                    self._written = news, signature_of(self._file)
            except OSError as error:
                self.unsaved = True
                log_rarely("state-unwritable", "error", resource="policy", message=error.strerror)
            else:
                self.unsaved = False

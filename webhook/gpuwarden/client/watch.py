"""The loop that follows objects in the cluster for the workers: list, watch, start again, and repair their files."""

import random
import threading
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal

from gpuwarden.client.api import FORBIDDEN, NOT_FOUND, Api, ApiError
from gpuwarden.json_values import JsonMap
from gpuwarden.replica.state import StateWriter
from gpuwarden.replica.vitals import back_within
from gpuwarden.report.log import log, log_crash

# A thread that is silent this long counts as stuck. It is longer than any call to the API server and its pause.
STUCK_SECONDS = 120
_REPAIR_SECONDS = 0.5

Interruption = Literal["not-installed", "forbidden", "failing"]
Ending = Literal["working", "unavailable", "failing", "crashed"]


class Watcher(StateWriter):
    """One thread lists and watches. Another keeps the state folder in line with what has been seen."""

    # For each way that a watch can end, the least and the most seconds to wait. The wait doubles within that range.
    _PAUSES: ClassVar[Mapping[Ending, tuple[float, float]]]
    _LOGS_EACH_FAILURE: ClassVar[bool]  # if not, failures in a row with the same status are logged once

    def __init__(self, api: Api, name: str, **selectors: str) -> None:
        super().__init__(name)
        self._api, self._selectors = api, selectors
        self._path: str | None = None
        self._changed = threading.Event()  # there is something for the second thread to write
        self._logged: int | Interruption | None = None
        self.watch_seconds = 60
        self.version = ""  # the resource version from which the next watch goes on; without one, it lists first

    @abstractmethod
    def _find_path(self) -> str | None:
        """The path to list and watch, or None if the kind is not installed."""

    @abstractmethod
    def _list(self, path: str) -> str:
        """Takes in all the objects, and returns the list's resource version."""

    @abstractmethod
    def _take(self, obj: JsonMap, *, deleted: bool) -> None:
        """Takes in the object of one watch event."""

    @abstractmethod
    def _on_watch_end(self, version: str) -> str:
        """Called when a watch has ended well. Returns the version to go on from, or "" to list again."""

    @abstractmethod
    def _on_interruption(self, reason: Interruption) -> None:
        """Called each time that the objects could not be followed."""

    def start(self) -> None:
        for job in (self._follow_forever, self._repair_forever):
            threading.Thread(target=job, name=f"{self._name}{job.__name__}", daemon=True).start()

    def follow_once(self) -> bool:
        """Runs one watch, after a list if there is no version to go on from.

        Returns False if the kind is not installed or is forbidden. Raises ApiError for any other failure.
        """
        version, self.version = self.version, ""
        try:
            if not (version and self._path):
                self._path = self._find_path()
            if self._path is None:
                self._on_interruption("not-installed")
                self._log_once("not-installed", "watch-skipped", "info", message="the kind is not installed")
                return False
            reached = self._watch(self._path, version or self._list(self._path))
            self.version = self._on_watch_end(reached)
        except ApiError as error:
            if error.status == NOT_FOUND and version:  # its definition has gone, or no longer serves this version
                return self.follow_once()
            if error.status != FORBIDDEN:
                raise
            self._on_interruption("forbidden")
            self._log_failure(error)
            return False
        self._logged = None
        return True

    def _watch(self, path: str, version: str) -> str:
        """Takes in events until the server ends the watch, and returns the resource version that it reached."""
        for event in self._api.watch(path, version, self.watch_seconds, **self._selectors):
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._take(event["object"], deleted=event["type"] == "DELETED")
        return version

    def _follow_forever(self) -> None:
        pause, _ = self._PAUSES["working"]
        while True:
            back_within(STUCK_SECONDS)
            ending: Ending
            try:
                ending = "working" if self.follow_once() else "unavailable"
            except ApiError as error:
                ending = "failing"
                self._log_failure(error)
                self._on_interruption("failing")
            except Exception as error:  # the watch must outlive any one odd object
                ending = "crashed"
                log_crash("watch-crashed", error, resource=self._name)
                self._on_interruption("failing")
            shortest, longest = self._PAUSES[ending]
            pause = min(max(pause * 2, shortest), longest)
            time.sleep(pause * random.uniform(0.5, 1))

    def _repair_forever(self) -> None:
        """Writes changes and restores lost files. A crash ends the thread, so that the helper is restarted."""
        while True:
            back_within(STUCK_SECONDS)
            if changed := self._changed.wait(_REPAIR_SECONDS):
                self._changed.clear()
            started = time.monotonic()
            try:
                self._save(changed=changed)
            except Exception as error:
                log_crash("watch-crashed", error, resource=self._name)
                return
            # Each write makes every worker reload, so a large cluster's changes are batched.
            if changed:
                time.sleep(min(0.2 + 10 * (time.monotonic() - started), STUCK_SECONDS / 4))

    def _log_failure(self, error: ApiError) -> None:
        if self._LOGS_EACH_FAILURE and error.status != FORBIDDEN:
            log("watch-failed", "warning", resource=self._name, status=error.status, message=str(error))
        else:
            self._log_once(error.status, "watch-failed", "warning", status=error.status, message=str(error))

    def _log_once(self, cause: int | Interruption, event: str, level: str, **details: object) -> None:
        """Logs the event, unless the last one had the same cause and no watch has worked since."""
        if cause != self._logged:
            self._logged = cause
            log(event, level, resource=self._name, **details)

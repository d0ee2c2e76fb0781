"""Follows each kind of fact in the cluster, and writes what it learns into files for the workers."""

import random
import threading
import time
from typing import Any

import msgspec

from gpuwarden.client.api import FORBIDDEN, NOT_FOUND, Api, ApiError
from gpuwarden.client.facts import fact_pages, served_as
from gpuwarden.client.listing import Resource
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import Facts, ObjectKey, key_of
from gpuwarden.cluster.facts.table import WATCHED_KINDS
from gpuwarden.documents.source import write_atomically
from gpuwarden.replica.state import StateFolder, Unavailable, signature_of
from gpuwarden.replica.vitals import back_within
from gpuwarden.report.log import log, log_crash, log_rarely

WATCH_SECONDS = 60
_SHORTEST_BACKOFF = 0.25
_LONGEST_BACKOFF = 5.0
# A kind that is not installed or is forbidden usually stays so, and is asked for less often.
_LONGEST_BACKOFF_WHILE_UNAVAILABLE = 30.0
# Longer than any one call to the API server may take, with the pause after it.
_STUCK_SECONDS = 120
_REPAIR_SECONDS = 0.5


class Reflector:
    """One kind: list, then watch, and list again after any failure."""

    def __init__(self, api: Api, state: StateFolder, kind: FactKind[Any]) -> None:
        self._api, self._state, self._kind, self._name = api, state, kind, kind.resource
        self._resource: Resource | None = None
        self._items: dict[ObjectKey, Any] | None = None  # None until the kind has been listed
        self._contact: float | None = None
        self._unavailable: Unavailable | None = None
        self._written: tuple[int, int] | None = None
        # The workers lack something that we know, as the state folder would not take it.
        self.unsaved = False
        self._changed = threading.Event()
        self._writing = threading.Lock()
        self._logged: Unavailable | None = None
        self.watch_seconds = WATCH_SECONDS
        self.version = ""

    def start(self) -> None:
        for job in (self._follow_forever, self._write_changes):
            threading.Thread(target=job, name=f"{self._name}{job.__name__}", daemon=True).start()

    def follow_once(self) -> bool:
        """One watch, after a list if there is no version to go on from.

        Returns False if the kind is not installed or is forbidden. Raises ApiError for any other failure.
        """
        version, self.version = self.version, ""
        try:
            if not (version and self._resource):
                self._resource = served_as(self._api, self._kind)
            if self._resource is None:
                self._items = self._contact = None
                self._mark(Unavailable.NOT_INSTALLED, "watch-skipped", "info", message="the kind is not installed")
                return False
            self.version = self._watch(self._resource, version or self._list(self._resource))
        except ApiError as error:
            if error.status == NOT_FOUND and version:  # its definition has gone, or no longer serves this version
                return self.follow_once()
            if error.status != FORBIDDEN:
                raise
            self._mark(Unavailable.FORBIDDEN, "watch-failed", "warning", status=error.status, message=str(error))
            return False
        self._logged = None
        return True

    def _list(self, resource: Resource) -> str:
        """Returns the resource version from which to watch."""
        items: dict[ObjectKey, Any] = {}
        version = ""
        for page in fact_pages(self._api, self._kind, resource.path(), resource.api_version):
            items |= {key_of(self._kind, item): self._kind.read(item) for item in page["items"]}
            version = page["metadata"]["resourceVersion"]
            back_within(_STUCK_SECONDS)
        self._items, self._contact, self._unavailable = items, time.time(), None
        self._save(changed=True)
        return version

    def _watch(self, resource: Resource, version: str) -> str:
        """Returns the resource version at which the server ended the watch."""
        items = {} if self._items is None else self._items
        for event in self._api.watch(resource.path(), version, self.watch_seconds):
            obj = event["object"]
            version, key = obj["metadata"]["resourceVersion"], key_of(self._kind, obj)
            if event["type"] == "DELETED":
                items.pop(key, None)
                self._changed.set()
            elif event["type"] != "BOOKMARK":
                item = self._kind.read(self._kind.trimmed(obj))
                if key not in items or items[key] != item:
                    items[key] = item
                    self._changed.set()
        self._contact = time.time()
        self._save(changed=self._changed.is_set())
        return version

    def _mark(self, reason: Unavailable, event: str, level: str, **details: object) -> None:
        """Tell the workers why the kind is unknown, and log it the first time."""
        self._unavailable = reason
        self._save(changed=False)
        if reason != self._logged:
            self._logged = reason
            log(event, level, resource=self._name, **details)

    def _follow_forever(self) -> None:
        backoff = _SHORTEST_BACKOFF
        while True:
            back_within(_STUCK_SECONDS)
            try:
                followed = self.follow_once()
                backoff = _SHORTEST_BACKOFF if followed else min(backoff * 2, _LONGEST_BACKOFF_WHILE_UNAVAILABLE)
            except ApiError as error:
                log("watch-failed", "warning", resource=self._name, status=error.status, message=str(error))
                backoff = min(backoff * 2, _LONGEST_BACKOFF)
            except Exception as error:  # the watch must outlive any one odd object
                log_crash("watch-crashed", error, resource=self._name)
                backoff = _LONGEST_BACKOFF
            time.sleep(backoff * random.uniform(0.5, 1))

    def _save(self, *, changed: bool) -> None:
        """Bring the folder into line with what we know, whatever has happened to it."""
        with self._writing:
            # Read before the facts, and written after them, so that old facts never pass for fresh ones.
            contact, unavailable = self._contact, self._unavailable
            try:
                self._write_facts(changed=changed or self.unsaved)
                if contact is not None:
                    self._state.set_last_contact(self._name, contact)
                if contact is not None or unavailable is not None:  # else an earlier helper's word stands
                    self._state.set_unavailable(self._name, unavailable)
            except OSError as error:
                self.unsaved = True
                log_rarely("state-unwritable", "error", resource=self._name, message=error.strerror)
            else:
                self.unsaved = False

    def _write_facts(self, *, changed: bool) -> None:
        file, items = self._state.knowledge(self._name), self._items
        if items is None:
            if self._unavailable is Unavailable.NOT_INSTALLED:
                self._state.contact(self._name).unlink(missing_ok=True)
                file.unlink(missing_ok=True)
        elif changed or signature_of(file) != self._written:
            data = msgspec.json.encode(Facts.build(self._kind, items.copy()).last_seen)
            if not file.exists() or file.read_bytes() != data:
                write_atomically(file, data)
            self._written = signature_of(file)

    def _write_changes(self) -> None:
        """If this thread dies the helper is restarted, so old facts cannot pass for fresh ones."""
        while True:
            back_within(_STUCK_SECONDS)
            if changed := self._changed.wait(_REPAIR_SECONDS):
                self._changed.clear()
            started = time.monotonic()
            try:
                self._save(changed=changed)
            except Exception as error:
                log_crash("watch-crashed", error, resource=self._name)
                return
            # Each write makes every worker reload, so a large cluster's changes are batched.
            time.sleep(min(0.2 + 10 * (time.monotonic() - started), _STUCK_SECONDS / 4))


def reflectors(api: Api, state: StateFolder) -> list[Reflector]:
    return [Reflector(api, state, kind) for kind in WATCHED_KINDS]

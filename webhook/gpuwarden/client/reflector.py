"""Follows each kind of fact in the cluster, and writes what it learns into files for the workers."""

import time
from itertools import filterfalse
from typing import Any

import msgspec

from gpuwarden.client.api import Api
from gpuwarden.client.facts import fact_pages, served_as
from gpuwarden.client.watch import STUCK_SECONDS, Interruption, Watcher
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import key_of
from gpuwarden.cluster.facts.store import WATCHED_BYTES, FactStore
from gpuwarden.cluster.facts.table import WATCHED_KINDS
from gpuwarden.documents.source import write_atomically
from gpuwarden.json_values import JsonMap
from gpuwarden.replica.state import StateFolder, Unavailable, signature_of
from gpuwarden.replica.vitals import back_within
from gpuwarden.report.log import log


class Reflector(Watcher):
    """Follows one kind. It lists again only after a failure, or a change in an overfull namespace."""

    # A kind that is not installed or is forbidden usually stays so, and is asked for less often.
    _PAUSES = {"working": (0.25, 0.25), "unavailable": (0.25, 30), "failing": (0.25, 5), "crashed": (5, 5)}
    _LOGS_EACH_FAILURE = True

    def __init__(self, api: Api, state: StateFolder, kind: FactKind[Any]) -> None:
        super().__init__(api, kind.resource)
        self._state, self._kind = state, kind
        self._api_version = ""
        self._store: FactStore[Any] | None = None  # None until the kind has been listed
        self._may_fit_again = False  # an overfull namespace has changed, and only a list can tell what it now holds
        self._told_overfull: frozenset[str] = frozenset()
        self._contact: float | None = None
        self._unavailable: Unavailable | None = None
        self._written: tuple[int, int] | None = None

    def _find_path(self) -> str | None:
        if (resource := served_as(self._api, self._kind)) is None:
            return None
        self._api_version = resource.api_version
        return resource.path()

    def _list(self, path: str) -> str:
        store = FactStore(self._kind, WATCHED_BYTES)
        version = ""
        for page in fact_pages(self._api, self._kind, path, self._api_version):
            for item in filterfalse(self._kind.is_fleeting, page["items"]):
                store.put(item)
            version = page["metadata"]["resourceVersion"]
            back_within(STUCK_SECONDS)
        self._store, self._contact, self._unavailable, self._may_fit_again = store, time.time(), None, False
        self._save(changed=True)
        return version

    def _take(self, obj: JsonMap, *, deleted: bool) -> None:
        if (store := self._store) is None:
            return
        key = key_of(self._kind, obj)
        if key[0] in store.overfull:
            self._may_fit_again = True
        elif store.remove(key) if deleted or self._kind.is_fleeting(obj) else store.put(self._kind.trimmed(obj)):
            self._changed.set()

    def _on_watch_end(self, version: str) -> str:
        self._contact = time.time()
        self._save(changed=self._changed.is_set())
        return "" if self._may_fit_again else version

    def _on_interruption(self, reason: Interruption) -> None:
        if reason == "failing":  # the workers see that from the time of the last contact
            return
        if reason == "not-installed":
            self._store = self._contact = None
        self._unavailable = Unavailable(reason)
        self._save()

    def _write(self, *, changed: bool) -> None:
        # Read before the facts, and written after them, so that old facts never pass for fresh ones.
        contact, unavailable = self._contact, self._unavailable
        self._write_facts(changed=changed or self.unsaved)
        if contact is not None:
            self._state.set_last_contact(self._name, contact)
        if contact is not None or unavailable is not None:  # until we know either, keep the last helper's marker
            self._state.set_unavailable(self._name, unavailable)

    def _write_facts(self, *, changed: bool) -> None:
        file, store = self._state.facts_file(self._name), self._store
        if store is None:
            if self._unavailable is Unavailable.NOT_INSTALLED:
                self._state.contact_file(self._name).unlink(missing_ok=True)
                file.unlink(missing_ok=True)
        elif changed or signature_of(file) != self._written:
            facts = store.facts()
            for namespace in sorted(facts.overfull - self._told_overfull):
                log("namespace-overfull", "warning", resource=self._name, namespace=namespace, bytes=WATCHED_BYTES)
            self._told_overfull = facts.overfull
            data = msgspec.json.encode({**facts.last_seen, **dict.fromkeys(sorted(facts.overfull))})
            if not file.exists() or file.read_bytes() != data:
                write_atomically(file, data)
            self._written = signature_of(file)


def reflectors(api: Api, state: StateFolder) -> list[Reflector]:
    return [Reflector(api, state, kind) for kind in WATCHED_KINDS]

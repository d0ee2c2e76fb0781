"""A worker's view of one watched kind, from the files that the helper writes."""

import gc
from typing import Any

import msgspec
from msgspec.structs import replace

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import Facts
from gpuwarden.cluster.facts.table import POOL_SOURCES, REQUIRED_KINDS
from gpuwarden.replica.state import StateFolder, Unavailable, is_recent, signature_of
from gpuwarden.report.log import log_rarely


class LiveFacts:
    """One kind's newest facts. If their file is lost or damaged, what it last said holds until that is too old."""

    def __init__(self, state: StateFolder, kind: FactKind[Any]) -> None:
        self._state, self.kind = state, kind
        shape: Any = kind.shape
        self._decoder = msgspec.json.Decoder(dict[str, dict[str, shape] | None])
        self._signature: tuple[int, int] | None = None
        self._held: Facts[Any] | None = None
        self._contact: float | None = None
        self._unavailable: Unavailable | None = None
        # The same object for as long as nothing changes, so that what is built from it can be cached.
        self.facts: Facts[Any] = Facts(stale=True)
        # The facts are fresh, or the helper has found that there are none to wait for.
        self.settled = False

    def poll(self) -> bool:
        """Reads the files again, and says whether `facts` has changed."""
        resource = self.kind.resource
        # Asked before the facts are read, so that old facts are never taken for fresh ones.
        contact, unavailable = self._state.last_contact(resource), self._state.unavailable(resource)
        if contact is not None or unavailable is not None:
            self._contact, self._unavailable = contact, unavailable
        fresh, unavailable = is_recent(self._contact), self._unavailable
        reread = self._read()
        listed = self._held is not None
        current = fresh and listed and unavailable is None
        # Stale facts soften the rules that read them, which an optional kind must not do for good.
        optional = unavailable is Unavailable.NOT_INSTALLED or self.kind not in REQUIRED_KINDS
        unknown = unavailable is not None and optional
        self.settled = current or unavailable is not None
        facts: Facts[Any] = Facts() if unknown else replace(self._held or Facts(), stale=not current)
        if not (reread and facts.listed) and (facts.listed, facts.stale) == (self.facts.listed, self.facts.stale):
            return False
        self.facts = facts
        return True

    def _read(self) -> bool:
        """Reads the facts if their file has changed, and says whether it had. The file is never half written."""
        file = self._state.facts_file(self.kind.resource)
        try:
            signature = signature_of(file)
            if signature is None and self._unavailable is Unavailable.NOT_INSTALLED:
                existed, self._signature, self._held = self._held is not None, None, None
                return existed
            if signature in (None, self._signature):
                return False
            if self.kind in POOL_SOURCES:
                # Another inventory is about to be built. Old ones hold cycles, and are too few objects to start a
                # full collection before they have filled the replica's memory.
                gc.collect()
            found = self._decoder.decode(file.read_bytes())
        except (OSError, msgspec.DecodeError) as error:
            log_rarely("state-unreadable", "error", resource=self.kind.resource, error=type(error).__name__)
            return False
        known = {namespace: facts for namespace, facts in found.items() if facts is not None}
        self._held, self._signature = Facts(known, listed=True, overfull=frozenset(found.keys() - known)), signature
        return True

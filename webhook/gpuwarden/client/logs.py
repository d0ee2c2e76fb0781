"""Reads the ends of containers' logs, within bounds for each log and for all of them together."""

import time
from urllib.parse import quote as url_quote

from gpuwarden.client.api import BAD_REQUEST, FORBIDDEN, NOT_FOUND, ApiError
from gpuwarden.client.listing import Lister
from gpuwarden.wording import clip, quote
from gpuwarden.workload.crashes.redaction import redact

MOST_LOGS = 100
MOST_SECONDS = 30  # for all logs together
SECONDS_FOR_ONE = 5
# The kubelet's own bound on bytes cuts off the newest lines, so a tail that is too large is asked for again, shorter.
TAIL_LINES = (2000, 100)
MOST_BYTES = 4 << 20  # of one answer
KEPT_BYTES = 256 << 10
LONGEST_LINE = 8 << 10
# The kubelet answers so, with 200, where the runtime has removed the container or its log.
_GONE = ("unable to retrieve container logs for", "failed to try resolving symlinks in path")


class LogReader:
    """Reads each log once. What it cannot read goes into the lister's account, and is never an error."""

    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self._tails: dict[tuple[str, str, str, bool, int], str | None] = {}
        self._forbidden_in: set[str] = set()
        self._seconds_spent = 0.0

    def tail(self, namespace: str, pod: str, container: str, *, previous: bool, within: int = 0) -> str | None:
        """The end of a container's log, or None if it cannot be read. `within` keeps to so many last seconds."""
        key = namespace, pod, container, previous, within
        if key in self._tails or namespace in self._forbidden_in:
            return self._tails.get(key)
        if len(self._tails) >= MOST_LOGS or self._seconds_spent >= MOST_SECONDS:
            self._note(
                f"one run reads at most {MOST_LOGS} logs, for {MOST_SECONDS} seconds; name a workload for its own"
            )
            return None
        started = time.monotonic()
        self._tails[key] = self._read(*key)
        self._seconds_spent += time.monotonic() - started
        return self._tails[key]

    def _read(self, namespace: str, pod: str, container: str, previous: bool, within: int) -> str | None:
        path = f"/api/v1/namespaces/{url_quote(namespace, safe='')}/pods/{url_quote(pod, safe='')}/log"
        query = {"container": container, "previous": str(previous).lower(), "limitBytes": MOST_BYTES}
        query |= {"sinceSeconds": within} if within else {}
        try:
            for lines in TAIL_LINES:
                data = self._lister.api.read_bytes(path, MOST_BYTES, SECONDS_FOR_ONE, tailLines=lines, **query)
                if len(data) < MOST_BYTES:
                    break
            else:
                self._note(f"the last lines of pod {quote(pod)} are too long to read to their end")
        except ApiError as error:
            if error.status == FORBIDDEN:
                self._forbidden_in.add(namespace)
                if "pods/log" not in self._lister.unreadable:
                    self._lister.unreadable.append("pods/log")
            elif error.status not in (BAD_REQUEST, NOT_FOUND):  # there is no such run, or the pod has just gone
                self._note(f"the log of pod {quote(pod)} cannot be read: {clip(redact(str(error)), 300)}")
            return None
        text = trimmed(data)
        return None if text.startswith(_GONE) else text

    def _note(self, note: str) -> None:
        if note not in self._lister.log_notes:
            self._lister.log_notes.append(note)


def trimmed(data: bytes) -> str:
    """The last whole lines that fit in KEPT_BYTES. One endless line does not push out those before it."""
    kept, size = [], 0
    for line in map(_shortened, reversed(data.rsplit(b"\n", TAIL_LINES[0] + 1))):
        size += len(line) + 1
        if size > KEPT_BYTES:
            break
        kept.append(line)
    return b"\n".join(reversed(kept)).decode(errors="replace")


def _shortened(line: bytes) -> bytes:
    """Cuts a long line between words, since half a secret could no longer be told for one."""
    if len(line) > LONGEST_LINE:
        line = line.rstrip(b"\r").rpartition(b"\r")[2]  # what a progress bar left on the screen
    return line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE].rpartition(b" ")[0]

"""How the processes of a replica show that they are well, and what each worker says that it serves."""

import contextlib
import errno
import os
import threading
import time

import msgspec
from msgspec import Struct

from gpuwarden.policy.files import Enforcement
from gpuwarden.replica.counters import ProcessCounters, SharedCounters
from gpuwarden.report.log import dropped_lines, log, log_has_room, log_rarely

# Names in the shared counters.
HEARTBEAT = "heartbeat"
UNSAVED = "unsaved"
DROPPED_LINES = "dropped-lines"

_deadlines: dict[threading.Thread, float] = {}


def back_within(seconds: float) -> None:
    """The calling thread promises to call again within this time. If it does not, or dies, it counts as stuck."""
    _deadlines[threading.current_thread()] = time.monotonic() + seconds


def stuck_threads() -> list[str]:
    now = time.monotonic()
    return [thread.name for thread, deadline in _deadlines.copy().items() if deadline < now or not thread.is_alive()]


def check_descriptors() -> None:
    """Logs an error if no file descriptor is left, as the event loop then closes each new connection silently."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            log_rarely("descriptors-exhausted", "error", pid=os.getpid(), limit=os.sysconf("SC_OPEN_MAX"))


class Vitals:
    """Records in a process's row that it is alive, and how many log lines it has lost."""

    def __init__(self, row: ProcessCounters) -> None:
        self._row = row
        self._counted = self._reported = 0

    def check(self) -> None:
        """Updates the row. Call it about once a second."""
        self._row.set(HEARTBEAT, time.monotonic())
        check_descriptors()
        dropped = dropped_lines()
        self._row.add(DROPPED_LINES, dropped - self._counted)
        if dropped == self._counted > self._reported and log_has_room():  # the loss has ended
            log("log-lines-dropped", "warning", lines=dropped - self._reported, pid=os.getpid())
            self._reported = dropped
        self._counted = dropped


class WorkerStatus(Struct, rename="camel"):
    digest: str  # of the text of the policy's files
    meaning: str  # the digest of what they say
    enforcement: Enforcement  # as --enforcement gives it
    failing: dict[str, bool]
    certificate_expiry: float


class ReplicaStatus(Struct):
    """The answer at /statusz."""

    version: str
    workers: list[WorkerStatus]


def worker_statuses(counters: SharedCounters) -> list[WorkerStatus]:
    statuses = []
    for row in counters.rows():
        with contextlib.suppress(msgspec.DecodeError):  # no worker has this row
            statuses.append(msgspec.json.decode(row.note, type=WorkerStatus))
    return statuses

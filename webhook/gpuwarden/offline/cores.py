"""Shares out files among forked processes, which end with the command however it ends."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

from gpuwarden.documents.problems import UserError
from gpuwarden.offline.targets import Target
from gpuwarden.report.results import Result

_BATCH = 25
_inherited: list[Callable[[Target], Result]] = []  # a fork carries the compiled policy, which cannot be pickled


def check_on_cores(check: Callable[[Target], Result], targets: Sequence[Target], processes: int) -> Iterator[Result]:
    """Each file's result, in order."""
    _inherited[:] = [check]
    try:
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _end_with_parent)
    except (OSError, NotImplementedError):  # a sandbox without shared memory
        yield from map(check, targets)
        return
    try:
        batches = _start(pool, targets)
        while batches:
            yield from batches.popleft().result()
    except BrokenExecutor:
        raise UserError("a process that judged files was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(pool: ProcessPoolExecutor, targets: Sequence[Target]) -> deque[Future[list[Result]]]:
    """Hands out the files in batches. The processes are forked with Ctrl-C blocked, so that it reaches only us."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        # Not `pool.map`: before Python 3.12 it prints a traceback if a process dies.
        return deque(pool.submit(_check, targets[at : at + _BATCH]) for at in range(0, len(targets), _BATCH))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _check(batch: Sequence[Target]) -> list[Result]:
    return list(map(_inherited[0], batch))


def _end_with_parent() -> None:
    """Makes a process of the pool end silently when its parent does.

    A second Ctrl-C ends the parent at once. If it holds the lock of the pool's queue then, the rest would wait forever.
    """

    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # no traceback for a result that nobody is left to read
    threading.Thread(target=wait_for_parent, daemon=True).start()

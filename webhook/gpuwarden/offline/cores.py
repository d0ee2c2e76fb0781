"""Shares out files among forked processes, which end with the command however it ends."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack

from gpuwarden.documents.problems import UserError
from gpuwarden.offline.targets import Target
from gpuwarden.report.results import Result

_BATCH = 25
_inherited: list[Callable[[Target], Result]] = []  # a fork carries the compiled policy, which cannot be pickled


def check_on_cores(check: Callable[[Target], Result], targets: Sequence[Target], processes: int) -> Iterator[Result]:
    """Each file's result, in order."""
    _inherited[:] = [check]
    with ExitStack() as stack:
        try:
            batches = _hand_out(targets, processes, stack)
            if batches is None:
                yield from map(check, targets)
            while batches:
                yield from batches.popleft().result()
        except BrokenExecutor:
            raise UserError("a process that judged files was killed, perhaps for lack of memory") from None


def _hand_out(targets: Sequence[Target], processes: int, stack: ExitStack) -> deque[Future[list[Result]]] | None:
    """Starts processes that end with the stack, and gives them the files in batches. None if they cannot start."""
    # They inherit the mask, so Ctrl-C reaches only us, and only once we are able to end them.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _end_with_parent)
        # Not `pool.map`: before Python 3.12 it prints a traceback if a process dies.
        batches = deque(pool.submit(_check, targets[at : at + _BATCH]) for at in range(0, len(targets), _BATCH))
        stack.callback(pool.shutdown, cancel_futures=True)
        return batches
    except (OSError, RuntimeError):  # a sandbox without shared memory, or with a limit on processes and threads
        for process in multiprocessing.active_children():
            process.kill()
        return None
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

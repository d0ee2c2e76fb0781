"""Colour and progress, on a terminal only."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_QUIET_SECONDS = 0.5


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def with_progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Pass the items on, and show a bar on standard error once the run has proved to be long."""
    remaining = iter(items)
    if not sys.stderr.isatty():
        yield from remaining
        return
    started, done = time.monotonic(), 0
    for item in remaining:
        yield item
        done += 1
        if time.monotonic() - started > _QUIET_SECONDS and done < total:
            break
    else:
        return
    # What goes to the same terminal waits for the bar to be gone.
    held: list[T] = []
    with progress_bar() as show:
        for count, item in enumerate(remaining, done + 1):
            show(label, count, total)
            if sys.stdout.isatty():
                held.append(item)
            else:
                yield item
    yield from held


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Show a bar, if standard error is a terminal. Gives a function of a label, the number done and the total."""
    if not sys.stderr.isatty():
        yield lambda _label, _done, _total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=None)
        yield lambda label, done, total: progress.update(task, description=label, completed=done, total=total)

"""The command line. This module imports next to nothing, so that Ctrl-C is handled before the slow imports begin."""

import gc
import io
import os
import signal
import sys

INTERRUPTED = 130


def main() -> None:
    interrupted = False

    def leave(_number: int, _frame: object) -> None:
        nonlocal interrupted
        if interrupted:  # a second Ctrl-C does not wait for the clean-up
            os._exit(INTERRUPTED)
        interrupted = True
        # Python prints and then ignores an exception that is raised in a finalizer.
        sys.unraisablehook = lambda _unraisable: os._exit(INTERRUPTED)
        sys.exit(INTERRUPTED)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job goes on ignoring it
        signal.signal(signal.SIGINT, leave)
    try:
        gc.set_threshold(20_000)  # judging makes many small objects and no cycles
        gc.disable()  # imports leave next to no garbage; the group enables it again before a command runs
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        from gpuwarden.cli.group import cli

        cli(prog_name="gpuwarden")
    finally:
        gc.freeze()  # else Python searches all that is loaded for garbage, several times, before it exits
        if interrupted:  # even if a library has turned our exception into one of its own
            sys.exit(INTERRUPTED)

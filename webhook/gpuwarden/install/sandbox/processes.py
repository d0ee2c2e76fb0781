"""Child processes that cannot outlive us."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from gpuwarden.documents.problems import UserError

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1
_handed_out: set[int] = set()


def free_port() -> int:
    """A port on loopback that nothing listens on, and that no earlier call gave."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A running program and its log. It has a session of its own, so that Ctrl-C in the sandbox's shell spares it."""

    def __init__(
        self, name: str, command: Sequence[object], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._command = [str(word) for word in command]
        self._env = env
        self.start()

    def start(self) -> None:
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        with self.log.open("ab") as log:
            try:
                self.popen = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._env,
                    start_new_session=True,
                    # Covers even a SIGKILL to us.
                    preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if prctl else None,
                )
            except OSError as error:
                raise UserError(f"cannot run {self._command[0]}: {error.strerror}") from None

    def stop(self) -> None:
        """Kills it and its children. Its data is thrown away, so there is nothing to shut down gently."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def wait_until(self, ready: Callable[[], T | None], seconds: float = 90) -> T:
        """The first true result of `ready`. Raises UserError if the program ends first, or the time is up."""
        deadline, reason = time.monotonic() + seconds, "no answer"
        while self.popen.poll() is None and time.monotonic() < deadline:
            try:
                if result := ready():
                    return result
            except (UserError, OSError) as error:
                reason = str(error)
            time.sleep(0.05)
        raise self._failure(f"did not become ready ({reason})")

    def check_running(self) -> None:
        """Raises UserError if the program has ended."""
        if (status := self.popen.poll()) is not None:
            raise self._failure(f"ended with status {status}")

    def _failure(self, what: str) -> UserError:
        tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-12:])
        return UserError(f"{self.name} {what}. Its log ends:\n{tail}")

"""Runs the user's helm and kustomize, away from any cluster, and within limits on time and output."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct, field

from gpuwarden.limits import MAX_FILE_BYTES, MIB
from gpuwarden.workload.crashes.redaction import quotation

_LONGEST_COMPLAINT = 1000
_MOST_STDERR_BYTES = MIB
_POLL_SECONDS = 0.1
# By these a program would find a cluster, a token for one, or other settings for it.
_CLUSTER_VARIABLES = ("KUBERNETES_", "HELM_KUBE")


class RenderError(Exception):
    """A program is missing, has failed or has passed a limit. The text is fit to show, and holds no secret."""


class FetchRefusedError(RenderError):
    """A render would have to fetch an address that the user has not allowed."""


class Programs(Struct, frozen=True):
    """The conditions under which programs render."""

    seconds: float = 60  # for one run
    remote_globs: Sequence[str] = ()  # the addresses that a render may fetch, besides those that the user named
    # Set it to end the programs that run, from another thread. Ctrl-C does not reach them: each has its own session.
    cancelled: threading.Event = field(default_factory=threading.Event)

    def may_fetch(self, address: str) -> bool:
        return any(fnmatchcase(address, glob) for glob in self.remote_globs)

    def run(self, command: Sequence[str], *, folder: Path | None = None, env: Mapping[str, str] | None = None) -> bytes:
        """What the program prints. Raises RenderError, with its own words if it fails."""
        name = Path(command[0]).name
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_CLUSTER_VARIABLES)}
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**inherited, "KUBECONFIG": os.devnull, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # so that what it starts, such as git, ends with it
            )
        except FileNotFoundError:
            raise RenderError(f"{name} is not on the PATH; install it to render this") from None
        except (OSError, ValueError) as error:
            raise RenderError(f"{name} cannot be started: {error}") from None
        with process:
            try:
                output, complaint = self._read(process, name)
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            words = quotation(complaint.decode(errors="replace"), _LONGEST_COMPLAINT)
            raise RenderError(f"{name} failed: {words or f'it exited with {process.returncode}'}")
        return output

    def _read(self, process: "subprocess.Popen[bytes]", name: str) -> tuple[bytes, bytes]:
        """Its output and its errors, once it has ended. `communicate` would hold any amount of them."""
        assert process.stdout and process.stderr  # noqa: PT018
        deadline = time.monotonic() + self.seconds
        too_slow = RenderError(f"{name} took more than {self.seconds:g} seconds; --render-timeout allows more")
        output, complaint = bytearray(), bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, output)
            selector.register(process.stderr, selectors.EVENT_READ, complaint)
            while selector.get_map():
                if (left := deadline - time.monotonic()) <= 0:
                    raise too_slow
                if self.cancelled.is_set():
                    raise RenderError(f"{name} was cancelled")
                for key, _ in selector.select(min(left, _POLL_SECONDS)):
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                for printed, limit in ((output, MAX_FILE_BYTES), (complaint, _MOST_STDERR_BYTES)):
                    if len(printed) > limit:
                        raise RenderError(f"{name} printed more than the limit of {limit // MIB} MiB")
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            raise too_slow from None
        return bytes(output), bytes(complaint)

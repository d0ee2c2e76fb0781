"""The folder through which a replica's helper process tells its workers what it has learnt.

A server holds a lock on its folder, which the kernel lifts however it ends. That tells the folders of running servers
from those that killed ones left. A process id would not do: each start of a container has the same one.
"""

import contextlib
import os
import secrets
import shutil
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import UserError
from gpuwarden.regex import regex
from gpuwarden.report.log import log_rarely

# The helper hears from the API server at least once a minute, even when nothing changes.
STALE_AFTER_SECONDS = 180
_FOLDER_NAME = regex(r"gpuwarden-state-[0-9a-f]{16}")
_held: dict[Path, int] = {}


class Unavailable(StrEnum):
    """Why a kind cannot be watched."""

    NOT_INSTALLED = "not-installed"
    FORBIDDEN = "forbidden"


class StateFolder(Struct, frozen=True):
    root: Path

    @classmethod
    def create(cls) -> "StateFolder":
        """Makes a new folder. Those that killed servers left, with their keys in them, are removed first."""
        parent = Path(tempfile.gettempdir())
        _remove_abandoned(parent)
        state = cls(parent / f"gpuwarden-state-{secrets.token_hex(8)}")
        while state.restore():  # another server that is starting may remove it before it is held
            pass
        return state

    def restore(self) -> bool:
        """Makes the folder again if it has been deleted, and says whether it had been. The helper refills it."""
        try:
            self.root.mkdir(0o700, parents=True)
        except FileExistsError:
            if self.root.lstat().st_uid != os.geteuid():  # in a shared /tmp, anyone can take a name that is free
                raise UserError(f"the state folder {self.root} now belongs to another user") from None
            return False
        _hold(self.root)
        return True

    @property
    def tls_pair(self) -> Path:
        """Certificate and key in one file, so that they change together."""
        return self.root / "tls.pem"

    @property
    def policy(self) -> Path:
        """What the watch on the policy's ConfigMap has seen."""
        return self.root / "policy.json"

    def facts_file(self, resource: str) -> Path:
        """The facts of one kind, by namespace and then by name. An overfull namespace is null."""
        return self.root / f"{resource}.json"

    def contact_file(self, resource: str) -> Path:
        """An empty file, touched whenever the API server shows that the facts are current."""
        return self.root / f"{resource}.contact"

    def set_unavailable(self, resource: str, reason: Unavailable | None) -> None:
        for each in Unavailable:
            marker = self.root / f"{resource}.{each}"
            if each is reason:
                marker.touch()
            else:
                marker.unlink(missing_ok=True)

    def unavailable(self, resource: str) -> Unavailable | None:
        return next((each for each in Unavailable if (self.root / f"{resource}.{each}").exists()), None)

    def last_contact(self, resource: str) -> float | None:
        try:
            return self.contact_file(resource).stat().st_mtime
        except OSError:
            return None

    def set_last_contact(self, resource: str, when: float) -> None:
        if not self.contact_file(resource).exists():
            self.contact_file(resource).touch()
        os.utime(self.contact_file(resource), (when, when))


class StateWriter(ABC):
    """Keeps files in the state folder, from threads of its own in the helper process."""

    def __init__(self, name: str) -> None:
        self._name = name  # in the log
        self._writing = threading.Lock()
        # True while the last write has failed, so that the workers are behind us.
        self.unsaved = False

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def _write(self, *, changed: bool) -> None:
        """Brings the files into line with what we know, whatever has happened to them. May raise OSError."""

    def _save(self, *, changed: bool = False) -> None:
        """Writes, and notes whether that failed. `changed` says that we know more than was last written."""
        with self._writing:
            try:
                self._write(changed=changed)
            except OSError as error:
                self.unsaved = True
                log_rarely("state-unwritable", "error", resource=self._name, message=error.strerror)
            else:
                self.unsaved = False


def is_recent(contact: float | None) -> bool:
    return contact is not None and time.time() - contact < STALE_AFTER_SECONDS


def signature_of(file: Path) -> tuple[int, int] | None:
    """A value that changes whenever the file does, or None if there is no file."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns


def _hold(folder: Path) -> None:
    """Locks the folder until this process and those forked from it have ended."""
    import fcntl  # not on Windows, where `--help` still imports this module

    if folder in _held:  # it was deleted, and has been made again
        os.close(_held.pop(folder))
    # Where there are no locks, nobody can take one to remove the folder either.
    with contextlib.suppress(OSError):
        _held[folder] = _open(folder)
        fcntl.flock(_held[folder], fcntl.LOCK_EX)


def _remove_abandoned(parent: Path) -> None:
    """Removes this user's state folders that nobody has locked. No link is followed."""
    import fcntl

    with contextlib.suppress(OSError):  # a shared /tmp need not let us list it
        for folder in [each for each in parent.iterdir() if _FOLDER_NAME.fullmatch(each.name)]:
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                descriptor = _open(folder)
                stack.callback(os.close, descriptor)
                status = os.fstat(descriptor)
                if status.st_uid == os.geteuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if os.path.samestat(status, folder.lstat()):
                        shutil.rmtree(folder, ignore_errors=True)


def _open(folder: Path) -> int:
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)

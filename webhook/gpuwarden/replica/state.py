"""The files through which a replica's helper process tells its workers what it has learnt."""

import os
import re
import secrets
import tempfile
import time
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import UserError
from gpuwarden.replica.folder_locks import hold, remove_abandoned

# The helper hears from the API server at least once a minute, even when nothing changes.
STALE_AFTER_SECONDS = 180
_FOLDER_NAME = re.compile(r"gpuwarden-state-[0-9a-f]{16}")


class Unavailable(StrEnum):
    """Why a kind cannot be watched."""

    NOT_INSTALLED = "not-installed"
    FORBIDDEN = "forbidden"


class StateFolder(Struct, frozen=True):
    root: Path

    @classmethod
    def create(cls) -> "StateFolder":
        """A new one. Those that killed servers left, with their keys in them, are removed first."""
        parent = Path(tempfile.gettempdir())
        remove_abandoned(parent, _FOLDER_NAME)
        state = cls(parent / f"gpuwarden-state-{secrets.token_hex(8)}")
        while state.restore():  # another server that is starting may remove it before it is held
            pass
        return state

    def restore(self) -> bool:
        """Make the folder again if it has been deleted, and say whether it had been. The helper refills it."""
        try:
            self.root.mkdir(0o700, parents=True)
        except FileExistsError:
            if self.root.lstat().st_uid != os.geteuid():  # in a shared /tmp, anyone can take a name that is free
                raise UserError(f"the state folder {self.root} now belongs to another user") from None
            return False
        hold(self.root)
        return True

    @property
    def tls_pair(self) -> Path:
        """Certificate and key in one file, so that they change together."""
        return self.root / "tls.pem"

    @property
    def policy(self) -> Path:
        """What the watch on the policy's ConfigMap has seen."""
        return self.root / "policy.json"

    def knowledge(self, resource: str) -> Path:
        """The facts of one kind, by namespace and then by name."""
        return self.root / f"{resource}.json"

    def contact(self, resource: str) -> Path:
        """Touched whenever the API server shows that the knowledge is current."""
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
            return self.contact(resource).stat().st_mtime
        except OSError:
            return None

    def set_last_contact(self, resource: str, when: float) -> None:
        if not self.contact(resource).exists():
            self.contact(resource).touch()
        os.utime(self.contact(resource), (when, when))

    def is_fresh(self, resource: str) -> bool:
        return is_recent(self.last_contact(resource))


def is_recent(contact: float | None) -> bool:
    return contact is not None and time.time() - contact < STALE_AFTER_SECONDS


def signature_of(file: Path) -> tuple[int, int] | None:
    """Changes whenever the file does. None if there is no file."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns

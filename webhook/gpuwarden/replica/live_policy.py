"""The policy's ConfigMap as the helper hands it to the workers, and the choice between it and the mounted folder."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.source import Source
from gpuwarden.policy.digests import text_digest
from gpuwarden.policy.loading import configmap_sources, read_sources
from gpuwarden.replica.state import StateFolder, signature_of
from gpuwarden.report.log import log_rarely

# The kubelet brings a change to a mounted ConfigMap within its sync period and its cache's life, each about a minute.
KUBELET_SECONDS = 150


class PolicyVersion(Struct, rename="camel"):
    """What the ConfigMap held at one time."""

    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}
    exists: bool = True


class PolicyWatchState(Struct):
    """What the helper's watch has seen, and whether it works."""

    newest: PolicyVersion | None = None  # None until the ConfigMap has been listed
    # A process that was too slow to see a good version, before a broken one followed, finds it here.
    last_good: PolicyVersion | None = None
    watch: Literal["working", "forbidden", "failing"] = "working"


def in_mounted_order(sources: Iterable[Source]) -> list[Source]:
    """A ConfigMap's files, as they are read from the folder where it is mounted."""
    return sorted((each for each in sources if not each.name.startswith("._")), key=lambda each: each.name)


def sources_of(version: PolicyVersion, configmap: str, folder: str = "") -> list[Source]:
    """The version's files, named as if mounted in the folder, so that messages agree. Raises InputError."""
    if not version.exists:
        raise InputError(Problem(f"ConfigMap {configmap}", None, "does not exist"))
    sources = in_mounted_order(configmap_sources({"data": version.data, "binaryData": version.binary_data}))
    for source in sources:
        source.name = str(Path(folder, source.name))
    return sources


class LivePolicy:
    """Chooses the policy to be in force: the watched ConfigMap's, or the mounted folder's.

    While the watch works it is the only source, so a late update of the mounted folder changes nothing.
    Without it, the mounted folder takes over as soon as that cannot be the older of the two.
    """

    def __init__(self, state: StateFolder, configmap: str, mounted: str | None) -> None:
        self._file, self._configmap, self._mounted = state.policy, configmap, mounted
        self._signature: tuple[int, int] | None = None
        self._newest: PolicyVersion | None = None
        self._arrived = 0.0
        self._mount_caught_up = False
        self.state: PolicyWatchState | None = None
        # The version to be in force, or None for the mounted folder.
        self.wanted: PolicyVersion | None = None

    def poll(self) -> bool:
        """Chooses again, and says whether `wanted` has changed."""
        self._read()
        if self.state is None:
            return False
        if self.state.newest not in (None, self._newest):
            self._newest, self._arrived, self._mount_caught_up = self.state.newest, time.monotonic(), False
        self._mount_caught_up = self._mount_caught_up or self._mount_holds_newest()
        # An API server that forbids is up, so the kubelet hears from it. One that fails may have stopped both.
        overdue = self.state.watch == "forbidden" and time.monotonic() - self._arrived > KUBELET_SECONDS
        use_mount = self._mounted and self.state.watch != "working" and (self._mount_caught_up or overdue)
        before, self.wanted = self.wanted, None if use_mount else self._newest
        return self.wanted != before

    def sources(self, version: PolicyVersion) -> list[Source]:
        folder = self._mounted if self._mounted and Path(self._mounted).is_dir() else ""
        return sources_of(version, self._configmap, folder)

    def _mount_holds_newest(self) -> bool:
        if self._newest is None or self._mounted is None:
            return False
        try:
            return text_digest(self.sources(self._newest)) == text_digest(read_sources([self._mounted]))
        except InputError:
            return False

    def _read(self) -> None:
        """Reads the helper's file if it has changed. One that is lost or damaged changes nothing."""
        try:
            signature = signature_of(self._file)
            if signature not in (None, self._signature):
                self.state, self._signature = (
                    msgspec.json.decode(self._file.read_bytes(), type=PolicyWatchState),
                    signature,
                )
        except (OSError, msgspec.DecodeError) as error:
            log_rarely("state-unreadable", "error", resource="policy", error=type(error).__name__)

"""What all the connections of one worker may hold together, and which one goes when they hold more."""

from typing import Protocol

from gpuwarden.limits import MIB

MAX_HELD_BYTES = 48 * MIB
MAX_CONNECTIONS = 512
_FAIR_SHARE = MAX_HELD_BYTES // MAX_CONNECTIONS


class Holder(Protocol):
    def drop(self) -> None: ...


class Budget:
    """Makes room by dropping a connection, never by refusing a newcomer, so whoever came first cannot shut others out.

    It drops the one that has been silent longest. Short of bytes, it spares all that hold no more than a fair share.
    """

    def __init__(self) -> None:
        self._held: dict[Holder, int] = {}  # the one that has been silent longest is first
        self._total = 0

    def charge(self, holder: Holder, size: int) -> None:
        """Records all that this connection holds now. It may itself be dropped."""
        self._total += size - self._held.pop(holder, 0)
        self._held[holder] = size
        if len(self._held) > MAX_CONNECTIONS:
            self._drop(next(iter(self._held)))
        while self._total > MAX_HELD_BYTES:
            self._drop(next(each for each, held in self._held.items() if held > _FAIR_SHARE))

    def release(self, holder: Holder) -> None:
        self._total -= self._held.pop(holder, 0)

    def _drop(self, holder: Holder) -> None:
        self.release(holder)
        holder.drop()

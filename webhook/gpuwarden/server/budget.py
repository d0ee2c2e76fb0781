"""What all the connections of one worker may hold together, and which one goes when they hold more."""

from typing import Protocol

from gpuwarden.limits import MIB

MAX_HELD_BYTES = 32 * MIB
MAX_CONNECTIONS = 128


class Holder(Protocol):
    def drop(self) -> None: ...


class Budget:
    """Makes room by dropping a connection, never by refusing a newcomer, so whoever came first cannot shut others out.

    Short of bytes, it drops the one that holds most. Short of places, it drops the one that has been silent longest.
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
            self._drop(max(self._held, key=self._held.__getitem__))

    def release(self, holder: Holder) -> None:
        self._total -= self._held.pop(holder, 0)

    def _drop(self, holder: Holder) -> None:
        self.release(holder)
        holder.drop()

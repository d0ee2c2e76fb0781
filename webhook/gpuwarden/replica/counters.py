"""Numbers that the processes of a replica share in memory, which no full or deleted folder can touch.

Each process writes to a row of its own, and any may read them all. A row outlives its process and passes to the next,
so a counter never falls.
"""

import mmap
import os
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator

MASTER_ROW, HELPER_ROW = 0, 1
WORKER_ROWS = range(2, 256)

# A row holds a note, then the names of its numbers, one a line, then the numbers. Unused pages take no memory.
_NOTE_BYTES = 256
_NAMES_END = 64 * 1024
_MOST_NUMBERS = 2048
_ROW_BYTES = _NAMES_END + 8 * _MOST_NUMBERS
_BYTES = WORKER_ROWS.stop * _ROW_BYTES


class ProcessCounters:
    """One process's row: named numbers, and a short note."""

    def __init__(self, memory: mmap.mmap, number: int) -> None:
        self._memory, self._start = memory, number * _ROW_BYTES
        self._numbers = memoryview(memory)[self._start + _NAMES_END : self._start + _ROW_BYTES].cast("d")
        self._places: dict[str, int] = {}
        self._naming = threading.Lock()

    def add(self, name: str, amount: float = 1) -> None:
        place = self._places.get(name)
        self._numbers[self._place(name) if place is None else place] += amount

    def set(self, name: str, value: float) -> None:
        place = self._places.get(name)
        self._numbers[self._place(name) if place is None else place] = value

    def read(self) -> dict[str, float]:
        return dict(zip(self._names(), self._numbers, strict=False))

    @property
    def note(self) -> bytes:
        return self._memory[self._start : self._start + _NOTE_BYTES].rstrip(b"\0")

    @note.setter
    def note(self, text: bytes) -> None:
        self._memory[self._start : self._start + _NOTE_BYTES] = text.ljust(_NOTE_BYTES, b"\0")

    def _names(self) -> list[str]:
        start = self._start + _NOTE_BYTES
        return self._memory[start : self._memory.find(b"\0", start)].decode().split("\n")[:-1]

    def _place(self, name: str) -> int:
        """The index of a name, which is added if new. Names never come from a review, so a row has room for all."""
        with self._naming:
            names = self._names()
            if name not in names:
                end = self._start + _NOTE_BYTES + sum(len(each.encode()) + 1 for each in names)
                line = f"{name}\n".encode()
                self._memory[end : end + len(line)] = line
                names.append(name)
            self._places[name] = names.index(name)
            return self._places[name]


class SharedCounters:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memory = mmap.mmap(descriptor, _BYTES)

    @classmethod
    def create(cls) -> "SharedCounters":
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("gpuwarden")
        else:
            descriptor, name = tempfile.mkstemp()
            os.unlink(name)  # noqa: PTH108
        os.ftruncate(descriptor, _BYTES)
        return cls(descriptor)

    def row(self, number: int) -> ProcessCounters:
        return ProcessCounters(self._memory, number)

    def rows(self) -> Iterator[ProcessCounters]:
        return map(self.row, range(WORKER_ROWS.stop))

    def totals(self) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        for row in self.rows():
            for name, value in row.read().items():
                totals[name] += value
        return totals

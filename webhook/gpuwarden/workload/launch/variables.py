"""The variables that a script sets, as each of its commands sees them."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping

from gpuwarden.workload.launch.words import Value


class History:
    """Every assignment in order, so that no command needs a copy of those before it."""

    def __init__(self) -> None:
        self.now = 0
        self._by_name: dict[str, list[tuple[int, Value]]] = {}

    def record(self, value: Value) -> None:
        self.now += 1
        self._by_name.setdefault(value.spelling, []).append((self.now, value))

    def names(self) -> Iterator[str]:
        return iter(self._by_name)

    def get(self, name: str, time: int) -> Value | None:
        changes = self._by_name.get(name, [])
        count = bisect_right(changes, time, key=lambda change: change[0])
        return changes[count - 1][1] if count else None


class Variables(Mapping[str, Value]):
    """Those written before the program, over those exported so far, over those of the shell's own command."""

    __slots__ = ("_exported", "_inline", "_outer", "_time")

    def __init__(self, inline: Mapping[str, Value], exported: History, outer: Mapping[str, Value]) -> None:
        self._inline = inline
        self._exported = exported
        self._time = exported.now
        self._outer = outer

    def __getitem__(self, name: str) -> Value:
        return self._inline.get(name) or self._exported.get(name, self._time) or self._outer[name]

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys((*self._outer, *self._exported.names(), *self._inline))
        return (name for name in names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

"""Gathers the facts of one kind from a live cluster, and bounds what is kept of each namespace."""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import Facts, ObjectKey, key_of
from gpuwarden.json_values import JsonMap

T = TypeVar("T")
# The most that is kept of one kind in one namespace, measured as JSON.
WATCHED_BYTES = 256 << 10
# An audit has one process, and also keeps the claims that pods own.
AUDITED_BYTES = 4 << 20
_BYTES_PER_OBJECT = 64


class FactStore(Generic[T]):
    """What `kind.read` gave for each object. A namespace that passes `most_bytes` is dropped, and stays overfull."""

    def __init__(self, kind: FactKind[T], most_bytes: int) -> None:
        self._kind, self._most_bytes = kind, most_bytes
        self._items: dict[ObjectKey, Any] = {}
        self._bytes: dict[str, int] = {}
        self.overfull: frozenset[str] = frozenset()

    def put(self, trimmed: JsonMap) -> bool:
        """Adds or replaces an object, and says whether the facts have changed."""
        key = namespace, _ = key_of(self._kind, trimmed)
        if namespace in self.overfull:
            return False
        item = self._kind.read(trimmed)
        if key in self._items and self._items[key] == item:
            return False
        if namespace:
            size = self._bytes.get(namespace, 0) - self._size_held(key) + _size(key, item)
            if size > self._most_bytes:
                self._drop(namespace)
                return True
            self._bytes[namespace] = size
        self._items[key] = item
        return True

    def remove(self, key: ObjectKey) -> bool:
        """Takes an object out, and says whether it was there."""
        if key not in self._items:
            return False
        if namespace := key[0]:
            self._bytes[namespace] -= self._size_held(key)
            if not self._bytes[namespace]:
                del self._bytes[namespace]
        del self._items[key]
        return True

    def facts(self, *, listed: bool = True) -> Facts[T]:
        """The facts now. Another thread may be changing the store."""
        # Copied before `overfull` is read, so that a namespace that is being dropped never passes for an empty one.
        built = Facts.build(self._kind, self._items.copy(), listed=listed)
        return replace(built, overfull=self.overfull)

    def _size_held(self, key: ObjectKey) -> int:
        return _size(key, self._items[key]) if key in self._items else 0

    def _drop(self, namespace: str) -> None:
        self.overfull |= {namespace}
        self._items = {key: item for key, item in self._items.items() if key[0] != namespace}
        self._bytes.pop(namespace, None)


def _size(key: ObjectKey, item: object) -> int:
    return _BYTES_PER_OBJECT + len(key[1]) + len(msgspec.json.encode(item))

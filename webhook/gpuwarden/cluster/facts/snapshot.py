"""The facts about a cluster at one moment. Nothing here changes once it is built."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.table import PRIORITY_CLASSES, fact_kind_of
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import name_of, namespace_of
from gpuwarden.kube.priority import SYSTEM_CLASSES

T = TypeVar("T")
ObjectKey = tuple[str, str]  # namespace ("" for a kind that has none) and name


def key_of(kind: FactKind[Any], obj: JsonMap, namespace: str = "default") -> ObjectKey:
    """The object's namespace and name. `namespace` is for one that names none."""
    return (namespace_of(obj) or namespace) if kind.namespaced else "", name_of(obj)


class Facts(Struct, Generic[T], frozen=True, eq=False, weakref=True):
    """All that is known of one kind. Stale facts read as unknown, so that no rule can deny on them."""

    last_seen: Mapping[str, Mapping[str, T]] = field(default_factory=dict)  # by namespace, then by name
    # The kind was listed from a cluster or given with --cluster, so what is not here does not exist.
    listed: bool = False
    # It should come from the live cluster, and is old or has not arrived.
    stale: bool = False
    # The namespaces that hold more of this kind than is kept. Nothing is known of them. A tenant can cause this, so
    # unlike `stale` it must not soften a refusal that only we would make.
    overfull: frozenset[str] = frozenset()

    @classmethod
    def build(cls, kind: FactKind[T], read: Mapping[ObjectKey, Any], *, listed: bool = True) -> "Facts[T]":
        """The facts of one kind, from what `kind.read` gave for each object."""
        if kind.fold:
            return cls.unnamed(kind.fold(read.values()), listed=listed)
        by_namespace: dict[str, dict[str, T]] = {}
        for (namespace, name), fact in read.items():
            by_namespace.setdefault(namespace, {})[name] = fact
        return cls(by_namespace, listed)

    @classmethod
    def unnamed(cls, facts: Iterable[T], *, listed: bool, stale: bool = False) -> "Facts[T]":
        """Holds facts that have no names, such as the pools into which Nodes are folded."""
        return cls({"": {str(at): fact for at, fact in enumerate(facts)}}, listed, stale)

    @property
    def complete(self) -> bool:
        """Whether a rule may say that an object is missing. Of a namespaced kind, ask `seen_from` first."""
        return self.listed and not self.stale and not self.overfull

    def seen_from(self, namespace: str) -> "Facts[T]":
        """The facts for judging an object in this namespace: incomplete if it is overfull, whatever the others are."""
        if not self.overfull:
            return self
        return Facts(self.last_seen, self.listed, self.stale, self.overfull & {namespace})

    def in_namespace(self, namespace: str = "") -> Mapping[str, T]:
        return {} if self.stale or namespace in self.overfull else self.last_seen.get(namespace, {})

    def get(self, name: str, namespace: str = "") -> T | None:
        return self.in_namespace(namespace).get(name)

    def all_seen(self) -> Iterator[T]:
        """Every fact in every namespace, even if they are stale."""
        return (fact for by_name in self.last_seen.values() for fact in by_name.values())

    def updated(self, newer: "Facts[T]") -> "Facts[T]":
        """These facts with newer ones laid over them, name by name."""
        merged = {
            namespace: {**self.last_seen.get(namespace, {}), **newer.last_seen.get(namespace, {})}
            for namespace in {**self.last_seen, **newer.last_seen}
        }
        return Facts(merged, self.listed or newer.listed, self.stale or newer.stale, self.overfull | newer.overfull)


_UNKNOWN: Facts[Any] = Facts()


class ClusterSnapshot:
    """The facts of each kind. `ClusterSnapshot()` knows nothing."""

    __slots__ = ("_facts",)

    def __init__(self, facts: Mapping[FactKind[Any], Facts[Any]] | None = None) -> None:
        self._facts = dict(facts or {})

    def of(self, kind: FactKind[T]) -> Facts[T]:
        return self._facts.get(kind, _UNKNOWN)

    def lacks(self, kind: FactKind[Any], name: str, namespace: str = "") -> bool:
        """Whether the cluster, or the namespace for a namespaced kind, is known to have no object of this name."""
        if kind is PRIORITY_CLASSES and name in SYSTEM_CLASSES:
            return False
        facts = self.of(kind).seen_from(namespace)
        return facts.complete and name not in facts.in_namespace(namespace if kind.namespaced else "")

    def with_facts(self, kind: FactKind[T], facts: Facts[T]) -> "ClusterSnapshot":
        return ClusterSnapshot({**self._facts, kind: facts})

    def with_newer(self, kind: FactKind[T], newer: Facts[T]) -> "ClusterSnapshot":
        """Adds a second source of one kind. Of an object that both hold, the newer counts."""
        older = self.of(kind)
        if older is _UNKNOWN:
            return self.with_facts(kind, newer)
        if not kind.fold:
            return self.with_facts(kind, older.updated(newer))
        both = kind.combine(list(older.all_seen()), list(newer.all_seen()))
        return self.with_facts(
            kind, Facts.unnamed(both, listed=older.listed or newer.listed, stale=older.stale or newer.stale)
        )

    def with_objects(
        self, objects: Iterable[JsonMap], *, listed: bool, namespace: str = "default"
    ) -> "ClusterSnapshot":
        """A snapshot as if the objects were applied: each replaces the one of its name. Other kinds are passed over.

        `listed` says that these are all the objects of their kinds; `namespace` is for those that name none.
        """
        read: dict[FactKind[Any], dict[ObjectKey, Any]] = {}
        for obj in objects:
            if kind := fact_kind_of(obj):
                read.setdefault(kind, {})[key_of(kind, obj, namespace)] = kind.read(obj)
        facts = dict(self._facts)
        for kind, by_key in read.items():
            newer = Facts.build(kind, by_key, listed=listed)
            facts[kind] = newer if kind.fold else self.of(kind).updated(newer)
        return ClusterSnapshot(facts)


NO_CLUSTER = ClusterSnapshot()

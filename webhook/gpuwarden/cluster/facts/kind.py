"""FactKind, which says how one kind of Kubernetes object is watched and read. table.py lists them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Flag, auto
from typing import Any, Generic, TypeVar

from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, KeyPath, dig

T = TypeVar("T")


class LearntFrom(Flag):
    CLUSTER = auto()  # the webhook watches it, and `snapshot` prints it
    MANIFESTS = auto()  # it counts when it is among the files being checked, and `audit` lists it


class FactKind(Struct, Generic[T], frozen=True, eq=False, kw_only=True):
    """A kind of Kubernetes object that rules read, and how each object becomes a fact of type T."""

    group: str
    versions: tuple[str, ...]  # those that `read` understands, best first
    kind: str
    plural: str
    namespaced: bool
    learnt_from: LearntFrom = LearntFrom.CLUSTER | LearntFrom.MANIFESTS
    # If set, the only names that rules ask for, so that `check` can skip files that hold none of them.
    names_that_matter: tuple[str, ...] = ()
    # Dotted paths of all that `read` looks at. A change to any other field is not passed on.
    fields: tuple[str, ...]
    # For a field of which only a part may be kept: takes its value, and returns that part or None.
    parts: Mapping[str, Callable[[Json], Json]] = {}
    read: Callable[[JsonMap], Any]
    # Whether the webhook's watch passes over this object, because such objects come and go with every pod.
    is_fleeting: Callable[[JsonMap], bool] = lambda obj: False
    # The type of a fact. It passes between processes as JSON, so msgspec must be able to decode it.
    shape: type[T]
    # Where many objects make a few facts: takes all that `read` gave, and returns the facts.
    fold: Callable[[Iterable[Any]], list[T]] | None = None
    # With `fold`: joins the facts of two sources, older first, so that an object in both counts once.
    combine: Callable[[Sequence[T], Sequence[T]], list[T]] = lambda older, newer: [*older, *newer]
    # Mistakes that a file can hold and an API server would refuse: where each is, and what is wrong.
    faults: Callable[[JsonMap], Iterable[tuple[KeyPath, str]]] | None = None

    @property
    def resource(self) -> str:
        """Its full name, as kubectl takes it: `nodes`, `resourceclaims.resource.k8s.io`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def api_versions(self) -> list[str]:
        return [f"{self.group}/{version}" if self.group else version for version in self.versions]

    def trimmed(self, obj: JsonMap) -> JsonMap:
        """The object with only its name, its namespace and `fields`."""
        kept: JsonMap = {"apiVersion": obj.get("apiVersion"), "kind": self.kind}
        for dotted in ("metadata.name", "metadata.namespace", *self.fields):
            path = tuple(dotted.split("."))
            value = dig(obj, path)
            if dotted in self.parts:
                value = self.parts[dotted](value)
            if value is not None:
                parent = kept
                for step in path[:-1]:
                    parent = parent.setdefault(step, {})
                parent[path[-1]] = value
        return kept

"""What every object has: a kind, a name, owners, conditions and timestamps."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex
from gpuwarden.wording import quote

NAME_LABEL = "kubernetes.io/metadata.name"  # on each namespace
# A CronJob names each Job after itself and the scheduled time.
_CRON_RUN = regex(r"(.+)-[0-9]{8,}")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


class ObjectReference(Struct, frozen=True, order=True):
    api_version: str
    kind: str
    namespace: str
    name: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    def to_json(self) -> JsonMap:
        return {"kind": self.kind, "namespace": self.namespace, "name": self.name}


def reference_to_owner(owner: JsonMap, namespace: str) -> ObjectReference:
    return ObjectReference(owner["apiVersion"], owner["kind"], namespace, owner["name"])


def reference_to(stored: JsonMap) -> ObjectReference:
    return ObjectReference(stored["apiVersion"], stored["kind"], namespace_of(stored), name_of(stored))


def is_pod(obj: JsonMap) -> bool:
    """Whether an object, or an ownerReference, is Kubernetes' own Pod. A file may leave out the apiVersion."""
    return obj.get("kind") == "Pod" and obj.get("apiVersion", "v1") == "v1"


def name_of(obj: JsonMap) -> str:
    """Its name, or its generateName, which is all that a pod has while a controller is creating it."""
    metadata = as_map(obj.get("metadata"))
    return label_text(metadata.get("name")) or as_text(metadata.get("generateName"))


def namespace_of(obj: JsonMap) -> str:
    return label_text(as_map(obj.get("metadata")).get("namespace"))


def owners_of(obj: JsonMap) -> list[JsonMap]:
    return [as_map(owner) for owner in as_list(as_map(obj.get("metadata")).get("ownerReferences"))]


def controller_of(obj: JsonMap) -> JsonMap:
    """The reference to the owner that manages it; empty if there is none."""
    return next((owner for owner in owners_of(obj) if owner.get("controller")), {})


def known_names(obj: JsonMap) -> set[str]:
    """The names of an object and of its owners, so that an exemption for a Deployment also covers its pods."""
    metadata = as_map(obj.get("metadata"))
    stem = as_text(metadata.get("generateName"))
    names = {name_of(obj), *((stem, stem.removesuffix("-")) if stem else ())}
    template_hash = as_text(as_map(metadata.get("labels")).get("pod-template-hash"))
    for owner in owners_of(obj):
        name = as_text(owner.get("name"))
        names.add(name)
        if owner.get("kind") == "ReplicaSet":
            names.add(name.removesuffix(f"-{template_hash}"))
        elif owner.get("kind") == "Job" and (run := _CRON_RUN.fullmatch(name)):
            names.add(run[1])
    return names


Faults = Iterator[tuple[KeyPath, str]]  # mistakes that an API server would refuse: where each is, and what is wrong


def wrong_type(obj: JsonMap, path: KeyPath, wanted: type) -> Faults:
    """The fault of a field that is given, but is not the map or list that it should be."""
    if (value := dig(obj, path)) is not None and type(value) is not wanted:
        yield path, f"{path[-1]} must be {'a map' if wanted is dict else 'a list'}, not {quote(value)}"


def is_daemon_set(kind: object) -> bool:
    """Whether a controller of this kind keeps a pod on each node. Other projects' DaemonSets do so too."""
    return kind == "DaemonSet"


def condition_of(obj: JsonMap, of_type: str) -> JsonMap:
    """The object's condition of this type; empty if it has none."""
    conditions = map(as_map, as_list(dig(obj, ("status", "conditions"))))
    return next((each for each in conditions if each.get("type") == of_type), {})


def has_condition(obj: JsonMap, of_type: str) -> bool:
    """Whether the object's condition of this type is true."""
    return condition_of(obj, of_type).get("status") == "True"


def read_time(raw: Json) -> datetime | None:
    try:
        time = datetime.fromisoformat(as_text(raw))
    except ValueError:
        return None
    return time if time.tzinfo else None


def show_age(since: datetime, now: datetime) -> str:
    """An age, in the largest unit of which there are two: 90m, 5h, 3d."""
    seconds = max(int((now - since).total_seconds()), 0)  # our clock may be behind the cluster's
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")

"""Pods that must start together."""

from collections.abc import Iterable
from enum import Enum

from msgspec import Struct

from gpuwarden.json_values import JsonMap, KeyPath, as_text, dig
from gpuwarden.kube.pod_counts import read_text_count

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_KUEUE_GROUP: KeyPath = ("labels", "kueue.x-k8s.io/pod-group-name")
_KUEUE_GROUP_SIZE: KeyPath = ("annotations", "kueue.x-k8s.io/pod-group-total-count")
_POD_GROUP_KEYS: tuple[KeyPath, ...] = (
    ("annotations", "scheduling.k8s.io/group-name"),  # Volcano
    ("annotations", "scheduling.volcano.sh/group-name"),
    ("labels", "scheduling.x-k8s.io/pod-group"),  # the coscheduling plugin
    ("annotations", "pod-group-name"),  # KAI
    _KUEUE_GROUP,
)


class GangCause(Enum):
    SCHEDULER = "the kind's own scheduler always starts them together"
    KUEUE = "they start together only under Kueue or a gang scheduler, and otherwise one by one"
    POD_GROUP = "the pods name a pod group"


class Gang(Struct, frozen=True):
    size: int | None  # how many of its sets' pods; None when unknown, as when a PodGroup object holds it
    cause: GangCause
    path: KeyPath  # where to point a finding
    pod_group: str = ""
    interdependent: bool = False  # the pods wait for each other, so taking turns is no use under any scheduler


def named_pod_group(obj: JsonMap, metadata_paths: Iterable[KeyPath]) -> Gang | None:
    """The first pod group that a pod's metadata names."""
    for metadata in metadata_paths:
        for key in _POD_GROUP_KEYS:
            if name := as_text(dig(obj, (*metadata, *key))):
                size = read_text_count(obj, (*metadata, *_KUEUE_GROUP_SIZE), None) if key == _KUEUE_GROUP else None
                return Gang(size, GangCause.POD_GROUP, (*metadata, *key), name)
    return None

"""The recent Events of a cluster, by the object that each is about. There are none where they may not be read."""

from collections.abc import Sequence
from datetime import datetime

from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.pod_status import RECENT
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.objects import name_of, read_time

OF_CLUSTER_OBJECTS = "default"  # the namespace that holds the Events of objects which have none, such as nodes


def last_seen(event: JsonMap) -> datetime | None:
    return read_time(dig(event, ("series", "lastObservedTime")) or event.get("lastTimestamp") or event.get("eventTime"))


def first_seen(event: JsonMap) -> datetime | None:
    return read_time(event.get("firstTimestamp") or event.get("eventTime")) or last_seen(event)


@once_per_cluster
def recent_events(cluster: ClusterReader, namespace: str) -> Sequence[JsonMap]:
    """The recent Events of a namespace, oldest first."""
    events = cluster.objects("", "Event", namespace) or ()
    recent = [(when, each) for each in events if (when := last_seen(each)) and cluster.now - when < RECENT]
    recent.sort(key=lambda pair: (pair[0], name_of(pair[1])))
    return [each for _, each in recent]


def events_of_uid(cluster: ClusterReader, namespace: str, uid: str) -> Sequence[JsonMap]:
    """The recent Events of the object with this uid, oldest first."""
    return _by_object(cluster, namespace).get(uid, ())


def events_of_node(cluster: ClusterReader, name: str) -> Sequence[JsonMap]:
    """The recent Events of a node, oldest first."""
    return _by_object(cluster, OF_CLUSTER_OBJECTS).get(("Node", name), ())


@once_per_cluster
def _by_object(cluster: ClusterReader, namespace: str) -> dict[object, list[JsonMap]]:
    found: dict[object, list[JsonMap]] = {}
    for each in recent_events(cluster, namespace):
        kind, name, uid = (as_text(dig(each, ("involvedObject", key))) for key in ("kind", "name", "uid"))
        # A kubelet gives its node's name in place of the uid.
        found.setdefault((kind, name) if kind == "Node" else uid, []).append(each)
    return found

"""Finds objects in a cluster. A sweep asks for thousands of cases, so each list is indexed once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.pod_info import PodInfo
from gpuwarden.json_values import Json, JsonMap, as_map, dig
from gpuwarden.kube.identity import name_of, owners_of
from gpuwarden.kube.quantity import Amount, quantity_or_none
from gpuwarden.kube.times import read_time

P = ParamSpec("P")
T = TypeVar("T")


def once_per_scene(function: Callable[Concatenate[ClusterReader, P], T]) -> Callable[Concatenate[ClusterReader, P], T]:
    """Like `functools.cache`, but the answers go when the cluster does."""
    kept: WeakKeyDictionary[ClusterReader, dict[Hashable, T]] = WeakKeyDictionary()

    @wraps(function)
    def answer(cluster: ClusterReader, /, *args: P.args, **kwargs: P.kwargs) -> T:
        answers, key = kept.setdefault(cluster, {}), (*args, *kwargs.items())
        if key not in answers:
            answers[key] = function(cluster, *args, **kwargs)
        return answers[key]

    return answer


@once_per_scene
def by_name(cluster: ClusterReader, group: str, kind: str, namespace: str = "") -> dict[str, JsonMap] | None:
    """None if they may not be read."""
    found = cluster.objects(group, kind, namespace)
    return None if found is None else {name_of(each): each for each in found}


@once_per_scene
def _by_owner(cluster: ClusterReader, group: str, kind: str, namespace: str) -> dict[str, list[JsonMap]]:
    owned: dict[str, list[JsonMap]] = {}
    for each in cluster.objects(group, kind, namespace) or ():
        for owner in owners_of(each):
            owned.setdefault(owner["uid"], []).append(each)
    return owned


def owned_by(cluster: ClusterReader, group: str, kind: str, namespace: str, owners: Iterable[JsonMap]) -> list[JsonMap]:
    owned = _by_owner(cluster, group, kind, namespace)
    return [each for owner in owners for each in owned.get(owner["metadata"]["uid"], ())]


def everywhere(cluster: ClusterReader, group: str, kind: str, namespace: str) -> Sequence[JsonMap]:
    """In all namespaces or, failing that, in this one."""
    found = cluster.objects(group, kind)
    return (cluster.objects(group, kind, namespace) or ()) if found is None else found


@once_per_scene
def holders_by_controller(cluster: ClusterReader, namespace: str) -> dict[str, list[PodInfo]]:
    """By the controller's uid."""
    found: dict[str, list[PodInfo]] = {}
    for each in cluster.holders(namespace):
        found.setdefault(each.controller_uid, []).append(each)
    return found


def last_seen(event: JsonMap) -> datetime | None:
    return read_time(dig(event, ("series", "lastObservedTime")) or event.get("lastTimestamp") or event.get("eventTime"))


def amounts_in(written: Json) -> dict[str, Amount]:
    return {name: amount for name, raw in as_map(written).items() if (amount := quantity_or_none(raw)) is not None}

"""What a diagnosis may ask about the cluster as it is now, and lookups on top of that.

A sweep explains thousands of workloads, so each list is indexed once.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import wraps
from typing import Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakKeyDictionary

from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.diagnosis.node_info import NodeInfo, NodeInfos, PodInfo
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import (
    ObjectReference,
    controller_of,
    is_pod,
    name_of,
    namespace_of,
    owners_of,
    reference_to,
    reference_to_owner,
)
from gpuwarden.policy.compiled import Policy

P = ParamSpec("P")
T = TypeVar("T")


class ClusterReader(Protocol):
    """Reads a cluster. Each answer is read when it is first asked for, and kept. None means that we may not read it.

    The messages of Events and statuses come redacted, as do those of a case's objects.
    """

    policy: Policy  # the default rules, with what the policy says about the hardware
    whole_policy: Policy  # with its own rules, to tell what the webhook refuses
    facts: ClusterSnapshot
    now: datetime

    def objects(self, group: str, kind: str, namespace: str = "") -> Sequence[JsonMap] | None:
        """The objects of a kind, with their status. There are none of a kind that the cluster does not serve."""

    def named(self, group: str, kind: str, namespace: str, name: str) -> JsonMap | None:
        """One object, which takes the right to list only that name. None also if there is no such object."""

    def failed_creations(self, namespace: str) -> Sequence[JsonMap] | None:
        """The Events in which a controller says that it could not create something."""

    def pods(self, namespace: str) -> Sequence[PodInfo]:
        """The pods of a namespace that have not ended, bound or not. A quota counts them all."""

    def log(self, namespace: str, pod: str, container: str, *, previous: bool = False, within: int = 0) -> str | None:
        """The end of a container's log, not yet redacted. None also if there is none, or no more are to be read.

        With `within`, it has only the lines of the last so many seconds.
        """

    def nodes(self) -> Mapping[str, NodeInfo] | None:
        """Every node by its name. They have their pods only once `node_infos` has been asked for."""

    def node_infos(self) -> NodeInfos | None:
        """Every node, with the pods of all namespaces on it."""


def once_per_cluster(
    function: Callable[Concatenate[ClusterReader, P], T],
) -> Callable[Concatenate[ClusterReader, P], T]:
    """Like `functools.cache`, but the answers go when the cluster does."""
    kept: WeakKeyDictionary[ClusterReader, dict[Hashable, T]] = WeakKeyDictionary()

    @wraps(function)
    def answer(cluster: ClusterReader, /, *args: P.args, **kwargs: P.kwargs) -> T:
        answers, key = kept.setdefault(cluster, {}), (*args, *kwargs.items())
        if key not in answers:
            answers[key] = function(cluster, *args, **kwargs)
        return answers[key]

    return answer


@once_per_cluster
def by_name(cluster: ClusterReader, group: str, kind: str, namespace: str = "") -> dict[str, JsonMap] | None:
    """The objects of a kind by their names, or None if they may not be read."""
    found = cluster.objects(group, kind, namespace)
    return None if found is None else {name_of(each): each for each in found}


@once_per_cluster
def _by_owner(cluster: ClusterReader, group: str, kind: str, namespace: str) -> dict[str, list[JsonMap]]:
    owned: dict[str, list[JsonMap]] = {}
    for each in cluster.objects(group, kind, namespace) or ():
        for owner in owners_of(each):
            owned.setdefault(owner["uid"], []).append(each)
    return owned


def owned_by(cluster: ClusterReader, group: str, kind: str, namespace: str, owners: Iterable[JsonMap]) -> list[JsonMap]:
    owned = _by_owner(cluster, group, kind, namespace)
    return [each for owner in owners for each in owned.get(owner["metadata"]["uid"], ())]


def job_of(workload: JsonMap) -> ObjectReference:
    """The job that a queue's Workload or PodGroup stands for. That of plain pods goes by its own name."""
    # Kueue has a StatefulSet and its pods own one Workload together.
    owners = [each for each in owners_of(workload) if not is_pod(each)] or owners_of(workload)
    owner = controller_of(workload) or (owners[0] if len(owners) == 1 else None)
    return reference_to_owner(owner, namespace_of(workload)) if owner else reference_to(workload)


def everywhere(cluster: ClusterReader, group: str, kind: str, namespace: str) -> Sequence[JsonMap]:
    """The objects of a kind in all namespaces or, failing that, in this one."""
    found = cluster.objects(group, kind)
    return (cluster.objects(group, kind, namespace) or ()) if found is None else found


def widest_scope(cluster: ClusterReader, group: str, kind: str, namespace: str) -> str:
    """The namespace by which to keep an answer from `everywhere`: none, if all may be listed."""
    return namespace if cluster.objects(group, kind) is None else ""


@once_per_cluster
def pods_by_controller(cluster: ClusterReader, namespace: str) -> dict[str, list[PodInfo]]:
    """The pods of a namespace that have not ended, by the uid of their controller."""
    found: dict[str, list[PodInfo]] = {}
    for each in cluster.pods(namespace):
        found.setdefault(each.controller_uid, []).append(each)
    return found

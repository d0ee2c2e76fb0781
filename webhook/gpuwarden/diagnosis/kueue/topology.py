"""Workloads that have room in the quota, but for whose pods Kueue's topology-aware scheduling finds no nodes."""

from collections import Counter

from gpuwarden.cluster.facts.queues import KUEUE_GROUP, RESOURCE_FLAVORS, read_cluster_queue
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.kueue.workloads import Obstacle, PlaceInKueue, pod_sets_of
from gpuwarden.json_values import JsonMap, as_map, as_text, dig
from gpuwarden.kube.node_filters import selects
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NodeSelectorTerm, from_labels
from gpuwarden.wording import counted, quote
from gpuwarden.workload.requests import effective_requests

_LOOSEN = f"with {KUEUE_GROUP}/podset-preferred-topology in place of podset-required-topology"


def no_room_in_topology(place: PlaceInKueue, cluster: ClusterReader) -> Obstacle:
    required = [(level, each) for each in pod_sets_of(place.workload) if (level := _required_level(each))]
    if not required:
        return Obstacle(
            "it is nodes that are short, not quota",
            "wait for pods on them to end, or run fewer pods",
            waiting_may_cure=True,
        )
    for level, pod_set in required:
        needed = pod_set.get("minCount") or pod_set.get("count", 1)
        most = _most_in_one_domain(level, pod_set, place, cluster)
        if most is not None and most < needed:
            fewer = f"at most {counted(most, 'pod')}, or {_LOOSEN}" if most else "smaller pods"
            return Obstacle(
                f"its {counted(needed, 'pod')} must share one {quote(level)}, and the largest holds {most} when empty",
                f"create it again with {fewer}; waiting will not help, unless nodes are added",
            )
    return Obstacle(
        f"its pods must share one {quote(required[0][0])}, and none has room now",
        f"wait for pods there to end, or create it again with fewer pods, or {_LOOSEN}",
        waiting_may_cure=True,
    )


def _required_level(pod_set: JsonMap) -> str:
    return as_text(dig(pod_set, ("topologyRequest", "required")))


def _most_in_one_domain(level: str, pod_set: JsonMap, place: PlaceInKueue, cluster: ClusterReader) -> int | None:
    """How many of these pods the largest rack, or the like, could hold if it were empty. None if we cannot tell."""
    pod = gpu_pod({**as_map(pod_set.get("template")), "apiVersion": "v1", "kind": "Pod"}, cluster.policy)
    if not pod.devices:
        return None
    flavors = map(cluster.facts.of(RESOURCE_FLAVORS).get, read_cluster_queue(place.cluster_queue).flavors)
    of_queue = [from_labels(each.node_labels) if each else () for each in flavors] or [()]
    terms = tuple(flavor + own for flavor in of_queue for own in pod.placements())
    return _largest_domain(cluster, level, terms, tuple(effective_requests(pod).items()))


@once_per_cluster
def _largest_domain(
    cluster: ClusterReader, level: str, terms: tuple[NodeSelectorTerm, ...], requests: tuple[tuple[str, Amount], ...]
) -> int | None:
    node_infos, room = cluster.node_infos(), Counter[str]()
    for node in node_infos.nodes.values() if node_infos else ():
        if level in node.labels and selects(terms, node.labels):
            fitting = (node.allocatable.get(name, 0) // amount for name, amount in requests)
            room[node.labels[level]] += int(min(fitting, default=0))
    return max(room.values(), default=None)

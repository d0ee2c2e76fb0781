"""The order in which Kueue tries a ClusterQueue's Workloads. It says nothing of one that it has not tried."""

import msgspec

from gpuwarden.cluster.facts.queues import KUEUE_GROUP, LOCAL_QUEUES
from gpuwarden.diagnosis.case import scheduling_key
from gpuwarden.diagnosis.cluster_reader import ClusterReader, everywhere, job_of, once_per_cluster
from gpuwarden.diagnosis.kueue.obstacles import is_in_line
from gpuwarden.diagnosis.kueue.verdicts import deciding_part, is_final
from gpuwarden.diagnosis.kueue.workloads import (
    Obstacle,
    PlaceInKueue,
    pod_sets_of,
    queue_name_of,
    verdict_on,
)
from gpuwarden.diagnosis.reason import LONGEST_WORDS
from gpuwarden.json_values import JsonMap, as_map, as_text, dig
from gpuwarden.kube.objects import condition_of, has_condition, name_of, namespace_of
from gpuwarden.wording import clip, quote

# An eviction for one of these sends a Workload to the back of the line.
_LOSES_ITS_PLACE = ("PodsReadyTimeout", "AdmissionCheck")
_LET_OTHERS_PASS = "have the platform team set queueingStrategy to BestEffortFIFO, which lets others pass"


class _WaitingLine:
    """The Workloads that wait in one ClusterQueue, as far as we may list them."""

    def __init__(self, workloads: list[JsonMap]) -> None:
        self.tried = [each for each in sorted(workloads, key=_rank) if verdict_on(each)]
        self.tried_by_shape = {_shape(each): each for each in reversed(self.tried)}


def blocking_head(place: PlaceInKueue, cluster: ClusterReader) -> Obstacle | None:
    """The obstacle of a Workload behind the head of a StrictFIFO queue, which is the only one that Kueue tries."""
    workload, queue = place.workload, place.cluster_queue
    if not (workload and place.local_queue) or is_final(deciding_part(verdict_on(workload))):
        return None
    if queue and dig(queue, ("spec", "queueingStrategy")) != "StrictFIFO":
        return None
    title, is_tried = f"ClusterQueue {quote(place.cluster_queue_name)}", bool(verdict_on(workload))
    head = next(iter(_line_of(place, cluster).tried), {})
    if is_tried and not _has_overtaken(head, place):
        return None
    if not queue and (not head or same_shape(place, cluster)):
        return None
    if not head:
        problem = f"{title} is StrictFIFO, and Kueue has not tried it; the head may be in a namespace you may not list"
        return (
            None
            if _sees_all(cluster)
            else Obstacle(problem, f"wait, or ask the platform team what heads {title}", waiting_may_cure=True)
        )
    job, verdict = job_of(head), deciding_part(verdict_on(head))
    if queue:
        position = "its head" if _sees_all(cluster) else "ahead"
        problem = f"{title} is StrictFIFO, so nothing passes {job}, which is {position}"
    else:
        problem = f"Kueue has not tried it, and if {title} is StrictFIFO, nothing passes {job}, which is ahead"
    first = f"have {job} deleted, as it can never be admitted" if is_final(verdict) else f"wait for {job} to start"
    return Obstacle(
        f"{problem}; of that one Kueue says: {clip(verdict, LONGEST_WORDS)}",
        f"{first}; or use another queue, or {_LET_OTHERS_PASS}",
        waiting_may_cure=not is_final(verdict),
    )


def _has_overtaken(head: JsonMap, place: PlaceInKueue) -> bool:
    """Whether it is known to have taken the head from a Workload that Kueue tried earlier."""
    # With fair sharing the order is by past use, which we do not know.
    mode = dig(place.cluster_queue, ("spec", "admissionScope", "admissionMode"))
    knows_order = place.cluster_queue and mode != "UsageBasedAdmissionFairSharing"
    return bool(knows_order and head and _rank(head) < _rank(place.workload))


def same_shape(place: PlaceInKueue, cluster: ClusterReader) -> JsonMap | None:
    """A Workload that Kueue tried in its stead. When one does not fit, Kueue sets aside all that are like it."""
    if not (pod_sets_of(place.workload) and place.local_queue):
        return None
    return _line_of(place, cluster).tried_by_shape.get(_shape(place.workload))


def _sees_all(cluster: ClusterReader) -> bool:
    return all(cluster.objects(KUEUE_GROUP, kind) is not None for kind in ("Workload", "LocalQueue"))


def _line_of(place: PlaceInKueue, cluster: ClusterReader) -> _WaitingLine:
    lines = _lines(cluster, "" if _sees_all(cluster) else namespace_of(place.held))
    return lines.get(place.cluster_queue_name, _WaitingLine([]))


@once_per_cluster
def _lines(cluster: ClusterReader, namespace: str) -> dict[str, _WaitingLine]:
    feeds = {
        (namespace_of(each), name_of(each)): local.cluster_queue
        for each in everywhere(cluster, KUEUE_GROUP, "LocalQueue", namespace)
        if not (local := LOCAL_QUEUES.read(each)).stop_policy
    }
    waiting: dict[str, list[JsonMap]] = {}
    for each in everywhere(cluster, KUEUE_GROUP, "Workload", namespace):
        queue = feeds.get((namespace_of(each), queue_name_of(each)))
        # One from a namespace that the queue does not take is set aside, even under StrictFIFO.
        if queue and is_in_line(each, cluster) and "match ClusterQueue selector" not in verdict_on(each):
            waiting.setdefault(queue, []).append(each)
    return {queue: _WaitingLine(workloads) for queue, workloads in waiting.items()}


def _rank(workload: JsonMap) -> tuple[int, str, str]:
    """Sorts as Kueue does: by priority, then by the time of joining, then by uid."""
    eviction, metadata = condition_of(workload, "Evicted"), workload["metadata"]
    rejoined = has_condition(workload, "Evicted") and eviction.get("reason") in _LOSES_ITS_PLACE
    joined = eviction.get("lastTransitionTime") if rejoined else metadata.get("creationTimestamp")
    return -(dig(workload, ("spec", "priority")) or 0), as_text(joined), metadata["uid"]


def _shape(workload: JsonMap) -> bytes:
    sets = [
        [
            *(each.get(key) for key in ("name", "count", "minCount", "topologyRequest")),
            scheduling_key(as_map(dig(each, ("template", "spec"))), with_volumes=False),
        ]
        for each in pod_sets_of(workload)
    ]
    return msgspec.json.encode([dig(workload, ("spec", "priority")), sets])

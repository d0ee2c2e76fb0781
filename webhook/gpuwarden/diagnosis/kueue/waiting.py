"""Puts together the reason of a workload that waits in Kueue."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.queues import KUEUE_GROUP
from gpuwarden.cluster.scheduling.kueue import ADMISSION_GATE
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import job_of
from gpuwarden.diagnosis.kueue.line import blocking_head, same_shape
from gpuwarden.diagnosis.kueue.obstacles import obstacle_of
from gpuwarden.diagnosis.kueue.quota_use import QuotaUse
from gpuwarden.diagnosis.kueue.topology import no_room_in_topology
from gpuwarden.diagnosis.kueue.verdicts import awaits_ready_pods, busy_flavors, deciding_part, lacks_nodes, remedy_for
from gpuwarden.diagnosis.kueue.workloads import (
    Obstacle,
    PlaceInKueue,
    eviction_of,
    verdict_on,
)
from gpuwarden.diagnosis.reason import LONGEST_WORDS, Reason
from gpuwarden.engine import Finding
from gpuwarden.kube.objects import has_condition, is_pod, name_of
from gpuwarden.kube.schedulers import QUEUE_LABEL
from gpuwarden.rules.violation import Certainty
from gpuwarden.wording import clip, quote


def reasons_at(place: PlaceInKueue, hopeless: list[Finding], case: Case) -> Iterator[Reason]:
    """Why Kueue holds it back.

    `hopeless` are our findings that the queue can never admit it. One that is not sure gives way to Kueue's own word.
    """
    cluster = case.cluster
    state = f"has the gate {ADMISSION_GATE}" if is_pod(place.held) else "is suspended"
    opening = f"{place.held['kind']} {quote(name_of(place.held))} {state}"
    if not place.queue:
        remedy = f"give it the label {QUEUE_LABEL}, with the name of a LocalQueue"
        yield Reason("queue", f"{opening} until Kueue admits it, but names no queue", remedy)
        return
    known = obstacle_of(place, cluster) or blocking_head(place, cluster) or _by_verdict(place, case)
    is_missing = not place.local_queue and cluster.objects(KUEUE_GROUP, "LocalQueue", case.namespace) is not None
    sure = [each for each in hopeless if is_missing or each.certainty is not Certainty.POSSIBLE]
    if has_condition(place.workload, "QuotaReserved"):  # it was admitted after all, or before the queue changed
        sure = []
    for finding in sure or ([] if known else hopeless):
        yield Reason("queue", finding.problem, finding.remedy, finding.rule)
    if not sure:
        found = known or _untried(place, case)
        message = "; ".join(filter(None, (f"{opening} in Kueue's queue {quote(place.queue)}", found.problem)))
        yield Reason(
            "refused" if found.rule else "queue",
            message,
            found.remedy,
            found.rule,
            waiting_may_cure=found.waiting_may_cure,
        )


def _by_verdict(place: PlaceInKueue, case: Case) -> Obstacle | None:
    """The obstacle that Kueue found when it tried this Workload, or one just like it."""
    cluster, tried, speaker = case.cluster, place.workload, "Kueue says"
    if not verdict_on(tried) and (twin := same_shape(place, cluster)):
        tried, speaker = twin, f"it asks for the same as {job_of(twin)}, of which Kueue says"
    if not (verdict := deciding_part(verdict_on(tried))):
        return None
    use = QuotaUse(place, verdict, case.devices, cluster)
    if busy_flavors(verdict):
        way_out = use.way_out(case.own_pods)
    elif lacks_nodes(verdict):
        way_out = no_room_in_topology(place, cluster)
    else:
        way_out = Obstacle("", remedy_for(verdict, tried, cluster), waiting_may_cure=awaits_ready_pods(verdict))
    said = f"{speaker}: {clip(verdict, LONGEST_WORDS)}"
    clauses = (eviction_of(place.workload, cluster), *use.figures(), said, way_out.problem)
    return Obstacle("; ".join(filter(None, clauses)), way_out.remedy, way_out.rule, way_out.waiting_may_cure)


def _untried(place: PlaceInKueue, case: Case) -> Obstacle:
    cluster = case.cluster
    clauses = [eviction_of(place.workload, cluster), *QuotaUse(place, "", case.devices, cluster).figures()]
    remedy = "wait for Kueue to admit it, or ask the platform team what the queue is waiting for"
    if not place.workload and cluster.objects(KUEUE_GROUP, "Workload", case.namespace) is not None:
        clauses.append("Kueue has made no Workload for it")
        remedy = (
            "wait; if that lasts, have the platform team check that Kueue runs, and manages this kind and namespace"
        )
    return Obstacle("; ".join(filter(None, clauses)), remedy, waiting_may_cure=True)

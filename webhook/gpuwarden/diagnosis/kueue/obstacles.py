"""What keeps a Workload out whatever quota is free: a deactivation, a gate, a check, or a queue that is inactive."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.queues import KUEUE_GROUP, LOCAL_QUEUES, read_cluster_queue
from gpuwarden.diagnosis.cluster_reader import ClusterReader, by_name, job_of
from gpuwarden.diagnosis.kueue.pod_groups import incomplete_group
from gpuwarden.diagnosis.kueue.updates import refused_start, refused_stop
from gpuwarden.diagnosis.kueue.workloads import (
    Obstacle,
    PlaceInKueue,
    eviction_of,
    has_long_had,
    message_of,
)
from gpuwarden.diagnosis.reason import LONGEST_WORDS
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import condition_of, has_condition, is_pod, name_of, read_time, show_age
from gpuwarden.wording import clip, quote

_GATED_BY = f"{KUEUE_GROUP}/admission-gated-by"
_READ_THE_LOG = "have the platform team read the log of Kueue's controller, whose update a webhook may be refusing"
# By the cause of a deactivation, with which the reason of the eviction ends. It would happen again otherwise.
_BEFORE_REACTIVATING = {
    "AdmissionCheck": "have what the check names put right",
    "RequeuingLimitExceeded": "find out why its pods did not get ready in time",
}


def obstacle_of(place: PlaceInKueue, cluster: ClusterReader) -> Obstacle | None:
    workload = place.workload
    if has_condition(workload, "QuotaReserved") and has_condition(workload, "Evicted"):
        return _being_evicted(workload, cluster)
    if dig(workload, ("spec", "active")) is False:
        return _deactivated(workload)
    if has_condition(workload, "QuotaReserved"):
        return _unready_check(workload, cluster) or _not_started(place, cluster)
    if not workload and is_pod(place.held) and (incomplete := incomplete_group(place.held, cluster)):
        return incomplete
    return _gated(workload) or _inactive_queue(place, cluster) or _backing_off(workload, cluster)


def is_in_line(workload: JsonMap, cluster: ClusterReader) -> bool:
    """Whether Kueue's scheduler has it among those that it tries."""
    if any(has_condition(workload, each) for each in ("QuotaReserved", "Finished", "WaitingForReplacementPods")):
        return False
    is_on_hold = condition_of(workload, "QuotaReserved").get("reason") == "OnHold"
    is_active = dig(workload, ("spec", "active")) is not False
    return is_active and not (is_on_hold or _gated(workload) or _next_try(workload, cluster))


def _being_evicted(workload: JsonMap, cluster: ClusterReader) -> Obstacle:
    problem = f"{eviction_of(workload, cluster)}, but it still holds its quota"
    if refusal := refused_stop(workload, cluster):
        return Obstacle(f"{problem}; {refusal.problem}", refusal.remedy, refusal.rule)
    if has_long_had(workload, "Evicted", cluster.now):
        return Obstacle(problem, f"if its pods have ended, {_READ_THE_LOG}; deleting it frees the quota")
    return Obstacle(problem, "wait: Kueue frees the quota once its pods have ended", waiting_may_cure=True)


def _deactivated(workload: JsonMap) -> Obstacle:
    problem = f"its Workload {quote(name_of(workload))} is deactivated"
    reason = as_text(condition_of(workload, "Evicted").get("reason"))
    if reason.startswith("Deactivated") and reason != "Deactivated":
        problem += f"; Kueue says: {message_of(workload, 'Evicted')}"
    first = "".join(f"{step}, then " for cause, step in _BEFORE_REACTIVATING.items() if reason.endswith(cause))
    return Obstacle(problem, f"{first}set spec.active to true in that Workload")


def _gated(workload: JsonMap) -> Obstacle | None:
    if not (gates := as_text(dig(workload, ("metadata", "annotations", _GATED_BY)))):
        return None
    job = job_of(workload)
    return Obstacle(
        f"its admission is gated by {clip(gates)}, and Kueue does not queue it until then",
        f"wait for {clip(gates)} to lift the gate; if nothing will, "
        f"remove the annotation {_GATED_BY} from {job.kind} {quote(job.name)}",
        waiting_may_cure=True,
    )


def _checks_of(workload: JsonMap) -> Iterator[JsonMap]:
    return map(as_map, as_list(dig(workload, ("status", "admissionChecks"))))


def _unready_check(workload: JsonMap, cluster: ClusterReader) -> Obstacle | None:
    if not (check := next((each for each in _checks_of(workload) if each.get("state") != "Ready"), None)):
        return None
    problem = f"it has its quota, but the admission check {quote(check.get('name'))} is {check.get('state')}"
    if said := clip(as_text(check.get("message")), LONGEST_WORDS):
        problem += f": {said}"
    if next_try := _next_try(workload, cluster):
        return Obstacle(
            f"{problem}; {next_try}", "wait for that, or use a queue without that check", waiting_may_cure=True
        )
    controller = _controller_of(_definition_of(check, cluster))
    return Obstacle(
        problem, f"wait for that check; if it lasts, have the platform team look at {controller}", waiting_may_cure=True
    )


def _definition_of(check: JsonMap, cluster: ClusterReader) -> JsonMap:
    return (by_name(cluster, KUEUE_GROUP, "AdmissionCheck") or {}).get(as_text(check.get("name")), {})


def _controller_of(definition: JsonMap) -> str:
    name = dig(definition, ("spec", "controllerName"))
    return f"its controller, {quote(name)}" if name else "its controller"


def _not_started(place: PlaceInKueue, cluster: ClusterReader) -> Obstacle:
    problem = "it has its quota, but Kueue has not yet started it"
    if refusal := refused_start(place.held, place.workload, cluster):
        return Obstacle(f"{problem}; {refusal.problem}", refusal.remedy, refusal.rule)
    return Obstacle(problem, f"wait; if it lasts, {_READ_THE_LOG}", waiting_may_cure=True)


def _inactive_queue(place: PlaceInKueue, cluster: ClusterReader) -> Obstacle | None:
    title = f"ClusterQueue {quote(place.cluster_queue_name)}"
    local, behind = LOCAL_QUEUES.read(place.local_queue), read_cluster_queue(place.cluster_queue)
    for name, policy in (("that queue", local.stop_policy), (title, behind.stop_policy)):
        if policy:
            problem = f"{name} is stopped (stopPolicy: {policy})"
            return Obstacle(problem, "use another queue, or have the platform team resume it")
    if condition_of(place.cluster_queue, "Active").get("status") != "False":
        return None
    problem, repair = f"{title} is inactive; Kueue says: {message_of(place.cluster_queue, 'Active')}", "put that right"
    definitions = filter(None, (_definition_of(check, cluster) for check in _checks_of(place.workload)))
    if check := next((each for each in definitions if not has_condition(each, "Active")), None):
        said = message_of(check, "Active")
        cause = f"says: {said}" if said else "has not marked it active, and may not be running"
        problem += f"; the check {quote(name_of(check))} is inactive because {_controller_of(check)}, {cause}"
        repair = f"{'mend that' if said else 'start that controller'}, or take the check out of {title}"
    return Obstacle(problem, f"use another queue, or have the platform team {repair}")


def _backing_off(workload: JsonMap, cluster: ClusterReader) -> Obstacle | None:
    if not (next_try := _next_try(workload, cluster)):
        return None
    problem = "; ".join(filter(None, (eviction_of(workload, cluster), next_try)))
    return Obstacle(problem, "wait for that; if it is evicted again, mend what Kueue names", waiting_may_cure=True)


def _next_try(workload: JsonMap, cluster: ClusterReader) -> str:
    when = read_time(dig(workload, ("status", "requeueState", "requeueAt")))
    return f"Kueue will queue it again in {show_age(cluster.now, when)}" if when and when > cluster.now else ""

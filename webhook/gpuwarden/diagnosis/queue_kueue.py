"""Workloads that Kueue holds back: by suspending them, or by a gate on their pods."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.cluster.facts.queue_specs import read_cluster_queue
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import amounts_in, by_name, everywhere, once_per_scene, owned_by
from gpuwarden.diagnosis.pod_info import who_holds
from gpuwarden.diagnosis.queue_use import as_holder, devices_asked
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.diagnosis.shortfall import is_over, suspended_at
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.gang import QUEUE_LABEL
from gpuwarden.kube.identity import name_of, namespace_of
from gpuwarden.kube.quantity import Amount, quantity_or_none, show_amount
from gpuwarden.kube.times import read_time
from gpuwarden.rules.capacity.queue_demand import from_thousandths
from gpuwarden.wording import clip, quote

ADMISSION_GATE = "kueue.x-k8s.io/admission"
_GROUP = "kueue.x-k8s.io"
_LONGEST_WORDS = 500
_MOST_FLAVORS = 3


class Place(Struct, frozen=True):
    held: JsonMap  # the suspended job, or a gated pod
    queue: str
    workload: JsonMap  # Kueue's own object for it; empty if none was seen


def gates_of(pod: JsonMap) -> list[str]:
    return [gate["name"] for gate in as_list(pod["spec"].get("schedulingGates"))]


def suspended_part(case: Case) -> JsonMap | None:
    """The topmost, since an operator passes the suspension on to what it owns. A CronJob's is only a pause."""
    jobs = (part for part in case.parts if part["kind"] != "CronJob")
    return next((part for part in jobs if suspended_at(part) and not is_over(part)), None)


def place_in_kueue(case: Case, cluster: ClusterReader) -> Place | None:
    gated = [pod for pod in case.unbound_pods if ADMISSION_GATE in gates_of(pod)]
    suspended = suspended_part(case)
    if not (held := [suspended] if suspended else gated):
        return None
    owners = [*held, *filter(None, [case.top]), *([] if suspended else case.parts)]
    own = owned_by(cluster, _GROUP, "Workload", case.namespace, owners)
    unfinished = [each for each in own if not _is(each, "Finished")]
    workload = min(unfinished, key=lambda each: _is(each, "Admitted"), default={})
    # Where a namespace's default queue applies, Kueue's webhook has written this label.
    labelled = (as_text(dig(each, ("metadata", "labels", QUEUE_LABEL))) for each in owners)
    queue = as_text(dig(workload, ("spec", "queueName"))) or next(filter(None, labelled), "")
    return Place(held[0], queue, workload) if queue or workload or not suspended else None


def kueue_reason(case: Case, cluster: ClusterReader) -> Reason | None:
    if not (place := place_in_kueue(case, cluster)):
        return None
    state = f"has the gate {ADMISSION_GATE}" if place.held["kind"] == "Pod" else "is suspended"
    opening = f"{place.held['kind']} {quote(name_of(place.held))} {state}"
    if not place.queue:
        remedy = f"give it the label {QUEUE_LABEL}, with the name of a LocalQueue"
        return Reason("queue", f"{opening} until Kueue admits it, but names no queue", remedy)
    opening += f" in Kueue's queue {quote(place.queue)}"
    if not_for_room := _not_for_room(place.workload):
        return Reason("queue", f"{opening}; {not_for_room[0]}", not_for_room[1])
    said = _kueue_says(place.workload)
    local = (by_name(cluster, _GROUP, "LocalQueue", case.namespace) or {}).get(place.queue)
    figures = list(_figures(local, said, case, cluster)) if local else []
    unseen = not place.workload and cluster.objects(_GROUP, "Workload", case.namespace) is not None
    clauses = [opening, *figures, *([f"Kueue says: {said}"] if said else [])]
    if unseen:
        clauses.append("Kueue has made no Workload for it")
    return Reason("queue", "; ".join(clauses), _remedy(said, unseen=unseen))


def _is(workload: JsonMap, condition: str) -> bool:
    return condition_of(workload, condition).get("status") == "True"


def _kueue_says(workload: JsonMap) -> str:
    said = [condition_of(workload, "Evicted")] if _is(workload, "Evicted") else []
    said.append(condition_of(workload, "QuotaReserved"))
    messages = dict.fromkeys(as_text(each.get("message")) for each in said)
    return clip("; ".join(filter(None, messages)), _LONGEST_WORDS)


def _not_for_room(workload: JsonMap) -> tuple[str, str] | None:
    """The problem and its remedy, where more quota would not help."""
    name = quote(name_of(workload))
    if dig(workload, ("spec", "active")) is False:
        said = _kueue_says(workload)
        problem = f"its Workload {name} is deactivated{f': {said}' if said else ''}"
        return problem, "set spec.active to true in that Workload"
    if _is(workload, "Evicted") or not _is(workload, "QuotaReserved"):
        return None
    checks = map(as_map, as_list(dig(workload, ("status", "admissionChecks"))))
    if check := next((each for each in checks if each.get("state") != "Ready"), None):
        said = clip(as_text(check.get("message")), _LONGEST_WORDS)
        problem = f"it has its quota, but the admission check {quote(check.get('name'))} is {check.get('state')}"
        return problem + (f": {said}" if said else ""), "wait for that check; if it lasts, tell the platform team"
    return "it has its quota, but Kueue has not yet started it", "wait; if it lasts, have Kueue's controller looked at"


def _remedy(said: str, *, unseen: bool) -> str:
    if unseen:
        return "if that lasts, have the platform team check that Kueue runs, and manages this kind and namespace"
    if "unused quota" in said:
        return "wait for admitted workloads to end, end one, or have the ClusterQueue's quota raised"
    if "insufficient quota" in said:
        return "ask for less, use another queue, or have the ClusterQueue's quota raised; waiting will not help"
    if said:
        return "act on what Kueue says, or use another queue"
    return "wait for Kueue to admit it, or ask the platform team what the queue is waiting for"


def _reserved(queue: JsonMap) -> dict[tuple[str, str], Amount]:
    """By flavor and resource."""
    return {
        (flavor["name"], resource["name"]): quantity_or_none(resource.get("total")) or 0
        for flavor in as_list(dig(queue, ("status", "flavorsReservation")))
        for resource in as_list(flavor.get("resources"))
    }


def _figures(local: JsonMap, said: str, case: Case, cluster: ClusterReader) -> Iterator[str]:
    """For the resources that Kueue says are short, or else the workload's devices."""
    name = as_text(dig(local, ("spec", "clusterQueue")))
    queue = (by_name(cluster, _GROUP, "ClusterQueue") or {}).get(name, {})
    spec, reserved = read_cluster_queue(queue), _reserved(queue or local)
    nominal = {
        (flavor, resource): from_thousandths(quota.nominal)
        for group in spec.groups
        for flavor, quotas in group.flavors.items()
        for resource, quota in quotas.items()
    }
    keys, devices = list(nominal or reserved), devices_asked(case, cluster)
    short = [(flavor, resource) for flavor, resource in keys if f"for {resource} in flavor {flavor}," in said]
    for flavor, resource in (short or [key for key in keys if key[1] in devices])[:_MOST_FLAVORS]:
        what = f"{resource} of flavor {quote(flavor)}"
        used = show_amount(resource, reserved.get((flavor, resource), 0))
        if queue:
            figure = f"ClusterQueue {quote(name)} has {show_amount(resource, nominal[flavor, resource])} {what}"
            figure += f" besides what cohort {quote(spec.cohort)} lends" if spec.cohort else ""
            figure += f", with {used} in use" if (flavor, resource) in reserved else ""
        else:
            figure = f"that queue uses {used} {what} in ClusterQueue {quote(name)}"
        held, users = _users(cluster, case.namespace, name, "" if queue else name_of(local), flavor, resource)
        partly = held < reserved.get((flavor, resource), 0)
        yield figure + (f", {'partly ' * partly}held by {users}" if users else "")


@once_per_scene
def _users(
    cluster: ClusterReader, namespace: str, cluster_queue: str, local_queue: str, flavor: str, resource: str
) -> tuple[Amount, str]:
    """What the admitted workloads that we can see hold, and their names. With `local_queue`, only those in it."""
    users = []
    for workload in everywhere(cluster, _GROUP, "Workload", namespace):
        admission = as_map(dig(workload, ("status", "admission")))
        if admission.get("clusterQueue") != cluster_queue or _is(workload, "Finished"):
            continue
        if local_queue and (namespace_of(workload), dig(workload, ("spec", "queueName"))) != (namespace, local_queue):
            continue
        sets = (each for each in admission.get("podSetAssignments", ()) if dig(each, ("flavors", resource)) == flavor)
        held = sum(amounts_in(each.get("resourceUsage")).get(resource, 0) for each in sets)
        since = read_time(condition_of(workload, "QuotaReserved").get("lastTransitionTime"))
        users.append(as_holder(workload, {resource: held}, since))
    return sum(each.amounts[resource] for each in users), who_holds(users, resource, cluster.now)

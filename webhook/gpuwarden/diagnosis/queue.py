"""Workloads that wait in a queue: Kueue suspends a job or gates its pods, and Volcano holds its PodGroup back."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from gpuwarden.cluster.facts.queues import (
    KUEUE_GROUP,
    VOLCANO_GROUP,
    from_thousandths,
    read_cluster_queue,
    read_volcano_queue,
)
from gpuwarden.cluster.scheduling import volcano
from gpuwarden.cluster.scheduling.kueue import ADMISSION_GATE, gates_of_kueue
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import (
    ClusterReader,
    by_name,
    everywhere,
    once_per_cluster,
    owned_by,
)
from gpuwarden.diagnosis.controllers import is_built_in, is_over, suspended_at
from gpuwarden.diagnosis.node_info import PodInfo, who_holds
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import WorkloadKind
from gpuwarden.kube.locations import pod_locations
from gpuwarden.kube.objects import (
    condition_of,
    is_pod,
    name_of,
    namespace_of,
    owners_of,
    read_time,
    reference_to,
    reference_to_owner,
)
from gpuwarden.kube.quantity import Amount, amounts_in, quantity_or_none, show_amount
from gpuwarden.kube.schedulers import QUEUE_LABEL, VOLCANO_SCHEDULER, scheduler_of
from gpuwarden.kube.workload import Workload
from gpuwarden.rules import RULE_OF_CEILING
from gpuwarden.rules.registry import Ceiling
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.requests import effective_requests

_RULE = RULE_OF_CEILING[Ceiling.QUEUE]
_LONGEST_WORDS = 500
_MOST_FLAVORS = 3
_WAIT_FOR_VOLCANO = (
    "wait for other jobs to end, or ask the platform team: Volcano also weighs queues' shares and idle nodes"
)


class PlaceInKueue(Struct, frozen=True):
    held: JsonMap  # the suspended job, or a gated pod
    queue: str
    workload: JsonMap  # Kueue's own object for it; empty if none was seen


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if not (waits := _kueue_reason(case, cluster) or _volcano_reason(case, cluster)):
        return
    whole = case.top or next(iter(case.parts or case.pods))
    hopeless = [each for each in case.findings(whole) if each.rule == _RULE]
    # If the queue can never admit it, say that, and not that it waits.
    yield from [Reason("queue", each.problem, each.remedy, _RULE) for each in hopeless] or [waits]


def suspended_part(case: Case) -> JsonMap | None:
    """The topmost part that is suspended and has not ended. CronJobs and their like are left to `gated`."""
    jobs = (part for part in case.parts if not case.kinds.row_of(part).periodic)
    return next((part for part in jobs if suspended_at(part, case.kinds) and not is_over(part, case.kinds)), None)


def place_in_kueue(case: Case, cluster: ClusterReader) -> PlaceInKueue | None:
    """Where it waits, if it is Kueue that holds it back."""
    gated = [pod for pod in case.unbound_pods if ADMISSION_GATE in gates_of_kueue(pod)]
    suspended = suspended_part(case)
    if not (held := [suspended] if suspended else gated):
        return None
    owners = [*held, *filter(None, [case.top]), *([] if suspended else case.parts)]
    own = owned_by(cluster, KUEUE_GROUP, "Workload", case.namespace, owners)
    unfinished = [each for each in own if not _is(each, "Finished")]
    workload = min(unfinished, key=lambda each: _is(each, "Admitted"), default={})
    # Where a namespace's default queue applies, Kueue's webhook has written this label.
    labelled = (Workload(each, (), case.kinds).queue_name for each in owners)
    queue = as_text(dig(workload, ("spec", "queueName"))) or next(filter(None, labelled), "")
    return PlaceInKueue(held[0], queue, workload) if queue or workload or not suspended else None


def _kueue_reason(case: Case, cluster: ClusterReader) -> Reason | None:
    if not (place := place_in_kueue(case, cluster)):
        return None
    state = f"has the gate {ADMISSION_GATE}" if is_pod(place.held) else "is suspended"
    opening = f"{place.held['kind']} {quote(name_of(place.held))} {state}"
    if not place.queue:
        remedy = f"give it the label {QUEUE_LABEL}, with the name of a LocalQueue"
        return Reason("queue", f"{opening} until Kueue admits it, but names no queue", remedy)
    opening += f" in Kueue's queue {quote(place.queue)}"
    if other_cause := _other_than_quota(place.workload):
        return Reason("queue", f"{opening}; {other_cause[0]}", other_cause[1])
    said = _kueue_says(place.workload)
    local = (by_name(cluster, KUEUE_GROUP, "LocalQueue", case.namespace) or {}).get(place.queue)
    figures = list(_kueue_figures(local, said, case, cluster)) if local else []
    unseen = not place.workload and cluster.objects(KUEUE_GROUP, "Workload", case.namespace) is not None
    clauses = [opening, *figures, *([f"Kueue says: {said}"] if said else [])]
    if unseen:
        clauses.append("Kueue has made no Workload for it")
    return Reason("queue", "; ".join(clauses), _kueue_remedy(said, unseen=unseen))


def _is(workload: JsonMap, condition: str) -> bool:
    return condition_of(workload, condition).get("status") == "True"


def _kueue_says(workload: JsonMap) -> str:
    said = [condition_of(workload, "Evicted")] if _is(workload, "Evicted") else []
    said.append(condition_of(workload, "QuotaReserved"))
    messages = dict.fromkeys(as_text(each.get("message")) for each in said)
    return clip("; ".join(filter(None, messages)), _LONGEST_WORDS)


def _other_than_quota(workload: JsonMap) -> tuple[str, str] | None:
    """The problem and its remedy, if Kueue holds a Workload back for a cause other than quota."""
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


def _kueue_remedy(said: str, *, unseen: bool) -> str:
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
    """What a ClusterQueue or a LocalQueue has given out, by flavor and resource."""
    return {
        (flavor["name"], resource["name"]): quantity_or_none(resource.get("total")) or 0
        for flavor in as_list(dig(queue, ("status", "flavorsReservation")))
        for resource in as_list(flavor.get("resources"))
    }


def _kueue_figures(local: JsonMap, said: str, case: Case, cluster: ClusterReader) -> Iterator[str]:
    """The quota and its use, for the resources that Kueue says are short, or else for the workload's devices."""
    name = as_text(dig(local, ("spec", "clusterQueue")))
    queue = (by_name(cluster, KUEUE_GROUP, "ClusterQueue") or {}).get(name, {})
    spec, reserved = read_cluster_queue(queue), _reserved(queue or local)
    nominal = {
        (flavor, resource): from_thousandths(quota.nominal)
        for group in spec.groups
        for flavor, quotas in group.flavors.items()
        for resource, quota in quotas.items()
    }
    keys, devices = list(nominal or reserved), _devices_asked(case, cluster)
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
        held, users = _kueue_users(cluster, case.namespace, name, "" if queue else name_of(local), flavor, resource)
        partly = held < reserved.get((flavor, resource), 0)
        yield figure + (f", {'partly ' * partly}held by {users}" if users else "")


@once_per_cluster
def _kueue_users(
    cluster: ClusterReader, namespace: str, cluster_queue: str, local_queue: str, flavor: str, resource: str
) -> tuple[Amount, str]:
    """What the admitted workloads that we can see hold, and their names. With `local_queue`, only those in it."""
    users = []
    for workload in everywhere(cluster, KUEUE_GROUP, "Workload", namespace):
        admission = as_map(dig(workload, ("status", "admission")))
        if admission.get("clusterQueue") != cluster_queue or _is(workload, "Finished"):
            continue
        if local_queue and (namespace_of(workload), dig(workload, ("spec", "queueName"))) != (namespace, local_queue):
            continue
        sets = (each for each in admission.get("podSetAssignments", ()) if dig(each, ("flavors", resource)) == flavor)
        held = sum(amounts_in(each.get("resourceUsage")).get(resource, 0) for each in sets)
        since = read_time(condition_of(workload, "QuotaReserved").get("lastTransitionTime"))
        users.append(_as_pod_info(workload, {resource: held}, since))
    return sum(each.amounts[resource] for each in users), who_holds(users, resource, cluster.now)


def _volcano_reason(case: Case, cluster: ClusterReader) -> Reason | None:
    pods = [
        pod for pod in case.unbound_pods if volcano.pod_group_of(pod) or scheduler_of(pod["spec"]) == VOLCANO_SCHEDULER
    ]
    # Operators make no pods while the PodGroup is Pending.
    jobs = [part for part in case.unfilled if not (is_built_in(part) or suspended_at(part, case.kinds))]
    if not (pods or jobs):
        return None
    groups = by_name(cluster, VOLCANO_GROUP, "PodGroup", case.namespace) or {}
    joined = map(groups.get, dict.fromkeys(map(volcano.pod_group_of, pods)))
    own = [*filter(None, joined), *owned_by(cluster, VOLCANO_GROUP, "PodGroup", case.namespace, jobs)]
    if not own:
        return next(filter(None, (_by_its_own_status(job, case.kinds.row_of(job)) for job in jobs)), None)
    return next(filter(None, (_of_pod_group(group, case, cluster) for group in own)), None)


def _by_its_own_status(job: JsonMap, kind: WorkloadKind) -> Reason | None:
    """The reason for one of Volcano's own jobs, when we cannot see its PodGroup."""
    is_volcano_job = kind.scheduler == VOLCANO_SCHEDULER and kind.lifetime == "batch" and not kind.periodic
    if not is_volcano_job or dig(job, ("status", "state", "phase")) not in (None, "Pending"):
        return None
    queue = quote(volcano.queue_name_of(job))
    problem = f"Volcano has not started {kind.kind} {quote(name_of(job))}, which is in its queue {queue}"
    return Reason("queue", problem, _WAIT_FOR_VOLCANO)


def _of_pod_group(group: JsonMap, case: Case, cluster: ClusterReader) -> Reason | None:
    name = volcano.queue_name_of(group)
    queue = (by_name(cluster, VOLCANO_GROUP, "Queue") or {}).get(name, {})
    caps = {resource: from_thousandths(cap) for resource, cap in read_volcano_queue(queue).capability.items()}
    used = amounts_in(dig(queue, ("status", "allocated")))
    is_pending = dig(group, ("status", "phase")) in (None, "Pending")
    needs: dict[str, Amount] = amounts_in(dig(group, ("spec", "minResources"))) if is_pending else {}
    needs = needs or (effective_requests(case.waiting[0]) if case.waiting else {})
    short = [each for each in needs if each in caps and used.get(each, 0) + needs[each] > caps[each]]
    if not (is_pending or short):  # it waits for nodes, and not for the queue
        return None
    clauses = [f"PodGroup {quote(name_of(group))} waits in Volcano's queue {quote(name)}"]
    devices = _devices_asked(case, cluster)
    shown = sorted(short, key=lambda each: each not in devices) or [each for each in devices if each in caps | used]
    for resource in shown[:1]:
        allows = f"allows {show_amount(resource, caps[resource])}" if resource in caps else "has no cap on"
        users = _volcano_users(cluster, case.namespace, name, resource)
        figure = f"the queue {allows} {resource}, with {show_amount(resource, used.get(resource, 0))} in use"
        clauses.append(figure + (f"; at their smallest, its jobs are {users}" if users else ""))
        if resource in needs:
            clauses.append(f"it needs {show_amount(resource, needs[resource])}")
    remedy = _WAIT_FOR_VOLCANO
    if short:
        resource = shown[0]
        raise_it = f"have its capability raised to {show_amount(resource, used.get(resource, 0) + needs[resource])}"
        first = "ask for less" if needs[resource] > caps[resource] else "wait for a job in the queue to end, end one"
        remedy = f"{first}, or {raise_it}"
    elif said := as_text(condition_of(group, "Unschedulable").get("message")):
        clauses.append(f"Volcano says: {clip(said, _LONGEST_WORDS)}")
    return Reason("queue", "; ".join(clauses), remedy)


@once_per_cluster
def _volcano_users(cluster: ClusterReader, namespace: str, queue: str, resource: str) -> str:
    """Who runs in the queue, each with the least that it needs, which is all that a PodGroup states."""
    running = (
        _as_pod_info(
            group,
            amounts_in(dig(group, ("spec", "minResources"))),
            read_time(group["metadata"].get("creationTimestamp")),
        )
        for group in everywhere(cluster, VOLCANO_GROUP, "PodGroup", namespace)
        if volcano.queue_name_of(group) == queue and dig(group, ("status", "phase")) == "Running"
    )
    return who_holds(running, resource, cluster.now)


def _devices_asked(case: Case, cluster: ClusterReader) -> list[str]:
    policy = cluster.policy
    written = (
        GpuPod(part, location, policy.families)
        for part in case.parts
        for location in pod_locations(part, policy.workloads)
    )
    return list(dict.fromkeys(device.name for pod in (*case.waiting, *written) for device in pod.devices))


def _as_pod_info(obj: JsonMap, held: dict[str, Amount], since: datetime | None) -> PodInfo:
    """A Workload or a PodGroup, under the name of the job that it stands for."""
    namespace, owners = namespace_of(obj), owners_of(obj)
    workload = reference_to_owner(owners[0], namespace) if len(owners) == 1 else reference_to(obj)
    return PodInfo(namespace, name_of(obj), workload, amounts=held, since=since)

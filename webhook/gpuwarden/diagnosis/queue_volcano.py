"""Workloads that their Volcano queue holds back."""

from gpuwarden.cluster.facts.queue_specs import read_volcano_queue
from gpuwarden.cluster.inventory.fit import effective_requests
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import amounts_in, by_name, everywhere, once_per_scene, owned_by
from gpuwarden.diagnosis.pod_info import who_holds
from gpuwarden.diagnosis.queue_use import as_holder, devices_asked
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.diagnosis.shortfall import is_built_in, suspended_at
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import name_of
from gpuwarden.kube.kinds import group_of
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.kube.times import read_time
from gpuwarden.rules.capacity.queue_demand import from_thousandths
from gpuwarden.wording import clip, quote

_GROUP = "scheduling.volcano.sh"
_GROUP_NAME = ("metadata", "annotations", "scheduling.k8s.io/group-name")
_LONGEST_WORDS = 500
_WAIT = "wait for other jobs to end, or ask the platform team: Volcano also weighs queues' shares and idle nodes"


def volcano_reason(case: Case, cluster: ClusterReader) -> Reason | None:
    pods = [pod for pod in case.unbound_pods if dig(pod, _GROUP_NAME) or pod["spec"].get("schedulerName") == "volcano"]
    # Operators make no pods while the PodGroup is Pending.
    jobs = [part for part in case.unfilled if not (is_built_in(part) or suspended_at(part))]
    if not (pods or jobs):
        return None
    groups = by_name(cluster, _GROUP, "PodGroup", case.namespace) or {}
    joined = map(groups.get, dict.fromkeys(as_text(dig(pod, _GROUP_NAME)) for pod in pods))
    own = [*filter(None, joined), *owned_by(cluster, _GROUP, "PodGroup", case.namespace, jobs)]
    if not own:
        return next(filter(None, map(_by_its_own_status, jobs)), None)
    return next(filter(None, (_of_pod_group(group, case, cluster) for group in own)), None)


def _by_its_own_status(job: JsonMap) -> Reason | None:
    if group_of(job) != "batch.volcano.sh" or dig(job, ("status", "state", "phase")) not in (None, "Pending"):
        return None
    queue = quote(dig(job, ("spec", "queue")) or "default")
    return Reason("queue", f"Volcano has not started Job {quote(name_of(job))}, which is in its queue {queue}", _WAIT)


def _queue_name(group: JsonMap) -> str:
    return as_text(dig(group, ("spec", "queue"))) or "default"


def _of_pod_group(group: JsonMap, case: Case, cluster: ClusterReader) -> Reason | None:
    name = _queue_name(group)
    queue = (by_name(cluster, _GROUP, "Queue") or {}).get(name, {})
    caps = {resource: from_thousandths(cap) for resource, cap in read_volcano_queue(queue).capability.items()}
    used = amounts_in(dig(queue, ("status", "allocated")))
    is_pending = dig(group, ("status", "phase")) in (None, "Pending")
    needs: dict[str, Amount] = amounts_in(dig(group, ("spec", "minResources"))) if is_pending else {}
    needs = needs or (effective_requests(case.waiting[0]) if case.waiting else {})
    short = [each for each in needs if each in caps and used.get(each, 0) + needs[each] > caps[each]]
    if not (is_pending or short):  # it waits for nodes, and not for the queue
        return None
    clauses = [f"PodGroup {quote(name_of(group))} waits in Volcano's queue {quote(name)}"]
    devices = devices_asked(case, cluster)
    shown = sorted(short, key=lambda each: each not in devices) or [each for each in devices if each in caps | used]
    for resource in shown[:1]:
        allows = f"allows {show_amount(resource, caps[resource])}" if resource in caps else "has no cap on"
        users = _users(cluster, case.namespace, name, resource)
        figure = f"the queue {allows} {resource}, with {show_amount(resource, used.get(resource, 0))} in use"
        clauses.append(figure + (f"; at their smallest, its jobs are {users}" if users else ""))
        if resource in needs:
            clauses.append(f"it needs {show_amount(resource, needs[resource])}")
    remedy = _WAIT
    if short:
        resource = shown[0]
        raise_it = f"have its capability raised to {show_amount(resource, used.get(resource, 0) + needs[resource])}"
        first = "ask for less" if needs[resource] > caps[resource] else "wait for a job in the queue to end, end one"
        remedy = f"{first}, or {raise_it}"
    elif said := as_text(condition_of(group, "Unschedulable").get("message")):
        clauses.append(f"Volcano says: {clip(said, _LONGEST_WORDS)}")
    return Reason("queue", "; ".join(clauses), remedy)


@once_per_scene
def _users(cluster: ClusterReader, namespace: str, queue: str, resource: str) -> str:
    """A PodGroup states only the least that it needs."""
    running = (
        as_holder(
            group,
            amounts_in(dig(group, ("spec", "minResources"))),
            read_time(group["metadata"].get("creationTimestamp")),
        )
        for group in everywhere(cluster, _GROUP, "PodGroup", namespace)
        if _queue_name(group) == queue and dig(group, ("status", "phase")) == "Running"
    )
    return who_holds(running, resource, cluster.now)

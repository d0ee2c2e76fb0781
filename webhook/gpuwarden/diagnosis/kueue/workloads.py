"""Reads Kueue's Workloads, the objects that stand for jobs in its queues, and finds those of a case."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from gpuwarden.cluster.facts.queues import KUEUE_GROUP, LOCAL_QUEUES
from gpuwarden.cluster.scheduling.kueue import ADMISSION_GATE, gates_of_kueue
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import (
    ClusterReader,
    by_name,
    everywhere,
    job_of,
    once_per_cluster,
    owned_by,
    widest_scope,
)
from gpuwarden.diagnosis.reason import LONGEST_WORDS
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import (
    condition_of,
    has_condition,
    name_of,
    namespace_of,
    read_time,
    show_age,
)
from gpuwarden.kube.quantity import Amount, amounts_in
from gpuwarden.kube.workload import Workload
from gpuwarden.regex import regex
from gpuwarden.wording import clip

# Kueue acts on a change within seconds. After this long, something is in its way.
_PATIENCE = timedelta(seconds=30)
_PREEMPTOR = regex(r"\(UID: ([\w-]+)")


class PlaceInKueue(Struct, frozen=True):
    """What Kueue holds back, and the queues that it waits in."""

    held: JsonMap  # the suspended job, or a gated pod
    queue: str
    workload: JsonMap  # Kueue's own object for it; empty if none was seen
    local_queue: JsonMap  # empty if it is missing or may not be read, as is the next
    cluster_queue: JsonMap
    cluster_queue_name: str  # as the LocalQueue gives it


class Obstacle(Struct, frozen=True):
    """What keeps a workload waiting in Kueue, and what to do about it."""

    problem: str
    remedy: str
    rule: str = ""  # set where it is our own policy that is in Kueue's way
    waiting_may_cure: bool = False


def place_in_kueue(case: Case, cluster: ClusterReader) -> PlaceInKueue | None:
    """Where it waits, if it is Kueue that holds it back."""
    gated = [pod for pod in case.unbound_pods if ADMISSION_GATE in gates_of_kueue(pod)]
    suspended = case.suspended_part
    if not (held := [suspended] if suspended else gated):
        return None
    owners = [*held, *filter(None, [case.top]), *([] if suspended else case.parts)]
    workload = min(unfinished_of(owners, case), key=lambda each: has_condition(each, "Admitted"), default={})
    # Where a namespace's default queue applies, Kueue's webhook has written this label.
    labelled = (Workload(each, (), case.kinds).queue_name for each in owners)
    queue = queue_name_of(workload) or next(filter(None, labelled), "")
    if suspended and not (queue or workload):
        return None
    local = (by_name(cluster, KUEUE_GROUP, "LocalQueue", case.namespace) or {}).get(queue, {})
    name = LOCAL_QUEUES.read(local).cluster_queue
    behind = cluster_queues(cluster).get(name, {}) if local else {}
    return PlaceInKueue(held[0], queue, workload, local, behind, name)


def unfinished_of(owners: Iterable[JsonMap], case: Case) -> list[JsonMap]:
    own = owned_by(case.cluster, KUEUE_GROUP, "Workload", case.namespace, owners)
    return [each for each in own if not has_condition(each, "Finished")]


def cluster_queues(cluster: ClusterReader) -> dict[str, JsonMap]:
    return by_name(cluster, KUEUE_GROUP, "ClusterQueue") or {}


def workloads_scope(cluster: ClusterReader, namespace: str) -> str:
    return widest_scope(cluster, KUEUE_GROUP, "Workload", namespace)


@once_per_cluster
def holders_by_queue(cluster: ClusterReader, namespace: str) -> dict[str, list[JsonMap]]:
    """The Workloads that hold quota, by ClusterQueue: in all namespaces or, failing that, in this one."""
    holders: dict[str, list[JsonMap]] = {}
    for each in everywhere(cluster, KUEUE_GROUP, "Workload", namespace):
        if (queue := admitted_by(each)) and not has_condition(each, "Finished"):
            holders.setdefault(queue, []).append(each)
    return holders


def since(workload: JsonMap, condition: str) -> datetime | None:
    return read_time(condition_of(workload, condition).get("lastTransitionTime"))


def has_long_had(workload: JsonMap, condition: str, now: datetime) -> bool:
    return has_condition(workload, condition) and now - (since(workload, condition) or now) > _PATIENCE


def ago(workload: JsonMap, condition: str, now: datetime) -> str:
    return f"{show_age(since(workload, condition) or now, now)} ago"


def message_of(obj: JsonMap, condition: str) -> str:
    return clip(as_text(condition_of(obj, condition).get("message")).rstrip("."), LONGEST_WORDS)


def verdict_on(workload: JsonMap) -> str:
    """Why Kueue gave it no quota. Empty if it has quota, or Kueue has not tried it since it joined the queue."""
    condition = condition_of(workload, "QuotaReserved")
    said = as_text(condition.get("message"))
    repeats_eviction = said == condition_of(workload, "Evicted").get("message")
    is_verdict = condition.get("status") == "False" and condition.get("reason") != "PendingEvaluation"
    return said if is_verdict and not repeats_eviction else ""


def queue_name_of(workload: JsonMap) -> str:
    return as_text(dig(workload, ("spec", "queueName")))


def admitted_by(workload: JsonMap) -> str:
    return as_text(dig(workload, ("status", "admission", "clusterQueue")))


def pod_sets_of(workload: JsonMap) -> list[JsonMap]:
    return [as_map(each) for each in as_list(dig(workload, ("spec", "podSets")))]


def charges(workload: JsonMap) -> Iterator[tuple[str, str, Amount]]:
    """The flavor, the resource and the amount of all that its pod sets are charged."""
    for each in map(as_map, as_list(dig(workload, ("status", "admission", "podSetAssignments")))):
        for resource, amount in amounts_in(each.get("resourceUsage")).items():
            yield as_text(dig(each, ("flavors", resource))), resource, amount


def eviction_of(workload: JsonMap, cluster: ClusterReader) -> str:
    """A clause on why Kueue last evicted it, with the job that took its place. Empty if it was not evicted."""
    if not has_condition(workload, "Evicted"):
        return ""
    said, when = message_of(workload, "Evicted"), ago(workload, "Evicted", cluster.now)
    uid = _PREEMPTOR.search(said)
    if uid and (preemptor := _by_uid(cluster, workloads_scope(cluster, namespace_of(workload))).get(uid[1])):
        return f"Kueue preempted it {when} for {job_of(preemptor)}"
    return f"Kueue evicted it {when}" + (f" ({said})" if said else "")


@once_per_cluster
def _by_uid(cluster: ClusterReader, namespace: str) -> dict[str, JsonMap]:
    return {each["metadata"]["uid"]: each for each in everywhere(cluster, KUEUE_GROUP, "Workload", namespace)}


def delete_command(workload: JsonMap) -> str:
    return f"`kubectl delete workloads.{KUEUE_GROUP} {name_of(workload)} -n {namespace_of(workload)}`"

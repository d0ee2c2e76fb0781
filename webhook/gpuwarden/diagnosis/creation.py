"""The controllers that are trying to create something, and what they were last told."""

import re
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import holders_by_controller, last_seen, once_per_scene
from gpuwarden.diagnosis.shortfall import failure_condition, is_built_in, is_over, pod_counts, suspended_at
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.identity import controller_of, name_of
from gpuwarden.kube.times import read_time, show_age
from gpuwarden.kube.workload import Workload
from gpuwarden.wording import quote

# These keep a condition for as long as they fail.
_WITH_CONDITION = ("Deployment", "ReplicaSet", "ReplicationController")
# Operators' reasons differ: FailedCreate, FailedCreatePod, FailedToCreateWorkerPod.
_FAILED_TO_CREATE = re.compile(r"Failed(To)?Create")
_STATEFUL_POD = re.compile(r"Pod (\S+) in StatefulSet")


class Attempt(Struct, frozen=True):
    """A controller that lacks pods, or the ReplicaSet or Job that would make them."""

    part: JsonMap
    missing: int
    creates: str = "pods"
    error: str = ""  # empty where no word of it can be read
    when: datetime | None = None

    @property
    def controller(self) -> str:
        return f"{self.part['kind']} {quote(name_of(self.part))}"

    def ago(self, now: datetime) -> str:
        return f" {show_age(self.when, now)} ago" if self.when else ""

    def failure(self, now: datetime) -> str:
        return f"{self.controller} could not create its {self.creates}{self.ago(now)}"

    @property
    def retry(self) -> str:
        """The remedy once the obstacle is gone. Any change to an object makes its controller look at it again."""
        return (
            "wait, as the controller will retry, at growing intervals; "
            f"to hurry it, change any annotation of {self.controller}"
        )


def attempts(case: Case, cluster: ClusterReader) -> Iterator[Attempt]:
    owners = {controller_of(part).get("uid") for part in case.parts}
    for part in case.parts:
        if is_over(part) or suspended_at(part):
            continue
        delegates = part["metadata"]["uid"] in owners
        if not is_built_in(part):
            attempt = None if delegates else _of_operator(part, case, cluster)
        elif part["kind"] in _WITH_CONDITION:
            attempt = _by_condition(part, cluster, delegates=delegates)
        elif part["kind"] == "CronJob":
            attempt = _of_cron_job(part, case, cluster)
        else:
            attempt = _by_events(part, case, cluster)
        if attempt:
            yield attempt


def _by_condition(part: JsonMap, cluster: ClusterReader, *, delegates: bool) -> Attempt | None:
    if not (condition := failure_condition(part)):
        return None
    said = as_text(condition.get("message"))
    if condition["type"] == "Progressing":
        return Attempt(part, 1, "ReplicaSet", said, read_time(condition.get("lastUpdateTime")))
    if delegates:  # a Deployment repeats its ReplicaSet's condition
        return None
    wanted, made = pod_counts(part)
    first = Attempt(part, max(wanted - made, 1), "pods", said, read_time(condition.get("lastTransitionTime")))
    # The condition keeps the first error, though the obstacle may be another by now.
    latest = _with_last_event(first, cluster)
    return latest if latest.when and first.when and latest.when >= first.when else first


def _of_cron_job(part: JsonMap, case: Case, cluster: ClusterReader) -> Attempt | None:
    """Only its events show that a run is overdue."""
    attempt = _with_last_event(Attempt(part, 1, "Job"), cluster)
    runs = [dig(part, ("status", field)) for field in ("lastScheduleTime", "lastSuccessfulTime")]
    runs += [job["metadata"].get("creationTimestamp") for job in case.parts if job["kind"] == "Job"]
    times = filter(None, map(read_time, runs))
    return attempt if attempt.when and all(time < attempt.when for time in times) else None


def _by_events(part: JsonMap, case: Case, cluster: ClusterReader) -> Attempt | None:
    wanted, made = pod_counts(part)
    # Older controllers write no status for a DaemonSet while they fail to create its pods.
    uncounted = part["kind"] == "DaemonSet" and not dig(part, ("status", "observedGeneration"))
    if made >= wanted and not uncounted:
        return None
    own = {each.name for each in holders_by_controller(cluster, case.namespace).get(part["metadata"]["uid"], ())}
    missing = (1 if uncounted else wanted) - max(made, len(own))  # a status lags behind the pods
    if missing <= 0:
        return None
    attempt = _with_last_event(Attempt(part, missing), cluster)
    named = _STATEFUL_POD.search(attempt.error)
    if (named and named[1] in own) or _made_a_pod_since(attempt, case):
        attempt = Attempt(part, missing)
    return attempt if attempt.error or not uncounted else None


def _of_operator(part: JsonMap, case: Case, cluster: ClusterReader) -> Attempt | None:
    kinds = cluster.policy.workloads
    workload = Workload(part, kinds.locations(part), kinds)
    made = len(case.pods) + case.untroubled.total()
    wanted = workload.pod_count
    if made >= (1 if wanted is None else wanted):
        return None
    attempt = _with_last_event(Attempt(part, (wanted or 1) - made), cluster)
    if attempt.error and not _made_a_pod_since(attempt, case):
        return attempt
    # A service may have scaled itself down, and a job that has some pods may not want the others yet.
    return Attempt(part, wanted) if wanted and not made and workload.runs_to_completion else None


def _made_a_pod_since(attempt: Attempt, case: Case) -> bool:
    uid = attempt.part["metadata"]["uid"]
    own = (pod["metadata"] for pod in case.pods if controller_of(pod).get("uid") == uid)
    times = filter(None, (read_time(metadata.get("creationTimestamp")) for metadata in own))
    return attempt.when is not None and any(time > attempt.when for time in times)


def _with_last_event(attempt: Attempt, cluster: ClusterReader) -> Attempt:
    metadata = attempt.part["metadata"]
    last = _last_errors(cluster, metadata["namespace"], built_in=is_built_in(attempt.part)).get(metadata["uid"])
    return replace(attempt, when=last[0], error=last[1]) if last else attempt


@once_per_scene
def _last_errors(cluster: ClusterReader, namespace: str, *, built_in: bool) -> dict[str, tuple[datetime, str]]:
    """By uid, so that an earlier object of the same name is not taken for this one."""
    events = cluster.failed_creations(namespace) if built_in else cluster.objects("", "Event", namespace)
    dated = sorted(
        # Times are in seconds. An event's name ends with the nanosecond at which it was first seen.
        (when, name_of(event), as_text(dig(event, ("involvedObject", "uid"))), as_text(event.get("message")))
        for event in events or ()
        if _FAILED_TO_CREATE.match(as_text(event.get("reason"))) and (when := last_seen(event))
    )
    return {uid: (when, error) for when, _, uid, error in dated}

"""The controllers that are trying to create something, what they were last told, and who it was that refused."""

import re
from collections.abc import Iterator
from datetime import datetime
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster, pods_by_controller
from gpuwarden.diagnosis.controllers import (
    creation_failure,
    has_made_since,
    has_no_counts,
    is_built_in,
    is_over,
    keeps_creation_failure,
    last_run,
    pod_counts,
    suspended_at,
)
from gpuwarden.diagnosis.described_pods import as_workload
from gpuwarden.diagnosis.events import last_seen
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.objects import controller_of, name_of, read_time, show_age
from gpuwarden.regex import regex
from gpuwarden.wording import quote

# Operators' reasons differ: FailedCreate, FailedCreatePod, FailedToCreateWorkerPod.
_FAILED_TO_CREATE = regex(r"Failed(To)?Create")
_OUR_WEBHOOKS = ".gpuwarden.io"
_STATEFUL_POD = regex(r"Pod (\S+) in StatefulSet")


class Refuser(Enum):
    """Who can refuse an object. Each value is the pattern of its error."""

    WEBHOOK = r'admission webhook "(?P<name>[^"]+)" denied the request:? ?'
    UNREACHABLE_WEBHOOK = r'failed calling webhook "(?P<name>[^"]+)": '
    ADMISSION_POLICY = r"ValidatingAdmissionPolicy '(?P<name>[^']+)'(?: with binding '[^']+')? denied request: "
    MUTATING_POLICY = r"""\bpolicy ['"](?P<name>[^'"]+)['"](?: with binding '[^']+')? denied request: """
    POD_SECURITY = r'violates PodSecurity "(?P<name>[^"]+)": '
    SERVICE_ACCOUNT = r'error looking up service account \S+ serviceaccount "(?P<name>[^"]+)" not found'
    PRIORITY_CLASS = r"no PriorityClass with name (?P<name>\S+) was found"
    RUNTIME_CLASS = r'RuntimeClass "(?P<name>[^"]+)" not found'
    FULL_QUOTA = r"exceeded quota: (?P<name>[^\s,]+), "
    DEMANDING_QUOTA = r"failed quota: (?P<name>[^\s:]+): "
    UNCOUNTED_QUOTA = r"status unknown for quota: (?P<name>[^\s,]+)"
    MISSING_QUOTA = r"(?=insufficient quota to )"
    LIMIT_RANGE = r"(?=(?:(?:maximum|minimum) \S+ usage|\S+ max limit to request ratio) per )"
    VALIDATION = r"is invalid: "


OF_QUOTAS = frozenset(
    (Refuser.FULL_QUOTA, Refuser.DEMANDING_QUOTA, Refuser.UNCOUNTED_QUOTA, Refuser.MISSING_QUOTA, Refuser.LIMIT_RANGE)
)


class Refusal(Struct, frozen=True):
    by: Refuser | None  # None for an admission plugin that we do not know
    name: str
    words: str

    @property
    def is_ours(self) -> bool:
        return self.by is Refuser.WEBHOOK and self.name.endswith(_OUR_WEBHOOKS)


class Attempt(Struct, frozen=True):
    """A controller's attempt to create what it lacks: pods, a ReplicaSet or a Job."""

    part: JsonMap
    missing: int
    creates: str = "pods"
    error: str = ""  # the API server's error; empty if no Event or condition gives it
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
        if is_over(part, case.kinds) or suspended_at(part, case.kinds):
            continue
        delegates = part["metadata"]["uid"] in owners
        if case.kinds.row_of(part).periodic:
            attempt = _of_cron_job(part, case, cluster)
        elif not is_built_in(part):
            attempt = None if delegates else _of_operator(part, case, cluster)
        elif keeps_creation_failure(part):
            attempt = _by_condition(part, cluster, delegates=delegates)
        else:
            attempt = _by_events(part, case, cluster)
        if attempt:
            yield attempt


def read_refusal(error: str) -> Refusal | None:
    """Who refused, by the API server's error. None for an error that is no refusal, such as a timeout."""
    found = [(match, refuser) for refuser in Refuser if (match := re.search(rf"(?<![^\s\[]){refuser.value}", error))]
    if not found:
        _, forbidden, words = error.partition("is forbidden: ")
        return Refusal(None, "", words) if forbidden else None
    # The first counts, since a webhook's own words may quote any of the others.
    match, refuser = min(found, key=lambda each: each[0].start())
    return Refusal(refuser, match.groupdict().get("name", ""), error[match.end() :].strip())


def last_refused_by_us(uid: str, namespace: str, cluster: ClusterReader) -> datetime | None:
    """When a built-in controller last failed to create its pods, if that was because gpuwarden refused them."""
    when, error = _last_errors(cluster, namespace, built_in=True).get(uid, (None, ""))
    refusal = read_refusal(error)
    return when if refusal and refusal.is_ours else None


def _by_condition(part: JsonMap, cluster: ClusterReader, *, delegates: bool) -> Attempt | None:
    if not (condition := creation_failure(part)):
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
    """A CronJob's failure to create a Job, unless it has run since. Only its events show that a run is overdue."""
    attempt = _with_last_event(Attempt(part, 1, "Job"), cluster)
    ran = last_run(part, case.parts)
    return attempt if attempt.when and (ran is None or ran < attempt.when) else None


def _by_events(part: JsonMap, case: Case, cluster: ClusterReader) -> Attempt | None:
    wanted, made = pod_counts(part)
    uncounted = has_no_counts(part)
    if made >= wanted and not uncounted:
        return None
    own = {each.name for each in pods_by_controller(cluster, case.namespace).get(part["metadata"]["uid"], ())}
    missing = (1 if uncounted else wanted) - max(made, len(own))  # a status lags behind the pods
    if missing <= 0:
        return None
    attempt = _with_last_event(Attempt(part, missing), cluster)
    named = _STATEFUL_POD.search(attempt.error)
    if (named and named[1] in own) or has_made_since(part, case.pods, attempt.when):
        attempt = Attempt(part, missing)
    return attempt if attempt.error or not uncounted else None


def _of_operator(part: JsonMap, case: Case, cluster: ClusterReader) -> Attempt | None:
    workload = as_workload(part, case.cluster.policy)
    made = len(case.pods) + case.untroubled.total()
    wanted = workload.pod_count
    if made >= (1 if wanted is None else wanted):
        return None
    attempt = _with_last_event(Attempt(part, (wanted or 1) - made), cluster)
    if attempt.error and not has_made_since(part, case.pods, attempt.when):
        return attempt
    # A service may have scaled itself down, and a job that has some pods may not want the others yet.
    return Attempt(part, wanted) if wanted and not made and workload.runs_to_completion else None


def _with_last_event(attempt: Attempt, cluster: ClusterReader) -> Attempt:
    metadata = attempt.part["metadata"]
    last = _last_errors(cluster, metadata["namespace"], built_in=is_built_in(attempt.part)).get(metadata["uid"])
    return replace(attempt, when=last[0], error=last[1]) if last else attempt


@once_per_cluster
def _last_errors(cluster: ClusterReader, namespace: str, *, built_in: bool) -> dict[str, tuple[datetime, str]]:
    """Each object's latest failure to create. It is by uid, so that an earlier one of the same name does not count."""
    events = cluster.failed_creations(namespace) if built_in else cluster.objects("", "Event", namespace)
    dated = sorted(
        # Times are in seconds. An event's name ends with the nanosecond at which it was first seen.
        (when, name_of(event), as_text(dig(event, ("involvedObject", "uid"))), as_text(event.get("message")))
        for event in events or ()
        if _FAILED_TO_CREATE.match(as_text(event.get("reason"))) and (when := last_seen(event))
    )
    return {uid: (when, error) for when, _, uid, error in dated}

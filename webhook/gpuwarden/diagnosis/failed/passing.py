"""Tells the failures that may pass by themselves, and that `why --wait` therefore waits through."""

from datetime import timedelta

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.events import events_of_uid, first_seen
from gpuwarden.diagnosis.failed.order import FailureGroup
from gpuwarden.diagnosis.owners import Owners
from gpuwarden.diagnosis.pod_status import PodFailure, containers_with_status, has_failed
from gpuwarden.json_values import dig
from gpuwarden.kube.objects import controller_of, read_time
from gpuwarden.rules.violation import Failure

_TIME_TO_SET_UP_NODE = timedelta(minutes=10)
# A pod that was stopped for one of these may have brought it on itself, and so may its replacement.
_MAY_BE_OWN_DOING = ("Evicted", "DeadlineExceeded", "Failed")


def may_pass(group: FailureGroup, owners: Owners, case: Case) -> bool:
    """Whether there will be another try, and it may go better."""
    first = group.failures[0]
    if has_failed(first.pod) and (case.is_one_pod or not controller_of(first.pod) or owners.failed_owner(first.pod)):
        return False
    if first.failure is Failure.STOPPED:
        return first.reason not in _MAY_BE_OWN_DOING
    if group.evidence.cause == "peer-unreachable" and _had_late_peer(first, case):
        return True
    return all(map(_is_ready_again, group.failures))


def is_new_obstacle(reason: str, case: Case) -> bool:
    """Whether the starting pods' Events of this reason began so lately that a new node may still be being set up."""
    events = (each for uid in case.starting for each in events_of_uid(case.cluster, case.namespace, uid))
    began = min(filter(None, (first_seen(each) for each in events if each.get("reason") == reason)), default=None)
    return began is not None and case.cluster.now - began < _TIME_TO_SET_UP_NODE


def _had_late_peer(failure: PodFailure, case: Case) -> bool:
    """Whether a pod of the job has yet to start, or first started after this run had ended."""
    if case.unbound_pods or case.starting:
        return True
    ended = read_time(failure.run.get("finishedAt"))
    first_runs = (
        each for pod in case.running for _, each in containers_with_status(pod) if not each.get("restartCount")
    )
    starts = (read_time(dig(each, ("state", "running", "startedAt"))) for each in first_runs)
    return any(ended and started and started > ended for started in starts)


def _is_ready_again(failure: PodFailure) -> bool:
    """Whether it is between crashes. It will either crash once more, or outlive the run that failed."""
    return bool(dict(containers_with_status(failure.pod)).get(failure.container_path, {}).get("ready"))

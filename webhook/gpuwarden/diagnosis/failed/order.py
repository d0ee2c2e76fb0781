"""Sorts the failures of a case into groups with one cause each, and finds the pod that failed first.

It reads few logs: pods whose statuses are alike are taken to be alike, once the first and the last of them agree.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct, field

from gpuwarden.diagnosis.case import MOST_LOGS_BY_NAME, Case
from gpuwarden.diagnosis.failed.evidence import OWN_EXIT, Evidence
from gpuwarden.diagnosis.failed.examining import examine
from gpuwarden.diagnosis.pod_status import PodFailure, last_change
from gpuwarden.kube.objects import is_daemon_set, name_of, read_time
from gpuwarden.rules.violation import Failure

MOST_LOGS_IN_SWEEP = 3
_MOST_MESSAGES = 64  # pods of one case whose termination messages are read
_OF_REPLICAS = ("Deployment", "ReplicaSet", "ReplicationController")


class FailureGroup(Struct):
    """Failures with one cause. The first speaks for all."""

    evidence: Evidence
    failures: list[PodFailure]
    followers: list[PodFailure] = field(default_factory=list)  # those that failed only because these did
    lead: int | None = None  # the seconds by which it failed before any other pod of its job


def grouped(failures: Iterable[PodFailure], case: Case, *, read_logs: bool = True) -> list[FailureGroup]:
    """The groups, with the likeliest root of the trouble first."""
    ordered, together = _in_order(failures)
    alike: dict[object, list[PodFailure]] = {}
    for each in ordered:
        alike.setdefault(_likeness(each), []).append(each)
    most_logs = (MOST_LOGS_BY_NAME if case.named else MOST_LOGS_IN_SWEEP) if read_logs else 0
    evidence = _examined(ordered, list(alike.values()), case, most_logs)
    position = {id(each): at for at, each in enumerate(ordered)}
    groups = [group for each in alike.values() for group in _by_cause(each, evidence)]
    groups.sort(key=lambda group: position[id(group.failures[0])])
    if not groups or _are_replicas(case):
        return groups
    groups = _with_followers(groups, together)
    groups[0].lead = _lead(groups[0].failures[0], together)
    return groups


def _in_order(failures: Iterable[PodFailure]) -> tuple[list[PodFailure], list[PodFailure]]:
    """All the failures, and those of them that ran at the same time as the last to end.

    Those come first, in the order in which they ended. The rest, such as a Job's earlier tries, follow newest first.
    """
    newest_first = sorted(failures, key=lambda each: last_change(each.pod), reverse=True)
    timed = [(ended, name_of(each.pod), each) for each in newest_first if (ended := _ended(each))]
    timed.sort(key=lambda entry: entry[:2])
    began = read_time(timed[-1][2].run.get("startedAt")) if timed else None
    together = [each for ended, _, each in timed if began and ended >= began]
    taken = set(map(id, together))
    return together + [each for each in newest_first if id(each) not in taken], together


def _ended(failure: PodFailure) -> datetime | None:
    return read_time(failure.run.get("finishedAt"))


def _likeness(failure: PodFailure) -> object:
    """A key for failures that are alike. The kubelet's word for a container is left out: it changes on a retry."""
    reason = "" if failure.container_path else failure.reason
    return failure.failure, reason, failure.exit_code, failure.container.get("name"), failure.container.get("image")


def _examined(
    ordered: Sequence[PodFailure], alike: Sequence[Sequence[PodFailure]], case: Case, most_logs: int
) -> dict[int, Evidence]:
    """Examines the first and last failure of each like group.

    If all only lost a peer, it goes on until one shows its own cause. The evidence is by the failure's `id`.
    """
    found: dict[int, Evidence] = {}
    logs_left = most_logs

    def look_at(failure: PodFailure) -> Evidence:
        nonlocal logs_left
        if id(failure) not in found:
            found[id(failure)] = examine(failure, case, read_log=logs_left > 0)
            logs_left -= failure.failure in OWN_EXIT
        return found[id(failure)]

    exits = [each for each in alike if each[0].failure in OWN_EXIT]
    for failure in (*(each[0] for each in alike), *(each[-1] for each in exits)):
        look_at(failure)
    if any(map(_may_have_followed, found.values())) and not any(map(_is_root, found.values())):
        for failure in ordered[:_MOST_MESSAGES]:
            if _is_root(look_at(failure)):
                break
    return found


def _is_root(evidence: Evidence) -> bool:
    return (evidence.shows_error or evidence.cause != "other") and not _may_have_followed(evidence)


def _may_have_followed(evidence: Evidence) -> bool:
    return evidence.only_followed or bool(evidence.signature and evidence.signature.may_follow_peer)


def _by_cause(alike: Sequence[PodFailure], evidence: dict[int, Evidence]) -> list[FailureGroup]:
    """Splits like failures by their evidence. Those with none join the followers, or else the first group."""
    groups: dict[object, FailureGroup] = {}
    unknown = []
    for each in alike:
        found = evidence.get(id(each))
        if found and (found.line or found.log_was_read or found.cause != "other"):
            key = found.cause, found.signature and found.signature.id, found.shows_error
            groups.setdefault(key, FailureGroup(found, [])).failures.append(each)
        else:
            unknown.append(each)
    if not groups:
        return [FailureGroup(evidence[id(alike[0])], unknown)]
    min(groups.values(), key=lambda group: not _may_have_followed(group.evidence)).failures += unknown
    return list(groups.values())


def _are_replicas(case: Case) -> bool:
    """Whether its pods do not work together, so that none fails for another's sake."""
    return bool(case.top and (case.top["kind"] in _OF_REPLICAS or is_daemon_set(case.top["kind"])))


def _with_followers(groups: list[FailureGroup], together: Sequence[PodFailure]) -> list[FailureGroup]:
    """Files the pods that only followed under the first group that has a cause of its own."""
    later = set(map(id, together[1:]))
    has_root = any(_is_root(each.evidence) or each.failures[0].failure not in OWN_EXIT for each in groups)

    def only_followed(group: FailureGroup) -> bool:
        first, evidence = group.failures[0], group.evidence
        was_stopped = first.failure is Failure.KILLED and evidence.log_was_read and not _is_root(evidence)
        missed_a_peer = has_root and _may_have_followed(evidence)
        return evidence.only_followed or missed_a_peer or (was_stopped and id(first) in later)

    roots = [each for each in groups if not only_followed(each)]
    if not roots:
        return groups
    roots[0].followers = [failure for each in groups if only_followed(each) for failure in each.failures]
    return roots


def _lead(first: PodFailure, together: Sequence[PodFailure]) -> int | None:
    others = [each for each in together if each.pod is not first.pod]
    if not others or first is not together[0]:
        return None
    own, next_one = _ended(first), _ended(others[0])
    return int((next_one - own).total_seconds()) if own and next_one else None

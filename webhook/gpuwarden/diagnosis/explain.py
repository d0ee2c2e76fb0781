"""Gathers the reasons of one case, and puts first the one to act on."""

from collections import Counter
from collections.abc import Iterator

from gpuwarden.diagnosis import (
    devices,
    failed,
    gated,
    never_fits,
    queue,
    quota,
    refused,
    rollout,
    room,
    starting,
    volume,
)
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.reason import CAUSES, Explanation, Reason
from gpuwarden.diagnosis.shortfall import has_ended, is_built_in
from gpuwarden.json_values import as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.times import read_time
from gpuwarden.wording import counted, quote

_SOURCES = (refused, never_fits, rollout, quota, queue, gated, volume, failed, starting)
_MOST_OF_A_CAUSE = 3


def explain(case: Case) -> Explanation:
    found = [reason for source in _SOURCES for reason in source.reasons(case, case.cluster)]
    # While a volume is in the way, no room that others make would get the pod bound. And in a stalled
    # rollout it is the workload's own pods that hold the room.
    if all(reason.cause not in ("volume", "rollout") for reason in found):
        found += [*room.reasons(case, case.cluster), *devices.reasons(case, case.cluster)]
    reasons = _in_order(found)
    # A controller with some pods may be making the rest in turn, as a StatefulSet does.
    has_none = any(map(is_built_in, case.unfilled)) and not (case.pods or case.untroubled)
    stuck = bool(reasons or case.unbound_pods or has_none)
    created = (read_time(each["metadata"].get("creationTimestamp")) for each in case.unbound_pods or case.unfilled[-1:])
    return Explanation(
        case.subject,
        stuck,
        _state(case),
        reasons,
        [] if reasons else list(dict.fromkeys(_reported(case)))[:_MOST_OF_A_CAUSE],
        len(case.unbound_pods),
        min(filter(None, created), default=None) if stuck else None,
    )


def _in_order(reasons: list[Reason]) -> list[Reason]:
    distinct = list(dict.fromkeys(reasons))
    by_cause = ([each for each in distinct if each.cause == cause] for cause in CAUSES)
    return [reason for alike in by_cause for reason in alike[:_MOST_OF_A_CAUSE]]


def _state(case: Case) -> str:
    failing = len(case.pods) - len(case.unbound_pods)
    states = Counter({"not scheduled": len(case.unbound_pods), "failing": failing}) + case.untroubled
    if case.subject.kind == "Pod" and states:
        return next(iter(states))
    if states:
        return ", ".join(f"{counted(number, 'pod')} {state}" for state, number in states.items())
    return "ended" if case.parts and has_ended(case.parts[0]) else "no pods"


def _reported(case: Case) -> Iterator[str]:
    for pod in case.waiting:
        if node := as_text(dig(pod.object, ("status", "nominatedNodeName"))):
            yield f"the scheduler is making room on node {quote(node)}"
        if message := as_text(condition_of(pod.object, "PodScheduled").get("message")):
            yield f"the scheduler says: {message}"
        else:
            yield f"its scheduler, {quote(pod.spec.get('schedulerName'))}, has said nothing of it"

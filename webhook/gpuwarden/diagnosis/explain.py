"""Gathers the reasons of one case, and puts first the one to act on."""

from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module

from gpuwarden.diagnosis import foreseen, node, not_ready
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.controllers import has_finished, is_built_in
from gpuwarden.diagnosis.fewer_gpus import heeding_launchers
from gpuwarden.diagnosis.pod_status import STARTING, has_failed, nominated_node, unready_state
from gpuwarden.diagnosis.reason import CAUSES, Explanation, Reason
from gpuwarden.diagnosis.scale_up import autoscaler_refusal
from gpuwarden.json_values import as_text
from gpuwarden.kube.objects import condition_of, read_time
from gpuwarden.wording import counted, quote

_MOST_OF_A_CAUSE = 3
_FINDERS: dict[str, Callable[[Case, ClusterReader], Iterator[Reason]]] = {
    name: import_module(f"{__package__}.{name}").reasons for row in CAUSES.values() for name in row.found_by
}


def explain(case: Case) -> Explanation:
    reasons = _reasons(case)
    # A controller with some pods may be making the rest in turn, as a StatefulSet does.
    has_none = any(map(is_built_in, case.unfilled)) and not (case.pods or case.untroubled)
    stuck = bool(reasons or case.unbound_pods or has_none)
    created = (read_time(each["metadata"].get("creationTimestamp")) for each in case.unbound_pods or case.unfilled[-1:])
    return Explanation(
        case.subject,
        stuck,
        _state(case, reasons, stuck=stuck),
        reasons,
        [] if reasons else list(dict.fromkeys(_reported(case)))[:_MOST_OF_A_CAUSE],
        min(filter(None, created), default=None) if stuck else None,
        case.untroubled["running"],
        _cautions(case, reasons) if case.named else [],
    )


def _cautions(case: Case, reasons: list[Reason]) -> list[Reason]:
    """What may be wrong, except under a cause that already has a reason."""
    certain = {each.cause for each in reasons}
    found = (each for each in (*node.cautions(case), *not_ready.cautions(case)) if each.cause not in certain)
    return list(dict.fromkeys((*found, *(() if reasons else foreseen.cautions(case)))))[:_MOST_OF_A_CAUSE]


def _reasons(case: Case) -> list[Reason]:
    """Goes down the table. A module that finds several kinds of reason runs once."""
    found: dict[str, list[Reason]] = {}
    reasons: list[Reason] = []
    for cause, row in CAUSES.items():
        if any(each.cause in row.hidden_by for each in reasons):
            continue
        for name in row.found_by:
            if name not in found:
                found[name] = _run(name, case)
        distinct = dict.fromkeys(each for name in row.found_by for each in found[name] if each.cause == cause)
        reasons += list(distinct)[:_MOST_OF_A_CAUSE]
    return [heeding_launchers(each, case) for each in reasons]


def _run(module: str, case: Case) -> list[Reason]:
    found = list(_FINDERS[module](case, case.cluster))
    for each in found:
        if module not in CAUSES[each.cause].found_by:
            raise ValueError(f"the row of the reason {each.cause!r} does not name the module {module!r}")
    return found


def _state(case: Case, reasons: list[Reason], *, stuck: bool) -> str:
    if stuck:
        failing = len(case.pods) - len(case.unbound_pods)
        states = Counter({"not scheduled": len(case.unbound_pods), "failing": failing})
    else:  # no reason holds, so these pods' failures are in the past
        states = Counter("failed earlier" if has_failed(pod) else unready_state(pod) for pod in case.pods)
    starting = set(case.starting)
    held_up = {
        uid: "stuck in an init container" if each.cause == "not-ready" else "unable to start"
        for each in reasons
        for uid in starting.intersection(each.holds_up)
    }
    states += Counter(held_up.values()) + (case.untroubled - Counter({STARTING: len(held_up)}))
    if case.is_one_pod and states:
        return next(iter(states))
    if states:
        return ", ".join(f"{counted(number, 'pod')} {state}" for state, number in states.items())
    return "ended" if case.parts and has_finished(case.parts[0]) else "no pods"


def _reported(case: Case) -> Iterator[str]:
    """What the scheduler and the autoscaler themselves say of the waiting pods."""
    for pod in case.waiting:
        if nominated := nominated_node(pod.object):
            yield f"the scheduler is making room on node {quote(nominated)}"
        if message := as_text(condition_of(pod.object, "PodScheduled").get("message")):
            yield f"the scheduler says: {message}"
        else:
            yield f"its scheduler, {quote(pod.spec.get('schedulerName'))}, has said nothing of it"
        if refusal := autoscaler_refusal(pod, case):
            yield f"the autoscaler says: {refusal}"

"""The reason `operator`: a custom resource has failed or has no pods, and its own status or Events say why."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec import Struct

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.controllers import (
    current_runs,
    final_failure,
    has_finished,
    has_made_since,
    is_built_in,
    is_over,
    suspended_at,
)
from gpuwarden.diagnosis.described_pods import as_workload
from gpuwarden.diagnosis.events import last_seen
from gpuwarden.diagnosis.reason import LONGEST_WORDS, Reason
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import WorkloadKind
from gpuwarden.kube.objects import condition_of, controller_of, name_of, read_time
from gpuwarden.kube.path_patterns import expand
from gpuwarden.regex import regex
from gpuwarden.wording import clip, quote
from gpuwarden.workload.crashes.reading import find_failure
from gpuwarden.workload.crashes.redaction import quotation, redact

# In the reason of a condition or an Event. Operators also warn of what is harmless, such as a field that they override.
_NAMES_A_FAULT = regex(r"Fail|Error|Invalid|Reject|Timeout|NotSupported|Unsupported")
_CONFLICT = "the object has been modified"  # an operator tries again at once
_AT_REST = ("Suspended", "Suspending", "Stopped")
_TIME_TO_RETRY = timedelta(minutes=1)
_TIME_TO_MAKE_PODS = timedelta(minutes=5)
_USUAL_MESSAGES = ("status.message", "status.reason")


class _Complaint(Struct, frozen=True):
    problem: str  # follows the object's name
    words: str  # the operator's own, not yet redacted


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    """Gives the complaint of the topmost part that has one, since an owner often repeats what its parts say."""
    passed_over: set[str] = set()
    parts = case.parts
    if parts and case.kinds.row_of(parts[0]).periodic:
        parts = [parts[0], *current_runs(parts[0], parts[1:])]
    for part in parts:
        row = case.kinds.row_of(part)
        if controller_of(part).get("uid") in passed_over or _needs_nothing(part, case):
            passed_over.add(part["metadata"]["uid"])
        elif not is_built_in(part) and (complaint := _of_failure(part, row, case) or _of_no_pods(part, case)):
            yield _reason(part, complaint, cluster)
            return


def _needs_nothing(part: JsonMap, case: Case) -> bool:
    """Whether it is ready, or is meant to have no pods. So is a job that has failed, unless it was named."""
    state = _failed_state(part, case.kinds.row_of(part))
    if final_failure(part) or (state and has_finished(part)):
        return not case.named or "deletionTimestamp" in part["metadata"]
    if is_over(part, case.kinds) or suspended_at(part, case.kinds):
        return True
    holding = [as_text(each.get("type")) for each in _conditions(part) if each.get("status") == "True"]
    if any(each.endswith(_AT_REST) for each in holding) or condition_of(part, "Ready").get("reason") in _AT_REST:
        return True
    if "Ready" in holding:  # a server that has scaled itself to zero is ready too
        return not state
    pod_sets = as_workload(part, case.cluster.policy).pod_sets
    return bool(pod_sets) and all(each.count == 0 for each in pod_sets)


def _conditions(part: JsonMap) -> list[JsonMap]:
    """Its conditions, but for those that were written before its spec last changed."""
    conditions = map(as_map, as_list(dig(part, ("status", "conditions"))))
    generation = part["metadata"].get("generation")
    return [each for each in conditions if not generation or each.get("observedGeneration") in (None, 0, generation)]


def _failed_state(part: JsonMap, row: WorkloadKind) -> str:
    states = (each for pattern, failed in row.failed_states.items() for each in _at(part, pattern) if each in failed)
    return next(states, "")


def _at(part: JsonMap, pattern: str) -> Iterator[str]:
    return (as_text(dig(part, path)) for path in expand(part, [pattern], of_type=str))


def _of_failure(part: JsonMap, row: WorkloadKind, case: Case) -> _Complaint | None:
    """What shows that it has failed, whether or not it has pods."""
    if state := _failed_state(part, row):
        said = (each for pattern in row.state_messages or _USUAL_MESSAGES for each in _at(part, pattern))
        words = next(filter(None, said), "") or as_text(_last_warning(part, case).get("message"))
        return _Complaint(f"is in the state {quote(state)}", words)
    if failure := final_failure(part):
        return _of_condition("has failed", failure)
    for each in _conditions(part):
        if each.get("status") == "True" and each.get("type") in row.failed_conditions:
            return _of_condition(f"has the condition {each['type']}", each)
        # A pod that waits or crashes says more than its owner's summary.
        if (each.get("type"), each.get("status")) == ("Ready", "False") and _is_fault(each) and not case.pods:
            return _of_condition("is not ready", each)
    return None


def _of_no_pods(part: JsonMap, case: Case) -> _Complaint | None:
    created = read_time(part["metadata"].get("creationTimestamp")) or case.cluster.now
    age = case.cluster.now - created
    if case.pods or case.untroubled or age < _TIME_TO_RETRY:
        return None
    if (event := _last_warning(part, case)) and not has_made_since(part, case.parts, last_seen(event)):
        return _of_condition("has no pods, and its operator warns", event)
    unmet = [
        each
        for each in _conditions(part)
        if as_text(each.get("type")).endswith(("Ready", "Available")) and each.get("status") == "False"
        if each.get("message") and each.get("severity") != "Info"
        if case.cluster.now - (read_time(each.get("lastTransitionTime")) or created) >= _TIME_TO_MAKE_PODS
    ]
    worst = max(unmet, key=_is_fault, default=None)
    return _of_condition(f"has no pods, and its condition {quote(worst['type'])} is false", worst) if worst else None


def _last_warning(part: JsonMap, case: Case) -> JsonMap:
    return next(
        (each for each in reversed(case.events_of(part)) if each.get("type") == "Warning" and _is_fault(each)), {}
    )


def _is_fault(said: JsonMap) -> bool:
    return bool(_NAMES_A_FAULT.search(as_text(said.get("reason")))) and _CONFLICT not in as_text(said.get("message"))


def _of_condition(problem: str, said: JsonMap) -> _Complaint:
    reason = clip(redact(as_text(said.get("reason"))))
    return _Complaint(f"{problem} ({reason})" if reason else problem, as_text(said.get("message")))


def _reason(part: JsonMap, complaint: _Complaint, cluster: ClusterReader) -> Reason:
    message = f"{part['kind']} {quote(name_of(part))} {complaint.problem}"
    anew = f"; then create the {part['kind']} again" if has_finished(part) else ""
    failure = find_failure(complaint.words, cluster.whole_policy.signatures)  # a RayJob's message ends with its log
    if failure and (signature := failure.signature):
        remedy = signature.remedy + anew
        return Reason(
            "operator",
            f"{message}: {signature.says}",
            remedy,
            evidence=failure.line,
            failure=failure.cause,
            link=signature.link,
        )
    words = failure.line if failure and len(complaint.words) > LONGEST_WORDS else quotation(complaint.words)
    if words:
        remedy = f"mend what the operator names, or show it to the platform team if it is not in your spec{anew}"
    else:
        remedy = f"its status and events give no cause, so have the platform team read the operator's log{anew}"
    return Reason("operator", message, remedy, evidence=words)

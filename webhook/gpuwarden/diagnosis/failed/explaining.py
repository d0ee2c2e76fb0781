"""Puts the failures of a case into words: the cause, the evidence and the remedy of each."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuwarden.diagnosis.ailing_nodes import rejection_by_node
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.controllers import final_failure, is_built_in
from gpuwarden.diagnosis.failed.blame import blame, confirmed, suspected
from gpuwarden.diagnosis.failed.evidence import OWN_EXIT, Evidence
from gpuwarden.diagnosis.failed.examining import error_of_running_pod, of_words
from gpuwarden.diagnosis.failed.order import FailureGroup, grouped
from gpuwarden.diagnosis.failed.passing import is_new_obstacle, may_pass
from gpuwarden.diagnosis.failed.remedies import fitted, is_built_in_signature
from gpuwarden.diagnosis.owners import Owners
from gpuwarden.diagnosis.pod_status import PodFailure, failures_of, has_failed
from gpuwarden.diagnosis.pod_words import MEND_THE_ERROR, logs_command, pod_and_others
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.objects import controller_of, name_of, namespace_of
from gpuwarden.rules.violation import Failure
from gpuwarden.wording import clip, counted, listing, quote
from gpuwarden.workload.crashes.redaction import quotation

# By the reason of a starting pod's latest Event.
_AFTER_EVENT = {
    "FailedCreatePodSandBox": "check the pod's runtimeClassName; else tell the platform team of that node",
    "FailedPrepareDynamicResources": "have the platform team look at the DRA driver on that node",
}
# By the start of the kubelet's reason.
_AFTER_REJECTION = {
    "UnexpectedAdmissionError": "have the platform team check the node's devices and its device plugin",
    "OutOf": "leave the choice of node to one scheduler, without nodeName, or make room on that node",
    "TopologyAffinityError": "ask for no more GPUs and CPUs than one NUMA node has free, or select other nodes",
    "NodeAffinity": "make the pod's selector agree with the node's labels",
}
# What an exit code tells, where nothing else does.
_EXIT_CODES = {
    0: "its program ends without an error, and its pod restarts it for ever; run such work as a Job",
    126: "a shell exits with 126 when it may not run the command",
    127: "a shell exits with 127 when it cannot find the command",
    132: "132 is SIGILL: the program was probably built for a newer CPU",
    134: "134 is SIGABRT: the program aborted itself",
    135: "135 is SIGBUS, which a full /dev/shm can cause",
    137: "137 is SIGKILL: something killed it, perhaps for want of memory",
    139: "139 is SIGSEGV: a crash in native code",
    143: "143 is SIGTERM: something told it to stop",
}


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if case.pods or (case.named and any(map(final_failure, case.parts))):
        yield from _of_failures(case, cluster)
    for word, remedy in _AFTER_EVENT.items():
        if obstacle := case.cannot_start(word):
            known = of_words(obstacle.message, case)
            evidence = replace(known, line="", says="", waiting_may_cure=is_new_obstacle(word, case))
            reason = _reason(evidence, obstacle.message, known.remedy or remedy, [known.says] if known.says else [])
            yield replace(reason, holds_up=obstacle.pods)


def _of_failures(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    owners = Owners(case)
    failures = [each for pod in filter(owners.still_counts, case.pods) for each in failures_of(pod, cluster.now)]
    if failures and not (failures := [each for each in failures if not rejection_by_node(each, cluster)]):
        return  # the reason `node` tells of these
    if not failures:
        jobs = filter(is_built_in, owners.current.values())  # `operator` speaks for a custom resource
        if case.named and (failed := next(filter(final_failure, jobs), None)):
            yield from _without_pods(failed, case)
        return
    if not case.named and all(_is_history(each, owners, case) for each in failures):
        # A sweep tells of these only what a rule explains, so without a suspect no log is worth reading.
        unread = grouped(failures, case, read_logs=False)
        if not any(any(blame(group.failures[0], group.evidence, case)) for group in unread):
            return
    for group in grouped(failures, case):
        yield from _of_group(group, owners, case)


def _is_history(failure: PodFailure, owners: Owners, case: Case) -> bool:
    """Whether the pod ended by its own doing, and nothing will try it again."""
    pod = failure.pod
    is_over = has_failed(pod) and (owners.failed_owner(pod) or not case.parts or not controller_of(pod))
    return bool(is_over) and (failure.failure in OWN_EXIT or failure.reason == "DeadlineExceeded")


def _of_group(group: FailureGroup, owners: Owners, case: Case) -> Iterator[Reason]:
    first = group.failures[0]
    evidence = fitted(group.evidence, first, case.cluster)
    if may_pass(group, owners, case):
        evidence = replace(evidence, waiting_may_cure=True)
    blamed, others = blame(first, evidence, case)
    if not blamed and not case.named and _is_history(first, owners, case):
        return
    owner = owners.failed_owner(first.pod)
    details = [*_about_peers(group, case), *evidence.details]
    is_unknown = not (evidence.says or evidence.shows_error)
    if is_unknown and not blamed and first.failure in OWN_EXIT and first.exit_code in _EXIT_CODES:
        details.append(_EXIT_CODES[first.exit_code])
    details += (f"apart from this, [{each.rule}] {each.problem}" for each in others[:1])
    details += [_failure_in_words(owner)] if owner else []
    reason = _reason(evidence, _facts(group.failures), evidence.remedy or _plain_remedy(first, evidence), details)
    anew = f"; then create the {owner['kind']} again" if owner else ""
    confirm = f" (check first with {_logs_command(first)})" if is_unknown and first.failure in OWN_EXIT else ""
    for finding in blamed:
        found = _blaming(reason, finding, evidence, case)
        cause = "probe" if is_unknown and finding.location[-1:] == ("livenessProbe",) else found.failure
        yield replace(found, remedy=found.remedy + confirm + anew, failure=cause)
    if not blamed:
        yield replace(reason, remedy=reason.remedy + anew)


def _reason(evidence: Evidence, facts: str, remedy: str, details: Sequence[str]) -> Reason:
    return Reason(
        "failed",
        evidence.says or facts,
        remedy,
        evidence=evidence.line,
        failure=evidence.cause,
        link=evidence.signature.link if evidence.signature else "",
        details=(facts, *details) if evidence.says else tuple(details),
        waiting_may_cure=evidence.waiting_may_cure,
    )


def _blaming(reason: Reason, finding: Finding, evidence: Evidence, case: Case) -> Reason:
    """The reason with a finding as its likely cause, and that rule's remedy unless a policy's signature matched."""
    is_of_policy = evidence.signature and not is_built_in_signature(evidence.signature, case.cluster)
    details = (*reason.details, f"a likely cause: {finding.problem}")
    return replace(reason, remedy=reason.remedy if is_of_policy else finding.remedy, rule=finding.rule, details=details)


def _about_peers(group: FailureGroup, case: Case) -> Iterator[str]:
    """Which pod of a job failed first, and which failed because they lost that one."""
    first = name_of(group.failures[0].pod)
    own = {name_of(each.pod) for each in group.failures}
    followers = sorted({name_of(each.pod) for each in group.followers} - own)
    if group.lead and not group.evidence.only_followed:
        yield f"pod {quote(first)} failed first, {group.lead} s before the next"
    if followers:
        # A pod that hangs can bring the others down, and end after them.
        how = "after it," if group.lead else "only"
        lost = "it lost its peer" if len(followers) == 1 else "they lost it" if len(own) == 1 else "they lost these"
        yield f"{counted(len(followers), 'other pod')} failed {how} because {lost}: {listing(followers, 3)}"
    if group.evidence.cause == "peer-unreachable" and case.unbound_pods:
        yield f"no node has been found for {counted(len(case.unbound_pods), 'pod')} of the job"
    if not group.evidence.only_followed:
        return
    lost_peer = "it failed because it lost another pod of the job"
    if case.top and len(case.own_pods) > len(case.pods) + case.untroubled.total():
        whole = f"{case.top['kind'].lower()}/{name_of(case.top)}"
        yield f"{lost_peer}; `gpuwarden why -n {case.namespace} {whole}` looks for that one"
    elif hanging := error_of_running_pod(case):
        yield f"{lost_peer}; pod {quote(hanging[0])} still runs, and its log shows: {hanging[1]}"
    else:
        yield f"{lost_peer}, and no log that was read shows which; that pod may hang, or be gone"
        warnings = (each for part in case.parts[:1] for each in case.events_of(part) if each.get("type") == "Warning")
        yield from (f"its owner says: {quotation(as_text(each.get('message')))}" for each in list(warnings)[-1:])


def _failure_in_words(part: JsonMap) -> str:
    reason = as_text(final_failure(part).get("reason"))
    return f"{part['kind']} {quote(name_of(part))} has failed" + (f" ({clip(quotation(reason))})" if reason else "")


def _without_pods(part: JsonMap, case: Case) -> Iterator[Reason]:
    """Explains a failed job from its condition and its Events, for when it has deleted its pods and their statuses."""
    condition = final_failure(part)
    warnings = [each for each in case.events_of(part) if each.get("type") == "Warning"]
    said = [of_words(as_text(each.get("message")), case) for each in (condition, *warnings[:-6:-1])]
    evidence = min(said, key=lambda each: (not each.signature, not each.line))
    describe = f"kubectl describe {part['kind'].lower()} -n {case.namespace} {name_of(part)}"
    remedy = evidence.remedy or f"no failed pod is left to read, so see `{describe}`"
    blamed: list[Finding] = []
    if evidence.signature:
        blamed = confirmed(case.findings(part), evidence)
    elif condition.get("reason") == "DeadlineExceeded":
        remedy = "raise activeDeadlineSeconds"
    elif condition.get("reason") == "BackoffLimitExceeded":
        blamed = suspected(case.findings(part), {Failure.CRASHED}, "")
    reason = _reason(evidence, _failure_in_words(part), remedy, ())
    for each in [_blaming(reason, finding, evidence, case) for finding in blamed] or [reason]:
        yield replace(each, remedy=f"{each.remedy}; then create the {part['kind']} again")


def _facts(alike: Sequence[PodFailure]) -> str:
    """What the kubelet says of pods that fail alike. The first speaks for all."""
    first = alike[0]
    pods = pod_and_others(first.pod, len(alike))
    details = [first.reason] if first.reason not in ("", "Error", "Failed") else []
    if first.restarts:
        details.append(counted(first.restarts, "restart"))
    ending = f" ({', '.join(details)})" if details else ""
    if not first.container_path:
        nodes = listing(filter(None, (as_text(each.pod["spec"].get("nodeName")) for each in alike)), 3)
        if first.failure is Failure.REJECTED:
            return f"the kubelet of {nodes or 'its node'} rejected {pods}{ending}"
        return f"{pods} failed{f' on {nodes}' if nodes else ''}{ending}"
    kind = "init container" if first.is_init else "container"
    return f"{kind} {quote(first.container['name'])} of {pods} {_what_happened(first)}{ending}"


def _what_happened(failure: PodFailure) -> str:
    if failure.failure is Failure.NO_IMAGE:
        return f"cannot get its image {quote(failure.container.get('image'))}"
    if failure.failure is Failure.NOT_STARTED:
        return "cannot start"
    if failure.failure is Failure.OUT_OF_MEMORY:
        limit = dig(failure.container, ("resources", "limits", "memory"))
        return f"ran out of memory, with {f'a limit of {limit}' if limit else 'no limit of its own'}"
    return "stopped" if failure.exit_code is None else f"exited with code {failure.exit_code}"


def _logs_command(failure: PodFailure) -> str:
    return logs_command(failure.pod, failure.container["name"], previous=failure.previous)


def _plain_remedy(failure: PodFailure, evidence: Evidence) -> str:
    """What to do when neither a signature nor a rule knows better."""
    events = f"see its events with `kubectl describe pod -n {namespace_of(failure.pod)} {name_of(failure.pod)}`"
    if failure.failure in OWN_EXIT and evidence.log_was_read and not evidence.line:
        return f"check its command and args, and {events}"
    if failure.failure in OWN_EXIT:
        return f"{MEND_THE_ERROR * evidence.shows_error}read {_logs_command(failure)}"
    if failure.failure is Failure.NOT_STARTED:
        return f"mend what the kubelet names; {events}"
    known = (remedy for start, remedy in _AFTER_REJECTION.items() if failure.reason.startswith(start))
    anew = "" if controller_of(failure.pod) else "; a failed pod never restarts, so create it again"
    return next(known, events) + anew

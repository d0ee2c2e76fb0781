"""Pods that the kubelet rejected, or that crash, and the rule that says why."""

from collections.abc import Collection, Iterable, Iterator

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.failure_wording import facts, logs_command, plain_remedy
from gpuwarden.diagnosis.pod_failures import RECENT, PodFailure, failures_of, has_failed, last_change
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.diagnosis.shortfall import has_ended, is_built_in
from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import controller_of, name_of
from gpuwarden.kube.pod import REQUIRED_AFFINITY
from gpuwarden.kube.selectors import NODE_NAME, Requirement, node_term
from gpuwarden.rules import RULES
from gpuwarden.rules.symptom import Failure
from gpuwarden.wording import clip, quote

_OWN_EXIT = (Failure.CRASHED, Failure.KILLED)


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if not (case.pods or (case.named and any(map(_failure_of, case.parts)))):
        return
    owners = _Owners(case)
    groups: dict[object, list[PodFailure]] = {}
    for pod in sorted(filter(owners.still_counts, case.pods), key=last_change, reverse=True):
        for each in failures_of(pod, cluster.now):
            groups.setdefault(_likeness(each), []).append(each)
    for alike in groups.values():
        yield from _of_alike(alike, owners, case)
    if case.named and not groups and (failed := next(filter(_failure_of, owners.current.values()), None)):
        yield from _without_pods(failed, case)


class _Owners:
    """Tells the failed pods that matter from those that their controllers have left behind."""

    def __init__(self, case: Case) -> None:
        self._case = case
        parts = case.parts
        if parts and parts[0]["kind"] == "CronJob":
            parts = _latest_run(parts[0], parts[1:])
        elif parts and has_ended(parts[0]) and not _failure_of(parts[0]):
            parts = []
        self.current = {part["metadata"]["uid"]: part for part in parts}
        self._unfilled = {part["metadata"]["uid"] for part in case.unfilled}
        self._has_live_pods = not all(map(has_failed, case.pods))

    def failed_owner(self, pod: JsonMap) -> JsonMap | None:
        owner = self.current.get(controller_of(pod).get("uid"))
        return owner if owner and _failure_of(owner) else None

    def still_counts(self, pod: JsonMap) -> bool:
        case, uid = self._case, controller_of(pod).get("uid")
        if not has_failed(pod) or not uid or case.subject.kind == "Pod" or self.failed_owner(pod):
            return True
        owner = self.current.get(uid)
        if case.parts and (owner is None or has_ended(owner)):
            return False
        states = case.untroubled
        if owner is None or not is_built_in(owner):  # we cannot tell how many pods it wants
            return not (self._has_live_pods or states["running"] or states["completed"])
        # A new pod that has yet to get ready may well go the same way.
        unsettled = uid in self._unfilled or states["starting"] or states["running but not ready"]
        return bool(unsettled) and case.cluster.now - last_change(pod) < RECENT


def _latest_run(cron_job: JsonMap, jobs: list[JsonMap]) -> list[JsonMap]:
    """Its Jobs that still run, and the newest, unless a later one has succeeded."""
    succeeded = as_text(dig(cron_job, ("status", "lastSuccessfulTime")))
    newest = max(jobs, key=lambda job: (job["metadata"]["creationTimestamp"], name_of(job)), default=None)
    if newest and newest["metadata"]["creationTimestamp"] < succeeded:
        newest = None
    return [job for job in jobs if job is newest or not has_ended(job)]


def _failure_of(part: JsonMap) -> JsonMap:
    """The condition by which a Job, or an operator's like of one, has failed for good. Empty if it has not."""
    conditions = (condition_of(part, of_type) for of_type in ("Failed", "FailureTarget"))
    return next((each for each in conditions if each.get("status") == "True"), {})


def _has_failed(part: JsonMap) -> str:
    reason = as_text(_failure_of(part).get("reason"))
    return f"{part['kind']} {quote(name_of(part))} has failed" + (f" ({clip(reason)})" if reason else "")


def _likeness(failure: PodFailure) -> object:
    """The kubelet's word for one fault changes as it backs off and tries again."""
    reason = "" if failure.container_path else failure.reason
    return failure.failure, reason, failure.exit_code, failure.container.get("name"), failure.container.get("image")


def _of_alike(alike: list[PodFailure], owners: _Owners, case: Case) -> Iterator[Reason]:
    first = alike[0]
    owner = owners.failed_owner(first.pod)
    message = f"{_has_failed(owner)}: {facts(alike)}" if owner else facts(alike)
    anew = f"; then create the {owner['kind']} again" if owner else ""
    failures = {first.failure, Failure.KILLED} if first.when_probe_gives_up else {first.failure}
    causes = _causes(_findings_about(first, case), failures, first.message)
    confirm = f" (check first with {logs_command(first)})" if first.failure in _OWN_EXIT else ""
    yield from (_blaming(finding, message, confirm + anew) for finding in causes)
    is_over = has_failed(first.pod) and (owner or not case.parts or not controller_of(first.pod))
    is_history = is_over and (first.failure in _OWN_EXIT or first.reason == "DeadlineExceeded")
    if not causes and (case.named or not is_history):
        yield Reason("failed", message, plain_remedy(first) + anew)


def _without_pods(part: JsonMap, case: Case) -> Iterator[Reason]:
    """A Job deletes the pods that still run when it fails, and with them what the kubelet said."""
    condition = _failure_of(part)
    message = ": ".join(filter(None, (_has_failed(part), clip(as_text(condition.get("message")), 300))))
    anew = f"then create the {part['kind']} again"
    crashed = condition.get("reason") == "BackoffLimitExceeded"
    causes = _causes(case.findings(part), {Failure.CRASHED}, "") if crashed else []
    yield from (_blaming(finding, message, f"; {anew}") for finding in causes)
    if condition.get("reason") == "DeadlineExceeded":
        yield Reason("failed", message, f"raise activeDeadlineSeconds; {anew}")
    elif not causes:
        describe = f"kubectl describe {part['kind'].lower()} -n {case.namespace} {name_of(part)}"
        yield Reason("failed", message, f"no failed pod is left to read, so see `{describe}`; {anew}")


def _blaming(finding: Finding, message: str, further: str) -> Reason:
    return Reason("failed", f"{message}. A likely cause: {finding.problem}", finding.remedy + further, finding.rule)


def _findings_about(failure: PodFailure, case: Case) -> Iterator[Finding]:
    """Those of the container that failed, and of the pod and its workload as a whole."""
    path = failure.container_path
    is_init = path[1:2] == ("initContainers",)
    for finding in case.findings(_held_to_its_node(failure.pod, case.cluster)):
        of_container = finding.location[1:2] in (("containers",), ("initContainers",))
        if not path or (finding.location[:3] == path if of_container else not is_init):
            yield finding
    if case.top and not is_built_in(case.top) and not is_init:  # an operator's own fields are in none of its pods
        yield from (finding for finding in case.findings(case.top) if not finding.about_pod)


def _held_to_its_node(pod: JsonMap, cluster: ClusterReader) -> JsonMap:
    """So that the rules judge the card that it got, and not others that it might have got."""
    name = as_text(pod["spec"].get("nodeName"))
    pools = cluster.policy.inventory_in(cluster.facts).pools
    on_it = Requirement(NODE_NAME, "In", (name,))
    if not any(pool.spec.nodes and pool.meeting(on_it) for pool in pools):
        return pod
    affinity = {"nodeAffinity": {REQUIRED_AFFINITY[-1]: {"nodeSelectorTerms": [node_term((on_it,))]}}}
    return {**pod, "spec": {**pod["spec"], "affinity": affinity}}


def _causes(findings: Iterable[Finding], failures: Collection[Failure], message: str) -> list[Finding]:
    shown = [
        (finding, symptom.last_resort)
        for finding in findings
        for symptom in (RULES[finding.rule].symptoms if finding.rule in RULES else ())
        # A finding with no key says that the rule itself failed.
        if finding.key and symptom.shows(finding.key, failures, message)
    ]
    return [finding for finding, last_resort in shown if not last_resort] or [finding for finding, _ in shown]

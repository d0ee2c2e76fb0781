"""A container that the kubelet killed for failing its liveness or startup probe."""

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.events import last_seen
from gpuwarden.diagnosis.failed.evidence import Evidence
from gpuwarden.diagnosis.pod_status import PodFailure
from gpuwarden.diagnosis.probing import MEND_THE_PORT, last_answer, seconds_allowed, undeclared_port
from gpuwarden.json_values import JsonMap, as_map, as_text
from gpuwarden.kube.objects import read_time
from gpuwarden.regex import regex
from gpuwarden.rules.violation import Failure
from gpuwarden.workload.crashes.redaction import quotation

_KILLING = regex(r"[Cc]ontainer (\S+) failed (liveness|startup) probe")
# Answers that no wait will change.
_MISTAKES = {
    "statuscode: 404": "correct the probe's path, which the server does not have",
    "statuscode: 401": "probe a path that needs no credentials",
    "statuscode: 403": "probe a path that needs no credentials",
    "HTTP response to HTTPS client": "set the probe's scheme to HTTP",
    "executable file not found": "give the probe a command that the image has",
}
_TIME_OUTS = ("deadline exceeded", "Timeout exceeded", "timed out")


def of_probe(failure: PodFailure, case: Case) -> Evidence | None:
    """The evidence that a probe ended this run, if the pod's Events hold any."""
    if not any(f"{kind}Probe" in failure.container for kind in ("liveness", "startup")):
        return None
    events = case.events_of(failure.pod)
    for event in reversed(events):
        killing = _KILLING.search(as_text(event.get("message"))) if event.get("reason") == "Killing" else None
        if killing and killing[1] == failure.container["name"] and _may_have_ended(event, failure):
            kind = killing[2]
            answer = last_answer(events, failure.container["name"], kind)
            words = answer or as_text(event.get("message"))
            has_passed = kind == "liveness" and "startupProbe" not in failure.container and has_outlived_probe(failure)
            wrong_port = "" if has_passed else undeclared_port(failure.pod, failure.container, kind, answer)
            return Evidence(
                "probe",
                quotation(words),
                f"its {kind} probe failed, so the kubelet killed it",
                MEND_THE_PORT if wrong_port else _remedy(failure, kind, words),
                details=(wrong_port,) if wrong_port else (),
                probe_is_mistaken=bool(wrong_port) or any(each in words for each in _MISTAKES),
            )
    return None


def _may_have_ended(killing: JsonMap, failure: PodFailure) -> bool:
    """Whether the Event fits this run. The kubelet drops some repeated Events, so an earlier one may have to do."""
    started, seen = read_time(failure.run.get("startedAt")), last_seen(killing)
    return failure.failure is Failure.KILLED or failure.when_probe_gives_up or not (started and seen) or seen >= started


def _remedy(failure: PodFailure, kind: str, words: str) -> str:
    if mend := next((remedy for answer, remedy in _MISTAKES.items() if answer in words), None):
        return mend
    probe = as_map(failure.container.get(f"{kind}Probe"))
    if any(each in words for each in _TIME_OUTS) and kind == "liveness":
        seconds = probe.get("timeoutSeconds", 1)
        return f"raise the probe's timeoutSeconds (now {seconds}) or its failureThreshold, or find why the server hangs"
    listens = "check that it listens on the probe's port, on 0.0.0.0"
    if kind == "startup":
        allowed = seconds_allowed(probe)
        return f"if it needs over {allowed} s to start, raise the startupProbe's failureThreshold; else {listens}"
    if "startupProbe" in failure.container or has_outlived_probe(failure):
        return "it had passed a probe before, so find why it stopped answering, or raise the probe's failureThreshold"
    return f"if it was still starting, add a startupProbe that outlasts that; else {listens}"


def has_outlived_probe(failure: PodFailure) -> bool:
    """Whether the run is known to have ended at another time than a liveness probe that never passed would end it."""
    run = failure.run
    return bool(run.get("startedAt") and run.get("finishedAt")) and not failure.when_probe_gives_up

"""The reason `not-ready`: a probe keeps failing, or an init container does not end, and the log shows no progress."""

from collections.abc import Iterator, Sequence

from gpuwarden.diagnosis.case import MOST_LOGS_BY_NAME, Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.pod_status import failures_of
from gpuwarden.diagnosis.pod_words import MEND_THE_ERROR, container_of_pod, logs_command, pod_and_others
from gpuwarden.diagnosis.probing import MEND_THE_PORT, last_answer, undeclared_port
from gpuwarden.diagnosis.readiness import Delay, Unready, overdue_containers, unready_containers
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_list, dig
from gpuwarden.kube.objects import name_of, namespace_of, show_age
from gpuwarden.wording import counted, quote
from gpuwarden.workload.crashes.progress import last_line, shows_progress
from gpuwarden.workload.crashes.reading import find_failure
from gpuwarden.workload.crashes.redaction import quotation, redact

_RECENT_SECONDS = 300  # in which a log must show progress
_MOST_LOGS_IN_SWEEP = 4  # of containers that are alike. If all these are loading, the rest are taken to be
_LONGEST_WORDS = 300
_MAY_BE_LOADING = (Delay.INIT_RUNS, Delay.NEVER_STARTED, Delay.NEVER_READY)


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    row = case.kinds.row_of(case.top or {})
    if case.unbound_pods and (row.distributed or row.interdependent):
        return  # its pods wait for those that have no node
    groups: dict[object, list[Unready]] = {}
    for pod in (*case.overdue, *case.pods):
        crashing = {each.container_path for each in failures_of(pod, cluster.now)}
        for each in overdue_containers(pod, cluster.now):
            if each.container_path not in crashing:
                groups.setdefault((each.delay, each.container["name"], each.container.get("image")), []).append(each)
    # An init container often waits for a server of the same workload, so servers come first.
    for alike in sorted(groups.values(), key=lambda each: each[0].delay is Delay.INIT_RUNS):
        alike.sort(key=lambda each: (each.since, name_of(each.pod)))
        for at, each in enumerate(alike[: MOST_LOGS_BY_NAME if case.named else _MOST_LOGS_IN_SWEEP]):
            if not _is_loading(each, cluster):
                yield _reason(alike[at:], case, cluster)
                break


def cautions(case: Case) -> Iterator[Reason]:
    """A probe that fails at an undeclared port, of a container that may also just be loading."""
    for pod in case.running:
        for each in unready_containers(pod, case.cluster.now):
            if wrong_port := _wrong_port(each, case):
                where = container_of_pod(each.container, pod)
                yield Reason("not-ready", f"{where} may never get ready", MEND_THE_PORT, details=(wrong_port,))
                return


def _wrong_port(unready: Unready, case: Case) -> str:
    if not unready.probe or unready.delay is Delay.NO_LONGER_READY:
        return ""
    kind = unready.probe.removesuffix("Probe")
    answer = last_answer(case.events_of(unready.pod), unready.container["name"], kind)
    delay = unready.container[unready.probe].get("initialDelaySeconds", 0)
    if not answer and (case.cluster.now - unready.since).total_seconds() <= delay:  # it has not been tried yet
        return ""
    return undeclared_port(unready.pod, unready.container, kind, answer)


def _is_loading(unready: Unready, cluster: ClusterReader) -> bool:
    signatures = cluster.whole_policy.signatures
    return unready.delay in _MAY_BE_LOADING and shows_progress(_log(unready, cluster, _RECENT_SECONDS), signatures)


def _log(unready: Unready, cluster: ClusterReader, within: int = 0) -> str:
    return cluster.log(namespace_of(unready.pod), name_of(unready.pod), unready.container["name"], within=within) or ""


def _reason(alike: Sequence[Unready], case: Case, cluster: ClusterReader) -> Reason:
    first = alike[0]
    pods = pod_and_others(first.pod, len(alike))
    kind = "init container" if first.delay is Delay.INIT_RUNS else "container"
    message = f"{kind} {quote(first.container['name'])} of {pods} {_what_happens(first, cluster)}"
    log = _log(first, cluster)
    failure = find_failure(log, cluster.whole_policy.signatures)
    signature = failure.signature if failure else None
    details = [f"its log shows that {signature.says}"] if signature else []
    wrong_port = _wrong_port(first, case)
    details += filter(None, [_of_probe(first, case), wrong_port] if first.probe else [])
    remedy = MEND_THE_PORT if wrong_port and not failure else _remedy(first, shows_error=bool(failure))
    return Reason(
        "not-ready",
        message,
        signature.remedy if signature else remedy,
        evidence=failure.line if failure else last_line(log),
        failure=failure.cause if failure and signature else "",
        link=signature.link if signature else "",
        details=tuple(details),
        holds_up=tuple(each.pod["metadata"]["uid"] for each in alike),
    )


def _what_happens(unready: Unready, cluster: ClusterReader) -> str:
    age, probe = show_age(unready.since, cluster.now), unready.probe.removesuffix("Probe")
    match unready.delay:
        case Delay.INIT_RUNS:
            return f"has run for {age} without ending, so the pod cannot start"
        case Delay.NO_LONGER_READY:
            return f"was ready, and has failed its {probe} probe for {age}"
        case Delay.STARTS_OVER:
            restarts = counted(unready.restarts, "restart")
            return f"keeps starting over ({restarts}), and the pod has not been ready for {age}"
    return f"has not passed its {probe} probe in the {age} since it started"


def _of_probe(unready: Unready, case: Case) -> str:
    """The kubelet's last words on the probe or, once its Events have expired, what the probe asks."""
    kind = unready.probe.removesuffix("Probe")
    if said := last_answer(case.events_of(unready.pod), unready.container["name"], kind):
        return f"the kubelet says: {quotation(said, _LONGEST_WORDS).rstrip(':')}"
    return _what_it_asks(unready.container[unready.probe])


def _what_it_asks(probe: JsonMap) -> str:
    if http := probe.get("httpGet"):
        return f"the probe gets {quote(redact(http.get('path', '/')))} on port {http['port']}"
    if socket := probe.get("tcpSocket") or probe.get("grpc"):
        return f"the probe connects to port {socket['port']}"
    command = as_list(dig(probe, ("exec", "command")))  # its arguments may hold a secret
    return f"the probe runs {quote(redact(command[0]))}" if command else ""


def _remedy(unready: Unready, *, shows_error: bool) -> str:
    logs = logs_command(unready.pod, unready.container["name"])
    if shows_error:
        return f"{MEND_THE_ERROR}read {logs}"
    match unready.delay:
        case Delay.INIT_RUNS:
            return f"see what it waits for with {logs}; if it is meant to stay, give it restartPolicy: Always"
        case Delay.NO_LONGER_READY:
            return f"read {logs}; if it hangs, delete the pod; if it is only busy, raise the probe's timeoutSeconds"
        case Delay.STARTS_OVER:
            logs = logs_command(unready.pod, unready.container["name"], previous=True)
            return f"read {logs}; if it was still loading, give it a startupProbe that allows more time"
    return f"check that the server listens on 0.0.0.0, at the probe's port and path; read {logs}"

"""Gathers the evidence of one failure, from the sources that its sort of failure leaves."""

from msgspec.structs import replace

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.failed.evidence import OWN_EXIT, Evidence, from_log
from gpuwarden.diagnosis.failed.image_pulls import of_image_pull
from gpuwarden.diagnosis.failed.probes import of_probe
from gpuwarden.diagnosis.pod_status import PodFailure
from gpuwarden.json_values import as_list, as_text, dig
from gpuwarden.kube.objects import name_of, namespace_of
from gpuwarden.rules.violation import Failure
from gpuwarden.workload.crashes.progress import last_line
from gpuwarden.workload.crashes.reading import find_failure, last_error, most_telling
from gpuwarden.workload.crashes.redaction import quotation, redact

# The kubelet keeps the last so many bytes of a termination message's file, or of a log in its place.
_LONGEST_FILE = 4096
_LONGEST_FALLBACK = 2048
_LONGEST_OF_POD = 12 * 1024  # it then cuts each message to an equal share of this
# Evictions, by words of the kubelet's message (kubernetes/kubernetes, pkg/kubelet/eviction/helpers.go).
_EVICTIONS = {
    "low on resource: memory": Evidence(
        "host-out-of-memory",
        says="its node ran short of memory",
        remedy="raise its memory request to what it uses, since a pod above its request is evicted first",
    ),
    "low on resource: ephemeral-storage": Evidence(
        "disk-full",
        says="its node ran short of disk",
        remedy="keep models and checkpoints on a volume, or request as much ephemeral-storage as it uses",
    ),
    "Usage of EmptyDir volume": Evidence(
        "disk-full", says="it filled an emptyDir", remedy="raise that volume's sizeLimit, or write less to it"
    ),
    "ephemeral": Evidence(
        "disk-full",
        says="it wrote more than its ephemeral-storage limit",
        remedy="raise that limit, or keep models and checkpoints on a volume",
    ),
}


def examine(failure: PodFailure, case: Case, *, read_log: bool) -> Evidence:
    if failure.failure in OWN_EXIT:
        return _of_exit(failure, case, read_log=read_log)
    if failure.failure is Failure.NO_IMAGE:
        return of_image_pull(failure, case)
    if failure.failure is Failure.OUT_OF_MEMORY:
        return _of_memory_kill(failure)
    if failure.failure is Failure.NOT_STARTED:
        return of_words(failure.message, case)
    is_eviction = failure.failure is Failure.STOPPED and failure.reason == "Evicted"
    known = (each for words, each in _EVICTIONS.items() if is_eviction and words in failure.message)
    return replace(next(known, Evidence()), line=quotation(failure.message))


def of_words(text: str, case: Case) -> Evidence:
    """What a message of the kubelet or of a controller shows."""
    found = find_failure(text, case.cluster.whole_policy.signatures)
    return from_log(found) if found and found.signature else Evidence(line=quotation(text))


def error_of_running_pod(case: Case) -> tuple[str, str] | None:
    """The name of a pod that still runs though its log ends in an error of its own, and that error."""
    for pod in case.running:
        containers = pod["spec"]["containers"]
        with_gpus = (each.name for each in gpu_pod(pod, case.cluster.policy).devices_of)
        log = case.cluster.log(namespace_of(pod), name_of(pod), next(with_gpus, containers[0]["name"]))
        found = find_failure(log or "", case.cluster.whole_policy.signatures)
        if found and not found.only_followed:
            return name_of(pod), found.line
    return None


def _of_exit(failure: PodFailure, case: Case, *, read_log: bool) -> Evidence:
    printed = _of_output(failure, case, read_log=read_log)
    if not (probe := of_probe(failure, case)):
        return printed
    if printed.signature and not printed.only_followed:  # it broke first, and so failed its probe
        return replace(printed, details=(f"after that, {probe.says}",))
    logged = (f"its log shows: {printed.line}",) if printed.shows_error else ()
    return replace(probe, details=(*probe.details, *logged), log_was_read=printed.log_was_read)


def _of_output(failure: PodFailure, case: Case, *, read_log: bool) -> Evidence:
    """What the container itself said, in its log and in its termination message."""
    where = namespace_of(failure.pod), name_of(failure.pod), failure.container["name"]
    log = case.cluster.log(*where, previous=failure.previous) if read_log else None
    message = _termination_message(failure, log or "")
    signatures = case.cluster.whole_policy.signatures
    if found := most_telling(find_failure(text, signatures, has_failed=True) for text in (message, log) if text):
        evidence = from_log(found)
    elif message.strip():
        evidence = Evidence(line=last_line(message) or quotation(message))
    elif error := last_error(log or ""):
        evidence = Evidence(line=error, details=("its log shows no fatal error; this is the last error in it",))
    elif log and log.strip():
        end = last_line(log) or quotation(redact(log).strip().rpartition("\n")[2])  # if all are requests
        evidence = Evidence(line=end, details=("its log shows no error that is known; this is its end",))
    else:
        evidence = Evidence(details=() if log is None else ("its log is empty",))
    return replace(evidence, log_was_read=log is not None)


def _termination_message(failure: PodFailure, log: str) -> str:
    """The run's termination message, unless it is only the end of a log that we have in full."""
    message = as_text(failure.run.get("message"))
    falls_back = failure.container.get("terminationMessagePolicy") == "FallbackToLogsOnError"
    if falls_back and message in log:
        return ""
    lists = (as_list(failure.pod["spec"].get(each)) for each in ("initContainers", "containers", "ephemeralContainers"))
    longest = min(_LONGEST_FALLBACK if falls_back else _LONGEST_FILE, _LONGEST_OF_POD // sum(map(len, lists)))
    # Its first line may have been cut at any byte, and half a secret cannot be told for one.
    return message.partition("\n")[2] if len(message.encode(errors="replace")) >= longest else message


def _of_memory_kill(failure: PodFailure) -> Evidence:
    volumes = as_list(failure.pod["spec"].get("volumes"))
    in_memory = {each["name"] for each in volumes if dig(each, ("emptyDir", "medium")) == "Memory"}
    paths = [each["mountPath"] for each in as_list(failure.container.get("volumeMounts")) if each["name"] in in_memory]
    if dig(failure.container, ("resources", "limits", "memory")):
        remedy = "raise its memory request and limit (this is the node's memory, not the GPU's), or use less"
    else:
        remedy = "request as much memory as it uses (the node's, not the GPU's), so that it gets a node with room"
    details = tuple(f"what it writes to {quotation(path)} counts as its memory" for path in paths[:1])
    return Evidence("host-out-of-memory", remedy=remedy, details=details)

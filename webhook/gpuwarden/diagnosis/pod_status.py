"""Reads the status of a pod: whether it is well, and if not, what went wrong."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.diagnosis.probing import seconds_allowed
from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import condition_of, has_condition, read_time
from gpuwarden.rules.violation import Failure

STARTING = "starting"
NOT_READY = "running but not ready"
TERMINATING = "terminating"
_NO_OBSTACLE = ("", "ContainerCreating", "PodInitializing")  # why a container may be waiting
_STATUSES = {"initContainers": "initContainerStatuses", "containers": "containerStatuses"}
_NO_IMAGE = (
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"),
    *("RegistryUnavailable", "SignatureValidationFailed"),
)
_NEVER_RAN = ("StartError", "ContainerCannotRun")
_STOPPED = ("Evicted", "DeadlineExceeded", "Terminated", "Shutdown", "Preempting", "NodeLost")
_REJECTION = "Pod was rejected: "
# A clean shutdown, SIGKILL and SIGTERM.
_TOLD_TO_STOP = (0, 137, 143)
# A failure that is older than this, and has not come again, is not why a workload is stuck now.
RECENT = timedelta(hours=1)
_RESTARTS_OF_A_LOOP = 3
_LONGEST_RUN_OF_A_LOOP = timedelta(days=1)


class PodFailure(Struct, frozen=True):
    pod: JsonMap
    failure: Failure
    reason: str  # the kubelet's word
    message: str = ""
    container_path: KeyPath = ()  # empty if the pod failed as a whole
    exit_code: int | None = None
    restarts: int = 0
    previous: bool = False  # the run that failed is no longer the container's current one
    when_probe_gives_up: bool = False  # it ended just as its liveness probe would have ended it

    @property
    def container(self) -> JsonMap:
        return as_map(dig(self.pod, self.container_path)) if self.container_path else {}

    @property
    def run(self) -> JsonMap:
        """The `terminated` state of the run that failed. It is empty if no container ran."""
        status = dict(containers_with_status(self.pod)).get(self.container_path)
        return as_map(dig(status, ("lastState" if self.previous else "state", "terminated")))

    @property
    def is_init(self) -> bool:
        return self.container_path[1:2] == ("initContainers",)


def untroubled_state(pod: JsonMap, now: datetime) -> str | None:
    """A word for a pod that needs no explaining; None for one that waits for a node, has failed or is crashing."""
    status = as_map(pod.get("status"))
    if "deletionTimestamp" in pod["metadata"]:
        return TERMINATING
    if status.get("phase") == "Succeeded":
        return "completed"
    if has_failed(pod) or not dig(pod, ("spec", "nodeName")):
        return None
    if any(_is_between_crashes(each, now) for each in _container_statuses(pod)):
        return None
    if has_condition(pod, "Ready"):
        return "running"
    if any(map(_is_troubled, _container_statuses(pod))):
        return None
    return unready_state(pod)


def unready_state(pod: JsonMap) -> str:
    """A word for a pod that has a node, and is neither ready nor over."""
    return NOT_READY if dig(pod, ("status", "phase")) == "Running" else STARTING


def _container_statuses(pod: JsonMap) -> Iterator[JsonMap]:
    return (each for field in _STATUSES.values() for each in as_list(dig(pod, ("status", field))))


def _is_troubled(container: JsonMap) -> bool:
    if ended := dig(container, ("state", "terminated")):
        return bool(ended.get("exitCode"))
    crashed_before = dig(container, ("lastState", "terminated", "exitCode")) and not container.get("ready")
    return bool(crashed_before) or as_text(dig(container, ("state", "waiting", "reason"))) not in _NO_OBSTACLE


def _is_between_crashes(container: JsonMap, now: datetime) -> bool:
    """Whether it has restarted several times and, ready or not, has yet to outlive the run that failed last."""
    last = as_map(dig(container, ("lastState", "terminated")))
    if container.get("restartCount", 0) < _RESTARTS_OF_A_LOOP or not last.get("exitCode"):
        return False
    started = read_time(dig(container, ("state", "running", "startedAt")))
    began, ended = read_time(last.get("startedAt")), read_time(last.get("finishedAt"))
    if not (started and began and ended) or ended - began > _LONGEST_RUN_OF_A_LOOP:
        return False
    return now - started < min(ended - began, RECENT)


def has_failed(pod: JsonMap) -> bool:
    return bool(dig(pod, ("status", "phase")) == "Failed")


def is_unschedulable(pod: JsonMap) -> bool:
    """Whether its scheduler has tried it, and found no node."""
    return condition_of(pod, "PodScheduled").get("reason") == "Unschedulable"


def nominated_node(pod: JsonMap) -> str:
    """The node on which the scheduler is making room for it. Empty if there is none."""
    return as_text(dig(pod, ("status", "nominatedNodeName")))


def last_change(pod: JsonMap) -> datetime:
    status = as_map(pod.get("status"))
    times = [pod["metadata"]["creationTimestamp"], status.get("startTime")]
    times += [each.get("lastTransitionTime") for each in as_list(status.get("conditions"))]
    times += [dig(each, ("state", "terminated", "finishedAt")) for each in _container_statuses(pod)]
    return max(filter(None, map(read_time, times)))


def failures_of(pod: JsonMap, now: datetime) -> list[PodFailure]:
    if not has_failed(pod):
        return list(_of_containers(pod, now))
    reason, message = (as_text(pod["status"].get(field)) for field in ("reason", "message"))
    if reason:
        stopped = reason in _STOPPED and not message.startswith(_REJECTION)
        return [
            PodFailure(pod, Failure.STOPPED if stopped else Failure.REJECTED, reason, message.removeprefix(_REJECTION))
        ]
    disruption = condition_of(pod, "DisruptionTarget")
    if disruption.get("status") == "True":
        return [PodFailure(pod, Failure.STOPPED, as_text(disruption.get("reason")), as_text(disruption.get("message")))]
    # The kubelet stops the sidecars of a pod that has ended, so their exit codes tell nothing.
    own = [each for each in _of_containers(pod, now) if each.container.get("restartPolicy") != "Always"]
    return own or [PodFailure(pod, Failure.STOPPED, "Failed", message)]


def _of_containers(pod: JsonMap, now: datetime) -> Iterator[PodFailure]:
    for path, status in containers_with_status(pod):
        if not status.get("ready") or _is_between_crashes(status, now):
            yield from _of_container(pod, path, status, now)


def containers_with_status(pod: JsonMap) -> Iterator[tuple[KeyPath, JsonMap]]:
    """The path to each container of which the kubelet has written a status, and that status."""
    for field, status_field in _STATUSES.items():
        positions = {each["name"]: at for at, each in enumerate(as_list(pod["spec"].get(field)))}
        for status in as_list(dig(pod, ("status", status_field))):
            if status["name"] in positions:
                yield ("spec", field, positions[status["name"]]), status


def _of_container(pod: JsonMap, path: KeyPath, status: JsonMap, now: datetime) -> Iterator[PodFailure]:
    state, before = as_map(status.get("state")), as_map(dig(status, ("lastState", "terminated")))
    waiting, message = (as_text(dig(state, ("waiting", field))) for field in ("reason", "message"))
    restarts = status.get("restartCount", 0)
    if "terminated" in state:
        if state["terminated"].get("exitCode"):
            yield replace(_ended(pod, path, state["terminated"]), restarts=restarts)
    elif waiting == "CrashLoopBackOff":
        ended = _ended(pod, path, before) if before else PodFailure(pod, Failure.CRASHED, "", "", path)
        if ended.failure in (Failure.CRASHED, Failure.KILLED):
            ended = replace(ended, reason=waiting)
        yield replace(ended, restarts=restarts, previous=True)
    elif waiting not in _NO_OBSTACLE:
        yield PodFailure(pod, Failure.NO_IMAGE if waiting in _NO_IMAGE else Failure.NOT_STARTED, waiting, message, path)
    elif before.get("exitCode") and now - (read_time(dig(state, ("running", "startedAt"))) or now) < RECENT:
        yield replace(_ended(pod, path, before), restarts=restarts, previous=True)


def _ended(pod: JsonMap, path: KeyPath, run: JsonMap) -> PodFailure:
    reason, code = as_text(run.get("reason")), run.get("exitCode", 0)
    if reason in _NEVER_RAN:
        return PodFailure(pod, Failure.NOT_STARTED, reason, as_text(run.get("message")), path)
    if reason == "ContainerStatusUnknown":
        return PodFailure(pod, Failure.STOPPED, reason, as_text(run.get("message")), path)
    # The message of a container that ran is its own output, which may hold secrets. It is left out.
    if reason == "OOMKilled":
        return PodFailure(pod, Failure.OUT_OF_MEMORY, reason, "", path, code)
    failure = Failure.KILLED if code in _TOLD_TO_STOP else Failure.CRASHED
    return PodFailure(pod, failure, reason, "", path, code, when_probe_gives_up=_as_probe_gives_up(pod, path, run))


def _as_probe_gives_up(pod: JsonMap, path: KeyPath, run: JsonMap) -> bool:
    """Whether a run ended when its liveness probe would have ended it.

    A program may answer the kubelet's SIGTERM with any exit code, so only the time tells.
    """
    probe = as_map(dig(pod, (*path, "livenessProbe")))
    started, finished = read_time(run.get("startedAt")), read_time(run.get("finishedAt"))
    if not (probe and started and finished):
        return False
    period = probe["periodSeconds"]
    earliest = probe.get("initialDelaySeconds", 0) + (probe["failureThreshold"] - 1) * period
    grace = probe.get("terminationGracePeriodSeconds") or pod["spec"].get("terminationGracePeriodSeconds", 0)
    return bool(earliest <= (finished - started).total_seconds() <= seconds_allowed(probe) + grace)

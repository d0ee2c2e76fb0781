"""Reads the status that a controller wrote: whether its work is over, and whether it has fewer pods than it wants.

All that is particular to the status of Kubernetes' own controllers is here.
"""

from collections.abc import Iterable
from datetime import datetime

from gpuwarden.diagnosis.described_pods import as_workload
from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.deadlines import is_stopped
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.objects import condition_of, controller_of, is_daemon_set, name_of, read_time
from gpuwarden.kube.rollout import REVISION
from gpuwarden.policy.compiled import Policy

_BAD_ENDINGS = ("failed", "error")
_ENDINGS = {
    *("complete", "completed", "succeeded", "finished", "aborted", "terminated", *_BAD_ENDINGS),
    *("failuretarget", "successcriteriamet"),  # a Job that is only waiting for its last pods to stop
}
# Where operators say that a job has ended, besides its conditions.
_PHASES = (("phase",), ("jobDeploymentStatus",), ("state", "phase"), ("applicationState", "state"))
_LAST_SUCCESS = ("status", "lastSuccessfulTime")
_SHIPPED_KINDS = KnownKinds()
_USUAL_SUSPEND_PATHS = tuple(dict.fromkeys(filter(None, (row.suspend_path for row in _SHIPPED_KINDS.all()))))


def has_finished(obj: JsonMap) -> bool:
    """Whether a job of any kind has come to an end, good or bad."""
    status = as_map(obj.get("status"))
    said = [each.get("type") for each in map(as_map, as_list(status.get("conditions"))) if each.get("status") == "True"]
    said += [dig(status, path) for path in _PHASES]
    return bool(status.get("completionTime")) or any(str(word).lower() in _ENDINGS for word in said)


def final_failure(obj: JsonMap) -> JsonMap:
    """The condition which says that a job, of any kind, has failed for good. Empty if it has not.

    One is made up for a job whose operator says so only by a phase.
    """
    for of_type in ("Failed", "FailureTarget"):
        if (condition := condition_of(obj, of_type)).get("status") == "True":
            return condition
    status = as_map(obj.get("status"))
    if any(as_text(dig(status, path)).lower() in _BAD_ENDINGS for path in _PHASES):
        return {"type": "Failed", "status": "True", "reason": status.get("reason"), "message": status.get("message")}
    return {}


def has_succeeded(obj: JsonMap) -> bool:
    """Whether a job of any kind, or a pod, has come to a good end."""
    phases = {as_text(dig(obj, ("status", *path))).lower() for path in _PHASES}
    return has_finished(obj) and not final_failure(obj) and phases.isdisjoint(("aborted", "terminated"))


def is_built_in(obj: JsonMap) -> bool:
    """Whether its controller is one of Kubernetes' own, which count their pods in their status."""
    return _SHIPPED_KINDS.row_of(obj).built_in


def suspended_at(obj: JsonMap, kinds: KnownKinds) -> KeyPath | None:
    """The field that now tells its controller to make no pods. It tries its row's, then those of other kinds."""
    paths = (kinds.row_of(obj).suspend_path, *_USUAL_SUSPEND_PATHS)
    return next((path for path in paths if path and dig(obj, path) is True), None)


def is_over(obj: JsonMap, kinds: KnownKinds) -> bool:
    """Whether nobody expects pods of it any more."""
    return has_finished(obj) or "deletionTimestamp" in obj["metadata"] or is_stopped(obj, kinds.row_of(obj))


def lacks_pods(obj: JsonMap, policy: Policy, *, has_pods: bool) -> bool:
    """Whether it has fewer pods than it wants. A custom resource has no such count, so only having none shows it."""
    if is_over(obj, policy.workloads) or policy.workloads.row_of(obj).periodic:
        return False
    if not is_built_in(obj):
        workload = as_workload(obj, policy)
        return not has_pods and any(pod_set.count for pod_set in workload.pod_sets)
    wanted, made = pod_counts(obj)
    return made < wanted or bool(creation_failure(obj))


def keeps_creation_failure(obj: JsonMap) -> bool:
    """Whether a built-in controller keeps a condition for as long as it fails to create. The others leave Events."""
    return obj["kind"] in ("Deployment", "ReplicaSet", "ReplicationController")


def creation_failure(obj: JsonMap) -> JsonMap:
    """The condition in which it says that it could not create something. Empty if there is none."""
    for of_type, reason in (("Progressing", "ReplicaSetCreateError"), ("ReplicaFailure", "FailedCreate")):
        if (condition := condition_of(obj, of_type)).get("reason") == reason:
            return condition
    return {}


def pod_counts(obj: JsonMap) -> tuple[int, int]:
    """How many pods a built-in controller wants now, and how many its status says that it has."""
    spec, status = as_map(obj.get("spec")), as_map(obj.get("status"))
    if obj["kind"] == "Job":
        awaited = status.get("terminating", 0) if spec.get("podReplacementPolicy") == "Failed" else 0
        return _wanted_by_job(spec, status), status.get("active", 0) + awaited
    if is_daemon_set(obj["kind"]):
        return status.get("desiredNumberScheduled", 0), status.get("currentNumberScheduled", 0)
    wanted, made = spec.get("replicas", 0), status.get("replicas", 0)
    if spec.get("podManagementPolicy") == "OrderedReady" and status.get("availableReplicas", 0) < made:
        return min(wanted, made), made  # a StatefulSet makes its next pod only when the others are up
    return wanted, made


def has_no_counts(obj: JsonMap) -> bool:
    """Whether `pod_counts` means nothing. Older controllers write no status for a DaemonSet whose pods are refused."""
    return is_daemon_set(obj["kind"]) and not dig(obj, ("status", "observedGeneration"))


def last_run(cron_job: JsonMap, parts: Iterable[JsonMap]) -> datetime | None:
    """The latest time at which a CronJob is known to have made a Job."""
    times = [dig(cron_job, ("status", "lastScheduleTime")), dig(cron_job, _LAST_SUCCESS)]
    times += map(_created, controlled_by(cron_job, parts))
    return max(filter(None, map(read_time, times)), default=None)


def current_runs(cron_job: JsonMap, parts: list[JsonMap]) -> list[JsonMap]:
    """Of all that a periodic workload owns, what still runs, and the newest run unless a later one has succeeded."""
    newest = max(controlled_by(cron_job, parts), key=lambda job: (_created(job), name_of(job)), default=None)
    if newest and _created(newest) < as_text(dig(cron_job, _LAST_SUCCESS)):
        newest = None
    return [part for part in parts if part is newest or not has_finished(part)]


def controlled_by(owner: JsonMap, objects: Iterable[JsonMap]) -> list[JsonMap]:
    return [each for each in objects if controller_of(each).get("uid") == owner["metadata"]["uid"]]


def rolling_out_to(deployment: JsonMap, parts: Iterable[JsonMap]) -> JsonMap | None:
    """The ReplicaSet of a Deployment's latest template. None unless it also has an older one."""
    sets, revision = controlled_by(deployment, parts), dig(deployment, REVISION)
    return next((each for each in sets if dig(each, REVISION) == revision), None) if len(sets) > 1 else None


def has_made_since(owner: JsonMap, objects: Iterable[JsonMap], when: datetime | None) -> bool:
    """Whether it controls one of these objects that was created after a time, if that is known."""
    times = filter(None, (read_time(_created(each)) for each in controlled_by(owner, objects)))
    return when is not None and any(time > when for time in times)


def _created(obj: JsonMap) -> str:
    return as_text(obj["metadata"].get("creationTimestamp"))


def _wanted_by_job(spec: JsonMap, status: JsonMap) -> int:
    succeeded = status.get("succeeded", 0) + len(as_list(dig(status, ("uncountedTerminatedPods", "succeeded"))))
    if "completions" not in spec:  # a work queue starts no pod once one has succeeded
        return 0 if succeeded else int(spec["parallelism"])
    spans = (span.split("-") for span in as_text(status.get("failedIndexes")).split(",") if span)
    given_up = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    return int(min(spec["parallelism"], spec["completions"] - succeeded - given_up))

"""Reads the status that a controller wrote: whether its work is over, and whether it has fewer pods than it wants.

All that is particular to the status of Kubernetes' own controllers is here.
"""

from collections.abc import Iterable
from datetime import datetime

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import name_of
from gpuwarden.kube.kinds import group_of
from gpuwarden.kube.times import read_time
from gpuwarden.kube.workload import Workload
from gpuwarden.policy.compiled import Policy

_ENDINGS = {
    *("complete", "completed", "succeeded", "failed", "finished", "error", "aborted", "terminated"),
    *("failuretarget", "successcriteriamet"),  # a Job that is only waiting for its last pods to stop
}
# Where operators say that a job has ended, besides its conditions.
_PHASES = (("phase",), ("jobDeploymentStatus",), ("state", "phase"), ("applicationState", "state"))
_LAST_SUCCESS = ("status", "lastSuccessfulTime")
_SUSPEND = (("spec", "suspend"), ("spec", "runPolicy", "suspend"), ("spec", "rayClusterConfig", "suspend"))
_STOPPED_NOTEBOOK = ("metadata", "annotations", "kubeflow-resource-stopped")


def has_finished(obj: JsonMap) -> bool:
    """Whether a job of any kind has come to an end, good or bad."""
    status = as_map(obj.get("status"))
    said = [each.get("type") for each in map(as_map, as_list(status.get("conditions"))) if each.get("status") == "True"]
    said += [dig(status, path) for path in _PHASES]
    return bool(status.get("completionTime")) or any(str(word).lower() in _ENDINGS for word in said)


def final_failure(obj: JsonMap) -> JsonMap:
    """The condition by which a Job, or an operator's like of one, has failed for good. Empty if it has not."""
    conditions = (condition_of(obj, of_type) for of_type in ("Failed", "FailureTarget"))
    return next((each for each in conditions if each.get("status") == "True"), {})


def is_built_in(obj: JsonMap) -> bool:
    """Whether its controller is one of Kubernetes' own, which count their pods in their status."""
    return group_of(obj) in ("", "apps", "batch")


def suspended_at(obj: JsonMap) -> KeyPath | None:
    """The field that tells its controller to make no pods."""
    return next((path for path in _SUSPEND if dig(obj, path) is True), None)


def is_over(obj: JsonMap) -> bool:
    """Whether nobody expects pods of it any more."""
    return has_finished(obj) or "deletionTimestamp" in obj["metadata"] or dig(obj, _STOPPED_NOTEBOOK) is not None


def lacks_pods(obj: JsonMap, policy: Policy, *, has_pods: bool) -> bool:
    """Whether it has fewer pods than it wants. Of a custom resource we know only `has_pods`: that it has any at all."""
    if is_over(obj):
        return False
    if not is_built_in(obj):
        workload = Workload(obj, policy.workloads.locations(obj), policy.workloads)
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
    if _is_daemon_set(obj):
        return status.get("desiredNumberScheduled", 0), status.get("currentNumberScheduled", 0)
    wanted, made = spec.get("replicas", 0), status.get("replicas", 0)
    if spec.get("podManagementPolicy") == "OrderedReady" and status.get("availableReplicas", 0) < made:
        return min(wanted, made), made  # a StatefulSet makes its next pod only when the others are up
    return wanted, made


def has_no_counts(obj: JsonMap) -> bool:
    """Whether `pod_counts` means nothing. Older controllers write no status for a DaemonSet whose pods are refused."""
    return _is_daemon_set(obj) and not dig(obj, ("status", "observedGeneration"))


def is_cron_job(obj: JsonMap) -> bool:
    """Whether it makes a job for each run, and no pods itself."""
    return bool(obj["kind"] == "CronJob")


def last_run(cron_job: JsonMap, jobs: Iterable[JsonMap]) -> datetime | None:
    """The latest time at which a CronJob is known to have worked."""
    times = [dig(cron_job, ("status", "lastScheduleTime")), dig(cron_job, _LAST_SUCCESS)]
    times += [job["metadata"].get("creationTimestamp") for job in jobs]
    return max(filter(None, map(read_time, times)), default=None)


def current_runs(cron_job: JsonMap, jobs: list[JsonMap]) -> list[JsonMap]:
    """A CronJob's Jobs that still run, and the newest, unless a later one has succeeded."""
    newest = max(jobs, key=lambda job: (job["metadata"]["creationTimestamp"], name_of(job)), default=None)
    if newest and newest["metadata"]["creationTimestamp"] < as_text(dig(cron_job, _LAST_SUCCESS)):
        newest = None
    return [job for job in jobs if job is newest or not has_finished(job)]


def _is_daemon_set(obj: JsonMap) -> bool:
    return bool(obj["kind"] == "DaemonSet")


def _wanted_by_job(spec: JsonMap, status: JsonMap) -> int:
    succeeded = status.get("succeeded", 0) + len(as_list(dig(status, ("uncountedTerminatedPods", "succeeded"))))
    if "completions" not in spec:  # a work queue starts no pod once one has succeeded
        return 0 if succeeded else int(spec["parallelism"])
    spans = (span.split("-") for span in as_text(status.get("failedIndexes")).split(",") if span)
    given_up = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    return int(min(spec["parallelism"], spec["completions"] - succeeded - given_up))

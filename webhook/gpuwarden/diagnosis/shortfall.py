"""Whether a controller has fewer pods than it wants."""

from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.kinds import group_of
from gpuwarden.kube.workload import Workload
from gpuwarden.policy.compiled import Policy

_ENDINGS = {
    *("complete", "completed", "succeeded", "failed", "finished", "error", "aborted", "terminated"),
    *("failuretarget", "successcriteriamet"),  # a Job that is only waiting for its last pods to stop
}
# Where operators say that a job has ended, besides its conditions.
_PHASES = (("phase",), ("jobDeploymentStatus",), ("state", "phase"), ("applicationState", "state"))
_SUSPEND = (("spec", "suspend"), ("spec", "runPolicy", "suspend"), ("spec", "rayClusterConfig", "suspend"))
_STOPPED_NOTEBOOK = ("metadata", "annotations", "kubeflow-resource-stopped")


def has_ended(obj: JsonMap) -> bool:
    status = as_map(obj.get("status"))
    said = [each.get("type") for each in map(as_map, as_list(status.get("conditions"))) if each.get("status") == "True"]
    said += [dig(status, path) for path in _PHASES]
    return bool(status.get("completionTime")) or any(str(word).lower() in _ENDINGS for word in said)


def is_built_in(obj: JsonMap) -> bool:
    """Kubernetes' own controllers count their pods in their status, so that a shortfall is certain."""
    return group_of(obj) in ("", "apps", "batch")


def suspended_at(obj: JsonMap) -> KeyPath | None:
    """The field that tells its controller to make no pods."""
    return next((path for path in _SUSPEND if dig(obj, path) is True), None)


def is_over(obj: JsonMap) -> bool:
    """Whether nobody expects pods of it any more."""
    return has_ended(obj) or "deletionTimestamp" in obj["metadata"] or dig(obj, _STOPPED_NOTEBOOK) is not None


def lacks_pods(obj: JsonMap, policy: Policy, *, has_pods: bool) -> bool:
    """`has_pods` tells whether its workload has any at all, which is all that is known of a custom resource."""
    if is_over(obj):
        return False
    if not is_built_in(obj):
        workload = Workload(obj, policy.workloads.locations(obj), policy.workloads)
        return not has_pods and any(pod_set.count for pod_set in workload.pod_sets)
    wanted, made = pod_counts(obj)
    return made < wanted or bool(failure_condition(obj))


def failure_condition(obj: JsonMap) -> JsonMap:
    """Where a Deployment, ReplicaSet or ReplicationController says that it could not create something."""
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
    if obj["kind"] == "DaemonSet":
        return status.get("desiredNumberScheduled", 0), status.get("currentNumberScheduled", 0)
    wanted, made = spec.get("replicas", 0), status.get("replicas", 0)
    if spec.get("podManagementPolicy") == "OrderedReady" and status.get("availableReplicas", 0) < made:
        return min(wanted, made), made  # a StatefulSet makes its next pod only when the others are up
    return wanted, made


def _wanted_by_job(spec: JsonMap, status: JsonMap) -> int:
    succeeded = status.get("succeeded", 0) + len(as_list(dig(status, ("uncountedTerminatedPods", "succeeded"))))
    if "completions" not in spec:  # a work queue starts no pod once one has succeeded
        return 0 if succeeded else int(spec["parallelism"])
    spans = (span.split("-") for span in as_text(status.get("failedIndexes")).split(",") if span)
    given_up = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    return int(min(spec["parallelism"], spec["completions"] - succeeded - given_up))

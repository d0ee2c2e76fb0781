"""Whether a workload has got where `why --wait` waits for it to get, or never will."""

from datetime import timedelta
from enum import Enum

from gpuwarden.cluster.inventory.capacity import may_grow_unseen
from gpuwarden.diagnosis.case import Case, Cases
from gpuwarden.diagnosis.controllers import has_finished, has_succeeded, is_built_in, rolling_out_to
from gpuwarden.diagnosis.described_pods import as_workload
from gpuwarden.diagnosis.explain import explain
from gpuwarden.diagnosis.pod_status import TERMINATING, has_failed
from gpuwarden.diagnosis.reason import Explanation, Reason
from gpuwarden.json_values import JsonMap, as_map, dig
from gpuwarden.kube.objects import condition_of, is_daemon_set, is_pod
from gpuwarden.kube.rollout import REVISION

_AUTOSCALERS_TURN = timedelta(minutes=1)


class Outcome(Enum):
    """The worst comes first. That of several workloads is the worst of theirs."""

    STUCK = "stuck"  # waiting will not cure it
    WAITING = "waiting"
    RUNNING = "running"
    COMPLETED = "completed"


def worst(outcomes: list[Outcome]) -> Outcome:
    return min(outcomes, key=list(Outcome).index)


def outcome_of(obj: JsonMap, cases: Cases, explanation: Explanation) -> Outcome:
    if not (case := cases.of_object(obj)) or _is_unseen(obj):
        return Outcome.WAITING
    if has_finished(obj) and (is_pod(obj) or case.kinds.row_of(obj).lifetime != "service"):
        return Outcome.COMPLETED if has_succeeded(obj) else Outcome.STUCK
    reasons = _of_new_pods(obj, case, cases, explanation)
    # Once all its pods run, one that failed earlier has been replaced.
    if _runs(obj, case) and all(each.cause == "failed" for each in reasons):
        return Outcome.RUNNING
    lasting = {each.cause for each in reasons if not each.waiting_may_cure}
    if not lasting or (lasting == {"never-fits"} and _autoscaler_may_answer(case, explanation)):
        return Outcome.WAITING
    return Outcome.STUCK


def _autoscaler_may_answer(case: Case, explanation: Explanation) -> bool:
    """Whether it is too early to tell that no pool, of those that we cannot see, will grow for the workload."""
    cluster, since = case.cluster, explanation.since
    is_new = since is not None and cluster.now - since < _AUTOSCALERS_TURN
    return is_new and may_grow_unseen(cluster.policy.inventory_in(cluster.facts))


def _is_unseen(obj: JsonMap) -> bool:
    """Whether its controller has yet to see its latest change, so that its status and its pods are of the old one."""
    seen = dig(obj, ("status", "observedGeneration"))
    return type(seen) is int and seen < obj["metadata"].get("generation", 0) and is_built_in(obj) and not is_pod(obj)


def _of_new_pods(obj: JsonMap, case: Case, cases: Cases, explanation: Explanation) -> list[Reason]:
    """Its reasons, but for those of a Deployment's old pods: the change that is rolling out may be their cure."""
    newest = rolling_out_to(obj, case.parts) if dig(obj, REVISION) else None
    if newest and (of_newest := cases.of_object(newest)):
        return explain(of_newest).reasons
    return explanation.reasons


def _runs(obj: JsonMap, case: Case) -> bool:
    """Whether it has all the pods that it wants, and each is ready or has completed."""
    if not all(map(has_failed, case.pods)) or case.untroubled.keys() - {"running", "completed", TERMINATING}:
        return False
    if not all(_has_rolled_out(part) for part in case.parts if is_built_in(part)):
        return False
    if _has_scaled_to_zero(obj, case):
        return True
    if case.unfilled:
        return False
    if case.kinds.row_of(obj).periodic:  # between its runs there is nothing to wait for
        return bool(case.untroubled["running"] or not case.pods)
    if is_pod(obj) or (is_built_in(obj) and obj["kind"] == "Job"):
        return case.untroubled["running"] > 0
    if is_built_in(obj):
        return True
    # An operator's status has no counts that we know, so its pods are counted against its spec.
    sets = as_workload(obj, case.cluster.policy).pod_sets
    wanted = sum(each.least or each.count or 0 for each in sets if not (each.shares_pods or each.runs_later))
    return case.untroubled["running"] > 0 and case.untroubled["running"] + case.untroubled["completed"] >= wanted


def _has_scaled_to_zero(obj: JsonMap, case: Case) -> bool:
    """Whether it is an operator's server that needs no pod, and is ready without one as of its latest change."""
    if is_pod(obj) or is_built_in(obj) or case.kinds.row_of(obj).lifetime != "service" or case.untroubled["running"]:
        return False
    ready, generation = condition_of(obj, "Ready"), obj["metadata"].get("generation")
    seen = ready.get("observedGeneration") or dig(obj, ("status", "observedGeneration"))
    sets = as_workload(obj, case.cluster.policy).pod_sets
    # The count of a set that may scale to zero is 1, the pod that a request needs, so the field itself is read.
    needs_pods = any(each.count and dig(obj, each.count_path) not in (0, "0") for each in sets)
    return ready.get("status") == "True" and seen in (None, generation) and not needs_pods


def _has_rolled_out(part: JsonMap) -> bool:
    """Whether a built-in controller's pods are ready and of its latest template, as `kubectl rollout status` asks."""
    if part["kind"] in ("Job", "CronJob"):
        return True
    spec, status = part["spec"], as_map(part.get("status"))
    if not status.get("observedGeneration") or _is_unseen(part):
        return False
    strategy = as_map(spec.get("updateStrategy"))
    if is_daemon_set(part["kind"]):
        wanted, ready, updated = (
            status.get(key, 0) for key in ("desiredNumberScheduled", "numberAvailable", "updatedNumberScheduled")
        )
    else:
        wanted, ready, updated = spec["replicas"], status.get("availableReplicas", 0), status.get("updatedReplicas", 0)
    if part["kind"] == "Deployment":
        return bool(ready >= wanted and updated >= max(wanted, status.get("replicas", 0)))
    to_update = wanted - (dig(strategy, ("rollingUpdate", "partition")) or 0)
    return bool(ready >= wanted and (strategy.get("type") != "RollingUpdate" or updated >= to_update))

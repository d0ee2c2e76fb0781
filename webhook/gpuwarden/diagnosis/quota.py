"""Pods that a ResourceQuota has no room for."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from gpuwarden.cluster.facts.table import LIMIT_RANGES
from gpuwarden.cluster.scheduling.quota import (
    Charges,
    QuotaStatus,
    charged_resource,
    holds_for,
    pod_charges,
)
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.controllers import is_built_in
from gpuwarden.diagnosis.creation import OF_QUOTAS, Attempt, Refusal, Refuser, attempts, read_refusal
from gpuwarden.diagnosis.described_pods import as_workload, gpu_pod, gpu_pods
from gpuwarden.diagnosis.node_info import PodInfo, who_holds
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import name_of, reference_to
from gpuwarden.kube.quantity import Amount, amounts_in, show_amount
from gpuwarden.kube.quota import Quota, QuotaScope, read_quota
from gpuwarden.kube.workload import GangCause
from gpuwarden.regex import regex
from gpuwarden.rules import RULE_OF_CEILING
from gpuwarden.rules.context import claims_in
from gpuwarden.rules.registry import Ceiling
from gpuwarden.rules.violation import Certainty
from gpuwarden.wording import counted, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.requests import DefaultedPod

_RULE = RULE_OF_CEILING[Ceiling.QUOTA]
_FIGURES = regex(r"(requested|used|limited): (\S+)")


class _QuotaShortage(Struct):
    """One key of one quota, with no room for the next pod."""

    quota: JsonMap
    key: str
    hard: Amount
    used: Amount
    each: Amount  # what the next pod is charged
    attempts: list[Attempt] = field(default_factory=list)
    lacking: Amount = 0  # what all the missing pods are charged
    is_current: bool = True  # false where the figures are those of the refusal

    @property
    def resource(self) -> str:
        return charged_resource(self.key)[1]


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    shortages: dict[tuple[str, str], _QuotaShortage] = {}
    for attempt in attempts(case, cluster):
        refusal = read_refusal(attempt.error)
        quotas = cluster.objects("", "ResourceQuota", case.namespace)
        found = list(_shortages(attempt, refusal, quotas, cluster))
        for shortage in found:
            first = shortages.setdefault((name_of(shortage.quota), shortage.key), shortage)
            if first is not shortage:
                first.attempts.append(attempt)
                first.lacking += shortage.lacking
        if refusal and refusal.by in OF_QUOTAS and not (found and refusal.by is Refuser.FULL_QUOTA):
            yield _as_told(attempt, refusal, cluster)
        elif not (found or attempt.error):
            certain = (each for each in case.findings(attempt.part) if each.certainty is Certainty.CERTAIN)
            yield from (Reason("quota", each.problem, each.remedy, _RULE) for each in certain if each.rule == _RULE)
    # Those about devices go first; otherwise the quota's own order holds.
    for shortage in sorted(shortages.values(), key=lambda each: "/" not in each.key):
        users = _users(shortage, case, cluster)
        message, *details = _facts(shortage, users, cluster)
        remedy, passes = _remedy(shortage, users, case, cluster)
        yield Reason("quota", message, remedy, details=tuple(details), waiting_may_cure=passes)


def _figures(refusal: Refusal) -> dict[str, Charges]:
    """A refusal's figures by section, from `requested: cpu=2,pods=1, used: cpu=7,pods=3, limited: cpu=8,pods=3`."""
    return {
        section: amounts_in(dict(pair.partition("=")[::2] for pair in pairs.rstrip("]").split(",")))
        for section, pairs in _FIGURES.findall(refusal.words)
    }


def _shortages(
    attempt: Attempt, refusal: Refusal | None, quotas: Sequence[JsonMap] | None, cluster: ClusterReader
) -> Iterator[_QuotaShortage]:
    refuser, told = (refusal.name, _figures(refusal)) if refusal and refusal.by is Refuser.FULL_QUOTA else ("", {})
    is_current = quotas is not None
    if quotas is None:
        quotas = [{"metadata": {"name": refuser}}] if refuser else []
    for quota in quotas:
        status = QuotaStatus.of(quota) if is_current else QuotaStatus(told.get("limited", {}), told.get("used", {}))
        sets = list(_pod_sets(attempt.part, quota, cluster)) if attempt.creates == "pods" else []
        # The refusal knows best: admission may have added to the pod.
        requested = told.get("requested", {}) if name_of(quota) == refuser else {}
        next_pod = {
            key: requested.get(key) or max((charges.get(key, 0) for _, charges in sets), default=0)
            for key in status.hard
        }
        for key in status.excess(next_pod):
            lacking = _lacking(attempt, next_pod[key], [(count, charges.get(key, 0)) for count, charges in sets])
            yield _QuotaShortage(
                quota, key, status.hard[key], status.used[key], next_pod[key], [attempt], lacking, is_current
            )


def _pod_sets(part: JsonMap, quota: JsonMap, cluster: ClusterReader) -> Iterator[tuple[int, Charges]]:
    """The number of pods in each set that the quota holds for, and what one is charged."""
    policy = cluster.policy
    limit_ranges = cluster.facts.of(LIMIT_RANGES).in_namespace(part["metadata"]["namespace"])
    for pod_set in as_workload(part, policy).pod_sets:
        pod = DefaultedPod(GpuPod(part, pod_set.location, policy.families), limit_ranges)
        if (pod_set.count or is_built_in(part)) and not pod_set.shares_pods and holds_for(read_quota(quota), pod):
            yield pod_set.count or 0, pod_charges(pod)


def _lacking(attempt: Attempt, each: Amount, sets: Sequence[tuple[int, Amount]]) -> Amount:
    """What all the missing pods are charged."""
    if is_built_in(attempt.part) or len(sets) < 2:
        return each * attempt.missing
    # Which roles are missing is not known, so the remedy allows for the largest.
    total: Amount = 0
    left = attempt.missing
    for count, charge in sorted(sets, key=lambda row: -row[1]):
        total += min(count, left) * charge
        left -= min(count, left)
    return max(total, each)


def _users(shortage: _QuotaShortage, case: Case, cluster: ClusterReader) -> list[PodInfo]:
    users = _charged(cluster, case.namespace, read_quota(shortage.quota).scopes, shortage.key)
    # An unreadable quota may have scopes, so name these pods only if they add up to what the refusal says is used.
    return users if shortage.is_current or _held(users, shortage.resource) == shortage.used else []


@once_per_cluster
def _charged(cluster: ClusterReader, namespace: str, scopes: tuple[QuotaScope, ...], key: str) -> list[PodInfo]:
    resource, users = charged_resource(key)[1], cluster.pods(namespace)
    if scopes or key.startswith("limits."):  # a PodInfo has neither scopes nor limits, so read the pods
        quota = Quota({}, scopes, names_namespace=True)
        pods = (DefaultedPod(gpu_pod(pod, cluster.policy), {}) for pod in cluster.objects("", "Pod", namespace) or ())
        charges = {name_of(each.pod.object): pod_charges(each).get(key, 0) for each in pods if holds_for(quota, each)}
        users = [replace(each, amounts={resource: charges.get(each.name, 0)}) for each in users]
    return [each for each in users if each.amounts.get(resource)]


def _held(users: Sequence[PodInfo], resource: str) -> Amount:
    return sum(each.amounts[resource] for each in users)


def _facts(shortage: _QuotaShortage, users: Sequence[PodInfo], cluster: ClusterReader) -> Iterator[str]:
    """The cause, and then the details."""
    attempt, resource = shortage.attempts[0], shortage.resource
    hard, used, each = (show_amount(resource, amount) for amount in (shortage.hard, shortage.used, shortage.each))
    by = f" by {who_holds(users, resource, cluster.now)}" if users else ""
    next_one = "the next pod" if attempt.creates == "pods" else f"the next {attempt.creates}"
    left = show_amount(resource, max(shortage.hard - shortage.used, 0))
    told = "" if shortage.is_current else f" (as it was told{attempt.ago(cluster.now)})"
    yield (
        f"ResourceQuota {quote(name_of(shortage.quota))} has {left} {shortage.key} left, "
        f"and {next_one} of {attempt.controller} needs {each}"
    )
    yield f"it allows {hard} {shortage.key}, with {used} used{by}{told}"
    if (missing := sum(one.missing for one in shortage.attempts)) > 1:
        yield f"{missing} pods are missing"


def _remedy(shortage: _QuotaShortage, users: Sequence[PodInfo], case: Case, cluster: ClusterReader) -> tuple[str, bool]:
    """What to do, and whether the end of other pods would do as well."""
    resource, hard = shortage.resource, shortage.hard
    raise_it = f"have the quota raised to {show_amount(resource, shortage.used + shortage.lacking)}"
    if shortage.each > hard:
        smaller = f"ask for {show_amount(resource, hard)} or less in each pod" if hard else "use another namespace"
        return f"{smaller}, or {raise_it}; even an empty namespace has no room for one", False
    whole = case.top or case.parts[0]
    kinds, families = cluster.policy.workloads, cluster.policy.families
    pods = gpu_pods(whole, cluster.policy)
    workload = GpuWorkload(whole, pods, kinds, families, claims_in(cluster.facts, case.namespace))
    # The pods of a Deployment's older ReplicaSet will go, so they do not count as its own.
    uids = {each.part["metadata"]["uid"] for each in shortage.attempts}
    if is_built_in(whole):
        own = [each for each in users if each.controller_uid in uids]
    else:
        own = [each for each in users if each.workload == reference_to(whole)]
    together = _held(own, resource) + shortage.lacking
    if together <= hard:
        over = show_amount(resource, shortage.used + shortage.lacking - hard)
        return f"free {over} {resource} by ending or shrinking what uses the quota, or {raise_it}", True
    gang = workload.gang
    is_gang = workload.group_gangs or (gang and (gang.interdependent or gang.cause is not GangCause.KUEUE))
    if workload.runs_to_completion and not is_gang:
        return f"let the pods that use it finish, as its own can take turns; to run them all at once, {raise_it}", True
    fitting = counted(int(max(hard - shortage.used + _held(own, resource), 0) // shortage.each), "such pod")
    return (
        f"{raise_it}, or run fewer or smaller pods (there is room for {fitting}); "
        f"together they need {show_amount(resource, together)}, more than even an empty namespace has"
    ), False


def _as_told(attempt: Attempt, refusal: Refusal, cluster: ClusterReader) -> Reason:
    quota = f"ResourceQuota {quote(refusal.name)}"
    passes = refusal.by in (Refuser.FULL_QUOTA, Refuser.UNCOUNTED_QUOTA)
    match refusal.by:
        case Refuser.FULL_QUOTA:
            problem, remedy = f"{quota} had no room then; it is no longer in the way", attempt.retry
        case Refuser.DEMANDING_QUOTA:
            problem = f"{quota} counts values that a container lacks: {refusal.words}"
            remedy = "set those values under resources, or have a LimitRange give defaults"
        case Refuser.UNCOUNTED_QUOTA:
            problem = f"the use of {quota} had not been counted"
            remedy = "wait for the quota controller; if it lasts, tell the platform team"
        case Refuser.MISSING_QUOTA:
            problem = f"the cluster allows that only under a ResourceQuota for it: {refusal.words}"
            remedy = "drop what that names from the pod, or have such a quota created in the namespace"
        case _:
            problem = f"a LimitRange refused: {refusal.words.rstrip(']')}"
            remedy = "bring the pod's resources within that, or have the LimitRange changed"
    return Reason("quota", f"{attempt.failure(cluster.now)}, as {problem}", remedy, waiting_may_cure=passes)

"""The reason `scale-up`: an autoscaler tried to add a node that the pod could use, and failed.

While it is still trying for the first time, the pod is only `busy`.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from gpuwarden.cluster.inventory.capacity import CountedPod, Placement, group_sizes, may_grow_unseen
from gpuwarden.cluster.inventory.pool import AKS_POOL, EKS_GROUP, GKE_POOL, KARPENTER_POOL, Pool
from gpuwarden.cluster.scale_up_failures import (
    STATUS_NAME,
    STATUS_NAMESPACE,
    Backoff,
    backoffs_in,
    failure_in,
    pool_of_group,
    short_group_name,
)
from gpuwarden.diagnosis.ailing_nodes import STARTS_WITHIN, ailing_for
from gpuwarden.diagnosis.candidates import candidates_of
from gpuwarden.diagnosis.case import Case, scheduling_key
from gpuwarden.diagnosis.cluster_reader import ClusterReader, by_name, once_per_cluster
from gpuwarden.diagnosis.events import OF_CLUSTER_OBJECTS, last_seen, recent_events
from gpuwarden.diagnosis.pod_status import RECENT
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import condition_of, has_condition, name_of
from gpuwarden.kube.schedulers import scheduling_gates
from gpuwarden.kube.selectors import from_expressions
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.wording import listing, quote
from gpuwarden.workload.crashes.redaction import quotation
from gpuwarden.workload.gpu_pod import GpuPod

_KARPENTER = "karpenter.sh"
_TRIGGERED, _NOT_TRIGGERED, _FAILED = "TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp"
_IN_BACKOFF = "in backoff after failed scale-up"
_ONLY_BACKOFF = regex(rf"[^:]*: [0-9]+ {_IN_BACKOFF}")
_TRIGGERED_GROUP = regex(r"\{(\S{1,500}) [0-9]+->")
_NOMINATED_CLAIM = regex(r"nodeclaim/([a-z0-9.-]+)")
# Karpenter's words once the cloud has refused all that the pod could use. It says so of a zone that has none, too.
_NO_OFFERING = regex(r"Failed to schedule pod, .*(required offering|filtered out all available instance types)")
_NOT_YET_TRIED = ("", "AwaitingReconciliation")
_CLAIMS_THAT_SHOW_FAILURE = 3
_ASK = "ask the platform team to read the autoscaler's log, or allow the pod other zones or kinds of GPU"


class _FailedAttempt(Struct, frozen=True):
    who: str
    pool: str  # empty if it is not known
    words: str  # the autoscaler's own
    when: datetime | None = None


class _SuitablePools(Struct, frozen=True):
    """The names of the pools whose nodes would suit one shape of pod."""

    suitable: frozenset[str]
    growing: frozenset[str]  # known to be below their limits
    of_karpenter: frozenset[str]


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    for pod in case.waiting:
        if reason := autoscaler_reason(pod, case):
            yield reason


def autoscaler_reason(pod: GpuPod, case: Case) -> Reason | None:
    """That an autoscaler failed to add a node for a waiting pod, or is adding the only one that the pod could use."""
    key, found = (pod.object["metadata"]["uid"], case.named), _reasons_by_pod(case.cluster)
    if key not in found:
        found[key] = _find_reason(pod, case)
    return found[key]


@once_per_cluster
def _reasons_by_pod(cluster: ClusterReader) -> dict[tuple[str, bool], Reason | None]:
    """The answers so far. `never-fits` and the reasons of room depend on them too."""
    return {}


def _find_reason(pod: GpuPod, case: Case) -> Reason | None:
    cluster = case.cluster
    if scheduling_gates(pod.spec) or not (case.named or _may_have_autoscaler(cluster)):
        return None
    candidates = candidates_of(pod, cluster)
    if candidates and candidates.will_be_bound:
        return None
    attempts = _Attempts(pod, case)
    may_get_room = bool(candidates and candidates.in_service)
    if failure := attempts.failure():
        return _in_words(failure, attempts.under_way(after=failure.when), may_get_room=may_get_room)
    if may_get_room or not (event := attempts.under_way()) or ailing_for(pod, cluster).nodes:
        return None
    remedy = "wait for the new node; if none comes, ask the platform team"
    return Reason(
        "busy",
        "the autoscaler is adding a node for it",
        remedy,
        evidence=quotation(_words(event)),
        waiting_may_cure=True,
    )


def autoscaler_refusal(pod: GpuPod, case: Case) -> str:
    """The words in which an autoscaler last declined to add a node for the pod; empty if none has."""
    events = case.events_of(pod.object) if case.named or _may_have_autoscaler(case.cluster) else ()
    return next((quotation(_words(each)) for each in reversed(events) if _is_refusal(each)), "")


def _in_words(failure: _FailedAttempt, retry: JsonMap | None, *, may_get_room: bool) -> Reason:
    known = failure_in(failure.words)
    where = f"to {quote(failure.pool)}" if failure.pool else "for it"
    return Reason(
        "scale-up",
        f"{failure.who} failed to add a node {where}" + (f": {known.says}" if known else ""),
        known.remedy if known else _ASK,
        evidence=quotation(failure.words),
        details=(f"it is trying again: {quotation(_words(retry))}",) if retry else (),
        waiting_may_cure=may_get_room or bool(retry) or not known or known.waiting_may_cure,
    )


class _Attempts:
    """What the autoscalers report of their attempts to start a node for one pod."""

    def __init__(self, pod: GpuPod, case: Case) -> None:
        self._pod, self._cluster = pod, case.cluster
        self._events = case.events_of(pod.object)

    def failure(self) -> _FailedAttempt | None:
        """The failure that is told best: one with a known cause goes before one without."""
        found = [*self._of_cluster_autoscaler(), *self._of_karpenter()]
        return next((each for each in found if failure_in(each.words)), next(iter(found), None))

    def under_way(self, after: datetime | None = None) -> JsonMap | None:
        """The Event of an attempt that may yet succeed, if that is the autoscaler's last word."""
        last = next((each for each in reversed(self._events) if _is_attempt(each) or _is_refusal(each)), None)
        if not last or not _is_attempt(last) or not (when := last_seen(last)):
            return None
        return last if self._cluster.now - when < STARTS_WITHIN and (after is None or when > after) else None

    def _latest(self, reason: str) -> JsonMap:
        return next((each for each in reversed(self._events) if each.get("reason") == reason), {})

    @lazy
    def _pools(self) -> _SuitablePools:
        key, found = scheduling_key(self._pod.spec), _pools_by_shape(self._cluster)
        if key not in found:
            found[key] = _pools_for(self._pod, self._cluster)
        return found[key]

    def _of_cluster_autoscaler(self) -> Iterator[_FailedAttempt]:
        who, refusal = "the cluster autoscaler", self._latest(_NOT_TRIGGERED)
        if failed := self._latest(_FAILED):
            yield _FailedAttempt(who, "", _words(failed), last_seen(failed))
        tried = [
            short_group_name(group)
            for each in self._events
            if each.get("reason") == _TRIGGERED
            for group in _TRIGGERED_GROUP.findall(_words(each))
        ]
        if not (tried or refusal or self._pools.growing - self._pools.of_karpenter):
            return
        backoffs = _backoffs(self._cluster)
        last_try = last_seen(self._latest(_TRIGGERED))
        for each, pool in backoffs:
            if each.group in tried or (pool in self._pools.suitable and not self.under_way()):
                # The latest attempt is a new one only if it is for another group.
                when = self._cluster.now if tried[-1:] == [each.group] else None
                yield _FailedAttempt(who, pool or each.group, each.error or f"{each.group} is in backoff", when)
        if _IN_BACKOFF in _words(refusal) and not (last_try and last_try > (last_seen(refusal) or last_try)):
            # It counts every group in backoff, even one that the pod could not use.
            is_only_cause = _ONLY_BACKOFF.fullmatch(_words(refusal))
            if tried or (not backoffs and (is_only_cause or self._pools.growing)):
                yield _FailedAttempt(who, tried[-1] if tried else "", _words(refusal), last_seen(refusal))

    def _of_karpenter(self) -> Iterator[_FailedAttempt]:
        who, pools = "Karpenter", self._pools.of_karpenter
        nominated = [
            name for each in self._events if _is_attempt(each) for name in _NOMINATED_CLAIM.findall(_words(each))
        ]
        if not (nominated or pools):
            return
        claims = by_name(self._cluster, _KARPENTER, "NodeClaim") or {}
        if nominated and has_condition(claims.get(nominated[-1], {}), "Launched"):
            return
        for claim in _unlaunched_claims(self._cluster):
            pool, launched = _pool_of_claim(name_of(claim)), condition_of(claim, "Launched")
            if name_of(claim) in nominated or (pool in pools and self._would_suit(claim)):
                yield _FailedAttempt(who, pool, _words(launched, with_reason=True), self._cluster.now)
        is_refused = any(_NO_OFFERING.match(_words(each)) for each in self._events)
        for event in _capacity_errors(self._cluster) if nominated or is_refused else ():
            name = as_text(dig(event, ("involvedObject", "name")))
            if name in nominated or (is_refused and _pool_of_claim(name) in pools):
                yield _FailedAttempt(who, _pool_of_claim(name), _words(event, with_reason=True), last_seen(event))
        yield from self._of_node_pools(pools or frozenset(map(_pool_of_claim, nominated)))
        if len(set(nominated)) >= _CLAIMS_THAT_SHOW_FAILURE:
            words = f"the pod was nominated for one NodeClaim after another: {listing(nominated)}"
            yield _FailedAttempt(who, _pool_of_claim(nominated[-1]), words)

    def _of_node_pools(self, names: frozenset[str]) -> Iterator[_FailedAttempt]:
        """The failure of the pod's NodePools, if every one of them has failed to register its last nodes."""
        node_pools = by_name(self._cluster, _KARPENTER, "NodePool") or {}
        health = {name: condition_of(node_pools.get(name, {}), "NodeRegistrationHealthy") for name in sorted(names)}
        if all(each.get("status") == "False" for each in health.values()):
            yield from (
                _FailedAttempt("Karpenter", name, _words(each, with_reason=True)) for name, each in health.items()
            )

    def _would_suit(self, claim: JsonMap) -> bool:
        """Whether a NodeClaim that was made for other pods is for a node like the one that this pod needs."""
        asked = as_map(dig(claim, ("spec", "resources", "requests")))
        requirements = from_expressions(as_list(dig(claim, ("spec", "requirements"))))
        values = {each.key: each.values for each in requirements if each.operator == "In"}
        return any(device.name in asked for device in self._pod.devices) and any(
            all(any(map(need.accepts, values[need.key])) for need in term if need.key in values)
            for term in self._pod.placements()
        )


def _is_attempt(event: JsonMap) -> bool:
    reason = event.get("reason")
    return reason == _TRIGGERED or (reason == "Nominated" and "nodeclaim/" in _words(event))


def _is_refusal(event: JsonMap) -> bool:
    return event.get("reason") in (_FAILED, _NOT_TRIGGERED) or _words(event).startswith("Failed to schedule pod, ")


def _words(report: JsonMap, *, with_reason: bool = False) -> str:
    """The message of an Event or a condition."""
    return ": ".join(filter(None, (as_text(report.get("reason")) * with_reason, as_text(report.get("message")))))


def _pool_of_claim(name: str) -> str:
    """The NodePool that a NodeClaim is named after. The name is all that is left of one that found no capacity."""
    return name.rpartition("-")[0]


def _names_of(pool: Pool) -> Iterator[str]:
    yield pool.spec.node_group or pool.name
    yield from (pool.labels[key] for key in (GKE_POOL, EKS_GROUP, AKS_POOL) if key in pool.labels)


def _pools_for(pod: GpuPod, cluster: ClusterReader) -> _SuitablePools:
    inventory = cluster.policy.inventory_in(cluster.facts)
    placement = Placement(pod, inventory)
    pools = [pool for pool in (*inventory.pools, *inventory.unknown_pools) if placement.nodes_of(pool)]
    growing = frozenset(each.name for each in group_sizes(CountedPod.of(placement), inventory) if not each.reached)
    of_karpenter = frozenset(pool.labels[KARPENTER_POOL] for pool in pools if KARPENTER_POOL in pool.labels)
    return _SuitablePools(frozenset(name for pool in pools for name in _names_of(pool)), growing, of_karpenter)


@once_per_cluster
def _pools_by_shape(cluster: ClusterReader) -> dict[bytes, _SuitablePools]:
    return {}


@once_per_cluster
def _may_have_autoscaler(cluster: ClusterReader) -> bool:
    """False for a cluster of known nodes that show no cloud, where a sweep need not read every namespace's Events."""
    inventory = cluster.policy.inventory_in(cluster.facts)
    return not inventory.pools or inventory.has_declared or may_grow_unseen(inventory)


@once_per_cluster
def _backoffs(cluster: ClusterReader) -> list[tuple[Backoff, str | None]]:
    """The cluster autoscaler's groups that are in backoff, each with its pool if that is known."""
    status = as_text(dig(cluster.named("", "ConfigMap", STATUS_NAMESPACE, STATUS_NAME), ("data", "status")))
    pools = {name for pool in cluster.policy.inventory_in(cluster.facts).pools for name in _names_of(pool)}
    current = (each for each in backoffs_in(status) if not each.probed or cluster.now - each.probed < RECENT)
    return [(each, pool_of_group(each.group, pools)) for each in current]


@once_per_cluster
def _unlaunched_claims(cluster: ClusterReader) -> Sequence[JsonMap]:
    """The NodeClaims that Karpenter failed to launch. It marks that as Unknown with a reason, and not as False."""
    launches = ((each, condition_of(each, "Launched")) for each in cluster.objects(_KARPENTER, "NodeClaim") or ())
    return [each for each, it in launches if it.get("status") != "True" and it.get("reason", "") not in _NOT_YET_TRIED]


@once_per_cluster
def _capacity_errors(cluster: ClusterReader) -> Sequence[JsonMap]:
    """The recent Events of NodeClaims for which the cloud had no machine, newest first."""
    events = reversed(recent_events(cluster, OF_CLUSTER_OBJECTS))
    return [each for each in events if each.get("reason") == "InsufficientCapacityError"]

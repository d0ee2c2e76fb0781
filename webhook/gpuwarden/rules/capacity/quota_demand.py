"""What each pod set of a workload is charged, and how much of that must exist at once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from gpuwarden.cluster.scheduling.quota import POD_COUNTS, Charges, claim_charges, holds_for, pod_charges
from gpuwarden.json_values import as_list, as_map, as_text
from gpuwarden.kube.gang import GangCause
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.quota import LimitRange, Quota
from gpuwarden.kube.workload import PodSet
from gpuwarden.workload.claims import Claims, shared_claims
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.requests import DefaultedPod


class ChargedSet(Struct, frozen=True):
    pod_set: PodSet
    defaulted: DefaultedPod
    of_pod: Charges
    own_claims: list[Counter[str]]  # each pod gets these anew, from templates
    shared_claims: dict[str, Counter[str]]  # by ResourceClaim, which is charged once

    def each(self, quota: Quota) -> Charges:
        """What one more pod adds. Claims have no scope, so a quota with any passes them over."""
        if quota.scopes:
            return self.of_pod if holds_for(quota, self.defaulted) else {}
        return {**self.of_pod, **_added(self.own_claims)} if self.own_claims else self.of_pod

    def alone(self, quota: Quota) -> list[tuple[str, Amount]]:
        """By the quota's keys, what one pod is charged with all its claims."""
        charges = {key: amount for key, amount in self.each(quota).items() if key in quota.hard}
        for claim in () if quota.scopes else self.shared_claims.values():
            charges |= {key: charges.get(key, 0) + amount for key, amount in claim.items() if key in quota.hard}
        return sorted(charges.items(), key=lambda item: _devices_first(item[0]))


class Together(Enum):
    """Why pods must exist at once."""

    GANG = auto()  # none is of use without the others
    QUEUED = auto()  # Kueue admits them as one, though they might then take turns
    REPLICAS = auto()  # those that fit run, and the rest are never made


class Need(Struct, frozen=True):
    amount: Amount
    pods: list[tuple[ChargedSet, int, Amount]]  # a set, how many of its pods, and the charge for each


def charged_sets(
    workload: GpuWorkload, limit_ranges: Mapping[str, LimitRange], claims: Claims, *, is_patch: bool
) -> Iterator[ChargedSet]:
    """Those with GPUs, and those that are sure to run beside them. A set that is scaled to zero makes no pod."""
    known = {kind: _ChargedClaims(specs) for kind, specs in claims.items()}
    for pod_set, pod in zip(workload.pod_sets, workload.pods, strict=True):
        if pod_set.most == 0 or not (pod_set.count or workload.uses_gpus(pod)):
            continue
        defaulted = DefaultedPod(pod, limit_ranges, is_patch=is_patch or pod_set.shares_pods)
        charges = pod_charges(defaulted)
        if pod_set.shares_pods:
            charges = {key: amount for key, amount in charges.items() if key not in POD_COUNTS}
        own = [known["ResourceClaimTemplate"][name] for name in _claim_templates(pod)]
        shared = {name: known["ResourceClaim"][name] for name in shared_claims(pod).values()}
        yield ChargedSet(pod_set, defaulted, charges, own, shared)


class _ChargedClaims(dict[str, Counter[str]]):
    """Reads each claim once, however many pods name it. One that is not known is charged nothing."""

    def __init__(self, specs: Mapping[str, object]) -> None:
        self._specs = specs

    def __missing__(self, name: str) -> Counter[str]:
        return self.setdefault(name, claim_charges(self._specs[name]) if name in self._specs else Counter())


def _claim_templates(pod: Pod) -> Iterator[str]:
    for entry in map(as_map, as_list(pod.spec.get("resourceClaims"))):
        source = as_map(entry.get("source")) or entry  # nested before Kubernetes 1.31
        yield as_text(source.get("resourceClaimTemplateName"))


def _added(claims: Sequence[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for claim in claims:
        total.update(claim)
    return total


def why_together(workload: GpuWorkload) -> Together | None:
    """None where its pods can take turns, or we cannot tell."""
    gang = workload.gang
    if gang and (gang.interdependent or gang.cause is GangCause.SCHEDULER):
        return Together.GANG
    if gang and workload.queue_name and gang.size and workload.runs_to_completion:
        return Together.QUEUED
    return Together.REPLICAS if workload.is_service or workload.group == "ray.io" else None


def needs(counted: Sequence[tuple[ChargedSet, int]], quota: Quota, gang_size: int = 0) -> dict[str, Need]:
    """By the quota's keys, what these numbers of pods are charged. A larger gang is filled with its cheapest pods."""
    rows = [(each, count, each.each(quota)) for each, count in counted]
    claims = {name: claim for each, count in counted if count for name, claim in each.shared_claims.items()}
    shared = Counter[str]() if quota.scopes else _added(list(claims.values()))
    lacking = gang_size - sum(count for each, count in counted if not each.pod_set.shares_pods)
    found = {}
    for key in quota.hard.keys() & set(shared).union(*(charges for _, _, charges in rows)):
        pods, to_fill = [], max(lacking, 0)
        for each, count, charges in sorted(rows, key=lambda row: row[2].get(key, 0)):
            extra = 0 if each.pod_set.shares_pods else min(to_fill, max((each.pod_set.count or 0) - count, 0))
            to_fill -= extra
            if count + extra and key in charges:
                pods.append((each, count + extra, charges[key]))
        found[key] = Need(shared[key] + sum(count * charge for _, count, charge in pods), pods)
    return {key: found[key] for key in sorted(found, key=_devices_first)}


def _devices_first(key: str) -> tuple[bool, str]:
    """Only the first fault is told, and one about GPUs says the most."""
    return "/" not in key, key

"""What a ResourceQuota charges a pod, a claim and a whole workload, and which pods it holds for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX
from gpuwarden.cluster.facts.devices import DeviceClass
from gpuwarden.cluster.facts.snapshot import Facts
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.quantity import (
    STANDARD_RESOURCES,
    Amount,
    amounts_in,
    is_extended_resource,
    parse_quantity,
    show_amount,
)
from gpuwarden.kube.quota import LimitRange, Quota, QuotaScope
from gpuwarden.kube.workload import PodSet
from gpuwarden.work import spend
from gpuwarden.workload.claims import ALL_DEVICES, Claims, claim_references, device_requests
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.requests import COMPUTE, DefaultedPod, overhead_of, with_overhead

T = TypeVar("T", Quota, LimitRange)
Charges = dict[str, Amount]  # by the key in a quota's `hard`
POD_COUNTS = ("pods", "count/pods")
CLAIM_COUNT = "count/resourceclaims.resource.k8s.io"
DEVICES_SUFFIX = ".deviceclass.resource.k8s.io/devices"
_CHARGE_FOR_ALL = 32  # allocationMode All is charged as the most devices that a claim can hold


def in_force(facts: Facts[T], namespace: str) -> Mapping[str, T]:
    """The ResourceQuotas or LimitRanges that are known to be in a namespace.

    A checked file that names no namespace is filed under `default`, but may be meant for any, so it is left out.
    """
    found = facts.in_namespace(namespace)
    if facts.listed or namespace != "default":
        return found
    return {name: each for name, each in found.items() if each.names_namespace}


def hard_limits(quota: Quota) -> Iterator[tuple[str, Amount]]:
    spend(4 + 4 * len(quota.hard))
    return ((key, parse_quantity(text)) for key, text in quota.hard.items())


def charged_resource(key: str) -> tuple[str, str]:
    """The section of `resources` and the name in it that a quota's key stands for. Pods count as `pods`."""
    section, _, name = key.partition(".")
    if section in ("requests", "limits"):
        return section, name
    return "requests", "pods" if key in POD_COUNTS else key


def show_charge(key: str, amount: Amount) -> str:
    return show_amount(charged_resource(key)[1], amount)


def _devices_first(key: str) -> tuple[bool, str]:
    """The order of a quota's keys. Only the first fault is told, and one about GPUs says the most."""
    return "/" not in key, key


def pod_charges(defaulted: DefaultedPod) -> Charges:
    """What one pod is charged, without its claims. Only amounts above zero are listed."""
    overhead, limits = overhead_of(defaulted.pod), defaulted.total.limits
    charges: Charges = dict.fromkeys(POD_COUNTS, 1)
    for name, amount in with_overhead(defaulted.pod, defaulted.total.requests).items():
        if name in STANDARD_RESOURCES or name.startswith("hugepages-"):
            charges[name] = charges[f"requests.{name}"] = amount
        elif is_extended_resource(name):
            charges[f"requests.{name}"] = amount
    for name, limit in limits.items():
        if limit and name in STANDARD_RESOURCES:
            charges[f"limits.{name}"] = limit + overhead.get(name, 0)
    return {key: amount for key, amount in charges.items() if amount > 0}


def claim_charges(spec: Json) -> Counter[str]:
    """What a claim is charged. Of a request's alternatives, the largest of each class counts."""
    charges = Counter({CLAIM_COUNT: 1})
    for alternatives in device_requests(spec):
        largest: Counter[str] = Counter()
        for each in alternatives:
            key = each.device_class + DEVICES_SUFFIX
            largest[key] = max(largest[key], _CHARGE_FOR_ALL if each.devices == ALL_DEVICES else each.devices)
        charges.update(largest)
    return charges


class QuotaStatus(Struct, frozen=True):
    """What a quota allows, and how much of that is used."""

    hard: Charges
    used: Charges

    @classmethod
    def of(cls, quota: JsonMap) -> "QuotaStatus":
        return cls(amounts_in(dig(quota, ("status", "hard"))), amounts_in(dig(quota, ("status", "used"))))

    def excess(self, charges: Mapping[str, Amount]) -> Charges:
        """How far these further charges would go over the quota, for each key where they would."""
        counted = (key for key in self.hard if key in self.used and charges.get(key))
        return {key: over for key in counted if (over := self.used[key] + charges[key] - self.hard[key]) > 0}


class QuotaRoom(Struct, frozen=True, order=True):
    """How many copies of one pod a key of a quota allows."""

    pods: int
    quota: str
    key: str
    hard: Amount


def pods_within_quota(
    pod: Pod, quotas: Mapping[str, Quota], limit_ranges: Mapping[str, LimitRange]
) -> QuotaRoom | None:
    """The most such pods that an empty namespace may hold, and what sets that bound. None if nothing is known to."""
    if not quotas:
        return None
    defaulted = DefaultedPod(pod, limit_ranges)
    charges = pod_charges(defaulted)
    rooms = (
        QuotaRoom(max(hard // charges[key], 0), name, key, hard)
        for name, quota in quotas.items()
        if holds_for(quota, defaulted)
        for key, hard in hard_limits(quota)
        if key in charges
    )
    return min(rooms, default=None)


class ChargedSet(Struct, frozen=True):
    """A pod set, with what one of its pods and that pod's claims are charged."""

    pod_set: PodSet
    defaulted: DefaultedPod
    of_pod: Charges
    own_claims: list[Counter[str]]  # from ResourceClaimTemplates, so each pod has its own
    shared_claims: dict[object, Counter[str]]  # a ResourceClaim or a pod group's claim, which is charged once

    def each(self, quota: Quota) -> Charges:
        """What one more pod adds. Claims have no scope, so a quota with any passes them over."""
        spend(10 + len(self.of_pod) + 8 * len(self.own_claims) + 8 * len(self.shared_claims))
        if quota.scopes:
            return self.of_pod if holds_for(quota, self.defaulted) else {}
        of_claims = _added(self.own_claims)
        return self.of_pod | {key: self.of_pod.get(key, 0) + devices for key, devices in of_claims.items()}

    def alone(self, quota: Quota) -> list[tuple[str, Amount]]:
        """What one pod is charged with all its claims, for each of the quota's keys."""
        charges = {key: amount for key, amount in self.each(quota).items() if key in quota.hard}
        for claim in () if quota.scopes else self.shared_claims.values():
            charges |= {key: charges.get(key, 0) + amount for key, amount in claim.items() if key in quota.hard}
        return [(key, charges[key]) for key in sorted(charges, key=_devices_first)]


def charged_sets(
    workload: GpuWorkload, limit_ranges: Mapping[str, LimitRange], claims: Claims, *, is_patch: bool
) -> Iterator[ChargedSet]:
    """The pod sets with GPUs, and those that are sure to run beside them. A claim that is not known is free."""
    read: dict[tuple[str, str], Counter[str]] = {}  # each claim is read once, however many pods name it
    for pod_set, pod, membership in zip(workload.pod_sets, workload.pods, workload.groups, strict=True):
        if pod_set.most == 0 or not (pod_set.count or workload.uses_gpus(pod)):
            continue
        defaulted = DefaultedPod(pod, limit_ranges, is_patch=is_patch or pod_set.shares_pods)
        charges = pod_charges(defaulted)
        if pod_set.shares_pods:
            charges = {key: amount for key, amount in charges.items() if key not in POD_COUNTS}
        own: list[Counter[str]] = []
        shared: dict[object, Counter[str]] = {}
        for each in claim_references(pod):
            if each.target not in claims.get(each.kind, ()):
                continue
            if (key := (each.kind, each.target)) not in read:
                read[key] = claim_charges(claims[each.kind][each.target])
            if each.kind == "ResourceClaim":
                shared[each.target] = read[key]
            elif membership and membership.may_share(each):
                shared[membership.key, each] = read[key]
            else:
                own.append(read[key])
        yield ChargedSet(pod_set, defaulted, charges, own, shared)


def with_extended_charges(charged: ChargedSet, classes: Mapping[str, DeviceClass]) -> ChargedSet:
    """Adds what Kubernetes charges from 1.35 while DRAExtendedResource is on, as it is by default from 1.36.

    A device is then charged under its class's names as a resource too, however it was asked for.
    """

    def of_claim(claim: Counter[str]) -> Counter[str]:
        spend(4 + 4 * len(claim))
        charges = claim.copy()
        for key, devices in claim.items():
            name = key.removesuffix(DEVICES_SUFFIX)
            if name in classes and (resource := classes[name].extended_resource_name):
                charges[f"requests.{resource}"] = charges[f"requests.{DEVICE_CLASS_PREFIX}{name}"] = devices
        return charges

    requests = charged.defaulted.total.requests
    by_class = {f"requests.{name}": n for name, n in requests.items() if n and name.startswith(DEVICE_CLASS_PREFIX)}
    return replace(
        charged,
        of_pod=charged.of_pod | by_class,
        own_claims=list(map(of_claim, charged.own_claims)),
        shared_claims={name: of_claim(claim) for name, claim in charged.shared_claims.items()},
    )


class TotalCharge(Struct, frozen=True):
    """What several pods are charged under one key."""

    amount: Amount
    pods: list[tuple[ChargedSet, int, Amount]]  # a set, how many of its pods, and the charge for each


def total_charges(counted: Sequence[tuple[ChargedSet, int]], quota: Quota, gang_size: int) -> dict[str, TotalCharge]:
    """What these numbers of pods are charged, by the quota's keys. A larger gang is filled with its cheapest pods."""
    rows = [(each, count, each.each(quota)) for each, count in counted]
    claims = {name: claim for each, count in counted if count for name, claim in each.shared_claims.items()}
    shared = Counter[str]() if quota.scopes else _added(claims.values())
    lacking = gang_size - sum(count for each, count in counted if not each.pod_set.shares_pods)
    found = {}
    for key in quota.hard.keys() & set(shared).union(*(charges for _, _, charges in rows)):
        spend(10 + 6 * len(rows))
        pods, to_fill = [], max(lacking, 0)
        for each, count, charges in sorted(rows, key=lambda row: row[2].get(key, 0)):
            extra = 0 if each.pod_set.shares_pods else min(to_fill, max((each.pod_set.count or 0) - count, 0))
            to_fill -= extra
            if count + extra and key in charges:
                pods.append((each, count + extra, charges[key]))
        found[key] = TotalCharge(shared[key] + sum(count * charge for _, count, charge in pods), pods)
    return {key: found[key] for key in sorted(found, key=_devices_first)}


def _added(claims: Iterable[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for claim in claims:
        total.update(claim)
    return total


def holds_for(quota: Quota, defaulted: DefaultedPod) -> bool:
    """Whether the pod is sure to be in all the quota's scopes."""
    spend(2 + len(quota.scopes) * (4 + 6 * len(defaulted.containers)))
    return all(_is_in_scope(scope, defaulted) for scope in quota.scopes)


def _is_in_scope(scope: QuotaScope, defaulted: DefaultedPod) -> bool:
    spec = defaulted.pod.spec
    match scope.name:
        case "Terminating":
            return spec.get("activeDeadlineSeconds") is not None
        case "NotTerminating":
            return defaulted.is_whole and spec.get("activeDeadlineSeconds") is None
        case "BestEffort":
            return defaulted.is_whole and all(amount == 0 for amount in _amounts_for_qos(defaulted))
        case "NotBestEffort":
            return any(_amounts_for_qos(defaulted))
        case "PriorityClass":
            return _has_priority_class(scope, spec)
        case "CrossNamespacePodAffinity":
            return any(term.get("namespaces") or term.get("namespaceSelector") is not None for term in _pod_terms(spec))
    return False


def _amounts_for_qos(defaulted: DefaultedPod) -> Iterator[Amount | None]:
    judged = [defaulted.pod_level] if any(defaulted.pod_level.sections.values()) else defaulted.containers.values()
    return (section.get(name, 0) for resources in judged for section in resources.sections.values() for name in COMPUTE)


def _has_priority_class(scope: QuotaScope, spec: JsonMap) -> bool:
    name = as_text(spec.get("priorityClassName"))
    # A pod that names no class may get the cluster's default. Once that is settled, it has a `priority`.
    if not name and "priority" not in spec:
        return False
    spend(len(scope.values) // 8)
    is_listed = name in scope.values
    outcomes = {"In": is_listed, "NotIn": not is_listed, "Exists": bool(name), "DoesNotExist": not name}
    return outcomes.get(scope.operator, False)


def _pod_terms(spec: JsonMap) -> Iterator[JsonMap]:
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = as_map(dig(spec, ("affinity", kind)))
        spend(4 * sum(len(as_list(terms)) for terms in affinity.values()))
        yield from map(as_map, as_list(affinity.get("requiredDuringSchedulingIgnoredDuringExecution")))
        for weighted in as_list(affinity.get("preferredDuringSchedulingIgnoredDuringExecution")):
            yield as_map(dig(weighted, ("podAffinityTerm",)))

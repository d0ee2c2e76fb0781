"""What a pod and its claims are charged by a ResourceQuota, and whether the quota holds for the pod."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.quantity import Amount, parse_quantity
from gpuwarden.kube.quota import LimitRange, Quota, QuotaScope
from gpuwarden.kube.resource_names import is_extended_resource
from gpuwarden.workload.claims import ALL_DEVICES, device_requests
from gpuwarden.workload.requests import COMPUTE, DefaultedPod, overhead_of, with_overhead

Charges = dict[str, Amount]  # by the key in a quota's `hard`
POD_COUNTS = ("pods", "count/pods")
CLAIM_COUNT = "count/resourceclaims.resource.k8s.io"
DEVICES_SUFFIX = ".deviceclass.resource.k8s.io/devices"
_STANDARD = (*COMPUTE, "ephemeral-storage")
_CHARGE_FOR_ALL = 32  # allocationMode All is charged as the most devices that a claim can hold


class QuotaRoom(Struct, frozen=True, order=True):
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


def hard_limits(quota: Quota) -> Iterator[tuple[str, Amount]]:
    return ((key, parse_quantity(text)) for key, text in quota.hard.items())


def charged_resource(key: str) -> tuple[str, str]:
    """The section of `resources` and the name in it that a key stands for."""
    section, _, name = key.partition(".")
    return (section, name) if section in ("requests", "limits") else ("requests", key)


def pod_charges(defaulted: DefaultedPod) -> Charges:
    """What one pod is charged, without its claims. Only amounts above zero are listed."""
    overhead, limits = overhead_of(defaulted.pod), defaulted.total.limits
    charges: Charges = dict.fromkeys(POD_COUNTS, 1)
    for name, amount in with_overhead(defaulted.pod, defaulted.total.requests).items():
        if name in _STANDARD or name.startswith("hugepages-"):
            charges[name] = charges[f"requests.{name}"] = amount
        elif is_extended_resource(name):
            charges[f"requests.{name}"] = amount
    for name in _STANDARD:
        if limit := limits.get(name):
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


def holds_for(quota: Quota, defaulted: DefaultedPod) -> bool:
    """False also where we cannot tell."""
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
    is_listed = name in scope.values
    outcomes = {"In": is_listed, "NotIn": not is_listed, "Exists": bool(name), "DoesNotExist": not name}
    return outcomes.get(scope.operator, False)


def _pod_terms(spec: JsonMap) -> Iterator[JsonMap]:
    for kind in ("podAffinity", "podAntiAffinity"):
        affinity = as_map(dig(spec, ("affinity", kind)))
        yield from map(as_map, as_list(affinity.get("requiredDuringSchedulingIgnoredDuringExecution")))
        for weighted in as_list(affinity.get("preferredDuringSchedulingIgnoredDuringExecution")):
            yield as_map(dig(weighted, ("podAffinityTerm",)))

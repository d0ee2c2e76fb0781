"""Workloads that their namespace could not hold even if it were empty."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from gpuwarden.cluster.facts.quotas import LIMIT_RANGES, RESOURCE_QUOTAS
from gpuwarden.cluster.facts.table import CLAIMS
from gpuwarden.cluster.scheduling.quota import POD_COUNTS, charged_resource, claim_charges, hard_limits, holds_for
from gpuwarden.json_values import JsonMap, KeyPath, dig
from gpuwarden.kube.kinds import PodShape, claim_spec_path
from gpuwarden.kube.quantity import Amount, parse_quantity, show_amount
from gpuwarden.kube.quota import Quota
from gpuwarden.rules.base import (
    Certainty,
    Example,
    Objects,
    Options,
    RuleContext,
    Violation,
    Workloads,
    certain_unless,
    further_check,
    job_yaml,
    pod_yaml,
    rule,
)
from gpuwarden.rules.capacity.quota_demand import ChargedSet, Need, Together, charged_sets, needs, why_together
from gpuwarden.rules.capacity.quota_facts import in_force
from gpuwarden.rules.capacity.quota_limit_range import limit_range_refusals
from gpuwarden.rules.request import Origin, Phase
from gpuwarden.wording import clip, counted, listing, quote
from gpuwarden.workload.claims import requests_in
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.requests import COMPUTE

_EXAMPLE_QUOTA = """\
apiVersion: v1
kind: ResourceQuota
metadata: {name: team, namespace: default}
spec:
  hard: {requests.nvidia.com/gpu: 2}
"""
# A quota with one of these keys demands that value of every container.
_DEMANDED = {key: charged_resource(key) for name in COMPUTE for key in (name, f"requests.{name}", f"limits.{name}")}
_OUTCOMES = {
    Together.GANG: "so they can never all start",
    Together.QUEUED: "so Kueue would admit pods that can never all start",
    Together.REPLICAS: "so some of its pods can never be created",
}


@rule(
    "quota-exceeded",
    "More than the namespace's ResourceQuota or LimitRange can ever allow",
    subject=Workloads(),
    reads=[RESOURCE_QUOTAS, LIMIT_RANGES],
    default="warn",
    example=Example(job_yaml(pod=pod_yaml("nvidia.com/gpu: 4")), job_yaml(), cluster=_EXAMPLE_QUOTA),
)
def quota_exceeded(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Kubernetes accepts the workload and then refuses each of its pods, which only its events show.

    The rule asks whether the workload could run in an empty namespace, never whether there is room now.
    It reports one of these:

    - A pod is charged more than a quota's `hard`, with its init containers, sidecars, overhead, claims
      and the defaults of a LimitRange.
    - A container lacks a `cpu` or `memory` value that a quota counts, and nothing gives it a default.
    - A pod or a container breaks a LimitRange's `max`, `min` or `maxLimitRequestRatio`.
    - The pods of a gang are charged more together, at the smallest size that `minAvailable`, an elastic
      policy or partial admission allows. A plain Job's pods can take turns, so they are not added up.
    - The replicas of a Deployment or another service can never all exist. Those that fit do run, so this
      only ever warns, as it does for a Job that Kueue admits as a whole.

    A quota with scopes counts only where the pod is sure to be in them: one that names no priority class
    may get the cluster's default. Where a controller may add values, only what is written counts.

    Quotas and LimitRanges come from the cluster, from `--cluster` and from the files being checked.
    A checked file that names no namespace counts only with `--namespace`.
    """
    quotas, limit_ranges = in_force(RESOURCE_QUOTAS, context), in_force(LIMIT_RANGES, context)
    if not (quotas or limit_ranges) or (workload.kind == "Pod" and _is_stored(workload.object, context)):
        return
    if workload.kind.startswith("Cluster"):
        return  # a pattern for the whole cluster, such as a ClusterServingRuntime, has no namespace of its own
    is_patch = context.request.origin is Origin.PATCH_FILE
    sets = list(charged_sets(workload, limit_ranges, context.claims, is_patch=is_patch))
    found: list[Violation] = []
    for each in sets:
        known = _defaults_are_known(each, context)
        of_pod = [
            *_pod_over_quota(each, quotas, context),
            *limit_range_refusals(each.defaulted, limit_ranges, defaults_known=known),
            *_unstated_values(each, quotas, context),
        ]
        role = f" for {quote(each.pod_set.name)}" if each.pod_set.name else ""
        opening = f"{workload} would be refused" if workload.kind == "Pod" else f"{workload} can create no pod{role}"
        found += [
            replace(fault, problem=f"{opening}: {fault.problem}", key=f"{each.pod_set.name} {fault.key}")
            for fault in of_pod
        ]
    several = sum(each.pod_set.count or 0 for each in sets) > 1
    if several and not any(map(_is_certain, found)) and not any(_has_oversized_claim(each, quotas) for each in sets):
        found += _pods_over_quota(workload, sets, quotas)
    if found:
        worst = next(filter(_is_certain, found), found[0])
        # The controller of a kind that we do not know may make its pods in another namespace, or none at all.
        in_doubt = is_patch or not (workload.is_service or workload.runs_to_completion)
        yield replace(worst, certainty=Certainty.POSSIBLE) if in_doubt else worst


@further_check("quota-exceeded", Objects(CLAIMS))
def claim_over_quota(claim: JsonMap, options: Options, context: RuleContext) -> Iterator[Violation]:
    quotas, requests = in_force(RESOURCE_QUOTAS, context), requests_in(claim, context.families)
    if not (quotas and requests) or (claim.get("kind") == "ResourceClaim" and _is_stored(claim, context)):
        return
    charges = claim_charges(dig(claim, claim_spec_path(claim) or ()))
    for name, key, hard in _exceeded_by_claim(charges, quotas):
        yield Violation(
            f"the claim is charged {charges[key]} {clip(key)}, and {_allows(name, key, hard)}",
            f"ask for an exact count within that, or have the quota raised to {charges[key]}",
            requests[0].path,
            key=f"{name} {key}",
            excess=charges[key] - hard,
        )
        return


def _is_stored(obj: JsonMap, context: RuleContext) -> bool:
    """A pod or a claim is charged when it is created. A quota that is lowered later leaves it alone."""
    request = context.request
    return request.old is not None or (request.from_api and bool(dig(obj, ("metadata", "resourceVersion"))))


def _is_certain(violation: Violation) -> bool:
    return violation.certainty is Certainty.CERTAIN


def _defaults_are_known(each: ChargedSet, context: RuleContext) -> bool:
    pod, request = each.defaulted.pod, context.request
    if request.from_api and pod.shape is PodShape.POD:
        return request.phase is Phase.VALIDATE  # until then, another webhook may add values
    return not pod.partial and context.facts(LIMIT_RANGES).complete


def _exceeded_by_claim(charges: Mapping[str, int], quotas: Mapping[str, Quota]) -> Iterator[tuple[str, str, Amount]]:
    for name, quota in quotas.items():
        if not quota.scopes:
            yield from ((name, key, hard) for key, hard in hard_limits(quota) if key in charges and charges[key] > hard)


def _has_oversized_claim(each: ChargedSet, quotas: Mapping[str, Quota]) -> bool:
    claims = [*each.own_claims, *each.shared_claims.values()]
    return any(any(_exceeded_by_claim(claim, quotas)) for claim in claims)


def _pod_over_quota(each: ChargedSet, quotas: Mapping[str, Quota], context: RuleContext) -> Iterator[Violation]:
    if _has_oversized_claim(each, quotas) and not any(context.facts(kind).listed for kind in CLAIMS):
        each = replace(each, own_claims=[], shared_claims={})  # it is among the checked files, and is reported there
    for name, quota in quotas.items():
        for key, charge in each.alone(quota):
            if charge > (hard := parse_quantity(quota.hard[key])):
                amount = _shown(key, charge)
                can_shrink = hard > 0 and key not in POD_COUNTS
                way_out = f"ask for {_shown(key, hard)} or less" if can_shrink else "use another namespace"
                # A default that we do not see would take the pod out of this scope.
                in_doubt = any(scope.name == "BestEffort" for scope in quota.scopes)
                yield Violation(
                    f"one pod is charged {amount} {clip(key)}{_how(each, key)}, and {_allows(name, key, hard)}",
                    f"{way_out}, or have the quota raised to {amount}",
                    _path_of(each, key),
                    certainty=certain_unless(in_doubt and not _defaults_are_known(each, context)),
                    key=f"{name} {key}",
                    excess=charge - hard,
                )


def _unstated_values(each: ChargedSet, quotas: Mapping[str, Quota], context: RuleContext) -> Iterator[Violation]:
    defaulted, limit_ranges = each.defaulted, context.facts(LIMIT_RANGES)
    if not defaulted.is_whole or any(defaulted.pod_level.sections.values()) or limit_ranges.stale:
        return
    for name, quota in quotas.items():
        demanded = [value for key, value in _DEMANDED.items() if key in quota.hard]
        lacking = [
            (container, f"{section}.{resource}")
            for container, resources in defaulted.containers.items()
            for section, resource in demanded
            if resource not in getattr(resources, section)
        ]
        if lacking and holds_for(quota, defaulted):
            values = listing(value for _, value in lacking)
            unless = "" if limit_ranges.complete else ", unless a LimitRange gives defaults"
            yield Violation(
                f"ResourceQuota {quote(name)} demands {values} of every container{unless}",
                f"set what is missing in {listing(str(container) for container, _ in lacking)}",
                lacking[0][0].resources_path,
                certainty=certain_unless(not _defaults_are_known(each, context)),
                key=f"{name} unstated",
                excess=len(lacking),
            )


def _pods_over_quota(
    workload: GpuWorkload, sets: Sequence[ChargedSet], quotas: Mapping[str, Quota]
) -> Iterator[Violation]:
    if not (quotas and (together := why_together(workload))):
        return
    first = [each for each in sets if not workload.runs_later(each.pod_set)]
    fewest = [(each, each.pod_set.least or 0) for each in first]
    gang_size = (workload.gang.size or 0) if workload.gang and len(first) == len(sets) else 0
    stages = [([(each, each.pod_set.least or 0)], 0) for each in sets if workload.runs_later(each.pod_set)]
    # Ray's autoscaler may shrink a group to its minimum. Other services keep asking for all their replicas.
    if together is not Together.REPLICAS or workload.group == "ray.io":
        for pods, size in [(fewest, gang_size), *stages]:
            yield from _over_together(workload, together, pods, quotas, size)
    if workload.is_service and workload.group != "ray.io":
        replicas = [(each, each.pod_set.count or 0) for each in first]
        yield from _over_together(workload, Together.REPLICAS, replicas, quotas, 0)


def _over_together(
    workload: GpuWorkload,
    together: Together,
    pods: Sequence[tuple[ChargedSet, int]],
    quotas: Mapping[str, Quota],
    gang_size: int,
) -> Iterator[Violation]:
    for name, quota in quotas.items():
        for key, need in needs(pods, quota, gang_size).items():
            if need.pods and need.amount > (hard := parse_quantity(quota.hard[key])):
                largest, count, charge = max(need.pods, key=lambda row: row[1] * row[2])
                fitting = (hard - (need.amount - count * charge)) // charge
                role = f" in {clip(largest.pod_set.name)}" if largest.pod_set.name else ""
                fewer = f"run at most {counted(fitting, 'pod')}{role}" if fitting > 0 else "run fewer or smaller pods"
                amount = _shown(key, need.amount)
                yield Violation(
                    f"{workload} needs {amount} {clip(key)} at once{_sum_shown(key, need)}, "
                    f"and {_allows(name, key, hard)}, {_OUTCOMES[together]}",
                    f"{fewer}, or have the quota raised to {amount}",
                    largest.pod_set.count_path,
                    certainty=certain_unless(together is not Together.GANG or bool(quota.scopes)),
                    key=f"together {name} {key}",
                    excess=need.amount - hard,
                )


def _sum_shown(key: str, need: Need) -> str:
    parts = [f"{counted(count, 'pod')} of {_shown(key, charge)}" for _, count, charge in need.pods[:4]]
    return "" if key in POD_COUNTS else f" ({' + '.join(parts)}{' + ...' * (len(need.pods) > 4)})"


def _allows(quota: str, key: str, hard: Amount) -> str:
    return f"ResourceQuota {quote(quota)} allows the whole namespace {_shown(key, hard)}"


def _shown(key: str, amount: Amount) -> str:
    return show_amount(charged_resource(key)[1], amount)


def _how(each: ChargedSet, key: str) -> str:
    """Names what adds to a charge and is not written in a container."""
    section, name = charged_resource(key)
    defaulted, extras = each.defaulted, []
    pairs = zip(defaulted.containers.values(), defaulted.written.values(), strict=True)
    if any(getattr(filled, section).get(name) and name not in getattr(own, section) for filled, own in pairs):
        extras.append("a LimitRange's defaults")
    if dig(defaulted.pod.spec, ("overhead", name)):
        extras.append("its overhead")
    return f" with {' and '.join(extras)}" if extras else ""


def _path_of(each: ChargedSet, key: str) -> KeyPath:
    section, name = charged_resource(key)
    for container in each.defaulted.written:
        if section == "requests" and name in container.requests:
            return container.resource_path("requests", name)
        if name in container.limits:
            return container.resource_path("limits", name)
    return each.defaulted.pod.path

"""Workloads that their namespace could not hold even if it were empty."""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import chain

from msgspec.structs import replace

from gpuwarden.cluster.facts.devices import DEVICE_CLASSES
from gpuwarden.cluster.facts.table import CLAIMS, LIMIT_RANGES, RESOURCE_QUOTAS
from gpuwarden.cluster.scheduling.limit_ranges import bounded, breaches, defaults_over_pod_level, invalid_by_defaults
from gpuwarden.cluster.scheduling.quota import (
    POD_COUNTS,
    ChargedSet,
    TotalCharge,
    charged_resource,
    charged_sets,
    claim_charges,
    hard_limits,
    holds_for,
    in_force,
    show_charge,
    total_charges,
    with_extended_charges,
)
from gpuwarden.json_values import JsonMap, KeyPath, dig
from gpuwarden.kube.kinds import claim_spec_path
from gpuwarden.kube.locations import PodShape
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.quantity import Amount, parse_quantity, show_amount, show_number
from gpuwarden.kube.quota import LimitRange, Quota
from gpuwarden.rules.context import Phase, RuleContext
from gpuwarden.rules.examples import Example, job_yaml, pod_yaml
from gpuwarden.rules.registry import Ceiling, Objects, Options, Workloads, further_check, rule
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import added_up, clip, counted, listing, quote
from gpuwarden.work import spend
from gpuwarden.workload.claims import requests_in
from gpuwarden.workload.gpu_pod import Trait
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.requests import COMPUTE, DefaultedPod

_EXAMPLE_QUOTA = """\
apiVersion: v1
kind: ResourceQuota
metadata: {name: team, namespace: default}
spec:
  hard: {requests.nvidia.com/gpu: 2}
"""
# A quota with one of these keys demands that value of every container.
_DEMANDED = {key: charged_resource(key) for name in COMPUTE for key in (name, f"requests.{name}", f"limits.{name}")}
_STEPS_TO_WORD = 100  # the work of making one violation


class _Together(Enum):
    """Why pods must exist at once, and what follows if they cannot."""

    GANG = "so they can never all start"  # none is of use without the others
    QUEUED = "so Kueue would admit pods that can never all start"  # though they might then take turns
    JOB_GANG = "so its gang can never reach its minCount"
    POD_GROUP = "so its pod group may never reach its minCount"  # though other workloads may join it
    REPLICAS = "so some of its pods can never be created"  # those that fit do run


@rule(
    "quota-exceeded",
    "More than the namespace's ResourceQuota or LimitRange can ever allow",
    subject=Workloads(),
    reads=[RESOURCE_QUOTAS, LIMIT_RANGES, DEVICE_CLASSES],
    default="warn",
    ceiling=Ceiling.QUOTA,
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
      policy or partial admission allows. A plain Job's pods can take turns, so they are not added up,
      unless they are in one of [Kubernetes' own gangs](dra.md#kubernetes-own-pod-groups).
    - The replicas of a Deployment or another service can never all exist. Those that fit do run, so this
      only ever warns, as it does for a Job that Kueue admits as a whole.

    What only [Kubernetes 1.35 and later](dra.md#quotas) charges for DRA's devices is only warned of.

    A quota with scopes counts only where the pod is sure to be in them: one that names no priority class
    may get the cluster's default. Where a controller may add values, only what is written counts.

    Quotas and LimitRanges come from the cluster, from `--cluster` and from the files being checked.
    A checked file that names no namespace counts only with `--namespace`.
    """
    quotas = in_force(context.facts(RESOURCE_QUOTAS), context.namespace)
    limit_ranges = in_force(context.facts(LIMIT_RANGES), context.namespace)
    is_bare = is_pod(workload.object)
    if not (quotas or limit_ranges) or (is_bare and _is_stored(workload.object, context)):
        return
    if workload.kind.startswith("Cluster"):
        return  # a pattern for the whole cluster, such as a ClusterServingRuntime, has no namespace of its own
    is_patch = context.request.is_patch
    sets = list(charged_sets(workload, limit_ranges, context.claims, is_patch=is_patch))
    found: list[Violation] = []
    for each in sets:
        known = _defaults_are_known(each, context)
        of_pod = [
            *_pod_over_quota(_without_reported_claims(each, quotas, context), quotas, context),
            *_out_of_range(each.defaulted, limit_ranges, defaults_known=known),
            *(_bad_defaults(each.defaulted) if limit_ranges and each.defaulted.is_whole else ()),
            *_unstated_values(each, quotas, context),
        ]
        role = f" for {quote(each.pod_set.name)}" if each.pod_set.name else ""
        opening = f"{workload} would be refused" if is_bare else f"{workload} can create no pod{role}"
        found += [
            replace(fault, problem=f"{opening}: {fault.problem}", key=f"{each.pod_set.name} {fault.key}")
            for fault in of_pod
        ]
    several = sum(each.pod_set.count or 0 for each in sets) > 1
    if several and not any(map(_is_certain, found)) and not any(_has_oversized_claim(each, quotas) for each in sets):
        found += [*_group_gangs_over_quota(workload, sets, quotas), *_pods_over_quota(workload, sets, quotas)]
    if not found and quotas and any(Trait.CLAIMS in pod.traits for pod in workload.pods):
        found += _over_extended_charges(workload, sets, quotas, context)
    if found:
        worst = next(filter(_is_certain, found), found[0])
        # The controller of a kind that we do not know may make its pods in another namespace, or none at all.
        in_doubt = is_patch or not (workload.is_service or workload.runs_to_completion)
        yield replace(worst, certainty=Certainty.POSSIBLE) if in_doubt else worst


@further_check("quota-exceeded", Objects(CLAIMS))
def claim_over_quota(claim: JsonMap, options: Options, context: RuleContext) -> Iterator[Violation]:
    quotas, requests = in_force(context.facts(RESOURCE_QUOTAS), context.namespace), requests_in(claim, context.families)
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
    """Whether the pod or claim exists already. It was charged then, and a quota that is lowered leaves it alone."""
    request = context.request
    return request.old is not None or (request.from_api and bool(dig(obj, ("metadata", "resourceVersion"))))


def _is_certain(violation: Violation) -> bool:
    return violation.certainty is Certainty.CERTAIN


def _defaults_are_known(each: ChargedSet, context: RuleContext) -> bool:
    """Whether we see every LimitRange and webhook that may supply a missing value."""
    pod, request = each.defaulted.pod, context.request
    if request.from_api and pod.shape is PodShape.POD:
        return request.phase is Phase.VALIDATE  # until then, another webhook may add values
    return not pod.partial and context.facts(LIMIT_RANGES).complete


def _exceeded_by_claim(charges: Mapping[str, int], quotas: Mapping[str, Quota]) -> Iterator[tuple[str, str, Amount]]:
    spend(len(quotas))
    for name, quota in quotas.items():
        if not quota.scopes:
            yield from ((name, key, hard) for key, hard in hard_limits(quota) if key in charges and charges[key] > hard)


def _has_oversized_claim(each: ChargedSet, quotas: Mapping[str, Quota]) -> bool:
    claims = [*each.own_claims, *each.shared_claims.values()]
    return any(any(_exceeded_by_claim(claim, quotas)) for claim in claims)


def _without_reported_claims(each: ChargedSet, quotas: Mapping[str, Quota], context: RuleContext) -> ChargedSet:
    """Leaves out its claims if one is too large and is among the checked files, since it is reported there."""
    if _has_oversized_claim(each, quotas) and not any(context.facts(kind).listed for kind in CLAIMS):
        return replace(each, own_claims=[], shared_claims={})
    return each


def _pod_over_quota(each: ChargedSet, quotas: Mapping[str, Quota], context: RuleContext) -> Iterator[Violation]:
    for name, quota in quotas.items():
        for key, charge in each.alone(quota):
            if charge > (hard := parse_quantity(quota.hard[key])):
                spend(_STEPS_TO_WORD + 4 * len(each.defaulted.containers))
                amount = show_charge(key, charge)
                can_shrink = hard > 0 and key not in POD_COUNTS
                way_out = f"ask for {show_charge(key, hard)} or less" if can_shrink else "use another namespace"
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


def _out_of_range(
    pod: DefaultedPod, limit_ranges: Mapping[str, LimitRange], *, defaults_known: bool
) -> Iterator[Violation]:
    for range_name, limit, container, resources in bounded(pod, limit_ranges):
        for breach in breaches(limit, resources, is_whole=pod.is_whole):
            spend(_STEPS_TO_WORD)
            who, base = (str(container), container.resources_path) if container else ("the pod", pod.pod.path)
            source, per = f"LimitRange {quote(range_name)}", f"per {limit.type.lower()}"
            name, field = breach.resource, f"{breach.section}.{clip(breach.resource)}"
            amount, bound = show_amount(name, breach.amount), show_amount(name, breach.bound)
            path, key = (*base, breach.section, name), f"{source} {who} {breach.of} {name}"
            # A default for another container would add to a pod's totals.
            certainty = certain_unless(not container and not defaults_known)
            match breach.of:
                case "max":
                    problem = f"{who} asks for {amount} {clip(name)}, and {source} allows at most {bound} {per}"
                    remedy = f"ask for {bound} or less, or have the LimitRange's max raised"
                    yield Violation(problem, remedy, path, key=key, excess=breach.amount - breach.bound)
                case "min":
                    problem = f"{who} has {amount} in {field}, and {source} demands at least {bound} {per}"
                    remedy, excess = f"ask for {bound} or more", breach.bound - breach.amount
                    yield Violation(problem, remedy, path, certainty=certainty, key=key, excess=excess)
                case "ratio":
                    its_limit = show_amount(name, resources.limits[name] or 0)
                    problem = (
                        f"{who} has a request of {amount} and a limit of {its_limit} "
                        f"for {clip(name)}, and {source} allows a ratio of at most {show_number(breach.bound)}"
                    )
                    yield Violation(
                        problem, "set both above zero, and closer together", path, certainty=certainty, key=key
                    )
                case "unstated":
                    zero_will_do = "/" in name and name not in limit.min and name not in limit.ratio
                    yield Violation(
                        f"{who} has no {field}, which {source} bounds {per} and so demands",
                        f"set resources.{field}{', to 0 if it needs none' * zero_will_do}",
                        base,
                        certainty=certain_unless(not defaults_known),
                        key=f"{source} {who} {breach.section} {name}",
                    )


def _bad_defaults(pod: DefaultedPod) -> Iterator[Violation]:
    for container, name, request, limit in invalid_by_defaults(pod):
        spend(_STEPS_TO_WORD)
        problem = "no limit, since a LimitRange gives it only the request"
        if limit is not None:
            problem = f"gets a default limit of {show_amount(name, limit)} from a LimitRange"
        yield Violation(
            f"{container} has a request of {show_amount(name, request)} {clip(name)} and {problem}, which is invalid",
            f"set resources.limits.{clip(name)} to {show_amount(name, request)}",
            container.resource_path("requests", name),
            key=f"default {container} {name}",
        )
    for breach in defaults_over_pod_level(pod):
        section, name = breach.section, breach.resource
        yield Violation(
            f"with a LimitRange's defaults its containers have {show_amount(name, breach.amount)} in "
            f"{section}.{name}, over the pod's own {show_amount(name, breach.bound)}, which is invalid",
            f"set {name} on each container, or raise the pod's resources.{section}.{name}",
            (*pod.pod.path, "resources", section, name),
            certainty=Certainty.POSSIBLE,  # Kubernetes versions differ in how they default the pod's own
            key=f"pod-level {section} {name}",
        )


def _unstated_values(each: ChargedSet, quotas: Mapping[str, Quota], context: RuleContext) -> Iterator[Violation]:
    defaulted, limit_ranges = each.defaulted, context.facts(LIMIT_RANGES)
    defaults_are_hidden = limit_ranges.stale or limit_ranges.overfull
    if not defaulted.is_whole or any(defaulted.pod_level.sections.values()) or defaults_are_hidden:
        return
    for name, quota in quotas.items():
        demanded = [value for key, value in _DEMANDED.items() if key in quota.hard]
        spend(8 + 4 * len(defaulted.containers) * (1 + len(demanded)))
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


def _why_together(workload: GpuWorkload) -> _Together | None:
    """Why the workload's pods must exist at once. None where they can take turns, or we cannot tell."""
    gang = workload.gang
    if gang and gang.is_all_or_nothing:
        return _Together.GANG
    if gang and workload.queue_name and gang.size and workload.runs_to_completion:
        return _Together.QUEUED
    return _Together.REPLICAS if workload.is_service or workload.is_ray else None


def _over_extended_charges(
    workload: GpuWorkload, sets: Sequence[ChargedSet], quotas: Mapping[str, Quota], context: RuleContext
) -> Iterator[Violation]:
    """Finds a quota exceeded by what Kubernetes charges from 1.35. The cluster's version is unknown, so this warns."""
    classes = context.facts(DEVICE_CLASSES).in_namespace()
    extended = [with_extended_charges(each, classes) for each in sets]
    if extended == sets or any(_has_oversized_claim(each, quotas) for each in sets):
        return
    alone = (fault for each in extended for fault in _pod_over_quota(each, quotas, context))
    together = chain(_group_gangs_over_quota(workload, extended, quotas), _pods_over_quota(workload, extended, quotas))
    if fault := next(chain(alone, together), None):
        yield replace(fault, problem=f"from Kubernetes 1.35, {fault.problem}", certainty=Certainty.POSSIBLE)


def _group_gangs_over_quota(
    workload: GpuWorkload, sets: Sequence[ChargedSet], quotas: Mapping[str, Quota]
) -> Iterator[Violation]:
    by_path = {each.defaulted.pod.path: each for each in sets}
    for gang in workload.group_gangs if quotas else ():
        pods = [(by_path[member.pod.path], count) for member, count in gang.pods if member.pod.path in by_path]
        yield from _over_together(
            workload, _Together.JOB_GANG if gang.is_closed else _Together.POD_GROUP, pods, quotas, 0
        )


def _pods_over_quota(
    workload: GpuWorkload, sets: Sequence[ChargedSet], quotas: Mapping[str, Quota]
) -> Iterator[Violation]:
    if not (quotas and (together := _why_together(workload))):
        return
    first = [each for each in sets if not each.pod_set.runs_later]
    fewest = [(each, each.pod_set.least or 0) for each in first]
    gang_size = (workload.gang.size or 0) if workload.gang and len(first) == len(sets) else 0
    stages = [([(each, each.pod_set.least or 0)], 0) for each in sets if each.pod_set.runs_later]
    # Ray's autoscaler may shrink a group to its minimum. Other services keep asking for all their replicas.
    if together is not _Together.REPLICAS or workload.is_ray:
        for pods, size in [(fewest, gang_size), *stages]:
            yield from _over_together(workload, together, pods, quotas, size)
    if workload.is_service and not workload.is_ray:
        replicas = [(each, each.pod_set.count or 0) for each in first]
        yield from _over_together(workload, _Together.REPLICAS, replicas, quotas, 0)


def _over_together(
    workload: GpuWorkload,
    together: _Together,
    pods: Sequence[tuple[ChargedSet, int]],
    quotas: Mapping[str, Quota],
    gang_size: int,
) -> Iterator[Violation]:
    for name, quota in quotas.items():
        for key, total in total_charges(pods, quota, gang_size).items():
            if total.pods and total.amount > (hard := parse_quantity(quota.hard[key])):
                spend(_STEPS_TO_WORD)
                largest, count, charge = max(total.pods, key=lambda row: row[1] * row[2])
                fitting = (hard - (total.amount - count * charge)) // charge
                role = f" in {clip(largest.pod_set.name)}" if largest.pod_set.name else ""
                fewer = f"run at most {counted(fitting, 'pod')}{role}" if fitting > 0 else "run fewer or smaller pods"
                if together in (_Together.JOB_GANG, _Together.POD_GROUP):
                    fewer += ", with a minCount to match"
                amount = show_charge(key, total.amount)
                yield Violation(
                    f"{workload} needs {amount} {clip(key)} at once{_sum_shown(key, total)}, "
                    f"and {_allows(name, key, hard)}, {together.value}",
                    f"{fewer}, or have the quota raised to {amount}",
                    largest.pod_set.count_path,
                    certainty=certain_unless(
                        together not in (_Together.GANG, _Together.JOB_GANG) or bool(quota.scopes)
                    ),
                    key=f"together {name} {key}",
                    excess=total.amount - hard,
                )


def _sum_shown(key: str, total: TotalCharge) -> str:
    parts = (f"{counted(count, 'pod')} of {show_charge(key, charge)}" for _, count, charge in total.pods)
    return "" if key in POD_COUNTS else f" ({added_up(parts)})"


def _allows(quota: str, key: str, hard: Amount) -> str:
    return f"ResourceQuota {quote(quota)} allows the whole namespace {show_charge(key, hard)}"


def _how(each: ChargedSet, key: str) -> str:
    """The words " with its overhead" or the like, for what adds to a charge and is not written in a container."""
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

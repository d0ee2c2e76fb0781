"""The cap on GPUs, however they are asked for."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from gpuwarden.cluster.facts.devices import DEVICE_CLASSES
from gpuwarden.cluster.facts.table import CLAIMS
from gpuwarden.documents.typed import about
from gpuwarden.json_values import JsonMap, KeyPath
from gpuwarden.kube.objects import is_pod, owners_of
from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import Amount, show_number
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.loosening import if_higher
from gpuwarden.rules.registry import GPU_OR_CLAIM_PODS, Objects, Options, Workloads, further_check, rule
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import added_up, counted, listing, quote
from gpuwarden.workload.claims import ALL_DEVICES, ClaimRequest, claim_references, claimed_by, pod_claims, requests_in
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.gpu_workload import GpuWorkload

_Cap = Annotated[int, Meta(ge=0)]


class GpuCaps(Options, kw_only=True, frozen=True):
    per_container: Annotated[_Cap | None, about("the most devices for one container", loosens=if_higher)] = None
    per_pod: Annotated[_Cap | None, about("the most devices for one pod", loosens=if_higher)] = None
    per_workload: Annotated[
        _Cap | None, about("the most devices for all the pods that a workload runs at once", loosens=if_higher)
    ] = None


@rule(
    "max-gpus",
    "More GPUs than the policy allows",
    subject=GPU_OR_CLAIM_PODS,
    reads=[*CLAIMS, DEVICE_CLASSES],
    default="off",
    options=GpuCaps,
    one_of=("per_container", "per_pod", "per_workload"),
    example=Example(pod_yaml("nvidia.com/gpu: 2"), pod_yaml(), options="{perPod: 1}"),
)
def max_gpus(pod: GpuPod, options: GpuCaps, context: RuleContext) -> Iterator[Violation]:
    """Devices of all families are added up. A slice or a share counts as the cards that it touches.

    A pod's total is its effective request: containers and sidecars together, or its largest init step
    if that is more.

    A workload's total is that of the pods that it runs at once, as it is written: a Job with
    `parallelism: 32` and 2 GPUs in each pod has 64. Where the number of pods is not written, as in a
    DaemonSet or an Argo workflow, only its largest pod counts. `kubectl scale` and autoscalers that use
    the `scale` subresource are not seen, so a ResourceQuota is the hard stop.

    A ResourceClaim or its template is held to the caps when it is applied: each request to
    `perContainer`, and their sum to `perPod` and `perWorkload`. Of `firstAvailable` the largest counts,
    and `allocationMode: All` is over any cap. The claim that the scheduler makes for a plain limit is
    passed over, since its pod was judged.

    A pod's claims add to its total and to its workload's. If the webhook
    [does not know one yet](dra.md#claims-and-their-templates), and a cap depends on it, it warns.
    If the namespace has [too many to keep](limits.md#limits-on-input), it refuses. A claim that
    [a pod group shares](dra.md#kubernetes-own-pod-groups) counts once.
    """
    claims = pod_claims(pod, context.claims, context.families) if Trait.CLAIMS in pod.traits else {}
    if options.per_container is not None:
        for container in pod.containers if claims else pod.devices_of:
            cards = _add(pod.cards(container), claimed_by(container, claims) if claims else ())
            path = next((device.path for device in pod.devices_of.get(container, {}).values()), container.path)
            yield from _over(container, cards, options.per_container, "container", path)
    if options.per_pod is not None:
        cards = _add(pod.total_cards(), (each for requests in claims.values() for each in requests))
        for violation in _over("the pod", cards, options.per_pod, "pod", pod.anchor):
            within = f" (in {listing(map(str, pod.devices_of))})" if pod.devices else ""
            yield replace(violation, problem=violation.problem + within)
    if Trait.CLAIMS in pod.traits and context.request.from_api:
        yield from _uncounted_claims(pod, options, context)


def most_gpus_allowed(pod: GpuPod, context: RuleContext) -> float:
    """The most that another rule may advise a container of this pod to ask for."""
    if not (caps := context.in_force("max-gpus", pod)):
        return math.inf
    given = (caps.options.per_container, caps.options.per_pod, caps.options.per_workload)
    return min((cap for cap in given if cap is not None), default=math.inf)


def _uncounted_claims(pod: GpuPod, options: GpuCaps, context: RuleContext) -> Iterator[Violation]:
    """Reports claims that are not known, where holding each to the caps by itself is not enough."""
    references, known = list(claim_references(pod)), context.claims
    unknown = [each for each in references if each.target not in known[each.kind]]
    adds_up = len(references) > 1 or bool(pod.devices)
    has_copies = context.request.origin is Origin.API and not is_pod(pod.object)
    caps = (
        ("workload", options.per_workload, adds_up or has_copies),
        ("pod", options.per_pod, adds_up),
        ("container", options.per_container, adds_up),
    )
    at_risk = next((f"{cap} per {unit}" for unit, cap, matters in caps if cap is not None and matters), None)
    if not (unknown and at_risk):
        return
    path, unknown_kinds = (*pod.path, "resourceClaims"), {each.kind for each in unknown}
    if overfull := [kind.kind for kind in CLAIMS if kind.kind in unknown_kinds and context.facts(kind).overfull]:
        yield Violation(
            f"the namespace has more {overfull[0]}s than gpuwarden keeps, so their GPUs cannot be counted against the "
            f"cap of {at_risk}",
            "delete those that are not in use, and try again in a minute",
            path,
            key="too many claims",
        )
    else:
        names = listing(list(dict.fromkeys(f"{each.kind} {quote(each.target)}" for each in unknown)), 2)
        yield Violation(
            f"gpuwarden has not seen {names}, so GPUs from there are not counted against the cap of {at_risk}",
            "apply claims and their templates a few seconds before what names them",
            path,
            certainty=Certainty.POSSIBLE,
            key="unknown claim",
        )


@further_check("max-gpus", Workloads())
def max_gpus_in_workload(workload: GpuWorkload, options: GpuCaps, context: RuleContext) -> Iterator[Violation]:
    cap = options.per_workload
    if cap is None:
        return
    total = workload.total_gpus
    if context.request.from_api and workload.total_as_written <= cap < workload.total_by_confirmed_sharing:
        yield _unconfirmed_sharing(workload, cap)
        return
    if total <= cap:
        return
    members = [member for member in workload.members if member.gpus and member.pod_set.count != 0]
    largest = max(members, key=lambda member: (member.pod_set.count or 1) * member.gpus)
    several = (largest.pod_set.count or 1) > 1
    parts = added_up(f"{counted(each.pod_set.count or 1, 'pod')} of {_shown(each.gpus)}" for each in members)
    yield Violation(
        f"{workload} asks for {_shown(total)} GPUs at once ({parts}), over the cap of {cap} per workload",
        f"run fewer pods at once, or smaller ones, for {cap} or fewer in all" if several else f"ask for {cap} or fewer",
        largest.pod_set.count_path if several and largest.pod_set.count_path else largest.pod.anchor,
        key="workload",
        excess=total - cap,
    )


def _unconfirmed_sharing(workload: GpuWorkload, cap: int) -> Violation:
    """Reports a workload that is within the cap only if a pod group that we have not seen shares its claims."""
    memberships = (each.membership for each in workload.members if each.group_gpus and each.membership)
    total = workload.total_by_confirmed_sharing
    return Violation(
        f"{workload} asks for {_shown(total)} GPUs at once, over the cap of {cap} per workload, unless its pods share "
        "their claims, and gpuwarden has seen no PodGroup that shows it",
        "apply a PodGroup that lists the claims a few seconds earlier, and name it in the pods' schedulingGroup",
        next(each.path for each in memberships if not each.is_confirmed),
        certainty=certain_unless(not workload.must_confirm_sharing),
        key="workload",
        excess=total - cap,
    )


@further_check("max-gpus", Objects(CLAIMS))
def max_gpus_in_claim(claim: JsonMap, options: GpuCaps, context: RuleContext) -> Iterator[Violation]:
    requests = requests_in(claim, context.families)
    if context.request.origin is Origin.CONTROLLER and any(map(is_pod, owners_of(claim))):
        requests = [each for each in requests if not _counted_in_pod(each, context)]
    for each in requests:
        yield from _over(
            f"the request {quote(each.name)}", _add({}, [each]), options.per_container, "container", each.path
        )
    if requests:
        only_watches = all(each.admin_access for each in requests)  # as a monitor does, which takes no GPU from anyone
        caps = ((options.per_pod, "pod"), (None if only_watches else options.per_workload, "workload"))
        cap, unit = min(((cap, unit) for cap, unit in caps if cap is not None), default=(None, ""))
        yield from _over("the claim", _add({}, requests), cap, unit, requests[0].path)


def _counted_in_pod(request: ClaimRequest, context: RuleContext) -> bool:
    """Whether a request of the scheduler's own claim stands for a limit that was counted when its pod was judged."""
    device_class = context.facts(DEVICE_CLASSES).get(request.device_class)
    name = device_class.extended_resource_name if device_class else ""
    return not name or context.families.find(name) is not None


def _shown(gpus: Amount) -> str:
    return "all of a node's" if gpus >= ALL_DEVICES else show_number(gpus)


def _add(cards: dict[str, Amount], requests: Iterable[ClaimRequest]) -> dict[str, Amount]:
    for request in requests:
        cards[request.device_class] = cards.get(request.device_class, 0) + request.devices
    return cards


def _over(
    subject: Container | str, cards: dict[str, Amount], cap: int | None, unit: str, path: KeyPath
) -> Iterator[Violation]:
    total = sum(cards.values())
    if cap is not None and total > cap:
        container = subject if isinstance(subject, Container) else None
        yield Violation(
            f"{subject} asks for {_shown(total)} GPUs ({listing(cards)}), over the cap of {cap} per {unit}",
            f"ask for {cap} or fewer",
            path,
            container,
            key="container" if container else str(subject),
            excess=total - cap,
        )

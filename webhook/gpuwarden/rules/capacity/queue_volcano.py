"""Whether a Volcano Queue could ever run a workload."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.queue_specs import VolcanoQueue
from gpuwarden.cluster.facts.queues import VOLCANO_QUEUES
from gpuwarden.cluster.facts.snapshot import Facts
from gpuwarden.json_values import KeyPath, dig
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import label_text
from gpuwarden.rules.base import Certainty, RuleContext, Violation, certain_unless
from gpuwarden.rules.capacity.queue_choice import missing_queue
from gpuwarden.rules.capacity.queue_demand import Ask, Shortage, admissions, asks_of, from_thousandths, shortage_of
from gpuwarden.wording import quote
from gpuwarden.workload.gpu_workload import GpuWorkload

_ANNOTATION = ("annotations", "scheduling.volcano.sh/queue-name")
# Where an operator's kinds name the queue of the PodGroup that it makes, if it is set up for Volcano.
_OPERATOR_FIELDS: dict[str, KeyPath] = {
    "kubeflow.org": ("spec", "runPolicy", "schedulingPolicy", "queue"),
    "ray.io": ("metadata", "labels", "volcano.sh/queue-name"),
    "sparkoperator.k8s.io": ("spec", "batchSchedulerOptions", "queue"),
}


class _Choice(Struct, frozen=True):
    name: str
    path: KeyPath
    as_gang: bool
    surely_volcano: bool


def volcano_choice(workload: GpuWorkload) -> _Choice | None:
    obj, schedulers = workload.object, workload.schedulers
    if (workload.group, workload.kind) == ("batch.volcano.sh", "Job"):
        name = label_text(dig(obj, ("spec", "queue"))) or "default"
        schedulers |= {label_text(dig(obj, ("spec", "schedulerName")))}
        return _Choice(name, ("spec", "queue"), as_gang=True, surely_volcano=schedulers <= {"", "volcano"})
    path = _OPERATOR_FIELDS.get(workload.group)
    if path and (name := label_text(dig(obj, path))):
        if dig(obj, ("spec", "batchScheduler")) not in (None, "volcano") or not schedulers <= {"", "volcano"}:
            return None
        return _Choice(name, path, as_gang=True, surely_volcano=False)
    # Pods that join a PodGroup are in its queue, whatever they name.
    if schedulers == {"volcano"} and len(workload.pods) == 1 and not (workload.gang and workload.gang.pod_group):
        for metadata in (workload.pods[0].location.metadata_path, ("metadata",)):
            if metadata and (name := label_text(dig(obj, (*metadata, *_ANNOTATION)))):
                return _Choice(name, (*metadata, *_ANNOTATION), as_gang=False, surely_volcano=True)
    return None


def volcano_violation(workload: GpuWorkload, context: RuleContext) -> Violation | None:
    queues = context.facts(VOLCANO_QUEUES)
    if not queues.complete or not (choice := volcano_choice(workload)):
        return None
    if (queue := queues.get(choice.name)) is None:
        if choice.name == "default":  # Volcano makes this one itself, so files need not hold it
            return None
        problem = f"{workload} names the Volcano queue {quote(choice.name)}, which does not exist"
        violation = missing_queue(problem, choice.name, choice.path, queues.in_namespace(), context)
    elif too_large := _too_large(workload, choice, queues):
        violation = too_large
    elif queue.closed:
        problem = f"{workload} is in the Volcano queue {quote(choice.name)}, which is closed"
        return Violation(problem, "use another queue, or have it opened", choice.path, certainty=Certainty.POSSIBLE)
    else:
        return None
    return violation if choice.surely_volcano else replace(violation, certainty=Certainty.POSSIBLE)


def _too_large(workload: GpuWorkload, choice: _Choice, queues: Facts[VolcanoQueue]) -> Violation | None:
    caps, set_by = _caps(choice.name, queues)
    asks = asks_of(workload, workload.pods)
    for shortage, optional in _shortages(workload, asks, caps, as_gang=choice.as_gang):
        owner = set_by[shortage.resource]
        inherited = f", as it is under {quote(owner)}" if owner != choice.name else ""
        return Violation(
            f"{shortage.need(workload)}; Volcano queue {quote(choice.name)} can get {shortage.most_shown}{inherited}",
            shortage.remedy(caps, f"the capability of {quote(owner)}"),
            shortage.path,
            # Only some of Volcano's configurations heed a parent.
            certainty=certain_unless(optional or bool(inherited)),
            key=f"volcano size: {choice.name}",
            excess=shortage.excess,
        )
    return None


def _caps(name: str, queues: Facts[VolcanoQueue]) -> tuple[dict[str, Amount], dict[str, str]]:
    """Each resource's cap, and the queue that sets it: this one, or else the nearest above it."""
    caps: dict[str, Amount] = {}
    set_by: dict[str, str] = {}
    seen = set()
    # Volcano sets the root's capability to the cluster's size today, which is no bound on what it can become.
    while name not in seen and name != "root" and (queue := queues.get(name)):
        seen.add(name)
        for resource, cap in queue.capability.items():
            if resource not in caps:
                caps[resource], set_by[resource] = from_thousandths(cap), name
        name = queue.parent
    return caps, set_by


def _shortages(
    workload: GpuWorkload, asks: Sequence[Ask], caps: Mapping[str, Amount], *, as_gang: bool
) -> Iterator[tuple[Shortage, bool]]:
    """Each with whether the workload could start without the pods that it is about."""
    size = workload.gang.size if as_gang and workload.gang else None
    if size and size > sum(ask.pods for ask in asks) and not any(ask.pod_set.shares_pods for ask in asks):
        for resource, cap in caps.items():
            if shortage := shortage_of(_cheapest_gang(asks, size, resource), {resource: cap}):
                yield shortage, False
    for group in admissions(workload, asks, as_gang=as_gang):
        if shortage := shortage_of(group, caps):
            yield shortage, len(asks) > 1 and not group[0].pod_set.least


def _cheapest_gang(asks: Sequence[Ask], size: int, resource: str) -> list[Ask]:
    """Where any pods may make up `minAvailable`, those that ask for the least of the resource."""
    gang, wanted = [], size - sum(ask.pods for ask in asks)
    for ask in sorted(asks, key=lambda each: each.each.get(resource, 0)):
        added = wanted if ask.pod_set.count is None else min(wanted, ask.pod_set.count - ask.pods)
        gang.append(replace(ask, pods=ask.pods + added))
        wanted -= added
    return gang

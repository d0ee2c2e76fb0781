"""Workloads that would wait in their queue for good."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, COHORTS, KINDS, LOCAL_QUEUES, VOLCANO_QUEUES, ResourceGroup
from gpuwarden.cluster.facts.table import LIMIT_RANGES, NAMESPACES
from gpuwarden.cluster.scheduling import kueue, volcano
from gpuwarden.cluster.scheduling.kueue_demand import (
    DEMAND_FACTS,
    KueueDemand,
    queue_in_effect,
    with_its_group,
    written_amounts,
)
from gpuwarden.cluster.scheduling.kueue_flavors import Mismatch, MismatchKind
from gpuwarden.cluster.scheduling.kueue_quota import ClusterQueueQuota, NoFlavor, TooLarge
from gpuwarden.cluster.scheduling.queue_demand import (
    PodSetRequest,
    Shortage,
    admitted_together,
    by_queue,
    pod_set_requests,
)
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.objects import NAME_LABEL, is_pod
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.kube.workload import PodSet
from gpuwarden.lazy import lazy
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, job_yaml, pod_yaml
from gpuwarden.rules.registry import Ceiling, Options, Workloads, rule
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import clip, counted, listing, near_miss, quote
from gpuwarden.work import STEPS_TO_SPELL, spend
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload

_NAMES_COMPARED = 50
# For each reason to pass a flavor over, what is said of the flavor, and the remedy. The easiest remedies come first.
_MISMATCHES: dict[MismatchKind, tuple[str, str]] = {
    "device taint": ("has the taint {}, which only some API servers tolerate for a pod", "tolerate the taint"),
    "taint": ("has the taint {}", "tolerate the taint"),
    "no level": ("has no topology level {}", "name a level of its Topology"),
    "only topology": ("is only for pods that ask for a topology", "ask for a topology"),
    "no topology": ("has no Topology, which the pods ask for", "drop the topology annotation"),
    "label": ("has {}", "select the nodes of one of them"),
}
_QUEUES = """\
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research, namespace: default}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 24}]
"""


def _queued_job(pods: int) -> str:
    queue = "labels: {kueue.x-k8s.io/queue-name: research}"
    return job_yaml(f"parallelism: {pods}", pod=pod_yaml("nvidia.com/gpu: 8"), metadata=queue)


@rule(
    "queue-never-admits",
    "A workload that its Kueue or Volcano queue can never admit",
    subject=Workloads(),
    default="warn",
    reads=[*KINDS, *DEMAND_FACTS, NAMESPACES],
    never_runs=True,
    ceiling=Ceiling.QUEUE,
    example=Example(_queued_job(4), _queued_job(3), cluster=_QUEUES),
)
def queue_never_admits(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Needs the cluster's queues, from `--cluster` or the watch. It asks whether the workload could be admitted if
    every queue were empty; busy is not impossible.

    With Kueue, it finds:

    - a queue that is missing, stopped, or closed to the namespace;
    - a queue that is inactive, for want of a ResourceFlavor, a Topology or an active AdmissionCheck;
    - a resource that the queue does not cover;
    - selectors, tolerations or topology annotations that match no flavor;
    - a limit below the namespace's default request, which Kueue takes for invalid in a template;
    - more than the queue can ever get: its quota and all that its cohorts lend, within their lending and borrowing
      limits. The pods of one template all take one flavor, so flavors do not add up.

    It weighs the pods as Kueue will see them: after our fixes, with the defaults of the namespace's LimitRanges and
    their RuntimeClass's overhead. A trial patches nothing, but tells what would hold once it does. A workload with no
    queue goes to the LocalQueue `default`, if there is one.

    With Volcano, it finds a queue that is missing, closed or a parent of others, and more than its `capability` or
    its parent's. Where the Namespace names a queue, which only some installs heed, a workload for the default queue
    is reported only if neither would admit it.

    A workload counts at the smallest size that it states: `kueue.x-k8s.io/job-min-parallelism`, `minAvailable` or
    `minReplicas`. A Deployment's pods count one at a time, and a LeaderWorkerSet's one group at a time. Of Kueue's
    pod groups it sees one pod, and supposes that all but one of the group are like it. GPUs from ResourceClaims are
    not counted, and nor is the room in a rack or block.

    Even in `deny` mode it only warns of what may be temporary, or depend on settings that it cannot see:

    - a stopped or inactive queue and, in the webhook, a missing one, which may have been applied a moment ago;
    - a resource that is not covered, and all that rests on cpu or memory, since Kueue can be told to ignore a
      resource or to count it as another. A device for which the queue has a quota is taken to count;
    - topology, which Kueue can have switched off, and a GPU's own taint, which some API servers tolerate for a pod;
    - the default queue, elastic jobs, and the kinds that Kueue manages through their pods, such as Deployments;
    - a cohort's size, when no Cohort objects were given or the cluster has no such kind.

    It says nothing of Cohorts, Topologies or AdmissionChecks that may not be listed or are stale, and nothing about
    the update by which Kueue starts or evicts a job.

    It is tested against verdicts recorded from Kueue's main branch of August 2026 (about v0.19). Volcano was not
    run; its expected values come from its source.
    """
    if context.request.is_patch:  # the other object may hold the tolerations, or a smaller size
        return
    yield from _in_kueue(workload, context)
    yield from _in_volcano(workload, context)


def _in_kueue(workload: GpuWorkload, context: RuleContext) -> Iterator[Violation]:
    old = context.request.old
    if not context.facts(LOCAL_QUEUES).complete or kueue.is_queued_by_owner(workload):
        return
    if old is not None and (kueue.starts_job(workload, old) or kueue.evicts_job(workload, old)):
        return
    told = set()
    for queue, sets in by_queue(workload, lambda pod: queue_in_effect(pod, context.facts, context.namespace)).items():
        applies = queue.is_named or kueue.may_get_default_queue(workload.row, from_api=context.request.from_api)
        if not applies or queue.name in told:
            continue
        if violation := _KueueAdmission(workload, queue, sets, context).violation():
            told.add(queue.name)
            # Kueue's configuration says whether there is a default queue, and whether it manages pods.
            is_sure = queue.is_named and kueue.is_suspended_by_kueue(workload, queue)
            yield violation if is_sure else replace(violation, certainty=Certainty.POSSIBLE)


class _KueueAdmission:
    """The pod sets that go to one LocalQueue, and the words for what keeps them out."""

    def __init__(
        self,
        workload: GpuWorkload,
        queue: kueue.KueueQueue,
        sets: Sequence[tuple[PodSet, GpuPod]],
        context: RuleContext,
    ) -> None:
        self._workload, self._queue, self._context = workload, queue, context
        self._demand = KueueDemand(queue, context.facts, context.namespace, from_api=context.request.from_api)
        self._sets = sets
        self._local = local = context.facts(LOCAL_QUEUES).get(queue.name, context.namespace)
        self._queue_name = f"queue {quote(queue.name)}"
        self._cluster_queue_name = f"ClusterQueue {quote(local.cluster_queue)}" if local else ""

    @lazy
    def _requests(self) -> list[PodSetRequest]:
        return self._demand.requests(self._sets)

    def violation(self) -> Violation | None:
        """The first thing that keeps the pod sets out, if any. Sure obstacles are tried before doubtful ones."""
        if (local := self._local) is None:
            return self._no_local_queue() if self._queue.is_named else None
        cluster_queues = self._context.facts(CLUSTER_QUEUES)
        if not cluster_queues.complete:
            return self._stopped(local.stop_policy, "which")
        if (found := cluster_queues.get(local.cluster_queue)) is None:
            return self._waits(f"whose {self._cluster_queue_name} does not exist", "create it")
        quota = ClusterQueueQuota(found, self._context.facts)
        return (
            self._closed_to_namespace(quota)
            or self._no_room(quota)
            or self._inactive(quota)
            or self._stopped(local.stop_policy, "which")
            or self._default_over_limit()
            or self._no_room_for_group(quota)
            or self._uncovered(quota)
        )

    def _no_local_queue(self) -> Violation | None:
        context, name = self._context, self._queue.name
        queues, namespace = context.facts(LOCAL_QUEUES), context.namespace
        if not context.is_namespace_certain and any(name in names for names in queues.last_seen.values()):
            return None
        problem = (
            f"{self._workload} names the LocalQueue {quote(name)}, which namespace {quote(namespace)} does not have"
        )
        return _missing_queue(problem, name, self._queue.path, queues.in_namespace(namespace), context)

    def _closed_to_namespace(self, quota: ClusterQueueQuota) -> Violation | None:
        context, selector = self._context, quota.queue.namespace_selector
        if selector is None:
            reason, remedy = "has no namespaceSelector, and so selects no namespace", "give it `namespaceSelector: {}`"
        else:
            labels = context.namespace_labels
            known = {**(labels or {}), NAME_LABEL: context.namespace}
            testable = (each for each in selector if labels is not None or each.key in known)
            if not (unmet := next((each for each in testable if not each.accepts(known.get(each.key))), None)):
                return None
            reason, remedy = f"takes only namespaces with {unmet}", "let this namespace in"
        return Violation(
            f"{self._workload} is in namespace {quote(context.namespace)}; "
            f"{self._cluster_queue_name}, behind {self._queue_name}, {reason}",
            f"use another queue, or have the platform team {remedy}",
            self._queue.path,
            key=f"closed: {self._queue.name}",
        )

    def _no_room(self, quota: ClusterQueueQuota) -> Violation | None:
        as_gang = kueue.is_admitted_whole(self._workload, self._queue)
        at_once = list(admitted_together(self._requests, as_gang=as_gang))
        found = quota.no_room(at_once)
        if isinstance(found, NoFlavor):
            return self._no_flavor(found)
        return self._too_large(found, quota) if found else None

    def _no_room_for_group(self, quota: ClusterQueueQuota) -> Violation | None:
        group = None if self._queue.reads_template else with_its_group(self._workload, self._requests)
        if not group or not isinstance(found := quota.no_room([[group]]), TooLarge):
            return None
        subject = f"if the others are like it, the group of {self._workload}"
        return replace(self._too_large(found, quota, subject), certainty=Certainty.POSSIBLE)

    def _no_flavor(self, found: NoFlavor) -> Violation:
        pod_set, mismatches = found.request.pod_set, found.mismatches
        role = f"{quote(pod_set.name)} of " if pod_set.name else ""
        kinds = {each.of for each in mismatches.values()}
        remedy = next(remedy for kind, (_, remedy) in _MISMATCHES.items() if kind in kinds)
        is_sure = all(each.is_sure for each in mismatches.values()) and _takes_device(found.request, found.group)
        return Violation(
            f"{role}{self._workload} matches no flavor of {self._queue_name} ({_show_mismatches(mismatches)})",
            f"{remedy}, or use another queue",
            found.request.pod.anchor,
            certainty=certain_unless(not is_sure),
            key=f"no flavor: {self._queue.name}",
        )

    def _too_large(self, found: TooLarge, quota: ClusterQueueQuota, subject: str = "") -> Violation:
        shortage, cohort_unsure = found.shortage, False
        problem = _need(self._workload, shortage, subject)
        name = shortage.resource
        if any(each.per_pod[name] > written_amounts(each.pod).get(name, 0) for each in shortage.requests):
            problem += ", with what a LimitRange or RuntimeClass adds"
        problem += f"; {self._queue_name} can get {_most(shortage)}"
        if len(found.group.flavors) > 1:
            problem += f" of flavor {quote(found.flavor)}"
        if quota.queue.cohort:
            at_limit = found.is_at_borrowing_limit
            problem += ", with all that it may borrow" if at_limit else ", with all that its cohort lends"
            cohort_unsure = not self._context.facts(COHORTS).complete and (found.has_choice or not at_limit)
        if found.has_choice:
            problem += ", and its flavors do not add up"
        if cohort_unsure:
            problem += " (unless a Cohort object adds to it)"
        if found.passed_over:
            problem += f" ({_show_mismatches(found.passed_over)})"
        may_be_ignored = "/" not in name
        may_be_less = kueue.is_elastic(self._workload) or self._context.facts(LIMIT_RANGES).stale
        return Violation(
            problem,
            _remedy(shortage, found.limits, f"the quota of {self._cluster_queue_name}"),
            shortage.path,
            certainty=certain_unless(cohort_unsure or may_be_ignored or may_be_less or bool(found.passed_over)),
            key=f"size: {self._queue.name}",
            excess=shortage.excess,
        )

    def _default_over_limit(self) -> Violation | None:
        if not (found := next(self._demand.defaults_over_limits(self._requests), None)):
            return None
        name, container = found.resource, found.container
        return Violation(
            f"container {quote(container.name)} has a limit of {show_amount(name, found.limit)} {clip(name)} and no "
            f"request, so Kueue gives it a LimitRange's default of {show_amount(name, found.default)}, which is over "
            "the limit",
            f"set its request for {clip(name)}",
            container.resource_path("limits", name),
            certainty=Certainty.POSSIBLE,  # the API server has no such fault, so another release of Kueue may not
            key=f"default: {self._queue.name}",
        )

    def _uncovered(self, quota: ClusterQueueQuota) -> Violation | None:
        if not (uncovered := quota.uncovered(self._requests)):
            return None
        name, request = next(iter(uncovered.items()))
        written = {each for by in self._requests for each in written_amounts(by.pod)}
        added = [each for each in uncovered if each not in written]
        source = f" (a LimitRange or RuntimeClass adds {listing(added)})" if added else ""
        return Violation(
            f"{self._workload} asks for {listing(uncovered)}, which {self._queue_name} does not cover{source}, "
            "so it waits unless Kueue is set to ignore or convert that",
            f"{'use another queue' if added else 'drop that'}, or have the platform team add it to the "
            f"coveredResources of {self._cluster_queue_name}",
            request.path_of(name),
            certainty=Certainty.POSSIBLE,
            key=f"uncovered: {self._queue.name}",
        )

    def _inactive(self, quota: ClusterQueueQuota) -> Violation | None:
        queue, whose = quota.queue, f"whose {self._cluster_queue_name}"
        for kind, names in quota.missing().items():
            return self._waits(f"{whose} is inactive for want of the {kind} {listing(names)}", "create it")
        if checks := quota.inactive_checks():
            return self._waits(f"{whose} is inactive, as its AdmissionCheck {listing(checks)} is", "repair the check")
        if quota.has_cohort_cycle:
            reason = f"{whose} is inactive: the parents of its cohort {quote(queue.cohort)} form a cycle"
            return self._waits(reason, "break the cycle")
        return self._stopped(queue.stop_policy, whose)

    def _stopped(self, stop_policy: str, which: str) -> Violation | None:
        return self._waits(f"{which} is stopped (stopPolicy: {stop_policy})", "resume it") if stop_policy else None

    def _waits(self, reason: str, repair: str) -> Violation:
        """The violation of a workload that is sound itself, and starts once the queue is put right."""
        return Violation(
            f"{self._workload} waits in {self._queue_name}, {reason}",
            f"use another queue, or have the platform team {repair}",
            self._queue.path,
            certainty=Certainty.POSSIBLE,
            key=f"inactive: {self._queue.name}",
        )


def _in_volcano(workload: GpuWorkload, context: RuleContext) -> Iterator[Violation]:
    if not context.facts(VOLCANO_QUEUES).complete:
        return
    namespaces, told = context.facts(NAMESPACES), set()
    for queue, sets in by_queue(workload, lambda pod: volcano.queue_of(workload, pod)).items():
        if queue.name in told:
            continue
        requests = pod_set_requests(sets)
        violation = _volcano_violation(workload, queue, requests, context)
        is_default = queue.name == volcano.DEFAULT_QUEUE
        if violation and is_default and (name := volcano.queue_of_namespace(namespaces.get(context.namespace))):
            violation = _volcano_violation(workload, replace(queue, name=name), requests, context)
        if violation:
            told.add(queue.name)
            is_sure = queue.is_sure and not (is_default and namespaces.stale)
            yield violation if is_sure else replace(violation, certainty=Certainty.POSSIBLE)


def _volcano_violation(
    workload: GpuWorkload, queue: volcano.VolcanoQueueChoice, requests: Sequence[PodSetRequest], context: RuleContext
) -> Violation | None:
    queues, title = context.facts(VOLCANO_QUEUES), f"Volcano queue {quote(queue.name)}"
    if volcano.is_parent(queue.name, queues):
        is_refused = volcano.needs_leaf_queue(workload)
        effect = "takes no Job" if is_refused else "runs nothing if Volcano's hierarchy is switched on"
        return Violation(
            f"{workload} is in the {title}, which is a parent of other queues, and so {effect}",
            "use one of the queues under it",
            queue.path,
            certainty=certain_unless(not is_refused),
            key=f"volcano parent: {queue.name}",
        )
    if (found := queues.get(queue.name)) is None:
        if queue.name == volcano.DEFAULT_QUEUE:  # Volcano makes this one itself, so files need not hold it
            return None
        problem = f"{workload} names the {title}, which does not exist"
        return _missing_queue(problem, queue.name, queue.path, queues.in_namespace(), context)
    caps, set_by = volcano.capability(queue.name, queues)
    for shortage, is_optional in volcano.shortages(workload, requests, caps, as_gang=queue.as_gang):
        owner = set_by[shortage.resource]
        inherited = f", as it is under {quote(owner)}" if owner != queue.name else ""
        return Violation(
            f"{_need(workload, shortage)}; {title} can get {_most(shortage)}{inherited}",
            _remedy(shortage, caps, f"the capability of {quote(owner)}"),
            shortage.path,
            # Only some of Volcano's configurations heed a parent.
            certainty=certain_unless(is_optional or bool(inherited)),
            key=f"volcano size: {queue.name}",
            excess=shortage.excess,
        )
    if found.closed:
        problem = f"{workload} is in the {title}, which is closed"
        return Violation(problem, "use another queue, or have it opened", queue.path, certainty=Certainty.POSSIBLE)
    return None


def _missing_queue(problem: str, name: str, path: KeyPath, others: Collection[str], context: RuleContext) -> Violation:
    some = list(islice(others, _NAMES_COMPARED))
    spend(STEPS_TO_SPELL * len(some))
    if meant := near_miss(name, some):
        remedy = f"write {quote(meant)}"
    elif some:
        remedy = f"create it, or use {'one of ' * (len(some) > 1)}{listing(some[:4])}{', ...' * (len(some) > 4)}"
    else:
        remedy = "create it"
    # A queue that was applied a moment ago may not have reached us. With no queue at all, none may be in force.
    certainty = certain_unless(context.request.from_api or not others)
    return Violation(problem, remedy, path, certainty=certainty, key=f"missing: {name}")


def _takes_device(request: PodSetRequest, group: ResourceGroup) -> bool:
    return any("/" in name and name in request.per_pod for name in group.covered)


def _show_mismatches(mismatches: Mapping[str, Mismatch]) -> str:
    shown = [
        f"{quote(flavor)} {_MISMATCHES[each.of][0].format(clip(each.subject))}"
        for flavor, each in islice(mismatches.items(), 3)
    ]
    return "; ".join(shown) + "; ..." * (len(mismatches) > 3)


def _need(workload: GpuWorkload, shortage: Shortage, subject: str = "") -> str:
    """The opening of a message: Job "train" needs 32 GPUs at once."""
    resource, needed = shortage.resource, shortage.needed
    if resource.endswith("/gpu") and needed.denominator == 1:
        amount = counted(int(needed), "GPU")
    else:
        amount = f"{show_amount(resource, needed)} {clip(resource)}"
    first, *others = shortage.requests
    if not others and needed == first.per_pod.get(resource):
        role = f" of {quote(first.pod_set.name)}" if first.pod_set.name else ""
        return f"{workload} needs {amount}" + ("" if workload.pod_count == 1 else f" for each pod{role}")
    at_least = "at least " * any(each.is_elastic for each in shortage.requests)
    return f"{subject or workload} needs {at_least}{amount} at once"


def _most(shortage: Shortage) -> str:
    return show_amount(shortage.resource, shortage.most) if shortage.most else "none"


def _remedy(shortage: Shortage, limits: Mapping[str, Amount], quota: str) -> str:
    """How to fit. `limits` has all that bounds these pods, so that the advice does not run into the next limit."""
    raise_it = f"have the platform team raise {quota}"
    first, *others = shortage.requests
    if not shortage.most:
        return f"use another queue, or {raise_it}"
    fitting = min((limits[name] // each for name, each in first.per_pod.items() if name in limits), default=0)
    if fitting and not others:
        verb = "let it start with" if first.is_elastic and not is_pod(first.pod.object) else "run"
        return f"{verb} at most {counted(fitting, 'pod')}, or {raise_it}"
    in_all = " in all" if others or first.pods > 1 else ""
    return f"ask for {_most(shortage)} or less{in_all}, or {raise_it}"

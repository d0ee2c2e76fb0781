"""Workloads that would wait in their queue for good."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, COHORTS, KINDS, LOCAL_QUEUES, VOLCANO_QUEUES
from gpuwarden.cluster.facts.table import NAMESPACES
from gpuwarden.cluster.scheduling import kueue, volcano
from gpuwarden.cluster.scheduling.kueue_quota import ClusterQueueQuota, Mismatch, NoFlavor, TooLarge
from gpuwarden.cluster.scheduling.queue_demand import (
    PodSetRequest,
    Shortage,
    admitted_together,
    by_queue,
    pod_set_requests,
)
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.objects import NAME_LABEL, namespace_of
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.kube.taints import Taint
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, job_yaml, pod_yaml
from gpuwarden.rules.registry import Ceiling, Options, Workloads, rule
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import clip, counted, listing, near_miss, quote
from gpuwarden.work import STEPS_TO_SPELL, spend
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload

_NAMES_COMPARED = 50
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
    reads=[*KINDS, NAMESPACES],
    never_runs=True,
    ceiling=Ceiling.QUEUE,
    example=Example(_queued_job(4), _queued_job(3), cluster=_QUEUES),
)
def queue_never_admits(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Needs the cluster's queues, from `--cluster` or the watch. It asks whether the workload could be admitted if
    every queue were empty; busy is not impossible.

    With Kueue, it finds a queue that is missing, stopped, or closed to the namespace; a resource that the queue does
    not cover; selectors or tolerations that match no flavor; and more than the queue can ever get. That is its quota
    and all that its cohorts lend, within their lending and borrowing limits. The pods of one template all take one
    flavor, so flavors do not add up. A workload with no queue goes to the LocalQueue `default`, if there is one.

    With Volcano, it finds a queue that is missing or closed, and more than its `capability` or its parent's.

    A workload counts at the smallest size that it states: `kueue.x-k8s.io/job-min-parallelism`, `minAvailable` or
    `minReplicas`. A Deployment's pods count one at a time, and a LeaderWorkerSet's one group at a time. GPUs from
    ResourceClaims are not counted.

    Even in `deny` mode it only warns of what may be temporary, or depend on settings that it cannot see:

    - a stopped or inactive queue and, in the webhook, a missing one, which may have been applied a moment ago;
    - a resource that is not covered, since Kueue can be told to ignore it, and too little cpu or memory in Kueue;
    - the default queue, elastic jobs, and the kinds that Kueue manages through their pods, such as Deployments;
    - a cohort's size, when no Cohort objects were given or the cluster has no such kind.

    It says nothing of a cohort's size when Cohorts may not be listed or are stale, and nothing about the update by
    which Kueue starts or evicts a job.

    Neither Kueue nor Volcano was run to test this rule. Its expected values come from their docs, source and tests.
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
    for queue, sets in by_queue(workload, kueue.queue_of).items():
        applies = queue.is_named or kueue.may_get_default_queue(workload.row, from_api=context.request.from_api)
        if not applies or queue.name in told:
            continue
        if queue.reads_template and workload.object is not context.original:  # our fixes reach only the pods
            sets = [(pod_set, GpuPod(context.original, pod.location, context.families)) for pod_set, pod in sets]
        if violation := _KueueAdmission(workload, queue, pod_set_requests(sets), context).violation():
            told.add(queue.name)
            # Kueue's configuration says whether there is a default queue, and whether it manages pods.
            is_sure = queue.is_named and kueue.is_suspended_by_kueue(workload, queue)
            yield violation if is_sure else replace(violation, certainty=Certainty.POSSIBLE)


class _KueueAdmission:
    """The pod sets that go to one LocalQueue, and the words for what keeps them out."""

    def __init__(
        self, workload: GpuWorkload, queue: kueue.KueueQueue, requests: Sequence[PodSetRequest], context: RuleContext
    ) -> None:
        self._workload, self._queue, self._requests, self._context = workload, queue, requests, context
        self._local = local = context.facts(LOCAL_QUEUES).get(queue.name, context.namespace)
        self._queue_name = f"queue {quote(queue.name)}"
        self._cluster_queue_name = f"ClusterQueue {quote(local.cluster_queue)}" if local else ""

    def violation(self) -> Violation | None:
        """The first obstacle. What the author must change comes before what the platform team may be changing."""
        if (local := self._local) is None:
            return self._no_local_queue() if self._queue.is_named else None
        cluster_queues = self._context.facts(CLUSTER_QUEUES)
        if cluster_queues.complete:
            if (found := cluster_queues.get(local.cluster_queue)) is None:
                return self._waits(f"whose {self._cluster_queue_name} does not exist", "create it")
            quota = ClusterQueueQuota(found, self._context.facts)
            if violation := (
                self._closed_to_namespace(quota)
                or self._no_room(quota)
                or self._uncovered(quota)
                or self._inactive(quota)
            ):
                return violation
        if local.stop_policy:
            return self._waits(f"which is stopped (stopPolicy: {local.stop_policy})", "resume it")
        return None

    def _no_local_queue(self) -> Violation | None:
        context, name = self._context, self._queue.name
        queues, namespace = context.facts(LOCAL_QUEUES), context.namespace
        # A file that names no namespace may be applied to the one that has the queue.
        undecided = namespace == "default" and not (context.request.from_api or namespace_of(self._workload.object))
        if undecided and any(name in names for names in queues.last_seen.values()):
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
        found = quota.no_room(at_once, reads_template=self._queue.reads_template)
        if isinstance(found, NoFlavor):
            return self._no_flavor(found)
        return self._too_large(found, quota) if found else None

    def _no_flavor(self, found: NoFlavor) -> Violation:
        pod_set, pod, mismatches = found.request.pod_set, found.request.pod, found.mismatches
        role = f"{quote(pod_set.name)} of " if pod_set.name else ""
        shown = [f"{quote(flavor)} has {_show_mismatch(each)}" for flavor, each in islice(mismatches.items(), 3)]
        tainted = any(isinstance(each, Taint) for each in mismatches.values())
        return Violation(
            f"{role}{self._workload} matches no flavor of {self._queue_name} "
            f"({'; '.join(shown)}{'; ...' * (len(mismatches) > 3)})",
            f"{'tolerate the taint' if tainted else 'select the nodes of one of them'}, or use another queue",
            pod.anchor,
            certainty=certain_unless(tainted and "runtimeClassName" in pod.spec),  # a RuntimeClass has tolerations
            key=f"no flavor: {self._queue.name}",
        )

    def _too_large(self, found: TooLarge, quota: ClusterQueueQuota) -> Violation:
        shortage, cohort_unsure = found.shortage, False
        problem = f"{_need(self._workload, shortage)}; {self._queue_name} can get {_most(shortage)}"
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
        return Violation(
            problem,
            _remedy(shortage, found.limits, f"the quota of {self._cluster_queue_name}"),
            shortage.path,
            # A LimitRange may set the requests for cpu and memory.
            certainty=certain_unless(cohort_unsure or kueue.is_elastic(self._workload) or "/" not in shortage.resource),
            key=f"size: {self._queue.name}",
            excess=shortage.excess,
        )

    def _uncovered(self, quota: ClusterQueueQuota) -> Violation | None:
        if not (uncovered := quota.uncovered(self._requests)):
            return None
        name, request = next(iter(uncovered.items()))
        return Violation(
            f"{self._workload} asks for {listing(uncovered)}, which {self._queue_name} does not cover",
            f"drop that, or have the platform team add it to the coveredResources of {self._cluster_queue_name}",
            request.path_of(name),
            certainty=Certainty.POSSIBLE,  # Kueue can be configured to ignore a resource, or to count it as another
            key=f"uncovered: {self._queue.name}",
        )

    def _inactive(self, quota: ClusterQueueQuota) -> Violation | None:
        queue, whose = quota.queue, f"whose {self._cluster_queue_name}"
        if missing := quota.missing_flavors():
            return self._waits(f"{whose} is inactive for want of the ResourceFlavor {listing(missing)}", "create it")
        if quota.has_cohort_cycle:
            reason = f"{whose} is inactive: the parents of its cohort {quote(queue.cohort)} form a cycle"
            return self._waits(reason, "break the cycle")
        if queue.stop_policy:
            return self._waits(f"{whose} is stopped (stopPolicy: {queue.stop_policy})", "resume it")
        return None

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
    told = set()
    for queue, sets in by_queue(workload, lambda pod: volcano.queue_of(workload, pod)).items():
        if queue.name not in told and (
            violation := _volcano_violation(workload, queue, pod_set_requests(sets), context)
        ):
            told.add(queue.name)
            yield violation if queue.is_sure else replace(violation, certainty=Certainty.POSSIBLE)


def _volcano_violation(
    workload: GpuWorkload, queue: volcano.VolcanoQueueChoice, requests: Sequence[PodSetRequest], context: RuleContext
) -> Violation | None:
    queues, title = context.facts(VOLCANO_QUEUES), f"Volcano queue {quote(queue.name)}"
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


def _show_mismatch(mismatch: Mismatch) -> str:
    return f"the taint {clip(str(mismatch))}" if isinstance(mismatch, Taint) else "=".join(map(clip, mismatch))


def _need(workload: GpuWorkload, shortage: Shortage) -> str:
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
    return f"{workload} needs {'at least ' * any(each.is_elastic for each in shortage.requests)}{amount} at once"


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
        return f"{'let it start with' if first.is_elastic else 'run'} at most {counted(fitting, 'pod')}, or {raise_it}"
    in_all = " in all" if others or first.pods > 1 else ""
    return f"ask for {_most(shortage)} or less{in_all}, or {raise_it}"

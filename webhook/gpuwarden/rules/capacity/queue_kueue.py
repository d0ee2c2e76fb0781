"""Whether one of Kueue's queues could ever admit a workload."""

from collections.abc import Sequence

from msgspec.structs import replace

from gpuwarden.cluster.facts.cohorts import cohort_tree
from gpuwarden.cluster.facts.queue_specs import ClusterQueue, LocalQueue, Quota, ResourceGroup
from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, RESOURCE_FLAVORS
from gpuwarden.cluster.facts.table import NAMESPACES
from gpuwarden.kube.identity import namespace_of
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import label_text
from gpuwarden.rules.base import Certainty, RuleContext, Violation, certain_unless
from gpuwarden.rules.capacity.queue_choice import KueueChoice, kueue_choice, missing_queue, starts_or_stops
from gpuwarden.rules.capacity.queue_demand import PODS, Ask, admissions, asks_of, from_thousandths
from gpuwarden.rules.capacity.queue_flavors import FlavorShortage, least_shortage, mismatch
from gpuwarden.wording import listing, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_ELASTIC = "kueue.x-k8s.io/elastic-job"


def kueue_violation(workload: GpuWorkload, context: RuleContext) -> Violation | None:
    if not context.facts(LOCAL_QUEUES).complete or starts_or_stops(workload.object, context.request.old):
        return None
    if not (choice := kueue_choice(workload, context)):
        return None
    violation = _violation(workload, choice, context)
    # Kueue's configuration says whether there is a default queue, and whether it manages pods.
    if violation and (choice.sees_pods or not choice.stated):
        return replace(violation, certainty=Certainty.POSSIBLE)
    return violation


def _violation(workload: GpuWorkload, choice: KueueChoice, context: RuleContext) -> Violation | None:
    if (local := context.facts(LOCAL_QUEUES).get(choice.name, context.namespace)) is None:
        return _no_local_queue(workload, choice, context) if choice.stated else None
    cluster_queues = context.facts(CLUSTER_QUEUES)
    if cluster_queues.complete:
        if (queue := cluster_queues.get(local.cluster_queue)) is None:
            reason = f"whose ClusterQueue {quote(local.cluster_queue)} does not exist"
            return _inactive(workload, choice, reason, "create it")
        if violation := _Admission(workload, choice, local, queue, context).violation():
            return violation
    if local.stop_policy:
        return _inactive(workload, choice, f"which is stopped (stopPolicy: {local.stop_policy})", "resume it")
    return None


def _no_local_queue(workload: GpuWorkload, choice: KueueChoice, context: RuleContext) -> Violation | None:
    queues, namespace = context.facts(LOCAL_QUEUES), context.namespace
    # A file that names no namespace may be applied to the one that has the queue.
    undecided = namespace == "default" and not (context.request.from_api or namespace_of(workload.object))
    if undecided and any(choice.name in names for names in queues.last_seen.values()):
        return None
    problem = f"{workload} names the LocalQueue {quote(choice.name)}, which namespace {quote(namespace)} does not have"
    return missing_queue(problem, choice.name, choice.path, queues.in_namespace(namespace), context)


def _inactive(workload: GpuWorkload, choice: KueueChoice, reason: str, repair: str) -> Violation:
    """The workload itself is sound, and starts once the queue is put right."""
    return Violation(
        f"{workload} waits in queue {quote(choice.name)}, {reason}",
        f"use another queue, or have the platform team {repair}",
        choice.path,
        certainty=Certainty.POSSIBLE,
        key=f"inactive: {choice.name}",
    )


class _Admission:
    """One workload before one ClusterQueue."""

    def __init__(
        self, workload: GpuWorkload, choice: KueueChoice, local: LocalQueue, queue: ClusterQueue, context: RuleContext
    ) -> None:
        self._workload, self._choice, self._queue, self._context = workload, choice, queue, context
        self._queue_name = f"queue {quote(choice.name)}"
        self._cluster_queue_name = f"ClusterQueue {quote(local.cluster_queue)}"
        self._flavors = context.facts(RESOURCE_FLAVORS)
        self._cohorts = cohorts = context.facts(COHORTS)
        # Cohort objects are optional, so to know of none at all is not to know a part of them.
        self._knows_cohort = cohorts.complete or not (cohorts.stale or cohorts.last_seen)
        self._tree = cohort_tree(context.facts(CLUSTER_QUEUES), cohorts)
        self._ancestry = self._tree.ancestry(queue.cohort)

    def violation(self) -> Violation | None:
        """What the author must change comes before what the platform team may be changing already."""
        asks = asks_of(self._workload, self._pods())
        return self._closed_to_namespace() or self._no_room(asks) or self._uncovered(asks) or self._inactive()

    def _pods(self) -> Sequence[GpuPod]:
        """Our fixes reach the pods, and never the template."""
        workload, context = self._workload, self._context
        if self._choice.sees_pods or workload.object is context.original:
            return workload.pods
        return [GpuPod(context.original, pod.location, context.families) for pod in workload.pods]

    def _closed_to_namespace(self) -> Violation | None:
        context, selector = self._context, self._queue.namespace_selector
        if selector is None:
            reason, remedy = "has no namespaceSelector, and so selects no namespace", "give it `namespaceSelector: {}`"
        else:
            seen = context.facts(NAMESPACES).get(context.namespace)
            labels = context.request.namespace_labels if seen is None else seen
            known = {**(labels or {}), _NAMESPACE_NAME: context.namespace}
            testable = (need for need in selector if labels is not None or need.key in known)
            if not (unmet := next((need for need in testable if not need.accepts(known.get(need.key))), None)):
                return None
            reason, remedy = f"takes only namespaces with {unmet}", "let this namespace in"
        return Violation(
            f"{self._workload} is in namespace {quote(context.namespace)}; "
            f"{self._cluster_queue_name}, behind {self._queue_name}, {reason}",
            f"use another queue, or have the platform team {remedy}",
            self._choice.path,
            key=f"closed: {self._choice.name}",
        )

    def _uncovered(self, asks: Sequence[Ask]) -> Violation | None:
        covered = {PODS, *(name for group in self._queue.groups for name in group.covered)}
        uncovered = {name: ask for ask in reversed(asks) for name in ask.each if name not in covered}
        if not uncovered:
            return None
        name, ask = next(iter(uncovered.items()))
        return Violation(
            f"{self._workload} asks for {listing(uncovered)}, which {self._queue_name} does not cover",
            f"drop that, or have the platform team add it to the coveredResources of {self._cluster_queue_name}",
            ask.path_of(name),
            certainty=Certainty.POSSIBLE,  # Kueue can be configured to ignore a resource, or to count it as another
            key=f"uncovered: {self._choice.name}",
        )

    def _inactive(self) -> Violation | None:
        queue, whose = self._queue, f"whose {self._cluster_queue_name}"
        flavors = (name for group in queue.groups for name in group.flavors)
        if self._flavors.complete and (missing := [name for name in flavors if self._flavors.get(name) is None]):
            reason, repair = f"{whose} is inactive for want of the ResourceFlavor {listing(missing)}", "create it"
        elif self._ancestry is None:
            reason = f"{whose} is inactive: the parents of its cohort {quote(queue.cohort)} form a cycle"
            repair = "break the cycle"
        elif queue.stop_policy:
            reason, repair = f"{whose} is stopped (stopPolicy: {queue.stop_policy})", "resume it"
        else:
            return None
        return _inactive(self._workload, self._choice, reason, repair)

    def _no_room(self, asks: Sequence[Ask]) -> Violation | None:
        at_once = list(admissions(self._workload, asks, as_gang=self._choice.as_gang))
        for group in sorted(self._queue.groups, key=lambda each: not any("/" in name for name in each.covered)):
            limits = {flavor: self._limits(group, flavor) for flavor in group.flavors}
            for together in at_once if limits else ():
                asking = [ask for ask in together if not ask.each.keys().isdisjoint(group.covered)]
                choices = []
                for ask in asking:
                    reasons = {flavor: self._mismatch(ask, flavor) for flavor in group.flavors}
                    choices.append([flavor for flavor, reason in reasons.items() if not reason])
                    if not choices[-1]:
                        return self._no_flavor(ask, reasons)
                if found := least_shortage(asking, choices, limits):
                    return self._too_large(found, group, limits[found.flavor], max(map(len, choices)))
        return None

    def _mismatch(self, ask: Ask, name: str) -> str:
        flavor = self._flavors.get(name) if self._flavors.complete else None
        return mismatch(ask, flavor, sees_pods=self._choice.sees_pods) if flavor else ""

    def _limits(self, group: ResourceGroup, flavor: str) -> dict[str, Amount]:
        """A resource is left out where we cannot tell."""
        quotas, limits = group.flavors[flavor], {}
        for resource in group.covered:
            if resource in quotas and (most := self._most(flavor, resource, quotas[resource])) is not None:
                limits[resource] = from_thousandths(most)
        return limits

    def _most(self, flavor: str, resource: str, quota: Quota) -> int | None:
        if not self._queue.cohort:
            return quota.nominal
        if self._knows_cohort and self._ancestry is not None:
            return self._tree.most(self._ancestry, (flavor, resource), quota)
        return None if quota.borrowing_limit is None else quota.nominal + quota.borrowing_limit

    def _no_flavor(self, ask: Ask, reasons: dict[str, str]) -> Violation:
        role = f"{quote(ask.pod_set.name)} of " if ask.pod_set.name else ""
        shown = [f"{quote(flavor)} {reason}" for flavor, reason in list(reasons.items())[:3]]
        tainted = any(reason.startswith("has the taint") for reason in reasons.values())
        return Violation(
            f"{role}{self._workload} matches no flavor of {self._queue_name} "
            f"({'; '.join(shown)}{'; ...' * (len(reasons) > 3)})",
            f"{'tolerate the taint' if tainted else 'select the nodes of one of them'}, or use another queue",
            ask.pod.anchor,
            certainty=certain_unless(tainted and "runtimeClassName" in ask.pod.spec),  # a RuntimeClass has tolerations
            key=f"no flavor: {self._choice.name}",
        )

    def _too_large(
        self, found: FlavorShortage, group: ResourceGroup, limits: dict[str, Amount], choices: int
    ) -> Violation:
        flavor, shortage = found.flavor, found.shortage
        problem = f"{shortage.need(self._workload)}; {self._queue_name} can get {shortage.most_shown}"
        if len(group.flavors) > 1:
            problem += f" of flavor {quote(flavor)}"
        remedy = shortage.remedy(limits, f"the quota of {self._cluster_queue_name}")
        quota, cohort_unsure = group.flavors[flavor][shortage.resource], False
        limit = quota.borrowing_limit
        if self._queue.cohort:
            at_limit = limit is not None and shortage.most == from_thousandths(quota.nominal + limit)
            problem += ", with all that it may borrow" if at_limit else ", with all that its cohort lends"
            cohort_unsure = not self._cohorts.complete and (choices > 1 or not at_limit)
        if choices > 1:
            problem += ", and its flavors do not add up"
        if cohort_unsure:
            problem += " (unless a Cohort object adds to it)"
        elastic = label_text(self._workload.annotations.get(_ELASTIC)) == "true"  # it may be resized as it waits
        # A LimitRange may set the requests for cpu and memory.
        certainty = certain_unless(cohort_unsure or elastic or "/" not in shortage.resource)
        key = f"size: {self._choice.name}"
        return Violation(problem, remedy, shortage.path, certainty=certainty, key=key, excess=shortage.excess)

"""Judges what is in a cluster now, and gathers the report of `gpuwarden audit`. It only reads."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from gpuwarden.audit.applied_fixes import AppliedFixes
from gpuwarden.audit.expiries import exemptions_in_use, expiring_policies
from gpuwarden.audit.findings import Findings
from gpuwarden.audit.installed_policy import ChosenPolicy
from gpuwarden.audit.live_reader import LiveClusterReader
from gpuwarden.audit.queue_shares import Shares, queue_shares
from gpuwarden.audit.survey import Listed, Survey
from gpuwarden.audit.usage import Usage
from gpuwarden.client.api import ApiError
from gpuwarden.client.listing import Lister
from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, KUEUE_GROUP, LOCAL_QUEUES
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.facts.table import NAMESPACES, NODES, RESOURCE_QUOTAS
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import Pool, PoolSpec
from gpuwarden.diagnosis.cluster_reader import by_name
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.explain import explain
from gpuwarden.diagnosis.node_info import NodeInfos
from gpuwarden.diagnosis.reason import Explanation
from gpuwarden.documents.problems import Problem
from gpuwarden.engine import Phase, Verdict, evaluate
from gpuwarden.json_values import dig
from gpuwarden.kube.objects import ObjectReference
from gpuwarden.kube.pod import has_ended
from gpuwarden.kube.schedulers import scheduling_gates
from gpuwarden.report.audit_report import AuditReport, Stuck
from gpuwarden.report.audit_teams import ExpiringPolicy
from gpuwarden.rules import NEVER_RUNS
from gpuwarden.wording import listing
from gpuwarden.workload.gpu_pod import Trait


def _running_pools(inventory: Inventory, live: Iterable[PoolSpec]) -> list[Pool]:
    """The pools that were folded from live nodes. DRA may have split one into several."""
    names = {node.name for spec in live for node in spec.nodes}
    # Live pools come last, so they replace a file's pool that starts with the same node.
    by_first_node = {pool.spec.nodes[0].name: pool for pool in inventory.pools if pool.spec.nodes}
    return [pool for name, pool in by_first_node.items() if name in names]


class Audit:
    def __init__(
        self, lister: Lister, chosen: ChosenPolicy, excluded: Collection[str], now: datetime, *, logs: bool = False
    ) -> None:
        """The `excluded` namespaces are not judged, but their pods hold GPUs and wait for them like any other."""
        self._lister, self._chosen, self._excluded, self._now = lister, chosen, excluded, now
        self._survey = Survey(lister, chosen.cluster, (), now.date())
        self._cluster = self._survey.cluster
        self._policy = chosen.policy.on(now.date())
        self._defaults = self._policy.without_rules()
        self._reader = LiveClusterReader(lister, self._policy, self._cluster, now, logs=logs)
        self._findings, self._applied = Findings(), AppliedFixes(self._policy)
        self._stuck: dict[ObjectReference, Stuck] = {}

    def run(self, namespaces: Sequence[str]) -> AuditReport:
        """Lists and judges everything. `namespaces` are those to which the lister keeps, if any."""
        for each in self._survey.workloads(self._policy):
            self._reader.take(each)
            if each.request.namespace not in self._excluded:
                verdict = evaluate(each.object, each.request, self._policy, self._cluster)
                self._applied.take_workload(each.top, verdict, self._findings.add(each.top, verdict))
        for pod in self._survey.pods(ended=True):
            self._reader.take(pod)
            if has_ended(pod.object):
                self._applied.take_ended_pod(pod)
            else:
                self._take_pod(pod)
        for pod in self._applied.last_pods():
            self._applied.take_pod(pod.top, gpu_pod(pod.object, self._policy), self._judge_pod(pod).findings)
        self._findings.set_aside(self._applied)
        return self._report(namespaces)

    def _take_pod(self, listed: Listed) -> None:
        obj, request, top = listed.object, listed.request, listed.top
        pod = gpu_pod(obj, self._policy)
        awaits_node = not (pod.spec.get("nodeName") or scheduling_gates(pod.spec))
        if awaits_node and not pod.traits.isdisjoint((Trait.GPU, Trait.UNKNOWN_NAME)):
            findings = evaluate(obj, replace(request, phase=Phase.VALIDATE), self._defaults, self._cluster).findings
            if reasons := [f"[{each.rule}] {each.message}" for each in findings if each.rule in NEVER_RUNS]:
                before = self._stuck.get(top, Stuck(top, 0, reasons))
                self._stuck[top] = replace(before, pods=before.pods + 1)
        if self._survey.is_judged(obj) and request.namespace not in self._excluded:
            verdict = self._judge_pod(listed)
            self._findings.add(top, verdict)
            self._applied.take_pod(top, pod, verdict.findings)

    def _judge_pod(self, listed: Listed) -> Verdict:
        """Judges a pod as it was before it had a node."""
        obj, policy = listed.object, self._policy
        if not dig(obj, ("spec", "nodeName")):
            return evaluate(obj, listed.request, policy, self._cluster)
        verdict = evaluate(listed.as_sent(), listed.request, policy, self._cluster)
        custom = policy.custom_rules
        if any(each.definition for each in verdict.findings) or any(each.rule in custom for each in verdict.exempted):
            # Its author may have named the node, and so kept it off the models that a custom rule forbids.
            on_its_node = evaluate(obj, listed.request, policy, self._cluster)
            keys = {each.key for each in on_its_node.findings}
            verdict.findings = [each for each in verdict.findings if not each.definition or each.key in keys]
            verdict.exempted = [
                each for each in verdict.exempted if each.rule not in custom or each in on_its_node.exempted
            ]
        return verdict

    def _report(self, namespaces: Sequence[str]) -> AuditReport:
        lister = self._lister
        already_told = len(lister.unreadable)
        waiting, node_infos = self._diagnose()
        unread = lister.unreadable[already_told:]
        shares = self._queue_shares()
        notes = list(dict.fromkeys([*lister.notes, *lister.log_notes]))
        if unread:
            notes.append(f"not allowed to list {listing(unread, 40)}, so no count or reason that needs them is given")
        # What DRA adds to a node is only an upper bound, and so is no capacity to report.
        of_nodes = self._policy.inventory_in(ClusterSnapshot({NODES: self._cluster.of(NODES)}))
        pools = _running_pools(of_nodes, self._survey.live[NODES].all_seen())
        usage = Usage(self._policy.families, pools, self._reader.surveyed_pods(), node_infos)
        quotas = self._cluster.of(RESOURCE_QUOTAS)
        saw_some = lister.saw_any("Pod") and not lister.saw_all("Pod")
        result, passed = self._findings.result(), self._findings.passed()
        result.fail(*dict.fromkeys(lister.problems))
        return AuditReport(
            result,
            sorted(self._stuck.values()),
            usage.by_namespace(),
            usage.capacity(with_own=saw_some),
            passed=passed,
            not_judged=frozenset(self._excluded),
            pods_unread={namespace for namespace in passed if not lister.saw_in("Pod", namespace)},
            for_platform=self._findings.for_platform(),
            already_fixed=self._findings.already_fixed,
            exemptions=exemptions_in_use(self._findings.exempted, self._policy),
            expiring=self._expiring_policies(namespaces, passed),
            waiting=waiting,
            teams=usage.teams(quotas, shares or {}) if lister.saw_any("Pod") else [],
            quotas_known=quotas.complete and shares is not None,
            oldest=usage.oldest(),
            least_requests=usage.least_requests(),
            scope=listing(namespaces) or "the namespaces that you may read" * saw_some,
            policy_origin=self._chosen.origin,
            policy_sentence=self._chosen.sentence,
            notes=notes,
        )

    def _diagnose(self) -> tuple[list[Explanation], NodeInfos | None]:
        """Explains what waits. A list that breaks off here is an error in the report, and loses no finding."""
        waiting, node_infos = [], None
        try:
            node_infos = self._reader.node_infos()
            for case in self._reader.cases.of_gpu_workloads():
                if (explanation := explain(case)).stuck:
                    waiting.append(explanation)
        except ApiError as error:
            self._lister.problems.append(Problem("waiting workloads", None, f"cannot all be explained: {error}"))
        return sorted(waiting, key=lambda each: each.since or self._now), node_infos

    def _queue_shares(self) -> Shares | None:
        """Each namespace's part in Kueue's queues. None if there may be queues that we could not list."""
        lister = self._lister
        if not (resource := lister.find(KUEUE_GROUP, "LocalQueue")):
            return {}
        # The facts hold no status, so the queues are listed again. What was refused then has been told already.
        known = self._survey.live[LOCAL_QUEUES]
        if not known.last_seen:
            return {} if known.complete else None
        try:
            local_queues = list(lister.objects(resource, optional=True))
            cluster_queues = by_name(self._reader, KUEUE_GROUP, "ClusterQueue")
        except ApiError as error:
            lister.fail(CLUSTER_QUEUES.plural, error)
            return None
        return queue_shares(local_queues, cluster_queues, self._policy.families)

    def _expiring_policies(self, named: Sequence[str], judged: Iterable[str]) -> list[ExpiringPolicy]:
        """The policies that expire. If namespaces were named, only those that hold in one of them."""
        known = named or [*self._cluster.of(NAMESPACES).in_namespace(), *judged]
        found = expiring_policies(self._policy, self._cluster, set(known).difference(self._excluded, [""]))
        return [each for each in found if each.namespaces or not named]

"""Runs the rules in force over one object: each pod, then the workload, the object itself, and parts of pods."""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, ClusterSnapshot
from gpuwarden.cluster.facts.table import fact_kind_of
from gpuwarden.engine.findings import action_of, blame, finding_in_part, finding_of, in_written_object
from gpuwarden.engine.oversized import (
    Tally,
    TooLargeError,
    at_most,
    check_object,
    check_patch,
    only_winds_down,
    too_large,
)
from gpuwarden.engine.silence import silence
from gpuwarden.engine.updates import spare_old_violations, stable_key
from gpuwarden.engine.verdict import ACTIONS, Action, Exempted, Finding, Verdict
from gpuwarden.json_values import JsonMap, KeyPath, as_map, as_text, dig, existing_part
from gpuwarden.kube.edits import Draft, Edit
from gpuwarden.kube.kinds import claim_spec_path, group_of, parts_kind_of
from gpuwarden.kube.locations import UNSEARCHED, PodLocation, PodShape, pod_locations
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.parts import blocks_in
from gpuwarden.kube.pod import Container
from gpuwarden.lazy import lazy
from gpuwarden.limits import MAX_FINDINGS, MAX_POD_TEMPLATES, MAX_SCRIPT_STEPS, MAX_STEPS, MAX_VALUES
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.settings import Scope
from gpuwarden.rules.context import Origin, Phase, Request, RuleContext, claims_in, namespace_labels_in, runtimes_in
from gpuwarden.rules.registry import DECIDING_MODES, GPU_OR_CLAIM_PODS, CheckFunction, Setter, Setting
from gpuwarden.rules.violation import Applies, Fix, Violation
from gpuwarden.work import Meter, OutOfSteps
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.launch.operated_pods import OperatedPod
from gpuwarden.workload.launch.reading import Readings

if TYPE_CHECKING:
    from gpuwarden.workload.launch.operated_pod_builder import OperatedPodBuilder

# Stands in for the pod of an object that has none, so that policies and exemptions can be matched.
_NO_POD = PodLocation(PodShape.NOTHING, ())
_LEFT_TO_THE_WEBHOOK = " (the webhook does this to the pods; `fix` does not, as here it may be refused or do harm)"
# Rules for these traits judge a name or an amount by itself, so no other part of the pod could mend what they find.
_TRAITS_OF_PARTS = frozenset((Trait.ODD_VALUE, Trait.ODD_OTHER, Trait.UNKNOWN_NAME))


def evaluate(obj: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot = NO_CLUSTER) -> Verdict:
    """Judges an object. An update is refused only for what the stored object did not have."""
    review = _Review(obj, request, policy.on(request.today), cluster, Meter())
    with review.meter:
        return _evaluate(review)


def defaults_for(obj: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot) -> list[Finding]:
    """The fixes by which the object gets its team's defaults. No other rule is run."""
    if not (policy := policy.on(request.today)).sets_defaults:
        return []
    review = _Review(obj, request, policy, cluster, Meter())
    with review.meter, suppress(TooLargeError):  # `evaluate` refuses it
        for pod in review.read_pods():
            review.set_defaults(pod)
    return [each for each in review.verdict.findings if each.action == "fix"]


def _evaluate(review: "_Review") -> Verdict:
    obj, request, policy, cluster = review.original, review.request, review.policy, review.cluster
    try:
        verdict = review.run()
    except TooLargeError as error:
        return Verdict(obj, [too_large(error, obj, request, policy, review.possible_scopes())])
    verdict.findings = silence(verdict.findings, obj, review.locations)
    if request.old is not None and not verdict.allowed:
        denying = {finding.rule for finding in verdict.findings if finding.action == "deny"}
        try:
            stored = _Review(request.old, replace(request, old=None), policy, cluster, review.meter, denying).run()
        except TooLargeError:
            stored = verdict if only_winds_down(obj, request.old) else Verdict(request.old)
        verdict.findings = spare_old_violations(verdict.findings, stored.findings)
    return verdict


class _Review:
    """One run of the rules over one version of an object."""

    def __init__(
        self,
        obj: JsonMap,
        request: Request,
        policy: Policy,
        cluster: ClusterSnapshot,
        meter: Meter,
        rules_asked: set[str] | None = None,
    ) -> None:
        """`rules_asked` limits the rules to those ids, plus the rules that fix, which may change what they find."""
        self.rules_asked = rules_asked
        self.meter = meter
        self.original = obj
        self.request = request
        self.policy = policy
        self.cluster = cluster
        self.builder = policy.affinity_builder(cluster)
        self.namespace_labels = namespace_labels_in(cluster, request)
        self.verdict = Verdict(obj)
        self.with_defaults = Draft(obj)  # the object with its team's defaults, and no other fix
        self.drafts: dict[KeyPath, Draft] = {}  # of each pod that was edited, by its path
        self.locations = pod_locations(obj, policy.workloads, most=MAX_POD_TEMPLATES + 1)
        self.readings = Readings(policy.launchers, MAX_SCRIPT_STEPS if request.from_api else math.inf)
        self.violations = 0
        self.told: set[tuple[str, Action, KeyPath, str]] = set()  # findings so far in pods as their operators make them

    def read_pods(self) -> list[GpuPod]:
        """The object's pods. Raises TooLargeError."""
        request, locations = self.request, self.locations
        if UNSEARCHED in locations:
            raise TooLargeError("values", MAX_VALUES)
        if locations or claim_spec_path(self.original):
            check_object(self.original, locations, request.json_bytes)
        if request.is_patch:
            locations = [location.as_partial() for location in locations]
        pods, tally = [], Tally()
        for location in locations:
            pods.append(GpuPod(self.original, location, self.policy.families))
            tally.add(pods[-1])
        return pods

    def run(self) -> Verdict:
        request = self.request
        judged = [self._judge_pod(pod) for pod in self.read_pods()]
        if len(judged) > 1 and self.with_defaults.steps and self.verdict.steps:
            # The queue that a later pod brought holds for the earlier ones too.
            judged = [(GpuPod(self.verdict.object, pod.location, self.policy.families), scope) for pod, scope in judged]
        if request.origin is not Origin.CONTROLLER and any(scope.settings.judges_workloads for _, scope in judged):
            self._judge_workload(judged)
        bare_pod = is_pod(self.original)
        if request.duplicate_keys or not bare_pod:
            self._judge_object(judged)
        if not bare_pod and parts_kind_of(self.original):
            self._judge_parts()
        if self.verdict.steps:
            check_patch(self.original, self.verdict.steps)
        return self.verdict

    def possible_scopes(self) -> list[Scope]:
        """The scopes of its pods. If there are too many pods to look at, all that the namespace has."""
        namespace, labels = self.request.namespace, self.namespace_labels
        if len(self.locations) > MAX_POD_TEMPLATES or UNSEARCHED in self.locations:
            return self.policy.scopes_in(namespace, labels)
        paths = [location.metadata_path for location in self.locations] or [None]
        of_pods = ({} if path is None else as_map(dig(self.original, (*path, "labels"))) for path in paths)
        return list(dict.fromkeys(self.policy.scope(namespace, labels, each) for each in of_pods))

    def _judge_pod(self, pod: GpuPod) -> tuple[GpuPod, Scope]:
        """Judges one pod, and gives it back fixed. Rules that fix run first, and each sees the earlier ones' fixes."""
        pod, scope = self.set_defaults(pod)
        checks, context = self._checks_for(pod, scope), self._context(scope)
        if not (pod.kind.servers or pod.kind.over_templates) or self.request.is_patch:
            return self._run_on_pod(checks, pod, scope, context), scope
        pod = self._run_on_pod([each for each in checks if not each[0].rule.judges_operated_pods], pod, scope, context)
        return self._judge_as_run(pod), scope

    def _judge_as_run(self, pod: GpuPod) -> GpuPod:
        """Runs the rules about run time on the pod that the operator will make. Gives back the written one, fixed."""
        if (operated := self.operated_pods.as_run(pod)) is None:
            return pod
        scope, findings = self._scope_of(operated), self.verdict.findings
        checks = [each for each in self._checks_for(operated, scope) if each[0].rule.judges_operated_pods]
        start = len(findings)
        fixed = self._run_on_pod(checks, operated, scope, self._context(scope)).object
        # A fault in a template that several pods share is told once.
        new, findings[start:] = findings[start:], []
        for finding in new:
            if (told := (finding.rule, finding.action, finding.location, finding.problem)) not in self.told:
                self.told.add(told)
                findings.append(finding)
        return pod if fixed is pod.object else GpuPod(fixed, pod.location, self.policy.families)

    @lazy
    def operated_pods(self) -> "OperatedPodBuilder":
        from gpuwarden.workload.launch.operated_pod_builder import OperatedPodBuilder  # few objects need it

        runtimes = partial(runtimes_in, self.cluster, self.request.namespace)
        return OperatedPodBuilder(self.original, self.policy.families, runtimes, self.readings.budget)

    def set_defaults(self, pod: GpuPod) -> tuple[GpuPod, Scope]:
        """Gives a pod its defaults. A label among them may make other policies match, whose defaults then follow."""
        if self.verdict.object is not self.original:
            pod = GpuPod(self.verdict.object, pod.location, self.policy.families)
        scope, findings = self._scope_of(pod), self.verdict.findings
        if not scope.settings.for_defaults or pod.traits.isdisjoint(GPU_OR_CLAIM_PODS.when):
            return pod, scope
        start = len(findings)
        while True:
            context = replace(self._context(scope), original=self.original)
            # The first check sets the labels. It runs again for as long as they change which policies match.
            for_labels, others = scope.settings.for_defaults[:1], scope.settings.for_defaults[1:]
            before, pod = pod, self._run_on_pod(for_labels, pod, scope, context)
            if pod is before or scope.settings.enforcement != "enforce":
                break
            if (relabelled := self._scope_of(pod)) == scope:
                break
            scope = relabelled
        pod = self._run_on_pod(others, pod, scope, context)
        # Each pod reports the defaults that its workload lacks, so drop those that an earlier pod has reported.
        told = {each.key for each in findings[:start]}
        findings[start:] = {each.key: each for each in findings[start:] if each.key not in told}.values()
        return pod, scope

    def _run_on_pod(
        self, checks: Iterable[tuple[Setting, CheckFunction]], pod: GpuPod, scope: Scope, context: RuleContext
    ) -> GpuPod:
        """Runs the checks in order and records their findings. Gives back the pod with their fixes."""
        verdict, location, draft = self.verdict, pod.location, Draft(pod.object)
        for setting, check in checks:
            if not (violations := self._check(setting, check, pod, context)):
                continue
            edits: list[Edit] = []
            for violation, setter in violations:
                if not self._is_exempt(setting, scope, [pod], violation.container):
                    action = self._action_on_pod(setting, violation, scope, pod, draft)
                    if action == "fix" and violation.fix:
                        edits += violation.fix.edits
                    if _may_be_inherited(violation, pod):
                        continue
                    if setting.fixes and not (self.request.from_api or _may_write(violation, pod)):
                        violation = replace(violation, remedy=violation.remedy + _LEFT_TO_THE_WEBHOOK)
                    if isinstance(pod, OperatedPod):
                        violation = in_written_object(violation, pod)
                    key = stable_key(setting.rule.id, violation, pod.object, pod)
                    place = existing_part(self.original, draft.origin(violation.path))
                    verdict.findings.append(finding_of(setting, setter, violation, action, scope, place, key))
            if edits:
                draft.apply(edits)
                if setting.rule.sets_defaults:
                    self.with_defaults.apply(edits)
                if not pod.follow(draft.object, edits):
                    pod = GpuPod(draft.object, location, self.policy.families)
        if draft.steps:
            self.drafts[location.path] = draft
            if scope.settings.enforcement == "enforce":
                verdict.object = draft.object
                verdict.steps += draft.steps
        return pod

    def _checks_for(self, pod: GpuPod, scope: Scope) -> Iterable[tuple[Setting, CheckFunction]]:
        inventory = self.builder.inventory
        knows_pools = bool(inventory.pools or inventory.unknown_pools)
        may_launch = not pod.traits.isdisjoint(GPU_OR_CLAIM_PODS.when) and self.readings.may_launch(pod)
        return self._asked(scope.settings.for_pods(pod.traits, knows_pools=knows_pools, may_launch=may_launch))

    def _asked(self, checks: Iterable[tuple[Setting, CheckFunction]]) -> Iterable[tuple[Setting, CheckFunction]]:
        if (asked := self.rules_asked) is None:
            return checks
        return [(setting, check) for setting, check in checks if setting.fixes or setting.rule.id in asked]

    def _judge_workload(self, judged: list[tuple[GpuPod, Scope]]) -> None:
        """Judges the workload under the policy of each of its pod sets. A fault is told once, at its worst."""
        policy, claims = self.policy, claims_in(self.cluster, self.request.namespace)
        workload = GpuWorkload(
            self.verdict.object,
            [pod for pod, _ in judged],
            policy.workloads,
            policy.families,
            claims,
            from_api=self.request.from_api,
        )
        by_scope: dict[Scope, list[GpuPod]] = {}
        self.meter.is_deciding = any(scope.settings.decides_on_workloads for _, scope in judged)
        has_peers = has_volumes = False
        try:
            for pod, scope in judged:
                has_peers, has_volumes = has_peers or pod.kind.has_peers, has_volumes or "volumes" in pod.spec
                if workload.uses_gpus(pod):  # this reads its claims
                    by_scope.setdefault(scope, []).append(pod)
        except OutOfSteps:
            self._refuse_unless_advice()
            return
        findings: list[Finding] = []
        for scope, pods in by_scope.items():
            checks = scope.settings.for_workload(has_peers=has_peers, has_volumes=has_volumes)
            findings += self._judge_whole(self._asked(checks), workload, scope, pods)
        worst: dict[str, Finding] = {}
        for finding in sorted(findings, key=lambda each: (ACTIONS.index(each.action), -each.excess)):
            worst.setdefault(finding.key, finding)
        self.verdict.findings += worst.values()

    def _judge_object(self, judged: list[tuple[GpuPod, Scope]]) -> None:
        """Runs the rules about the object's own kind, such as a ResourceQuota, and about keys written twice."""
        kind, duplicates = fact_kind_of(self.original), self.request.duplicate_keys
        if not (kind or duplicates):
            return
        pod = judged[0][0] if judged else GpuPod(self.original, _NO_POD, self.policy.families)
        scope = self._scope_of(pod)
        if kind:
            self.verdict.findings += self._judge_whole(scope.settings.for_objects(kind), self.original, scope, [pod])
        if duplicates:
            self.drafts.clear()  # these paths are the file's own, whatever was fixed
            self.verdict.findings += self._judge_whole(scope.settings.for_duplicate_keys, duplicates, scope, [pod])

    def _judge_parts(self) -> None:
        """Judges parts of pods, such as Helm values and patches. Nothing in a part is ever fixed."""
        obj = self.original
        # The pods of a kind that a policy lists are judged in full.
        listed = self.policy.workloads.find(group_of(obj), as_text(obj.get("kind"))) is not None
        for block in blocks_in(obj, texts_only=listed):
            pod = GpuPod(obj, block.location, self.policy.families)
            scope = self._scope_of(pod)
            context = self._context(scope)
            for setting, check in scope.settings.for_pods(pod.traits & _TRAITS_OF_PARTS):
                self.verdict.findings += [
                    finding_in_part(setting, setter, replace(violation, fix=None), scope, obj, block)
                    for violation, setter in self._check(setting, check, pod, context)
                    if not self._is_exempt(setting, scope, [pod], violation.container)
                ]

    def _judge_whole(
        self, checks: Iterable[tuple[Setting, CheckFunction]], subject: object, scope: Scope, pods: list[GpuPod]
    ) -> list[Finding]:
        """Runs checks of a whole object. An exemption holds for it only if it holds for each of these pods."""
        context, findings = self._context(scope), []
        for setting, check in checks:
            violations = self._check(setting, check, subject, context)
            if violations and not self._is_exempt(setting, scope, pods, None):
                for violation, setter in violations:
                    action, place = action_of(setting, violation, scope), self._in_original(violation.path)
                    key = stable_key(setting.rule.id, violation, self.verdict.object, None)
                    findings.append(
                        replace(finding_of(setting, setter, violation, action, scope, place, key), about_pod=False)
                    )
        return findings

    def _is_exempt(self, setting: Setting, scope: Scope, pods: list[GpuPod], container: Container | None) -> bool:
        """Whether each of the pods is exempt from what the rule found. If so, the exemptions are noted as used."""
        found = [scope.exemption(setting.rule.id, pod, container, self.request) for pod in pods]
        if None in found:
            return False
        used = (Exempted(setting.rule.id, each) for each in filter(None, found))
        self.verdict.exempted = list(dict.fromkeys((*self.verdict.exempted, *used)))
        return True

    def _scope_of(self, pod: GpuPod) -> Scope:
        return self.policy.scope(self.request.namespace, self.namespace_labels, pod.labels)

    def _context(self, scope: Scope) -> RuleContext:
        policy = self.policy
        return RuleContext(
            self.with_defaults.object,
            self.request,
            policy.families,
            policy.catalogue,
            policy.instance_types,
            policy.workloads,
            scope,
            self.cluster,
            self.builder,
            self.readings,
            policy.llms,
        )

    def _check(
        self, setting: Setting, check: CheckFunction, subject: object, context: RuleContext
    ) -> list[tuple[Violation, Setter]]:
        """What the check finds, each with the policy that causes it. Advice that runs out of steps finds nothing."""
        context.rule, meter = setting.rule, self.meter
        meter.is_deciding = setting.mode in DECIDING_MODES
        try:
            violations = iter(check(subject, setting.options, context))
            if (first := next(violations, None)) is None:
                return []
            found = [first, *islice(violations, MAX_FINDINGS)]
        except OutOfSteps:
            self._refuse_unless_advice()
            return []
        except Exception as error:  # a fault of ours must not refuse a pod
            self.verdict.crashes.append((setting.rule.id, error))
            problem = f"this rule failed with {type(error).__name__}, so it did not judge the object"
            self.verdict.findings.append(Finding(setting.rule.id, "warn", problem, "please report it", ()))
            return []
        self.violations += len(found)
        at_most(MAX_FINDINGS, self.violations, "findings")
        meter.is_deciding = False  # naming the policy is only advice
        return blame(found, setting, check, subject, context)

    def _refuse_unless_advice(self) -> None:
        """Ends the review if what ran out of steps might have refused or fixed the object."""
        if self.meter.is_deciding:
            raise TooLargeError("steps to read it and compare it with this cluster", MAX_STEPS) from None

    def _in_original(self, path: KeyPath) -> KeyPath:
        """The place in the object as it was given, for a path in the fixed one."""
        edited = (self.drafts[path[:depth]] for depth in range(len(path), -1, -1) if path[:depth] in self.drafts)
        draft = next(edited, None)
        return existing_part(self.original, draft.origin(path) if draft else path)

    def _action_on_pod(self, setting: Setting, violation: Violation, scope: Scope, pod: GpuPod, draft: Draft) -> Action:
        """What becomes of a violation in a pod: it is fixed where the mode and the phase allow that."""
        fix = violation.fix
        if fix is None or setting.mode in ("audit", "warn"):
            return action_of(setting, violation, scope)
        if self.request.is_patch and any(edit.adds for edit in fix.edits):
            return "warn"  # the fix could replace what the other object says
        if self.request.phase is Phase.REWRITE and setting.fixes and not _may_write(violation, pod):
            return "warn"
        if setting.fixes and (fix.applies is not Applies.IN_FILE or self.request.phase is Phase.REWRITE):
            return "fix" if self._can_fix(fix, scope, pod, draft) else "warn"
        if pod.partial and all(edit.adds for edit in fix.edits):
            return "warn"  # what the fix would add, a custom resource's controller may add too
        return action_of(setting, violation, scope)

    def _can_fix(self, fix: Fix, scope: Scope, pod: GpuPod, draft: Draft) -> bool:
        of_workload = fix.applies is Applies.TO_WORKLOAD
        if of_workload and self.rules_asked is not None:
            return False  # the stored version of a workload is what it is
        too_late = self.request.phase is Phase.VALIDATE and (of_workload or pod.shape is PodShape.POD)
        # A trial patches nothing. It says the same in both phases, so that the API server shows it once.
        return not (too_late and scope.settings.enforcement == "enforce") and all(map(draft.can_apply, fix.edits))


def _may_be_inherited(violation: Violation, pod: GpuPod) -> bool:
    """Whether its fix only narrows the affinity, which a selector that we cannot see may have done already."""
    if not (pod.partial and violation.fix):
        return False
    affinity = (*pod.path, "affinity")
    only_narrows = all(edit.adds and edit.path[: len(affinity)] == affinity for edit in violation.fix.edits)
    return only_narrows and (pod.may_inherit("affinity") or pod.may_inherit("nodeSelector"))


def _may_write(violation: Violation, pod: GpuPod) -> bool:
    """Whether `gpuwarden fix` may write each edit of its fix into the file. True if it has no fix."""
    return violation.fix is None or all(pod.may_write(edit.path) for edit in violation.fix.edits)

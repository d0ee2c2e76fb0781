"""Decides one admission request."""

from typing import Literal

import jsonpatch
from msgspec import Struct

from gpuwarden.admission import kueue
from gpuwarden.admission.defaults import Defaulted, updated_pod_with_defaults, workload_with_defaults
from gpuwarden.admission.envelope import AdmissionRequest, Response, Status, set_patch
from gpuwarden.admission.origin import is_queue_controller, origin_of
from gpuwarden.admission.pod_update import judge_update, patch_for_reapply
from gpuwarden.admission.policy_configmap import configmap_errors, hand_edit_warnings
from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, ClusterSnapshot
from gpuwarden.dates import utc_today
from gpuwarden.engine import Finding, Phase, Request, Verdict, evaluate
from gpuwarden.engine.oversized import judged_part
from gpuwarden.json_values import JsonMap, as_map
from gpuwarden.kube.container import is_invalid_entry
from gpuwarden.kube.objects import is_pod, name_of
from gpuwarden.kube.well_known import PROBE_ANNOTATION
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.digests import meaning_digest
from gpuwarden.report.admission import denial_message, warning_lines
from gpuwarden.report.log import log, log_crash
from gpuwarden.version import __version__
from gpuwarden.wording import clip

Endpoint = Literal["mutate", "validate"]
RefuseIn = Literal["both", "validate"]
Outcome = Literal["allowed", "warned", "patched", "denied", "error"]
Decision = tuple[Response, Outcome, Verdict | None]  # no verdict if there is nothing to record

_JUDGED_SUBRESOURCES = (None, "", "ephemeralcontainers", "resize")
_DEBUG_CONTAINERS = ("spec", "ephemeralContainers")


class Loaded(Struct, frozen=True):
    """The policy and the cluster's facts that a replica judges by, and the phases in which it refuses."""

    policy: Policy
    digest: str = "defaults"
    cluster: ClusterSnapshot = NO_CLUSTER
    refuse_in: RefuseIn = "both"


def decide(phase: Endpoint, request: AdmissionRequest, loaded: Loaded, body_bytes: int | None = None) -> Decision:
    """The response to a request. It never raises: after a fault of ours, the object is admitted with a warning."""
    try:
        return _decide(phase, request, loaded, body_bytes)
    except Exception as error:  # a fault of ours must not refuse a pod
        log_crash("review-crashed", error, uid=clip(request.uid), phase=phase)
        warning = f"[gpuwarden] the review failed with {type(error).__name__}, so the object was not judged"
        return Response(request.uid, True, warnings=[warning]), "error", None


def _decide(phase: Endpoint, request: AdmissionRequest, loaded: Loaded, body_bytes: int | None) -> Decision:
    response = Response(request.uid, True)
    obj = request.typed(request.object)
    metadata = as_map(obj.get("metadata"))
    updating = request.operation == "UPDATE"
    if not (updating or request.operation == "CREATE") or request.sub_resource not in _JUDGED_SUBRESOURCES:
        return response, "allowed", None
    if request.dry_run and PROBE_ANNOTATION in as_map(metadata.get("annotations")):
        serving = f"meaning {meaning_digest(loaded.policy)}, enforcement {loaded.policy.enforcement or 'enforce'}"
        said = f"version {__version__}, policy {loaded.digest}, {serving}, refuse-in {loaded.refuse_in}"
        response.warnings = [f"[probe] /{phase} answered: {said}"]
        return response, "allowed", None

    old = request.typed(request.old_object) if updating else None
    # A finalizer must be free to go. Other changes are judged, as a tenant's own finalizer keeps the pods running.
    if old is not None and metadata.get("deletionTimestamp") and judged_part(obj) == judged_part(old):
        return response, "allowed", None
    namespace = request.object_namespace()
    if obj.get("kind") == "ConfigMap":
        return _decide_configmap(response, obj, old, namespace)
    today = utc_today()
    policy, of_pod = loaded.policy.on(today), is_pod(obj)
    in_phase = Phase.VALIDATE if phase == "validate" else Phase.MUTATE
    judged = Request(namespace, today, in_phase, origin_of(request, policy), old, json_bytes=body_bytes)
    updates_pod = of_pod and old is not None and request.sub_resource != "ephemeralcontainers"
    by_kueue = old is not None and is_queue_controller(request, policy)
    defaulted = Defaulted(obj)
    if phase == "mutate" and (updates_pod or not of_pod) and not (by_kueue or request.sub_resource):
        with_defaults = updated_pod_with_defaults if of_pod else workload_with_defaults
        defaulted = with_defaults(obj, judged, policy, loaded.cluster)
    obj = defaulted.object
    if updates_pod:
        verdict, patch = _judge_pod_update(obj, judged, policy, loaded.cluster, request.sub_resource)
    elif not (of_pod or by_kueue) and kueue.is_queued(obj, judged, policy, loaded.cluster):
        verdict, patch = kueue.QueuedWorkload(obj, judged, policy, loaded.cluster).judge()
    else:
        verdict = evaluate(obj, judged, policy, loaded.cluster)
        if request.sub_resource:
            _keep_to_debug_containers(verdict)
        patch = verdict.patch if of_pod else []
    if not (verdict.findings or patch or defaulted.patch):
        return response, "allowed", verdict if verdict.exempted else None
    if by_kueue:
        verdict.findings = list(map(kueue.as_warning, verdict.findings))  # a refusal would hold its quota for good
    is_fixed_here = of_pod or bool(patch)
    if phase == "mutate" and loaded.refuse_in == "validate":
        verdict.findings = _told_early(
            verdict.findings, obj, policy, updates_pod=updates_pod, is_fixed_here=is_fixed_here
        )
    patch, verdict.findings = defaulted.patch + patch, defaulted.findings + verdict.findings
    if patch and verdict.allowed:
        set_patch(response, patch)
    outcome = _fill(response, verdict, is_fixed_here=is_fixed_here)
    for rule_id, error in verdict.crashes:
        log_crash("rule-crashed", error, rule=rule_id, uid=clip(request.uid))
    return response, "error" if verdict.crashes and response.allowed else outcome, verdict


def _judge_pod_update(
    pod: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot, sub_resource: str | None
) -> tuple[Verdict, list[JsonMap]]:
    """The verdict on a change to a stored Pod, and the patch that lets its manifest be applied again."""
    stored, may_patch = request.old or {}, request.phase is Phase.MUTATE and not sub_resource
    patch = patch_for_reapply(pod, stored, request, policy, cluster) if may_patch else []
    patched = jsonpatch.apply_patch(pod, patch) if patch else pod
    return judge_update(patched, stored, request, policy, cluster), patch


def _told_early(
    findings: list[Finding], obj: JsonMap, policy: Policy, *, updates_pod: bool, is_fixed_here: bool
) -> list[Finding]:
    """The findings that cannot wait for the validating phase, by when another webhook may have mended the rest.

    They are the fixes in our patch, and what the API server would refuse before that phase, in words of its own.
    """
    if updates_pod:
        # A rollback brings back the registration of 0.2 first, which sends these to /mutate alone. So refuse what 0.2
        # would: by built-in rules, and by no custom one.
        return [each for each in findings if each.action == "deny" and each.definition is None]
    is_validated = policy.workloads.row_of(obj).built_in
    return [
        each
        for each in findings
        if (each.action == "fix" and is_fixed_here)
        or (each.action in ("deny", "warn") and is_validated and is_invalid_entry(obj, each.location))
    ]


def _keep_to_debug_containers(verdict: Verdict) -> None:
    """Drops advice on the workload, and every fix but those to debug containers, since the rest cannot change."""
    verdict.steps = [step for step in verdict.steps if step.path[:2] == _DEBUG_CONTAINERS]
    verdict.findings = [
        each
        for each in verdict.findings
        if (each.about_pod or each.action == "deny")
        and (each.action != "fix" or each.location[:2] == _DEBUG_CONTAINERS)
    ]


def _fill(response: Response, verdict: Verdict, *, is_fixed_here: bool) -> Outcome:
    """Writes the findings into the response, as its refusal, its warnings and its audit annotations."""
    by_action: dict[str, list[Finding]] = {}
    for finding in verdict.findings:
        by_action.setdefault(finding.action, []).append(finding)
    for action, findings in by_action.items():
        response.audit_annotations[action] = ",".join({finding.rule: None for finding in findings})
    if audited := by_action.get("audit"):
        # Nobody is told, so the audit log is the only place for the reason.
        response.audit_annotations["audit-detail"] = clip(denial_message(audited), 2000)
    denied = by_action.get("deny")
    if told := [*by_action.get("warn", ()), *(each for each in by_action.get("fix", ()) if not each.quiet)]:
        response.warnings = warning_lines(told, is_denied=bool(denied), is_fixed_here=is_fixed_here)
    if denied:
        response.allowed, response.status = False, Status(denial_message(denied))
        return "denied"
    if response.patch:
        return "patched"
    return "warned" if told else "allowed"


def _decide_configmap(response: Response, obj: JsonMap, old: JsonMap | None, namespace: str) -> Decision:
    errors = (
        ""
        if old is not None and all(old.get(key) == obj.get(key) for key in ("data", "binaryData"))
        else configmap_errors(obj)
    )
    if not errors:
        response.warnings = hand_edit_warnings(obj, old)
        return response, "warned" if response.warnings else "allowed", None
    response.allowed, response.status = False, Status(errors)
    log("policy-refused", "warning", uid=clip(response.uid), namespace=clip(namespace), name=clip(name_of(obj), 253))
    return response, "denied", None

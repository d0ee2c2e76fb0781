"""An update of a stored Pod: judges what it adds, and lets a Pod that we patched be applied again."""

import jsonpatch
from msgspec.structs import replace

from gpuwarden.admission.kueue import as_warning
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.scheduling.kueue import FLAVOR_FIELDS, gates_of_kueue
from gpuwarden.engine import Finding, Phase, Request, Verdict, evaluate
from gpuwarden.engine.updates import spare_old_violations
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, dig
from gpuwarden.kube.pod import unbound
from gpuwarden.policy.compiled import Policy
from gpuwarden.rules import GUARDS_ISOLATION

_Field = tuple[str, str]
# These can take effect when the pod's containers start again, so they count even on a running pod.
_ANNOTATIONS = ("metadata", "annotations")
_UNTIL_BOUND = (("metadata", "labels"), ("spec", "tolerations"))
_WHILE_GATED = (("spec", "nodeSelector"), ("spec", "affinity"))
_FROM_KUEUE_FLAVOR = tuple(("spec", name) for name in FLAVOR_FIELDS)
_MUTABLE = {"image", "tolerations", "activeDeadlineSeconds", "terminationGracePeriodSeconds", "schedulingGates"}


def judge_update(
    pod: JsonMap, stored: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot, *, by_kueue: bool
) -> Verdict:
    """The verdict on a Pod's update. It holds only the findings that the update brings, and never a patch."""
    verdict = Verdict(pod)
    updated = _with_fields(stored, pod, _fields_that_count(stored))
    if updated == stored:
        return verdict

    def findings_of(version: JsonMap) -> list[Finding]:
        judged = evaluate(version, replace(request, old=None, phase=Phase.VALIDATE), policy, cluster)
        verdict.crashes += judged.crashes
        return judged.findings

    if not (after := findings_of(updated)):
        return verdict
    before = findings_of(stored)
    known = {each.key for each in before}
    added = [each for each in spare_old_violations(after, before) if each.action == "deny" or each.key not in known]

    # A pod that Kueue cannot start holds its quota for good.
    if by_kueue:
        added = [as_warning(each) for each in added]
    elif gates_of_kueue(stored) - gates_of_kueue(pod):
        # This may be a Kueue in another namespace, or a tenant who acts like one.
        without_flavor = findings_of(_with_fields(updated, stored, _FROM_KUEUE_FLAVOR))
        held = {each.key for each in without_flavor if each.action == "deny"}
        added = [each if each.rule in GUARDS_ISOLATION or each.key in held else as_warning(each) for each in added]
    verdict.findings = added
    return verdict


def _fields_that_count(stored: JsonMap) -> tuple[_Field, ...]:
    if dig(stored, ("spec", "nodeName")):
        return (_ANNOTATIONS,)
    return (_ANNOTATIONS, *_UNTIL_BOUND, *(_WHILE_GATED if dig(stored, ("spec", "schedulingGates")) else ()))


def _with_fields(pod: JsonMap, source: JsonMap, fields: tuple[_Field, ...]) -> JsonMap:
    result = {**pod, "metadata": dict(as_map(pod.get("metadata"))), "spec": dict(as_map(pod.get("spec")))}
    for part, name in fields:
        if (value := dig(source, (part, name))) is None:
            result[part].pop(name, None)
        else:
            result[part][name] = value
    return result


def patch_for_reapply(
    pod: JsonMap, stored: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot
) -> list[JsonMap]:
    """Our fixes again, if they turn a re-applied manifest into the stored Pod, whose spec cannot change."""
    if pod.get("spec") == stored.get("spec"):
        return []
    # The node's name may be the scheduler's, written after our fixes, or the author's own.
    for applied in (unbound(pod), pod) if "nodeName" in as_map(pod.get("spec")) else (pod,):
        verdict = evaluate(applied, replace(request, old=None), policy, cluster)
        if verdict.steps:
            fixed = jsonpatch.apply_patch(pod, verdict.patch)
            if _immutable(fixed["spec"]) == _immutable(stored.get("spec")) and _adds_no_toleration(pod, fixed, stored):
                return verdict.patch
    return []


def _adds_no_toleration(pod: JsonMap, fixed: JsonMap, stored: JsonMap) -> bool:
    """Whether the fixes bring no new toleration. Those may grow on an update, so `_immutable` leaves them out."""
    given, wanted, had = (as_list(dig(each, ("spec", "tolerations"))) for each in (pod, fixed, stored))
    return all(each in given or each in had for each in wanted)


def _immutable(value: Json) -> Json:
    """The value without what an update may change, and without empty values, which the API server drops."""
    if type(value) is list:
        return [_immutable(item) for item in value]
    if type(value) is not dict:
        return value
    kept = ((key, _immutable(item)) for key, item in value.items() if key not in _MUTABLE)
    return {key: item for key, item in kept if item not in ({}, [], None)}

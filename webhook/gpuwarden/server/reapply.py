"""Lets a bare Pod that we patched be applied again.

A second `kubectl apply` puts the author's fields back, and a pod's spec cannot change. So an update
is patched when, and only when, our fixes give back what is stored. It is never refused.
"""

import jsonpatch

from gpuwarden.documents.paths import Json, JsonMap, as_map
from gpuwarden.engine import Context, evaluate
from gpuwarden.policy.compiled import Policy

_MUTABLE = {"image", "tolerations", "activeDeadlineSeconds", "terminationGracePeriodSeconds", "schedulingGates"}


def patch_for_reapply(pod: JsonMap, stored: JsonMap, context: Context, policy: Policy) -> list[JsonMap]:
    if pod.get("spec") == stored.get("spec"):
        return []
    verdict = evaluate(pod, context._replace(old=None), policy)
    if not verdict.steps or _immutable(verdict.object.get("spec")) != _immutable(stored.get("spec")):
        return []
    fixed = verdict.object
    if _immutable(pod.get("spec")) == _immutable(stored.get("spec")):
        # Only tolerations can be at stake: put back ours if it was lost, but add none that is new.
        had = as_map(stored.get("spec")).get("tolerations") or []
        own = as_map(pod.get("spec")).get("tolerations") or []
        if any(each not in had and each not in own for each in fixed["spec"].get("tolerations") or []):
            return []
    patch: list[JsonMap] = jsonpatch.make_patch(pod, fixed).patch
    return patch


def _immutable(value: Json) -> Json:
    """Without what an update may change, and without empty values, which the API server drops."""
    if type(value) is list:
        return [_immutable(item) for item in value]
    if type(value) is not dict:
        return value
    kept = ((key, _immutable(item)) for key, item in value.items() if key not in _MUTABLE)
    return {key: item for key, item in kept if item not in ({}, [], None)}

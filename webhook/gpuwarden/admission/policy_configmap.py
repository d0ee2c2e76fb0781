"""Checks the policy's ConfigMap when it is applied: that it is valid, and that Helm will keep it."""

from gpuwarden.documents.problems import InputError
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.well_known import POLICY_LABEL
from gpuwarden.limits import MAX_POLICY_ERRORS
from gpuwarden.policy.loading import compile_policy, configmap_sources
from gpuwarden.wording import clip

_MOST_ERRORS = 20
# Helm's own field manager is named after whatever program embeds it, so only kubectl's names tell us for sure.
_BY_HAND = "kubectl"


def configmap_errors(configmap: JsonMap) -> str:
    """Why the policy in this ConfigMap would not load. Empty if it would, or if it holds none."""
    if dig(configmap, ("metadata", "labels", POLICY_LABEL)) is None:
        return ""
    try:
        compile_policy(configmap_sources(configmap), most_problems=MAX_POLICY_ERRORS, strict=True)
    except InputError as error:
        lines = [f"[policy] {clip(str(problem), 400)}" for problem in error.problems[:_MOST_ERRORS]]
        if left_out := len(error.problems) - len(lines):
            at_least = "at least " if len(error.problems) >= MAX_POLICY_ERRORS else ""
            lines.append(f"and {at_least}{left_out} more; `gpuwarden policy validate` lists them all")
        return "\n".join(lines)
    return ""


def hand_edit_warnings(configmap: JsonMap, old: JsonMap | None) -> list[str]:
    """Warns of a change by kubectl to a file of a ConfigMap that belongs to a Helm release."""
    if old is None or not dig(old, ("metadata", "annotations", "meta.helm.sh/release-name")):
        return []
    before = as_map(old.get("data"))
    changed = [name for name, text in as_map(configmap.get("data")).items() if before.get(name) != text]
    # Whoever changes a field becomes its only manager, and that is recorded before we are called.
    by_hand = [
        name
        for entry in as_list(dig(configmap, ("metadata", "managedFields")))
        if as_text(dig(entry, ("manager",))).startswith(_BY_HAND)
        for name in changed
        if dig(entry, ("fieldsV1", "f:data", f"f:{name}")) is not None
    ]
    if not by_hand:
        return []
    if edited := [name for name in by_hand if name in before]:
        fate = f"the next `helm upgrade` will not keep this change to {clip(edited[0], 60)}, or will fail on it"
    else:
        fate = f"`helm upgrade` will not know of {clip(by_hand[0], 60)}, nor register what it needs"
    return [f"[policy] Helm manages this ConfigMap, so {fate}; change `policies` in the values file instead"]

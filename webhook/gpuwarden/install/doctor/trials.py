"""`doctor`'s dry-run pods: one that is only answered, one to be refused and one to be rewritten."""

from datetime import UTC, datetime

from gpuwarden.catalogue.families import LEGACY_GPU, NVIDIA_GPU
from gpuwarden.client.api import ApiError, Reply
from gpuwarden.engine import Request, evaluate
from gpuwarden.install.doctor.installation import Installation, Outcome
from gpuwarden.install.probe import answering_phases, dry_run, sampled, trial_pod
from gpuwarden.json_values import JsonMap
from gpuwarden.rules.request import Origin


def reachability(installation: Installation) -> Outcome:
    advice = "check the certificate, and that firewalls and NetworkPolicies let the API server reach the pods' port"
    try:
        answers = answering_phases(installation.api, installation.namespace)
    except ApiError as error:
        if "failed calling webhook" not in str(error):
            advice = "name a namespace where you may create a GPU pod, with -n"
        return Outcome("FAIL", f"a dry-run GPU pod failed: {error}", advice)
    if silent := installation.configurations.keys() - answers.keys():
        text = f"/{' and /'.join(sorted(silent))} did not answer for a GPU pod in {installation.namespace}"
        return Outcome("FAIL", text, f"if that namespace is left out, name another with -n; else {advice}")
    return Outcome("ok", f"the webhook answers: {answers['mutate']}")


def refusal(installation: Installation) -> Outcome:
    pod = trial_pod({NVIDIA_GPU: "1Gi"})  # Kubernetes itself accepts it, so only we can refuse it

    def admitted() -> Reply | None:
        try:
            return dry_run(installation.api, installation.namespace, pod)
        except ApiError as error:
            if "[invalid-quantity]" not in str(error):
                raise
            return None

    if reply := next(filter(None, sampled(admitted)), None):
        return _not_enforced(installation, pod, "invalid-quantity", "a pod that asks for 1Gi GPUs is admitted", reply)
    return Outcome("ok", "a pod that asks for 1Gi GPUs is refused")


def repair(installation: Installation) -> Outcome:
    pod = trial_pod({LEGACY_GPU: 1})
    try:
        reply = dry_run(installation.api, installation.namespace, pod)
    except ApiError as error:
        if "gpuwarden.io" not in str(error) or "denied the request" not in str(error):
            raise
        return Outcome(
            "warn", f"the policy refuses the test pod: {error}", "name a namespace with GPUs allowed, with -n"
        )
    if NVIDIA_GPU in reply.body["spec"]["containers"][0]["resources"]["limits"]:
        return Outcome("ok", f"a legacy pod is rewritten to {NVIDIA_GPU}")
    return _not_enforced(installation, pod, "legacy-resource", "a legacy pod is not rewritten", reply)


def _not_enforced(installation: Installation, pod: JsonMap, rule_id: str, text: str, reply: Reply) -> Outcome:
    text += " with a warning" if any(f"[{rule_id}]" in each for each in reply.warnings) else ""
    if _is_meant_to_act(installation, pod, rule_id):
        advice = "a replica is behind, or could not be called; after an upgrade, pass --wait"
        return Outcome("FAIL", f"{text}, though the installation is meant to enforce", advice)
    advice = (
        f"right for a trial; else see the enforcement value, and {rule_id} in "
        f"`gpuwarden policy show -n {installation.namespace}`"
    )
    return Outcome("warn", text, advice)


def _is_meant_to_act(installation: Installation, pod: JsonMap, rule_id: str) -> bool:
    """Only if that is sure. A policy may hold its own trial or exemption, for this namespace or by its labels."""
    if installation.enforcement != "enforce" or installation.meant is None:
        return False
    verdict = evaluate(
        pod, Request(installation.namespace, datetime.now(UTC).date(), origin=Origin.API), installation.meant
    )
    undecided = installation.meant.scope(installation.namespace, None, {}).settings.undecided
    return not undecided and any(each.rule == rule_id and each.action in ("deny", "fix") for each in verdict.findings)

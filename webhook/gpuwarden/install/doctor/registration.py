"""`doctor`'s checks of the webhook configurations, and of the Service and the Deployment behind them."""

from gpuwarden.install.doctor.installation import Installation, Outcome
from gpuwarden.json_values import as_list, as_map, dig
from gpuwarden.kube.well_known import CONFIGURATION_KINDS
from gpuwarden.wording import counted

# On the chart's webhook configurations: the value of `enforcement` that they were made for.
_ENFORCEMENT_ANNOTATION = "gpuwarden.io/enforcement"


def registration(installation: Installation) -> Outcome:
    if "mutate" not in installation.configurations:
        advice = "install the chart or apply `gpuwarden registration`; if it has another name, pass --name"
        return Outcome("FAIL", f"there is no {CONFIGURATION_KINDS['mutate']} called {installation.name}", advice)
    if "validate" not in installation.configurations:
        return Outcome(
            "warn", f"there is no {CONFIGURATION_KINDS['validate']}", "apply it too, to see what later webhooks add"
        )
    closed = any(hook.get("failurePolicy") == "Fail" for hook in installation.hooks)
    return Outcome(
        "ok",
        f"both configurations exist; while the webhook is down, GPU pods are {'refused' if closed else 'admitted'}",
    )


def endpoints(installation: Installation) -> Outcome:
    if not installation.service:
        return Outcome("ok", f"registered by URL: {installation.hooks[0]['clientConfig'].get('url')}")
    namespace, name = installation.service["namespace"], installation.service["name"]
    path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
    slices = installation.api.get(path, labelSelector=f"kubernetes.io/service-name={name}")["items"]
    ready = {
        dig(endpoint, ("targetRef", "name")) or endpoint["addresses"][0]
        for each in slices
        for endpoint in as_list(each.get("endpoints"))
        if dig(endpoint, ("conditions", "ready")) is not False
    }
    text = f"the Service {namespace}/{name} has {counted(len(ready), 'ready endpoint')}"
    if not ready:
        return Outcome("FAIL", text, f"see why with `kubectl -n {namespace} describe pods`; is the image there?")
    if len(ready) > 1:
        return Outcome("ok", text)
    if dig(installation.deployment, ("spec", "replicas"), 1) > 1:
        return Outcome("warn", text, "wait for the others, with --wait", temporary=True)
    return Outcome("warn", text, "run two, so that one may restart")


def rollout(installation: Installation) -> Outcome | None:
    """Whether the last install or upgrade has been carried through, in the registration and in the pods."""
    if not (deployment := installation.deployment):
        return None
    for phase, configuration in installation.configurations.items():
        made_for = dig(configuration, ("metadata", "annotations", _ENFORCEMENT_ANNOTATION))
        if made_for not in (None, installation.enforcement):
            kind = CONFIGURATION_KINDS[phase]
            text = f"the {kind} is for enforcement {made_for}, but the Deployment has {installation.enforcement}"
            advice = "if an upgrade stopped half-way, run `helm upgrade` again"
            # A trial's registration fails open. The other way round, someone may have begun a trial by hand.
            return Outcome("FAIL" if installation.enforcement == "enforce" else "warn", text, advice)
    wanted, status = deployment["spec"]["replicas"], as_map(deployment.get("status"))
    updated, ready = status.get("updatedReplicas", 0), status.get("readyReplicas", 0)
    if status.get("observedGeneration", 0) < deployment["metadata"]["generation"]:
        text = "the Deployment's last change has not been acted on yet"
    elif min(updated, ready) < wanted or status.get("replicas", 0) > updated:
        text = f"under way: {counted(wanted, 'replica')} wanted, {updated} up to date, {ready} ready"
    else:
        return Outcome("ok", f"{counted(ready, 'replica')} up to date and ready")
    advice = f"pass --wait; if it lasts, see why with `kubectl -n {installation.service['namespace']} describe pods`"
    return Outcome("warn", text, advice, temporary=True)

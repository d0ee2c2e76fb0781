"""The checks of `doctor`, in the order in which they run. That of the replicas has a module of its own."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta

from gpuwarden.catalogue.families import LEGACY_GPU, NVIDIA_GPU
from gpuwarden.client.api import Api, ApiError, Reply
from gpuwarden.client.facts import list_nodes
from gpuwarden.cluster.inventory.drift import disagreements
from gpuwarden.cluster.inventory.nodes import read_node
from gpuwarden.dates import expiry_note, utc_today
from gpuwarden.documents.problems import InputError
from gpuwarden.engine import Request, evaluate
from gpuwarden.install.certs.certificates import has_host_name, is_trusted, read_bundle
from gpuwarden.install.doctor.installation import CheckResult, Installation, service_with_pods
from gpuwarden.install.probe import answering_phases, dry_run, sample_answers, sampled, trial_pod
from gpuwarden.install.registration import entry_of, missing_coverage
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import has_condition
from gpuwarden.kube.pod import has_ended
from gpuwarden.kube.well_known import CONFIGURATION_KINDS, SECRET_ANNOTATION
from gpuwarden.policy.digests import meaning_by_part
from gpuwarden.policy.loading import compile_policy
from gpuwarden.report.admission import DONE_FOR_YOU
from gpuwarden.rules import RULE_OF_DOCTOR_TRIAL
from gpuwarden.rules.context import Origin
from gpuwarden.wording import counted, listing, quote

# On the chart's webhook configurations: the value of `enforcement` that they were made for.
_ENFORCEMENT_ANNOTATION = "gpuwarden.io/enforcement"
_SOON = timedelta(days=30)


def registration(installation: Installation) -> CheckResult:
    if "mutate" not in installation.configurations:
        advice = "install the chart or apply `gpuwarden registration`; if it has another name, pass --name"
        return CheckResult("FAIL", f"there is no {CONFIGURATION_KINDS['mutate']} called {installation.name}", advice)
    if "validate" not in installation.configurations:
        text = f"there is no {CONFIGURATION_KINDS['validate']}"
        if not _leaves_refusals_to_validation(installation):
            return CheckResult("warn", text, "apply it too, to see what later webhooks add")
        advice = "run `helm upgrade`, or apply all of `gpuwarden registration`"
        return CheckResult("FAIL", f"{text}, to which the webhook leaves its refusals, so nothing is refused", advice)
    closed = {entry_of(hook) for hook in installation.hooks if hook.get("failurePolicy") == "Fail"}
    outcome = (
        f"GPU pods{' and workloads' if 'gpu-workloads' in closed else ''} are {'refused' if closed else 'admitted'}"
    )
    return CheckResult("ok", f"both configurations exist; while the webhook is down, {outcome}")


def _leaves_refusals_to_validation(installation: Installation) -> bool:
    try:
        return any(each.refuse_in == "validate" for each in sample_answers(installation.api, installation.namespace))
    except ApiError:  # the check of reachability says why
        return False


def rollout(installation: Installation) -> CheckResult | None:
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
            return CheckResult("FAIL" if installation.enforcement == "enforce" else "warn", text, advice)
    wanted, status = deployment["spec"]["replicas"], as_map(deployment.get("status"))
    updated, ready = status.get("updatedReplicas", 0), status.get("readyReplicas", 0)
    if status.get("observedGeneration", 0) < deployment["metadata"]["generation"]:
        text = "the Deployment's last change has not been acted on yet"
    elif min(updated, ready) < wanted or status.get("replicas", 0) > updated:
        text = f"under way: {counted(wanted, 'replica')} wanted, {updated} up to date, {ready} ready"
    else:
        return CheckResult("ok", f"{counted(ready, 'replica')} up to date and ready")
    advice = f"pass --wait; if it lasts, see why with `kubectl -n {installation.service['namespace']} describe pods`"
    return CheckResult("warn", text, advice, temporary=True)


def endpoints(installation: Installation) -> CheckResult:
    if not installation.service:
        return CheckResult("ok", f"registered by URL: {installation.hooks[0]['clientConfig'].get('url')}")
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
        return CheckResult("FAIL", text, f"see why with `kubectl -n {namespace} describe pods`; is the image there?")
    if len(ready) > 1:
        return CheckResult("ok", text)
    if dig(installation.deployment, ("spec", "replicas"), 1) > 1:
        return CheckResult("warn", text, "wait for the others, with --wait", temporary=True)
    return CheckResult("warn", text, "run two, so that one may restart")


def check_certificate(api: Api, configurations: Mapping[str, JsonMap], service: JsonMap, now: datetime) -> CheckResult:
    """Whether the API server trusts what the replicas serve. `service` is empty for a registration by URL."""
    hooks = [hook for each in configurations.values() for hook in each["webhooks"]]
    bundles = [read_bundle(hook["clientConfig"].get("caBundle")) for hook in hooks]
    if not all(bundles):
        advice = (
            "a running replica or cert-manager fills it in: read their logs; "
            "with your own Secret, set certificate.caBundle"
        )
        return CheckResult("FAIL", "a caBundle is empty or holds no certificate", advice)
    expiries = {"the CA": min(max(each.not_valid_after_utc for each in bundle) for bundle in bundles)}
    secrets = _secrets_in_use(api, configurations["mutate"], service) if service else {}
    matched = False
    for name, users in sorted(secrets.items(), key=lambda item: not item[1]):
        secret = api.find(f"/api/v1/namespaces/{service['namespace']}/secrets/{name}")
        chain = read_bundle(dig(secret, ("data", "tls.crt")))
        if not chain:
            advice = "no new replica can start without it; if it is self-managed, read the replicas' logs"
            return CheckResult("warn", f"the Secret {name} is missing or holds no certificate", advice)
        if not has_host_name(chain[0], host := f"{service['name']}.{service['namespace']}.svc"):
            return CheckResult(
                "FAIL", f"the certificate in the Secret {name} does not name {host}", "issue one that does"
            )
        # An expired one is reported as such below, so it is judged as it was on its last day.
        if not all(is_trusted(chain, bundle, min(now, chain[0].not_valid_after_utc)) for bundle in bundles):
            advice = (
                "if a rollout is under way, let it finish; else run `helm upgrade` with a certificate.caBundle that "
                "holds the CA of its tls.crt. A self-managed one heals while a replica runs"
            )
            used = f", which {min(users)} uses" if users else ""
            return CheckResult("FAIL", f"caBundle does not match the certificate in the Secret {name}{used}", advice)
        ends = chain[0].not_valid_after_utc
        expiries["the serving certificate"] = min(ends, expiries.get("the serving certificate", ends))
        matched = True
    text = ", ".join(f"{what} expires {when:%Y-%m-%d}" for what, when in expiries.items())
    left = min(expiries.values()) - now
    if left < _SOON:
        advice = "renew it; if it is self-managed, read the replicas' logs"
        return CheckResult("FAIL" if left < timedelta() else "warn", text, advice)
    return CheckResult("ok", f"caBundle matches; {text}" if matched else text)


def installed_policy(installation: Installation) -> CheckResult | None:
    if not installation.service:
        return None
    try:
        configmap, installed = installation.configmap, installation.installed
    except InputError as error:
        advice = "mend it now: no replica can start with it"
        return CheckResult("FAIL", f"the installed policy is broken: {error.problems[0]}", advice)
    if not (configmap and installed):
        text = f"the namespace {installation.service['namespace']} has no policy ConfigMap"
        return CheckResult("warn", text, "if the chart made one, `helm upgrade` brings it back")
    given = installation.given or installed
    if differing := sorted({title for title, _ in meaning_by_part(given) ^ meaning_by_part(installed)}):
        advice = "install it with `helm upgrade`, or leave out --policy to test the installed one"
        return CheckResult("FAIL", f"--policy differs from {configmap.where}, in {listing(differing)}", advice)
    try:
        compile_policy(configmap.sources, strict=True)
    except InputError as error:
        advice = "mend it; until then the webhook refuses any other change to the policy"
        return CheckResult("warn", f"part of a custom rule can never apply: {error.problems[0]}", advice)
    if installation.given is None:
        return CheckResult("ok", f"{configmap.where} is valid")
    return CheckResult("ok", f"--policy says the same as {configmap.where}")


def expiry(installation: Installation, today: date) -> CheckResult | None:
    """Whether a policy has lapsed, or soon will. None if no policy expires."""
    layers = installation.meant.layers if installation.meant else ()
    if not (last_days := sorted((layer.spec.expires, layer.name) for layer in layers if layer.spec.expires)):
        return None
    if notes := [f"policy {quote(name)} {note}" for day, name in last_days if (note := expiry_note(day, today))]:
        return CheckResult("warn", "; ".join(notes), "delete a policy once it has lapsed, or give it a later `expires`")
    day, name = last_days[0]
    return CheckResult("ok", f"the first policy to lapse is {quote(name)}, after {day}")


def coverage(installation: Installation) -> CheckResult:
    """Whether the API server sends all that the policy needs."""
    policy, in_force = installation.meant, installation.in_force
    if policy is None or in_force is None:
        return CheckResult("ok", "the built-in names are sent; pass --policy to check those that it teaches")
    missing = []
    for configuration in installation.configurations.values():
        # The chart knows no date, so it registers lapsed policies too. Nothing is missing for their sake.
        missing_today = set(missing_coverage(configuration, in_force))
        missing += [gap for gap in missing_coverage(configuration, policy) if gap in missing_today]
    if missing:
        advice = "run `helm upgrade` with this policy, or apply `gpuwarden registration --policy ...` again"
        return CheckResult("FAIL", f"the policy needs {listing(missing)}, which the API server does not send", advice)
    return CheckResult("ok", "the API server sends all that the policy needs")


def reachability(installation: Installation) -> CheckResult:
    advice = "check that it runs, its certificate, and that no firewall or NetworkPolicy keeps the API server from it"
    try:
        answers = answering_phases(installation.api, installation.namespace)
    except ApiError as error:
        if "failed calling webhook" not in str(error):
            advice = "name a namespace where you may create a GPU pod, with -n"
        return CheckResult("FAIL", f"a dry-run GPU pod failed: {error}", advice)
    if silent := installation.configurations.keys() - answers.keys():
        text = f"/{' and /'.join(sorted(silent))} did not answer for a GPU pod in {installation.namespace}"
        return CheckResult("FAIL", text, f"if that namespace is left out, name another with -n; else {advice}")
    return CheckResult("ok", f"the webhook answers: {answers['mutate']}")


def refusal(installation: Installation) -> CheckResult:
    """Whether a dry-run pod with a mistake is refused."""
    rule_id = RULE_OF_DOCTOR_TRIAL["refusal"]
    pod = trial_pod({NVIDIA_GPU: "1Gi"})  # Kubernetes itself accepts it, so only we can refuse it

    def admitted() -> Reply | None:
        try:
            return dry_run(installation.api, installation.namespace, pod)
        except ApiError as error:
            if f"[{rule_id}]" not in str(error):
                raise
            return None

    if reply := next(filter(None, sampled(admitted)), None):
        return _not_enforced(installation, pod, rule_id, "a pod that asks for 1Gi GPUs is admitted", reply)
    return CheckResult("ok", "a pod that asks for 1Gi GPUs is refused")


def repair(installation: Installation) -> CheckResult:
    """Whether a dry-run pod with the legacy resource name is rewritten."""
    pod = trial_pod({LEGACY_GPU: 1})
    try:
        reply = dry_run(installation.api, installation.namespace, pod)
    except ApiError as error:
        if "gpuwarden.io" not in str(error) or "denied the request" not in str(error):
            raise
        rule_id = RULE_OF_DOCTOR_TRIAL["repair"]
        if any(each.startswith(f"[{rule_id}]") and each.endswith(DONE_FOR_YOU) for each in error.warnings):
            return CheckResult("ok", f"a legacy pod is rewritten to {NVIDIA_GPU}, before the policy refuses it")
        text = f"the policy refuses the test pod: {str(error).splitlines()[0]}"
        return CheckResult("warn", text, "name a namespace with GPUs allowed, with -n")
    if NVIDIA_GPU in reply.body["spec"]["containers"][0]["resources"]["limits"]:
        return CheckResult("ok", f"a legacy pod is rewritten to {NVIDIA_GPU}")
    return _not_enforced(installation, pod, RULE_OF_DOCTOR_TRIAL["repair"], "a legacy pod is not rewritten", reply)


def inventory(installation: Installation) -> list[CheckResult]:
    """Where the running nodes disagree with the policy's declared pools. Empty if it declares none."""
    policy = installation.in_force
    if policy is None or not policy.declared_pools:
        return []
    nodes = map(read_node, list_nodes(installation.api))
    try:
        found = list(disagreements(policy.declared_pools, nodes, policy.catalogue, policy.families))
    except ApiError as error:
        return [CheckResult("warn", f"could not be checked: {error}", "run this as someone who may list nodes")]
    agreed = f"no running GPU node disagrees with the {counted(len(policy.declared_pools), 'declared pool')}"
    return [CheckResult("warn", each.text, each.advice) for each in found] or [CheckResult("ok", agreed)]


def _secrets_in_use(api: Api, configuration: JsonMap, service: JsonMap) -> dict[str, list[str]]:
    """Each Secret that a pod behind the Service takes its certificate from, with those pods that are ready.

    If no pod names one, it gives the Secret in the configuration's annotation, with no pods.
    """
    secrets: dict[str, list[str]] = {}
    _, pods = service_with_pods(api, service)
    for pod in pods:
        if not has_ended(pod) and (name := _secret_of(pod)):
            ready = has_condition(pod, "Ready")
            secrets.setdefault(name, []).extend([pod["metadata"]["name"]] if ready else [])
    meant = as_text(dig(configuration, ("metadata", "annotations", SECRET_ANNOTATION)))
    return secrets or ({meant: []} if meant else {})


def _secret_of(pod: JsonMap) -> str:
    """The name of the Secret that a replica's certificate comes from, by its arguments. Empty if they do not say."""
    volumes = {each["name"]: dig(each, ("secret", "secretName")) for each in as_list(pod["spec"].get("volumes"))}
    for container in pod["spec"]["containers"]:
        flags = dict(each.partition("=")[::2] for each in as_list(container.get("args")))
        if kept := flags.get("--cert-secret"):
            return as_text(kept.partition("/")[2])
        for mount in as_list(container.get("volumeMounts")):
            if flags.get("--tls-cert") == f"{mount['mountPath']}/tls.crt":
                return as_text(volumes.get(mount["name"]))
    return ""


def _not_enforced(installation: Installation, pod: JsonMap, rule_id: str, text: str, reply: Reply) -> CheckResult:
    """The result for a test pod that the rule let be: a failure, unless a trial or the policy explains it."""
    text += " with a warning" if any(f"[{rule_id}]" in each for each in reply.warnings) else ""
    if _is_meant_to_act(installation, pod, rule_id):
        advice = "a replica is behind, or could not be called; after an upgrade, pass --wait"
        return CheckResult("FAIL", f"{text}, though the installation is meant to enforce", advice)
    advice = (
        f"right for a trial; else see the enforcement value, and {rule_id} in "
        f"`gpuwarden policy show -n {installation.namespace}`"
    )
    return CheckResult("warn", text, advice)


def _is_meant_to_act(installation: Installation, pod: JsonMap, rule_id: str) -> bool:
    """Whether the rule is sure to deny or fix this pod. A policy may hold a trial or an exemption of its own."""
    if installation.enforcement != "enforce" or (policy := installation.in_force) is None:
        return False
    verdict = evaluate(pod, Request(installation.namespace, utc_today(), origin=Origin.API), policy)
    undecided = policy.scope(installation.namespace, None, {}).settings.undecided
    return not undecided and any(each.rule == rule_id and each.action in ("deny", "fix") for each in verdict.findings)

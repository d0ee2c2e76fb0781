"""`doctor`'s check that the API server trusts what the replicas serve."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Literal

from gpuwarden.client.api import Api
from gpuwarden.install.certs.issuing import read_certificates
from gpuwarden.install.certs.secret import decoded
from gpuwarden.install.certs.trust import is_trusted, names
from gpuwarden.json_values import JsonMap, as_list, as_text, dig
from gpuwarden.kube.well_known import SECRET_ANNOTATION

_SOON = timedelta(days=30)


def check_certificate(
    api: Api, configurations: Mapping[str, JsonMap], service: JsonMap, now: datetime
) -> tuple[Literal["ok", "warn", "FAIL"], str, str]:
    """Status, text and advice. `configurations` are by phase, and `service` is empty for a registration by URL."""
    hooks = [hook for each in configurations.values() for hook in each["webhooks"]]
    bundles = [read_certificates(decoded(hook["clientConfig"].get("caBundle"))) for hook in hooks]
    if not all(bundles):
        advice = (
            "a running replica or cert-manager fills it in: read their logs; "
            "with your own Secret, set certificate.caBundle"
        )
        return "FAIL", "a caBundle is empty or holds no certificate", advice
    expiries = {"the CA": min(max(each.not_valid_after_utc for each in bundle) for bundle in bundles)}
    secrets = _secrets_in_use(api, configurations["mutate"], service) if service else {}
    matched = False
    for name, users in sorted(secrets.items(), key=lambda item: not item[1]):
        secret = api.find(f"/api/v1/namespaces/{service['namespace']}/secrets/{name}")
        chain = read_certificates(decoded(dig(secret, ("data", "tls.crt"))))
        if not chain:
            advice = "no new replica can start without it; if it is self-managed, read the replicas' logs"
            return "warn", f"the Secret {name} is missing or holds no certificate", advice
        if not names(chain[0], host := f"{service['name']}.{service['namespace']}.svc"):
            return "FAIL", f"the certificate in the Secret {name} does not name {host}", "issue one that does"
        # An expired one is reported as such below, so it is judged as it was on its last day.
        if not all(is_trusted(chain, bundle, min(now, chain[0].not_valid_after_utc)) for bundle in bundles):
            advice = (
                "if a rollout is under way, let it finish; else run `helm upgrade` with a certificate.caBundle that "
                "holds the CA of its tls.crt. A self-managed one heals while a replica runs"
            )
            used = f", which {min(users)} uses" if users else ""
            return "FAIL", f"caBundle does not match the certificate in the Secret {name}{used}", advice
        expiry = chain[0].not_valid_after_utc
        expiries["the serving certificate"] = min(expiry, expiries.get("the serving certificate", expiry))
        matched = True
    text = ", ".join(f"{what} expires {when:%Y-%m-%d}" for what, when in expiries.items())
    left = min(expiries.values()) - now
    if left < _SOON:
        advice = "renew it; if it is self-managed, read the replicas' logs"
        return "FAIL" if left < timedelta() else "warn", text, advice
    return "ok", f"caBundle matches; {text}" if matched else text, ""


def _secrets_in_use(api: Api, configuration: JsonMap, service: JsonMap) -> dict[str, list[str]]:
    """Each Secret that a pod behind the Service takes its certificate from, with those pods that are ready.

    The annotation only says what is meant, so it counts only where no pod tells.
    """
    prefix = f"/api/v1/namespaces/{service['namespace']}"
    secrets: dict[str, list[str]] = {}
    if selector := dig(api.find(f"{prefix}/services/{service['name']}"), ("spec", "selector")):
        labels = ",".join(f"{key}={value}" for key, value in selector.items())
        for pod in api.get(f"{prefix}/pods", labelSelector=labels)["items"]:
            if dig(pod, ("status", "phase")) not in ("Failed", "Succeeded") and (name := _secret_of(pod)):
                conditions = as_list(dig(pod, ("status", "conditions")))
                ready = any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)
                secrets.setdefault(name, []).extend([pod["metadata"]["name"]] if ready else [])
    meant = as_text(dig(configuration, ("metadata", "annotations", SECRET_ANNOTATION)))
    return secrets or ({meant: []} if meant else {})


def _secret_of(pod: JsonMap) -> str:
    volumes = {each["name"]: dig(each, ("secret", "secretName")) for each in as_list(pod["spec"].get("volumes"))}
    for container in pod["spec"]["containers"]:
        flags = dict(each.partition("=")[::2] for each in as_list(container.get("args")))
        if kept := flags.get("--cert-secret"):
            return as_text(kept.partition("/")[2])
        for mount in as_list(container.get("volumeMounts")):
            if flags.get("--tls-cert") == f"{mount['mountPath']}/tls.crt":
                return as_text(volumes.get(mount["name"]))
    return ""

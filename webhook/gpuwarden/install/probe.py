"""Dry-run pods that show whether the API server reaches the webhook. Nothing is stored."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from msgspec import Struct

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.client.api import Api, Reply
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.well_known import PROBE_ANNOTATION
from gpuwarden.regex import regex

T = TypeVar("T")
SAMPLES = 8
_ANSWER = regex(r"\[probe\] /(\w+) answered: (.*)")


class ProbeAnswer(Struct, frozen=True):
    """What a worker says that it serves. Release 0.1 gives only the digest."""

    digest: str
    meaning: str | None
    enforcement: str | None
    refuse_in: str = "both"


def trial_pod(limits: JsonMap, annotations: JsonMap | None = None) -> JsonMap:
    """A pod with these limits. It meets the restricted Pod Security level, so only we have reason to refuse it."""
    security = {
        "allowPrivilegeEscalation": False,
        "runAsNonRoot": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    resources = {"limits": {"cpu": "10m", "memory": "16Mi", **limits}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "gpuwarden-probe-", "annotations": annotations or {}},
        "spec": {
            "containers": [{"name": "probe", "image": "probe", "resources": resources, "securityContext": security}]
        },
    }


def dry_run(api: Api, namespace: str, pod: JsonMap) -> Reply:
    return api.call("POST", f"/api/v1/namespaces/{namespace}/pods", pod, dryRun="All")


def answering_phases(api: Api, namespace: str = "default") -> dict[str, str]:
    """Sends one probe. Returns, for each phase that answered, what it said of its version and policy."""
    reply = dry_run(api, namespace, trial_pod({NVIDIA_GPU: 1}, {PROBE_ANNOTATION: "true"}))
    return {match[1]: match[2] for match in map(_ANSWER.fullmatch, reply.warnings) if match}


def sampled(call: Callable[[], T]) -> list[T]:
    """Makes the call several times at once. One after another, they would all reach the same worker."""
    with ThreadPoolExecutor(SAMPLES) as pool:
        return list(pool.map(lambda _: call(), range(SAMPLES)))


def sample_answers(api: Api, namespace: str) -> set[ProbeAnswer]:
    """The different answers to several probes."""
    texts = {text for answers in sampled(lambda: answering_phases(api, namespace)) for text in answers.values()}
    said = (dict(part.partition(" ")[::2] for part in text.split(", ")) for text in texts)
    return {
        ProbeAnswer(each.get("policy", ""), each.get("meaning"), each.get("enforcement"), each.get("refuse-in", "both"))
        for each in said
    }

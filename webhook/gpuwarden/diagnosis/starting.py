"""Pods that have a node and cannot start on it. Their status says only ContainerCreating; their Events say more."""

from collections.abc import Iterator

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import last_seen, once_per_scene
from gpuwarden.diagnosis.pod_failures import RECENT
from gpuwarden.diagnosis.reason import Cause, Reason
from gpuwarden.json_values import JsonMap, as_text, dig
from gpuwarden.kube.identity import name_of
from gpuwarden.wording import clip, quote

_LONGEST_WORDS = 400
_OF_VOLUMES: tuple[Cause, str] = ("volume", "create or release what that names; the kubelet tries again by itself")
# By the Event's reason: ours, and the remedy.
_OBSTACLES: dict[str, tuple[Cause, str]] = {
    "FailedMount": _OF_VOLUMES,
    "FailedAttachVolume": _OF_VOLUMES,
    "FailedCreatePodSandBox": ("failed", "check the pod's runtimeClassName; else tell the platform team of that node"),
    "FailedPrepareDynamicResources": ("failed", "have the platform team look at the DRA driver on that node"),
}


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    latest = _latest_events(cluster, case.namespace) if case.starting else {}
    stuck: dict[str, JsonMap] = {}
    for uid in case.starting:
        if (event := latest.get(uid)) and event.get("reason") in _OBSTACLES:
            stuck.setdefault(event["reason"], event)
    for word, event in stuck.items():
        cause, remedy = _OBSTACLES[word]
        pod, said = quote(dig(event, ("involvedObject", "name"))), clip(as_text(event.get("message")), _LONGEST_WORDS)
        yield Reason(cause, f"pod {pod} has a node, and cannot start ({word}): {said}", remedy)


@once_per_scene
def _latest_events(cluster: ClusterReader, namespace: str) -> dict[str, JsonMap]:
    """By the pod's uid. Any later Event, such as that of an image being pulled, shows that an obstacle has gone."""
    events = cluster.objects("", "Event", namespace) or ()
    recent = [(when, each) for each in events if (when := last_seen(each)) and cluster.now - when < RECENT]
    recent.sort(key=lambda pair: (pair[0], name_of(pair[1])))
    return {as_text(dig(each, ("involvedObject", "uid"))): each for _, each in recent}

"""Tells whether something that is not a whole Kubernetes object was meant to be one."""

import re
from collections.abc import Iterator

from gpuwarden.json_values import Json, JsonMap, as_text
from gpuwarden.regex import regex

# Other tools have borrowed `kind`, `metadata` and `spec`, so these alone prove nothing.
_BUILT_IN_KINDS = frozenset(
    {
        *("Pod", "PodTemplate", "ReplicationController", "ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"),
        *("Job", "CronJob", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Service", "Ingress", "NetworkPolicy"),
        *("Node", "Namespace", "ResourceQuota", "LimitRange", "PersistentVolume", "PersistentVolumeClaim"),
        *("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass", "CustomResourceDefinition"),
    }
)
_BUILT_IN_VERSION = regex(r"v1|(?:apps|batch|policy|autoscaling|[\w.-]+\.k8s\.io)/v[0-9]\w*")
_KIND = regex(r"""\bkind["']?[ \t]*:?[ \t]*["']?([A-Z]\w*)""")
# Grafana and Azure have an apiVersion too, which is a number or a date.
_API_VERSION = regex(r"""\bapiVersion\b["']?+[ \t]*+:?+[ \t]*+["']?+(?![0-9]+(?:[-.][0-9]|["',\s]|$))""")
_FLOW_START = regex(r"(?:[\s\ufeff]+|(?:#|//)[^\r\n]*|/\*.*?\*/)*+(?:\{(?![{%#])|\[(?![\[%]))", re.DOTALL)
_FLOW_TOKEN = regex(r"""[][{}]|(?P<word>"(?:[^"\\\r\n]|\\.)*+"?|'\w+'|\w+)(?P<colon>\s*+:)?""")
_LINE_OPENING = regex(r"""(?<![^\r\n\ufeff])([ \t]*+)(-[ \t]|["']?\w+)""")


def claims_to_be_object(text: str) -> bool:
    """For text that cannot be parsed. An object quoted within other data, as in an Ansible task, does not count."""
    kind, has_version = _KIND.search(text), bool(_API_VERSION.search(text))
    if not (has_version or "kind" in text):
        return False
    is_flow = _FLOW_START.match(text)
    keys = set(_outer_flow_keys(text) if is_flow else _outer_block_keys(text))
    if keys and keys <= {"apiVersion", "kind"} and not is_flow:
        return True  # it begins as a manifest does, and is cut off there
    if has_version and "apiVersion" in keys:
        return bool(kind) or "metadata" in keys
    return bool(kind and keys >= {"kind", "metadata"} and (has_version or kind[1] in _BUILT_IN_KINDS))


def _outer_block_keys(text: str) -> Iterator[str]:
    margin = None
    for line in _LINE_OPENING.finditer(text):
        margin = len(line[1]) if margin is None else min(margin, len(line[1]))
        if len(line[1]) == margin:
            yield line[2].lstrip("\"'")


def _outer_flow_keys(text: str) -> Iterator[str]:
    depth = 0
    for token in _FLOW_TOKEN.finditer(text):
        if not token["word"]:
            depth += 1 if token[0] in "{[" else -1
        elif token["colon"] and depth <= 1:
            yield token["word"].strip("\"'")


def was_meant_as_object(fields: JsonMap) -> bool:
    """For a map that lacks its apiVersion or its kind."""
    if any(type(fields.get(key)) is dict for key in ("apiVersion", "kind")):
        return False  # a placeholder such as {kind} reads as a map
    return (
        as_text(fields.get("kind")) in _BUILT_IN_KINDS
        or bool(_BUILT_IN_VERSION.fullmatch(as_text(fields.get("apiVersion"))))
        or _holds_containers(fields.get("spec"))
    )


def _holds_containers(value: Json) -> bool:
    if type(value) is dict:
        return type(value.get("containers")) is list or any(map(_holds_containers, value.values()))
    return type(value) is list and any(map(_holds_containers, value))

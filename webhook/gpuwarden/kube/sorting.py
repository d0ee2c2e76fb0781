"""Sorts the files that were found in a folder into manifests, broken manifests and anything else.

Only a broken manifest is an error, so text that cannot be parsed is searched for signs that it was meant as one.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, Unreadable, read_parts
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, JsonMap, as_text
from gpuwarden.kube.kinds import BUILT_IN, POD
from gpuwarden.kube.manifests import candidates_in, is_chart_template, missing_keys
from gpuwarden.regex import regex
from gpuwarden.wording import clip

NO_OBJECT = "holds no Kubernetes object"
_HEAD_BYTES = 64 * 1024
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xfe\xff"
# Other tools have borrowed `kind`, `metadata` and `spec`, so these alone prove nothing.
_BUILT_IN_KINDS = {
    *(row.kind for row in (POD, *BUILT_IN)),
    *("HorizontalPodAutoscaler", "PodDisruptionBudget", "Service", "Ingress", "NetworkPolicy"),
    *("Node", "Namespace", "ResourceQuota", "LimitRange", "PersistentVolume", "PersistentVolumeClaim"),
    *("ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "DeviceClass", "CustomResourceDefinition"),
}
_WORKLOAD_GROUPS = "|".join(sorted({row.group for row in BUILT_IN if row.group}))
_BUILT_IN_VERSION = regex(rf"v1|(?:{_WORKLOAD_GROUPS}|policy|autoscaling|[\w.-]+\.k8s\.io)/v[0-9]\w*")
_KIND = regex(r"""\bkind["']?[ \t]*:?[ \t]*["']?([A-Z]\w*)""")
# Grafana and Azure have an apiVersion too, which is a number or a date.
_API_VERSION = regex(r"""\bapiVersion\b["']?+[ \t]*+:?+[ \t]*+["']?+(?![0-9]+(?:[-.][0-9]|["',\s]|$))""")
_FLOW_START = regex(r"(?:[\s\ufeff]+|(?:#|//)[^\r\n]*|/\*.*?\*/)*+(?:\{(?![{%#])|\[(?![\[%]))", re.DOTALL)
_FLOW_TOKEN = regex(r"""[][{}]|(?P<word>"(?:[^"\\\r\n]|\\.)*+"?|'\w+'|\w+)(?P<colon>\s*+:)?""")
_LINE_OPENING = regex(r"""(?<![^\r\n\ufeff])([ \t]*+)(-[ \t]|["']?\w+)""")


class Skipped(Struct, frozen=True):
    """Why a file, or a part of one, was passed over."""

    reason: str


def sort_documents(source: Source) -> Iterator[Document | Problem | Skipped]:
    """The documents that may hold objects, the faults of a manifest, and why anything else was passed over."""
    if is_chart_template(source):
        yield Skipped("is a template of a Helm chart")
        return
    if not any(word in source.text for word in ("kind", "apiVersion", "resources")):  # the last is for Helm values
        return  # parsing is most of the cost, and data files can be large
    unreadable = []
    holds_objects = False
    for part in read_parts(source):
        if isinstance(part, Unreadable):
            unreadable.append(part)
        elif (at := _code_in_comments(part)) is not None:
            yield _template(source, source.position(at)[0])
        else:
            holds_objects = holds_objects or any(not missing_keys(each.value) for each in candidates_in(part))
            yield part
    if unreadable:
        yield from _sort_unreadable(source, unreadable, holds_objects=holds_objects)


def _code_in_comments(document: Document) -> int | None:
    if "#@" not in document.text:
        return None
    from gpuwarden.documents.templates import code_in_comments

    return code_in_comments(document)


def _sort_unreadable(source: Source, parts: list[Unreadable], *, holds_objects: bool) -> Iterator[Problem | Skipped]:
    """The documents that cannot be parsed: faults if the file is a manifest, skipped if it is a template or none."""
    from gpuwarden.documents.templates import fails_at_placeholder

    alike = [_looks_like_object(part.text) for part in parts]
    if not holds_objects and not any(alike):
        yield Skipped(f"is no Kubernetes manifest, and line {parts[0].problem.line} is not plain YAML or JSON")
        return
    templates = [fails_at_placeholder(part) for part in parts]
    is_template = any(templates)
    for part, is_alike, templated in zip(parts, alike, templates, strict=True):
        if templated:
            yield _template(source, part.problem.line or 1)
        elif is_alike or not is_template:  # kubectl refuses a manifest for any document that it cannot read
            yield part.problem


def _template(source: Source, line: int) -> Skipped:
    return Skipped(f"is a template (line {line}: {clip(source.line(line, 0, 400).strip(), 60)})")


def why_not_a_manifest(problem: Problem, data: bytes | None = None) -> str | None:
    """The reason to skip a file that cannot be read as text. None if it may be a manifest, so the problem stands."""
    if data is None:
        path = Path(problem.file)
        try:
            if os.path.lexists(path) and not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
                return "is a pipe, a device or a broken link"
            with path.open("rb") as file:
                data = file.read(_HEAD_BYTES)
        except OSError:
            return None
    # The keys that we look for are ASCII, which in every Unicode encoding is the same but for zero bytes.
    head = data[:_HEAD_BYTES].replace(b"\0", b"").lstrip(_BYTE_ORDER_MARKS).decode("latin-1")
    if any(map(_looks_like_object, head.split("\n---"))):
        return None
    return f"{problem.message}, and does not begin as a Kubernetes manifest"


def was_meant_as_object(fields: JsonMap) -> bool:
    """Whether a map that lacks its apiVersion or its kind was meant to be a Kubernetes object."""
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


def _looks_like_object(text: str) -> bool:
    """Whether unparsable text is laid out as an object. One quoted in other data, as in an Ansible task, is not."""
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

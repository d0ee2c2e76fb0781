"""Finds what there is to judge in a file: its Kubernetes objects, or a Helm chart's values."""

import re
from collections.abc import Iterator
from pathlib import Path

from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import JsonMap, as_map
from gpuwarden.kube.manifests import (
    CHART_FILE,
    Manifest,
    candidates_in,
    is_helm_template,
    missing_keys,
    objects_in,
    untyped,
)
from gpuwarden.kube.parts import has_block
from gpuwarden.kube.sorting import Skipped, sort_documents, was_meant_as_object
from gpuwarden.regex import regex

_HELM_ADVICE = "is an unrendered Helm template; run `gpuwarden check --chart CHART`, which calls `helm template`"
_NO_OBJECT_ADVICE = "name manifests only, or pass --skip-other-files"
_NAMED_VALUES = regex(r"(?<![a-z])(?:values|overrides)(?![a-z])", re.IGNORECASE)
# From the values that `helm create` writes, which most charts keep.
_USUAL_KEYS = frozenset(("replicaCount", "nameOverride", "fullnameOverride"))


def read_manifests(source: Source, *, strict: bool) -> Iterator[Manifest | Problem]:
    """The objects in a named file, and why any part cannot be read. With `strict`, a part that is none is a problem."""
    if is_helm_template(source):
        if strict:
            yield Problem(source.name, source.position(source.text.index("{{"))[0], _HELM_ADVICE)
        return
    empty = True
    for document in read_documents(source):
        empty = False
        if isinstance(document, Problem):
            yield document
        elif values := _as_helm_values(document):
            yield values
        else:
            yield from objects_in(document, named=strict, advice=_NO_OBJECT_ADVICE)
    if empty and strict:
        yield Problem(
            source.name, None, f"holds no Kubernetes object: it is empty, or only comments; {_NO_OBJECT_ADVICE}"
        )


def sort_manifests(source: Source, *, is_patch: bool = False) -> Iterator[Manifest | Problem | Skipped]:
    """The objects in a file that was found in a folder, its faults if it is a manifest, and what was skipped.

    A kustomize patch may lack its apiVersion.
    """
    for found in sort_documents(source):
        if not isinstance(found, Document):
            yield found
            continue
        values = _as_helm_values(found)
        for each in [values] if values else candidates_in(found):
            if not missing_keys(each.value):
                yield each
            elif not is_patch and was_meant_as_object(each.value) and (problem := untyped(each)):
                yield problem


def _as_helm_values(document: Document) -> Manifest | None:
    """Helm values as an object, so that their `resources` blocks are judged. None if there are no such values."""
    values = as_map(document.value)
    if {"apiVersion", "kind"} <= values.keys() or {"metadata", "spec"} <= values.keys():
        return None
    file = Path(document.source.name)
    if not (_has_usual_keys(values) or _is_placed_as_values(file)):
        return None
    obj = {**values, "apiVersion": "helm.sh/v3", "kind": "HelmValues", "metadata": {"name": file.name}}
    return Manifest(obj, document) if has_block(obj) else None


def _has_usual_keys(values: JsonMap) -> bool:
    return not _USUAL_KEYS.isdisjoint(values) or "repository" in as_map(values.get("image"))


def _is_placed_as_values(file: Path) -> bool:
    folder = file.absolute().parent
    if _NAMED_VALUES.search(file.name) or _NAMED_VALUES.search(folder.name):
        return True
    chart = folder.parent if folder.name == "ci" else folder  # where chart-testing keeps further values
    return file.suffix != "" and (chart / CHART_FILE).exists()

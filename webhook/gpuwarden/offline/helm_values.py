"""Recognises a Helm values file, and presents it as an object so that its `resources` blocks are judged."""

import re
from pathlib import Path

from gpuwarden.documents.manifests import Manifest
from gpuwarden.documents.reader import Document
from gpuwarden.json_values import JsonMap, as_map
from gpuwarden.kube.parts import has_block
from gpuwarden.regex import regex

_NAMED_VALUES = regex(r"(?<![a-z])(?:values|overrides)(?![a-z])", re.IGNORECASE)
# From the values that `helm create` writes, which most charts keep.
_USUAL_KEYS = frozenset(("replicaCount", "nameOverride", "fullnameOverride"))


def as_helm_values(document: Document) -> Manifest | None:
    """None for anything else, and for values that hold nothing to judge."""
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
    return file.suffix != "" and (chart / "Chart.yaml").exists()

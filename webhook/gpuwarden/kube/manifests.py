"""Finds the Kubernetes objects in a document."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.documents.values import Shadowed
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, as_text, dig
from gpuwarden.regex import regex

CHART_FILE = "Chart.yaml"
_HELM_ACTION = regex(
    r"\{\{-?\s*(?:if|range|with|end|include|define|template|toYaml)\b|\{\{[^{}\n]*\.(?:Values|Release|Chart)\b"
)


class Manifest(Struct, frozen=True):
    """An object, and where it lies in its document: at the top, or among a List's items."""

    value: JsonMap
    document: Document
    prefix: KeyPath = ()
    shadowed: Sequence[Shadowed] = ()  # with paths from the object


def objects_in(document: Document, *, named: bool, advice: str) -> Iterator[Manifest | Problem]:
    """The objects in a document. In a file that the user `named`, anything else is a problem, ending in `advice`."""
    for each in candidates_in(document):
        if not (missing := missing_keys(each.value)):
            yield each
        elif problem := untyped(each):
            yield problem
        elif named or each.prefix:
            is_map = type(dig(document.value, each.prefix)) is dict
            reason = f"it has no {' or '.join(missing)}" if is_map else "it is not a map"
            yield document.problem(each.prefix, f"is no Kubernetes object: {reason}; {advice}")


def candidates_in(document: Document) -> Iterator[Manifest]:
    """The document's value, or each item if it is a List, whether or not that is a Kubernetes object."""
    return _candidates(document, document.value, (), document.shadowed)


def _candidates(document: Document, value: Json, prefix: KeyPath, shadowed: Sequence[Shadowed]) -> Iterator[Manifest]:
    fields = as_map(value)
    if as_text(fields.get("kind")).endswith("List") and type(fields.get("items")) is list:
        # The items of a PodList, as the API server writes it, have no kind of their own.
        implied = {"apiVersion": fields.get("apiVersion"), "kind": fields["kind"].removesuffix("List")}
        by_item = _by_item(shadowed)
        for at, item in enumerate(fields["items"]):
            typed = {**implied, **item} if type(item) is dict and "kind" not in item else item
            yield from _candidates(document, typed, (*prefix, "items", at), by_item.get(at, ()))
    else:
        yield Manifest(fields, document, prefix, shadowed)


def missing_keys(fields: JsonMap) -> list[str]:
    return [key for key in ("apiVersion", "kind") if not as_text(fields.get(key))]


def untyped(candidate: Manifest) -> Problem | None:
    """The problem of a map that has metadata and a spec, and lacks just one of apiVersion and kind."""
    missing = missing_keys(candidate.value)
    if len(missing) != 1 or not {"metadata", "spec"} <= candidate.value.keys():
        return None
    message = f"the object has no {missing[0]}, so kubectl would refuse it; add one"
    return candidate.document.problem(candidate.prefix, message)


def _by_item(shadowed: Sequence[Shadowed]) -> dict[str | int, list[Shadowed]]:
    """A List's duplicate keys, by the item that holds them and with paths from it."""
    by_item: dict[str | int, list[Shadowed]] = {}
    for duplicate in shadowed:
        if duplicate.path[0] == "items" and duplicate.path[2:]:
            by_item.setdefault(duplicate.path[1], []).append(Shadowed(duplicate.path[2:], duplicate.value))
    return by_item


def is_chart_template(source: Source) -> bool:
    """Whether the file lies among a Helm chart's templates, and holds a placeholder."""
    return "{{" in source.text and any(
        folder.name == "templates" and (folder.parent / CHART_FILE).exists()
        for folder in Path(source.name).absolute().parents
    )


def is_helm_template(source: Source) -> bool:
    """Whether the file is a chart's template, by its place or by Helm's syntax where it cannot be parsed."""
    if is_chart_template(source):
        return True
    if "{{" not in source.text or not _HELM_ACTION.search(source.text):
        return False
    # A rendered manifest may hold "{{" inside a string. It is a template only if reading fails near one.
    lines = (each.line for each in read_documents(source) if isinstance(each, Problem) and each.line)
    return any("{{" in source.line(near) for line in lines for near in range(max(line - 2, 1), line + 1))

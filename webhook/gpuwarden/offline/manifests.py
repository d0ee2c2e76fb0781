"""Finds the Kubernetes objects in a file."""

from collections.abc import Iterator

from gpuwarden.documents.manifests import Manifest, candidates_in, is_helm_template, missing_keys, objects_in, untyped
from gpuwarden.documents.near_objects import was_meant_as_object
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.sorting import Skipped, sort_documents
from gpuwarden.documents.source import Source
from gpuwarden.offline.helm_values import as_helm_values

__all__ = ["Manifest", "read_manifests", "sort_manifests"]

_HELM_ADVICE = "is an unrendered Helm template; run `helm template CHART | gpuwarden check -`"
_NO_OBJECT_ADVICE = "name manifests only, or pass --skip-other-files"


def sort_manifests(source: Source, *, is_patch: bool = False) -> Iterator[Manifest | Problem | Skipped]:
    """For a file found in a folder, which may be anything. A kustomize patch needs no apiVersion."""
    for found in sort_documents(source):
        if not isinstance(found, Document):
            yield found
            continue
        values = as_helm_values(found)
        for each in [values] if values else candidates_in(found):
            if not missing_keys(each.value):
                yield each
            elif not is_patch and was_meant_as_object(each.value) and (problem := untyped(each)):
                yield problem


def read_manifests(source: Source, *, named: bool) -> Iterator[Manifest | Problem]:
    """Whatever cannot be read is a problem. With `named`, so is whatever is no object."""
    if is_helm_template(source):
        if named:
            yield Problem(source.name, source.position(source.text.index("{{"))[0], _HELM_ADVICE)
        return
    empty = True
    for document in read_documents(source):
        empty = False
        if isinstance(document, Problem):
            yield document
        elif values := as_helm_values(document):
            yield values
        else:
            yield from objects_in(document, named=named, advice=_NO_OBJECT_ADVICE)
    if empty and named:
        yield Problem(
            source.name, None, f"holds no Kubernetes object: it is empty, or only comments; {_NO_OBJECT_ADVICE}"
        )

"""Sorts the files that nobody asked for by name. One is an error only if it is a Kubernetes manifest and broken."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.manifests import candidates_in, is_chart_template, missing_keys
from gpuwarden.documents.near_objects import claims_to_be_object
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document, Unreadable, read_parts
from gpuwarden.documents.source import Source
from gpuwarden.wording import clip

NO_OBJECT = "holds no Kubernetes object"
_HEAD_BYTES = 64 * 1024
_BYTE_ORDER_MARKS = b"\xef\xbb\xbf\xfe\xff"


class Skipped(Struct, frozen=True):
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
    from gpuwarden.documents.templates import fails_at_placeholder

    claims = [claims_to_be_object(part.text) for part in parts]
    if not holds_objects and not any(claims):
        yield Skipped(f"is no Kubernetes manifest, and line {parts[0].problem.line} is not plain YAML or JSON")
        return
    templates = [fails_at_placeholder(part) for part in parts]
    is_template = any(templates)
    for part, claimed, templated in zip(parts, claims, templates, strict=True):
        if templated:
            yield _template(source, part.problem.line or 1)
        elif claimed or not is_template:  # kubectl refuses a manifest for any document that it cannot read
            yield part.problem


def _template(source: Source, line: int) -> Skipped:
    return Skipped(f"is a template (line {line}: {clip(source.line(line, 0, 400).strip(), 60)})")


def why_not_a_manifest(problem: Problem, data: bytes | None = None) -> str | None:
    """For a file that gave no text. None if it may be a manifest, so that the problem stands."""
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
    if any(map(claims_to_be_object, head.split("\n---"))):
        return None
    return f"{problem.message}, and does not begin as a Kubernetes manifest"

"""Finds the objects among the inputs that other objects' verdicts depend on."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.table import fact_kind_of
from gpuwarden.documents.problems import InputError
from gpuwarden.json_values import JsonMap
from gpuwarden.offline.manifests import Manifest, read_manifests, sort_manifests
from gpuwarden.offline.targets import Target
from gpuwarden.regex import regex

_PART_OF_A_NAME = regex(r"[\w./-]")


def objects_of_kinds(targets: Iterable[Target], kinds: Collection[FactKind[Any]]) -> Iterator[JsonMap]:
    """Parsing is most of the cost of a file, so one that cannot hold any of them is passed over."""
    for target in targets:
        with contextlib.suppress(InputError):  # the second pass reports it
            source = target.read()
            if any(may_hold(source.text, kind) for kind in kinds):
                found = read_manifests(source, named=False) if target.named else sort_manifests(source)
                yield from (
                    each.value for each in found if isinstance(each, Manifest) and fact_kind_of(each.value) in kinds
                )


def may_hold(text: str, kind: FactKind[Any]) -> bool:
    """Where only some names matter, one document must have both the kind and such a name, each as a whole word."""
    if kind.kind not in text:
        return False
    if not kind.names_that_matter:
        return True
    return any(
        (_has_word(document, kind.kind) or _has_word(document, f"{kind.kind}List"))
        and any(_has_word(document, name) for name in kind.names_that_matter)
        for document in text.split("\n---")
    )


def _has_word(text: str, word: str) -> bool:
    # A pattern that begins with a look-behind is tried at every character, which is many times slower.
    found = re.finditer(rf"{re.escape(word)}(?!{_PART_OF_A_NAME.pattern})", text)
    return any(each.start() == 0 or not _PART_OF_A_NAME.match(text, each.start() - 1) for each in found)

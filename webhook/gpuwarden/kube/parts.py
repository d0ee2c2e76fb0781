"""Finds `resources` blocks in parts of pods: Helm values, templates, and patches within a string."""

import re
from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, dig
from gpuwarden.kube.kinds import PartsKind, is_never_workload, parts_kind_of
from gpuwarden.kube.locations import PodLocation, PodShape
from gpuwarden.kube.path_patterns import expand
from gpuwarden.kube.quantity import STANDARD_RESOURCES, quantity_or_none
from gpuwarden.limits import LONGEST_NAME, MAX_DEPTH, MAX_VALUES
from gpuwarden.regex import regex

# Totals for one object. What lies past them goes unread and is not refused: its pods are judged when they are made.
MAX_TEXT_CHARACTERS = 64 * 1024
MAX_AMOUNTS = 500

_SECTIONS = ("limits", "requests")
_CONTAINER_LISTS = ("containers", "initContainers", "steps", "sidecars")
_PLAIN_NAME = regex(r"[\w./ -]+")
_SIZE_IN_BYTES = regex(r"[0-9.]{1,20} ?[KMGT]i?B", re.IGNORECASE)


class Part(Struct, frozen=True):
    """A value to search, and the path to it or to the string that it was read from."""

    path: KeyPath
    value: Json
    is_text: bool = False


class Block(Struct, frozen=True):
    """A `resources` block, and the part that it was found in."""

    part: Part
    location: PodLocation  # its path goes on through a string, as if the part's value stood there


def blocks_in(obj: JsonMap, *, texts_only: bool = False) -> Iterator[Block]:
    """The `resources` blocks in an object's parts, each with only the amounts that nothing else can still change."""
    if not (kind := parts_kind_of(obj)):
        return
    search, room = _BlockSearch(kind), MAX_AMOUNTS
    parts = [] if texts_only else [Part(path, dig(obj, path)) for path in expand(obj, kind.within)]
    for part in (*parts, *_texts(obj, kind)):
        for path, holder in search.holders(part.value, part.path):
            is_container = len(path) > 2 and path[-3] in _CONTAINER_LISTS
            block = holder[str(path[-1])]
            amounts = {
                section: _literal_devices(as_map(block.get(section)), bare_names=is_container and not kind.chart)
                for section in _SECTIONS
            }
            room -= sum(map(len, amounts.values()))
            if room < 0:
                return
            if any(amounts.values()):
                identity = {key: holder.get(key) for key in ("name", "image")} if is_container else {}
                yield Block(part, PodLocation(PodShape.PART, path, container={**identity, "resources": amounts}))


def has_block(obj: JsonMap) -> bool:
    """Whether the object, outside its strings, states limits or requests of any resource."""
    kind = parts_kind_of(obj)
    return kind is not None and any(
        any(_BlockSearch(kind).holders(dig(obj, at), at)) for at in expand(obj, kind.within)
    )


def read_text(text: str) -> Document | None:
    """The first document in a string; None if it does not parse, as with most unfilled templates."""
    first = next(read_documents(Source("", text)), None)
    return first if isinstance(first, Document) else None


def _texts(obj: JsonMap, kind: PartsKind) -> Iterator[Part]:
    room = MAX_TEXT_CHARACTERS
    for path in expand(obj, kind.texts, of_type=str):
        text = dig(obj, path)
        replaced = dig(obj, (*path[:-1], "valuesObject")) is not None  # Argo CD then ignores `values`
        # A merge key copies a map, so a short text can take as long to read as a long one.
        cost = max(len(text), MAX_TEXT_CHARACTERS // 2 if "<<" in text and "*" in text else 0)
        if cost <= room and "resources" in text and not replaced:
            room -= cost
            if document := read_text(text):
                yield Part(path, document.value, is_text=True)


class _BlockSearch:
    """A search for blocks. It visits at most MAX_VALUES values, and visits once a map that aliases repeat."""

    def __init__(self, kind: PartsKind) -> None:
        self._keys = kind.keys
        self._room = MAX_VALUES
        self._seen: set[int] = set()

    def holders(self, root: Json, base: KeyPath) -> Iterator[tuple[KeyPath, JsonMap]]:
        """The path of each block, and the map that holds it."""
        waiting: list[tuple[KeyPath, Json, Json]] = [(base, root, None)] if type(root) is dict else []
        while waiting:
            path, value, holder = waiting.pop()
            if id(value) in self._seen or len(path) > MAX_DEPTH or is_never_workload(as_map(value)):
                continue
            self._seen.add(id(value))
            is_block = holder is not None and path[-1] in self._keys
            amounts = sum(len(as_map(as_map(value).get(section))) for section in _SECTIONS) if is_block else 0
            self._room -= len(value) + amounts
            if self._room < 0:
                return
            if amounts:
                yield path, holder
                continue
            items = list(value.items() if type(value) is dict else enumerate(value))
            waiting += [
                ((*path, step), item, value)
                for step, item in reversed(items)
                if item and type(item) in (dict, list) and len(str(step)) <= LONGEST_NAME
            ]


def _literal_devices(amounts: JsonMap, *, bare_names: bool) -> JsonMap:
    """The entries that name a device and give a literal amount. With `bare_names`, a name needs no domain."""
    return {
        name: amount
        for name, amount in amounts.items()
        if len(name) <= LONGEST_NAME
        and ("/" in name or (bare_names and name not in STANDARD_RESOURCES))
        and _PLAIN_NAME.fullmatch(name)
        and _is_literal(amount)
    }


def _is_literal(amount: Json) -> bool:
    """Whether an amount means what it says. Null unsets a default, and other text may be a template's expression."""
    if type(amount) is str and _SIZE_IN_BYTES.fullmatch(amount):
        return True
    return amount is not None and quantity_or_none(amount) is not None

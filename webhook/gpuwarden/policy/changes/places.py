"""The places in which two policies are compared: one for each case that a `match` tells apart."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice, product
from string import ascii_lowercase, digits

from msgspec import Struct

from gpuwarden.kube.objects import NAME_LABEL
from gpuwarden.kube.selectors import NodeSelectorTerm, matches
from gpuwarden.policy.globs import WILDCARD, is_glob
from gpuwarden.policy.layer import Layer
from gpuwarden.regex import regex
from gpuwarden.rules.loosening import typical_name

_Labels = tuple[tuple[str, str], ...]  # in order of key
_ANY = "*"  # a namespace or a label's value that no policy names
_CHARACTER_CLASS = regex(r"(\[[^\]]+\])")
_MOST_COMBINATIONS = 256  # of the characters of one glob, or the values of one selector
# Pairs of places grow with the square of the files, so only so many are tried.
_PAIRS_FOR_EACH_PLACE, _FURTHER_PAIRS = 5, 2000


class Place(Struct, frozen=True):
    """A pod in a namespace. Of the labels that policies select by, the two have only these."""

    namespace: str = _ANY  # a name, or a glob for those of its names that no policy singles out
    namespace_labels: _Labels = ()
    pod_labels: _Labels = ()

    @property
    def is_in_one_namespace(self) -> bool:
        return not is_glob(self.namespace)

    def __str__(self) -> str:
        namespaces = "namespaces" if self.namespace == _ANY else f"namespace {self.namespace}"
        if self.namespace_labels:
            namespaces += f" with {_show(self.namespace_labels)}"
        if not self.pod_labels:
            return namespaces
        return f"pods with {_show(self.pod_labels)}" + ("" if namespaces == "namespaces" else f" in {namespaces}")


EVERYWHERE = Place()


class Places:
    """The places of the layers of both policies, and those where a changed layer meets another."""

    def __init__(self, layers: Iterable[Layer], changed: Iterable[Layer]) -> None:
        own = dict.fromkeys([EVERYWHERE, *(place for layer in layers for place in _places_of(layer))])
        self.single = sorted(own, key=_narrowness)  # the widest first
        self._globs: dict[Hashable, set[str]] = defaultdict(set)
        for place in own:
            if not place.is_in_one_namespace:
                self._globs[_key_of_glob(place.namespace)].add(place.namespace)
        pairs = _pairs(list(dict.fromkeys(place for layer in changed for place in _places_of(layer))), own)
        tried = islice(pairs, _FURTHER_PAIRS + _PAIRS_FOR_EACH_PLACE * len(own))
        self.overlaps = {both: pair for pair in tried if (both := _overlap(*pair)) and both not in own}
        self.is_complete = next(pairs, None) is None

    def around(self, place: Place) -> set[Place]:
        """Wider places, of which this one is a part."""
        name = typical_name(place.namespace)
        globs = [glob for key in _keys_of_name(name) for glob in self._globs.get(key, ()) if fnmatchcase(name, glob)]
        wider = product([place.namespace, *globs], (place.namespace_labels, ()), (place.pod_labels, ()))
        return {*(Place(*each) for each in wider), *self.overlaps.get(place, ())} - {place}


class LayerIndex:
    """Finds the layers that hold in a place, without trying those of every other team."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._positions: dict[Hashable, list[int]] = defaultdict(list)
        for position, layer in enumerate(layers):
            for key in _keys_of_layer(layer):
                self._positions[key].append(position)

    def at(self, place: Place) -> list[Layer]:
        """The layers that hold there, lowest first."""
        name = typical_name(place.namespace)
        labels, pod_labels = {**dict(place.namespace_labels), NAME_LABEL: name}, dict(place.pod_labels)
        keys = [*_keys_of_name(name), *(("label", *each) for each in (*labels.items(), *place.pod_labels))]
        positions = sorted({position for key in keys for position in self._positions.get(key, ())})
        return [
            layer
            for layer in map(self._layers.__getitem__, positions)
            if layer.holds_in(name, labels) and matches(layer.pod_selector, pod_labels)
        ]


def _keys_of_layer(layer: Layer) -> list[Hashable]:
    """The keys to index the layer under. Each place where it holds has at least one of them."""
    globs = _namespaces_of(layer)
    needs = (need for need in (*layer.namespace_selector, *layer.pod_selector) if need.operator == "In")
    if any(map(is_glob, globs)) and (need := next(needs, None)):
        return [("label", need.key, value) for value in need.values]
    return list(map(_key_of_glob, globs))


def _key_of_glob(glob: str) -> Hashable:
    """The key to index a glob under: the text before its first wildcard, or after its last if that is longer."""
    parts = WILDCARD.split(glob)
    return ("start", parts[0]) if len(parts[0]) >= len(parts[-1]) else ("end", parts[-1])


def _keys_of_name(name: str) -> list[Hashable]:
    parts = WILDCARD.split(name)
    start, end = parts[0], parts[-1]
    return [*(("start", start[:at]) for at in range(len(start) + 1)), *(("end", end[at:]) for at in range(len(end)))]


def _namespaces_of(layer: Layer) -> Sequence[str]:
    return (layer.spec.match and layer.spec.match.namespaces) or [_ANY]


def _places_of(layer: Layer) -> Iterator[Place]:
    """Places where the layer holds, and those that it makes a point of leaving out."""
    named = [value for need in layer.namespace_selector if need.key == NAME_LABEL for value in need.values]
    excluded = layer.spec.match.exclude_namespaces if layer.spec.match else ()
    namespaces = (each for glob in (*_namespaces_of(layer), *excluded, *named) for each in _without_classes(glob))
    by_labels = tuple(need for need in layer.namespace_selector if need.key != NAME_LABEL)
    return (Place(*each) for each in product(namespaces, _labellings(by_labels), _labellings(layer.pod_selector)))


def _without_classes(glob: str) -> Iterator[str]:
    """`team-[ab]` as `team-a` and `team-b`."""
    choices = [
        [each for each in f"{ascii_lowercase}{digits}-" if fnmatchcase(each, part)] if position % 2 else [part]
        for position, part in enumerate(_CHARACTER_CLASS.split(glob))
    ]
    return map("".join, islice(product(*choices), _MOST_COMBINATIONS))


def _labellings(selector: NodeSelectorTerm) -> Iterator[_Labels]:
    """Labels with each value that the selector names, whether it asks for that value or rules it out."""
    values: dict[str, list[str | None]] = defaultdict(list)
    for need in sorted(selector):
        values[need.key] += [None] * need.accepts(None) + list(need.values) + [_ANY] * (need.operator != "In")
    choices = [[(key, value) for value in dict.fromkeys(each)] for key, each in values.items()]
    for labels in islice(product(*choices), _MOST_COMBINATIONS + sum(map(len, choices))):
        yield tuple((key, value) for key, value in labels if value is not None)


def _narrowness(place: Place) -> tuple[int, bool, int]:
    return len(place.namespace_labels) + len(place.pod_labels), place.is_in_one_namespace, len(place.namespace)


class _Shape(Struct, frozen=True):
    """What a place pins down. Two places of one shape pin it to different values, so they do not overlap."""

    namespace: str  # "name", "any", or the end of the glob that is plain
    namespace_keys: tuple[str, ...]
    pod_keys: tuple[str, ...]

    @classmethod
    def of(cls, place: Place) -> "_Shape":
        plain_end = "any" if place.namespace == _ANY else "end" if WILDCARD.match(place.namespace) else "start"
        keys = (tuple(key for key, _ in labels) for labels in (place.namespace_labels, place.pod_labels))
        return cls("name" if place.is_in_one_namespace else plain_end, *keys)

    def may_meet(self, other: "_Shape") -> bool:
        """Whether places of the two shapes can overlap in a third, which neither of them is."""
        if (self.namespace_keys, self.pod_keys) != (other.namespace_keys, other.pod_keys):
            return True
        return {self.namespace, other.namespace} == {"start", "end"} or (
            bool(self.namespace_keys or self.pod_keys) and self.namespace != other.namespace
        )


def _pairs(changed: Sequence[Place], everything: Iterable[Place]) -> Iterator[tuple[Place, Place]]:
    """Each changed place with each that it may overlap. Rare shapes come first, as they are the company's own."""
    mine, others = _by_shape(changed), _by_shape(everything)
    for shape in sorted(others, key=lambda each: len(others[each])):
        for own_shape, places in mine.items():
            if shape.may_meet(own_shape):
                yield from product(places, others[shape])


def _by_shape(places: Iterable[Place]) -> dict[_Shape, list[Place]]:
    groups = defaultdict(list)
    for place in places:
        if place != EVERYWHERE:
            groups[_Shape.of(place)].append(place)
    return groups


def _overlap(first: Place, second: Place) -> Place | None:
    one, other = first.namespace, second.namespace
    guesses = (one, other, one.replace("*", other, 1), other.replace("*", one, 1))
    namespace = next(
        (each for each in guesses if all(fnmatchcase(typical_name(each), glob) for glob in (one, other))), None
    )
    of_namespace = _merged(first.namespace_labels, second.namespace_labels)
    of_pod = _merged(first.pod_labels, second.pod_labels)
    if namespace is None or of_namespace is None or of_pod is None:
        return None
    return Place(namespace, of_namespace, of_pod)


def _merged(first: _Labels, second: _Labels) -> _Labels | None:
    """The labels of both, or None if they give one key two values."""
    labels = dict(first)
    for key, value in second:
        if labels.get(key, _ANY) == _ANY:
            labels[key] = value
        elif value not in (_ANY, labels[key]):
            return None
    return tuple(sorted(labels.items()))


def _show(labels: _Labels) -> str:
    return ",".join(f"{key}={value}" for key, value in labels)

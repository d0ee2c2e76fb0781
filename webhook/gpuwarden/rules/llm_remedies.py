"""The changes by which a server would have ample room for its LLM, as the words of a remedy."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.inventory.card_sizes import Card
from gpuwarden.cluster.scheduling.llm_fit import LlmFit
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.governance.max_gpus import most_gpus_allowed
from gpuwarden.rules.node_choice import advisable_pools
from gpuwarden.wording import counted
from gpuwarden.workload.launch.llm_memory import (
    FOUR_BIT_BUILD,
    FP8_BUILD,
    USUAL_FRACTION,
    Load,
    ample_card,
    ample_length,
    divides_heads,
    least_card,
)
from gpuwarden.workload.launch.served_llm import Split

TENSOR_SIZES = (1, 2, 4, 8, 16)
_WAYS_SHOWN = 2
_MOST_PODS = 16
_SMALLEST_USUAL_CARD, _LARGEST_USUAL_CARD = 16 * 1024, 80 * 1024  # MiB
# What to advise where no pools are known.
_CARDS_FOR_SALE = [Card(gib * 1024, "cards", per_node=8) for gib in (24, 48, 80, 141, 180, 256)]
# Each quantized build, with its size and the compute capability from which all three servers run it.
_BUILDS = (("an FP8", FP8_BUILD, 8.9), ("a 4-bit", FOUR_BIT_BUILD, 7.5))


class Resizing(Struct, frozen=True):
    """A way to make a server's sizes and its GPUs agree."""

    words: str
    split: Split  # how the LLM would then be spread
    gpus: int  # that the pod would then hold


def change_tensor_size(fit: LlmFit, size: int) -> Resizing:
    """The change to this tensor parallel size, and to as many GPUs as the launch then takes."""
    launch, split = fit.served.launch, fit.with_tensor_size(size)
    given, name, ask = launch.setting("tensorParallel"), launch.name_of("tensorParallel"), f"ask for {split.cards}"
    takes_all_gpus = not (given or launch.launcher.defaults_to_one_gpu)
    if takes_all_gpus or (given.number if given else 1) == size:
        return Resizing(ask, split, split.cards)
    words = f"set {name} to {size}" if split.cards == fit.held.count else f"{ask} with {name} {size}"
    return Resizing(words, split, split.cards)


def if_it_works(fit: LlmFit, change: Resizing, *, needs_room: bool = True) -> str | None:
    """The change's words, with the card that it takes unless each known one will do. None if it would not work.

    Without `needs_room`, it works unless the server is then sure to fail.
    """
    if not divides_heads(fit.served.llm, change.split.tensor):
        return None
    cards = fit.holding(change.gpus, fit.landing.cards or fit.sizes.in_cluster)
    if fit.landing.from_pools and not cards:
        return None
    if fit.load is None:
        return change.words
    needed = (ample_card if needs_room else least_card)(replace(fit.load, split=change.split))
    if needed <= min((card.memory for card in cards), default=_SMALLEST_USUAL_CARD if needs_room else math.inf):
        return change.words
    size = next((card.memory for card in cards or _CARDS_FOR_SALE if card.memory >= needed), None)
    return f"{change.words} on a card with {size / 1024:.3g} GiB or more" if size else None


def remedy_among(changes: Sequence[Resizing], fit: LlmFit, context: RuleContext) -> str:
    """A remedy made of the changes after which the LLM would start.

    Each must leave room to spare, but for the one that spreads the LLM over the most GPUs, which need only fit.
    """
    widest = max(split.cards for split in (fit.split or Split(), *(each.split for each in changes)))
    working = (if_it_works(fit, each, needs_room=each.split.cards < widest or each.split.data > 1) for each in changes)
    return ", or ".join(filter(None, working)) or _remedy_by_another_size(fit, context)


def remedy_for_heads(fit: LlmFit, context: RuleContext) -> str:
    """The nearest tensor parallel sizes, below and above the one given, that divide the heads and leave room."""
    given = fit.split.tensor if fit.split else 1
    sizes = _tensor_sizes(fit, context) if fit.is_in_one_pod else []
    below, above = [size for size in reversed(sizes) if size < given], [size for size in sizes if size > given]
    nearest = (_first_that_works(fit, each) for each in (below, above))
    return ", or ".join(filter(None, nearest)) or _remedy_by_another_size(fit, context)


def remedy_for_room(fit: LlmFit, load: Load, context: RuleContext) -> str:
    """The least changes after which the load has room to spare on every card that the pod can land on."""
    search = _WaysToMakeRoom(fit, load, context)
    larger = [search.more_gpus(), search.quantized_build(), search.other_card()]
    if len({card.memory for card in fit.landing.cards}) > 1:  # choosing among its own cards is the least change
        larger.insert(0, larger.pop())
    by_cost = sorted(filter(None, larger), key=lambda way: bool(way.length))
    found = filter(None, (search.larger_fraction(), search.shorter_length(), *map(search.words_for, by_cost)))
    return ", or ".join(islice(found, _WAYS_SHOWN)) or search.several_pods() or "serve a smaller LLM"


def _remedy_by_another_size(fit: LlmFit, context: RuleContext) -> str:
    """A remedy for a launch whose sizes must change, where the nearest changes would not work."""
    if fit.is_in_one_pod and fit.load and fit.landing.cards:
        return remedy_for_room(fit, fit.load, context)
    if fit.is_in_one_pod and (words := _first_that_works(fit, _tensor_sizes(fit, context))):
        return words
    name = fit.served.launch.name_of("tensorParallel")
    return f"give it a GPU for each rank, in enough pods for the LLM, with a {name} that divides the heads"


def _first_that_works(fit: LlmFit, sizes: Iterable[int]) -> str | None:
    return next(filter(None, (if_it_works(fit, change_tensor_size(fit, size)) for size in sizes)), None)


def _tensor_sizes(fit: LlmFit, context: RuleContext) -> list[int]:
    """The sizes that divide the heads, and whose GPUs the container may have."""
    most = most_gpus_allowed(fit.pod, context) if fit.held.whole else 1
    sizes = (size for size in TENSOR_SIZES if divides_heads(fit.served.llm, size))
    return [size for size in sizes if fit.with_tensor_size(size).cards <= max(most, fit.held.count)]


class _Way(Struct, frozen=True):
    words: str
    length: int = 0  # the shorter length that it needs as well, if any


class _WaysToMakeRoom:
    """Each of its public methods gives one way to make room, or None if that would not do."""

    def __init__(self, fit: LlmFit, load: Load, context: RuleContext) -> None:
        self._fit = fit
        self._load = load
        self._context = context
        self._served = fit.served
        self._smallest = fit.landing.cards[0].memory
        split = load.split
        has_its_gpus = split.cards == fit.held.count or not fit.is_in_one_pod
        self._may_keep_sizes = has_its_gpus and divides_heads(load.llm, split.tensor)
        # Sizes that would take fewer GPUs than it holds make no room.
        others = _tensor_sizes(fit, context) if fit.is_in_one_pod else []
        others = [size for size in others if fit.with_tensor_size(size).cards >= fit.held.count]
        self._sizes = sorted({*others, *([split.tensor] if self._may_keep_sizes else [])})

    def larger_fraction(self) -> str | None:
        given = self._served.value_of(self._served.spec.fraction)
        if not (given and self._may_keep_sizes and self._load.fraction < USUAL_FRACTION):
            return None
        is_ample = ample_card(replace(self._load, fraction=USUAL_FRACTION)) <= self._smallest
        return f"raise {given.spelling} to {USUAL_FRACTION}" if is_ample else None

    def shorter_length(self) -> str | None:
        length = ample_length(self._load, self._smallest) if self._may_keep_sizes else 0
        return f"set {self._length_name} to {length} or less" if length else None

    def more_gpus(self) -> _Way | None:
        found = self._least_size(self._load, self._fit.landing.cards)
        if not found or self._keeps_sizes(found[0]):
            return None
        return _Way(change_tensor_size(self._fit, found[0]).words, found[1])

    def quantized_build(self) -> _Way | None:
        cards = self._fit.landing.cards
        for name, share, capability in _BUILDS if self._served.quantization == "" else ():
            load = replace(self._load, weights=self._load.weights * share)
            if min(card.capability for card in cards) >= capability and (found := self._least_size(load, cards)):
                return _Way(f"use {name} build{self._on_gpus(found[0])}", found[1])
        return None

    def other_card(self) -> _Way | None:
        fit = self._fit
        cards = (
            fit.sizes.elsewhere(advisable_pools(fit.pod, self._context)) if fit.sizes.in_cluster else _CARDS_FOR_SALE
        )
        options = [
            (found, card)
            for card in cards
            if card.memory > self._smallest and (found := self._least_size(self._load, [card]))
        ]
        if not options:
            return None
        (size, length), card = min(
            options, key=lambda each: (each[1].memory > _LARGEST_USUAL_CARD, bool(each[0][1]), each[0][0])
        )
        resize = "" if self._keeps_sizes(size) else f" and {change_tensor_size(fit, size).words}"
        return _Way(f"run it on {card}{resize}", length)

    def several_pods(self) -> str | None:
        launch, per_node = self._served.launch, self._fit.landing.cards[0].per_node or self._fit.held.count
        has_stages = "pipelineParallel" in launch.launcher.settings
        if not (has_stages and self._fit.held.whole and divides_heads(self._served.llm, per_node)):
            return None
        tensor, pipeline = launch.name_of("tensorParallel"), launch.name_of("pipelineParallel")
        for pods in range(2, _MOST_PODS + 1):
            if ample_card(replace(self._load, split=Split(per_node, pods))) <= self._smallest:
                return f"spread it over {pods} pods of {per_node}, with {tensor} {per_node} and {pipeline} {pods}"
        return None

    def words_for(self, way: _Way) -> str:
        return f"{way.words} and {self._length_name} {way.length}" if way.length else way.words

    @property
    def _length_name(self) -> str:
        return self._served.launch.spelling_of(self._served.spec.length)

    def _keeps_sizes(self, size: int) -> bool:
        return self._may_keep_sizes and size == self._load.split.tensor

    def _on_gpus(self, size: int) -> str:
        if self._keeps_sizes(size):
            return ""
        launch, gpus = self._served.launch, counted(self._fit.with_tensor_size(size).cards, "GPU")
        is_told = launch.setting("tensorParallel") or launch.launcher.defaults_to_one_gpu
        return f" on {gpus} with {launch.name_of('tensorParallel')} {size}" if is_told else f" on {gpus}"

    def _least_size(self, load: Load, cards: Sequence[Card]) -> tuple[int, int] | None:
        """The least tensor parallel size that is ample on these cards, and the shorter length that it needs, or 0."""
        options = []
        for size in self._sizes:
            split = self._fit.with_tensor_size(size)
            if usable := self._fit.holding(split.cards if self._fit.is_in_one_pod else self._fit.held.count, cards):
                options.append((replace(load, split=split), usable[0].memory))
        as_long = ((each.split.tensor, 0) for each, memory in options if ample_card(each) <= memory)
        shorter = ((each.split.tensor, ample_length(each, memory)) for each, memory in options)
        return next(as_long, None) or next((each for each in shorter if each[1]), None)

"""The NVIDIA cards and drivers of an inventory's nodes, and which of them a pod can be scheduled on."""

import math
from collections.abc import Callable, Collection, Iterable
from weakref import WeakKeyDictionary

from msgspec import Struct

from gpuwarden.catalogue.models import GFD_LABEL, Model
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.selected_models import selected_models
from gpuwarden.kube.selectors import Requirement
from gpuwarden.lazy import lazy
from gpuwarden.wording import clip
from gpuwarden.work import Meter, spend
from gpuwarden.workload.gpu_pod import GpuPod

# By major version of CUDA, the first driver branch that runs all its minor versions.
# From "Minor Version Compatibility" in NVIDIA's CUDA compatibility guide.
FIRST_DRIVER = {11: 450, 12: 525, 13: 580}
_CAPABILITY_LABELS = ("nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor")
# GPU Feature Discovery's labels, each followed by its deprecated name.
_DRIVER_LABELS = ("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major")
_CUDA_LABELS = ("nvidia.com/cuda.runtime-version.major", "nvidia.com/cuda.runtime.major")
_PLACES_SHOWN = 3


class Hardware(Struct, frozen=True):
    """A card with its compute capability, a driver with the newest major CUDA that it runs, or a processor."""

    description: str
    level: float


class Levels(Struct, frozen=True):
    """A range of compute capabilities, or of CUDA's major versions."""

    lowest: float = 0
    highest: float = math.inf

    def admits(self, hardware: Hardware) -> bool:
        return self.lowest <= hardware.level <= self.highest


class Unsuited(Struct, frozen=True):
    """The pools or cards that a pod can be scheduled on, and that will not do."""

    places: tuple[str, ...]  # enough of them for a message
    everywhere: bool  # the pod can land on no other
    sure: bool  # it can land on no other, and no unseen autoscaler can change that

    def __str__(self) -> str:
        shown = ", ".join(self.places[:_PLACES_SHOWN]) + " and others" * (len(self.places) > _PLACES_SHOWN)
        return f"the pod {'can land only' if self.everywhere else 'may land'} on {shown}"

    def way_off(self, better: str) -> str:
        """The remedy that takes the pod to a better place, such as "a newer card"."""
        return f"run it on {better}" if self.everywhere else "keep the pod off those nodes with node affinity"


class PodHardware:
    """The cards and drivers that one pod may get. Nothing is worked out before it is asked for, and nothing twice."""

    def __init__(
        self,
        pod: GpuPod,
        builder: AffinityBuilder,
        *,
        model_label: str | None,
        is_patch: bool,
    ) -> None:
        self._pod = pod
        self._builder = builder
        self._model_label = model_label
        self._queued = pod.queue_label is not None
        self._is_patch = is_patch
        self._answers: dict[tuple[str, Levels], Unsuited | None] = {}

    def cards_outside(self, levels: Levels) -> Unsuited | None:
        """Where the pod can land on a card whose compute capability is outside this range. None if nowhere."""
        if ("cards", levels) not in self._answers:
            self._answers["cards", levels] = self._unless_steered(self._cards_outside(levels))
        return self._answers["cards", levels]

    def drivers_outside(self, levels: Levels) -> Unsuited | None:
        """Where the pod can land on a driver whose newest CUDA is outside this range. None if nowhere."""
        if ("drivers", levels) not in self._answers:
            found = self._in_pools(_drivers_in(self._builder.inventory), levels)
            self._answers["drivers", levels] = self._unless_steered(found)
        return self._answers["drivers", levels]

    def landing_on(self, unsuited: dict[Pool, dict[Hardware, int]]) -> Unsuited | None:
        """Where the pod can land, among these nodes of each pool that will not do."""
        return self._unless_steered(self._among(unsuited))

    def _cards_outside(self, levels: Levels) -> Unsuited | None:
        inventory = self._builder.inventory
        places = tuple(f"({card.description})" for card in self._selected_cards if card and not levels.admits(card))
        everywhere = len(places) == len(self._selected_cards)
        if places and (everywhere or inventory.stale or not inventory.gpu_pools):
            return Unsuited(tuple(f"a card that it selects {place}" for place in places), everywhere, everywhere)
        return self._in_pools(_cards_in(inventory, self._model_label), levels)

    def _unless_steered(self, found: Unsuited | None) -> Unsuited | None:
        """Drops the finding if there are good nodes too, which a queue, a scheduler or a patch's base may pick."""
        if found is None or found.everywhere:
            return found
        return None if self._is_patch or self._queued or not counts_by_allocatable(self._pod) else found

    @lazy
    def _selected_cards(self) -> list[Hardware | None]:
        """The cards that the pod's selectors name. None stands for any that they allow and do not name."""
        return list(dict.fromkeys(map(_card_of, selected_models(self._pod, self._builder, self._model_label))))

    def _in_pools(self, hardware: "_HardwareByPool", levels: Levels) -> Unsuited | None:
        return self._among(hardware.outside(levels))

    def _among(self, unsuited: dict[Pool, dict[Hardware, int]]) -> Unsuited | None:
        inventory = self._builder.inventory
        if inventory.stale or not unsuited:
            return None
        fit = NodeFit(self._pod, inventory)
        places: dict[str, None] = {}
        elsewhere = False
        # A queue adds its flavor's tolerations. Where only taints are in the way, the author will add them.
        heeds_taints = not self._queued and any(fit.fitting(tolerable=()))
        for pool in inventory.index.pools_in(inventory.index.selecting(fit.placements)):
            spend(3)
            found = unsuited.get(pool, {})
            suited = pool.everyone & ~sum(found.values())
            # Weighing the pod against a pool is the costly part, so it is done only where it could tell us more.
            if (suited and not elsewhere) or (found and len(places) <= _PLACES_SHOWN):
                nodes = 0 if heeds_taints and fit.untolerated_taints(pool) else self._nodes_in(pool, fit)
                elsewhere = elsewhere or bool(nodes & suited)
                places |= {f"{pool.title} ({each.description})": None for each in found if nodes & found[each]}
        if not places:
            return None
        everywhere = not elsewhere and all(
            fit.untolerated_taints(pool) and not self._queued for pool in fit.unknown_pools()
        )
        sure = everywhere and not inventory.has_unseen_autoscaler
        return Unsuited(tuple(places)[: _PLACES_SHOWN + 1], everywhere, sure)

    def _nodes_in(self, pool: Pool, fit: NodeFit) -> int:
        if counts_by_allocatable(self._pod):
            return fit.large_enough(pool, fit.selected(pool))
        return fit.selected(pool) if any(map(pool.most, self._builder.inventory.accelerators)) else 0


class _HardwareByPool:
    """The cards, or the drivers, of one inventory, read once. Nodes whose labels do not tell are left out."""

    def __init__(self, pools: Iterable[Pool], read: Callable[[Pool], dict[Hardware, int]]) -> None:
        with Meter(is_bounded=False):  # it is kept, so no one review pays for it
            self._nodes_with = {pool: read(pool) for pool in pools}
        self._outside: dict[Levels, dict[Pool, dict[Hardware, int]]] = {}  # levels come from our tables, so are few

    def outside(self, levels: Levels) -> dict[Pool, dict[Hardware, int]]:
        """For each pool that has any, the hardware that will not do and the nodes that have it."""
        if levels not in self._outside:
            self._outside[levels] = {
                pool: found
                for pool, hardware in self._nodes_with.items()
                if (found := {each: nodes for each, nodes in hardware.items() if not levels.admits(each)})
            }
        return self._outside[levels]


_cards: WeakKeyDictionary[Inventory, dict[str | None, _HardwareByPool]] = WeakKeyDictionary()
_drivers: WeakKeyDictionary[Inventory, _HardwareByPool] = WeakKeyDictionary()


def _cards_in(inventory: Inventory, model_label: str | None) -> _HardwareByPool:
    by_label = _cards.setdefault(inventory, {})
    if model_label not in by_label:
        by_label[model_label] = _HardwareByPool(inventory.gpu_pools, lambda pool: _cards_of(pool, model_label))
    return by_label[model_label]


def _drivers_in(inventory: Inventory) -> _HardwareByPool:
    if inventory not in _drivers:
        _drivers[inventory] = _HardwareByPool(inventory.gpu_pools, drivers_of)
    return _drivers[inventory]


def _card_of(models: Collection[Model]) -> Hardware | None:
    """The card that a name stands for, if all the models that it can mean have the same, known capability."""
    capabilities = {model.capability for model in models}
    if len(capabilities) != 1 or not (capability := capabilities.pop()):
        return None
    return Hardware(f"{min(model.name for model in models).upper()}, {capability:.1f}", capability)


def _cards_of(pool: Pool, model_label: str | None) -> dict[Hardware, int]:
    card = _card_of(pool.models(model_label))
    major, minor = (pool.labels.get(key, "") for key in _CAPABILITY_LABELS)
    if _is_number(major) and _is_number(minor) and int(major):
        capability = float(f"{major}.{minor}")
        if card is None or card.level != capability:  # the node's own word beats the catalogue's
            card = Hardware(f"{clip(pool.labels.get(GFD_LABEL, 'a card'))}, {capability:.1f}", capability)
    return {card: pool.everyone} if card else {}


def drivers_of(pool: Pool) -> dict[Hardware, int]:
    """A pool's drivers, each with its nodes. There are several while an upgrade is under way."""
    found: dict[Hardware, int] = {}
    unread = pool.everyone
    for key in (*_DRIVER_LABELS, *_CUDA_LABELS):
        for value in filter(_is_number, pool.values_of(key)):
            if int(value) and (nodes := unread & pool.meeting(Requirement(key, "In", (value,)))):
                driver = _driver(key, int(value))
                found[driver] = found.get(driver, 0) | nodes
                unread &= ~nodes
    return found


def _driver(key: str, number: int) -> Hardware:
    if key in _CUDA_LABELS:
        return Hardware(f"a driver for CUDA {number}", number)
    runs = (major for major, first in FIRST_DRIVER.items() if number >= first)
    return Hardware(f"driver {number}", max(runs, default=min(FIRST_DRIVER) - 1))


def _is_number(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) < 5

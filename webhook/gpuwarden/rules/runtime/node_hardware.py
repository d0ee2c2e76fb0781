"""The NVIDIA cards and drivers of an inventory's nodes, read once for each inventory."""

import math
from collections.abc import Callable, Collection, Iterable
from weakref import WeakKeyDictionary

from msgspec import Struct

from gpuwarden.catalogue.models import GFD_LABEL, Model
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.kube.selectors import Requirement
from gpuwarden.wording import clip

# By major version of CUDA, the first driver branch that runs all its minor versions.
FIRST_DRIVER = {11: 450, 12: 525, 13: 580}
_CAPABILITY_LABELS = ("nvidia.com/gpu.compute.major", "nvidia.com/gpu.compute.minor")
# GPU Feature Discovery's labels, each followed by its deprecated name.
_DRIVER_LABELS = ("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major")
_CUDA_LABELS = ("nvidia.com/cuda.runtime-version.major", "nvidia.com/cuda.runtime.major")


class Hardware(Struct, frozen=True):
    """A card with its compute capability, or a driver with the newest major version of CUDA that it runs."""

    description: str
    level: float


class Levels(Struct, frozen=True):
    lowest: float = 0
    highest: float = math.inf

    def admits(self, hardware: Hardware) -> bool:
        return self.lowest <= hardware.level <= self.highest


class Survey:
    """Either the cards or the drivers. Nodes whose labels do not tell are left out."""

    def __init__(self, pools: Iterable[Pool], read: Callable[[Pool], dict[Hardware, int]]) -> None:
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


_cards: WeakKeyDictionary[Inventory, dict[str | None, Survey]] = WeakKeyDictionary()
_drivers: WeakKeyDictionary[Inventory, Survey] = WeakKeyDictionary()


def cards_in(inventory: Inventory, model_label: str | None) -> Survey:
    by_label = _cards.setdefault(inventory, {})
    if model_label not in by_label:
        by_label[model_label] = Survey(inventory.gpu_pools, lambda pool: _cards_of(pool, model_label))
    return by_label[model_label]


def drivers_in(inventory: Inventory) -> Survey:
    if inventory not in _drivers:
        _drivers[inventory] = Survey(inventory.gpu_pools, _drivers_of)
    return _drivers[inventory]


def card_of(models: Collection[Model]) -> Hardware | None:
    """None unless all the models that a name can mean have the same, known capability."""
    capabilities = {model.capability for model in models}
    if len(capabilities) != 1 or not (capability := capabilities.pop()):
        return None
    return Hardware(f"{min(model.name for model in models).upper()}, {capability:.1f}", capability)


def _cards_of(pool: Pool, model_label: str | None) -> dict[Hardware, int]:
    card = card_of(pool.models(model_label))
    major, minor = (pool.labels.get(key, "") for key in _CAPABILITY_LABELS)
    if _is_number(major) and _is_number(minor) and int(major):
        capability = float(f"{major}.{minor}")
        if card is None or card.level != capability:  # the node's own word beats the catalogue's
            card = Hardware(f"{clip(pool.labels.get(GFD_LABEL, 'a card'))}, {capability:.1f}", capability)
    return {card: pool.everyone} if card else {}


def _drivers_of(pool: Pool) -> dict[Hardware, int]:
    """Nodes of one pool differ while their drivers are upgraded."""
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

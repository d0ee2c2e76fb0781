"""How much memory the cards have that a pod may get, and how many of them one node holds."""

from collections.abc import Callable, Collection, Iterable
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.mig import slice_memory
from gpuwarden.catalogue.models import Model
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE, Pool
from gpuwarden.cluster.inventory.selected_models import selected_models, values_selected
from gpuwarden.lazy import lazy
from gpuwarden.work import Meter, spend
from gpuwarden.workload.gpu_pod import GpuPod


class Card(Struct, frozen=True, order=True):
    """One unit of a resource: a card, a slice or a share. Cards sort by their memory."""

    memory: int  # MiB as sold, which is never less than a program can use. Of several models, the largest's
    name: str
    capability: float = 0  # 0 if unknown
    per_node: int = 0  # the most that a pod can get; 0 if unknown

    def __str__(self) -> str:
        return f"{self.name} with {self.memory / 1024:.3g} GiB"


class Landing(Struct, frozen=True):
    """The cards that a pod can be scheduled on, smallest first."""

    cards: tuple[Card, ...] = ()
    complete: bool = False  # it can land on no card whose size is unknown
    sure: bool = False  # nor can an unseen autoscaler bring another
    from_pools: bool = False  # they are those of known pools, and not only what its selectors name


class CardSizes:
    """The cards that one pod may get by one resource. Nothing is worked out before it is asked for."""

    def __init__(self, pod: GpuPod, resource: str, builder: AffinityBuilder, model_label: str | None) -> None:
        self._pod = pod
        self.resource = resource  # empty for GPUs by claim
        self._builder = builder
        self._model_label = model_label

    @lazy
    def landing(self) -> Landing:
        if memory := slice_memory(self.resource):
            return Landing((Card(memory, "MIG slice", per_node=1),), complete=True, sure=True)
        return self._in_pools() or self._selected()

    @lazy
    def in_cluster(self) -> list[Card]:
        """The cards of all the pools that offer the resource, smallest first."""
        spend(len(self._of_pools))
        return sorted(set(self._of_pools.values()))

    def elsewhere(self, is_advisable: Callable[[Pool], bool]) -> list[Card]:
        """The cards of all the pools that could hold the pod if it selected them, smallest first."""
        fit = NodeFit(self._pod, self._builder.inventory, placements=[()])
        return sorted({card for pool in fit.fitting() if (card := self._of_pools.get(pool)) and is_advisable(pool)})

    @lazy
    def _of_pools(self) -> dict[Pool, Card]:
        inventory = self._builder.inventory
        return {} if inventory.stale else _cards_in(inventory, self.resource, self._model_label)

    def _in_pools(self) -> Landing | None:
        if not self._of_pools:
            return None
        inventory, fit = self._builder.inventory, NodeFit(self._pod, self._builder.inventory)
        # A queue adds its flavor's tolerations.
        is_queued = self._pod.queue_label is not None
        pools = list(fit.fitting()) if is_queued else fit.landing_pools()
        spend(len(pools))
        cards = {self._of_pools.get(pool) for pool in pools if any(map(pool.most, inventory.accelerators))}
        if not (known := tuple(sorted(filter(None, cards)))):
            return None
        unknown_pools = (pool for pool in fit.unknown_pools() if is_queued or not fit.untolerated_taints(pool))
        complete = None not in cards and not any(unknown_pools)
        may_get_larger = inventory.has_unseen_autoscaler and not self._selects_at_most(known[-1])
        return Landing(known, complete, complete and not may_get_larger, from_pools=True)

    def _selects_at_most(self, card: Card) -> bool:
        selected = self._selected()
        return selected.complete and selected.cards[-1].memory <= card.memory

    def _selected(self) -> Landing:
        selected = selected_models(self._pod, self._builder, self._model_label)
        cards = {replace(_card_of(models), per_node=self._most_per_node(models)) for models in selected if models}
        complete = bool(cards) and all(selected)
        return Landing(tuple(sorted(cards)), complete, complete)

    def _most_per_node(self, models: frozenset[Model]) -> int:
        """The most GPUs of a known node with that card, or else of the instance types that the pod may get."""
        catalogue, name = self._builder.catalogue, _card_of(models).name
        if known := [card.per_node for card in self.in_cluster if card.name == name]:
            return max(known)
        types = [each for name in self._instance_types() for each in catalogue.instance_types.named(name)]
        types = types or list(catalogue.instance_types)
        spend(len(types))
        return max((each.gpus or 0 for each in types if models & catalogue.identify(each.model)), default=0)

    def _instance_types(self) -> Iterable[str]:
        for term in self._pod.placements():
            yield from values_selected(INSTANCE_TYPE, term)


_kept: WeakKeyDictionary[Inventory, dict[tuple[str, str | None], dict[Pool, Card]]] = WeakKeyDictionary()


def _cards_in(inventory: Inventory, resource: str, model_label: str | None) -> dict[Pool, Card]:
    """The card of each pool that offers the resource, where its size is known. It is read once for an inventory."""
    if resource not in inventory.offering:
        return {}
    kept = _kept.setdefault(inventory, {})
    if (resource, model_label) not in kept:
        with Meter(is_bounded=False):  # it is kept, so no one review pays for it
            cards = {pool: _card_in(pool, resource, model_label) for pool in inventory.offering[resource]}
        kept[resource, model_label] = {pool: card for pool, card in cards.items() if card}
    return kept[resource, model_label]


def _card_in(pool: Pool, resource: str, model_label: str | None) -> Card | None:
    if not (memory := pool.device_memory(resource, model_label, of_models=max)):
        return None
    models = pool.models(model_label)
    card = _card_of(models) if models else Card(memory, "GPU")
    # Two slices or shares may lie on one card, and a server cannot spread over those.
    if pool.mig_profile or pool.shares(resource):
        return replace(card, memory=memory, name=f"{card.name} {'slice' if pool.mig_profile else 'share'}", per_node=1)
    return replace(card, memory=memory, per_node=int(pool.most(resource)))


def _card_of(models: Collection[Model]) -> Card:
    largest = max(models, key=lambda model: (model.memory, model.name))
    return Card(largest.memory * 1024, largest.name, min(model.capability or 0 for model in models))

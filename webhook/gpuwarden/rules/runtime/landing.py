"""Whether a pod can land on a card or a driver that will not do."""

from collections.abc import Iterable

from msgspec import Struct

from gpuwarden.catalogue.instance_types import InstanceTypes
from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.templates import INSTANCE_TYPE, listed_values, present_key
from gpuwarden.json_values import as_map, dig
from gpuwarden.kube.gang import QUEUE_LABEL
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.lazy import lazy
from gpuwarden.rules.base import RuleContext
from gpuwarden.rules.request import Origin
from gpuwarden.rules.runtime.node_hardware import Hardware, Levels, Survey, card_of, cards_in, drivers_in
from gpuwarden.workload.gpu_pod import GpuPod

_PLACES_SHOWN = 3
_INSTANCE_TYPES = InstanceTypes()


class Unsuited(Struct, frozen=True):
    """The places that will not do."""

    places: tuple[str, ...]  # enough of them for a message
    everywhere: bool  # the pod can land on no other
    sure: bool  # and nothing that we cannot see will add one

    def __str__(self) -> str:
        shown = ", ".join(self.places[:_PLACES_SHOWN]) + " and others" * (len(self.places) > _PLACES_SHOWN)
        return f"the pod {'can land only' if self.everywhere else 'may land'} on {shown}"


class Landing:
    """Nothing is worked out before the first question, and nothing twice."""

    def __init__(self, pod: GpuPod, context: RuleContext) -> None:
        self._pod = pod
        self._context = context
        self._answers: dict[tuple[str, Levels], Unsuited | None] = {}

    def cards_outside(self, levels: Levels) -> Unsuited | None:
        if ("cards", levels) not in self._answers:
            self._answers["cards", levels] = self._worth_telling(self._cards_outside(levels))
        return self._answers["cards", levels]

    def drivers_outside(self, levels: Levels) -> Unsuited | None:
        if ("drivers", levels) not in self._answers:
            found = self._in_pools(drivers_in(self._context.inventory), levels)
            self._answers["drivers", levels] = self._worth_telling(found)
        return self._answers["drivers", levels]

    def _cards_outside(self, levels: Levels) -> Unsuited | None:
        inventory = self._context.inventory
        places = tuple(f"({card.description})" for card in self._selected_cards if card and not levels.admits(card))
        everywhere = len(places) == len(self._selected_cards)
        if places and (everywhere or inventory.stale or not inventory.gpu_pools):
            return Unsuited(tuple(f"a card that it selects {place}" for place in places), everywhere, everywhere)
        return self._in_pools(cards_in(inventory, self._model_label), levels)

    def _worth_telling(self, found: Unsuited | None) -> Unsuited | None:
        """A queue, a card-sharing scheduler or a patch's base may keep the pod to the good nodes."""
        if found is None or found.everywhere:
            return found
        is_patch = self._context.request.origin is Origin.PATCH_FILE
        return None if is_patch or self._queued or not counts_by_allocatable(self._pod) else found

    @property
    def _model_label(self) -> str | None:
        label: str | None = self._context.settings["accelerator-affinity"].options.node_label
        return label

    @property
    def _queued(self) -> bool:
        return QUEUE_LABEL in self._pod.labels or QUEUE_LABEL in as_map(dig(self._pod.object, ("metadata", "labels")))

    @lazy
    def _selected_cards(self) -> list[Hardware | None]:
        """None stands for any card that the pod's selectors allow and do not name."""
        return list(dict.fromkeys(card for term in self._pod.placements() for card in self._cards_of_term(term)))

    def _cards_of_term(self, term: NodeSelectorTerm) -> Iterable[Hardware | None]:
        naming = {INSTANCE_TYPE, *self._context.builder.labels(self._model_label)}
        by_key: dict[str, list[Requirement]] = {}
        for need in term:
            if (key := present_key(need.key)) in naming:
                by_key.setdefault(key, []).append(need)
        choices = (
            {self._card_named(key, value): None for value in values}
            for key, needs in by_key.items()
            if (values := listed_values(needs)) is not None
        )
        # A node must meet every label, so a card must be allowed by each that names only known ones.
        known, *others = sorted(choices, key=lambda cards: None in cards) or [{None: None}]
        return [card for card in known if all(None in other or card in other for other in others)]

    def _card_named(self, key: str, value: str) -> Hardware | None:
        if key == INSTANCE_TYPE:
            types = (_INSTANCE_TYPES.find(cloud, value) for cloud in ("aws", "azure", "gcp"))
            value = next((each.model for each in types if each), "")
        return card_of(self._context.catalogue.identify(value, key))

    def _in_pools(self, survey: Survey, levels: Levels) -> Unsuited | None:
        inventory = self._context.inventory
        if inventory.stale or not (unsuited := survey.outside(levels)):
            return None
        fit = NodeFit(self._pod, inventory)
        places: dict[str, None] = {}
        elsewhere = False
        # A queue adds its flavor's tolerations. Where only taints are in the way, the author will add them.
        heeds_taints = not self._queued and any(fit.fitting(tolerable=()))
        for pool in inventory.index.pools_in(inventory.index.selecting(fit.placements)):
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
        unseen_pools = inventory.autoscaled and not inventory.has_templates
        return Unsuited(tuple(places)[: _PLACES_SHOWN + 1], everywhere, everywhere and not unseen_pools)

    def _nodes_in(self, pool: Pool, fit: NodeFit) -> int:
        if counts_by_allocatable(self._pod):
            return fit.large_enough(pool, fit.selected(pool))
        return fit.selected(pool) if any(map(pool.most, self._context.inventory.accelerators)) else 0

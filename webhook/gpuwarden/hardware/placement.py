"""Turns "these models, this much memory" into node affinity in the cluster's own labels."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gpuwarden.hardware.families import NVIDIA_GPU
from gpuwarden.hardware.inventory import Inventory
from gpuwarden.hardware.models import (
    BUILT_IN,
    GFD_LABEL,
    GKE_LABEL,
    HAND_LABEL,
    KARPENTER_LABEL,
    LABELS,
    Catalogue,
    Model,
)
from gpuwarden.hardware.pools import (
    GFD_MEMORY,
    GKE_PARTITION,
    KARPENTER_MEMORY,
    MEMORY_LABELS,
    REPORTED_SHARE,
    Pool,
)
from gpuwarden.kube.selectors import Requirement, Term, matches

# Labels that tell apart pools whose model label is the same.
_DETAIL_LABELS = (
    KARPENTER_MEMORY,
    GKE_PARTITION,
    "cloud.google.com/gke-gpu-sharing-strategy",
    "cloud.google.com/gke-max-shared-clients-per-gpu",
    GFD_LABEL,
    GFD_MEMORY,
    "nvidia.com/gpu.sharing-strategy",
    "nvidia.com/gpu.replicas",
)
_WHOLE_CARD_ON_GKE = Requirement(GKE_PARTITION, "DoesNotExist")


class Wish(NamedTuple):
    names: tuple[str, ...] = ()
    memory: int = 0  # MiB
    resource: str = NVIDIA_GPU
    label: str | None = None  # the node label that the policy prefers


def label_safe(name: str) -> str:
    return re.sub(r"\s+", "-", name.strip())


class Planner:
    def __init__(self, catalogue: Catalogue, inventory: Inventory) -> None:
        self.catalogue = catalogue
        self.inventory = inventory
        self.plan = lru_cache(maxsize=1024)(self._plan)

    def labels(self, preferred: str | None) -> tuple[str, ...]:
        return (preferred, *self.catalogue.labels) if preferred else self.catalogue.labels

    def on_a_node(self, name: str, preferred: str | None) -> bool:
        return any(name in self.inventory.gpu_label_values.get(key, ()) for key in self.labels(preferred))

    def models(self, names: Iterable[str]) -> frozenset[Model]:
        return frozenset().union(*map(self.catalogue.identify, names))

    def covers(self, names: tuple[str, ...], value: str, label: str = "") -> bool:
        """Whether a node with this label value is certainly one of the named models."""
        models = self.catalogue.identify(value, label)
        return value in names or (bool(models) and models <= self.models(names))

    def grants(self, wish: Wish, value: str, label: str) -> bool:
        """Whether the catalogue, with no node to say otherwise, finds this value enough for the wish."""
        models = self.catalogue.identify(value, label)
        if wish.memory and (self.inventory.gpu_pools or min([m.memory for m in models] or [0]) * 1024 < wish.memory):
            return False
        return not wish.names or self.covers(wish.names, value, label)

    def names_models(self, need: Requirement, preferred: str | None) -> bool:
        """Free-text labels often hold only a vendor, as AKS's accelerator=nvidia does."""
        exact = LABELS.get(need.key, "hand") != "hand" or need.key == preferred
        return exact or any(self.catalogue.identify(value, need.key) for value in need.values)

    def overlaps(self, names: tuple[str, ...], value: str, label: str = "") -> bool:
        return value in names or bool(self.catalogue.identify(value, label) & self.models(names))

    def _plan(self, wish: Wish) -> tuple[Term, ...]:
        """Alternatives, of which a node must meet one. Empty when no label can express the wish."""
        pools = self.inventory.gpu_pools
        if not pools:
            return self._guess(wish, wish.label or HAND_LABEL)
        suited = [pool for pool in pools if self._suits(wish, pool)]
        others = [pool for pool in pools if pool not in suited]
        values: dict[tuple[str, Term], list[str]] = {}
        for pool in suited:
            if key := self._naming_label(wish, pool):
                values.setdefault((key, self._details(wish, pool, key, others)), []).append(pool.labels[key])

        # An autoscaler may have pools at zero that nobody has seen: name the catalogue's values too.
        in_use = [key for key in self.labels(wish.label) if any(self._names_model(p, key, wish) for p in pools)]
        autoscaled = [key for key in in_use if key in (KARPENTER_LABEL, GKE_LABEL) and wish.label not in in_use]
        for key in dict.fromkeys([*(key for key, _ in values), *autoscaled] or in_use[:1]):
            details = (_WHOLE_CARD_ON_GKE,) if wish.memory and key == GKE_LABEL else ()
            taken = {pool.labels.get(key) for pool in others if matches(details, pool.labels)}
            if spellings := [value for value in self._spellings(wish, key) if value not in taken]:
                values.setdefault((key, details), []).extend(spellings)

        if values:
            return tuple((_among(key, found), *details) for (key, details), found in values.items())
        if wish.memory and (key := next((k for k in MEMORY_LABELS if k in self.inventory.gpu_label_values), "")):
            return (_at_least(wish.memory, key),) if not wish.names else self._guess(wish, (*in_use, key)[0])
        if in_use:
            return self._guess(wish, in_use[0], seen_none=True)
        return self._guess(wish, wish.label) if wish.label and any(p.spec.partial for p in pools) else ()

    def _guess(self, wish: Wish, key: str, *, seen_none: bool = False) -> tuple[Term, ...]:
        """With no node to go by: the names as written, and as the label's platform spells them."""
        enough = _at_least(wish.memory, KARPENTER_MEMORY if key == KARPENTER_LABEL else GFD_MEMORY)
        if wish.memory:
            spellings = [] if seen_none else self._spellings(wish, key)
            by_model = ((_among(key, spellings),),) if spellings else ()
            if wish.names:
                return by_model or ((*self._guess(wish._replace(memory=0), key)[0], *enough),)
            return by_model if wish.label and by_model else (*by_model, enough)
        values: list[str] = []
        for name in wish.names:
            spellings = self._spellings(Wish((name,)), key)
            if name in spellings or not spellings:
                values.append(label_safe(name))
            else:
                free_text = LABELS.get(key, "hand") == "hand"
                values += [label_safe(name), *spellings] if free_text else spellings
        return ((_among(key, values),),)

    def _suits(self, wish: Wish, pool: Pool) -> bool:
        if wish.memory and (pool.device_memory(wish.resource, wish.label) or 0) < wish.memory:
            return False
        if not wish.names or any(pool.labels.get(key) in wish.names for key in self.labels(wish.label)):
            return True
        models = pool.models(wish.label)
        return bool(models) and models <= self.models(wish.names)

    def _names_model(self, pool: Pool, key: str, wish: Wish) -> bool:
        if key not in pool.labels:
            return False
        value = pool.labels[key]
        return value in wish.names or self.names_models(_among(key, [value]), wish.label)

    def _naming_label(self, wish: Wish, pool: Pool) -> str | None:
        naming = (key for key in self.labels(wish.label) if self._names_model(pool, key, wish))
        sizing = (key for key in MEMORY_LABELS if key in pool.labels and not wish.names)
        return next(naming, None) or next(sizing, None)

    def _details(self, wish: Wish, pool: Pool, key: str, others: list[Pool]) -> Term:
        """What must be said besides the model to keep unsuitable nodes out."""
        details = []
        if key == GKE_LABEL and wish.memory:
            partition = pool.labels.get(GKE_PARTITION)
            details.append(_among(GKE_PARTITION, [partition]) if partition else _WHOLE_CARD_ON_GKE)
        elif KARPENTER_MEMORY in pool.labels and pool.labels[key] not in self._spellings(wish, key):
            details.append(_among(KARPENTER_MEMORY, [pool.labels[KARPENTER_MEMORY]]))
        for other in others:
            if other.labels.get(key) != pool.labels[key] or not matches(details, other.labels):
                continue
            for detail in (*_DETAIL_LABELS, *self.labels(wish.label)):
                ours, theirs = pool.labels.get(detail), other.labels.get(detail)
                if ours != theirs:
                    # NotIn also holds for a node that an autoscaler has yet to make.
                    excluded = Requirement(detail, "NotIn", (theirs or "",))
                    details.append(_among(detail, [ours]) if ours and theirs is None else excluded)
                    break
        return tuple(details)

    def _spellings(self, wish: Wish, key: str) -> list[str]:
        """The catalogue's values under a label that can only mean a suitable model."""
        if key in MEMORY_LABELS:
            return []
        named = self.models(wish.names) if wish.names else self.catalogue.models
        fitting = [m for m in self.catalogue.models if m in named and m.memory * 1024 >= wish.memory]
        values = (value for model in fitting for value in model.spellings(key))
        return [value for value in values if self.catalogue.identify(value, key) <= set(fitting)]


def _among(key: str, values: Iterable[str]) -> Requirement:
    return Requirement(key, "In", tuple(dict.fromkeys(values)))


def _at_least(memory: int, key: str) -> Term:
    too_small = (model.memory * 1024 for model in BUILT_IN if model.memory * 1024 < memory)
    return (Requirement(key, "Gt", (str(max([int(memory * REPORTED_SHARE), *too_small])),)),)

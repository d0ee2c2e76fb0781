"""Turns "these models, this much memory" into node affinity in the cluster's own labels."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.models import (
    AUTO_MODE_LABEL,
    BUILT_IN,
    GFD_LABEL,
    GKE_LABEL,
    HAND_LABEL,
    KARPENTER_LABEL,
    LABELS,
    Catalogue,
    Model,
    names_no_card,
)
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import (
    AUTO_MODE_MEMORY,
    GFD_MEMORY,
    GFD_REPLICAS,
    GFD_SHARING,
    GKE_CLIENTS,
    GKE_PARTITION,
    GKE_SHARING,
    KARPENTER_MEMORY,
    MEMORY_LABELS,
    REPORTED_SHARE,
    Pool,
)
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, matches
from gpuwarden.work import counted_cache, spend

# Labels that tell apart pools whose model label is the same.
_DETAIL_LABELS = (
    AUTO_MODE_MEMORY,
    KARPENTER_MEMORY,
    GKE_PARTITION,
    GKE_SHARING,
    GKE_CLIENTS,
    GFD_LABEL,
    GFD_MEMORY,
    GFD_SHARING,
    GFD_REPLICAS,
)
_WHOLE_CARD_ON_GKE = Requirement(GKE_PARTITION, "DoesNotExist")
# By model label, the memory label that the same provisioner understands.
_MEMORY_BESIDE = {KARPENTER_LABEL: KARPENTER_MEMORY, AUTO_MODE_LABEL: AUTO_MODE_MEMORY}


class ModelConstraint(Struct, frozen=True):
    """Any of these models, with at least this much memory in each unit of the resource."""

    names: tuple[str, ...] = ()
    memory: int = 0  # MiB
    resource: str = NVIDIA_GPU
    label: str | None = None  # the node label that the policy prefers


def label_safe(name: str) -> str:
    return re.sub(r"\s+", "-", name.strip())


class AffinityBuilder:
    def __init__(self, catalogue: Catalogue, inventory: Inventory) -> None:
        self.catalogue = catalogue
        self.inventory = inventory
        # Callers bound the names in number and length, so the caches stay small.
        self.plan: Callable[[ModelConstraint], tuple[NodeSelectorTerm, ...]] = counted_cache(self._plan, 1024)
        self.models = lru_cache(maxsize=256)(self._models)
        self.rules_out = lru_cache(maxsize=1024)(self._rules_out)

    def labels(self, preferred: str | None) -> tuple[str, ...]:
        return (preferred, *self.catalogue.labels) if preferred else self.catalogue.labels

    def on_a_node(self, name: str, preferred: str | None) -> bool:
        return any(name in self.inventory.gpu_label_values.get(key, ()) for key in self.labels(preferred))

    def _models(self, names: tuple[str, ...]) -> frozenset[Model]:
        return frozenset().union(*map(self.catalogue.identify, names))

    def covers(self, names: tuple[str, ...], value: str, label: str = "") -> bool:
        """Whether a node with this label value is certainly one of the named models."""
        models = self.catalogue.identify(value, label)
        return value in names or (bool(models) and models <= self.models(names))

    def grants(self, constraint: ModelConstraint, value: str, label: str) -> bool:
        """Whether the catalogue, with no node to say otherwise, finds this value enough for the constraint."""
        models = self.catalogue.identify(value, label)
        if constraint.memory:
            seen = value in self.inventory.gpu_label_values.get(label, ())
            # A card that we do not know may be of any size.
            enough = all(model.memory * 1024 >= constraint.memory for model in models) and not names_no_card(value)
            if seen or not enough:
                return False
        return not constraint.names or self.covers(constraint.names, value, label)

    def falls_short(self, constraint: ModelConstraint, value: str, label: str) -> bool:
        """Whether the catalogue knows this value as another model, or as too small a one."""
        models = self.catalogue.identify(value, label)
        other = bool(self.models(constraint.names)) and not self.overlaps(constraint.names, value, label)
        return bool(models) and (other or all(model.memory * 1024 < constraint.memory for model in models))

    def _names_models(self, need: Requirement, preferred: str | None) -> bool:
        """Whether the values name models. A free-text label may hold only a vendor, like AKS's accelerator=nvidia."""
        exact = LABELS.get(need.key, "hand") != "hand" or need.key == preferred
        return exact or any(self.catalogue.identify(value, need.key) for value in need.values)

    def pinned_values(self, term: NodeSelectorTerm, preferred: str | None) -> list[tuple[str, tuple[str, ...]]]:
        """Each model label that the term pins to certain values, unless those name only a vendor."""
        labels = self.labels(preferred)
        return [
            (need.key, need.values)
            for need in term
            if need.key in labels and need.operator == "In" and self._names_models(need, preferred)
        ]

    def overlaps(self, names: tuple[str, ...], value: str, label: str = "") -> bool:
        """Whether a node with this label value may be one of the named models."""
        models = self.catalogue.identify(value, label)
        return value in names or any(models & self.catalogue.identify(name) for name in names)

    def suits(self, constraint: ModelConstraint, pool: Pool) -> bool:
        """Whether the pool has a named model and enough memory. Memory that is unknown counts as enough."""
        if self._too_small(constraint, pool):
            return False
        if not constraint.names or any(
            pool.labels.get(key) in constraint.names for key in self.labels(constraint.label)
        ):
            return True
        models = pool.models(constraint.label)
        return bool(models) and models <= self.models(constraint.names)

    def _rules_out(self, constraint: ModelConstraint, pool: Pool) -> bool:
        """Whether the pool is known to miss the constraint. With no model label it neither suits nor misses."""
        if self._too_small(constraint, pool):
            return True
        if self.suits(constraint, pool):
            return False
        if models := pool.models(constraint.label):
            return not models & self.models(constraint.names)
        named = any(self._names_model(pool, key, constraint) for key in self.labels(constraint.label))
        return named and all(map(self.catalogue.identify, constraint.names))

    def card_of(self, constraint: ModelConstraint, pool: Pool) -> str:
        """The pool's card, for a message."""
        key = self._naming_label(constraint, pool)
        name = pool.labels[key] if key and key not in MEMORY_LABELS else pool.spec.gpu_model or "GPUs"
        memory = constraint.memory and pool.device_memory(constraint.resource, constraint.label)
        return f"{name} of {memory / 1024:.3g}Gi" if memory else name

    def nodes_like(self, pool: Pool, plan: tuple[NodeSelectorTerm, ...]) -> NodeSelectorTerm:
        """A term for nodes that have the pool's model labels, and lack those that it lacks."""
        in_use = (key for key in self.catalogue.labels if key in self.inventory.gpu_label_values)
        return tuple(
            _among(key, [pool.labels[key]]) if key in pool.labels else Requirement(key, "DoesNotExist")
            for key in dict.fromkeys([*(term[0].key for term in plan), *in_use])
        )

    def _too_small(self, constraint: ModelConstraint, pool: Pool) -> bool:
        memory = constraint.memory and pool.device_memory(constraint.resource, constraint.label)
        return bool(memory and memory < constraint.memory)

    def _plan(self, constraint: ModelConstraint) -> tuple[NodeSelectorTerm, ...]:
        """Alternatives, of which a node must meet one. Empty when no label can express the constraint."""
        pools = self.inventory.card_pools
        spend(40 * len(pools))
        # An autoscaler may have pools at zero that nobody has seen, so its key is always written.
        expected = (constraint.label,) if constraint.label else self.inventory.provisioner_labels
        if not pools:
            return tuple(term for key in expected or (HAND_LABEL,) for term in self._guess(constraint, key))
        suited = [pool for pool in pools if self.suits(constraint, pool)]
        # Many NodePools give pools with the same card, and one of them stands for the rest.
        keys_read = (*_DETAIL_LABELS, *self.labels(constraint.label))
        unsuited = (pool for pool in pools if not self.suits(constraint, pool))
        others = list({tuple(map(pool.labels.get, keys_read)): pool for pool in unsuited}.values())
        keys = (constraint.label,) if constraint.label else self.catalogue.labels
        values: dict[tuple[str, NodeSelectorTerm], list[str]] = {}
        for pool in suited:
            if (key := self._naming_label(constraint, pool)) and (key in keys or not constraint.label):
                values.setdefault((key, self._details(constraint, pool, key, others)), []).append(pool.labels[key])

        in_use = [key for key in keys if any(self._names_model(pool, key, constraint) for pool in pools)]
        for key in dict.fromkeys([*([key for key, _ in values] or in_use[:1]), *expected]):
            details = _whole_card(constraint, key)
            taken = {pool.labels.get(key) for pool in others if matches(details, pool.labels)}
            if spellings := [value for value in self._spellings(constraint, key) if value not in taken]:
                values.setdefault((key, details), []).extend(spellings)

        if values:
            return tuple((_among(key, found), *details) for (key, details), found in values.items())
        if constraint.memory and (key := next((k for k in MEMORY_LABELS if k in self.inventory.gpu_label_values), "")):
            return (
                (_at_least(constraint.memory, key),)
                if not constraint.names
                else self._guess(constraint, (*in_use, *expected, key)[0])
            )
        fallback = dict.fromkeys([*in_use[:1], *expected])
        return tuple(term for key in fallback for term in self._guess(constraint, key, seen_none=True))

    def _guess(self, constraint: ModelConstraint, key: str, *, seen_none: bool = False) -> tuple[NodeSelectorTerm, ...]:
        """Terms for when there is no node to go by: the names as written, and as the label's platform spells them."""
        if key in _MEMORY_BESIDE:
            return self._by_name_and_size(constraint, key)
        if constraint.memory:
            enough = _at_least(constraint.memory, GFD_MEMORY)
            spellings = [] if seen_none else self._spellings(constraint, key)
            by_model = ((_among(key, spellings),),) if spellings else ()
            if constraint.names:
                named = self._guess(replace(constraint, memory=0), key)[0]
                return by_model or ((*named, *enough) if self.models(constraint.names) else named,)
            return by_model if constraint.label and by_model else (*by_model, enough)
        values: list[str] = []
        for name in constraint.names:
            spellings = self._spellings(ModelConstraint((name,)), key)
            if name in spellings or not spellings:
                values.append(label_safe(name))
            else:
                free_text = LABELS.get(key, "hand") == "hand"
                values += [label_safe(name), *spellings] if free_text else spellings
        return ((_among(key, values),),)

    def _by_name_and_size(self, constraint: ModelConstraint, key: str) -> tuple[NodeSelectorTerm, ...]:
        """Terms on Karpenter's name and memory labels. One name covers both A100s, and one covers part of an L4."""
        enough = _whole_card(constraint, key)
        values: dict[NodeSelectorTerm, list[str]] = {}
        for name in constraint.names:
            exact = self._spellings(ModelConstraint((name,)), key)
            models = sorted((m for m in self.catalogue.identify(name) if m.spellings(key)), key=lambda m: m.memory)
            if exact or not models:
                values.setdefault(enough, []).extend(exact or [label_safe(name)])
            else:
                size, memory_key = models[0].memory * 1024, _MEMORY_BESIDE[key]
                at_most = Requirement(memory_key, "Lt", (str(size + 1),))
                sized = (*_at_least(max(size, constraint.memory), memory_key), at_most)
                values.setdefault(sized, []).extend(models[0].spellings(key))
        return tuple((_among(key, found), *details) for details, found in values.items()) or (enough,)

    def _names_model(self, pool: Pool, key: str, constraint: ModelConstraint) -> bool:
        if key not in pool.labels:
            return False
        value = pool.labels[key]
        return value in constraint.names or self._names_models(_among(key, [value]), constraint.label)

    def _naming_label(self, constraint: ModelConstraint, pool: Pool) -> str | None:
        """The label by which an affinity can best select this pool's card."""
        naming = (key for key in self.labels(constraint.label) if self._names_model(pool, key, constraint))
        sizing = (key for key in MEMORY_LABELS if key in pool.labels and not constraint.names)
        unknown = (key for key in self.catalogue.labels if not names_no_card(pool.labels.get(key, "")))
        return next(naming, None) or next(sizing, None) or (None if constraint.names else next(unknown, None))

    def _details(self, constraint: ModelConstraint, pool: Pool, key: str, others: list[Pool]) -> NodeSelectorTerm:
        """What must be said besides the model to keep unsuitable nodes out."""
        details = []
        if key == GKE_LABEL and constraint.memory:
            partition = pool.labels.get(GKE_PARTITION)
            details.append(_among(GKE_PARTITION, [partition]) if partition else _WHOLE_CARD_ON_GKE)
        elif (memory_key := _MEMORY_BESIDE.get(key, KARPENTER_MEMORY)) in pool.labels:
            if (enough := _whole_card(constraint, key)) and not constraint.names and matches(enough, pool.labels):
                details += enough
            elif pool.labels[key] not in self._spellings(constraint, key):
                details.append(_among(memory_key, [pool.labels[memory_key]]))
            elif matches(enough, pool.labels):
                details += enough
        spend(len(others))
        for other in others:
            if other.labels.get(key) != pool.labels[key] or not matches(details, other.labels):
                continue
            for detail in (*_DETAIL_LABELS, *self.labels(constraint.label)):
                ours, theirs = pool.labels.get(detail), other.labels.get(detail)
                if ours != theirs:
                    # NotIn also holds for a node that an autoscaler has yet to make.
                    excluded = Requirement(detail, "NotIn", (theirs or "",))
                    details.append(_among(detail, [ours]) if ours and theirs is None else excluded)
                    break
        return tuple(details)

    def _spellings(self, constraint: ModelConstraint, key: str) -> list[str]:
        """The catalogue's values under a label that can only mean a suitable model."""
        if key in MEMORY_LABELS:
            return []
        named = self.models(constraint.names) if constraint.names else self.catalogue.models
        fitting = [m for m in self.catalogue.models if m in named and m.memory * 1024 >= constraint.memory]
        values = (value for model in fitting for value in model.spellings(key))
        return [value for value in values if self.catalogue.identify(value, key) <= set(fitting)]


def _among(key: str, values: Iterable[str]) -> Requirement:
    return Requirement(key, "In", tuple(dict.fromkeys(values)))


def _whole_card(constraint: ModelConstraint, key: str) -> NodeSelectorTerm:
    """What keeps out a node that has the model's name but only a part of its memory."""
    if constraint.memory and key in _MEMORY_BESIDE:
        return _at_least(constraint.memory, _MEMORY_BESIDE[key])
    return (_WHOLE_CARD_ON_GKE,) if constraint.memory and key == GKE_LABEL else ()


def _at_least(memory: int, key: str) -> NodeSelectorTerm:
    too_small = (model.memory * 1024 for model in BUILT_IN if model.memory * 1024 < memory)
    return (Requirement(key, "Gt", (str(max([int(memory * REPORTED_SHARE), *too_small])),)),)

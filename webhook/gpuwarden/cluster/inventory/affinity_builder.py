"""Turns "these models, this much memory" into node affinity in the cluster's own labels.

Every value that is written comes from the catalogue, from a known node, or from the user. A model's name is no label
value: it is written as given only under a label of free text, or when the built-in table lacks the model. Where a
cloud has no confirmed value for a model, the affinity lists instance types, and with none of those either, it is empty.
"""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.instance_types import InstanceType
from gpuwarden.catalogue.models import (
    AUTO_MODE_LABEL,
    AZURE_LABEL,
    BUILT_IN,
    GFD_LABEL,
    GKE_LABEL,
    HAND_LABEL,
    KARPENTER_LABEL,
    LABELS,
    Catalogue,
    Model,
    is_built_in,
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
    INSTANCE_TYPE,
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
# By model label, the cloud whose instance types get it.
_CLOUDS = {KARPENTER_LABEL: "aws", AUTO_MODE_LABEL: "aws", AZURE_LABEL: "azure"}


class ModelConstraint(Struct, frozen=True):
    """Any of these models, with at least this much memory in each unit of the resource."""

    names: tuple[str, ...] = ()
    memory: int = 0  # MiB
    resource: str = NVIDIA_GPU
    label: str | None = None  # the node label that the policy prefers


def label_safe(name: str) -> str:
    return re.sub(r"\s+", "-", name.strip())


class AffinityBuilder:
    """Writes the affinity for a ModelConstraint, and tells whether a pool or a label value meets one."""

    def __init__(self, catalogue: Catalogue, inventory: Inventory) -> None:
        self.catalogue = catalogue
        self.inventory = inventory
        # Callers bound the names in number and length, so the caches stay small.
        self.plan: Callable[[ModelConstraint], tuple[NodeSelectorTerm, ...]] = counted_cache(self._plan, 1024)
        self.models = lru_cache(maxsize=256)(self._models)
        self._suitable_types = counted_cache(self._find_suitable_types, 256)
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
        """Whether a node with this label value meets the constraint, going by the catalogue alone.

        For a constraint on memory, a value that a known node has is never granted, since that node says more.
        """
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
        if not (models and (other or all(model.memory * 1024 < constraint.memory for model in models))):
            return False
        types = self._suitable_types(constraint, _CLOUDS[label]) if label in _CLOUDS else ()
        return all(each.gpu_name != value for each in types)

    def may_be_suitable_type(self, constraint: ModelConstraint, name: str) -> bool:
        """Whether the table lacks this instance type, and no known node of it misses the constraint."""
        if self.catalogue.instance_types.named(name):
            return False
        spend(len(self.inventory.card_pools))
        of_type = (pool for pool in self.inventory.card_pools if pool.labels.get(INSTANCE_TYPE) == name)
        return not any(self.rules_out(constraint, pool) for pool in of_type)

    def has_model_label(self, constraint: ModelConstraint) -> bool:
        """Whether the cluster has a label that names models, even if it has no value for these."""
        return bool(constraint.label or self.inventory.provisioner_labels) or any(
            self.catalogue.identify(value, key)
            for key in self.catalogue.labels
            for value in self.inventory.gpu_label_values.get(key, ())
        )

    def _values_name_models(self, need: Requirement, preferred: str | None) -> bool:
        """Whether the values name models. A free-text label may hold only a vendor, like AKS's accelerator=nvidia."""
        exact = LABELS.get(need.key, "hand") != "hand" or need.key == preferred
        return exact or any(self.catalogue.identify(value, need.key) for value in need.values)

    def pinned_values(self, term: NodeSelectorTerm, preferred: str | None) -> list[tuple[str, tuple[str, ...]]]:
        """Each model label that the term pins to certain values, unless those name only a vendor."""
        labels = self.labels(preferred)
        return [
            (need.key, need.values)
            for need in term
            if need.key in labels and need.operator == "In" and self._values_name_models(need, preferred)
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
        named = any(self._pool_names_model(pool, key, constraint) for key in self.labels(constraint.label))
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
        suited = [pool for pool in pools if self.suits(constraint, pool)]
        types = dict.fromkeys(name for key in expected for name in self._types_beyond(constraint, key))
        if not constraint.label:
            types |= dict.fromkeys(self._types_of_unlabelled(constraint, suited, expected))
        by_type = ((_among(INSTANCE_TYPE, types),),) if types else ()
        if not pools:
            return (
                *(term for key in expected or (HAND_LABEL,) for term in self._from_catalogue(constraint, key)),
                *by_type,
            )
        left = [pool for pool in suited if not _has_only_types(pool, types)]
        return (*self._by_labels(constraint, left, expected), *by_type) or self._last_resort(constraint, expected)

    def _find_suitable_types(self, constraint: ModelConstraint, cloud: str) -> tuple[InstanceType, ...]:
        """The cloud's instance types whose card is certainly a named model with enough memory."""
        listed = self.catalogue.instance_types.of_cloud(cloud)
        spend(4 * len(listed))
        return tuple(each for each in listed if self._type_suits(constraint, each))

    def _type_suits(self, constraint: ModelConstraint, instance: InstanceType) -> bool:
        name = self.catalogue.model_of(instance)
        if constraint.names and not self.covers(constraint.names, name):
            return False
        sold = min((model.memory * 1024 for model in self.catalogue.identify(name)), default=0)
        if not (stated := instance.gpu_memory):
            return constraint.memory <= (sold if instance.gpus else 0)  # with no count, it may be a part of a card
        return constraint.memory <= min(sold or stated, stated / REPORTED_SHARE)

    def _types_beyond(self, constraint: ModelConstraint, key: str) -> list[str]:
        """The suitable instance types that no confirmed value of this model label selects."""
        if key not in _CLOUDS or (key in _MEMORY_BESIDE and not constraint.names):
            return []
        if key in _MEMORY_BESIDE:  # the memory label tells apart the models that share a value
            values = [value for model in self.models(constraint.names) for value in model.spellings(key)]
        else:
            values = self._spellings(constraint, key)
        return [each.name for each in self._suitable_types(constraint, _CLOUDS[key]) if each.gpu_name not in values]

    def _types_of_unlabelled(
        self, constraint: ModelConstraint, suited: list[Pool], expected: tuple[str, ...]
    ) -> Iterator[str]:
        """The instance types of suitable pools that have no model label, and the like ones of their cloud."""
        for pool in suited:
            if not pool.models() or self._naming_label(constraint, pool):
                continue
            names = list(pool.values_of(INSTANCE_TYPE))
            yield from names
            for cloud in sorted({each.cloud for name in names for each in self.catalogue.instance_types.named(name)}):
                if cloud not in map(_CLOUDS.get, expected):
                    yield from (each.name for each in self._suitable_types(constraint, cloud))

    def _by_labels(
        self, constraint: ModelConstraint, suited: list[Pool], expected: tuple[str, ...]
    ) -> tuple[NodeSelectorTerm, ...]:
        """Terms that select the suited pools, and nodes yet to come, by their model labels."""
        pools = self.inventory.card_pools
        # Many NodePools give pools with the same card, and one of them stands for the rest.
        keys_read = (*_DETAIL_LABELS, *self.labels(constraint.label))
        unsuited = (pool for pool in pools if not self.suits(constraint, pool))
        others = list({tuple(map(pool.labels.get, keys_read)): pool for pool in unsuited}.values())
        keys = (constraint.label,) if constraint.label else self.catalogue.labels
        values: dict[tuple[str, NodeSelectorTerm], list[str]] = {}
        for pool in suited:
            if (key := self._naming_label(constraint, pool)) and (key in keys or not constraint.label):
                values.setdefault((key, self._details(constraint, pool, key, others)), []).append(pool.labels[key])

        for key in dict.fromkeys([*([key for key, _ in values] or self._first_in_use(constraint)), *expected]):
            details = _whole_card(constraint, key)
            taken = {pool.labels.get(key) for pool in others if matches(details, pool.labels)}
            if spellings := [value for value in self._spellings(constraint, key) if value not in taken]:
                values.setdefault((key, details), []).extend(spellings)

        return tuple((_among(key, found), *details) for (key, details), found in values.items())

    def _first_in_use(self, constraint: ModelConstraint) -> list[str]:
        """The first label by which any known pool names its model, if there is one."""
        keys, pools = (constraint.label,) if constraint.label else self.catalogue.labels, self.inventory.card_pools
        return [key for key in keys if any(self._pool_names_model(pool, key, constraint) for pool in pools)][:1]

    def _last_resort(self, constraint: ModelConstraint, expected: tuple[str, ...]) -> tuple[NodeSelectorTerm, ...]:
        """Terms for when pools are known, and no value selects a suitable node."""
        keys = list(dict.fromkeys([*self._first_in_use(constraint), *expected]))
        if constraint.memory and (key := next((k for k in MEMORY_LABELS if k in self.inventory.gpu_label_values), "")):
            if not constraint.names:
                return (_at_least(constraint.memory, key),)
            return self._from_catalogue(constraint, keys[0]) if keys else ()
        return tuple(term for key in keys for term in self._from_catalogue(constraint, key, seen_none=True))

    def _from_catalogue(
        self, constraint: ModelConstraint, key: str, *, seen_none: bool = False
    ) -> tuple[NodeSelectorTerm, ...]:
        """Terms for when there is no node to go by: the names as the label's platform spells them."""
        if key in _MEMORY_BESIDE:
            return self._by_name_and_size(constraint, key)
        if constraint.memory:
            enough = _at_least(constraint.memory, GFD_MEMORY)
            spellings = [] if seen_none else self._spellings(constraint, key)
            by_model = ((_among(key, spellings),),) if spellings else ()
            if constraint.names:
                sized = enough if self.models(constraint.names) else ()
                return by_model or tuple(
                    (*term, *sized) for term in self._from_catalogue(replace(constraint, memory=0), key)
                )
            return by_model if constraint.label and by_model else (*by_model, enough)
        values: list[str] = []
        for name in constraint.names:
            spellings = self._spellings(ModelConstraint((name,)), key)
            values += [name] if name in spellings else [*self._as_written(name, key), *spellings]
        return ((_among(key, values),),) if values else ()

    def _as_written(self, name: str, key: str) -> list[str]:
        """The name as a value. A platform's label takes it only if the table lacks the model and the policy a value."""
        is_known = any(is_built_in(model) or model.spellings(key) for model in self.catalogue.identify(name))
        return [] if is_known and LABELS.get(key, "hand") != "hand" else [label_safe(name)]

    def _by_name_and_size(self, constraint: ModelConstraint, key: str) -> tuple[NodeSelectorTerm, ...]:
        """Terms on Karpenter's name and memory labels. One name covers both A100s, and one covers part of an L4."""
        enough = _whole_card(constraint, key)
        if not constraint.names:
            return (enough,)
        values: dict[NodeSelectorTerm, list[str]] = {}
        for name in constraint.names:
            exact = self._spellings(ModelConstraint((name,)), key)
            models = sorted((m for m in self.catalogue.identify(name) if m.spellings(key)), key=lambda m: m.memory)
            if exact or not models:
                values.setdefault(enough, []).extend(exact or self._as_written(name, key))
            else:
                size, memory_key = models[0].memory * 1024, _MEMORY_BESIDE[key]
                at_most = Requirement(memory_key, "Lt", (str(size + 1),))
                sized = (*_at_least(max(size, constraint.memory), memory_key), at_most)
                values.setdefault(sized, []).extend(models[0].spellings(key))
        return tuple((_among(key, found), *details) for details, found in values.items() if found)

    def _pool_names_model(self, pool: Pool, key: str, constraint: ModelConstraint) -> bool:
        if key not in pool.labels:
            return False
        value = pool.labels[key]
        return value in constraint.names or self._values_name_models(_among(key, [value]), constraint.label)

    def _naming_label(self, constraint: ModelConstraint, pool: Pool) -> str | None:
        """The label by which an affinity can best select this pool's card."""
        naming = (key for key in self.labels(constraint.label) if self._pool_names_model(pool, key, constraint))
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


def _has_only_types(pool: Pool, names: Container[str]) -> bool:
    """Whether the pool's instance types are known, and all among these."""
    own = list(pool.values_of(INSTANCE_TYPE))
    return bool(own) and all(name in names for name in own)


def _whole_card(constraint: ModelConstraint, key: str) -> NodeSelectorTerm:
    """What keeps out a node that has the model's name but only a part of its memory."""
    if constraint.memory and key in _MEMORY_BESIDE:
        return _at_least(constraint.memory, _MEMORY_BESIDE[key])
    return (_WHOLE_CARD_ON_GKE,) if constraint.memory and key == GKE_LABEL else ()


def _at_least(memory: int, key: str) -> NodeSelectorTerm:
    """A term that asks this memory label for a card sold with at least `memory` MiB.

    Cards report less than they are sold with, so the bound is lower, but never lets a smaller known model in.
    """
    too_small = (model.memory * 1024 for model in BUILT_IN if model.memory * 1024 < memory)
    return (Requirement(key, "Gt", (str(max([int(memory * REPORTED_SHARE), *too_small])),)),)

"""Turns Karpenter's NodePools into pools."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from msgspec.structs import replace

from gpuwarden.catalogue.instance_types import InstanceType, InstanceTypes
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.inventory.karpenter_objects import NodeOverlay, NodePool
from gpuwarden.cluster.inventory.karpenter_providers import NEURON, NEURON_CORE, OTHER_PROVIDER, PROVIDERS, Provider
from gpuwarden.cluster.inventory.templates import (
    ANY_NUMBER,
    NodeTemplate,
    Shape,
    TemplatePool,
    UnknownPool,
    cpu_and_memory,
    folded,
    listed_values,
    model_of,
    present_key,
)
from gpuwarden.kube.quantity import parse_quantity
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement

_EFA = "vpc.amazonaws.com/efa"
_NEURON_CORES = {"inferentia": 4, "inferentia2": 2, "trainium": 2}
_MOST_NEURON_CORES = 8
# Limits count a node's capacity, and Karpenter expects less memory than the type is sold with.
_LEAST_MEMORY_SEEN = 0.9


def karpenter_pools(
    node_pools: Iterable[NodePool], overlays: Sequence[NodeOverlay], table: InstanceTypes, catalogue: Catalogue
) -> Iterator[TemplatePool]:
    clouds = cache(lambda provider: _Cloud(provider, table, catalogue))
    for node_pool in node_pools:
        provider = PROVIDERS.get(node_pool.provider, OTHER_PROVIDER)
        yield from clouds(provider).pools(_template(node_pool, provider), overlays)


def _template(node_pool: NodePool, provider: Provider) -> NodeTemplate:
    limits = dict(node_pool.limits)
    nodes = limits.pop("nodes", None)
    return NodeTemplate(
        kind="NodePool",
        name=node_pool.name,
        requirements=node_pool.requirements,
        supplies=provider.supplies,
        model_label=f"{provider.prefix}gpu-name" if provider.cloud else "",
        taints=node_pool.taints,
        limits=limits,
        max_nodes=None if nodes is None else int(parse_quantity(nodes)),
    )


class _Cloud:
    """One provider's instance types, as Karpenter sees them."""

    def __init__(self, provider: Provider, table: InstanceTypes, catalogue: Catalogue) -> None:
        self._provider, self._catalogue = provider, catalogue
        listed = list(table.of_cloud(provider.cloud)) if provider.cloud else []
        self._types = [
            (each, model_of(each, catalogue), Shape(each.name, provider.labels(each), _allocatable(each)))
            for each in listed
            if each.gpus and each.resource
        ]
        # A type whose number of devices the table lacks is as unknown as one that is not in it.
        self._names = {each.name for each in listed if each.gpus is not None}
        names = [(each, provider.name_labels(each.name)) for each in listed]
        self._sizes = {labels.get(provider.size_key) for _, labels in names}
        self._families = {labels.get(provider.family_key) for _, labels in names}
        self._families -= {labels.get(provider.family_key) for each, labels in names if each.gpus is None}
        self._naming_keys = {*provider.type_keys, provider.family_key, provider.size_key, *provider.class_keys}

    def pools(self, template: NodeTemplate, overlays: Sequence[NodeOverlay]) -> Iterator[TemplatePool]:
        overlays = [each for each in overlays if all(map(template.allows, each.requirements))]
        usable = template.max_nodes != 0 and self._may_have_devices(template.requirements)
        shapes = [
            (model, _overlaid(shape, overlays))
            for instance, model, shape in self._types
            if template.admits(shape.labels)
            and _within_limits(instance, template)
            and (usable or self._provider.is_general_purpose(instance.name))
        ]
        yield from folded(template, shapes, self._catalogue)
        most = self._upper_bounds(template, overlays) if usable else {}
        is_open = bool(most) and self._has_room(template.requirements)
        if most:
            yield UnknownPool(template, most, self._catalogue, partial(self._has_room_for, template, is_open))
        if not shapes and not is_open:
            yield TemplatePool(template, [Shape("", {}, {})], self._catalogue)

    def _upper_bounds(self, template: NodeTemplate, overlays: Sequence[NodeOverlay]) -> dict[str, str]:
        """What a type that we do not know could offer here. Empty if that is no accelerator."""
        most = {}
        for resource, vendor in self._provider.vendors.items():
            prefix = self._provider.device_prefix(resource)
            if not template.admits({f"{prefix}manufacturer": vendor}):
                continue
            if f"{prefix}name" in template.by_key and not template.allows(Requirement(f"{prefix}name", "Exists")):
                continue
            counts = (count for count in range(ANY_NUMBER, 0, -1) if template.admits({f"{prefix}count": str(count)}))
            count = next(counts, 0) * (_MOST_NEURON_CORES if resource == NEURON_CORE else 1)
            if count := int(min(count, parse_quantity(template.limits.get(resource, count)))):
                most[resource] = str(count)
        added = {name: str(ANY_NUMBER) for each in overlays for name in each.capacity if "/" in name}
        return most and {**template.limits, **most, **added}

    def _has_room_for(self, template: NodeTemplate, is_open: bool, term: NodeSelectorTerm) -> bool:
        naming = tuple(need for need in term if present_key(need.key) in self._naming_keys)
        return self._has_room(template.requirements + naming) if naming else is_open

    def _may_have_devices(self, needs: NodeSelectorTerm) -> bool:
        provider = self._provider
        by_class = (listed_values([need for need in needs if need.key == key]) for key in provider.class_keys)
        return not any(values is not None and all(map(provider.is_general_purpose, values)) for values in by_class)

    def _has_room(self, needs: NodeSelectorTerm) -> bool:
        """Whether a type that the table lacks, and that may have accelerators, could meet the requirements."""
        provider = self._provider

        def values(*keys: str) -> list[str] | None:
            return listed_values([need for need in needs if present_key(need.key) in keys])

        def possible(name: str) -> bool:
            # The label that gave the name has been checked. Checking it for each name would take quadratic time.
            labels = {key: value for key, value in provider.name_labels(name).items() if value != name}
            return not provider.is_general_purpose(name) and all(
                need.accepts(labels[need.key]) for need in needs if need.key in labels
            )

        if (names := values(*provider.type_keys)) is not None:
            return any(possible(name) for name in names if name not in self._names)
        if (families := values(provider.family_key)) is not None:
            new_size = not self._sizes.issuperset(values(provider.size_key) or ())
            return any(possible(family) for family in families if new_size or family not in self._families)
        return self._may_have_devices(needs)


def _allocatable(instance: InstanceType) -> dict[str, str]:
    amounts = {instance.resource or "": str(instance.gpus), **cpu_and_memory(instance)}
    if instance.resource == NEURON:
        amounts[NEURON_CORE] = str((instance.gpus or 0) * _NEURON_CORES.get(instance.model or "", _MOST_NEURON_CORES))
    if instance.efa is not None:
        amounts[_EFA] = str(instance.efa)
    return amounts


def _within_limits(instance: InstanceType, template: NodeTemplate) -> bool:
    capacity = {
        instance.resource or "": instance.gpus or 0,
        "cpu": instance.vcpus or 0,
        "memory": int((instance.memory or 0) * _LEAST_MEMORY_SEEN) << 20,
    }
    limits = template.limits
    return all(has <= parse_quantity(limits[name]) for name, has in capacity.items() if name in limits)


def _overlaid(shape: Shape, overlays: Sequence[NodeOverlay]) -> Shape:
    """Where overlays disagree the greater amount counts, so that their weights cannot make a pod too large."""
    amounts = dict(shape.allocatable)
    for overlay in overlays:
        if all(need.accepts(shape.labels[need.key]) for need in overlay.requirements if need.key in shape.labels):
            for name, raw in overlay.capacity.items():
                amounts[name] = max(raw, amounts.get(name, "0"), key=parse_quantity)
    return replace(shape, allocatable=amounts)

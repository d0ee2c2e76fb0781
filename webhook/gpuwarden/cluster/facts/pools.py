"""The pools that follow from other facts than Nodes: devices that are offered through DRA, and autoscalers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX, NVIDIA_GPU, ResourceFamilies
from gpuwarden.catalogue.models import Catalogue, names_a_card
from gpuwarden.cluster.facts.devices import DEVICE_CLASSES, RESOURCE_SLICES, DeviceClass, ResourceSlice, newest_slices
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot, Facts
from gpuwarden.cluster.facts.table import COMPUTE_CLASSES, NODE_OVERLAYS, NODE_POOLS
from gpuwarden.cluster.inventory.compute_classes import ComputeClass, auto_provisioned_pools, compute_class_pools
from gpuwarden.cluster.inventory.karpenter import NodeOverlay, NodePool, karpenter_pools
from gpuwarden.cluster.inventory.nodes import PCI_LABELS
from gpuwarden.cluster.inventory.pool import GKE_CLASS, KARPENTER_POOL, NodeSpec, PoolSpec
from gpuwarden.cluster.inventory.templates import ANY_NUMBER, TemplatePool

# What a node is taken to offer when its devices cannot be counted: more than any node has.
UNCOUNTED = ANY_NUMBER
# The class that NVIDIA's chart installs along with its driver.
_NVIDIA_DRIVER = "gpu.nvidia.com"
_NVIDIA_CLASS = DeviceClass(NVIDIA_GPU, _NVIDIA_DRIVER, "gpu")


def with_dra_devices(pools: list[PoolSpec], cluster: ClusterSnapshot, families: ResourceFamilies) -> list[PoolSpec]:
    """Add to running nodes what they offer through DRA. A count may be too high, and is never too low."""
    known_classes, known_slices = cluster.of(DEVICE_CLASSES), cluster.of(RESOURCE_SLICES)
    slices = [(each, awaited <= 0) for each, _, awaited in newest_slices(known_slices.all_seen(), lambda fact: fact)]
    classes = dict(known_classes.last_seen.get("", {}))
    if not known_classes.complete and any(each.driver == _NVIDIA_DRIVER for each, _ in slices):
        classes.setdefault(_NVIDIA_DRIVER, _NVIDIA_CLASS)
    if not classes:
        return pools
    everywhere = [node.name for pool in pools for node in pool.nodes]
    with_cards = [node.name for pool in pools if _shows_card(pool) for node in pool.nodes] or everywhere
    offers: dict[str, dict[str, int]] = {}  # by node, then by resource
    for class_name, device_class in classes.items():
        counts = _devices_by_node(device_class, slices)
        names = [name for name in (device_class.extended_resource_name, DEVICE_CLASS_PREFIX + class_name) if name]
        if counts.pop("", 0) or not known_slices.complete:
            likely = with_cards if any(map(families.find, names)) else everywhere
            counts = dict.fromkeys([*counts, *likely], UNCOUNTED)
        for node, count in counts.items():
            offer = offers.setdefault(node, {})
            for name in names:
                offer[name] = max(offer.get(name, 0), count)
    taken = {pool.name for pool in pools}
    return [part for pool in pools for part in _split(pool, offers, taken)]


def _devices_by_node(device_class: DeviceClass, slices: list[tuple[ResourceSlice, bool]]) -> dict[str, int]:
    """The devices that the class may select, with those of no one node under "". Overlapping ones all count."""
    counts: Counter[str] = Counter()
    wanted = device_class.device_type
    for each, all_published in slices:
        if device_class.driver in ("", each.driver):
            count = sum(
                n for of_type, n in each.devices.items() if device_class.selects(each.driver, of_type or wanted)
            )
            counts[each.node_name] += UNCOUNTED if not all_published or (count and each.shareable) else count
    return {node: count for node, count in counts.items() if count}


def _shows_card(pool: PoolSpec) -> bool:
    return any(pool.labels.get(key) == "true" for key in PCI_LABELS) or names_a_card(pool.labels)


def _split(pool: PoolSpec, offers: Mapping[str, Mapping[str, int]], taken: set[str]) -> Iterator[PoolSpec]:
    """The pool with its devices added, split where its nodes differ in them. `taken` holds all pools' names so far."""
    groups: dict[frozenset[tuple[str, int]], list[NodeSpec]] = {}
    for node in pool.nodes:
        # Where a device plugin advertises the name, the scheduler goes by the plugin.
        added = frozenset(item for item in offers.get(node.name, {}).items() if item[0] not in pool.allocatable)
        groups.setdefault(added, []).append(node)
    if not any(groups):
        yield pool
        return
    for at, (added, nodes) in enumerate(groups.items()):
        name = pool.name if at == 0 else nodes[0].name
        while at and name in taken:
            name += "-dra"
        taken.add(name)
        amounts = {resource: str(count) for resource, count in sorted(added)}
        yield replace(pool, name=name, allocatable={**pool.allocatable, **amounts}, nodes=tuple(nodes))


class AutoscalerPools:
    """Derives the pools that a cluster's autoscalers may start, and keeps them while their objects stay the same."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        # Nodes come and go far more often than these objects change.
        self._last = lru_cache(maxsize=1)(self._derive)

    def of(self, cluster: ClusterSnapshot, running: Sequence[PoolSpec]) -> list[TemplatePool]:
        classes = cluster.of(COMPUTE_CLASSES)
        return [
            *self._last(cluster.of(NODE_POOLS), cluster.of(NODE_OVERLAYS), classes),
            *auto_provisioned_pools(running, classes.all_seen(), self._catalogue),
        ]

    def _derive(
        self, node_pools: Facts[NodePool], overlays: Facts[NodeOverlay], classes: Facts[ComputeClass]
    ) -> list[TemplatePool]:
        return [
            *karpenter_pools(node_pools.all_seen(), list(overlays.all_seen()), self._catalogue),
            *compute_class_pools(classes.all_seen(), self._catalogue),
        ]


def autoscalers_are_stale(cluster: ClusterSnapshot, running: Sequence[PoolSpec]) -> bool:
    """Whether an autoscaler's objects are stale. A kind never seen counts only if the nodes show that it is in use."""
    labels: dict[FactKind[Any], str] = {
        NODE_POOLS: KARPENTER_POOL,
        NODE_OVERLAYS: KARPENTER_POOL,
        COMPUTE_CLASSES: GKE_CLASS,
    }
    return any(
        (facts := cluster.of(kind)).stale and (facts.last_seen or any(label in pool.labels for pool in running))
        for kind, label in labels.items()
    )

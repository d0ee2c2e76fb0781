"""The pools that a cluster's autoscalers could start."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from gpuwarden.catalogue.instance_types import InstanceTypes
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot, Facts
from gpuwarden.cluster.facts.table import COMPUTE_CLASSES, NODE_OVERLAYS, NODE_POOLS
from gpuwarden.cluster.inventory.compute_classes import ComputeClass, auto_provisioned_pools, compute_class_pools
from gpuwarden.cluster.inventory.karpenter import NodeOverlay, NodePool, karpenter_pools
from gpuwarden.cluster.inventory.pool import GKE_CLASS, KARPENTER_POOL, PoolSpec
from gpuwarden.cluster.inventory.templates import TemplatePool


class AutoscalerPools:
    def __init__(self, table: InstanceTypes, catalogue: Catalogue) -> None:
        self._table, self._catalogue = table, catalogue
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
            *karpenter_pools(node_pools.all_seen(), list(overlays.all_seen()), self._table, self._catalogue),
            *compute_class_pools(classes.all_seen(), self._table, self._catalogue),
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

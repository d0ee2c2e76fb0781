"""What an autoscaler may add: Karpenter's NodePools and GKE's ComputeClasses."""

from typing import Any

from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.cluster.inventory.compute_classes import ComputeClass, compute_class_faults, read_compute_class
from gpuwarden.cluster.inventory.karpenter_objects import (
    NodeOverlay,
    NodePool,
    node_overlay_faults,
    node_pool_faults,
    read_node_overlay,
    read_node_pool,
)

NODE_POOLS = FactKind(
    group="karpenter.sh",
    versions=("v1", "v1beta1"),
    kind="NodePool",
    plural="nodepools",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER,
    fields=(
        "spec.template.metadata.labels",
        "spec.template.spec.nodeClassRef",
        "spec.template.spec.requirements",
        "spec.template.spec.taints",
        "spec.limits",
    ),
    read=read_node_pool,
    shape=NodePool,
    faults=node_pool_faults,
)
NODE_OVERLAYS = FactKind(
    group="karpenter.sh",
    versions=("v1alpha1",),
    kind="NodeOverlay",
    plural="nodeoverlays",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER,
    fields=("spec.requirements", "spec.capacity"),
    read=read_node_overlay,
    shape=NodeOverlay,
    faults=node_overlay_faults,
)
COMPUTE_CLASSES = FactKind(
    group="cloud.google.com",
    versions=("v1",),
    kind="ComputeClass",
    plural="computeclasses",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER,
    fields=(
        "spec.priorities",
        "spec.whenUnsatisfiable",
        "spec.nodePoolConfig.nodeLabels",
        "spec.nodePoolConfig.taints",
    ),
    read=read_compute_class,
    shape=ComputeClass,
    faults=compute_class_faults,
)

KINDS: tuple[FactKind[Any], ...] = (NODE_POOLS, NODE_OVERLAYS, COMPUTE_CLASSES)

"""Kueue's and Volcano's queues."""

from typing import Any

from gpuwarden.cluster.facts import queue_faults, queue_specs
from gpuwarden.cluster.facts.kind import FactKind, LearntFrom

LOCAL_QUEUES = FactKind(
    group="kueue.x-k8s.io",
    versions=("v1beta2", "v1beta1"),
    kind="LocalQueue",
    plural="localqueues",
    namespaced=True,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    fields=("spec.clusterQueue", "spec.stopPolicy"),
    read=queue_specs.read_local_queue,
    shape=queue_specs.LocalQueue,
    faults=queue_faults.local_queue_faults,
)
CLUSTER_QUEUES = FactKind(
    group="kueue.x-k8s.io",
    versions=("v1beta2", "v1beta1"),
    kind="ClusterQueue",
    plural="clusterqueues",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    fields=("spec.resourceGroups", "spec.cohortName", "spec.cohort", "spec.namespaceSelector", "spec.stopPolicy"),
    read=queue_specs.read_cluster_queue,
    shape=queue_specs.ClusterQueue,
    faults=queue_faults.quota_faults,
)
COHORTS = FactKind(
    group="kueue.x-k8s.io",
    versions=("v1beta2", "v1beta1", "v1alpha1"),
    kind="Cohort",
    plural="cohorts",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    fields=("spec.resourceGroups", "spec.parentName", "spec.parent"),
    read=queue_specs.read_cohort,
    shape=queue_specs.Cohort,
    faults=queue_faults.quota_faults,
)
RESOURCE_FLAVORS = FactKind(
    group="kueue.x-k8s.io",
    versions=("v1beta2", "v1beta1"),
    kind="ResourceFlavor",
    plural="resourceflavors",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    fields=("spec.nodeLabels", "spec.nodeTaints", "spec.tolerations"),
    read=queue_specs.read_flavor,
    shape=queue_specs.ResourceFlavor,
    faults=queue_faults.flavor_faults,
)
VOLCANO_QUEUES = FactKind(
    group="scheduling.volcano.sh",
    versions=("v1beta1",),
    kind="Queue",
    plural="queues",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    # Only its status says that a queue is closed. The rest of the status changes with every job.
    fields=("spec.capability", "spec.parent", "status.state"),
    read=queue_specs.read_volcano_queue,
    shape=queue_specs.VolcanoQueue,
    faults=queue_faults.volcano_queue_faults,
)

KINDS: tuple[FactKind[Any], ...] = (LOCAL_QUEUES, CLUSTER_QUEUES, COHORTS, RESOURCE_FLAVORS, VOLCANO_QUEUES)

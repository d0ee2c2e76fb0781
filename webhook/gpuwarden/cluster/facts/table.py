"""Every kind of fact. The watch, `--cluster`, `snapshot`, `audit` and the chart's RBAC all follow this table."""

from typing import Any

from msgspec.structs import replace

from gpuwarden.cluster.facts import autoscalers, classes, devices, queues, quotas, services
from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.cluster.inventory.card_register import stable_registers
from gpuwarden.cluster.inventory.nodes import combine, fold, node_faults, read_node
from gpuwarden.cluster.inventory.pool import PoolSpec
from gpuwarden.json_values import Json, JsonMap, as_map, as_text, dig
from gpuwarden.kube.kinds import group_of
from gpuwarden.kube.selectors import label_text


def _labels(obj: JsonMap) -> dict[str, str]:
    return {key: label_text(value) for key, value in as_map(dig(obj, ("metadata", "labels"))).items()}


NODES = FactKind(
    group="",
    versions=("v1",),
    kind="Node",
    plural="nodes",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER,
    fields=("metadata.labels", "metadata.annotations", "spec.providerID", "spec.taints", "status.allocatable"),
    parts={"metadata.annotations": stable_registers},
    read=read_node,
    shape=PoolSpec,
    fold=fold,
    combine=combine,
    faults=node_faults,
)
NAMESPACES = FactKind(
    group="",
    versions=("v1",),
    kind="Namespace",
    plural="namespaces",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    fields=("metadata.labels",),
    read=_labels,
    shape=dict[str, str],
)
# Claims are not watched: one is made and deleted with every pod that uses a template.
RESOURCE_CLAIMS: FactKind[Json] = FactKind(
    group="resource.k8s.io",
    versions=("v1", "v1beta2", "v1beta1"),
    kind="ResourceClaim",
    plural="resourceclaims",
    namespaced=True,
    learnt_from=LearntFrom.MANIFESTS,
    fields=("spec",),
    read=lambda obj: obj.get("spec"),
    shape=object,
)
RESOURCE_CLAIM_TEMPLATES: FactKind[Json] = FactKind(
    group="resource.k8s.io",
    versions=("v1", "v1beta2", "v1beta1"),
    kind="ResourceClaimTemplate",
    plural="resourceclaimtemplates",
    namespaced=True,
    learnt_from=LearntFrom.MANIFESTS,
    fields=("spec.spec",),
    read=lambda obj: dig(obj, ("spec", "spec")),
    shape=object,
)
# KServe lays an InferenceService's model over one of these.
SERVING_RUNTIMES: FactKind[Json] = FactKind(
    group="serving.kserve.io",
    versions=("v1alpha1",),
    kind="ServingRuntime",
    plural="servingruntimes",
    namespaced=True,
    learnt_from=LearntFrom.MANIFESTS,
    fields=("spec.containers", "spec.hostIPC"),
    read=lambda obj: {key: dig(obj, ("spec", key)) for key in ("containers", "hostIPC")},
    shape=object,
)
CLUSTER_SERVING_RUNTIMES = replace(
    SERVING_RUNTIMES, kind="ClusterServingRuntime", plural="clusterservingruntimes", namespaced=False
)

FACT_KINDS: tuple[FactKind[Any], ...] = (
    NODES,
    NAMESPACES,
    RESOURCE_CLAIMS,
    RESOURCE_CLAIM_TEMPLATES,
    SERVING_RUNTIMES,
    CLUSTER_SERVING_RUNTIMES,
    *autoscalers.KINDS,
    *classes.KINDS,
    *devices.KINDS,
    *queues.KINDS,
    *quotas.KINDS,
    *services.KINDS,
)
WATCHED_KINDS = tuple(each for each in FACT_KINDS if LearntFrom.CLUSTER in each.learnt_from)
CLAIMS = (RESOURCE_CLAIMS, RESOURCE_CLAIM_TEMPLATES)
# The kinds that become pools, and so make up the inventory.
POOL_SOURCES: tuple[FactKind[Any], ...] = (NODES, *autoscalers.KINDS, *devices.KINDS)

_BY_NAME = {(each.group, each.kind): each for each in FACT_KINDS}


def fact_kind_of(obj: JsonMap) -> FactKind[Any] | None:
    return _BY_NAME.get((group_of(obj), as_text(obj.get("kind"))))

"""Every kind of fact. The watch, `--cluster`, `snapshot`, `audit` and the chart's RBAC all follow this table."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts import devices, pod_groups, queues, serving_runtimes, volume_claims
from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.cluster.inventory.compute_classes import ComputeClass, compute_class_faults, read_compute_class
from gpuwarden.cluster.inventory.karpenter import (
    NodeOverlay,
    NodePool,
    node_overlay_faults,
    node_pool_faults,
    read_node_overlay,
    read_node_pool,
)
from gpuwarden.cluster.inventory.nodes import combine, fold, node_faults, read_node, stable_registers
from gpuwarden.cluster.inventory.pool import PoolSpec
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.kinds import group_of
from gpuwarden.kube.objects import controller_of, is_pod
from gpuwarden.kube.quota import LimitRange, Quota, limit_range_faults, quota_faults, read_limit_range, read_quota
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.taints import read_tolerations
from gpuwarden.limits import LONGEST_NAME
from gpuwarden.workload.launch.launchers import LINK_SERVICES
from gpuwarden.workload.launch.serving_runtimes import ServingRuntime

_REQUEST_FIELDS = ("name", "deviceClassName", "allocationMode", "count", "adminAccess")


class Namespace(Struct, frozen=True, omit_defaults=True):
    labels: dict[str, str]
    volcano_queue: str = ""  # where Volcano may put what would go to its default queue


class RuntimeClass(Struct, frozen=True):
    """What the API server adds to each pod of the class."""

    overhead: dict[str, str]
    tolerations: tuple[JsonMap, ...]


def _read_runtime_class(obj: JsonMap) -> RuntimeClass:
    overhead = {name: label_text(raw) for name, raw in as_map(dig(obj, ("overhead", "podFixed"))).items()}
    return RuntimeClass(overhead, read_tolerations(dig(obj, ("scheduling", "tolerations"))))


def _read_namespace(obj: JsonMap) -> Namespace:
    labels = {key: label_text(value) for key, value in as_map(dig(obj, ("metadata", "labels"))).items()}
    return Namespace(labels, label_text(dig(obj, ("metadata", "annotations", queues.VOLCANO_QUEUE_ANNOTATION))))


def _queue_annotation(annotations: Json) -> Json:
    name = label_text(as_map(annotations).get(queues.VOLCANO_QUEUE_ANNOTATION))
    return {queues.VOLCANO_QUEUE_ANNOTATION: name[:LONGEST_NAME]} if name else None


def _has_links(service: JsonMap) -> bool:
    """Whether a Service gives pods variables, which takes a cluster IP. One without ports is headless, or a patch."""
    spec = as_map(service.get("spec"))
    headless = "None" in (spec.get("clusterIP"), *as_list(spec.get("clusterIPs")))
    return bool(as_list(spec.get("ports"))) and not headless and spec.get("type") != "ExternalName"


def _bare_requests(requests: Json) -> Json:
    """A claim's requests with only their names, classes and amounts. Selectors can take 10 KiB each."""
    return [_bare_request(each, ("exactly", "firstAvailable")) for each in as_list(requests)]


def _bare_request(request: Json, nested: tuple[str, ...] = ()) -> JsonMap:
    fields = as_map(request)
    kept = {key: fields[key] for key in _REQUEST_FIELDS if key in fields}
    for key in nested:
        if key in fields:
            value = fields[key]
            kept[key] = [_bare_request(each) for each in value] if type(value) is list else _bare_request(value)
    return kept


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
    fields=("metadata.labels", "metadata.annotations"),
    parts={"metadata.annotations": _queue_annotation},
    read=_read_namespace,
    shape=Namespace,
)
RESOURCE_CLAIMS: FactKind[Json] = FactKind(
    group=devices.DRA_GROUP,
    versions=devices.DRA_VERSIONS,
    kind="ResourceClaim",
    plural="resourceclaims",
    namespaced=True,
    fields=("metadata.ownerReferences", "spec.devices.requests"),
    parts={"spec.devices.requests": _bare_requests},
    read=lambda obj: obj.get("spec"),
    # A pod's own claim stands for a template or a limit, which is counted in its place.
    is_fleeting=lambda obj: is_pod(controller_of(obj)),
    shape=object,
)
RESOURCE_CLAIM_TEMPLATES: FactKind[Json] = FactKind(
    group=devices.DRA_GROUP,
    versions=devices.DRA_VERSIONS,
    kind="ResourceClaimTemplate",
    plural="resourceclaimtemplates",
    namespaced=True,
    fields=("spec.spec.devices.requests",),
    parts={"spec.spec.devices.requests": _bare_requests},
    read=lambda obj: dig(obj, ("spec", "spec")),
    shape=object,
)
_RUNTIME_PARTS: dict[str, Callable[[Json], Json]] = {
    "metadata.annotations": serving_runtimes.kept_annotations,
    "spec.containers": serving_runtimes.kept_containers,
    "spec.volumes": serving_runtimes.kept_volumes,
    "spec.supportedModelFormats": serving_runtimes.kept_formats,
    "spec.protocolVersions": serving_runtimes.kept_protocols,
    "spec.workerSpec": lambda workers: None if workers is None else {},
}
# KServe lays an InferenceService's model over one of these.
SERVING_RUNTIMES = FactKind(
    group="serving.kserve.io",
    versions=("v1alpha1",),
    kind="ServingRuntime",
    plural="servingruntimes",
    namespaced=True,
    fields=(*_RUNTIME_PARTS, "spec.hostIPC", "spec.disabled", "spec.multiModel"),
    parts=_RUNTIME_PARTS,
    read=serving_runtimes.read_serving_runtime,
    shape=ServingRuntime,
)
CLUSTER_SERVING_RUNTIMES = replace(
    SERVING_RUNTIMES, kind="ClusterServingRuntime", plural="clusterservingruntimes", namespaced=False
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
        "spec.replicas",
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
AUTOSCALER_KINDS: tuple[FactKind[Any], ...] = (NODE_POOLS, NODE_OVERLAYS, COMPUTE_CLASSES)
RESOURCE_QUOTAS = FactKind(
    group="",
    versions=("v1",),
    kind="ResourceQuota",
    plural="resourcequotas",
    namespaced=True,
    fields=("spec",),  # its status changes with every pod
    read=read_quota,
    shape=Quota,
    faults=quota_faults,
)
LIMIT_RANGES = FactKind(
    group="",
    versions=("v1",),
    kind="LimitRange",
    plural="limitranges",
    namespaced=True,
    fields=("spec",),
    read=read_limit_range,
    shape=LimitRange,
    faults=limit_range_faults,
)
RUNTIME_CLASSES = FactKind(
    group="node.k8s.io",
    versions=("v1",),
    kind="RuntimeClass",
    plural="runtimeclasses",
    namespaced=False,
    fields=("handler", "overhead.podFixed", "scheduling.tolerations"),  # the sandbox needs the handler to make one
    read=_read_runtime_class,
    shape=RuntimeClass,
)
# The fact is whether pods that name no class get this one.
PRIORITY_CLASSES = FactKind(
    group="scheduling.k8s.io",
    versions=("v1",),
    kind="PriorityClass",
    plural="priorityclasses",
    namespaced=False,
    fields=("globalDefault",),
    read=lambda obj: obj.get("globalDefault") is True,
    shape=bool,
)
# Services are not watched: a cluster has thousands, and one warning is not worth holding them all in the webhook.
SERVICES = FactKind(
    group="",
    versions=("v1",),
    kind="Service",
    plural="services",
    namespaced=True,
    learnt_from=LearntFrom.MANIFESTS,
    names_that_matter=LINK_SERVICES,
    fields=("spec.type", "spec.clusterIP", "spec.clusterIPs", "spec.ports"),
    read=_has_links,
    shape=bool,
)

FACT_KINDS: tuple[FactKind[Any], ...] = (
    NODES,
    NAMESPACES,
    RESOURCE_CLAIMS,
    RESOURCE_CLAIM_TEMPLATES,
    SERVING_RUNTIMES,
    CLUSTER_SERVING_RUNTIMES,
    *AUTOSCALER_KINDS,
    RUNTIME_CLASSES,
    PRIORITY_CLASSES,
    *devices.KINDS,
    *queues.KINDS,
    *pod_groups.KINDS,
    RESOURCE_QUOTAS,
    LIMIT_RANGES,
    volume_claims.VOLUME_CLAIMS,
    SERVICES,
)
WATCHED_KINDS = tuple(each for each in FACT_KINDS if LearntFrom.CLUSTER in each.learnt_from)
CLAIMS = (RESOURCE_CLAIMS, RESOURCE_CLAIM_TEMPLATES)
# What a pod may name, and a workload's count of GPUs rests on.
CLAIMS_AND_GROUPS: tuple[FactKind[Any], ...] = (*CLAIMS, *pod_groups.KINDS)
# The kinds that become pools, and so make up the inventory.
POOL_SOURCES: tuple[FactKind[Any], ...] = (NODES, *AUTOSCALER_KINDS, *devices.KINDS)
# Every release's role may list these, and most verdicts rest on them. Any other kind that is forbidden is just unknown.
REQUIRED_KINDS = (NODES, NAMESPACES)

_BY_NAME = {(each.group, each.kind): each for each in FACT_KINDS}


def fact_kind_of(obj: JsonMap) -> FactKind[Any] | None:
    return _BY_NAME.get((group_of(obj), as_text(obj.get("kind"))))


def chart_rules() -> JsonMap:
    """What the chart's accounts must be allowed to read, as in its files/facts.json."""
    return {"watch": _by_group(WATCHED_KINDS), "audit": _by_group(FACT_KINDS)}


def _by_group(kinds: Iterable[FactKind[Any]]) -> list[JsonMap]:
    plurals: dict[str, list[str]] = {}
    for kind in kinds:
        plurals.setdefault(kind.group, []).append(kind.plural)
    return [{"group": group, "resources": resources} for group, resources in plurals.items()]

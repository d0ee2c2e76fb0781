"""Folds Node objects into pools, without changing any verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from sys import intern
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.models import GFD_LABEL, LABELS
from gpuwarden.cluster.inventory.card_register import card_memory
from gpuwarden.cluster.inventory.pool import GKE_PARTITION, MEMORY_LABELS, NodeSpec, PoolSpec, Sharing
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.identity import name_of
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.taints import Taint
from gpuwarden.wording import quote

# Taints of a node that is cordoned, starting or unwell. They will pass, so the node still counts.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "ToBeDeletedByClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
)
_POOL_LABELS = (
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
    "cluster.vke.volcengine.com/machinepool-name",
    "node.kubernetes.io/instance-type",
)
_GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
_GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
_GFD_SHARING, _GFD_REPLICAS = "nvidia.com/gpu.sharing-strategy", "nvidia.com/gpu.replicas"
PCI_LABELS = tuple(
    f"feature.node.kubernetes.io/pci-{device_class}10de.present" for device_class in ("", "0300_", "0302_")
)
_DEFINING_LABELS = (
    *(*_POOL_LABELS, *LABELS, *MEMORY_LABELS, *PCI_LABELS),
    *(GKE_PARTITION, _GKE_SHARING, _GKE_CLIENTS, _GFD_SHARING, _GFD_REPLICAS),
)
# Distributions that give a providerID to machines that no cloud made.
_NO_CLOUD_PROVIDERS = ("", "k3s", "rke2", "kind", "metal3")


class Node(Struct, frozen=True):
    """The little of a Node that matters here."""

    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    allocatable: dict[str, str]
    card_memory: tuple[int, ...] = ()
    in_cloud: bool = False


def read_node(obj: JsonMap) -> Node:
    taints = (
        Taint(key=as_text(taint.get("key")), value=label_text(taint.get("value")), effect=taint["effect"])
        for taint in map(as_map, as_list(dig(obj, ("spec", "taints"))))
        if taint.get("effect") in ("NoSchedule", "NoExecute")
        and not as_text(taint.get("key")).startswith(_PASSING_TAINTS)
    )
    labels = as_map(dig(obj, ("metadata", "labels")))
    # Not status.capacity, which keeps listing a resource after its device plugin has renamed it.
    allocatable = {
        intern(name): intern(label_text(raw))
        for name, raw in as_map(dig(obj, ("status", "allocatable"))).items()
        if (quantity_or_none(raw) or 0) > 0
    }
    return Node(
        name_of(obj),
        {intern(key): intern(label_text(value)) for key, value in labels.items()},
        tuple(sorted(taints, key=str)),
        allocatable,
        card_memory(dig(obj, ("metadata", "annotations")), allocatable),
        as_text(dig(obj, ("spec", "providerID"))).partition("://")[0] not in _NO_CLOUD_PROVIDERS,
    )


def node_faults(obj: JsonMap) -> Iterator[tuple[KeyPath, str]]:
    for name, raw in as_map(dig(obj, ("status", "allocatable"))).items():
        if quantity_or_none(raw) is None:
            yield ("status", "allocatable", name), f"{name}: {quote(raw)} is not a quantity"


def combine(older: Sequence[PoolSpec], newer: Sequence[PoolSpec]) -> list[PoolSpec]:
    return [*without_nodes_of(newer, older), *newer]


def without_nodes_of(others: Iterable[PoolSpec], pools: Iterable[PoolSpec]) -> Iterator[PoolSpec]:
    """The folded `pools`, less the nodes that `others` name too. A pool that loses all its nodes is dropped."""
    taken = {node.name for pool in others for node in pool.nodes}
    for pool in pools:
        if kept := tuple(node for node in pool.nodes if node.name not in taken):
            yield replace(pool, nodes=kept)


def fold(nodes: Iterable[Node]) -> list[PoolSpec]:
    """Nodes with the same devices, taints and GPU labels make a pool; other differences stay by node."""
    groups: dict[Any, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: node.name):
        devices = frozenset(item for item in node.allocatable.items() if "/" in item[0])
        alike = (devices, node.card_memory, node.taints, _sharing(node), *map(node.labels.get, _DEFINING_LABELS))
        groups.setdefault(alike, []).append(node)
    taken: Counter[str] = Counter()
    return [_pool(members, taken) for members in groups.values()]


def _pool(members: list[Node], taken: Counter[str]) -> PoolSpec:
    first = members[0]
    labels = _common([node.labels for node in members])
    name = next(filter(None, map(labels.get, (*_POOL_LABELS, *LABELS))), first.name) or "nodes"
    taken[name] += 1
    # The pool takes its first node's amounts. Each node lists those in which it differs, with 0 for one that it lacks.
    amounts = dict.fromkeys((key for node in members for key in node.allocatable), "0") | first.allocatable
    return PoolSpec(
        name=name if taken[name] == 1 else f"{name}-{taken[name]}",
        labels=labels,
        taints=first.taints,
        allocatable=dict(sorted(amounts.items())),
        sharing=_sharing(first),
        card_memory=first.card_memory,
        in_cloud=any(node.in_cloud for node in members),
        nodes=tuple(
            NodeSpec(
                name=node.name,
                labels={key: value for key, value in node.labels.items() if key not in labels},
                allocatable={
                    key: own for key, usual in amounts.items() if (own := node.allocatable.get(key, "0")) != usual
                },
            )
            for node in members
        ),
    )


def _common(maps: list[dict[str, str]]) -> dict[str, str]:
    shared = set(maps[0].items())
    for each in maps:
        shared &= each.items()
    return dict(sorted(shared))


def _sharing(node: Node) -> Sharing | None:
    labels = node.labels
    if strategy := labels.get(_GKE_SHARING):
        clients = max(_number(labels.get(_GKE_CLIENTS)), 2)
        several_cards = _number(node.allocatable.get("nvidia.com/gpu")) > clients
        if strategy == "mps":
            return Sharing(strategy="mps", replicas=clients, fail_requests_greater_than_one=several_cards)
        return Sharing(strategy="time-slicing", replicas=clients, fail_requests_greater_than_one=True)
    replicas = {
        key.removesuffix(".replicas"): count
        for key, value in labels.items()
        if key.endswith(".replicas") and key.startswith("nvidia.com/") and (count := _number(value)) > 1
    }
    renamed = [name for name in node.allocatable if name.endswith(".shared")]
    strategy = labels.get(_GFD_SHARING, "none")
    if not (replicas or renamed or strategy != "none" or labels.get(GFD_LABEL, "").endswith("-SHARED")):
        return None
    unrenamed = () if renamed else tuple(sorted(name for name in replicas if name in node.allocatable))
    return Sharing(
        strategy="mps" if strategy == "mps" else "time-slicing",
        replicas=max(replicas.values(), default=2),
        resources=unrenamed if any("/mig-" in name for name in node.allocatable) else (),
    )


def _number(text: str | None) -> int:
    return int(quantity_or_none(text) or 0)


def pools_from_node_list(source: Source) -> list[PoolSpec]:
    """From the output of `kubectl get nodes -o yaml` or `-o json`."""
    nodes = []
    documents = read_all(source)
    if not documents:
        raise InputError(Problem(source.name, 1, "is empty; save the output of `kubectl get nodes -o yaml` in it"))
    for document in documents:
        listed = type(dig(document.value, ("items",))) is list
        items: list[Json] = document.value["items"] if listed else [document.value]
        for at, item in enumerate(items):
            path = ("items", at) if listed else ()
            if as_map(item).get("kind", "Node" if listed and type(item) is dict else None) != "Node":
                raise InputError(
                    document.problem(path, "is not a Node; give the output of `kubectl get nodes -o yaml`")
                )
            for where, fault in node_faults(item):
                raise InputError(document.problem((*path, *where), fault))
            nodes.append(read_node(item))
    return fold(nodes)

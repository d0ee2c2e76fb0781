"""Reads Node objects, and folds them into pools without changing any verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from sys import intern
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.models import GFD_LABEL, LABELS
from gpuwarden.cluster.inventory.pool import (
    AKS_POOL,
    EKS_GROUP,
    GFD_REPLICAS,
    GFD_SHARING,
    GKE_CLIENTS,
    GKE_PARTITION,
    GKE_POOL,
    GKE_SHARING,
    INSTANCE_TYPE,
    KARPENTER_POOL,
    MEMORY_LABELS,
    NodeSpec,
    PoolSpec,
    Sharing,
    gke_sharing,
)
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, JsonMap, as_map, as_text, dig
from gpuwarden.kube.objects import Faults, name_of
from gpuwarden.kube.quantity import quantity_or_none, resource_list_faults
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.taints import BARRING_EFFECTS, Taint, read_taints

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
    "readiness.k8s.io/",  # the Node Readiness Controller's
    "ebs.csi.aws.com/agent-not-ready",
    "efs.csi.aws.com/agent-not-ready",
)
_POOL_LABELS = (
    GKE_POOL,
    EKS_GROUP,
    KARPENTER_POOL,
    AKS_POOL,
    "cluster.vke.volcengine.com/machinepool-name",
    INSTANCE_TYPE,
)
PCI_LABELS = tuple(
    f"feature.node.kubernetes.io/pci-{device_class}10de.present" for device_class in ("", "0300_", "0302_")
)
_DEFINING_LABELS = (
    *(*_POOL_LABELS, *LABELS, *MEMORY_LABELS, *PCI_LABELS),
    *(GKE_PARTITION, GKE_SHARING, GKE_CLIENTS, GFD_SHARING, GFD_REPLICAS),
)
# Distributions that give a providerID to machines that no cloud made.
_NO_CLOUD_PROVIDERS = ("", "k3s", "rke2", "kind", "metal3")
VOLCANO_CARDS = "volcano.sh/vgpu-number"
# Stands for the memory of the cards in a register that we cannot read.
UNKNOWN_MEMORY = 0
# The annotations in which the device plugins of Volcano and HAMi list a node's physical cards.
_VOLCANO_REGISTER = "volcano.sh/node-vgpu-register"
_HAMI_REGISTERS = ("hami.io/node-nvidia-register", "4pd.io/node-nvidia-register")  # the newer name first


class Node(Struct, frozen=True):
    """The little of a Node that matters here."""

    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    allocatable: dict[str, str]
    card_memory: tuple[int, ...] = ()
    in_cloud: bool = False


def read_node(obj: JsonMap) -> Node:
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
        lasting_taints(read_taints(dig(obj, ("spec", "taints")))),
        allocatable,
        _card_memory(dig(obj, ("metadata", "annotations")), allocatable),
        as_text(dig(obj, ("spec", "providerID"))).partition("://")[0] not in _NO_CLOUD_PROVIDERS,
    )


def is_lasting(taint: Taint) -> bool:
    """Whether the taint keeps pods away, and will not pass by itself."""
    return taint.effect in BARRING_EFFECTS and not taint.key.startswith(_PASSING_TAINTS)


def lasting_taints(taints: Iterable[Taint]) -> tuple[Taint, ...]:
    return tuple(sorted(filter(is_lasting, taints), key=str))


def node_faults(obj: JsonMap) -> Faults:
    return resource_list_faults(obj, ("status", "allocatable"))


def combine(older: Sequence[PoolSpec], newer: Sequence[PoolSpec]) -> list[PoolSpec]:
    """The pools of two sources. A node in both counts as the newer has it, and a pool left empty is dropped."""
    taken = {node.name for pool in newer for node in pool.nodes}
    left = ((pool, tuple(node for node in pool.nodes if node.name not in taken)) for pool in older)
    return [*(replace(pool, nodes=nodes) for pool, nodes in left if nodes), *newer]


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
    """How the node shares its GPUs, by the labels of GKE or of GPU Feature Discovery."""
    labels = node.labels
    if strategy := labels.get(GKE_SHARING):
        clients = max(_number(labels.get(GKE_CLIENTS)), 2)
        several_cards = _number(node.allocatable.get(NVIDIA_GPU)) > clients
        return gke_sharing(strategy, clients, several_cards=several_cards)
    replicas = {
        key.removesuffix(".replicas"): count
        for key, value in labels.items()
        if key.endswith(".replicas") and key.startswith("nvidia.com/") and (count := _number(value)) > 1
    }
    renamed = [name for name in node.allocatable if name.endswith(".shared")]
    strategy = labels.get(GFD_SHARING, "none")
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
    """Folds the output of `kubectl get nodes -o yaml` or `-o json` into pools. Raises InputError."""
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


class _RegisteredCard(Struct):
    count: int = 0
    devmem: int = UNKNOWN_MEMORY


def _registered_cards(register: str) -> list[_RegisteredCard]:
    """Reads a register, which is a JSON list, or `id,count,memory,...:` for each card."""
    try:
        if register.lstrip().startswith("["):
            return msgspec.json.decode(register, type=list[_RegisteredCard])
        records = (record.split(",") for record in register.split(":") if record.strip())
        return [_RegisteredCard(int(count), int(memory)) for _, count, memory, *_ in records]
    except (ValueError, msgspec.DecodeError, RecursionError):
        return [_RegisteredCard()]


def _card_memory(annotations: Json, allocatable: JsonMap) -> tuple[int, ...]:
    """The MiB of each registered card, largest first."""
    # A plugin that was removed leaves its annotation behind, so the resources say which is in use.
    keys = (_VOLCANO_REGISTER,) if VOLCANO_CARDS in allocatable else _HAMI_REGISTERS
    register = next(filter(None, (as_text(as_map(annotations).get(key)) for key in keys)), "")
    sizes = (card.devmem if 0 < card.devmem < 1 << 31 else UNKNOWN_MEMORY for card in _registered_cards(register))
    return tuple(sorted(sizes, reverse=True))


def stable_registers(annotations: Json) -> dict[str, str] | None:
    """The registers among the annotations, without what comes and goes in them, such as a card's health."""
    registers = {
        key: "".join(f"{at},{card.count},{card.devmem}:" for at, card in enumerate(_registered_cards(register)))
        for key in (*_HAMI_REGISTERS, _VOLCANO_REGISTER)
        if (register := as_text(as_map(annotations).get(key)))
    }
    return registers or None

"""A cluster's nodes, as pools of like ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from operator import or_
from typing import Annotated, Any, Literal

from msgspec import Meta

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.instance_types import InstanceType
from gpuwarden.catalogue.mig import profile_in, slice_memory
from gpuwarden.catalogue.models import GFD_LABEL, LABELS, Catalogue, Model
from gpuwarden.documents.typed import Spec, about
from gpuwarden.kube.quantity import Amount, QuantityError, parse_quantity
from gpuwarden.kube.selectors import NODE_NAME, Requirement, as_integer
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.wording import quote
from gpuwarden.work import spend

GFD_MEMORY = "nvidia.com/gpu.memory"
KARPENTER_MEMORY = "karpenter.k8s.aws/instance-gpu-memory"
AUTO_MODE_MEMORY = "eks.amazonaws.com/instance-gpu-memory"
MEMORY_LABELS = (KARPENTER_MEMORY, AUTO_MODE_MEMORY, GFD_MEMORY)
GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
GKE_SHARING = "cloud.google.com/gke-gpu-sharing-strategy"
GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"
GFD_SHARING, GFD_REPLICAS = "nvidia.com/gpu.sharing-strategy", "nvidia.com/gpu.replicas"
# The labels in which each platform names a node's group.
GKE_POOL, GKE_CLASS = "cloud.google.com/gke-nodepool", "cloud.google.com/compute-class"
EKS_GROUP, EKSCTL_GROUP = "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name"
AKS_POOL, KARPENTER_POOL = "kubernetes.azure.com/agentpool", "karpenter.sh/nodepool"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
HOSTNAME = "kubernetes.io/hostname"
ONE_NODE_KEYS = (NODE_NAME, HOSTNAME)
# Cards report up to 8% less memory than their nominal size: an A10G's 24 GB is 22731 MiB.
REPORTED_SHARE = 0.92
# A node that reports within this of the catalogue's size has the whole card.
_SAME_SIZE = 0.15

_SET_BY_PLATFORM = regex(
    r"[^/]*(kubernetes\.io|k8s\.io|nvidia\.com|google\.com|gke\.io|amazonaws\.com|k8s\.aws|karpenter\.sh|azure\.com)/"
)

_Choose = Callable[[list[int]], int]
_Labels = Annotated[dict[str, str], about("node labels")]
_Allocatable = Annotated[dict[str, str | int | float], about("what one node offers")]


def _amounts(allocatable: dict[str, Any]) -> dict[str, Amount]:
    amounts = {}
    for name, raw in allocatable.items():
        try:
            amounts[name] = parse_quantity(raw)
        except QuantityError as error:
            raise ValueError(f"allocatable {name}: {quote(raw)} {error}") from None
        if amounts[name] < 0:
            raise ValueError(f"allocatable {name}: {quote(raw)} is negative")
    return amounts


class Sharing(Spec, kw_only=True, frozen=True):
    strategy: Literal["time-slicing", "mps"]
    replicas: Annotated[int, about("shares of one device", ge=1)] = 2
    fail_requests_greater_than_one: Annotated[bool | None, about("default: true for mps alone")] = None
    resources: Annotated[tuple[str, ...], about("the resources that are shares; default: all")] = ()

    @property
    def refuses_several(self) -> bool:
        given = self.fail_requests_greater_than_one
        return self.strategy == "mps" if given is None else given


def gke_sharing(strategy: str, clients: int, *, several_cards: bool) -> Sharing:
    """Sharing by GKE's name for it. GKE grants a container several shares only under MPS, on a node with one card."""
    mps = strategy == "mps"
    return Sharing(
        strategy="mps" if mps else "time-slicing",
        replicas=clients,
        fail_requests_greater_than_one=several_cards or not mps,
    )


class NodeSpec(Spec, kw_only=True, frozen=True):
    """One node of a pool, with what sets it apart from the others."""

    name: str
    labels: _Labels = {}
    allocatable: _Allocatable = {}

    def __post_init__(self) -> None:
        _amounts(self.allocatable)


class PoolSpec(Spec, kw_only=True, frozen=True):
    """A kind of node, whether or not any is running now."""

    name: Annotated[str, about("used in messages", min_length=1)]
    labels: _Labels = {}
    taints: tuple[Taint, ...] = ()
    allocatable: _Allocatable = {}
    sharing: Sharing | None = None
    gpu_model: Annotated[str, about("the model, where no label names it")] = ""
    mig_profile: Annotated[str, about("the profile of each nvidia.com/gpu, where no label names it")] = ""
    partial: Annotated[bool, about("the nodes may have any other label")] = False
    nodes: Annotated[tuple[NodeSpec, ...], about("the pool's nodes, when all are known")] = ()
    max_nodes: Annotated[Annotated[int, Meta(ge=0)] | None, about("the most nodes that it can grow to")] = None
    limits: Annotated[dict[str, str | int | float], about("the most of each resource in all its nodes together")] = {}
    node_group: Annotated[str, about("pools with the same one share maxNodes and limits")] = ""
    in_cloud: Annotated[bool, about("a cloud made its nodes, so the cluster may get more")] = False
    card_memory: Annotated[tuple[int, ...], about("MiB of each physical card, where HAMi or Volcano shares them")] = ()

    def __post_init__(self) -> None:
        _amounts(self.allocatable)
        _amounts(self.limits)


class Pool:
    """A PoolSpec, indexed by label and by amount. A set of its nodes is a bit mask, so their number costs little."""

    def __init__(self, spec: PoolSpec, catalogue: Catalogue, *, declared: bool) -> None:
        self.spec = spec
        self.name = spec.name
        self.title = f"pool {quote(spec.name)}"  # for messages
        self.labels = spec.labels
        self.declared = declared
        self.allocatable = _amounts(spec.allocatable)
        self.everyone = (1 << max(len(spec.nodes), 1)) - 1  # the mask of all its nodes; one bit if none is listed
        self._catalogue = catalogue
        self._by_label: dict[str, dict[str | None, int]] = {}
        self._by_number: dict[str, tuple[list[int], list[int]]] = {}
        self._most: dict[str, Amount] = {}
        self._by_amount: dict[str, dict[Amount, int]] = {}
        self._own_labels = {key for node in spec.nodes for key in node.labels}
        self._own_amounts = {name for node in spec.nodes for name in node.allocatable}
        if spec.nodes:
            self._own_labels.add(NODE_NAME)

    @property
    def label_keys(self) -> set[str]:
        return self._own_labels | self.labels.keys()

    def meeting(self, need: Requirement) -> int:
        """The nodes that meet, or for all we know may meet, a requirement."""
        spend(3 + need.steps)
        if need.key not in self._own_labels:
            value = self.labels.get(need.key)
            return self.everyone if need.accepts(value) or (value is None and self._may_have(need.key)) else 0
        index = self._label_index(need.key)
        if need.operator in ("In", "NotIn"):
            spend(4 + len(need.values))
            listed = sum(index.get(value, 0) for value in set(need.values))
            return listed if need.operator == "In" else self.everyone & ~listed
        if need.operator in ("Exists", "DoesNotExist"):
            without = index.get(None, 0)
            return self.everyone & ~without if need.operator == "Exists" else without
        if (bound := need.bound) is None:
            return 0
        numbers, below = self._number_index(need.key)
        if need.operator == "Lt":
            return below[bisect_left(numbers, bound)]
        return below[-1] & ~below[bisect_right(numbers, bound)]

    def _number_index(self, key: str) -> tuple[list[int], list[int]]:
        """A label's numeric values in order, and for each position the nodes with the values before it."""
        if key not in self._by_number:
            index = self._label_index(key).items()
            ranked = sorted((number, nodes) for value, nodes in index if (number := as_integer(value)) is not None)
            below = accumulate((nodes for _, nodes in ranked), or_, initial=0)
            self._by_number[key] = [number for number, _ in ranked], list(below)
        return self._by_number[key]

    def values_of(self, key: str) -> Iterable[str]:
        if key in self._own_labels:
            return (value for value in self._label_index(key) if value is not None)
        return (self.labels[key],) if key in self.labels else ()

    def _may_have(self, key: str) -> bool:
        """Whether its nodes may have this label, though the pool does not list it."""
        if self.spec.partial:
            return True
        if self.spec.nodes:
            return False
        # Nobody writes the zone, the host name and the like into an inventory.
        return key == NODE_NAME or (key not in LABELS and _SET_BY_PLATFORM.match(key) is not None)

    def _label_index(self, key: str) -> dict[str | None, int]:
        if key not in self._by_label:
            index: dict[str | None, int] = {}
            for at, node in enumerate(self.spec.nodes):
                value = node.name if key == NODE_NAME else node.labels.get(key, self.labels.get(key))
                index[value] = index.get(value, 0) | 1 << at
            self._by_label[key] = index
        return self._by_label[key]

    def holding(self, name: str, amount: Amount, *, accelerator: bool) -> int:
        """The nodes that have this much of a resource. With no nodes listed, only accelerators need be declared."""
        spend(2)
        if name in self._own_amounts:
            spend(len(self.nodes_by_amount(name)))
            return sum(nodes for has, nodes in self.nodes_by_amount(name).items() if has >= amount)
        if name not in self.allocatable and not accelerator and not self.spec.nodes:
            return self.everyone
        return self.everyone if self.allocatable.get(name, 0) >= amount else 0

    def most(self, name: str) -> Amount:
        """The largest amount of a resource that any of its nodes has."""
        if name not in self._own_amounts:
            return self.allocatable.get(name, 0)
        if name not in self._most:
            self._most[name] = max(self.nodes_by_amount(name))
        return self._most[name]

    def nodes_by_amount(self, name: str) -> dict[Amount, int]:
        """Each amount of a resource that its listed nodes have, with those nodes."""
        if name not in self._by_amount:
            index: dict[Amount, int] = {}
            for at, node in enumerate(self.spec.nodes):
                has = parse_quantity(node.allocatable.get(name, self.spec.allocatable.get(name)))
                index[has] = index.get(has, 0) | 1 << at
            self._by_amount[name] = index
        return self._by_amount[name]

    @lazy
    def mig_profile(self) -> str:
        """The profile, where the pool's nvidia.com/gpu are MIG slices."""
        texts = (self.spec.mig_profile, self.labels.get(GKE_PARTITION, ""), self.labels.get(GFD_LABEL, ""))
        return next(filter(None, map(profile_in, texts)), "")

    @lazy
    def _reported_memory(self) -> int | None:
        of_cards = (KARPENTER_MEMORY, AUTO_MODE_MEMORY)
        keys = of_cards if self.mig_profile else (GFD_MEMORY, *of_cards)
        values = (self.labels.get(key, "") for key in keys)
        return next((int(value) for value in values if value.isdecimal() and len(value) < 10), None)

    @lazy
    def _instance_type(self) -> InstanceType | None:
        name = self.labels.get(INSTANCE_TYPE)
        return next(iter(self._catalogue.instance_types.named(name)), None) if name else None

    def models(self, label: str | None = None) -> frozenset[Model]:
        """The models that its GPUs can be, by all that its labels say."""
        identify = self._catalogue.identify
        keys = (*self._catalogue.labels, *filter(None, [label]))
        labels = {key: self.labels[key] for key in keys if key in self.labels}
        of_type: frozenset[Model] = frozenset()
        if (instance := self._instance_type) and (of_type := identify(self._catalogue.model_of(instance))):
            # The cloud's name for the type's card says less than the type: AWS labels its GB200 as a b200.
            labels = {key: value for key, value in labels.items() if value != instance.gpu_name}
        named = [identify(self.spec.gpu_model), *(identify(value, key) for key, value in labels.items()), of_type]
        named = sorted(filter(None, named), key=len)
        models = (frozenset.intersection(*named) or named[0]) if named else frozenset()
        if len(models) > 1 and (reported := self._reported_memory):
            return frozenset([min(models, key=lambda model: abs(model.memory * 1024 - reported))])
        return models

    @lazy
    def model_name(self) -> str:
        models = sorted(self.models(), key=lambda model: model.memory)
        if not models:
            return self.spec.gpu_model or "unknown"
        return models[0].id if len(models) == 1 else models[0].name

    def shares(self, resource: str) -> Sharing | None:
        """How the resource is shared here, if its units are shares."""
        sharing = self.spec.sharing
        if sharing is None or not self.most(resource):
            return None
        if sharing.resources:
            return sharing if resource in sharing.resources else None
        renamed = any(name.endswith(".shared") and amount for name, amount in self.allocatable.items())
        return sharing if resource.endswith(".shared") or not renamed else None

    def _card_memory(self, label: str | None, of_models: _Choose) -> int | None:
        """MiB of one card, as sold. The node's own figure beats the catalogue's, as it may be part of a card."""
        sold = of_models([model.memory * 1024 for model in self.models(label)] or [0]) or None
        reported = self._reported_memory
        if not reported or (sold and abs(reported - sold) <= sold * _SAME_SIZE):
            return sold
        return int(reported / REPORTED_SHARE)

    def device_memory(
        self, resource: str = NVIDIA_GPU, label: str | None = None, of_models: _Choose = min
    ) -> int | None:
        """MiB, as sold, that one unit of the resource can use. `of_models` chooses where it may be one of several."""
        memory = slice_memory(resource) or slice_memory(self.mig_profile) or self._card_memory(label, of_models)
        sharing = self.shares(resource)
        return memory // sharing.replicas if memory and sharing and sharing.strategy == "mps" else memory

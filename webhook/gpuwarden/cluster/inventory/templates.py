"""Pools of nodes that do not exist yet: what a NodePool or a ComputeClass lets its autoscaler start."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from gpuwarden.catalogue.instance_types import InstanceType
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE, ONE_NODE_KEYS, Pool, PoolSpec
from gpuwarden.kube.quantity import Amount, parse_quantity
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.wording import quote
from gpuwarden.work import spend

ARCH = "kubernetes.io/arch"
ANY_NUMBER = 1024  # of devices in a node of which nothing is known
# Older keys, which an autoscaler reads as the present ones.
_ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_UNLISTED_VALUE = "a value that no requirement lists"
# A node keeps back at least this much for itself. The true amount depends on its image and its kubelet.
_RESERVED_MILLICORES, _USABLE_MEMORY = 50, 0.99


def present_key(key: str) -> str:
    """Today's name for a label that may be written in its beta form."""
    return _ALIASES.get(key, key)


def listed_values(needs: Sequence[Requirement]) -> list[str] | None:
    """The values that meet all these requirements on one label. None unless one of them has the operator In."""
    listed = next((need.values for need in needs if need.operator == "In"), None)
    if listed is None:
        return None
    values = list(dict.fromkeys(listed))
    for need in needs:
        if need.operator in ("In", "NotIn"):  # by a set, since both lists may be long
            among = set(need.values)
            values = [value for value in values if (value in among) == (need.operator == "In")]
        else:
            values = list(filter(need.accepts, values))
    return values


def can_all_hold(needs: Sequence[Requirement]) -> bool:
    """Whether some value of one label, or its absence, meets all these requirements."""
    spend(sum(2 + len(need.values) // 4 for need in needs))
    if (values := listed_values(needs)) is not None:
        return bool(values)
    spend(sum(need.steps for need in needs) * sum(need.operator in ("Gt", "Lt") for need in needs))
    bounds = (need.values[0] for need in needs if need.operator in ("Gt", "Lt") and need.values)
    beside = (str(int(bound) + step) for bound in bounds if bound.isdecimal() and len(bound) < 19 for step in (-1, 1))
    return any(all(need.accepts(value) for need in needs) for value in (None, _UNLISTED_VALUE, *beside))


def cpu_and_memory(instance: InstanceType) -> dict[str, str]:
    """The most that a node of this type can offer to pods."""
    amounts = {}
    if instance.vcpus:
        amounts["cpu"] = f"{instance.vcpus * 1000 - _RESERVED_MILLICORES}m"
    if instance.memory:
        amounts["memory"] = f"{int(instance.memory * _USABLE_MEMORY)}Mi"
    return amounts


class NodeShape(Struct, frozen=True):
    """One instance type, as a node."""

    name: str
    labels: Mapping[str, str | None]  # None for a label that it is known to lack
    allocatable: dict[str, str]
    # For a label whose value is not confirmed, all that it might be, in lower case. These are never written.
    unconfirmed: Mapping[str, frozenset[str]] = {}

    def may_meet(self, need: Requirement) -> bool:
        """Whether the requirement may hold, as far as the unconfirmed labels tell."""
        if need.key not in self.unconfirmed or need.operator != "In":
            return True
        return not self.unconfirmed[need.key].isdisjoint(map(str.lower, need.values))


class NodeTemplate(Struct, eq=False, kw_only=True, dict=True):
    """What holds for every node that one object can start."""

    kind: str
    name: str
    requirements: NodeSelectorTerm  # its fixed labels too
    # Whether the autoscaler can give a node this label, when no requirement mentions it.
    supplies: Callable[[str], bool]
    model_label: str = ""  # the label by which a pod can ask it for a card
    taints: tuple[Taint, ...] = ()
    limits: Mapping[str, str] = {}
    max_nodes: int | None = None

    @lazy
    def by_key(self) -> dict[str, list[Requirement]]:
        by_key: dict[str, list[Requirement]] = {}
        for need in self.requirements:
            by_key.setdefault(present_key(need.key), []).append(need)
        return by_key

    @lazy
    def values(self) -> dict[str, list[str]]:
        return {key: values for key, needs in self.by_key.items() if (values := listed_values(needs)) is not None}

    @lazy
    def labels(self) -> dict[str, str]:
        return {key: values[0] for key, values in self.values.items() if len(values) == 1}

    def knows(self, key: str) -> bool:
        """Whether the autoscaler has heard of this label."""
        key = present_key(key)
        return key in self.by_key or key in ONE_NODE_KEYS or self.supplies(key)

    def allows(self, need: Requirement) -> bool:
        """Whether it may start a node that meets the requirement."""
        key = present_key(need.key)
        if key in self.values:
            return any(map(need.accepts, self.values[key]))
        if key in self.by_key:
            return can_all_hold([*self.by_key[key], need])
        if key in ONE_NODE_KEYS:
            return need.operator in ("NotIn", "Exists")
        return self.supplies(key) or need.accepts(None)

    def allows_together(self, term: NodeSelectorTerm) -> bool:
        """Whether, where the term has several requirements on one label, some value that it may give meets them all."""
        spend(len(term) // 2)
        by_key: dict[str, list[Requirement]] = {}
        for need in term:
            by_key.setdefault(need.key, []).append(need)
        several = ((present_key(key), needs) for key, needs in by_key.items() if len(needs) > 1)
        return all(can_all_hold([*self.by_key.get(key, ()), *needs]) for key, needs in several)

    def steps_to_allow(self, need: Requirement) -> int:
        """The work of `allows`, as `work.spend` counts it."""
        key = present_key(need.key)
        if key in self.values:
            return len(self.values[key]) * need.steps
        return 16 + len(need.values) * len(self.by_key[key]) if key in self.by_key else 4

    def admits(self, labels: Mapping[str, str | None]) -> bool:
        """Whether it may start a node with these labels, whatever its others are."""
        return all(need.accepts(labels[key]) for key in labels.keys() & self.by_key.keys() for need in self.by_key[key])

    def pool_spec(self, labels: Mapping[str, str], allocatable: Mapping[str, str], **further: Any) -> PoolSpec:
        return PoolSpec(
            name=self.name,
            labels={**self.labels, **labels},
            taints=self.taints,
            allocatable=dict(allocatable),
            node_group=self.name,
            limits=dict(self.limits),
            max_nodes=self.max_nodes,
            **further,
        )


class TemplatePool(Pool):
    """The instance types of one template that have the same devices. Each bit of a mask is a type, and not a node."""

    def __init__(
        self, template: NodeTemplate, shapes: Sequence[NodeShape], catalogue: Catalogue, **further: Any
    ) -> None:
        first, *others = shapes
        labels = {
            key: value
            for key, value in first.labels.items()
            if value is not None and all(shape.labels.get(key) == value for shape in others)
        }
        largest = {
            name: max((shape.allocatable[name] for shape in shapes), key=parse_quantity)
            for name in first.allocatable
            if all(name in shape.allocatable for shape in others)
        }
        super().__init__(template.pool_spec(labels, largest, **further), catalogue, declared=False)
        self.template = template
        self.shapes = shapes
        self.title = f"{template.kind} {quote(template.name)}"
        self.everyone = (1 << len(shapes)) - 1
        self._shape_keys = {key for shape in shapes for key in (*shape.labels, *shape.unconfirmed)}
        self._sizes = {name: [parse_quantity(shape.allocatable[name]) for shape in shapes] for name in largest}
        self.sizes_key = str(self._sizes)  # equal for pools whose types offer the same amounts

    @property
    def label_keys(self) -> set[str]:
        return self.labels.keys() | self.template.values.keys()

    def meeting(self, need: Requirement) -> int:
        key = present_key(need.key)
        spend(4 + need.steps)
        if key in self.labels:
            return self.everyone if need.accepts(self.labels[key]) else 0
        if key not in self._shape_keys:
            spend(self.template.steps_to_allow(need))
            return self.everyone if self.template.allows(need) else 0
        spend(len(self.shapes) * (1 + need.steps))
        return sum(
            1 << at
            for at, shape in enumerate(self.shapes)
            if (need.accepts(shape.labels[key]) if key in shape.labels else self._may_have_label(shape, need))
        )

    def _may_have_label(self, shape: NodeShape, need: Requirement) -> bool:
        return shape.may_meet(need) and self.template.allows(need)

    def values_of(self, key: str) -> Iterable[str]:
        key = present_key(key)
        if key in self._shape_keys:
            return dict.fromkeys(value for shape in self.shapes if (value := shape.labels.get(key)) is not None)
        return self.template.values.get(key, ())

    def holding(self, name: str, amount: Amount, *, accelerator: bool) -> int:
        spend(2)
        if name not in self._sizes:
            return 0 if accelerator else self.everyone
        if amount > self.allocatable[name]:
            return 0
        spend(4 + 2 * len(self.shapes))
        return sum(1 << at for at, has in enumerate(self._sizes[name]) if has >= amount)


class UnknownPool(TemplatePool):
    """Stands for the nodes that a template may start and that we cannot describe. Its amounts are only upper bounds."""

    def __init__(
        self,
        template: NodeTemplate,
        most: dict[str, str],
        catalogue: Catalogue,
        is_possible: Callable[[NodeSelectorTerm], bool],
    ) -> None:
        """`is_possible` says whether such a node can still be started once a pod's requirements are added."""
        super().__init__(template, [NodeShape("", {}, most)], catalogue)
        self._is_possible = is_possible

    def may_start(self, term: NodeSelectorTerm) -> bool:
        """Whether one of these nodes may meet the term."""
        spend(6 + sum(2 + len(need.values) // 2 for need in term))
        return all(map(self.meeting, term)) and self.template.allows_together(term) and self._is_possible(term)


def folded(
    template: NodeTemplate, shapes: Iterable[tuple[str, NodeShape]], catalogue: Catalogue
) -> Iterator[TemplatePool]:
    """One pool for each model and set of devices. Each shape comes with its model."""
    groups: dict[object, tuple[str, list[NodeShape]]] = {}
    for model, shape in shapes:
        devices = frozenset(item for item in shape.allocatable.items() if "/" in item[0] and "/efa" not in item[0])
        cards = frozenset(item for item in shape.labels.items() if "-gpu-" in item[0] or item[0] == ARCH)
        groups.setdefault((model, devices, cards), (model, []))[1].append(shape)
    return (TemplatePool(template, members, catalogue, gpu_model=model) for model, members in groups.values())

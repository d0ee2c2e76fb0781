"""Karpenter's NodePools and NodeOverlays: reading them, and the pools that they could start on each cloud."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.instance_types import (
    EFA,
    MOST_NEURON_CORES,
    NEURON,
    NEURON_CORE,
    InstanceType,
    is_cpu_only,
    resource_of,
)
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE, KARPENTER_POOL
from gpuwarden.cluster.inventory.templates import (
    ANY_NUMBER,
    ARCH,
    NodeShape,
    NodeTemplate,
    TemplatePool,
    UnknownPool,
    cpu_and_memory,
    folded,
    listed_values,
    present_key,
)
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, as_text, dig
from gpuwarden.kube.objects import Faults, name_of, wrong_type
from gpuwarden.kube.quantity import parse_quantity, quantity_or_none
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, from_expressions, from_labels, label_text
from gpuwarden.kube.taints import Taint, read_taints, taint_faults
from gpuwarden.regex import regex
from gpuwarden.wording import quote, unknown
from gpuwarden.work import spend

_SPEC = ("spec", "template", "spec")
_LABELS = ("spec", "template", "metadata", "labels")
_REPLICAS = ("spec", "replicas")
_INCLUSIVE = {"Gte": ("Gt", -1), "Lte": ("Lt", 1)}
_COMPARING = ("Gt", "Lt", *_INCLUSIVE)
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", *_COMPARING)
_GROUP_OF_KIND = {"EC2NodeClass": "karpenter.k8s.aws", "AKSNodeClass": "karpenter.azure.com"}
# Limits count a node's capacity, and Karpenter expects less memory than the type is sold with.
_LEAST_MEMORY_SEEN = 0.9
_CORE_LABELS = frozenset((INSTANCE_TYPE, ARCH, "kubernetes.io/os", "node.kubernetes.io/windows-build"))
_Labels = dict[str, str | None]


class NodePool(Struct, frozen=True):
    name: str
    provider: str  # the API group of its node class
    requirements: NodeSelectorTerm  # its fixed labels too
    taints: tuple[Taint, ...]
    limits: dict[str, str]
    replicas: int | None = None  # a static pool keeps this many nodes, and never grows for a pod


class NodeOverlay(Struct, frozen=True):
    requirements: NodeSelectorTerm
    capacity: dict[str, str]


def read_node_pool(obj: JsonMap) -> NodePool:
    spec = as_map(dig(obj, _SPEC))
    requirements = (*from_labels(dig(obj, _LABELS)), *_requirements(spec.get("requirements")))
    return NodePool(
        name_of(obj),
        _provider(as_map(spec.get("nodeClassRef")), requirements),
        (Requirement(KARPENTER_POOL, "In", (name_of(obj),)), *requirements),
        read_taints(spec.get("taints")),  # a pod need not tolerate startupTaints
        _amounts(dig(obj, ("spec", "limits"))),
        _replicas(obj),
    )


def _replicas(obj: JsonMap) -> int | None:
    replicas = dig(obj, _REPLICAS)
    return replicas if type(replicas) is int and 0 <= replicas < 1 << 63 else None


def read_node_overlay(obj: JsonMap) -> NodeOverlay:
    return NodeOverlay(_requirements(dig(obj, ("spec", "requirements"))), _amounts(dig(obj, ("spec", "capacity"))))


def _provider(node_class: JsonMap, requirements: NodeSelectorTerm) -> str:
    """The API group of the node class. v1beta1 may give only its name, and then the requirements' keys tell."""
    return (
        as_text(node_class.get("group"))
        or as_text(node_class.get("apiVersion")).partition("/")[0]
        or _GROUP_OF_KIND.get(as_text(node_class.get("kind")))
        or next((group for need in requirements if (group := need.key.partition("/")[0]) in _PROVIDERS), "")
    )


def _is_bound(values: tuple[str, ...]) -> bool:
    return len(values) == 1 and values[0].isdecimal() and len(values[0]) < 18


def _requirements(written: Json) -> NodeSelectorTerm:
    """Reads requirements, turning Gte and Lte, which node affinity lacks, into Gt and Lt."""

    def strict(need: Requirement) -> Requirement:
        if need.operator not in _INCLUSIVE or not _is_bound(need.values):
            return need
        operator, step = _INCLUSIVE[need.operator]
        return Requirement(need.key, operator, (str(int(need.values[0]) + step),))

    return tuple(map(strict, from_expressions(written)))


def _is_amount(raw: Json) -> bool:
    amount = quantity_or_none(raw)
    return amount is not None and amount >= 0


def _amounts(written: Json) -> dict[str, str]:
    return {name: label_text(raw) for name, raw in as_map(written).items() if _is_amount(raw)}


def node_pool_faults(obj: JsonMap) -> Faults:
    if type(dig(obj, _SPEC)) is not dict:
        yield ("spec",), "the NodePool has no spec.template.spec; add one"
    yield from wrong_type(obj, _LABELS, dict)
    yield from _requirement_faults(obj, (*_SPEC, "requirements"))
    yield from taint_faults(obj, (*_SPEC, "taints"))
    yield from _amount_faults(obj, ("spec", "limits"))
    if (replicas := dig(obj, _REPLICAS)) is not None and _replicas(obj) is None:
        yield _REPLICAS, f"replicas: {quote(replicas)} is not a whole number of zero or more"


def node_overlay_faults(obj: JsonMap) -> Faults:
    yield from _requirement_faults(obj, ("spec", "requirements"))
    yield from _amount_faults(obj, ("spec", "capacity"))


def _requirement_faults(obj: JsonMap, path: KeyPath) -> Faults:
    yield from wrong_type(obj, path, list)
    for at, need in enumerate(from_expressions(dig(obj, path))):
        if not need.key:
            yield (*path, at), "the requirement has no key; add one"
        elif need.operator not in _OPERATORS:
            yield (*path, at), unknown("operator", need.operator, _OPERATORS)
        elif need.operator == "In" and not need.values:
            yield (*path, at), "the operator In takes a list of values"
        elif need.operator in _COMPARING and not _is_bound(need.values):
            yield (*path, at), f"the operator {need.operator} takes a list of one whole number"


def _amount_faults(obj: JsonMap, path: KeyPath) -> Faults:
    yield from wrong_type(obj, path, dict)
    for name, raw in as_map(dig(obj, path)).items():
        if not _is_amount(raw):
            yield (*path, name), f"{name}: {quote(raw)} is not a quantity of zero or more"


def _by_resource(*vendors: str) -> Mapping[str, str]:
    """Each resource of these vendors, with its vendor. AWS's devices can also be asked for by the core."""
    return {resource_of(vendor): vendor for vendor in vendors} | ({NEURON_CORE: "aws"} if "aws" in vendors else {})


class _Provider:
    """The labels that Karpenter derives from an instance type. This base is for an unknown cloud, where any may be."""

    cloud = ""
    prefix = ""  # of the labels that describe an instance type
    own_labels: tuple[str, ...] = ("",)  # how the keys start that it can supply
    type_keys: tuple[str, ...] = (INSTANCE_TYPE,)
    family_key = ""
    size_key = ""
    class_keys: tuple[str, ...] = ()  # labels whose value is the start of a type's name
    fixed_labels: NodeSelectorTerm = ()  # that all its nodes have
    vendors = _by_resource("nvidia", "amd", "google")  # those whose devices it can start a node for

    def supplies(self, key: str) -> bool:
        return key in _CORE_LABELS or key.startswith(("karpenter.sh/", "topology.", *self.own_labels))

    def is_cpu_only(self, name: str) -> bool:
        return is_cpu_only(self.cloud, name)

    def can_launch(self, instance: InstanceType) -> bool:
        return True

    def name_labels(self, name: str) -> _Labels:
        """The labels that follow from the name of a type, or of a family, alone."""
        return {INSTANCE_TYPE: name}

    def labels(self, instance: InstanceType) -> _Labels:
        labels = self.name_labels(instance.name)
        known = {ARCH: instance.arch, f"{self.prefix}cpu": instance.vcpus}
        return labels | {key: str(value) for key, value in known.items() if value}

    def device_prefix(self, resource: str) -> str:
        """How the labels start that give the name, manufacturer and count of this resource's devices."""
        return f"{self.prefix}gpu-"

    def _device_labels(self, instance: InstanceType) -> _Labels:
        prefix = self.device_prefix(instance.resource)
        known = {"name": instance.gpu_name, "manufacturer": instance.vendor, "count": str(instance.gpus)}
        return {prefix + part: value for part, value in known.items() if value}


class _Aws(_Provider):
    cloud = "aws"
    vendors = _by_resource("nvidia", "amd", "habana", "aws")
    _SCHEME = regex(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)")

    def __init__(self, group: str) -> None:
        self.prefix = f"{group}/instance-"
        self.own_labels = (f"{group}/", "nvidia.com/gpu.present")
        self.family_key, self.size_key = f"{self.prefix}family", f"{self.prefix}size"
        self.class_keys = (f"{self.prefix}category",)

    def name_labels(self, name: str) -> _Labels:
        family, _, size = name.partition(".")
        labels: _Labels = {self.family_key: family}
        if size:
            labels |= {INSTANCE_TYPE: name, self.size_key: size}
        if scheme := self._SCHEME.match(family):
            labels |= {f"{self.prefix}category": scheme[1], f"{self.prefix}generation": scheme[2]}
        return labels

    def device_prefix(self, resource: str) -> str:
        return f"{self.prefix}{'accelerator' if resource.startswith(NEURON) else 'gpu'}-"

    def labels(self, instance: InstanceType) -> _Labels:
        other = self.device_prefix(NVIDIA_GPU if instance.resource == NEURON else NEURON)
        lacking: _Labels = dict.fromkeys(other + part for part in ("name", "manufacturer", "count"))
        labels = lacking | super().labels(instance) | self._device_labels(instance)
        if instance.memory:
            labels[f"{self.prefix}memory"] = str(instance.memory)
        if instance.resource == NEURON:
            labels[f"{self.prefix}gpu-memory"] = None
        elif instance.gpu_memory:
            labels[f"{self.prefix}gpu-memory"] = str(instance.gpu_memory)
        return labels


class _AutoMode(_Aws):
    """EKS Auto Mode, by the EKS User Guide. It has drivers only for NVIDIA's and AWS's own devices."""

    fixed_labels = (Requirement("eks.amazonaws.com/compute-type", "In", ("auto",)),)
    vendors = _by_resource("nvidia", "aws")

    def can_launch(self, instance: InstanceType) -> bool:
        return instance.resource in self.vendors


class _Azure(_Provider):
    cloud = "azure"
    prefix = "karpenter.azure.com/sku-"
    own_labels = ("karpenter.azure.com/", "kubernetes.azure.com/", "agentpool", "accelerator", "storage")
    type_keys = (INSTANCE_TYPE, f"{prefix}name")
    class_keys = (f"{prefix}family", f"{prefix}series")
    vendors = _by_resource("nvidia", "amd")

    def name_labels(self, name: str) -> _Labels:
        version = re.search(r"_v([0-9]+)$", name)
        return {
            **dict.fromkeys(self.type_keys, name),
            f"{self.prefix}family": name.removeprefix("Standard_")[:1],
            f"{self.prefix}version": version[1] if version else "1",
        }

    def labels(self, instance: InstanceType) -> _Labels:
        return super().labels(instance) | self._device_labels(instance)


# By the API group of a NodePool's node class.
_PROVIDERS: dict[str, _Provider] = {
    "karpenter.k8s.aws": _Aws("karpenter.k8s.aws"),
    "eks.amazonaws.com": _AutoMode("eks.amazonaws.com"),
    "karpenter.azure.com": _Azure(),
}
_OTHER_PROVIDER = _Provider()


def karpenter_pools(
    node_pools: Iterable[NodePool], overlays: Sequence[NodeOverlay], catalogue: Catalogue
) -> Iterator[TemplatePool]:
    clouds = cache(lambda provider: _Cloud(provider, catalogue))
    for node_pool in node_pools:
        provider = _PROVIDERS.get(node_pool.provider, _OTHER_PROVIDER)
        yield from clouds(provider).pools(_template(node_pool, provider), overlays)


def _template(node_pool: NodePool, provider: _Provider) -> NodeTemplate:
    limits = dict(node_pool.limits)
    bounds = (node_pool.replicas, limits.pop("nodes", None))
    return NodeTemplate(
        kind="NodePool",
        name=node_pool.name,
        requirements=(*node_pool.requirements, *provider.fixed_labels),
        supplies=provider.supplies,
        model_label=f"{provider.prefix}gpu-name" if provider.cloud else "",
        taints=node_pool.taints,
        limits=limits,
        max_nodes=min((int(parse_quantity(bound)) for bound in bounds if bound is not None), default=None),
    )


class _Cloud:
    """One provider's instance types, as Karpenter sees them."""

    def __init__(self, provider: _Provider, catalogue: Catalogue) -> None:
        self._provider, self._catalogue = provider, catalogue
        listed = list(catalogue.instance_types.of_cloud(provider.cloud)) if provider.cloud else []
        self._types = [
            (each, catalogue.model_of(each), self._shape(each))
            for each in listed
            if each.gpus and each.resource and provider.can_launch(each)
        ]
        # A type whose number of devices the table lacks is as unknown as one that is not in it.
        self._names = {each.name for each in listed if each.gpus is not None}
        names = [(each, provider.name_labels(each.name)) for each in listed]
        self._sizes = {labels.get(provider.size_key) for _, labels in names}
        self._families = {labels.get(provider.family_key) for _, labels in names}
        self._families -= {labels.get(provider.family_key) for each, labels in names if each.gpus is None}
        self._naming_keys = {*provider.type_keys, provider.family_key, provider.size_key, *provider.class_keys}

    def _shape(self, instance: InstanceType) -> NodeShape:
        shape = NodeShape(instance.name, self._provider.labels(instance), _allocatable(instance))
        if instance.gpu_name or not instance.model:
            return shape
        key = f"{self._provider.device_prefix(instance.resource)}name"
        spelt = (
            text for model in self._catalogue.identify(instance.model) for text in (model.name, *model.spellings(key))
        )
        words = (instance.model, *instance.name.split("_"), *spelt)
        return replace(shape, unconfirmed={key: frozenset(map(str.lower, words))})

    def pools(self, template: NodeTemplate, overlays: Sequence[NodeOverlay]) -> Iterator[TemplatePool]:
        """The pools of the types that the NodePool allows, and an UnknownPool for types that the table lacks."""
        overlays = [each for each in overlays if all(map(template.allows, each.requirements))]
        usable = template.max_nodes != 0 and self._may_have_devices(template.requirements)
        shapes = [
            (model, _overlaid(shape, overlays))
            for instance, model, shape in self._types
            if template.admits(shape.labels)
            and all(shape.may_meet(need) for key in shape.unconfirmed for need in template.by_key.get(key, ()))
            and _within_limits(instance, template)
            and (usable or self._provider.is_cpu_only(instance.name))
        ]
        yield from folded(template, shapes, self._catalogue)
        most = self._upper_bounds(template, overlays) if usable else {}
        allows_unlisted = bool(most) and self._allows_unlisted_type(template.requirements)
        if most:
            yield UnknownPool(
                template, most, self._catalogue, partial(self._allows_unlisted_type_for, template, allows_unlisted)
            )
        if not shapes and not allows_unlisted:
            yield TemplatePool(template, [NodeShape("", {}, {})], self._catalogue)

    def _upper_bounds(self, template: NodeTemplate, overlays: Sequence[NodeOverlay]) -> dict[str, str]:
        """What a type that we do not know could offer here. Empty if that is no accelerator."""
        most = {}
        for resource, vendor in self._provider.vendors.items():
            prefix = self._provider.device_prefix(resource)
            if not template.admits({f"{prefix}manufacturer": vendor}):
                continue
            if f"{prefix}name" in template.by_key and not template.allows(Requirement(f"{prefix}name", "Exists")):
                continue
            counts = (count for count in range(ANY_NUMBER, 0, -1) if template.admits({f"{prefix}count": str(count)}))
            count = next(counts, 0) * (MOST_NEURON_CORES if resource == NEURON_CORE else 1)
            if count := int(min(count, parse_quantity(template.limits.get(resource, count)))):
                most[resource] = str(count)
        added = {name: str(ANY_NUMBER) for each in overlays for name in each.capacity if "/" in name}
        return most and {**template.limits, **most, **added}

    def _allows_unlisted_type_for(self, template: NodeTemplate, allows_unlisted: bool, term: NodeSelectorTerm) -> bool:
        """As `_allows_unlisted_type`, with a pod's term added. `allows_unlisted` is the answer without it."""
        naming = tuple(need for need in term if present_key(need.key) in self._naming_keys)
        if not naming:
            return allows_unlisted
        spend(40 + sum(len(need.values) for need in template.requirements) // 2)
        return self._allows_unlisted_type(template.requirements + naming)

    def _may_have_devices(self, needs: NodeSelectorTerm) -> bool:
        """Whether the requirements allow some category or family that is not known to be CPU-only."""
        provider = self._provider
        by_class = (listed_values([need for need in needs if need.key == key]) for key in provider.class_keys)
        return not any(values is not None and all(map(provider.is_cpu_only, values)) for values in by_class)

    def _allows_unlisted_type(self, needs: NodeSelectorTerm) -> bool:
        """Whether a type that the table lacks, and that may have accelerators, could meet the requirements."""
        provider = self._provider

        def values(*keys: str) -> list[str] | None:
            return listed_values([need for need in needs if present_key(need.key) in keys])

        def possible(name: str) -> bool:
            spend(30 + len(needs))
            # The label that gave the name has been checked. Checking it for each name would take quadratic time.
            labels = {key: value for key, value in provider.name_labels(name).items() if value != name}
            return not provider.is_cpu_only(name) and all(
                need.accepts(labels[need.key]) for need in needs if need.key in labels
            )

        if (names := values(*provider.type_keys)) is not None:
            return any(possible(name) for name in names if name not in self._names)
        if (families := values(provider.family_key)) is not None:
            new_size = not self._sizes.issuperset(values(provider.size_key) or ())
            return any(possible(family) for family in families if new_size or family not in self._families)
        return self._may_have_devices(needs)


def _allocatable(instance: InstanceType) -> dict[str, str]:
    amounts = {instance.resource: str(instance.gpus), **cpu_and_memory(instance)}
    if instance.resource == NEURON:
        amounts[NEURON_CORE] = str((instance.gpus or 0) * instance.neuron_cores)
    if instance.efa is not None:
        amounts[EFA] = str(instance.efa)
    return amounts


def _within_limits(instance: InstanceType, template: NodeTemplate) -> bool:
    capacity = {
        instance.resource: instance.gpus or 0,
        "cpu": instance.vcpus or 0,
        "memory": int((instance.memory or 0) * _LEAST_MEMORY_SEEN) << 20,
    }
    limits = template.limits
    return all(has <= parse_quantity(limits[name]) for name, has in capacity.items() if name in limits)


def _overlaid(shape: NodeShape, overlays: Sequence[NodeOverlay]) -> NodeShape:
    """The shape with the capacity that overlays add. Where they disagree the greater counts, whatever their weights."""
    amounts = dict(shape.allocatable)
    for overlay in overlays:
        if all(need.accepts(shape.labels[need.key]) for need in overlay.requirements if need.key in shape.labels):
            for name, raw in overlay.capacity.items():
                amounts[name] = max(raw, amounts.get(name, "0"), key=parse_quantity)
    return replace(shape, allocatable=amounts)

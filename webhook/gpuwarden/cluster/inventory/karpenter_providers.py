"""The labels that Karpenter derives from an instance type, on each cloud."""

import re
from collections.abc import Mapping

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.instance_types import InstanceType
from gpuwarden.cluster.inventory.templates import ARCH, INSTANCE_TYPE
from gpuwarden.regex import regex

NEURON, NEURON_CORE = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
_CORE_LABELS = frozenset((INSTANCE_TYPE, ARCH, "kubernetes.io/os", "node.kubernetes.io/windows-build"))
_Labels = dict[str, str | None]


class Provider:
    """A cloud of which we know nothing, so any label may be one of its own."""

    cloud = ""
    prefix = ""  # of the labels that describe an instance type
    own_labels: tuple[str, ...] = ("",)  # how the keys start that it can supply
    type_keys: tuple[str, ...] = (INSTANCE_TYPE,)
    family_key = ""
    size_key = ""
    class_keys: tuple[str, ...] = ()  # labels whose value is the start of a type's name
    # By the resource that it can start a node for, the vendor.
    vendors: Mapping[str, str] = {NVIDIA_GPU: "nvidia", "amd.com/gpu": "amd", "google.com/tpu": "google"}

    def supplies(self, key: str) -> bool:
        return key in _CORE_LABELS or key.startswith(("karpenter.sh/", "topology.", *self.own_labels))

    def is_general_purpose(self, name: str) -> bool:
        """Whether the cloud's naming scheme says that this type, family or class has no accelerator."""
        return False

    def name_labels(self, name: str) -> _Labels:
        """What the name of a type, or of a family, says by itself."""
        return {INSTANCE_TYPE: name}

    def labels(self, instance: InstanceType) -> _Labels:
        labels = self.name_labels(instance.name)
        known = {ARCH: instance.arch, f"{self.prefix}cpu": instance.vcpus}
        return labels | {key: str(value) for key, value in known.items() if value}

    def device_prefix(self, resource: str) -> str:
        """Of the labels for a device's name, manufacturer and count."""
        return f"{self.prefix}gpu-"

    def _device_labels(self, instance: InstanceType, name: str | None) -> _Labels:
        prefix = self.device_prefix(instance.resource or "")
        return {f"{prefix}name": name, f"{prefix}manufacturer": instance.vendor, f"{prefix}count": str(instance.gpus)}


class Aws(Provider):
    cloud = "aws"
    vendors: Mapping[str, str] = {
        NVIDIA_GPU: "nvidia",
        "amd.com/gpu": "amd",
        "habana.ai/gaudi": "habana",
        NEURON: "aws",
        NEURON_CORE: "aws",
    }
    _GENERAL = regex(r"[cmrtid]([0-9].*)?")
    _SCHEME = regex(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)")

    def __init__(self, group: str) -> None:
        self.prefix = f"{group}/instance-"
        self.own_labels = (f"{group}/", "nvidia.com/gpu.present")
        self.family_key, self.size_key = f"{self.prefix}family", f"{self.prefix}size"
        self.class_keys = (f"{self.prefix}category",)

    def is_general_purpose(self, name: str) -> bool:
        return self._GENERAL.fullmatch(name) is not None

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
        kinds, parts = ("gpu", "accelerator"), ("name", "manufacturer", "count")
        lacking: _Labels = dict.fromkeys(f"{self.prefix}{kind}-{part}" for kind in kinds for part in parts)
        labels = lacking | super().labels(instance) | self._device_labels(instance, instance.model)
        if instance.memory:
            labels[f"{self.prefix}memory"] = str(instance.memory)
        if instance.resource == NEURON:
            labels[f"{self.prefix}gpu-memory"] = None
        elif instance.gpu_memory:
            labels[f"{self.prefix}gpu-memory"] = str(instance.gpu_memory)
        return labels


class Azure(Provider):
    cloud = "azure"
    prefix = "karpenter.azure.com/sku-"
    own_labels = ("karpenter.azure.com/", "kubernetes.azure.com/", "agentpool", "accelerator", "storage")
    type_keys = (INSTANCE_TYPE, f"{prefix}name")
    class_keys = (f"{prefix}family", f"{prefix}series")
    vendors: Mapping[str, str] = {NVIDIA_GPU: "nvidia", "amd.com/gpu": "amd"}

    def is_general_purpose(self, name: str) -> bool:
        return name.removeprefix("Standard_").startswith(tuple("ABDEFLM"))

    def name_labels(self, name: str) -> _Labels:
        version = re.search(r"_v([0-9]+)$", name)
        return {
            **dict.fromkeys(self.type_keys, name),
            f"{self.prefix}family": name.removeprefix("Standard_")[:1],
            f"{self.prefix}version": version[1] if version else "1",
        }

    def labels(self, instance: InstanceType) -> _Labels:
        # Karpenter takes the card from the type's name, and older names do not have it.
        card = (instance.model or "").upper()
        return super().labels(instance) | self._device_labels(instance, card if card in instance.name else None)


# By the API group of a NodePool's node class.
PROVIDERS: dict[str, Provider] = {
    "karpenter.k8s.aws": Aws("karpenter.k8s.aws"),
    "eks.amazonaws.com": Aws("eks.amazonaws.com"),
    "karpenter.azure.com": Azure(),
}
OTHER_PROVIDER = Provider()

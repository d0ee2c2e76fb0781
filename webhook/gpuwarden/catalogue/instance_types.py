"""The clouds' instance types that have accelerators."""

from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import GOOGLE_TPU, NVIDIA_GPU
from gpuwarden.documents.reader import read_data_file
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex

NEURON, NEURON_CORE = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
EFA = "vpc.amazonaws.com/efa"
MOST_NEURON_CORES = 8
_NEURON_CORES = {"inferentia": 4, "inferentia2": 2, "trainium": 2}
_RESOURCES = {
    "nvidia": NVIDIA_GPU,
    "amd": "amd.com/gpu",
    "habana": "habana.ai/gaudi",
    "aws": NEURON,
    "google": GOOGLE_TPU,
}
# The types, families and series that take no accelerator. One that is not matched may have any.
_CPU_ONLY = {
    # In the reference of Karpenter's AWS provider (v1.14), none of these categories has one. It does not list the Macs.
    "aws": regex(r"([acdhimrtuxz]|im|is|hpc|mac)([0-9].*)?|u-.*"),
    # Every GPU size that Karpenter's Azure provider (v1.14) supports is of the family N.
    "azure": regex(r"(Standard_)?[ABDEFLM].*"),
    # The series in Cyclenerd's table of machine types, less the accelerators' own (A, G, CT, TPU) and N1.
    "gcp": regex(r"(c2d?|c3d?|c4[adn]?|e2|f1|g1|h3|h4d|m[123]|m4n?|n2d?|n4[ad]?|t2[ad]|x4|z3)(-.*)?"),
}


def is_cpu_only(cloud: str, name: str) -> bool:
    """Whether the cloud's naming scheme says that this type, family or series has no accelerator."""
    return cloud in _CPU_ONLY and _CPU_ONLY[cloud].fullmatch(name) is not None


def resource_of(vendor: str) -> str:
    """The resource name of a vendor's devices; empty if we do not know it."""
    return _RESOURCES.get(vendor, "")


class InstanceType(Struct, frozen=True):
    """A cloud's machine type. Memory is in MiB, before the system takes its share, and None means unknown."""

    cloud: str  # aws, azure or gcp
    name: str
    vendor: str
    model: str
    gpus: int | None = None
    gpu_memory: int | None = None  # of one card
    vcpus: int | None = None
    memory: int | None = None
    arch: str | None = None
    efa: int | None = None  # interfaces
    gpu_name: str | None = None  # the value of Karpenter's label for its card

    @property
    def resource(self) -> str:
        return resource_of(self.vendor)

    @property
    def neuron_cores(self) -> int:
        """The cores of each device, where those are AWS's own. An unknown chip gets the most that any has."""
        return _NEURON_CORES.get(self.model, MOST_NEURON_CORES)


@cache
def _built_in() -> tuple[InstanceType, ...]:
    return tuple(
        InstanceType(
            cloud,
            name,
            group["vendor"],
            group["model"],
            gpus,
            group.get("gpuMemory"),
            vcpus,
            memory,
            group.get("arch"),
            efa,
            group.get("gpuName"),
        )
        for cloud, groups in read_data_file(__file__, "instance_types.yaml").items()
        for group in groups
        for name, (gpus, vcpus, memory, efa) in group["types"].items()
    )


class InstanceTypes:
    """The built-in table, which is read at the first question, with `custom` types laid over it."""

    def __init__(self, custom: Iterable[InstanceType] = ()) -> None:
        # On AWS, a policy spells a type's model as Karpenter's label does.
        self.custom = tuple(replace(each, gpu_name=each.model) if each.cloud == "aws" else each for each in custom)

    @lazy
    def _by_name(self) -> dict[tuple[str, str], InstanceType]:
        return {(each.cloud, each.name.lower()): each for each in (*_built_in(), *self.custom)}

    def __iter__(self) -> Iterator[InstanceType]:
        return iter(self._by_name.values())

    def find(self, cloud: str, name: str) -> InstanceType | None:
        return self._by_name.get((cloud, name.lower()))

    def named(self, name: str) -> list[InstanceType]:
        """The types of this name in any cloud, since a node selector does not say which cloud it means."""
        return [found for cloud in ("aws", "azure", "gcp") if (found := self.find(cloud, name))]

    def of_cloud(self, cloud: str) -> tuple[InstanceType, ...]:
        return tuple(each for each in self._by_name.values() if each.cloud == cloud)

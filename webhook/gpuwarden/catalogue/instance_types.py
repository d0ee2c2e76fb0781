"""The clouds' instance types that have accelerators."""

from collections.abc import Iterable
from functools import cache

from msgspec import Struct

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.documents.reader import read_data_file
from gpuwarden.lazy import lazy

NEURON, NEURON_CORE = "aws.amazon.com/neuron", "aws.amazon.com/neuroncore"
EFA = "vpc.amazonaws.com/efa"
MOST_NEURON_CORES = 8
_NEURON_CORES = {"inferentia": 4, "inferentia2": 2, "trainium": 2}
_RESOURCES = {
    "nvidia": NVIDIA_GPU,
    "amd": "amd.com/gpu",
    "habana": "habana.ai/gaudi",
    "aws": NEURON,
    "google": "google.com/tpu",
}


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

    def model_in(self, catalogue: Catalogue) -> str:
        """Its GPU model, with the size only where the name alone could mean several cards."""
        models, memory = catalogue.identify(self.model), self.gpu_memory
        if len(models) > 1 and memory:
            return min(models, key=lambda model: abs(model.memory * 1024 - memory)).id
        return self.model

    @property
    def resource(self) -> str:
        """The resource name of its devices; empty for a vendor whose name for them we do not know."""
        return _RESOURCES.get(self.vendor, "")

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
        )
        for cloud, groups in read_data_file(__file__, "instance_types.yaml").items()
        for group in groups
        for name, (gpus, vcpus, memory, efa) in group["types"].items()
    )


class InstanceTypes:
    """The built-in table, which is read at the first question, with `custom` types laid over it."""

    def __init__(self, custom: Iterable[InstanceType] = ()) -> None:
        self.custom = tuple(custom)

    @lazy
    def _by_name(self) -> dict[tuple[str, str], InstanceType]:
        return {(each.cloud, each.name.lower()): each for each in (*_built_in(), *self.custom)}

    def find(self, cloud: str, name: str) -> InstanceType | None:
        return self._by_name.get((cloud, name.lower()))

    def named(self, name: str) -> list[InstanceType]:
        """The types of this name in any cloud, since a node selector does not say which cloud it means."""
        return [found for cloud in ("aws", "azure", "gcp") if (found := self.find(cloud, name))]

    def of_cloud(self, cloud: str) -> tuple[InstanceType, ...]:
        return tuple(each for each in self._by_name.values() if each.cloud == cloud)

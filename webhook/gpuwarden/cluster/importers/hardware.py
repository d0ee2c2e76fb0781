"""The hardware of a node that does not exist yet, by its cards or by its instance type."""

import re

from msgspec import Struct

from gpuwarden.catalogue.instance_types import NEURON, NEURON_CORE, InstanceType, InstanceTypes
from gpuwarden.catalogue.models import Catalogue, Model
from gpuwarden.cluster.inventory.pool import PoolSpec
from gpuwarden.documents.problems import Problem, UserError
from gpuwarden.documents.reader import Document
from gpuwarden.json_values import KeyPath
from gpuwarden.wording import listing, unknown

_VOLTA = 7.0
# An inventory has no way to say "some GPUs". More than any node has keeps an unknown count from refusing a pod.
_AMPLE_COUNT = 128

Allocatable = dict[str, str | int | float]


class Derived(Struct, frozen=True):
    """What an importer makes of a file."""

    pools: list[PoolSpec]
    warnings: list[Problem]


class Cards(Struct, frozen=True):
    """A node's cards, as --gpu-model and --gpus describe them."""

    given: str
    number: int
    candidates: tuple[Model, ...]
    known: bool

    @classmethod
    def named(cls, name: str, count: int, catalogue: Catalogue) -> "Cards":
        if models := catalogue.identify(name):
            return cls(name, count, tuple(sorted(models, key=lambda model: model.memory)), True)
        match = re.fullmatch(r"([a-z0-9]+)[.-]([0-9]{1,4})gb", name.lower())
        if match is None:
            choices = [f"{model.name}.{model.memory}gb" for model in catalogue.models]
            raise UserError(unknown("GPU model", name, choices) + " Any other is written MODEL.MEMORYgb")
        # A size that the catalogue lacks, as in t4.15gb, is still a card without MIG.
        plain = [model for model in catalogue.identify(match[1]) if not model.mig]
        return cls(name, count, (plain[0] if plain else Model(match[1], int(match[2])),), bool(plain))

    @property
    def name(self) -> str:
        return self.candidates[0].id if len(self.candidates) == 1 else self.candidates[0].name

    @property
    def lacks_mig(self) -> bool:
        return self.known and not self.candidates[0].mig

    @property
    def most_mps_replicas(self) -> int:
        return 16 if (self.candidates[0].capability or _VOLTA) < _VOLTA else 48

    def exact(self) -> Model:
        """The one model that is meant. Raises UserError if the name could mean several sizes."""
        if len(self.candidates) > 1:
            sizes = listing(f"{model.name}.{model.memory}gb" for model in self.candidates)
            raise UserError(f"--gpu-model {self.given}: MIG profiles depend on the memory; write one of {sizes}")
        return self.candidates[0]


def machine_size(machine: InstanceType) -> Allocatable:
    """The whole machine's CPU and memory. What the system reserves is not known, and too much never refuses a pod."""
    size: dict[str, str | int | None] = {"cpu": machine.vcpus, "memory": machine.memory and f"{machine.memory}Mi"}
    return {name: amount for name, amount in size.items() if amount}


def devices_of(machine: InstanceType) -> Allocatable:
    if machine.gpus == 0 or not machine.resource:
        return {}
    count = machine.gpus or _AMPLE_COUNT
    if machine.resource != NEURON:
        return {machine.resource: count}
    return {NEURON: count, NEURON_CORE: count * machine.neuron_cores, f"{NEURON}device": count}


def any_devices(types: InstanceTypes, cloud: str) -> Allocatable:
    """Plenty of every device that the cloud has, for a machine whose type is unknown."""
    return {name: _AMPLE_COUNT for machine in types.of_cloud(cloud) for name in devices_of(machine)}


def unknown_type(document: Document, path: KeyPath, reason: str) -> Problem:
    return document.problem(
        path,
        f"{reason}, so the pool is given {_AMPLE_COUNT} of each device that it might have, and no pod is too large "
        "for it; correct its allocatable, or describe the type under instanceTypes in a --policy",
    )

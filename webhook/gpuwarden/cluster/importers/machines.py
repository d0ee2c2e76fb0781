"""What a cloud's node offers, from its instance type."""

from gpuwarden.catalogue.instance_types import InstanceType, InstanceTypes
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.documents.problems import Problem
from gpuwarden.documents.reader import Document
from gpuwarden.json_values import KeyPath

Allocatable = dict[str, str | int | float]

INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
# An inventory has no way to say "some GPUs". More than any node has keeps an unknown count from refusing a pod.
ANY_NUMBER = 128
_NEURON = "aws.amazon.com/neuron"
_MOST_NEURON_CORES = 8
_NEURON_CORES = {"inferentia": 4, "inferentia2": 2, "trainium": 2}


def machine_size(machine: InstanceType) -> Allocatable:
    """The whole machine: what the system reserves is not known, and too much never refuses a pod."""
    size: dict[str, str | int | None] = {"cpu": machine.vcpus, "memory": machine.memory and f"{machine.memory}Mi"}
    return {name: amount for name, amount in size.items() if amount}


def devices_of(machine: InstanceType) -> Allocatable:
    if machine.gpus == 0 or not machine.resource:
        return {}
    count = machine.gpus or ANY_NUMBER
    if machine.resource != _NEURON:
        return {machine.resource: count}
    cores = count * _NEURON_CORES.get(machine.model, _MOST_NEURON_CORES)
    return {_NEURON: count, f"{_NEURON}core": cores, f"{_NEURON}device": count}


def any_devices(types: InstanceTypes, cloud: str) -> Allocatable:
    return {name: ANY_NUMBER for machine in types.of_cloud(cloud) for name in devices_of(machine)}


def model_of(machine: InstanceType, catalogue: Catalogue) -> str:
    """With its size, where the name alone could mean several cards."""
    models, memory = catalogue.identify(machine.model), machine.gpu_memory
    if len(models) > 1 and memory:
        return min(models, key=lambda model: abs(model.memory * 1024 - memory)).id
    return machine.model


def unknown_type(document: Document, path: KeyPath, reason: str) -> Problem:
    return document.problem(
        path,
        f"{reason}, so the pool is given {ANY_NUMBER} of each device that it might have, and no pod is too large "
        "for it; correct its allocatable, or describe the type under instanceTypes in a --policy",
    )

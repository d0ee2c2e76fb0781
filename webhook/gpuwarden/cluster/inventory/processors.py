"""The processors of the nodes that a pod can be scheduled on."""

from weakref import WeakKeyDictionary

from gpuwarden.catalogue.instance_types import InstanceTypes
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.hardware import Hardware, PodHardware, Unsuited
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import INSTANCE_TYPE, Pool
from gpuwarden.cluster.inventory.selected_models import values_selected
from gpuwarden.cluster.inventory.templates import ARCH
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.wording import clip
from gpuwarden.work import Meter
from gpuwarden.workload.gpu_pod import GpuPod

_Nodes = dict[Pool, dict[Hardware, int]]
_by_inventory: WeakKeyDictionary[Inventory, dict[str, _Nodes]] = WeakKeyDictionary()


def other_processors(wanted: str, pod: GpuPod, hardware: PodHardware, builder: AffinityBuilder) -> Unsuited | None:
    """Where the pod can land on a processor other than this one, by its own selectors or else by the inventory."""
    selected = [_named_in(term, builder.catalogue.instance_types) for term in pod.placements()]
    if selected and all(names and wanted not in names for names in selected):
        others = sorted({name for names in selected for name in names})
        return Unsuited(tuple(f"nodes that it selects ({clip(name)})" for name in others), everywhere=True, sure=True)
    return hardware.landing_on(_nodes_without(wanted, builder.inventory))


def _named_in(term: NodeSelectorTerm, instance_types: InstanceTypes) -> set[str]:
    """The processors that a term allows, by their label or else by instance types. Empty if it does not tell."""
    if names := values_selected(ARCH, term):
        return set(names)
    machines = (next(iter(instance_types.named(name)), None) for name in values_selected(INSTANCE_TYPE, term))
    processors = {(machine and machine.arch) or "" for machine in machines}
    return processors if all(processors) else set()


def _nodes_without(wanted: str, inventory: Inventory) -> _Nodes:
    """For each GPU pool that has other processors, the nodes with each. Nodes without the label are left out."""
    known = _by_inventory.setdefault(inventory, {})
    if wanted not in known:
        with Meter(is_bounded=False):  # it is kept, so no one review pays for it
            known[wanted] = {pool: others for pool in inventory.gpu_pools if (others := _others_in(pool, wanted))}
    return known[wanted]


def _others_in(pool: Pool, wanted: str) -> dict[Hardware, int]:
    names = (name for name in pool.values_of(ARCH) if name != wanted)
    # Processors have no order, so their level means nothing.
    return {Hardware(clip(name), level=0): pool.meeting(Requirement(ARCH, "In", (name,))) for name in names}

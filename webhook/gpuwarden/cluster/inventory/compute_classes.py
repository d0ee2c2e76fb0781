"""Turns GKE's ComputeClasses into pools, and stands in for the pools that GKE creates by itself."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import GOOGLE_TPU, NVIDIA_GPU
from gpuwarden.catalogue.instance_types import InstanceType, is_cpu_only
from gpuwarden.catalogue.mig import MOST_COMPUTE_SLICES
from gpuwarden.catalogue.models import GKE_LABEL, LABELS, Catalogue
from gpuwarden.cluster.inventory.pool import (
    GKE_CLASS,
    GKE_PARTITION,
    GKE_POOL,
    GKE_SHARING,
    INSTANCE_TYPE,
    PoolSpec,
    gke_sharing,
)
from gpuwarden.cluster.inventory.templates import (
    ANY_NUMBER,
    NodeShape,
    NodeTemplate,
    TemplatePool,
    UnknownPool,
    cpu_and_memory,
)
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import Faults, name_of, wrong_type
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement, from_labels, label_text
from gpuwarden.kube.taints import Taint, read_taints, taint_faults
from gpuwarden.wording import quote

_ANY_ACCELERATOR = dict.fromkeys((NVIDIA_GPU, GOOGLE_TPU), str(ANY_NUMBER))
_SPOT = "cloud.google.com/gke-spot"
GKE_STRATEGIES = {"TIME_SHARING": "time-sharing", "MPS": "mps"}


class Priority(Struct, frozen=True):
    """One kind of node that a class may get."""

    machine: str = ""  # a type or a series
    gpu: str = ""
    cards: int = 0
    sharing: str = ""
    clients: int = 1
    partition: str = ""
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()


class ComputeClass(Struct, frozen=True):
    name: str
    priorities: tuple[Priority, ...]


def read_compute_class(obj: JsonMap) -> ComputeClass:
    spec = as_map(obj.get("spec"))
    written = list(map(as_map, as_list(spec.get("priorities"))))
    if spec.get("whenUnsatisfiable") == "ScaleUpAnyway" or not written:
        written.append({})  # any node will do
    common = as_map(spec.get("nodePoolConfig"))
    return ComputeClass(name_of(obj), tuple(_priority(each, common) for each in written))


def _priority(written: JsonMap, common: JsonMap) -> Priority:
    gpu = as_map(written.get("gpu"))
    sharing = as_map(gpu.get("gpuSharing"))
    strategy = GKE_STRATEGIES.get(as_text(sharing.get("sharingStrategy")), "")
    labels = as_map(common.get("nodeLabels")) | as_map(written.get("nodeLabels"))
    if written.get("spot") is True:
        labels[_SPOT] = "true"
    return Priority(
        as_text(written.get("machineType")) or as_text(written.get("machineFamily")),
        as_text(gpu.get("type")),
        _count(gpu.get("count")),
        strategy,
        max(_count(sharing.get("maxSharedClientsPerGPU")), 2) if strategy else 1,
        as_text(sharing.get("gpuPartitionSize")),
        {key: label_text(value) for key, value in labels.items()},
        read_taints(common.get("taints")) + read_taints(written.get("taints")),
    )


def _count(raw: Json) -> int:
    return min(max(int(quantity_or_none(raw) or 0), 0), ANY_NUMBER)


def compute_class_faults(obj: JsonMap) -> Faults:
    listed = ("spec", "priorities")
    yield from wrong_type(obj, listed, list)
    yield from taint_faults(obj, ("spec", "nodePoolConfig", "taints"))
    for at in range(len(as_list(dig(obj, listed)))):
        yield from wrong_type(obj, (*listed, at, "gpu"), dict)
        yield from taint_faults(obj, (*listed, at, "taints"))
        path = (*listed, at, "gpu", "count")
        if (count := dig(obj, path)) is not None and not label_text(count).isdecimal():
            yield path, f"count: {quote(count)} is not a whole number"


def _supplies(key: str) -> bool:
    """Whether GKE can give a new node this label. It can give any, except another platform's label for the model."""
    return key == GKE_LABEL or key not in LABELS


def compute_class_pools(classes: Iterable[ComputeClass], catalogue: Catalogue) -> Iterator[TemplatePool]:
    for each in classes:
        for priority in each.priorities:
            yield from _pools(each.name, priority, catalogue)


def _pools(name: str, priority: Priority, catalogue: Catalogue) -> Iterator[TemplatePool]:
    """The pools for one priority of a class, as exactly as its card, machine type or series tells."""
    labels = {**priority.labels, GKE_CLASS: name}
    written = {
        GKE_LABEL: priority.gpu,
        GKE_PARTITION: priority.partition,
        GKE_SHARING: priority.sharing,
        "cloud.google.com/machine-family": priority.machine.partition("-")[0],
        INSTANCE_TYPE: priority.machine if "-" in priority.machine else "",
    }
    labels |= {key: value for key, value in written.items() if value}

    def template(*further: Requirement) -> NodeTemplate:
        requirements = (*from_labels(labels), *further)
        return NodeTemplate(
            kind="ComputeClass",
            name=name,
            requirements=requirements,
            supplies=_supplies,
            model_label=GKE_LABEL,
            taints=priority.taints,
        )

    instance = catalogue.instance_types.find("gcp", priority.machine) if priority.machine else None
    if priority.gpu and priority.cards:
        yield _gpu_pool(template(), priority, instance, catalogue)
    elif known := [
        each
        for each in (catalogue.instance_types.of_cloud("gcp") if priority.machine else ())
        if priority.machine in (each.name, each.name.partition("-")[0]) and each.gpus and each.resource
    ]:
        for each in known:
            models = catalogue.identify(catalogue.model_of(each))
            spellings = tuple(value for model in models for value in model.spellings(GKE_LABEL))
            card = [Requirement(GKE_LABEL, "In", spellings)] if spellings and not priority.gpu else []
            sized = replace(priority, cards=each.gpus or 0)
            yield _gpu_pool(template(Requirement(INSTANCE_TYPE, "In", (each.name,)), *card), sized, each, catalogue)
    elif priority.gpu or not is_cpu_only("gcp", priority.machine):
        # Every cluster has a few classes that allow any node. They say nothing about pods that do not select them.
        def selects_it(term: NodeSelectorTerm) -> bool:
            return name == "default" or any(need.key == GKE_CLASS for need in term)

        yield UnknownPool(template(), _ANY_ACCELERATOR, catalogue, selects_it)
    else:
        yield TemplatePool(template(), [NodeShape(priority.machine, {}, {})], catalogue)


def gke_partitions_per_card(accelerator: str, profile: str, catalogue: Catalogue) -> int:
    """How many partitions GKE makes of one card; 1 with no profile. Where the table does not say, an upper bound."""
    if not profile:
        return 1
    size = re.match(r"([1-7])g\.", profile)
    by_compute = MOST_COMPUTE_SLICES // int(size[1]) if size else MOST_COMPUTE_SLICES
    models = catalogue.identify(accelerator, GKE_LABEL)
    return max((model.mig.get(profile, by_compute) for model in models), default=by_compute)


def _gpu_pool(
    template: NodeTemplate, priority: Priority, instance: InstanceType | None, catalogue: Catalogue
) -> TemplatePool:
    units = priority.cards * gke_partitions_per_card(priority.gpu, priority.partition, catalogue)
    resource = NVIDIA_GPU if priority.gpu or not instance else instance.resource or NVIDIA_GPU
    amounts = {resource: str(units * priority.clients), **(cpu_and_memory(instance) if instance else {})}
    sharing = gke_sharing(priority.sharing, priority.clients, several_cards=units > 1) if priority.sharing else None
    model = catalogue.model_of(instance) if instance and not priority.gpu else ""
    shape = NodeShape(instance.name if instance else "", {}, amounts)
    return TemplatePool(template, [shape], catalogue, sharing=sharing, gpu_model=model)


def auto_provisioned_pools(
    running: Sequence[PoolSpec], classes: Iterable[ComputeClass], catalogue: Catalogue
) -> Iterator[UnknownPool]:
    """A pool for what Autopilot or node auto-provisioning may start, if the names of nodes and pools show either."""
    on_gke = (pool for pool in running if GKE_POOL in pool.labels and pool.nodes)
    if any(pool.labels[GKE_POOL].startswith("nap-") or pool.nodes[0].name.startswith("gk3-") for pool in on_gke):
        template = NodeTemplate(
            kind="pool",
            name="auto-provisioned",
            requirements=(
                Requirement(GKE_CLASS, "NotIn", tuple(each.name for each in classes)),
                Requirement(GKE_POOL, "NotIn", tuple(each.labels.get(GKE_POOL, "") for each in running)),
            ),
            supplies=_supplies,
        )
        yield UnknownPool(template, _ANY_ACCELERATOR, catalogue, lambda _: True)

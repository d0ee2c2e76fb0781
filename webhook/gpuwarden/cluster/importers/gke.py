"""GKE node pools, from what gcloud prints."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.instance_types import InstanceTypes, is_cpu_only
from gpuwarden.catalogue.models import GKE_LABEL, Catalogue
from gpuwarden.cluster.importers.hardware import (
    Derived,
    any_devices,
    devices_of,
    machine_size,
    unknown_type,
)
from gpuwarden.cluster.inventory.compute_classes import GKE_STRATEGIES, gke_partitions_per_card
from gpuwarden.cluster.inventory.pool import (
    GKE_CLIENTS,
    GKE_PARTITION,
    GKE_POOL,
    GKE_SHARING,
    INSTANCE_TYPE,
    PoolSpec,
    gke_sharing,
)
from gpuwarden.cluster.inventory.templates import ARCH
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.typed import Converter, Spec
from gpuwarden.json_values import KeyPath, as_list, as_map, dig
from gpuwarden.kube.taints import Effect, Taint
from gpuwarden.wording import quote

_COMMAND = "give the output of `gcloud container node-pools list --format json`"
# N1 types have no accelerator unless one is attached, and so are not in the table.
_N1_TYPES = ("n1-", "custom-")
_GPU_TAINT = Taint(key=NVIDIA_GPU, value="present", effect="NoSchedule")
_EFFECTS: dict[str, Effect] = {
    "NO_SCHEDULE": "NoSchedule",
    "PREFER_NO_SCHEDULE": "PreferNoSchedule",
    "NO_EXECUTE": "NoExecute",
}
_Count = Annotated[int, Meta(ge=0)]


class _GcloudTaint(Spec, kw_only=True, frozen=True):
    key: str
    value: str = ""
    effect: Literal["NO_SCHEDULE", "PREFER_NO_SCHEDULE", "NO_EXECUTE"]


class _GpuSharingConfig(Spec, kw_only=True, frozen=True):
    gpu_sharing_strategy: Literal["GPU_SHARING_STRATEGY_UNSPECIFIED", "TIME_SHARING", "MPS"] | None = None
    max_shared_clients_per_gpu: _Count = 0


class _Accelerator(Spec, kw_only=True, frozen=True):
    accelerator_type: str
    accelerator_count: Annotated[int, Meta(ge=1)]
    gpu_partition_size: str = ""
    gpu_sharing_config: _GpuSharingConfig = _GpuSharingConfig()


class _NodeConfig(Spec, kw_only=True, frozen=True):
    machine_type: str
    labels: dict[str, str] = {}
    taints: tuple[_GcloudTaint, ...] = ()
    accelerators: tuple[_Accelerator, ...] = ()


class _Autoscaling(Spec, kw_only=True, frozen=True):
    enabled: bool = False
    autoprovisioned: bool = False
    max_node_count: _Count = 0
    total_max_node_count: _Count = 0


class _GcloudNodePool(Spec, kw_only=True, frozen=True):
    name: Annotated[str, Meta(min_length=1)]
    config: _NodeConfig
    locations: tuple[str, ...] = ()
    autoscaling: _Autoscaling = _Autoscaling()

    @property
    def max_nodes(self) -> int | None:
        """The most nodes that it can have. Unknown without autoscaling: initialNodeCount does not follow a resize."""
        scaling = self.autoscaling
        if not scaling.enabled:
            return None
        return scaling.total_max_node_count or scaling.max_node_count * len(self.locations) or None


def pools_from_gcloud(source: Source, types: InstanceTypes, catalogue: Catalogue) -> Derived:
    """The pools in the output of `node-pools list`, `node-pools describe` or `clusters describe`."""
    warnings: list[Problem] = []
    pools = [pool for each in read_all(source) for pool in _GkeImporter(each, types, catalogue, warnings).pools()]
    if not pools:
        raise InputError(Problem(source.name, 1, f"holds no node pool; {_COMMAND}"))
    # GKE adds this taint itself, but only in a cluster that has a pool without GPUs.
    if any(NVIDIA_GPU not in pool.allocatable for pool in pools):
        pools = [_with_gpu_taint(pool) if GKE_LABEL in pool.labels else pool for pool in pools]
    return Derived(pools, warnings)


def _with_gpu_taint(pool: PoolSpec) -> PoolSpec:
    has_it = any(taint.key == NVIDIA_GPU for taint in pool.taints)
    return pool if has_it else replace(pool, taints=(*pool.taints, _GPU_TAINT))


class _GkeImporter(Struct, frozen=True):
    document: Document
    types: InstanceTypes
    catalogue: Catalogue
    warnings: list[Problem]

    def pools(self) -> list[PoolSpec]:
        converter = Converter(self.document, [], ignored=[])
        converter.refuse_duplicates()
        found: dict[KeyPath, _GcloudNodePool] = {
            path: converter.convert(dig(self.document.value, path), _GcloudNodePool, path) for path in self._paths()
        }
        if converter.problems:
            raise InputError(*converter.problems)
        if made := [path for path, each in found.items() if each.autoscaling.autoprovisioned]:
            message = "GKE made this pool by itself, and may make others that the inventory lacks"
            self.warnings.append(self.document.problem(made[0], message))
        return [self._pool(each, path) for path, each in found.items()]

    def _paths(self) -> Iterator[KeyPath]:
        value = self.document.value
        tops: list[KeyPath] = [(at,) for at in range(len(value))] if type(value) is list else [()]
        for top in tops:
            item = as_map(dig(value, top))
            if "nodePools" in item:
                yield from ((*top, "nodePools", at) for at in range(len(as_list(item["nodePools"]))))
            elif "config" in item:
                yield top
            else:
                raise InputError(self.document.problem(top, f"is no node pool; {_COMMAND}"))

    def _pool(self, given: _GcloudNodePool, path: KeyPath) -> PoolSpec:
        config = given.config
        machine = self.types.find("gcp", config.machine_type)
        pool = PoolSpec(
            name=given.name,
            labels={GKE_POOL: given.name, INSTANCE_TYPE: config.machine_type}
            | ({ARCH: machine.arch} if machine and machine.arch else {})
            | config.labels,
            taints=tuple(Taint(key=each.key, value=each.value, effect=_EFFECTS[each.effect]) for each in config.taints),
            allocatable=machine_size(machine) if machine else {},
            max_nodes=given.max_nodes,
        )
        if config.accelerators:
            return self._with_gpus(pool, config.accelerators[0])
        if machine:
            # Partial, since the file does not give the label by which GKE names the card.
            allocatable = devices_of(machine) | pool.allocatable
            return replace(pool, allocatable=allocatable, gpu_model=self.catalogue.model_of(machine), partial=True)
        if is_cpu_only("gcp", config.machine_type) or config.machine_type.startswith(_N1_TYPES):
            return pool
        reason = f"machine type {quote(config.machine_type)} is unknown"
        self.warnings.append(unknown_type(self.document, (*path, "config", "machineType"), reason))
        return replace(pool, allocatable=any_devices(self.types, "gcp"), partial=True)

    def _with_gpus(self, pool: PoolSpec, cards: _Accelerator) -> PoolSpec:
        """The pool with its attached GPUs. GKE offers partitions and shares alike as nvidia.com/gpu."""
        labels, count, sharing = {GKE_LABEL: cards.accelerator_type}, cards.accelerator_count, None
        if profile := cards.gpu_partition_size:
            labels[GKE_PARTITION] = profile
            count *= gke_partitions_per_card(cards.accelerator_type, profile, self.catalogue)
        shared = cards.gpu_sharing_config
        if shared.gpu_sharing_strategy in ("TIME_SHARING", "MPS") and (clients := shared.max_shared_clients_per_gpu):
            strategy = GKE_STRATEGIES[shared.gpu_sharing_strategy]
            labels |= {GKE_SHARING: strategy, GKE_CLIENTS: str(clients)}
            sharing = gke_sharing(strategy, clients, several_cards=count > 1)
            count *= clients
        return replace(
            pool, labels=pool.labels | labels, allocatable={NVIDIA_GPU: count, **pool.allocatable}, sharing=sharing
        )

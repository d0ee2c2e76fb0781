"""All that is known about a cluster's nodes."""

from gpuwarden.catalogue.mig import MIG_PREFIX, respelt_profile, slice_memory
from gpuwarden.wording import nearest
from collections.abc import Iterable

from msgspec.structs import replace

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX, NVIDIA_GPU, ResourceFamilies
from gpuwarden.catalogue.models import LABELS, Catalogue, names_no_card
from gpuwarden.cluster.inventory.autoscalers import provisioner_labels, shows_autoscaler
from gpuwarden.cluster.inventory.index import PoolIndex
from gpuwarden.cluster.inventory.pool import Pool, PoolSpec
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool


class Inventory:
    def __init__(self, pools: Iterable[Pool], families: ResourceFamilies, *, stale: bool = False) -> None:
        given = tuple(pools)
        self.pools = tuple(pool for pool in given if not isinstance(pool, UnknownPool))
        # Kept apart, because they can only say that a pod may fit.
        self.unknown_pools = tuple(pool for pool in given if isinstance(pool, UnknownPool))
        self.index, self.unknown_index = PoolIndex(self.pools), PoolIndex(self.unknown_pools)
        self.has_templates = any(isinstance(pool, TemplatePool) for pool in given)
        # Part of it should come from the live cluster, and is old or has not arrived.
        self.stale = stale
        self.offering: dict[str, list[Pool]] = {}
        for pool in self.pools:
            for name in pool.allocatable:
                if pool.most(name):
                    self.offering.setdefault(name, []).append(pool)
        self.accelerators = tuple(name for name in self.offering if families.find(name))
        self.gpu_pools = tuple(pool for pool in self.pools if any(map(pool.most, self.accelerators)))
        self.tainted = any(pool.spec.taints for pool in (*self.gpu_pools, *self.unknown_pools))
        self.shared = any(pool.spec.sharing for pool in self.gpu_pools)
        self.sliced = any(pool.mig_profile for pool in self.gpu_pools)
        # A node that offers its GPUs only through DRA lists no resource, but is labelled like any other.
        with_resource = set(self.gpu_pools)
        self.dra_pools = tuple(
            pool
            for pool in self.pools
            if pool not in with_resource and not all(names_no_card(pool.labels.get(key, "")) for key in LABELS)
        )
        self.card_pools = (*self.gpu_pools, *self.dra_pools)
        self.provisioner_labels = provisioner_labels(given)
        self.autoscaled = self.has_templates or shows_autoscaler(self.pools)
        self.gpu_label_values: dict[str, set[str]] = {}
        for pool in self.card_pools:
            for key, value in pool.labels.items():
                self.gpu_label_values.setdefault(key, set()).add(value)

    def offered_instead(self, name: str) -> str:
        """What is nearest to a resource that no node offers, as a clause. There must be some accelerator."""
        profile = respelt_profile(name) if name.lower().startswith(MIG_PREFIX) else None
        if profile and MIG_PREFIX + profile in self.offering:
            return f"the nearest is {MIG_PREFIX}{profile}"
        if memory := slice_memory(name) or slice_memory(MIG_PREFIX + (profile or "")):
            if slices := [each for each in self.accelerators if slice_memory(each)]:
                size = name.partition("mig-")[2][:2]
                best = min(slices, key=lambda each: (abs((slice_memory(each) or 0) - memory), f"mig-{size}" not in each))
                return f"the nearest is {best}"
            if single := next((pool for pool in self.gpu_pools if pool.mig_profile), None):
                return f"{single.title} offers {single.mig_profile} slices as {NVIDIA_GPU}"
        best = nearest(name, self.accelerators) or self.accelerators[0]
        return f"{self.offering[best][0].title} offers {best}"


def seen_pool(spec: PoolSpec, declared: Iterable[Pool], catalogue: Catalogue, families: ResourceFamilies) -> Pool:
    """Running nodes of a declared pool take from it what their labels cannot say."""
    pool = Pool(spec, catalogue, declared=False)

    def devices(of: Pool) -> set[tuple[str, object]]:
        # A DeviceClass's own name stands for devices that the node may list under another as well.
        offered = (
            (name, amount) for name, amount in of.allocatable.items() if not name.startswith(DEVICE_CLASS_PREFIX)
        )
        return {(name, amount) for name, amount in offered if amount and families.find(name)}

    for each in declared:
        if each.labels.items() <= spec.labels.items() and devices(each) == devices(pool):
            known = each.spec
            spec = replace(
                spec, sharing=known.sharing or spec.sharing, gpu_model=known.gpu_model, mig_profile=known.mig_profile
            )
            return Pool(replace(spec, name=known.name), catalogue, declared=True)
    return pool

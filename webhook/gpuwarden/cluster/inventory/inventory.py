"""All that is known about a cluster's nodes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from msgspec.structs import replace

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX, NVIDIA_GPU, ResourceFamilies
from gpuwarden.catalogue.mig import MIG_PREFIX, respelt_profile, slice_memory
from gpuwarden.catalogue.models import (
    AUTO_MODE_LABEL,
    AZURE_LABEL,
    GKE_LABEL,
    KARPENTER_LABEL,
    LABELS,
    Catalogue,
    names_a_card,
)
from gpuwarden.cluster.inventory.pool import GKE_CLASS, Pool, PoolSpec
from gpuwarden.cluster.inventory.templates import TemplatePool, UnknownPool
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.kube.taints import Taint
from gpuwarden.wording import nearest
from gpuwarden.work import STEPS_TO_SPELL, counted_cache, spend

P = TypeVar("P", bound=Pool)
# The caches' keys come from pods. These bounds on their length and number stop one pod from filling the caches.
_LONGEST_KEPT = 1024
_MOST_ASKED = 32
# By a prefix that a provisioner's nodes have, with or without GPUs: the model label that it understands.
_PROVISIONERS = {
    "karpenter.k8s.aws/": KARPENTER_LABEL,
    "eks.amazonaws.com/instance-": AUTO_MODE_LABEL,
    "karpenter.azure.com/": AZURE_LABEL,
    "cloud.google.com/gke-": GKE_LABEL,
}
# Node groups of these platforms can be at zero too.
_SCALING_GROUPS = (
    "karpenter.sh/",
    "eks.amazonaws.com/",
    "k8s.amazonaws.com/accelerator",
    "alpha.eksctl.io/",
    "kubernetes.azure.com/",
    "cluster.vke.volcengine.com/",
)


class PoolIndex(Generic[P]):
    """Finds pools by label, size and taint. `selecting` and `holding` may give too many, and never too few.

    A set of pools is a bit mask.
    """

    def __init__(self, pools: Sequence[P]) -> None:
        self._pools = pools
        self.all = (1 << len(pools)) - 1
        self._with_taint: dict[Taint, int] = {}
        self._with_sizes: dict[str, int] = {}
        for at, pool in enumerate(pools):
            if isinstance(pool, TemplatePool):
                self._with_sizes[pool.sizes_key] = self._with_sizes.get(pool.sizes_key, 0) | 1 << at
            for taint in pool.spec.taints:
                self._with_taint[taint] = self._with_taint.get(taint, 0) | 1 << at
        self._meeting = counted_cache(self._find_meeting, 1024)
        self._holding = counted_cache(self._find_holding, 1024)

    def pools_in(self, mask: int) -> Iterator[P]:
        while mask:
            lowest = mask & -mask
            yield self._pools[lowest.bit_length() - 1]
            mask ^= lowest

    def same_sizes(self, pool: P) -> int:
        return self._with_sizes[pool.sizes_key] if isinstance(pool, TemplatePool) else 0

    def selecting(self, terms: Sequence[NodeSelectorTerm]) -> int:
        if sum(map(len, terms)) > _MOST_ASKED:
            return self.all
        found = 0
        for term in terms:
            mask = self.all
            for requirement in term:
                values = requirement.values
                if (
                    len(requirement.key) + len(requirement.operator) + len(values) + sum(map(len, values))
                    <= _LONGEST_KEPT
                ):
                    mask &= self._meeting(requirement)
                if not mask:
                    break
            found |= mask
        return found

    def holding(self, amounts: Mapping[str, Amount], accelerators: Collection[str]) -> int:
        mask = self.all
        for name, amount in amounts.items() if len(amounts) <= _MOST_ASKED else ():
            if len(name) <= _LONGEST_KEPT:
                mask &= self._holding(name, amount, name in accelerators)
        return mask

    def untolerated(self, mask: int, tolerations: Sequence[JsonMap]) -> Iterator[tuple[Taint, int]]:
        """Each taint of these pools that is not tolerated, with the pools that have it."""
        spend(len(tolerations) + len(self._with_taint))
        keys = {key if type(key := each.get("key")) is str else "" for each in tolerations}
        return (
            (taint, pools & mask)
            for taint, pools in self._with_taint.items()
            if pools & mask and not ((taint.key in keys or "" in keys) and taint.tolerated_by(tolerations))
        )

    def _find_meeting(self, requirement: Requirement) -> int:
        return self._where(lambda pool: pool.meeting(requirement))

    def _find_holding(self, name: str, amount: Amount, accelerator: bool) -> int:
        return self._where(lambda pool: pool.holding(name, amount, accelerator=accelerator))

    def _where(self, nodes: Callable[[P], int]) -> int:
        return sum(1 << at for at, pool in enumerate(self._pools) if nodes(pool))


class Inventory:
    """All of a cluster's pools, declared, running or yet to be started, with what rules often ask of them."""

    def __init__(self, pools: Iterable[Pool], families: ResourceFamilies, *, stale: bool = False) -> None:
        given = tuple(pools)
        self.pools = tuple(pool for pool in given if not isinstance(pool, UnknownPool))
        # Kept apart, because they can only say that a pod may fit.
        self.unknown_pools = tuple(pool for pool in given if isinstance(pool, UnknownPool))
        self.index, self.unknown_index = PoolIndex(self.pools), PoolIndex(self.unknown_pools)
        self.has_declared = any(pool.declared for pool in self.pools)
        self.has_templates = any(isinstance(pool, TemplatePool) for pool in given)
        # Part of it should come from the live cluster, and is old or has not arrived.
        self.stale = stale
        self.offering: dict[str, list[Pool]] = {}  # by resource, the pools that have some
        for pool in self.pools:
            for name in pool.allocatable:
                if pool.most(name):
                    self.offering.setdefault(name, []).append(pool)
        self.accelerators = tuple(name for name in self.offering if families.find(name))
        self.gpu_pools = tuple(pool for pool in self.pools if any(map(pool.most, self.accelerators)))
        self.tainted = any(pool.spec.taints for pool in (*self.gpu_pools, *self.unknown_pools))
        self.class_taints = {taint for pool in given for taint in pool.spec.taints if taint.key == GKE_CLASS}
        self.shared = any(pool.spec.sharing for pool in self.gpu_pools)
        self.sliced = any(pool.mig_profile for pool in self.gpu_pools)
        # A node that offers its GPUs only through DRA lists no resource, but is labelled like any other.
        with_resource = set(self.gpu_pools)
        self.dra_pools = tuple(pool for pool in self.pools if pool not in with_resource and names_a_card(pool.labels))
        self.card_pools = (*self.gpu_pools, *self.dra_pools)  # all that have GPUs, however they offer them
        self.provisioner_labels = _provisioner_labels(given)
        self.autoscaled = self.has_templates or _shows_autoscaler(self.pools)
        # The nodes show an autoscaler, and no NodePool or ComputeClass says what it may start.
        self.has_unseen_autoscaler = self.autoscaled and not self.has_templates
        self.gpu_label_values: dict[str, set[str]] = {}
        for pool in self.card_pools:
            for key, value in pool.labels.items():
                self.gpu_label_values.setdefault(key, set()).add(value)

    def offered_instead(self, name: str) -> str:
        """What is nearest to a resource that no node offers, as a clause. There must be some accelerator."""
        spend(len(self.gpu_pools) + STEPS_TO_SPELL * len(self.accelerators))
        profile = respelt_profile(name) if name.lower().startswith(MIG_PREFIX) else None
        if profile and MIG_PREFIX + profile in self.offering:
            return f"the nearest is {MIG_PREFIX}{profile}"
        if memory := slice_memory(name) or slice_memory(MIG_PREFIX + (profile or "")):
            if slices := [each for each in self.accelerators if slice_memory(each)]:
                size = name.partition("mig-")[2][:2]
                best = min(
                    slices, key=lambda each: (abs((slice_memory(each) or 0) - memory), f"mig-{size}" not in each)
                )
                return f"the nearest is {best}"
            if single := next((pool for pool in self.gpu_pools if pool.mig_profile), None):
                return f"{single.title} offers {single.mig_profile} slices as {NVIDIA_GPU}"
        best = nearest(name, self.accelerators) or self.accelerators[0]
        return f"{self.offering[best][0].title} offers {best}"


def seen_pool(spec: PoolSpec, declared: Iterable[Pool], catalogue: Catalogue, families: ResourceFamilies) -> Pool:
    """The Pool for running nodes. If they match a declared pool, they take its name, sharing, model and profile."""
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


def _provisioner_labels(pools: Sequence[Pool]) -> tuple[str, ...]:
    """The model labels that the cluster's provisioners can make a node for."""
    keys = {key for pool in pools for key in pool.label_keys}
    found = {label for prefix, label in _PROVISIONERS.items() if any(key.startswith(prefix) for key in keys)}
    if any("auto" in pool.values_of("eks.amazonaws.com/compute-type") for pool in pools):
        found.add(AUTO_MODE_LABEL)
    found.update(pool.template.model_label for pool in pools if isinstance(pool, TemplatePool))
    return tuple(label for label in LABELS if label in found)


def _shows_autoscaler(pools: Iterable[Pool]) -> bool:
    return any(key.startswith((*_PROVISIONERS, *_SCALING_GROUPS)) for pool in pools for key in pool.label_keys)

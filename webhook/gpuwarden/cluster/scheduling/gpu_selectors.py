"""Which selectors and tolerations take a pod to GPU nodes, going by the inventory and by the names of labels."""

import re
from itertools import chain

from msgspec import Struct

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.nodes import is_lasting
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.json_values import JsonMap, KeyPath, as_list, as_map, as_text
from gpuwarden.kube.pod import REQUIRED_AFFINITY
from gpuwarden.kube.selectors import Requirement, from_node_name, label_text
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.limits import LONGEST_NAME
from gpuwarden.regex import regex
from gpuwarden.wording import quote
from gpuwarden.work import spend
from gpuwarden.workload.gpu_pod import GpuPod

_GPU_KEY = regex(r"^nvidia\.com/|(gpu|accelerator|pci-([0-9]+_)?10de)[^/]*$", re.IGNORECASE)
_GPU_VALUE = regex(r"gpu", re.IGNORECASE)
_DENIES_GPU = regex(r"^(false|no|none|off|disabled|0)$|(^|[-_./])(cpu|(no|non|not|without)[-_.]?gpu)", re.IGNORECASE)
# Any node may have these, even if today only GPU nodes have some value.
_GENERAL_LABEL = regex(r"/(os|arch|zone|region|capacity-?type|gke-spot|scalesetpriority)$", re.IGNORECASE)


class GpuSelector(Struct, frozen=True):
    """A requirement that selects GPU nodes."""

    requirement: Requirement
    path: KeyPath
    pool: Pool | None  # a GPU pool that meets it
    sure: bool  # not merely a value that speaks of GPUs, such as `pool: gpu`


class GpuToleration(Struct, frozen=True):
    """A toleration that opens GPU nodes."""

    taint: str  # in words
    path: KeyPath
    has_key: bool


class GpuNodes:
    """Finds the selector or toleration by which one pod asks for GPU nodes."""

    def __init__(self, pod: GpuPod, inventory: Inventory, catalogue: Catalogue, families: ResourceFamilies) -> None:
        self._pod, self._inventory, self._catalogue, self._families = pod, inventory, catalogue, families
        self._known = bool(inventory.card_pools) and not inventory.stale

    def selector(self) -> GpuSelector | None:
        """The first requirement that surely selects GPU nodes, or else the first that seems to."""
        guess = None
        for need, path in self._requirements():
            if not self._picks_a_label(need):
                continue
            pool = self._gpu_pool_with(need)
            sure = bool(pool) or self._is_gpu_label(need)
            by_value = bool(need.values) and all(map(_names_gpu, need.values))
            if (sure or by_value) and not any(_carries(other, need) for other in self._other_pools):
                if sure:
                    return GpuSelector(need, path, pool, sure)
                guess = guess or GpuSelector(need, path, pool, sure)
        return guess

    def toleration(self) -> GpuToleration | None:
        """The first toleration that lets the pod onto GPU nodes, unless its selectors keep it off them anyway."""
        for at, toleration in enumerate(map(as_map, as_list(self._pod.spec.get("tolerations")))):
            if (taint := self._tolerated(toleration)) and not self._kept_off:
                return GpuToleration(taint, (*self._pod.path, "tolerations", at), bool(toleration.get("key")))
        return None

    def _requirements(self) -> list[tuple[Requirement, KeyPath]]:
        pod = self._pod
        found = [(need, (*pod.path, "nodeSelector", need.key)) for need in pod.node_selector()]
        if name := as_text(pod.spec.get("nodeName")):
            found.append((from_node_name(name), (*pod.path, "nodeName")))
        needs = dict.fromkeys(chain.from_iterable(pod.node_terms() or ()))
        return found + [(need, (*pod.path, *REQUIRED_AFFINITY)) for need in needs]

    @staticmethod
    def _picks_a_label(need: Requirement) -> bool:
        positive = need.operator in ("In", "Exists", "Gt")
        return positive and len(need.key) <= LONGEST_NAME and not _GENERAL_LABEL.search(need.key)

    def _is_gpu_label(self, need: Requirement) -> bool:
        if need.operator == "In" and all(map(_DENIES_GPU.search, need.values)):
            return False
        return need.key in self._catalogue.labels or _is_gpu_key(need.key)

    def _gpu_pool_with(self, need: Requirement) -> Pool | None:
        pools = self._inventory.card_pools if self._known else ()
        return next((pool for pool in pools if _carries(pool, need)), None)

    def _tolerated(self, toleration: JsonMap) -> str:
        """The GPU taint that it opens, in words; "" for none."""
        key, value = as_text(toleration.get("key")), label_text(toleration.get("value"))
        if toleration.get("effect") == "PreferNoSchedule" or len(key) > LONGEST_NAME:
            return ""
        for taint, pool in self._reserving_taints.items():
            if taint.tolerated_by([toleration]):
                return f"the taint {taint} of {pool.title}"
        if not key:
            blanket = toleration.get("operator") == "Exists" and toleration.get("effect") != "NoExecute"
            return "every taint, and so those of GPU nodes" if blanket and not self._known else ""
        named = self._families.find(key) or _is_gpu_key(key) or _names_gpu(value)
        if not named or _DENIES_GPU.search(value):
            return ""
        return f"the GPU taint {quote(f'{key}={value}' if value else key)}"

    @lazy
    def _fit(self) -> NodeFit:
        return NodeFit(self._pod, self._inventory)

    @lazy
    def _other_pools(self) -> list[Pool]:
        with_cards = set(self._inventory.card_pools)
        return [pool for pool in self._inventory.pools if pool not in with_cards]

    @lazy
    def _reserving_taints(self) -> dict[Taint, Pool]:
        """The taints that only GPU nodes have, in the pools where the pod can land."""
        if not self._known:
            return {}
        elsewhere = {taint for pool in self._other_pools for taint in pool.spec.taints}
        return {
            taint: pool
            for pool in self._fit.fitting(tolerable=())
            for taint in pool.spec.taints
            if taint not in elsewhere and is_lasting(taint)
        }

    @lazy
    def _kept_off(self) -> bool:
        """Whether its own selectors rule GPU nodes out, whatever it tolerates."""
        if self._known and not any(map(self._fit.selected, self._inventory.card_pools)):
            return True
        return all(any(map(self._shuns_gpus, term)) for term in self._pod.placements())

    def _shuns_gpus(self, need: Requirement) -> bool:
        if self._known or not (need.key in self._catalogue.labels or _is_gpu_key(need.key)):
            return False
        if need.operator == "In":
            return all(map(_DENIES_GPU.search, need.values))
        return need.operator == "DoesNotExist" or (need.operator == "NotIn" and "true" in need.values)


def _is_gpu_key(key: str) -> bool:
    return len(key) <= LONGEST_NAME and bool(_GPU_KEY.search(key)) and not _DENIES_GPU.search(key.rpartition("/")[2])


def _names_gpu(value: str) -> bool:
    return bool(_GPU_VALUE.search(value)) and not _DENIES_GPU.search(value)


def _carries(pool: Pool, need: Requirement) -> bool:
    """Whether the pool is known to meet the requirement. `Pool.meeting` also counts a label that it only may have."""
    spend(4)
    return any(True for _ in pool.values_of(need.key)) and bool(pool.meeting(need))

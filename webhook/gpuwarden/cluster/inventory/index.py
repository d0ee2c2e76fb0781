"""Narrows hundreds of pools to those worth a closer look. A set of pools is a bit mask."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.inventory.templates import TemplatePool
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.kube.taints import Taint

P = TypeVar("P", bound=Pool)
# The caches' keys come from pods. These bounds on their length and number stop one pod from filling the caches.
_LONGEST_KEPT = 1024
_MOST_ASKED = 32


class PoolIndex(Generic[P]):
    """Finds pools by label, size and taint. `selecting` and `holding` may give too many, and never too few."""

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
        self._meeting = lru_cache(maxsize=1024)(self._find_meeting)
        self._holding = lru_cache(maxsize=1024)(self._find_holding)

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

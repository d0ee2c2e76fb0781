"""The most that a ClusterQueue can get when every other queue is empty, by Kueue's arithmetic."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from weakref import WeakKeyDictionary

from gpuwarden.cluster.facts.queue_specs import ClusterQueue, Cohort, Quota, ResourceGroup
from gpuwarden.cluster.facts.snapshot import Facts

_Pair = tuple[str, str]  # a flavor and a resource
_NO_QUOTA = Quota()


class CohortTree:
    """All cohorts, each with the sum of its own quota and what its members lend. Amounts are in thousandths."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Mapping[str, Cohort]) -> None:
        self._parents = {name: cohort.parent for name, cohort in cohorts.items() if cohort.parent}
        self._quotas = {name: _by_pair(cohort.groups) for name, cohort in cohorts.items()}
        self._totals: dict[str, Counter[_Pair]] = defaultdict(Counter)
        for name, quotas in self._quotas.items():
            self._totals[name].update({pair: quota.nominal for pair, quota in quotas.items()})
        for queue in queues:
            for pair, quota in _by_pair(queue.groups).items() if queue.cohort else ():
                self._totals[queue.cohort][pair] += _lent(quota.nominal, quota)
        self._add_children_to_parents()

    def _add_children_to_parents(self) -> None:
        """From the leaves up. A cohort in a cycle is never reached, and its sum is never asked for."""
        children_left = Counter(self._parents.values())
        ready = [name for name in self._parents if not children_left[name]]
        while ready:
            name = ready.pop()
            parent = self._parents[name]
            for pair, total in self._totals[name].items():
                self._totals[parent][pair] += _lent(total, self._quotas[name].get(pair, _NO_QUOTA))
            children_left[parent] -= 1
            if not children_left[parent] and parent in self._parents:
                ready.append(parent)

    def ancestry(self, cohort: str) -> list[str] | None:
        """The cohort and all above it, the root first. None if they form a cycle."""
        seen: dict[str, None] = {}
        while cohort:
            if cohort in seen:
                return None
            seen[cohort] = None
            cohort = self._parents.get(cohort, "")
        return list(reversed(seen))

    def most(self, ancestry: Sequence[str], pair: _Pair, own: Quota) -> int:
        """For a queue with this quota of its own, below these cohorts."""
        most = None
        for name in ancestry:
            total = self._totals[name][pair]
            most = _with_borrowing(total, self._quotas.get(name, {}).get(pair, _NO_QUOTA), most)
        return _with_borrowing(own.nominal, own, most)


def _by_pair(groups: Iterable[ResourceGroup]) -> dict[_Pair, Quota]:
    return {
        (flavor, resource): quota
        for group in groups
        for flavor, quotas in group.flavors.items()
        for resource, quota in quotas.items()
    }


def _lent(total: int, quota: Quota) -> int:
    return total if quota.lending_limit is None else min(total, quota.lending_limit)


def _with_borrowing(total: int, quota: Quota, parents_most: int | None) -> int:
    if parents_most is None:
        return total
    most = total - _lent(total, quota) + parents_most
    return most if quota.borrowing_limit is None else min(most, total + quota.borrowing_limit)


# Weak keys: a tree goes when either of the facts that it was built from is replaced.
_TREES: WeakKeyDictionary[Facts[ClusterQueue], WeakKeyDictionary[Facts[Cohort], CohortTree]] = WeakKeyDictionary()


def cohort_tree(queues: Facts[ClusterQueue], cohorts: Facts[Cohort]) -> CohortTree:
    """Built once for each snapshot, so that a review costs the same however large the cohort is."""
    by_cohorts = _TREES.setdefault(queues, WeakKeyDictionary())
    if (tree := by_cohorts.get(cohorts)) is None:
        tree = by_cohorts[cohorts] = CohortTree(queues.in_namespace().values(), cohorts.in_namespace())
    return tree

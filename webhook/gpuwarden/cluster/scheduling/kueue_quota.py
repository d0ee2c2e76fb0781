"""What one of Kueue's ClusterQueues can give when every other queue is empty, by Kueue's own arithmetic."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from gpuwarden.cluster.facts.queues import (
    ADMISSION_CHECKS,
    CLUSTER_QUEUES,
    COHORTS,
    KUEUE_GROUP,
    RESOURCE_FLAVORS,
    TOPOLOGIES,
    ClusterQueue,
    Cohort,
    FlavorQuota,
    ResourceGroup,
    from_thousandths,
)
from gpuwarden.cluster.facts.snapshot import Facts
from gpuwarden.cluster.scheduling.kueue import FactSource
from gpuwarden.cluster.scheduling.kueue_flavors import FlavorFilter, Mismatch
from gpuwarden.cluster.scheduling.queue_demand import PODS, PodSetRequest, Shortage, shortage_of
from gpuwarden.kube.quantity import Amount
from gpuwarden.work import spend

# Sharing pod sets out among flavors is bin packing. With more ways than this, we check only sets that fit one flavor.
_MOST_ASSIGNMENTS = 256
_NO_QUOTA = FlavorQuota()
_MULTIKUEUE = f"{KUEUE_GROUP}/multikueue"
_Pair = tuple[str, str]  # a flavor and a resource
_Limits = Mapping[str, Mapping[str, Amount]]  # by flavor, then by resource
# Weak keys: a tree goes when either of the facts that it was built from is replaced.
_TREES: "WeakKeyDictionary[Facts[ClusterQueue], WeakKeyDictionary[Facts[Cohort], CohortTree]]" = WeakKeyDictionary()


class NoFlavor(Struct, frozen=True):
    """A pod set that can take none of the flavors of a resource group."""

    request: PodSetRequest
    group: ResourceGroup
    mismatches: Mapping[str, Mismatch]  # by flavor


class TooLarge(Struct, frozen=True):
    """A resource of which the pods need more than the queue can get, even with the best choice of flavors."""

    shortage: Shortage
    flavor: str
    group: ResourceGroup
    limits: Mapping[str, Amount]  # all of that flavor's
    has_choice: bool  # some pod set could take another flavor
    passed_over: Mapping[str, Mismatch]  # flavors that might have had room, and that only some clusters pass over

    @property
    def is_at_borrowing_limit(self) -> bool:
        quota = self.group.flavors[self.flavor][self.shortage.resource]
        limit = quota.borrowing_limit
        return limit is not None and self.shortage.most == from_thousandths(quota.nominal + limit)


class ClusterQueueQuota:
    """One ClusterQueue, with its flavors and its cohorts."""

    def __init__(self, queue: ClusterQueue, facts: FactSource) -> None:
        self.queue = queue
        self._flavors, self._topologies = facts(RESOURCE_FLAVORS), facts(TOPOLOGIES)
        self._checks = facts(ADMISSION_CHECKS)
        self._filter = FlavorFilter(queue, facts)
        cohorts = facts(COHORTS)
        # Cohort objects are optional. With none known, assume there are none; with only some known, assume nothing.
        self._knows_cohort = cohorts.complete or not (cohorts.stale or cohorts.last_seen)
        self._tree = cohort_tree(facts(CLUSTER_QUEUES), cohorts)
        self._ancestry = self._tree.ancestry(queue.cohort)

    @property
    def has_cohort_cycle(self) -> bool:
        return self._ancestry is None

    def missing(self) -> dict[str, list[str]]:
        """The objects that the queue needs and that do not exist, by kind. Any one makes the whole queue inactive."""
        spend(4 * (len(self.queue.flavors) + len(self.queue.checks)))
        checks = map(self._checks.get, self.queue.checks)
        # With MultiKueue, the Topologies are in the worker clusters.
        is_local = all(check and check.controller != _MULTIKUEUE for check in checks)
        flavors = filter(None, map(self._flavors.get, self.queue.flavors if is_local else ()))
        missing = {
            RESOURCE_FLAVORS.kind: _absent(self.queue.flavors, self._flavors),
            ADMISSION_CHECKS.kind: _absent(self.queue.checks, self._checks),
            TOPOLOGIES.kind: _absent((flavor.topology for flavor in flavors if flavor.topology), self._topologies),
        }
        return {kind: names for kind, names in missing.items() if names}

    def inactive_checks(self) -> list[str]:
        return [name for name in self.queue.checks if (check := self._checks.get(name)) and check.inactive]

    def uncovered(self, requests: Sequence[PodSetRequest]) -> dict[str, PodSetRequest]:
        """The resources for which the queue has no quota at all, each with the first set that asks for it."""
        covered = {PODS, *(name for group in self.queue.groups for name in group.covered)}
        return {name: each for each in reversed(requests) for name in each.per_pod if name not in covered}

    def no_room(self, at_once: Sequence[Sequence[PodSetRequest]]) -> NoFlavor | TooLarge | None:
        """Why one of these groups of pods can never be admitted. None if each can be.

        A reason that holds however Kueue is set up is preferred, and then one about devices.
        """
        unsure = None
        for group in sorted(self.queue.groups, key=lambda each: not any("/" in name for name in each.covered)):
            limits = {flavor: self._limits(group, flavor) for flavor in group.flavors}
            for together in at_once if limits else ():
                spend(len(together) * (2 + len(group.covered) // 4))
                requests = [each for each in together if not each.per_pod.keys().isdisjoint(group.covered)]
                mismatches = [
                    {flavor: found for flavor in group.flavors if (found := self._filter.mismatch(request, flavor))}
                    for request in requests
                ]
                sure = [{flavor: each for flavor, each in found.items() if each.is_sure} for found in mismatches]
                if obstacle := _no_room_in(group, limits, requests, sure):
                    return obstacle
                if not unsure and sure != mismatches:
                    unsure = _no_room_in(group, limits, requests, mismatches)
        return unsure

    def _limits(self, group: ResourceGroup, flavor: str) -> dict[str, Amount]:
        """The most that the queue can get of each resource in a flavor, leaving out those where we cannot tell."""
        spend(4 + len(group.covered) * (12 + 4 * len(self._ancestry or ())))
        quotas, limits = group.flavors[flavor], {}
        for resource in group.covered:
            if resource in quotas and (most := self._most(flavor, resource, quotas[resource])) is not None:
                limits[resource] = from_thousandths(most)
        return limits

    def _most(self, flavor: str, resource: str, quota: FlavorQuota) -> int | None:
        if not self.queue.cohort:
            return quota.nominal
        if self._knows_cohort and self._ancestry is not None:
            return self._tree.most(self._ancestry, (flavor, resource), quota)
        return None if quota.borrowing_limit is None else quota.nominal + quota.borrowing_limit


def _absent(names: Iterable[str], facts: Facts[Any]) -> list[str]:
    return [name for name in dict.fromkeys(names) if facts.complete and facts.get(name) is None]


def _no_room_in(
    group: ResourceGroup,
    limits: _Limits,
    requests: Sequence[PodSetRequest],
    mismatches: Sequence[Mapping[str, Mismatch]],
) -> NoFlavor | TooLarge | None:
    """Why the requests do not fit in one resource group, where each may take all flavors but its `mismatches`."""
    choices = []
    for request, ruled_out in zip(requests, mismatches, strict=True):
        choices.append([flavor for flavor in group.flavors if flavor not in ruled_out])
        if not choices[-1]:
            return NoFlavor(request, group, ruled_out)
    if not (found := _least_shortage(requests, choices, limits)):
        return None
    flavor, shortage = found
    passed_over = {name: each for ruled_out in mismatches for name, each in ruled_out.items() if not each.is_sure}
    return TooLarge(shortage, flavor, group, limits[flavor], max(map(len, choices)) > 1, passed_over)


def _least_shortage(
    requests: Sequence[PodSetRequest], choices: Sequence[Sequence[str]], limits: _Limits
) -> tuple[str, Shortage] | None:
    """The flavor that is short under the best assignment, and by what, if no assignment will do.

    Each request takes one of its `choices`, and those that take the same flavor share its `limits`.
    """
    large_enough = []
    for request, flavors in zip(requests, choices, strict=True):
        shortages = {flavor: short for flavor in flavors if (short := shortage_of([request], limits[flavor]))}
        large_enough.append([flavor for flavor in flavors if flavor not in shortages])
        if not large_enough[-1]:
            return min(shortages.items(), key=lambda each: each[1].excess)
    if len(requests) == 1:
        return None
    if math.prod(map(len, large_enough)) > _MOST_ASSIGNMENTS:
        forced = ((each, flavors[0]) for each, flavors in zip(requests, large_enough, strict=True) if len(flavors) == 1)
        return _shortage_with(forced, limits)
    found = []
    for assignment in product(*large_enough):
        if not (shared := _shortage_with(zip(requests, assignment, strict=True), limits)):
            return None
        found.append(shared)
    return min(found, key=lambda each: each[1].excess)


def _shortage_with(assignment: Iterable[tuple[PodSetRequest, str]], limits: _Limits) -> tuple[str, Shortage] | None:
    by_flavor: dict[str, list[PodSetRequest]] = {}
    for request, flavor in assignment:
        spend(2)
        by_flavor.setdefault(flavor, []).append(request)
    for flavor, requests in by_flavor.items():
        if shortage := shortage_of(requests, limits[flavor]):
            return flavor, shortage
    return None


class CohortTree:
    """All cohorts, each with the sum of its own quota and what its members lend. Amounts are in thousandths."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Mapping[str, Cohort]) -> None:
        self._parents = {name: cohort.parent for name, cohort in cohorts.items() if cohort.parent}
        self._quotas = {name: quotas_by_pair(cohort.groups) for name, cohort in cohorts.items()}
        self._totals: dict[str, Counter[_Pair]] = defaultdict(Counter)
        for name, quotas in self._quotas.items():
            self._totals[name].update({pair: quota.nominal for pair, quota in quotas.items()})
        for queue in queues:
            for pair, quota in quotas_by_pair(queue.groups).items() if queue.cohort else ():
                self._totals[queue.cohort][pair] += _lent(quota.nominal, quota)
        self._add_children_to_parents()

    def _add_children_to_parents(self) -> None:
        """Add what each cohort lends to its parent, from the leaves up. One in a cycle is never reached."""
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

    def most(self, ancestry: Sequence[str], pair: _Pair, own: FlavorQuota) -> int:
        """The most that a queue can ever get: its own quota, plus what it may borrow from these cohorts."""
        most = None
        for name in ancestry:
            total = self._totals[name][pair]
            most = _with_borrowing(total, self._quotas.get(name, {}).get(pair, _NO_QUOTA), most)
        return _with_borrowing(own.nominal, own, most)


def quotas_by_pair(groups: Iterable[ResourceGroup]) -> dict[_Pair, FlavorQuota]:
    return {
        (flavor, resource): quota
        for group in groups
        for flavor, quotas in group.flavors.items()
        for resource, quota in quotas.items()
    }


def _lent(total: int, quota: FlavorQuota) -> int:
    """How much of its total a queue or cohort lends to its parent."""
    return total if quota.lending_limit is None else min(total, quota.lending_limit)


def _with_borrowing(total: int, quota: FlavorQuota, parents_most: int | None) -> int:
    """The most that a queue or cohort with this total can get, given the most that its parent can, if it has one."""
    if parents_most is None:
        return total
    most = total - _lent(total, quota) + parents_most
    return most if quota.borrowing_limit is None else min(most, total + quota.borrowing_limit)


def cohort_tree(queues: Facts[ClusterQueue], cohorts: Facts[Cohort]) -> CohortTree:
    """The tree of these facts. It is built once, so that a review costs the same however large a cohort is."""
    by_cohorts = _TREES.setdefault(queues, WeakKeyDictionary())
    if (tree := by_cohorts.get(cohorts)) is None:
        tree = by_cohorts[cohorts] = CohortTree(queues.in_namespace().values(), cohorts.in_namespace())
    return tree

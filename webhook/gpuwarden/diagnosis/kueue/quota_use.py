"""Who has the quota that a Workload waits for: others in its ClusterQueue, or peers in its cohort that borrowed it."""

from collections.abc import Container, Iterator
from itertools import product

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, COHORTS, from_thousandths, read_cluster_queue
from gpuwarden.cluster.scheduling.kueue_quota import cohort_tree, quotas_by_pair
from gpuwarden.diagnosis.cluster_reader import ClusterReader, job_of, once_per_cluster, pods_by_controller
from gpuwarden.diagnosis.creation import last_refused_by_us
from gpuwarden.diagnosis.kueue.updates import refused_stop
from gpuwarden.diagnosis.kueue.verdicts import busy_flavors, shortages
from gpuwarden.diagnosis.kueue.workloads import (
    Obstacle,
    PlaceInKueue,
    ago,
    charges,
    cluster_queues,
    holders_by_queue,
    queue_name_of,
    since,
    workloads_scope,
)
from gpuwarden.diagnosis.node_info import PodInfo, who_holds
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import condition_of, controller_of, has_condition, name_of, namespace_of, show_age
from gpuwarden.kube.quantity import Amount, amounts_in, quantity_or_none, show_amount
from gpuwarden.wording import quote

_MOST_FLAVORS = 3
_MOST_PEERS = 2
_WAIT = "wait for admitted workloads to end, end one, or have the ClusterQueue's quota raised"
_Pair = tuple[str, str]  # a flavor and a resource


def reserved_by(queue: JsonMap, figure: str = "total") -> dict[_Pair, Amount]:
    """What a ClusterQueue or a LocalQueue has given out: in `total`, or the part that is `borrowed`."""
    return {
        (as_text(flavor.get("name")), as_text(resource.get("name"))): quantity_or_none(resource.get(figure)) or 0
        for flavor in map(as_map, as_list(dig(queue, ("status", "flavorsReservation"))))
        for resource in map(as_map, as_list(flavor.get("resources")))
    }


def nominal_of(queue: JsonMap) -> dict[_Pair, Amount]:
    quotas = quotas_by_pair(read_cluster_queue(queue).groups)
    return {pair: from_thousandths(quota.nominal) for pair, quota in quotas.items()}


class QuotaUse:
    """The use of the resources that Kueue's verdict calls short, or else of the workload's devices."""

    def __init__(self, place: PlaceInKueue, verdict: str, devices: list[str], cluster: ClusterReader) -> None:
        self._place, self._verdict, self._cluster = place, verdict, cluster
        self._namespace, self._name = namespace_of(place.held), place.cluster_queue_name
        self._cohort = read_cluster_queue(place.cluster_queue).cohort
        self._nominal = nominal_of(place.cluster_queue)
        self._reserved = reserved_by(place.cluster_queue or place.local_queue)
        known, short = list(self._nominal if place.cluster_queue else self._reserved), shortages(verdict)
        pairs = [each for each in known if (each in short if verdict else each[1] in devices)]
        self._pairs = sorted(pairs, key=lambda each: each[0] not in busy_flavors(verdict))[:_MOST_FLAVORS]
        self._busy = [each for each in self._pairs if each[0] in busy_flavors(verdict)]

    def figures(self) -> Iterator[str]:
        for pair in self._pairs:
            yield self._own_figure(pair)
            for peer, borrowed in self._borrowers(pair)[:_MOST_PEERS]:
                _, users = _users(self._cluster, self._namespace, peer, "", pair)
                figure = f"ClusterQueue {quote(peer)} has borrowed {show_amount(pair[1], borrowed)} from the cohort"
                yield figure + (f", and runs {users}" if users else "")

    def way_out(self, own_pods: Container[str]) -> Obstacle:
        """The remedy for quota that is in use, with what more there is to say of those who hold it."""
        sources = [(queue, pair) for pair in self._busy for queue in (self._name, *dict(self._borrowers(pair)))]
        for find, (queue, pair) in product((_evicted_holder, _idle_holder), sources):
            if found := find(self._cluster, self._namespace, queue, pair):
                return found
        if lent := next((each for each in self._busy if self._borrowers(each)), None):
            return Obstacle("", self._for_borrowed(lent), waiting_may_cure=True)
        if self._busy and not self._place.cluster_queue and not any(map(self._reserved.get, self._busy)):
            problem = "the quota is with other queues, of that ClusterQueue or of its cohort"
            return Obstacle(
                problem, "wait for their workloads to end, or ask the platform team who has it", waiting_may_cure=True
            )
        holders = {
            job_of(each)
            for pair in self._busy
            for each, _ in _charged(self._cluster, self._namespace, self._name, pair)
        }
        if holders and all(
            (each.kind, each.namespace) == ("Pod", self._namespace) and each.name in own_pods for each in holders
        ):
            return Obstacle("its own pods hold that quota", "run fewer pods, or have the ClusterQueue's quota raised")
        return Obstacle("", _WAIT, waiting_may_cure=True)

    def _own_figure(self, pair: _Pair) -> str:
        (flavor, resource), title = pair, f"ClusterQueue {quote(self._name)}"
        what, used = f"{resource} of flavor {quote(flavor)}", show_amount(resource, self._reserved.get(pair, 0))
        if self._place.cluster_queue:
            figure, only = f"{title} has {show_amount(resource, self._nominal[pair])} {what}", ""
            figure += f" besides what cohort {quote(self._cohort)} lends" if self._cohort else ""
            figure += f", with {used} in use" if pair in self._reserved else ""
        else:
            figure, only = f"that queue uses {used} {what} in {title}", self._place.queue
        held, users = _users(self._cluster, self._namespace, self._name, only, pair)
        partly = held < self._reserved.get(pair, 0)
        return figure + (f", {'partly ' * partly}held by {users}" if users else "")

    def _borrowers(self, pair: _Pair) -> list[tuple[str, Amount]]:
        """The other ClusterQueues in its tree of cohorts that run above their own quota, the furthest first."""
        if not self._cohort or pair not in self._busy:
            return []
        borrowers = _borrowers_by_root(self._cluster, pair).get(_root_of(self._cohort, self._cluster), ())
        return [each for each in borrowers if each[0] != self._name]

    def _for_borrowed(self, pair: _Pair) -> str:
        wait = f"wait for workloads of ClusterQueue {quote(self._borrowers(pair)[0][0])} to end"
        requests = as_list(dig(self._place.workload, ("status", "resourceRequests")))
        needed = sum(amounts_in(dig(each, ("resources",))).get(pair[1], 0) for each in requests)
        # Kueue takes quota back only for a workload that fits in the queue's own.
        is_owed = 0 < needed <= self._nominal[pair] - self._reserved.get(pair, 0)
        if is_owed and dig(self._place.cluster_queue, ("spec", "preemption", "reclaimWithinCohort")) != "Any":
            return (
                f"{wait}, or have the platform team set preemption.reclaimWithinCohort to Any in "
                f"ClusterQueue {quote(self._name)}, so that Kueue takes back what it lent"
            )
        return f"{wait}, or have the quota of ClusterQueue {quote(self._name)} raised"


@once_per_cluster
def _evicted_holder(cluster: ClusterReader, namespace: str, queue: str, pair: _Pair) -> Obstacle | None:
    """A Workload that Kueue has evicted, and that has yet to give this quota back."""
    holders = (each for each, _ in _charged(cluster, namespace, queue, pair))
    if not (evicted := next((each for each in holders if has_condition(each, "Evicted")), None)):
        return None
    problem = f"{job_of(evicted)} was evicted {ago(evicted, 'Evicted', cluster.now)}, and still holds its quota"
    if refusal := refused_stop(evicted, cluster):
        return Obstacle(f"{problem}; {refusal.problem}", refusal.remedy, refusal.rule)
    return Obstacle(
        problem, f"wait for its pods to end; if that lasts, have {job_of(evicted)} deleted", waiting_may_cure=True
    )


@once_per_cluster
def _idle_holder(cluster: ClusterReader, namespace: str, queue: str, pair: _Pair) -> Obstacle | None:
    """A Workload that holds this quota while gpuwarden refuses its pods, and so will not end by itself."""
    for workload, _ in _charged(cluster, namespace, queue, pair):
        job, uid = job_of(workload), controller_of(workload).get("uid", "")
        # Kueue keeps the condition only where it is set to wait for pods. Those of this namespace we have listed.
        is_unready = condition_of(workload, "PodsReady").get("status") == "False"
        has_no_pods = job.namespace == namespace and uid not in pods_by_controller(cluster, namespace)
        if (is_unready or has_no_pods) and (when := last_refused_by_us(uid, job.namespace, cluster)):
            return Obstacle(
                f"{job} is not using its quota, as gpuwarden refused its pods {show_age(when, cluster.now)} ago",
                f"have {job} deleted, which frees the quota; `gpuwarden why -n {job.namespace}` says how to mend it",
            )
    return None


def _root_of(cohort: str, cluster: ClusterReader) -> str:
    tree = cohort_tree(cluster.facts.of(CLUSTER_QUEUES), cluster.facts.of(COHORTS))
    return (tree.ancestry(cohort) or [cohort])[0]


@once_per_cluster
def _borrowers_by_root(cluster: ClusterReader, pair: _Pair) -> dict[str, list[tuple[str, Amount]]]:
    found: dict[str, list[tuple[str, Amount]]] = {}
    for name, queue in cluster_queues(cluster).items():
        if borrowed := reserved_by(queue, "borrowed").get(pair):
            found.setdefault(_root_of(read_cluster_queue(queue).cohort, cluster), []).append((name, borrowed))
    return {root: sorted(each, key=lambda peer: -peer[1]) for root, each in found.items()}


def _charged(cluster: ClusterReader, namespace: str, queue: str, pair: _Pair) -> list[tuple[JsonMap, Amount]]:
    """The Workloads that we can see holding some of this in a ClusterQueue, each with how much."""
    return _charged_in(cluster, workloads_scope(cluster, namespace), queue, pair)


@once_per_cluster
def _charged_in(cluster: ClusterReader, namespace: str, queue: str, pair: _Pair) -> list[tuple[JsonMap, Amount]]:
    holders = holders_by_queue(cluster, namespace).get(queue, ())
    amounts = ((each, sum(charge[2] for charge in charges(each) if charge[:2] == pair)) for each in holders)
    return [(each, amount) for each, amount in amounts if amount]


@once_per_cluster
def _users(cluster: ClusterReader, namespace: str, queue: str, local_queue: str, pair: _Pair) -> tuple[Amount, str]:
    """What the Workloads that we can see hold, and their names. With `local_queue`, only those in it."""
    resource = pair[1]
    users = [
        PodInfo(
            namespace_of(each),
            name_of(each),
            job_of(each),
            amounts={resource: held},
            since=since(each, "QuotaReserved"),
        )
        for each, held in _charged(cluster, namespace, queue, pair)
        if not local_queue or (namespace_of(each), queue_name_of(each)) == (namespace, local_queue)
    ]
    return sum(each.amounts[resource] for each in users), who_holds(users, resource, cluster.now)

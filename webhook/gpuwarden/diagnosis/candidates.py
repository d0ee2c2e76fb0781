"""The nodes that one waiting pod may use, and what stands in its way on each."""

from collections.abc import Callable, Collection, Iterator

from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.diagnosis import volume
from gpuwarden.diagnosis.case import scheduling_key
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import once_per_scene
from gpuwarden.diagnosis.node_info import NodeInfo, NodeInfos
from gpuwarden.diagnosis.pod_info import HostPort, PodInfo, host_ports
from gpuwarden.json_values import JsonMap, as_list, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import namespace_of
from gpuwarden.kube.pod import REQUIRED_ANTI_AFFINITY
from gpuwarden.kube.selectors import NodeSelectorTerm, from_expressions, from_labels, matches
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.workload.gpu_pod import GpuPod

DEFAULT_SCHEDULER = "default-scheduler"


class Candidates:
    def __init__(
        self, pod: GpuPod, volumes: list[NodeSelectorTerm], occupancy: NodeInfos, cluster: ClusterReader
    ) -> None:
        self.pod = pod
        self.occupancy = occupancy
        fit = NodeFit(pod, cluster.policy.inventory_in(cluster.facts))
        self.accelerators = fit.accelerators
        self.amounts = {**fit.amounts, "pods": 1}
        self.held_by_volumes = volumes != [()]
        self.in_service: list[NodeInfo] = []
        self.out_of_service: list[NodeInfo] = []  # cordoned, starting or unwell
        for node in occupancy.nodes.values():
            large_enough = all(node.allocatable.get(name, 0) >= amount for name, amount in self.amounts.items())
            selected = large_enough and all(
                any(matches(term, node.labels) for term in terms) for terms in (fit.placements, volumes)
            )
            if selected and self._tolerates(node.taints):
                (self.in_service if self._tolerates(node.passing_taints) else self.out_of_service).append(node)
        self.rivals = self._find_rivals()
        self.usable = [node for node in self.in_service if not self.rivals[node]]

    def has_room(self, node: NodeInfo, leaving: Collection[PodInfo] = ()) -> bool:
        return all(rival in leaving for rival in self.rivals[node]) and not node.lacks(self.amounts, leaving)

    @lazy
    def will_be_bound(self) -> bool:
        """Whether, for all we know, some node has room, or the scheduler can make it by preemption."""
        spec = self.pod.spec
        preempts = spec.get("schedulerName") == DEFAULT_SCHEDULER and spec.get("preemptionPolicy") != "Never"
        priority = spec.get("priority") or 0
        return any(
            self.has_room(node, [each for each in node.holders if preempts and each.priority < priority])
            for node in self.in_service
        )

    def blockers(self, node: NodeInfo, may_leave: Callable[[PodInfo], bool]) -> list[PodInfo] | None:
        """Few pods whose end would make room on the node, none of them needless. None if there are no such pods."""
        missing = node.lacks(self.amounts)

        def use(holder: PodInfo) -> tuple[bool, float, float]:
            shares = [float(holder.amounts.get(name, 0) / amount) for name, amount in missing.items()]
            return holder.terminating, sum(min(share, 1) for share in shares), -sum(shares)

        leaving = sorted(filter(may_leave, node.holders), key=use)
        if not self.has_room(node, leaving):
            return None
        for holder in list(leaving):  # the least useful first
            if self.has_room(node, others := [each for each in leaving if each is not holder]):
                leaving = others
        return leaving

    def _tolerates(self, taints: Collection[Taint]) -> bool:
        return all(taint.tolerated_by(as_list(self.pod.spec.get("tolerations"))) for taint in taints)

    def _find_rivals(self) -> dict[NodeInfo, list[PodInfo]]:
        """The pods that keep it off each node, by a host port or by its own anti-affinity."""
        ports = host_ports(self.pod)
        rivals = {
            node: [each for each in node.holders if _clash(ports, each.host_ports)] if ports else []
            for node in (*self.in_service, *self.out_of_service)
        }
        for term in as_list(dig(self.pod.spec, REQUIRED_ANTI_AFFINITY)):
            by_domain: dict[str, list[PodInfo]] = {}
            for domain, holder in self._shunned(term):
                by_domain.setdefault(domain, []).append(holder)
            for node, found in rivals.items():
                if term["topologyKey"] in node.labels:
                    found += by_domain.get(node.labels[term["topologyKey"]], ())
        return rivals

    def _shunned(self, term: JsonMap) -> Iterator[tuple[str, PodInfo]]:
        """Leaves out those that only a namespaceSelector takes in, so that no node is ruled out wrongly."""
        if (selector := term.get("labelSelector")) is None:
            return
        needs = from_labels(selector.get("matchLabels")) + from_expressions(selector.get("matchExpressions"))
        own = [] if "namespaceSelector" in term else [namespace_of(self.pod.object)]
        namespaces, everywhere = term.get("namespaces") or own, term.get("namespaceSelector") == {}
        for node in self.occupancy.nodes.values():
            for holder in node.holders if term["topologyKey"] in node.labels else ():
                if (everywhere or holder.namespace in namespaces) and matches(needs, holder.labels):
                    yield node.labels[term["topologyKey"]], holder


def _clash(wanted: Collection[HostPort], taken: Collection[HostPort]) -> bool:
    return any(
        one[:2] == other[:2] and (one[2] == other[2] or not one[2] or not other[2]) for one in wanted for other in taken
    )


@once_per_scene
def _searches(cluster: ClusterReader) -> dict[object, Candidates]:
    """By shape of pod. An audit meets many workloads whose pods are alike, and each search goes through every node."""
    return {}


def candidates_of(pod: GpuPod, cluster: ClusterReader) -> Candidates | None:
    """None where it is not room that the pod waits for, or where we cannot count the room."""
    if pod.spec.get("schedulingGates") or not pod.devices or not counts_by_allocatable(pod):
        return None
    # Another scheduler may not be running, or may be holding the pod in a queue.
    was_tried = condition_of(pod.object, "PodScheduled").get("reason") == "Unschedulable"
    if not was_tried and pod.spec.get("schedulerName") != DEFAULT_SCHEDULER:
        return None
    if (volumes := volume.placements(pod, cluster)) is None or (occupancy := cluster.occupancy()) is None:
        return None
    if (namespace_of(pod.object), pod.object["metadata"]["name"]) in occupancy.bound:  # since it was read
        return None
    namespace = namespace_of(pod.object) if dig(pod.spec, REQUIRED_ANTI_AFFINITY) else ""
    # Claims count only by where they can be reached, or no two pods of a StatefulSet would be alike.
    shape = scheduling_key({"spec": {**pod.spec, "volumes": None}})
    key, found = (shape, namespace, *volumes), _searches(cluster)
    if key not in found:
        found[key] = Candidates(pod, volumes, occupancy, cluster)
    return found[key] if found[key].accelerators else None

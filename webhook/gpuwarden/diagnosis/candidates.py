"""The nodes that one waiting pod may use, and what stands in its way on each."""

from collections.abc import Callable, Collection

from gpuwarden.cluster.inventory.fit import NodeFit, counts_by_allocatable
from gpuwarden.diagnosis import volume
from gpuwarden.diagnosis.case import scheduling_key
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.node_info import NodeInfo, NodeInfos, PodInfo
from gpuwarden.diagnosis.pod_status import is_unschedulable
from gpuwarden.json_values import dig
from gpuwarden.kube.node_filters import (
    anti_affinity_terms,
    fits_when_empty,
    host_ports,
    ports_clash,
    selects,
    tolerates,
)
from gpuwarden.kube.objects import namespace_of
from gpuwarden.kube.pod import REQUIRED_ANTI_AFFINITY
from gpuwarden.kube.schedulers import DEFAULT_SCHEDULER, scheduling_gates
from gpuwarden.kube.selectors import NodeSelectorTerm
from gpuwarden.kube.taints import Taint
from gpuwarden.lazy import lazy
from gpuwarden.workload.gpu_pod import GpuPod


class Candidates:
    """The nodes that could hold one shape of pod if they were empty, sorted by whether it may use them now."""

    def __init__(
        self, pod: GpuPod, volumes: list[NodeSelectorTerm], node_infos: NodeInfos, cluster: ClusterReader
    ) -> None:
        self.pod = pod
        self.node_infos = node_infos
        fit = NodeFit(pod, cluster.policy.inventory_in(cluster.facts))
        self.accelerators = fit.accelerators
        self.amounts = {**fit.amounts, "pods": 1}
        self.held_by_volumes = volumes != [()]
        self.in_service: list[NodeInfo] = []
        self.out_of_service: list[NodeInfo] = []  # cordoned, starting or unwell
        self.tainted: list[NodeInfo] = []  # they would suit it, if it tolerated their taints
        for node in node_infos.nodes.values():
            suits = fits_when_empty(self.amounts, node.allocatable) and selects(fit.placements, node.labels)
            if not (suits and selects(volumes, node.labels)):
                continue
            if tolerates(pod, node.taints):
                (self.in_service if tolerates(pod, node.passing_taints) else self.out_of_service).append(node)
            elif tolerates(pod, node.passing_taints):
                self.tainted.append(node)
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
            self.has_room(node, [each for each in node.pods if preempts and each.priority < priority])
            for node in self.in_service
        )

    @lazy
    def room_behind_taints(self) -> dict[NodeInfo, list[Taint]]:
        """The nodes that have room for the pod now, each with the taints that keep it off."""
        return {
            node: [taint for taint in node.taints if not tolerates(self.pod, [taint])]
            for node in self.tainted
            if not node.lacks(self.amounts)
        }

    def blockers(self, node: NodeInfo, may_leave: Callable[[PodInfo], bool]) -> list[PodInfo] | None:
        """A minimal set of pods that would make room on the node by ending, or None if there is no such set."""
        missing = node.lacks(self.amounts)

        def use(pod: PodInfo) -> tuple[bool, float, float]:
            shares = [float(pod.amounts.get(name, 0) / amount) for name, amount in missing.items()]
            return pod.terminating, sum(min(share, 1) for share in shares), -sum(shares)

        leaving = sorted(filter(may_leave, node.pods), key=use)
        if not self.has_room(node, leaving):
            return None
        for pod in list(leaving):  # the least useful first
            if self.has_room(node, others := [each for each in leaving if each is not pod]):
                leaving = others
        return leaving

    def _find_rivals(self) -> dict[NodeInfo, list[PodInfo]]:
        """For each node, the pods that keep the waiting pod off it: by a host port, or by its anti-affinity."""
        ports = host_ports(self.pod)
        rivals = {
            node: [each for each in node.pods if ports_clash(ports, each.host_ports)] if ports else []
            for node in (*self.in_service, *self.out_of_service)
        }
        for term in anti_affinity_terms(self.pod):
            key, by_domain = term.topology_key, dict[str, list[PodInfo]]()
            for node in self.node_infos.nodes.values():
                if key in node.labels:
                    shunned = (each for each in node.pods if term.selects(each.namespace, each.labels))
                    by_domain.setdefault(node.labels[key], []).extend(shunned)
            for node, found in rivals.items():
                if key in node.labels:
                    found += by_domain[node.labels[key]]
        return rivals


@once_per_cluster
def _searches(cluster: ClusterReader) -> dict[object, Candidates]:
    """The searches so far, by shape of pod. An audit meets many pods that are alike, and a search reads every node."""
    return {}


def candidates_of(pod: GpuPod, cluster: ClusterReader) -> Candidates | None:
    """The nodes that a waiting pod may use. None if it is not room that it waits for, or we cannot count the room."""
    if scheduling_gates(pod.spec) or not pod.devices or not counts_by_allocatable(pod):
        return None
    # Another scheduler may not be running, or may be holding the pod in a queue.
    if not is_unschedulable(pod.object) and pod.spec.get("schedulerName") != DEFAULT_SCHEDULER:
        return None
    if (volumes := volume.placements(pod, cluster)) is None or (node_infos := cluster.node_infos()) is None:
        return None
    if (namespace_of(pod.object), pod.object["metadata"]["name"]) in node_infos.bound:  # scheduled by now
        return None
    namespace = namespace_of(pod.object) if dig(pod.spec, REQUIRED_ANTI_AFFINITY) else ""
    # The key holds where its volumes are, and not their claims' names, which differ for each pod of a StatefulSet.
    shape = scheduling_key(pod.spec, with_volumes=False)
    key, found = (shape, namespace, *volumes), _searches(cluster)
    if key not in found:
        found[key] = Candidates(pod, volumes, node_infos, cluster)
    return found[key] if found[key].accelerators else None

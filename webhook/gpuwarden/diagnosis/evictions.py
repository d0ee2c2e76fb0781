"""The node on which the fewest pods would have to end, to make room for one shape of pod."""

from itertools import islice

from gpuwarden.diagnosis.candidates import Candidates
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.node_info import NodeInfo
from gpuwarden.diagnosis.pod_info import PodInfo
from gpuwarden.lazy import lazy

_NODES_COMPARED = 20


def _stays_away(holder: PodInfo) -> bool:
    """A DaemonSet's pod would come back."""
    return holder.terminating or holder.workload.kind != "DaemonSet"


class Evictions:
    """Thousands of workloads may share the shape, so each node is worked out once."""

    def __init__(self, candidates: Candidates, nodes: list[NodeInfo]) -> None:
        """The most promising nodes come first."""
        self._candidates, self._nodes = candidates, nodes
        self._for_anyone: dict[NodeInfo, list[PodInfo] | None] = {}

    def fewest(self, case: Case) -> tuple[NodeInfo | None, list[PodInfo]]:
        found = ((node, self._blockers(node, case)) for node in self._clearable)
        possible = islice(((node, pods) for node, pods in found if pods is not None), _NODES_COMPARED)
        return min(possible, key=lambda each: sum(not pod.terminating for pod in each[1]), default=(None, []))

    @lazy
    def _clearable(self) -> list[NodeInfo]:
        has_room = self._candidates.has_room
        return [node for node in self._nodes if has_room(node, list(filter(_stays_away, node.holders)))]

    def _blockers(self, node: NodeInfo, case: Case) -> list[PodInfo] | None:
        def may_leave(holder: PodInfo) -> bool:
            """One of its own pods would only wait in its place."""
            return holder.terminating or (_stays_away(holder) and not case.owns(holder))

        if node not in self._for_anyone:
            self._for_anyone[node] = self._candidates.blockers(node, _stays_away)
        usual = self._for_anyone[node]
        return usual if all(map(may_leave, usual or ())) else self._candidates.blockers(node, may_leave)

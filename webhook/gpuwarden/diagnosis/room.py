"""The reasons `stranded`, `fragmented` and `busy`: no node has room for the pod now.

They are three outcomes of one count. Each says whose end would make room, and whether a new node could come.
"""

from collections.abc import Iterator
from itertools import islice

from gpuwarden.cluster.inventory.capacity import CountedPod, GroupSize, Placement, group_sizes, may_grow_unseen
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.cluster.scheduling.usable_nodes import may_tolerate, tolerable_keys
from gpuwarden.diagnosis.ailing_nodes import ailing_for
from gpuwarden.diagnosis.candidates import Candidates, candidates_of
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.fewer_gpus import launcher_need
from gpuwarden.diagnosis.node_info import NodeInfo, PodInfo, who_holds
from gpuwarden.diagnosis.pod_status import nominated_node
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.diagnosis.scale_up import autoscaler_reason
from gpuwarden.json_values import as_list, dig
from gpuwarden.kube.objects import is_daemon_set
from gpuwarden.kube.pod import REQUIRED_POD_AFFINITY
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.lazy import lazy
from gpuwarden.wording import counted, listing, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.requests import overhead_of

_NODES_COMPARED = 20
_POOLS_SHOWN = 2


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    for pod in case.waiting:
        candidates = candidates_of(pod, cluster)
        if candidates is None or candidates.will_be_bound or nominated_node(pod.object):
            continue
        if not candidates.in_service and (ailing_for(pod, cluster).nodes or autoscaler_reason(pod, case)):
            continue  # `node` or `scale-up` says why no node is in service
        yield from _shortage(cluster, candidates).reasons(case, pod)


@once_per_cluster
def _shortage(cluster: ClusterReader, candidates: Candidates) -> "_NodeShortage | _Outage":
    return _NodeShortage(candidates, cluster) if candidates.in_service else _Outage(candidates, cluster)


class _Outage:
    """No node that suits one shape of pod is in service."""

    def __init__(self, candidates: Candidates, cluster: ClusterReader) -> None:
        self._can_grow, ahead = _prospects(candidates.pod, cluster)
        self._is_cordoned = bool(candidates.out_of_service)
        nodes = sorted(candidates.out_of_service, key=lambda node: (not candidates.has_room(node), node.name))
        self._evictions = _Evictions(candidates, nodes)
        self._message = f"no node that is in service has the {listing(candidates.accelerators)} that it needs"
        self._details = (*_left_out(candidates), ahead)
        self._toleration = _toleration(candidates)

    def reasons(self, case: Case, _pod: GpuPod) -> Iterator[Reason]:
        blockers: list[PodInfo] = []
        if self._can_grow:
            remedy = "wait for a new node; if none comes, ask the platform team"
        elif self._is_cordoned:
            node, blockers = self._evictions.fewest(case)
            remedy = "ask the platform team to "
            remedy += f"uncordon or repair node {quote(node.name)}" if node else "add a node"
            remedy += f", and to end {_pods(blockers)} on it" if blockers else ""
        else:
            return
        # A node that is starting, or is being drained for an upgrade, comes back by itself.
        yield Reason(
            "busy",
            self._message,
            ", or ".join(filter(None, (self._toleration, remedy))),
            blockers=tuple(map(str, blockers)),
            details=self._details,
            waiting_may_cure=True,
        )


class _NodeShortage:
    """What is short for one shape of pod, whichever workload it belongs to."""

    def __init__(self, candidates: Candidates, cluster: ClusterReader) -> None:
        self._candidates, self._cluster = candidates, cluster
        self._amounts = amounts = candidates.amounts
        # Those on which the least is missing come first, and GPUs weigh the most.
        self._nodes = sorted(candidates.usable or candidates.in_service, key=self._distance)
        self._evictions = _Evictions(candidates, self._nodes)
        self._lacking = self._nodes[0].lacks(amounts)
        short = [name for name in candidates.accelerators if name in self._lacking]
        self._gpu = (short or candidates.accelerators)[0]
        self._free = sum(node.free(self._gpu) for node in self._nodes)
        self._toleration = _toleration(candidates)
        self._cause = "stranded" if not short else "fragmented" if self._is_scattered else "busy"

    def reasons(self, case: Case, pod: GpuPod) -> Iterator[Reason]:
        smaller = self._smaller_request(pod)
        options = [smaller] if smaller else []
        node, blockers = self._evictions.fewest(case)
        if node and all(each.terminating for each in blockers):
            options.insert(0, f"wait for {_pods(blockers)} to finish terminating on node {quote(node.name)}")
        elif node and self._cause == "busy":
            options.insert(0, f"wait, or have room made on node {quote(node.name)} by ending {_pods(blockers)}")
        elif node:
            options.append(f"have {_pods(blockers)} ended or moved off node {quote(node.name)}")
        else:
            options.append("run fewer of its pods at once, or ask the platform team for more nodes")
        remedy = "; ".join((", or ".join(filter(None, (self._toleration, *options))), *self._caveats(case, node)))
        message, *details, prospects = self._facts
        if not autoscaler_reason(pod, case):  # else a pool that is below its limit has been seen not to grow
            details.append(prospects)
        yield Reason(
            self._cause,
            message,
            remedy,
            blockers=tuple(map(str, blockers)),
            details=tuple(details),
            waiting_may_cure=True,
        )

    @property
    def _is_scattered(self) -> bool:
        need = self._amounts[self._gpu]
        return self._free >= need > max(node.free(self._gpu) for node in self._nodes)

    def _distance(self, node: NodeInfo) -> tuple[float, float, str]:
        shares = {name: float(amount / self._amounts[name]) for name, amount in node.lacks(self._amounts).items()}
        return sum(shares.get(name, 0) for name in self._candidates.accelerators), sum(shares.values()), node.name

    @lazy
    def _facts(self) -> list[str]:
        """The cause, and then the details."""
        _, ahead = _prospects(self._candidates.pod, self._cluster)
        facts = self._stranded() if self._cause == "stranded" else self._gpus_held()
        return [*facts, *_left_out(self._candidates), ahead]

    def _stranded(self) -> list[str]:
        node, lacks, details = self._nodes[0], [], []
        for name in self._lacking:
            if name == "pods":
                lacks.append(f"no place for another pod, with {node.held['pods']} on it")
                continue
            need = show_amount(name, self._amounts[name])
            lacks.append(f"{_amount(name, node.free(name))} free of the {need} that it needs")
            details.append(f"the rest of its {name} is held by {who_holds(node.pods, name, self._cluster.now)}")
        if rivals := self._candidates.rivals[node]:
            lacks.append(f"{_pods(rivals)} in the way, by a host port or by its pod anti-affinity")
        if (has_gpus := sum(not self._distance(each)[0] for each in self._nodes)) > 1:
            details.append(f"{counted(has_gpus - 1, 'more node')} with the GPUs free cannot take it either")
        gpus = _amount(self._gpu, node.free(self._gpu))
        return [f"node {quote(node.name)} has {gpus} free, but has {', and '.join(lacks)}", *details]

    def _gpus_held(self) -> list[str]:
        gpu, nodes = self._gpu, self._nodes
        total = sum(node.allocatable[gpu] for node in nodes)
        models = listing(node.pool.model_name for node in nodes if node.pool and node.pool.models())
        which = "can reach its volumes" if self._candidates.held_by_volumes else "it may use"
        gpus = f"{gpu}{f' ({models})' * bool(models)} on the {counted(len(nodes), 'node')} that {which}"
        holders = who_holds((each for node in nodes for each in node.pods), gpu, self._cluster.now)
        need, free, whole = (show_amount(gpu, amount) for amount in (self._amounts[gpu], self._free, total))
        if self._cause == "fragmented":
            most = show_amount(gpu, max(node.free(gpu) for node in nodes))
            return [
                f"it needs {need} {gpu} together, and at most {most} on one node {'is' if most == '1' else 'are'} free",
                f"{free} of the {whole} {gpus} are free",
                f"the rest are held by {holders}",
            ]
        left = f"only {free}" if self._free else "none"
        return [
            f"it needs {need} {gpu}, and {left} {'are' if self._free > 1 else 'is'} free",
            f"{'the rest of the' if self._free else 'all'} {whole} {gpus} are held by {holders}",
        ]

    def _smaller_request(self, pod: GpuPod) -> str:
        """What it could ask for and be bound now, unless its launcher would then crash."""
        left = self._left
        if not left or min(left.values()) <= 0:
            return ""
        if self._gpu in left and (need := launcher_need(pod, self._cluster)) and need.gpus > left[self._gpu]:
            return ""
        return f"ask for at most {' and '.join(_amount(name, amount) for name, amount in left.items())} in each pod"

    @lazy
    def _left(self) -> dict[str, Amount]:
        """The most that a pod could get now, of each resource that is short."""
        if not self._candidates.usable:
            return {}
        if self._cause == "stranded":
            left = {name: self._nodes[0].free(name) for name in self._lacking}
        else:
            fit_otherwise = (node for node in self._nodes if node.lacks(self._amounts).keys() == {self._gpu})
            left = {self._gpu: max((node.free(self._gpu) for node in fit_otherwise), default=0)}
        # A RuntimeClass's overhead comes on top of what the author asks for.
        overhead = overhead_of(self._candidates.pod)
        return {name: amount - overhead.get(name, 0) for name, amount in left.items()}

    def _caveats(self, case: Case, node: NodeInfo | None) -> list[str]:
        spec, caveats = self._candidates.pod.spec, []
        spread = as_list(spec.get("topologySpreadConstraints"))
        if dig(spec, REQUIRED_POD_AFFINITY) or any(each["whenUnsatisfiable"] == "DoNotSchedule" for each in spread):
            caveats.append("its pod affinity or spread constraints must allow the node too")
        if len(case.unbound_pods) > 1:
            caveats.append(f"that would place one of its {len(case.unbound_pods)} waiting pods")
        if node and (others := self._candidates.node_infos.contenders(node, self._gpu) - len(case.unbound_pods)) > 0:
            caveats.append(f"{counted(others, 'other pod')} waiting for {self._gpu} may go first")
        return caveats


class _Evictions:
    """Finds the node on which the fewest pods would have to end, to make room for one shape of pod.

    Thousands of workloads may share the shape, so each node is worked out once.
    """

    def __init__(self, candidates: Candidates, nodes: list[NodeInfo]) -> None:
        """`nodes` has the most promising first."""
        self._candidates, self._nodes = candidates, nodes
        self._for_anyone: dict[NodeInfo, list[PodInfo] | None] = {}

    def fewest(self, case: Case) -> tuple[NodeInfo | None, list[PodInfo]]:
        found = ((node, self._blockers(node, case)) for node in self._clearable)
        possible = islice(((node, pods) for node, pods in found if pods is not None), _NODES_COMPARED)
        return min(possible, key=lambda each: sum(not pod.terminating for pod in each[1]), default=(None, []))

    @lazy
    def _clearable(self) -> list[NodeInfo]:
        has_room = self._candidates.has_room
        return [node for node in self._nodes if has_room(node, list(filter(_stays_away, node.pods)))]

    def _blockers(self, node: NodeInfo, case: Case) -> list[PodInfo] | None:
        def may_leave(pod: PodInfo) -> bool:
            """Whether ending the pod would help. One of the workload's own would only wait in its place."""
            return pod.terminating or (_stays_away(pod) and not case.owns(pod))

        if node not in self._for_anyone:
            self._for_anyone[node] = self._candidates.blockers(node, _stays_away)
        usual = self._for_anyone[node]
        return usual if all(map(may_leave, usual or ())) else self._candidates.blockers(node, may_leave)


def _stays_away(pod: PodInfo) -> bool:
    """Whether the pod would stay off its node once ended. A DaemonSet's would come back."""
    return pod.terminating or not is_daemon_set(pod.workload.kind)


class _AdmittedPlacement(Placement):
    """The nodes that a stored pod may land on. Nothing will add a toleration to it any more."""

    def nodes_of(self, pool: Pool) -> int:
        return 0 if self.fit.untolerated_taints(pool) else super().nodes_of(pool)


def _prospects(pod: GpuPod, cluster: ClusterReader) -> tuple[bool, str]:
    """Whether a new node could come for a waiting pod, and the same in words."""
    inventory = cluster.policy.inventory_in(cluster.facts)
    groups = group_sizes(CountedPod.of(_AdmittedPlacement(pod, inventory)), inventory)
    growing = [group for group in groups if not group.reached]
    if told := (growing or groups)[:_POOLS_SHOWN]:
        return bool(growing), ", and ".join(map(_in_words, told))
    if may_grow_unseen(inventory):
        return False, "the nodes are in a cloud, but whether their pool can grow is not known"
    return False, "no pool is known that could grow"


def _in_words(group: GroupSize) -> str:
    pool = f"pool {quote(group.name)}"
    if group.reached:
        return f"{pool} cannot grow: it is at its limit of {group.reached}"
    if group.max_nodes is not None:
        return f"{pool} can still grow, from {group.nodes} to {counted(group.max_nodes, 'node')}"
    if group.autoscaled:
        return f"{pool} can still grow"
    return f"{pool} has {counted(group.nodes, 'node')} and no stated limit, so it may grow"


def _amount(resource: str, amount: Amount) -> str:
    return f"{show_amount(resource, amount)} {resource}"


def _pods(pods: list[PodInfo]) -> str:
    return f"pod{'s' * (len(pods) > 1)} {listing(map(str, pods), 8)}"


def _left_out(candidates: Candidates) -> Iterator[str]:
    """Clauses about the nodes that would suit the pod, and are not counted."""
    if nodes := candidates.out_of_service:
        yield f"not counted, being cordoned or not ready: {listing(node.name for node in nodes)}"
    if candidates.usable and (kept_off := len(candidates.in_service) - len(candidates.usable)):
        yield f"its pod anti-affinity or a host port keeps it off {counted(kept_off, 'more node')}"
    if roomy := candidates.room_behind_taints:
        gpu = candidates.accelerators[0]
        free = _amount(gpu, sum(node.free(gpu) for node in roomy))
        taints = listing(str(taint) for each in roomy.values() for taint in each)
        yield f"an untolerated taint ({taints}) keeps it off {counted(len(roomy), 'node')} with {free} free"


def _toleration(candidates: Candidates) -> str:
    """Advice to tolerate the taint of GPU nodes that have room. Any other taint may be meant to keep this pod out."""
    keys = tolerable_keys(candidates.pod, ())
    taints = next((each for each in candidates.room_behind_taints.values() if may_tolerate(each, keys)), ())
    return f"add a toleration for {listing(taint.key for taint in taints)}" if taints else ""

"""The reason `node`: the GPUs of a node are faulty or not advertised, and a pod failed there, runs there or waits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from gpuwarden.cluster.gpu_faults import REPAIR, GpuFault, fault_in_event
from gpuwarden.diagnosis.ailing_nodes import Ailing, AilingNode, ailing_for, rejection_by_node, unhealthy_devices
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, once_per_cluster
from gpuwarden.diagnosis.described_pods import gpu_pod, gpu_pods
from gpuwarden.diagnosis.events import events_of_node, last_seen
from gpuwarden.diagnosis.node_info import NodeInfo, PodInfo, pool_of, read_node_infos
from gpuwarden.diagnosis.owners import Owners
from gpuwarden.diagnosis.pod_status import PodFailure, failures_of, has_failed
from gpuwarden.diagnosis.pod_words import container_of_pod
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.container import Container
from gpuwarden.kube.objects import controller_of, name_of, read_time
from gpuwarden.rules.violation import Failure
from gpuwarden.wording import counted, listing, quote
from gpuwarden.workload.crashes.cpu_fallback import HARMLESS_IF, find_cpu_fallback
from gpuwarden.workload.crashes.reading import find_failure
from gpuwarden.workload.crashes.redaction import quotation
from gpuwarden.workload.gpu_pod import GpuPod

_NODES_READ_BY_NAME = 8  # for more, it is quicker to list them all
_REPORTED_WITHIN = timedelta(minutes=10)  # of a crash, by the node's monitor
_LAST_LINES = 50  # of a running pod's log. It has got over a fault that is further back
# Failures that a broken GPU can cause. Running out of memory and a missing image are not among them.
_MAY_BE_THE_GPU = (Failure.CRASHED, Failure.KILLED, Failure.NOT_STARTED)
_FROM_A_BROKEN_GPU = ("hardware-fault", "no-gpu-visible", "peer-unreachable", "other")


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    for pod in (*case.waiting, *templates_without_pods(case)):
        yield from _of_waiting(cluster, ailing_for(pod, cluster))
    yield from _of_failed(case, cluster)
    if case.named:
        yield from _of_running(case, cluster)


def cautions(case: Case) -> Iterator[Reason]:
    """Faults that may touch the pods that run: of a GPU that may be theirs, or of a library that they may not need."""
    holders: dict[str, list[PodInfo]] = {}
    for each in _live_pods(case):
        holders.setdefault(each.node, []).append(each)
    nodes = _nodes(holders, case)
    for name, pods in holders.items():
        if name in nodes and (fault := _fault_near(pods, nodes[name], case)):
            yield Reason(
                "node",
                f"node {quote(name)} {fault.says}",
                f"ask the platform team to {fault.remedy}; if the pod hangs or logs CUDA errors, move it off that node",
                evidence=quotation(fault.evidence),
                details=(f"pod {quote(pods[0].name)} is on that node, and the faulty GPU may be one that it holds",),
            )
    for pod in case.running:
        if caution := _on_cpu(pod, case, certain=False):
            yield caution
            break


def templates_without_pods(case: Case) -> list[GpuPod]:
    """The templates of a workload that wants pods and has none, as when a queue holds it."""
    if not (case.top and case.unfilled) or case.waiting or case.untroubled:
        return []
    return [each for each in gpu_pods(case.top, case.cluster.policy) if each.devices]


@once_per_cluster
def _of_waiting(cluster: ClusterReader, ailing: Ailing) -> list[Reason]:
    """One reason for each kind of fault. Thousands of workloads may wait for the same nodes."""
    return list(_by_fault(ailing))


def _by_fault(ailing: Ailing) -> Iterator[Reason]:
    alike: dict[tuple[str, str], list[AilingNode]] = {}
    for each in ailing.nodes:
        alike.setdefault((each.fault.state, each.fault.remedy), []).append(each)
    may_pass = ailing.may_get_room or any(state == "changing" for state, _ in alike)
    for first, *others in alike.values():
        fault = first.fault
        remedy = f"ask the platform team to {fault.remedy}"
        details = ["but for that, the pod could run there"]
        if others:
            details.append(
                f"{counted(len(others), 'more node')} in a like state: {listing(each.node.name for each in others)}"
            )
        yield Reason(
            "node",
            f"node {quote(first.node.name)} {fault.says}",
            f"wait a few minutes; if it stays so, {remedy}" if fault.state == "changing" else remedy,
            evidence=quotation(fault.evidence),
            details=tuple(details),
            waiting_may_cure=may_pass,
        )


def _of_failed(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if not any(map(_node_name, case.pods)):
        return
    counting = filter(Owners(case).still_counts, case.pods)
    pods = [pod for pod in counting if _node_name(pod) and gpu_pod(pod, cluster.policy).has_gpus_or_claims]
    failures = [each for pod in pods for each in failures_of(pod, cluster.now)]
    nodes = _nodes({_node_name(each.pod) for each in failures if each.failure in _MAY_BE_THE_GPU}, case)
    told: set[str] = set()
    for failure in failures:
        name = _node_name(failure.pod)
        if name not in told and (reason := _of_failure(failure, nodes.get(name), case)):
            told.add(name)
            yield reason


def _of_failure(failure: PodFailure, node: NodeInfo | None, case: Case) -> Reason | None:
    pod, name = failure.pod, _node_name(failure.pod)
    if rejection := rejection_by_node(failure, case.cluster):
        # A controller's next pod may find the node ready, but nothing brings a bare pod back.
        replaced = bool(controller_of(pod))
        first = "wait for the pod's replacement" if replaced else "delete the pod and create it again"
        return Reason(
            "node",
            f"node {quote(name)} {rejection.says}",
            f"{first}; if it happens again, ask the platform team to {rejection.remedy}",
            evidence=quotation(f"{failure.reason}: {rejection.evidence}"),
            details=(f"its kubelet rejected pod {quote(name_of(pod))}",),
            waiting_may_cure=replaced and not case.is_one_pod,
        )
    if failure.failure not in _MAY_BE_THE_GPU:
        return None
    fault = _unhealthy_device(pod, case.cluster)
    if not fault and node and _is_about_gpus(failure, case.cluster):
        fault = _fault_during(failure, node, case)
        if fault and _has_its_own_cause(failure, case):
            return None
    return _blaming(fault, name, f"pod {quote(name_of(pod))} failed there", over=has_failed(pod)) if fault else None


def _is_about_gpus(failure: PodFailure, cluster: ClusterReader) -> bool:
    """Whether the container that failed holds a GPU and, if it never started, the runtime's words name the GPU."""
    if failure.failure is Failure.NOT_STARTED and "nvidia" not in failure.message.lower():
        return False
    return _container_holds_gpus(failure.container, cluster)


def _fault_during(failure: PodFailure, node: NodeInfo, case: Case) -> GpuFault | None:
    """A fault that the node had while the container ran."""
    run = failure.run
    started, finished = read_time(run.get("startedAt")), read_time(run.get("finishedAt"))
    latest = (finished or case.cluster.now) + _REPORTED_WITHIN
    # A failed upgrade or a stopped device plugin does nothing to a container that has its GPUs.
    states = ("broken", "unavailable") if failure.failure is Failure.NOT_STARTED else ("broken",)
    lasting = (each for each in node.faults if each.state in states and (each.since or latest) <= latest)
    # An Event names no GPU, so it counts only if the crash came with it.
    earliest = max(filter(None, (started, latest - 2 * _REPORTED_WITHIN)))
    return next(lasting, None) or next(_events_between(earliest, latest, node, case), None)


def _has_its_own_cause(failure: PodFailure, case: Case) -> bool:
    """Whether the container's log names a cause that no broken GPU would bring about, such as a wrong flag."""
    log = case.cluster.log(case.namespace, name_of(failure.pod), failure.container["name"], previous=failure.previous)
    found = find_failure(log or "", case.cluster.whole_policy.signatures)
    return bool(found and found.signature and not found.signature.of_node and found.cause not in _FROM_A_BROKEN_GPU)


def _of_running(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    told: set[str] = set()
    for pod in case.running:
        name, runs = _node_name(pod), f"pod {quote(name_of(pod))} runs there"
        fault = _unhealthy_device(pod, cluster)
        if name in told:
            continue
        if reason := _blaming(fault, name, runs) if fault else _lost_gpu(pod, case) or _on_cpu(pod, case, certain=True):
            told.add(name)
            yield reason
    holders = [each for each in _live_pods(case) if each.node not in told and _fills_its_pool(each, cluster)]
    nodes = _nodes({each.node for each in holders}, case)
    for holder in holders:
        if holder.node in nodes and (fault := _fault_under(holder, nodes[holder.node], case)):
            yield _blaming(fault, holder.node, f"pod {quote(holder.name)} runs there, and holds all its GPUs")


def _live_pods(case: Case) -> Iterator[PodInfo]:
    """The subject's pods that hold GPUs on a node, and are in no trouble of their own."""
    troubled = set(map(name_of, case.pods))
    parts = {each["metadata"]["uid"] for each in case.parts}
    for pod in case.cluster.pods(case.namespace):
        is_own = pod.name == case.subject.name if case.is_one_pod else pod.controller_uid in parts
        if is_own and pod.node and pod.devices and not pod.terminating and pod.name not in troubled:
            yield pod


def _fills_its_pool(pod: PodInfo, cluster: ClusterReader) -> bool:
    """Whether the pod holds all that its node advertises, or more. The pools tell that without reading the node."""
    pool = pool_of(pod.node, cluster.policy.inventory_in(cluster.facts))
    return pool is not None and any(pod.amounts.get(name, 0) >= max(pool.most(name), 1) for name in pod.devices)


def _fault_under(pod: PodInfo, node: NodeInfo, case: Case) -> GpuFault | None:
    """A fault that must be in one of the pod's own GPUs, and that came after the pod did.

    A node does not say which GPU is faulty, so that is certain only if the pod holds them all.
    """
    name = next((each for each in pod.devices if each in node.allocatable or each in node.unhealthy), "")
    offered, unhealthy = node.allocatable.get(name, 0), node.unhealthy.get(name, 0)
    if not name or not pod.since or pod.amounts.get(name, 0) < offered + unhealthy:
        return None
    lasting = (each for each in node.faults if each.state == "broken" and each.since and each.since >= pod.since)
    if fault := next(lasting, None):
        return fault
    if offered and unhealthy:  # with none offered, it may only be the device plugin that has stopped
        return unhealthy_devices(node, name)
    now = case.cluster.now
    return next(_events_between(max(pod.since, now - _REPORTED_WITHIN), now, node, case), None)


def _fault_near(pods: Sequence[PodInfo], node: NodeInfo, case: Case) -> GpuFault | None:
    """A fault that some GPU of the node has now, or has had since the first of these pods came."""
    if fault := next((each for each in node.faults if each.state == "broken"), None):
        return fault
    for name in (name for pod in pods for name in pod.devices):
        if node.allocatable.get(name) and node.unhealthy.get(name):
            return unhealthy_devices(node, name)
    now = case.cluster.now
    return next(_events_between(min(pod.since or now for pod in pods), now, node, case), None)


def _gpu_logs(pod: JsonMap, case: Case) -> Iterator[tuple[JsonMap, str]]:
    """Each container that holds a GPU, and its log."""
    for container in pod["spec"]["containers"]:
        if _container_holds_gpus(container, case.cluster):
            yield container, case.cluster.log(case.namespace, name_of(pod), container["name"]) or ""


def _on_cpu(pod: JsonMap, case: Case, *, certain: bool) -> Reason | None:
    """That a container's log shows a fall back to the CPU: of the whole program if `certain`, or else of a library."""
    for container, log in _gpu_logs(pod, case):
        if (found := find_cpu_fallback(log)) and found.is_of_whole(Container(container, ())) == certain:
            where = container_of_pod(container, pod)
            return Reason(
                "node",
                f"{where} holds a GPU, but {found.says}",
                found.row.remedy,
                evidence=found.line,
                details=(f"it runs on node {quote(_node_name(pod))}", *(() if certain else (HARMLESS_IF,))),
                failure="no-gpu-visible",
            )
    return None


def _lost_gpu(pod: JsonMap, case: Case) -> Reason | None:
    for _, log in _gpu_logs(pod, case):
        found = find_failure("\n".join(log.splitlines()[-_LAST_LINES:]), case.cluster.whole_policy.signatures)
        if found and found.signature and found.signature.of_node:
            return Reason(
                "node",
                f"pod {quote(name_of(pod))} runs, but its log shows a GPU fault on node {quote(_node_name(pod))}",
                found.signature.remedy,
                evidence=found.line,
                details=(found.signature.says,),
                failure=found.cause,
                link=found.signature.link,
            )
    return None


def _unhealthy_device(pod: JsonMap, cluster: ClusterReader) -> GpuFault | None:
    """A GPU of the pod that the kubelet has marked Unhealthy. Unknown says only that the plugin is not reporting."""
    for status in as_list(dig(pod, ("status", "containerStatuses"))):
        for resource in as_list(status.get("allocatedResourcesStatus")):
            name = as_text(resource.get("name"))
            sick = next(
                (each for each in as_list(resource.get("resources")) if each.get("health") == "Unhealthy"), None
            )
            if sick and (name.startswith("claim:") or cluster.policy.families.find(name)):
                said = f": {sick['message']}" if sick.get("message") else ""
                evidence = f"{name} {as_text(sick.get('resourceID'))} is Unhealthy{said}"
                says = f"reports that a device of container {quote(status['name'])} is unhealthy"
                return GpuFault(says, "broken", REPAIR, evidence)
    return None


def _events_between(earliest: datetime, latest: datetime, node: NodeInfo, case: Case) -> Iterator[GpuFault]:
    for event in reversed(events_of_node(case.cluster, node.name)):
        if (when := last_seen(event)) and earliest <= when <= latest and (fault := fault_in_event(event, when)):
            yield fault


def _blaming(fault: GpuFault, node: str, of_pod: str, *, over: bool = False) -> Reason:
    again = "run the workload again" if over else "delete the pod, so that it can start on another node"
    return Reason(
        "node",
        f"node {quote(node)} {fault.says}",
        f"ask the platform team to {fault.remedy}; once it is cordoned or mended, {again}",
        evidence=quotation(fault.evidence),
        details=(of_pod,),
        failure="hardware-fault" if fault.state == "broken" else "",
    )


def _nodes(names: Collection[str], case: Case) -> Mapping[str, NodeInfo]:
    """At least these nodes, where they may be read."""
    cluster = case.cluster
    if not names:
        return {}
    if not case.named or len(names) > _NODES_READ_BY_NAME:
        return cluster.nodes() or {}
    found = filter(None, (cluster.named("", "Node", "", name) for name in sorted(names)))
    return read_node_infos(found, cluster.policy.inventory_in(cluster.facts))


def _container_holds_gpus(container: JsonMap, cluster: ClusterReader) -> bool:
    limits = as_map(dig(container, ("resources", "limits")))
    return bool(dig(container, ("resources", "claims"))) or any(map(cluster.policy.families.find, limits))


def _node_name(pod: JsonMap) -> str:
    return as_text(pod["spec"].get("nodeName"))

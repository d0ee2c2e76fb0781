"""Pods that wait for DRA devices that others hold."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX
from gpuwarden.cluster.facts.devices import DEVICE_CLASSES
from gpuwarden.diagnosis import volume
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.device_claims import DRA_GROUP, references
from gpuwarden.diagnosis.device_stock import stock_of
from gpuwarden.diagnosis.lookups import by_name
from gpuwarden.diagnosis.node_info import NodeInfo
from gpuwarden.diagnosis.pod_info import PodInfo, who_holds
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_list, as_map, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import name_of, namespace_of
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import NodeSelectorTerm, matches
from gpuwarden.wording import counted, listing, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.requests import effective_requests

_SIMPLE_FIELDS = frozenset(("name", "deviceClassName", "allocationMode", "count"))
_Devices = list[JsonMap | None]  # for each device, the claim that holds it


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    for pod in case.waiting:
        is_refused = condition_of(pod.object, "PodScheduled").get("reason") == "Unschedulable"
        if is_refused and not dig(pod.object, ("status", "nominatedNodeName")) and (reason := _of_pod(pod, cluster)):
            yield reason


def _of_pod(pod: GpuPod, cluster: ClusterReader) -> Reason | None:
    amounts = {**effective_requests(pod), "pods": 1}
    backed = {name: of_class for name in amounts if (of_class := _class_behind(name, cluster))}
    if (wanted := _claimed(pod, cluster)) is None:
        return None
    for name, of_class in backed.items():
        wanted[of_class] += int(amounts.pop(name))
    if len(wanted) != 1:
        return None
    ((class_name, count),) = wanted.items()
    if not (stock := stock_of(cluster, class_name)) or (occupancy := cluster.occupancy()) is None:
        return None
    if (reach := volume.placements(pod, cluster)) is None:
        return None
    open_to_it = [node for node in occupancy.nodes.values() if _may_use(pod, node, reach)]
    if any(node.allocatable.get(name) for node in open_to_it for name in backed):
        return None  # a device plugin offers the resource too
    large_enough = {
        node: stock[node.name]
        for node in open_to_it
        if len(stock.get(node.name, ())) >= count
        and all(node.allocatable.get(name, 0) >= amount for name, amount in amounts.items())
    }
    if not large_enough or any(devices.count(None) >= count for devices in large_enough.values()):
        return None
    return _held_by_others(class_name, count, large_enough, amounts, cluster)


def _class_behind(resource: str, cluster: ClusterReader) -> str:
    """The DeviceClass from which the scheduler may serve a plain limit."""
    if resource.startswith(DEVICE_CLASS_PREFIX):
        return resource.removeprefix(DEVICE_CLASS_PREFIX)
    classes = cluster.facts.of(DEVICE_CLASSES).in_namespace("")
    names = [name for name, each in classes.items() if each.extended_resource_name == resource]
    return names[0] if len(names) == 1 else ""


def _claimed(pod: GpuPod, cluster: ClusterReader) -> Counter[str] | None:
    """Devices by class. None unless each claim waits to be allocated, and asks only for a number of one class."""
    wanted: Counter[str] = Counter()
    for reference in set(references(pod)):
        claim = (by_name(cluster, DRA_GROUP, reference.kind, namespace_of(pod.object)) or {}).get(reference.name)
        if claim is None or reference.kind != "ResourceClaim" or dig(claim, ("status", "allocation")):
            return None
        devices = as_map(claim["spec"].get("devices"))
        for request in as_list(devices.get("requests")):
            fields = request.get("exactly", request)  # v1beta1 has no such level
            if devices.get("constraints") or "count" not in fields or not _SIMPLE_FIELDS.issuperset(fields):
                return None
            wanted[fields["deviceClassName"]] += fields["count"]
    return wanted


def _may_use(pod: GpuPod, node: NodeInfo, reach: list[NodeSelectorTerm]) -> bool:
    tolerations = as_list(pod.spec.get("tolerations"))
    return all(any(matches(term, node.labels) for term in terms) for terms in (pod.placements(), reach)) and all(
        taint.tolerated_by(tolerations) for taint in (*node.taints, *node.passing_taints)
    )


def _held_by_others(
    class_name: str, count: int, nodes: dict[NodeInfo, _Devices], amounts: dict[str, Amount], cluster: ClusterReader
) -> Reason:
    free = {node: devices.count(None) for node, devices in nodes.items()}
    total, all_free, most = sum(map(len, nodes.values())), sum(free.values()), max(free.values())
    nearest = max(nodes, key=free.__getitem__)
    blockers = _blockers(nearest, nodes[nearest], count, amounts)
    remedy = "wait for devices to be released, or add a node"
    if blockers:
        remedy = f"wait for or end {listing(blockers)} on node {quote(nearest.name)}, or add a node"
    needs = f"the pod needs {counted(count, 'device')} of class {quote(class_name)}"
    holders = _holders(class_name, nodes, cluster)
    if all_free >= count:
        message = f"{needs}; {all_free} are free, but at most {most} on one node. The others are held by {holders}"
        return Reason("fragmented", message, f"{remedy}, or ask for {most}", blockers=blockers)
    held = f"{total - all_free} of the {total}" if all_free else f"all {total}"
    return Reason("busy", f"{needs}, and {held} that it could use are held by {holders}", remedy, blockers=blockers)


def _claims_on(node: NodeInfo, devices: _Devices) -> Iterator[tuple[str, int, list[PodInfo]]]:
    """The largest first: each claim's name, how many of the devices it holds, and its pods."""
    claims = [(f"{namespace_of(claim)}/{name_of(claim)}", claim) for claim in devices if claim]
    by_key, pods = dict(claims), {(each.namespace, each.name): each for each in node.holders}
    for key, held in Counter(key for key, _ in claims).most_common():
        users = (
            (namespace_of(by_key[key]), each["name"]) for each in as_list(by_key[key]["status"].get("reservedFor"))
        )
        yield key, held, [pods[user] for user in users if user in pods]


def _holders(class_name: str, nodes: dict[NodeInfo, _Devices], cluster: ClusterReader) -> str:
    claims = [each for node, devices in nodes.items() for each in _claims_on(node, devices)]
    with_pods = (replace(pods[0], amounts={class_name: held}) for _, held, pods in claims if pods)
    without = listing(f"ResourceClaim {name}" for name, _, pods in claims if not pods)
    return "; ".join(filter(None, (who_holds(with_pods, class_name, cluster.now), without)))


def _blockers(node: NodeInfo, devices: _Devices, count: int, amounts: dict[str, Amount]) -> tuple[str, ...]:
    free, leaving = devices.count(None), dict[str, PodInfo]()
    for _, held, pods in _claims_on(node, devices):
        free += held if pods else 0
        leaving |= {str(each): each for each in pods}
        if free >= count and not node.lacks(amounts, leaving.values()):
            return tuple(leaving)
    return ()

"""Pods that wait for DRA devices that others hold."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.facts.devices import DEVICE_CLASSES, DRA_GROUP, read_class
from gpuwarden.cluster.scheduling.devices import Devices, class_behind, devices_by_node, devices_wanted
from gpuwarden.diagnosis import volume
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, by_name, once_per_cluster
from gpuwarden.diagnosis.fewer_gpus import launcher_need
from gpuwarden.diagnosis.node_info import NodeInfo, PodInfo, who_holds
from gpuwarden.diagnosis.pod_status import is_unschedulable, nominated_node
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import as_list, dig
from gpuwarden.kube.node_filters import fits_when_empty
from gpuwarden.kube.objects import name_of, namespace_of
from gpuwarden.kube.quantity import Amount
from gpuwarden.wording import counted, listing, quote
from gpuwarden.workload.claims import current_references
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.requests import effective_requests


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    for pod in case.waiting:
        if is_unschedulable(pod.object) and not nominated_node(pod.object) and (reason := _of_pod(pod, cluster)):
            yield reason


def _of_pod(pod: GpuPod, cluster: ClusterReader) -> Reason | None:
    amounts = {**effective_requests(pod), "pods": 1}
    classes = cluster.facts.of(DEVICE_CLASSES).in_namespace()
    backed = {name: of_class for name in amounts if (of_class := class_behind(name, classes))}
    if (wanted := _claimed(pod, cluster)) is None:
        return None
    for name, of_class in backed.items():
        wanted[of_class] += int(amounts.pop(name))
    if len(wanted) != 1:
        return None
    ((class_name, count),) = wanted.items()
    if not (stock := _devices_of(cluster, class_name)) or (infos := cluster.node_infos()) is None:
        return None
    if (reach := volume.placements(pod, cluster)) is None:
        return None
    open_to_it = [node for node in infos.nodes.values() if node.is_open_to(pod, pod.placements(), reach)]
    if any(node.allocatable.get(name) for node in open_to_it for name in backed):
        return None  # a device plugin offers the resource too
    large_enough = {
        node: stock[node.name]
        for node in open_to_it
        if len(stock.get(node.name, ())) >= count and fits_when_empty(amounts, node.allocatable)
    }
    if not large_enough or any(devices.count(None) >= count for devices in large_enough.values()):
        return None
    return _held_by_others(class_name, count, large_enough, amounts, pod, cluster)


def _claimed(pod: GpuPod, cluster: ClusterReader) -> Counter[str] | None:
    """The devices that the pod's claims ask for, by class. None if one is allocated, or is not a plain count."""
    wanted: Counter[str] = Counter()
    for kind, name in {(each.kind, each.target) for each in current_references(pod)}:
        claim = (by_name(cluster, DRA_GROUP, kind, namespace_of(pod.object)) or {}).get(name)
        if claim is None or kind != "ResourceClaim" or dig(claim, ("status", "allocation")):
            return None
        if (of_claim := devices_wanted(claim)) is None:
            return None
        wanted.update(of_claim)
    return wanted


@once_per_cluster
def _devices_of(cluster: ClusterReader, class_name: str) -> dict[str, Devices] | None:
    device_class = read_class((by_name(cluster, DRA_GROUP, "DeviceClass") or {}).get(class_name, {}))
    slices = cluster.objects(DRA_GROUP, "ResourceSlice") if device_class.is_exact else None
    if slices is None or (claims := cluster.objects(DRA_GROUP, "ResourceClaim")) is None:
        return None
    return devices_by_node(device_class, slices, claims, cluster.objects(DRA_GROUP, "DeviceTaintRule") or ())


def _held_by_others(
    class_name: str,
    count: int,
    nodes: dict[NodeInfo, Devices],
    amounts: dict[str, Amount],
    pod: GpuPod,
    cluster: ClusterReader,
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
        message = f"{needs}; {all_free} are free, but at most {most} on one node; the others are held by {holders}"
        if not (need := launcher_need(pod, cluster)) or need.gpus <= most:
            remedy += f", or ask for {most}"
        return Reason("fragmented", message, remedy, blockers=blockers, waiting_may_cure=True)
    held = f"{total - all_free} of the {total}" if all_free else f"all {total}"
    message = f"{needs}, and {held} that it could use are taken; held by {holders}"
    return Reason("busy", message, remedy, blockers=blockers, waiting_may_cure=True)


def _claims_on(node: NodeInfo, devices: Devices) -> Iterator[tuple[str, int, list[PodInfo]]]:
    """Each claim's name, how many of the devices it holds, and its pods. The largest claim comes first."""
    claims = [(f"{namespace_of(claim)}/{name_of(claim)}", claim) for claim in devices if claim]
    by_key, pods = dict(claims), {(each.namespace, each.name): each for each in node.pods}
    for key, held in Counter(key for key, _ in claims).most_common():
        # A claim that a PodGroup shares is reserved for that, and a pod is in no API group.
        reserved = as_list(by_key[key]["status"].get("reservedFor"))
        users = ((namespace_of(by_key[key]), each["name"]) for each in reserved if not each.get("apiGroup"))
        yield key, held, [pods[user] for user in users if user in pods]


def _holders(class_name: str, nodes: dict[NodeInfo, Devices], cluster: ClusterReader) -> str:
    claims = [each for node, devices in nodes.items() for each in _claims_on(node, devices)]
    with_pods = (replace(pods[0], amounts={class_name: held}) for _, held, pods in claims if pods)
    without = listing(f"ResourceClaim {name}" for name, _, pods in claims if not pods)
    return "; ".join(filter(None, (who_holds(with_pods, class_name, cluster.now), without)))


def _blockers(node: NodeInfo, devices: Devices, count: int, amounts: dict[str, Amount]) -> tuple[str, ...]:
    free, leaving = devices.count(None), dict[str, PodInfo]()
    for _, held, pods in _claims_on(node, devices):
        free += held if pods else 0
        leaving |= {str(each): each for each in pods}
        if free >= count and not node.lacks(amounts, leaving.values()):
            return tuple(leaving)
    return ()

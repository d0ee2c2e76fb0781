"""The little that is kept of each pod: what it holds, for whom, and since when."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct

from gpuwarden.catalogue import mgpu
from gpuwarden.catalogue.families import ResourceFamily
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.inventory.fit import effective_requests, requests_of
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.identity import ObjectReference, controller_of, name_of, namespace_of
from gpuwarden.kube.quantity import Amount, quantity_or_none, show_amount
from gpuwarden.kube.selectors import NodeSelectorTerm
from gpuwarden.kube.times import read_time, show_age
from gpuwarden.policy.compiled import Policy
from gpuwarden.rules.context import claims_in
from gpuwarden.workload.claims import ALL_DEVICES, pod_claims
from gpuwarden.workload.gpu_pod import KAI_FRACTION, GpuPod
from gpuwarden.workload.traits import Trait

_HOLDERS_NAMED = 3
HostPort = tuple[str, int, str]  # protocol, port, and the address or "" for all


class PodInfo(Struct, frozen=True):
    namespace: str
    name: str
    workload: ObjectReference
    controller_uid: str
    node: str  # empty until it is bound
    amounts: dict[str, Amount]  # what the scheduler reserves for it
    devices: dict[str, float]  # accelerators by resource or DeviceClass, where a share is a part of one
    since: datetime | None
    priority: int
    terminating: bool
    labels: JsonMap
    host_ports: frozenset[HostPort]
    seeks: Sequence[
        NodeSelectorTerm
    ] = ()  # while the scheduler looks for its node, the terms of which that must meet one

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def in_devices(family: ResourceFamily | None, amount: Amount) -> float:
    """0 for what cannot be counted in devices, such as memory."""
    if family and family.name in (mgpu.CORE, mgpu.RECLAIMED_CORE):
        return float(amount / mgpu.WHOLE_CARD)
    return float(amount) if family and family.unit == "device" else 0


def gpu_pod(obj: JsonMap, policy: Policy) -> GpuPod:
    return GpuPod(obj, policy.workloads.locations(obj)[0], policy.families)


class PodInfoReader:
    def __init__(self, policy: Policy, facts: ClusterSnapshot) -> None:
        self._policy, self._facts = policy, facts
        self._counted_claims: set[tuple[str, str]] = set()

    def read(self, obj: JsonMap, workload: ObjectReference | None = None) -> PodInfo:
        """Without `workload`, it is told from the pod's own metadata."""
        pod, metadata = gpu_pod(obj, self._policy), obj["metadata"]
        node = as_text(pod.spec.get("nodeName"))
        uses_gpus = node and not pod.traits.isdisjoint((Trait.GPU, Trait.CLAIMS))
        return PodInfo(
            namespace_of(obj),
            name_of(obj),
            workload or _workload_of(obj),
            as_text(controller_of(obj).get("uid")),
            node,
            {**effective_requests(pod), "pods": 1},
            self._devices(pod) if uses_gpus else {},
            read_time(dig(obj, ("status", "startTime")) or metadata.get("creationTimestamp")),
            pod.spec.get("priority") or 0,
            "deletionTimestamp" in metadata,
            pod.labels,
            host_ports(pod),
            [] if node or pod.spec.get("schedulingGates") else pod.placements(),
        )

    def _devices(self, pod: GpuPod) -> dict[str, float]:
        amounts, namespace = pod.effective(requests_of), namespace_of(pod.object)
        held = {device.name: in_devices(device.family, amounts.get(device.name, 0)) for device in pod.devices}
        if not any(held.values()):  # the pod asks for a share of a card by its memory alone, or by annotation
            fraction = quantity_or_none(pod.annotations.get(KAI_FRACTION)) or 1
            held = {name: float(cards * fraction) for name, cards in pod.total_cards().items()}
        shared = {entry["name"]: entry.get("resourceClaimName") for entry in pod.spec.get("resourceClaims", ())}
        for name, requests in pod_claims(pod, claims_in(self._facts, namespace), self._policy.families).items():
            if (namespace, shared[name]) not in self._counted_claims:
                for request in requests:
                    count = 1 if request.devices == ALL_DEVICES else request.devices
                    held[request.device_class] = held.get(request.device_class, 0) + count
            if shared[name]:
                self._counted_claims.add((namespace, shared[name]))
        return {name: amount for name, amount in held.items() if amount}


def host_ports(pod: GpuPod) -> frozenset[HostPort]:
    ports = (as_map(port) for container in pod.running() for port in as_list(container.raw.get("ports")))
    return frozenset(
        (port.get("protocol", "TCP"), port["hostPort"], port.get("hostIP", "").replace("0.0.0.0", ""))
        for port in ports
        if port.get("hostPort")
    )


def _workload_of(pod: JsonMap) -> ObjectReference:
    owner, namespace = controller_of(pod), namespace_of(pod)
    if not owner:
        return ObjectReference("v1", "Pod", namespace, name_of(pod))
    # A Deployment names each ReplicaSet after itself and this label.
    suffix = "-" + as_text(dig(pod, ("metadata", "labels", "pod-template-hash")))
    if owner["kind"] == "ReplicaSet" and owner["name"].endswith(suffix):
        return ObjectReference("apps/v1", "Deployment", namespace, owner["name"].removesuffix(suffix))
    return ObjectReference(owner["apiVersion"], owner["kind"], namespace, owner["name"])


def who_holds(holders: Iterable[PodInfo], resource: str, now: datetime) -> str:
    """The workloads with the most of a resource: `Job ml/train (16, for 3d), ... and 2 more workloads (3)`."""
    totals: Counter[ObjectReference] = Counter()
    since: dict[ObjectReference, datetime] = {}
    for each in holders:
        if amount := each.amounts.get(resource):
            totals[each.workload] += amount  # type: ignore[assignment]  # a Counter adds fractions too
            since[each.workload] = min(each.since or now, since.get(each.workload, now))
    ranked = sorted(totals, key=lambda workload: (-totals[workload], since[workload], workload))
    parts = [
        f"{workload} ({show_amount(resource, totals[workload])}, for {show_age(since[workload], now)})"
        for workload in ranked[:_HOLDERS_NAMED]
    ]
    if others := ranked[_HOLDERS_NAMED:]:
        rest = show_amount(resource, sum(totals[workload] for workload in others))
        return f"{', '.join(parts)} and {len(others)} more ({rest})"
    return ", ".join(parts)

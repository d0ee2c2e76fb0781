"""The scheduler's filters for one pod and one node: labels, taints, size, host ports and pod anti-affinity."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import namespace_of
from gpuwarden.kube.pod import APP, REQUIRED_ANTI_AFFINITY, Pod
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.selectors import (
    NodeSelectorTerm,
    from_label_selector,
    label_text,
    matches,
)
from gpuwarden.kube.taints import Taint


def selects(terms: Iterable[NodeSelectorTerm], labels: JsonMap) -> bool:
    """Whether a node with these labels meets one of the terms."""
    return any(matches(term, labels) for term in terms)


def tolerates(pod: Pod, taints: Iterable[Taint]) -> bool:
    tolerations = as_list(pod.spec.get("tolerations"))
    return all(taint.tolerated_by(tolerations) for taint in taints)


def fits_when_empty(requests: Mapping[str, Amount], allocatable: Mapping[str, Amount]) -> bool:
    return all(allocatable.get(name, 0) >= amount for name, amount in requests.items())


class HostPort(Struct, frozen=True):
    protocol: str
    port: str
    address: str  # empty for all of the node's


def host_ports(pod: Pod, *, of_sidecars: bool = True) -> frozenset[HostPort]:
    """The ports that the pod takes on its node. On the host's network, that is every port that it lists."""
    key = "containerPort" if pod.spec.get("hostNetwork") is True else "hostPort"
    containers = (each for each in pod.running() if of_sidecars or each.role is APP)
    ports = (as_map(port) for container in containers for port in as_list(container.raw.get("ports")))
    return frozenset(
        HostPort(
            as_text(port.get("protocol")) or "TCP",
            label_text(port[key]),
            as_text(port.get("hostIP")).replace("0.0.0.0", ""),
        )
        for port in ports
        if port.get(key)
    )


def ports_clash(wanted: Collection[HostPort], taken: Collection[HostPort]) -> bool:
    return any(
        (one.protocol, one.port) == (other.protocol, other.port)
        and (one.address == other.address or not one.address or not other.address)
        for one in wanted
        for other in taken
    )


class AntiAffinityTerm(Struct, frozen=True):
    """The pods that a pod will not run beside, on nodes with the same value of the topology key."""

    topology_key: str
    selector: NodeSelectorTerm
    namespaces: list[str] | None  # None for all. Those that only a namespaceSelector's labels take in are left out.
    is_plain: bool  # it has no further field, such as matchLabelKeys, that could narrow it

    def selects(self, namespace: str, labels: JsonMap) -> bool:
        return (self.namespaces is None or namespace in self.namespaces) and matches(self.selector, labels)


def anti_affinity_terms(pod: Pod) -> Iterator[AntiAffinityTerm]:
    """The pod's required terms. One without a labelSelector matches no pod, and is left out."""
    for term in map(as_map, as_list(dig(pod.spec, REQUIRED_ANTI_AFFINITY))):
        if term.get("labelSelector") is None:
            continue
        own = [] if "namespaceSelector" in term else [namespace_of(pod.object)]
        yield AntiAffinityTerm(
            as_text(term.get("topologyKey")),
            from_label_selector(as_map(term["labelSelector"])),
            None if term.get("namespaceSelector") == {} else as_list(term.get("namespaces")) or own,
            term.keys() == {"topologyKey", "labelSelector"},
        )

"""The ResourceClaims of a stored pod."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import by_name
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import as_list, as_map, dig
from gpuwarden.kube.identity import namespace_of
from gpuwarden.wording import near_miss, quote
from gpuwarden.workload.gpu_pod import GpuPod

DRA_GROUP = "resource.k8s.io"


class Reference(Struct, frozen=True):
    kind: str
    name: str


def references(pod: GpuPod) -> Iterator[Reference]:
    """Each claim, or its template while no claim has been made from that."""
    statuses = as_list(dig(pod.object, ("status", "resourceClaimStatuses")))
    made = {each["name"]: each.get("resourceClaimName") for each in statuses}
    for entry in as_list(pod.spec.get("resourceClaims")):
        source = as_map(entry.get("source")) or entry  # nested before Kubernetes 1.31
        if name := source.get("resourceClaimName") or made.get(entry["name"]):
            yield Reference("ResourceClaim", name)
        elif entry["name"] not in made and (name := source.get("resourceClaimTemplateName")):
            yield Reference("ResourceClaimTemplate", name)


def missing_claims(pod: GpuPod, cluster: ClusterReader) -> Iterator[Reason]:
    namespace = namespace_of(pod.object)
    for reference in references(pod):
        kind, name = reference.kind, reference.name
        known = by_name(cluster, DRA_GROUP, kind, namespace)
        if known is None:
            continue
        if name not in known:
            meant = near_miss(name, known)
            remedy = f"create it, or correct the pod's resourceClaims{f' (there is {quote(meant)})' if meant else ''}"
            yield Reason("volume", f"{kind} {quote(name)} does not exist in namespace {quote(namespace)}", remedy)
        elif kind == "ResourceClaim" and "deletionTimestamp" in known[name]["metadata"]:
            remedy = "create it again once it is gone, or use another claim"
            yield Reason("volume", f"{kind} {quote(name)} is being deleted", remedy)

"""Pods that name a ResourceClaim or a template which is not there."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.devices import DRA_GROUP
from gpuwarden.diagnosis.cluster_reader import ClusterReader, by_name
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.kube.identity import namespace_of
from gpuwarden.wording import near_miss, quote
from gpuwarden.workload.claims import current_references
from gpuwarden.workload.gpu_pod import GpuPod


def missing_claims(pod: GpuPod, cluster: ClusterReader) -> Iterator[Reason]:
    namespace = namespace_of(pod.object)
    for reference in current_references(pod):
        kind, name = reference.kind, reference.target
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

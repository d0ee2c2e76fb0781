"""A pod's PersistentVolumeClaims, and the faults of a claim that keep the pod from every node."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.lookups import by_name, once_per_scene
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.identity import controller_of, name_of, namespace_of
from gpuwarden.kube.pod import has_ended
from gpuwarden.wording import listing, near_miss, quote

_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_OLD_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


class ClaimUse(Struct, frozen=True):
    name: str
    ephemeral: bool  # a controller makes the claim for this one pod

    def __str__(self) -> str:
        return f"PersistentVolumeClaim {quote(self.name)}"


def claims_used(pod: JsonMap) -> Iterator[ClaimUse]:
    for volume in as_list(pod["spec"].get("volumes")):
        if "persistentVolumeClaim" in volume:
            yield ClaimUse(volume["persistentVolumeClaim"]["claimName"], ephemeral=False)
        elif "ephemeral" in volume:
            yield ClaimUse(f"{name_of(pod)}-{volume['name']}", ephemeral=True)


def bound_volume(claim: JsonMap) -> str:
    """A claim can name a volume that it is not yet bound to."""
    is_bound = _BIND_COMPLETED in as_map(claim["metadata"].get("annotations"))
    return as_text(claim["spec"].get("volumeName")) if is_bound else ""


def fault_of(use: ClaimUse, pod: JsonMap, claims: Mapping[str, JsonMap], cluster: ClusterReader) -> Reason | None:
    claim = claims.get(use.name)
    if claim is None:
        return _missing(use, pod, claims)
    volume = quote(claim["spec"].get("volumeName"))
    if dig(claim, ("status", "phase")) == "Lost":
        remedy = "restore the volume, or delete the claim and create it again, without its data"
        return Reason("volume", f"{use} is Lost: it no longer has its PersistentVolume {volume}", remedy)
    if "deletionTimestamp" in claim["metadata"]:
        return Reason("volume", f"{use} is being deleted", "create it again once it is gone, or use another claim")
    if use.ephemeral and controller_of(claim).get("uid") != pod["metadata"]["uid"]:
        message = f"{use} has the name that the pod's ephemeral volume needs, but was not made for this pod"
        return Reason("volume", message, "rename the pod or the volume, or delete that claim if nothing needs it")
    if not bound_volume(claim):
        return _unbound(use, claim, cluster)
    if "ReadWriteOncePod" in as_list(claim["spec"].get("accessModes")) and not use.ephemeral:
        return _in_use(use, pod, cluster)
    return None


def _missing(use: ClaimUse, pod: JsonMap, claims: Mapping[str, JsonMap]) -> Reason:
    namespace = namespace_of(pod)
    if use.ephemeral:
        remedy = f"if this lasts, `kubectl describe pod -n {namespace} {name_of(pod)}` shows what refuses it"
        return Reason("volume", f"{use}, for an ephemeral volume, has not been created", remedy)
    meant = near_miss(use.name, claims)
    remedy = f"create it, or correct claimName{f' (there is {quote(meant)})' if meant else ''}"
    return Reason("volume", f"{use} does not exist in namespace {quote(namespace)}", remedy)


def _unbound(use: ClaimUse, claim: JsonMap, cluster: ClusterReader) -> Reason | None:
    spec = claim["spec"]
    events = f"`kubectl describe pvc -n {namespace_of(claim)} {use.name}`"
    if volume := spec.get("volumeName"):
        message = f"{use} is not bound to the PersistentVolume {quote(volume)} that it names"
        return Reason("volume", message, f"check that the volume exists, is free and suits the claim; see {events}")
    name = as_map(claim["metadata"].get("annotations")).get(_OLD_CLASS_ANNOTATION, spec.get("storageClassName"))
    if not name:
        remedy = "create it again with a storageClassName, or have a PersistentVolume made that suits it"
        return Reason("volume", f"{use} is not bound, and has no StorageClass to make it a volume", remedy)
    classes = by_name(cluster, "storage.k8s.io", "StorageClass")
    if classes is None:
        return None
    if name not in classes:
        others = f"one of {listing(sorted(classes))}" if classes else "a class that the platform team adds"
        message = f"{use} is not bound, and its StorageClass {quote(name)} does not exist"
        return Reason("volume", message, f"create the claim again with {others}")
    if classes[name].get("volumeBindingMode") == "WaitForFirstConsumer":
        return None
    message = f"{use} is not bound: StorageClass {quote(name)} has not given it a volume"
    return Reason("volume", message, f"see what {classes[name]['provisioner']} says in {events}")


def _in_use(use: ClaimUse, pod: JsonMap, cluster: ClusterReader) -> Reason | None:
    namespace = namespace_of(pod)
    if (user := _users(cluster, namespace).get(use.name)) is None:
        return None
    workloads = {each.name: each.workload for each in cluster.holders(namespace)}
    remedy = "wait for that pod to end, or give each pod a claim of its own"
    if (own := workloads.get(name_of(pod))) and own.kind == "Deployment" and own == workloads.get(user):
        remedy = "give the Deployment one replica and `strategy: {type: Recreate}`, or use another access mode"
    message = f"{use} is ReadWriteOncePod, and pod {quote(user)} uses it"
    return Reason("volume", message, remedy, blockers=(f"{namespace}/{user}",))


@once_per_scene
def _users(cluster: ClusterReader, namespace: str) -> dict[str, str]:
    """By claim, a pod that has it on a node."""
    pods = cluster.objects("", "Pod", namespace) or ()
    placed = (pod for pod in pods if pod["spec"].get("nodeName") and not has_ended(pod))
    return {use.name: name_of(pod) for pod in placed for use in claims_used(pod)}

"""PersistentVolumeClaims. A cluster has thousands, so all that is kept of each is how many may mount it."""

from enum import Enum

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.objects import controller_of, is_pod
from gpuwarden.limits import LONGEST_NAME
from gpuwarden.regex import regex

# Kubernetes writes this on each claim for which it asks a driver to make a volume.
_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
# Kubernetes holds a volume to one node when it attaches it, as it does these drivers' disks.
_DISK_DRIVERS = ("ebs.csi.aws.com", "pd.csi.storage.gke.io", "disk.csi.azure.com", "cinder.csi.openstack.org")
# In the name of a class or a driver, these words suggest a file system or a node's folder, which is never attached.
_NOT_ATTACHED = regex(
    r"nfs|efs|fsx|file|cephfs|gluster|lustre|juicefs|beegfs|gpfs|weka|vast|smb|cifs|fuse|s3|blob|shared|rwx"
    r"|(?<![a-z])(?:nas|oss|cfs|fss)(?![a-z])|host-?path|local|manual"
)


class ClaimAccess(Enum):
    """Who may mount a claim at one time."""

    ONE_POD = "pod"  # ReadWriteOncePod, which the scheduler enforces for every driver
    ONE_NODE = "node"  # ReadWriteOnce, on a disk that is attached
    LIKELY_ONE_NODE = "likely-node"  # ReadWriteOnce, with a driver that we do not know
    MAY_BE_MANY = "many"  # it has a mode for many nodes, or its driver may not enforce the one that it has


def _read_access(claim: JsonMap) -> ClaimAccess:
    spec = as_map(claim.get("spec"))
    modes = set(map(as_text, as_list(spec.get("accessModes"))))
    if modes == {"ReadWriteOncePod"}:
        return ClaimAccess.ONE_POD
    if modes != {"ReadWriteOnce"}:
        return ClaimAccess.MAY_BE_MANY
    driver = as_text(dig(claim, ("metadata", "annotations", _PROVISIONER)))
    if driver in _DISK_DRIVERS:
        return ClaimAccess.ONE_NODE
    storage_class = spec.get("storageClassName")
    # A volume that someone made by hand is often NFS or a hostPath, and may have more modes than its claim.
    is_made_by_hand = not driver and (storage_class == "" or spec.get("volumeName") or "selector" in spec)
    if is_made_by_hand or _NOT_ATTACHED.search(f"{driver} {as_text(storage_class)}".lower()):
        return ClaimAccess.MAY_BE_MANY
    return ClaimAccess.LIKELY_ONE_NODE


def _provisioner_only(annotations: Json) -> Json:
    driver = as_text(as_map(annotations).get(_PROVISIONER))
    return {_PROVISIONER: driver[:LONGEST_NAME]} if driver else None


VOLUME_CLAIMS = FactKind(
    group="",
    versions=("v1",),
    kind="PersistentVolumeClaim",
    plural="persistentvolumeclaims",
    namespaced=True,
    fields=(
        "metadata.annotations",
        "metadata.ownerReferences",
        "spec.accessModes",
        "spec.selector",
        "spec.storageClassName",
        "spec.volumeName",
    ),
    parts={"metadata.annotations": _provisioner_only, "spec.selector": lambda given: None if given is None else {}},
    read=_read_access,
    is_fleeting=lambda claim: is_pod(controller_of(claim)),  # an ephemeral volume's
    shape=ClaimAccess,
)

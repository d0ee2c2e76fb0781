"""Where a pod's workload says how long it may run, and whether it was stopped, by the table of kinds."""

from msgspec import Struct

from gpuwarden.json_values import JsonMap, KeyPath, dig
from gpuwarden.kube.kinds import ON_THE_POD, KnownKinds, WorkloadKind
from gpuwarden.kube.objects import is_pod, owners_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex

FIELD = "activeDeadlineSeconds"
NEVER = 2**63  # longer than any deadline that an API server stores
_SECONDS = regex(r"[0-9]{1,19}")


class Deadline(Struct, frozen=True):
    seconds: int
    path: KeyPath  # where it is, or else where it belongs
    may_be_inherited: bool = False  # none is written, but another object may give one


def deadline_of(pod: Pod) -> Deadline | None:
    """The shortest deadline that holds for the pod. None for a service's, and where one is not a number."""
    if (pattern := pod.kind.deadline) is None:
        return None
    in_pod = (*pod.path, FIELD)
    own = in_pod if pattern == ON_THE_POD else pod.path_to(pattern) or in_pod
    stated = []
    for path in (own, in_pod):
        if (value := dig(pod.object, path)) is not None:
            if not _SECONDS.fullmatch(text := label_text(value).removesuffix(".0")):
                return None
            stated.append(Deadline(int(text), path))
    missing = Deadline(NEVER, own, may_be_inherited=bool(pod.kind.deadline_inherited))
    return min(stated, key=lambda deadline: deadline.seconds, default=missing)


def is_stopped(obj: JsonMap, row: WorkloadKind) -> bool:
    """Whether it has the annotation by which its operator takes its pods away, as a stopped Notebook has."""
    return dig(obj, ("metadata", "annotations", row.stop_annotation)) is not None if row.stop_annotation else False


def service_owner(obj: JsonMap, kinds: KnownKinds) -> JsonMap:
    """A Pod's first owner whose kind has no deadline, such as a ReplicaSet. Empty if it has none, or is no Pod."""
    owners = owners_of(obj) if is_pod(obj) else ()
    rows = ((owner, kinds.row_of(owner)) for owner in owners)
    return next((owner or {"kind": ""} for owner, row in rows if row.deadline is None and not row.wraps), {})


def may_take_deadline(pod: Pod, kinds: KnownKinds) -> bool:
    """Whether the webhook can give the pod a deadline. A RayJob's pods belong to a RayCluster, which is a service."""
    is_jobs = pod.kind.deadline is not None and pod.kind.runtime != "ray"
    return pod.has_spec and is_jobs and not service_owner(pod.object, kinds)

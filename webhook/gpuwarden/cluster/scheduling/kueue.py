"""How Kueue takes a workload in: which queue, what it reads, and how it holds the pods back.

What differs by kind comes from kube/kinds.yaml. What a queue can give is in kueue_quota.py.
"""

from collections.abc import Container
from typing import Protocol, TypeVar

from msgspec import Struct

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, KUEUE_GROUP, LOCAL_QUEUES, RESOURCE_FLAVORS
from gpuwarden.cluster.facts.snapshot import Facts
from gpuwarden.json_values import JsonMap, KeyPath, as_map, as_text, dig
from gpuwarden.kube.default_labels import source_of_labels
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.kinds import OWN_LABELS, WorkloadKind
from gpuwarden.kube.objects import controller_of, is_pod, owners_of
from gpuwarden.kube.path_patterns import steps_of
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.schedulers import QUEUE_LABEL, scheduling_gates
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.workload import Workload
from gpuwarden.wording import clip
from gpuwarden.work import spend

T = TypeVar("T")

USUAL_ACCOUNTS = ("system:serviceaccount:kueue-system:*",)
DEFAULT_QUEUE = "default"
ADMISSION_GATE = f"{KUEUE_GROUP}/admission"
TOPOLOGY_GATE = f"{KUEUE_GROUP}/topology"
FLAVOR_FACTS = (LOCAL_QUEUES, CLUSTER_QUEUES, RESOURCE_FLAVORS)
_SUSPENDING_PARENT = f"{KUEUE_GROUP}/pod-suspending-parent"
_ELASTIC = f"{KUEUE_GROUP}/elastic-job"
_PLACEMENT_FIELDS = frozenset(("affinity", "nodeSelector", "tolerations"))
_WEIGHED_FIELDS = frozenset(("resources", "limits", "requests", "runtimeClassName", "priorityClassName"))
_USUAL_SUSPEND = ("spec", "suspend")
_ANY_TAINT: JsonMap = {"operator": "Exists"}


class KueueQueue(Struct, frozen=True):
    """The LocalQueue that a pod set goes to. Sets with equal ones are admitted as parts of one Workload."""

    name: str
    path: KeyPath  # of the label, or of the metadata that lacks it
    is_named: bool  # if not, this is the default queue, which the namespace may not have
    reads_template: bool  # Kueue weighs the template as it is stored; else each pod, after our fixes


class FactSource(Protocol):
    def __call__(self, kind: FactKind[T]) -> Facts[T]: ...


def queue_of(pod: Pod) -> KueueQueue | None:
    """The queue that a label names where it takes effect, or else the default one, if Kueue manages the kind."""
    maps, reads = pod.queue_label_maps, pod.row.queue_reads
    if pod.queue_label:
        labels, name = pod.queue_label
        path = (*source_of_labels(pod.object, labels), QUEUE_LABEL)
        # A label on a kind that Kueue does not ship with counts only if Kueue has been set up to read that kind.
        reads_kind = reads == "template" if reads else labels == ("metadata", "labels")
        on_pod = labels[:-1] == pod.location.metadata_path
        return KueueQueue(name, path, is_named=True, reads_template=reads_kind and not on_pod)
    if reads is None:
        return None
    return KueueQueue(DEFAULT_QUEUE, maps[0][:-1], is_named=False, reads_template=reads == "template")


def is_in_queue(pod: Pod, facts: FactSource, namespace: str) -> bool:
    """Whether it names a queue, or will get the default one from Kueue's webhook, which may run after ours."""
    queue = queue_of(pod)
    return bool(queue and (queue.is_named or facts(LOCAL_QUEUES).get(queue.name, namespace)))


def label_path(pod: Pod) -> KeyPath:
    """Where the label that names the pod's queue belongs."""
    return (*pod.queue_label_maps[0], QUEUE_LABEL)


def unmet_need(workload: Workload) -> str:
    """What its author must change before Kueue would take the workload. Empty if nothing is known."""
    for pattern, needed in workload.row.queue_needs.items():
        value = dig(workload.object, steps_of(pattern))
        if (bool(value) if type(needed) is bool else value) != needed:
            return f"set {pattern} to {label_text(needed)}" if needed else f"drop {pattern}"
    return ""


def is_queued_by_owner(workload: Workload) -> bool:
    """Whether its queue is judged on one of its owners, so that it need not be judged again."""
    rows = map(workload.kinds.row_of, owners_of(workload.object))
    # An owner that is weighed pod by pod cannot speak for a child that Kueue admits as a group.
    enough = ("template",) if workload.row.queue_reads == "template" else ("template", "pods")
    return any(row.queue_reads in enough or row.built_in for row in rows)


def is_admitted_whole(workload: Workload, queue: KueueQueue) -> bool:
    """Whether Kueue is known to admit the pod sets in this queue all at once, and not pod by pod."""
    return queue.reads_template and workload.row.queue_reads is not None


def is_suspended_by_kueue(workload: Workload, queue: KueueQueue) -> bool:
    """Whether Kueue holds it back by suspending the job, and not by a scheduling gate on each pod."""
    return is_admitted_whole(workload, queue) and workload.row.suspend_path is not None


def starts_job(workload: Workload, old: JsonMap) -> bool:
    """Whether this update is the one by which Kueue would start a job."""
    path = _suspend_path(workload)
    return path is not None and dig(old, path) is True and not dig(workload.object, path)


def evicts_job(workload: Workload, old: JsonMap) -> bool:
    """Whether this update is the one by which Kueue would stop a job."""
    path = _suspend_path(workload)
    return path is not None and dig(workload.object, path) is True and not dig(old, path)


def _suspend_path(workload: Workload) -> KeyPath | None:
    """The suspend field that Kueue switches. None for a kind, such as CronJob, of which it sees only the children."""
    if workload.row.queue_label_patterns[0] != OWN_LABELS:
        return None
    return workload.row.suspend_path or _USUAL_SUSPEND  # Kueue can be set up for a kind of which we know nothing


def is_elastic(workload: Workload) -> bool:
    """Whether it has Kueue's elastic-job annotation, and so may be resized while it waits."""
    return label_text(workload.annotations.get(_ELASTIC)) == "true"


def gates_of_kueue(pod: JsonMap) -> set[str]:
    return {name for name in scheduling_gates(as_map(pod.get("spec"))) if name.startswith(f"{KUEUE_GROUP}/")}


def reads_stored_templates(obj: JsonMap, kind: WorkloadKind, local_queues: Container[str]) -> bool:
    """Whether Kueue weighs this object's own templates, and not a CronJob's Jobs or a Deployment's pods."""
    is_in_queue = dig(obj, ("metadata", "labels", QUEUE_LABEL)) or DEFAULT_QUEUE in local_queues
    return kind.queue_reads == "template" and kind.labelled_by_kueue and bool(is_in_queue)


def is_weighed(edit: Edit) -> bool:
    """Whether Kueue must see the edit. It weighs where the pod may run, its resources, classes and annotations."""
    is_for_kueue = edit.path[-2:-1] == ("annotations",) and str(edit.path[-1]).startswith(f"{KUEUE_GROUP}/")
    return is_for_kueue or places_pod(edit.path) or not _WEIGHED_FIELDS.isdisjoint(edit.path)


def places_pod(path: KeyPath) -> bool:
    """Whether the path leads into a pod's affinity, nodeSelector or tolerations."""
    return not _PLACEMENT_FIELDS.isdisjoint(path)


def is_frozen(kind: WorkloadKind, path: KeyPath) -> bool:
    """Whether Kubernetes refuses every update to this field: any in a Job but its placement, metadata and resources.

    Resources are frozen too before 1.35, but an update that needs a fix to them is then refused with or without it.
    """
    is_job = (kind.group, kind.kind) == ("batch", "Job")
    return is_job and not (places_pod(path) or "metadata" in path or "resources" in path)


def sign_of_parent(workload: Workload, pod: Pod) -> tuple[str, KeyPath] | None:
    """What tells Kueue that a parent has been charged for the workload, and its place. Anyone can write it."""
    owner = controller_of(workload.object)
    if _is_followed_by_kueue(workload.kinds.row_of(owner)):
        return f"its owner, a {clip(as_text(owner.get('kind')))}", ("metadata", "ownerReferences")
    parent = label_text(pod.annotations.get(_SUSPENDING_PARENT))
    # Kueue writes this on a template itself, with its name for that kind. A job that it suspends is charged regardless.
    is_own = not is_pod(workload.object) and workload.row.queue_reads and parent.endswith(workload.kind.lower())
    if parent and not (is_own or workload.row.suspend_path):
        return f"the annotation {_SUSPENDING_PARENT}", pod.annotation_path(_SUSPENDING_PARENT)
    return None


def _is_followed_by_kueue(owner: WorkloadKind) -> bool:
    """Whether Kueue looks at an owner of this kind: one that it manages, or the ReplicaSet below a Deployment."""
    is_managed = owner.labelled_by_kueue and (owner.queue_reads == "template" or owner.built_in)
    return is_managed or (owner.group, owner.kind) == ("apps", "ReplicaSet")


def flavor_tolerations(pod: Pod, facts: FactSource, namespace: str, *, from_api: bool) -> list[JsonMap]:
    """The tolerations that any flavor of the pod's queue gives it. A flavor that we cannot see may give any."""
    if not (queue := queue_of(pod)):
        return []
    local = facts(LOCAL_QUEUES).get(queue.name, namespace)
    if not queue.is_named and not (local and may_get_default_queue(pod.row, from_api=from_api)):
        return []
    if not local or not (cluster_queue := facts(CLUSTER_QUEUES).get(local.cluster_queue)):
        return [_ANY_TAINT]
    spend(4 * len(cluster_queue.flavors))
    flavors = map(facts(RESOURCE_FLAVORS).get, cluster_queue.flavors)
    return [toleration for flavor in flavors for toleration in (flavor.tolerations if flavor else (_ANY_TAINT,))]


def may_get_default_queue(kind: WorkloadKind, *, from_api: bool) -> bool:
    """Whether an unlabelled object may still get the default queue.

    In a cluster, Kueue's webhook has already run on it, so only a kind whose children get the label still may.
    """
    return not (from_api and kind.labelled_by_kueue)

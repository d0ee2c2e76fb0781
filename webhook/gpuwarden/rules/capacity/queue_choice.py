"""Which of Kueue's queues a workload goes to, and how Kueue would see it."""

from collections.abc import Collection
from itertools import islice

from msgspec import Struct

from gpuwarden.json_values import JsonMap, KeyPath, dig
from gpuwarden.kube.gang import QUEUE_LABEL
from gpuwarden.kube.identity import owners_of
from gpuwarden.kube.selectors import label_text
from gpuwarden.rules.base import RuleContext, Violation, certain_unless
from gpuwarden.wording import listing, near_miss, quote
from gpuwarden.workload.gpu_workload import GpuWorkload

DEFAULT_QUEUE = "default"
# Kueue suspends these and reads their templates. Of any other kind it gates the pods, if it is set up to.
SUSPENDED_KINDS = {
    "batch": ("Job", "CronJob"),
    "jobset.x-k8s.io": ("JobSet",),
    "kubeflow.org": ("PyTorchJob", "TFJob", "MPIJob"),
    "ray.io": ("RayJob", "RayCluster", "RayService"),
    "trainer.kubeflow.org": ("TrainJob",),
}
GATED_KINDS = {"": ("Pod",), "apps": ("Deployment", "StatefulSet"), "leaderworkerset.x-k8s.io": ("LeaderWorkerSet",)}
_QUEUED_OWNERS = ("ReplicaSet", *(kind for each in (SUSPENDED_KINDS | GATED_KINDS).values() for kind in each))
_SUSPEND = (("spec", "suspend"), ("spec", "runPolicy", "suspend"), ("spec", "rayClusterConfig", "suspend"))
_NAMES_COMPARED = 50


class KueueChoice(Struct, frozen=True):
    name: str
    path: KeyPath
    stated: bool  # the workload names it
    sees_pods: bool  # Kueue weighs the pods, with our fixes, and not the template
    as_gang: bool


def kueue_choice(workload: GpuWorkload, context: RuleContext) -> KueueChoice | None:
    obj = workload.object
    if any(owner.get("kind") in _QUEUED_OWNERS for owner in owners_of(obj)):
        return None  # its owner was judged
    suspends = workload.kind in SUSPENDED_KINDS.get(workload.group, ())
    supported = suspends or workload.kind in GATED_KINDS.get(workload.group, ())
    own: KeyPath = ("spec", "jobTemplate", "metadata") if workload.kind == "CronJob" else ("metadata",)
    path = (*own, "labels", QUEUE_LABEL)
    if name := label_text(dig(obj, path)):
        as_gang = supported and workload.gang is not None
        return KueueChoice(name, path, stated=True, sees_pods=not suspends, as_gang=as_gang)
    if not suspends and len(workload.pods) == 1 and (name := label_text(workload.pods[0].labels.get(QUEUE_LABEL))):
        return KueueChoice(name, workload.pods[0].label_path(QUEUE_LABEL), stated=True, sees_pods=True, as_gang=False)
    # In a cluster, Kueue's own webhook writes the label if the default applies. It sees a CronJob's Jobs only later.
    if supported and (not context.request.from_api or workload.kind == "CronJob"):
        return KueueChoice(DEFAULT_QUEUE, own, stated=False, sees_pods=not suspends, as_gang=workload.gang is not None)
    return None


def starts_or_stops(obj: JsonMap, old: JsonMap | None) -> bool:
    """Whether this is the update by which Kueue starts a job or evicts it."""
    return old is not None and any(bool(dig(obj, path)) != bool(dig(old, path)) for path in _SUSPEND)


def missing_queue(problem: str, name: str, path: KeyPath, others: Collection[str], context: RuleContext) -> Violation:
    some = list(islice(others, _NAMES_COMPARED))
    if meant := near_miss(name, some):
        remedy = f"write {quote(meant)}"
    elif some:
        remedy = f"create it, or use {'one of ' * (len(some) > 1)}{listing(some[:4])}{', ...' * (len(some) > 4)}"
    else:
        remedy = "create it"
    # A queue that was applied a moment ago may not have reached us. With no queue at all, none may be in force.
    certainty = certain_unless(context.request.from_api or not others)
    return Violation(problem, remedy, path, certainty=certainty, key=f"missing: {name}")

"""GPUs only through a queue."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Struct

from gpuwarden.cluster.facts.queues import LOCAL_QUEUES
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.documents.typed import about
from gpuwarden.json_values import dotted
from gpuwarden.kube.gang import QUEUE_LABEL
from gpuwarden.rules.base import Example, Options, RuleContext, Violation, Workloads, certain_unless, job_yaml, rule
from gpuwarden.rules.governance.queueing import is_queued, kueue_label_path, missing_scheduler
from gpuwarden.rules.placement.confinement import Confinement
from gpuwarden.rules.placement.last_node import Reach
from gpuwarden.rules.placement.model_choice import ModelName, constraint_for, for_its_vendor, pinned_values
from gpuwarden.rules.request import Origin
from gpuwarden.wording import listing
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload


class QueuedModels(Options, kw_only=True, frozen=True):
    models: Annotated[tuple[ModelName, ...], about("the models that need a queue; default: all")] = ()


class _Need(Struct, frozen=True):
    """Why a pod needs a queue."""

    reason: str
    sure: bool


@rule(
    "require-queue",
    "A GPU workload that goes through no queue",
    subject=Workloads(),
    default="off",
    options=QueuedModels,
    reads=[NODES, LOCAL_QUEUES],
    example=Example(job_yaml(), job_yaml(metadata=f"labels:\n  {QUEUE_LABEL}: research")),
)
def require_queue(workload: GpuWorkload, options: QueuedModels, context: RuleContext) -> Iterator[Violation]:
    """A workload outside the queue takes GPUs that the queue has promised to others. Any of these is a queue:

    - Kueue's label `kueue.x-k8s.io/queue-name`. A Job needs it on itself, and a CronJob on its `jobTemplate`.
    - A LocalQueue called `default` in the namespace, for the kinds that Kueue manages. It is seen only with
      `--cluster` or the watch.
    - A Volcano Job, an operator's field for a Volcano queue, or Volcano's scheduler with a queue or PodGroup named.
    - KAI's scheduler with the label `kai.scheduler/queue`, or Run:ai's scheduler.

    Whether the queue exists is for `queue-never-admits`.

    With `models`, only a workload that selects one of them, or could land on one by the
    [inventory](inventory.md), needs a queue. Where neither its selectors nor the inventory tell, it gets a warning.
    """
    # A template or a runtime runs nothing by itself, and a patch's base may name the queue.
    if workload.kind.endswith(("Template", "Runtime")) or context.request.origin is Origin.PATCH_FILE:
        return
    unqueued = (member.pod for member in workload.gpu_members if not is_queued(workload, member.pod, context))
    needs = [(need, pod) for pod in unqueued if (need := _need(pod, options.models, context))]
    if not needs:
        return
    need, pod = max(needs, key=lambda each: each[0].sure)
    path = kueue_label_path(workload, pod)
    remedy = f"name one with the label {QUEUE_LABEL} in {dotted(path[:-1])}"
    if scheduler := missing_scheduler(workload, pod):
        remedy = f"only its scheduler heeds the queue that it names, so set schedulerName: {scheduler}, and no nodeName"
    if options.models:
        remedy += ", or select another model"
    yield Violation(
        f"{workload} is in no queue, and {need.reason}",
        remedy,
        path,
        certainty=certain_unless(not need.sure or context.facts(LOCAL_QUEUES).stale),
        key="queue",
    )


def _need(pod: GpuPod, models: tuple[str, ...], context: RuleContext) -> _Need | None:
    if not models:
        return _Need("GPUs here are given out only through one", sure=True)
    names = for_its_vendor(pod, context, models)
    constraint, builder, inventory = constraint_for(pod, context, names), context.builder, context.inventory
    if not names or Confinement(pod, context, constraint).contradiction():
        return None
    scarce = f"{listing(names)} may be used only through one"
    for term in pod.placements():
        for key, values in pinned_values(term, context, constraint.label):
            if value := next((value for value in values if builder.covers(names, value, key)), None):
                return _Need(f"selects {value}, while {scarce}", sure=True)
    if inventory.card_pools and not inventory.stale:
        pools = [pool for pool in Reach(pod, context).nodes if not builder.rules_out(constraint, pool)]
        if suited := next((pool for pool in pools if builder.suits(constraint, pool)), None):
            # A pod with no spec of its own gets its selectors from another object.
            return _Need(f"could land in {suited.title}, while {scarce}", sure=pod.has_spec)
        if not pools and not any(NodeFit(pod, inventory).unknown_pools(builder.plan(constraint))):
            return None
    return _Need(f"nothing shows that it stays off {listing(names)}, which may be used only through one", sure=False)

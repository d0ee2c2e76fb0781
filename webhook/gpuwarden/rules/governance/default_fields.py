"""The rest of `set-defaults`, after the labels: the fields of a GPU pod, and then those of its workload."""

from collections.abc import Iterator

from msgspec import to_builtins

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, LOCAL_QUEUES
from gpuwarden.cluster.facts.table import NAMESPACES, PRIORITY_CLASSES
from gpuwarden.cluster.scheduling import kueue
from gpuwarden.cluster.scheduling.schedulers import is_in_scheduler_queue
from gpuwarden.json_values import KeyPath, as_list, as_map, dig, dotted
from gpuwarden.kube import priority
from gpuwarden.kube.default_labels import edits_to_label
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.gitops import may_be_made_again
from gpuwarden.kube.kind_names import is_of_kinds
from gpuwarden.kube.locations import PodShape
from gpuwarden.kube.managed_fields import was_sent
from gpuwarden.kube.metadata import annotations_fit
from gpuwarden.kube.objects import controller_of
from gpuwarden.kube.pod import EPHEMERAL
from gpuwarden.kube.schedulers import QUEUE_LABEL, VOLCANO_SCHEDULER, is_default, may_be_hami
from gpuwarden.kube.selectors import label_text
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.governance.set_defaults import Defaults, has_metadata, lacking_entries
from gpuwarden.rules.registry import GPU_OR_CLAIM_PODS, further_check
from gpuwarden.rules.violation import Applies, Certainty, Fix, Violation
from gpuwarden.wording import clip, listing, quote
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.pod_groups import names_pod_group


@further_check("set-defaults", GPU_OR_CLAIM_PODS)
def set_pod_fields(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    if context.request.is_patch or not pod.has_spec:
        return
    setters = (_annotations, _priority_class, _scheduler, _tolerations, _variables)
    found = [violation for setter in setters for violation in setter(pod, options, context)]
    if found and context.uses_gpus(pod):
        yield from found


@further_check("set-defaults", GPU_OR_CLAIM_PODS)
def set_workload_fields(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    """The defaults of the pod's workload. They come last, as a default scheduler may bring a queue of its own."""
    is_set = options.queue or options.ttl_seconds_after_finished is not None
    if not is_set or context.request.origin in (Origin.CONTROLLER, Origin.PATCH_FILE):
        return
    is_meant = is_of_kinds(pod, options.kinds) if options.kinds else pod.kind.lifetime == "batch"
    if is_meant and not (workload := context.alone(pod)).is_blueprint and context.uses_gpus(pod):
        if options.kinds or pod.row.queue_reads:
            yield from _queue(workload, pod, options.queue, context)
        yield from _time_to_live(workload, pod, options.ttl_seconds_after_finished, context)


def _annotations(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    missing = {key: value for key, value in options.annotations.items() if key not in pod.annotations}
    if missing and has_metadata(pod, context) and annotations_fit(pod.annotations | missing):
        yield lacking_entries(pod, "annotations", missing)


def _priority_class(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    name, path = options.priority_class_name, (*pod.path, priority.CLASS_FIELD)
    if not name or pod.spec.get(priority.CLASS_FIELD) == name or _has_chosen_priority(pod, context):
        return
    if context.lacks(PRIORITY_CLASSES, name):
        yield _held_back(f"the cluster has no PriorityClass {quote(name)}", "priorityClassName", pod)
        return
    # The API server fills these in again, from the new class.
    resolved = [Edit("remove", (*pod.path, field)) for field in priority.RESOLVED_FIELDS if field in pod.spec]
    fix = Fix([Edit("set", path, name), *resolved])
    yield Violation(
        "the pod names no PriorityClass", f"set priorityClassName: {name}", pod.anchor, fix=fix, key="class"
    )


def _has_chosen_priority(pod: GpuPod, context: RuleContext) -> bool:
    """Whether its author, or another webhook, has had a say in the pod's priority."""
    name = label_text(pod.spec.get(priority.CLASS_FIELD))
    if not (pod.shape is PodShape.POD and context.request.from_api):
        return bool(name) or any(field in pod.spec for field in priority.RESOLVED_FIELDS)
    if not name:
        return False
    is_authors = was_sent(pod.object, (*pod.path, priority.CLASS_FIELD))
    is_global_default = context.facts(PRIORITY_CLASSES).get(name)
    if is_global_default is None:
        return is_authors is not False
    return bool(is_authors) or not is_global_default


def _scheduler(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    name = options.scheduler_name
    # The API server writes the default's name into all that names none, so only a file can show that it was chosen.
    is_open = is_default(pod.scheduler) if context.request.from_api and not pod.partial else not pod.scheduler
    if is_default(name) or not is_open or pod.may_inherit("schedulerName"):
        return
    if _can_schedule(name, pod) and not context.skips_scheduler(pod):
        fix = Fix([Edit("set", (*pod.path, "schedulerName"), name)])
        yield Violation(
            "the pod names no scheduler", f"set schedulerName: {name}", pod.anchor, fix=fix, key="scheduler"
        )


def _can_schedule(scheduler: str, pod: GpuPod) -> bool:
    """Whether this scheduler, which is not Kubernetes' own, may know the pod's group and its scheme of sharing."""
    if Trait.HAMI in pod.traits:
        return may_be_hami(scheduler)
    if Trait.VOLCANO in pod.traits:
        return scheduler == VOLCANO_SCHEDULER
    return pod.traits.isdisjoint((Trait.ALIYUN, Trait.MGPU)) and not names_pod_group(pod)


def _tolerations(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    own = list(map(as_map, as_list(pod.spec.get("tolerations")))) if options.tolerations else []
    if missing := [each for each in options.tolerations if not each.is_covered_by(own)]:
        yield Violation(
            "the pod lacks tolerations that GPU pods get here",
            f"tolerate {listing([each.key or 'every taint' for each in missing])}",
            pod.anchor,
            fix=Fix([Edit("append", (*pod.path, "tolerations"), to_builtins(each)) for each in missing]),
            key="tolerations",
        )


def _variables(pod: GpuPod, options: Defaults, context: RuleContext) -> Iterator[Violation]:
    for container in context.gpus_in(pod).holders() if options.env else ():
        # `env` wins over `envFrom`, where the author may have set the same variable.
        missing = [name for name in options.env if name not in container.env and not container.may_import(name)]
        if missing and container.role is not EPHEMERAL:
            edits = [
                Edit("append", (*container.path, "env"), {"name": name, "value": options.env[name]}) for name in missing
            ]
            problem = f"{container} lacks variables that GPU containers get here"
            yield Violation(problem, f"set {listing(missing)}", container.path, container, Fix(edits), key="env")


def _queue(workload: GpuWorkload, pod: GpuPod, default: str, context: RuleContext) -> Iterator[Violation]:
    named = kueue.queue_of(pod)
    if not default or (named and named.is_named) or kueue.sign_of_parent(workload, pod):
        return
    if is_in_scheduler_queue(workload, pod, context.facts(NAMESPACES).get(context.namespace)):
        return
    path = kueue.label_path(pod)
    if not (name := label_text(_value_to_set(pod, path, default, context))):
        return
    if name == default and (obstacle := _queue_obstacle(workload, name, context)):
        yield _held_back(obstacle, "queue", pod)
        return
    if unmet := kueue.unmet_need(workload):
        problem = f"{workload} was not put in the queue {quote(name)}, which Kueue would refuse"
        yield Violation(problem, unmet, path, certainty=Certainty.POSSIBLE)
        return
    fix = Fix(edits_to_label(context.original, path, name), Applies.TO_WORKLOAD)
    yield Violation(f"{workload} names no queue", f"add {QUEUE_LABEL}: {name} to {dotted(path[:-1])}", path, fix=fix)


def _queue_obstacle(workload: GpuWorkload, name: str, context: RuleContext) -> str:
    """Why this queue would never take the workload, whatever its author wrote. Empty if nothing is known."""
    if context.lacks(LOCAL_QUEUES, name) and context.is_namespace_certain:
        return f"namespace {quote(context.namespace)} has no LocalQueue {quote(name)}"
    local = context.facts(LOCAL_QUEUES).get(name, context.namespace)
    if local and context.lacks(CLUSTER_QUEUES, local.cluster_queue):
        return f"the cluster has no ClusterQueue {quote(local.cluster_queue)}, for the LocalQueue {quote(name)}"
    return "" if workload.row.queue_reads else f"Kueue does not manage a {clip(workload.kind)}"


def _time_to_live(workload: GpuWorkload, pod: GpuPod, default: int | None, context: RuleContext) -> Iterator[Violation]:
    path = pod.location.path_to(pod.kind.ttl)
    if default is None or path is None or dig(pod.object, path) is not None or pod.location.root:
        return
    # Whatever keeps the Job in place would make it again once it is deleted, and so run it again.
    if not pod.kind.periodic and (controller_of(pod.object) or may_be_made_again(pod.object)):
        return
    if (seconds := _value_to_set(pod, path, default, context)) is not None:
        fix = Fix([Edit("set", path, seconds)], Applies.TO_WORKLOAD)
        yield Violation(
            f"{workload} would be kept for ever once it ends", f"set {dotted(path)}: {seconds}", path, fix=fix
        )


def _value_to_set(pod: GpuPod, path: KeyPath, default: str | int, context: RuleContext) -> object:
    """The value to write at `path`, or None to write nothing.

    A new workload gets the default, and so does one that only makes jobs, such as a CronJob. Any other may be running,
    so it only gets back what we once gave it, if an update such as `kubectl replace` drops that.
    """
    if (stored := context.request.old) is None or pod.row.periodic:
        return default
    value, is_authors = dig(stored, path), was_sent(stored, path)
    return value if is_authors is False or (is_authors is None and value == default) else None


def _held_back(reason: str, option: str, pod: GpuPod) -> Violation:
    """Tells the platform team of a default that was not set, since it would have kept the workload from running."""
    problem = f"the default {option} was not set, as {reason}"
    return Violation(problem, "add it to the cluster, or change the policy", pod.anchor, key=option, for_platform=True)

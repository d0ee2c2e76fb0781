"""The cap on how long a Job or a bare Pod may hold its GPUs."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from gpuwarden.documents.typed import about
from gpuwarden.json_values import as_text, dig, dotted
from gpuwarden.kube.deadlines import FIELD, NEVER, deadline_of, may_take_deadline, service_owner
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.objects import is_pod
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.examples import Example, job_yaml
from gpuwarden.rules.registry import GPU_OR_CLAIM_PODS, Options, Workloads, further_check, rule
from gpuwarden.rules.violation import Fix, FixStage, Violation, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload.claims import may_claim_gpus
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.gpu_workload import GpuWorkload


class RuntimeCap(Options, kw_only=True, frozen=True):
    seconds: Annotated[Annotated[int, Meta(ge=1)] | None, about("the longest deadline")] = None

    def __post_init__(self) -> None:
        if self.seconds is not None and self.seconds >= 2**31:
            raise ValueError(f"seconds is {self.seconds}, and a pod's deadline can be at most {2**31 - 1}")


@rule(
    "max-runtime",
    "A GPU Job or bare Pod with no deadline, or a longer one than the policy allows",
    subject=Workloads(),
    default="off",
    options=RuntimeCap,
    one_of=("seconds",),
    fix_stage=FixStage.POD_FIELDS,
    example=Example(job_yaml(), job_yaml(f"{FIELD}: 28800"), options="{seconds: 86400}"),
)
def max_runtime(workload: GpuWorkload, options: RuntimeCap, context: RuleContext) -> Iterator[Violation]:
    """A run that hangs, or a pod that was forgotten, holds its GPUs until someone notices. The deadline is
    `activeDeadlineSeconds`, and the shorter of the pod's and the workload's own counts:

    | Kind | Its own deadline is in |
    |---|---|
    | Job, CronJob, JobSet | the spec of each Job |
    | Kubeflow's jobs, such as PyTorchJob and MPIJob | `spec.runPolicy` |
    | RayJob, TrainJob, Argo's workflows | the spec |
    | RayCronJob | `spec.jobTemplate` |
    | Pod, Volcano's Job and CronJob, SparkApplication | nowhere but the pod |
    | AppWrapper | each object that it wraps |
    | A [kind that a policy adds](kinds.md) | the path in its `deadline` |

    A TrainJob, a workflow or a SparkApplication may get its deadline from elsewhere, so the lack of one only warns.
    Deployments and other services are not judged, and their pods never get a deadline. The pods that a controller
    makes are never refused. A Pod that anyone else sends is a bare Pod, whatever its `ownerReferences` say.

    In `fix` mode, bare Pods and the pods of Jobs get `seconds` as their deadline, unless they have a shorter one.
    A pod does not show its Job's deadline, so it gets one too, and the shorter still ends the run. A Job replaces a
    pod that ran out of time until its `backoffLimit` is used up, so `deny` is the firmer bound. A RayJob, and a Pod
    that names a service as its owner, cannot be fixed and are refused.
    """
    cap = options.seconds
    if cap is None or context.request.is_patch:
        return
    unfixed = (member.pod for member in workload.gpu_members if not _left_to_fix(member.pod, context))
    deadlines = filter(None, map(deadline_of, unfixed))
    longest = max(deadlines, key=lambda deadline: deadline.seconds, default=None)
    if longest is None or longest.seconds <= cap:
        return
    remedy = f"set {dotted(longest.path)} to {cap} or less"
    if owner := service_owner(workload.object, context.kinds):
        named = f"{clip(as_text(owner.get('kind')))} {quote(as_text(owner.get('name')))}"
        remedy += f"; if {named} really made it, ask the policy's owner for an exemption"
    yield Violation(
        _problem(str(workload), longest.seconds, cap),
        remedy,
        longest.path,
        certainty=certain_unless(longest.may_be_inherited),
        key="deadline",
        excess=longest.seconds - cap,
    )


@further_check("max-runtime", GPU_OR_CLAIM_PODS)
def set_deadline(pod: GpuPod, options: RuntimeCap, context: RuleContext) -> Iterator[Violation]:
    cap, origin = options.seconds, context.request.origin
    if cap is None or origin is Origin.PATCH_FILE or not _left_to_fix(pod, context):
        return
    if origin is Origin.CONTROLLER and not is_pod(pod.object):
        return  # the author of the CronJob or JobSet was told
    if Trait.GPU not in pod.traits and not may_claim_gpus(pod, context.claims, context.families):
        return
    if (deadline := deadline_of(pod)) and deadline.seconds > cap:
        path = (*pod.path, FIELD)
        yield Violation(
            _problem("the pod", deadline.seconds, cap),
            f"set its {FIELD} to {cap}",
            path if FIELD in pod.spec else pod.anchor,
            fix=Fix([Edit("set", path, cap)]),
            key="deadline",
        )


def _left_to_fix(pod: GpuPod, context: RuleContext) -> bool:
    # A deadline counts from the pod's start, so adding one in an update could end the pod at once.
    started = is_pod(pod.object) and dig(pod.object, ("status", "startTime"))
    return context.settings[context.rule.id].fixes and may_take_deadline(pod, context.kinds) and not started


def _problem(subject: str, seconds: int, cap: int) -> str:
    if seconds == NEVER:
        return f"{subject} has no deadline, and may hold GPUs here for at most {_shown(cap)}"
    return f"{subject} has a deadline of {_shown(seconds)}, over the cap of {_shown(cap)}"


def _shown(seconds: int) -> str:
    return f"{seconds} seconds" + (f" ({seconds // 3600}h)" if seconds % 3600 == 0 else "")

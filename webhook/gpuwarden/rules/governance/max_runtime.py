"""The cap on how long a Job or a bare Pod may hold its GPUs."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from gpuwarden.documents.typed import about
from gpuwarden.json_values import as_text, dig, dotted
from gpuwarden.kube.container import APP, Container
from gpuwarden.kube.deadlines import FIELD, NEVER, deadline_of, is_stopped, may_take_deadline, service_owner
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.objects import is_pod
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.examples import Example, job_yaml
from gpuwarden.rules.loosening import if_higher, if_switched_off
from gpuwarden.rules.registry import GPU_OR_CLAIM_PODS, Options, Workloads, further_check, rule
from gpuwarden.rules.violation import Certainty, Fix, FixStage, Violation, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.launch.set_up import only_waits


class RuntimeCap(Options, kw_only=True, frozen=True):
    seconds: Annotated[Annotated[int, Meta(ge=1)] | None, about("the longest deadline", loosens=if_higher)] = None
    warn_interactive: Annotated[
        bool, about("warn of notebooks, and of services that only sleep", loosens=if_switched_off)
    ] = False

    def __post_init__(self) -> None:
        if self.seconds is not None and self.seconds >= 2**31:
            raise ValueError(f"seconds is {self.seconds}, and a pod's deadline can be at most {2**31 - 1}")


@rule(
    "max-runtime",
    "A GPU Job or bare Pod with no deadline, or a longer one than the policy allows",
    subject=Workloads(),
    default="off",
    options=RuntimeCap,
    one_of=("seconds", "warn_interactive"),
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
    The pods that a controller makes are never refused. A Pod that anyone else sends is a bare Pod, whatever its
    `ownerReferences` say.

    In `fix` mode, bare Pods and the pods of Jobs get `seconds` as their deadline, unless they have a shorter one.
    A pod does not show its Job's deadline, so it gets one too, and the shorter still ends the run. A Job replaces a
    pod that ran out of time until its `backoffLimit` is used up, so `deny` is the firmer bound. A RayJob, and a Pod
    that names a service as its owner, cannot be fixed and are refused.

    No deadline can end a Deployment, a Kubeflow Notebook or another service, so they pass, and their pods never get
    one. With `warnInteractive: true`, those that only wait for a person are reported: a Notebook, a kind whose row says
    `interactive`, and a service whose GPU containers only sleep, print or run `sshd`, perhaps after set-up commands
    such as `pip install` or `git clone`. That is a warning even in `deny` and `fix` mode; `audit` mode only records it.
    The option needs no `seconds`, and without that no Job needs a deadline. A container that starts Jupyter or an
    editor, or has a `postStart` command, looks like any other server, and a DaemonSet is taken for a node's agent.

    | A deadline on | Has this effect |
    |---|---|
    | the template of a Deployment, StatefulSet, ReplicaSet or DaemonSet | The API server refuses the object |
    | the template of a Notebook | Kubeflow copies it into a StatefulSet, which is refused, so it never starts |
    | one of their pods | The pod fails when its time is up, and a new one asks for the GPUs again |
    | a Job or bare Pod that runs the same container | The session ends and frees its GPUs, so use one of these |

    To stop idle Notebooks, set `ENABLE_CULLING=true` and `CULL_IDLE_TIME`, in minutes, on Kubeflow's notebook
    controller. That is off by default, and never stops one with a busy kernel.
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


@further_check("max-runtime", Workloads())
def waits_for_a_person(workload: GpuWorkload, options: RuntimeCap, context: RuleContext) -> Iterator[Violation]:
    cap = options.seconds
    if not options.warn_interactive or context.request.is_patch:
        return
    running = (member.pod for member in workload.gpu_members if member.pod_set.count != 0)
    endless = next((pod for pod in running if pod.kind.deadline is None), None)
    if endless is None or is_stopped(workload.object, workload.row):
        return
    remedy = f"run it as a Job with {FIELD}" + (f" of {cap} or less" if cap else "")
    if endless.kind.interactive:
        holds, remedy = "holds its GPUs until it is stopped", f"stop it when you are done, or {remedy}"
    elif workload.is_service and not workload.row.per_node and all(_only_waits(pod, context) for pod in workload.pods):
        holds = "only sleeps or waits, and holds its GPUs until it is deleted"
    else:
        return
    yield Violation(
        f"{workload} {holds}" + (f"; no deadline can keep it to the cap of {_shown(cap)}" if cap else ""),
        remedy,
        endless.anchor,
        certainty=Certainty.POSSIBLE,
        key="interactive",
    )


def _only_waits(pod: GpuPod, context: RuleContext) -> bool:
    """Whether the pod's main containers do no work. If some of them ask for GPUs, the others are taken for sidecars."""
    if pod.partial:  # its operator may add to the command, as KubeRay does
        return False
    main = [each for each in pod.containers if each.role == APP]
    concerned = [each for each in main if each in pod.devices_of] or main
    return bool(concerned) and all(_does_no_work(each, context) for each in concerned)


def _does_no_work(container: Container, context: RuleContext) -> bool:
    # A pause image has no command. It keeps a node warm, and nobody logs in to it. A hook may start a server.
    if not container.argv.words or dig(container.raw, ("lifecycle", "postStart", "exec")):
        return False
    return only_waits(container, context.commands)


@further_check("max-runtime", GPU_OR_CLAIM_PODS)
def set_deadline(pod: GpuPod, options: RuntimeCap, context: RuleContext) -> Iterator[Violation]:
    cap, origin = options.seconds, context.request.origin
    if cap is None or origin is Origin.PATCH_FILE or not _left_to_fix(pod, context):
        return
    if origin is Origin.CONTROLLER and not is_pod(pod.object):
        return  # the author of the CronJob or JobSet was told
    if not context.uses_gpus(pod):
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
    """Whether `set_deadline` will give this pod a deadline, so that the lack of one is no reason to refuse it."""
    # A deadline counts from the pod's start, so adding one in an update could end the pod at once.
    started = is_pod(pod.object) and dig(pod.object, ("status", "startTime"))
    return context.setting.fixes and may_take_deadline(pod, context.kinds) and not started


def _problem(subject: str, seconds: int, cap: int) -> str:
    if seconds == NEVER:
        return f"{subject} has no deadline, and may hold GPUs here for at most {_shown(cap)}"
    return f"{subject} has a deadline of {_shown(seconds)}, over the cap of {_shown(cap)}"


def _shown(seconds: int) -> str:
    return f"{seconds} seconds" + (f" ({seconds // 3600}h)" if seconds % 3600 == 0 else "")

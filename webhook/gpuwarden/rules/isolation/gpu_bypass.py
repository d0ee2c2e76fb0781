"""Ways to GPUs around the scheduler's accounting."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import CLAIMS, NODES
from gpuwarden.json_values import JsonMap
from gpuwarden.rules.base import Example, Objects, Pods, RuleContext, Trait, Violation, further_check, pod_yaml, rule
from gpuwarden.rules.isolation.excuses import Excuses
from gpuwarden.rules.isolation.routes import MAY_HAVE_ROUTE, VARIABLE, routes
from gpuwarden.rules.isolation.stack import StackOptions
from gpuwarden.wording import quote
from gpuwarden.workload.claims import requests_in
from gpuwarden.workload.gpu_pod import GpuPod


@rule(
    "gpu-bypass",
    "A way to GPUs around the scheduler's accounting",
    default="warn",
    subject=Pods(when=[Trait.ANY], sent_if=MAY_HAVE_ROUTE),
    options=StackOptions,
    reads=[NODES, *CLAIMS],
    guards_isolation=True,
    example=Example(pod_yaml(container=f"env:\n  - {{name: {VARIABLE}, value: all}}"), pod_yaml()),
)
def gpu_bypass(pod: GpuPod, options: StackOptions, context: RuleContext) -> list[Violation]:
    """A cap means little while a pod can see cards that it never asked for. The routes are:

    - `NVIDIA_VISIBLE_DEVICES` with any value but `void`, `none` or nothing, or with a hidden one;
    - a mount under `/var/run/nvidia-container-devices`;
    - the host's `/dev/nvidia*`, `/dev` or `/`;
    - GPU devices in the annotations `cdi.k8s.io/*`, `nvidia.cdi.k8s.io` and `devices.gke.io/*`;
    - `privileged` or `SYS_ADMIN` in a pod that asks for GPUs or aims at GPU nodes;
    - `adminAccess` in a ResourceClaim for GPUs.

    In `warn` mode this is advice, for a workload that reaches GPUs which others may hold. It is
    [quiet](shared-cluster.md#advice-or-guard) about node agents such as the GPU stack, a pod that holds all of
    its node's GPUs, TPU and Neuron pods, a variable that a scheduler fills in, and `adminAccess`.

    In `deny` and `audit` mode it is a guard, and the author's word counts for nothing: the GPU stack is exempt
    by its namespace alone. Only a privileged pod or a DaemonSet with nothing to do with GPUs may mount `/dev`
    and `/`, and an `ownerReference` makes no DaemonSet. Any one affinity term, required or preferred, is an aim;
    so is a toleration or runtime class named for GPUs, and a claim that cannot be read. The variable as KAI
    injects it only warns, in the container that gets the share, and unless `nodeName` takes the pod past KAI.
    See [what admission cannot see](shared-cluster.md#what-admission-cannot-see).
    """
    guarding = _is_guard(context)
    found = list(routes(pod, context, strict=guarding))
    if not found or options.exempts(context.namespace):
        return []
    excuses = Excuses(pod, context)
    if not guarding:
        return [route.violation for route in found if not excuses.cover(route)]
    remedy = _ask_for_exemption(context)
    return [replace(route.violation, remedy=remedy) if excuses.cover(route) else route.violation for route in found]


@further_check("gpu-bypass", Objects(CLAIMS))
def admin_access(claim: JsonMap, options: StackOptions, context: RuleContext) -> Iterator[Violation]:
    # Nobody asks for this by mistake: it is how a monitor reaches cards that are in use.
    if not _is_guard(context) or options.exempts(context.namespace):
        return
    for request in requests_in(claim, context.families):
        if request.admin_access:
            problem = f"the request {quote(request.name)} has adminAccess, which reaches GPUs that others hold"
            yield Violation(problem, _ask_for_exemption(context), (*request.path, "adminAccess"))


def _is_guard(context: RuleContext) -> bool:
    """A warning is advice to an honest author. A denial, and the audit that predicts it, must hold against any."""
    return context.settings[context.rule.id].mode != "warn"


def _ask_for_exemption(context: RuleContext) -> str:
    namespace = f"the namespace {quote(context.namespace)}" if context.namespace else "its namespace"
    return f"if it needs this, ask the policy's owner to exempt {namespace} in gpu-bypass's exemptNamespaces"

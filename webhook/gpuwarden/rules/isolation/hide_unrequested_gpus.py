"""Containers that would see GPUs through their image."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.table import CLAIMS, NODES
from gpuwarden.json_values import as_list, as_map, as_text, dig
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.locations import PodShape
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.pod import EPHEMERAL, Container
from gpuwarden.rules.context import Phase, RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import MatchCondition, Pods, StackOptions, rule
from gpuwarden.rules.violation import Fix, FixStage, Violation
from gpuwarden.workload.claims import pod_claims
from gpuwarden.workload.gpu_access import VISIBLE_DEVICES, asks_hived_for_gpus, served_by_kai
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.possible_gpus import names_possible_gpu_claim, possible_gpu_resources


@rule(
    "hide-unrequested-gpus",
    "A container that asks for no GPU, and may still see them all through its image",
    default="off",
    subject=Pods(when=[Trait.ANY], sent_if=MatchCondition(pod=["true"])),
    options=StackOptions,
    reads=[NODES, *CLAIMS],
    fix_stage=FixStage.ENVIRONMENT,
    example=Example(pod_yaml(""), pod_yaml("", container=f"env:\n  - {{name: {VISIBLE_DEVICES}, value: void}}")),
)
def hide_unrequested_gpus(pod: GpuPod, options: StackOptions, context: RuleContext) -> Iterator[Violation]:
    """CUDA images set `NVIDIA_VISIBLE_DEVICES=all` themselves, where admission cannot see it. Switch this
    on as `fix`, and containers that ask for no GPU get `NVIDIA_VISIBLE_DEVICES=void`.

    Containers that may get a GPU by a claim, or from KAI's or HiveD's scheduler, are left alone, as is
    one that sets the variable itself: that is for `gpu-bypass`. A container added by `kubectl debug`
    is patched too. The rule needs every pod sent to the webhook, so apply the
    chart or the registration again after switching it on.
    """
    if not pod.has_spec or pod.kind.adds_gpus or options.exempts(context.namespace):
        return
    if pod.shape is PodShape.PARTIAL and not (pod.kind.built_in or pod.is_as_written("resources")):
        return  # its operator may give it GPUs; the real pod is judged
    served = _served(pod, context)
    for container in _still_open(pod, context):
        if container in served or VISIBLE_DEVICES in container.env:
            continue
        remedy = f"set {VISIBLE_DEVICES}=void"
        fix: Fix | None = Fix([Edit("append", (*container.path, "env"), {"name": VISIBLE_DEVICES, "value": "void"})])
        if container.role is EPHEMERAL and context.request.phase is Phase.VALIDATE:
            # A fix that comes too late only warns, and would let the container in.
            remedy, fix = f"give kubectl debug --env={VISIBLE_DEVICES}=void", None
        problem = f"{container} asks for no GPU, but its image may show it all"
        yield Violation(problem, remedy, container.path, container, fix=fix)


def _still_open(pod: GpuPod, context: RuleContext) -> list[Container]:
    """The containers whose environment can still be chosen. In a stored Pod, those are the new debug containers."""
    request = context.request
    if request.old is None or not is_pod(pod.object):
        return [each for each in pod.containers if each.role is not EPHEMERAL or not request.from_api]
    stored = {as_text(as_map(each).get("name")) for each in as_list(dig(request.old, ("spec", "ephemeralContainers")))}
    return [each for each in pod.containers if each.role is EPHEMERAL and each.name not in stored]


def _served(pod: GpuPod, context: RuleContext) -> set[Container]:
    """The containers that something may give a GPU."""
    pinned = context.skips_scheduler(pod)
    if asks_hived_for_gpus(pod) and not pinned:
        return {each for each in pod.containers if each.role is not EPHEMERAL}
    served = set(pod.devices_of)
    if not pinned and (kai_container := served_by_kai(pod)):
        served.add(kai_container)
    # A plugin that we do not know may set the variable, and the pod's own value would win over it.
    for container, name in possible_gpu_resources(pod):
        # Only the scheduler holds back a pod that asks for an invented resource.
        if not pinned or name in context.inventory.offering:
            served.add(container)
    known = pod_claims(pod, context.claims, context.families)
    return served | {each for each in pod.containers if names_possible_gpu_claim(each.resources.get("claims"), known)}

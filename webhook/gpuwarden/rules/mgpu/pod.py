"""Volcengine mGPU: what the pod as a whole must be like."""

from collections.abc import Iterator
from typing import Annotated

from gpuwarden.catalogue import mgpu
from gpuwarden.cluster.facts.table import NODES
from gpuwarden.documents.typed import about
from gpuwarden.kube.affinity import describe, narrow
from gpuwarden.kube.quantity import quantity_or_none, show_raw
from gpuwarden.kube.selectors import first_contradiction, label_text
from gpuwarden.rules.base import (
    Example,
    Fix,
    FixStage,
    Options,
    Pods,
    RuleContext,
    Trait,
    Violation,
    pod_yaml,
    rule,
)
from gpuwarden.rules.governance.max_containers import too_many_containers
from gpuwarden.rules.placement.last_node import Reach, warning_of_wait
from gpuwarden.rules.placement.model_choice import mgpu_needs, own_placements
from gpuwarden.wording import listing, nearest, quote
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod

MGPU_PODS = Pods(when=[Trait.MGPU])
SHARE = f"{mgpu.CORE}: 30\n{mgpu.MEMORY}: 4096"


def _first_request(pod: GpuPod) -> DeviceRequest:
    return next(device for device in pod.devices if device.family.scheme == "mgpu")


def is_offline(pod: GpuPod) -> bool:
    return pod.annotations.get(mgpu.QOS_LEVEL) == "reclaimed_cores" or any(
        device.name == mgpu.RECLAIMED_CORE for device in pod.devices
    )


@rule(
    "mgpu-privileged",
    "mGPU in a pod with a privileged container",
    subject=MGPU_PODS,
    example=Example(pod_yaml(SHARE, container="securityContext:\n  privileged: true"), pod_yaml(SHARE)),
)
def mgpu_privileged(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Creating or deleting an mGPU pod fails on the node if any of its containers is privileged."""
    for container in pod.containers:
        if container.privileged:
            yield Violation(
                f"{container} has privileged: true, which mGPU does not support",
                "drop privileged, or ask for a whole nvidia.com/gpu",
                (*container.path, "securityContext", "privileged"),
                container,
            )


@rule(
    "mgpu-rdma",
    "mGPU and RDMA in one pod",
    subject=MGPU_PODS,
    example=Example(pod_yaml(f"{SHARE}\n{mgpu.RDMA}: 1"), pod_yaml(SHARE)),
)
def mgpu_rdma(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """The platform cannot give one pod both, even in different containers."""
    for container in pod.containers:
        for section, entries in (("limits", container.limits), ("requests", container.requests)):
            if mgpu.RDMA in entries and quantity_or_none(entries[mgpu.RDMA]) != 0:
                yield Violation(
                    f"{container} asks for {show_raw(entries[mgpu.RDMA])} {mgpu.RDMA}, "
                    "which cannot share a pod with mGPU",
                    "drop RDMA, or ask for a whole nvidia.com/gpu",
                    container.resource_path(section, mgpu.RDMA),
                    container,
                )
                break


class CountOptions(Options, kw_only=True, frozen=True):
    max: Annotated[int, about("the most containers, sidecars included", ge=1)] = 5


@rule(
    "mgpu-container-count",
    "Too many containers in an mGPU pod",
    subject=MGPU_PODS,
    options=CountOptions,
    example=Example(
        pod_yaml(SHARE, spec="initContainers:\n  - {name: proxy, image: proxy, restartPolicy: Always}"),
        pod_yaml(SHARE),
        options="{max: 1}",
    ),
)
def mgpu_container_count(pod: GpuPod, options: CountOptions, context: RuleContext) -> Iterator[Violation]:
    """The vendor advises at most five containers running at once in an mGPU pod.

    The other limit, of 16 mGPU containers on one card, depends on what already runs there, so it is
    the scheduler's to keep.
    """
    yield from too_many_containers(pod, options.max, "mGPU")


@rule(
    "mgpu-compute-policy",
    "A compute policy that does not exist, or that the pod cannot have",
    subject=MGPU_PODS,
    never_runs=True,
    example=Example(
        pod_yaml(SHARE, metadata=f"annotations:\n  {mgpu.COMPUTE_POLICY}: burst-share"),
        pod_yaml(SHARE, metadata=f"annotations:\n  {mgpu.COMPUTE_POLICY}: guaranteed-burst-share"),
    ),
)
def mgpu_compute_policy(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """The pod's policy must equal its node's, or it is never scheduled.

    It is one of `fixed-share` (the default), `guaranteed-burst-share` and `native-burst-share`; an
    offline pod cannot have the last.
    """
    if mgpu.COMPUTE_POLICY not in pod.annotations:
        return
    raw, path = pod.annotations[mgpu.COMPUTE_POLICY], pod.annotation_path(mgpu.COMPUTE_POLICY)
    opening = f"the annotation {mgpu.COMPUTE_POLICY} is {quote(raw)}"
    if raw not in mgpu.POLICIES:
        meant = nearest(label_text(raw), mgpu.POLICIES)
        choices = listing([meant or mgpu.DEFAULT_POLICY, *mgpu.POLICIES])
        yield Violation(f"{opening}, which is no compute policy", f"write one of {choices}", path)
    elif raw == "native-burst-share" and is_offline(pod):
        yield Violation(f"{opening}, which an offline pod cannot have", f"write {' or '.join(mgpu.POLICIES[:2])}", path)


@rule(
    "mgpu-affinity",
    "An mGPU pod without affinity to mGPU nodes",
    default="fix",
    subject=MGPU_PODS,
    fix_stage=FixStage.ALLOWED_NODES,
    reads=[NODES],
    example=Example(pod_yaml(SHARE), pod_yaml(SHARE, spec=f"nodeSelector:\n  {mgpu.NODE_LABEL}: mgpu")),
)
def mgpu_affinity(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Only nodes labelled `vke.node.gpu.schedule=mgpu` isolate shares, each under one compute policy.

    The fix requires that label, and the compute policy if the pod names one. A node without a policy
    label counts as `fixed-share`. A pod whose own selector rules those nodes out is refused. With an
    [inventory](inventory.md#when-a-fix-would-leave-no-node), so is one that can use only other nodes.
    """
    if not pod.has_spec:
        return
    needs = mgpu_needs(pod)
    plan, path = [needs], _first_request(pod).path
    clashes = [first_contradiction(term, needs) for term in pod.placements()]
    if clashes and all(clashes):
        problem = f"the mGPU pod requires nodes with {clashes[0]}, but can run only with {describe(plan)}"
        yield Violation(problem, "make them agree", path)
    elif edits := narrow(pod, plan):
        loss = Reach(pod, context).loss(plan, lambda: own_placements(pod, context)) if context.inventory.pools else None
        if loss and loss.final:
            problem = f"the mGPU pod can run only with {describe(plan)}, but {loss}, without that"
            yield Violation(problem, "let it use other nodes, or ask the platform team to label these", path)
            return
        yield Violation("the pod uses mGPU", f"require the node affinity {describe(plan)}", path, fix=Fix(edits))
        yield from warning_of_wait(pod, context, describe(plan)) if loss else ()

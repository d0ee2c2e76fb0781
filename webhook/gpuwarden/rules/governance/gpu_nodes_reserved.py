"""Pods without GPUs, kept off GPU nodes."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.table import CLAIMS, NODES
from gpuwarden.cluster.scheduling.gpu_selectors import GpuNodes
from gpuwarden.rules.context import Origin, RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import MatchCondition, Pods, StackOptions, rule
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip
from gpuwarden.workload.claims import pod_claims
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.possible_gpus import names_possible_gpu_claim, possible_gpu_resources

# A DaemonSet's pods all name their node. They are left out, so that no node agent waits for the webhook.
_MAY_REACH_GPU_NODES = """request.userInfo.username != 'system:serviceaccount:kube-system:daemon-set-controller'
    && (@AIMS_AT_NODES@ || has(object.spec.tolerations) && object.spec.tolerations.exists(t, !has(t.key)))"""
_TOLERATION = "tolerations:\n  - {key: nvidia.com/gpu, operator: Exists}"


@rule(
    "gpu-nodes-reserved",
    "A pod with no GPU that tolerates or selects GPU nodes",
    subject=Pods(when=[Trait.ANY], sent_if=MatchCondition(pod=[_MAY_REACH_GPU_NODES]), judges_made_pods=False),
    default="off",
    options=StackOptions,
    reads=[NODES, *CLAIMS],
    example=Example(pod_yaml("", spec=_TOLERATION), pod_yaml("")),
)
def gpu_nodes_reserved(pod: GpuPod, options: StackOptions, context: RuleContext) -> Iterator[Violation]:
    """Such a pod takes CPU and memory that GPU pods need, and keeps an autoscaler from removing a costly node.

    It finds a toleration for a GPU taint or for every taint, and a `nodeSelector` or required affinity on a GPU
    label. With an [inventory](inventory.md) it also knows the taints, labels and names that only GPU nodes have.
    Without one, a label whose value alone speaks of GPUs, such as `pool: gpu`, only warns. GPU nodes still need a
    taint, or any pod may land there.

    DaemonSets and the GPU stack's namespaces are left alone, and so is a pod that may get a GPU by a claim or from
    its operator. What a person applies is judged, and not the pods that controllers make from it, to which a queue
    may add tolerations. An `ownerReference` makes no DaemonSet.

    The rule needs more pods sent to the webhook, so apply the chart or the registration again after switching it
    on. `gpuwarden doctor` says if that is still to do.
    """
    if context.request.origin in (Origin.CONTROLLER, Origin.PATCH_FILE) or options.exempts(context.namespace):
        return
    if pod.kind.per_node or not pod.has_spec or _may_get_gpu(pod, context):
        return
    nodes = GpuNodes(pod, context.inventory, context.catalogue, context.families)
    if selector := nodes.selector():
        where = f", in {selector.pool.title}" if selector.pool else ""
        yield Violation(
            f"the pod asks for no GPU, but selects GPU nodes with {clip(str(selector.requirement), 200)}{where}",
            "select other nodes, or ask for a GPU if it uses one",
            selector.path,
            certainty=certain_unless(not selector.sure),
            key="selects",
        )
    if toleration := nodes.toleration():
        remedy = "drop the toleration" if toleration.has_key else "name the keys that it needs to tolerate"
        problem = f"the pod asks for no GPU, but tolerates {toleration.taint}"
        yield Violation(problem, remedy, toleration.path, key="tolerates")


def _may_get_gpu(pod: GpuPod, context: RuleContext) -> bool:
    """Whether the pod asks for a GPU, or may get one from its operator, by an unknown resource or by a claim."""
    if Trait.GPU in pod.traits or (pod.partial and not pod.is_as_written("resources")):
        return True
    known = pod_claims(pod, context.claims, context.families)
    return any(possible_gpu_resources(pod)) or names_possible_gpu_claim(pod.spec.get("resourceClaims"), known)

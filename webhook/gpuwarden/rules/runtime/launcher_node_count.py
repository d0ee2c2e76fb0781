"""A launcher that waits for more nodes than its workload has pods."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from gpuwarden.kube.container import Container
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, job_yaml, pod_yaml
from gpuwarden.rules.registry import Options, Workloads, rule
from gpuwarden.rules.violation import Failure, Symptom, Violation, certain_unless
from gpuwarden.wording import counted
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.launch.launch import Launch, unavoidable
from gpuwarden.workload.launch.launch_groups import LaunchGroup, launch_groups
from gpuwarden.workload.launch.sizes import MOST_LAUNCHES, LaunchSize, fewest_nodes

_MOST_BRANCHES = 4  # looked at in one container, since each takes a search of its script
_INDEXED = "completionMode: Indexed\ncompletions: 4\nparallelism: {}"
_FOUR_NODES = pod_yaml(
    container="command: [torchrun, --nnodes=4, --rdzv-backend=c10d, --rdzv-endpoint=example-0.example, train.py]",
    spec="subdomain: example",
)


class _Waiting(Struct, frozen=True):
    """A launch that is told of more nodes than its group has pods."""

    pod: GpuPod
    container: Container
    launch: Launch
    nodes: LaunchSize


@rule(
    "launcher-node-count",
    "A launcher that waits for more nodes than its workload has pods",
    default="warn",
    subject=Workloads(needs_peers=True),
    symptoms=[Symptom(Failure.CRASHED, cause="peer-unreachable")],
    example=Example(job_yaml(_INDEXED.format(2), pod=_FOUR_NODES), job_yaml(_INDEXED.format(4), pod=_FOUR_NODES)),
)
def launcher_node_count(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A launcher starts nothing until all its nodes have met. With too few pods, those that run hold their GPUs and
    wait, until a timeout ends them. The rule reads `--nnodes` of torchrun, vLLM and SGLang, accelerate's
    `--num_machines`, and the setting `nodes` of every other [launcher](policy.md#launchers-and-images). Of torchrun's
    `MIN:MAX`, the minimum counts.

    | Workload | Its pods |
    |---|---|
    | LeaderWorkerSet | the `size` of one group |
    | JobSet, PyTorchJob, Volcano Job and other distributed jobs | all that hold a GPU or run a launcher |
    | Indexed Job | the lower of `parallelism` and `completions` |
    | StatefulSet | `replicas` |

    Quiet where the other nodes may be another workload's: the address at which they meet is none of these pods, or
    the node's rank has an offset. So too for a Job with one completion, and for a StatefulSet with one replica, with
    no `replicas`, or with `ordinals.start`. Quiet for a patch, and for a pod that runs several nodes itself.

    In `deny` mode a Job or a StatefulSet is still only warned, since pods that we do not see may join it.
    """
    if context.request.is_patch:  # a patch may hold one number and not the other
        return
    for group in launch_groups(workload, context.launches):
        pods = [member.pod for member, _ in group.members]
        waiting = [each for pod in pods for each in _waiting_in(pod, group, context)]
        if not waiting or any(_runs_several_nodes(pod, context) for pod in pods):
            continue
        # One role that meets elsewhere, or counts from an offset, shows that the launch is larger than this group.
        if all(group.has_all_nodes(each.launch, each.container, context.commands(each.container)) for each in waiting):
            yield _too_few_pods(workload, group, waiting[0])


def _runs_several_nodes(pod: GpuPod, context: RuleContext) -> bool:
    containers = [each for each in pod.containers if any(launch.setting("nodes") for launch in context.launches(each))]
    sure = (launch for each in containers for launch in context.launches(each) if not launch.conditional)
    ranks = filter(None, (launch.setting("nodeRank") for launch in sure))
    return len(containers) > 1 or len({rank.text for rank in ranks}) > 1


def _waiting_in(pod: GpuPod, group: LaunchGroup, context: RuleContext) -> Iterator[_Waiting]:
    for container in pod.containers:
        launches = context.launches(container)
        told = ((launch, fewest_nodes(launch)) for launch in launches[:MOST_LAUNCHES])
        too_many = {launch: nodes for launch, nodes in told if nodes and nodes.number > group.pods}
        for launch in islice(unavoidable(too_many, launches), _MOST_BRANCHES):
            yield _Waiting(pod, container, launch, too_many[launch])


def _too_few_pods(workload: GpuWorkload, group: LaunchGroup, waiting: _Waiting) -> Violation:
    container, launch, nodes = waiting.container, waiting.launch, waiting.nodes
    fields, is_range = group.fields_to_raise(nodes.number), nodes.value.number is None
    more = f"set {' and '.join(fields)} to {nodes.number}" if fields else f"run {nodes.number} pods"
    fewer = f"set {'the minimum of ' * is_range}{nodes.value.spelling} to {group.pods}"
    if launch.launcher.server or launch.launcher.counting == "allPods":  # its sizes are shared among the nodes
        fewer += ", with sizes that fit in their GPUs"
    # An operator may set such a variable again.
    may_be_replaced = waiting.pod.partial and not nodes.value.spelling.startswith("-")
    is_sure = group.holds_whole_launch and launch.flags_complete and not (launch.conditional or may_be_replaced)
    return Violation(
        f"{container} runs {launch.launcher.title} with {nodes}, but {workload} runs only {counted(group.pods, 'pod')} "
        f"{'in each group' if group.is_one_of_several else 'at once'}, so it waits for nodes that never come",
        f"{more}, or {fewer}",
        nodes.value.path,
        container,
        certainty=certain_unless(not is_sure),
        key="nodes",
        excess=nodes.number - group.pods,
        at=nodes.value.at,
    )

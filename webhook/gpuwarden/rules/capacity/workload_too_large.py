"""Workloads that need more GPU pods at once than the cluster can ever hold."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.capacity import CountedPod, Placement, Room, placement_of, room_below
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.json_values import as_text, dig
from gpuwarden.kube.quantity import show_number
from gpuwarden.kube.workload import GangCause
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, deployment_yaml, pod_yaml
from gpuwarden.rules.registry import Ceiling, Options, Workloads, rule
from gpuwarden.rules.violation import Certainty, Violation, certain_unless
from gpuwarden.wording import added_up, clip, counted, listing, quote
from gpuwarden.workload.gpu_workload import GpuPodSet, GpuWorkload

_WHOLE_NODE = pod_yaml("nvidia.com/gpu: 8")


class _Demand(Struct, frozen=True):
    """Pods that cannot take turns, and what follows if they do not fit."""

    pods: Sequence[tuple[GpuPodSet, int | None]]  # how many of each set must run at once
    outcome: str
    certainty: Certainty = Certainty.CERTAIN
    proviso: str = ""  # what must go with running fewer pods


class _Pods(Struct, frozen=True):
    member: GpuPodSet
    number: int
    placement: Placement


@rule(
    "workload-too-large",
    "More GPU pods at once than the cluster can ever hold",
    subject=Workloads(),
    reads=[NODES],
    default="warn",
    ceiling=Ceiling.NODES,
    example=Example(
        deployment_yaml("replicas: 4", pod=_WHOLE_NODE),
        deployment_yaml("replicas: 2", pod=_WHOLE_NODE),
        pools="{name: a100, allocatable: {nvidia.com/gpu: 8}, maxNodes: 3}",
    ),
)
def workload_too_large(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Counts the pods that fit when every node is empty and every pool is at its greatest size. That size is known
    only from `maxNodes` in an [inventory](inventory.md), from a NodePool's `limits`, or where the nodes' labels show
    no sign of a cloud or an autoscaler. Otherwise, and on stale knowledge, the rule is quiet.

    A plain Job's pods take turns, so any `parallelism` passes. A gang's cannot: a PyTorchJob, an MPIJob, a TrainJob,
    a Volcano Job or one group of a LeaderWorkerSet must fit whole, or at its minimum if it is elastic. A job in a
    Kueue queue is held to the size at which Kueue may admit it, and only warned, since its pods may still take turns.
    One of [Kubernetes' own gangs](dra.md#kubernetes-own-pod-groups) must fit at its `minCount`.

    A Deployment, a StatefulSet or another service with too many replicas does run, but never in full: the rest stay
    Pending, and a rollout never completes.

    It leaves a pod that fits no node to `no-node-fits`. It is quiet for claims, and for pods of mGPU, HAMi,
    Volcano's sharing, Aliyun and KAI.
    """
    inventory = context.inventory
    if not inventory.pools or _runs_elsewhere(workload):
        return
    for demand in sorted(_demands(workload), key=lambda each: each.certainty is Certainty.POSSIBLE):
        sets = list(_pod_sets(demand, inventory))
        if violation := _each_alone(workload, sets, demand, inventory) or _together(workload, sets, demand, inventory):
            # One key and a plain total, so that any update that asks for less is the same fault, and no worse.
            asked = sum((member.pod_set.count or 0) * member.own_gpus for member in workload.gpu_members)
            yield replace(violation, key="size", excess=asked, certainty=demand.certainty)
            return


def _runs_elsewhere(workload: GpuWorkload) -> bool:
    """Whether the job is handed to MultiKueue, which runs it in another cluster."""
    specs = [("spec",), ("spec", "runPolicy"), *filter(None, (each.job_path for each in workload.pod_sets))]
    return any("multikueue" in as_text(dig(workload.object, (*spec, "managedBy"))) for spec in specs)


def _demands(workload: GpuWorkload) -> Iterator[_Demand]:
    gang = workload.gang
    fewest = [(member, member.pod_set.least) for member in workload.gpu_members]
    if gang and gang.is_all_or_nothing:
        yield _Demand(fewest, "it cannot run with fewer")
    for each in workload.group_gangs:
        pods = [(member, number) for member, number in each.pods if workload.uses_gpus(member.pod)]
        outcome, proviso = "its gang starts none until minCount of them fit", ", with a minCount to match"
        yield _Demand(pods, outcome, certain_unless(not each.is_closed), proviso)
    if workload.is_service:
        # Ray's autoscaler rewrites the replicas, so only their minimum is a promise.
        replicas = [(member, member.pod_set.count) for member in workload.gpu_members]
        yield _Demand(fewest if workload.is_ray else replicas, "the rest would stay Pending")
    elif gang and gang.cause is GangCause.KUEUE and workload.queue_name and not gang.interdependent:
        yield _Demand(fewest, "its queue admits them together, and may wait for all to start", Certainty.POSSIBLE)


def _pod_sets(demand: _Demand, inventory: Inventory) -> Iterator[_Pods]:
    pods = [(member, number or 0) for member, number in demand.pods if not member.pod_set.shares_pods]
    for member, number in pods if sum(number for _, number in pods) > 1 else ():
        if number and (placement := placement_of(member.pod, inventory)) and placement.fits_a_node():
            yield _Pods(member, number, placement)


def _each_alone(workload: GpuWorkload, sets: list[_Pods], demand: _Demand, inventory: Inventory) -> Violation | None:
    for pods in sets:
        shape = CountedPod.of(pods.placement)
        if room := room_below(pods.number, shape, inventory):
            role = f" for {quote(pods.member.pod_set.name)}" if pods.member.pod_set.name else ""
            apart = f" (its {shape.one_per_node} allows one on each)" if shape.one_per_node else ""
            return Violation(
                f"{workload} needs {pods.number} pods of {_gpus_of(pods.placement)} at once{role}, "
                f"but {_nodes_of(room)} can hold only {room.pods}{apart}; {demand.outcome}",
                f"run {room.pods} or fewer at once{demand.proviso}, or {_more_room(room)}",
                pods.member.pod_set.count_path or pods.member.pod.anchor,
            )
    return None


def _together(workload: GpuWorkload, sets: list[_Pods], demand: _Demand, inventory: Inventory) -> Violation | None:
    """Judges unlike pods together, in blocks of one size: the largest pod's GPUs, and then the smallest one's."""
    by_resource: dict[str, list[_Pods]] = {}
    for each in sets:
        for name in () if each.member.pod_set.runs_later else each.placement.fit.accelerators:
            by_resource.setdefault(name, []).append(each)
    for name, askers in by_resource.items():
        sizes = [each.placement.fit.amounts[name] for each in askers]
        for block in dict.fromkeys((max(sizes), min(sizes))) if len(askers) > 1 else ():
            large = [(each, size) for each, size in zip(askers, sizes, strict=True) if size >= block]
            wanted = sum(each.number * (size // block) for each, size in large)
            if room := room_below(wanted, CountedPod({name: block}, [each.placement for each, _ in large]), inventory):
                total, most = sum(each.number * size for each, size in large), show_number(room.pods * block)
                parts = (f"{counted(each.number, 'pod')} of {show_number(size)}" for each, size in large)
                largest, _ = max(large, key=lambda pair: pair[0].number * pair[1])
                return Violation(
                    f"{workload} needs {show_number(total)} {clip(name)} at once ({added_up(parts)}), "
                    f"but {_nodes_of(room)} can give such pods only {most}; {demand.outcome}",
                    f"ask for {most} or fewer in all{demand.proviso}, or {_more_room(room)}",
                    largest.member.pod_set.count_path or largest.member.pod.anchor,
                )
    return None


def _gpus_of(placement: Placement) -> str:
    return listing(f"{show_number(placement.fit.amounts[name])} {name}" for name in placement.fit.accelerators)


def _nodes_of(room: Room) -> str:
    nodes = "the nodes" if room.nodes is None else f"the {counted(room.nodes, 'node')}"
    grown = f", with {listing(map(quote, room.full_grown), 2)} at full size," if room.full_grown else ""
    return f"{nodes} that it may use{grown}"


def _more_room(room: Room) -> str:
    return f"let {quote(room.full_grown[0])} grow larger" if room.full_grown else "add nodes"

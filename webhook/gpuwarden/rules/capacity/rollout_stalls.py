"""Rolling updates that have no room for one more pod."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.table import LIMIT_RANGES, NODES, RESOURCE_QUOTAS
from gpuwarden.cluster.inventory.capacity import CountedPod, Room, placement_of, room_below
from gpuwarden.cluster.scheduling.quota import in_force, pods_within_quota, show_charge
from gpuwarden.json_values import KeyPath, dig, existing_part
from gpuwarden.kube.pod_counts import read_count
from gpuwarden.kube.quantity import show_number
from gpuwarden.kube.rollout import ROLLING_UPDATE, STRATEGY, needs_a_spare_pod
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, deployment_yaml, pod_yaml
from gpuwarden.rules.registry import Options, Workloads, rule
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip, counted, listing, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload

_REPLICAS: KeyPath = ("spec", "replicas")
_WHOLE_NODE = pod_yaml("nvidia.com/gpu: 8")


@rule(
    "rollout-stalls",
    "A rolling update with no room for one more pod",
    subject=Workloads(),
    reads=[NODES, RESOURCE_QUOTAS, LIMIT_RANGES],
    default="warn",
    example=Example(
        deployment_yaml("replicas: 3", pod=_WHOLE_NODE),
        deployment_yaml("replicas: 3\nstrategy:\n  rollingUpdate: {maxSurge: 0, maxUnavailable: 1}", pod=_WHOLE_NODE),
        pools="{name: a100, allocatable: {nvidia.com/gpu: 8}, maxNodes: 3}",
    ),
)
def rollout_stalls(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A Deployment whose `maxUnavailable` comes to 0 stops no old pod until a new one is ready. The default, 25%
    rounded down, is 0 for up to 3 replicas. If the replicas take all the room there is, the new pod never starts.

    The rule speaks only when that is known: the replicas fill a ResourceQuota, or all that the cluster can ever hold
    (see `workload-too-large`). Room that other workloads take is not counted. Replicas that do not even fit are left
    to `quota-exceeded` and `workload-too-large`. An update that lowers `replicas` is never refused.
    """
    if not workload.row.rolling_update or len(workload.members) != 1:
        return
    pod, replicas = workload.pods[0], workload.pod_sets[0].count
    # What a patch lacks, such as the strategy, may be in the object that it is laid over.
    if not replicas or pod.partial or not needs_a_spare_pod(workload.object, replicas):
        return
    if not (filled := _what_is_filled(pod, replicas, context)):
        return
    gpus = listing(f"{show_number(cards)} {name}" for name, cards in pod.total_cards().items())
    pods = counted(replicas, "replica") + (f" of {gpus}" if gpus else "")
    old = context.request.old
    yield Violation(
        f"{workload}: {pods} {'fills' if replicas == 1 else 'fill'} {filled}, so an update can never start a new pod",
        "set maxSurge: 0 and maxUnavailable: 1 in strategy.rollingUpdate"
        + (", and accept a gap while the pod is replaced" if replicas == 1 else ""),
        existing_part(workload.object, ROLLING_UPDATE if dig(workload.object, STRATEGY) else _REPLICAS),
        # Scaling down to what fits is a step forward, though the stored object had another fault.
        certainty=certain_unless(old is not None and (read_count(old, _REPLICAS, 1) or 0) > replicas),
        key="rollout",
        excess=replicas,
    )


def _what_is_filled(pod: GpuPod, replicas: int, context: RuleContext) -> str:
    """The quota or the nodes that the replicas fill exactly. If they do not even fit, no strategy would mend that."""
    quotas = in_force(context.facts(RESOURCE_QUOTAS), context.namespace)
    in_quota = pods_within_quota(pod, quotas, in_force(context.facts(LIMIT_RANGES), context.namespace))
    if in_quota and in_quota.pods < replicas:
        return ""
    if placement := placement_of(pod, context.inventory):
        shape = CountedPod.of(placement)
        if (room := room_below(replicas + 1, shape, context.inventory)) and placement.fits_a_node():
            return _all_nodes(room, shape) if room.pods == replicas else ""
    if in_quota and in_quota.pods == replicas:
        hard = show_charge(in_quota.key, in_quota.hard)
        return f"ResourceQuota {quote(in_quota.quota)} ({clip(in_quota.key)}: {hard})"
    return ""


def _all_nodes(room: Room, shape: CountedPod) -> str:
    nodes = {None: "all the nodes", 1: "the only node"}.get(room.nodes, f"all {room.nodes} nodes")
    notes = [f"its {shape.one_per_node} allows one on each"] if shape.one_per_node else []
    notes += [f"with {listing(map(quote, room.full_grown), 2)} at full size"] if room.full_grown else []
    return f"{nodes} that it may use" + (f" ({'; '.join(notes)})" if notes else "")

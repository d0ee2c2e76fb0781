"""A claim for one node or one pod, in pods that cannot all be there."""

from collections.abc import Iterator, Sequence
from itertools import chain

from msgspec import Struct

from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.facts.volume_claims import VOLUME_CLAIMS, ClaimAccess
from gpuwarden.cluster.inventory.capacity import CountedPod, Placement, may_grow_unseen, placement_of
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.quantity import show_number
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, deployment_yaml, pod_yaml
from gpuwarden.rules.registry import Options, Workloads, rule
from gpuwarden.rules.violation import Violation, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_workload import GpuPodSet, GpuWorkload
from gpuwarden.workload.launch.sizes import fewest_nodes
from gpuwarden.workload.volumes import common_claims

_MOST_CLAIMS = 16  # judged in one workload, since each is compared with the nodes
_WHOLE_NODE = pod_yaml(
    "nvidia.com/gpu: 8",
    container="volumeMounts: [{name: models, mountPath: /models}]",
    spec="volumes: [{name: models, persistentVolumeClaim: {claimName: models}}]",
)
_CLAIM = """\
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: models}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 500Gi}}}
"""


class _Users(Struct, frozen=True):
    """The pods of one set that must have a claim at the same time."""

    member: GpuPodSet
    pods: int
    path: KeyPath  # where they name it


@rule(
    "volume-not-shared",
    "A ReadWriteOnce claim for pods that cannot share one node",
    default="warn",
    subject=Workloads(needs_volumes=True),
    reads=[NODES, VOLUME_CLAIMS],
    example=Example(
        deployment_yaml("replicas: 2", pod=_WHOLE_NODE),
        deployment_yaml("replicas: 1", pod=_WHOLE_NODE),
        pools="{name: a100, allocatable: {nvidia.com/gpu: 8}}",
        cluster=_CLAIM,
    ),
)
def volume_not_shared(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A ReadWriteOnce volume is attached to one node at a time. A pod on a second node takes its GPUs there, and then
    stays in ContainerCreating with a Multi-Attach error. With ReadWriteOncePod, any second pod stays Pending.

    The rule speaks when the claim is known, from the cluster or the files being checked, and the pods that mount it
    cannot share a node: their GPUs together are more than any node that they may use has, or a required anti-affinity
    or a host port keeps them apart. It counts pods that must run at once: a service's replicas, a gang, or the nodes of
    a launcher. A plain Job's pods can take turns.

    Quiet for a claim that lists a second mode, and for those of `volumeClaimTemplates` and ephemeral volumes, where
    each pod has its own. Many drivers do not enforce ReadWriteOnce. So it is quiet for a volume that was made by hand,
    and where the name of the class or the driver suggests a file system or a node's folder: `nfs`, `local-path`.

    In `deny` mode it refuses for ReadWriteOncePod, and for a disk that the driver of AWS, Google Cloud, Azure or
    OpenStack has been asked for, unless an autoscaler may add a larger node. The rest stays a warning.
    """
    known = context.facts(VOLUME_CLAIMS).in_namespace(context.namespace)
    if not known or context.request.is_patch:
        return
    by_claim: dict[str, list[_Users]] = {}
    for member in workload.members:
        claims = common_claims(member.pod).items()
        confined = [(name, path) for name, path in claims if known.get(name) not in (None, ClaimAccess.MAY_BE_MANY)]
        if confined and (pods := _pods_at_once(workload, member, context)):
            for name, path in confined:
                by_claim.setdefault(name, []).append(_Users(member, pods, path))
    shared = [(name, users) for name, users in by_claim.items() if sum(each.pods for each in users) > 1]
    for name, users in shared[:_MOST_CLAIMS]:
        if violation := _judge(workload, name, known[name], users, context.inventory):
            yield violation


def _pods_at_once(workload: GpuWorkload, member: GpuPodSet, context: RuleContext) -> int:
    """How many of a set's pods cannot take turns."""
    pod_set = member.pod_set
    if pod_set.shares_pods or pod_set.runs_later:
        return 0
    if workload.is_service and not workload.is_ray:  # Ray's autoscaler rewrites the replicas
        return pod_set.count or 0
    if workload.is_service or (workload.gang and workload.gang.is_all_or_nothing):
        return pod_set.least or 0
    if len(workload.gpu_members) > 1:  # its sets may run one after another
        return 0
    told = (fewest_nodes(launch) for container in member.pod.containers for launch in context.launches(container))
    return min(pod_set.count or 0, max((nodes.number for nodes in told if nodes), default=0))


def _judge(
    workload: GpuWorkload, claim: str, sharing: ClaimAccess, users: Sequence[_Users], inventory: Inventory
) -> Violation | None:
    pods, is_sure = sum(each.pods for each in users), sharing is not ClaimAccess.LIKELY_ONE_NODE
    if sharing is ClaimAccess.ONE_POD:
        fault = "is ReadWriteOncePod, so only one of them can start"
    elif reason := _kept_apart(users, inventory):
        fault = f"is ReadWriteOnce, and {reason}, so only those on one node can start"
    elif reason := _too_large_together(users, inventory):
        fault = f"is ReadWriteOnce, and {reason}, so only those on one node can start"
        is_sure = is_sure and not may_grow_unseen(inventory)
    else:
        return None
    return Violation(
        f"{workload} has {pods} pods that mount PersistentVolumeClaim {quote(claim)} at once, but it {fault}",
        "use a ReadWriteMany or ReadOnlyMany claim, or give each pod a volume of its own",
        users[0].path,
        certainty=certain_unless(not is_sure),
        key=f"claim {claim}",
        excess=pods - 1,
    )


def _kept_apart(users: Sequence[_Users], inventory: Inventory) -> str:
    causes = (CountedPod.of(Placement(each.member.pod, inventory)).one_per_node for each in users if each.pods > 1)
    return next((f"their {cause} allows one on each node" for cause in causes if cause), "")


def _too_large_together(users: Sequence[_Users], inventory: Inventory) -> str:
    """The accelerators of which no one node has enough for all these pods; empty if one may have."""
    placed = [(each, placement) for each in users if (placement := placement_of(each.member.pod, inventory))]
    if not placed or not all(placement.fits_a_node() for _, placement in placed):  # no-node-fits tells of that
        return ""
    first, placement = placed[0]
    if any(map(placement.fit.selected, inventory.dra_pools)):  # they have cards, and do not say how many
        return ""
    for name in placement.fit.accelerators:
        total = sum(each.pods * own.fit.amounts.get(name, 0) for each, own in placed)
        as_one = Placement(first.member.pod, inventory)
        as_one.fit.amounts = {**as_one.fit.amounts, name: total}
        if not any(map(as_one.nodes_of, chain(as_one.fit.fitting(), as_one.fit.unknown_pools()))):
            return f"no node that they may use has {show_number(total)} {clip(name)} for them all"
    return ""

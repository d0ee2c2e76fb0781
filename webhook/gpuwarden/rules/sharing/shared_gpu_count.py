"""More than one replica of a shared GPU."""

from collections.abc import Iterator

from gpuwarden.cluster.facts.table import NODES
from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.registry import Options, Pods, rule
from gpuwarden.rules.violation import Certainty, Failure, Symptom, Violation, certain_unless
from gpuwarden.wording import listing
from gpuwarden.work import must_finish, spend
from gpuwarden.workload.gpu_pod import GpuPod, Trait


@rule(
    "shared-gpu-count",
    "More than one replica of a time-sliced or MPS GPU",
    default="warn",
    subject=Pods(when=[Trait.SEVERAL]),
    reads=[NODES],
    symptoms=[Symptom(Failure.REJECTED, saying="shared|sharing")],
    example=Example(pod_yaml("nvidia.com/gpu.shared: 4"), pod_yaml("nvidia.com/gpu.shared: 1")),
)
def shared_gpu_count(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Two replicas may be the same card, and buy no more compute than one. Many nodes refuse them only
    after scheduling, which leaves a failed pod (`UnexpectedAdmissionError`).

    Even in `warn` mode the pod is refused when every pool that it could land on refuses several
    replicas and comes from an inventory file. A node list is not enough: it lacks pools at zero.
    """
    inventory = context.inventory
    if context.setting.mode == "warn" and inventory.shared and inventory.has_declared:
        must_finish()  # a declared pool can make the finding fatal
    pools = NodeFit(pod, inventory).landing_pools() if inventory.shared else []
    for device in pod.devices:
        if device.usable <= 1 or device.family.unit != "device":
            continue
        spend(2 * len(pools))
        sharing = [(pool, shares) for pool in pools if (shares := pool.shares(device.name))]
        refusing = [pool for pool, shares in sharing if shares.refuses_several]
        if refusing and len(refusing) == len(pools):
            certain = all(pool.declared for pool in refusing) and not inventory.stale and not pod.partial
            names = listing(pool.name for pool in refusing)
            problem = f"{device.saying()}, but the nodes of {names} refuse more than one share"
            certainty = Certainty.FATAL if certain else certain_unless(inventory.stale)
            yield Violation(
                problem, "ask for 1", device.path, device.container, certainty=certainty, excess=device.usable
            )
        elif sharing:
            names = listing(pool.name for pool, _ in sharing)
            problem = f"{device.saying()}, which in {names} are shares of a card, not cards"
            unsure = inventory.stale or len(sharing) < len(pools)
            yield Violation(
                problem,
                "ask for 1, or select nodes with whole cards",
                device.path,
                device.container,
                certainty=certain_unless(unsure),
            )
        elif device.name.endswith(".shared"):
            problem = f"{device.saying()}, but more shares give no more GPU, and the node may refuse them"
            yield Violation(problem, "ask for 1", device.path, device.container)

"""A server or a launcher whose sizes disagree with the GPUs of its container, or of its group of pods."""

import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import CLAIMS, NODES
from gpuwarden.cluster.inventory.card_sizes import CardSizes
from gpuwarden.cluster.scheduling.llm_fit import LlmFit
from gpuwarden.kube.container import Container
from gpuwarden.lazy import lazy
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, pod_yaml
from gpuwarden.rules.governance.max_gpus import most_gpus_allowed
from gpuwarden.rules.llm_remedies import Resizing, remedy_among
from gpuwarden.rules.node_choice import model_label
from gpuwarden.rules.registry import DEVICES, LAUNCHING_PODS, Options, Workloads, further_check, rule
from gpuwarden.rules.served_llms import served_llms
from gpuwarden.rules.violation import Certainty, Failure, Symptom, Violation, certain_unless
from gpuwarden.wording import counted
from gpuwarden.workload.container_gpus import Gpus
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.launch.launch import Launch, unavoidable
from gpuwarden.workload.launch.launch_groups import LaunchGroup, launch_groups
from gpuwarden.workload.launch.peers import Peers, group_size
from gpuwarden.workload.launch.served_llm import Split
from gpuwarden.workload.launch.set_up import runs_alone
from gpuwarden.workload.launch.sizes import MOST_LAUNCHES, GpuUse, LaunchSize, cluster_use, gpu_use, is_told_its_cards

RULE_ID = "launcher-gpu-count"  # operator_gpu_count.py adds a check to it
_SERVE = 'command: [vllm, serve, example/chat, --tensor-parallel-size, "{}"]'


@rule(
    RULE_ID,
    "A server or launcher told to use more GPUs than it holds, or a server told to leave some idle",
    default="warn",
    subject=LAUNCHING_PODS,
    reads=[NODES, *CLAIMS],
    symptoms=[Symptom(Failure.CRASHED, key) for key in ("short", "group", "ranks", "processes")],
    mended_by=[DEVICES, "command", "args"],
    blames="value or request",
    example=Example(pod_yaml(container=_SERVE.format(4)), pod_yaml(container=_SERVE.format(1))),
)
def launcher_gpu_count(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A server that is told to use more GPUs than its container holds waits for a node, pulls its image and then
    stops. One that is told to use fewer leaves the rest idle. There is no fix: only you know which number is meant.
    The remedy leaves out a number of GPUs that no node has, and a size at which a [known LLM](llms.md) has no room.

    | Tool | GPUs that it takes in one pod | Checked against |
    |---|---|---|
    | vLLM | the tensor, pipeline, prefill context and local data parallel sizes, over `--nnodes` | 0.35.0 |
    | SGLang | `--tp-size`, `--pp-size` and `--dp-size`, over `--nnodes`, plus `--base-gpu-id` | 1.0.1 |
    | TGI | `--num-shard` or `NUM_SHARD`; two or more with `--sharded true` | its launcher's source, no one release |
    | NIM | `NIM_TENSOR_PARALLEL_SIZE` and `NIM_PIPELINE_PARALLEL_SIZE`, or a profile's name | profiles: docs of 1.1.0 |
    | TensorRT-LLM | `--tp_size`, `--pp_size` and `--cp_size` of `trtllm-serve` | its source, no one release |
    | LMDeploy | at least `--tp`, over `--nnodes`. It may wait for Ray to find more, so this only warns | 0.16.0 |
    | torchrun | `--nproc-per-node` or `PET_NPROC_PER_NODE` | 2.14.1 |
    | accelerate | `--num_processes`, over `--num_machines` | 1.16.0 |
    | DeepSpeed | `--num_gpus` or `--num_accelerators` | 0.19.6 |

    Parallel sizes multiply. NIM's variables are those that its operator sets. The checks were made by reading,
    and no tool was run on a GPU. An SGLang `--dp-size` does not count with `--enable-dp-attention`, `--attn-dp-size`
    or `--dwdp-size`. `sglang serve MODEL` with nothing else may pick its own sizes, so it is not judged.

    The other [rows of the table](policy.md#launchers-and-images), and a policy's own, are counted in the same way.

    Operators' fields are counted too: an MPIJob's ranks against its `slotsPerWorker`, a PyTorchJob's `nprocPerNode`,
    a TrainJob's `numProcPerNode` and Ray's `num-gpus`. These were checked against the source of mpi-operator, Kubeflow
    Trainer, training-operator and KubeRay, and of Open MPI 4.1.8 and its later launcher PRRTE 3.0.13. mpirun is not
    judged with `--oversubscribe`, with hosts of its own, or with a flag that the table lacks. If the image's own
    settings allow oversubscription, which we cannot see, write that flag too.

    A server that Ray spreads over pods, as it does vLLM, is compared with the GPUs of them all: one group of a
    LeaderWorkerSet, a JobSet, or an indexed Job or a StatefulSet whose pods join a head among themselves. This only
    warns, since other pods may join too.

    A script's `$TP` is read when `env` or a plain assignment gives it, and nothing may change it.
    Quiet where a size comes from a file, a Secret or a command, and on accelerators other than NVIDIA's and AMD's.
    Quiet too where the launcher may use the GPUs of pods that cannot be counted: with a hostfile, in any other Ray
    cluster, and in an MPIJob or a KServe predictor with workers.
    GPUs by claim are counted when the claim is known.

    Idle GPUs are reported only for a server with whole cards, whose every size is known, and beside which the
    container runs nothing that could use them. Cards by claim count unless another pod or container may name it.

    In `deny` mode a server is refused for too few GPUs only if it is sure to fail, as vLLM, SGLang and TGI are, and
    all of the command is in sight. So is an MPIJob with more ranks than slots. The rest stays a warning: a training
    script may share a card between ranks, and a controller may add flags.
    """
    may_hold = pod.containers if pod.asks_kai_for_share or Trait.CLAIMS in pod.traits else pod.devices_of
    if not (launching := [container for container in may_hold if context.launches(container)]):
        return
    gpus, peers, remedies = context.gpus_in(pod), Peers(pod, context.commands), _Remedies(pod, context)
    for container in launching:
        if not (held := gpus.held(container)) or not held.count or held.has_others:
            continue
        launches = context.launches(container)
        uses = [gpu_use(launch, group_size(pod)) for launch in launches[:MOST_LAUNCHES]]
        short = _too_large(uses, held.count, launches)
        use = short or uses[0]
        if not (use and (short or _leaves_idle(pod, container, use, held, context))):
            continue
        if not peers.may_share(use, container):
            certainty = certain_unless(not short or held.may_see_more or _may_run(pod, container, use, context))
            violation = _disagreement(container, use, held, remedies)
            yield replace(violation, certainty=certainty, excess=abs(use.gpus - held.count))


@further_check(RULE_ID, Workloads(needs_peers=True))
def group_gpu_count(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    if context.request.is_patch:  # a patch may hold one number and not the other
        return
    for group in launch_groups(workload, context.launches):
        if group.pods > 1 and (counts := group.gpus(context.gpus_in)) and (held := sum(p * g for p, g in counts)):
            found = next(_servers_above(held, group, context), None)
            if found and group.is_whole_ray_cluster(context.commands):
                yield _group_too_small(*found, group, counts, context)


def _servers_above(held: int, group: LaunchGroup, context: RuleContext) -> Iterator[tuple[GpuPod, Container, GpuUse]]:
    """The group's servers that take more GPUs than this, and are not already judged within their own pod."""
    for member, _ in group.members:
        peers = Peers(member.pod, context.commands)
        for container in member.pod.containers:
            launches = context.launches(container)
            short = _too_large([cluster_use(launch) for launch in launches[:MOST_LAUNCHES]], held, launches)
            if short and (peers.may_share(short, container) or not gpu_use(short.launch, None)):
                yield member.pod, container, short


def _too_large(uses: Sequence[GpuUse | None], held: int, launches: Sequence[Launch]) -> GpuUse | None:
    """The first launch that takes more GPUs than are held, and that the container's script cannot avoid."""
    short = {use.launch: use for use in uses if use and use.gpus > held}
    return next((short[launch] for launch in unavoidable(short, launches)), None)


def _may_run(pod: GpuPod, container: Container, use: GpuUse, context: RuleContext) -> bool:
    """Whether the launch may work although it seems to have too few GPUs."""
    launch = use.launch
    if not launch.launcher.fails_with_too_few_gpus or launch.conditional or pod.partial:
        return True
    return not (launch.complete and context.commands(container).complete)


def _leaves_idle(pod: GpuPod, container: Container, use: GpuUse, held: Gpus, context: RuleContext) -> bool:
    launch = use.launch
    if not (use.exact and held.whole and use.gpus < held.count) or launch.conditional:
        return False
    if context.request.is_patch or is_told_its_cards(launch) or context.slips(pod, container):
        return False
    # A controller may add the size that is missing, and so may an in-house image's entry point.
    if not use.factors and (pod.partial or (launch.by_image and context.image_facts(container))):
        return False
    return runs_alone(launch.command, context.commands(container))


def _disagreement(container: Container, use: GpuUse, held: Gpus, remedies: "_Remedies") -> Violation:
    named = [*_telling_factors(use), *filter(None, (use.nodes, use.first_gpu))]
    problem = f"{container} runs {use.launch.launcher.title} with {_given(use, named)}, but holds {held.shown}"
    if (idle := held.count - use.gpus) > 0:
        problem += f", so {idle} {'stays' if idle == 1 else 'stay'} idle"
    ask = f"ask for {use.gpus}{' whole GPUs' if held.parts else ''}"
    can_ask = idle > 0 or remedies.may_ask_for(use.gpus, container, held)
    remedy = remedies.words(use, ask if can_ask else None, 1 if held.parts else held.count)
    place = named[0].value if named else use.launch
    return Violation(problem, remedy, place.path, container, key="idle" if idle > 0 else "short", at=place.at)


def _group_too_small(
    pod: GpuPod,
    container: Container,
    use: GpuUse,
    group: LaunchGroup,
    counts: Sequence[tuple[int, int]],
    context: RuleContext,
) -> Violation:
    """Reports a server that takes more GPUs than its whole group holds.

    For each of the group's pod sets, `counts` has its pods and the GPUs of one. The last set is the workers.
    """
    named, held = _telling_factors(use), sum(pods * gpus for pods, gpus in counts)
    more = f"ask for {use.gpus} in all"
    if worker_gpus := counts[-1][1]:
        pods = group.pods + math.ceil((use.gpus - held) / worker_gpus)
        more = f"set {' and '.join(fields)} to {pods}" if (fields := group.fields_to_raise(pods)) else more
    return Violation(
        f"{container} runs {use.launch.launcher.title} with {_given(use, named)}, "
        f"but the {group.pods} pods of its group hold {counted(held, 'GPU')} in all",
        _Remedies(pod, context).words(use, more, held, name_the_flag=True),
        named[0].value.path,
        container,
        certainty=Certainty.POSSIBLE,  # other pods may join a Ray cluster unasked
        key="group",
        excess=use.gpus - held,
        at=named[0].value.at,
    )


def _telling_factors(use: GpuUse) -> list[LaunchSize]:
    """The sizes that a message names: those above 1, or else the first."""
    return [factor for factor in use.factors if factor.number > 1] or list(use.factors[:1])


def _given(use: GpuUse, named: list[LaunchSize]) -> str:
    if not named:
        return "no parallel size, which takes 1 GPU"
    if len(named) == 1:
        return f"{named[0]}{', which takes 2 GPUs or more' if named[0].setting == 'sharded' else ''}"
    listed = f"{', '.join(map(str, named[:-1]))} and {named[-1]}"
    return f"{listed}, which take {use.gpus} GPU{'s' * (use.gpus > 1)}{' in each pod' if use.nodes else ''}"


class _Remedies:
    """The ways out for the launches of one pod. Its LLMs and its nodes are looked at once."""

    def __init__(self, pod: GpuPod, context: RuleContext) -> None:
        self._pod = pod
        self._context = context
        self._card_sizes: dict[str, CardSizes] = {}

    @lazy
    def _llms(self) -> dict[Launch, LlmFit]:
        return {fit.served.launch: fit for fit in served_llms(self._pod, self._context)}

    def may_ask_for(self, gpus: int, container: Container, held: Gpus) -> bool:
        """Whether the policy allows the container this many GPUs, and a node that the pod can use may have them."""
        pod, context = self._pod, self._context
        resource = next(iter(pod.devices_of.get(container, ())), "")
        if resource not in self._card_sizes:
            self._card_sizes[resource] = CardSizes(pod, resource, context.builder, model_label(context))
        landing = self._card_sizes[resource].landing
        is_known = held.whole and landing.from_pools and landing.complete
        has_no_node = is_known and all(card.per_node < gpus for card in landing.cards)
        return not has_no_node and gpus <= most_gpus_allowed(pod, context)

    def words(self, use: GpuUse, change_gpus: str | None, cards: int, *, name_the_flag: bool = False) -> str:
        """The remedy: change the GPUs to suit the sizes, or the sizes to suit the `cards` held, where each works."""
        fit, target = self._llms.get(use.launch), cards * (use.nodes.number if use.nodes else 1)
        change_sizes = _resize(use, target, name_the_flag=name_the_flag or bool(use.nodes or use.first_gpu))
        settings = [factor.setting for factor in _telling_factors(use)] or ["tensorParallel"]
        if settings == ["tensorParallel"] and target.bit_count() > 1 and not (fit and fit.served.llm.attention_heads):
            change_sizes += " if that divides the model's attention heads"
        if use.first_gpu:
            drop = f"drop {use.first_gpu.value.spelling}"
            change_sizes = drop if use.gpus - use.first_gpu.number <= cards else f"{drop} and {change_sizes}"
        if fit is None or fit.split is None or use.first_gpu:
            return ", or ".join(filter(None, (change_gpus, change_sizes)))
        changes = [Resizing(change_gpus, fit.split, use.gpus if fit.is_in_one_pod else 1)] if change_gpus else []
        resized = Resizing(change_sizes, _split_of(settings, target), cards if fit.is_in_one_pod else 1)
        return remedy_among([*changes, resized], fit, self._context)


def _split_of(settings: Sequence[str], product: int) -> Split:
    """The LLM's spread once these sizes have this product. Mixed sizes count as a pipeline, which suits any LLM."""
    if settings == ["tensorParallel"]:
        return Split(tensor=product)
    return Split(data=product) if all(each.startswith("data") for each in settings) else Split(pipeline=product)


def _resize(use: GpuUse, target: int, *, name_the_flag: bool) -> str:
    factors = _telling_factors(use)
    if len(factors) > 1:
        return f"make the product of the parallel sizes {target}"
    setting = factors[0].setting if factors else "tensorParallel"
    if setting == "sharded":
        return "set it to false"
    if setting == "profile":
        return f"choose a profile for {target}"
    name = use.launch.name_of(setting) if name_the_flag or not factors else "it"
    return f"set {name} to {target}"

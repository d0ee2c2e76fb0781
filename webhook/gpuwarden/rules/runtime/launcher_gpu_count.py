"""A server or launcher whose sizes disagree with the GPUs of its container."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import CLAIMS
from gpuwarden.kube.pod import Container
from gpuwarden.rules.base import (
    Example,
    Options,
    RuleContext,
    Trait,
    Violation,
    certain_unless,
    pod_yaml,
    rule,
)
from gpuwarden.rules.request import Origin
from gpuwarden.rules.runtime.launcher_holding import Holding, Holdings
from gpuwarden.rules.runtime.launcher_peers import Peers, group_size
from gpuwarden.rules.runtime.launcher_sizes import Need, need_of
from gpuwarden.rules.runtime.launcher_wording import disagreement
from gpuwarden.rules.runtime.model_servers import SERVER_PODS
from gpuwarden.rules.symptom import Failure, Symptom
from gpuwarden.workload.gpu_pod import GpuPod

# These are known to stop at start-up when they are short of GPUs.
_SURE_TO_FAIL = ("vllm", "sglang", "tgi")
# What a script may run beside a server without using a GPU.
_PREPARATIONS = frozenset(
    {"set", "export", "unset", "cd", "echo", "printf", "mkdir", "cp", "ln", "ls", "ulimit", "sleep", "nvidia-smi"}
    | {"pip", "pip3", "apt-get", "hf", "huggingface-cli", "tee"}
)
_CHOOSE_CARDS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_MOST_LAUNCHES = 64  # counted in one container, so that a huge script cannot hold up a review
_SERVE = 'command: [vllm, serve, example/chat, --tensor-parallel-size, "{}"]'


@rule(
    "launcher-gpu-count",
    "A server or launcher told to use more GPUs than it holds, or a server told to leave some idle",
    default="warn",
    subject=SERVER_PODS,
    reads=CLAIMS,
    symptoms=[Symptom(Failure.CRASHED, key) for key in ("short", "ranks", "processes")],
    example=Example(pod_yaml(container=_SERVE.format(4)), pod_yaml(container=_SERVE.format(1))),
)
def launcher_gpu_count(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """A server that is told to use more GPUs than its container holds waits for a node, pulls its image and then
    stops. One that is told to use fewer leaves the rest idle. There is no fix: only you know which number is meant.

    | Tool | GPUs that it takes in one pod | Checked against |
    |---|---|---|
    | vLLM | the tensor, pipeline, prefill context and local data parallel sizes, over `--nnodes` | 0.35.0 |
    | SGLang | `--tp-size`, `--pp-size` and `--dp-size`, over `--nnodes`, plus `--base-gpu-id` | 1.0.1 |
    | TGI | `--num-shard` or `NUM_SHARD`; two or more with `--sharded true` | its launcher's source, no one release |
    | NIM | `NIM_TENSOR_PARALLEL_SIZE` and `NIM_PIPELINE_PARALLEL_SIZE`, or a profile's name | profiles: docs of 1.1.0 |
    | TensorRT-LLM | `--tp_size`, `--pp_size` and `--cp_size` of `trtllm-serve` | its source at commit 000f4ba |
    | torchrun | `--nproc-per-node` or `PET_NPROC_PER_NODE` | docs of 1.9.0, and of main in October 2026 |
    | accelerate | `--num_processes`, over `--num_machines` | 1.16.0 |
    | DeepSpeed | `--num_gpus` | its runner's source at commit 02f1af2 |

    Parallel sizes multiply. NIM's variables are those that its operator sets. The checks were made by reading,
    and no tool was run on a GPU. An SGLang `--dp-size` does not count with `--enable-dp-attention`.

    A policy's own `launchers` are counted in the same way. Operators' fields are counted too: an MPIJob's ranks
    against its `slotsPerWorker`, a PyTorchJob's `nprocPerNode`, a TrainJob's `numProcPerNode` and Ray's `num-gpus`.
    These were checked against the source of mpi-operator (012dae5), Kubeflow Trainer (0079881), training-operator and
    KubeRay, and the docs of Open MPI 5.0.8. mpirun is not judged with `--oversubscribe` or with hosts of its own.

    Quiet where a size comes from a file, a Secret or the shell, and on accelerators other than NVIDIA's and AMD's.
    Quiet too where the launcher may use other pods' GPUs and does not say how many: with a Ray backend or a
    hostfile, in a pod that joins a Ray cluster, and in a LeaderWorkerSet, an MPIJob or a KServe predictor with workers.
    GPUs by claim are counted when the claim is known.

    Idle GPUs are reported only for a server with whole cards, whose every size is known, and beside which the
    container runs nothing that could use them.

    In `deny` mode only vLLM, SGLang and TGI are refused, for too few GPUs, when all of the command is in sight, and
    an MPIJob with more ranks than slots. The rest stays a warning: a training script may share a card between ranks,
    and a controller may add flags.
    """
    may_hold = pod.containers if pod.asks_kai_for_share or Trait.CLAIMS in pod.traits else pod.devices_of
    if not (launching := [container for container in may_hold if context.launches(container)]):
        return
    holdings, peers = Holdings(pod, context), Peers(pod, context)
    for container in launching:
        if not (held := holdings.of(container)):
            continue
        launches = context.launches(container)
        needs = [need_of(launch, group_size(pod)) for launch in launches[:_MOST_LAUNCHES]]
        short = [need for need in needs if need and need.gpus > held.count]
        if len(short) < len(launches):  # a script may choose the branch that fits
            short = [need for need in short if not need.launch.conditional]
        need = short[0] if short else needs[0]
        if not (need and (short or _leaves_idle(pod, container, need, held, context))):
            continue
        if not peers.may_share(need, container):
            certainty = certain_unless(not short or _may_run(pod, container, need, context))
            yield replace(disagreement(container, need, held), certainty=certainty, excess=abs(need.gpus - held.count))


def _may_run(pod: GpuPod, container: Container, need: Need, context: RuleContext) -> bool:
    launch = need.launch
    if launch.launcher.name not in _SURE_TO_FAIL or launch.conditional or pod.partial:
        return True
    may_see_more = container.privileged or "NVIDIA_VISIBLE_DEVICES" in container.env
    return may_see_more or not (launch.complete and context.commands(container).complete)


def _leaves_idle(pod: GpuPod, container: Container, need: Need, held: Holding, context: RuleContext) -> bool:
    launch = need.launch
    if not (need.exact and held.whole and need.gpus < held.count) or launch.conditional:
        return False
    if context.request.origin is Origin.PATCH_FILE or any(map(launch.variable, _CHOOSE_CARDS)):
        return False
    # A controller may add the size that is missing, and so may an in-house image's entry point.
    if not need.factors and (pod.partial or (launch.by_image and context.image_facts(container))):
        return False
    script = context.commands(container)
    return script.complete and all(each is launch.command or each.program in _PREPARATIONS for each in script.commands)

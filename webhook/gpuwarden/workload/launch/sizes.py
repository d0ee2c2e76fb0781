"""How many GPUs a launch takes, and on how many nodes, from the settings that launchers.yaml names."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from gpuwarden.regex import regex
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.words import Value

MOST_LAUNCHES = 64  # counted in one container, so that a huge script cannot hold up a review
_GPU_DEVICES = ("auto", "cuda")
_CHOOSE_CARDS = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_LOCAL_BACKENDS = ("mp", "uni")
_OFF = ("", "0", "false", "False")
_PROFILE = regex(r"(?<![a-z0-9])tp([1-9][0-9]{0,3})(?:-pp([1-9][0-9]{0,3}))?(?![a-z0-9])")
_NODE_RANGE = regex(r"([0-9]{1,9}):[0-9]{1,9}")  # torchrun's MIN:MAX
_GROUP_SIZE = regex(r"\$[({]?LWS_GROUP_SIZE[)}]?")


class LaunchSize(Struct, frozen=True):
    """A setting that gives a number of GPUs, processes or pods."""

    setting: str
    value: Value
    number: int
    shown: str  # built from what was understood, so that nothing else of the command line gets into a message

    def __str__(self) -> str:
        return f"{self.value.spelling} {self.shown}"


class GpuUse(Struct, frozen=True):
    """The GPUs that a launch takes at least in one pod, and the sizes from which that follows."""

    launch: Launch
    factors: Sequence[LaunchSize]
    nodes: LaunchSize | None = None  # the pods that share the factors' product
    first_gpu: LaunchSize | None = None  # the index that it starts from
    exact: bool = False  # it takes no more than this either

    @property
    def gpus(self) -> int:
        product = math.prod(factor.number for factor in self.factors)
        return product // (self.nodes.number if self.nodes else 1) + (self.first_gpu.number if self.first_gpu else 0)


class _UnknownError(Exception):
    """A size is given, but the manifest does not tell it."""


def gpu_use(launch: Launch, group_size: int | None) -> GpuUse | None:
    """The GPUs that a launch takes, unless only run time tells. `group_size` is that of its LeaderWorkerSet."""
    if launch.launcher.counting == "mpi" or not _runs_on_local_gpus(launch):  # MPI's ranks go where the slots are
        return None
    try:
        processes = _size(launch, "processes")
        if processes and launch.launcher.counting != "allPods":
            return GpuUse(launch, [processes])
        nodes = _nodes(launch, group_size)
        if processes:
            return GpuUse(launch, [processes], nodes) if launch.setting("nodes") or launch.flags_complete else None
        return _parallel_use(launch, nodes)
    except _UnknownError:
        return None


def cluster_use(launch: Launch) -> GpuUse | None:
    """The GPUs that a server takes at least in all the pods of its Ray cluster. None if it is not spread by Ray."""
    launcher, nodes = launch.launcher, launch.setting("nodes")
    can_use_ray = launcher.server and "backend" in launcher.settings and not launcher.spans_pods_only_by_flag
    if not (can_use_ray and runs_on_gpus(launch)) or (nodes and nodes.number != 1):
        return None
    # Without Ray to place them, further copies of the model may be another group's.
    copies = ("dataParallel",) if (by := launch.setting("dataParallelBackend")) and by.text == "ray" else ()
    try:
        names = ("tensorParallel", "pipelineParallel", "contextParallel", *copies)
        return GpuUse(launch, [size for name in names if (size := _size(launch, name))])
    except _UnknownError:
        return None


def parallel_sizes(launch: Launch) -> list[int] | None:
    """Its tensor, pipeline, context and data parallel sizes over all its pods. None if only run time tells one."""
    try:
        names = ["tensorParallel", "pipelineParallel", "contextParallel", "dataParallel"]
        unused = {"pipelineParallel": launch.setting("noPipeline"), "dataParallel": _replicates_within_group(launch)}
        return [size.number if not unused.get(name) and (size := _size(launch, name)) else 1 for name in names]
    except _UnknownError:
        return None


def is_told_its_cards(launch: Launch) -> bool:
    """Whether a variable may keep it to some of its container's GPUs."""
    return any(map(launch.variable, _CHOOSE_CARDS))


def fewest_nodes(launch: Launch) -> LaunchSize | None:
    """The nodes that a launch waits for before it starts, if it is told a number."""
    if not (value := launch.setting("nodes")):
        return None
    if bounds := _NODE_RANGE.fullmatch(value.text or ""):
        return LaunchSize("nodes", value, int(bounds[1]), bounds[0])
    return None if value.number is None else LaunchSize("nodes", value, value.number, str(value.number))


def runs_on_gpus(launch: Launch) -> bool:
    """Whether no setting chooses the CPU, or a device that is no GPU."""
    device = launch.setting("device")
    return not launch.setting("noGpu") and (device is None or device.text in _GPU_DEVICES)


def _runs_on_local_gpus(launch: Launch) -> bool:
    if launch.setting("hostfile") or not runs_on_gpus(launch):
        return False
    backends = filter(None, map(launch.setting, ("backend", "dataParallelBackend")))
    if any(backend.text not in _LOCAL_BACKENDS for backend in backends):
        return False
    # A script that is told to use Gloo has ranks on the CPU, or ranks that share a card.
    return not any(word.text.rpartition("=")[2] == "gloo" for word in launch.command.words)


def _parallel_use(launch: Launch, nodes: LaunchSize | None) -> GpuUse | None:
    if (multi_node := launch.setting("multiNode")) and multi_node.text not in _OFF and not nodes:
        return None
    if nodes and launch.setting("dataParallelLocal"):
        return None
    stages = () if launch.setting("noPipeline") else ("pipelineParallel",)
    names = ("tensorParallel", *stages, "contextParallel", *_local_replicas(launch, nodes))
    factors = [size for name in names if (size := _size(launch, name))]
    if sharded := launch.setting("sharded"):
        if sharded.text != "true":
            return None
        if not factors and launch.complete:
            return GpuUse(launch, [LaunchSize("sharded", sharded, 2, "true")])
    factors = factors or _profile(launch)
    if nodes and math.prod(factor.number for factor in factors) % nodes.number:
        return None
    first_gpu = _size(launch, "firstGpu", least=0)
    first_gpu = first_gpu if first_gpu and first_gpu.number else None
    return GpuUse(launch, factors, nodes, first_gpu, exact=not first_gpu and _is_exact(launch, factors))


def _local_replicas(launch: Launch, nodes: LaunchSize | None) -> tuple[str, ...]:
    """The name of the setting that counts this pod's copies of the model. Empty if it runs only one."""
    if _replicates_within_group(launch) or (launch.setting("dataParallelRank") and not nodes):
        return ()
    return ("dataParallelLocal",) if launch.setting("dataParallelLocal") else ("dataParallel",)


def _replicates_within_group(launch: Launch) -> bool:
    """Whether its data parallelism lies within the tensor parallel group, and so takes no further GPUs."""
    given = list(filter(None, map(launch.setting, ("dataParallelAttention", "dataParallelWeights"))))
    if any(value.text is None for value in given) and launch.setting("dataParallel"):
        raise _UnknownError
    return any(value.number is None or value.number > 1 for value in given)


def _is_exact(launch: Launch, factors: Sequence[LaunchSize]) -> bool:
    if not (launch.launcher.server and launch.complete) or launch.setting("furtherGpus"):
        return False
    if launch.chooses_sizes:
        return False
    settings = {factor.setting for factor in factors}
    if launch.setting("profile"):
        return "profile" in settings
    return "tensorParallel" in settings or bool(launch.launcher.defaults_to_one_gpu)


def _profile(launch: Launch) -> list[LaunchSize]:
    profile = launch.setting("profile")
    if profile is None or not (match := _PROFILE.search(profile.text or "")):
        return []
    return [LaunchSize("profile", profile, int(match[1]) * int(match[2] or 1), match[0])]


def _nodes(launch: Launch, group_size: int | None) -> LaunchSize | None:
    """The number of pods that share the launch. None for a single pod."""
    value = launch.setting("nodes")
    if value and value.text is None and group_size and _is_group_size(launch, value):
        nodes: LaunchSize | None = LaunchSize("nodes", value, group_size, str(group_size))
    else:
        nodes = _size(launch, "nodes")
    return nodes if nodes and nodes.number > 1 else None


def _is_group_size(launch: Launch, value: Value) -> bool:
    """Whether a flag is set to the variable that LeaderWorkerSet gives each of its pods."""
    return not launch.variable("LWS_GROUP_SIZE") and _GROUP_SIZE.fullmatch(as_written(launch, value)) is not None


def as_written(launch: Launch, value: Value) -> str:
    """The text of a value, with whatever cannot be expanded left in it. For a variable of `env`, a reference to it."""
    if value.text:
        return value.text
    if "=" in value.word.text:
        return value.word.text.partition("=")[2]
    following = (after.text for word, after in pairwise(launch.command.words) if word is value.word)
    return next(following, f"${value.spelling}")


def _size(launch: Launch, setting: str, least: int = 1) -> LaunchSize | None:
    if (value := launch.setting(setting)) is None:
        return None
    if value.number is None or value.number < least:
        raise _UnknownError
    return LaunchSize(setting, value, value.number, str(value.number))

"""The part of `launcher-gpu-count` that reads an operator's own fields."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from gpuwarden.json_values import KeyPath, as_map, dig
from gpuwarden.kube.container import APP, Container
from gpuwarden.kube.pod_counts import read_text_count
from gpuwarden.rules.base import Certainty, Options, RuleContext, Violation, Workloads, further_check
from gpuwarden.rules.request import Origin
from gpuwarden.rules.runtime import launcher_gpu_count  # noqa: F401  (it declares the rule)
from gpuwarden.rules.runtime.gpus_in_sight import gpus_in_sight
from gpuwarden.rules.runtime.mpi_counts import mpi_job
from gpuwarden.wording import clip, quote
from gpuwarden.workload.gpu_workload import GpuWorkload, Member

_TRAINER = ("spec", "trainer")


@further_check("launcher-gpu-count", Workloads())
def operator_counts(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    check = _CHECKS.get((workload.group, workload.kind))
    if check and context.request.origin is not Origin.PATCH_FILE:  # a patch may hold one number and not the other
        yield from check(workload, context)


def _pytorch_job(workload: GpuWorkload, context: RuleContext) -> Iterator[Violation]:
    path: KeyPath = ("spec", "elasticPolicy", "nProcPerNode")
    if dig(workload.object, path) is None:
        path = ("spec", "nprocPerNode")
    if not (processes := read_text_count(workload.object, path, None)):
        return
    for member in workload.gpu_members:
        for container, (held, resource) in gpus_in_sight(member.pod).items():
            if container.role is APP and 0 < held < processes and not _has_own_count(container, context):
                holder = f"{container} of {clip(member.pod_set.name)}" if member.pod_set.name else str(container)
                yield _too_many(f"{workload} has {path[-1]} {processes}", holder, processes, held, resource, path)
                return


def _train_job(workload: GpuWorkload, context: RuleContext) -> Iterator[Violation]:
    member = next((each for each in workload.gpu_members if each.pod.path == (*_TRAINER, "resourcesPerNode")), None)
    if member is None:
        return
    held, resource = next(iter(gpus_in_sight(member.pod).values()), (0, ""))
    trainer = Container(as_map(dig(workload.object, _TRAINER)), _TRAINER)  # it has a container's command and env
    if not held or "NVIDIA_VISIBLE_DEVICES" in trainer.env:
        return
    for launch in context.launches(trainer):
        value = launch.setting("processes") if launch.launcher.name == "torchrun" and not launch.conditional else None
        if value and (told := value.number or 0) > held:
            opening = f"{workload} runs torchrun with {value.spelling} {told}"
            yield replace(_too_many(opening, "each node", told, held, resource, value.path), at=value.at)
            return
    path = (*_TRAINER, "numProcPerNode")
    processes = read_text_count(workload.object, path, None) or 0
    if processes > held and not _has_own_count(trainer, context):
        yield _too_many(f"{workload} has numProcPerNode {processes}", "each node", processes, held, resource, path)


def _has_own_count(container: Container, context: RuleContext) -> bool:
    """The operator only sets a variable, and a launcher's flag wins over it."""
    if "PET_NPROC_PER_NODE" in container.env:
        return True
    return any(
        launch.launcher.name != "torchrun" or launch.setting("processes") or not launch.flags_complete
        for launch in context.launches(container)
    )


def _ray(workload: GpuWorkload, context: RuleContext) -> Iterator[Violation]:
    for member in workload.members:
        group = member.pod.path[:-2]  # above template.spec
        path = (*group, "rayStartParams", "num-gpus")
        if not (gpus := read_text_count(workload.object, path, None)) or not (container := _ray_container(member)):
            continue
        if any("gpu" in name.lower() for name in as_map(dig(workload.object, (*group, "resources")))):
            continue  # these win over rayStartParams
        if (in_sight := gpus_in_sight(member.pod).get(container)) and in_sight[0] < gpus:
            of_group = f" in group {quote(member.pod_set.name)}" if member.pod_set.name else ""
            found = _too_many(f"{workload} has num-gpus {gpus}{of_group}", str(container), gpus, *in_sight, path)
            yield replace(found, key="")  # each group has its own, and Ray itself still starts


def _ray_container(member: Member) -> Container | None:
    """The first, unless it starts Ray itself."""
    container = next((each for each in member.pod.containers if each.role is APP), None)
    return None if container is None or "ray start" in container.command_line else container


def _too_many(opening: str, holder: str, wanted: int, held: int, resource: str, path: KeyPath) -> Violation:
    """Only a warning: none of these operators checks the number, and processes may share a card on purpose."""
    problem = f"{opening}, but {holder} holds {held} {resource}"
    remedy = f"ask for {wanted}, or set it to {held}"
    return Violation(problem, remedy, path, certainty=Certainty.POSSIBLE, key="processes")


_CHECKS: dict[tuple[str, str], Callable[[GpuWorkload, RuleContext], Iterator[Violation]]] = {
    ("kubeflow.org", "MPIJob"): mpi_job,
    ("kubeflow.org", "PyTorchJob"): _pytorch_job,
    ("trainer.kubeflow.org", "TrainJob"): _train_job,
    ("ray.io", "RayCluster"): _ray,
    ("ray.io", "RayJob"): _ray,
    ("ray.io", "RayService"): _ray,
}

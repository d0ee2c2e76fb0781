"""An MPIJob's ranks against its slots, and its slots against its GPUs."""

import re
from collections.abc import Iterator
from itertools import pairwise

from gpuwarden.json_values import as_map, dig, existing_part
from gpuwarden.kube.container import APP, Container
from gpuwarden.kube.pod_counts import read_count
from gpuwarden.regex import regex
from gpuwarden.rules.base import Certainty, RuleContext, Violation, certain_unless
from gpuwarden.rules.runtime.gpus_in_sight import gpus_in_sight
from gpuwarden.wording import counted
from gpuwarden.workload.gpu_workload import GpuWorkload, Member
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.words import Value

_SLOTS = ("spec", "slotsPerWorker")
_OPERATORS_HOSTFILE = "/etc/mpi/hostfile"
_PER_NODE = regex(r"ppr:([0-9]{1,6}):node(:.*)?", re.IGNORECASE)
# Open MPI's parameters, as a flag or a variable, that change which hosts there are or how they are filled.
_PLACEMENT_PARAMETER = regex(r"oversubscribe|rmaps|default_hostfile|default_dash_host", re.IGNORECASE)


def mpi_job(workload: GpuWorkload, context: RuleContext) -> Iterator[Violation]:
    roles = {member.pod.path[2]: member for member in workload.members if member.pod.path[1:2] == ("mpiReplicaSpecs",)}
    worker, slots = roles.get("Worker"), read_count(workload.object, _SLOTS, 1)
    if worker is None or not worker.pod_set.count or not slots or (container := _main_container(worker)) is None:
        return
    hosts = worker.pod_set.count + (dig(workload.object, ("spec", "runLauncherAsWorker")) is True)
    held, resource = gpus_in_sight(worker.pod).get(container, (0, ""))
    launcher = _main_container(roles["Launcher"]) if "Launcher" in roles else None
    launches = context.launches(launcher) if launcher else ()
    runs = [launch for launch in launches if launch.launcher.name == "mpirun"]
    if (launcher and _changes_placement(launcher)) or not all(map(_fills_the_hostfile, runs)):
        return
    if _is_open_mpi(workload):
        for run in runs:
            if not run.conditional and (violation := _over_slots(workload, run, slots, hosts, held)):
                yield violation
                return
    # Another launcher, such as DeepSpeed's, may be told to use fewer than all the slots.
    if len(runs) == len(launches) and 0 < held < max((_on_one_worker(run, slots) for run in runs), default=slots):
        yield Violation(
            f"{workload} has slotsPerWorker {slots}, but its workers' {container} holds {held} {resource}",
            f"ask for {slots}, or set it to {held} and start at most {counted(held * hosts, 'rank')}",
            existing_part(workload.object, _SLOTS),
            certainty=Certainty.POSSIBLE,  # ranks may share a card on purpose
            key="slotsPerWorker",
        )


def _main_container(member: Member) -> Container | None:
    return next((container for container in member.pod.containers if container.role is APP), None)


def _is_open_mpi(workload: GpuWorkload) -> bool:
    """Only Open MPI is known to refuse more ranks than slots."""
    return as_map(workload.object.get("spec")).get("mpiImplementation") in (None, "OpenMPI")


def _changes_placement(launcher: Container) -> bool:
    return any(map(_PLACEMENT_PARAMETER.search, [*launcher.env, *(word.text for word in launcher.argv.words)]))


def _fills_the_hostfile(run: Launch) -> bool:
    """Whether all its flags are in sight, and leave it to the operator's hostfile where ranks go."""
    hostfile = run.setting("hostfile")
    if not run.flags_complete or (hostfile and hostfile.text != _OPERATORS_HOSTFILE):
        return False
    if run.flag("-H", "-host", "--host", "-hosts", "-f", "-rf", "--rankfile", "--app", "-ppn", "-genv"):
        return False
    return all(word.text != ":" for word in run.command.words)  # it separates programs, each with its own ranks


def _ranks(run: Launch) -> Value | None:
    """`-n` and `-c` are also flags of many programs, so they count only where the program cannot have begun."""
    if value := run.flag("-np", "--np"):
        return value
    return _if_mpiruns_own(run, run.setting("processes"))


def _per_node(run: Launch) -> tuple[int | None, Value] | None:
    if value := _if_mpiruns_own(run, run.setting("processesPerNode")):
        return value.number, value
    mapping = run.flag("--map-by", "-map-by")
    match = _PER_NODE.fullmatch(mapping.text or "") if mapping else None
    return (int(match[1]), mapping) if match and mapping else None


def _if_mpiruns_own(run: Launch, value: Value | None) -> Value | None:
    """After a flag that the table lacks, a word may be its value or the program."""
    launcher = run.launcher
    take_values = {*launcher.value_flags, *launcher.pair_flags}
    take_values.update(flag for setting in launcher.settings.values() for flag in setting.flags)
    for flag, following in pairwise(run.command.words):
        if value is None or flag is value.word:
            break
        is_unknown = flag.text.startswith("-") and "=" not in flag.text and flag.text not in take_values
        if is_unknown and not following.text.startswith("-"):
            return None
    return value


def _on_one_worker(run: Launch, slots: int) -> int:
    """The most ranks that are known to land on one worker."""
    if per_node := _per_node(run):
        return per_node[0] or 0
    mapping = run.flag("--map-by", "-map-by")
    if (mapping and mapping.text != "slot") or run.setting("processesPerNode") or run.flag("-pernode", "--pernode"):
        return 0
    if run.setting("processes") is None:
        return slots
    ranks = _ranks(run)
    return min(ranks.number or 0, slots) if ranks else 0


def _over_slots(workload: GpuWorkload, run: Launch, slots: int, hosts: int, held: int) -> Violation | None:
    value, per_node = _ranks(run), _per_node(run)
    if value and (ranks := value.number or 0) > slots * hosts:
        needed, most = -(-ranks // hosts), slots * hosts
        asked = f"{value.spelling} {ranks}"
        has = f"{counted(most, 'slot')} ({counted(hosts, 'host')} with slotsPerWorker {slots})"
        more = f"add {counted(-(-ranks // slots) - hosts, 'worker')}"
        remedy = f"{more if 0 < held < needed else f'set slotsPerWorker to {needed}'}, or start {counted(most, 'rank')}"
        excess = ranks - most
    elif per_node and (needed := per_node[0] or 0) > slots:
        value, excess = per_node[1], needed - slots
        asked, has = f"{needed} ranks on each worker", f"slotsPerWorker {slots}"
        gpus = f" and ask for {needed} GPUs" if 0 < held < needed else ""
        remedy = f"set slotsPerWorker to {needed}{gpus}, or start {slots} on each"
    else:
        return None
    # Before v2beta1, the image decides which MPI it is.
    doubt = not (run.command.env_complete and workload.object.get("apiVersion") == "kubeflow.org/v2beta1")
    return Violation(
        f"{workload} runs mpirun with {asked}, but has {has}, so Open MPI will not start it",
        remedy,
        value.path,
        certainty=certain_unless(doubt),
        key="ranks",
        excess=excess,
        at=value.at,
    )

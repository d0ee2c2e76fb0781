"""Keeps a remedy from advising fewer GPUs than a pod's launcher is told to use. Such a pod would start, and crash."""

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.facts.table import NAMESPACES
from gpuwarden.cluster.scheduling.llm_fit import LlmFit, llm_fits
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.kube.container import Container
from gpuwarden.kube.objects import namespace_of
from gpuwarden.limits import MAX_SCRIPT_STEPS
from gpuwarden.regex import regex
from gpuwarden.rules.context import claims_in
from gpuwarden.rules.llm_remedies import TENSOR_SIZES, change_tensor_size, if_it_works
from gpuwarden.rules.node_choice import model_label_in
from gpuwarden.wording import clip, counted, listing
from gpuwarden.workload.container_gpus import ContainerGpus
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.peers import group_size
from gpuwarden.workload.launch.reading import Readings
from gpuwarden.workload.launch.sizes import gpu_use

# How rules and reasons word the advice to shrink a pod. The first group is the bound for one pod, where there is one.
_SHRINK = regex(
    r"ask for ([0-9]+) or (?:less|fewer)(?! in all)(?: in each pod)?"
    r"|ask for (?:less|[0-9]+ or (?:less|fewer) in all)|smaller (?:pods|ones)"
)


class LauncherNeed(Struct, frozen=True):
    """The fewest GPUs with which a pod's launchers can start."""

    gpus: int
    launcher: str
    needed_for: str  # its flags as written, such as "-tp 4", or else its LLM

    def __str__(self) -> str:
        return f"{self.launcher} needs {counted(self.gpus, 'GPU')} in a pod for {self.needed_for}"


class _PodLaunchers:
    """The launchers of one pod, and the LLMs that they serve."""

    def __init__(self, pod: GpuPod, cluster: ClusterReader) -> None:
        policy = cluster.policy
        self._pod = pod
        self._readings = Readings(policy.launchers, MAX_SCRIPT_STEPS)
        self._gpus = ContainerGpus(pod, claims_in(cluster.facts, namespace_of(pod.object)), policy.families)
        builder, label = policy.affinity_builder(cluster.facts), _model_label(pod, cluster)
        fits = llm_fits(pod, self._gpus, self._readings, policy.llms, builder, label)
        self.fits = [each for each in fits if each.is_in_one_pod]  # the known LLMs whose ranks all run in the pod

    def need(self) -> LauncherNeed | None:
        needs = [self._need_in(container) for container in self._gpus.holders()]
        largest = max(needs, key=lambda need: need.gpus, default=None)
        return replace(largest, gpus=sum(need.gpus for need in needs)) if largest and largest.gpus > 1 else None

    def _need_in(self, container: Container) -> LauncherNeed:
        held, launches = self._gpus.held(container), self._readings.of(container).launches
        needs = [_need_of(launch, held.count if held else 0, self._pod) for launch in launches]
        needs += (_need_of_llm(fit) for fit in self.fits if fit.container is container)
        return max(filter(None, needs), key=lambda need: need.gpus, default=LauncherNeed(1, "", ""))


def launcher_need(pod: GpuPod, cluster: ClusterReader) -> LauncherNeed | None:
    """What the pod's launchers need together. None if one GPU would do, for all that their flags say."""
    return _PodLaunchers(pod, cluster).need()


def _model_label(pod: GpuPod, cluster: ClusterReader) -> str | None:
    """The node label in which the policy says that models are named. It is an option of a rule, for this pod."""
    namespace = namespace_of(pod.object)
    seen = cluster.facts.of(NAMESPACES).get(namespace)
    return model_label_in(cluster.policy.scope(namespace, seen.labels if seen else None, pod.labels).rules)


def _need_of(launch: Launch, held: int, pod: GpuPod) -> LauncherNeed | None:
    if use := gpu_use(launch, group_size(pod)):
        sizes = [*(each for each in use.factors if each.number > 1), *filter(None, [use.first_gpu])]
        return LauncherNeed(use.gpus, launch.launcher.title, listing(map(str, sizes)))
    # Only run time tells its size, or where its ranks go. So it may need all that it holds.
    size = launch.setting("tensorParallel") or launch.setting("pipelineParallel")
    if size and size.number != 1:
        return LauncherNeed(min(held, size.number or held), launch.launcher.title, size.spelling)
    return None


def _need_of_llm(fit: LlmFit) -> LauncherNeed | None:
    """The need of a server that spreads its LLM over all its GPUs, with no flag to say so."""
    launch = fit.served.launch
    if not fit.split or launch.setting("tensorParallel"):
        return None
    return LauncherNeed(fit.split.tensor, launch.launcher.title, clip(fit.served.llm.title))


def heeding_launchers(reason: Reason, case: Case) -> Reason:
    """The reason, with any advice to shrink a pod made to depend on lowering its launcher's flags."""
    if not (advice := _SHRINK.search(reason.remedy)):
        return reason
    pods = [_PodLaunchers(pod, case.cluster) for pod in case.waiting or case.templates]
    needs = filter(None, (each.need() for each in pods))
    if not (need := max(needs, key=lambda each: each.gpus, default=None)):
        return reason
    fit = next((fit for each in pods for fit in each.fits), None)
    if not advice[1]:
        fewer = _with_fewer_gpus(fit, need.gpus - 1) if fit else "lower that"
        return replace(reason, remedy=f"{reason.remedy}; {need}, so fewer will do only if you {fewer}")
    is_about_gpus = any(name in reason.whole_message for name in (*case.devices, " GPUs"))
    if not is_about_gpus or (most := int(advice[1])) >= need.gpus:
        return reason
    if fit is None:
        together = (
            f"lower {need.needed_for} until {need.launcher} fits in {counted(most, 'GPU')}, and the request with it"
        )
    else:
        together = _with_fewer_gpus(fit, most)
    return replace(reason, remedy=reason.remedy.replace(advice[0], together, 1))


def _with_fewer_gpus(fit: LlmFit, most: int) -> str:
    """The words for serving the LLM on as many GPUs as give it room, up to a bound."""
    changes = (change_tensor_size(fit, size) for size in reversed(TENSOR_SIZES))
    working = (if_it_works(fit, each) for each in changes if each.gpus <= most)
    no_room = f"{clip(fit.served.llm.title)} has no room to spare on {counted(most, 'GPU')}"
    return next(filter(None, working), f"serve a smaller LLM or a shorter context ({no_room})")

"""Fits a signature's remedy to the pod: its flags, its card, its token and its /dev/shm."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.inventory.hardware import drivers_of
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.failed.evidence import Evidence
from gpuwarden.diagnosis.node_info import pool_of
from gpuwarden.diagnosis.pod_status import PodFailure
from gpuwarden.json_values import JsonMap, as_list, as_text, dig
from gpuwarden.kube.container import Container
from gpuwarden.kube.pod import shared_memory_mount
from gpuwarden.kube.selectors import from_node_name
from gpuwarden.limits import MAX_SCRIPT_STEPS
from gpuwarden.regex import regex
from gpuwarden.wording import quote
from gpuwarden.workload.crashes.redaction import redact
from gpuwarden.workload.crashes.signatures import Signature, built_in
from gpuwarden.workload.gpu_access import VISIBLE_DEVICES
from gpuwarden.workload.gpu_pod import Trait
from gpuwarden.workload.launch.reading import Readings

_FLAG = regex(r"(?<![\w-])--[a-z][\w-]+")
_PLAIN_VALUE = regex(r"[\w.]{1,12}")
_TOKEN_IN_COMMAND = regex(r"(?i)token\b| login\b")
_HUB_TOKENS = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH")
# Schemes in which a pod gets part of a card, by an amount or an annotation of its own.
_WITH_OWN_SHARES = {Trait.ALIYUN, Trait.HAMI, Trait.KAI, Trait.MGPU, Trait.VOLCANO}
_OF_GPU_MEMORY = ("gpu-out-of-memory", "context-too-long")
_NEARLY_ALL = regex(r"0?\.9[5-9]\d*|1(\.0*)?")  # as a share of a GPU's memory


def fitted(evidence: Evidence, failure: PodFailure, cluster: ClusterReader) -> Evidence:
    """The evidence, with what is known of this pod added to its details and its remedy."""
    if not (row := evidence.signature) or not failure.container_path:
        return evidence
    pod = _FailedContainer(failure, cluster)
    details: list[str] = []
    remedy, advice = "", evidence.remedy
    if row.of_node:
        details.append(f"the fault is that of node {quote(pod.node)}, not of the workload")
    elif row.cause in _OF_GPU_MEMORY:
        details += pod.gpu_memory()
        advice += " ".join(each.remedy for each in built_in().signatures if each.cause in _OF_GPU_MEMORY)
    elif row.cause == "wrong-architecture":
        details += pod.gpu_model()
    elif row.cause == "driver-too-old":
        details += pod.driver()
    elif row.look_at == "gpu-access":
        remedy = pod.gpu_remedy()
    elif row.look_at == "dev-shm":
        remedy = pod.shared_memory_remedy()
    elif row.look_at in ("hub-token", "refused-hub-token"):
        details += pod.hub_token()
        if pod.token_variable and row.look_at == "refused-hub-token":
            remedy = (
                f"renew the token in {pod.token_variable}, and see that its account has accepted the model's licence"
            )
    if flags := pod.flags_in(advice):
        details.append(f"it runs with {redact(' '.join(f'{flag} {value}' for flag, value in flags.items()))}")
    at_most = (
        flag for flag, value in flags.items() if f"raise {flag}" in evidence.remedy and _NEARLY_ALL.fullmatch(value)
    )
    details += (f"{flag} can hardly go higher" for flag in at_most)
    remedy = remedy if remedy and is_built_in_signature(row, cluster) else evidence.remedy
    return replace(evidence, remedy=remedy, details=(*evidence.details, *details))


def is_built_in_signature(row: Signature, cluster: ClusterReader) -> bool:
    """Whether the row is built in. The remedy of a policy's row is given as it is written."""
    return any(each.id == row.id and each in cluster.whole_policy.signatures for each in built_in().signatures)


class _FailedContainer:
    def __init__(self, failure: PodFailure, cluster: ClusterReader) -> None:
        self._cluster = cluster
        self._pod = gpu_pod(failure.pod, cluster.policy)
        self._container: Container = next(each for each in self._pod.containers if each.path == failure.container_path)
        self._cards = {name: count for name, count in self._pod.cards(self._container).items() if count}
        self.node = as_text(self._pod.spec.get("nodeName"))
        self._pool = pool_of(self.node, cluster.policy.inventory_in(cluster.facts))
        env = self._container.env
        self.token_variable = next((name for name in _HUB_TOKENS if name in env and env[name].value != ""), "")

    def flags_in(self, advice: str) -> dict[str, str]:
        """The values that it now gives the flags which the advice names. Only a number or a short word is shown."""
        launches = Readings(self._cluster.policy.launchers, MAX_SCRIPT_STEPS).of(self._container).launches
        values = {flag: value.text for flag in _FLAG.findall(advice) for each in launches if (value := each.flag(flag))}
        return {flag: text for flag, text in values.items() if text and _PLAIN_VALUE.fullmatch(text)}

    def gpu_model(self) -> Iterator[str]:
        if self._cards and (pool := self._pool) and pool.models():
            levels = {model.capability for model in pool.models()}
            level = f", of compute capability {levels.pop()}" if len(levels) == 1 and None not in levels else ""
            yield f"its GPU is {pool.model_name}{level}"

    def gpu_memory(self) -> Iterator[str]:
        if not self._cards or not (pool := self._pool) or not pool.models():
            return
        resource, count = next(iter(self._cards.items()))
        memory = None if self._pod.traits & _WITH_OWN_SHARES else pool.device_memory(resource)
        each = f", with {memory / 1024:.3g} GiB{' each' * (count > 1)}" if memory else ""
        yield f"it has {count} {resource} ({pool.model_name}){each}"
        if (sharing := pool.shares(resource)) and sharing.strategy == "time-slicing":
            yield f"up to {sharing.replicas} pods share that card and its memory, by time-slicing"

    def driver(self) -> Iterator[str]:
        if pool := self._pool:
            its_node = pool.meeting(from_node_name(self.node))
            drivers = (driver for driver, nodes in drivers_of(pool).items() if nodes & its_node)
            yield from (f"node {quote(self.node)} has {driver.description}" for driver in drivers)

    def gpu_remedy(self) -> str:
        """A remedy for a container that saw no GPU, by whether it asked for one."""
        if self._container.resources.get("claims"):
            return ""
        if not self._cards:
            return "" if self._pod.traits & _WITH_OWN_SHARES else "ask for a GPU in its resources.limits: it has none"
        hiding = [name for name in ("CUDA_VISIBLE_DEVICES", VISIBLE_DEVICES) if name in self._container.env]
        steps = [f"drop {name} from its env" for name in hiding]
        if "LD_LIBRARY_PATH" in self._container.env:
            steps.append("keep the driver's folder, such as /usr/local/nvidia/lib64, on LD_LIBRARY_PATH")
        if not self._pod.spec.get("runtimeClassName"):
            steps.append("set runtimeClassName: nvidia if the cluster has that class")
        steps.append(f"have the platform team check the driver and the container toolkit on node {quote(self.node)}")
        return f"it does ask for a GPU, so {'; else '.join(steps)}"

    def shared_memory_remedy(self) -> str:
        """A remedy for a container that already has more than the default /dev/shm."""
        if not (mount := shared_memory_mount(self._container)):
            return "it uses the node's /dev/shm, by hostIPC, so make room there" * bool(self._pod.spec.get("hostIPC"))
        volume: JsonMap = next(
            (each for each in as_list(self._pod.spec.get("volumes")) if each["name"] == mount["name"]), {}
        )
        if limit := dig(volume, ("emptyDir", "sizeLimit")):
            return f"raise the sizeLimit of its /dev/shm, the volume {quote(mount['name'])}, from {limit}"
        if dig(volume, ("emptyDir", "medium")) == "Memory":
            return "its /dev/shm is already in memory, and as large as the pod's memory limit: raise that, or use less"
        return f"make its /dev/shm, the volume {quote(mount['name'])}, an emptyDir with medium: Memory"

    def hub_token(self) -> Iterator[str]:
        """Whether it has a token for the Hugging Face Hub, if that can be told. It never gives the token."""
        container = self._container
        if self.token_variable:
            yield f"it has {self.token_variable}"
        elif not (container.may_import("HF_TOKEN") or _TOKEN_IN_COMMAND.search(container.command_line)):
            yield "its HF_TOKEN is empty" if "HF_TOKEN" in container.env else "it has no HF_TOKEN"

"""One workload with all that its controllers have made of it."""

from collections import Counter

import msgspec
from msgspec import Struct, field

from gpuwarden.diagnosis import shortfall
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.pod_info import PodInfo, gpu_pod
from gpuwarden.engine import Finding, Origin, Phase, Request, evaluate
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import ObjectReference
from gpuwarden.kube.pod import unbound
from gpuwarden.lazy import lazy
from gpuwarden.workload.gpu_pod import GpuPod

STARTING = "starting"
NO_OBSTACLE = ("", "ContainerCreating", "PodInitializing")  # why a container may be waiting
# What the scheduler looks at, besides each container's resources and ports, and the volume claims.
_SCHEDULING_FIELDS = (
    *("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "resourceClaims", "resources"),
    *("overhead", "priority", "preemptionPolicy", "schedulerName", "schedulingGates"),
)


def untroubled_state(pod: JsonMap) -> str | None:
    """A word for a pod that needs no explaining; None for one that waits for a node, has failed or is crashing."""
    status = as_map(pod.get("status"))
    if "deletionTimestamp" in pod["metadata"]:
        return "terminating"
    if status.get("phase") == "Succeeded":
        return "completed"
    if status.get("phase") == "Failed" or not dig(pod, ("spec", "nodeName")):
        return None
    if condition_of(pod, "Ready").get("status") == "True":
        return "running"
    containers = [*as_list(status.get("initContainerStatuses")), *as_list(status.get("containerStatuses"))]
    if any(map(_is_troubled, containers)):
        return None
    return "running but not ready" if status.get("phase") == "Running" else STARTING


def _is_troubled(container: JsonMap) -> bool:
    if ended := dig(container, ("state", "terminated")):
        return bool(ended.get("exitCode"))
    crashed_before = dig(container, ("lastState", "terminated", "exitCode")) and not container.get("ready")
    return bool(crashed_before) or as_text(dig(container, ("state", "waiting", "reason"))) not in NO_OBSTACLE


class Case(Struct, dict=True):
    cluster: ClusterReader
    subject: ObjectReference
    named: bool = False  # it was asked about by name, and not met in a sweep
    # The topmost workload that it belongs to and all which that owns, but for pods. Owners come first.
    family: list[JsonMap] = field(default_factory=list)
    own_pods: frozenset[str] = frozenset()  # the names of that workload's pods
    # The subject and all that it owns, but for pods: a Deployment and its ReplicaSets. Owners come first.
    parts: list[JsonMap] = field(default_factory=list)
    pods: list[JsonMap] = field(default_factory=list)  # those that wait for a node, have failed or are crashing
    untroubled: Counter[str] = field(default_factory=Counter)  # the other pods, by `untroubled_state`
    starting: list[str] = field(default_factory=list)  # the uids of those among them that have not started

    @property
    def top(self) -> JsonMap | None:
        """None for a bare Pod, and where its owners could not be read."""
        return self.family[0] if self.family else None

    @property
    def namespace(self) -> str:
        return self.subject.namespace

    @lazy
    def unbound_pods(self) -> list[JsonMap]:
        waiting = (pod for pod in self.pods if not pod["spec"].get("nodeName"))
        return [pod for pod in waiting if dig(pod, ("status", "phase")) != "Failed"]

    @lazy
    def waiting(self) -> list[GpuPod]:
        """Of the pods with no node, gated or not, one for each group that the scheduler treats alike."""
        alike: dict[bytes, JsonMap] = {}
        for pod in self.unbound_pods:
            alike.setdefault(scheduling_key(pod), pod)
        return [gpu_pod(pod, self.cluster.policy) for pod in alike.values()]

    @lazy
    def unfilled(self) -> list[JsonMap]:
        """The parts that have fewer pods than they want."""
        has_pods = bool(self.pods or self.untroubled)
        return [part for part in self.parts if shortfall.lacks_pods(part, self.cluster.policy, has_pods=has_pods)]

    def owns(self, holder: PodInfo) -> bool:
        return holder.namespace == self.namespace and holder.name in self.own_pods

    def findings(self, obj: JsonMap) -> list[Finding]:
        """What the default rules say of a part, or of a pod as it is, leaving out what a fix would mend."""
        is_pod = obj["kind"] == "Pod"
        phase = Phase.VALIDATE if is_pod else Phase.MUTATE
        request = Request(self.namespace, self.cluster.now.date(), phase, Origin.API)
        verdict = evaluate(unbound(obj) if is_pod else obj, request, self.cluster.policy, self.cluster.facts)
        return [finding for finding in verdict.findings if finding.action != "fix"]


def scheduling_key(pod: JsonMap) -> bytes:
    spec = pod["spec"]
    containers = [*as_list(spec.get("initContainers")), *spec["containers"]]
    return msgspec.json.encode(
        [
            [spec.get(key) for key in _SCHEDULING_FIELDS],
            [[each.get(key) for key in ("resources", "ports", "restartPolicy")] for each in containers],
            [each for each in as_list(spec.get("volumes")) if "persistentVolumeClaim" in each or "ephemeral" in each],
        ]
    )

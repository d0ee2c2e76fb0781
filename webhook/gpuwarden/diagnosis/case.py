"""A case is one workload with all that its controllers have made of it. `Cases` sorts a stream of objects into them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct, field

from gpuwarden.catalogue.misspellings import intended_name
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.controllers import is_over, lacks_pods, suspended_at
from gpuwarden.diagnosis.described_pods import gpu_pod, gpu_pods
from gpuwarden.diagnosis.events import events_of_uid
from gpuwarden.diagnosis.node_info import PodInfo
from gpuwarden.diagnosis.pod_status import NOT_READY, STARTING, TERMINATING, has_failed, untroubled_state
from gpuwarden.diagnosis.readiness import overdue_containers
from gpuwarden.engine import Finding, Origin, Phase, Request, evaluate
from gpuwarden.json_values import JsonMap, as_list, as_text, dig
from gpuwarden.kube.kinds import KnownKinds, group_of
from gpuwarden.kube.objects import ObjectReference, is_pod, name_of, namespace_of, reference_to
from gpuwarden.kube.pod import unbound
from gpuwarden.lazy import lazy
from gpuwarden.rules.context import claims_in
from gpuwarden.wording import quote
from gpuwarden.workload.claims import may_use_gpus
from gpuwarden.workload.crashes.redaction import quotation
from gpuwarden.workload.gpu_pod import GpuPod

_LONGEST_EVENT = 400
MOST_LOGS_BY_NAME = 16  # that one reason reads, of a workload that was asked about
_MOST_RUNNING = 4  # pods that are kept whole, of each object that was asked about
# What the scheduler looks at, besides each container's resources and ports, and the volume claims.
_SCHEDULING_FIELDS = (
    *("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "resourceClaims", "resources"),
    *("overhead", "priority", "preemptionPolicy", "schedulerName", "schedulingGates"),
)


class StartObstacle(Struct, frozen=True):
    """What keeps pods from starting on their nodes."""

    message: str
    pods: tuple[str, ...]  # their uids
    lacks_object: bool  # the kubelet did not find something that the pod names, such as a Secret


class Case(Struct, dict=True):
    """One workload with its parts, such as ReplicaSets and Jobs, and those of its pods that need explaining."""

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
    terminating: list[str] = field(default_factory=list)  # and of those that are being deleted
    overdue: list[JsonMap] = field(default_factory=list)  # those among them that have taken too long to get ready
    running: list[JsonMap] = field(default_factory=list)  # a few of those that run, if it was asked about by name
    first_unready: JsonMap | None = None  # and one with GPUs that is starting or not yet ready

    @property
    def top(self) -> JsonMap | None:
        """The topmost workload. It is None for a bare Pod, and where the owners could not be read."""
        return self.family[0] if self.family else None

    @property
    def namespace(self) -> str:
        return self.subject.namespace

    @property
    def kinds(self) -> KnownKinds:
        return self.cluster.policy.workloads

    @property
    def is_one_pod(self) -> bool:
        return is_pod({"apiVersion": self.subject.api_version, "kind": self.subject.kind})

    @lazy
    def unbound_pods(self) -> list[JsonMap]:
        return [pod for pod in self.pods if not pod["spec"].get("nodeName") and not has_failed(pod)]

    @lazy
    def waiting(self) -> list[GpuPod]:
        """One sample from each group of unscheduled pods that the scheduler treats alike. Gated pods count too."""
        alike: dict[bytes, JsonMap] = {}
        for pod in self.unbound_pods:
            alike.setdefault(scheduling_key(pod["spec"]), pod)
        return [gpu_pod(pod, self.cluster.policy) for pod in alike.values()]

    @lazy
    def unfilled(self) -> list[JsonMap]:
        """The parts that have fewer pods than they want."""
        has_pods = bool(self.pods or self.untroubled)
        return [part for part in self.parts if lacks_pods(part, self.cluster.policy, has_pods=has_pods)]

    @property
    def suspended_part(self) -> JsonMap | None:
        """The topmost part that is suspended and has not ended, but for CronJobs and their like."""
        jobs = (part for part in self.parts if not self.kinds.row_of(part).periodic)
        return next((part for part in jobs if suspended_at(part, self.kinds) and not is_over(part, self.kinds)), None)

    @lazy
    def devices(self) -> list[str]:
        """The accelerator resources that its waiting pods and its templates ask for."""
        return list(dict.fromkeys(device.name for pod in (*self.waiting, *self.templates) for device in pod.devices))

    @lazy
    def templates(self) -> list[GpuPod]:
        """The pod templates of all its parts."""
        return [pod for part in self.parts for pod in gpu_pods(part, self.cluster.policy)]

    def owns(self, pod: PodInfo) -> bool:
        return pod.namespace == self.namespace and pod.name in self.own_pods

    def events_of(self, obj: JsonMap) -> Sequence[JsonMap]:
        """The recent Events of a pod or an owner, oldest first. There are none where they may not be read."""
        return events_of_uid(self.cluster, namespace_of(obj), obj["metadata"]["uid"])

    def cannot_start(self, reason: str) -> StartObstacle | None:
        """The obstacle of those starting pods whose latest Event has this reason. Any later one shows that it has gone.

        Such a pod's status says only ContainerCreating.
        """
        events = {uid: events_of_uid(self.cluster, self.namespace, uid) for uid in self.starting}
        uids = tuple(uid for uid, own in events.items() if own and own[-1].get("reason") == reason)
        if not uids:
            return None
        event = events[uids[0]][-1]
        pod, said = quote(dig(event, ("involvedObject", "name"))), as_text(event.get("message"))
        message = f"pod {pod} has a node, and cannot start ({reason}): {quotation(said, _LONGEST_EVENT)}"
        return StartObstacle(message, uids, lacks_object=said.endswith('" not found'))

    def findings(self, obj: JsonMap) -> list[Finding]:
        """What the default rules say of a part, or of a pod as it is, leaving out what a fix would mend."""
        obj, phase = (unbound(obj), Phase.VALIDATE) if is_pod(obj) else (obj, Phase.MUTATE)
        request = Request(self.namespace, self.cluster.now.date(), phase, Origin.API)
        verdict = evaluate(obj, request, self.cluster.policy, self.cluster.facts)
        return [finding for finding in verdict.findings if finding.action != "fix"]


class _Kept(Struct, frozen=True):
    """One object of a family. It is kept encoded, which takes a fifth of the memory."""

    name: str
    lineage: tuple[str, ...]  # its uid, and those of its owners
    encoded: bytes = b""
    state: str = ""  # see `untroubled_state`. A pod that has one is not encoded, unless it is overdue


class _Family(Struct):
    """A workload and all that it owns."""

    uses_gpus: bool = False
    parts: list[_Kept] = field(default_factory=list)
    pods: list[_Kept] = field(default_factory=list)


class Cases:
    """Sorts objects under their topmost owners as they are listed, and makes a `Case` when one is asked for."""

    def __init__(self, cluster: ClusterReader) -> None:
        self._cluster = cluster
        self._families: dict[ObjectReference, _Family] = {}
        self._family_of: dict[str, _Family] = {}  # by the uid of each object that was added
        self._running: dict[str, list[JsonMap]] = {}  # by the uid of an object that was asked about
        self._first_unready: dict[str, JsonMap] = {}  # the same

    def expect(self, asked: Iterable[JsonMap]) -> None:
        """Names the objects that will be asked about, before any is added, so that a few running pods are kept."""
        self._running = {obj["metadata"]["uid"]: [] for obj in asked}

    def add(self, obj: JsonMap, top: ObjectReference, owners: Sequence[str]) -> None:
        """Files an object under its topmost owner. One that describes no pods is passed over."""
        if not is_pod(obj) and not self._cluster.policy.workloads.find(group_of(obj), obj["kind"]):
            return
        family = self._families.setdefault(top, _Family())
        family.uses_gpus = family.uses_gpus or self._uses_gpus(obj)
        lineage = (obj["metadata"]["uid"], *owners)
        self._family_of[lineage[0]] = family
        if is_pod(obj) and (state := untroubled_state(obj, self._cluster.now)):
            is_overdue = state in (STARTING, NOT_READY) and any(overdue_containers(obj, self._cluster.now))
            family.pods.append(_Kept(name_of(obj), lineage, msgspec.json.encode(obj) if is_overdue else b"", state))
            if self._running and state != TERMINATING and dig(obj, ("status", "phase")) == "Running":
                self._keep_running(obj, lineage)
            asked = [uid for uid in lineage if uid in self._running and uid not in self._first_unready]
            if asked and state in (STARTING, NOT_READY) and self._uses_gpus(obj):
                self._first_unready |= dict.fromkeys(asked, obj)
            return
        kept = _Kept(name_of(obj), lineage, msgspec.json.encode(obj))
        (family.pods if is_pod(obj) else family.parts).append(kept)

    def __contains__(self, obj: JsonMap) -> bool:
        return obj["metadata"]["uid"] in self._family_of

    def of_gpu_workloads(self) -> Iterator[Case]:
        for top, family in sorted(self._families.items(), key=lambda each: (each[0].namespace, each[0].name)):
            if family.uses_gpus:
                yield self._case(top, family, None)

    def of_object(self, obj: JsonMap) -> Case | None:
        """The case of one object and what it owns, if that was added."""
        uid = obj["metadata"]["uid"]
        return self._case(reference_to(obj), self._family_of[uid], uid) if obj in self else None

    def _keep_running(self, pod: JsonMap, lineage: Sequence[str]) -> None:
        """Keeps the pod whole if there is room. One that uses GPUs takes the place of one that does not."""
        for kept in (self._running[uid] for uid in lineage if uid in self._running):
            if len(kept) < _MOST_RUNNING:
                kept.append(pod)
            elif (spare := next((each for each in kept if not self._uses_gpus(each)), None)) and self._uses_gpus(pod):
                kept[kept.index(spare)] = pod

    def _case(self, subject: ObjectReference, family: _Family, uid: str | None) -> Case:
        owners_first = sorted(family.parts, key=lambda each: len(each.lineage))
        parts = [(each, msgspec.json.decode(each.encoded)) for each in owners_first]
        pods = [each for each in family.pods if not uid or uid in each.lineage]
        return Case(
            self._cluster,
            subject,
            named=uid is not None,
            family=[obj for _, obj in parts],
            own_pods=frozenset(each.name for each in family.pods),
            parts=[obj for each, obj in parts if not uid or uid in each.lineage],
            pods=[msgspec.json.decode(each.encoded) for each in pods if not each.state],
            untroubled=Counter(each.state for each in pods if each.state),
            starting=[each.lineage[0] for each in pods if each.state == STARTING],
            terminating=[each.lineage[0] for each in pods if each.state == TERMINATING],
            overdue=[msgspec.json.decode(each.encoded) for each in pods if each.state and each.encoded],
            running=self._running.get(uid or "", []),
            first_unready=self._first_unready.get(uid or ""),
        )

    def _uses_gpus(self, obj: JsonMap) -> bool:
        """Whether it asks for a GPU. A misspelt name counts too, since its author meant to."""
        policy = self._cluster.policy
        claims = claims_in(self._cluster.facts, namespace_of(obj))
        return any(
            may_use_gpus(pod, claims, policy.families)
            or any(intended_name(name, policy.families) for _, name in pod.unknown_names)
            for pod in gpu_pods(obj, policy)
        )


def scheduling_key(spec: JsonMap, *, with_volumes: bool = True) -> bytes:
    """A key that is the same for pod specs which the scheduler treats alike."""
    containers = [*as_list(spec.get("initContainers")), *as_list(spec.get("containers"))]
    volumes = as_list(spec.get("volumes")) if with_volumes else []
    return msgspec.json.encode(
        [
            [spec.get(key) for key in _SCHEDULING_FIELDS],
            [[each.get(key) for key in ("resources", "ports", "restartPolicy")] for each in containers],
            [each for each in volumes if "persistentVolumeClaim" in each or "ephemeral" in each],
        ]
    )

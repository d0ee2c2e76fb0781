"""All that a rule may know besides its subject: the request, the policy and the cluster's facts."""

from collections.abc import Mapping, Sequence
from copy import copy
from datetime import date
from enum import Enum, auto
from typing import Any, Protocol, TypeVar, cast

from msgspec import Struct, field
from msgspec.structs import replace

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.catalogue.instance_types import InstanceTypes
from gpuwarden.catalogue.llms import Llms
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot, Facts
from gpuwarden.cluster.facts.table import (
    CLAIMS,
    CLAIMS_AND_GROUPS,
    CLUSTER_SERVING_RUNTIMES,
    NAMESPACES,
    NODES,
    SERVING_RUNTIMES,
)
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.documents.values import Shadowed
from gpuwarden.json_values import Json, JsonMap, as_map
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.objects import is_pod, namespace_of
from gpuwarden.kube.pod import Container
from gpuwarden.rules.registry import Rule, Setting
from gpuwarden.workload.claims import Claims, may_use_gpus
from gpuwarden.workload.container_gpus import ContainerGpus
from gpuwarden.workload.gpu_pod import GpuPod, Trait
from gpuwarden.workload.gpu_workload import GpuWorkload
from gpuwarden.workload.launch.commands import Script
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.launchers import ImageSpec, Launchers
from gpuwarden.workload.launch.miswritten import Miswritten
from gpuwarden.workload.launch.operators import runs_as_written
from gpuwarden.workload.launch.reading import Readings
from gpuwarden.workload.launch.serving_runtimes import KnownRuntimes

T = TypeVar("T")


class Phase(Enum):
    MUTATE = auto()  # fix, then check; `gpuwarden check` judges like this too
    VALIDATE = auto()  # a Pod can no longer be patched, so it is judged as it is
    REWRITE = auto()  # `gpuwarden fix`, which can change the file itself


class Origin(Enum):
    FILE = auto()
    PATCH_FILE = auto()  # it will be laid over another object, which may hold all that it lacks
    API = auto()  # the API server has decoded it, so a built-in kind has no unknown fields
    CONTROLLER = auto()  # as API, and a controller made it from an object that was judged already


_FROM_API = (Origin.API, Origin.CONTROLLER)


class Request(Struct, frozen=True):
    """The circumstances in which an object is judged."""

    namespace: str
    today: date
    phase: Phase = Phase.MUTATE
    origin: Origin = Origin.FILE
    old: JsonMap | None = None  # for an update, the object as it is stored
    namespace_labels: Mapping[str, str] | None = None  # used if the cluster snapshot lacks the namespace
    duplicate_keys: Sequence[Shadowed] = ()
    in_folder: bool = False  # its file was not asked for by name, so it may be a template that is rendered later
    json_bytes: int | None = None  # the length of the JSON that held it and `old`, if it came as JSON

    @property
    def is_patch(self) -> bool:
        return self.origin is Origin.PATCH_FILE

    @property
    def from_api(self) -> bool:
        return self.origin in _FROM_API


class _PolicyScope(Protocol):
    """What rules use of `policy.settings.Scope`, which lies above them."""

    @property
    def rules(self) -> Mapping[str, Setting]: ...

    def exempts(self, rule_id: str, pod: GpuPod, container: Container | None, request: Request) -> bool: ...


def namespace_labels_in(cluster: ClusterSnapshot, request: Request) -> Mapping[str, str] | None:
    """The labels of the request's namespace: the cluster's, or else those given with the request."""
    seen = cluster.of(NAMESPACES).get(request.namespace)
    return request.namespace_labels if seen is None else seen.labels


def claims_in(cluster: ClusterSnapshot, namespace: str) -> Claims:
    return {kind.kind: cluster.of(kind).in_namespace(namespace) for kind in CLAIMS_AND_GROUPS}


def runtimes_in(cluster: ClusterSnapshot, namespace: str) -> KnownRuntimes:
    own, of_cluster = cluster.of(SERVING_RUNTIMES).seen_from(namespace), cluster.of(CLUSTER_SERVING_RUNTIMES)
    if own.stale or own.overfull:  # one that we cannot see may hide the cluster's of its name
        return KnownRuntimes()
    return KnownRuntimes(own.in_namespace(namespace), of_cluster.in_namespace(), own.complete and of_cluster.complete)


class RuleContext(Struct):
    """The third argument of every check. It gives a rule only the facts that the rule declares in `reads`."""

    original: JsonMap  # the object before any fix but a team's defaults
    request: Request
    families: ResourceFamilies
    catalogue: Catalogue
    instance_types: InstanceTypes
    kinds: KnownKinds
    _scope: _PolicyScope
    _cluster: ClusterSnapshot
    _builder: AffinityBuilder
    _readings: Readings = field(default_factory=lambda: Readings(Launchers()))
    llms: Llms = field(default_factory=Llms)
    rule: Rule = field(default=cast(Rule, None))  # the engine sets it to each one that it runs
    variables: dict[str, Json] = field(default_factory=dict)  # what custom rules have worked out for the subject
    _supposed: Mapping[str, Setting] | None = None

    @property
    def namespace(self) -> str:
        return self.request.namespace

    @property
    def namespace_labels(self) -> Mapping[str, str] | None:
        """The namespace's labels, or None while they are not known."""
        self._require(NAMESPACES)
        return namespace_labels_in(self._cluster, self.request)

    @property
    def labels_awaited(self) -> tuple[str, ...]:
        """The keys of the labels that pods would get from their namespace, if only its labels were known."""
        setting = self.settings["set-defaults"]
        keys: tuple[str, ...] = setting.options.labels_from_namespace if setting.fixes else ()
        return keys if keys and self.namespace_labels is None else ()

    def facts(self, kind: FactKind[T]) -> Facts[T]:
        self._require(kind)
        facts = self._cluster.of(kind)
        return facts.seen_from(self.namespace) if kind.namespaced else facts

    def lacks(self, kind: FactKind[Any], name: str) -> bool:
        """Whether the cluster, or the namespace for a namespaced kind, is known to have no object of this name."""
        self._require(kind)
        return self._cluster.lacks(kind, name, self.namespace)

    @property
    def is_namespace_certain(self) -> bool:
        """Whether the object's namespace is known. A file that names none, and was given none, may go to any."""
        return self.namespace != "default" or self.request.from_api or bool(namespace_of(self.original))

    @property
    def claims(self) -> Claims:
        self._require(CLAIMS[0])
        return claims_in(self._cluster, self.namespace)

    @property
    def inventory(self) -> Inventory:
        self._require(NODES)
        return self._builder.inventory

    @property
    def builder(self) -> AffinityBuilder:
        self._require(NODES)
        return self._builder

    @property
    def settings(self) -> Mapping[str, Setting]:
        return self._supposed or self._scope.rules

    @property
    def setting(self) -> Setting:
        """The running rule's own setting."""
        return self.settings[self.rule.id]

    def supposing(self, options: Any) -> "RuleContext":
        """A context in which the running rule has these options."""
        other = copy(self)
        other._supposed = {**self.settings, self.rule.id: replace(self.setting, options=options)}
        return other

    @property
    def readings(self) -> Readings:
        return self._readings

    @property
    def launchers(self) -> Launchers:
        return self._readings.launchers

    def alone(self, pod: GpuPod) -> GpuWorkload:
        """The pod's workload, as if it had no other pod set."""
        return GpuWorkload(pod.object, [pod], self.kinds, self.families, self.claims)

    def uses_gpus(self, pod: GpuPod) -> bool:
        return Trait.GPU in pod.traits or may_use_gpus(pod, self.claims, self.families)

    def gpus_in(self, pod: GpuPod) -> ContainerGpus:
        """The count of each container's GPUs, those by a known claim included."""
        return ContainerGpus(pod, self.claims if Trait.CLAIMS in pod.traits else {}, self.families)

    def launches(self, container: Container) -> Sequence[Launch]:
        """The known servers and launchers that the container runs."""
        return self._readings.of(container).launches

    def commands(self, container: Container) -> Script:
        """All that the container runs. Unlike `launches`, this reads the whole script of any container."""
        return self._readings.of(container).script

    def slips(self, pod: GpuPod, container: Container) -> Sequence[Miswritten]:
        """The ways in which the container's arguments do not reach its launchers as they were meant to."""
        items_are_arguments = runs_as_written(pod, container, is_patch=self.request.is_patch)
        return self._readings.of(container).slips(items_are_arguments=items_are_arguments)

    def image_facts(self, container: Container) -> ImageSpec | None:
        """What the policy says of the container's image."""
        return self.launchers.facts_of(container.image) if self.launchers.images else None

    def skips_scheduler(self, pod: GpuPod) -> bool:
        """Whether the author chose the pod's node. In a Pod's update or dump, `nodeName` may be the scheduler's."""
        is_dump = not self.request.from_api and "phase" in as_map(pod.object.get("status"))
        stored = (self.request.old is not None or is_dump) and is_pod(pod.object)
        return bool(pod.spec.get("nodeName")) and not stored

    def is_exempt(self, pod: GpuPod, container: Container | None) -> bool:
        return self._scope.exempts(self.rule.id, pod, container, self.request)

    def in_force(self, rule_id: str, pod: GpuPod) -> Setting | None:
        """Another rule's setting, unless it is off or the pod is exempt from it."""
        setting = self.settings[rule_id]
        return None if setting.mode == "off" or self._scope.exempts(rule_id, pod, None, self.request) else setting

    def _require(self, kind: FactKind[Any]) -> None:
        # Facts are loaded for the rules that declare them. Without this, a verdict could hang on another rule.
        if kind not in self.rule.reads:
            raise LookupError(f"{self.rule.id} reads {kind.plural}, and must say so in `reads`")

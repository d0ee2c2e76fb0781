"""A read-only view of a pod, wherever it sits and however malformed it is."""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.container import APP as APP
from gpuwarden.kube.container import EPHEMERAL as EPHEMERAL
from gpuwarden.kube.container import INIT as INIT
from gpuwarden.kube.container import SIDECAR as SIDECAR
from gpuwarden.kube.container import Container as Container
from gpuwarden.kube.default_labels import source_of_labels
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.inheritance import NO_INHERITANCE, inheritance_of, inherited_from, may_inherit
from gpuwarden.kube.kinds import ON_THE_POD, Aspect
from gpuwarden.kube.locations import POD_SPECS, WHOLE_POD_SPECS, PodLocation
from gpuwarden.kube.objects import is_daemon_set, known_names, owners_of
from gpuwarden.kube.path_patterns import expand
from gpuwarden.kube.pod_containers import listed_containers, lone_container, spec_in, with_gpu_counts
from gpuwarden.kube.priority import PRIORITY_FIELDS
from gpuwarden.kube.quantity import Amount
from gpuwarden.kube.schedulers import QUEUE_LABEL, scheduler_of
from gpuwarden.kube.selectors import NodeSelectorTerm, from_labels, from_node_term, label_text
from gpuwarden.lazy import lazy

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
REQUIRED_AFFINITY = ("affinity", "nodeAffinity", _REQUIRED)
REQUIRED_POD_AFFINITY = ("affinity", "podAffinity", _REQUIRED)
REQUIRED_ANTI_AFFINITY = ("affinity", "podAntiAffinity", _REQUIRED)
_NOTHING: JsonMap = {}
_SCHEDULING_FIELDS = (("affinity",), ("nodeSelector",), ("tolerations",), ("runtimeClassName",))
# Nothing that a Pod works out when it is made depends on these.
_FOLLOWED_FIELDS = {*_SCHEDULING_FIELDS, ("activeDeadlineSeconds",), *((each,) for each in PRIORITY_FIELDS)}


class Pod:
    """A Pod, a pod template, or any other place in an object that says what a pod asks for."""

    def __init__(self, obj: JsonMap, location: PodLocation) -> None:
        self.object = obj
        self.location = location
        self.shape = shape = location.shape
        self.path = location.path
        self.kind = location.kind  # the row of the object that makes the pod
        self.row = location.wrapper or location.kind  # the row of the outermost object, such as an AppWrapper
        self.has_spec = shape in POD_SPECS
        # Whether a controller may still add to what is written here.
        self.partial = shape not in WHOLE_POD_SPECS
        self.spec, metadata, self.containers = self._read()
        if self.kind.sets_variables:
            for container in self.containers:
                container.set_by_operator = self.kind.sets_variables
        self.labels = as_map(metadata.get("labels"))
        self.annotations = as_map(metadata.get("annotations"))
        self.inherited = NO_INHERITANCE
        if (self.kind.inherits or self.kind.inherits_metadata) and self.has_spec and self.containers:
            self.inherited = inherited = inheritance_of(obj, location)
            self.spec = inherited.added_to(self.spec, obj)
            self.labels = inherited.entries(obj, "labels") | self.labels
            self.annotations = inherited.entries(obj, "annotations") | self.annotations
        self._selector: NodeSelectorTerm | None = None
        self._placements: list[NodeSelectorTerm] | None = None
        self._host_paths: dict[str, tuple[int, str]] = {}
        for at, volume in enumerate(as_list(self.spec.get("volumes"))):
            if type(volume) is dict and "hostPath" in volume:
                self._host_paths[as_text(volume.get("name"))] = at, normal_path(as_map(volume["hostPath"]).get("path"))

    def _read(self) -> tuple[JsonMap, JsonMap, list[Container]]:
        """Its spec, its metadata and its containers."""
        obj, location = self.object, self.location
        body = as_map(dig(obj, location.path))
        spec = spec_in(body, location) if self.has_spec else _NOTHING
        metadata = _NOTHING if location.metadata_path is None else as_map(dig(obj, location.metadata_path))
        containers = listed_containers(obj, location, spec) if self.has_spec else lone_container(body, location)
        return spec, metadata, with_gpu_counts(containers, obj, location) if location.gpu_count_paths else containers

    def follow(self, edited: JsonMap, edits: Iterable[Edit]) -> bool:
        """Switch to the edited object, if only placement, priority or deadline changed. On False, build a new Pod."""
        if not self.has_spec:
            return False
        depth = len(self.path)
        for edit in edits:
            if edit.path[depth : depth + 1] not in _FOLLOWED_FIELDS or edit.path[:depth] != self.path:
                return False
        own = spec_in(as_map(dig(edited, self.path)), self.location)
        self.object, self.spec = edited, self.inherited.added_to(own, edited)
        self._selector = self._placements = None
        return True

    def is_as_written(self, aspect: Aspect) -> bool:
        """Whether its controller is known to add no resources, or no mounts, to what is written here."""
        row = self.kind
        if aspect not in row.as_written:
            return False
        if aspect == "resources":
            return self.has_spec
        if row.over_runtime:
            return not self.location.is_over_runtime
        above = as_map(dig(self.object, self.path[:-2])) if row.patch_keys else _NOTHING
        return not any(key in self.spec or key in above for key in row.patch_keys)

    def may_inherit(self, field: str) -> bool:
        """Whether the real pod may get this field of its spec from a place that we cannot read."""
        return may_inherit(self.object, self.location, self.spec, field)

    @lazy
    def known_names(self) -> set[str]:
        """The names of its object and of that object's owners."""
        return known_names(self.object)

    def annotation_path(self, key: str) -> KeyPath:
        return self._metadata_path("annotations", key)

    def label_path(self, key: str) -> KeyPath:
        return self._metadata_path("labels", key)

    def _metadata_path(self, section: str, key: str) -> KeyPath:
        """Where the label or annotation is written, or else where the pod's own would be."""
        paths = [(*each, section, key) for each in (self.location.metadata_path or (), *self.inherited.metadata)]
        return next((path for path in paths if dig(self.object, path) is not None), paths[0])

    def path_to(self, pattern: str | None) -> KeyPath | None:
        """A dotted path of the kind's row, for this pod. In a list that holds no pods, the last value wins."""
        path = self.location.path_to(pattern)
        if path is None and pattern and self.location.pattern and self.kind.applies_to_every_pod(pattern):
            return [None, *expand(self.object, [pattern], self.location.root, of_type=None)][-1]
        return path

    @property
    def is_daemon(self) -> bool:
        """Whether its kind, or its owner's, runs one such pod on each node."""
        kinds = (each.get("kind") for each in (self.object, *owners_of(self.object)))
        return bool(self.kind.per_node) or any(map(is_daemon_set, kinds))

    @property
    def scheduler(self) -> str:
        """The scheduler that its spec, its workload or its kind names; "" if none does."""
        field, own = (
            self.path_to(self.kind.scheduler_field),
            "" if self.kind.overwrites_scheduler else scheduler_of(self.spec),
        )
        return own or as_text(field and dig(self.object, field)) or self.kind.scheduler

    def may_write(self, path: KeyPath) -> bool:
        """Whether `fix` may change this place: the operator takes it, and the pod loses nothing by it."""
        if not self.partial:
            return True
        if "env" in path[-2:]:  # it could hide the GPUs that the operator gives the container
            return self.is_as_written("resources")
        field = path[len(self.path) : len(self.path) + 1]
        if self._is_class_or_new_metadata(path):
            return self._is_whole_template and not inherited_from(self.object, self.location, str(path[-1]))
        if path[: len(self.path)] != self.path or field not in (*_SCHEDULING_FIELDS, ("activeDeadlineSeconds",)):
            return field != ("schedulerName",)  # an operator that runs gangs names its scheduler where none is named
        if field in _SCHEDULING_FIELDS and self.kind.scheduling_writable is False:
            return False
        name = str(field[0])
        if inherited_from(self.object, self.location, name):
            return False
        # A map that only looks like a pod spec, and is no template's, may have no such field.
        return bool(self.location.pattern or self.location.metadata_path) or name in self.spec

    def _is_class_or_new_metadata(self, path: KeyPath) -> bool:
        """Whether it is the pod's class, or a label or annotation that the pod does not have yet."""
        is_new_entry = path[:-2] == self.location.metadata_path and dig(self.object, path) is None
        return is_new_entry or path == (*self.path, "priorityClassName")

    @property
    def _is_whole_template(self) -> bool:
        """Whether it is known to take every field of a pod: its kind is Kubernetes' own, or one that Kueue manages."""
        kind = self.kind
        return kind.built_in or (self.location.pattern in kind.templates and kind.queue_reads is not None)

    @lazy
    def queue_label_maps(self) -> list[KeyPath]:
        """The label maps in which Kueue's label queues this pod. The first is where it belongs."""
        location = replace(self.location, root=())  # a wrapper's label holds for all that it wraps
        own = None if location.metadata_path is None else (*location.metadata_path, "labels")
        maps = (own if each == ON_THE_POD else location.path_to(each) for each in self.row.queue_label_patterns)
        return list(filter(None, maps)) or [own or ("metadata", "labels")]

    @lazy
    def queue_label(self) -> tuple[KeyPath, str] | None:
        """The first of those maps that names a queue, and that name."""
        for labels in self.queue_label_maps:
            if name := label_text(dig(self.object, (*source_of_labels(self.object, labels), QUEUE_LABEL))):
                return labels, name
        return None

    def running(self) -> list[Container]:
        """The containers that run at once when the pod is up."""
        return [container for container in self.containers if container.role in (APP, SIDECAR)]

    def effective(self, amounts_of: Callable[[Container], Mapping[str, Amount]]) -> dict[str, Amount]:
        """What the scheduler reserves of each resource: the larger of the running pod and any init step."""
        running: dict[str, Amount] = {}
        peaks: dict[str, Amount] = {}
        for container in self.containers:  # init containers come first, in their order
            for name, amount in amounts_of(container).items() if container.role is not EPHEMERAL else ():
                total = running.get(name, 0) + amount
                peaks[name] = max(peaks.get(name, 0), total)
                if container.role is not INIT:
                    running[name] = total
        return peaks

    @lazy
    def requested(self) -> Mapping[str, Amount]:
        """What the scheduler reserves for its containers as they are written."""
        return self.effective(lambda container: container.requested)

    def node_selector(self) -> NodeSelectorTerm:
        """Its nodeSelector, and whatever every term of an inherited affinity requires."""
        if self._selector is None:
            self._selector = from_labels(self.spec["nodeSelector"]) if "nodeSelector" in self.spec else ()
            if terms := self._inherited_terms():
                common = set(terms[0]).intersection(*terms[1:])
                self._selector += tuple(need for need in terms[0] if need in common)
        return self._selector

    def node_terms(self) -> list[NodeSelectorTerm] | None:
        """Its own required node affinity: any one term must hold. None when the pod has none."""
        return _node_terms_in(self.spec)

    def placements(self) -> list[NodeSelectorTerm]:
        """The nodeSelector joined to each affinity term, of which a node must meet one. Empty terms are left out."""
        if self._placements is None:
            selector, terms = self.node_selector(), self.node_terms()
            self._placements = [selector] if terms is None else [selector + term for term in terms if term]
            if len(inherited := self._inherited_terms()) > 1:  # a single one is all in the selector
                joined = (own + term for own in self._placements for term in inherited if term)
                self._placements = [tuple(dict.fromkeys(term)) for term in joined]
        return self._placements.copy()

    def _inherited_terms(self) -> list[NodeSelectorTerm]:
        path = self.inherited.fields.get("affinity")
        return (_node_terms_in(dig(self.object, path[:-1])) or []) if path else []

    def host_paths(self) -> Mapping[str, tuple[int, str]]:
        """The position and the normalised path of each hostPath volume, by its name."""
        return self._host_paths


def unbound(pod: JsonMap) -> JsonMap:
    """A Pod as it was before the scheduler wrote a node's name into it."""
    return {**pod, "spec": {key: value for key, value in as_map(pod.get("spec")).items() if key != "nodeName"}}


def has_ended(pod: JsonMap) -> bool:
    """Whether a Pod has succeeded or failed, and so holds nothing on its node or in a quota."""
    return dig(pod, ("status", "phase")) in ("Succeeded", "Failed")


def mounts(container: Container) -> Iterable[tuple[int, JsonMap]]:
    return enumerate(map(as_map, as_list(container.raw.get("volumeMounts"))))


def shared_memory_mount(container: Container) -> JsonMap | None:
    """The mount that replaces the runtime's small /dev/shm, if there is one."""
    by_path = {
        normal_path(mount["mountPath"]): mount for _, mount in mounts(container) if "dev" in str(mount.get("mountPath"))
    }
    return by_path.get("/dev/shm") or by_path.get("/dev")


def normal_path(path: Json) -> str:
    """An absolute path without ".", ".." or doubled slashes; "" for no path."""
    if not path or type(path) is not str:
        return ""
    parts: list[str] = []
    for part in path.split("/"):
        if part == "..":
            del parts[-1:]
        elif part and part != ".":
            parts.append(part)
    return "/" + "/".join(parts)


def _node_terms_in(spec: JsonMap) -> list[NodeSelectorTerm] | None:
    required = dig(spec, REQUIRED_AFFINITY) if "affinity" in spec else None
    if required is None:
        return None
    return [from_node_term(term) for term in as_list(as_map(required).get("nodeSelectorTerms"))]

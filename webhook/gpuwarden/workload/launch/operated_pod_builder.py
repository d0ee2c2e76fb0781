"""Builds a custom resource's pods as its operator will: from layers of templates, or around a server."""

from collections.abc import Callable, Iterable, Sequence

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, dig
from gpuwarden.kube.container import Container
from gpuwarden.kube.merging import merged
from gpuwarden.kube.pod_containers import CONTAINER_LISTS
from gpuwarden.lazy import lazy
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.operated_pods import OperatedPod
from gpuwarden.workload.launch.operated_server import OperatedServer
from gpuwarden.workload.launch.role_templates import RoleTemplates
from gpuwarden.workload.launch.serving_runtimes import KnownRuntimes
from gpuwarden.workload.launch.shell import Budget

# Characters that one review may merge. Many pods can share one large template, and each would be read in full.
_MOST_MERGED = 1 << 20
_CHARACTERS_IN_A_CONTAINER = 256  # what it costs to merge and judge even an empty one


class OperatedPodBuilder:
    """Builds the pods of one object as its operator will."""

    def __init__(
        self, obj: JsonMap, families: ResourceFamilies, runtimes: Callable[[], KnownRuntimes], budget: Budget
    ) -> None:
        self._budget = budget
        self._object = obj
        self._families = families
        self._runtimes = runtimes
        self._room = _MOST_MERGED

    def as_run(self, pod: GpuPod) -> GpuPod | None:
        """The pod as it will run; itself if no more is known, and None for a template that is always patched."""
        template, is_layered = pod.path[:-1], pod.kind.over_templates and not pod.location.root
        if is_layered and template in self._roles.always_patched:
            return None
        layers = self._roles.layers.get(template) if is_layered else None
        made = self._from_layers(pod, layers) if layers else self._with_server(pod)
        # What an operator does for a pod with no GPU, such as choosing another image, is not known.
        return made if made and made.has_gpus_or_claims else pod

    def _take_room(self, sources: Iterable[Json]) -> bool:
        for source in sources:
            if self._room < 0:
                break
            self._room -= len(str(source))
        return self._room >= 0

    def _with_server(self, pod: GpuPod) -> OperatedPod | None:
        server = OperatedServer.of(pod, self._budget)
        if server is None or not self._take_room(server.sources()):
            return None
        written, spec, sidecars, chosen = server.written, pod.spec, [], None
        runtimes = self._runtimes() if server.is_over_runtime and not server.may_differ else KnownRuntimes()
        name = runtimes.name_for(written.raw)
        if runtime := runtimes.get(name):
            path = (*written.path, "runtime" if written.raw.get("runtime") else "modelFormat")
            container, chosen = server.over_runtime(runtime, name, path), (name, path)
            spec = merged(runtime.spec, {key: value for key, value in spec.items() if value is not None})
            sidecars = [Container(raw, (*path, at)) for at, raw in enumerate(runtime.sidecars)]
        else:
            container = server.without_runtime()
        containers = [container if each is written else each for each in pod.containers]
        if written not in pod.containers:
            containers.append(container)
        template = {"spec": spec, "metadata": {"labels": pod.labels, "annotations": pod.annotations}}
        return OperatedPod(pod, self._families, template, [*containers, *sidecars], chosen)

    def _from_layers(self, pod: GpuPod, paths: Sequence[KeyPath]) -> OperatedPod | None:
        templates = [dig(self._object, path) for path in paths]
        if not self._take_room(templates):
            return None
        containers = sum(len(as_list(dig(each, ("spec", key)))) for each in templates for key, _ in CONTAINER_LISTS)
        self._room -= containers * _CHARACTERS_IN_A_CONTAINER
        made = self._roles.merge(paths) if self._room >= 0 else None
        return OperatedPod(pod, self._families, *made) if made else None

    @lazy
    def _roles(self) -> RoleTemplates:
        return RoleTemplates(self._object)

"""The pods of a custom resource as its operator will make them. The rules about run time judge these."""

from collections.abc import Iterable

from gpuwarden.catalogue.families import ResourceFamilies
from gpuwarden.json_values import JsonMap, KeyPath, as_map
from gpuwarden.kube.container import PROBE_FIELDS, Container
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.kinds import Aspect
from gpuwarden.kube.merging import merged
from gpuwarden.kube.pod import Pod
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.operated_launch import OperatedContainer

_WHOLE_FIELDS = ("image", *PROBE_FIELDS, "ports", "volumeMounts")


class OperatedPod(GpuPod):
    """A pod at the place where it is written, with the spec and the containers that its operator will give it."""

    def __init__(
        self,
        written: Pod,
        families: ResourceFamilies,
        template: JsonMap,
        containers: list[Container],
        runtime: tuple[str, KeyPath] | None = None,
    ) -> None:
        self._parts = as_map(template.get("spec")), as_map(template.get("metadata")), containers
        self.runtime = runtime  # the name of its ServingRuntime, and the field that chose it
        super().__init__(written.object, written.location, families)

    def _read(self) -> tuple[JsonMap, JsonMap, list[Container]]:
        return self._parts

    def follow(self, edited: JsonMap, edits: Iterable[Edit]) -> bool:
        """As `Pod.follow`, but only the edited fields are read again, so that what the operator adds is kept."""
        spec, edits = self.spec, list(edits)
        if not super().follow(edited, edits):
            return False
        fields = {str(edit.path[len(self.path)]) for edit in edits}
        self.spec = merged(spec, {field: self.spec.get(field) for field in fields})
        return True

    def is_as_written(self, aspect: Aspect) -> bool:
        """As `Pod.is_as_written`. Its resources are all in sight if its containers are whole and it gets no proxy."""
        made = [each.additions for each in self.containers if isinstance(each, OperatedContainer)]
        if aspect == "resources":
            return all(each.is_whole and not each.may_have_proxy for each in made)
        return super().is_as_written(aspect)

    def written_at(self, path: KeyPath, container: Container | None) -> KeyPath:
        """Where the author wrote what a path into one of its containers leads to."""
        depth = len(container.path) if container else 0
        if container and path[:depth] == container.path and len(path) > depth and path[depth] in _WHOLE_FIELDS:
            return container.path_of(*path[depth:])
        return path

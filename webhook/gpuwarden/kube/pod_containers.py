"""A pod's containers, in each of the forms in which operators have them written."""

from gpuwarden.json_values import JsonMap, KeyPath, as_text, dig
from gpuwarden.kube.container import APP, EPHEMERAL, INIT, Container
from gpuwarden.kube.locations import PodLocation, PodShape
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.selectors import label_text

CONTAINER_LISTS = (("initContainers", INIT), ("containers", APP), ("ephemeralContainers", EPHEMERAL))
_USUAL_GPU = "nvidia.com/gpu"  # what a plain number of GPUs counts, unless the row or the object says otherwise
# Where one map is both a pod spec and its container, as a NIMService's spec is, these keys are the container's.
_CONTAINER_KEYS_OF_A_SPEC = ("image", "command", "args", "env", "resources")


class _GpuField(Container):
    """A container whose one limit is written as a resource's name and a quantity, as Spark does."""

    def resource_path(self, section: str, name: str) -> KeyPath:
        return (*self.path, "quantity")


class _CountedContainer(Container):
    """A container to which its operator gives the GPUs that plain numbers elsewhere in the object ask for."""

    def __init__(self, written: Container, obj: JsonMap, location: PodLocation) -> None:
        super().__init__(written.raw, written.path)
        self._numbers: dict[str, KeyPath] = {}
        row, self.limits, self.requests = location.kind, dict(self.limits), dict(self.requests)
        for path in location.gpu_count_paths:
            named = path[-1] if "/" in str(path[-1]) else dig(obj, (*path[:-1], row.gpu_resource_key))
            name = as_text(named) or row.gpu_resource or _USUAL_GPU
            number, stated = dig(obj, path), self.limits.get(name, self.requests.get(name))
            # Which of two numbers wins depends on the operator's version, so the larger counts.
            if stated is None or (quantity_or_none(number) or 0) > (quantity_or_none(stated) or 0):
                self._numbers[name], self.limits[name] = path, number
                self.requests.pop(name, None)

    def resource_path(self, section: str, name: str) -> KeyPath:
        return self._numbers.get(name) or super().resource_path(section, name)


class _PartContainer(Container):
    """A `resources` block of a part. Each request counts as a limit too, since another part may hold that."""

    def __init__(self, raw: JsonMap, path: KeyPath) -> None:
        super().__init__(raw, path)
        self.resources_path = path
        self.limits = self.requests | self.limits

    def resource_path(self, section: str, name: str) -> KeyPath:
        return super().resource_path(section if name in self.resources[section] else "requests", name)


def listed_containers(obj: JsonMap, location: PodLocation, spec: JsonMap) -> list[Container]:
    """The containers in a pod spec's lists, and then those that the kind's row has elsewhere."""
    found = []
    for key, role in CONTAINER_LISTS:
        items = spec.get(key)
        if type(items) is list:
            for at, raw in enumerate(items):
                if type(raw) is dict:
                    found.append(Container(raw, (*location.path, key, at), role))
    for path in location.container_paths:
        raw = dig(obj, path)
        found.append(Container(_container_in(raw) if path == location.path else raw, path))
    return found


def with_gpu_counts(containers: list[Container], obj: JsonMap, location: PodLocation) -> list[Container]:
    """Gives the row's plain numbers of GPUs to the main container: one written inline, or else the first."""
    apps = [each for each in containers if each.role is APP]
    inline = [each for each in apps if each.path in location.container_paths]
    if main := next(iter(inline or apps), None):
        return [_CountedContainer(each, obj, location) if each is main else each for each in containers]
    return [*containers, _CountedContainer(Container({}, location.path), obj, location)]


def _container_in(spec: JsonMap) -> JsonMap:
    """The container's part of a map that is also the pod spec. An image in two fields becomes one name."""
    container = {key: spec[key] for key in _CONTAINER_KEYS_OF_A_SPEC if key in spec}
    if type(image := container.get("image")) is dict:
        container["image"] = ":".join(filter(None, (label_text(image.get(key)) for key in ("repository", "tag"))))
    return container


def spec_in(body: JsonMap, location: PodLocation) -> JsonMap:
    """The pod's part of a map that may also be its container."""
    if location.path not in location.container_paths:
        return body
    return {key: value for key, value in body.items() if key not in _CONTAINER_KEYS_OF_A_SPEC}


def lone_container(body: JsonMap, location: PodLocation) -> list[Container]:
    """The container, if any, at a place that has no pod spec."""
    if location.shape in (PodShape.NOTHING, PodShape.GPU_COUNT):
        return []
    if location.container is not None:
        return [_PartContainer(location.container, location.path)]
    if location.shape is PodShape.GPU_FIELD:
        return [_GpuField({"resources": {"limits": {as_text(body.get("name")): body.get("quantity")}}}, location.path)]
    if location.shape is PodShape.RESOURCES:
        container = Container({"resources": body}, location.path)
        container.resources_path = location.path
        return [container]
    return [
        Container(body if location.shape is PodShape.CONTAINER else {"resources": body["resources"]}, location.path)
    ]

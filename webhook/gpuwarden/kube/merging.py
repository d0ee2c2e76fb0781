"""Lays containers and pod specs over each other as a strategic merge patch does, and remembers who wrote what."""

from collections.abc import Iterable, Mapping, Sequence

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map
from gpuwarden.kube.container import APP, Container
from gpuwarden.kube.selectors import label_text

# The lists whose items merge, each with the key that identifies an item. Any other list is replaced whole.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "env": "name",
    "ports": "containerPort",
    "volumeMounts": "mountPath",
    "volumes": "name",
    "resourceClaims": "name",
}
_ITEMISED = ("command", "args")


class MergedContainer(Container):
    """A container whose parts are written in several places of its object."""

    def __init__(self, raw: JsonMap, path: KeyPath, origins: Mapping[KeyPath, KeyPath], role: str = APP) -> None:
        super().__init__(raw, path, role)
        self.origins = origins

    def resource_path(self, section: str, name: str) -> KeyPath:
        return self.path_of("resources", section, name)


def merged_container(layers: Sequence[Container], own: Container, *, appends_args: bool = False) -> MergedContainer:
    """The layers as one container, lowest first. It has the path and the role of `own`, which is one of them."""
    raw: JsonMap = {}
    origins: dict[KeyPath, KeyPath] = {}
    entries: dict[str, tuple[Json, KeyPath]] = {}
    for layer in layers:
        fields = layer.raw
        if layer.limits or layer.requests:  # its operator may take these from beside the container
            fields = fields | {"resources": layer.resources | {"limits": layer.limits, "requests": layer.requests}}
        for section, amounts in (("limits", layer.limits), ("requests", layer.requests)):
            origins |= {("resources", section, name): layer.resource_path(section, name) for name in amounts}
        earlier = as_list(raw.get("args")) if appends_args else []
        raw = merged(raw, {key: value for key, value in fields.items() if key != "env"})
        origins |= {(key,): layer.path_of(key) for key in fields}
        if earlier:
            raw["args"] = [*earlier, *as_list(fields.get("args"))]
        for key in _ITEMISED:
            start = len(earlier) if key == "args" else 0
            origins |= {(key, start + at): layer.path_of(key, at) for at in range(len(as_list(fields.get(key))))}
        for at, entry in enumerate(as_list(fields.get("env"))):
            entries[label_text(as_map(entry).get("name"))] = entry, layer.path_of("env", at)
    if entries:
        raw["env"] = [entry for entry, _ in entries.values()]
        origins |= {("env", at): path for at, (_, path) in enumerate(entries.values())}
    return MergedContainer(raw, own.path, origins, own.role)


def merged(base: JsonMap, patch: JsonMap) -> JsonMap:
    """A map with a patch laid over it. In a list that merges, the patch's items come first and so keep their places."""
    result = dict(base)
    for key, value in patch.items():
        below = result.get(key)
        if value is None:
            result.pop(key, None)
        elif type(value) is dict and type(below) is dict:
            result[key] = merged(below, value)
        elif type(value) is list and type(below) is list and key in _MERGE_KEYS:
            result[key] = _merged_items(below, value, _MERGE_KEYS[key])
        else:
            result[key] = value
    return result


def _merged_items(base: list[Json], patch: list[Json], key: str) -> list[Json]:
    below = {label_text(item.get(key)): item for item in base if type(item) is dict}
    above = [merged(below.pop(label_text(item.get(key)), {}), item) for item in map(as_map, patch)]
    return [*above, *below.values()]


def with_directives_applied(layers: Iterable[JsonMap]) -> list[JsonMap]:
    """Pod templates, lowest first, without their directives such as `$patch`, and without what those remove.

    A list's item that is removed becomes None, so that the others keep their places.
    """
    applied: list[JsonMap] = []
    for layer in layers:
        if _has_directives([layer]):
            applied = [*(_spared_by(layer, below) for below in applied), _without_directives(layer)]
        else:
            applied.append(layer)
    return applied


def _has_directives(values: Iterable[Json]) -> bool:
    return any(
        (type(value) is list and _has_directives(value))
        or (type(value) is dict and (any(map(_is_directive, value)) or _has_directives(value.values())))
        for value in values
    )


def _is_directive(key: str) -> bool:
    return key.startswith("$")


def _spared_by(patch: Json, below: Json, field: str = "") -> Json:
    """What the directives in a patch leave of the value below it."""
    if type(patch) is dict and type(below) is dict:
        if "$patch" in patch:
            return {}
        kept = set(map(label_text, as_list(patch["$retainKeys"]))) if "$retainKeys" in patch else below.keys()
        return {key: _spared_by(patch.get(key), value, key) for key, value in below.items() if key in kept}
    if type(patch) is list and type(below) is list and (merge_key := _MERGE_KEYS.get(field)):
        items = list(map(as_map, patch))
        if any(item.get("$patch") == "replace" for item in items):
            return []
        by_key = {label_text(item.get(merge_key)): item for item in items}
        # Each is used once, so that many items of one name cannot make this quadratic.
        pairs = ((by_key.pop(label_text(as_map(item).get(merge_key)), {}), item) for item in below)
        return [None if "$patch" in above else _spared_by(above, item) for above, item in pairs]
    return below


def _without_directives(patch: Json) -> Json:
    if type(patch) is list:
        return [None if "$patch" in as_map(item) else _without_directives(item) for item in patch]
    if type(patch) is not dict:
        return patch
    if patch.get("$patch") == "delete":
        return {}
    return {key: _without_directives(value) for key, value in patch.items() if not _is_directive(key)}

"""What the kustomizations among the inputs do to the files that they include, told without rendering them."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from gpuwarden.engine import Finding
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text
from gpuwarden.kube.objects import name_of
from gpuwarden.lazy import lazy
from gpuwarden.offline.kustomize import Contents, kustomization_fields, own_patches, top_overlays
from gpuwarden.offline.paths import real
from gpuwarden.rules.registry import DEVICES, REGISTRY

_PATTERN_MARKS = frozenset("*+?|[(^$\\")


class Written(Struct, frozen=True):
    """A field that a patch writes."""

    field: str
    container: str | None  # the name or the index of the one that holds it, if any does


class Kustomization:
    """One folder's kustomization."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        fields = kustomization_fields(folder)
        self.namespace = as_text(fields.get("namespace"))
        self.renames = bool(fields.get("nameprefix") or fields.get("namesuffix"))
        uses = [use for use in Contents(folder).uses if not use.is_remote]
        self.parts = [use.folder for use in uses if use.role == "kustomization"]  # its own folder too
        self.included = {use.path for use in uses}

    def fields_patched_in(self, obj: JsonMap) -> Iterator[Written]:
        """The fields that its own patches write in this object."""
        for target, fields in self._patches:
            if target.get("kind") in (None, obj.get("kind")) and _may_name(as_text(target.get("name")), name_of(obj)):
                yield from fields

    @lazy
    def _patches(self) -> list[tuple[JsonMap, set[Written]]]:
        """Each patch's target, and the fields that it writes."""
        found = []
        for patch in own_patches(self._folder):
            for document in patch.documents():
                named = {"kind": as_map(document).get("kind", ""), "name": name_of(as_map(document))}
                found.append((patch.target or named, _fields_written(document)))
        return found


class UnrenderedOverlay:
    """A kustomization that no other includes, with those that it does include."""

    def __init__(self, parts: list[Kustomization]) -> None:
        self._parts = parts

    def renames(self, file: Path) -> bool:
        return any(each.renames and file in each.included for each in self._parts)

    def moves(self, file: Path, namespace: str) -> bool:
        """Whether it may put the file's objects in another namespace than this."""
        return any(each.namespace not in ("", namespace) and file in each.included for each in self._parts)

    def may_mend(self, finding: Finding, obj: JsonMap) -> bool:
        """Whether a patch writes a field of the rule's `mended_by`. One in another container does not count."""
        rule = REGISTRY.get(finding.rule)
        if rule is None or not rule.mended_by:
            return False
        container = _container_at(obj, finding.location)
        return any(
            each.field in rule.mended_by and (not container or each.container in (None, *container))
            for part in self._parts
            for each in part.fields_patched_in(obj)
        )


def overlays_by_file(kustomization_files: Iterable[str]) -> dict[Path, list[UnrenderedOverlay]]:
    """For the resolved path of each file that these kustomizations use, the overlays that apply it."""
    folders = dict.fromkeys(real(Path(each).parent) for each in kustomization_files)
    known = {folder: Kustomization(folder) for folder in folders}
    found: dict[Path, list[UnrenderedOverlay]] = {}
    for folder in top_overlays({folder: each.included for folder, each in known.items()}):
        top = known[folder]
        overlay = UnrenderedOverlay([known.get(part) or Kustomization(part) for part in top.parts])
        for path in top.included:
            found.setdefault(path, []).append(overlay)
    return found


def _may_name(target: str, name: str) -> bool:
    """Whether a patch's target may be the object of this name. It can be a pattern, or have an overlay's prefix."""
    if not target or not _PATTERN_MARKS.isdisjoint(target):
        return True
    return f"-{name}-" in f"-{target}-"


def _container_at(obj: Json, location: KeyPath) -> tuple[str, ...]:
    """The name and the index of the container in which a location lies. Empty if it lies in none."""
    for key, index in pairwise(location):
        obj = as_map(obj).get(key) if isinstance(key, str) else next(iter(as_list(obj)[key:]), None)
        if key == "containers" and isinstance(index, int) and index < len(as_list(obj)):
            return as_text(as_map(as_list(obj)[index]).get("name")), str(index)
    return ()


def _fields_written(patch: Json) -> set[Written]:
    """The keys of a strategic merge patch, or the last steps and the values' keys of a JSON patch."""
    pending: list[tuple[str, Json, str | None]] = [("", as_map(patch).get("spec"), None)]
    for operation in map(as_map, as_list(patch)):
        steps = [step.replace("~1", "/") for step in as_text(operation.get("path")).split("/")]
        parent, last = ["", "", *(step for step in steps if step != "-" and not step.isdigit())][-2:]
        index = next((step for key, step in pairwise(steps) if key == "containers" and step.isdigit()), None)
        pending.append((parent, {last: operation.get("value")}, index))
    written, seen = set(), {}
    while pending:
        parent, value, container = pending.pop()
        if id(value) in seen or not isinstance(value, dict | list):  # an alias may repeat a value many times
            continue
        seen[id(value)] = value
        if parent == "containers" and container is None:
            container = as_text(as_map(value).get("name")) or None
        pending += [(parent, each, container) for each in as_list(value)]
        for key, item in as_map(value).items():
            written.add(Written(DEVICES if parent in ("limits", "requests") and "/" in key else key, container))
            pending.append((key, item, container))
    return written

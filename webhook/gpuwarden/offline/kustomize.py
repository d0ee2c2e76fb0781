"""Reads kustomizations: what each one uses, which patches it applies, and which of them are top overlays."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text
from gpuwarden.offline.paths import real
from gpuwarden.regex import regex

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PATCH_LISTS = ("patches", "patchesstrategicmerge", "patchesjson6902")
_PATCH_TRANSFORMERS = ("PatchTransformer", "PatchStrategicMergeTransformer", "PatchJson6902Transformer")
# What kustomize takes for an address, whether or not there is a folder of that name.
_REMOTE = regex(r"(?i)(?:git::)?(?:(?:https?|ssh|file)://|[a-z][a-z0-9-]*@|github\.com[/:])|git::|gh:")

# "resource" holds objects, "plugin" the settings of a generator or transformer, and "data" is what a generator reads.
# "chart" is a chartHome, of which only the charts that are inflated are read.
Role = Literal["kustomization", "resource", "patch", "plugin", "data", "chart", "other"]


class Use(Struct, frozen=True):
    """A file, a folder or an address that a kustomization uses."""

    role: Role
    folder: Path  # of the kustomization that names it
    name: str  # as it is written there

    @property
    def is_remote(self) -> bool:
        return bool(_REMOTE.match(self.name))

    @property
    def path(self) -> Path:
        return real(self.folder / self.name)


class Patch(Struct, frozen=True):
    """A patch that a kustomization applies, by listing it or through a transformer."""

    folder: Path  # of that kustomization
    written: str  # the name of its file, or its own text
    is_inline: bool
    target: JsonMap  # empty if the patch itself names its object

    def documents(self) -> list[Json]:
        return _documents_in(Source(str(self.folder), self.written) if self.is_inline else self.folder / self.written)


class HelmChart(Struct, frozen=True):
    """A chart that a kustomization inflates."""

    folder: Path  # of that kustomization
    settings: JsonMap  # its entry of `helmCharts`, over `helmGlobals`, with keys in lower case

    def __getitem__(self, key: str) -> str:
        value = self.settings.get(key.lower())
        return "" if value is None else str(value)

    @property
    def home(self) -> str:
        return self["chartHome"] or "charts"

    @property
    def path(self) -> Path:
        """Its own folder, resolved. One that is pulled at a version lies in a folder named after that."""
        versioned = f"{self['name']}-{self['version']}" if self["repo"] and self["version"] else ""
        return real(self.folder / self.home / versioned / self["name"])

    @property
    def has_valid_path(self) -> bool:
        return bool(self["name"]) and _is_a_path(self.home + self["name"] + self["version"])

    @property
    def must_be_pulled(self) -> bool:
        """Whether it is in a repository, and does not lie unpacked in its home already."""
        return bool(self["repo"]) and not (self.has_valid_path and os.path.isdir(self.path))  # noqa: PTH112

    @property
    def values_files(self) -> list[Use]:
        entries = (self["valuesFile"], self["values"], *_listed_under(self.settings, "additionalvaluesfiles"))
        return [Use("other", self.folder, as_text(each)) for each in entries]


class Contents:
    """All that a folder's kustomization uses, at any depth, in the order in which kustomize applies it."""

    def __init__(self, folder: Path, *, with_resources: bool = True) -> None:
        """Without `with_resources`, it leaves out the kustomization's resources, bases and components."""
        self.uses: list[Use] = []
        self.patches: list[Patch] = []
        self.charts: list[HelmChart] = []
        self._seen: set[tuple[Role, Path]] = set()
        self._users: dict[Path, Path] = {}  # for a folder of plugins' settings, the kustomization that runs them
        self._with_resources = with_resources
        # A stack of iterators, since a chain of bases can be longer than Python lets calls nest.
        pending = [self._in_folder(real(folder), "resource")]
        while pending:
            if (use := next(pending[-1], None)) is None:
                pending.pop()
            elif _is_a_path(use.name):
                self.uses.append(use)
                if use.role in ("resource", "plugin") and not use.is_remote:
                    pending.append(self._within(use))

    def _within(self, use: Use) -> Iterator[Use]:
        if os.path.isdir(use.path):  # noqa: PTH112 - it never raises
            yield from self._in_folder(use.path, use.role, use.folder)
        elif use.role == "plugin":
            for settings in _read(use.path):
                yield from self._in_plugin(self._user_of_plugins(use.folder), settings)

    def _in_folder(self, folder: Path, role: Role, named_in: Path | None = None) -> Iterator[Use]:
        if (role, folder) in self._seen or not (file := kustomization_in(folder)):
            return
        self._seen.add((role, folder))
        if role == "plugin" and named_in:
            self._users[folder] = self._user_of_plugins(named_in)
        fields = kustomization_fields(folder)
        follows_resources = self._with_resources or role == "plugin"
        if follows_resources:
            yield from (Use(role, folder, as_text(entry)) for entry in _listed_under(fields, "resources", "bases"))
        for generator in _listed_under(fields, "configmapgenerator", "secretgenerator"):
            yield from _data_files(folder, _fields(generator))
        for chart in _listed_under(fields, "helmcharts", "helmchartinflationgenerator"):
            yield from self._in_chart(folder, _fields(fields.get("helmglobals")) | _fields(chart))
        if follows_resources:
            yield from (Use(role, folder, as_text(entry)) for entry in _listed_under(fields, "components"))
        for entry in _listed_under(fields, *_PATCH_LISTS):
            yield from self._in_patch_entry(folder, {"path": entry} if isinstance(entry, str) else _fields(entry))
        yield Use("kustomization", folder, file.name)
        for text in map(as_text, _listed_under(fields, "generators", "transformers", "validators")):
            if _is_inline(text):
                for settings in _read(Source(str(folder), text)):
                    yield from self._in_plugin(folder, settings)
            else:
                yield Use("plugin", folder, text)
        for entry in (*_listed_under(fields, "replacements", "crds", "configurations"), fields.get("openapi")):
            yield Use("other", folder, as_text(entry) or as_text(_fields(entry).get("path")))

    def _user_of_plugins(self, folder: Path) -> Path:
        """The folder to which a plugin's paths are relative: that of the kustomization that runs it."""
        return self._users.get(folder, folder)

    def _in_plugin(self, folder: Path, settings: JsonMap) -> Iterator[Use]:
        if settings.get("kind") == "HelmChartInflationGenerator":
            yield from self._in_chart(folder, settings)
        yield from self._in_patch_entry(folder, settings, is_known=settings.get("kind") in _PATCH_TRANSFORMERS)
        yield from _data_files(folder, settings)
        for entry in (settings.get("targetfilepath"), *_listed_under(settings, "replacements")):
            yield Use("other", folder, as_text(entry) or as_text(_fields(entry).get("path")))

    def _in_patch_entry(self, folder: Path, entry: JsonMap, *, is_known: bool = True) -> Iterator[Use]:
        """The files that an entry or a plugin names. Its patches are noted too, if it `is_known` to hold patches."""
        target = _fields(entry.get("target"))
        paths = map(as_text, (entry.get("path"), *_listed_under(entry, "paths")))
        patches = [Patch(folder, path, _is_inline(path), target) for path in paths if path]
        patches += [
            Patch(folder, text, True, target) for key in ("patch", "jsonop") if (text := as_text(entry.get(key)))
        ]
        if is_known:
            self.patches += [each for each in patches if each.is_inline or _is_a_path(each.written)]
        yield from (Use("patch", folder, each.written) for each in patches if not each.is_inline)

    def _in_chart(self, folder: Path, settings: JsonMap) -> Iterator[Use]:
        self.charts.append(chart := HelmChart(folder, settings))
        yield Use("chart", folder, chart.home)
        yield from chart.values_files

    def local_paths(self, uses: Iterable[Use]) -> set[Path]:
        """The resolved paths of those uses that are local, and the folder of each chart that is inflated."""
        charts = {each.path for each in self.charts if each.has_valid_path}
        return charts | {use.path for use in uses if use.role != "chart" and not use.is_remote}


def included_by(folder: Path) -> set[Path]:
    """The resolved paths of the local files and folders that a folder's kustomization uses, at any depth.

    Its own kustomization file is among them, and the folder itself is not. A path need not exist.
    """
    contents = Contents(folder)
    return contents.local_paths(contents.uses) - {real(folder)}


def built_from(folder: Path) -> set[Path]:
    """The part of `included_by` that makes the objects. A file that is only copied into a ConfigMap is not of it."""
    contents = Contents(folder)
    values = {use for chart in contents.charts for use in chart.values_files}
    uses = (use for use in contents.uses if use.role not in ("data", "other") or use in values)
    return contents.local_paths(uses) - {real(folder)}


def own_patches(folder: Path) -> list[Patch]:
    """The patches of a folder's kustomization, without those of the kustomizations that it includes."""
    if not kustomization_in(folder):
        return []
    return [each for each in Contents(folder, with_resources=False).patches if each.folder == real(folder)]


def top_overlays(included: Mapping[Path, Collection[Path]]) -> list[Path]:
    """The kustomizations that no other includes, given the folder of each with what it includes.

    Those that include each other are kept, so that kustomize gets to report their cycle.
    """
    users: dict[Path, list[Path]] = {}
    for folder, paths in included.items():
        for path in paths:
            users.setdefault(path, []).append(folder)
    return [each for each, paths in included.items() if all(user in paths for user in users.get(each, ()))]


def is_component(folder: Path) -> bool:
    return kustomization_fields(folder).get("kind") == "Component"


def kustomization_in(folder: Path) -> Path | None:
    return next(filter(os.path.isfile, (folder / name for name in KUSTOMIZATION_NAMES)), None)


def _listed_under(fields: JsonMap, *keys: str) -> list[Json]:
    return [entry for key in keys for entry in as_list(fields.get(key))]


def _is_a_path(name: str) -> bool:
    return bool(name) and name.isprintable()


def _is_inline(entry: str) -> bool:
    return "\n" in entry or entry.startswith("{")


def _data_files(folder: Path, generator: JsonMap) -> Iterator[Use]:
    for entry in _listed_under(generator, "files"):
        yield Use("data", folder, as_text(entry).split("=", 1)[-1])  # it may be key=path
    for entry in (generator.get("env"), *_listed_under(generator, "envs")):
        yield Use("data", folder, as_text(entry))


class PatchFiles:
    """The files that a kustomization in their own folder, or in one above, lists as patches.

    Such a file holds only a part of an object. Ask with `in`.
    """

    def __init__(self) -> None:
        self._by_folder: dict[str, frozenset[str]] = {}

    def __contains__(self, file: str) -> bool:
        path = os.path.abspath(file)  # noqa: PTH100 - links stay, as the kustomization names them
        return path in self._known_in(os.path.dirname(path))  # noqa: PTH120 - asked for each object

    def _known_in(self, name: str) -> frozenset[str]:
        if name not in self._by_folder:
            folder = Path(name)
            above = self._known_in(str(folder.parent)) if folder.parent != folder else frozenset()
            listed = {os.path.normpath(folder / each.written) for each in own_patches(folder) if not each.is_inline}
            self._by_folder[name] = above | listed if listed else above
        return self._by_folder[name]


def kustomization_fields(folder: Path) -> JsonMap:
    """The fields of a folder's kustomization, with keys in lower case. Empty if it has none."""
    return next((fields for name in KUSTOMIZATION_NAMES for fields in _read(folder / name) if fields), {})


def _read(file: Path | Source) -> list[JsonMap]:
    return list(map(_fields, _documents_in(file)))


def _documents_in(file: Path | Source) -> list[Json]:
    """The values of a file's documents. Empty if it is absent or cannot be read."""
    try:
        if isinstance(file, Path):
            if not file.is_file():
                return []
            file = Source.read(str(file))
        return [document.value for document in read_all(file)]
    except (InputError, OSError):  # it is reported if it is among the inputs
        return []


def _fields(value: Json) -> JsonMap:
    """A map with its keys in lower case, since kustomize reads them in any."""
    return {key.lower(): item for key, item in as_map(value).items()}

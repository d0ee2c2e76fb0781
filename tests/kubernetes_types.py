"""The types of a Kubernetes version, from the lightkube-models package that is generated from its OpenAPI document.

Its files are parsed and never imported, so several versions can be held at once. A type is written as text:
`core_v1.PodSpec`, `List[core_v1.Container]`, `str`, `int`, `bool`, or `dict` for a map that takes any key.
"""

import ast
import importlib.metadata
import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from gpuwarden.install.sandbox.programs import cache_folder

NEWEST = "1.37"  # installed from the lock
OLDER = {"1.34": "1.34.0.8", "1.35": "1.35.0.8", "1.36": "1.36.3.8"}  # fetched once
_SCALARS = {
    "str": (str,),
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "dict": (dict,),
    "meta_v1.Time": (str,),
    "meta_v1.MicroTime": (str,),
    "meta_v1.FieldsV1": (dict,),
    "runtime.RawExtension": (dict,),
    "resource.Quantity": (str, int, float),
    "util_intstr.IntOrString": (str, int),
}
_RESOURCE = re.compile(
    r"class (\w+)\(res\.(\w+), m_(\w+\.\w+)\):.*?ResourceDef\('([^']*)', '(\w+)'.*?plural='(\w+)'", re.DOTALL
)


def item_of(type_name):
    """The type of a list's items, or None if it is no list."""
    return type_name[5:-1] if type_name.startswith("List[") else None


class Types:
    def __init__(self, package):
        self.fields = {}  # by type, each field's type
        self.required = {}  # by type, the names of the fields that it must have
        self.kinds = {}  # by apiVersion and kind, its type
        self.resources = {}  # by apiVersion and plural, whether it is namespaced
        for file in (package / "models").glob("[!_]*.py"):
            for node in ast.parse(file.read_text()).body:
                if isinstance(node, ast.ClassDef):
                    self._read_class(file.stem, node)
        for file in (package / "resources").glob("*.py"):
            for kind, base, type_name, group, version, plural in _RESOURCE.findall(file.read_text()):
                if "SubResource" not in base:
                    api_version = f"{group}/{version}".lstrip("/")
                    self.kinds[api_version, kind] = type_name
                    self.resources[api_version, plural] = base.startswith("Namespaced")

    def _read_class(self, module, node):
        name = f"{module}.{node.name}"
        self.fields[name], self.required[name] = {}, set()
        for line in node.body:
            if isinstance(line, ast.AnnAssign):
                field, written = line.target.id.rstrip("_"), line.annotation.value  # `from_` stands for `from`
                bare = re.sub(r"^Optional\[(.*)\]$", r"\1", written)
                self.fields[name][field] = re.sub(r"(?<![\w.])(?!List\[)(?=[A-Z])", f"{module}.", bare)
                if bare == written:
                    self.required[name].add(field)

    def is_built_in(self, api_version):
        """Whether its group is one of Kubernetes' own, whatever its version."""
        return api_version.rpartition("/")[0] in {each.rpartition("/")[0] for each, _ in self.kinds}

    def at(self, type_name, steps):
        """The type that the keys and indexes lead to, or None if there is no such field."""
        for step in steps:
            if type_name in (None, "dict"):
                break
            type_name = item_of(type_name) if type(step) is int else self.fields.get(type_name, {}).get(step)
        return type_name

    def faults(self, obj):
        """Each unknown field, missing field and value of the wrong type in a whole object."""
        if not (type_name := self.kinds.get((obj["apiVersion"], obj["kind"]))):
            return [f"{obj['apiVersion']} has no {obj['kind']}"]
        return list(self.faults_in(obj, type_name, obj["kind"]))

    def faults_in(self, value, type_name, place):
        item = item_of(type_name)
        if value is None:
            return
        if not isinstance(value, (list, tuple) if item else _SCALARS.get(type_name, dict)):
            yield f"{place} is no {type_name}"
        elif item:
            for each in value:
                yield from self.faults_in(each, item, f"{place}[]")
        elif (fields := self.fields.get(type_name)) is not None:
            yield from (f"{place} lacks {name}" for name in sorted(self.required[type_name] - value.keys()))
            for name, each in value.items():
                if name in fields:
                    yield from self.faults_in(each, fields[name], f"{place}.{name}")
                else:
                    yield f"{place}.{name} is unknown"

    def names_below(self, type_name):
        """The names of its fields, and of theirs, all the way down."""
        fields = self.fields.get(item_of(type_name) or type_name, {})
        return set(fields).union(*map(self.names_below, fields.values()))


@cache
def types_of(version):
    if version == NEWEST:
        installed = importlib.metadata.distribution("lightkube-models")
        assert installed.version.startswith(f"{NEWEST}."), "add the former version to OLDER, and raise NEWEST"
        return Types(Path(installed.locate_file("lightkube")))
    wanted = f"lightkube-models=={OLDER[version]}"
    folder = cache_folder() / wanted.replace("==", "-")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = tempfile.mkdtemp(dir=folder.parent)
        command = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*command, "--python", sys.executable, "--target", partial, wanted], check=True)
        try:
            Path(partial).rename(folder)
        except OSError:
            assert folder.exists()  # another test process was first
    return Types(folder / "lightkube")

"""The node groups of an eksctl ClusterConfig, as pools."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from gpuwarden.catalogue.instance_types import EFA, InstanceTypes, is_cpu_only
from gpuwarden.catalogue.models import Catalogue
from gpuwarden.cluster.importers.hardware import (
    Derived,
    any_devices,
    devices_of,
    machine_size,
    unknown_type,
)
from gpuwarden.cluster.inventory.pool import EKS_GROUP, EKSCTL_GROUP, INSTANCE_TYPE, PoolSpec
from gpuwarden.cluster.inventory.templates import ARCH
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.typed import Converter, Spec
from gpuwarden.json_values import KeyPath, as_map, dig
from gpuwarden.kube.taints import Taint
from gpuwarden.wording import near_miss, quote

_DEFAULT_TYPE = "m5.large"
_Size = Annotated[int, Meta(ge=0)]


class _Distribution(Spec, kw_only=True, frozen=True):
    instance_types: tuple[str, ...] = ()


class _InstanceSelector(Spec, kw_only=True, frozen=True):
    gpus: _Size | None = None


class _LaunchTemplate(Spec, kw_only=True, frozen=True):
    id: str = ""


class _EksctlNodeGroup(Spec, kw_only=True, frozen=True):
    name: Annotated[str, Meta(min_length=1)]
    instance_type: str = ""
    instance_types: tuple[str, ...] = ()
    instances_distribution: _Distribution = _Distribution()
    instance_selector: _InstanceSelector | None = None
    launch_template: _LaunchTemplate | None = None
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] | dict[str, str] = ()
    min_size: _Size = 0
    desired_capacity: _Size = 0
    max_size: _Size | None = None
    efa_enabled: bool = False

    @property
    def type_names(self) -> tuple[str, ...]:
        """The group's instance types; empty if AWS chooses them."""
        if listed := self.instance_types or self.instances_distribution.instance_types:
            return tuple(dict.fromkeys(listed))
        if self.instance_type not in ("", "mixed"):
            return (self.instance_type,)
        return () if self.instance_selector or self.launch_template else (_DEFAULT_TYPE,)

    @property
    def max_nodes(self) -> int | None:
        return (self.desired_capacity or self.min_size or None) if self.max_size is None else self.max_size


class _ClusterConfig(Spec, kw_only=True, frozen=True):
    node_groups: tuple[_EksctlNodeGroup, ...] = ()
    managed_node_groups: tuple[_EksctlNodeGroup, ...] = ()


def pools_from_eksctl(source: Source, types: InstanceTypes, catalogue: Catalogue) -> Derived:
    """A pool for each instance type of each node group."""
    documents = [each for each in read_all(source) if as_map(each.value).get("kind") == "ClusterConfig"]
    if not documents:
        raise InputError(Problem(source.name, 1, "holds no ClusterConfig; give the file that `eksctl -f` takes"))
    warnings: list[Problem] = []
    pools = [pool for document in documents for pool in _EksctlImporter(document, types, catalogue, warnings).pools()]
    if not pools:
        message = "has no nodeGroups or managedNodeGroups; give the NodePools of Karpenter or Auto Mode to --cluster"
        raise InputError(documents[0].problem((), message))
    return Derived(pools, warnings)


class _EksctlImporter:
    def __init__(self, document: Document, types: InstanceTypes, catalogue: Catalogue, warnings: list[Problem]) -> None:
        self.document = document
        self.types = types
        self.catalogue = catalogue
        self.warnings = warnings
        self.converter = Converter(document, [], ignored=[])

    def pools(self) -> list[PoolSpec]:
        self.converter.refuse_duplicates()
        config: _ClusterConfig = self.converter.convert(self.document.value, _ClusterConfig)
        if self.converter.problems:
            raise InputError(*self.converter.problems)
        pools: list[PoolSpec] = []
        names: set[str] = set()
        for key, groups in (("nodeGroups", config.node_groups), ("managedNodeGroups", config.managed_node_groups)):
            for at, group in enumerate(groups):
                if group.name in names:
                    self.converter.fail((key, at, "name"), f"another node group is called {quote(group.name)}")
                names.add(group.name)
                self._refuse_misspelt_keys((key, at))
                pools += self._pools_of(group, (key, at))
        if self.converter.problems:
            raise InputError(*self.converter.problems)
        if self.document.value.get("karpenter") or dig(self.document.value, ("autoModeConfig", "enabled")) is True:
            message = "the cluster can also make nodes outside these groups; give its NodePools to --cluster"
            self.warnings.append(self.document.problem((), message))
        return pools

    def _refuse_misspelt_keys(self, path: KeyPath) -> None:
        """Refuses a misspelling of the few keys that would silently change the pool. Others are not ours to judge."""
        read = ("instanceType", "instanceTypes", "labels", "taints", "maxSize")
        for key in sorted(as_map(dig(self.document.value, path)).keys() - {*read, "minSize", "instanceName"}):
            if meant := near_miss(key, read):
                self.converter.fail((*path, key), f'unknown key; did you mean "{meant}"?')

    def _pools_of(self, group: _EksctlNodeGroup, path: KeyPath) -> Iterator[PoolSpec]:
        labels = {EKSCTL_GROUP: group.name}
        if path[0] == "managedNodeGroups":
            labels[EKS_GROUP] = group.name
        names = group.type_names
        # Partial, since GPU Feature Discovery and boot scripts add labels that this file does not show.
        pool = PoolSpec(
            name=group.name,
            labels=labels | {key: self._text((*path, "labels", key), text) for key, text in group.labels.items()},
            taints=self._taints(group, path),
            partial=True,
            max_nodes=group.max_nodes,
            node_group=group.name if len(names) > 1 else "",
        )
        if not names and group.instance_selector and group.instance_selector.gpus == 0:
            yield pool
        elif not names:
            yield self._of_unknown_type(pool, path, f"node group {quote(group.name)} does not name its instance types")
        for name in names:
            typed = replace(pool, labels=pool.labels | {INSTANCE_TYPE: name})
            yield self._of_type(replace(typed, name=f"{group.name}-{name}") if len(names) > 1 else typed, group, path)

    def _of_type(self, pool: PoolSpec, group: _EksctlNodeGroup, path: KeyPath) -> PoolSpec:
        name = pool.labels[INSTANCE_TYPE]
        machine = self.types.find("aws", name)
        if machine is None and "." in name and is_cpu_only("aws", name):  # without a size, it is no type
            return pool
        if machine is None:
            return self._of_unknown_type(pool, path, f"instance type {quote(name)} is unknown")
        if machine.gpus is None:
            self.warnings.append(unknown_type(self.document, path, f"the number of GPUs of {name} is unknown"))
        fabric = {EFA: machine.efa} if group.efa_enabled and machine.efa else {}
        return replace(
            pool,
            labels=pool.labels | ({ARCH: machine.arch} if machine.arch else {}),
            allocatable={**devices_of(machine), **machine_size(machine), **fabric},
            gpu_model=self.catalogue.model_of(machine),
        )

    def _of_unknown_type(self, pool: PoolSpec, path: KeyPath, reason: str) -> PoolSpec:
        self.warnings.append(unknown_type(self.document, path, reason))
        return replace(pool, allocatable=any_devices(self.types, "aws"))

    def _text(self, path: KeyPath, written: str) -> str:
        """A label's or taint's value, with any spelling of a YAML boolean in lower case."""
        value = dig(self.document.value, path)
        return str(value).lower() if type(value) is bool else written

    def _taints(self, group: _EksctlNodeGroup, path: KeyPath) -> tuple[Taint, ...]:
        if isinstance(group.taints, tuple):
            return tuple(
                replace(taint, value=self._text((*path, "taints", at, "value"), taint.value))
                for at, taint in enumerate(group.taints)
            )
        taints = []
        for key, text in group.taints.items():
            value, _, effect = text.rpartition(":")
            fields = {"key": key, "value": value, "effect": effect}
            taints.append(self.converter.convert(fields, Taint, (*path, "taints", key)))
        return tuple(taints)

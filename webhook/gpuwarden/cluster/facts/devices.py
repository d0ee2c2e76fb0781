"""DeviceClasses and ResourceSlices, by which nodes offer devices through DRA."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from msgspec import Struct

from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex

T = TypeVar("T")
DRA_GROUP, DRA_VERSIONS = "resource.k8s.io", ("v1", "v1beta2", "v1beta1")
_TEXT = r"""['"]([\w./-]+)['"]"""
_DRIVER_IS = regex(rf"device\.driver\s*==\s*{_TEXT}")
_TYPE_IS = regex(rf"device\.attributes\[{_TEXT}\]\.type\s*==\s*{_TEXT}")


class DeviceClass(Struct, frozen=True, omit_defaults=True):
    """What a class's selectors certainly demand of a device. Empty means any, so a count can only be too high."""

    extended_resource_name: str = ""
    driver: str = ""
    device_type: str = ""
    is_exact: bool = False  # they name a driver, and demand nothing but that and the type

    def selects(self, driver: str, device_type: str) -> bool:
        return self.driver in ("", driver) and self.device_type in ("", device_type)


class ResourceSlice(Struct, frozen=True, omit_defaults=True):
    driver: str
    node_name: str  # empty where the devices belong to no one node
    pool: str
    generation: int
    slices_in_pool: int
    # How many devices have each value of the attribute `type`; "" is for those that have none.
    devices: dict[str, int]
    shareable: bool = False  # a device can be allocated more than once


def read_class(obj: JsonMap) -> DeviceClass:
    driver, types = "", {}
    conditions: set[tuple[str, ...]] = set()  # the values in each; () for one that we do not understand
    for selector in as_list(dig(obj, ("spec", "selectors"))):
        expression = as_text(dig(selector, ("cel", "expression")))
        for condition in map(str.strip, [""] if "||" in expression or "?" in expression else expression.split("&&")):
            if match := _DRIVER_IS.fullmatch(condition):
                driver = match[1]
            elif match := _TYPE_IS.fullmatch(condition):
                types[match[1]] = match[2]
            conditions.add(match.groups() if match else ())
            if not match:
                break  # it may open a bracket, and so change the meaning of what follows
    device_type = types.get(driver, "")
    is_exact = bool(driver) and conditions <= {(driver,), (driver, device_type)}
    return DeviceClass(as_text(dig(obj, ("spec", "extendedResourceName"))), driver, device_type, is_exact)


def read_slice(obj: JsonMap) -> ResourceSlice:
    spec, devices = as_map(obj.get("spec")), list(devices_in(obj))
    pool = as_map(spec.get("pool"))
    return ResourceSlice(
        as_text(spec.get("driver")),
        label_text(spec.get("nodeName")),
        label_text(pool.get("name")),
        _whole(pool.get("generation")),
        _whole(pool.get("resourceSliceCount")),
        dict(Counter(device_type for _, device_type, _ in devices)),
        any(fields.get("allowMultipleAllocations") is True for _, _, fields in devices),
    )


def devices_in(resource_slice: JsonMap) -> Iterator[tuple[str, str, JsonMap]]:
    """Each device's name, its attribute `type`, and its fields."""
    spec = as_map(resource_slice.get("spec"))
    for device in map(as_map, as_list(spec.get("devices"))):
        fields = as_map(device.get("basic")) or device  # v1beta1 keeps them under `basic`
        attributes = as_map(fields.get("attributes"))
        attribute = as_map(attributes.get("type") or attributes.get(f"{as_text(spec.get('driver'))}/type"))
        yield as_text(device.get("name")), as_text(attribute.get("string")), fields


def newest_slices(slices: Iterable[T], read: Callable[[T], ResourceSlice]) -> Iterator[tuple[T, ResourceSlice, int]]:
    """The slices of each resource pool's highest generation, and how many of those the driver has yet to publish."""
    by_pool: dict[tuple[str, str], list[tuple[T, ResourceSlice]]] = {}
    for each in slices:
        fact = read(each)
        by_pool.setdefault((fact.driver, fact.pool or fact.node_name), []).append((each, fact))
    for members in by_pool.values():
        generation = max(fact.generation for _, fact in members)
        current = [(each, fact) for each, fact in members if fact.generation == generation]
        yield from ((each, fact, fact.slices_in_pool - len(current)) for each, fact in current)


def _whole(value: Json) -> int:
    return value if type(value) is int else 0


DEVICE_CLASSES = FactKind(
    group=DRA_GROUP,
    versions=DRA_VERSIONS,
    kind="DeviceClass",
    plural="deviceclasses",
    namespaced=False,
    fields=("spec.extendedResourceName", "spec.selectors"),
    read=read_class,
    shape=DeviceClass,
)
RESOURCE_SLICES = FactKind(
    group=DRA_GROUP,
    versions=DRA_VERSIONS,
    kind="ResourceSlice",
    plural="resourceslices",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER,
    fields=("spec.driver", "spec.nodeName", "spec.pool", "spec.devices"),
    read=read_slice,
    shape=ResourceSlice,
)

KINDS: tuple[FactKind[Any], ...] = (DEVICE_CLASSES, RESOURCE_SLICES)

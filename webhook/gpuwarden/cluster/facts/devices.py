"""DeviceClasses and ResourceSlices, by which nodes offer devices through DRA."""

from collections import Counter
from typing import Any

from msgspec import Struct

from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex

_TEXT = r"""['"]([\w./-]+)['"]"""
_DRIVER_IS = regex(rf"device\.driver\s*==\s*{_TEXT}")
_TYPE_IS = regex(rf"device\.attributes\[{_TEXT}\]\.type\s*==\s*{_TEXT}")


class DeviceClass(Struct, frozen=True, omit_defaults=True):
    """What its selectors certainly demand of a device. Empty is any, so a count by these can only be too high."""

    extended_resource_name: str = ""
    driver: str = ""
    device_type: str = ""


class ResourceSlice(Struct, frozen=True, omit_defaults=True):
    driver: str
    node_name: str  # empty where the devices belong to no one node
    pool: str
    generation: int
    slices_in_pool: int
    # How many devices have each value of the attribute `type`; "" is for those that have none.
    devices: dict[str, int]
    shareable: bool = False  # a device can be allocated more than once


def _read_class(obj: JsonMap) -> DeviceClass:
    driver, types = "", {}
    for selector in as_list(dig(obj, ("spec", "selectors"))):
        expression = as_text(dig(selector, ("cel", "expression")))
        if "||" in expression or "?" in expression:
            continue
        for condition in map(str.strip, expression.split("&&")):
            if match := _DRIVER_IS.fullmatch(condition):
                driver = match[1]
            elif match := _TYPE_IS.fullmatch(condition):
                types[match[1]] = match[2]
            else:
                break  # it may open a bracket, and so change the meaning of what follows
    return DeviceClass(as_text(dig(obj, ("spec", "extendedResourceName"))), driver, types.get(driver, ""))


def _read_slice(obj: JsonMap) -> ResourceSlice:
    spec = as_map(obj.get("spec"))
    driver, pool = as_text(spec.get("driver")), as_map(spec.get("pool"))
    # v1beta1 keeps a device's fields under `basic`.
    devices = [as_map(device.get("basic")) or device for device in map(as_map, as_list(spec.get("devices")))]
    return ResourceSlice(
        driver,
        label_text(spec.get("nodeName")),
        label_text(pool.get("name")),
        _whole(pool.get("generation")),
        _whole(pool.get("resourceSliceCount")),
        dict(Counter(_type_of(device, driver) for device in devices)),
        any(device.get("allowMultipleAllocations") is True for device in devices),
    )


def _type_of(device: JsonMap, driver: str) -> str:
    attributes = as_map(device.get("attributes"))
    return as_text(as_map(attributes.get("type") or attributes.get(f"{driver}/type")).get("string"))


def _whole(value: Json) -> int:
    return value if type(value) is int else 0


DEVICE_CLASSES = FactKind(
    group="resource.k8s.io",
    versions=("v1", "v1beta2", "v1beta1"),
    kind="DeviceClass",
    plural="deviceclasses",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER | LearntFrom.MANIFESTS,
    fields=("spec.extendedResourceName", "spec.selectors"),
    read=_read_class,
    shape=DeviceClass,
)
RESOURCE_SLICES = FactKind(
    group="resource.k8s.io",
    versions=("v1", "v1beta2", "v1beta1"),
    kind="ResourceSlice",
    plural="resourceslices",
    namespaced=False,
    learnt_from=LearntFrom.CLUSTER,
    fields=("spec.driver", "spec.nodeName", "spec.pool", "spec.devices"),
    read=_read_slice,
    shape=ResourceSlice,
)

KINDS: tuple[FactKind[Any], ...] = (DEVICE_CLASSES, RESOURCE_SLICES)

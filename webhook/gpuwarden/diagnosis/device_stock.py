"""The DRA devices of one class on each node, and the claims that hold them, where that can be counted exactly."""

import re
from collections.abc import Iterator, Sequence

from gpuwarden.cluster.facts.devices import DEVICE_CLASSES, DeviceClass
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.device_claims import DRA_GROUP
from gpuwarden.diagnosis.lookups import by_name, once_per_scene
from gpuwarden.json_values import JsonMap, as_list, as_map, as_text, dig

# With any of these, a device that no claim holds may not be free, or one that is held may be.
_UNCOUNTABLE = ("allowMultipleAllocations", "consumesCounters", "taints")
# By node, for each device the claim that holds it.
Stock = dict[str, list[JsonMap | None]]


@once_per_scene
def stock_of(cluster: ClusterReader, class_name: str) -> Stock | None:
    device_class = _understood_class(cluster, class_name)
    slices = cluster.objects(DRA_GROUP, "ResourceSlice") if device_class else None
    if device_class is None or slices is None or (claims := cluster.objects(DRA_GROUP, "ResourceClaim")) is None:
        return None
    held = {
        (result["pool"], result["device"]): claim
        for claim in claims
        for result in as_list(dig(claim, ("status", "allocation", "devices", "results")))
        if result["driver"] == device_class.driver and not result.get("adminAccess")
    }
    stock: Stock = {}
    for specs in _newest_by_pool(slices, device_class.driver):
        if len(specs) != specs[0]["pool"]["resourceSliceCount"]:
            return None
        for spec in specs:
            for name, device in _of_class(spec, device_class):
                if not spec.get("nodeName") or any(map(device.get, _UNCOUNTABLE)):
                    return None
                stock.setdefault(spec["nodeName"], []).append(held.get((spec["pool"]["name"], name)))
    return stock


def _understood_class(cluster: ClusterReader, name: str) -> DeviceClass | None:
    """None unless its selectors say no more than a driver and a type."""
    stored = (by_name(cluster, DRA_GROUP, "DeviceClass") or {}).get(name)
    if stored is None:
        return None
    read = DEVICE_CLASSES.read(stored)
    if read is None or not read.driver:
        return None
    understood = {f"device.driver=='{read.driver}'", f"device.attributes['{read.driver}'].type=='{read.device_type}'"}
    expressions = (as_text(dig(each, ("cel", "expression"))) for each in as_list(stored["spec"].get("selectors")))
    conditions = (each for text in expressions for each in re.sub(r"\s", "", text).replace('"', "'").split("&&"))
    return read if understood.issuperset(conditions) else None


def _newest_by_pool(slices: Sequence[JsonMap], driver: str) -> Iterator[list[JsonMap]]:
    pools: dict[str, list[JsonMap]] = {}
    for spec in (each["spec"] for each in slices if each["spec"]["driver"] == driver):
        pools.setdefault(spec["pool"]["name"], []).append(spec)
    for specs in pools.values():
        newest = max(spec["pool"]["generation"] for spec in specs)
        yield [spec for spec in specs if spec["pool"]["generation"] == newest]


def _of_class(spec: JsonMap, device_class: DeviceClass) -> Iterator[tuple[str, JsonMap]]:
    for listed in as_list(spec.get("devices")):
        device = as_map(listed.get("basic")) or listed  # v1beta1 keeps a device's fields under `basic`
        attributes = as_map(device.get("attributes"))
        of_type = as_map(attributes.get("type") or attributes.get(f"{device_class.driver}/type")).get("string")
        if device_class.device_type in ("", of_type):
            yield listed["name"], device

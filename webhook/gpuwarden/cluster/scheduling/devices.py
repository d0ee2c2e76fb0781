"""DRA devices as the scheduler hands them out, where they can be counted exactly."""

from collections import Counter
from collections.abc import Iterable, Mapping

from gpuwarden.catalogue.families import DEVICE_CLASS_PREFIX
from gpuwarden.cluster.facts.devices import DeviceClass, devices_in, newest_slices, read_slice
from gpuwarden.json_values import Json, JsonMap, as_list, dig
from gpuwarden.kube.taints import BARRING_EFFECTS
from gpuwarden.workload.claims import device_requests

Devices = list[JsonMap | None]  # for each device, the ResourceClaim that holds it
# With any of these, a device that no claim holds may not be free, or one that is held may be.
_UNCOUNTABLE = ("allowMultipleAllocations", "consumesCounters")
_PLAIN_FIELDS = frozenset(("name", "deviceClassName", "allocationMode", "count"))


def class_behind(resource: str, classes: Mapping[str, DeviceClass]) -> str:
    """The DeviceClass from which the scheduler may serve a plain limit; empty unless there is just one."""
    if resource.startswith(DEVICE_CLASS_PREFIX):
        return resource.removeprefix(DEVICE_CLASS_PREFIX)
    names = [name for name, each in classes.items() if each.extended_resource_name == resource]
    return names[0] if len(names) == 1 else ""


def devices_wanted(claim: JsonMap) -> Counter[str] | None:
    """How many devices of each class a stored ResourceClaim asks for. None if it demands more than a number."""
    spec, wanted = claim["spec"], Counter[str]()
    for alternatives in device_requests(spec):
        for request in alternatives:
            fields = dig(spec, request.path)
            is_plain = "count" in fields and _PLAIN_FIELDS.issuperset(fields) and not request.is_alternative
            if not is_plain or spec["devices"].get("constraints"):
                return None
            wanted[request.device_class] += request.devices
    return wanted


def devices_by_node(
    device_class: DeviceClass, slices: Iterable[JsonMap], claims: Iterable[JsonMap], taint_rules: Iterable[JsonMap] = ()
) -> dict[str, Devices] | None:
    """Each node's devices of a class whose selectors are known exactly. None if any of them cannot be counted."""
    held = {
        (result["pool"], result["device"]): claim
        for claim in claims
        for result in as_list(dig(claim, ("status", "allocation", "devices", "results")))
        if result["driver"] == device_class.driver and not result.get("adminAccess")
    }
    barring = [rule["spec"] for rule in taint_rules if _bars(rule["spec"].get("taint"))]
    found: dict[str, Devices] = {}
    of_driver = (each for each in slices if each["spec"]["driver"] == device_class.driver)
    for stored, fact, awaited in newest_slices(of_driver, read_slice):
        if awaited:
            return None
        for name, device_type, fields in devices_in(stored):
            if device_class.selects(fact.driver, device_type):
                identity = {"driver": fact.driver, "pool": fact.pool, "device": name}
                is_tainted = any(map(_bars, as_list(fields.get("taints")))) or any(
                    _selects(rule.get("deviceSelector"), identity) for rule in barring
                )
                if not fact.node_name or is_tainted or any(map(fields.get, _UNCOUNTABLE)):
                    return None
                found.setdefault(fact.node_name, []).append(held.get((fact.pool, name)))
    return found


def _bars(taint: Json) -> bool:
    return dig(taint, ("effect",)) in BARRING_EFFECTS


def _selects(selector: JsonMap | None, identity: Mapping[str, str]) -> bool:
    """Whether a DeviceTaintRule may taint the device. An empty selector takes all, and a missing one none."""
    return selector is not None and all(selector.get(field) in (None, value) for field, value in identity.items())

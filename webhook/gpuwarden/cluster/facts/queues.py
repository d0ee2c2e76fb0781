"""What we keep of Kueue's and Volcano's queues. Amounts are in thousandths, so that they are exact in JSON.

Mistakes that the CRD would refuse are reported in a file, since ignoring them would make the queue look smaller.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from msgspec import Struct

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig, existing_part
from gpuwarden.kube.objects import Faults, wrong_type
from gpuwarden.kube.quantity import Amount, quantity_fault, quantity_or_none, resource_list_faults
from gpuwarden.kube.selectors import NodeSelectorTerm, from_label_selector, label_text
from gpuwarden.kube.taints import Taint, read_taints, read_tolerations

KUEUE_GROUP = "kueue.x-k8s.io"
VOLCANO_GROUP = "scheduling.volcano.sh"
VOLCANO_QUEUE_ANNOTATION = f"{VOLCANO_GROUP}/queue-name"
# Stands for a quota that cannot be read, so that nothing is too large for it.
_ENDLESS = 10**30
_QUOTA_FIELDS = ("nominalQuota", "borrowingLimit", "lendingLimit")


class FlavorQuota(Struct, frozen=True, array_like=True, gc=False):
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Struct, frozen=True, array_like=True):
    covered: tuple[str, ...]
    flavors: dict[str, dict[str, FlavorQuota]]  # by flavor, then by resource


class LocalQueue(Struct, frozen=True, omit_defaults=True):
    cluster_queue: str
    stop_policy: str = ""  # "" unless it is stopped


class ClusterQueue(Struct, frozen=True, omit_defaults=True):
    groups: tuple[ResourceGroup, ...]
    cohort: str = ""
    namespace_selector: NodeSelectorTerm | None = None  # None selects no namespace, and an empty one selects all
    stop_policy: str = ""
    checks: tuple[str, ...] = ()  # the names of its AdmissionChecks

    @property
    def flavors(self) -> list[str]:
        return [name for group in self.groups for name in group.flavors]


class Cohort(Struct, frozen=True, omit_defaults=True):
    groups: tuple[ResourceGroup, ...] = ()
    parent: str = ""


class ResourceFlavor(Struct, frozen=True):
    node_labels: dict[str, str]
    node_taints: tuple[Taint, ...]  # only those that keep pods out
    tolerations: tuple[JsonMap, ...]
    topology: str = ""


class AdmissionCheck(Struct, frozen=True, omit_defaults=True):
    controller: str = ""
    inactive: bool = False  # its status says so; one from a file has no status


class VolcanoQueue(Struct, frozen=True, omit_defaults=True):
    capability: dict[str, int]  # a resource that is not here has no cap
    parent: str = ""
    closed: bool = False


def _read_local_queue(obj: JsonMap) -> LocalQueue:
    spec = as_map(obj.get("spec"))
    return LocalQueue(label_text(spec.get("clusterQueue")), _stop_policy(spec))


def read_cluster_queue(obj: JsonMap) -> ClusterQueue:
    spec, selector = as_map(obj.get("spec")), None
    if spec.get("namespaceSelector") is not None:
        selector = from_label_selector(as_map(spec["namespaceSelector"]))
    cohort = label_text(spec.get("cohortName") or spec.get("cohort"))  # v1beta2 renamed it
    by_strategy = (each.get("name") for each in _maps(as_map(spec.get("admissionChecksStrategy")), "admissionChecks"))
    checks = filter(None, map(label_text, (*as_list(spec.get("admissionChecks")), *by_strategy)))  # v1beta1 has both
    return ClusterQueue(_groups(spec), cohort, selector, _stop_policy(spec), tuple(checks))


def _read_cohort(obj: JsonMap) -> Cohort:
    spec = as_map(obj.get("spec"))
    return Cohort(_groups(spec), label_text(spec.get("parentName") or spec.get("parent")))  # v1beta1 renamed it


def _read_flavor(obj: JsonMap) -> ResourceFlavor:
    spec = as_map(obj.get("spec"))
    return ResourceFlavor(
        {key: label_text(value) for key, value in as_map(spec.get("nodeLabels")).items()},
        read_taints(spec.get("nodeTaints")),
        read_tolerations(spec.get("tolerations")),
        label_text(spec.get("topologyName")),
    )


def _read_levels(topology: JsonMap) -> tuple[str, ...]:
    return tuple(label_text(level.get("nodeLabel")) for level in _maps(as_map(topology.get("spec")), "levels"))


def _read_check(obj: JsonMap) -> AdmissionCheck:
    inactive = _if_inactive(dig(obj, ("status", "conditions"))) is not None
    return AdmissionCheck(label_text(dig(obj, ("spec", "controllerName"))), inactive)


def _if_inactive(conditions: Json) -> Json:
    """Trims an AdmissionCheck's conditions to a bare Active=False if they have one, and otherwise to None."""
    inactive = {"type": "Active", "status": "False"}
    return [inactive] if any(inactive.items() <= as_map(each).items() for each in as_list(conditions)) else None


def read_volcano_queue(obj: JsonMap) -> VolcanoQueue:
    spec = as_map(obj.get("spec"))
    capability = {
        name: amount
        for name, raw in as_map(spec.get("capability")).items()
        # To Volcano, 0 of these two is no cap.
        if (amount := _thousandths(raw)) is not None and (amount or name not in ("cpu", "memory"))
    }
    closed = dig(obj, ("status", "state")) in ("Closed", "Closing")
    return VolcanoQueue(capability, label_text(spec.get("parent")), closed)


def from_thousandths(amount: int) -> Amount:
    return Fraction(amount, 1000) if amount % 1000 else amount // 1000


def _maps(holder: JsonMap, key: str) -> Iterator[JsonMap]:
    return map(as_map, as_list(holder.get(key)))


def _stop_policy(spec: JsonMap) -> str:
    policy = as_text(spec.get("stopPolicy"))
    return policy if policy in ("Hold", "HoldAndDrain") else ""


def _thousandths(raw: Json, step: int = 1) -> int | None:
    """The amount, rounded up to a multiple of `step`."""
    amount = None if raw is None else quantity_or_none(raw)
    return None if amount is None else min(max(math.ceil(Fraction(amount * 1000, step)) * step, 0), _ENDLESS)


def _groups(spec: JsonMap) -> tuple[ResourceGroup, ...]:
    return tuple(
        ResourceGroup(
            tuple(map(label_text, as_list(group.get("coveredResources")))),
            {
                label_text(flavor.get("name")): {
                    label_text(resource.get("name")): _quota(resource) for resource in _maps(flavor, "resources")
                }
                for flavor in _maps(group, "flavors")
            },
        )
        for group in _maps(spec, "resourceGroups")
    )


def _quota(resource: JsonMap) -> FlavorQuota:
    step = 1 if resource.get("name") == "cpu" else 1000  # Kueue rounds all else up to whole units
    nominal, borrowing_limit, lending_limit = (_thousandths(resource.get(field), step) for field in _QUOTA_FIELDS)
    return FlavorQuota(_ENDLESS if nominal is None else nominal, borrowing_limit, lending_limit)


def _local_queue_faults(obj: JsonMap) -> Faults:
    if not dig(obj, ("spec", "clusterQueue")):
        yield existing_part(obj, ("spec",)), "the LocalQueue has no spec.clusterQueue; name its ClusterQueue"


def _quota_faults(obj: JsonMap) -> Faults:
    """The faults of a ClusterQueue or a Cohort."""
    yield from wrong_type(obj, ("spec",), dict)
    yield from wrong_type(obj, ("spec", "namespaceSelector"), dict)
    yield from wrong_type(obj, ("spec", "resourceGroups"), list)
    for group in _items(obj, ("spec", "resourceGroups")):
        yield from _required(obj, group, "coveredResources", list)
        yield from _required(obj, group, "flavors", list)
        for flavor in _items(obj, (*group, "flavors")):
            yield from _required(obj, flavor, "name")
            yield from _required(obj, flavor, "resources", list)
            for resource in _items(obj, (*flavor, "resources")):
                yield from _required(obj, resource, "name")
                yield from _required(obj, resource, "nominalQuota")
                for field in _QUOTA_FIELDS:
                    yield from quantity_fault(obj, (*resource, field))


def _flavor_faults(obj: JsonMap) -> Faults:
    yield from wrong_type(obj, ("spec", "nodeLabels"), dict)
    yield from wrong_type(obj, ("spec", "nodeTaints"), list)
    yield from wrong_type(obj, ("spec", "tolerations"), list)


def _topology_faults(obj: JsonMap) -> Faults:
    if not dig(obj, ("spec", "levels")):
        yield existing_part(obj, ("spec",)), "the Topology has no spec.levels; list its node labels"
    yield from wrong_type(obj, ("spec", "levels"), list)
    for level in _items(obj, ("spec", "levels")):
        yield from _required(obj, level, "nodeLabel")


def _volcano_queue_faults(obj: JsonMap) -> Faults:
    return resource_list_faults(obj, ("spec", "capability"))


def _items(obj: JsonMap, path: KeyPath) -> Iterator[KeyPath]:
    return ((*path, at) for at in range(len(as_list(dig(obj, path)))))


def _required(obj: JsonMap, path: KeyPath, key: str, expected: type | None = None) -> Faults:
    if dig(obj, (*path, key)) is None:
        yield path, f"this entry of {path[-2]} has no {key}; add it"
    elif expected:
        yield from wrong_type(obj, (*path, key), expected)


LOCAL_QUEUES = FactKind(
    group=KUEUE_GROUP,
    versions=("v1beta2", "v1beta1"),
    kind="LocalQueue",
    plural="localqueues",
    namespaced=True,
    fields=("spec.clusterQueue", "spec.stopPolicy"),
    read=_read_local_queue,
    shape=LocalQueue,
    faults=_local_queue_faults,
)
CLUSTER_QUEUES = FactKind(
    group=KUEUE_GROUP,
    versions=("v1beta2", "v1beta1"),
    kind="ClusterQueue",
    plural="clusterqueues",
    namespaced=False,
    fields=(
        "spec.resourceGroups",
        "spec.cohortName",
        "spec.cohort",
        "spec.namespaceSelector",
        "spec.stopPolicy",
        "spec.admissionChecks",
        "spec.admissionChecksStrategy",
    ),
    read=read_cluster_queue,
    shape=ClusterQueue,
    faults=_quota_faults,
)
COHORTS = FactKind(
    group=KUEUE_GROUP,
    versions=("v1beta2", "v1beta1", "v1alpha1"),
    kind="Cohort",
    plural="cohorts",
    namespaced=False,
    fields=("spec.resourceGroups", "spec.parentName", "spec.parent"),
    read=_read_cohort,
    shape=Cohort,
    faults=_quota_faults,
)
RESOURCE_FLAVORS = FactKind(
    group=KUEUE_GROUP,
    versions=("v1beta2", "v1beta1"),
    kind="ResourceFlavor",
    plural="resourceflavors",
    namespaced=False,
    fields=("spec.nodeLabels", "spec.nodeTaints", "spec.tolerations", "spec.topologyName"),
    read=_read_flavor,
    shape=ResourceFlavor,
    faults=_flavor_faults,
)
# The fact is the node label of each level.
TOPOLOGIES = FactKind(
    group=KUEUE_GROUP,
    versions=("v1beta2", "v1beta1", "v1alpha1"),
    kind="Topology",
    plural="topologies",
    namespaced=False,
    fields=("spec.levels",),
    read=_read_levels,
    shape=tuple[str, ...],
    faults=_topology_faults,
)
ADMISSION_CHECKS = FactKind(
    group=KUEUE_GROUP,
    versions=("v1beta2", "v1beta1"),
    kind="AdmissionCheck",
    plural="admissionchecks",
    namespaced=False,
    fields=("spec.controllerName", "status.conditions"),
    parts={"status.conditions": _if_inactive},
    read=_read_check,
    shape=AdmissionCheck,
)
VOLCANO_QUEUES = FactKind(
    group=VOLCANO_GROUP,
    versions=("v1beta1",),
    kind="Queue",
    plural="queues",
    namespaced=False,
    # Only its status says that a queue is closed. The rest of the status changes with every job.
    fields=("spec.capability", "spec.parent", "status.state"),
    read=read_volcano_queue,
    shape=VolcanoQueue,
    faults=_volcano_queue_faults,
)

KINDS: tuple[FactKind[Any], ...] = (
    LOCAL_QUEUES,
    CLUSTER_QUEUES,
    COHORTS,
    RESOURCE_FLAVORS,
    TOPOLOGIES,
    ADMISSION_CHECKS,
    VOLCANO_QUEUES,
)

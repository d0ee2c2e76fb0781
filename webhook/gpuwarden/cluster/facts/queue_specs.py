"""What we keep of Kueue's and Volcano's queues. Amounts are in thousandths, so that they are exact in JSON."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text, dig
from gpuwarden.kube.quantity import quantity_or_none
from gpuwarden.kube.selectors import NodeSelectorTerm, from_expressions, from_labels, label_text
from gpuwarden.kube.taints import Taint

# Stands for a quota that cannot be read, so that nothing is too large for it.
_ENDLESS = 10**30
QUOTA_FIELDS = ("nominalQuota", "borrowingLimit", "lendingLimit")


class Quota(Struct, frozen=True, array_like=True, gc=False):
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Struct, frozen=True, array_like=True):
    covered: tuple[str, ...]
    flavors: dict[str, dict[str, Quota]]  # by flavor, then by resource


class LocalQueue(Struct, frozen=True, omit_defaults=True):
    cluster_queue: str
    stop_policy: str = ""  # "" unless it is stopped


class ClusterQueue(Struct, frozen=True, omit_defaults=True):
    groups: tuple[ResourceGroup, ...]
    cohort: str = ""
    namespace_selector: NodeSelectorTerm | None = None  # None selects no namespace, and an empty one selects all
    stop_policy: str = ""


class Cohort(Struct, frozen=True, omit_defaults=True):
    groups: tuple[ResourceGroup, ...] = ()
    parent: str = ""


class ResourceFlavor(Struct, frozen=True):
    node_labels: dict[str, str]
    node_taints: tuple[Taint, ...]  # only those that keep pods out
    tolerations: tuple[JsonMap, ...]


class VolcanoQueue(Struct, frozen=True, omit_defaults=True):
    capability: dict[str, int]  # a resource that is not here has no cap
    parent: str = ""
    closed: bool = False


def read_local_queue(obj: JsonMap) -> LocalQueue:
    spec = as_map(obj.get("spec"))
    return LocalQueue(label_text(spec.get("clusterQueue")), _stop_policy(spec))


def read_cluster_queue(obj: JsonMap) -> ClusterQueue:
    spec, selector = as_map(obj.get("spec")), None
    if spec.get("namespaceSelector") is not None:
        written = as_map(spec["namespaceSelector"])
        selector = from_labels(written.get("matchLabels")) + from_expressions(written.get("matchExpressions"))
    cohort = label_text(spec.get("cohortName") or spec.get("cohort"))  # v1beta2 renamed it
    return ClusterQueue(_groups(spec), cohort, selector, _stop_policy(spec))


def read_cohort(obj: JsonMap) -> Cohort:
    spec = as_map(obj.get("spec"))
    return Cohort(_groups(spec), label_text(spec.get("parentName") or spec.get("parent")))  # v1beta1 renamed it


def read_flavor(obj: JsonMap) -> ResourceFlavor:
    spec = as_map(obj.get("spec"))
    return ResourceFlavor(
        {key: label_text(value) for key, value in as_map(spec.get("nodeLabels")).items()},
        tuple(
            Taint(key=as_text(taint.get("key")), value=label_text(taint.get("value")), effect=taint["effect"])
            for taint in _maps(spec, "nodeTaints")
            if taint.get("effect") in ("NoSchedule", "NoExecute")
        ),
        tuple(
            {key: label_text(value) for key, value in toleration.items()} for toleration in _maps(spec, "tolerations")
        ),
    )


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


def _maps(holder: JsonMap, key: str) -> Iterator[JsonMap]:
    return map(as_map, as_list(holder.get(key)))


def _stop_policy(spec: JsonMap) -> str:
    policy = as_text(spec.get("stopPolicy"))
    return policy if policy in ("Hold", "HoldAndDrain") else ""


def _thousandths(raw: Json) -> int | None:
    amount = None if raw is None else quantity_or_none(raw)
    return None if amount is None else min(max(int(amount * 1000), 0), _ENDLESS)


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


def _quota(resource: JsonMap) -> Quota:
    nominal, borrowing_limit, lending_limit = (_thousandths(resource.get(field)) for field in QUOTA_FIELDS)
    return Quota(_ENDLESS if nominal is None else nominal, borrowing_limit, lending_limit)

"""Whether any choice of a ClusterQueue's flavors holds a workload."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

from msgspec import Struct

from gpuwarden.cluster.facts.queue_specs import ResourceFlavor
from gpuwarden.json_values import as_list, as_map
from gpuwarden.kube.quantity import Amount
from gpuwarden.rules.capacity.queue_demand import Ask, Shortage, shortage_of
from gpuwarden.wording import clip

# Sharing pod sets out among flavors is bin packing. With more ways than this, we try only what is forced.
_MOST_ASSIGNMENTS = 256


class FlavorShortage(Struct, frozen=True):
    flavor: str
    shortage: Shortage


def mismatch(ask: Ask, flavor: ResourceFlavor, *, sees_pods: bool) -> str:
    """Why Kueue would pass the flavor over, to follow its name; "" if it would not."""
    pod, labels = ask.pod, flavor.node_labels
    if not pod.has_spec:  # its selectors and tolerations are in another object
        return ""
    tolerations = [*map(as_map, as_list(pod.spec.get("tolerations"))), *flavor.tolerations]
    for taint in flavor.node_taints:
        # The API server may give a pod, though never a template, a toleration for each device that it asks for.
        if not (taint.tolerated_by(tolerations) or (sees_pods and taint.key in ask.each)):
            return f"has the taint {clip(str(taint))}"
    # Kueue heeds only the keys that the flavor has.
    unmet = [
        next((need.key for need in term if need.key in labels and not need.accepts(labels[need.key])), None)
        for term in pod.placements()
    ]
    key = unmet[0] if unmet and all(unmet) else None
    return f"has {clip(key)}={clip(labels[key])}" if key else ""


def least_shortage(
    asks: Sequence[Ask], choices: Sequence[Sequence[str]], limits: Mapping[str, Mapping[str, Amount]]
) -> FlavorShortage | None:
    """What is short with the best choice of flavors, if none will do.

    Each ask takes one of its `choices`, and asks that take the same flavor share its `limits`.
    """
    large_enough = []
    for ask, flavors in zip(asks, choices, strict=True):
        shortages = {flavor: shortage_of([ask], limits[flavor]) for flavor in flavors}
        large_enough.append([flavor for flavor in flavors if not shortages[flavor]])
        if not large_enough[-1]:
            return min((FlavorShortage(flavor, short) for flavor, short in shortages.items() if short), key=_excess)
    if len(asks) == 1:
        return None
    if math.prod(map(len, large_enough)) > _MOST_ASSIGNMENTS:
        forced = [(ask, flavors[0]) for ask, flavors in zip(asks, large_enough, strict=True) if len(flavors) == 1]
        return _shortage_with(forced, limits)
    found = []
    for assignment in product(*large_enough):
        if not (shared := _shortage_with(list(zip(asks, assignment, strict=True)), limits)):
            return None
        found.append(shared)
    return min(found, key=_excess)


def _excess(found: FlavorShortage) -> Amount:
    return found.shortage.excess


def _shortage_with(
    assignment: Sequence[tuple[Ask, str]], limits: Mapping[str, Mapping[str, Amount]]
) -> FlavorShortage | None:
    by_flavor: dict[str, list[Ask]] = {}
    for ask, flavor in assignment:
        by_flavor.setdefault(flavor, []).append(ask)
    for flavor, asks in by_flavor.items():
        if shortage := shortage_of(asks, limits[flavor]):
            return FlavorShortage(flavor, shortage)
    return None

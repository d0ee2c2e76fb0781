"""Which of a ClusterQueue's flavors Kueue would consider for a pod set, by taints, node labels and topology."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from gpuwarden.cluster.facts.queues import KUEUE_GROUP, RESOURCE_FLAVORS, TOPOLOGIES, ClusterQueue, ResourceFlavor
from gpuwarden.cluster.scheduling.kueue import FactSource
from gpuwarden.cluster.scheduling.queue_demand import PodSetRequest
from gpuwarden.json_values import as_list, as_map
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.selectors import Requirement, label_text
from gpuwarden.lazy import lazy
from gpuwarden.work import spend

_LEVEL_ANNOTATIONS = tuple(f"{KUEUE_GROUP}/podset-{each}-topology" for each in ("required", "preferred"))
_SLICE_LEVEL = f"{KUEUE_GROUP}/podset-slice-required-topology"
_SLICE_SIZE = f"{KUEUE_GROUP}/podset-slice-size"
_WITHOUT_ONE_LEVEL = (f"{KUEUE_GROUP}/podset-unconstrained-topology", f"{_SLICE_LEVEL}-constraints")

MismatchKind = Literal["taint", "label", "device taint", "no topology", "no level", "only topology"]


class Mismatch(Struct, frozen=True):
    """Why Kueue passes a flavor over."""

    of: MismatchKind
    subject: str = ""  # the taint, the node label or the level

    @property
    def is_sure(self) -> bool:
        """Whether it holds however the API server and Kueue are set up."""
        return self.of in ("taint", "label")


class FlavorFilter:
    """Tests pod sets against the flavors of one ClusterQueue. A flavor that we cannot see takes them all."""

    def __init__(self, queue: ClusterQueue, facts: FactSource) -> None:
        self._queue, self._flavors, self._topologies = queue, facts(RESOURCE_FLAVORS), facts(TOPOLOGIES)

    def mismatch(self, request: PodSetRequest, name: str) -> Mismatch | None:
        """The surest reason why the set cannot take this flavor, if there is one."""
        spend(8)
        flavor = self._flavors.get(name) if self._flavors.complete else None
        if not flavor or not request.pod.has_spec:  # without a spec, its selectors and tolerations are elsewhere
            return None
        found = [*_taints(request, flavor), *_labels(request.pod, flavor), *self._topology(request.pod, flavor)]
        return max(found, key=lambda each: each.is_sure, default=None)

    def _topology(self, pod: Pod, flavor: ResourceFlavor) -> Iterator[Mismatch]:
        # A snapshot from before Topologies were kept also lacks each flavor's topologyName.
        if not self._topologies.complete or pod.location.metadata_path is None:
            return
        levels = _levels_asked(pod)
        if levels is None:
            if flavor.topology and self._has_plain_flavor:
                yield Mismatch("only topology")
        elif not flavor.topology:
            yield Mismatch("no topology")
        elif (known := self._topologies.get(flavor.topology)) is not None:
            yield from (Mismatch("no level", level) for level in levels if level not in known)

    @lazy
    def _has_plain_flavor(self) -> bool:
        """Whether some flavor has no Topology. If all have one, Kueue places every pod by topology unasked."""
        return any(flavor and not flavor.topology for flavor in map(self._flavors.get, self._queue.flavors))


def _levels_asked(pod: Pod) -> list[str] | None:
    """The levels that the pod's annotations name. None if it does not ask to be placed by topology."""
    notes = pod.annotations
    keys = [key for key in _LEVEL_ANNOTATIONS if key in notes][:1]
    if _SLICE_LEVEL in notes and _SLICE_SIZE in notes:
        keys.append(_SLICE_LEVEL)
    asks = keys or any(key in notes for key in _WITHOUT_ONE_LEVEL)
    return [label_text(notes[key]) for key in keys] if asks else None


def _taints(request: PodSetRequest, flavor: ResourceFlavor) -> Iterator[Mismatch]:
    if not flavor.node_taints or request.pod.may_inherit("tolerations"):
        return
    written = as_list(request.pod.spec.get("tolerations"))
    spend(16 + (len(written) + len(request.added_tolerations) + len(flavor.tolerations)) * len(flavor.node_taints))
    tolerations = [*map(as_map, written), *request.added_tolerations, *flavor.tolerations]
    for taint in flavor.node_taints:
        if not taint.tolerated_by(tolerations):
            # The ExtendedResourceToleration plugin, if it is on, gives a pod one for each device that it asks for.
            by_plugin = request.is_yet_to_be_made and taint.effect == "NoSchedule" and taint.key in request.per_pod
            yield Mismatch("device taint" if by_plugin else "taint", str(taint))


def _labels(pod: Pod, flavor: ResourceFlavor) -> Iterator[Mismatch]:
    if unmet := rules_out_flavor(pod, flavor.node_labels):
        yield Mismatch("label", f"{unmet.key}={flavor.node_labels[unmet.key]}")


def rules_out_flavor(pod: Pod, labels: Mapping[str, str]) -> Requirement | None:
    """A requirement that these node labels miss, if each of the pod's terms has one. Kueue heeds no other key."""
    terms = pod.placements()
    spend(sum(6 + len(term) for term in terms))
    unmet = [
        next((need for need in term if need.key in labels and not need.accepts(labels[need.key])), None)
        for term in terms
    ]
    return unmet[0] if unmet and all(unmet) else None

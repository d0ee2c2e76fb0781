"""Pods that wait for a volume, or for a ResourceClaim that does not exist."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.device_claims import missing_claims
from gpuwarden.diagnosis.lookups import by_name
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.diagnosis.volume_claims import ClaimUse, bound_volume, claims_used, fault_of
from gpuwarden.diagnosis.volume_reach import affinity_terms, meeting_each, zone_labels, zone_terms
from gpuwarden.json_values import JsonMap, as_text
from gpuwarden.kube.affinity import describe
from gpuwarden.kube.conditions import condition_of
from gpuwarden.kube.identity import name_of, namespace_of
from gpuwarden.kube.selectors import NodeSelectorTerm, Requirement
from gpuwarden.wording import clip, counted, listing, quote
from gpuwarden.workload.gpu_pod import GpuPod

# What the scheduler says of a claim before it looks at any node.
_OF_A_CLAIM = re.compile(
    r'persistentvolumeclaim "[^"]+" (not found|is being deleted|bound to non-existent persistentvolume "[^"]+")'
    r'|waiting for ephemeral volume controller to create the persistentvolumeclaim "[^"]+"'
)
_UNBOUND = "pod has unbound immediate PersistentVolumeClaims"
# What it says of each node that passed its tests of room, in the words of old and new versions.
_OUT_OF_REACH = re.compile(
    r"([0-9]+) node\(s\) (?:had volume node affinity conflict|didn't match PersistentVolume's node affinity"
    r"|had no available volume zone)"
)
_NONE_TO_BIND = re.compile(r"([0-9]+) node\(s\) didn't find available persistent volumes to bind")
_NO_SPACE = re.compile(r"([0-9]+) node\(s\) did not have enough free storage")
# And of each node that the pod itself rules out, however long it waits.
_RULED_OUT = re.compile(
    r"([0-9]+) node\(s\) (?:didn't match Pod's node affinity|had untolerated taint \{(?!node\.kubernetes\.io/))"
)
_ALL_NODES = re.compile(r"0/([0-9]+) nodes are available")
_MOVE_THE_DATA = "copy the data to a claim that those nodes can reach, or add such a node where the volume is"


class _Bound(Struct, frozen=True):
    use: ClaimUse
    volume: JsonMap

    @property
    def choices(self) -> list[list[NodeSelectorTerm]]:
        # The scheduler does not read the zone labels of an ephemeral volume.
        return [affinity_terms(self.volume), [()] if self.use.ephemeral else zone_terms(self.volume)]

    @property
    def needs(self) -> list[NodeSelectorTerm]:
        """For a message."""
        terms = [term for term in affinity_terms(self.volume) if term]
        return terms or [term for term in [zone_labels(self.volume)] if term]


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    for pod in case.waiting:
        yield from missing_claims(pod, cluster)
        if uses := list(dict.fromkeys(claims_used(pod.object))):
            yield from (
                list(_of_claims(pod, uses, cluster))
                or list(_out_of_reach(pod, cluster))
                or _in_the_schedulers_words(pod, uses, cluster)
            )


def placements(pod: GpuPod, cluster: ClusterReader) -> list[NodeSelectorTerm] | None:
    """A node must meet one of these terms to reach all the pod's volumes. None if that cannot be read."""
    bound = _bound_volumes(pod, cluster)
    return None if bound is None else meeting_each(choice for each in bound for choice in each.choices)


def _claims(pod: GpuPod, cluster: ClusterReader) -> dict[ClaimUse, JsonMap] | None:
    """Those of the pod's that exist."""
    uses = list(claims_used(pod.object))
    claims = by_name(cluster, "", "PersistentVolumeClaim", namespace_of(pod.object)) if uses else {}
    return None if claims is None else {use: claims[use.name] for use in uses if use.name in claims}


def _bound_volumes(pod: GpuPod, cluster: ClusterReader) -> list[_Bound] | None:
    if (claims := _claims(pod, cluster)) is None:
        return None
    names = {use: name for use, claim in claims.items() if (name := bound_volume(claim))}
    volumes = by_name(cluster, "", "PersistentVolume") if names else {}
    if volumes is None or not all(name in volumes for name in names.values()):
        return None
    return [_Bound(use, volumes[name]) for use, name in names.items()]


def _of_claims(pod: GpuPod, uses: Sequence[ClaimUse], cluster: ClusterReader) -> Iterator[Reason]:
    claims = by_name(cluster, "", "PersistentVolumeClaim", namespace_of(pod.object))
    if claims is not None:
        yield from filter(None, (fault_of(use, pod.object, claims, cluster) for use in uses))


def _out_of_reach(pod: GpuPod, cluster: ClusterReader) -> Iterator[Reason]:
    bound = [each for each in _bound_volumes(pod, cluster) or () if each.needs]
    inventory = cluster.policy.inventory_in(cluster.facts)
    if not bound or inventory.stale or not (suitable := _suitable(NodeFit(pod, inventory))):
        return

    def is_reached(volumes: list[_Bound]) -> bool:
        terms = meeting_each([pod.placements(), *(choice for each in volumes for choice in each.choices)])
        if terms is None:
            return True
        fit = NodeFit(pod, inventory, terms)
        return any(fit.fitting(())) or any(not fit.untolerated_taints(pool) for pool in fit.unknown_pools())

    if is_reached(bound):
        return
    remedy = _MOVE_THE_DATA + (", unless an autoscaler adds one" if inventory.autoscaled else "")
    alone = [each for each in bound if not is_reached([each])]
    for each in alone:
        where = _where_they_are(suitable, [need.key for term in each.needs for need in term])
        yield Reason(
            "volume",
            f"{each.use} is bound to volume {quote(name_of(each.volume))}, which only nodes with "
            f"{clip(describe(each.needs), 300)} can use; the nodes that could hold the pod have {where}",
            remedy,
        )
    if not alone:
        each_needs = "; ".join(f"{each.use} needs {clip(describe(each.needs), 150)}" for each in bound[:4])
        message = f"no node that could hold the pod reaches all its volumes: {each_needs}"
        yield Reason("volume", message, "copy the data so that all the claims are in one place with such a node")


def _suitable(fit: NodeFit) -> dict[Pool, int]:
    """In each pool, the nodes that could hold the pod if they were empty."""
    return {pool: fit.large_enough(pool, fit.selected(pool)) for pool in fit.fitting(())}


def _where_they_are(suitable: dict[Pool, int], keys: list[str]) -> str:
    def values(key: str) -> set[str]:
        held = ((pool, nodes, value) for pool, nodes in suitable.items() for value in pool.values_of(key))
        return {value for pool, nodes, value in held if nodes & pool.meeting(Requirement(key, "In", (value,)))}

    known = {key: tuple(sorted(found)) for key in dict.fromkeys(keys) if (found := values(key))}
    return " and ".join(str(Requirement(key, "In", found)) for key, found in known.items()) or "no such label"


def _in_the_schedulers_words(pod: GpuPod, uses: Sequence[ClaimUse], cluster: ClusterReader) -> Iterator[Reason]:
    """Only for what we could not see ourselves: its message stays until it next tries the pod."""
    said = as_text(condition_of(pod.object, "PodScheduled").get("message")).partition(" preemption:")[0]
    claims, look = _claims(pod, cluster), f"see `kubectl describe pvc -n {namespace_of(pod.object)}`"
    if claims is None and (found := _OF_A_CLAIM.search(said)):
        yield Reason("volume", f"the scheduler says: {found[0]}", "create the claim, or use another")
        return
    unbound = [use for use in uses if claims is None or not bound_volume(claims[use])]
    if unbound and _UNBOUND in said:
        yield Reason("volume", f"{_one_of(unbound)} is not bound; the scheduler says: {_UNBOUND}", look)
    elif unbound and (_is_all_that(_NONE_TO_BIND, said, pod, cluster) or _is_all_that(_NO_SPACE, said, pod, cluster)):
        message = f"{_one_of(unbound)} can get no volume on a node that could hold the pod; the scheduler says: {said}"
        yield Reason("volume", message, "have storage added on such a node, or use another StorageClass")
    elif _bound_volumes(pod, cluster) is None and (nodes := _is_all_that(_OUT_OF_REACH, said, pod, cluster)):
        bound = [use for use in uses if claims is None or use not in unbound]
        message = f"{_one_of(bound)} is bound out of reach of the {counted(nodes, 'node')} that could hold the pod"
        yield Reason("volume", f"{message}; the scheduler says: {said}", _MOVE_THE_DATA)


def _one_of(uses: Sequence[ClaimUse]) -> str:
    return str(uses[0]) if len(uses) == 1 else f"one of the claims {listing(use.name for use in uses)}"


def _is_all_that(complaint: re.Pattern[str], said: str, pod: GpuPod, cluster: ClusterReader) -> int:
    """The number of nodes with this complaint, if no other could hold the pod; else 0.

    A node that lacks GPUs may have none or may be busy, and the scheduler's words are the same for both.
    """
    nodes, of_all = sum(map(int, complaint.findall(said))), _ALL_NODES.match(said)
    if not (nodes and of_all):
        return 0
    if nodes + sum(map(int, _RULED_OUT.findall(said))) == int(of_all[1]):
        return nodes
    suitable = _suitable(NodeFit(pod, cluster.policy.inventory_in(cluster.facts)))
    are_running = all(pool.spec.nodes for pool in suitable)
    return nodes if are_running and sum(each.bit_count() for each in suitable.values()) == nodes else 0

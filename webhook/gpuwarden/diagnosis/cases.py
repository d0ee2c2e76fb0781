"""Sorts a stream of objects into cases."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct, field

from gpuwarden.diagnosis.case import STARTING, Case, untroubled_state
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.identity import ObjectReference, name_of, namespace_of, reference_to
from gpuwarden.kube.kinds import group_of
from gpuwarden.rules.context import claims_in
from gpuwarden.rules.requests.resource_name_typo import intended_name
from gpuwarden.workload.claims import may_claim_gpus
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.traits import Trait


class _Kept(Struct, frozen=True):
    """Objects are kept encoded, which takes a fifth of the memory."""

    name: str
    lineage: tuple[str, ...]  # its uid, and those of its owners
    encoded: bytes = b""
    state: str = ""  # of a pod that needs no explaining, and so is not kept


def _depth(kept: _Kept) -> int:
    return len(kept.lineage)


class _Family(Struct):
    """A workload and all that it owns."""

    uses_gpus: bool = False
    parts: list[_Kept] = field(default_factory=list)
    pods: list[_Kept] = field(default_factory=list)


class Cases:
    def __init__(self, cluster: ClusterReader) -> None:
        self._scene = cluster
        self._families: dict[ObjectReference, _Family] = {}

    def add(self, obj: JsonMap, top: ObjectReference, owners: Sequence[str]) -> None:
        """Objects that describe no pods are passed over."""
        is_pod = obj["apiVersion"] == "v1" and obj["kind"] == "Pod"
        if not is_pod and not self._scene.policy.workloads.find(group_of(obj), obj["kind"]):
            return
        family = self._families.setdefault(top, _Family())
        family.uses_gpus = family.uses_gpus or self._uses_gpus(obj)
        lineage = (obj["metadata"]["uid"], *owners)
        if is_pod and (state := untroubled_state(obj)):
            family.pods.append(_Kept(name_of(obj), lineage, state=state))
            return
        kept = _Kept(name_of(obj), lineage, msgspec.json.encode(obj))
        (family.pods if is_pod else family.parts).append(kept)

    def of_gpu_workloads(self) -> Iterator[Case]:
        for top, family in sorted(self._families.items(), key=lambda each: (each[0].namespace, each[0].name)):
            if family.uses_gpus:
                yield self._case(top, family, None)

    def of_object(self, obj: JsonMap) -> Case | None:
        """The case of one object and what it owns, if that was added."""
        uid = obj["metadata"]["uid"]
        for family in self._families.values():
            if any(uid in kept.lineage for kept in (*family.parts, *family.pods)):
                return self._case(reference_to(obj), family, uid)
        return None

    def _case(self, subject: ObjectReference, family: _Family, uid: str | None) -> Case:
        parts = [(each, msgspec.json.decode(each.encoded)) for each in sorted(family.parts, key=_depth)]
        pods = [each for each in family.pods if not uid or uid in each.lineage]
        return Case(
            self._scene,
            subject,
            named=uid is not None,
            family=[obj for _, obj in parts],
            own_pods=frozenset(each.name for each in family.pods),
            parts=[obj for each, obj in parts if not uid or uid in each.lineage],
            pods=[msgspec.json.decode(each.encoded) for each in pods if each.encoded],
            untroubled=Counter(each.state for each in pods if each.state),
            starting=[each.lineage[0] for each in pods if each.state == STARTING],
        )

    def _uses_gpus(self, obj: JsonMap) -> bool:
        """A misspelt name counts too: its author meant to ask for a GPU."""
        policy = self._scene.policy
        claims = claims_in(self._scene.facts, namespace_of(obj))
        return any(
            Trait.GPU in pod.traits
            or may_claim_gpus(pod, claims, policy.families)
            or any(intended_name(name, policy.families) for _, name in pod.unknown_names)
            for pod in (GpuPod(obj, location, policy.families) for location in policy.workloads.locations(obj))
        )

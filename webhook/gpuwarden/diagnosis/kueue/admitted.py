"""Workloads that Kueue has admitted and whose pods still do not run, so that their quota is held for nothing."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, RESOURCE_FLAVORS
from gpuwarden.cluster.inventory.fit import meeting_all
from gpuwarden.cluster.scheduling.kueue import gates_of_kueue
from gpuwarden.cluster.scheduling.kueue_flavors import rules_out_flavor
from gpuwarden.cluster.scheduling.kueue_quota import quotas_by_pair
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, job_of
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.kueue.updates import denials, with_node_selector
from gpuwarden.diagnosis.kueue.workloads import Obstacle, admitted_by, charges, pod_sets_of, unfinished_of
from gpuwarden.json_values import JsonMap, as_map, dig
from gpuwarden.kube.locations import pod_locations
from gpuwarden.kube.objects import has_condition, name_of
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.kube.selectors import Requirement, from_labels
from gpuwarden.wording import listing, quote
from gpuwarden.workload.gpu_pod import GpuPod


class Admission(Struct, frozen=True):
    """What Kueue gave to one pod, or to the pods of one template."""

    case: Case
    obj: JsonMap  # the pod, or the job with the template
    workload: JsonMap
    devices: dict[tuple[str, str], Amount]  # by flavor and resource
    labels: JsonMap  # those that Kueue added to the nodeSelector

    @property
    def description(self) -> str:
        flavors = listing(quote(flavor) for flavor, _ in self.devices)
        held = listing(f"{show_amount(resource, amount)} {resource}" for (_, resource), amount in self.devices.items())
        return (
            f"Kueue admitted it to flavor {flavors}{f' ({_shown(self.labels)})' if self.labels else ''}, "
            f"and it holds {held} of ClusterQueue {quote(admitted_by(self.workload))} meanwhile"
        )

    def is_blamed_in(self, refusal: str) -> bool:
        """Whether a refusal of ours names a label that came with the flavor."""
        return any(str(label) in refusal for label in from_labels(self.labels))

    def choose_another_flavor(self, *, was_refused: bool) -> str:
        """The remedy for a wrong flavor. Kueue chooses by the nodeSelector, and allows no change to that now."""
        # A policy that does not refuse this flavor is not the one in force, and cannot vouch for another.
        can_tell = not was_refused or denials(self.obj, self.case.cluster)
        if can_tell and (other := next(self._other_flavors(), None)):
            how = f"with the nodeSelector {_shown(other[1])}, so that Kueue chooses flavor {quote(other[0])}"
        else:
            how = "with a nodeSelector for a model that it may use, in a queue that has such a flavor"
        job = self.case.top or self.obj
        return f"delete {job['kind']} {quote(name_of(job))}, which frees the quota, and create it again {how}"

    def _other_flavors(self) -> Iterator[tuple[str, JsonMap]]:
        """The queue's flavors on which the pod could run, each with the labels that set it apart from the chosen."""
        cluster = self.case.cluster
        queue = cluster.facts.of(CLUSTER_QUEUES).get(admitted_by(self.workload))
        resources = {resource for _, resource in self.devices}
        written = {key: value for key, value in _selector_of(self.obj, self.case).items() if key not in self.labels}
        for name, resource in quotas_by_pair(queue.groups if queue else ()):
            if resource not in resources or not (flavor := cluster.facts.of(RESOURCE_FLAVORS).get(name)):
                continue
            labels = flavor.node_labels
            apart = {key: value for key, value in labels.items() if self.labels.get(key, value) != value}
            moved = with_node_selector(self.obj, labels | written, cluster)
            if (
                apart
                and not _against_flavor(gpu_pod(moved, cluster.policy), labels, cluster)
                and not denials(moved, cluster)
            ):
                yield name, apart


def admission_of(obj: JsonMap, case: Case) -> Admission | None:
    """The admission of a pod or a part of the case, if Kueue has charged it for devices."""
    policy = case.cluster.policy
    workload = next((each for each in unfinished_of([obj, *case.family], case) if has_condition(each, "Admitted")), {})
    devices: dict[tuple[str, str], Amount] = {}
    for flavor, resource, amount in charges(workload):
        if policy.families.find(resource):
            devices[flavor, resource] = devices.get((flavor, resource), 0) + amount
    if not devices:
        return None
    written = {key for each in pod_sets_of(workload) for key in as_map(dig(each, ("template", "spec", "nodeSelector")))}
    labels = {key: value for key, value in _selector_of(obj, case).items() if key not in written}
    return Admission(case, obj, workload, devices, labels)


def _selector_of(obj: JsonMap, case: Case) -> JsonMap:
    """The nodeSelector of a pod or a job. Empty for a job with several templates."""
    locations = pod_locations(obj, case.kinds)
    return as_map(dig(obj, (*locations[0].path, "nodeSelector"))) if len(locations) == 1 else {}


def wrong_flavor(pod: GpuPod, case: Case) -> Obstacle | None:
    """The obstacle of a pod whose node affinity, which Kueue did not see, rules out the flavor that Kueue chose."""
    if gates_of_kueue(pod.object) or not (pod.spec.get("nodeSelector") and pod.spec.get("affinity")):
        return None
    if not (admission := admission_of(pod.object, case)) or not admission.labels:
        return None
    if not (unmet := _against_flavor(pod, admission.labels, case.cluster)):
        return None
    job = job_of(admission.workload)
    return Obstacle(
        f"{job.kind} {quote(job.name)} is in the wrong flavor: "
        f"{admission.description}; but pod {quote(name_of(pod.object))} also requires {unmet}, so no node can take it",
        admission.choose_another_flavor(was_refused=False),
    )


def _against_flavor(pod: GpuPod, labels: JsonMap, cluster: ClusterReader) -> Requirement | None:
    """A requirement of the pod's that the flavor's labels miss, or else every known node that has those labels."""
    if unmet := rules_out_flavor(pod, labels):
        return unmet
    inventory = cluster.policy.affinity_builder(cluster.facts).inventory
    nodes = {pool: meeting_all(pool, from_labels(labels)) for pool in inventory.pools}
    if not any(nodes.values()):
        return None
    missed = [
        next((need for need in term if not any(each & pool.meeting(need) for pool, each in nodes.items())), None)
        for term in pod.placements()
    ]
    return missed[0] if missed and all(missed) else None


def _shown(labels: JsonMap) -> str:
    return listing(map(str, from_labels(labels)))

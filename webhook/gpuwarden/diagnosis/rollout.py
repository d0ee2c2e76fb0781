"""A rolling update whose new pod waits for what the old ones hold."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuwarden.cluster.facts.table import LIMIT_RANGES
from gpuwarden.cluster.scheduling.quota import QuotaStatus, charged_resource, pod_charges, show_charge
from gpuwarden.diagnosis.candidates import Candidates, candidates_of
from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader, pods_by_controller
from gpuwarden.diagnosis.controllers import controlled_by, is_built_in, rolling_out_to
from gpuwarden.diagnosis.creation import Refuser, read_refusal
from gpuwarden.diagnosis.described_pods import gpu_pod
from gpuwarden.diagnosis.node_info import PodInfo
from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap, as_text
from gpuwarden.kube.objects import condition_of, controller_of
from gpuwarden.kube.quantity import show_amount
from gpuwarden.kube.rollout import needs_a_spare_pod
from gpuwarden.wording import counted, listing, quote
from gpuwarden.workload.requests import DefaultedPod

_ONE_AT_A_TIME = "set maxSurge: 0 and maxUnavailable: 1 in strategy.rollingUpdate"
_ALL_AT_ONCE = "set strategy to {type: Recreate}, which stops all the old pods first"


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if not (case.waiting or case.unfilled):
        return
    # While a new pod is starting or an old one is leaving, the rollout may yet go on by itself.
    is_moving = bool(case.untroubled.keys() - {"running", "completed"})
    for deployment in case.family:
        if is_built_in(deployment) and case.kinds.row_of(deployment).rolling_update:
            yield from (replace(each, waiting_may_cure=is_moving) for each in _of_deployment(deployment, case, cluster))


def _of_deployment(deployment: JsonMap, case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if not (newest := rolling_out_to(deployment, case.family)):
        return
    old_sets = [_uid(each) for each in controlled_by(deployment, case.family) if each is not newest]
    by_set = pods_by_controller(cluster, case.namespace)
    old = [each for uid in old_sets for each in by_set.get(uid, ()) if not each.terminating]
    if not old:
        return
    for pod in case.waiting:
        is_new = controller_of(pod.object).get("uid") == _uid(newest)
        if is_new and (candidates := candidates_of(pod, cluster)) and not candidates.will_be_bound:
            yield from _for_nodes(deployment, candidates, old)
    if newest in case.unfilled:
        yield from _for_quota(deployment, newest, old, cluster)


def _uid(obj: JsonMap) -> str:
    return as_text(obj["metadata"]["uid"])


def _for_nodes(deployment: JsonMap, candidates: Candidates, old: list[PodInfo]) -> Iterator[Reason]:
    names = {str(each) for each in old}
    # The nodes may hold other PodInfo objects for the same pods, so match by name.
    on_node = {node: [each for each in node.pods if str(each) in names] for node in candidates.in_service}
    leaving = [each for pods in on_node.values() for each in pods]
    if not any(pods and candidates.has_room(node, leaving) for node, pods in on_node.items()):
        return
    # The controller chooses which old pod to stop, so any one must do.
    enough = sum(candidates.has_room(node, [each]) for node, pods in on_node.items() for each in pods)
    gpu = candidates.accelerators[0]
    held = show_amount(gpu, sum(each.amounts.get(gpu, 0) for each in old))
    message = (
        f"the new pod needs {show_amount(gpu, candidates.amounts[gpu])} {gpu}, and no node has room for it "
        f"beside {_old_pods(old)}, holding {held}"
    )
    yield _stall(deployment, message, any_one_will_do=enough == len(old))


def _for_quota(deployment: JsonMap, newest: JsonMap, old: list[PodInfo], cluster: ClusterReader) -> Iterator[Reason]:
    refusal = read_refusal(as_text(condition_of(newest, "ReplicaFailure").get("message")))
    full_quota = refusal.name if refusal and refusal.by is Refuser.FULL_QUOTA else None
    limit_ranges = cluster.facts.of(LIMIT_RANGES).in_namespace(old[0].namespace)
    charges = pod_charges(DefaultedPod(gpu_pod(newest, cluster.policy), limit_ranges))
    # A PodInfo keeps only requests, so what the old pods would free of a quota on limits is not known.
    charges = {key: amount for key, amount in charges.items() if charged_resource(key)[0] == "requests"}
    for quota in cluster.objects("", "ResourceQuota", old[0].namespace) or ():
        name = quota["metadata"]["name"]
        if name != full_quota or not (excess := QuotaStatus.of(quota).excess(charges)):
            continue
        freed = {key: [each.amounts.get(charged_resource(key)[1], 0) for each in old] for key in excess}
        if all(sum(freed[key]) >= over for key, over in excess.items()):
            key = next(iter(excess))
            message = (
                f"the new pod needs {show_charge(key, charges[key])} {charged_resource(key)[1]}, and ResourceQuota "
                f"{quote(name)} has no room for it beside {_old_pods(old)}, holding {show_charge(key, sum(freed[key]))}"
            )
            yield _stall(deployment, message, any_one_will_do=all(min(freed[key]) >= excess[key] for key in excess))


def _old_pods(old: list[PodInfo]) -> str:
    return f"the {counted(len(old), 'old pod')} ({listing((each.name for each in old), 2)})"


def _stall(deployment: JsonMap, message: str, *, any_one_will_do: bool) -> Reason:
    replicas = deployment["spec"]["replicas"]
    remedy = _ONE_AT_A_TIME if any_one_will_do and needs_a_spare_pod(deployment, replicas) else _ALL_AT_ONCE
    gap = ", and accept a gap in service" if replicas == 1 or remedy == _ALL_AT_ONCE else ""
    return Reason("rollout", f"{message}; the rollout stops no further old pod until a new one is ready", remedy + gap)

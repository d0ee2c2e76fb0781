"""What Kueue's and Volcano's queues have in common: what a workload asks of one, and who else uses it."""

from datetime import datetime

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.pod_info import PodInfo
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.identity import ObjectReference, name_of, namespace_of, owners_of, reference_to
from gpuwarden.kube.quantity import Amount
from gpuwarden.workload.gpu_pod import GpuPod


def devices_asked(case: Case, cluster: ClusterReader) -> list[str]:
    policy = cluster.policy
    written = (
        GpuPod(part, location, policy.families) for part in case.parts for location in policy.workloads.locations(part)
    )
    return list(dict.fromkeys(device.name for pod in (*case.waiting, *written) for device in pod.devices))


def as_holder(obj: JsonMap, held: dict[str, Amount], since: datetime | None) -> PodInfo:
    """A Workload or a PodGroup, under the name of the job that it stands for."""
    namespace, owners, workload = namespace_of(obj), owners_of(obj), reference_to(obj)
    if len(owners) == 1:
        workload = ObjectReference(owners[0]["apiVersion"], owners[0]["kind"], namespace, owners[0]["name"])
    return PodInfo(
        namespace,
        name_of(obj),
        workload,
        controller_uid="",
        node="",
        amounts=held,
        devices={},
        since=since,
        priority=0,
        terminating=False,
        labels={},
        host_ports=frozenset(),
    )

"""What a diagnosis may ask about the cluster as it is now."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.diagnosis.node_info import NodeInfos
from gpuwarden.diagnosis.pod_info import PodInfo
from gpuwarden.json_values import JsonMap
from gpuwarden.policy.compiled import Policy


class ClusterReader(Protocol):
    """Each answer is read when it is first asked for, and kept. None means that we may not read it."""

    policy: Policy  # the default rules, with what the policy teaches about the hardware
    facts: ClusterSnapshot
    now: datetime

    def objects(self, group: str, kind: str, namespace: str = "") -> Sequence[JsonMap] | None:
        """With their status. Empty for a kind that the cluster does not serve."""

    def failed_creations(self, namespace: str) -> Sequence[JsonMap] | None:
        """The Events in which a controller says that it could not create something."""

    def holders(self, namespace: str) -> Sequence[PodInfo]:
        """The pods of a namespace that have not ended, bound or not. A quota counts them all."""

    def occupancy(self) -> NodeInfos | None:
        """Every node, with the pods of all namespaces on it."""

"""ResourceQuotas and LimitRanges."""

from typing import Any

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.kube.quota import LimitRange, Quota, limit_range_faults, quota_faults, read_limit_range, read_quota

RESOURCE_QUOTAS = FactKind(
    group="",
    versions=("v1",),
    kind="ResourceQuota",
    plural="resourcequotas",
    namespaced=True,
    fields=("spec",),  # its status changes with every pod
    read=read_quota,
    shape=Quota,
    faults=quota_faults,
)
LIMIT_RANGES = FactKind(
    group="",
    versions=("v1",),
    kind="LimitRange",
    plural="limitranges",
    namespaced=True,
    fields=("spec",),
    read=read_limit_range,
    shape=LimitRange,
    faults=limit_range_faults,
)

KINDS: tuple[FactKind[Any], ...] = (RESOURCE_QUOTAS, LIMIT_RANGES)

"""Services, for the variables that the kubelet makes from them."""

from typing import Any

from gpuwarden.cluster.facts.kind import FactKind, LearntFrom
from gpuwarden.json_values import JsonMap, as_list, as_map

# By launcher, the Service whose NAME_PORT variable is one that the server reads as a number.
CLASHING_SERVICES = {"vllm": "vllm", "tgi": "master"}


def _has_links(service: JsonMap) -> bool:
    """Only a Service with a cluster IP gives pods variables. One without ports is headless, or a patch."""
    spec = as_map(service.get("spec"))
    headless = "None" in (spec.get("clusterIP"), *as_list(spec.get("clusterIPs")))
    return bool(as_list(spec.get("ports"))) and not headless and spec.get("type") != "ExternalName"


# Services are not watched: a cluster has thousands, and one warning is not worth holding them all in the webhook.
SERVICES = FactKind(
    group="",
    versions=("v1",),
    kind="Service",
    plural="services",
    namespaced=True,
    learnt_from=LearntFrom.MANIFESTS,
    names_that_matter=tuple(CLASHING_SERVICES.values()),
    fields=("spec.type", "spec.clusterIP", "spec.clusterIPs", "spec.ports"),
    read=_has_links,
    shape=bool,
)

KINDS: tuple[FactKind[Any], ...] = (SERVICES,)

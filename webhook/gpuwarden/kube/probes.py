"""The timing, port and path of a container's probes, and whether a service mesh may answer in its place."""

from gpuwarden.json_values import Json, JsonMap, as_list, as_map

PROBE_KINDS = ("startup", "readiness", "liveness")
PROBE_DEFAULTS = {"initialDelaySeconds": 0, "failureThreshold": 3, "periodSeconds": 10, "timeoutSeconds": 1}
# Labels and annotations that ask a service mesh for a sidecar, which then stands between a probe and its container.
_ASKS_FOR_PROXY = (
    "sidecar.istio.io/inject",
    "istio.io/rev",
    "linkerd.io/inject",
    "kuma.io/sidecar-injection",
    "consul.hashicorp.com/connect-inject",
    "dapr.io/enabled",
)
_REFUSALS = (None, False, "false", "disabled")
# Istio's and Linkerd's proxies answer here, and a namespace's label may bring them.
PROXY_PORTS = (15020, 15021, 4191)


def probe_setting(probe: JsonMap, field: str) -> Json:
    """A field of a probe, or what Kubernetes takes if it is absent or 0."""
    return probe.get(field) or PROBE_DEFAULTS[field]


def probe_target(container: JsonMap, kind: str) -> JsonMap:
    """The HTTP, TCP or gRPC part of its probe of a kind such as "startup". Empty if it has none."""
    probe = as_map(container.get(f"{kind}Probe"))
    return as_map(probe.get("httpGet") or probe.get("tcpSocket") or probe.get("grpc"))


def probed_port(container: JsonMap, kind: str) -> int | None:
    """The number of the port at which that probe asks. None if it has none, or names one that is not declared."""
    port = probe_target(container, kind).get("port")
    if type(port) is str:
        declared = map(as_map, as_list(container.get("ports")))
        port = next((each.get("containerPort") for each in declared if each.get("name") == port), None)
    return port if type(port) is int else None


def declares_port(container: JsonMap, port: int | None) -> bool:
    return any(as_map(each).get("containerPort") == port for each in as_list(container.get("ports")))


def asks_for_proxy(labels: JsonMap, annotations: JsonMap) -> bool:
    """Whether a pod asks a service mesh for a sidecar, which may rewrite its probes or answer them."""
    return any(each.get(key) not in _REFUSALS for each in (labels, annotations) for key in _ASKS_FOR_PROXY)

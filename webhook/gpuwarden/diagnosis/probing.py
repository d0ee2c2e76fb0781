"""How long the kubelet lets a probe fail, what it last said of one, and whether one asks at the wrong port."""

from collections.abc import Sequence

from gpuwarden.json_values import JsonMap, as_list, as_text, dig
from gpuwarden.kube.probes import probe_setting, probe_target, probed_port
from gpuwarden.wording import listing, quote

MEND_THE_PORT = "point the probe at the port on which the server listens"
_NOTHING_LISTENS = ("connection refused", "failed to connect")  # the second is gRPC's
_REWRITTEN_BY_ISTIO = "/app-health/"


def seconds_allowed(probe: JsonMap) -> int:
    """The longest that a probe may fail. The kubelet starts no attempt while the last one waits for an answer."""
    attempt = max(probe_setting(probe, "periodSeconds"), probe_setting(probe, "timeoutSeconds"))
    seconds: int = probe_setting(probe, "initialDelaySeconds") + probe_setting(probe, "failureThreshold") * attempt
    return min(seconds, 2**32)  # the product of two fields can overflow a timedelta


def undeclared_port(pod: JsonMap, container: JsonMap, kind: str, answer: str) -> str:
    """Says that a failing probe asks at a port that is not declared, while others are. Empty if it does not.

    A server need not declare its ports, so this is said only if the kubelet's `answer`, if any, shows none there.
    """
    target, own = probe_target(container, kind), as_list(container.get("ports"))
    if not (own and target) or target.get("host") or as_text(target.get("path")).startswith(_REWRITTEN_BY_ISTIO):
        return ""
    port = target["port"]
    if kind != "startup" and probe_target(container, "startup").get("port") == port:  # that probe has passed there
        return ""
    if isinstance(port, str):  # a name is looked up in this container alone
        if probed_port(container, kind):
            return ""
        port, declared = quote(port), [str(each.get("name") or each["containerPort"]) for each in own]
    else:
        containers = (*pod["spec"]["containers"], *as_list(pod["spec"].get("initContainers")))
        in_pod = {each["containerPort"] for other in containers for each in as_list(other.get("ports"))}
        if port in in_pod or (answer and not any(each in answer for each in _NOTHING_LISTENS)):
            return ""
        declared = [str(each["containerPort"]) for each in own]
    return f"its {kind} probe asks at port {port}, but the container declares only {listing(declared)}"


def last_answer(events: Sequence[JsonMap], container: str, kind: str) -> str:
    """The kubelet's last words, not yet redacted, on a container's probe of a kind such as "startup"."""
    for event in reversed(events):
        said, path = as_text(event.get("message")), as_text(dig(event, ("involvedObject", "fieldPath")))
        is_of_probe = event.get("reason") == "Unhealthy" and said.startswith(f"{kind.title()} probe ")
        if is_of_probe and (not path or path.endswith(f"{{{container}}}")):
            return said
    return ""

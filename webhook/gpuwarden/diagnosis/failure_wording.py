"""The kubelet's facts about pods that fail alike, and what to do when no rule knows better."""

from collections.abc import Sequence

from gpuwarden.diagnosis.pod_failures import PodFailure
from gpuwarden.json_values import as_text, dig
from gpuwarden.kube.identity import controller_of, name_of, namespace_of
from gpuwarden.rules.symptom import Failure
from gpuwarden.wording import clip, counted, listing, quote

_LONGEST_MESSAGE = 500
# By the start of the kubelet's reason.
_AFTER_REJECTION = {
    "UnexpectedAdmissionError": "have the platform team check the node's devices and its device plugin",
    "OutOf": "leave the choice of node to one scheduler, without nodeName, or make room on that node",
    "TopologyAffinityError": "ask for no more GPUs and CPUs than one NUMA node has free, or select other nodes",
    "NodeAffinity": "make the pod's selector agree with the node's labels",
}


def facts(alike: Sequence[PodFailure]) -> str:
    """The first speaks for all."""
    first = alike[0]
    pods = f"pod {quote(name_of(first.pod))}" + (f" and {len(alike) - 1} more" if alike[1:] else "")
    details = [first.reason] if first.reason not in ("", "Error", "Failed") else []
    if first.restarts:
        details.append(counted(first.restarts, "restart"))
    ending = f" ({', '.join(details)})" if details else ""
    if first.message:
        ending += f": {clip(' '.join(first.message.split()).rstrip('.'), _LONGEST_MESSAGE)}"
    if not first.container_path:
        nodes = listing(filter(None, (as_text(each.pod["spec"].get("nodeName")) for each in alike)), 3)
        if first.failure is Failure.REJECTED:
            return f"the kubelet of {nodes or 'its node'} rejected {pods}{ending}"
        return f"{pods} failed{f' on {nodes}' if nodes else ''}{ending}"
    kind = "init container" if first.container_path[1] == "initContainers" else "container"
    return f"{kind} {quote(first.container['name'])} of {pods} {_what_happened(first)}{ending}"


def _what_happened(failure: PodFailure) -> str:
    if failure.failure is Failure.NO_IMAGE:
        return f"cannot get its image {quote(failure.container.get('image'))}"
    if failure.failure is Failure.NOT_STARTED:
        return "cannot start"
    if failure.failure is Failure.OUT_OF_MEMORY:
        limit = dig(failure.container, ("resources", "limits", "memory"))
        return f"ran out of memory, with {f'a limit of {limit}' if limit else 'no limit of its own'}"
    return "stopped" if failure.exit_code is None else f"exited with code {failure.exit_code}"


def logs_command(failure: PodFailure) -> str:
    where = f"-n {namespace_of(failure.pod)} {name_of(failure.pod)} -c {failure.container['name']}"
    return f"`kubectl logs {where}{' --previous' * failure.previous}`"


def plain_remedy(failure: PodFailure) -> str:
    events = f"see its events with `kubectl describe pod -n {namespace_of(failure.pod)} {name_of(failure.pod)}`"
    if failure.failure is Failure.NO_IMAGE:
        return "check the image's name and tag, and the pod's imagePullSecrets and imagePullPolicy"
    if failure.failure is Failure.OUT_OF_MEMORY:
        return "raise its memory request and limit (this is the node's memory, not the GPU's), or use less"
    if failure.failure in (Failure.CRASHED, Failure.KILLED):
        return f"read {logs_command(failure)}"
    if failure.failure is Failure.NOT_STARTED:
        return f"mend what the kubelet names; {events}"
    known = (remedy for start, remedy in _AFTER_REJECTION.items() if failure.reason.startswith(start))
    anew = "" if controller_of(failure.pod) else "; a failed pod never restarts, so create it again"
    return next(known, events) + anew

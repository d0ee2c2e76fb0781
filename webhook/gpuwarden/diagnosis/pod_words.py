"""How a reason names pods, and sends the reader to their logs."""

from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import name_of, namespace_of
from gpuwarden.wording import quote

MEND_THE_ERROR = "mend that error; for what led to it, "


def pod_and_others(first: JsonMap, total: int) -> str:
    return f"pod {quote(name_of(first))}" + (f" and {total - 1} more" if total > 1 else "")


def container_of_pod(container: JsonMap, pod: JsonMap) -> str:
    return f"container {quote(container['name'])} of pod {quote(name_of(pod))}"


def logs_command(pod: JsonMap, container: str, *, previous: bool = False) -> str:
    return f"`kubectl logs -n {namespace_of(pod)} {name_of(pod)} -c {container}{' --previous' * previous}`"

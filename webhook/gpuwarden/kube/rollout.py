"""The arithmetic of a Deployment's rolling update."""

from gpuwarden.json_values import Json, JsonMap, KeyPath, dig
from gpuwarden.regex import regex

REVISION: KeyPath = ("metadata", "annotations", "deployment.kubernetes.io/revision")
STRATEGY: KeyPath = ("spec", "strategy")
ROLLING_UPDATE: KeyPath = (*STRATEGY, "rollingUpdate")
_PERCENT = regex(r"([0-9]{1,10})%")


def needs_a_spare_pod(deployment: JsonMap, replicas: int) -> bool:
    """Whether an update must start a new pod before it stops an old one.

    The controller rounds maxSurge up and maxUnavailable down. If both come to 0, it stops one old pod.
    """
    if dig(deployment, (*STRATEGY, "type")) not in (None, "", "RollingUpdate"):
        return False
    surge = _in_hundredths(dig(deployment, (*ROLLING_UPDATE, "maxSurge")), replicas)
    unavailable = _in_hundredths(dig(deployment, (*ROLLING_UPDATE, "maxUnavailable")), replicas)
    return surge is not None and unavailable is not None and surge > 0 and unavailable // 100 == 0


def _in_hundredths(value: Json, replicas: int) -> int | None:
    """A number or percentage of pods in hundredths of a pod, so that nothing is rounded. None if it is neither."""
    if type(value) is int:
        return value * 100
    percent = _PERCENT.fullmatch("25%" if value is None else value if type(value) is str else "")
    return int(percent[1]) * replicas if percent else None

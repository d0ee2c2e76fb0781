"""A pod's requests and limits once the API server and the namespace's LimitRanges have filled in their defaults."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from gpuwarden.json_values import Json, as_map, dig
from gpuwarden.kube.kinds import PodShape, group_of
from gpuwarden.kube.pod import EPHEMERAL, Container, Pod
from gpuwarden.kube.quantity import Amount, quantity_or_none
from gpuwarden.kube.quota import LimitRange, Quantities

# None stands for a value that is there, but whose amount we cannot tell.
Amounts = dict[str, Amount | None]
COMPUTE = ("cpu", "memory")
# Their controllers make pods from the template, and set no resources on its containers.
_GROUPS_THAT_ADD_NOTHING = frozenset(
    ("kubeflow.org", "jobset.x-k8s.io", "leaderworkerset.x-k8s.io", "batch.volcano.sh", "ray.io")
)


class Resources(Struct, frozen=True):
    requests: Amounts
    limits: Amounts

    @property
    def sections(self) -> dict[str, Amounts]:
        """Both, by their keys in a container's `resources`."""
        return {"requests": self.requests, "limits": self.limits}


class DefaultedPod:
    """Where something else may complete the pod, nothing is filled in, and each amount is only a lower bound."""

    def __init__(self, pod: Pod, limit_ranges: Mapping[str, LimitRange], *, is_patch: bool = False) -> None:
        self.pod = pod
        self.is_whole = not is_patch and (not pod.partial or _runs_as_written(pod))
        limits = [limit for each in limit_ranges.values() for limit in each.limits if self.is_whole]
        defaults = Resources(_agreed(each.default_request for each in limits), _agreed(each.default for each in limits))
        self.written = {each: self._written(each) for each in pod.containers if each.role is not EPHEMERAL}
        self.containers = {
            container: Resources(defaults.requests | own.requests, defaults.limits | own.limits)
            for container, own in self.written.items()
        }
        self.pod_level = self._pod_level() if "resources" in pod.spec else Resources({}, {})
        self.of_containers = summed = self._of_containers()
        # Without the overhead, which a quota charges and a LimitRange does not.
        self.total = Resources(summed.requests | self.pod_level.requests, summed.limits | self.pod_level.limits)

    def _pod_level(self) -> Resources:
        """`spec.resources`. Given any limit there, a missing request is the containers' total, or else the limit."""
        requests, limits = (_amounts(dig(self.pod.spec, ("resources", section))) for section in ("requests", "limits"))
        if limits and self.is_whole:
            requests = limits | self._sum({each: own.requests for each, own in self.written.items()}) | requests
        return Resources(*({name: each[name] for name in COMPUTE if name in each} for each in (requests, limits)))

    def _of_containers(self) -> Resources:
        if len(self.containers) == 1:
            return next(iter(self.containers.values()))
        return Resources(
            self._sum({container: each.requests for container, each in self.containers.items()}),
            self._sum({container: each.limits for container, each in self.containers.items()}),
        )

    def _written(self, container: Container) -> Resources:
        requests, limits = _amounts(container.requests), _amounts(container.limits)
        # A missing request equals its limit. Another part may hold a lower one, but never for a device.
        implied = {name: amount for name, amount in limits.items() if self.is_whole or "/" in name}
        return Resources(implied | requests, limits)

    def _sum(self, amounts: Mapping[Container, Amounts]) -> Amounts:
        known = self.pod.effective(lambda each: {name: n or 0 for name, n in amounts.get(each, {}).items()})
        unknown = {name: None for each in amounts.values() for name, amount in each.items() if amount is None}
        return {**known, **unknown}


def _runs_as_written(pod: Pod) -> bool:
    group = group_of(pod.object)
    is_known = group in _GROUPS_THAT_ADD_NOTHING or (group, pod.object.get("kind")) == ("argoproj.io", "Rollout")
    return is_known and pod.shape is PodShape.PARTIAL


def _amounts(written: Json) -> Amounts:
    return {name: quantity_or_none(raw) for name, raw in as_map(written).items()}


def _agreed(defaults: Iterable[Quantities]) -> Amounts:
    """Where two LimitRanges give different defaults, Kubernetes does not say which one wins."""
    agreed: Amounts = {}
    for each in defaults:
        for name, amount in _amounts(each).items():
            agreed[name] = amount if agreed.get(name, amount) == amount else None
    return agreed

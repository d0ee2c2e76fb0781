"""What a workload asks of a queue, and the words for asking too much."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.cluster.inventory.fit import requests_of
from gpuwarden.json_values import KeyPath
from gpuwarden.kube.quantity import Amount, show_amount
from gpuwarden.kube.workload import PodSet
from gpuwarden.wording import clip, counted, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.gpu_workload import GpuWorkload

PODS = "pods"  # a queue can cap the number of pods as if it were a resource


class Ask(Struct, frozen=True):
    """Pods of one set that must be admitted at once."""

    pod_set: PodSet
    pod: GpuPod
    pods: int
    each: Mapping[str, Amount]  # what one of them requests

    def total(self, resource: str) -> Amount:
        return self.pods * self.each.get(resource, 0)

    def path_of(self, resource: str) -> KeyPath:
        for container in self.pod.containers:
            if requests_of(container).get(resource):
                return container.resource_path("limits" if resource in container.limits else "requests", resource)
        return self.pod.anchor


def asks_of(workload: GpuWorkload, pods: Sequence[GpuPod]) -> list[Ask]:
    """For each set that has pods, the fewest that it can run with, which may be none."""
    asks = []
    for pod_set, pod in zip(workload.pod_sets, pods, strict=True):
        if pod_set.count != 0:
            each = {name: amount for name, amount in pod.effective(requests_of).items() if amount}
            # Other rules speak of an amount that makes no sense.
            for device in pod.devices:
                if not device.usable:
                    each.pop(device.name, None)
            asks.append(Ask(pod_set, pod, pod_set.least or 0, each if pod_set.shares_pods else {**each, PODS: 1}))
    return asks


def admissions(workload: GpuWorkload, asks: Sequence[Ask], *, as_gang: bool) -> Iterator[list[Ask]]:
    """Each group of pods that the queue must take in one go: the gang, and then those that come apart from it."""
    gang, apart = [], []
    for ask in asks:
        if as_gang and ask.pods and not workload.runs_later(ask.pod_set):
            gang.append(ask)
        else:
            apart.append([ask if as_gang and ask.pods else replace(ask, pods=1)])
    if gang:
        yield gang
    yield from apart


class Shortage(Struct, frozen=True):
    asks: Sequence[Ask]  # those that share the quota
    resource: str
    needed: Amount
    most: Amount

    @property
    def excess(self) -> Amount:
        """It never rises when an update asks for less."""
        return Fraction(self.needed) / (self.most + 1)

    @property
    def path(self) -> KeyPath:
        largest = max(self.asks, key=lambda ask: ask.total(self.resource))
        one_fits = largest.each.get(self.resource, 0) <= self.most
        return largest.pod_set.count_path if largest.pods > 1 and one_fits else largest.path_of(self.resource)

    @property
    def most_shown(self) -> str:
        return show_amount(self.resource, self.most) if self.most else "none"

    def need(self, workload: GpuWorkload) -> str:
        """The opening of a message: Job "train" needs 32 GPUs at once."""
        if self.resource.endswith("/gpu") and self.needed.denominator == 1:
            amount = counted(int(self.needed), "GPU")
        else:
            amount = f"{show_amount(self.resource, self.needed)} {clip(self.resource)}"
        first, *others = self.asks
        if not others and self.needed == first.each.get(self.resource):
            role = f" of {quote(first.pod_set.name)}" if first.pod_set.name else ""
            return f"{workload} needs {amount}" + ("" if workload.pod_count == 1 else f" for each pod{role}")
        elastic = any(ask.pods < (ask.pod_set.count or 0) for ask in self.asks)
        return f"{workload} needs {'at least ' * elastic}{amount} at once"

    def remedy(self, limits: Mapping[str, Amount], owner: str) -> str:
        """`limits` has all that bounds these pods, so that the advice does not run into the next limit."""
        raise_it = f"have the platform team raise {owner}"
        first, *others = self.asks
        if not self.most:
            return f"use another queue, or {raise_it}"
        fitting = min((limits[name] // each for name, each in first.each.items() if name in limits), default=0)
        if fitting and not others:
            elastic = first.pods < (first.pod_set.count or 0)
            return f"{'let it start with' if elastic else 'run'} at most {counted(fitting, 'pod')}, or {raise_it}"
        in_all = " in all" if others or first.pods > 1 else ""
        return f"ask for {self.most_shown} or less{in_all}, or {raise_it}"


def from_thousandths(amount: int) -> Amount:
    return Fraction(amount, 1000) if amount % 1000 else amount // 1000


def shortage_of(asks: Sequence[Ask], limits: Mapping[str, Amount]) -> Shortage | None:
    """Devices come first, since a message is about the first thing that is short."""
    for resource in sorted(limits, key=lambda name: "/" not in name):
        if (needed := sum(ask.total(resource) for ask in asks)) > limits[resource]:
            return Shortage([ask for ask in asks if ask.total(resource)], resource, needed, limits[resource])
    return None

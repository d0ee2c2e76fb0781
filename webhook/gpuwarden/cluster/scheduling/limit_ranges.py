"""The ways in which a namespace's LimitRanges make the API server refuse a pod."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import Amount, is_extended_resource, parse_quantity
from gpuwarden.kube.quota import Limit, LimitRange
from gpuwarden.work import spend
from gpuwarden.workload.requests import DefaultedPod, Resources


class Breach(Struct, frozen=True):
    """A bound of a LimitRange that one value breaks. A bound also demands that the value is stated."""

    of: Literal["max", "min", "ratio", "unstated"]
    section: str  # requests or limits
    resource: str
    amount: Amount = 0
    bound: Amount = 0


def bounded(
    pod: DefaultedPod, limit_ranges: Mapping[str, LimitRange]
) -> Iterator[tuple[str, Limit, Container | None, Resources]]:
    """Each LimitRange's name and item, with each container that the item bounds, or None for the pod's total."""
    for name, limit_range in limit_ranges.items():
        for limit in limit_range.limits:
            if limit.type == "Pod":
                yield name, limit, None, pod.total
            elif limit.type == "Container":
                yield from ((name, limit, container, resources) for container, resources in pod.containers.items())


def breaches(limit: Limit, resources: Resources, *, is_whole: bool) -> Iterator[Breach]:
    """The item's bounds that these resources break. If a controller may still add values, only a max is judged."""
    spend(12 + 10 * (len(limit.max) + len(limit.min) + len(limit.ratio)))
    sections = resources.sections
    for name, text in limit.max.items():
        if (largest := max(each.get(name) or 0 for each in sections.values())) > (most := parse_quantity(text)):
            yield Breach("max", "limits", name, largest, most)
    if not is_whole:
        return
    for name, text in limit.min.items():
        for section, amounts in sections.items():
            if (amount := amounts.get(name)) is not None and amount < (least := parse_quantity(text)):
                yield Breach("min", section, name, amount, least)
    for name, text in limit.ratio.items():
        ratio, request, ceiling = parse_quantity(text), resources.requests.get(name), resources.limits.get(name)
        if request is not None and ceiling is not None and not (request and 0 < ceiling <= ratio * request):
            yield Breach("ratio", "requests", name, request, ratio)
    for section, bounds in (("requests", limit.min), ("limits", limit.max)):
        yield from (Breach("unstated", section, name) for name in bounds | limit.ratio if name not in sections[section])


def invalid_by_defaults(pod: DefaultedPod) -> Iterator[tuple[Container, str, Amount, Amount | None]]:
    """Each container, resource, request and limit that a LimitRange's defaults make invalid."""
    for container, resources in pod.containers.items():
        written = pod.written[container]
        for name, request in resources.requests.items():
            if request is None or name in written.limits:
                continue
            limit, is_device = resources.limits.get(name), is_extended_resource(name)
            clashes = limit is not None and (request > limit or (is_device and request != limit))
            if clashes or (is_device and name not in resources.limits and name not in written.requests):
                yield container, name, request, limit


def defaults_over_pod_level(pod: DefaultedPod) -> Iterator[Breach]:
    """The pod-level values that its containers exceed once they have their defaults."""
    for section, amounts in pod.pod_level.sections.items():
        for name, bound in amounts.items():
            if section == "requests":
                amount = pod.of_containers.requests.get(name) or 0
            else:
                amount = max((each.limits.get(name) or 0 for each in pod.containers.values()), default=0)
            if bound is not None and amount > bound and pod.containers != pod.written:
                yield Breach("max", section, name, amount, bound)

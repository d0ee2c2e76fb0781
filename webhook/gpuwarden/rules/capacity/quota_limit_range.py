"""Why a namespace's LimitRanges would refuse a pod."""

from collections.abc import Iterator, Mapping

from gpuwarden.json_values import KeyPath
from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import parse_quantity, show_amount, show_number
from gpuwarden.kube.quota import Limit, LimitRange
from gpuwarden.kube.resource_names import is_extended_resource
from gpuwarden.rules.base import Certainty, Violation, certain_unless
from gpuwarden.wording import clip, quote
from gpuwarden.workload.requests import DefaultedPod, Resources


def limit_range_refusals(
    defaulted: DefaultedPod, limit_ranges: Mapping[str, LimitRange], *, defaults_known: bool
) -> Iterator[Violation]:
    """`defaults_known` is false where a LimitRange or a webhook that we do not see may supply a missing value."""
    for name, limit_range in limit_ranges.items():
        for limit in limit_range.limits:
            bounds = _Bounds(limit, name, is_whole=defaulted.is_whole, defaults_known=defaults_known)
            if limit.type == "Pod":
                yield from bounds.refusals("the pod", defaulted.total, defaulted.pod.path)
            elif limit.type == "Container":
                for container, resources in defaulted.containers.items():
                    yield from bounds.refusals(str(container), resources, container.resources_path)
    if limit_ranges and defaulted.is_whole:
        for container, resources in defaulted.containers.items():
            yield from _clashes_with_defaults(container, defaulted.written[container], resources)
        yield from _defaults_over_pod_level(defaulted)


class _Bounds:
    def __init__(self, limit: Limit, name: str, *, is_whole: bool, defaults_known: bool) -> None:
        self.limit = limit
        self.source = f"LimitRange {quote(name)}"
        self.per = f"per {limit.type.lower()}"
        self.is_whole = is_whole
        self.defaults_known = defaults_known

    def refusals(self, who: str, resources: Resources, path: KeyPath) -> Iterator[Violation]:
        yield from self._over_max(who, resources, path)
        if self.is_whole:  # a value that is added later could meet the other bounds
            yield from self._under_min(who, resources, path)
            yield from self._over_ratio(who, resources, path)
            yield from self._unstated(who, resources, path)

    def _over_max(self, who: str, resources: Resources, path: KeyPath) -> Iterator[Violation]:
        for name, text in self.limit.max.items():
            most, amount = parse_quantity(text), max(section.get(name) or 0 for section in resources.sections.values())
            if amount > most:
                shown = show_amount(name, most)
                yield Violation(
                    f"{who} asks for {show_amount(name, amount)} {clip(name)}, "
                    f"and {self.source} allows at most {shown} {self.per}",
                    f"ask for {shown} or less, or have the LimitRange's max raised",
                    (*path, "limits", name),
                    key=f"{self.source} {who} max {name}",
                    excess=amount - most,
                )

    def _under_min(self, who: str, resources: Resources, path: KeyPath) -> Iterator[Violation]:
        for name, text in self.limit.min.items():
            least = parse_quantity(text)
            for section, amounts in resources.sections.items():
                if (amount := amounts.get(name)) is not None and amount < least:
                    shown = show_amount(name, least)
                    yield Violation(
                        f"{who} has {show_amount(name, amount)} in {section}.{clip(name)}, "
                        f"and {self.source} demands at least {shown} {self.per}",
                        f"ask for {shown} or more",
                        (*path, section, name),
                        certainty=self._certainty_of_totals,
                        key=f"{self.source} {who} min {name}",
                        excess=least - amount,
                    )

    def _over_ratio(self, who: str, resources: Resources, path: KeyPath) -> Iterator[Violation]:
        for name, text in self.limit.ratio.items():
            ratio, request, limit = parse_quantity(text), resources.requests.get(name), resources.limits.get(name)
            if request is not None and limit is not None and not (request and 0 < limit <= ratio * request):
                yield Violation(
                    f"{who} has a request of {show_amount(name, request)} and a limit of {show_amount(name, limit)} "
                    f"for {clip(name)}, and {self.source} allows a ratio of at most {show_number(ratio)}",
                    "set both above zero, and closer together",
                    (*path, "requests", name),
                    certainty=self._certainty_of_totals,
                    key=f"{self.source} {who} ratio {name}",
                )

    def _unstated(self, who: str, resources: Resources, path: KeyPath) -> Iterator[Violation]:
        limit = self.limit
        for (section, amounts), bounds in zip(resources.sections.items(), (limit.min, limit.max), strict=True):
            for name in bounds | limit.ratio:
                if name not in amounts:
                    zero_will_do = "/" in name and name not in limit.min and name not in limit.ratio
                    yield Violation(
                        f"{who} has no {section}.{clip(name)}, which {self.source} bounds {self.per} and so demands",
                        f"set resources.{section}.{clip(name)}{', to 0 if it needs none' * zero_will_do}",
                        path,
                        certainty=certain_unless(not self.defaults_known),
                        key=f"{self.source} {who} {section} {name}",
                    )

    @property
    def _certainty_of_totals(self) -> Certainty:
        """A default for another container would add to a pod's totals."""
        return certain_unless(self.limit.type == "Pod" and not self.defaults_known)


def _clashes_with_defaults(container: Container, written: Resources, resources: Resources) -> Iterator[Violation]:
    """Defaults are filled in blindly, and can make a container that the API server calls invalid."""
    for name, request in resources.requests.items():
        if request is None or name in written.limits:
            continue
        limit, is_device = resources.limits.get(name), is_extended_resource(name)
        if limit is not None and (request > limit or (is_device and request != limit)):
            problem = f"gets a default limit of {show_amount(name, limit)} from a LimitRange"
        elif is_device and name not in resources.limits and name not in written.requests:
            problem = "no limit, since a LimitRange gives it only the request"
        else:
            continue
        yield Violation(
            f"{container} has a request of {show_amount(name, request)} {clip(name)} and {problem}, which is invalid",
            f"set resources.limits.{clip(name)} to {show_amount(name, request)}",
            container.resource_path("requests", name),
            key=f"default {container} {name}",
        )


def _defaults_over_pod_level(defaulted: DefaultedPod) -> Iterator[Violation]:
    stated = defaulted.pod_level
    for section, amounts in stated.sections.items():
        for name, bound in amounts.items():
            if section == "requests":
                amount = defaulted.of_containers.requests.get(name) or 0
            else:
                amount = max((each.limits.get(name) or 0 for each in defaulted.containers.values()), default=0)
            if bound is not None and amount > bound and defaulted.containers != defaulted.written:
                yield Violation(
                    f"with a LimitRange's defaults its containers have {show_amount(name, amount)} in "
                    f"{section}.{name}, over the pod's own {show_amount(name, bound)}, which is invalid",
                    f"set {name} on each container, or raise the pod's resources.{section}.{name}",
                    (*defaulted.pod.path, "resources", section, name),
                    certainty=Certainty.POSSIBLE,  # Kubernetes versions differ in how they default the pod's own
                    key=f"pod-level {section} {name}",
                )

"""One GPUPolicy, compiled for matching."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.documents.problems import Problem
from gpuwarden.json_values import JsonMap, as_text
from gpuwarden.kube.objects import NAME_LABEL, known_names
from gpuwarden.kube.pod import Container
from gpuwarden.kube.selectors import matches
from gpuwarden.policy.files import ExemptionSpec, Match, PolicySpec
from gpuwarden.policy.globs import Globs
from gpuwarden.rules.node_choice import MODEL_LABEL_OPTION
from gpuwarden.rules.registry import Mode, Rule
from gpuwarden.workload.gpu_pod import GpuPod


def _globs(globs: Iterable[str] | None) -> Globs | None:
    return None if globs is None else Globs(globs)


def on_one_line(text: str) -> str:
    """The text without the line breaks that YAML's block styles leave in a sentence."""
    return " ".join(text.split())


def is_set(option: object) -> bool:
    """Whether a value gives a rule something to do. Null, false and empty ones do not; a cap of 0 does."""
    return option is not False and option not in (None, "", (), {})


def service_account(spec: JsonMap) -> str:
    return as_text(spec.get("serviceAccountName")) or as_text(spec.get("serviceAccount")) or "default"


class Exemption:
    """One entry of a policy's `exemptions`, compiled for matching."""

    def __init__(self, spec: ExemptionSpec, place: Problem, policy_expires: date | None = None) -> None:
        self.spec = spec
        self.last_day = min(filter(None, (spec.expires, policy_expires)), default=None)
        self.place = place  # where it is written; the message is empty
        self.source = f"{place.file}:{place.line}"
        self.namespaces = _globs(spec.namespaces)
        self.names = _globs(spec.names)
        self._accounts = _globs(spec.service_accounts)
        self._images = _globs(spec.images)
        self._selector = spec.pod_selector.term() if spec.pod_selector else ()

    def has_lapsed(self, today: date) -> bool:
        return self.last_day is not None and today > self.last_day

    def covers(self, pod: GpuPod, container: Container | None, namespace: str, today: date) -> bool:
        """Whether it holds for this pod today. The caller has matched its namespaces and rules."""
        if self.has_lapsed(today):
            return False
        if self.names and not any(name in self.names for name in known_names(pod.object)):
            return False
        if self._accounts:
            account = service_account(pod.spec)
            if not any(
                form in self._accounts for form in (account, f"{namespace}/{account}", f"{namespace}:{account}")
            ):
                return False
        if self._images:
            # Adding one container with an exempt image must not exempt the others.
            concerned = [container] if container else list(pod.devices_of) or pod.containers
            if not concerned or not all(as_text(each.raw.get("image")) in self._images for each in concerned):
                return False
        return matches(self._selector, pod.labels)


class RuleChange(Struct, frozen=True):
    """What one policy says of one rule."""

    mode: Mode | None
    options: dict[str, Any]
    place: Problem  # where it is written; the message is empty
    help: str = ""
    quiet: bool | None = None

    @property
    def only_changes_messages(self) -> bool:
        """Whether it only sets what authors are told, by `help` or `quiet`, and neither the mode nor an option."""
        return (bool(self.help) or self.quiet is not None) and not (self.mode or self.options)

    def gives_any(self, options: Iterable[str]) -> bool:
        """Whether it sets one of these options to something."""
        return any(is_set(self.options.get(name)) for name in options)


class Layer(Struct, eq=False, dict=True):
    """One GPUPolicy: what it says of each rule, its exemptions, and where and until when it holds."""

    name: str
    file: str
    spec: PolicySpec
    rules: dict[str, RuleChange]
    exemptions: list[Exemption]
    custom_rules: Sequence[Rule] = ()
    expires_line: int | None = None

    def __post_init__(self) -> None:
        self.help = on_one_line(self.spec.help)
        match = self.spec.match or Match()
        self._namespaces = _globs(match.namespaces)
        self._excluded = Globs(match.exclude_namespaces)
        self.namespace_selector = match.namespace_selector.term() if match.namespace_selector else ()
        self._by_name = tuple(need for need in self.namespace_selector if need.key == NAME_LABEL)
        self._by_labels = tuple(need for need in self.namespace_selector if need.key != NAME_LABEL)
        self.pod_selector = match.pod_selector.term() if match.pod_selector else ()

    @property
    def last_day(self) -> date:
        """The last day on which it holds: the last day there is, if it does not expire."""
        return self.spec.expires or date.max

    def has_lapsed(self, today: date) -> bool:
        return today > self.last_day

    def without_rules(self) -> "Layer":
        """What it says about the hardware, which includes the node label that names a model."""
        rule_id, option = MODEL_LABEL_OPTION
        change, rules = self.rules.get(rule_id), {}
        if change and option in change.options:
            rules[rule_id] = RuleChange(None, {option: change.options[option]}, change.place)
        return Layer(self.name, self.file, replace(self.spec, enforcement=None), rules, [])

    def at_expiry(self, message: str) -> Problem:
        """The message, placed where `expires` is written."""
        return Problem(self.file, self.expires_line, message)

    def takes_namespace(self, namespace: str) -> bool:
        return (self._namespaces is None or namespace in self._namespaces) and namespace not in self._excluded

    def holds_in(self, namespace: str, labels: Mapping[str, str] | None) -> bool | None:
        """Whether it matches the namespace, by name and by labels. None if that depends on labels that are unknown."""
        if not self.takes_namespace(namespace) or (
            self._by_name and not matches(self._by_name, {NAME_LABEL: namespace})
        ):
            return False
        if not self._by_labels:
            return True
        return None if labels is None else matches(self._by_labels, labels)


def in_laying_order(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    """The layers by priority and then by name, so that each overrides those before it."""
    return tuple(sorted(layers, key=lambda layer: (layer.spec.priority, layer.name)))

"""The GPUPolicyTest format."""

from datetime import date
from typing import Annotated, Any, Literal

from gpuwarden.documents.typed import Spec, about
from gpuwarden.policy.files import Metadata
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import is_custom
from gpuwarden.wording import unknown

_Action = Literal["deny", "warn", "audit", "fix"]


class Expectation(Spec, kw_only=True, frozen=True):
    verdict: Literal["allow", "deny"] | None = None
    rules: Annotated[
        tuple[str, ...] | dict[str, _Action] | None, about("exactly the rules that speak; as a map, with their actions")
    ] = None
    result: Annotated[dict[str, Any] | None, about("fields of the object after fixes; null for one that is absent")] = (
        None
    )
    unchanged: Annotated[bool | None, about("whether no fix applies")] = None

    def __post_init__(self) -> None:
        if self.verdict is None and self.rules is None and not self.result and self.unchanged is None:
            raise ValueError("the case expects nothing; give verdict, rules, result or unchanged")
        built_in = (rule_id for rule_id in self.rules or () if not is_custom(rule_id))  # others need the policies
        if wrong := next((rule_id for rule_id in built_in if rule_id not in RULES), None):
            raise ValueError(unknown("rule", wrong, RULES))


class Case(Spec, kw_only=True, frozen=True):
    name: str
    namespace: Annotated[str, about("for an object that names none")] = "default"
    namespace_labels: dict[str, str] | None = None
    today: Annotated[date | None, about("the day on which it is judged; default: the real one")] = None
    object: Annotated[dict[str, Any] | None, about("the object, inline")] = None
    file: Annotated[str, about("a manifest, relative to this file")] = ""
    expect: Expectation

    def __post_init__(self) -> None:
        if (self.object is None) != bool(self.file):
            raise ValueError("give either object or file")
        if self.object is not None and not all(type(self.object.get(key)) is str for key in ("apiVersion", "kind")):
            raise ValueError("the object needs an apiVersion and a kind")


class PolicyTestSpec(Spec, kw_only=True, frozen=True):
    policies: Annotated[tuple[str, ...], about("files or folders, relative to this file")] = ()
    nodes: Annotated[str, about("a node list, relative to this file")] = ""
    cluster: Annotated[tuple[str, ...], about("files or folders of cluster facts, relative to this file")] = ()
    cases: Annotated[tuple[Case, ...], about("the cases", min_length=1)]


class PolicyTestFile(Spec, kw_only=True, frozen=True):
    api_version: Literal["gpuwarden.io/v1"]
    kind: Literal["GPUPolicyTest"]
    metadata: Metadata
    spec: PolicyTestSpec

"""Label requirements, as label selectors and node affinity use them."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from msgspec import Struct

from gpuwarden.documents.typed import Spec, about
from gpuwarden.json_values import Json, JsonMap, as_list, as_map, as_text
from gpuwarden.regex import regex
from gpuwarden.wording import clip, listing
from gpuwarden.work import spend

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
LABEL_VALUE = regex(_NAME)
QUALIFIED_NAME = rf"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{_NAME}$"
LabelKey = Annotated[str, about("a label key", pattern=QUALIFIED_NAME)]
_INT64 = regex(r"[-+]?[0-9]{1,18}")
# The key that stands for matchFields' metadata.name. It holds a space, so no label can have it.
NODE_NAME = "node name"


class Requirement(Struct, frozen=True, order=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no such label, meets the requirement."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator in ("Exists", "DoesNotExist"):
            return (value is None) == (operator == "DoesNotExist")
        if (has := as_integer(value)) is None or (bound := self.bound) is None:
            return False
        return has > bound if operator == "Gt" else has < bound

    @property
    def bound(self) -> int | None:
        """The number in a well-formed Gt or Lt."""
        return as_integer(self.values[0]) if self.operator in ("Gt", "Lt") and len(self.values) == 1 else None

    @property
    def steps(self) -> int:
        """The work of testing one value, as `work.spend` counts it."""
        return 8 if self.operator in ("Gt", "Lt") else 1 + len(self.values) // 8

    def implies(self, other: "Requirement") -> bool:
        if self.key != other.key:
            return False
        if self.operator == "In":
            return all(map(other.accepts, self.values))
        return self == other

    @property
    def section(self) -> str:
        return "matchFields" if self.key == NODE_NAME else "matchExpressions"

    def is_legal(self) -> bool:
        """Whether the API server would take it in a node affinity."""
        if self.key == NODE_NAME:
            return self.operator in ("In", "NotIn") and len(self.values) == 1
        counts = {"Exists": 0, "DoesNotExist": 0, "Gt": 1, "Lt": 1}
        counts |= dict.fromkeys(("In", "NotIn"), max(len(self.values), 1))
        return (
            counts.get(self.operator) == len(self.values)
            and re.fullmatch(QUALIFIED_NAME, self.key) is not None
            and all(LABEL_VALUE.fullmatch(value) for value in self.values if value)
        )

    def to_json(self) -> JsonMap:
        expression: JsonMap = {"key": "metadata.name" if self.key == NODE_NAME else self.key, "operator": self.operator}
        if self.values:
            expression["values"] = list(self.values)
        return expression

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={clip(self.values[0])}"
        return f"{self.key} {self.operator}" + (f" [{listing(self.values)}]" if self.values else "")


NodeSelectorTerm = tuple[Requirement, ...]


class Expression(Spec, kw_only=True, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} {'takes no' if self.values else 'needs'} values")


def label_selector(match_labels: dict[str, str], match_expressions: Iterable[Expression]) -> NodeSelectorTerm:
    """The requirements of a label selector that a policy gives."""
    expressions = (Requirement(each.key, each.operator, each.values) for each in match_expressions)
    return (*from_labels(match_labels), *expressions)


def as_integer(text: str | None) -> int | None:
    """The number that Gt and Lt read in a value, if there is one."""
    return int(text) if text is not None and _INT64.fullmatch(text) else None


def label_text(value: Json) -> str:
    """A label or annotation value as text, also where a file left a number unquoted."""
    if type(value) is str:
        return value
    return str(value).lower() if isinstance(value, int | float) else ""


def from_labels(labels: Json) -> NodeSelectorTerm:
    return tuple([Requirement(key, "In", (label_text(value),)) for key, value in as_map(labels).items()])


def from_expressions(expressions: Json, key: str | None = None) -> NodeSelectorTerm:
    return tuple(
        [
            Requirement(
                key or as_text(item.get("key")),
                as_text(item.get("operator")),
                tuple(map(label_text, as_list(item.get("values")))),
            )
            for item in map(as_map, as_list(expressions))
        ]
    )


def from_label_selector(selector: JsonMap) -> NodeSelectorTerm:
    """The requirements in an object's `matchLabels` and `matchExpressions`."""
    return from_labels(selector.get("matchLabels")) + from_expressions(selector.get("matchExpressions"))


def from_node_name(name: str) -> Requirement:
    """The requirement that only the node of this name meets."""
    return Requirement(NODE_NAME, "In", (name,))


def from_node_term(term: Json) -> NodeSelectorTerm:
    term = as_map(term)
    expressions = from_expressions(term.get("matchExpressions"))
    if "matchFields" in term:
        return expressions + from_expressions(term["matchFields"], NODE_NAME)
    return expressions


def node_term(term: NodeSelectorTerm, base: JsonMap | None = None) -> JsonMap:
    """The term as it is written in a pod, added to what `base` already says."""
    written = dict(base or {})
    for need in term:
        written[need.section] = [*as_list(written.get(need.section)), need.to_json()]
    return written


def matches(term: Iterable[Requirement], labels: Mapping[str, Json]) -> bool:
    return all(need.accepts(label_text(labels[need.key]) if need.key in labels else None) for need in term)


def contradicts(term: NodeSelectorTerm, wanted: Requirement) -> Requirement | None:
    """The requirement of the term that leaves no label value for `wanted`, if there is one."""
    spend(4 + len(term) // 4)
    same_key = [need for need in term if need.key == wanted.key]
    if wanted.operator != "In":
        pinned = (need for need in same_key if need.operator == "In")
        return next((need for need in pinned if not any(map(wanted.accepts, need.values))), None)
    left = wanted.values
    for need in same_key:
        spend(len(left) * need.steps)
        left = tuple(filter(need.accepts, left))
        if not left:
            return need
    return None


def first_contradiction(term: NodeSelectorTerm, wanted: NodeSelectorTerm) -> Requirement | None:
    for need in wanted if term else ():
        if found := contradicts(term, need):
            return found
    return None

"""Taints and tolerations."""

from collections.abc import Collection
from typing import Literal, get_args

from gpuwarden.documents.typed import Spec
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig
from gpuwarden.kube.metadata import check_label
from gpuwarden.kube.objects import Faults, wrong_type
from gpuwarden.kube.selectors import LabelKey, label_text
from gpuwarden.regex import regex
from gpuwarden.wording import unknown
from gpuwarden.work import spend

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
_EFFECTS: tuple[str, ...] = get_args(Effect)
BARRING_EFFECTS = ("NoSchedule", "NoExecute")  # these keep a pod off the node; the third only discourages it
_INTEGER = regex(r"0|-?[1-9][0-9]{0,18}")


class Taint(Spec, kw_only=True, frozen=True):
    key: str
    value: str = ""
    effect: Effect

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"

    def tolerated_by(self, tolerations: Collection[JsonMap]) -> bool:
        spend(4 + len(tolerations))
        return any(
            toleration.get("effect") in (None, "", self.effect)
            and toleration.get("key") in (None, "", self.key)
            and self._value_meets(toleration)
            for toleration in tolerations
        )

    def _value_meets(self, toleration: JsonMap) -> bool:
        operator, value = toleration.get("operator"), label_text(toleration.get("value"))
        if operator not in ("Gt", "Lt"):
            return operator == "Exists" or value == self.value
        if not (_INTEGER.fullmatch(self.value) and _INTEGER.fullmatch(value)):
            return False
        return int(self.value) > int(value) if operator == "Gt" else int(self.value) < int(value)


class Toleration(Spec, kw_only=True, frozen=True):
    """A toleration that a policy gives to pods. It is held to the API server's own checks."""

    key: LabelKey = ""
    operator: Literal["Equal", "Exists"] | None = None
    value: str = ""
    effect: Effect | None = None
    toleration_seconds: int | None = None

    def __post_init__(self) -> None:
        if self.operator == "Exists" and self.value:
            raise ValueError("with operator: Exists, give no value")
        if self.operator != "Exists" and not self.key:
            raise ValueError("give a key, or operator: Exists to tolerate every taint")
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds needs effect: NoExecute")
        if abs(self.toleration_seconds or 0) >= 2**63:
            raise ValueError("tolerationSeconds is too large")
        if self.key:
            check_label(self.key, self.value)

    def is_covered_by(self, tolerations: Collection[JsonMap]) -> bool:
        """Whether one of a pod's tolerations takes every taint that this one takes, for however long."""
        spend(4 + len(tolerations))
        return any(
            (each.get("effect") or self.effect) == self.effect
            and (each.get("key") or self.key) == self.key
            and (each.get("operator") == "Exists" or self._has_value_of(each))
            for each in tolerations
        )

    def _has_value_of(self, other: JsonMap) -> bool:
        are_equal = self.operator != "Exists" and other.get("operator") in (None, "", "Equal")
        return are_equal and label_text(other.get("value")) == self.value


def read_taints(taints: Json) -> tuple[Taint, ...]:
    """The taints in an object's list, less those with PreferNoSchedule, which keep no pod away."""
    return tuple(
        Taint(key=as_text(taint.get("key")), value=label_text(taint.get("value")), effect=taint["effect"])
        for taint in map(as_map, as_list(taints))
        if taint.get("effect") in BARRING_EFFECTS
    )


def read_tolerations(tolerations: Json) -> tuple[JsonMap, ...]:
    """A list of tolerations with every value as text."""
    return tuple({key: label_text(value) for key, value in as_map(each).items()} for each in as_list(tolerations))


def taint_faults(obj: JsonMap, path: KeyPath) -> Faults:
    yield from wrong_type(obj, path, list)
    for at, taint in enumerate(as_list(dig(obj, path))):
        if (effect := as_map(taint).get("effect")) not in _EFFECTS:
            yield (*path, at), unknown("taint effect", effect, _EFFECTS)

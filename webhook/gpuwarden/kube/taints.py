"""Taints and tolerations."""

from collections.abc import Iterable
from typing import Literal

from gpuwarden.documents.paths import JsonMap
from gpuwarden.documents.typed import Spec
from gpuwarden.kube.selectors import label_text


class Taint(Spec, kw_only=True, frozen=True):
    key: str
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"

    def tolerated_by(self, tolerations: Iterable[JsonMap]) -> bool:
        return any(
            toleration.get("effect") in (None, "", self.effect)
            and toleration.get("key") in (None, "", self.key)
            and (toleration.get("operator") == "Exists" or label_text(toleration.get("value")) == self.value)
            for toleration in tolerations
        )

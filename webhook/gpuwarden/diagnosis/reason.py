"""What a diagnosis answers."""

from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

from gpuwarden.kube.identity import ObjectReference

# In the order in which to act on them: mending a later one achieves nothing while an earlier one holds.
Cause = Literal[
    "refused",
    "never-fits",
    "rollout",
    "quota",
    "queue",
    "gated",
    "volume",
    "failed",
    "stranded",
    "fragmented",
    "busy",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)


class Reason(Struct, frozen=True):
    cause: Cause
    message: str
    remedy: str
    rule: str = ""  # the rule whose finding it repeats
    blockers: tuple[str, ...] = ()  # namespace/name of pods whose end, all together, would make room


class Explanation(Struct, frozen=True):
    subject: ObjectReference
    stuck: bool
    state: str  # such as "2 pods are running, 1 is not scheduled"
    reasons: list[Reason]
    # What Kubernetes itself says of the pods that no reason explains.
    reported: list[str]
    waiting_pods: int = 0
    since: datetime | None = None  # when the first of them began to wait

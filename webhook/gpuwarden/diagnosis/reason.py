"""The table of reasons, and what a diagnosis answers."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from gpuwarden.kube.objects import ObjectReference
from gpuwarden.wording import clauses

_LONGEST_UNSPLIT = 100
LONGEST_WORDS = 500  # of what Kueue or Volcano says, where a reason repeats it


class Cause(Struct, frozen=True):
    """One row of the table of reasons."""

    found_by: Sequence[str]  # modules of this package, each with a function `reasons(case, cluster)`
    hidden_by: Sequence[str] = ()  # earlier reasons. While one of them holds, this one is not looked for.


# While a volume is in the way, no room that others make would get the pod bound. And in a stalled rollout it is the
# workload's own pods that hold the room.
_ROOM_IS_NO_HELP = ("volume", "rollout")
# By code, in the order in which to act on them: mending a later one achieves nothing while an earlier one holds.
CAUSES = {
    "refused": Cause(["refused", "queue"]),
    "node": Cause(["node"]),
    "never-fits": Cause(["never_fits"]),
    "rollout": Cause(["rollout"]),
    "quota": Cause(["quota"]),
    "queue": Cause(["queue"]),
    "gated": Cause(["gated"]),
    "volume": Cause(["volume"]),
    "failed": Cause(["failed"]),
    "scale-up": Cause(["scale_up"], hidden_by=("volume",)),
    "stranded": Cause(["room"], hidden_by=_ROOM_IS_NO_HELP),
    "fragmented": Cause(["room", "devices"], hidden_by=_ROOM_IS_NO_HELP),
    "busy": Cause(["room", "devices", "scale_up"], hidden_by=_ROOM_IS_NO_HELP),
    "not-ready": Cause(["not_ready"]),
    "operator": Cause(["operator"], hidden_by=("refused", "quota", "queue", "gated", "failed", "not-ready")),
}


class Reason(Struct, frozen=True):
    """One thing that keeps a workload from running, with its remedy."""

    cause: str  # a code in CAUSES
    message: str
    remedy: str
    rule: str = ""  # the rule whose finding it repeats
    blockers: tuple[str, ...] = ()  # namespace/name of pods whose end, all together, would make room
    evidence: str = ""  # the decisive line of a log, an event or a status, redacted
    failure: str = ""  # the sort of failure where one is known, such as gpu-out-of-memory. JSON calls it `cause`
    link: str = ""  # where a policy's own signature says to read more
    details: tuple[str, ...] = ()  # further facts, such as who holds what. Each is a clause, and gets a line of its own
    waiting_may_cure: bool = False  # as when GPUs are busy or a node is starting
    holds_up: tuple[str, ...] = ()  # the uids of pods that have a node, and that it keeps from starting

    def __post_init__(self) -> None:
        if self.cause not in CAUSES:
            raise ValueError(f"the reason {self.cause!r} has no row in {__name__}.CAUSES")

    @property
    def whole_message(self) -> str:
        """The message with its details, as one sentence."""
        return "; ".join((self.message, *self.details))

    @property
    def lines(self) -> list[str]:
        """The cause, and then each further fact, to be shown one to a line."""
        fits_a_line = len(self.message) <= _LONGEST_UNSPLIT
        return [*([self.message] if fits_a_line else clauses(self.message)), *self.details]


class Explanation(Struct, frozen=True):
    """All that `why` says of one workload."""

    subject: ObjectReference
    stuck: bool
    state: str  # such as "1 pod not scheduled, 2 pods running"
    reasons: list[Reason]
    # What Kubernetes itself says of the pods that no reason explains.
    reported: list[str]
    since: datetime | None = None  # when it began to wait
    running_pods: int = 0  # that are ready
    cautions: list[Reason] = []  # what may be wrong. These do not make it stuck

"""What a rule gives back. The engine turns each Violation into a Finding."""

from collections.abc import Sequence
from enum import Enum, IntEnum, auto

from msgspec import Struct

from gpuwarden.json_values import KeyPath
from gpuwarden.kube.edits import Edit
from gpuwarden.kube.pod import Container
from gpuwarden.kube.quantity import Amount
from gpuwarden.workload.launch.words import At


class Certainty(Enum):
    POSSIBLE = "possible"  # the object may well be good, so this never goes beyond a warning
    CERTAIN = "certain"  # the rule's mode decides
    FATAL = "fatal"  # the pod would be scheduled and then fail, so it is refused even in `warn` mode


def certain_unless(doubt: bool) -> Certainty:
    return Certainty.POSSIBLE if doubt else Certainty.CERTAIN


class Applies(Enum):
    ANYWHERE = auto()  # to a file by `gpuwarden fix`, and to each pod by the webhook
    IN_FILE = auto()  # the API server refuses the template as written, so no pod is ever there to patch


class Fix(Struct, frozen=True):
    edits: Sequence[Edit]
    applies: Applies = Applies.ANYWHERE


class FixStage(IntEnum):
    """Fixes run in this order, and each sees what the earlier ones wrote."""

    LEGACY_EXTRAS = auto()  # first, while the old resource name still shows that the pod is a legacy one
    RESOURCE_NAMES = auto()
    LIMITS = auto()
    CHOSEN_MODELS = auto()
    ALLOWED_NODES = auto()
    TOLERATIONS = auto()  # after the affinity, which decides whose taints matter
    POD_FIELDS = auto()
    ENVIRONMENT = auto()


class Violation(Struct, frozen=True):
    problem: str
    remedy: str
    path: KeyPath
    container: Container | None = None
    fix: Fix | None = None
    certainty: Certainty = Certainty.CERTAIN
    # What makes it the same violation before and after an update, within its container or pod.
    # By default that is the path. Never put an amount here: that is for `excess`.
    key: str = ""
    # How far something is over a bound. An update may keep or lessen an old excess, but not raise it.
    excess: Amount = 0
    # The flag or variable within the command line at `path`. A report then shows nothing else of that line.
    at: At | None = None

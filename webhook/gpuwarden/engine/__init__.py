"""One object in, one verdict out: the same for the webhook, the command line and the audit. No I/O."""

from gpuwarden.engine.review import evaluate
from gpuwarden.engine.verdict import ACTIONS, Action, Finding, Verdict
from gpuwarden.rules.context import Origin, Phase, Request

__all__ = ["ACTIONS", "Action", "Finding", "Origin", "Phase", "Request", "Verdict", "evaluate"]

"""What the chart's accounts must be allowed to read, from the table of facts."""

from collections.abc import Iterable
from typing import Any

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.cluster.facts.table import FACT_KINDS, NAMESPACES, NODES, WATCHED_KINDS
from gpuwarden.json_values import JsonMap

# Every release's role may list these, and most verdicts rest on them. Any other kind that is forbidden is just unknown.
REQUIRED_KINDS = (NODES, NAMESPACES)


def chart_rules() -> JsonMap:
    """The content of the chart's files/facts.json."""
    return {"watch": _by_group(WATCHED_KINDS), "audit": _by_group(FACT_KINDS)}


def _by_group(kinds: Iterable[FactKind[Any]]) -> list[JsonMap]:
    plurals: dict[str, list[str]] = {}
    for kind in kinds:
        plurals.setdefault(kind.group, []).append(kind.plural)
    return [{"group": group, "resources": resources} for group, resources in plurals.items()]

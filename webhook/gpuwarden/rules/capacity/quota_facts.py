"""The ResourceQuotas and LimitRanges that are known to be in the namespace under review."""

from collections.abc import Mapping
from typing import TypeVar

from gpuwarden.cluster.facts.kind import FactKind
from gpuwarden.kube.quota import LimitRange, Quota
from gpuwarden.rules.context import RuleContext

T = TypeVar("T", Quota, LimitRange)


def in_force(kind: FactKind[T], context: RuleContext) -> Mapping[str, T]:
    """A checked file that names no namespace is filed under `default`, but may be meant for any: it is left out."""
    facts = context.facts(kind)
    found = facts.in_namespace(context.namespace)
    if facts.listed or context.namespace != "default":
        return found
    return {name: each for name, each in found.items() if each.names_namespace}

"""The rules in their groups. Each folder of rules/ is one, and its docstring reads "Title: what it is about."."""

import sys

from msgspec import Struct

from gpuwarden.rules import RULES
from gpuwarden.rules.registry import Rule


class Group(Struct, frozen=True):
    title: str
    about: str
    rules: list[Rule]


def rule_groups() -> list[Group]:
    by_package: dict[str, list[Rule]] = {}
    for rule in RULES.values():
        by_package.setdefault(rule.checks[0].run.__module__.rpartition(".")[0], []).append(rule)
    groups = []
    for package, rules in by_package.items():
        title, _, about = (sys.modules[package].__doc__ or "").partition(": ")
        groups.append(Group(title, about[:1].upper() + about[1:], rules))
    return sorted(groups, key=lambda group: group.title.lower())

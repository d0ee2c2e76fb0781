"""All the rules at once: as docs/rules.md, and as the policy file policies/defaults.yaml."""

import inspect
import sys
from collections.abc import Iterator

import msgspec

from gpuwarden.cluster.facts.table import CLAIMS_AND_GROUPS
from gpuwarden.report.rule_pages import Group, rule_groups, rule_page
from gpuwarden.rules.registry import COMMON_KEYS, Rule

_INTRODUCTION = """\
# Rules

<!-- Written by scripts/generate from webhook/gpuwarden/rules/. Edit the rule, not this page. -->

Every message starts with its rule's id in brackets. Find that id below, or run `gpuwarden explain RULE`.

- **Default** is the rule's [mode](policy.md#modes) until a [policy](policy.md) sets another.
- **Cluster facts** are nodes, quotas, queues and [the like](cluster-facts.md). A rule that *needs* them has
  little or nothing to say without them. One that *uses* them works without, and is more exact with them.
- **Can fix** means that the rule has the mode `fix`, in which it repairs what it finds.

| Rule | Default | What it finds | Cluster facts | Can fix |
|---|---|---|---|---|"""
_HEAD = """\
# yaml-language-server: $schema=../docs/schema.json
# Written by scripts/generate from webhook/gpuwarden/rules/.
#
# What holds with no policy at all, written out. Copy it, and keep only the lines that you change.
# `gpuwarden explain RULE` says why a rule exists and which options it has.
# A rule that is off by default is a comment that shows how to switch it on, as a written `off` would
# outlast options given in a later file.
apiVersion: gpuwarden.io/v1
kind: GPUPolicy
metadata:
  name: defaults
spec:
  priority: -1000   # below your own files, so that it overrides none of them
  rules:
"""
_COMMENT_COLUMN = 34


def default_policy() -> str:
    groups = sorted(rule_groups(), key=lambda group: group.package)
    return _HEAD + "\n".join("".join(f"    {line}\n" for line in _lines(group)) for group in groups)


def _lines(group: Group) -> Iterator[str]:
    for line in inspect.cleandoc(sys.modules[group.package].__doc__ or "").splitlines():
        yield f"# {line}".rstrip()
    yield from map(_entry, sorted(group.rules, key=lambda rule: rule.default == "off"))


def _entry(rule: Rule) -> str:
    if rule.default == "off":
        mode = "fix" if "fix" in rule.modes else rule.mode_when_on
        switched_on = mode if rule.example.options == "{}" else " ".join(rule.example.options.split())
        entry = f"# {rule.id}: {switched_on}"
    else:
        entry = f"{rule.id}: {rule.default}"
    options = [field.encode_name for field in msgspec.structs.fields(rule.options) if field.name not in COMMON_KEYS]
    return f"{entry:{_COMMENT_COLUMN}}  # options: {', '.join(options)}" if options else entry


def reference() -> str:
    """The text of docs/rules.md."""
    rows, sections = [], []
    for group in rule_groups():
        anchor = group.title.lower().replace(" ", "-")
        rows += [f"| **[{group.title}](#{anchor})** | | **{group.about}** | | |", *map(_row, group.rules)]
        sections += [f"## {group.title}\n\n{group.about}\n", *(rule_page(rule, "###") for rule in group.rules)]
    return "\n".join([_INTRODUCTION, *rows, "", *sections])


def _row(rule: Rule) -> str:
    can_fix = "yes" if "fix" in rule.modes else "no"
    return f"| [{rule.id}](#{rule.id}) | {rule.default} | {rule.summary} | {_use_of_facts(rule)} | {can_fix} |"


def _use_of_facts(rule: Rule) -> str:
    if rule.example.pools or rule.example.cluster:  # even its own example shows nothing without them
        return "needs"
    # Claims and pod groups are part of the workload, though they are kept as facts.
    return "uses" if rule.reads.difference(CLAIMS_AND_GROUPS) else "no"

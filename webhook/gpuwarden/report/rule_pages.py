"""A rule's documentation, for `gpuwarden explain` and docs/rules.md alike."""

import inspect
import json
from collections.abc import Iterator

import msgspec

from gpuwarden.cluster.facts.table import CLAIMS
from gpuwarden.report.custom_rule_page import custom_rule_page
from gpuwarden.report.rule_groups import rule_groups
from gpuwarden.rules.registry import COMMON_KEYS, Rule

_INTRODUCTION = """\
# Rules

<!-- Written by scripts/generate from webhook/gpuwarden/rules/. Edit the rule, not this page. -->

Every message starts with its rule's id in brackets. Find that id below, or run `gpuwarden explain RULE`.

- **Default** is the rule's [mode](policy.md#modes) until a [policy](policy.md) sets another.
- **Cluster facts** are nodes, quotas, queues and [the like](inventory.md#cluster-facts). A rule that *needs* them has
  little or nothing to say without them. One that *uses* them works without, and is more exact with them.
- **Can fix** means that the rule has the mode `fix`, in which it repairs what it finds.

| Rule | Default | What it finds | Cluster facts | Can fix |
|---|---|---|---|---|"""


def _options(rule: Rule) -> Iterator[str]:
    (_,), definitions = msgspec.json.schema_components([rule.options])
    for name, option in definitions[rule.options.__name__]["properties"].items():
        if name not in COMMON_KEYS:
            default = option.get("default")
            suffix = f" (default: `{json.dumps(default)}`)" if default not in (None, [], ()) else ""
            yield f"- `{name}`: {option['description']}{suffix}"


def rule_page(rule: Rule, heading: str = "##") -> str:
    if rule.definition:
        return custom_rule_page(rule.definition)
    example = rule.example
    default = f"`{rule.default}`"
    if rule.default == "off" and list(_options(rule)):
        default += f" (`{rule.mode_when_on}` once a policy gives options)"
    parts = [
        f"{heading} {rule.id}",
        f"{rule.summary}.",
        f"Default: {default}. Modes: {', '.join(f'`{mode}`' for mode in rule.modes)}.",
        inspect.cleandoc(rule.documentation),
    ]
    if options := list(_options(rule)):
        parts += ["Options:", "\n".join(options)]
    if example.options != "{}":
        parts.append(f"The examples assume `{rule.id}: {example.options}`.")
    if example.pools:
        parts.append(f"The examples assume this pool: `{example.pools}`.")
    if example.cluster:
        parts += ["The examples assume that the cluster has:", f"```yaml\n{example.cluster}```"]
    parts += ["Bad:", f"```yaml\n{example.bad}```", "Good:", f"```yaml\n{example.good}```"]
    return "\n\n".join(parts) + "\n"


def _use_of_facts(rule: Rule) -> str:
    if rule.example.pools or rule.example.cluster:  # even its own example shows nothing without them
        return "needs"
    # Claims are part of the workload, though they are kept as facts.
    return "uses" if rule.reads.difference(CLAIMS) else "no"


def _row(rule: Rule) -> str:
    can_fix = "yes" if "fix" in rule.modes else "no"
    return f"| [{rule.id}](#{rule.id}) | {rule.default} | {rule.summary} | {_use_of_facts(rule)} | {can_fix} |"


def reference() -> str:
    rows, sections = [], []
    for group in rule_groups():
        anchor = group.title.lower().replace(" ", "-")
        rows += [f"| **[{group.title}](#{anchor})** | | **{group.about}** | | |", *map(_row, group.rules)]
        sections += [f"## {group.title}\n\n{group.about}\n", *(rule_page(rule, "###") for rule in group.rules)]
    return "\n".join([_INTRODUCTION, *rows, "", *sections])

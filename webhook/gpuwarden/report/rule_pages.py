"""The rules' documentation, for docs/rules.md, `gpuwarden explain`, SARIF and an editor's hover alike."""

import inspect
import json
import sys
import textwrap
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from gpuwarden.engine.oversized import SIZE_LIMIT
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import COMMON_KEYS, Definition, Rule
from gpuwarden.wording import printable

_ABOUT_CUSTOM = "A custom rule. Its expression must be true of each GPU {subject} that its policy matches."

# size-limit is reported like a rule but is none, so its page is written here.
SIZE_LIMIT_SUMMARY = "An object that is too large to judge"
SIZE_LIMIT_TEXT = """\
The work of one review is bounded by limits on the number of values, pod templates, containers, tolerations and the
like. Each is far above what people write. An object past one is neither judged nor patched, and the finding names the
limit. Make the object smaller, or split it.

This is no rule: no mode or exemption lifts it, since padding would then be a way past every `deny`. The object is
admitted if judging it could not have led to a refusal, or if an update only winds it down. docs/limits.md lists the
limits."""
SIZE_LIMIT_PAGE = f"## {SIZE_LIMIT}\n\n{SIZE_LIMIT_SUMMARY}.\n\n{SIZE_LIMIT_TEXT}\n"


class Group(Struct, frozen=True):
    """The rules of one folder of rules/, whose docstring reads "Title: what it is about"."""

    title: str
    about: str
    rules: list[Rule]
    package: str = ""


def rule_groups() -> list[Group]:
    by_package: dict[str, list[Rule]] = {}
    for rule in RULES.values():
        by_package.setdefault(rule.checks[0].run.__module__.rpartition(".")[0], []).append(rule)
    groups = []
    for package, rules in by_package.items():
        title, _, about = (sys.modules[package].__doc__ or "").partition(": ")
        groups.append(Group(title, about[:1].upper() + about[1:], rules, package))
    return sorted(groups, key=lambda group: group.title.lower())


def page_of(name: str, rules: Mapping[str, Rule]) -> str:
    """The page for the id that starts a message."""
    return SIZE_LIMIT_PAGE if name == SIZE_LIMIT else rule_page(rules[name])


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


def _options(rule: Rule) -> Iterator[str]:
    (_,), definitions = msgspec.json.schema_components([rule.options])
    for name, option in definitions[rule.options.__name__]["properties"].items():
        if name not in COMMON_KEYS:
            default = option.get("default")
            suffix = f" (default: `{json.dumps(default)}`)" if default not in (None, [], ()) else ""
            yield f"- `{name}`: {option['description']}{suffix}"


def custom_rule_page(definition: Definition) -> str:
    parts = [
        f"## {definition.id}",
        _ABOUT_CUSTOM.format(subject=definition.subject),
        f"Default: `{definition.mode}`. Modes: `deny`, `warn`, `audit`, `off`.",
        textwrap.indent(_fields(definition), "    "),  # as code, so that none of it is read as Markdown
    ]
    return "\n\n".join(parts) + "\n"


def custom_rule_text(definition: Definition) -> str:
    return f"{_ABOUT_CUSTOM.format(subject=definition.subject)}\n\n{_fields(definition)}"


def _fields(definition: Definition) -> str:
    fields = {
        "policy": f"{definition.policy} ({definition.place})",
        "kinds": ", ".join(definition.kinds),
        "expression": definition.expression.strip(),
        "message": definition.message,
        "remedy": definition.remedy,
        "help": definition.help,
    }
    return "\n".join(
        f"{name}: " + "\n  ".join(map(printable, text.splitlines())) for name, text in fields.items() if text
    )

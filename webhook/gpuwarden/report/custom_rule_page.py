"""A custom rule's documentation, for `gpuwarden explain` and SARIF."""

import textwrap

from gpuwarden.rules.registry import Definition
from gpuwarden.wording import printable

_ABOUT = "A custom rule. Its expression must be true of each GPU workload that its policy matches."


def custom_rule_text(definition: Definition) -> str:
    return f"{_ABOUT}\n\n{_fields(definition)}"


def custom_rule_page(definition: Definition) -> str:
    parts = [
        f"## {definition.id}",
        _ABOUT,
        f"Default: `{definition.mode}`. Modes: `deny`, `warn`, `audit`, `off`.",
        textwrap.indent(_fields(definition), "    "),  # as code, so that none of it is read as Markdown
    ]
    return "\n\n".join(parts) + "\n"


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

import click

from gpuwarden.cli.options import policy_option
from gpuwarden.cli.terminal import wants_colour
from gpuwarden.documents.problems import UserError
from gpuwarden.engine.oversized import SIZE_LIMIT
from gpuwarden.offline.project import find_project
from gpuwarden.policy.custom_rules import undefined
from gpuwarden.policy.loading import load_policy
from gpuwarden.report.rule_pages import Group, page_of, rule_groups
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import is_custom
from gpuwarden.wording import printable, unknown

_IDS = [*RULES, SIZE_LIMIT]


@click.command()
@click.argument("rule", required=False, shell_complete=lambda _c, _p, start: [r for r in _IDS if r.startswith(start)])
@policy_option
def explain(rule: str | None, policies: tuple[str, ...]) -> None:
    """List the rules, or explain one.

    RULE is the id in brackets that starts a message, such as shared-memory. With no RULE, each line gives a rule's id,
    its default mode, its group and what it finds.

    --policy adds that policy's custom rules. Without it, a custom RULE is looked for in the project file's policies.
    """
    name = (rule or "").strip("[]")
    rules = RULES
    if policies:
        rules = load_policy(*policies).rules
    elif is_custom(name):
        rules = find_project().rule_paths().load()[0].rules
    if rule is None:
        custom = Group("Custom", "", [each for each in rules.values() if is_custom(each.id)])
        for group in (*rule_groups(), custom):
            for each in group.rules:
                click.echo(printable(f"{each.id:<23} {each.default:<6}{group.title:<12} {each.summary}"))
        return
    if is_custom(name) and name not in rules:
        hint = "" if policies else "; name its policy with --policy"
        raise UserError(undefined(name, list(filter(is_custom, rules))) + hint)
    if name not in rules and name != SIZE_LIMIT:
        raise UserError(unknown("rule", rule, [*rules, SIZE_LIMIT]))
    page = page_of(name, rules)
    if wants_colour():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(page, code_theme="ansi_dark"))
    else:
        click.echo(page, nl=False)

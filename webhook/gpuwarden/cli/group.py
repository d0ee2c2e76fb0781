"""The list of commands. A command's module is imported only when it is run."""

import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from gpuwarden.documents.problems import UserError
from gpuwarden.version import __version__
from gpuwarden.wording import printable, unknown

# The headings of --help, each with its commands in the order in which people need them.
_COMMANDS_BY_USER = {
    "If you write workloads": ("check", "fix", "why", "explain", "lsp"),
    "If you write policies": ("policy", "sandbox", "inventory", "snapshot", "llm"),
    "If you run the cluster": ("audit", "doctor", "serve", "registration", "certs", "export", "version"),
}
_LISTED = sorted(name for names in _COMMANDS_BY_USER.values() for name in names)
_HIDDEN = ("helper",)  # `serve` starts it


def _command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"gpuwarden.cli.{name}"), name)
    return command


def _summary(name: str) -> str:
    """The first sentence of a command's help, whole."""
    return _command(name).get_short_help_str(limit=sys.maxsize)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_LISTED)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*_LISTED, *_HIDDEN):
            if not ctx.resilient_parsing:
                ctx.fail(printable(unknown("command", cmd_name, _LISTED)))
            return None
        return _command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _LISTED))
        for heading, names in _COMMANDS_BY_USER.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(name)) for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except (UserError, OSError) as error:
            for line in str(error).split("\n"):
                click.echo(f"error: {printable(line)}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="gpuwarden", message="%(prog)s %(version)s")
def cli() -> None:
    """Stop GPU mistakes at `kubectl apply`, find them in your files, and say why a job is not running.

    Start with `gpuwarden check PATH` or `gpuwarden why`. To see the webhook at work, try `gpuwarden sandbox`.

    Exit status: 0 all is well, 1 the command found a fault, 2 bad usage, policy or input, 130 interrupted.
    """
    if not gc.isenabled():
        gc.freeze()  # the command's modules are loaded by now, and they stay
        gc.enable()

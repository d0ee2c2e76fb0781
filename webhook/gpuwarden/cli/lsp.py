import importlib.util

import click

from gpuwarden.cli.options import (
    namespace_labels_option,
    namespace_option,
    project_options,
    refuse_both_project_flags,
    rule_options,
)
from gpuwarden.documents.problems import UserError


@click.command()
@rule_options
@namespace_option
@namespace_labels_option
@project_options
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing; some editors pass it.")
def lsp(
    policies: tuple[str, ...],
    nodes: str | None,
    cluster_paths: tuple[str, ...],
    namespace: str | None,
    namespace_labels: dict[str, str] | None,
    project_path: str | None,
    no_project: bool,
) -> None:
    """Run a language server, for an editor.

    It speaks on standard input and output, and looks for the project file from each document's folder.
    """
    refuse_both_project_flags(project_path, no_project=no_project)
    if importlib.util.find_spec("pygls") is None:
        raise UserError("the language server needs the extra `lsp`: in the checkout, run pip install '.[lsp]'")
    from gpuwarden.offline.editor.server import serve
    from gpuwarden.offline.editor.settings import LspFlags
    from gpuwarden.offline.project import RulePaths

    serve(LspFlags(RulePaths(policies, nodes, cluster_paths), namespace, namespace_labels, project_path, no_project))

"""Finds the errors in gpuwarden's own files: policies, inventories, policy tests and the project file.

`policy validate` asks about files on disk, and the language server about one that is being edited.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from gpuwarden.cluster.facts.files import load_cluster
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.documents.folders import is_document
from gpuwarden.documents.problems import InputError, Problem, UserError
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import as_map, as_text
from gpuwarden.kube.manifests import is_helm_template
from gpuwarden.offline.paths import real
from gpuwarden.offline.policy_tests import read_suites
from gpuwarden.offline.project import FILE_NAMES, RulePaths, is_meant_as_project, only_project, read_projects
from gpuwarden.policy.compiled import Policy
from gpuwarden.policy.exemption_limits import exemption_warnings
from gpuwarden.policy.idle_settings import idle_settings
from gpuwarden.policy.lapse_warnings import lapse_warnings
from gpuwarden.policy.layer import Exemption, Layer
from gpuwarden.policy.loading import KINDS, compile_policy, read_node_list, read_sources
from gpuwarden.policy.missing_in_cluster import missing_in_cluster
from gpuwarden.policy.model_names import unknown_models
from gpuwarden.regex import regex

_OUR_VERSION = regex(r"""(?:^|[{,]\s*+)["']?apiVersion["']?: *["']?gpuwarden\.io/""", re.MULTILINE)


class Validated(Struct, frozen=True):
    """What `policy validate` has to say of files that hold no error."""

    warnings: list[Problem]
    expiring: list[Layer]
    exemptions: list[Exemption]  # those that end before their policy does
    policies: int
    pools: int
    test_files: int
    project_files: int


def validate_files(
    paths: Sequence[str], policies: Sequence[str], nodes: str | None, cluster_paths: Sequence[str]
) -> Validated:
    """Load the files, and those that their project files name. Raises InputError with every error in them."""
    sources = read_sources([*paths, *policies] or ["."])
    problems: list[Problem] = []
    suites = list(read_suites(sources, problems))
    projects = list(read_projects(sources, problems))
    of_projects = []
    for project in projects:
        problems += project.missing_render_paths()
        try:
            named = project.rule_paths(policies, nodes, cluster_paths)
            of_projects.append(named.load())
            compile_policy(read_sources(named.policies), strict=True)
        except InputError as error:
            problems += error.problems
    try:
        compiled = compile_policy(sources, read_node_list(nodes) if nodes else None, strict=True)
    except InputError as error:
        problems = [*error.problems, *problems]
    try:
        cluster = load_cluster(*cluster_paths)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    pools = compiled.inventory_in(cluster).pools
    if not (compiled.layers or pools or suites or projects):
        raise UserError("no GPUPolicy, GPUInventory or GPUPolicyTest was found")
    loaded = [(compiled, cluster), *of_projects]
    warnings = [
        *unknown_models(_with_named_files(sources, of_projects), loaded),
        *dict.fromkeys(warning for each, _ in loaded for warning in exemption_warnings(each.layers)),
        *dict.fromkeys(warning for each, _ in loaded for warning in lapse_warnings(each.layers)),
        *dict.fromkeys(warning for each, _ in loaded for warning in idle_settings(each.layers)),
        *dict.fromkeys(warning for each, facts in loaded for warning in missing_in_cluster(each, facts)),
    ]
    layers = {(real(layer.file), layer.name): layer for each, _ in loaded for layer in each.layers}.values()
    expiring = [layer for layer in layers if layer.spec.expires]
    exemptions = [each for layer in layers for each in layer.exemptions if each.last_day != layer.spec.expires]
    return Validated(warnings, expiring, exemptions, len(compiled.layers), len(pools), len(suites), len(projects))


def _with_named_files(
    sources: Sequence[Source | Problem], of_projects: Sequence[tuple[Policy, ClusterSnapshot]]
) -> list[Source]:
    """The files that were given, and the policies that their project files name; each once."""
    named = read_sources({layer.file: None for each, _ in of_projects for layer in each.layers})
    return list({real(each.name): each for each in (*named, *sources) if isinstance(each, Source)}.values())


def own_file_problems(source: Source, paths: RulePaths, *, is_saved: bool) -> list[Problem]:
    """The errors in a file that is being edited, if it is one of ours. `paths` holds the policies in force.

    A syntax error counts only once it is saved, when it stops the file from loading.
    """
    in_force = _is_among(source.name, paths)
    is_project = Path(source.name).name in FILE_NAMES and is_meant_as_project(source)
    if not (in_force or is_project or "gpuwarden.io/v" in source.text or any(kind in source.text for kind in KINDS)):
        return []
    parts = list(read_documents(source))
    documents = [each for each in parts if isinstance(each, Document)]
    unreadable = [each for each in parts if isinstance(each, Problem)]
    is_ours = any(map(_is_ours, documents)) or (unreadable and _OUR_VERSION.search(source.text))
    if not (in_force or is_project or is_ours) or is_helm_template(source) or not (parts or is_saved):
        return []
    problems = _errors_with(source, read_sources(paths.policies)) if in_force else _errors_apart(source, documents)
    list(read_suites([source], problems))
    try:
        for project in [only_project(source)] if is_project else read_projects([source], problems):
            problems += project.missing_render_paths()
            project.rule_paths()
    except InputError as error:
        problems += error.problems
    return sorted(
        set(problems).difference([] if is_saved else unreadable), key=lambda each: (each.line or 0, each.message)
    )


def _is_among(name: str, paths: RulePaths) -> bool:
    file = real(name)
    named = map(real, paths.policies)
    return any(each == file or (each in file.parents and is_document(name)) for each in named)


def _is_ours(document: Document) -> bool:
    fields = as_map(document.value)
    version = as_text(fields.get("apiVersion"))
    return version.startswith("gpuwarden") if version else fields.get("kind") in KINDS


def _errors_with(source: Source, others: list[Source | Problem]) -> list[Problem]:
    """A text's errors when loaded with others. It replaces its file and comes last, so a clash is reported in it."""
    own = real(source.name)
    sources = [each for each in others if isinstance(each, Source) and real(each.name) != own]
    try:
        compile_policy([*sources, source], strict=True)
    except InputError as error:
        return [each for each in error.problems if each.file == source.name]
    return []


def _errors_apart(source: Source, documents: list[Document]) -> list[Problem]:
    """The errors of a policy that is not in force: those that it has both alone and with the files beside it."""
    strangers = {each.problem(("kind",), "").line for each in documents if not _is_ours(each)}
    alone = [each for each in _errors_with(source, []) if each.line not in strangers]
    if not alone:
        return []
    beside = read_sources(
        file for file in Path(source.name).parent.glob("*") if is_document(file.name) and file.is_file()
    )
    policies: list[Source | Problem] = [
        each for each in beside if isinstance(each, Source) and _OUR_VERSION.search(each.text)
    ]
    lines = {each.line for each in _errors_with(source, policies)}
    return [each for each in alone if each.line in lines]

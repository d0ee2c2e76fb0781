"""Errors in gpuwarden's own files: policies, inventories, policy tests and the project file."""

import os
import re
from pathlib import Path

from gpuwarden.documents.folders import is_document
from gpuwarden.documents.manifests import is_helm_template
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_documents
from gpuwarden.documents.source import Source
from gpuwarden.json_values import as_map, as_text
from gpuwarden.offline.policy_tests import read_suites
from gpuwarden.offline.project import FILE_NAMES, RulePaths, is_meant_as_project, only_project, read_projects
from gpuwarden.policy.loading import KINDS, compile_policy, read_sources

_OUR_VERSION = re.compile(r"""(?:^|[{,]\s*+)["']?apiVersion["']?: *["']?gpuwarden\.io/""", re.MULTILINE)


def own_file_problems(source: Source, paths: RulePaths, *, is_saved: bool) -> list[Problem]:
    """Nothing for any other file. A syntax error counts only once it is saved, when it stops the file from loading."""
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
            project.rule_paths()
    except InputError as error:
        problems += error.problems
    return sorted(
        set(problems).difference([] if is_saved else unreadable), key=lambda each: (each.line or 0, each.message)
    )


def _is_among(name: str, paths: RulePaths) -> bool:
    file = Path(os.path.realpath(name))
    named = (Path(os.path.realpath(each)) for each in paths.policies)
    return any(each == file or (each in file.parents and is_document(name)) for each in named)


def _is_ours(document: Document) -> bool:
    fields = as_map(document.value)
    version = as_text(fields.get("apiVersion"))
    return version.startswith("gpuwarden") if version else fields.get("kind") in KINDS


def _errors_with(source: Source, others: list[Source | Problem]) -> list[Problem]:
    """The buffer takes the place of its file, and is read last, so that a clash of names is reported in it."""
    real = os.path.realpath(source.name)
    sources = [each for each in others if isinstance(each, Source) and os.path.realpath(each.name) != real]
    try:
        compile_policy([*sources, source])
    except InputError as error:
        return [each for each in error.problems if each.file == source.name]
    return []


def _errors_apart(source: Source, documents: list[Document]) -> list[Problem]:
    """Nothing says what the file is loaded with, so an error must hold both alone and with the files beside it."""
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

"""What a document is judged by: the server's flags, laid over the project file above the document."""

from pathlib import Path

from msgspec import Struct, field

from gpuwarden.cluster.facts.snapshot import NO_CLUSTER, ClusterSnapshot
from gpuwarden.documents.folders import stamps
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.offline.checking import Checker
from gpuwarden.offline.project import (
    NO_PROJECT,
    NOT_A_POLICY,
    Project,
    RulePaths,
    choose_project,
    holds_only_a_project,
)
from gpuwarden.policy.compiled import Policy


class LspFlags(Struct, frozen=True):
    paths: RulePaths
    namespace: str | None
    namespace_labels: dict[str, str] | None
    project_path: str | None
    no_project: bool


class EditorSettings(Struct):
    """The policy and cluster facts for the documents of one project.

    If there are `problems`, no manifest may be judged: the defaults would give other verdicts than the policy.
    """

    flags: LspFlags
    project: Project = NO_PROJECT
    paths: RulePaths = field(default_factory=RulePaths)
    problems: tuple[Problem, ...] = ()
    policy: Policy = field(default_factory=Policy)
    cluster: ClusterSnapshot = NO_CLUSTER

    def checker(self) -> Checker:
        """Make a new checker. One that was kept would remember an old date and old kustomizations."""
        flags = self.flags
        return Checker.for_project(self.project, self.policy, self.cluster, flags.namespace, flags.namespace_labels)


class SettingsCache:
    """Gives the same EditorSettings object until one of the files behind it changes on disk."""

    def __init__(self, flags: LspFlags) -> None:
        self._flags = flags
        self._by_project: dict[str, tuple[object, EditorSettings]] = {}

    def for_folder(self, folder: Path) -> EditorSettings:
        given = self._flags.paths
        project, paths, problems = NO_PROJECT, RulePaths(), tuple[Problem, ...]()
        try:
            project = choose_project(self._flags.project_path, no_project=self._flags.no_project, start=folder)
            paths = project.rule_paths(given.policies, given.nodes, given.cluster)
        except InputError as error:
            problems = error.problems
        name = project.document.source.name if project.document else problems[0].file if problems else ""
        state = (project.spec, problems, stamps([*paths.policies, *filter(None, [paths.nodes]), *paths.cluster]))
        if name not in self._by_project or self._by_project[name][0] != state:
            settings = EditorSettings(self._flags, project, paths, problems)
            if not problems:
                _load(settings)
            self._by_project[name] = state, settings
        return self._by_project[name][1]


def _load(settings: EditorSettings) -> None:
    try:
        if mistaken := next(filter(holds_only_a_project, settings.flags.paths.policies), None):
            raise InputError(Problem(mistaken, None, NOT_A_POLICY))
        settings.policy, settings.cluster = settings.paths.load()
    except InputError as error:
        settings.problems = error.problems

"""Gets a chart ready to render: pulls a remote one, or completes a local one's dependencies in a temporary copy.

`helm dependency build` is not used, since it contacts every repository that the user has ever added.
"""

import json
import shlex
import shutil
import threading
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec import Struct

from gpuwarden.kube.manifests import CHART_FILE
from gpuwarden.offline.render.helm_files import Dependency, dependencies_of
from gpuwarden.offline.render.helm_program import Scratch, run_helm
from gpuwarden.offline.render.programs import FetchRefusedError, Programs, RenderError
from gpuwarden.regex import regex
from gpuwarden.workload.crashes.redaction import redact

_IN_A_REPOSITORY = regex(r"\w[\w.-]*/\w[\w.-]*")
_EXACT_VERSION = regex(r"\d+\.\d+\.\d+[\w.+-]*")
_STAND_IN_WAS_RENDERED = regex(r"gpuwarden-needs-dependency-(\d+)")


class Chart(Struct, frozen=True):
    """Where a chart is."""

    name: str  # a folder, an archive, repo/name, an oci:// or https:// address; or with `repository`, its name there
    repository: str = ""
    version: str = ""
    is_named_by_user: bool = False  # on the command line or in the project file, so it may be fetched

    @property
    def address(self) -> str:
        return f"{self.repository.rstrip('/')}/{self.name}" if self.repository else self.name

    def may_be_fetched(self, programs: Programs) -> bool:
        """Whether the user has named it, or has allowed its address or its whole repository."""
        return self.is_named_by_user or any(map(programs.may_fetch, filter(None, (self.address, self.repository))))


def local_path(chart: Chart) -> Path | None:
    """The chart's folder or archive, which may not exist. None for a remote chart."""
    if chart.repository or "://" in chart.name:
        return None
    path = Path(chart.name)
    may_be_remote = _IN_A_REPOSITORY.fullmatch(chart.name) and not chart.name.endswith(".tgz")
    return None if may_be_remote and not path.exists() else path


def remote_chart(dependency: Dependency, *, is_named_by_user: bool = False) -> Chart:
    """Where a dependency is fetched from. `@repo` and `alias:repo` name a repository that was added to helm."""
    name, repository = dependency.name, dependency.repository
    if repository.startswith(("@", "alias:")):
        name, repository = f"{repository.removeprefix('@').removeprefix('alias:')}/{name}", ""
    return Chart(name, repository, dependency.version, is_named_by_user)


def _how_to_allow(chart: Chart) -> str:
    return f"--allow-remote {shlex.quote(redact(chart.address))} allows fetching it"


class _Download:
    """One remote chart, pulled once for all the releases that hold this object."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._outcome: Path | str | None = None  # the archive, or why there is none

    def archive(self, chart: Chart, programs: Programs) -> Path:
        with self._lock:
            if self._outcome is None:
                self._scratch = Scratch()
                try:
                    self._outcome = self._pull(chart, programs)
                except RenderError as error:
                    self._outcome = str(error)
        if isinstance(self._outcome, str):
            raise RenderError(self._outcome)
        return self._outcome

    def _pull(self, chart: Chart, programs: Programs) -> Path:
        folder = self._scratch.new_folder()
        flags = [f"--destination={folder}", f"--version={chart.version}"]
        if chart.repository and not chart.repository.startswith("oci://"):
            flags += [f"--repo={chart.repository}", "--", chart.name]
        else:
            flags += ["--", chart.address]
        run_helm(programs, ["pull", *flags], self._scratch)
        if archive := next(folder.iterdir(), None):
            return archive
        raise RenderError("helm pull saved no chart")


_downloads: WeakValueDictionary[tuple[str, str], _Download] = WeakValueDictionary()
_downloads_lock = threading.Lock()


class ReadyChart:
    """A chart on disk, at `path`, that helm can render without the network.

    An optional dependency is not fetched until helm shows that the values switch it on. Until then it has a stand-in,
    whose only template fails.
    """

    def __init__(self, chart: Chart, programs: Programs, scratch: Scratch) -> None:
        self._chart, self._programs, self._scratch = chart, programs, scratch
        self._held: list[_Download] = []
        self._stand_ins: list[tuple[Dependency, Path, Path]] = []  # with its parent's folder, and its own
        self.copies: dict[Path, Path] = {}  # each copied folder's original

    def prepare(self) -> None:
        local = local_path(self._chart)
        if local is None:
            may_be_a_folder = not self._chart.repository and "://" not in self._chart.name
            absent = "no such folder exists; as a repository's chart, " if may_be_a_folder else ""
            if not self._chart.may_be_fetched(self._programs):
                raise FetchRefusedError(f"{absent}it is remote, and {_how_to_allow(self._chart)}")
            try:
                self.path = self._pulled(self._chart)
            except RenderError as error:
                raise RenderError(f"{absent}{error}") from None
        elif not local.exists():
            raise RenderError("there is no such folder or archive")
        elif all(each.is_in_charts for each in dependencies_of(local)):
            self.path = local.absolute()
        else:
            self.path = self._scratch.new_folder() / "chart"
            self._complete(local, self.path, frozenset())

    def fetch_what_is_missed(self, error: RenderError) -> bool:
        """If a render failed at a stand-in, puts the real dependency in its place."""
        found = _STAND_IN_WAS_RENDERED.search(str(error))
        if not found or int(found[1]) >= len(self._stand_ins):
            return False
        dependency, parent, stand_in = self._stand_ins[int(found[1])]
        if not stand_in.exists():
            return False
        self._fetch(dependency, parent, stand_in)
        shutil.rmtree(stand_in)
        return True

    def _pulled(self, chart: Chart) -> Path:
        with _downloads_lock:
            download = _downloads.setdefault((chart.address, chart.version), _Download())
        self._held.append(download)
        return download.archive(chart, self._programs)

    def _complete(self, original: Path, copy: Path, above: frozenset[Path]) -> None:
        """Copies a chart, and adds what its charts/ lacks."""
        if original.resolve() in above:
            raise RenderError(f"the chart in {original} depends on itself")
        copy_chart(original, copy)
        self.copies[copy] = original
        missing = {(each.name, each.version): each for each in dependencies_of(original) if not each.is_in_charts}
        for at, each in enumerate(missing.values()):
            place = copy / "charts" / f"dependency-{at}"
            place.parent.mkdir(exist_ok=True)
            if each.folder and (each.folder / CHART_FILE).is_file():
                self._complete(each.folder, place, above | {original.resolve()})
            elif each.folder or not each.repository:
                raise RenderError(
                    self._lacking(original, f"{each.name} is not at {each.folder or original / 'charts'}")
                )
            elif each.is_optional:
                self._stand_in(each, original, place)
            else:
                self._fetch(each, original, place)

    def _stand_in(self, dependency: Dependency, parent: Path, place: Path) -> None:
        version = _EXACT_VERSION.search(dependency.version)
        metadata = {"apiVersion": "v2", "name": dependency.name, "version": version[0] if version else "0.0.0"}
        (place / "templates").mkdir(parents=True)
        (place / CHART_FILE).write_text(json.dumps(metadata))
        failure = f'{{{{ fail "gpuwarden-needs-dependency-{len(self._stand_ins)}" }}}}'
        (place / "templates/needed.yaml").write_text(failure)
        self._stand_ins.append((dependency, parent, place))

    def _fetch(self, dependency: Dependency, parent: Path, place: Path) -> None:
        chart = remote_chart(dependency, is_named_by_user=self._chart.is_named_by_user)
        if not chart.may_be_fetched(self._programs):
            raise FetchRefusedError(self._lacking(parent, f"{dependency.name} is remote, and {_how_to_allow(chart)}"))
        shutil.copyfile(self._pulled(chart), place.with_suffix(".tgz"))

    def _lacking(self, parent: Path, advice: str) -> str:
        """What helm says of a chart that lacks a dependency, and what to do."""
        try:
            run_helm(self._programs, ["template", "--", str(parent.absolute())], self._scratch)
        except RenderError as error:
            return f"{error}; {advice}"
        return advice


def copy_chart(original: Path, copy: Path) -> None:
    """Copies what helm would read: it follows links, and takes only ordinary files."""

    def copy_file(source: str, destination: str) -> None:
        if Path(source).is_file():
            shutil.copyfile(source, destination)

    shutil.copytree(original, copy, ignore=shutil.ignore_patterns(".git"), copy_function=copy_file)
    for folder in (copy, *filter(Path.is_dir, copy.rglob("*"))):
        folder.chmod(0o700)  # the original may be read-only

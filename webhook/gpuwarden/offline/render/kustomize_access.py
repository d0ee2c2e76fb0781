"""Holds an overlay to the addresses that the user allows, before kustomize runs. It has no such setting itself."""

import os
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

from msgspec import Struct

from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.offline.kustomize import Contents, HelmChart, Use
from gpuwarden.offline.paths import shown
from gpuwarden.offline.render.helm_charts import Chart
from gpuwarden.offline.render.programs import FetchRefusedError, Programs, RenderError
from gpuwarden.regex import regex

_MOST_REPOSITORIES = 50
_HOST = regex(r"(?i)file://|[a-z]+://[^/]*/|[^/:]*[/:]")
# In this order, kustomize looks for the end of a repository's name, and the start of the folder within it.
_REPOSITORY_ENDS = (regex(r".*?_git/[^/]*"), regex(r".*?(?=//)"), regex(r".*?\.git"))
_OWNER_AND_NAME = regex(r"[^/]*/?[^/]*")
_CREDENTIALS = regex(r"(?<=://)[^/]*@")
_CHART_NAME = regex(r"\w[\w.-]*")


class _Base(Struct, frozen=True):
    """A folder in a git repository."""

    repository: str
    ref: str
    folder: str
    has_submodules: bool


def check_access(contents: Contents, programs: Programs) -> None:
    """Raises RenderError if the render would fetch what is not allowed, or let Helm leave its temporary folder.

    An allowed git base is fetched here too, to see what it would fetch in its turn.
    """
    _check_local(contents, programs)
    pending, seen = _git_bases(contents), set()
    while pending:
        if (base := pending.pop()) in seen:
            continue
        seen.add(base)
        if len(seen) > _MOST_REPOSITORIES:
            raise RenderError(f"it uses more than {_MOST_REPOSITORIES} remote bases")
        with TemporaryDirectory(prefix="gpuwarden-") as scratch:
            _check_out(base, Path(scratch), programs)
            fetched = Contents(Path(scratch, base.folder))
            if fetched.charts:
                raise RenderError(
                    f"the remote base {without_login(base.repository)} has helmCharts; copy it here to render it"
                )
            _check_local(fetched, programs)
            pending += _git_bases(fetched)


def _check_local(contents: Contents, programs: Programs) -> None:
    for use in contents.uses:
        if use.is_remote:
            if not programs.may_fetch(use.name):
                raise _refusal(use.name)
            if use.role == "plugin":
                raise RenderError(f"the transformer or generator {without_login(use.name)} is remote; copy it here")
        elif use.role in ("kustomization", "plugin") and os.path.isfile(use.path):  # noqa: PTH113 - it never raises
            # What a file would fetch is unknown if we cannot read it.
            read_all(Source.read(shown(use.path)))
    for chart in contents.charts:
        _check_chart(chart, programs)


def _check_chart(chart: HelmChart, programs: Programs) -> None:
    name, version = chart["name"], chart["version"]
    if chart["chartName"]:
        raise RenderError("it uses the deprecated helmChartInflationGenerator; write helmCharts")
    # kustomize hands these to helm as words of their own, where a leading dash would make a flag.
    if not _CHART_NAME.fullmatch(name) or chart["releaseName"].startswith("-") or "/" in version:
        raise RenderError("an entry of helmCharts has no valid name, releaseName or version")
    if chart["configHome"]:
        raise RenderError("helmGlobals.configHome would let Helm write there and load plugins; remove it")
    if Path(chart.home).is_absolute() or Path(chart.home).parts.count("..") >= len(chart.folder.parts):
        raise RenderError("chartHome must be a relative path, since charts are unpacked in a temporary copy")
    if chart.must_be_pulled and not (remote := Chart(name, chart["repo"])).may_be_fetched(programs):
        raise _refusal(remote.address)


def _refusal(address: str) -> FetchRefusedError:
    glob = _CREDENTIALS.sub("*@", address.partition("?")[0]) + "*" * ("?" in address)
    return FetchRefusedError(
        f"it would fetch {without_login(address)}; allow that with --allow-remote {shlex.quote(glob)}"
    )


def without_login(address: str) -> str:
    """An address without its user and its query, which may hold tokens."""
    return _CREDENTIALS.sub("", address.partition("?")[0])


def _git_bases(contents: Contents) -> list[_Base]:
    return [_base_at(use.name) for use in contents.uses if use.is_remote and not _is_file(use)]


def _is_file(use: Use) -> bool:
    """Whether it is a file that is downloaded. Such a file holds objects, and names nothing further."""
    is_web = use.name.lower().startswith(("http://", "https://"))
    return use.role != "resource" or (is_web and use.name.partition("?")[0].endswith((".yaml", ".yml", ".json")))


def _base_at(address: str) -> _Base:
    location = address.partition("?")[0].removeprefix("git::")
    query = {key: values[0] for key, values in parse_qs(urlsplit(f"?{address.partition('?')[2]}").query).items()}
    host = match[0] if (match := _HOST.match(location)) else ""
    path = location.removeprefix(host)
    ends = _REPOSITORY_ENDS if host == "file://" else (*_REPOSITORY_ENDS, _OWNER_AND_NAME)
    name = next((match[0] for end in ends if (match := end.match(path))), path)
    if host.lower() in ("github.com/", "github.com:"):
        host = "https://github.com/"
    has_submodules = query.get("submodules", "").lower() not in ("false", "f", "0")
    ref = query.get("ref") or query.get("version") or "HEAD"
    if ref.startswith("-"):
        raise RenderError(f"the ref of {without_login(address)} starts with a dash, which git would take for a flag")
    return _Base(host + name, ref, path.removeprefix(name).lstrip("/"), has_submodules)


def _check_out(base: _Base, folder: Path, programs: Programs) -> None:
    def git(*arguments: str) -> str:
        # A commit hook runs with variables that would point git at the user's own repository.
        own = {
            "GIT_DIR": str(folder / ".git"),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": str(folder / ".git/index"),
        }
        command = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
        return programs.run(command, folder=folder, env=own).decode(errors="replace")

    git("init", "--quiet")
    git("fetch", "--quiet", "--depth=1", "--", base.repository, base.ref)
    git("checkout", "--quiet", "FETCH_HEAD")
    if base.has_submodules and (folder / ".gitmodules").is_file() and git("config", "--file=.gitmodules", "--list"):
        raise RenderError(
            f"the remote base {without_login(base.repository)} has git submodules, which would be fetched too; "
            "add submodules=false to its address"
        )

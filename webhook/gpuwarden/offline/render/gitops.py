"""What Flux's HelmReleases and Argo CD's Applications have in common: each declares a chart and its values."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

from gpuwarden.documents.problems import InputError
from gpuwarden.documents.reader import read_all
from gpuwarden.documents.source import Source
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, as_text, dig
from gpuwarden.kube.manifests import CHART_FILE, Manifest
from gpuwarden.offline.paths import repository_top
from gpuwarden.offline.render.helm import Chart, InlineValues
from gpuwarden.offline.render.programs import Programs, RenderError
from gpuwarden.regex import regex
from gpuwarden.wording import printable, quote

_UNESCAPED_DOT = regex(r"(?<!\\)\.")
_WHOLE_NUMBER = regex(r"0|-?[1-9][0-9]{0,17}")
_WORDS = {"true": True, "false": False, "null": None}
_MAIN_BRANCHES = ("main", "master")
_SCHEME_AND_USER = regex(r"^(?:[a-z+]+://)?(?:[^/@]*@)?")


class UnjudgedError(Exception):
    """We cannot see all that decides what is rendered. The text says why, and follows a list of names."""


class MissingPathError(Exception):
    """An object names a path of this repository, and nothing is there."""

    def __init__(self, words: str, manifest: Manifest, at: KeyPath) -> None:
        super().__init__(words)
        self.manifest, self.at = manifest, at


def not_found(what: str, manifest: Manifest, at: KeyPath, *, is_sure: bool) -> MissingPathError | UnjudgedError:
    """The error for a chart or a values file that we do not find. Its path is written `at` a place in the object."""
    named = f"the {what} {quote(as_text(dig(manifest.value, at)))}"
    if is_sure:
        return MissingPathError(f"{named} does not exist in this repository; correct the path", manifest, at)
    return UnjudgedError(f"{named} was not found in this working tree")


class Parameter(Struct, frozen=True):
    """One value that is given as for `helm --set`, and where that is written."""

    values: InlineValues
    manifest: Manifest
    path: KeyPath


class Declared(Struct, frozen=True):
    """A release, as an object declares it."""

    chart: Chart
    is_local: bool
    values: Sequence[str | InlineValues | Parameter]
    name: str
    namespace: str | None
    read_from: Sequence[Manifest] = ()  # other objects that hold its values or its address


def is_kind(manifest: Manifest, group: str, kind: str) -> bool:
    return manifest.value["kind"] == kind and as_text(manifest.value["apiVersion"]).startswith(f"{group}/")


def version_text(value: Json) -> str:
    """A chart's version, which YAML may have read as a number. Empty for the newest."""
    return "" if value in (None, "*", "HEAD") else str(value)


def values_at(manifest: Manifest, path: KeyPath) -> list[InlineValues]:
    """The values that an object holds as a map, or as YAML in a string. Raises UnjudgedError."""
    values = dig(manifest.value, path)
    if isinstance(values, str):
        try:
            documents = read_all(Source("values", values))
        except InputError:
            raise UnjudgedError("the values are not valid YAML") from None
        values = documents[0].value if documents else None
    if values is not None and not isinstance(values, dict):
        raise UnjudgedError("the values are not a map")
    return [InlineValues(values, manifest.document, (*manifest.prefix, *path))] if values else []


def parse_parameter(key: str, text: str, manifest: Manifest, path: KeyPath, *, is_string: bool = False) -> Parameter:
    """What `helm --set KEY=TEXT` sets. Raises UnjudgedError for lists, which no values file can change in part."""
    if "[" in key or text.startswith("{"):
        raise UnjudgedError("a parameter sets a list or one of its items")
    value: Json = text
    if not is_string:
        value = int(text) if _WHOLE_NUMBER.fullmatch(text) else _WORDS.get(text.lower(), text)
    for part in reversed(_UNESCAPED_DOT.split(key)):
        value = {part.replace("\\.", "."): value}
    try:
        (document,) = read_all(Source(f"<{printable(key)}>", json.dumps(value, indent=1)))
    except (InputError, RecursionError):
        raise UnjudgedError("a parameter's name is nested too deeply") from None
    return Parameter(InlineValues(as_map(value), document), manifest, path)


def spec_of(manifest: Manifest) -> JsonMap:
    return as_map(manifest.value.get("spec"))


class Checkout:
    """The git repository that holds a folder. Its files stand in for whichever revision an object asks for."""

    def __init__(self, folder: Path) -> None:
        self._folders = [folder, *folder.parents]
        self.top = repository_top(folder)

    def may_be_at(self, url: str) -> bool:
        """Whether an address may be this repository's. Only the last name counts, so that a fork's does."""
        names = _remote_names(self.top) if self.top else ()
        return not names or _last_name(url) in names

    def find(self, path: str) -> Path | None:
        """What lies at a path from the top. Outside git, the top is the nearest folder that has the path."""
        for top in [self.top] if self.top else self._folders[:-1]:
            found = Path(os.path.normpath(top / path.lstrip("/")))
            if os.path.exists(found) and found.resolve().is_relative_to(top):  # noqa: PTH110 - any name may be asked
                return found
        return None

    def surely_lacks(self, path: str, url: str, revision: str) -> bool:
        """Whether the address is that of `origin`, the revision is where this work goes, and the path is absent."""
        top = self.top
        if not (top and url and path.isprintable()) or "$" in path or "{{" in path:
            return False
        wanted = Path(os.path.normpath(top / path.lstrip("/")))
        if os.path.lexists(wanted) or not wanted.is_relative_to(top):
            return False
        if _plain_address(url) != _plain_address(_git(top, "config", "--get", "remote.origin.url")):
            return False
        submodules = _git(top, "config", "--file=.gitmodules", "--get-regexp", r"\.path$").splitlines()
        if any(wanted.is_relative_to(top / line.partition(" ")[2]) for line in submodules):
            return False
        if revision in ("", "HEAD", _git(top, "symbolic-ref", "--short", "HEAD")):
            return True
        on_that_branch = f"refs/remotes/origin/{revision}:{wanted.relative_to(top)}"
        return revision in _MAIN_BRANCHES and not _git(top, "rev-parse", "--verify", on_that_branch)

    def chart_at(self, path: str) -> Path | None:
        found = self.find(f"{path}/{CHART_FILE}")
        return found.parent if found else None


@cache
def _remote_names(top: Path) -> frozenset[str]:
    urls = _git(top, "config", "--get-regexp", r"^remote\..*\.url$").splitlines()
    return frozenset(map(_last_name, [top.name, *urls] if urls else ()))


def _git(top: Path, *arguments: str) -> str:
    """What git prints. Empty if it is missing, or has no answer."""
    with suppress(RenderError):
        return Programs().run(["git", *arguments], folder=top).decode(errors="replace").strip()
    return ""


def _plain_address(url: str) -> str:
    """A repository's host and path, which are the same over HTTPS and SSH."""
    return _SCHEME_AND_USER.sub("", url.lower()).replace(":", "/").rstrip("/").removesuffix(".git")


def _last_name(url: str) -> str:
    return re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git").lower()

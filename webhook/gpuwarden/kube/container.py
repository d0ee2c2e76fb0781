"""A read-only view of a container. Its environment, command line and image are read on first use."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any, Literal, get_args

from msgspec import Struct

from gpuwarden.json_values import Json, JsonMap, KeyPath, as_list, as_map, as_text, dig, dotted
from gpuwarden.kube.objects import is_pod
from gpuwarden.kube.quantity import STANDARD_RESOURCES, Amount, is_extended_resource, quantity_or_none
from gpuwarden.kube.selectors import label_text
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.wording import clip, quote

APP, INIT, SIDECAR, EPHEMERAL = "container", "init container", "sidecar", "ephemeral container"
ProbeField = Literal["livenessProbe", "readinessProbe", "startupProbe"]
PROBE_FIELDS: tuple[str, ...] = get_args(ProbeField)

_ESCAPE_OR_REFERENCE = regex(r"\$\$|\$\(([^)]*)\)")
# References may add this many characters for each one written, so that A=$(B)$(B), B=$(C)$(C)... stays small.
_MAX_GROWTH = 8
_FREE_GROWTH = 1024
# The legacy GPU name's domain. Our fix makes it an extended resource before the API server validates a Pod.
_RENAMED_IN_PODS = "alpha.kubernetes.io/"
_name_of = itemgetter("name")


class EnvVar(Struct, frozen=True):
    name: str
    value: str | None  # None when the manifest does not tell: valueFrom, or a reference to something unknown
    path: KeyPath  # of the entry in `env`
    source: str  # "value", or the key under valueFrom, such as "secretKeyRef"
    raw: str = ""  # the value as written


class Argument(Struct, frozen=True):
    """One item of `command` or `args`."""

    text: str  # a reference that cannot be resolved stays as written, as does a shell's $(nproc)
    path: KeyPath
    raw: str
    resolved: bool  # no such reference is left

    @property
    def value(self) -> str | None:
        return self.text if self.resolved else None


class Argv(Struct, frozen=True):
    words: tuple[Argument, ...]
    has_command: bool  # without `command`, the words are arguments to the image's entry point


class Image(Struct, frozen=True):
    """An image's name in its parts, as written. A part that is left to the container runtime's default is ""."""

    registry: str
    repository: str
    tag: str
    digest: str
    raw: str


class Container:
    # For one whose parts are written in several places: from a path within `raw` to where that part is written.
    origins: Mapping[KeyPath, KeyPath] = {}
    set_by_operator: Collection[str] = ()  # variables whose value in `env` its operator may replace

    def __init__(self, raw: JsonMap, path: KeyPath, role: str = APP) -> None:
        self.raw = raw
        self.path = path
        self.role = SIDECAR if role is INIT and raw.get("restartPolicy") == "Always" else role
        self.resources_path: KeyPath = (*path, "resources")
        self.resources = resources = as_map(raw.get("resources"))
        self.limits = as_map(resources.get("limits"))
        self.requests = as_map(resources.get("requests"))

    @property
    def name(self) -> str:
        return label_text(self.raw.get("name"))

    @property
    def privileged(self) -> bool:
        return as_map(self.raw.get("securityContext")).get("privileged") is True

    @lazy
    def requested(self) -> dict[str, Amount]:
        """Its requests. A limit alone is also the request, and an amount that makes no sense counts as 0."""
        return {name: max(quantity_or_none(raw) or 0, 0) for name, raw in (self.limits | self.requests).items()}

    @property
    def has_env_from(self) -> bool:
        """Whether it may have variables that `env` does not show. Those in `env` win over them."""
        return bool(as_list(self.raw.get("envFrom")))

    def may_import(self, name: str) -> bool:
        """Whether `envFrom` could give it this variable."""
        return any(name.startswith(as_text(as_map(each).get("prefix"))) for each in as_list(self.raw.get("envFrom")))

    @lazy
    def env(self) -> Mapping[str, EnvVar]:
        """Its variables, as the kubelet builds them: an entry sees those before it, and the last of a name wins."""
        return _Environment(as_list(self.raw.get("env")), self.path, self.origins, self.set_by_operator)

    @lazy
    def argv(self) -> Argv:
        """`command` and then `args`, with references to any variable in `env` expanded."""
        expander = _Expander(self.env, written=(variable.raw for variable in self.env.values()))
        words = []
        for key in ("command", "args"):
            for at, item in enumerate(as_list(self.raw.get(key))):
                raw = label_text(item)
                text, resolved = expander.expand(raw)
                is_known = resolved and not isinstance(item, dict | list)
                words.append(Argument(text, self.path_of(key, at), raw, is_known))
        return Argv(tuple(words), has_command=bool(self.raw.get("command")))

    @lazy
    def command_line(self) -> str:
        """`command` and `args` as they are written, an item to a line. A search here spares most rules `argv`."""
        items = as_list(self.raw.get("command")) + as_list(self.raw.get("args"))
        try:
            return "\n".join(items)
        except TypeError:
            return "\n".join(map(as_text, items))

    @lazy
    def image(self) -> Image | None:
        raw = as_text(self.raw.get("image"))
        return _parse_image(raw) if raw.strip() else None

    def path_of(self, *steps: str | int) -> KeyPath:
        """Where this part of it is written."""
        return _written_at(self.path, self.origins, steps)

    def resource_path(self, section: str, name: str) -> KeyPath:
        return (*self.resources_path, section, name)

    def __str__(self) -> str:
        return f"{self.role} {quote(name)}" if (name := self.name) else clip(dotted(self.path)) or "the object"


def _written_at(container: KeyPath, origins: Mapping[KeyPath, KeyPath], steps: KeyPath) -> KeyPath:
    for end in range(len(steps), 0, -1) if origins else ():
        if steps[:end] in origins:
            return (*origins[steps[:end]], *steps[end:])
    return (*container, *steps)


def kubelet_references(text: str) -> list[str]:
    """The name in each $(NAME) that the kubelet would expand in this text."""
    return list(filter(None, _ESCAPE_OR_REFERENCE.findall(text[: text.rfind(")") + 1])))


def is_invalid_entry(obj: JsonMap, path: KeyPath) -> bool:
    """Whether the path leads to a limit or a request of a device that the API server's validation refuses."""
    match path:
        case (*_, holder, "resources", _, str(name)) if name not in STANDARD_RESOURCES:
            in_a_container = isinstance(holder, int)  # else in the pod's own resources, which take no device
        case _:
            return False
    if not in_a_container or not ("kubernetes.io/" in name or is_extended_resource(name)):
        return True
    limit, request = (dig(obj, (*path[:-2], section, name)) for section in ("limits", "requests"))
    amount = quantity_or_none(limit)
    if "kubernetes.io/" in name and not (is_pod(obj) and name.startswith(_RENAMED_IN_PODS)):
        # Such a name needs no limit, and its amounts need not be whole or equal.
        asked = quantity_or_none(request) or 0
        return asked < 0 or (limit is not None and (amount is None or amount < asked))
    if limit is None or type(amount) is not int or amount < 0:
        return True
    return request is not None and quantity_or_none(request) != amount


class _Environment(Mapping[str, EnvVar]):
    """A container's variables. Most rules ask for one that is not there, so they are read only once one is found.

    It does not refer to its container: with that cycle, only the garbage collector could free a review's object.
    """

    def __init__(
        self, entries: list[Json], container: KeyPath, origins: Mapping[KeyPath, KeyPath], unknown: Collection[str]
    ) -> None:
        self._entries = entries
        self._unknown = unknown
        self._container = container
        self._origins = origins
        try:
            self._names = set(map(_name_of, entries))
            "".join(self._names)  # the quickest test that all are text
        except (KeyError, TypeError):
            self._names = {label_text(as_map(entry).get("name")) for entry in entries}
        self._names.discard("")

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> EnvVar:
        if name not in self._names:
            raise KeyError(name)
        return self._variables[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self._variables[name] if name in self._names else default

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._names)

    @lazy
    def _variables(self) -> dict[str, EnvVar]:
        variables: dict[str, EnvVar] = {}
        expander = _Expander(variables)
        for at, entry in enumerate(map(as_map, self._entries)):
            if not (name := label_text(entry.get("name"))):
                continue
            path, raw = _written_at(self._container, self._origins, ("env", at)), label_text(entry.get("value"))
            if not raw and entry.get("valueFrom") is not None:
                sources = (key for key, source in as_map(entry["valueFrom"]).items() if source is not None)
                variables[name] = EnvVar(name, None, path, next(sources, "valueFrom"))
            elif name in self._unknown:
                variables[name] = EnvVar(name, None, path, "value")
            else:
                text, resolved = expander.expand(raw)
                readable = not isinstance(entry.get("value"), dict | list)
                variables[name] = EnvVar(name, text if resolved and readable else None, path, "value", raw)
        return variables


class _Expander:
    """Replaces $(NAME) with the variable's value and $$ with $, in one pass."""

    def __init__(self, variables: Mapping[str, EnvVar], written: Iterable[str] = ()) -> None:
        self._variables = variables
        self._room = _FREE_GROWTH + _MAX_GROWTH * sum(map(len, written))
        self._resolved = True

    def expand(self, text: str) -> tuple[str, bool]:
        """The text, and whether every reference in it was resolved."""
        self._room += _MAX_GROWTH * len(text)
        if "$" not in text:
            return text, True
        self._resolved = True
        # No reference ends after the last ")". Searching there for each "$(" would take quadratic time.
        end = text.rfind(")") + 1
        expanded = _ESCAPE_OR_REFERENCE.sub(self._replace, text[:end]) + text[end:].replace("$$", "$")
        return expanded, self._resolved

    def _replace(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return "$"
        variable = self._variables.get(match[1])
        if variable is None or variable.value is None or len(variable.value) > self._room:
            self._resolved = False
            return match[0]
        self._room -= len(variable.value)
        return variable.value


def _parse_image(raw: str) -> Image:
    name, _, digest = raw.strip().partition("@")
    registry, slash, rest = name.partition("/")
    is_host = "." in registry or ":" in registry or registry == "localhost" or registry != registry.lower()
    if not (slash and is_host):
        registry, rest = "", name
    repository, _, tag = rest.partition(":")
    return Image(registry, repository, tag, digest, raw)

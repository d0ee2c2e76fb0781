"""The table of servers and launchers, and what a policy says of in-house images."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import asdict, astuple, replace

from gpuwarden.documents.reader import read_data_file
from gpuwarden.documents.typed import Spec, about
from gpuwarden.kube.container import Image
from gpuwarden.lazy import lazy
from gpuwarden.workload.launch.commands import Command

_LONGEST_IMAGE = 512  # a name has at most 255 characters, a tag 128 and a digest about 70
_Flag = Annotated[str, about("with its dashes; - and _ are alike in a long flag", pattern=r"^--?[A-Za-z0-9][\w.-]*$")]
_Program = Annotated[str, about("a program or Python module, and any subcommand", pattern=r"^[\w.+-]+( [\w.+-]+)*$")]
_Glob = Annotated[str, about("a name or glob; any mirror's prefix may come before it", min_length=1)]
_Condition = Annotated[str, about("a name, or name=value if only that value counts", pattern=r"^[\w.-]+(=.+)?$")]
_Sign = Annotated[str, about("a flag or a glob of flags, or a variable; =value if only that counts", min_length=2)]
_Version = Annotated[str, about("a version, such as 12.8", pattern=r"^[0-9]{1,3}(\.[0-9]{1,3}){0,2}$")]
_Port = Annotated[int, about("a TCP port", ge=1)]
# A policy that adds to a row cannot change these.
_FIXED_COLUMNS = ("name", "title", "server", "image_args", "flags_end")


class SettingSpec(Spec, kw_only=True, frozen=True):
    """The ways to give one setting. A flag wins over a variable."""

    flags: tuple[_Flag, ...] = ()
    variables: tuple[str, ...] = ()


class NoGpuSpec(Spec, kw_only=True, frozen=True):
    """What makes a server run without a GPU, even in an image that is built for them. Any one is enough."""

    flags: tuple[_Condition, ...] = ()
    variables: tuple[_Condition, ...] = ()
    subcommands: tuple[str, ...] = ()


class ServiceLinkSpec(Spec, kw_only=True, frozen=True):
    """A Service whose link variable NAME_PORT is one that the server reads as a number."""

    service: Annotated[str, about("its name", pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$")]
    flag: _Flag | None = None  # one that wins over the variable

    @property
    def variable(self) -> str:
        return f"{self.service.upper().replace('-', '_')}_PORT"


class ListensSpec(Spec, kw_only=True, frozen=True):
    """Where a server listens, beyond `portFlag` and `defaultPort`. Without `defaultHost`, no probe is held to it."""

    host: SettingSpec = SettingSpec()
    default_host: Annotated[str, about("the address that it listens on unless told", min_length=1)] | None = None
    port: Annotated[SettingSpec, about("further ways to give its port")] = SettingSpec()
    address_variable: Annotated[str, about("one that gives both, as HOST:PORT", min_length=1)] | None = None
    image_ports: Annotated[dict[str, _Port], about("repositories whose image sets another default port")] = {}
    other_ports: Annotated[tuple[_Port, ...], about("further ones that it may open unasked")] = ()
    elsewhere_with: Annotated[SettingSpec, about("what makes it listen in other places, or nowhere")] = SettingSpec()


class LlmSpec(Spec, kw_only=True, frozen=True):
    """How a server is told which LLM to load and how, and what it then checks. Without `name`, nothing is judged."""

    name: SettingSpec = SettingSpec()
    name_may_be_operand: bool | None = None
    default_name: Annotated[str | None, about("the folder that it loads if it is given no name")] = None
    length: Annotated[SettingSpec, about("the tokens of the longest request")] = SettingSpec()
    fraction: Annotated[SettingSpec, about("the share of each card's memory that it takes")] = SettingSpec()
    quantization: SettingSpec = SettingSpec()
    cache_dtype: SettingSpec = SettingSpec()
    download_dir: SettingSpec = SettingSpec()
    other_model_with: Annotated[tuple[_Sign, ...], about("what may change the LLM or its config")] = ()
    less_memory_with: Annotated[tuple[_Sign, ...], about("what may let it do with less memory")] = ()
    less_cache_with: Annotated[tuple[_Sign, ...], about("what may let it do with a smaller KV cache")] = ()
    no_download_with: Annotated[tuple[_Sign, ...], about("what may keep it from downloading the weights")] = ()
    any_length_with: Annotated[tuple[_Sign, ...], about("what lets it accept a length beyond the LLM's")] = ()
    refuses_longer: Annotated[bool | None, about("whether it otherwise stops at such a length")] = None
    length_must_fit: Annotated[
        Literal["always", "ifGiven", "never"] | None, about("when it stops if one longest request does not fit")
    ] = None
    own_images: Annotated[
        dict[str, str], about("repositories whose tag is its version and that hold no weights, each with its HF_HOME")
    ] = {}
    default_fractions: Annotated[dict[_Version, float], about("by the last version that has each; later ones: 1")] = {}
    oldest_cards: Annotated[
        dict[str, dict[_Version, float]], about("by quantization, the lowest compute capability up to each version")
    ] = {}


class Launcher(Spec, kw_only=True, frozen=True):
    """A server or launcher. With the name of one that is known already, it adds to that one."""

    name: Annotated[str, about("in lower case", pattern=r"^[a-z0-9][a-z0-9.-]*$")]
    title: Annotated[str, about("its name in messages; default: the name")] = ""
    server: Annotated[bool, about("whether it loads a model and serves it")] = False
    commands: tuple[_Program, ...] = ()
    images: Annotated[tuple[_Glob, ...], about("those whose entry point runs it")] = ()
    image_args: Annotated[Literal["flags", "command"], about("how such an image reads `args`")] = "flags"
    flags_end: Annotated[Literal["line", "script"], about("script: later flags are the script's own")] = "line"
    switches: Annotated[tuple[_Flag, ...], about("flags that take no value")] = ()
    value_flags: Annotated[tuple[_Flag, ...], about("flags that take one value, besides those of settings")] = ()
    pair_flags: Annotated[tuple[_Flag, ...], about("flags that take two values")] = ()
    settings: dict[str, SettingSpec] = {}
    # Below, None stands for a column that is left out, so that a policy can also turn off what the table says.
    strict_flags: Annotated[
        bool | None, about("whether it takes a long flag only with two dashes, and as a word of its own")
    ] = None
    image_splits_args: Annotated[bool | None, about("whether its images' entry point splits `args` at spaces")] = None
    counting: Annotated[
        Literal["eachPod", "allPods", "mpi"] | None, about("what the setting `processes` is for; default: eachPod")
    ] = None
    defaults_to_one_gpu: Annotated[bool | None, about("whether it takes one GPU when it is given no size")] = None
    chooses_sizes_when_bare: Annotated[bool | None, about("whether it picks sizes if given only a model")] = None
    fails_with_too_few_gpus: Annotated[bool | None, about("whether it is then sure to stop at start-up")] = None
    fails_without_bfloat16: Annotated[bool | None, about("whether it stops if the card lacks that dtype")] = None
    spans_pods_only_by_flag: Annotated[bool | None, about("whether it never joins other pods unless told")] = None
    chooses_cards: Annotated[bool | None, about("whether it sets CUDA_VISIBLE_DEVICES itself")] = None
    default_hostfile: Annotated[str, about("the list of hosts that it reads unasked", pattern="^/.")] | None = None
    gpu_images: Annotated[
        tuple[Annotated[str, about("a part of an image's name", min_length=1)], ...],
        about("those that are built for GPUs, so that it fails without one"),
    ] = ()
    needs_no_gpu: NoGpuSpec = NoGpuSpec()
    port_flag: _Flag | None = None
    default_port: Annotated[int, about("the port that it serves on without the flag", ge=1)] | None = None
    ready_path: Annotated[str | None, about("the end of the only path that fails while it loads")] = None
    listens: ListensSpec = ListensSpec()
    service_links: tuple[ServiceLinkSpec, ...] = ()
    llm: LlmSpec = LlmSpec()

    def all_settings(self) -> list[SettingSpec]:
        """Its `settings`, and those in the columns `llm` and `listens`."""
        columns = (*self.settings.values(), *astuple(self.llm), *astuple(self.listens))
        return [column for column in columns if isinstance(column, SettingSpec)]


class ImageSpec(Spec, kw_only=True, frozen=True):
    """What an image is, where its name does not tell. What is left out is unknown."""

    image: _Glob
    launcher: Annotated[str, about("the server or launcher that its entry point runs")] = ""
    cuda: _Version = ""
    rocm: _Version = ""
    vendor: Annotated[str, about("whose devices it is built for, such as nvidia or amd")] = ""


BUILT_IN = msgspec.convert(read_data_file(__file__, "launchers.yaml")["launchers"], tuple[Launcher, ...])
GPU_IMAGES = tuple(name for each in BUILT_IN for name in each.gpu_images)
LINK_SERVICES = tuple(link.service for each in BUILT_IN for link in each.service_links)
_BUILT_IN_BY_NAME = {each.name: each for each in BUILT_IN}


def _starts(flags: Iterable[str]) -> set[str]:
    """Every way to cut these long flags short, such as --po and --por for --port."""
    return {flag[:end] for flag in flags if flag.startswith("--") for end in range(3, len(flag))}


class Grammar:
    """A launcher's flags, indexed."""

    def __init__(self, launcher: Launcher) -> None:
        self._dashes_alike = launcher.counting == "mpi"
        of_settings = {self.normal(flag) for setting in launcher.settings.values() for flag in setting.flags}
        port_flag = launcher.port_flag or ("--port" if launcher.server else None)
        of_server = [port_flag] if port_flag else []
        further_ports = launcher.listens.port
        self.port = replace(further_ports, flags=(*of_server, *further_ports.flags))  # every way to give its port
        self.value_counts = {
            **dict.fromkeys(map(self.normal, (*of_settings, *of_server, *launcher.value_flags)), 1),
            **dict.fromkeys(map(self.normal, launcher.pair_flags), 2),
            **dict.fromkeys(map(self.normal, launcher.switches), 0),
        }
        of_any_setting = (flag for setting in launcher.all_settings() for flag in setting.flags)
        self.listed = {*self.value_counts, *map(self.normal, of_any_setting)}  # all that the row names
        # argparse takes the start of a long flag for the whole, so one of these may give a setting.
        self.abbreviations = _starts(of_settings) - self.value_counts.keys()
        # Were one of these to take the script for its value, the script's flags would pass for the launcher's.
        switches = map(self.normal, launcher.switches if launcher.flags_end == "script" else ())
        self.short_switches = _starts(switches) - self.value_counts.keys()

    def normal(self, flag: str) -> str:
        """The one spelling under which a flag is indexed."""
        if flag.startswith("--"):
            return flag.replace("_", "-")
        return f"-{flag}" if self._dashes_alike else flag

    def lists(self, flag: str) -> bool:
        """Whether the launcher's row names this flag, in any spelling."""
        return self.normal(flag) in self.listed


class Launchers:
    """The built-in rows with those of a policy, indexed by program and by image."""

    def __init__(self, further: Iterable[Launcher] = (), images: Iterable[ImageSpec] = ()) -> None:
        self.by_name: dict[str, Launcher] = {}
        for each in (*BUILT_IN, *further):
            known = self.by_name.get(each.name)
            self.by_name[each.name] = _extended(known, each) if known else replace(each, title=each.title or each.name)
        self.images = tuple(images)
        self._by_program: dict[str, list[tuple[list[str], Launcher]]] = {}
        for launcher in self.by_name.values():
            for program, *subcommand in map(str.split, launcher.commands):
                self._by_program.setdefault(program, []).append((subcommand, launcher))
        self._look_up = lru_cache(maxsize=1024)(self._find_image)

    @lazy
    def grammars(self) -> dict[str, Grammar]:
        return {name: Grammar(launcher) for name, launcher in self.by_name.items()}

    @lazy
    def link_services(self) -> frozenset[str]:
        """The names of the Services whose link variables break some server."""
        return frozenset(link.service for each in self.by_name.values() for link in each.service_links)

    @lazy
    def gpu_image(self) -> re.Pattern[str]:
        """Finds, in an image's name, the part that shows it to be a server's build for GPUs."""
        return re.compile("|".join(re.escape(name) for each in self.by_name.values() for name in each.gpu_images))

    @lazy
    def _signs(self) -> list[str]:
        """Strings for a quick search: a command that runs a launcher holds its name, or a $(VAR) that may."""
        names = (*self._by_program, "$(")
        return [name for name in names if not any(other in name for other in names if other != name)]

    @lazy
    def _any_known_image(self) -> re.Pattern[str]:
        """Matches the longest plain part of any image's glob. Most images have none, and need no further test."""
        globs = [
            *(each.image for each in self.images),
            *(glob for each in self.by_name.values() for glob in each.images),
        ]
        plain = (max(re.split(r"[*?]", glob.partition("[")[0]), key=len) for glob in globs)
        return re.compile("|".join(map(re.escape, plain)))

    def mentioned_in(self, text: str) -> bool:
        for sign in self._signs:  # noqa: SIM110 - any() takes twice as long
            if sign in text:
                return True
        return False

    def has_program(self, program: str) -> bool:
        return program in self._by_program

    def of_command(self, command: Command) -> tuple[Launcher, int] | None:
        """The launcher that a command runs, and the number of words that name it."""
        for subcommand, launcher in self._by_program.get(command.program, ()):
            if [word.value for word in command.words[1 : 1 + len(subcommand)]] == subcommand:
                return launcher, 1 + len(subcommand)
        return None

    def of_image(self, image: Image | None) -> Launcher | None:
        """The launcher that an image's entry point runs."""
        return self._known(image)[0] if image else None

    def facts_of(self, image: Image | None) -> ImageSpec | None:
        return self._known(image)[1] if image else None

    def may_be_wrapper(self, launcher: Launcher, command: Command, image: Image | None) -> bool:
        """Whether only a policy says that this runs the launcher, so that it may be a script that changes the flags.

        `image` is the one whose entry point runs it, or None if the command is written out.
        """
        built_in = _BUILT_IN_BY_NAME.get(launcher.name)
        if image:
            if (facts := self.facts_of(image)) and facts.launcher:
                return True
            return built_in is not None and not _matches(_forms(image), built_in.images)
        return built_in is not None and all(each.split()[0] != command.program for each in built_in.commands)

    def _known(self, image: Image) -> tuple[Launcher | None, ImageSpec | None]:
        forms = _forms(image)
        if len(image.raw) > _LONGEST_IMAGE or not self._any_known_image.search(" ".join(forms)):
            return None, None
        return self._look_up(forms)

    def _find_image(self, forms: Sequence[str]) -> tuple[Launcher | None, ImageSpec | None]:
        facts = next((each for each in reversed(self.images) if _matches(forms, [each.image])), None)
        if facts and facts.launcher:
            return self.by_name.get(facts.launcher), facts
        return next((each for each in reversed(self.by_name.values()) if _matches(forms, each.images)), None), facts


def _forms(image: Image) -> tuple[str, ...]:
    """The ways to write an image's full name that a glob may match."""
    name = f"/{image.registry or 'docker.io'}/{image.repository}"
    forms = (name, f"{name}:{image.tag or 'latest'}")
    return (*forms, f"{name}@{image.digest}", f"{name}:{image.tag}@{image.digest}") if image.digest else forms


def _matches(forms: Sequence[str], globs: Iterable[str]) -> bool:
    return any(fnmatchcase(form, f"*/{glob}") for glob in globs for form in forms)


def _extended(known: Any, more: Any) -> Any:
    """A row, or one of its values, with what a policy adds: lists grow, and a single value is replaced."""
    if isinstance(more, Spec):
        added = {key: value for key, value in asdict(more).items() if key not in _FIXED_COLUMNS}
        return replace(known, **_extended(asdict(known), added))
    if isinstance(more, dict):
        return known | {key: _extended(known[key], value) if key in known else value for key, value in more.items()}
    if isinstance(more, tuple):
        return known + more
    return known if more is None else more

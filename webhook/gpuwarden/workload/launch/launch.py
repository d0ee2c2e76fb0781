"""One run of a server or launcher, and the settings that it is given."""

import fnmatch
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from gpuwarden.json_values import KeyPath
from gpuwarden.kube.container import Container
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.workload.launch.commands import Command
from gpuwarden.workload.launch.images import may_be_rebuilt, repository_among
from gpuwarden.workload.launch.launchers import Grammar, Launcher, SettingSpec
from gpuwarden.workload.launch.words import At, Passage, Value, Word, split_assignment

_FLAG = regex(r"-[^0-9]")
# Settings with which any server runs its model on the CPU or in other pods.
_NEEDS_NO_GPU_HERE = ("device=cpu", "backend=ray", "dataParallelBackend=ray", "dataParallelLocal=0")


class Launch:
    """One command that runs a server or launcher."""

    def __init__(
        self,
        launcher: Launcher,
        grammar: Grammar,
        command: Command,
        start: int,
        container: Container,
        *,
        by_image: bool,
    ) -> None:
        """Reads the flags from `start`, the first word after those that name the launcher."""
        self.launcher = launcher
        self.command = command
        self.by_image = by_image
        self.conditional = command.conditional
        self.container = container
        self._grammar = grammar
        self._arguments = command.words[start:]
        self._flags = _Flags(self._arguments, launcher, grammar)

    @property
    def path(self) -> KeyPath:
        """Where the program's name is written, or else the image that runs it."""
        return self.command.words[0].path

    @property
    def at(self) -> At | None:
        return None if self.by_image else self.command.words[0].at

    @property
    def flags_complete(self) -> bool:
        """Whether all its flags are in sight: no unknown word and no config file may give another."""
        return self._flags.complete and self.setting("config") is None

    @property
    def flags_listed(self) -> bool:
        """Whether the launcher's row lists every flag that it is given."""
        return self._flags.given.keys() <= self._grammar.value_counts.keys()

    @property
    def flags_given(self) -> Iterable[str]:
        """The flags that it is given, each in its one spelling."""
        return self._flags.given.keys()

    @property
    def operand(self) -> Value | None:
        """The first word that is neither a flag nor a flag's value."""
        word = self._flags.operand
        return Value(word.value, word.text, word) if word else None

    @property
    def chooses_sizes(self) -> bool:
        """Whether the launcher picks its own sizes, as some do when they are given a model and nothing else."""
        return bool(self.launcher.chooses_sizes_when_bare) and len(self._arguments) == 1 and not self._flags.given

    @property
    def image_splits_args(self) -> bool:
        """Whether it is run by an entry point that splits each of `args` at its spaces."""
        return self.by_image and bool(self.launcher.image_splits_args)

    @lazy
    def complete(self) -> bool:
        """Whether all its settings are in sight: no hidden flag and no hidden variable may give one."""
        if self.command.env_complete and not self.container.has_env_from:
            return self.flags_complete
        settings = self.launcher.settings.items()
        return self.flags_complete and all(self.setting(name) for name, each in settings if each.variables)

    @lazy
    def by_rebuilt_image(self) -> bool:
        """Whether it is run by an image that is only named like its makers', and so may have another entry point."""
        return self.by_image and may_be_rebuilt(self.container.image)

    @property
    def port_setting(self) -> SettingSpec:
        return self._grammar.port

    @lazy
    def port(self) -> int | None:
        """The port that it serves on, if that is known."""
        address = self.launcher.listens.address_variable
        if self.may_miss(self.port_setting) or (address and (self.variable(address) or self.may_hide(address))):
            return None
        if given := self.value_of(self.port_setting):
            return given.number
        if not self.flags_complete or any(map(self.may_hide, self.port_setting.variables)):
            return None
        if self.by_rebuilt_image and not self._arguments:  # the image's own arguments then hold
            return None
        image_ports = self.launcher.listens.image_ports
        repository = repository_among(self.container.image, image_ports)
        return image_ports[repository] if repository else self.launcher.default_port

    def may_miss(self, setting: SettingSpec) -> bool:
        """Whether a setting may be given in a spelling that `value_of` does not read, such as --por or -p80."""
        if self.image_splits_args and any(len(word.text.split()) > 1 for word in self._arguments):
            return True
        flags = [self._grammar.normal(flag) for flag in setting.flags]
        unlisted = (given for given in self._flags.given if given not in self._grammar.listed)
        return any(_may_spell(given, flag) for given in unlisted for flag in flags)

    @property
    def needs_gpus(self) -> bool:
        """Whether it is sure to load a model onto a GPU of its own container, given an image that is built for one."""
        if not self.launcher.server or self.conditional or not self.flags_complete:
            return False
        unless = self.launcher.needs_no_gpu
        return not (
            _any_may_hold(_NEEDS_NO_GPU_HERE, lambda name: [self.setting(name)])
            or self.is_given((*unless.flags, *unless.variables))
            or self.runs_other_tool
        )

    @property
    def runs_other_tool(self) -> bool:
        """Whether its subcommand starts something other than the server, such as a router."""
        return any(word.text in self.launcher.needs_no_gpu.subcommands for word in self._arguments[:1])

    def is_given(self, conditions: Iterable[str]) -> bool:
        """Whether any of these may hold. Each is a flag, a glob of flags or a variable, with an optional `=value`."""
        return _any_may_hold(conditions, self._values_of)

    def _values_of(self, name: str) -> list[Value | None]:
        if not name.startswith("-"):
            return [self.variable(name)]
        matching = fnmatch.filter(self.flags_given, self._grammar.normal(name))
        return [self.flag(flag) for flag in (*matching, *self.abbreviations_of([name]))]

    def abbreviations_of(self, flags: Iterable[str]) -> list[str]:
        """The given flags that argparse may take for one of these, as it takes --mem-frac for --mem-fraction."""
        return [given for flag in flags for given in self._unlisted if self._grammar.normal(flag).startswith(given)]

    @lazy
    def _unlisted(self) -> list[str]:
        """Its long flags that the launcher's row lacks."""
        return [flag for flag in self.flags_given if flag.startswith("--") and flag not in self._grammar.listed]

    def flag(self, *spellings: str) -> Value | None:
        """The last of these among the launcher's own flags."""
        given = [self._flags.given[flag] for flag in map(self._grammar.normal, spellings) if flag in self._flags.given]
        return max(given, key=lambda each: each[0])[1] if given else None

    def variable(self, name: str) -> Value | None:
        """A variable as the script sets it, or else as the container's `env` does."""
        value = self.command.env.get(name)
        return from_env(self.container, name) if value is None else value

    def implied(self, text: str) -> Value | None:
        """A default of the launcher's own, as a value that is placed at its program."""
        return Value(text, self.command.words[0].text, self.command.words[0])

    def may_hide(self, variable: str) -> bool:
        """Whether `envFrom` or a sourced file may give it a variable that we cannot see."""
        return self.container.may_import(variable) or not self.command.env_complete

    def setting(self, name: str) -> Value | None:
        setting = self.launcher.settings.get(name)
        return self.value_of(setting) if setting else None

    def name_of(self, name: str) -> str:
        """What to call a setting in a remedy."""
        return self.spelling_of(self.launcher.settings.get(name, SettingSpec()))

    def spelling_of(self, setting: SettingSpec) -> str:
        """The flag or variable by which the launch gives this, or else the first by which it could."""
        given = self.value_of(setting)
        return given.spelling if given else next(iter((*setting.flags, *setting.variables)), "its size")

    def value_of(self, setting: SettingSpec) -> Value | None:
        if value := self.flag(*setting.flags):
            return value
        value = next(filter(None, map(self.variable, setting.variables)), None)
        if value and setting.flags and not self._flags.complete:  # a flag that we cannot see would win
            return Value(None, value.spelling, value.word)
        return value


class _Flags:
    """The flags and the first operand among a launcher's arguments."""

    def __init__(self, words: Sequence[Word], launcher: Launcher, grammar: Grammar) -> None:
        self.given: dict[str, tuple[int, Value]] = {}  # the last of each, and its position
        self.complete = True
        self.operand: Word | None = None
        self._words = words
        self._grammar = grammar
        self._ends_at_script = launcher.flags_end == "script"
        at = 0
        while at < len(words) and words[at].text != "--":
            word = words[at]
            if _FLAG.match(word.text):
                at += 1 + self._read_flag(at)
                continue
            self.operand = self.operand or word
            # One unknown word in the first place is the model. Anywhere else it may be a flag.
            if word.splits or (word.unknown_from == 0 and (at or self._ends_at_script)):
                self.complete = False
            if self._ends_at_script:
                break
            at += 1

    def _read_flag(self, at: int) -> int:
        """Records one flag, and returns the number of further words that it takes."""
        word = self._words[at]
        value = split_assignment(word)
        flag, taken = self._grammar.normal(value.spelling), 0
        if self._has_value_attached(flag):
            self.given[flag[:2]] = at, Value(word.value and word.value[2:], flag[:2], word)
            return 0
        unknown_name = word.unknown_from is not None and word.unknown_from < len(flag)
        if unknown_name or flag in self._grammar.abbreviations or len(flag.split()) > 1:
            self.complete = False
        if flag in self._grammar.short_switches:  # or a flag that the table lacks, whose value we take for the script
            self.complete = False
        elif "=" not in word.text and (taken := self._count_values(flag, self._words[at + 1 : at + 3])):
            value.text = self._words[at + 1].value
        self.given[flag] = at, value
        return taken

    def _has_value_attached(self, flag: str) -> bool:
        """Whether a launcher's flag of one letter has its value in the same word, as in -Hhosts."""
        counts = self._grammar.value_counts
        return self._ends_at_script and flag not in counts and counts.get(flag[:2]) == 1

    def _count_values(self, flag: str, following: Sequence[Word]) -> int:
        if not following or _FLAG.match(following[0].text):
            return 0
        if (count := self._grammar.value_counts.get(flag)) is not None:
            return count
        # The table does not know this flag, so it may be a switch, before further flags or before the script.
        is_script = self._ends_at_script and following[0].text.endswith((".py", ".sh"))
        return 0 if following[0].splits or is_script else 1


def unavoidable(faulty: Collection[Launch], launches: Sequence[Launch]) -> Iterator[Launch]:
    """The faulty launches that a script cannot avoid. One in a branch is avoidable if any launch is sound."""
    has_sound_one = len(faulty) < len(launches)
    return (launch for launch in faulty if not (launch.conditional and has_sound_one))


def from_env(container: Container, name: str) -> Value | None:
    """A variable as the container's `env` gives it."""
    if name not in container.env:
        return None
    entry = container.env[name]
    return Value(entry.value, name, Word(name, Passage(name, entry.path)))


def _may_spell(given: str, flag: str) -> bool:
    """Whether a parser may read one flag as another: the start of a long one, or a letter with more in its word."""
    if given.startswith("--"):
        return flag.startswith(given)
    return len(flag) == len("-p") and flag[1] in given


def _any_may_hold(conditions: Iterable[str], look_up: Callable[[str], Iterable[Value | None]]) -> bool:
    """Whether any `name` is given, or any `name=value` is given that value or one that is unknown."""
    for condition in conditions:
        name, _, text = condition.partition("=")
        if any(value and (not text or value.text in (None, text)) for value in look_up(name)):
            return True
    return False

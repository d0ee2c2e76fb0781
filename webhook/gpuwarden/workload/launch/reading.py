"""Reads each container of one review once, and only as far as a rule asks."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from gpuwarden.json_values import KeyPath
from gpuwarden.kube.container import Container
from gpuwarden.kube.pod import Pod
from gpuwarden.lazy import lazy
from gpuwarden.work import spend
from gpuwarden.workload.launch.commands import (
    Command,
    Script,
    argv_words,
    program_of,
    read_commands,
    runs_other_programs,
)
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.launchers import Launcher, Launchers
from gpuwarden.workload.launch.miswritten import Miswritten, miswritten
from gpuwarden.workload.launch.operated_launch import OperatedContainer, OperatedLaunch
from gpuwarden.workload.launch.shell import Budget
from gpuwarden.workload.launch.sizes import MOST_LAUNCHES
from gpuwarden.workload.launch.words import Passage, Word

_STEPS_PER_LAUNCH = 40
_WAITS = ("sleep", "tail")
_FIELDS_READ = ("image", "command", "args", "env", "envFrom")


class Readings:
    """The containers that one review has read. Their scripts share one budget."""

    def __init__(self, launchers: Launchers, most_steps: float = math.inf) -> None:
        self.launchers = launchers
        self.budget = Budget(most_steps)
        self._read: dict[KeyPath, Reading] = {}

    def may_launch(self, pod: Pod) -> bool:
        """Whether any container names a known server or launcher. No script is read for this."""
        for container in pod.containers:  # noqa: SIM110 - any() takes twice as long
            if self.of(container).may_launch:
                return True
        return False

    def of(self, container: Container) -> "Reading":
        reading = self._read.get(container.path)
        if reading is None or not _runs_the_same(reading.container, container):  # a fix may have changed it
            reading = self._read[container.path] = Reading(container, self.launchers, self.budget)
        return reading


def _runs_the_same(one: Container, other: Container) -> bool:
    if one.raw is other.raw:
        return True
    if isinstance(one, OperatedContainer) or isinstance(other, OperatedContainer):
        return False
    return all(one.raw.get(key) is other.raw.get(key) for key in _FIELDS_READ)


class Reading:
    """What one container runs: all its commands, and the launches among them."""

    def __init__(self, container: Container, launchers: Launchers, budget: Budget) -> None:
        self.container = container
        self._budget = budget
        self._launchers = launchers
        self._entry_point = None if container.raw.get("command") else self._find_entry_point()
        self.may_launch = bool(self._entry_point) or launchers.mentioned_in(container.command_line)

    @lazy
    def script(self) -> Script:
        container, words = self.container, argv_words(self.container)
        if launcher := self._entry_point:
            passage = Passage("", container.path_of("image"))
            program = [Word(text, passage) for text in next(iter(launcher.commands), launcher.name).split()]
            return Script([Command([*program, *words], program[0].text, {})], complete=True)
        if container.argv.has_command:
            return read_commands(words, container, self._budget)
        # An entry point that we do not know. Most run their arguments, unless those are flags.
        if not words or words[0].text.startswith("-"):
            return Script((), complete=False)
        return replace(read_commands(words, container, self._budget), complete=False)

    @property
    def launches(self) -> Sequence[Launch]:
        """Its runs of known servers and launchers. Whoever asks pays the steps of looking through them."""
        if not self.may_launch:
            return ()
        spend(_STEPS_PER_LAUNCH)  # with no steps left, no further container is read
        launches = self._launches
        counted = launches[:MOST_LAUNCHES]  # rules only glance at the rest
        spend(sum(_STEPS_PER_LAUNCH + len(each.command.words) for each in counted) + 4 * len(launches))
        return launches

    def slips(self, *, items_are_arguments: bool) -> Sequence[Miswritten]:
        """What `miswritten` finds. Several rules ask, so it is kept."""
        if items_are_arguments not in self._slips:
            found = miswritten(
                self.container, self.script, self.launches, self._launchers, items_are_arguments=items_are_arguments
            )
            self._slips[items_are_arguments] = list(found)
        return self._slips[items_are_arguments]

    @lazy
    def _slips(self) -> dict[bool, list[Miswritten]]:
        return {}

    @lazy
    def _launches(self) -> Sequence[Launch]:
        launchers, launches = self._launchers, []
        for command in self.script.commands:
            if self._entry_point:
                launcher, start = self._entry_point, len(command.words) - len(self.container.argv.words)
            elif found := launchers.of_command(command):
                launcher, start = found
            else:
                continue
            grammar, by_image = launchers.grammars[launcher.name], self._entry_point is not None
            if isinstance(container := self.container, OperatedContainer):
                launch: Launch = OperatedLaunch(launcher, grammar, command, start, container, by_image=by_image)
            else:
                launch = Launch(launcher, grammar, command, start, container, by_image=by_image)
            if not launch.flag("--help", "-h", "--version"):
                launches.append(launch)
        return launches

    def _find_entry_point(self) -> Launcher | None:
        """The launcher that the image runs, unless `args` are a command of their own."""
        launcher = self._launchers.of_image(self.container.image)
        if launcher is None or not (words := argv_words(self.container)) or words[0].text.startswith("-"):
            return launcher
        program = program_of(words[0])
        is_command = runs_other_programs(program) or program in _WAITS or self._launchers.has_program(program)
        return None if is_command or launcher.image_args == "command" else launcher

"""The programs that a container runs, found behind shells, wrappers and `python -m`."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from gpuwarden.kube.container import Container
from gpuwarden.regex import regex
from gpuwarden.workload.launch.shell import Budget, Statement, UnreadableError, statements, substitutions
from gpuwarden.workload.launch.variables import (
    ASSIGNMENT,
    READS_MORE_SCRIPT,
    ContainerVariables,
    ShellVariables,
    VariableChanges,
    sole_variable,
)
from gpuwarden.workload.launch.words import Passage, Value, Word, split_assignment

_SHELLS = frozenset(("sh", "bash", "ash", "dash", "zsh"))
# Programs that run the rest of their command line, each with those of its flags that take a value.
_WRAPPERS: Mapping[str, tuple[str, ...]] = {
    "exec": ("-a",),
    "env": ("-u", "--unset", "-C", "--chdir"),
    "nohup": (),
    "time": (),
    "setsid": (),
    "nice": ("-n",),
    "stdbuf": ("-i", "-o", "-e"),
    "timeout": ("-s", "--signal", "-k", "--kill-after"),
    "tini": ("-p", "-e"),
    "dumb-init": ("-r", "--rewrite"),
    "nvidia_entrypoint.sh": (),
}
_PYTHON = regex(r"python[0-9.]*")
_ONE_OPERAND = regex(r"[^\s$-][^\s$]{0,255}")
_CLEARS_VARIABLES = ("-i", "-", "--ignore-environment", "-c")  # flags of `env` and `exec`
_DEEPEST_SHELL = 4  # each level reads its text again
# Programs that wait, print or tidy up. None of them passes data between GPUs.
_IDLE = frozenset(
    {"sleep", "pause", "wait", "tail", "cat", "true", ":", "[", "trap", "set", "export", "exit"}
    | {"echo", "printf", "printenv", "date", "hostname", "ls", "grep", "mkdir", "touch"}
    | {"nvidia-smi", "rocm-smi", "amd-smi", "rocminfo"}
)
_LONGEST_IDLE_COMMAND = 4096
_STEPS_OF_A_FIRST_LOOK = 8
_STEPS_FOR_SUBSTITUTIONS = 256  # in one idle container


class Command(Struct, frozen=True):
    words: Sequence[Word]  # from the program on
    program: str  # without its folder; for `python -m`, the module; "" if unknown
    env: Mapping[str, Value]  # what the script sets for it, which wins over the container's `env`
    conditional: bool = False
    env_complete: bool = True  # false once a file has been sourced, which may have set anything


class Script(Struct, frozen=True):
    commands: Sequence[Command]
    complete: bool  # false if it also runs a script file, an unknown entry point, or text that cannot be read
    cut_short: bool = False  # it holds text that cannot be read, so more commands may follow
    text: str = ""  # the outermost `sh -c` script, if there is one


class _Exports:
    """The variables that a shell has exported, in order, so that no command needs a copy of them."""

    def __init__(self) -> None:
        self.now = 0
        self._by_name: dict[str, list[tuple[int, Value]]] = {}

    def record(self, value: Value) -> None:
        self.now += 1
        self._by_name.setdefault(value.spelling, []).append((self.now, value))

    def names(self) -> Iterator[str]:
        return iter(self._by_name)

    def get(self, name: str, time: int) -> Value | None:
        changes = self._by_name.get(name, [])
        count = bisect_right(changes, time, key=lambda change: change[0])
        return changes[count - 1][1] if count else None


class _Variables(Mapping[str, Value]):
    """The variables that one command sees. Its own win over those exported before it, and those over its shell's."""

    __slots__ = ("_exported", "_inline", "_outer", "_time")

    def __init__(self, inline: Mapping[str, Value], exported: _Exports, outer: Mapping[str, Value]) -> None:
        self._inline = inline
        self._exported = exported
        self._time = exported.now
        self._outer = outer

    def __getitem__(self, name: str) -> Value:
        return self._inline.get(name) or self._exported.get(name, self._time) or self._outer[name]

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys((*self._outer, *self._exported.names(), *self._inline))
        return (name for name in names if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Shell(Struct):
    """One shell's state. The container's own command line counts as one that has no variables."""

    started_by: Command
    depth: int
    variables: ShellVariables | None = None  # None if it has no $ to expand
    sourced: bool = False
    exported: _Exports = field(default_factory=_Exports)
    assigned: dict[str, Value] = {}


def argv_words(container: Container) -> list[Word]:
    return [
        Word(each.text, Passage(each.text, each.path), 0, None if each.resolved else max(each.text.find("$("), 0))
        for each in container.argv.words
    ]


def program_of(word: Word) -> str:
    name = word.text.rpartition("/")[2]  # known even where its folder is not
    return name if word.unknown_from is None or set(name).isdisjoint("$`(){}") else ""


def runs_other_programs(program: str) -> bool:
    return program in _SHELLS or program in _WRAPPERS or _PYTHON.fullmatch(program) is not None


def read_commands(words: list[Word], container: Container, budget: Budget) -> Script:
    reader = _CommandReader(container, budget)
    reader.read(Statement(words, conditional=False, in_subshell=False), _Shell(Command((), "", {}), 0))
    return Script(reader.commands, reader.complete, reader.cut_short, reader.text)


def script_among(words: list[Word]) -> Word | None:
    """The word of a command line that a shell runs as its script, as after `sh -c`."""
    command, _ = _unwrap(words)
    return _script_of(command) if command and program_of(command[0]) in _SHELLS else None


def command_among(words: list[Word]) -> list[Word]:
    """The words of a command line from its real program on, past assignments, wrappers and `python -m`."""
    command, _ = _unwrap(words)
    return _from_module(command) if command else []


def is_idle(container: Container, read: Callable[[Container], Script], *, counting_sshd: bool) -> bool:
    """Whether all that a container runs is to wait or to print. With `counting_sshd`, sshd counts as waiting."""
    if not container.argv.words:
        return container.image is not None and container.image.repository.rpartition("/")[2] == "pause"
    return runs_only(lambda command: idles(command) or (counting_sshd and starts_sshd(command)), container, read)


def idles(command: Command) -> bool:
    return command.program in _IDLE


def runs_only(test: Callable[[Command], bool], container: Container, read: Callable[[Container], Script]) -> bool:
    """Whether the container has a short command line that can be read to its end, and each command passes the test."""
    if not 0 < sum(len(word.text) for word in container.argv.words) <= _LONGEST_IDLE_COMMAND:
        return False
    # Most scripts show in their first words that they work, and need not be read to the end.
    if not all(map(test, read_commands(argv_words(container), container, Budget(_STEPS_OF_A_FIRST_LOOK)).commands)):
        return False
    script = read(container)
    try:
        return bool(script.commands) and _all_commands(test, script, container, Budget(_STEPS_FOR_SUBSTITUTIONS))
    except UnreadableError:
        return False


def _all_commands(test: Callable[[Command], bool], script: Script, container: Container, budget: Budget) -> bool:
    """Whether a script can be read to its end, and each command passes the test, within $(...) too."""
    if script.cut_short or not all(map(test, script.commands)):
        return False
    for inner in substitutions(script.text, budget):
        words = [Word(text, Passage(text, container.path)) for text in ("sh", "-c", inner)]
        if not _all_commands(test, read_commands(words, container, budget), container, budget):
            return False
    return True


def starts_sshd(command: Command) -> bool:
    words = command.words[1:] if command.program == "service" else command.words
    program = program_of(words[0]) if words else ""
    return program == "sshd" or (program == "ssh" and [word.text for word in words[1:]] in (["start"], ["restart"]))


class _CommandReader:
    def __init__(self, container: Container, budget: Budget) -> None:
        self.commands: list[Command] = []
        self.complete = True
        self.cut_short = False
        self.text = ""
        self._container = container
        self._budget = budget
        self._environment = ContainerVariables(container, budget)

    def read(self, statement: Statement, shell: _Shell) -> None:
        expanded = shell.variables.expand(statement) if shell.variables else statement.words
        words, inline = _unwrap(expanded)
        outer = shell.started_by
        if not words:
            for value in inline.values():
                self._assign(value, statement, shell, export=False)
            return
        words = [self._narrowed(word, shell) if word.splits else word for word in _from_module(words)]
        program = program_of(words[0])
        env = _Variables(inline, shell.exported, outer.env)
        conditional = statement.conditional or outer.conditional
        command = Command(words, program, env, conditional, outer.env_complete and not shell.sourced)
        if program in _SHELLS and shell.depth < _DEEPEST_SHELL and (script := _script_of(words)):
            # The outer shell may put anything into the script, and `env -i` takes the variables away.
            is_cleared = any(word.text in _CLEARS_VARIABLES for word in expanded[: len(expanded) - len(words)])
            is_in_doubt = is_cleared or any(each.quote != "'" for each in script.expansions)
            inherited: Callable[[str], str | None] | None
            inherited = None if is_in_doubt else partial(self._passed_on, shell, command, inline)
            # Before its script, bash runs the file that BASH_ENV names, which may set anything.
            sourced = program == "bash" and ("BASH_ENV" in env or "BASH_ENV" in self._container.env)
            if sourced and inherited:
                inherited = _unknown_value
            self._read_script(script, _Shell(command, shell.depth + 1, sourced=sourced), inherited)
            return
        self.commands.append(command)
        if program in ("export", "declare", "unset", "read"):
            self._declare(command, statement, shell)
        shell.sourced = shell.sourced or program in READS_MORE_SCRIPT
        if shell.sourced or not program or program in _SHELLS or program.endswith(".sh"):
            self.complete = False

    def _read_script(self, script: Word, shell: _Shell, inherited: Callable[[str], str | None] | None) -> None:
        """Reads the commands of a script. `inherited` gives its first variables; without it, none is expanded."""
        if shell.depth == 1:
            self.text = script.text
        readable: list[Statement] = []
        cut_short = False
        try:
            for statement in statements(Passage(script.text, script.path, script), self._budget):
                readable.append(statement)
        except UnreadableError:
            self.complete, self.cut_short, cut_short = False, True, True
        if inherited and "$" in script.text:
            changes = VariableChanges(readable, script.text, cut_short=cut_short)
            splits_words = shell.started_by.program != "zsh"
            shell.variables = ShellVariables(changes, self._environment, inherited, splits_words=splits_words)
        for statement in readable:
            self.read(statement, shell)

    def _passed_on(self, shell: _Shell, command: Command, inline: Mapping[str, Value], name: str) -> str | None:
        """A variable's value in the inner shell that a command of this shell starts."""
        if name in inline:
            return inline[name].text
        if shell.depth == 0:
            return self._environment.value_of(name)
        is_exported = name in command.env or name in self._container.env
        return shell.variables.value_of(name) if shell.variables and is_exported else None

    def _declare(self, command: Command, statement: Statement, shell: _Shell) -> None:
        export = command.program == "export" or any(word.text == "-x" for word in command.words)
        for word in command.words[1:]:
            if ASSIGNMENT.match(word.text):
                self._assign(_assignment(word), statement, shell, export=export)
            elif word.unknown_from is not None:  # as in export $(cat file)
                shell.sourced = True
            elif command.program in ("unset", "read"):
                self._assign(Value(None, word.text, word), statement, shell, export=False)
            elif export and word.text in shell.assigned:
                self._assign(shell.assigned[word.text], statement, shell, export=True)

    def _assign(self, value: Value, statement: Statement, shell: _Shell, *, export: bool) -> None:
        name, exported = value.spelling, shell.exported
        if statement.conditional or statement.in_subshell:  # later commands may or may not see it
            value = replace(value, text=None)
        shell.assigned[name] = value
        if export or name in self._container.env or name in shell.started_by.env or exported.get(name, exported.now):
            exported.record(value)

    def _narrowed(self, word: Word, shell: _Shell) -> Word:
        """Marks a $VARIABLE that was not expanded, such as a secret, as one word if it is set to a single operand."""
        if shell.sourced or not shell.started_by.env_complete or not (name := sole_variable(word.text)):
            return word
        if value := shell.assigned.get(name) or shell.started_by.env.get(name):
            text = value.text
        else:
            text = self._container.env[name].value if name in self._container.env else None
        return replace(word, splits=False) if text and _ONE_OPERAND.fullmatch(text) else word


def _unknown_value(_name: str) -> None:
    return None


def _assignment(word: Word) -> Value:
    value = split_assignment(word)
    return Value(None, value.spelling[:-1], word) if value.spelling.endswith("+") else value


def _unwrap(words: list[Word]) -> tuple[list[Word], dict[str, Value]]:
    """The words from the real program on, and the variables that are set on the way."""
    inline: dict[str, Value] = {}
    at, wrapper = 0, ""
    while at < len(words):
        word = words[at]
        if ASSIGNMENT.match(word.text):
            value = _assignment(word)
            inline[value.spelling] = value
        elif wrapper and word.text.startswith("-"):
            at += word.text in _WRAPPERS[wrapper]
            if wrapper == "env" and word.text in ("-u", "--unset") and at < len(words):
                inline[words[at].text] = Value(None, words[at].text, words[at])
        elif wrapper == "timeout":  # its duration
            wrapper = ""
        elif (program := program_of(word)) in _WRAPPERS:
            wrapper = program
        else:
            break
        at += 1
    return words[at:], inline


def _from_module(words: list[Word]) -> list[Word]:
    if _PYTHON.fullmatch(program_of(words[0])):
        at = 1
        while at < len(words) - 1 and (flag := words[at].text).startswith("-") and flag != "-c":
            if flag in ("-m", "-um"):
                return words[at + 1 :]
            at += 2 if flag in ("-W", "-X") else 1
    return words


def _script_of(words: list[Word]) -> Word | None:
    """A shell's first operand, if one of its flags is -c."""
    at, has_script = 1, False
    while at < len(words) and (flag := words[at].text).startswith(("-", "+")):
        short = not flag.startswith("--")
        has_script = has_script or (short and "c" in flag)
        at += 2 if short and "o" in flag.lower() else 1  # as in -o pipefail
    return words[at] if has_script and at < len(words) else None

"""The values of a script's variables, where the container's `env` or a plain assignment gives one beyond doubt."""

from collections.abc import Callable, Iterator, Sequence
from itertools import dropwhile, takewhile

from msgspec.structs import replace

from gpuwarden.kube.container import Container, kubelet_references
from gpuwarden.regex import regex
from gpuwarden.workload.launch.shell import Budget, Statement
from gpuwarden.workload.launch.words import Expansion, Word

ASSIGNMENT = regex(r"(?a)[A-Za-z_]\w*\+?=")
READS_MORE_SCRIPT = frozenset(("source", ".", "eval"))
_NAME = regex(r"(?a)[A-Za-z_]\w*")
_REFERENCE = regex(r"""(?a)\$(?:(?P<bare>\w+)|\{(?P<name>\w+)(?:(?P<unless>:?-)(?P<default>[^$`"'\\{}~]*))?\})""")
_START_OF_REFERENCE = regex(r"(?a)\$[({]?([A-Za-z_]\w*)")
_DEFAULTING_ASSIGNMENT = regex(r"(?a)\$\{(\w+):?=")
_ARITHMETIC_CHANGE = regex(r"=|\+\+|--")
_BLANKS = regex(r"[ \t\n]+")
_GLOB = regex(r"[*?\[]")
_DECLARES = frozenset(("export", "declare", "typeset", "readonly", "local"))
# Built-in commands that may set any variable that their words name.
_SETS_ITS_OPERANDS = frozenset(("read", "unset", "getopts", "let", "mapfile", "readarray", "trap"))
NAMES_VARIABLES = _DECLARES | _SETS_ITS_OPERANDS
_RUNS_A_BUILT_IN = ("command", "builtin", "time")
_SET_BY_THE_SHELL = frozenset(
    {"_", "PWD", "OLDPWD", "RANDOM", "SECONDS", "LINENO", "PPID", "UID", "SHLVL", "REPLY", "OPTARG", "OPTIND", "IFS"}
)
_PIPES = ("|", "|&")
_LONGEST_VALUE = 2048
_MOST_SOURCES = 16  # variables of `env` that go into one value
_CHARACTERS_IN_A_STEP = 16
_STEPS_TO_LOOK_FOR_SECRETS = 8
# Expansions may add this many characters for each one written, so that B=$A$A; C=$B$B... stays small.
_MAX_GROWTH = 8
_FREE_GROWTH = 1024


def variables_named_in(text: str) -> list[str]:
    """The variables that a text may refer to, in a shell's ways or in the kubelet's."""
    return _START_OF_REFERENCE.findall(text)


def sole_variable(text: str) -> str | None:
    """The name, if the whole text is a shell's $NAME or ${NAME}."""
    match = _REFERENCE.fullmatch(text)
    return match["bare"] or match["name"] if match and not match["unless"] else None


class ContainerVariables:
    """The variables that a container starts with, and how much all its shells may still expand."""

    def __init__(self, container: Container, budget: Budget) -> None:
        self._container = container
        self._budget = budget
        self._room: int | None = None
        self._values: dict[str, str | None] = {}
        self._is_secret: dict[tuple[str, str], bool] = {}

    def value_of(self, name: str) -> str | None:
        if name not in self._values:
            self._values[name] = self._read(name)
        return self._values[name]

    def _read(self, name: str) -> str | None:
        env = self._container.env
        if (entry := env.get(name)) is None or entry.value is None or len(entry.raw) > _LONGEST_VALUE:
            return None
        # The kubelet may have put other variables in, and theirs in them. Any of those may be a secret.
        sources = [name]
        for source in sources:  # it grows as sources are found
            for other in kubelet_references(env[source].raw[:_LONGEST_VALUE]):
                if other in env and other not in sources:
                    sources.append(other)
                    if len(sources) > _MOST_SOURCES or not self.may_use(other, env[other].value or ""):
                        return None
        return entry.value

    def may_use(self, name: str, value: str) -> bool:
        """Whether a value may go into a command, and so into a message: it is no secret, and there is room for it."""
        if self._room is None:
            written = (self._container.command_line, *(entry.raw for entry in self._container.env.values()))
            self._room = _FREE_GROWTH + _MAX_GROWTH * sum(map(len, written))
        if len(value) > min(self._room, _LONGEST_VALUE):
            return False
        is_new = (name, value) not in self._is_secret
        steps = len(value) // _CHARACTERS_IN_A_STEP + len(value.split()) + is_new * _STEPS_TO_LOOK_FOR_SECRETS
        if not self._budget.try_to_spend(steps):
            return False
        self._room -= len(value)
        if is_new:
            from gpuwarden.workload.crashes.redaction import has_secret  # most runs of `check` expand no variable

            self._is_secret[name, value] = has_secret(f"{name}={value}")
        return not self._is_secret[name, value]


class VariableChanges:
    """Where a script may change its variables. A loop or a function lets a later line affect an earlier one."""

    def __init__(self, script: Sequence[Statement], text: str, *, cut_short: bool) -> None:
        # Those that are changed anywhere by more than a plain assignment that is sure to last.
        self.unsteady: set[str] = set(_DEFAULTING_ASSIGNMENT.findall(text))
        self.last_assigned: dict[str, int] = {}
        self.may_change_any = cut_short
        in_this_list: list[str] = []
        for at, statement in enumerate(script):
            names = [_name_in(word) for word in statement.words if ASSIGNMENT.match(word.text)]
            self.last_assigned.update(dict.fromkeys(names, at))
            self.unsteady.update(_changed_indirectly(statement))
            self.may_change_any = self.may_change_any or _may_change_any(statement.words)
            lasting = [_name_in(word) for word in _assignments(statement.words)]
            is_piped = statement.joined_by in _PIPES or statement.ended_by in _PIPES
            if statement.conditional or statement.in_block or is_piped:
                self.unsteady.update(lasting)
            if not statement.joined_by:
                in_this_list = []
            in_this_list += lasting
            if statement.ended_by == "&":  # the whole list runs in a subshell
                self.unsteady.update(in_this_list)


class ShellVariables:
    """One shell's variables, as its statements are read in order."""

    def __init__(
        self,
        changes: VariableChanges,
        environment: ContainerVariables,
        inherited: Callable[[str], str | None],
        *,
        splits_words: bool,
    ) -> None:
        self._changes = changes
        self._environment = environment
        self._inherited = inherited
        self._splits_words = splits_words
        self._assigned: dict[str, str | None] = {}
        self._assigned_after_and: list[str] = []
        self._anything_changed = False
        self._at = -1
        self._may_run_later = False

    def value_of(self, name: str) -> str | None:
        """A variable's value at the statement that was last expanded. None if there is any doubt."""
        changes = self._changes
        if self._anything_changed or name in changes.unsteady or name in _SET_BY_THE_SHELL:
            return None
        if self._may_run_later and (changes.may_change_any or changes.last_assigned.get(name, -1) > self._at):
            return None
        return self._assigned[name] if name in self._assigned else self._inherited(name)

    def expand(self, statement: Statement) -> list[Word]:
        """The next statement's words, with the variables that are known put in. Its assignments then take effect."""
        self._at, self._may_run_later = self._at + 1, statement.conditional
        if statement.joined_by not in ("&&", *_PIPES):  # from here on, what followed an && may not have run
            self._assigned.update(dict.fromkeys(self._assigned_after_and))
            self._assigned_after_and.clear()
        leading = list(takewhile(_is_assignment, statement.words))
        rest = statement.words[len(leading) :]
        words: list[Word] = []
        just_set: set[str] = set()
        for word in leading:
            is_in_doubt = bool(word.expansions) and not just_set.isdisjoint(_NAME.findall(word.text.partition("=")[2]))
            words += [word] if is_in_doubt else self._expanded(word, may_split=False)
            just_set.add(_name_in(word))
        declares = bool(rest) and rest[0].text in _DECLARES
        for word in rest:
            words += self._expanded(word, may_split=not (declares and _is_assignment(word)))
        self._take_effect(statement, words)
        return words

    def _take_effect(self, statement: Statement, words: list[Word]) -> None:
        assignments = _assignments(words)
        is_as_written = len(assignments) == len(_assignments(statement.words))
        if _may_change_any(words) or not is_as_written:
            self._anything_changed = True
        for word in assignments:
            name, _, text = word.text.partition("=")
            is_plain = word.unknown_from is None and not name.endswith("+") and not text.startswith("~")
            self._assigned[_name_in(word)] = text if is_plain else None
            if statement.joined_by == "&&":
                self._assigned_after_and.append(_name_in(word))

    def _expanded(self, word: Word, *, may_split: bool) -> list[Word]:
        """The words that one becomes. It stays as it is unless every expansion in it is known."""
        if not word.expansions:
            return [word]
        fields: list[list[str]] = [[]]
        at = 0
        for expansion in word.expansions:
            splits = may_split and expansion.quote == ""
            if (value := self._value_at(word, expansion)) is None or (splits and not self._can_split(value)):
                return [word]
            first, *further = _BLANKS.split(value) if splits else [value]
            fields[-1] += word.text[at : expansion.start], first
            fields += ([each] for each in further)
            at = expansion.end
        fields[-1].append(word.text[at:])
        # An empty word is dropped, unless it was in quotes.
        texts = list(filter(None, map("".join, fields))) or [""] * any(each.quote for each in word.expansions)
        return [replace(word, text=text, unknown_from=None, splits=False, expansions=()) for text in texts]

    def _value_at(self, word: Word, expansion: Expansion) -> str | None:
        if expansion.quote == "'" or not (match := _REFERENCE.fullmatch(word.text, expansion.start, expansion.end)):
            return None
        name = match["bare"] or match["name"]
        value = self.value_of(name)  # one that we do not see may be the image's, so its default tells nothing
        if value == "" and match["unless"] == ":-":
            value = match["default"]
        return value if value is not None and self._environment.may_use(name, value) else None

    def _can_split(self, value: str) -> bool:
        """Whether we know which words an unquoted value becomes."""
        if _GLOB.search(value) or "IFS" in self._changes.last_assigned or "IFS" in self._changes.unsteady:
            return False
        return self._splits_words or not _BLANKS.search(value)


def _is_assignment(word: Word) -> bool:
    return ASSIGNMENT.match(word.text) is not None


def _name_in(assignment: Word) -> str:
    return assignment.text.partition("=")[0].removesuffix("+")


def _from_program(words: Sequence[Word]) -> list[Word]:
    return list(dropwhile(lambda word: _is_assignment(word) or word.text in _RUNS_A_BUILT_IN, words))


def _assignments(words: Sequence[Word]) -> list[Word]:
    """The assignments that outlast a statement. Those before a program are for that program alone."""
    command = _from_program(words)
    return list(filter(_is_assignment, words)) if not command or command[0].text in _DECLARES else []


def _changed_indirectly(statement: Statement) -> Iterator[str]:
    """The names that a statement may set in any way but by a plain assignment."""
    yield from _NAME.findall(" ".join(statement.loop_variables))
    for word in statement.words:
        if word.expansions and _ARITHMETIC_CHANGE.search(arithmetic := word.text.partition("((")[2]):
            yield from _NAME.findall(arithmetic)
    if not (command := _from_program(statement.words)):
        return
    program, flags = command[0].text, {word.text for word in command[1:] if word.text.startswith("-")}
    if "]=" in program or "]+=" in program:  # an item of an array
        yield program.partition("[")[0]
    has_special_type = program in _DECLARES and flags - {"-x"}  # a number, an array or a second name for another
    if program in _SETS_ITS_OPERANDS or has_special_type or (program == "printf" and "-v" in flags):
        for word in command[1:]:
            yield from _NAME.findall(word.text)


def _may_change_any(words: Sequence[Word]) -> bool:
    """Whether a command may set variables that it does not name."""
    if not (command := _from_program(words)):
        return False
    program = command[0]
    if program.text in _DECLARES or program.text in ("read", "unset"):
        return any(word.unknown_from is not None and not _is_assignment(word) for word in command[1:])
    # A program that is unknown may be `source`, unless it is a path.
    is_unknown = program.unknown_from == 0 and "/" not in program.text and not program.text.startswith("((")
    return is_unknown or program.text in READS_MORE_SCRIPT

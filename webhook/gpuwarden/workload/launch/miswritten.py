"""Finds arguments that do not reach a launcher as their author meant: words joined, cut off or mistyped."""

from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise

from msgspec import Struct

from gpuwarden.kube.container import Container, kubelet_references
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.work import spend
from gpuwarden.workload.launch.commands import Script, argv_words, program_of, runs_other_programs
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.launchers import Grammar, Launchers
from gpuwarden.workload.launch.variables import sole_variable
from gpuwarden.workload.launch.words import At, Word

_STEPS_PER_WORD = 20
_STEPS_TO_FIND_A_SECRET = 40  # in one word
_NAME = r"[A-Za-z][\w-]{0,63}+"
_OTHER_DASHES = "\u2010-\u2015\u2212"  # hyphens, en and em dashes, and the minus sign
_FLAG = regex(rf"--?{_NAME}")
_FLAG_AFTER_SPACE = regex(rf"\s(--{_NAME})(?![^=\s])")
_FLAG_WITH_ANY_DASH = regex(rf"[-{_OTHER_DASHES}]{{1,2}}[A-Za-z][\w{_OTHER_DASHES}-]{{0,63}}+(?![^=\s])")
_OTHER_DASH = regex(f"[{_OTHER_DASHES}]")
_ONE_DASH = regex(rf"-{_NAME}(?![^=])")
_SEVERAL_PARTS = regex(r"-[a-z]{2,}(?:[-_][a-z]+)+")
_LONGEST_VARIABLE = 64  # characters in a name that a message shows
_UPPER_CASE_NAME = regex(r"[A-Z][A-Z0-9_]*")  # any other $(text) is more likely meant as it stands
# What a pod gets without naming it in `env`: from an indexed Job, a Service, a LeaderWorkerSet or GKE's TPUs.
_SUPPLIED_VARIABLE = regex(r"^(JOB_COMPLETION_INDEX$|LWS_|TPU_)|_SERVICE_(HOST|PORT)|_PORT_[0-9]+_")
# What may read a script's own arguments: $1, "$@", ${*}, a bare `for`, getopts, or a sourced file.
_READS_ARGUMENTS = regex(r"\$\{?[!#]?[0-9@*]|\bfor\s++\w++\s*+(?!in\b)|\bgetopts\b|BASH_ARGV")


class Slip(Enum):
    """A way to miswrite a command line."""

    JOINED = "joined"  # a flag shares a word with its value, or with other arguments
    SPACED = "spaced"  # a flag's word starts or ends with a space
    BACKSLASH = "backslash"  # a list item ends as a continued line of a script does
    ONE_DASH = "one-dash"
    OTHER_DASH = "other-dash"
    UNEXPANDED = "unexpanded"  # $NAME where no shell reads it
    UNDEFINED = "undefined"  # $(NAME) of a variable that the container lacks
    WHOLE_LINE = "whole-line"  # the first item of `command` is a whole command line
    OUTSIDE_SCRIPT = "outside-script"  # list items follow the script of `sh -c`
    PROGRAM_ALONE = "program-alone"  # that script is only a program, and its operands follow
    # Each of these leaves a line that starts with a flag.
    NO_BACKSLASH = "no-backslash"
    SPACE_AFTER_BACKSLASH = "space-after-backslash"
    COMMENT = "comment"
    BLANK_LINE = "blank-line"


class Miswritten(Struct, frozen=True):
    slip: Slip
    word: Word
    shown: str  # the flag, variable or program in question. The rest of the word may hold a token
    launch: Launch | None = None
    in_doubt: bool = False  # it may be meant, as any text may be in a flag's value

    @property
    def at(self) -> At:
        return self.word.locate(self.shown, "")


def miswritten(
    container: Container, script: Script, launches: Sequence[Launch], launchers: Launchers, *, items_are_arguments: bool
) -> Iterator[Miswritten]:
    """A container's slips. Unless it runs `items_are_arguments`, an operator may join its list items into a script."""
    if items_are_arguments:
        yield from _whole_line(container, launchers)
        yield from _outside_script(container, script, launchers)
    following = {id(command): after for command, after in pairwise(script.commands)}
    for launch in launches:
        if (after := following.get(id(launch.command))) and (found := _cut_off(launch, after.words[0], launchers)):
            yield found
        words_are_arguments = items_are_arguments or _is_in_script(launch.command.words[0])
        if words_are_arguments and _is_parsed_strictly(launch, container, launchers):
            yield from _in_own_words(launch, container, launchers)


def undefined_variables(container: Container, launch: Launch, launchers: Launchers) -> Iterator[Miswritten]:
    """Each $(NAME) that the kubelet cannot fill in. Within a script, the shell would run it as a command."""
    words = launch.command.words
    if container.has_env_from or _is_in_script(words[0]) or not _is_parsed_strictly(launch, container, launchers):
        return
    secrets = _SecretWords(words)
    for at, word in enumerate(words):
        for name in kubelet_references(word.text) if word.value is None else ():
            if _is_undefined(name, container) and at not in secrets.positions:
                yield Miswritten(Slip.UNDEFINED, word, f"$({name})", launch, in_doubt=True)


def _is_undefined(name: str, container: Container) -> bool:
    is_variable = len(name) <= _LONGEST_VARIABLE and _UPPER_CASE_NAME.fullmatch(name)
    return bool(is_variable) and name not in container.env and not _SUPPLIED_VARIABLE.search(name)


class _SecretWords:
    """The words of a command that may hold a secret. They are found only when a slip is, as that takes time."""

    def __init__(self, words: Sequence[Word]) -> None:
        self._words = words

    @lazy
    def positions(self) -> set[int]:
        """Their indexes: each value of a flag that takes a secret, up to the next --flag."""
        spend(_STEPS_TO_FIND_A_SECRET * len(self._words))
        found: set[int] = set()
        is_secret = False
        for at, word in enumerate(self._words):
            text = word.text.lstrip()
            if (flag := _FLAG_WITH_ANY_DASH.match(text)) and (text.startswith("--") or not is_secret):
                from gpuwarden.workload.crashes.redaction import has_secret  # most runs of `check` find no such flag

                is_secret = has_secret(f"{_OTHER_DASH.sub('-', flag[0])}=value")
                if "=" not in text:
                    continue
            if is_secret:
                found.add(at)
        return found


def _may_be_secret(word: Word, before: Sequence[Word]) -> bool:
    return not word.text.lstrip().startswith("--") and len(before) in _SecretWords([*before, word]).positions


def _whole_line(container: Container, launchers: Launchers) -> Iterator[Miswritten]:
    if not container.argv.has_command:
        return
    first = argv_words(container)[0]
    if program := _starts_command(first, launchers):
        yield Miswritten(Slip.WHOLE_LINE, first, program)


def _starts_command(word: Word, launchers: Launchers) -> str:
    """The known program that a word of several parts starts with, or ""."""
    parts = word.text.split(maxsplit=1)
    program = parts[0].rpartition("/")[2] if len(parts) > 1 else ""
    return program if launchers.has_program(program) or runs_other_programs(program) else ""


def _outside_script(container: Container, script: Script, launchers: Launchers) -> Iterator[Miswritten]:
    if not (script.text and container.argv.has_command) or _READS_ARGUMENTS.search(script.text):
        return
    if script.cut_short or any(command.program in ("source", ".") for command in script.commands):
        return
    words = argv_words(container)
    script_at = next((at for at, word in enumerate(words) if word.text == script.text), len(words))
    outside = words[script_at + 1 :]
    for at, word in enumerate(outside):
        flag = _FLAG.match(word.text)
        if shown := flag[0] if flag else _starts_command(word, launchers):
            inside = [each for command in script.commands[-1:] for each in command.words]
            if not _may_be_secret(word, [*inside, *outside[:at]]):
                yield Miswritten(Slip.OUTSIDE_SCRIPT, word, shown)
            return
    # The first item after a script is its $0, which is often the shell's name or a filler.
    has_operand = outside and outside[0].text not in ("--", "_") and not runs_other_programs(program_of(outside[0]))
    if has_operand and (program := _only_program(script, launchers)):
        yield Miswritten(Slip.PROGRAM_ALONE, words[script_at], program)


def _only_program(script: Script, launchers: Launchers) -> str:
    """The launcher's program, if a script does no more than name it. Otherwise ""."""
    if len(script.commands) != 1 or not launchers.has_program((command := script.commands[0]).program):
        return ""
    named = launchers.of_command(command)
    return command.program if len(command.words) == (named[1] if named else 1) else ""


def _cut_off(launch: Launch, program: Word, launchers: Launchers) -> Miswritten | None:
    """The slip, if the command after a launch starts with a flag where its program should be."""
    last = launch.command.words[-1]
    flag = _FLAG.match(program.text.lstrip())
    if not flag or program.passage is not last.passage:
        return None
    grammar = launchers.grammars[launch.launcher.name]
    if _may_be_secret(program, launch.command.words) and not grammar.lists(flag[0]):
        return None
    lines = [line.strip() for line in last.passage.text[last.offset : program.offset].split("\n")[:-1]]
    if any("#" in line for line in lines) or any(word.text.startswith(" #") for word in launch.command.words):
        slip = Slip.COMMENT
    elif last.text[-1:].isspace():
        slip = Slip.SPACE_AFTER_BACKSLASH
    else:
        slip = Slip.BLANK_LINE if any(line.endswith("\\") for line in lines) else Slip.NO_BACKSLASH
    return Miswritten(slip, program, flag[0], launch)


def _is_parsed_strictly(launch: Launch, container: Container, launchers: Launchers) -> bool:
    """Whether the launch's words reach a strict parser as we read them."""
    if not launch.launcher.strict_flags:
        return False
    return not launchers.may_be_wrapper(launch.launcher, launch.command, container.image if launch.by_image else None)


def _is_in_script(word: Word) -> bool:
    return word.passage.within is not None


def _in_own_words(launch: Launch, container: Container, launchers: Launchers) -> Iterator[Miswritten]:
    """The slips in the words that the launcher itself parses. What a training script accepts is unknown."""
    grammar, words = launchers.grammars[launch.launcher.name], launch.command.words
    named = launchers.of_command(launch.command)
    start = named[1] if named else 1
    secrets = _SecretWords(words)
    for at, (before, word) in enumerate(pairwise(words[start - 1 :]), start):
        spend(_STEPS_PER_WORD)
        takes = _values_taken(before, grammar)
        if word.text == "--":
            return
        found = _slip_in_item(word, container) or _slip_in_flag(word, grammar)
        follows_flag = bool(found) and (takes != 0 or (at in secrets.positions and not word.text.startswith("--")))
        if found and (not follows_flag or _is_hardly_a_value(*found, grammar)):
            slip, shown = found
            is_value = follows_flag or not (word.text.lstrip().startswith(shown) or _is_first_operand(word, at, start))
            if not (launch.image_splits_args and slip in (Slip.JOINED, Slip.SPACED)):
                yield Miswritten(slip, word, shown, launch, in_doubt=is_value or launch.by_rebuilt_image)
        elif launch.launcher.flags_end == "script" and not (takes or word.text.startswith("-")):
            return


def _is_first_operand(word: Word, at: int, start: int) -> bool:
    return at == start and not word.text.startswith("-")


def _is_hardly_a_value(slip: Slip, shown: str, grammar: Grammar) -> bool:
    """Whether a word after a flag is a slip all the same. A value is hardly a known flag or a variable of `env`."""
    name = _OTHER_DASH.sub("-", shown).lstrip("-")
    return slip in (Slip.UNEXPANDED, Slip.BACKSLASH) or grammar.lists(f"--{name}")


def _values_taken(word: Word, grammar: Grammar) -> int | None:
    """How many of the following words are this one's values. None for a flag that the table lacks."""
    return grammar.value_counts.get(grammar.normal(word.text)) if _FLAG.fullmatch(word.text) else 0


def _slip_in_item(word: Word, container: Container) -> tuple[Slip, str] | None:
    """The slip of a list item that is written as if a shell read it, and what to show of it."""
    text = word.text[: word.unknown_from]
    if not _is_in_script(word):
        value = text.partition("=")[2] if text.startswith("-") else text
        if (name := sole_variable(value)) and len(name) <= _LONGEST_VARIABLE and name in container.env:
            return Slip.UNEXPANDED, value
        if text.rstrip() == "\\" or text.rstrip().endswith(" \\"):
            return Slip.BACKSLASH, "\\"
    return None


def _slip_in_flag(word: Word, grammar: Grammar) -> tuple[Slip, str] | None:
    text = word.text[: word.unknown_from]
    return _slip_in_dashes(text, grammar) or _slip_in_spaces(text, grammar, is_whole=word.unknown_from is None)


def _slip_in_dashes(text: str, grammar: Grammar) -> tuple[Slip, str] | None:
    if (flag := _FLAG_WITH_ANY_DASH.match(text)) and _OTHER_DASH.search(flag[0]):
        return Slip.OTHER_DASH, flag[0]
    if (flag := _ONE_DASH.match(text)) and not grammar.lists(flag[0]):
        may_hold_value = grammar.lists(flag[0][:2])  # as in -qcompressed-tensors
        if grammar.lists(f"-{flag[0]}") or (_SEVERAL_PARTS.fullmatch(flag[0]) and not may_hold_value):
            return Slip.ONE_DASH, flag[0]
    return None


def _slip_in_spaces(text: str, grammar: Grammar, *, is_whole: bool) -> tuple[Slip, str] | None:
    flag = _FLAG.match(text.lstrip())
    if flag and len(flag[0]) > len("-n"):  # argparse reads "-n 2" as -n with the value " 2"
        rest = text.lstrip()[flag.end() :]
        if rest[:1].isspace():
            return Slip.JOINED if rest.strip() or not is_whole else Slip.SPACED, flag[0]
        if text[0].isspace():
            return Slip.SPACED, flag[0]
    # A value in JSON or a template may mention a flag.
    if set(text).isdisjoint("{[\"'"):
        later = (each[1] for each in _FLAG_AFTER_SPACE.finditer(text))
        if name := next((name for name in later if grammar.lists(name)), None):
            return Slip.JOINED, name
    return None

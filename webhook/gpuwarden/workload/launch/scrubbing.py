"""Takes the secrets out of a ServingRuntime's command line and variables, and leaves what rules read as it was."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby, pairwise, takewhile

from gpuwarden.json_values import Json, JsonMap, as_list, as_map
from gpuwarden.kube.container import Container
from gpuwarden.kube.selectors import label_text
from gpuwarden.regex import regex
from gpuwarden.workload.crashes.redaction import has_secret, redact
from gpuwarden.workload.launch.commands import command_among, program_of, script_among
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.launchers import BUILT_IN, Launchers
from gpuwarden.workload.launch.reading import Readings
from gpuwarden.workload.launch.serving_runtimes import UNKNOWN_TEXT
from gpuwarden.workload.launch.shell import Budget, UnreadableError, source_of, statements, tokens
from gpuwarden.workload.launch.sizes import as_written
from gpuwarden.workload.launch.variables import NAMES_VARIABLES, sole_variable, variables_named_in
from gpuwarden.workload.launch.words import Passage, Word

_PLACEHOLDER = regex(r"\{\{[^{}]*+\}\}")
# A switch, a small number or a list of cards: too little to be a secret.
_PLAIN_VALUE = regex(r"(?:-?[0-9]{1,2}(?:, ?[0-9]{1,2}){0,15})?|(?i:true|false)")
_NAME_AND_SIGN = regex(r"[\w.-]+=")
_UNREADABLE = "'"
_PRINTS = ("echo", "printf")  # often into a pipe, to a program that asks for a password
_LETTER_OR_DIGIT = regex(r"\w")


def scrubbed_command(container: JsonMap) -> JsonMap:
    """Its `command` and `args`, in which secrets and the placeholders that KServe fills in are unknown text."""
    command = as_list(container.get("command"))
    texts = [_PLACEHOLDER.sub(UNKNOWN_TEXT, label_text(item)) for item in (*command, *as_list(container.get("args")))]
    words = [Word(text, Passage(text, ()), offset=at) for at, text in enumerate(texts)]
    script = script_among(words)
    # Without `command`, the words are for the image's entry point, which may be a launcher.
    unread = {word.offset for word in _unread_operands(words)} if command and not script else set()
    others = _scrubbed_words([word for word in words if word is not script], unread)
    kept = [_scrubbed_script(word.passage) if word is script else next(others) for word in words]
    return {"command": kept[: len(command)], "args": kept[len(command) :]}


def _scrubbed_script(script: Passage) -> str:
    """The same commands and operators, without secrets, comments, redirections or here-documents."""
    read: list[Word | str] = []
    try:
        for token in tokens(script, Budget()):
            read.append(token)
    except UnreadableError:
        read.append(_UNREADABLE)
    unread = {word.offset for words in _commands_of(script) for word in _unread_operands(words)}
    pieces: list[str] = []
    for is_word, run in groupby(read, key=lambda token: isinstance(token, Word)):
        if not is_word:
            pieces += map(str, run)
            continue
        words = [token for token in run if isinstance(token, Word)]
        for word, text in zip(words, _scrubbed_words(words, unread), strict=True):
            pieces.append(source_of(word) if text == word.text else text.replace(UNKNOWN_TEXT, f'"{UNKNOWN_TEXT}"'))
    return " ".join(pieces)


def _scrubbed_words(words: Sequence[Word], unread: set[int]) -> Iterator[str]:
    """Each word's text, or unknown text for a secret and for a word whose offset is in `unread`."""
    # Secrets are looked for first, since an unread word such as "login" may be what gives one away.
    for word, text in zip(words, _without_secrets([word.text for word in words]), strict=True):
        yield UNKNOWN_TEXT if word.offset in unread else text


def _commands_of(script: Passage) -> Iterator[list[Word]]:
    """The words of each simple command, as far as the script can be read."""
    with suppress(UnreadableError):
        yield from (statement.words for statement in statements(script, Budget()))


def _unread_operands(words: list[Word]) -> list[Word]:
    """The operands of a command that no rule reads. A password among them would have no name to show it for one.

    A launcher keeps all its words. Another program keeps its flags' values and its first operand, since a policy may
    name it as a launcher, unless it only prints them.
    """
    command = command_among(words)
    program = program_of(command[0]) if command else ""
    if _launchers().has_program(program) or program in NAMES_VARIABLES:
        return []
    if program in _PRINTS:
        operands = command[1:]
    else:
        pairs = pairwise(command[1:])
        operands = [word for before, word in pairs if not before.text.startswith("-") or "=" in before.text]
    return [word for word in operands if _may_be_password(word.text)]


def _may_be_password(text: str) -> bool:
    """Whether a word is more than a flag, a variable, a plain value or a sign such as `]]`."""
    is_harmless = text.startswith("-") or sole_variable(text) or _PLAIN_VALUE.fullmatch(text)
    return not is_harmless and _LETTER_OR_DIGIT.search(text) is not None


def _without_secrets(words: Sequence[str]) -> Iterator[str]:
    """The words of one command. One that holds a secret is unknown text, but for the name before any `=`."""
    spared = set(redact(" ".join(words)).split())  # some secrets are known only by the words before them
    names = {match[0] for match in map(_NAME_AND_SIGN.match, spared) if match}
    follows_secret_flag = False
    for word in words:
        if follows_secret_flag and not word.startswith("-"):  # a flag such as --api-key may take several values
            yield UNKNOWN_TEXT
            continue
        is_spared = spared.issuperset(word.split()) and not has_secret(word)
        follows_secret_flag = is_spared and word.startswith("-") and has_secret(f"{word} x")
        name = _NAME_AND_SIGN.match(word)
        yield word if is_spared else (name[0] if name and name[0] in names else "") + UNKNOWN_TEXT


def scrubbed_env(entries: list[Json], command: Container) -> list[JsonMap]:
    """The `env` of a container with this command line. A value is kept only if rules read it and it seems no secret."""
    launches = Readings(_launchers()).of(command).launches if entries else ()
    read = {name for launch in launches for text in _values_read(launch) for name in variables_named_in(text)}
    read.update(name for launcher in BUILT_IN for setting in launcher.all_settings() for name in setting.variables)
    kept: list[JsonMap] = []
    for entry in map(as_map, entries):
        name, value = label_text(entry.get("name")), label_text(entry.get("value"))
        is_literal = entry.get("valueFrom") is None and "{{" not in value
        is_kept = is_literal and (name in read or _PLAIN_VALUE.fullmatch(value)) and not has_secret(f"{name}={value}")
        kept.append({"name": name, "value": value} if is_kept else {"name": name, "valueFrom": {}})
    return kept


def _values_read(launch: Launch) -> Iterator[str]:
    """What a launch is given for each of its launcher's settings, its port and its LLM, as written."""
    launcher = launch.launcher
    for setting in (*launcher.all_settings(), launch.port_setting):
        if value := launch.flag(*setting.flags):
            yield as_written(launch, value)
    if launcher.llm.name_may_be_operand and (operand := launch.operand):
        before_flags = takewhile(lambda word: not word.text.startswith("-"), launch.command.words)
        yield from (word.text for word in before_flags if word is operand.word)


@cache
def _launchers() -> Launchers:
    return Launchers()

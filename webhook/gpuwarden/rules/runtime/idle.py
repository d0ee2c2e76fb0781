"""Tells from a container's command line that it does no work of its own."""

from collections.abc import Iterator

from gpuwarden.kube.pod import Container
from gpuwarden.regex import regex

_SHELLS = frozenset(("sh", "bash", "ash", "dash", "zsh"))
_SCRIPT_FLAG = regex(r"-[a-z]*c[a-z]*")
_SEPARATOR = regex(r"[;|\n`]|(?<!>)&|\$\(")
_BEFORE_A_PROGRAM = frozenset(("while", "until", "if", "then", "else", "do", "exec", "{", "--", "tini", "dumb-init"))
# Programs that wait, print or tidy up. None of them passes data between GPUs.
_IDLE = frozenset(
    {"sleep", "pause", "wait", "tail", "cat", "true", ":", "[", "trap", "set", "export", "exit", "done", "fi", "}"}
    | {"echo", "printf", "printenv", "date", "hostname", "ls", "grep", "mkdir", "touch"}
    | {"nvidia-smi", "rocm-smi", "amd-smi", "rocminfo"}
)
_LONGEST_IDLE_COMMAND = 4096


def is_idle(container: Container, *, counting_sshd: bool) -> bool:
    """Whether all that it runs is to wait or to print. With `counting_sshd`, waiting for a login is idle too."""
    words = [word.text for word in container.argv.words]
    if not words:
        return container.image is not None and _base_name(container.image.repository) == "pause"
    if sum(map(len, words)) > _LONGEST_IDLE_COMMAND:
        return False
    commands = list(_commands(words))
    return bool(commands) and all(
        _base_name(command[0]) in _IDLE or (counting_sshd and _starts_sshd(command)) for command in commands
    )


def _commands(words: list[str]) -> Iterator[list[str]]:
    """The command itself or, for `sh -c`, each command of the script. Quotes are not read, which errs towards work."""
    words = _from_program(words)
    flag = next((at for at, word in enumerate(words[:-1]) if _SCRIPT_FLAG.fullmatch(word)), None)
    if flag is None or _base_name(words[0]) not in _SHELLS:
        yield from [words] if words else []
        return
    script = next((word for word in words[flag + 1 :] if word != "--"), "")
    for line in script.splitlines():
        if not line.lstrip().startswith("#"):
            yield from filter(None, (_from_program(part.split()) for part in _SEPARATOR.split(line)))


def _from_program(words: list[str]) -> list[str]:
    return next((words[at:] for at, word in enumerate(words) if _base_name(word) not in _BEFORE_A_PROGRAM), [])


def _starts_sshd(command: list[str]) -> bool:
    program = command[1:] if command[0] == "service" else command
    return bool(program) and (
        _base_name(program[0]) == "sshd"
        or (_base_name(program[0]) == "ssh" and program[1:] in (["start"], ["restart"]))
    )


def _base_name(word: str) -> str:
    return word.rpartition("/")[2].rstrip(")\"'")

"""Commands that only prepare a container, and scripts that then sleep for good, as one to log in to does."""

from collections.abc import Callable, Mapping

from gpuwarden.kube.container import Container
from gpuwarden.regex import regex
from gpuwarden.workload.launch.commands import Command, Script, idles, is_idle, runs_only, starts_sshd

# Programs that never leave a server running. Any other may, in the background, so it is taken for work.
_PLAIN_PROGRAMS = frozenset(
    {"cd", "cp", "mv", "rm", "ln", "chmod", "chown", "tee", "sed", "tar", "unzip", "curl", "wget"}
    | {"useradd", "groupadd", "usermod", "chpasswd", "ssh-keygen", "ldconfig"}
)
_SUBCOMMANDS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("pip", "pip3"), ("install", "uninstall", "list", "config")),
    **dict.fromkeys(("apt", "apt-get", "yum", "dnf", "microdnf"), ("update", "upgrade", "install", "clean")),
    **dict.fromkeys(("conda", "mamba", "micromamba"), ("install", "create", "env", "init")),
    **dict.fromkeys(("hf", "huggingface-cli"), ("download", "login", "auth")),
    "apk": ("update", "add"),
    "uv": ("pip", "sync", "venv"),
    "git": ("clone", "pull", "fetch", "checkout", "config", "submodule", "lfs"),
}
_SHELL_SETTINGS = ("ulimit", "umask", "unset", "declare")
_A_DAY_OR_MORE = regex(r"(?i)inf(inity)?|[1-9][0-9]*d|[1-9][0-9]{5,}s?|86400s?|9[0-9]{4}s?")
_FOLLOWS = regex(r"-[a-zA-Z]*[fF]|--follow(=\w+)?")


def only_waits(container: Container, read: Callable[[Container], Script]) -> bool:
    """Whether the container stays up and does no work, from the start or once it has set itself up."""
    return is_idle(container, read, counting_sshd=True) or sleeps_after_set_up(container, read)


def sleeps_after_set_up(container: Container, read: Callable[[Container], Script]) -> bool:
    """Whether the container only installs, fetches and prints, and after the last of that waits for good."""
    if not runs_only(lambda command: sets_up(command) or idles(command) or starts_sshd(command), container, read):
        return False
    commands = read(container).commands
    last = max((at for at, command in enumerate(commands) if sets_up(command)), default=None)
    if last is None:
        return False
    # A short sleep is endless in a loop, but a loop that also fetches something is at work.
    may_loop = not commands[last].conditional
    return any(
        _waits_for_good(each) or (may_loop and each.conditional and each.program == "sleep")
        for each in commands[last + 1 :]
    )


def runs_alone(command: Command, script: Script) -> bool:
    """Whether all else in the script is in sight, and neither takes a GPU nor listens on a port."""
    return script.complete and all(each is command or is_harmless(each) for each in script.commands)


def is_harmless(command: Command) -> bool:
    """Whether it only waits, prints, sets up or changes the shell's settings."""
    return idles(command) or sets_up(command) or command.program in _SHELL_SETTINGS


def sets_up(command: Command) -> bool:
    """Whether it only installs, fetches or moves things, and leaves no server running."""
    subcommand = next((word.text for word in command.words[1:] if not word.text.startswith("-")), None)
    return command.program in _PLAIN_PROGRAMS or subcommand in _SUBCOMMANDS.get(command.program, ())


def _waits_for_good(command: Command) -> bool:
    argument = {"sleep": _A_DAY_OR_MORE, "tail": _FOLLOWS}.get(command.program)
    return starts_sshd(command) or bool(argument and any(argument.fullmatch(word.text) for word in command.words[1:]))

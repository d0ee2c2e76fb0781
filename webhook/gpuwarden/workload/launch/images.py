"""What an image's repository and tag say about the hardware that it was built for, and what it starts."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import msgspec
from msgspec import Struct

from gpuwarden.documents.reader import read_data_file
from gpuwarden.json_values import as_text
from gpuwarden.kube.container import Container, Image
from gpuwarden.kube.pod import mounts, normal_path
from gpuwarden.regex import regex
from gpuwarden.workload.launch.launchers import Launchers

CPU = "cpu"  # the vendor of a build that can use no accelerator
_NVIDIA_ENTRY_POINT = "/opt/nvidia/"  # it runs each script in entrypoint.d there
_DOCKER_HUB = ("", "docker.io", "index.docker.io")
# No registry takes longer ones, and the cache must not keep them.
_LONGEST_REPOSITORY, _LONGEST_TAG = 255, 128
_VERSION = regex(r"(?P<major>[0-9]{1,3})([.](?P<minor>[0-9]{1,3}))?(?![0-9])")


class Version(Struct, frozen=True):
    major: int
    minor: int | None = None

    def __str__(self) -> str:
        return str(self.major) if self.minor is None else f"{self.major}.{self.minor}"


class Switch(Struct, frozen=True, forbid_unknown_fields=True):
    """A variable that turns something on, and whether that is on without it."""

    variable: str
    default: bool

    def is_on_unasked(self, container: Container) -> bool:
        """Whether it is on by default, and the container is sure not to mention it."""
        may_be_set = self.variable in container.env or self.variable in container.command_line
        return self.default and not (may_be_set or container.may_import(self.variable))

    def may_be_on(self, container: Container) -> bool:
        written = container.env.get(self.variable)
        if written is None:
            return self.default or container.may_import(self.variable) or self.variable in container.command_line
        if written.value is None:
            return True
        return written.value.lower() not in ("0", "f", "false") if written.value else self.default


class _Properties(Struct, frozen=True, kw_only=True):
    """The columns of images.yaml that a build takes from its row. That file explains them."""

    base: bool = False
    ptx: bool = True
    oldest_card: float = 0
    only_cards: tuple[float, float] | None = None
    falls_back: bool = False
    vulkan: Switch | None = None
    retagged: bool = False
    instead: dict[str, str] = {}


class Build(_Properties, frozen=True):
    """What an image was built for."""

    vendor: str
    version: Version | None = None  # CUDA's for NVIDIA, ROCm's for AMD
    guessed: bool = False  # from a word in the tag of a repository that we do not know


class _TagWord(Struct, frozen=True, forbid_unknown_fields=True):
    vendor: str
    word: str


class _Row(_Properties, frozen=True, forbid_unknown_fields=True):
    repositories: tuple[str, ...]
    tag: str = ".*"
    vendor: str = ""
    cuda: int | None = None


class _Names(Struct, frozen=True, forbid_unknown_fields=True):
    repositories: tuple[str, ...]
    tag: str = ".*"


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    tag_words: tuple[_TagWord, ...]
    processor_words: dict[str, str]
    other_builds: tuple[str, ...]
    release_tag: str
    compatibility_switches: tuple[str, ...]
    images: tuple[_Row, ...]
    shell_only: tuple[_Names, ...]


def build_of(image: Image | None) -> Build | None:
    """What an image's name says that it was built for. None when it tells nothing, as most do."""
    if image is None or _is_too_long(image):
        return None
    if not (_any_tag_word().search(image.tag.lower()) or _known_owner().search(image.repository)):
        return None
    return _build_of(image.repository, _tag_of(image))


def processor_of(image: Image | None) -> str:
    """The one processor that its tag names, as kubernetes.io/arch spells it. Empty if it names none, or several."""
    if image is None or _is_too_long(image) or not _any_processor().search(image.tag.lower()):
        return ""
    named = {str(match.lastgroup) for match in _any_processor().finditer(image.tag.lower())}
    return named.pop() if len(named) == 1 else ""


def only_starts_shell(image: Image | None) -> bool:
    """Whether it is a well-known image whose own command is a shell."""
    if image is None or _is_too_long(image):
        return False
    is_official = image.registry in _DOCKER_HUB and "/" not in image.repository
    repository = f"library/{image.repository}" if is_official else image.repository
    rows = _table().shell_only
    return any(_is_among(repository, row.repositories) and re.fullmatch(row.tag, _tag_of(image)) for row in rows)


def may_be_rebuilt(image: Image | None) -> bool:
    """Whether a server's image may be someone else's build: its owner or its tag is not one of its makers'."""
    if image is None or _is_too_long(image):
        return True
    if image.tag and not re.fullmatch(_table().release_tag, image.tag):
        return True
    return not any(_is_among(image.repository, row.repositories) for row in _table().images)


def repository_among(image: Image | None, repositories: Iterable[str]) -> str | None:
    """The first of these repositories that the image is from, under any mirror's prefix."""
    own = f"/{image.repository}" if image else ""
    return next((name for name in repositories if own.endswith(f"/{name}")), None)


def may_run_start_up_script(container: Container) -> bool:
    """Whether bash, or NVIDIA's entry point, may be given a script of the author's to run before the shell."""
    targets = (normal_path(mount.get("mountPath")) for _, mount in mounts(container))
    return "BASH_ENV" in container.env or any(f"{each}/".startswith(_NVIDIA_ENTRY_POINT) for each in targets)


def server_image_vendor(container: Container, launchers: Launchers) -> str:
    """Whose GPUs its image needs, if it is among the `gpuImages` of a server. Empty for any other."""
    pattern = launchers.gpu_image
    if not pattern.search(f"/{as_text(container.raw.get('image')).strip()}") or not (image := container.image):
        return ""
    name = f"/{image.repository}:{image.tag}"
    # A mirror's prefix says nothing of the build, so only what follows it is read.
    if not (found := pattern.search(name)) or _other_build().search(name, found.start()):
        return ""
    return "amd" if "rocm" in name[found.start() :] else "nvidia"


def uses_compatibility(container: Container) -> bool:
    """Whether it turns on CUDA's forward compatibility, or may."""
    switches = filter(None, map(container.env.get, _table().compatibility_switches))
    if any(switch.value is None or switch.value.lower() in ("1", "true") for switch in switches):
        return True
    libraries = container.env.get("LD_LIBRARY_PATH")
    return libraries is not None and "/compat" in libraries.raw


def parse_version(text: str) -> Version | None:
    return _version_in(match) if (match := _VERSION.match(text)) else None


def _is_too_long(image: Image) -> bool:
    return len(image.repository) > _LONGEST_REPOSITORY or len(image.tag) > _LONGEST_TAG


def _tag_of(image: Image) -> str:
    """The tag that is pulled. Empty where a digest alone names the image."""
    return image.tag or ("" if image.digest else "latest")


@cache
def _table() -> _Table:
    return msgspec.convert(read_data_file(__file__, "images.yaml"), _Table)


@cache
def _tag_words() -> list[tuple[_TagWord, re.Pattern[str]]]:
    return [(each, re.compile(f"(?<![a-z0-9])(?:{each.word})(?![a-z0-9])")) for each in _table().tag_words]


@cache
def _any_tag_word() -> re.Pattern[str]:
    """One pattern for all the tag words. Their groups lose their names, which it may not repeat."""
    return re.compile(re.sub(r"\?P<\w+>", "?:", "|".join(each.word for each in _table().tag_words)))


@cache
def _any_processor() -> re.Pattern[str]:
    """One pattern for all the processors' words, in which each group is named after its processor."""
    groups = "|".join(f"(?P<{name}>{words})" for name, words in _table().processor_words.items())
    return re.compile(f"(?<![a-z0-9])(?:{groups})(?![a-z0-9])")


@cache
def _other_build() -> re.Pattern[str]:
    return re.compile(f"(?<![a-z])({'|'.join(_table().other_builds)})(?![a-z])")


@cache
def _known_owner() -> re.Pattern[str]:
    owners = (each.partition("/")[0] for row in _table().images for each in row.repositories)
    return re.compile("|".join(map(re.escape, dict.fromkeys(owners))))


@lru_cache(maxsize=1024)
def _build_of(repository: str, tag: str) -> Build | None:
    spelt = {
        (each.vendor, _version_in(match)) for each, pattern in _tag_words() for match in pattern.finditer(tag.lower())
    }
    if len(spelt) > 1:  # it holds several builds, or the words mean something else
        return None
    by_word = Build(*spelt.pop(), guessed=True) if spelt else None
    for row in _table().images if _known_owner().search(repository) else ():
        if _is_among(repository, row.repositories) and (match := re.fullmatch(row.tag, tag)):
            vendor, version = row.vendor, Version(row.cuda) if row.cuda else _version_in(match)
            if by_word:
                vendor, version = by_word.vendor, by_word.version
            properties = {name: getattr(row, name) for name in _Properties.__struct_fields__}
            return Build(vendor, version, **properties) if vendor else None
    return by_word


def _is_among(repository: str, patterns: tuple[str, ...]) -> bool:
    # Testing the owner first spares most images the time that it takes to compile the patterns.
    return any(each.partition("/")[0] in repository and re.search(f"(?:^|/){each}$", repository) for each in patterns)


def _version_in(match: re.Match[str]) -> Version | None:
    major, minor = map(match.groupdict().get, ("major", "minor"))
    return Version(int(major), int(minor) if minor else None) if major else None

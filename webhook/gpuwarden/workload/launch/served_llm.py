"""The LLM that a launch serves, and how it is told to load it."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue.llms import Llm, Llms
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.workload.container_gpus import Gpus
from gpuwarden.workload.launch.commands import Script
from gpuwarden.workload.launch.images import repository_among
from gpuwarden.workload.launch.launch import Launch
from gpuwarden.workload.launch.launchers import SettingSpec
from gpuwarden.workload.launch.sizes import is_told_its_cards, parallel_sizes, runs_on_gpus
from gpuwarden.workload.launch.words import Value

_VERSION = regex(r"v?([0-9]{1,3})\.([0-9]{1,3})(?![0-9])")
_LENGTH = regex(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)([kKmM]?)")
_LENGTH_UNITS = {"": 1, "k": 1000, "K": 1024, "m": 1000**2, "M": 1024**2}
_FRACTION = regex(r"[01]?\.[0-9]{1,18}|1\.?")
# Millions need two digits, since "1m" is a length of context.
_SIZE_IN_NAME = regex(r"(?<![a-z0-9.])(?:([0-9]{1,4}(?:\.[0-9]{1,2})?)b|([0-9]{2,4})m)(?![a-z0-9])")
_INSTALLERS = frozenset(("pip", "pip3", "uv"))
_MOST_RANKS = 4096


class Split(Struct, frozen=True):
    """Over how many cards one LLM is spread."""

    tensor: int = 1
    pipeline: int = 1
    context: int = 1
    data: int = 1  # copies of the LLM

    @property
    def cards(self) -> int:
        return self.tensor * self.pipeline * self.context * self.data


class ServedLlm:
    """A known LLM in a launch whose flags are all in sight."""

    def __init__(self, launch: Launch, llm: Llm, name: Value, script: Script) -> None:
        self.launch = launch
        self.llm = llm
        self.name = name  # where the launch names it
        self.spec = launch.launcher.llm
        self._script = script

    def value_of(self, setting: SettingSpec) -> Value | None:
        """One of the `llm` settings. Its text is unknown if a variable that we cannot see may give it."""
        shortened = self.launch.abbreviations_of(setting.flags)
        if value := self.launch.value_of(replace(setting, flags=(*setting.flags, *shortened))):
            return value
        hidden = next(filter(self.launch.may_hide, setting.variables), None)
        return Value(None, hidden, self.name.word) if hidden else None

    def may_hide(self, signs: Sequence[str]) -> bool:
        """Whether `envFrom` or a sourced file may give any of these variables."""
        return any(self.launch.may_hide(sign.partition("=")[0]) for sign in signs if not sign.startswith("-"))

    @lazy
    def own_image(self) -> str | None:
        """The entry of `ownImages` that the container runs, under any mirror's prefix."""
        return repository_among(self.launch.container.image, self.spec.own_images)

    @lazy
    def version(self) -> tuple[int, int] | None:
        """The server's major and minor version, by its image's tag, unless the script may install another."""
        image = self.launch.container.image
        if not (image and self.own_image and (match := _VERSION.match(image.tag))):
            return None
        installs = any(command.program in _INSTALLERS for command in self._script.commands)
        return None if installs else (int(match[1]), int(match[2]))

    def in_this_version(self, by_last_version: Mapping[str, float]) -> float | None:
        """The figure for the server's version, from a table by the last version that has each. None if unknown."""
        if self.version is None:
            return None
        rows = sorted((tuple(map(int, last.split(".")[:2])), figure) for last, figure in by_last_version.items())
        return next((figure for last, figure in rows if self.version[: len(last)] <= last), None)

    @lazy
    def given_fraction(self) -> float | None:
        value = self.value_of(self.spec.fraction)
        fraction = float(value.text) if value and value.text and _FRACTION.fullmatch(value.text) else 0
        return fraction if 0 < fraction <= 1 else None

    @lazy
    def most_fraction(self) -> float:
        """The largest share of each card's memory that it may take."""
        if self.value_of(self.spec.fraction):
            return self.given_fraction or 1
        return self.in_this_version(self.spec.default_fractions) or 1

    @lazy
    def given_length(self) -> int | None:
        value = self.value_of(self.spec.length)
        match = _LENGTH.fullmatch(value.text or "") if value else None
        return int(float(match[1]) * _LENGTH_UNITS[match[2]]) if match else None

    @lazy
    def is_too_long(self) -> bool:
        """Whether it is sure to refuse the length that it is given, as beyond the LLM's."""
        if not (self.spec.refuses_longer and 0 < self.llm.max_length < (self.given_length or 0)):
            return False
        return not (self.launch.is_given(self.spec.any_length_with) or self.may_hide(self.spec.any_length_with))

    @lazy
    def length_to_fit(self) -> int:
        """The tokens of the one request that must fit in the KV cache for the server to start. 0 if none must."""
        when = self.spec.length_must_fit
        if when in (None, "never") or self.is_too_long or self.launch.is_given(self.spec.less_cache_with):
            return 0
        if self.value_of(self.spec.length):  # such as `auto`, which shrinks to fit
            return self.given_length or 0
        unasked = self.llm.max_length if self.llm.default_length is None else self.llm.default_length
        return unasked if when == "always" else 0

    @lazy
    def quantization(self) -> str | None:
        """The method that it is told to use, or else its checkpoint's. Empty for none, and None if unknown."""
        value = self.value_of(self.spec.quantization)
        if value is None or value.text in ("None", "none"):
            return self.llm.quantization
        return value.text

    def split(self, held: Gpus) -> Split | None:
        """How it spreads the LLM, in a container that holds these GPUs. None if a size is unknown."""
        launch = self.launch
        if (sizes := parallel_sizes(launch)) is None:
            return None
        split = Split(*sizes)
        sharded = launch.setting("sharded")
        is_told = launch.setting("tensorParallel") or (sharded and sharded.text == "false")
        if not (is_told or launch.launcher.defaults_to_one_gpu):  # it takes every card that it sees
            if held.count > 1 and (not held.whole or is_told_its_cards(launch)):
                return None
            split = replace(split, tensor=held.count)
        return split if split.cards <= _MOST_RANKS else None


def named_llm(launch: Launch, llms: Llms) -> tuple[Llm, Value] | None:
    """The known LLM that the launch names, and where it does."""
    name = _llm_name(launch)
    return (llm, name) if name and name.text and (llm := llms.find(name.text)) else None


def parameters_by_name(launch: Launch) -> float | None:
    """The parameters that the name of the launch's LLM claims, as `opt-125m` does. It is a hint, and no proof."""
    name = _llm_name(launch)
    sizes = _SIZE_IN_NAME.findall(name.text.lower()) if name and name.text else []
    return max(
        (float(billions) * 1e9 if billions else float(millions) * 1e6 for billions, millions in sizes), default=None
    )


def _llm_name(launch: Launch) -> Value | None:
    spec = launch.launcher.llm
    name = launch.value_of(spec.name) or (launch.operand if spec.name_may_be_operand else None)
    return launch.implied(spec.default_name) if name is None and spec.default_name else name


def served_llm(launch: Launch, llms: Llms, script: Script) -> ServedLlm | None:
    """The LLM that the launch is sure to load onto GPUs, as the table describes it. None if that cannot be told."""
    if not launch.flags_complete or launch.conditional or not (named := named_llm(launch, llms)):
        return None
    if not runs_on_gpus(launch) or launch.chooses_sizes or launch.is_given(launch.launcher.llm.other_model_with):
        return None
    return ServedLlm(launch, *named, script)

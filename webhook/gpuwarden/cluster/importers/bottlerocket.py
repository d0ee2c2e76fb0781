"""What a Bottlerocket node will advertise, from its settings."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.mig import MOST_COMPUTE_SLICES
from gpuwarden.catalogue.models import BUILT_IN, Model
from gpuwarden.cluster.importers.hardware import Cards, Derived
from gpuwarden.cluster.inventory.pool import PoolSpec, Sharing
from gpuwarden.documents.problems import InputError, Problem
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.toml import read_toml
from gpuwarden.documents.typed import Converter, Spec
from gpuwarden.json_values import MISSING, KeyPath, as_map, dig, dotted
from gpuwarden.kube.selectors import label_text
from gpuwarden.kube.taints import Taint
from gpuwarden.regex import regex
from gpuwarden.wording import nearest, quote, unknown

_SECTION = ("kubelet-device-plugins", "nvidia")
_PROFILE = regex(r"([0-9])g\.([0-9]{1,4})gb")
_MODEL_KEY = regex(r"[a-z][0-9]+\.[0-9]+gb|rtxpro6000\.96gb|rtxpro4500\.32gb")
_KNOWN_KEYS = (
    *("a100.40gb", "a100.80gb", "h100.80gb", "h200.141gb", "b200.180gb", "b300.269gb"),
    *("rtxpro4500.32gb", "rtxpro6000.96gb"),
)


def _key_of(model: Model) -> str:
    return f"{model.name.replace('-', '')}.{model.memory}gb"


# For the models that Bottlerocket knows: partition count to profile. Of two with one count, it takes the larger.
_PARTITIONS = {
    _key_of(model): {str(count): profile for profile, count in sorted(model.mig.items())}
    for model in BUILT_IN
    if _key_of(model) in _KNOWN_KEYS
}
# The one profile that it knows and that no count stands for.
_KNOWN_BY_NAME_ONLY = ("b300.269gb", "4g.135gb")
_Replicas = Annotated[int, Meta(ge=2)]
_ListStrategy = Literal["volume-mounts", "envvar", "cdi-cri"]


class _Mps(Spec, kw_only=True, frozen=True, rename="kebab"):
    replicas: _Replicas = 2
    rename_by_default: bool = True


class _TimeSlicing(_Mps, kw_only=True, frozen=True, rename="kebab"):
    fail_requests_greater_than_one: bool = True


class _Mig(Spec, kw_only=True, frozen=True):
    profile: dict[str, Any] = {}


class _PluginSettings(Spec, kw_only=True, frozen=True, rename="kebab"):
    enabled: bool = True
    device_id_strategy: Literal["index", "uuid"] = "index"
    device_list_strategy: _ListStrategy | tuple[_ListStrategy, ...] = "volume-mounts"
    pass_device_specs: bool = True
    device_partitioning_strategy: Literal["none", "mig"] = "none"
    mig: _Mig | None = None
    device_sharing_strategy: Literal["none", "time-slicing", "mps"] = "none"
    time_slicing: _TimeSlicing | None = None
    mps: _Mps | None = None


def pool_from_settings(source: Source, cards: Cards) -> Derived:
    """The pool that the settings make, from TOML user data or the JSON that `apiclient` takes and gives."""
    documents = read_all(source) if source.text.lstrip().startswith("{") else [read_toml(source)]
    return _BottlerocketImporter(documents[0], cards).derive()


class _BottlerocketImporter:
    def __init__(self, document: Document, cards: Cards) -> None:
        self.document = document
        self.cards = cards
        self.root: KeyPath = ("settings",) if "settings" in as_map(document.value) else ()
        self.base = (*self.root, *_SECTION)
        self.warnings: list[Problem] = []
        self.converter = Converter(document, [], strict=True)

    def warn(self, key: KeyPath, message: str) -> None:
        self.warnings.append(self.document.problem((*self.base, *key), f"{dotted(key)}: {message}"))

    def derive(self) -> Derived:
        given = self._section()
        settings = self.converter.convert(given, _PluginSettings, self.base)
        self.converter.refuse_duplicates()
        for key, value in as_map(dig(given, ("mig", "profile"))).items():
            self._check_profile(key, value)
        taints = self._taints()
        partitioned = settings is not MISSING and settings.device_partitioning_strategy == "mig"
        if partitioned and settings.device_sharing_strategy == "mps":
            self.converter.fail(
                (*self.base, "device-sharing-strategy"), "mps excludes MIG; valid with MIG: none, time-slicing"
            )
        if self.converter.problems:
            raise InputError(*self.converter.problems)

        if not settings.enabled:
            settings = _PluginSettings(enabled=False)  # nothing is left to partition or share the cards
        profile, per_card = self._partition(settings)
        name, count, sharing = self._share(settings, self.cards.number * per_card)
        if not settings.enabled:
            self.warn(("enabled",), "is false, so the node advertises no GPUs unless another plugin or DRA offers them")
        labels = as_map(dig(self.document.value, (*self.root, "kubernetes", "node-labels")))
        pool = PoolSpec(
            name=self.cards.name,
            labels={key: label_text(value) for key, value in labels.items() if label_text(value) or value == ""},
            taints=taints,
            allocatable={name: count} if settings.enabled else {},
            sharing=sharing,
            gpu_model=self.cards.name,
            mig_profile=profile,
            partial=True,
        )
        return Derived([pool], self.warnings)

    def _section(self) -> Any:
        value = self.document.value
        steps = ("settings", *_SECTION) if self.root or _SECTION[0] not in as_map(value) else _SECTION
        for depth, step in enumerate(steps):
            if type(value) is not dict:
                return value
            if step not in value:
                if slip := nearest(step, value, 0.8):
                    self.converter.fail((*self.base[:depth], slip), unknown("key", slip, [step]))
                message = f"has no settings.{'.'.join(_SECTION)}, so the defaults apply"
                self.warnings.append(Problem(self.document.source.name, None, message))
                return {}
            value = value[step]
        return value

    def _check_profile(self, key: str, value: Any) -> None:
        path = (*self.base, "mig", "profile", key)
        counts = _PARTITIONS.get(key, {})
        if type(value) is dict or not _MODEL_KEY.fullmatch(key):
            self.converter.fail(
                path, f"is no model key; write it in quotes and lower case, as in {', '.join(map(quote, _PARTITIONS))}"
            )
        elif type(value) is not str or not (value in counts or _PROFILE.fullmatch(value)):
            valid = ", ".join(map(quote, [*sorted(counts), *counts.values()])) or 'a profile such as "1g.10gb"'
            self.converter.fail(path, f"{quote(value)} is not valid; write, as a string: {valid}")
        elif counts and value not in counts and value not in counts.values() and (key, value) != _KNOWN_BY_NAME_ONLY:
            self.warn(
                path[len(self.base) :],
                f"Bottlerocket does not know {value} for this model, and makes one whole-card instance",
            )

    def _partition(self, settings: _PluginSettings) -> tuple[str, int]:
        profiles = settings.mig.profile if settings.mig else {}
        if settings.device_partitioning_strategy != "mig":
            if profiles:
                self.warn(("mig", "profile"), 'is ignored unless device-partitioning-strategy is "mig"')
            return "", 1
        if self.cards.lacks_mig:
            self.warn(("device-partitioning-strategy",), f"is ignored, as {self.cards.given} has no MIG")
            return "", 1
        model = self.cards.exact()
        key = _key_of(model)
        value, counts = profiles.get(key), _PARTITIONS.get(key)
        if value is None:
            self.warn(("mig", "profile"), f"has no entry for {key}, so each card stays one whole instance")
        if counts and (key, value) != _KNOWN_BY_NAME_ONLY:
            if (key, value) == ("a100.40gb", "4"):
                self.warn(("mig", "profile", key), 'early releases make one whole-card instance of "4"')
            count = next((number for number, profile in counts.items() if value in (number, profile)), "1")
            return counts[count], int(count)
        if value and not _slices_by_size(value, model):
            raise InputError(
                self.document.problem((*self.base, "mig", "profile", key), f"{key}: {value} does not fit on this card")
            )
        return (value, _slices_by_size(value, model)) if value else ("", 1)

    def _share(self, settings: _PluginSettings, devices: int) -> tuple[str, int, Sharing | None]:
        strategy = settings.device_sharing_strategy
        for name, table in (("time-slicing", settings.time_slicing), ("mps", settings.mps)):
            if table and strategy != name:
                self.warn((name,), f'is ignored unless device-sharing-strategy is "{name}"')
        if strategy == "none":
            return NVIDIA_GPU, devices, None
        slicing = settings.time_slicing or _TimeSlicing()
        chosen = (settings.mps or _Mps()) if strategy == "mps" else slicing
        if strategy == "mps" and chosen.replicas > self.cards.most_mps_replicas:
            message = f"mps.replicas: {chosen.replicas} is too many; valid: 2 to {self.cards.most_mps_replicas}"
            raise InputError(self.document.problem((*self.base, "mps", "replicas"), message))
        refuses = strategy == "mps" or slicing.fail_requests_greater_than_one
        sharing = Sharing(strategy=strategy, replicas=chosen.replicas, fail_requests_greater_than_one=refuses)
        return NVIDIA_GPU + ".shared" * chosen.rename_by_default, devices * chosen.replicas, sharing

    def _taints(self) -> tuple[Taint, ...]:
        path = (*self.root, "kubernetes", "node-taints")
        taints = []
        for key, given in as_map(dig(self.document.value, path)).items():
            for text in given if type(given) is list else [given]:
                value, _, effect = label_text(text).rpartition(":")
                taints.append(
                    self.converter.convert({"key": key, "value": value, "effect": effect}, Taint, (*path, key))
                )
        return tuple(taints)


def _slices_by_size(profile: str, model: Model) -> int:
    """How many instances of a profile Bottlerocket makes on a card that it has no table for."""
    match = _PROFILE.match(profile)
    if match is None or not int(match[1]) or not int(match[2]):
        return 0
    return min(model.memory // int(match[2]), MOST_COMPUTE_SLICES // int(match[1]))

"""What a node will advertise, from a configuration of NVIDIA's device plugin."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.mig import most_instances, resource_of_profile, why_no_card_holds
from gpuwarden.cluster.importers.hardware import Cards, Derived
from gpuwarden.cluster.inventory.pool import PoolSpec, Sharing
from gpuwarden.documents.problems import InputError, Problem, UserError
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.typed import Converter, Spec
from gpuwarden.json_values import MISSING, KeyPath, as_map, as_text, dotted
from gpuwarden.wording import listing

_CONFIG_LABEL = "nvidia.com/device-plugin.config"
MigStrategy = Literal["none", "single", "mixed"]


class _Replicated(Spec, kw_only=True, frozen=True):
    name: str
    replicas: Annotated[int, Meta(ge=2)]
    # The plugin reads these two, and then ignores them.
    devices: Any = "all"
    rename: str = ""

    def __post_init__(self) -> None:
        if not (
            self.devices == "all" or type(self.devices) is list or (type(self.devices) is int and self.devices > 0)
        ):
            raise ValueError('devices is "all", a count above 0, or a list of devices')


class _Method(Spec, kw_only=True, frozen=True):
    rename_by_default: bool = False
    fail_requests_greater_than_one: bool | None = None
    resources: Annotated[tuple[_Replicated, ...], Meta(min_length=1)]


class _SharingConfig(Spec, kw_only=True, frozen=True):
    time_slicing: _Method | None = None
    mps: _Method | None = None

    def __post_init__(self) -> None:
        if self.time_slicing and self.mps:
            raise ValueError("give timeSlicing or mps, never both")


class _PluginFlags(Spec, kw_only=True, frozen=True):
    mig_strategy: MigStrategy | None = None


class _PluginConfig(Spec, kw_only=True, frozen=True):
    version: Literal["v1"] = "v1"
    flags: _PluginFlags = _PluginFlags()
    sharing: _SharingConfig = _SharingConfig()
    imex: Any = None


# Real flags that change nothing about what is advertised.
_OTHER_FLAGS = (
    *("failOnInitError", "mpsRoot", "nvidiaDriverRoot", "nvidiaDevRoot", "gdsEnabled", "gdrcopyEnabled"),
    *("mofedEnabled", "useNodeFeatureAPI", "deviceDiscoveryStrategy", "plugin", "gfd"),
)


class Layout(Spec, kw_only=True, frozen=True):
    """How the cards are partitioned, which the plugin's own file does not say."""

    profiles: Mapping[str, int | None]  # instances on each card; None for as many as fit
    cards: int
    strategy: MigStrategy | None = None


def pools_from_config(source: Source, cards: Cards, layout: Layout) -> Derived:
    """One pool from the file itself, or one for each named configuration in a ConfigMap."""
    documents = read_all(source)
    if not documents:
        raise InputError(Problem(source.name, 1, "is empty; expected a device plugin configuration"))
    named = {"": documents[0]}
    if configmap := next((each for each in documents if as_map(each.value).get("kind") == "ConfigMap"), None):
        texts = as_map(configmap.value.get("data")).items()
        named = {
            name: each for name, text in texts for each in read_all(Source(f"{source.name}[{name}]", as_text(text)))
        }
        if not named:
            raise InputError(configmap.problem((), "the ConfigMap holds no configuration"))
    warnings: list[Problem] = []
    pools = [
        _DevicePluginImporter(document, cards, layout, warnings).derive(name if len(named) > 1 else "")
        for name, document in named.items()
    ]
    return Derived(pools, warnings)


class _DevicePluginImporter(Struct, frozen=True):
    document: Document
    cards: Cards
    layout: Layout
    warnings: list[Problem]

    def warn(self, path: KeyPath, message: str) -> None:
        self.warnings.append(self.document.problem(path, f"{dotted(path)}: {message}"))

    def invalid(self, path: KeyPath, message: str) -> InputError:
        return InputError(self.document.problem(path, f"{dotted(path)}: {message}"))

    def derive(self, config_name: str) -> PoolSpec:
        config = self._read()
        strategy = self.layout.strategy or config.flags.mig_strategy or "none"
        devices, profile = self._partition(strategy)
        method, sharing = config.sharing.time_slicing or config.sharing.mps, None
        if config.sharing.mps and (strategy == "mixed" or profile):
            raise self.invalid(("sharing", "mps"), "MPS shares whole cards only; valid with MIG: timeSlicing")
        if method:
            sharing = self._share(method, "mps" if config.sharing.mps else "time-slicing", devices)
        return PoolSpec(
            name=config_name or self.cards.name,
            labels={_CONFIG_LABEL: config_name} if config_name else {},
            allocatable=dict(devices),
            sharing=sharing,
            gpu_model=self.cards.name,
            mig_profile=profile,
            partial=True,
        )

    def _read(self) -> _PluginConfig:
        value = self.document.value
        if not {"version", "flags", "sharing"} & as_map(value).keys():
            raise InputError(
                self.document.problem((), "is no device plugin configuration: it has no version, flags or sharing")
            )
        if flags := as_map(value.get("flags")):
            value = {**value, "flags": {key: item for key, item in flags.items() if key not in _OTHER_FLAGS}}
        converter = Converter(self.document, [], strict=True, ignored=self.warnings)
        converter.refuse_duplicates()
        config: _PluginConfig = converter.convert(value, _PluginConfig)
        if config is MISSING or converter.problems:
            raise InputError(*converter.problems)
        return config

    def _partition(self, strategy: MigStrategy) -> tuple[dict[str, int], str]:
        layout, whole = self.layout, {NVIDIA_GPU: self.cards.number}
        place = ("flags", "migStrategy")
        if strategy == "none":
            if layout.profiles:
                self.warn(place, "is none, so the plugin ignores MIG and advertises whole cards")
            return whole, ""
        if self.cards.lacks_mig or not layout.profiles:
            reason = f"{self.cards.given} has no MIG" if self.cards.lacks_mig else "no --mig-profile was given"
            self.warn(place, f"{strategy} changes nothing, as {reason}")
            return whole, ""
        model = self.cards.exact()
        counts = {name: wanted or most_instances(model, name) or 1 for name, wanted in layout.profiles.items()}
        if reason := why_no_card_holds(model, counts):
            uncounted = len(counts) > 1 and None in layout.profiles.values()
            advice = f"; give each a count, as in {next(iter(counts))}=1" if uncounted else ""
            raise UserError(f"--mig-profile: {reason}{advice}")
        if strategy == "single":
            if len(counts) > 1 or layout.cards != self.cards.number:
                raise self.invalid(place, "single needs one profile on every card; valid for this layout: mixed")
            ((profile, count),) = counts.items()
            return {NVIDIA_GPU: count * layout.cards}, profile
        devices = {resource_of_profile(profile): count * layout.cards for profile, count in counts.items()}
        return devices | ({NVIDIA_GPU: left} if (left := self.cards.number - layout.cards) else {}), ""

    def _share(
        self, method: _Method, strategy: Literal["time-slicing", "mps"], devices: dict[str, int]
    ) -> Sharing | None:
        """How the node shares its devices. It also renames and multiplies those in `devices`, in place."""
        shared: dict[str, int] = {}
        offered = set(devices)
        for at, resource in enumerate(method.resources):
            path = ("sharing", "mps" if strategy == "mps" else "timeSlicing", "resources", at)
            name = resource.name if "/" in resource.name else f"nvidia.com/{resource.name}"
            if strategy == "mps" and resource.replicas > self.cards.most_mps_replicas:
                raise self.invalid(
                    (*path, "replicas"), f"{resource.replicas} is too many; valid: 2 to {self.cards.most_mps_replicas}"
                )
            if name not in offered:
                self.warn(path, f"is ignored, as the node has no further {name} to share; it has {listing(devices)}")
                continue
            offered.remove(name)
            advertised = name + ".shared" * method.rename_by_default
            if resource.devices != "all":
                self.warn((*path, "devices"), "is ignored by the plugin, which shares every device")
            if resource.rename and resource.rename not in (advertised, advertised.partition("/")[2]):
                self.warn((*path, "rename"), f"is ignored by the plugin, which advertises {advertised}")
            devices[advertised] = devices.pop(name) * resource.replicas
            shared[advertised] = resource.replicas
        if not shared:
            return None
        given = method.fail_requests_greater_than_one
        return Sharing(
            strategy=strategy,
            replicas=max(shared.values()),
            fail_requests_greater_than_one=strategy == "mps" if given is None else given,
            resources=tuple(shared) if len(shared) < len(devices) else (),
        )

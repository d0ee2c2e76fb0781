"""What a node will advertise under each named configuration of NVIDIA's mig-parted."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.catalogue.mig import resource_of_profile, why_no_card_holds
from gpuwarden.catalogue.models import BUILT_IN
from gpuwarden.cluster.importers.hardware import Cards, Derived
from gpuwarden.cluster.inventory.pool import PoolSpec
from gpuwarden.documents.problems import InputError, Problem, UserError
from gpuwarden.documents.reader import Document, read_all
from gpuwarden.documents.source import Source
from gpuwarden.documents.typed import Converter, Spec
from gpuwarden.json_values import as_map, as_text
from gpuwarden.regex import regex
from gpuwarden.wording import listing, quote, unknown

_CONFIG_LABEL = "nvidia.com/mig.config"
_PROFILE = regex(r"(?:[1-9]c\.)?([1-9]g\.[1-9][0-9]{0,3}gb)(?:[+-][a-z.,]+)?")
_Count = Annotated[int, Meta(ge=0)]


class _MigConfigEntry(Spec, kw_only=True, frozen=True, rename="kebab"):
    devices: Literal["all"] | tuple[_Count, ...]
    device_filter: str | tuple[str, ...] = ()
    mig_enabled: bool
    mig_devices: dict[str, _Count] = {}

    def __post_init__(self) -> None:
        if self.mig_devices and not self.mig_enabled:
            raise ValueError("has mig-devices, but mig-enabled is false")
        for profile in self.mig_devices:
            if not _PROFILE.fullmatch(profile):
                raise ValueError(f"{quote(profile)} is not a profile, such as 1g.10gb")

    @property
    def slices(self) -> dict[str, int]:
        return {profile: count for profile, count in self.mig_devices.items() if count}

    @property
    def device_ids(self) -> set[str]:
        given = (self.device_filter,) if isinstance(self.device_filter, str) else self.device_filter
        return {each.lower() for each in given if each}


class _MigPartedFile(Spec, kw_only=True, frozen=True, rename="kebab"):
    version: Literal["v1"]
    mig_configs: dict[str, Annotated[tuple[_MigConfigEntry, ...], Meta(min_length=1)]]


class MigNode(Struct, frozen=True):
    """What the file does not say about the node."""

    cards: Cards
    strategy: Literal["single", "mixed"]
    device_id: str = ""


class _UnsuitedError(Exception):
    """A configuration that may be right for other nodes, but not for this one."""


def pools_from_mig_parted(source: Source, node: MigNode, chosen: Sequence[str] = ()) -> Derived:
    """A pool for each chosen configuration or, as one file serves many models, for each that suits the node."""
    if node.cards.lacks_mig:
        raise UserError(f"--gpu-model {node.cards.given}: this card has no MIG")
    document = _document_in(source)
    converter = Converter(document, [])
    converter.refuse_duplicates()
    file: _MigPartedFile = converter.convert(document.value, _MigPartedFile)
    if converter.problems:
        raise InputError(*converter.problems)
    for name in chosen:
        if name not in file.mig_configs:
            raise UserError(f"--config: {unknown('configuration', name, file.mig_configs)}")
    pools: list[PoolSpec] = []
    unsuited: dict[str, Problem] = {}
    for name in dict.fromkeys(chosen or file.mig_configs):
        try:
            pools.append(_pool(name, _entries_by_card(document, name, file.mig_configs[name], node), node))
        except _UnsuitedError as error:
            unsuited[name] = document.problem(("mig-configs", name), f"{name}: {error}")
    if not pools or (chosen and unsuited):
        raise InputError(*unsuited.values() or [document.problem(("mig-configs",), "mig-configs is empty")])
    message = f"left out, as not for this node: {listing(unsuited)}; --config NAME says why"
    return Derived(pools, [document.problem(("mig-configs",), message)] if unsuited else [])


def _document_in(source: Source) -> Document:
    """The file itself, or the one in a ConfigMap."""
    documents = read_all(source)
    for configmap in [each.value for each in documents if as_map(each.value).get("kind") == "ConfigMap"]:
        for key, text in as_map(configmap.get("data")).items():
            if "mig-configs" in as_text(text):
                documents += read_all(Source(f"{source.name}[{key}]", text))
    found = [each for each in documents if "mig-configs" in as_map(each.value)]
    if not found:
        raise InputError(Problem(source.name, 1, "has no mig-configs; give mig-parted's file, or its ConfigMap"))
    if len(found) > 1:
        raise InputError(found[1].problem((), "is a second mig-parted file; give one at a time"))
    return found[0]


def _entries_by_card(
    document: Document, name: str, entries: Sequence[_MigConfigEntry], node: MigNode
) -> dict[int, _MigConfigEntry]:
    """The entry that holds for each card. With no device id given, one with a filter holds if its slices fit."""
    model = node.cards.exact()
    by_card: dict[int, _MigConfigEntry] = {}
    passed_over = f"no entry is for these {node.cards.number} cards"
    for at, entry in enumerate(entries):
        if entry.device_ids and node.device_id and node.device_id.lower() not in entry.device_ids:
            continue
        guessed = bool(entry.device_ids) and not node.device_id
        if reason := why_no_card_holds(model, entry.slices):
            if _is_too_much_for_any_model(entry.slices):
                raise InputError(document.problem(("mig-configs", name, at, "mig-devices"), f"{name}: {reason}"))
            if not guessed:
                raise _UnsuitedError(reason)
            passed_over = reason
            continue
        cards = range(node.cards.number)
        for card in cards if entry.devices == "all" else (each for each in entry.devices if each in cards):
            if guessed and (earlier := by_card.get(card)) and earlier.device_ids and earlier.slices != entry.slices:
                raise _UnsuitedError("several entries with a device-filter would fit this card; give --device-id")
            by_card[card] = entry
    if not by_card:
        raise _UnsuitedError(passed_over)
    return by_card


def _is_too_much_for_any_model(slices: dict[str, int]) -> bool:
    """Whether known cards have all these profiles and none holds them together. Others may be for an unknown card."""
    plain = {_PROFILE.sub(r"\1", profile) for profile in slices}
    having = [model for model in BUILT_IN if model.mig and plain <= model.mig.keys()]
    return bool(having) and all(why_no_card_holds(model, slices) for model in having)


def _pool(name: str, by_card: dict[int, _MigConfigEntry], node: MigNode) -> PoolSpec:
    partitioned = [entry.slices for entry in by_card.values() if entry.mig_enabled]
    slices = sum(map(Counter, partitioned), Counter[str]())
    whole = node.cards.number - len(partitioned)
    profile = ""
    if node.strategy == "single" and partitioned:
        if whole or len(slices) != 1 or not all(partitioned):
            raise _UnsuitedError("the strategy single needs one profile on every card; this layout needs mixed")
        ((profile, count),) = slices.items()
        devices = {NVIDIA_GPU: count}
    else:
        devices = {resource_of_profile(each): count for each, count in slices.items()}
        devices |= {NVIDIA_GPU: whole} if whole else {}
    return PoolSpec(
        name=name,
        labels={_CONFIG_LABEL: name},
        allocatable=dict(devices),
        gpu_model=node.cards.name,
        mig_profile=profile,
        partial=True,
    )

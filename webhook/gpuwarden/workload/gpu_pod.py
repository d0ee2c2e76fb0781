"""What a pod asks for in accelerators."""

import math
from enum import StrEnum

from gpuwarden.catalogue import mgpu
from gpuwarden.catalogue.families import (
    LEGACY_GPU,
    NO_ACCELERATOR,
    NVIDIA_GPU,
    SMALLEST_SIZE,
    ResourceFamilies,
    ResourceFamily,
)
from gpuwarden.json_values import MISSING, Json, JsonMap, KeyPath
from gpuwarden.kube.locations import PodLocation, PodShape
from gpuwarden.kube.pod import Container, Pod
from gpuwarden.kube.quantity import STANDARD_RESOURCES, Amount, is_extended_resource, quantity_or_none, show_raw
from gpuwarden.kube.schedulers import is_kai, scheduler_of
from gpuwarden.wording import clip

SUSPECT_COUNT = 1024
KAI_FRACTION, KAI_MEMORY, KAI_DEVICES = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"
KAI_CONTAINER = "gpu-fraction-container-name"
MODEL_LABEL, ANNOTATION_PREFIX = "accelerator", "gpuwarden"


class Trait(StrEnum):
    """Something that stands out in a pod. A rule runs only on pods with a trait that it names."""

    ANY = "any"  # every pod has this one
    GPU = "gpu"  # it asks for an accelerator, by a resource or by a sharing scheme's annotation
    ODD_VALUE = "odd-value"  # an amount that is not one plain, small count
    ODD_OTHER = "odd-other"  # the same where no accelerator is asked for: a NIC's amount, or an empty count
    SEVERAL = "several"  # more than one device in a container
    MEASURED = "measured"  # a resource in percent or memory, not in devices
    UNKNOWN_NAME = "unknown-name"  # a resource that is no accelerator known to us
    CLAIMS = "claims"  # it has resourceClaims, or asks for a DeviceClass as a resource
    KAI = "kai"  # KAI's annotations, under KAI's scheduler
    KAI_UNHEARD = "kai-unheard"  # the same under another scheduler, where they mean nothing
    HOST_PATH = "host-path"  # it has a hostPath volume
    MODEL_CHOICE = "model-choice"  # it may name GPU models or memory, by the label or by one of our annotations
    # The schemes of families.yaml.
    ALIYUN = "aliyun"
    HAMI = "hami"
    LEGACY = "legacy"
    MGPU = "mgpu"
    MIG = "mig"
    REPLICA = "replica"
    VOLCANO = "volcano"


OF_SCHEME = {"": Trait.GPU} | {trait.value: trait for trait in Trait}


class DeviceRequest:
    """One extended resource of one container. A value is None when absent or unreadable."""

    __slots__ = ("amount", "container", "family", "limit", "name", "raw_limit", "raw_request", "request")

    def __init__(self, container: Container, name: str, family: ResourceFamily) -> None:
        self.container = container
        self.name = name
        self.family = family
        self.raw_limit: Json = container.limits.get(name, MISSING)
        self.raw_request: Json = container.requests.get(name, MISSING)
        self.limit = None if self.raw_limit is MISSING else quantity_or_none(self.raw_limit)
        self.request = None if self.raw_request is MISSING else quantity_or_none(self.raw_request)
        self.amount = self.request if self.raw_limit is MISSING else self.limit

    @property
    def path(self) -> KeyPath:
        return self.container.resource_path("requests" if self.raw_limit is MISSING else "limits", self.name)

    @property
    def usable(self) -> Amount:
        """The amount, or 0 where another rule already says that it makes no sense."""
        return self.amount if self.amount and 0 < self.amount < SMALLEST_SIZE else 0

    @property
    def is_plain(self) -> bool:
        """Whether it has a whole limit, and no request that differs."""
        agrees = self.raw_request is MISSING or self.request == self.limit
        return agrees and type(self.limit) is int and self.limit >= 0 and self.raw_limit is not None

    def entries(self) -> list[tuple[KeyPath, Json, Amount | None]]:
        """Path, spelling and value of the limit, and of the request where it says something else."""
        found = []
        if self.raw_limit is not MISSING:
            found.append((self.path, self.raw_limit, self.limit))
        if self.raw_request is not MISSING and (not found or self.request != self.limit):
            found.append((self.container.resource_path("requests", self.name), self.raw_request, self.request))
        return found

    def saying(self) -> str:
        """The opening of a message: container "train" asks for 2 nvidia.com/gpu."""
        shown = show_raw(self.raw_request if self.raw_limit is MISSING else self.raw_limit)
        return f"{self.container} asks for {shown} {clip(self.name)}"


class GpuPod(Pod):
    """A pod with the accelerators that its containers ask for, if any, and its traits."""

    def __init__(self, obj: JsonMap, location: PodLocation, families: ResourceFamilies) -> None:
        super().__init__(obj, location)
        self.devices: list[DeviceRequest] = []
        self.devices_of: dict[Container, dict[str, DeviceRequest]] = {}
        # Entries that give no accelerator and are not plain. Only the rules about amounts look at them.
        self.odd_others: list[DeviceRequest] = []
        self.unknown_names: list[tuple[Container, str]] = []
        self.traits = {Trait.ANY}
        for container in self.containers:
            for name in container.limits | container.requests:
                if name in STANDARD_RESOURCES:
                    continue
                if family := families.find(name):
                    self._add(DeviceRequest(container, name, family))
                else:
                    self.unknown_names.append((container, name))
                    self.traits.add(Trait.UNKNOWN_NAME)
                    self._add_other(DeviceRequest(container, name, NO_ACCELERATOR))
        self.asks_kai_for_share = False
        share = KAI_FRACTION in self.annotations or KAI_MEMORY in self.annotations
        if share or KAI_DEVICES in self.annotations:
            by_kai = is_kai(scheduler_of(self.spec))
            self.traits.add(Trait.KAI if by_kai else Trait.KAI_UNHEARD)
            if by_kai and share:
                self.asks_kai_for_share = True
                self.traits.add(Trait.GPU)
        if "resourceClaims" in self.spec:
            self.traits.add(Trait.CLAIMS)
        if self.host_paths():
            self.traits.add(Trait.HOST_PATH)
        if self._may_choose_model():
            self.traits.add(Trait.MODEL_CHOICE)

    def _may_choose_model(self) -> bool:
        for key in self.annotations:
            if key.startswith(ANNOTATION_PREFIX):
                return True
        # A template's annotation may have been written on its workload by mistake.
        return MODEL_LABEL in self.labels or self.shape is PodShape.TEMPLATE

    def _add_other(self, entry: DeviceRequest) -> None:
        if not entry.is_plain and is_extended_resource(entry.name):
            self.odd_others.append(entry)
            self.traits.add(Trait.ODD_OTHER)

    def _add(self, device: DeviceRequest) -> None:
        limit = device.limit
        agrees = device.raw_request is MISSING or device.request == device.amount
        if device.amount == 0 and agrees:
            self._add_other(device)
            return
        self.devices.append(device)
        self.devices_of.setdefault(device.container, {})[device.name] = device
        self.traits.update((Trait.GPU, OF_SCHEME[device.family.scheme]))
        if device.family.unit != "device":
            self.traits.add(Trait.MEASURED)
        elif device.amount != 1:
            self.traits.add(Trait.SEVERAL)
        if not (agrees and type(limit) is int and 0 < limit < SUSPECT_COUNT):
            self.traits.add(Trait.ODD_VALUE)

    @property
    def has_gpus_or_claims(self) -> bool:
        """Whether it asks for an accelerator, or has a claim of any kind."""
        return Trait.GPU in self.traits or Trait.CLAIMS in self.traits

    @property
    def vendors(self) -> frozenset[str]:
        return frozenset([device.family.vendor for device in self.devices] or ["nvidia"])

    @property
    def anchor(self) -> KeyPath:
        """Where to point for a finding about the pod as a whole."""
        return self.devices[0].path if self.devices else self.path

    def cards(self, container: Container) -> dict[str, Amount]:
        """Devices that the container takes, or takes a share of, by resource."""
        devices = self.devices_of.get(container, {})
        cards = {name: device.usable for name, device in devices.items() if device.family.unit == "device"}
        if LEGACY_GPU in cards:
            cards[NVIDIA_GPU] = max(cards.pop(LEGACY_GPU), cards.get(NVIDIA_GPU, 0))
        if core := devices.get(mgpu.CORE) or devices.get(mgpu.RECLAIMED_CORE):
            annotation = mgpu.card_annotation(self, container)
            spread = mgpu.card_count(annotation[1]) if annotation else None
            cards[core.name] = spread or math.ceil(core.usable / mgpu.WHOLE_CARD)
        elif devices and not cards:
            cards[next(iter(devices))] = 1
        return cards

    def total_cards(self) -> dict[str, Amount]:
        """The pod's effective request in devices, by resource."""
        totals = self.effective(self.cards)
        if self.asks_kai_for_share and not totals:
            totals[KAI_FRACTION] = max(quantity_or_none(self.annotations.get(KAI_DEVICES)) or 1, 1)
        return totals

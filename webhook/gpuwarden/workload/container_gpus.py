"""The one count of a container's GPUs, whether it gets them by a resource, by a claim or as a share."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from gpuwarden.catalogue import mgpu
from gpuwarden.catalogue.families import ResourceFamilies, ResourceFamily
from gpuwarden.json_values import KeyPath, as_list, as_map, as_text
from gpuwarden.kube.container import Container
from gpuwarden.kube.objects import namespace_of
from gpuwarden.kube.quantity import Amount, quantity_or_none
from gpuwarden.lazy import lazy
from gpuwarden.wording import clip
from gpuwarden.workload.claims import (
    ALL_DEVICES,
    ClaimRequest,
    Claims,
    claimed_by,
    current_references,
    may_claim_gpus,
    pod_claims,
    shared_claims,
)
from gpuwarden.workload.gpu_access import DEVICE_ANNOTATIONS, VISIBLE_DEVICES, served_by_kai
from gpuwarden.workload.gpu_pod import KAI_FRACTION, SUSPECT_COUNT, GpuPod, Trait

# On other accelerators one device has several cores or tiles, and a rank may take any of them.
_VENDORS = ("nvidia", "amd")
_VENDOR_OF_CLASS = {"gpu.nvidia.com": "nvidia", "gpu.amd.com": "amd"}
_SCHEMES_OF_PARTS = ("mig", "replica")
_IN_PERCENT_OF_A_CARD = (mgpu.CORE, mgpu.RECLAIMED_CORE)


class Gpus(Struct, frozen=True):
    """The GPUs that one container holds."""

    count: int
    shown: str  # for a message: "2 nvidia.com/gpu", "2 GPUs by claim", "a share of 1 GPU"
    path: KeyPath  # where it asks for them
    cards_of: str = ""  # the vendor, if they are separate cards under that vendor's own resource or DeviceClass
    whole: bool = False  # they are cards, of which nobody else has a share
    parts: bool = False  # several may lie on one card, so asking for more would not give more cards
    shared_claim: bool = False  # other containers or pods may name the same claim, and get the same cards
    has_others: bool = False  # it also asks for GPUs in a second way, and those are not counted
    may_see_more: bool = False  # it may reach cards that it does not ask for, as a privileged container does


class ContainerGpus:
    """Counts the GPUs of each container of one pod. The pod's claims are read once."""

    def __init__(self, pod: GpuPod, claims: Claims, families: ResourceFamilies) -> None:
        self._pod = pod
        self._claims = claims
        self._families = families

    def held(self, container: Container) -> Gpus | None:
        """What it asks for, which may be 0. None if the number is unknown, or the devices are no GPUs."""
        uses = _claim_names(container)
        if container in self._pod.devices_of:
            gpus = self._by_resource(container)
            if gpus and uses and self._may_claim_gpus:
                gpus = replace(gpus, has_others=True)
        elif uses:
            gpus = self._by_claim(container, uses)
        elif self._pod.asks_kai_for_share:
            gpus = self._by_kai(container)
        else:  # a resource that we do not know may be a renamed GPU
            gpus = None if Trait.UNKNOWN_NAME in self._pod.traits else Gpus(0, "0 GPUs", container.path)
        if gpus and (container.privileged or VISIBLE_DEVICES in container.env or self._may_get_unseen_cards(uses)):
            return replace(gpus, may_see_more=True)
        return gpus

    def holders(self) -> list[Container]:
        """The containers that ask for an accelerator in any way, however many they get."""
        return [
            each
            for each in self._pod.containers
            if each in self._pod.devices_of
            or each is self._kai_container
            or (_claim_names(each) and self._claims_gpus(each))
        ]

    def _claims_gpus(self, container: Container) -> bool:
        held = self.held(container)
        return held.count > 0 if held else self._may_claim_gpus

    def visible(self, container: Container) -> Gpus | None:
        """Its GPUs, if they are separate cards and it is sure to see no others. Otherwise None."""
        gpus = self.held(container)
        if gpus is None or gpus.has_others or gpus.may_see_more:
            return None
        return gpus if gpus.cards_of or not gpus.count else None

    def _by_resource(self, container: Container) -> Gpus | None:
        devices, cards = self._pod.devices_of[container], self._pod.cards(container)
        if any(each.family.vendor and each.family.vendor not in _VENDORS for each in devices.values()):
            return None
        name = max(cards, key=cards.__getitem__)
        device = devices.get(name) or next(iter(devices.values()))
        family = device.family
        if not (count := _count(cards[name])) or not (family.vendor or family.scheme == "claims"):
            return None
        if family.unit != "device":  # memory alone may be spread over cards
            return replace(_share(count, device.path), has_others=len(cards) > 1) if family.scheme == "mgpu" else None
        return Gpus(
            count,
            f"{count} {clip(name)}",
            device.path,
            cards_of="" if family.scheme else family.vendor,
            whole=len(devices) == 1 and not family.scheme,
            parts=family.scheme in _SCHEMES_OF_PARTS,
            has_others=len(cards) > 1,
        )

    def _by_claim(self, container: Container, uses: list[str]) -> Gpus | None:
        if not all(name in self._known_claims for name in uses):
            return None
        requests = claimed_by(container, self._known_claims)
        if not (count := _count(sum(request.devices for request in requests))):
            return None
        vendors = set(map(_vendor_of_cards, requests))
        vendor = vendors.pop() if len(vendors) == 1 else ""
        shared = any(name in self._shared_claims for name in uses if self._known_claims[name])
        return Gpus(
            count,
            f"{count} GPU{'s' * (count > 1)} by claim",
            (*container.path, "resources", "claims"),
            cards_of=vendor,
            whole=bool(vendor) and not shared,
            parts=all(request.device_class.startswith("mig.") for request in requests),
            shared_claim=shared,
        )

    def _by_kai(self, container: Container) -> Gpus | None:
        if self._pod.devices or container is not self._kai_container:
            return None
        count = _count(self._pod.total_cards()[KAI_FRACTION])
        return _share(count, container.path) if count else None

    def _may_get_unseen_cards(self, uses: list[str]) -> bool:
        """Whether an annotation, or a claim that we cannot read, may bring further cards."""
        return self._annotated_for_devices or any(name not in self._known_claims for name in uses)

    @lazy
    def _annotated_for_devices(self) -> bool:
        return Trait.KAI in self._pod.traits or any(key.startswith(DEVICE_ANNOTATIONS) for key in self._pod.annotations)

    @lazy
    def _kai_container(self) -> Container | None:
        return served_by_kai(self._pod)

    @lazy
    def _known_claims(self) -> dict[str, list[ClaimRequest]]:
        return pod_claims(self._pod, self._claims, self._families)

    @lazy
    def _shared_claims(self) -> set[str]:
        """The claims that other pods can name, and those that several containers of this pod do name."""
        users = Counter(name for container in self._pod.containers for name in set(_claim_names(container)))
        return {*shared_claims(self._pod), *(name for name, count in users.items() if count > 1)}

    @lazy
    def _may_claim_gpus(self) -> bool:
        return may_claim_gpus(self._pod, self._claims, self._families)


def devices_held(
    pod: GpuPod, claims: Claims, families: ResourceFamilies, counted: set[tuple[str, str]]
) -> dict[str, float]:
    """A whole pod's accelerators by resource or DeviceClass, where a share is a part of one.

    A ResourceClaim counts for the first pod that names it, which adds its namespace and name to `counted`.
    """
    held = {
        name: in_devices(families.find(name), amount)
        for name, amount in pod.effective(lambda container: _amounts(pod, container)).items()
    }
    if not any(held.values()):  # it asks for a share of a card by its memory alone, or by annotation
        fraction = quantity_or_none(pod.annotations.get(KAI_FRACTION)) or 1
        held = {name: float(cards * fraction) for name, cards in pod.total_cards().items()}
    # A pod's status names the claim made from each template, which its pod group may share.
    targets = {each.name: each.target for each in current_references(pod) if each.kind == "ResourceClaim"}
    shared = {name: (namespace_of(pod.object), target) for name, target in targets.items()}
    for name, requests in pod_claims(pod, claims, families).items():
        for request in requests if shared.get(name) not in counted else ():
            count = 1 if request.devices == ALL_DEVICES else request.devices
            held[request.device_class] = held.get(request.device_class, 0) + count
        if name in shared:
            counted.add(shared[name])
    return {name: amount for name, amount in held.items() if amount}


def in_devices(family: ResourceFamily | None, amount: Amount) -> float:
    """An amount of a resource as a number of devices. It is 0 for what cannot be counted so, such as memory."""
    if family and family.name in _IN_PERCENT_OF_A_CARD:
        return float(amount / mgpu.WHOLE_CARD)
    return float(amount) if family and family.unit == "device" else 0


def _amounts(pod: GpuPod, container: Container) -> dict[str, Amount]:
    """A container's cards by resource. An mGPU share is given in percent, and not as the cards that it lies on."""
    devices = pod.devices_of.get(container, {})
    cards = pod.cards(container)
    return {name: devices[name].usable if name in _IN_PERCENT_OF_A_CARD else cards[name] for name in cards}


def _claim_names(container: Container) -> list[str]:
    return [as_text(as_map(use).get("name")) for use in as_list(container.resources.get("claims"))]


def _vendor_of_cards(request: ClaimRequest) -> str:
    """Whose cards a request gives. It is "" if the scheduler may grant an alternative, or others hold the cards."""
    unsure = request.admin_access or request.is_alternative
    return "" if unsure else _VENDOR_OF_CLASS.get(request.device_class, "")


def _count(amount: Amount) -> int | None:
    return amount if type(amount) is int and 0 < amount < SUSPECT_COUNT else None


def _share(count: int, path: KeyPath) -> Gpus:
    return Gpus(count, f"a share of {count} GPU{'s' * (count > 1)}", path, parts=True)

"""How many GPUs a container sees at most, however it asks for them."""

from msgspec import Struct

from gpuwarden.json_values import as_list, as_map, as_text
from gpuwarden.kube.pod import APP, Container
from gpuwarden.kube.quantity import Amount
from gpuwarden.lazy import lazy
from gpuwarden.rules.base import RuleContext
from gpuwarden.wording import clip
from gpuwarden.workload.claims import ClaimRequest, claimed_by, may_claim_gpus, pod_claims
from gpuwarden.workload.gpu_pod import KAI_CONTAINER, KAI_FRACTION, SUSPECT_COUNT, DeviceRequest, GpuPod

# On other accelerators one device has several cores or tiles, and a rank may take any of them.
_VENDORS = ("nvidia", "amd")
# Several of these may lie on one card, where they cannot serve as several GPUs.
_PARTS_OF_A_CARD = ("mig", "replica")


class Holding(Struct, frozen=True):
    count: int
    shown: str
    whole: bool = False  # exactly so many cards, which nobody shares
    parts: bool = False  # asking for more of the same would not give more cards


class Holdings:
    def __init__(self, pod: GpuPod, context: RuleContext) -> None:
        self._pod = pod
        self._context = context

    def of(self, container: Container) -> Holding | None:
        """None if it holds no GPU, or the number is unknown."""
        devices = list(self._pod.devices_of.get(container, {}).values())
        uses = [as_text(as_map(use).get("name")) for use in as_list(container.resources.get("claims"))]
        if not devices:
            return self._claimed(container, uses) if uses else self._kai_share(container)
        return None if uses and self._may_claim_gpus else self._requested(container, devices)

    def _requested(self, container: Container, devices: list[DeviceRequest]) -> Holding | None:
        cards = self._pod.cards(container)
        if len(cards) != 1 or any(each.family.vendor not in _VENDORS and each.family.vendor for each in devices):
            return None
        ((name, amount),) = cards.items()
        device = next((each for each in devices if each.name == name), devices[0])
        family = device.family
        if not (count := _count(amount)) or not (family.vendor or family.scheme == "claims"):
            return None
        if family.unit != "device":
            return _share(count) if family.scheme == "mgpu" else None  # memory alone may be spread over cards
        whole = len(devices) == 1 and not family.scheme
        return Holding(count, f"{count} {clip(name)}", whole, parts=family.scheme in _PARTS_OF_A_CARD)

    def _claimed(self, container: Container, uses: list[str]) -> Holding | None:
        if not all(name in self._claims for name in uses):
            return None
        count = _count(sum(request.devices for request in claimed_by(container, self._claims)))
        return Holding(count, f"{count} GPU{'s' * (count > 1)} by claim") if count else None

    def _kai_share(self, container: Container) -> Holding | None:
        pod = self._pod
        if not pod.asks_kai_for_share or pod.devices or container is not self._kai_container:
            return None
        count = _count(pod.total_cards()[KAI_FRACTION])
        return _share(count) if count else None

    @lazy
    def _kai_container(self) -> Container | None:
        name = self._pod.annotations.get(KAI_CONTAINER)
        return next((each for each in self._pod.containers if (each.name == name if name else each.role == APP)), None)

    @lazy
    def _claims(self) -> dict[str, list[ClaimRequest]]:
        return pod_claims(self._pod, self._context.claims, self._context.families)

    @lazy
    def _may_claim_gpus(self) -> bool:
        return may_claim_gpus(self._pod, self._context.claims, self._context.families)


def _count(amount: Amount) -> int | None:
    return amount if type(amount) is int and 0 < amount < SUSPECT_COUNT else None


def _share(count: int) -> Holding:
    return Holding(count, f"a share of {count} GPU{'s' * (count > 1)}", parts=True)

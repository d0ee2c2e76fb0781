"""Pods that the physical cards of HAMi's and Volcano's nodes could never hold."""

from collections.abc import Iterator

from msgspec import Struct

from gpuwarden.catalogue.families import NVIDIA_GPU
from gpuwarden.cluster.inventory.card_register import UNKNOWN_MEMORY, VOLCANO_CARDS
from gpuwarden.cluster.inventory.fit import NodeFit
from gpuwarden.cluster.inventory.inventory import Inventory
from gpuwarden.cluster.inventory.pool import Pool
from gpuwarden.json_values import as_text
from gpuwarden.kube.identity import is_daemon
from gpuwarden.kube.quantity import Amount
from gpuwarden.rules.base import Certainty, Options, Pods, RuleContext, Trait, Violation, further_check
from gpuwarden.rules.placement import no_node_fits  # noqa: F401  (it declares the rule)
from gpuwarden.wording import counted, quote
from gpuwarden.workload.gpu_pod import DeviceRequest, GpuPod


class _Scheme(Struct, frozen=True):
    name: str
    cards: str  # the resource that counts vGPUs
    memory: str  # the resource for the memory of each


class _Ask(Struct, frozen=True):
    """What one container asks for."""

    cards: DeviceRequest | None
    memory: DeviceRequest | None

    @property
    def vgpus(self) -> Amount:
        return self.cards.usable if self.cards else 1

    @property
    def size(self) -> Amount:
        return self.memory.usable if self.memory else 0

    def cards_in(self, pool: Pool) -> int:
        """How many cards of one node are large enough."""
        return sum(memory >= self.size for memory in pool.spec.card_memory)


_HAMI = _Scheme("HAMi", NVIDIA_GPU, "nvidia.com/gpumem")
_VOLCANO = _Scheme("Volcano's vGPU plugin", VOLCANO_CARDS, "volcano.sh/vgpu-memory")


@further_check("no-node-fits", Pods(when=[Trait.HAMI, Trait.VOLCANO, Trait.SEVERAL], needs_pools=True))
def shared_cards(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Only warns: these schedulers have settings that we cannot see, such as a factor for memory."""
    inventory = context.inventory
    if inventory.stale or not inventory.pools:
        return
    if volcano := next((each for each in pod.devices if each.name.startswith("volcano.sh/vgpu-")), None):
        scheme, telling = _VOLCANO, volcano
        pools = inventory.offering.get(VOLCANO_CARDS, [])
    elif hami := next((each for each in pod.devices if each.family.scheme == "hami"), None):
        scheme, telling = _HAMI, hami
        pools = [pool for pool in inventory.offering.get(NVIDIA_GPU, []) if _may_run_hami(pool, hami)]
    else:
        # HAMi also takes a pod that asks for nvidia.com/gpu alone, of which its nodes advertise many for each card.
        if any(pool.spec.card_memory for pool in inventory.offering.get(NVIDIA_GPU, [])):
            need = NodeFit(pod, inventory)
            yield from _over_cards(pod, _HAMI, list(filter(need.fits_but_for_taints, need.candidates())))
        return
    if pools:
        yield from _over_cards(pod, scheme, list(filter(NodeFit(pod, inventory).selected, pools)))
    elif not is_daemon(pod.object):
        yield from _not_installed(pod, scheme, telling, inventory)


def _may_run_hami(pool: Pool, device: DeviceRequest) -> bool:
    """Only a running node can show that it does not."""
    return bool(pool.spec.card_memory or pool.most(device.name) or pool.declared or not pool.spec.nodes)


def _not_installed(pod: GpuPod, scheme: _Scheme, device: DeviceRequest, inventory: Inventory) -> Iterator[Violation]:
    scheduler = as_text(pod.spec.get("schedulerName"))
    if scheme is _HAMI and scheduler not in ("", "default-scheduler") and "hami" not in scheduler:
        return  # another scheduler may give these names a meaning of its own
    if scheme is _VOLCANO and not all(pool.spec.nodes for pool in inventory.gpu_pools):
        return  # a node that is yet to start may get the plugin
    instead = f", or ask for {NVIDIA_GPU} alone" if NVIDIA_GPU in inventory.offering else ""
    yield Violation(
        f"{device.saying()}, but no node runs {scheme.name}",
        f"have it installed{instead}",
        device.path,
        device.container,
        certainty=Certainty.POSSIBLE,
        key="not installed",
    )


def _over_cards(pod: GpuPod, scheme: _Scheme, pools: list[Pool]) -> Iterator[Violation]:
    if not pools or any(not pool.spec.card_memory or UNKNOWN_MEMORY in pool.spec.card_memory for pool in pools):
        return
    for devices in pod.devices_of.values():
        ask = _Ask(devices.get(scheme.cards), devices.get(scheme.memory))
        best = max(pools, key=ask.cards_in)
        most = ask.cards_in(best)
        if most >= ask.vgpus:
            continue
        if ask.memory and not most:
            best = max(pools, key=lambda pool: max(pool.spec.card_memory))
            device, most = ask.memory, max(best.spec.card_memory)
            reason = f"that is for each card, and the largest that it may use (pool {quote(best.name)}) has {most}"
        elif ask.cards:
            device = ask.cards
            some_too_small = any(len(pool.spec.card_memory) > most for pool in pools)
            cards = counted(most, "card") + " with that much memory" * some_too_small
            reason = f"each vGPU needs its own card, and the largest node (pool {quote(best.name)}) has {cards}"
        else:
            continue
        yield Violation(
            f"{device.saying()}, but {reason}",
            f"ask for {most} or less",
            device.path,
            device.container,
            certainty=Certainty.POSSIBLE,
            excess=device.usable - most,
        )

"""Routes to GPUs that an honest pod needs, or that reach nobody else's cards."""

from itertools import chain

from gpuwarden.json_values import as_text, dig
from gpuwarden.kube.pod import INIT, Container
from gpuwarden.kube.selectors import label_text
from gpuwarden.lazy import lazy
from gpuwarden.regex import regex
from gpuwarden.rules.base import RuleContext, Trait
from gpuwarden.rules.isolation.aim import NAMES_A_GPU, gpu_concern
from gpuwarden.rules.isolation.holdings import holds_whole_node, is_for_other_accelerators
from gpuwarden.rules.isolation.node_agents import looks_after_node, mounts_for_others
from gpuwarden.rules.isolation.routes import VARIABLE, Route, Way
from gpuwarden.rules.isolation.schedulers import is_left_to_scheduler, skips_scheduler
from gpuwarden.workload.claims import ALL_DEVICES, pod_claims
from gpuwarden.workload.gpu_pod import GpuPod

_CARD_FILE = regex(r"/dev/nvidia[0-9]+")


class Excuses:
    """These take the author's word. They silence advice, and change no more than the remedy of a denial."""

    def __init__(self, pod: GpuPod, context: RuleContext) -> None:
        self._pod = pod
        self._context = context

    def cover(self, route: Route) -> bool:
        pod, container = self._pod, route.violation.container
        if self._cover_whole_pod:
            return True
        if container is None:
            return self._shares_own_cards(route)
        if route.way is Way.VARIABLE:
            return is_left_to_scheduler(container.env[VARIABLE], pod) and not skips_scheduler(pod, self._context)
        if route.way is Way.ALL_DEVICES_MOUNT:
            return not self._wants_gpus and not NAMES_A_GPU.search(as_text(pod.spec.get("runtimeClassName")))
        if route.way is Way.PRIVILEGE:
            return not self._wants_gpus or self._prepares_pod(container)
        return False

    @lazy
    def _cover_whole_pod(self) -> bool:
        pod, context = self._pod, self._context
        if is_for_other_accelerators(pod):
            return True
        if Trait.GPU in pod.traits:
            return holds_whole_node(pod, context.inventory)
        claimed = list(chain.from_iterable(pod_claims(pod, context.claims, context.families).values()))
        if claimed:
            # A claim with adminAccess watches cards without holding them, and one for all leaves none.
            return all(each.admin_access or each.devices == ALL_DEVICES for each in claimed)
        return looks_after_node(pod)

    @lazy
    def _wants_gpus(self) -> bool:
        return bool(gpu_concern(self._pod, self._context, strict=False))

    @lazy
    def _cards_held(self) -> int:
        return int(sum(self._pod.total_cards().values()))

    def _prepares_pod(self, container: Container) -> bool:
        """Its privilege is for a sysctl or a mount, and not for the cards."""
        return (container.role is INIT and container not in self._pod.devices_of) or mounts_for_others(container)

    def _shares_own_cards(self, route: Route) -> bool:
        """GKE's annotation is how a GPUDirect sidecar gets the cards that its pod holds."""
        path = route.violation.path
        cards = set(_CARD_FILE.findall(label_text(dig(self._pod.object, path))))
        return str(path[-1]).startswith("devices.gke.io/") and max(len(cards), 1) <= self._cards_held

"""The LLMs that a pod serves, each beside the cards that the pod can land on."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from gpuwarden.catalogue.llms import Llms
from gpuwarden.cluster.inventory.affinity_builder import AffinityBuilder
from gpuwarden.cluster.inventory.card_sizes import Card, CardSizes, Landing
from gpuwarden.cluster.inventory.fit import counts_by_allocatable
from gpuwarden.lazy import lazy
from gpuwarden.work import spend
from gpuwarden.workload.container_gpus import ContainerGpus, Gpus
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.llm_memory import Load, least_load
from gpuwarden.workload.launch.peers import Peers, group_size
from gpuwarden.workload.launch.reading import Readings
from gpuwarden.workload.launch.served_llm import ServedLlm, Split, served_llm
from gpuwarden.workload.launch.sizes import MOST_LAUNCHES, gpu_use

_STEPS_PER_LLM = 500  # to weigh it against the cards, and find a remedy
_MOST_LLMS = 8  # weighed in one pod, since each is compared with all of the pod and the cluster


class LlmFit:
    """One served LLM, with the GPUs that its container holds."""

    def __init__(self, pod: GpuPod, served: ServedLlm, held: Gpus, sizes: CardSizes, peers: Peers) -> None:
        self.pod = pod
        self.container = served.launch.container
        self.served = served
        self.held = held
        self.sizes = sizes
        self._peers = peers

    @lazy
    def split(self) -> Split | None:
        """How the LLM is spread, or None if that is unknown."""
        split = self.served.split(self.held)
        may_get_sizes = self.pod.partial and not self.pod.is_as_written("resources")  # from its operator
        return None if split and split.cards < self.held.count and may_get_sizes else split

    @lazy
    def load(self) -> Load | None:
        return least_load(self.served, self.split) if self.split else None

    @lazy
    def landing(self) -> Landing:
        # A scheduler that shares cards by memory may promise more than a card has.
        return self.sizes.landing if counts_by_allocatable(self.pod) else Landing()

    @lazy
    def is_in_one_pod(self) -> bool:
        """Whether all its ranks are to run in this container, which must then hold a GPU for each."""
        launch, split = self.served.launch, self.split
        nodes = launch.setting("nodes")
        if split is None or (nodes and nodes.number != 1):
            return False
        if split.cards <= self.held.count:
            return True
        use = gpu_use(launch, group_size(self.pod))
        return use is not None and use.gpus == split.cards and not self._peers.may_share(use, self.container)

    def with_tensor_size(self, size: int) -> Split:
        return replace(self.split or Split(), tensor=size)

    def holding(self, gpus: int, cards: Sequence[Card]) -> list[Card]:
        """The cards of which one node has this many. Where that is unknown, a node has as many as the pod holds now."""
        return [card for card in cards if gpus <= (card.per_node or self.held.count)]


def llm_fits(
    pod: GpuPod, gpus: ContainerGpus, readings: Readings, llms: Llms, builder: AffinityBuilder, model_label: str | None
) -> Iterator[LlmFit]:
    """Each known LLM that a container with GPUs is sure to serve."""
    read = map(readings.of, pod.containers)
    found = (served_llm(launch, llms, each.script) for each in read for launch in each.launches[:MOST_LAUNCHES])
    for served in islice(filter(None, found), _MOST_LLMS):
        spend(_STEPS_PER_LLM)
        container = served.launch.container
        if (held := gpus.held(container)) and held.count and not held.has_others:
            sizes = CardSizes(pod, next(iter(pod.devices_of.get(container, ())), ""), builder, model_label)
            yield LlmFit(pod, served, held, sizes, Peers(pod, lambda each: readings.of(each).script))

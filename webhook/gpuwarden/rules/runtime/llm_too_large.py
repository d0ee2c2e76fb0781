"""An LLM that does not fit in its GPUs' memory, or where it is downloaded."""

import math
from collections.abc import Iterator, Sequence

from gpuwarden.cluster.facts.table import CLAIMS, NODES
from gpuwarden.cluster.inventory.affinity_builder import ModelConstraint
from gpuwarden.cluster.inventory.card_sizes import Card
from gpuwarden.cluster.scheduling.kueue import FLAVOR_FACTS
from gpuwarden.cluster.scheduling.llm_fit import LlmFit
from gpuwarden.kube.quantity import show_size
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.examples import Example, server_yaml
from gpuwarden.rules.llm_remedies import remedy_for_room
from gpuwarden.rules.node_choice import model_affinity, model_label, off_useless_flavors
from gpuwarden.rules.registry import LAUNCHING_PODS, Options, further_check, rule
from gpuwarden.rules.served_llms import is_in_doubt, served_llms, serves
from gpuwarden.rules.violation import Certainty, Failure, Fix, FixStage, Symptom, Violation, certain_unless
from gpuwarden.wording import listing, quote
from gpuwarden.workload.gpu_pod import GpuPod
from gpuwarden.workload.launch.llm_download import download_folder, limit_on
from gpuwarden.workload.launch.llm_memory import GIB, USUAL_FRACTION, Load, ample_card, least_card, least_weights
from gpuwarden.workload.launch.operators import runs_as_written

_ROOM_FOR_DOWNLOAD = 1.2


def _on_h100(llm: str) -> str:
    return server_yaml(spec="nodeSelector:\n  accelerator: nvidia-h100-80gb").replace("example/chat", llm)


@rule(
    "llm-too-large",
    "An LLM that does not fit in its GPUs' memory, or where it is downloaded",
    default="warn",
    subject=LAUNCHING_PODS,
    reads=[NODES, *CLAIMS, *FLAVOR_FACTS],
    fix_stage=FixStage.CARD_SIZES,
    symptoms=[
        Symptom(Failure.CRASHED, "weights", cause="gpu-out-of-memory"),
        *(Symptom(Failure.CRASHED, "cache", cause=cause) for cause in ("gpu-out-of-memory", "context-too-long")),
        Symptom(Failure.CRASHED, "download", cause="disk-full"),
        Symptom(Failure.STOPPED, "download", saying="(?i)ephemeral|emptydir"),
    ],
    example=Example(_on_h100("meta-llama/Llama-3.1-70B-Instruct"), _on_h100("meta-llama/Llama-3.1-8B-Instruct")),
)
def llm_too_large(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Such a server waits for a node, pulls its image, downloads its weights and then runs out of memory. For vLLM,
    SGLang and TGI, with an LLM that [the table](llm-table.md) knows, the rule reports:

    - Weights beyond the memory of the cards that the pod can land on.
    - Weights and one request of the full length beyond it, where the server then refuses to start.
    - A download beyond an `emptyDir`'s `sizeLimit`, or the pod's limit of ephemeral storage.

    It uses a lower bound, so a server that it passes may still fail. [Will it fit?](llms.md) has the arithmetic, and
    says when the rule is quiet.

    Where only some of the pod's cards are too small, it warns. In mode `fix` it then adds the node affinity that keeps
    the pod off those. It refuses only by a policy's own `llms` row, and never by a built-in one.
    """
    for fit in served_llms(pod, context):
        if (load := fit.load) and (too_small := _too_small(fit, load)):
            if fit.landing.complete and len(too_small) == len(fit.landing.cards):
                yield _on_every_card(fit, load, context)
            # A pod that must first ask for more GPUs may then no longer fit those cards' nodes.
            elif not _lacks_gpus(fit, load):
                yield from _on_some_cards(fit, load, too_small, context)
        yield from _download(fit, context)


@further_check("llm-too-large", LAUNCHING_PODS)
def llm_too_large_in_queue(pod: GpuPod, options: Options, context: RuleContext) -> Iterator[Violation]:
    for fit in served_llms(pod, context) if context.setting.fixes else ():
        if fit.load and any(card.memory < least_card(fit.load) for card in fit.sizes.elsewhere(lambda _: True)):
            yield from off_useless_flavors(pod, context)
            return


def _lacks_gpus(fit: LlmFit, load: Load) -> bool:
    """Whether the container holds fewer GPUs than its sizes call for."""
    return fit.is_in_one_pod and load.split.cards > fit.held.count


def _too_small(fit: LlmFit, load: Load) -> list[Card]:
    return [card for card in fit.landing.cards if card.memory < least_card(load)]


def _on_every_card(fit: LlmFit, load: Load, context: RuleContext) -> Violation:
    largest = fit.landing.cards[-1]
    key, needs = _needs(fit, load, largest)
    name = fit.served.name
    return Violation(
        f"{serves(fit)}, {needs}, {_on(fit, load, largest)}{_allowed(load, largest)}",
        remedy_for_room(fit, load, context),
        name.path,
        fit.container,
        certainty=certain_unless(is_in_doubt(fit, context) or not fit.landing.sure),
        key=key,
        excess=math.ceil(least_card(load)),
        at=name.at,
    )


def _on_some_cards(fit: LlmFit, load: Load, too_small: Sequence[Card], context: RuleContext) -> Iterator[Violation]:
    pod, name, fix = fit.pod, fit.served.name, None
    larger = [card for card in fit.landing.cards if card not in too_small]
    if ample := next((card for card in larger if card.memory >= ample_card(load)), None):
        remedy = f"keep the pod to {ample} or larger cards, by node affinity"
    else:
        remedy = remedy_for_room(fit, load, context)
    if larger and fit.landing.from_pools and context.setting.fixes and pod.has_spec:
        memory = math.ceil(least_card(load) / 1024) * 1024
        constraint = ModelConstraint((), min(memory, larger[0].memory), fit.sizes.resource, model_label(context))
        narrowing = model_affinity(pod, context, constraint).narrowing()
        if narrowing.edits and not narrowing.waits:
            remedy, fix = "require node affinity for larger cards", Fix(narrowing.edits)
    # A queue's flavor, a claim's selector or another object may choose the card.
    may_be_steered = pod.queue_label or not fit.sizes.resource or pod.may_inherit("nodeSelector")
    if fix or not may_be_steered:
        key, needs = _needs(fit, load, too_small[-1])
        cards = listing(dict.fromkeys(_cards(load, card) for card in reversed(too_small)), 2)
        problem = f"{serves(fit)}, {needs}, but the pod may land on {cards}"
        yield Violation(problem, remedy, name.path, fit.container, fix, Certainty.POSSIBLE, key, at=name.at)


def _needs(fit: LlmFit, load: Load, card: Card) -> tuple[str, str]:
    """The violation's key, and the words for what does not fit on this card."""
    weights = f"whose weights take {_in_gib(load.weights)}"
    if least_card(load, with_cache=False) > card.memory:
        return "weights", weights
    cache = load.cache_on_a_card(load.length) * load.split.tensor * load.split.pipeline * load.split.context
    is_full = load.length == load.llm.max_length and not fit.served.given_length
    length = f"its full {load.length} tokens" if is_full else f"{load.length} tokens"
    return "cache", f"{weights} and a request of {length} {_in_gib(cache)} more"


def _cards(load: Load, card: Card) -> str:
    return f"{load.cards} {card}{' each' * (load.cards > 1)}"


def _on(fit: LlmFit, load: Load, card: Card) -> str:
    """The words for where one copy of the LLM runs."""
    cards = _cards(load, card)
    return f"even on the {cards} that its sizes call for" if _lacks_gpus(fit, load) else f"on {cards}"


def _allowed(load: Load, card: Card) -> str:
    """The words for the share of the card that the server may take, if that is low or it decides."""
    decides = least_card(load) * load.fraction <= card.memory
    return f", of which it may take {load.fraction:g}" if decides or load.fraction < USUAL_FRACTION else ""


def _download(fit: LlmFit, context: RuleContext) -> Iterator[Violation]:
    served, size = fit.served, fit.served.llm.weight_bytes
    if not (size and runs_as_written(fit.pod, fit.container, is_patch=False)):
        return
    folder = download_folder(served, fit.pod, context.commands(fit.container))
    limit = limit_on(folder, fit.pod, fit.container) if folder else None
    # An image of another make may hold the weights already.
    if not limit or limit.amount >= least_weights(size) or not (limit.volume or served.own_image):
        return
    place = f"the emptyDir {quote(limit.volume)}" if limit.volume else "its own file system"
    yield Violation(
        f"{fit.container} downloads the {_in_gib(size)} of {served.llm.title} into {place}, "
        f"beyond the {limit.what} of {show_size(limit.amount)}",
        f"raise that to {math.ceil(size * _ROOM_FOR_DOWNLOAD / GIB)}Gi, or keep its cache on a persistent volume",
        limit.path,
        fit.container,
        certainty=certain_unless(is_in_doubt(fit, context)),
        key="download",
    )


def _in_gib(size: float) -> str:
    return f"{size / GIB:.0f} GiB" if size >= 9.95 * GIB else f"{size / GIB:.1f} GiB"

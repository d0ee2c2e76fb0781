"""The LLMs that a rule may judge in a pod, how it names one, and whether it can be sure of it."""

from collections.abc import Iterator

from gpuwarden.cluster.scheduling.llm_fit import LlmFit, llm_fits
from gpuwarden.rules.context import RuleContext
from gpuwarden.rules.node_choice import model_label
from gpuwarden.wording import clip
from gpuwarden.workload.gpu_pod import GpuPod


def served_llms(pod: GpuPod, context: RuleContext) -> Iterator[LlmFit]:
    """The known LLMs that the pod serves. Left out are miswritten commands and patches, where flags may be missing."""
    if context.request.is_patch:
        return iter(())
    fits = llm_fits(pod, context.gpus_in(pod), context.readings, context.llms, context.builder, model_label(context))
    return (fit for fit in fits if not context.slips(pod, fit.container))


def serves(fit: LlmFit) -> str:
    """The opening of a message."""
    return f"{fit.container} serves {clip(fit.served.llm.title)}"


def is_in_doubt(fit: LlmFit, context: RuleContext) -> bool:
    """Whether the LLM's figures are second-hand, or something out of sight may change the launch."""
    served = fit.served
    if fit.pod.partial or fit.held.may_see_more or not context.llms.is_exact(served.llm):
        return True
    hidden = served.may_hide((*served.spec.other_model_with, *served.spec.less_memory_with))
    return hidden or not context.commands(fit.container).complete

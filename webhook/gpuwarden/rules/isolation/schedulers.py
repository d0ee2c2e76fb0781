"""skips_scheduler, for those who import it from here."""

from gpuwarden.rules.base import RuleContext
from gpuwarden.workload.gpu_pod import GpuPod


def skips_scheduler(pod: GpuPod, context: RuleContext) -> bool:
    return context.skips_scheduler(pod)

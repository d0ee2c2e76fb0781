"""The tolerations that Kueue gives a workload's pods when it admits them."""

from gpuwarden.cluster.scheduling import kueue
from gpuwarden.cluster.scheduling.kueue import FLAVOR_FACTS as FLAVOR_FACTS
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.pod import Pod
from gpuwarden.rules.base import RuleContext


def flavor_tolerations(pod: Pod, context: RuleContext) -> list[JsonMap]:
    return kueue.flavor_tolerations(pod, context.facts, context.namespace, from_api=context.request.from_api)

"""The tolerations that Kueue gives a workload's pods when it admits them."""

from gpuwarden.cluster.facts.queues import CLUSTER_QUEUES, LOCAL_QUEUES, RESOURCE_FLAVORS
from gpuwarden.json_values import JsonMap, dig
from gpuwarden.kube.gang import QUEUE_LABEL
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.selectors import label_text
from gpuwarden.rules.base import RuleContext

FLAVOR_FACTS = (LOCAL_QUEUES, CLUSTER_QUEUES, RESOURCE_FLAVORS)
_ANY_TAINT: JsonMap = {"operator": "Exists"}


def flavor_tolerations(pod: Pod, context: RuleContext) -> list[JsonMap]:
    """Those of any flavor of its queue. A flavor that we cannot see may tolerate anything."""
    holders = (("metadata",), ("spec", "jobTemplate", "metadata"), pod.location.metadata_path or ())
    name = next(filter(None, (label_text(dig(pod.object, (*each, "labels", QUEUE_LABEL))) for each in holders)), "")
    local = context.facts(LOCAL_QUEUES).get(name or "default", context.namespace)
    if not (name or (local and not context.request.from_api)):
        return []
    if not local or not (queue := context.facts(CLUSTER_QUEUES).get(local.cluster_queue)):
        return [_ANY_TAINT]
    flavors = [context.facts(RESOURCE_FLAVORS).get(each) for group in queue.groups for each in group.flavors]
    return [toleration for flavor in flavors for toleration in (flavor.tolerations if flavor else (_ANY_TAINT,))]

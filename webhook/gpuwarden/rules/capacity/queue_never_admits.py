"""Workloads that would wait in their queue for good."""

from collections.abc import Iterator

from gpuwarden.cluster.facts import queues
from gpuwarden.cluster.facts.table import NAMESPACES
from gpuwarden.rules.base import Example, Options, RuleContext, Violation, Workloads, job_yaml, pod_yaml, rule
from gpuwarden.rules.capacity.queue_kueue import kueue_violation
from gpuwarden.rules.capacity.queue_volcano import volcano_violation
from gpuwarden.rules.request import Origin
from gpuwarden.workload.gpu_workload import GpuWorkload

_QUEUES = """\
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research, namespace: default}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 24}]
"""


def _queued_job(pods: int) -> str:
    queue = "labels: {kueue.x-k8s.io/queue-name: research}"
    return job_yaml(f"parallelism: {pods}", pod=pod_yaml("nvidia.com/gpu: 8"), metadata=queue)


@rule(
    "queue-never-admits",
    "A workload that its Kueue or Volcano queue can never admit",
    subject=Workloads(),
    default="warn",
    reads=[*queues.KINDS, NAMESPACES],
    never_runs=True,
    example=Example(_queued_job(4), _queued_job(3), cluster=_QUEUES),
)
def queue_never_admits(workload: GpuWorkload, options: Options, context: RuleContext) -> Iterator[Violation]:
    """Needs the cluster's queues, from `--cluster` or the watch. It asks whether the workload could be admitted if
    every queue were empty; busy is not impossible.

    With Kueue, it finds a queue that is missing, stopped, or closed to the namespace; a resource that the queue does
    not cover; selectors or tolerations that match no flavor; and more than the queue can ever get. That is its quota
    and all that its cohorts lend, within their lending and borrowing limits. The pods of one template all take one
    flavor, so flavors do not add up. A workload with no queue goes to the LocalQueue `default`, if there is one.

    With Volcano, it finds a queue that is missing or closed, and more than its `capability` or its parent's.

    A workload counts at the smallest size that it states: `kueue.x-k8s.io/job-min-parallelism`, `minAvailable` or
    `minReplicas`. A Deployment's pods count one at a time, and a LeaderWorkerSet's one group at a time. GPUs from
    ResourceClaims are not counted.

    Even in `deny` mode it only warns of what may pass or hang on settings that it cannot see:

    - a stopped or inactive queue and, in the webhook, a missing one, which may have been applied a moment ago;
    - a resource that is not covered, since Kueue can be told to ignore it, and too little cpu or memory in Kueue;
    - the default queue, elastic jobs, and the kinds that Kueue manages through their pods, such as Deployments;
    - a cohort's size, when no Cohort objects were given or the cluster has no such kind.

    It says nothing of a cohort's size when Cohorts may not be listed or are stale, and nothing about the update by
    which Kueue starts or evicts a job.

    Neither Kueue nor Volcano was run to test this rule. Its expected values come from their docs, source and tests.
    """
    if context.request.origin is Origin.PATCH_FILE:  # the other object may hold the tolerations, or a smaller size
        return
    yield from filter(None, (kueue_violation(workload, context), volcano_violation(workload, context)))

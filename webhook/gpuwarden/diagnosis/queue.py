"""Workloads that wait in a queue."""

from collections.abc import Iterator

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.queue_kueue import kueue_reason
from gpuwarden.diagnosis.queue_volcano import volcano_reason
from gpuwarden.diagnosis.reason import Reason

_RULE = "queue-never-admits"


def reasons(case: Case, cluster: ClusterReader) -> Iterator[Reason]:
    if not (waits := kueue_reason(case, cluster) or volcano_reason(case, cluster)):
        return
    whole = case.top or next(iter(case.parts or case.pods))
    hopeless = [each for each in case.findings(whole) if each.rule == _RULE]
    # Waiting is then no remedy.
    yield from [Reason("queue", each.problem, each.remedy, _RULE) for each in hopeless] or [waits]

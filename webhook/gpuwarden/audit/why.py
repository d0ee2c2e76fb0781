"""Finds the workloads that `why` was asked about, and explains them."""

from datetime import datetime

from gpuwarden.audit.cluster_reader import LiveClusterReader
from gpuwarden.audit.survey import Survey
from gpuwarden.client.api import FORBIDDEN, ApiError
from gpuwarden.client.listing import Lister
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.diagnosis.explain import explain
from gpuwarden.diagnosis.reason import Explanation
from gpuwarden.documents.problems import UserError
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.identity import reference_to
from gpuwarden.policy.compiled import Policy


def explain_workloads(
    lister: Lister, policy: Policy, given: ClusterSnapshot, asked: list[JsonMap], now: datetime
) -> list[Explanation]:
    """Each object that was asked about, stuck or not. With none, every GPU workload that the lister sees."""
    survey = Survey(lister, given, (), now.date())
    cluster = LiveClusterReader(lister, policy, survey.cluster, now)
    for listed in survey.workloads(policy):
        cluster.take(listed)
    for listed in survey.pods(ended=True):
        cluster.take(listed)
    if not lister.saw_any("Pod") and not (asked and all(obj["kind"] == "Pod" for obj in asked)):
        raise ApiError(FORBIDDEN, "; ".join(each.message for each in lister.problems if each.file == "pods"))
    if not asked:
        return [explain(case) for case in cluster.cases.of_gpu_workloads()]
    explanations = []
    for obj in asked:
        if not (case := cluster.cases.of_object(obj)):  # it has ended, or may be read only by name
            cluster.take(survey.listed(obj))
            case = cluster.cases.of_object(obj)
        if not case:
            raise UserError(f"{reference_to(obj)} is no workload: it describes no pods")
        explanations.append(explain(case))
    return explanations

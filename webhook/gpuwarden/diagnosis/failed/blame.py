"""Ties a failure to the findings of rules. A rule is blamed only if the evidence agrees with it, or there is none."""

from collections.abc import Collection, Iterable, Iterator

from gpuwarden.diagnosis.case import Case
from gpuwarden.diagnosis.cluster_reader import ClusterReader
from gpuwarden.diagnosis.controllers import is_built_in
from gpuwarden.diagnosis.failed.evidence import OWN_EXIT, Evidence
from gpuwarden.diagnosis.failed.probes import has_outlived_probe
from gpuwarden.diagnosis.node_info import pool_of
from gpuwarden.diagnosis.pod_status import PodFailure
from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap, as_text
from gpuwarden.kube.pod import REQUIRED_AFFINITY
from gpuwarden.kube.selectors import from_node_name, node_term
from gpuwarden.rules import RULES
from gpuwarden.rules.violation import Failure, Symptom


def blame(failure: PodFailure, evidence: Evidence, case: Case) -> tuple[list[Finding], list[Finding]]:
    """The findings that explain the failure, and those that would cause one like it but do not fit the evidence."""
    findings = list(_findings_about(failure, case))
    failures = {failure.failure, Failure.KILLED} if failure.when_probe_gives_up else {failure.failure}
    if has_outlived_probe(failure):
        failures.discard(Failure.KILLED)
    suspects = suspected(findings, failures, failure.message)
    if evidence.signature:
        blamed = confirmed(findings, evidence)
    elif evidence.cause == "probe":
        killing = Failure.WRONGLY_PROBED if evidence.probe_is_mistaken else Failure.KILLED
        blamed = [] if has_outlived_probe(failure) else suspected(findings, {killing}, "")
    else:
        blamed = [] if evidence.shows_error else suspects
    return blamed, [each for each in suspects if not blamed and failure.failure in OWN_EXIT]


def suspected(findings: Iterable[Finding], failures: Collection[Failure], message: str) -> list[Finding]:
    """The findings that are enough by themselves to explain one of these failures."""
    return [
        finding
        for finding in findings
        if any(each.shows(finding.key, failures, message) and not each.needs_evidence for each in _symptoms(finding))
    ]


def confirmed(findings: Iterable[Finding], evidence: Evidence) -> list[Finding]:
    """The findings of the rules that the evidence's signature names, but for those that cannot have its cause."""
    rules = evidence.signature.rules if evidence.signature else ()
    return [
        finding
        for finding in findings
        if finding.key and finding.rule in rules
        if not (symptoms := _symptoms(finding)) or any(each.fits(finding.key, evidence.cause) for each in symptoms)
    ]


def _symptoms(finding: Finding) -> Collection[Symptom]:
    # A finding with no key says that the rule itself failed.
    return RULES[finding.rule].symptoms if finding.key and finding.rule in RULES else ()


def _findings_about(failure: PodFailure, case: Case) -> Iterator[Finding]:
    """The findings about the container that failed, and about the pod and its workload as a whole."""
    path = failure.container_path
    for finding in case.findings(held_to_its_node(failure.pod, case.cluster)):
        of_container = finding.location[1:2] in (("containers",), ("initContainers",))
        if not path or (finding.location[:3] == path if of_container else not failure.is_init):
            yield finding
    # An operator's own fields are in none of its pods.
    if case.top and not is_built_in(case.top) and not failure.is_init:
        yield from (finding for finding in case.findings(case.top) if not finding.about_pod)


def held_to_its_node(pod: JsonMap, cluster: ClusterReader) -> JsonMap:
    """The pod with an affinity for its node, so that the rules judge the card that it got and no other."""
    name = as_text(pod["spec"].get("nodeName"))
    if not pool_of(name, cluster.policy.inventory_in(cluster.facts)):
        return pod
    on_it = from_node_name(name)
    affinity = {"nodeAffinity": {REQUIRED_AFFINITY[-1]: {"nodeSelectorTerms": [node_term((on_it,))]}}}
    return {**pod, "spec": {**pod["spec"], "affinity": affinity}}

"""Adjusts the findings on a workload that is in one of Kueue's queues."""

from msgspec.structs import replace

from gpuwarden.cluster.scheduling import kueue
from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.locations import pod_locations
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.workload import Workload
from gpuwarden.limits import MAX_POD_TEMPLATES


def adjust(findings: list[Finding], obj: JsonMap, old: JsonMap | None, kinds: KnownKinds) -> list[Finding]:
    """Ask the author to write the fixes that Kueue would not see, and never refuse the update that starts a job."""
    if old is None:
        return _with_unseen_fixes_as_warnings(findings, obj, kinds)
    workload = Workload(obj, (), kinds)
    # Refusing this update would leave the job holding quota for good.
    if kueue.starts_job(workload, old) and workload.queue_name:
        return list(map(as_warning, findings))
    return findings


def as_warning(finding: Finding) -> Finding:
    return replace(finding, action="warn") if finding.action == "deny" else finding


def _with_unseen_fixes_as_warnings(findings: list[Finding], obj: JsonMap, kinds: KnownKinds) -> list[Finding]:
    """Our fixes reach only the pods, so Kueue chooses a flavor without them wherever it reads the template."""
    edits = [list(filter(kueue.changes_flavor, each.edits)) if each.action == "fix" else [] for each in findings]
    if not any(edits):
        return findings
    queues = {each.path: kueue.queue_of(Pod(obj, each)) for each in pod_locations(obj, kinds, most=MAX_POD_TEMPLATES)}
    read = {path for path, queue in queues.items() if queue and queue.is_named and queue.reads_template}
    return [
        replace(finding, action="warn", remedy=f"Kueue sees only the template, so {finding.remedy} there")
        if any(edit.path[:depth] in read for edit in own for depth in range(len(edit.path)))
        else finding
        for finding, own in zip(findings, edits, strict=True)
    ]

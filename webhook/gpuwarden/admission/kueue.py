"""Adjusts the findings on a workload that is in one of Kueue's queues."""

from msgspec.structs import replace

from gpuwarden.cluster.scheduling import kueue
from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.kinds import KnownKinds
from gpuwarden.kube.locations import pod_locations
from gpuwarden.kube.pod import Pod
from gpuwarden.limits import MAX_POD_TEMPLATES


def as_warning(finding: Finding) -> Finding:
    return replace(finding, action="warn") if finding.action == "deny" else finding


def with_unseen_fixes_as_warnings(findings: list[Finding], obj: JsonMap, kinds: KnownKinds) -> list[Finding]:
    """Ask the author to write the fixes that Kueue would not see: ours reach only the pods, and it reads templates."""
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

"""Kueue reads a job's template, so it never sees what we add to the pods."""

from msgspec.structs import replace

from gpuwarden.engine import Finding
from gpuwarden.json_values import JsonMap, dig
from gpuwarden.kube.edits import Edit

_QUEUE = ("metadata", "labels", "kueue.x-k8s.io/queue-name")
_SUSPEND = (("spec", "suspend"), ("spec", "runPolicy", "suspend"), ("spec", "rayClusterConfig", "suspend"))
_PLACEMENT_FIELDS = frozenset(("affinity", "nodeSelector", "tolerations"))


def adjust(findings: list[Finding], obj: JsonMap, old: JsonMap | None) -> list[Finding]:
    # A Deployment's pods are queued one by one, each after our patch.
    if dig(obj, _QUEUE) is None or obj.get("kind") == "Deployment":
        return findings
    if old is None:
        return [
            _ask_to_write(each) if each.action == "fix" and any(map(_changes_flavor, each.edits)) else each
            for each in findings
        ]
    # Refusing the update that starts the job would leave it holding quota for good.
    if any(dig(old, path) is True and not dig(obj, path) for path in _SUSPEND):
        return [replace(each, action="warn") if each.action == "deny" else each for each in findings]
    return findings


def _changes_flavor(edit: Edit) -> bool:
    """Kueue picks a flavor and a quota by where the pod may run, and by the names of its resources."""
    renames_resource = not edit.adds and "resources" in edit.path
    return renames_resource or not _PLACEMENT_FIELDS.isdisjoint(edit.path)


def _ask_to_write(finding: Finding) -> Finding:
    return replace(finding, action="warn", remedy=f"Kueue sees only the template, so {finding.remedy} there")

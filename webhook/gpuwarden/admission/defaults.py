"""Writes the team's defaults that no new pod could carry: a workload's own, and those that an update would undo."""

from collections.abc import Iterable

from msgspec import Struct

from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.engine import Finding, Origin, Request
from gpuwarden.engine.review import defaults_for
from gpuwarden.json_values import JsonMap, as_map, dig
from gpuwarden.kube.edits import Draft, Edit, as_json_patch
from gpuwarden.kube.managed_fields import was_sent
from gpuwarden.kube.owner_selectors import is_released_unstarted
from gpuwarden.policy.compiled import Policy

_LABELS = ("metadata", "labels")
_POD_METADATA = (_LABELS, ("metadata", "annotations"))


class Defaulted(Struct, frozen=True):
    """An object with those defaults, the patch that gives them to it, and the fixes that it holds."""

    object: JsonMap
    patch: list[JsonMap] = []
    findings: list[Finding] = []


def workload_with_defaults(obj: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot) -> Defaulted:
    """The workload with the defaults that belong to it, and not to its pods."""
    findings = [each for each in defaults_for(obj, request, policy, cluster) if each.fixes_workload]
    return _edited(obj, (edit for each in findings for edit in each.edits), findings)


def updated_pod_with_defaults(pod: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot) -> Defaulted:
    """The Pod with each default label and annotation that this update drops or changes. It gains no others."""
    stored = request.old
    if request.origin is Origin.CONTROLLER and is_released_unstarted(pod, stored or {}):
        return _without_default_labels(pod, request, policy, cluster)
    if all(dig(pod, place) == dig(stored, place) for place in _POD_METADATA):
        return Defaulted(pod)

    def is_undone(edit: Edit) -> bool:
        return edit.path[:-1] in _POD_METADATA and dig(pod, edit.path) != dig(stored, edit.path)

    findings = [each for each in defaults_for(pod, request, policy, cluster) if any(map(is_undone, each.edits))]
    return _edited(pod, (edit for each in findings for edit in each.edits if is_undone(edit)), findings)


def _without_default_labels(pod: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot) -> Defaulted:
    """Takes our labels off a pod whose owner's selector rules one out, so that the owner adopts it again."""
    paths = [(*_LABELS, key) for key in as_map(dig(pod, _LABELS))]
    added = {path for path in paths if was_sent(pod, path) is False}
    as_sent = _edited(pod, (Edit("remove", path) for path in added), []).object
    ours = {edit.path for each in defaults_for(as_sent, request, policy, cluster) for edit in each.edits}
    return _edited(pod, (Edit("remove", path) for path in added & ours), [])


def _edited(obj: JsonMap, edits: Iterable[Edit], findings: list[Finding]) -> Defaulted:
    draft = Draft(obj)
    draft.apply(edits)
    return Defaulted(draft.object, as_json_patch(draft.steps), findings)

"""Writes our fixes into the templates that Kueue reads: it picks a flavor and charges quota before any pod exists."""

import jsonpatch
from msgspec.structs import replace

from gpuwarden.admission.second_apply import AS_WRITTEN, changed_places, steps_back_to_stored, steps_to_note
from gpuwarden.cluster.facts.queues import LOCAL_QUEUES
from gpuwarden.cluster.facts.snapshot import ClusterSnapshot
from gpuwarden.cluster.scheduling import kueue
from gpuwarden.engine import Finding, Phase, Request, Verdict, evaluate
from gpuwarden.json_values import JsonMap, KeyPath, dig
from gpuwarden.kube.edits import Draft, Edit, Step, as_json_patch
from gpuwarden.kube.locations import pod_locations
from gpuwarden.kube.pod import Pod
from gpuwarden.lazy import lazy
from gpuwarden.limits import MAX_POD_TEMPLATES
from gpuwarden.policy.compiled import Policy

_APPLY_ANEW = "if that affinity is not yours, gpuwarden wrote it for Kueue, so delete the workload and apply it again"


def as_warning(finding: Finding) -> Finding:
    return replace(finding, action="warn") if finding.action == "deny" else finding


class QueuedWorkload:
    """A workload under review whose stored templates Kueue reads, so that fixing its pods would come too late."""

    def __init__(self, obj: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot) -> None:
        self._object, self._stored = obj, request.old
        self._request, self._policy, self._cluster = request, policy, cluster
        self._templates = {
            each.path: Pod(obj, each) for each in pod_locations(obj, policy.workloads, MAX_POD_TEMPLATES)
        }
        self._changed = [] if self._stored is None else changed_places(obj, self._stored, self._templates.values())
        self._joins_queue = self._stored is not None and not is_queued(self._stored, request, policy, cluster)

    def judge(self) -> tuple[Verdict, list[JsonMap]]:
        """The verdict and the patch. A fix that Kueue must see, and that the patch lacks, becomes a warning."""
        mutating, stored = self._request.phase is Phase.MUTATE, self._stored
        back = steps_back_to_stored(self._object, stored, self._changed) if mutating and stored else None
        if back is not None:
            patch = as_json_patch(back)
            return self._evaluate(jsonpatch.apply_patch(self._object, patch)), patch
        verdict = self._evaluate(self._object)
        if stored is not None and not (self._changed or self._joins_queue):
            return verdict, []
        if not verdict.allowed and self._is_refused_for_our_affinity():
            verdict.findings = [
                replace(each, remedy=_APPLY_ANEW) if each.action == "deny" else each for each in verdict.findings
            ]
        patch = self._patch(verdict) if mutating else []
        verdict.findings = [
            replace(each, action="warn", remedy=f"Kueue sees only the template, so {each.remedy} there")
            if _must_be_seen(each) and not (patch and all(self._may_write(edit.path) for edit in each.edits))
            else each
            for each in verdict.findings
        ]
        return verdict, patch

    def _evaluate(self, obj: JsonMap) -> Verdict:
        return evaluate(obj, self._request, self._policy, self._cluster)

    def _is_refused_for_our_affinity(self) -> bool:
        """Whether the update would pass but for the affinity that it keeps from a template which we fixed."""
        if not dig(self._stored, AS_WRITTEN) or any("affinity" in place for place in self._changed):
            return False
        draft = Draft(self._object)
        draft.apply(
            Edit("remove", (*path, "affinity")) for path, pod in self._templates.items() if "affinity" in pod.spec
        )
        return bool(draft.steps) and self._evaluate(draft.object).allowed

    def _patch(self, verdict: Verdict) -> list[JsonMap]:
        """The patch that writes our fixes into the templates, and notes in an annotation where it did.

        It holds no fix unless Kueue must see one, and then all that may be written: with only a legacy GPU renamed, its
        pods' other fixes would be left undone.
        """
        obj, is_needed = self._object, any(map(_must_be_seen, verdict.findings))
        steps = [
            step for step in verdict.steps if is_needed and not _replaces_label(step) and self._may_write(step.path)
        ]
        places: list[KeyPath] = []
        if patch := as_json_patch(steps):
            patched = verdict.object if len(steps) == len(verdict.steps) else jsonpatch.apply_patch(obj, patch)
            places = changed_places(obj, patched, self._templates.values())
        return [*patch, *as_json_patch(steps_to_note(obj, places, self._stored))]

    def _may_write(self, path: KeyPath) -> bool:
        """Whether a fix may change this field: the kind must allow it, and on an update the stored object too."""
        holders = (self._templates.get(path[:depth]) for depth in range(len(path)))
        if (template := next(filter(None, holders), None)) and not template.may_write(path):
            return False
        if self._stored is None:
            return True
        if self._joins_queue:
            return kueue.places_pod(path) and self._may_be_placed_anew(self._stored)
        if kueue.is_frozen(self._policy.workloads.row_of(self._stored), path):
            return False
        # Most of a stored template cannot change, so an update must not bring fixes for what was there before it.
        return not self._stored_lacks_fixes

    def _may_be_placed_anew(self, stored: JsonMap) -> bool:
        """Whether it is a Job that has yet to start. An operator, such as JobSet's, may refuse a change of affinity."""
        row = self._policy.workloads.row_of(stored)
        is_suspended = row.suspend_path is not None and dig(stored, row.suspend_path) is True
        return row.built_in and is_suspended and not dig(stored, ("status", "startTime"))

    @lazy
    def _stored_lacks_fixes(self) -> bool:
        return bool(evaluate(self._stored or {}, replace(self._request, old=None), self._policy, self._cluster).steps)


def is_queued(obj: JsonMap, request: Request, policy: Policy, cluster: ClusterSnapshot) -> bool:
    """Whether Kueue weighs this very object's templates."""
    local_queues = cluster.of(LOCAL_QUEUES).in_namespace(request.namespace)
    return kueue.reads_stored_templates(obj, policy.workloads.row_of(obj), local_queues)


def _replaces_label(step: Step) -> bool:
    """Whether it overwrites an author's label. Left to the pods, that shows no drift from the author's file."""
    return step.op == "replace" and step.path[-2:-1] == ("labels",)


def _must_be_seen(finding: Finding) -> bool:
    """Whether it is a fix that bears on the flavor or the quota that Kueue gives."""
    return finding.action == "fix" and any(map(kueue.is_weighed, finding.edits))

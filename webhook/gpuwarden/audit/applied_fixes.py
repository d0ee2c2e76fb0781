"""Tells which fixes of a template its pods have already, since the webhook patches pods and leaves templates alone."""

from msgspec import Struct, field

from gpuwarden.audit.survey import Listed
from gpuwarden.engine import Finding, Verdict
from gpuwarden.json_values import JsonMap, KeyPath, as_map, as_text
from gpuwarden.kube.locations import PodLocation, pod_locations
from gpuwarden.kube.objects import ObjectReference
from gpuwarden.policy.compiled import Policy
from gpuwarden.workload.gpu_pod import GpuPod


class _Outline(Struct, frozen=True):
    """Enough of a pod to tell the templates of one workload apart, such as a head from its workers."""

    resources: frozenset[str]
    node_selector: frozenset[tuple[str, str]]

    @classmethod
    def of(cls, pod: GpuPod) -> "_Outline":
        selector = as_map(pod.spec.get("nodeSelector"))
        return cls(
            frozenset(device.name for device in pod.devices),
            frozenset((key, as_text(value)) for key, value in selector.items()),
        )

    def may_come_from(self, template: "_Outline") -> bool:
        return self.resources == template.resources and self.node_selector >= template.node_selector


class _TemplateFix(Struct):
    """A fix that the webhook makes in each pod of one template."""

    finding: Finding
    template: _Outline  # as fixed
    plain_fields: JsonMap  # the names and numbers that it sets in the pod's spec
    has_pod: bool = False


class _WorkloadFixes(Struct):
    """One workload's fixes, and what its pods show."""

    fixes: list[_TemplateFix] = field(default_factory=list)
    lacking: set[str] = field(default_factory=set)  # the rules whose fix some pod lacks
    has_pods: bool = False
    last_ended: Listed | None = None


class AppliedFixes:
    """The evidence of a whole cluster. Give it the workloads first, and then their pods."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._evidence: dict[ObjectReference, _WorkloadFixes] = {}

    def take_workload(self, top: ObjectReference, verdict: Verdict, findings: list[Finding]) -> None:
        """Notes those of the findings that the webhook would fix in each pod, and not in the workload itself."""
        fixes = [each for each in findings if each.action == "fix" and each.edits and not each.fixes_workload]
        for location in pod_locations(verdict.object, self._policy.workloads) if fixes else ():
            if own := [fix for fix in fixes if all(_is_in_pod(edit.path, location) for edit in fix.edits)]:
                template = _Outline.of(GpuPod(verdict.object, location, self._policy.families))
                evidence = self._evidence.setdefault(top, _WorkloadFixes())
                evidence.fixes += [_TemplateFix(fix, template, _plain_fields(fix, location)) for fix in own]

    def take_pod(self, top: ObjectReference, pod: GpuPod, findings: list[Finding]) -> None:
        """Notes what one pod shows. `findings` are the pod's own."""
        if (evidence := self._evidence.get(top)) is None:
            return
        evidence.has_pods = True
        evidence.lacking.update(each.rule for each in findings if each.edits)
        outline = _Outline.of(pod)
        for fix in evidence.fixes:
            if outline.may_come_from(fix.template):
                fix.has_pod = True
                # A rule is silent about what is too late to set, such as the deadline of a pod that has started.
                if any(pod.spec.get(name) != value for name, value in fix.plain_fields.items()):
                    evidence.lacking.add(fix.finding.rule)

    def take_ended_pod(self, pod: Listed) -> None:
        evidence = self._evidence.get(pod.top)
        if evidence and (evidence.last_ended is None or _created(pod) > _created(evidence.last_ended)):
            evidence.last_ended = pod

    def last_pods(self) -> list[Listed]:
        """The newest ended pod of each workload that has no other, such as a CronJob between two runs."""
        return [each.last_ended for each in self._evidence.values() if each.last_ended and not each.has_pods]

    def of(self, top: ObjectReference) -> list[Finding]:
        """The fixes whose template has made a pod, and which no pod of the workload lacks."""
        evidence = self._evidence.get(top, _WorkloadFixes())
        return [fix.finding for fix in evidence.fixes if fix.has_pod and fix.finding.rule not in evidence.lacking]


def _is_in_pod(path: KeyPath, location: PodLocation) -> bool:
    return any(start and path[: len(start)] == start for start in (location.path, location.metadata_path))


def _plain_fields(fix: Finding, location: PodLocation) -> JsonMap:
    in_spec = (edit for edit in fix.edits if edit.path[:-1] == location.path)
    return {str(edit.path[-1]): edit.value for edit in in_spec if edit.op == "set" and type(edit.value) in (str, int)}


def _created(pod: Listed) -> str:
    return as_text(pod.object["metadata"].get("creationTimestamp"))

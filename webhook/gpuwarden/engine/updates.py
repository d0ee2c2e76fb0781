"""An update is refused only for what the stored object did not have, or had less of."""

from bisect import bisect_left

from msgspec.structs import replace

from gpuwarden.engine.verdict import Finding
from gpuwarden.json_values import Json, JsonMap, KeyPath, as_map, as_text, dig
from gpuwarden.kube.pod import Pod
from gpuwarden.kube.pod_containers import CONTAINER_LISTS
from gpuwarden.kube.quantity import Amount
from gpuwarden.limits import LONGEST_NAME
from gpuwarden.rules import RULES
from gpuwarden.rules.registry import Pods
from gpuwarden.rules.violation import Violation
from gpuwarden.wording import clip

_PATHS_TO_CONTAINERS = tuple((key,) for key, _ in CONTAINER_LISTS)


def stable_key(rule_id: str, violation: Violation, obj: JsonMap, pod: Pod | None) -> str:
    """The finding's key: its rule, its place and the violation's own key.

    In the place, each position in a list is replaced by that item's name, so that an update may reorder the list.
    """
    path = violation.path
    if violation.key:
        path = violation.container.path if violation.container else pod.path if pod else ()
    elif pod and not violation.container and path[len(pod.path) : len(pod.path) + 1] in _PATHS_TO_CONTAINERS:
        path = pod.path  # it is about the pod, and points at a container only to have a line
    return f"{rule_id}:{_by_names(obj, path)}:{violation.key}"


def _by_names(value: Json, path: KeyPath) -> str:
    steps = []
    for step in path:
        value = value.get(step) if type(value) is dict else dig(value, (step,))
        if isinstance(step, int):
            item = as_map(value)
            step = as_text(item.get("name") or item.get("groupName"))
        steps.append(step if len(step) <= LONGEST_NAME else clip(step, LONGEST_NAME))
    return "/".join(steps)


def _refuses_new_pods(finding: Finding) -> bool:
    """Whether the same fault will be found in the pods that a controller makes from the object."""
    subjects = [check.subject for check in RULES[finding.rule].checks] if finding.rule in RULES else []
    return finding.about_pod and all(each.judges_made_pods for each in subjects if isinstance(each, Pods))


def spare_old_violations(new: list[Finding], old: list[Finding]) -> list[Finding]:
    """Turn each new denial into a warning if the stored object had the same one, with at least the same excess."""
    unused: dict[str, list[Amount]] = {}
    for finding in sorted((each for each in old if each.action == "deny"), key=lambda each: each.excess):
        unused.setdefault(finding.key, []).append(finding.excess)
    findings = []
    for finding in new:
        excesses = unused.get(finding.key, [])
        # The least one that covers it, which leaves the greater ones for others.
        if finding.action == "deny" and (at := bisect_left(excesses, finding.excess)) < len(excesses):
            del excesses[at]
            note = (
                "until then new pods will be refused" if _refuses_new_pods(finding) else "this update makes it no worse"
            )
            finding = replace(finding, action="warn", remedy=f"{finding.remedy}; {note}" if finding.remedy else note)
        findings.append(finding)
    return findings

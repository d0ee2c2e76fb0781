"""The metrics by namespace. They count workloads, where the others count reviews."""

import time
from collections.abc import Iterator
from typing import Any

from gpuwarden.admission.decision import Endpoint, Loaded
from gpuwarden.admission.envelope import AdmissionRequest, Response
from gpuwarden.admission.origin import is_queue_controller, origin_of
from gpuwarden.dates import utc_today
from gpuwarden.engine import Origin, Verdict
from gpuwarden.engine.oversized import judged_part
from gpuwarden.json_values import JsonMap
from gpuwarden.kube.objects import known_names
from gpuwarden.regex import regex
from gpuwarden.replica.counters import MASTER_ROW, ProcessCounters, SharedCounters
from gpuwarden.replica.shared_sets import FirstComers, RecentlySeen

# For a whole replica. Each kind has room of its own, so that everyday fixes cannot crowd out a refusal.
MOST_REFUSAL_SERIES, MOST_OTHER_SERIES, MOST_PLATFORM_SERIES = 1000, 1000, 100
OVER_THE_BOUND = "_other"  # no namespace or rule can have this name
_NAMESPACE_AND_RULE = regex(r"[-a-z0-9]{1,63} [!-~]{1,100}")
# Longer than a controller's back-off, and than a GitOps tool's usual interval.
_PAUSE_SECONDS = 6 * 3600
# What is refused without end counts anew after this long, so that it shows in every week.
_OLDEST_SECONDS = 7 * 86400
_REMEMBERED = 32768
_SINCE = "team_counts_since"


class TeamCounts:
    """Counts each workload once for a rule and an action, whichever worker sees it and however often."""

    def __init__(self, counters: SharedCounters) -> None:
        counters.row(MASTER_ROW).set(_SINCE, int(time.time()))
        self._seen = RecentlySeen(_REMEMBERED, _PAUSE_SECONDS, _OLDEST_SECONDS)
        self._refusals = FirstComers(MOST_REFUSAL_SERIES)
        self._others = FirstComers(MOST_OTHER_SERIES)
        self._for_platform = FirstComers(MOST_PLATFORM_SERIES)

    def record(
        self,
        row: ProcessCounters,
        phase: Endpoint,
        request: AdmissionRequest,
        loaded: Loaded,
        response: Response,
        verdict: Verdict,
    ) -> None:
        if request.dry_run:
            return
        obj, now = request.typed(request.object), int(time.time())
        namespace = request.object_namespace()
        for finding in verdict.findings:
            if finding.for_platform:
                row.set(f"platform {_labels(self._for_platform, namespace, finding.rule, '')}", now)
        if not (counted := _counted(phase, loaded, response, verdict)):
            return
        if response.allowed and _was_counted_when_applied(request, obj, loaded):
            return
        workload = _workload_name(obj)
        for rule, action in counted:
            sighting = self._seen.see((namespace, workload, rule, action), now)
            if sighting == "first":
                room = self._refusals if action == "deny" else self._others
                row.add(f"team_workloads {_labels(room, namespace, rule, action)} {action}")
            elif sighting == "second" and action == "deny":
                row.add(f"team_retried {_labels(self._refusals, namespace, rule, action)}")


def _counted(phase: Endpoint, loaded: Loaded, response: Response, verdict: Verdict) -> set[tuple[str, str]]:
    """The rules and actions that this review counts. Each has one phase, as the other may go to another replica."""
    found: set[tuple[str, str]] = {(each.rule, each.action) for each in verdict.findings}
    if not response.allowed:  # the rest did not happen, and no other phase follows
        return {each for each in found if each[1] == "deny"}
    # A replica that refuses in both phases may be registered for /mutate alone.
    if phase == ("validate" if loaded.refuse_in == "validate" else "mutate"):
        return found | {(each.rule, "exempt") for each in verdict.exempted}
    return {each for each in found if each[1] == "fix"} if response.patch else set()


def _was_counted_when_applied(request: AdmissionRequest, obj: JsonMap, loaded: Loaded) -> bool:
    """Whether an admitted request only follows from an earlier one: it is a controller's, or it changes nothing."""
    policy = loaded.policy.on(utc_today())
    if origin_of(request, policy) is Origin.CONTROLLER or is_queue_controller(request, policy):
        return True
    return request.operation == "UPDATE" and judged_part(obj) == judged_part(request.typed(request.old_object))


def _workload_name(obj: JsonMap) -> str:
    """The shortest of the object's names, which all tries share: a controller only adds to its owner's name."""
    return min(sorted(filter(None, known_names(obj))), key=len, default="")


def _labels(room: FirstComers, namespace: str, rule: str, action: str) -> str:
    """The namespace and rule of a series, or OVER_THE_BOUND for both if they are malformed or there is no room."""
    labels = f"{namespace} {rule}"
    if _NAMESPACE_AND_RULE.fullmatch(labels) and room.admits((labels, action)):
        return labels
    return f"{OVER_THE_BOUND} {OVER_THE_BOUND}"


class TeamCollector:
    def __init__(self, counters: SharedCounters) -> None:
        self._counters = counters

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        totals = self._counters.totals()
        # A series is born at 1, which increase() misses. With this label none is ever reset, so a query can subtract.
        since = str(int(totals[_SINCE]))
        for name, text, labels in (
            ("team_workloads", "Workloads that a rule acted on.", ["namespace", "rule", "action"]),
            ("team_retried", "Refused workloads that were tried again.", ["namespace", "rule"]),
        ):
            family = CounterMetricFamily(f"gpuwarden_{name}", text, labels=[*labels, "since"])
            for series, count in totals.items():
                if series.startswith(f"{name} "):
                    family.add_metric([*series.split(" ")[1:], since], count)
            yield family
        latest = GaugeMetricFamily(
            "gpuwarden_platform_finding_timestamp_seconds",
            "When a rule last found what the platform team must mend.",
            labels=["namespace", "rule"],
        )
        for series, seconds in self._counters.greatest("platform ").items():
            latest.add_metric(series.split(" ")[1:], seconds)
        yield latest

"""Prometheus metrics, added up over a replica's processes. Every label has a bounded set of values."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, get_args

import msgspec

from gpuwarden.admission.decision import Outcome
from gpuwarden.cluster.facts.table import WATCHED_KINDS
from gpuwarden.engine import Finding
from gpuwarden.kube.well_known import CONFIGURATION_KINDS
from gpuwarden.lazy import lazy
from gpuwarden.replica.counters import MASTER_ROW, SharedCounters
from gpuwarden.replica.state import StateFolder, Unavailable
from gpuwarden.replica.vitals import DROPPED_LINES, UNSAVED, ReplicaStatus, WorkerStatus, worker_statuses
from gpuwarden.rules.registry import is_custom
from gpuwarden.server.budget import DropReason
from gpuwarden.server.reloader import Reloader
from gpuwarden.server.team_metrics import TeamCollector, TeamCounts
from gpuwarden.version import __version__

_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)
# Each reload can bring new custom rules. Those past these limits share one label, so that a row never fills up.
_MOST_CUSTOM_RULES, _LONGEST_RULE_LABEL = 50, 100
_OTHER_CUSTOM_RULES = "custom"


class Metrics:
    """Records metrics in one process's row of the shared counters, each under its name and label values.

    prometheus_client's own way to share them maps files into memory, which kills a process when their disk is full.
    """

    def __init__(self, counters: SharedCounters) -> None:
        self._counters = counters
        self.row = counters.row(MASTER_ROW)  # a worker changes to its own
        self.teams = TeamCounts(counters)
        # A series must exist at zero for its first increase to show.
        for source in ("policy", "tls"):
            self.row.add(f"reload_failures {source}", 0)
        for reason in get_args(DropReason):
            self.row.add(f"connections_dropped {reason}", 0)
        for phase in CONFIGURATION_KINDS:
            for outcome in (*get_args(Outcome), "invalid"):
                self.row.add(f"reviews {phase} {outcome}", 0)

    def review(self, phase: str, outcome: str, findings: Sequence[Finding], seconds: float) -> None:
        add = self.row.add
        add(f"reviews {phase} {outcome}")
        add(f"bucket {phase} {bisect_left(_BUCKETS, seconds)}")
        add(f"seconds {phase}", seconds)
        for finding in findings:
            add(f"findings {phase} {self._label(finding.rule)} {finding.action}")

    def _label(self, rule_id: str) -> str:
        if not is_custom(rule_id) or rule_id in self._custom_rules:
            return rule_id
        if len(self._custom_rules) >= _MOST_CUSTOM_RULES or len(rule_id) > _LONGEST_RULE_LABEL:
            return _OTHER_CUSTOM_RULES
        self._custom_rules.add(rule_id)
        return rule_id

    @lazy
    def _custom_rules(self) -> set[str]:
        """The custom rules that have a label of their own, also from an earlier worker in this row."""
        rules = (series.split(" ")[2] for series in self.row.read() if series.startswith("findings "))
        return set(filter(is_custom, rules))

    def reload_failed(self, source: str) -> None:
        self.row.add(f"reload_failures {source}")

    def connection_dropped(self, reason: DropReason) -> None:
        self.row.add(f"connections_dropped {reason}")

    def publish_status(self, reloader: Reloader) -> None:
        tls = reloader.load_tls()
        failing = {"policy": reloader.policy.error is not None, "tls": tls.error is not None}
        enforcement, expiry = reloader.inputs.enforcement or "enforce", tls.value.expires.timestamp()
        status = WorkerStatus(reloader.loaded.digest, reloader.meaning, enforcement, failing, expiry)
        self.row.note = msgspec.json.encode(status)

    def replica_status(self) -> ReplicaStatus:
        return ReplicaStatus(__version__, worker_statuses(self._counters))


class _CountCollector:
    def __init__(self, counters: SharedCounters) -> None:
        self._counters = counters

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        totals = self._counters.totals()
        for name, text, labels in (
            ("reviews", "Reviews answered.", ["phase", "outcome"]),
            ("findings", "Findings.", ["phase", "rule", "action"]),
            ("reload_failures", "Changed files that could not be used.", ["source"]),
            ("connections_dropped", "Connections closed to keep a worker within its limits.", ["reason"]),
        ):
            family = CounterMetricFamily(f"gpuwarden_{name}", text, labels=labels)
            for series, count in totals.items():
                if series.startswith(f"{name} "):
                    family.add_metric(series.split(" ")[1:], count)
            yield family
        yield CounterMetricFamily(
            "gpuwarden_log_lines_dropped", "Lines that standard error did not take.", totals[DROPPED_LINES]
        )
        latency = HistogramMetricFamily("gpuwarden_review_duration_seconds", "Time to decide.", labels=["phase"])
        bounds = [*map(str, _BUCKETS), "+Inf"]
        for phase in CONFIGURATION_KINDS:
            counts = accumulate(totals[f"bucket {phase} {at}"] for at in range(len(bounds)))
            latency.add_metric([phase], list(zip(bounds, counts, strict=True)), totals[f"seconds {phase}"])
        yield latency


class _StatusCollector:
    def __init__(self, counters: SharedCounters, state: StateFolder, *, watching: bool) -> None:
        self._counters, self._state = counters, state
        self._watched = [kind.resource for kind in WATCHED_KINDS if watching]
        self._contact = time.time() if watching else None

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily

        def gauge(name: str, text: str, label: str | None, values: dict[str, float]) -> GaugeMetricFamily:
            family = GaugeMetricFamily(f"gpuwarden_{name}", text, labels=[label] if label else [])
            for key, value in values.items():
                family.add_metric([key] if label else [], value)
            return family

        workers = worker_statuses(self._counters)
        failing = {name: float(any(each.failing[name] for each in workers)) for name in ("policy", "tls")}
        expiry = {"": min(each.certificate_expiry for each in workers)} if workers else {}
        self._contact = self._state.last_contact("nodes") or self._contact
        ages = {"": time.time() - self._contact} if self._contact else {}
        unsaved = {"": self._counters.totals()[UNSAVED]}
        yield gauge("state_unwritable", "1 while the state folder cannot be written.", None, unsaved)
        yield gauge("build_info", "The running version.", "version", {__version__: 1})
        yield gauge(
            "policy_info", "Workers with this policy in force.", "hash", dict(Counter(w.digest for w in workers))
        )
        yield gauge("reload_failing", "1 while the files on disk are not those in force.", "source", failing)
        yield gauge("certificate_expiry_timestamp_seconds", "When the serving certificate expires.", None, expiry)
        yield gauge("inventory_age_seconds", "Time since the node watch last heard from the API server.", None, ages)
        unavailable = GaugeMetricFamily(
            "gpuwarden_watch_unavailable", "1 while a kind cannot be watched.", labels=["resource", "reason"]
        )
        for resource in self._watched:
            reason = self._state.unavailable(resource)
            for each in Unavailable:
                unavailable.add_metric([resource, each.value], float(each is reason))
        yield unavailable


def serve_metrics(counters: SharedCounters, state: StateFolder, host: str, port: int, *, watching: bool) -> None:
    """Serves /metrics from a thread of the helper process, away from the reviews."""
    from prometheus_client import CollectorRegistry, start_http_server

    registry = CollectorRegistry()
    registry.register(_CountCollector(counters))
    registry.register(TeamCollector(counters))
    registry.register(_StatusCollector(counters, state, watching=watching))
    start_http_server(port, host, registry)

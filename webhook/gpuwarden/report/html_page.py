"""An audit as one self-contained page."""

from collections import Counter
from datetime import datetime
from functools import partial
from pathlib import Path

import jinja2

from gpuwarden.engine import Finding
from gpuwarden.kube.identity import ObjectReference
from gpuwarden.kube.times import show_age
from gpuwarden.report.audit_report import STATES, AuditReport, show_count
from gpuwarden.report.node_picture import node_groups
from gpuwarden.wording import counted, printable


def audit_page(report: AuditReport, now: datetime) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("audit_page")),
        autoescape=True,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    by_workload: dict[ObjectReference, list[Finding]] = {}
    for entry in report.result.entries:
        by_workload.setdefault(entry.subject, []).append(entry.finding)
    first_reasons = Counter(each.reasons[0].cause if each.reasons else "unexplained" for each in report.waiting)
    page = environment.get_template("page.html").render(
        report=report,
        when=f"{now:%Y-%m-%d %H:%M} UTC",
        totals=_totals(report),
        first_reasons=first_reasons.most_common(),
        pools=sorted(report.capacity, key=lambda each: -each.capacity),
        by_workload=by_workload.items(),
        age=partial(show_age, now=now),
        counted=counted,
        node_groups=node_groups,
        percent=_percent,
    )
    return page.encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _totals(report: AuditReport) -> dict[str, float]:
    """Empty if what is held is unknown."""
    if not report.capacity or any(pool.held is None for pool in report.capacity):
        return {}
    by_pool = [pool.states for pool in report.capacity]
    return {state: sum(each[state] for each in by_pool) for state in STATES}


def _percent(part: float, whole: float) -> float:
    return min(100 * part / whole, 100) if whole else 100 * bool(part)


def _as_text(value: object) -> object:
    if type(value) is float:
        return show_count(value)
    return printable(value) if type(value) is str else value

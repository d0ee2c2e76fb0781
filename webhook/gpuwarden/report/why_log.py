"""What `why --log` found, in the shape of a `failed` reason."""

from collections.abc import Iterator

from gpuwarden.diagnosis.reason import Reason
from gpuwarden.json_values import JsonMap
from gpuwarden.report.why import caution_json, reason_json, reason_lines
from gpuwarden.wording import printable
from gpuwarden.workload.crashes.cpu_fallback import HARMLESS_IF, find_cpu_fallback
from gpuwarden.workload.crashes.reading import LogFailure, last_error


def _reason(failure: LogFailure) -> Reason:
    if not (row := failure.signature):
        message, remedy = "it ended with an error", "mend that error; the lines above it in the log may say more"
        return Reason("failed", message, remedy, evidence=failure.line, failure=failure.cause)
    details = (
        ("it failed because another process did, so the cause is in that one's log",) if failure.only_followed else ()
    )
    return Reason(
        "failed", row.says, row.remedy, evidence=failure.line, failure=failure.cause, link=row.link, details=details
    )


def _cautions(log: str) -> list[Reason]:
    """A caution if the program fell back to the CPU. It is no failure, as a log does not tell whether it had a GPU."""
    if not (found := find_cpu_fallback(log)):
        return []
    remedy = f"if it was given a GPU, {found.row.remedy}"
    details = () if found.row.run_by else (HARMLESS_IF,)
    return [Reason("failed", found.says, remedy, evidence=found.line, failure="no-gpu-visible", details=details)]


def log_json(name: str, log: str, failure: LogFailure | None) -> JsonMap:
    return {
        "log": name,
        "empty": not log.strip(),
        "reasons": [reason_json(_reason(failure))] if failure else [],
        "lastError": None if failure else last_error(log) or None,
        "cautions": [caution_json(each) for each in _cautions(log)],
    }


def log_lines(name: str, log: str, failure: LogFailure | None, *, colour: bool) -> Iterator[str]:
    if failure:
        yield from reason_lines(_reason(failure), colour=colour)
    elif log.strip():
        yield f"No failure shows at the end of {printable(name)}. If it has restarted, try `kubectl logs --previous`."
        if error := last_error(log):
            yield f"  its last error, which may not have stopped it: {error}"
    else:
        yield f"There is nothing in {printable(name)}. If the container has restarted, try `kubectl logs --previous`."
    for caution in _cautions(log):
        yield from reason_lines(caution, colour=colour, as_caution=True)

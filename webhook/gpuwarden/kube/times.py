"""Timestamps, and ages as kubectl shows them."""

from datetime import datetime

from gpuwarden.json_values import Json, as_text

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def read_time(raw: Json) -> datetime | None:
    try:
        time = datetime.fromisoformat(as_text(raw))
    except ValueError:
        return None
    return time if time.tzinfo else None


def show_age(since: datetime, now: datetime) -> str:
    """An age, in the largest unit of which there are two: 90m, 5h, 3d."""
    seconds = max(int((now - since).total_seconds()), 0)  # our clock may be behind the cluster's
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")

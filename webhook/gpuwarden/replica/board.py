"""The shared counters, under the name by which a test imports them."""

from gpuwarden.replica.counters import SharedCounters as Board

__all__ = ["Board"]

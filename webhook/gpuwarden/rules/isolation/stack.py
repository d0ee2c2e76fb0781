"""StackOptions, for those who import it from here."""

from gpuwarden.rules.base import StackOptions

__all__ = ["StackOptions"]

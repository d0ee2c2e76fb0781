"""Other names for what has its home elsewhere in this package."""

from gpuwarden.diagnosis.controllers import is_built_in, is_over, suspended_at

__all__ = ["is_built_in", "is_over", "suspended_at"]

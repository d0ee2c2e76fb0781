"""Other names for what has its home elsewhere in this package."""

from gpuwarden.diagnosis.creation import OF_QUOTAS, Refusal, Refuser, read_refusal

__all__ = ["OF_QUOTAS", "Refusal", "Refuser", "read_refusal"]

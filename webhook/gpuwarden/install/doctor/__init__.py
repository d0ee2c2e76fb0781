"""`gpuwarden doctor`, which tests an installation."""

"""Only tests import this; the code is in checking.py."""

from gpuwarden.offline.checking import may_hold

__all__ = ["may_hold"]

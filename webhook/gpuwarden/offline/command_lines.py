"""Only tests import this; the code is in places.py."""

from gpuwarden.offline.places import place_in_command_line

__all__ = ["place_in_command_line"]

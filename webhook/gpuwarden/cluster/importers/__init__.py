"""Turns vendors' node settings into pools, for `gpuwarden inventory`."""

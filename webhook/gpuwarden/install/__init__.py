"""Putting gpuwarden into a cluster, and checking it there."""

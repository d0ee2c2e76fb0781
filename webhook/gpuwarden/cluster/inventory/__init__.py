"""Nodes as pools, and which of them could hold a pod."""

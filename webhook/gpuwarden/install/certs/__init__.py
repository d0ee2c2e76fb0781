"""The webhook's self-managed certificates."""

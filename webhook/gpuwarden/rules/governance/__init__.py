"""Governance: what a platform team allows, which is off until a policy sets it."""

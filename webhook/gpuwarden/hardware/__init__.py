"""GPU models, resource families and node pools."""

"""Policy and inventory files, compiled to plain objects."""

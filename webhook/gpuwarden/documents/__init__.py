"""YAML and JSON read as kubectl reads them, with positions and with limits on input."""

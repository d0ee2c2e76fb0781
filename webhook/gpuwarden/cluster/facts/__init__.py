"""What the rules may know about a cluster."""

"""What a container runs: its commands, and the servers and launchers among them. Nothing is ever run."""

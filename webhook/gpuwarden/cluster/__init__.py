"""What a cluster is: the facts that we keep of it, its nodes, and how it schedules pods. No I/O but reading files."""

"""What a workload is: what its pods ask for, and what they run."""

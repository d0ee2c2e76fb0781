"""What a pod or a workload asks for in accelerators."""

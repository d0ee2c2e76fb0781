"""What we know of accelerators: resource names, GPU models, instance types, LLMs, and where the GPU stack runs."""

"""Kubernetes objects as they are written, and the table of kinds. Which resources are GPUs is for catalogue/."""

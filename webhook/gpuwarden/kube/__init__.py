"""Kubernetes objects as they are written, and the table of kinds.

Which resources are GPUs is for catalogue/. The few GPU names here are those that an operator has built in.
"""

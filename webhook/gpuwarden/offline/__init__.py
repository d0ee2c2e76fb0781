"""Judging and mending files."""

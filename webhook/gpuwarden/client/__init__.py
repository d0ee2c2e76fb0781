"""Calls to an API server: single requests, lists and watches."""

"""Gathers what a live cluster holds, for `audit`, `why` and `policy diff`. It only reads."""

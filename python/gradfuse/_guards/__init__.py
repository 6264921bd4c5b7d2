"""Finds what a compiled function reads, so that a call can tell whether any of it has changed."""

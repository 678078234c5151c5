"""Processes confined by bubblewrap."""

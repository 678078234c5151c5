"""Calls that wait for a yes, and what people answered."""

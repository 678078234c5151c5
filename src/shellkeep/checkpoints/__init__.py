"""Snapshots of a workspace, and exact restores."""

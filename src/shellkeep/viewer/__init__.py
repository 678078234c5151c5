"""A live, read-only page over the audit log."""

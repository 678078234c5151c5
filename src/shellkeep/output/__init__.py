"""From raw bytes to a reply: clean, redact, store, budget."""

"""Handlers for programs whose arguments a rule's table cannot describe. Each loads when a rule first needs it."""

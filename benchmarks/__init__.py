"""Benchmarks. `python -m benchmarks` runs those over MCP; the other modules measure one part each."""

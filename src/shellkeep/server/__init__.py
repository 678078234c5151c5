"""The MCP front door."""

"""Real shells for AI agents: local, over SSH and in Docker, behind one approval gate."""

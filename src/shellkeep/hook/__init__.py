"""The gate in front of an agent's own shell tool. The client starts one process for each event."""

"""Ways to start a process and move its bytes."""

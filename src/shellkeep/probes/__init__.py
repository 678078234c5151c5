"""What the gate needs to know from a target: links, globs, counts and git settings."""

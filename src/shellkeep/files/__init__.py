"""Reading, writing and editing files on a target."""

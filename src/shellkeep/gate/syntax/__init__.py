"""Turns shell text into a tree, as bash reads it or as a plain POSIX shell does."""

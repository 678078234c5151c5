"""A file's bytes as text: what is shown of it, and how two versions differ. Pure."""

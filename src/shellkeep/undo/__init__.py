"""Copies of files, kept on their targets, and the ways back to them."""

"""Copies of files and folders from one target to another, streamed through this process."""

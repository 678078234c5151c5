"""Copies of a workspace's files, kept on the target, and exact restores from them."""

from shellkeep.undo.checkpoints.plan import FileChange
from shellkeep.undo.checkpoints.store import Checkpoint
from shellkeep.undo.checkpoints.workspace import Diff, Plan, Restored, Taken, Workspace

__all__ = ["Checkpoint", "Diff", "FileChange", "Plan", "Restored", "Taken", "Workspace"]

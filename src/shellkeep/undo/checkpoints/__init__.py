"""Copies of a workspace's files, kept on the target, and exact restores from them."""

from shellkeep.undo.checkpoints.kept import Kept
from shellkeep.undo.checkpoints.manifest import Entry, PathKind
from shellkeep.undo.checkpoints.plan import FileChange, Step
from shellkeep.undo.checkpoints.reports import Altered, Diff, Plan, Restored, Taken
from shellkeep.undo.checkpoints.store import Checkpoint
from shellkeep.undo.checkpoints.workspace import Workspace

__all__ = [
    "Altered",
    "Checkpoint",
    "Diff",
    "Entry",
    "FileChange",
    "Kept",
    "PathKind",
    "Plan",
    "Restored",
    "Step",
    "Taken",
    "Workspace",
]

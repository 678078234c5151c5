"""What a workspace's operations return."""

from dataclasses import dataclass, field

from shellkeep.shell.turn import Errand
from shellkeep.undo.checkpoints.plan import FileChange, Step
from shellkeep.undo.checkpoints.store import Checkpoint
from shellkeep.undo.checkpoints.tracker import Compared


@dataclass(frozen=True, kw_only=True)
class _Report:
    reasons: dict[str, str]
    """Why each skipped path was skipped."""

    @property
    def skipped(self) -> list[str]:
        return list(self.reasons)


@dataclass(frozen=True)
class Taken(_Report):
    id: str
    created: bool
    errand: Errand | None = None
    """If given, the checkpoint exists only once this has run."""


@dataclass(frozen=True)
class Diff(_Report):
    files: list[FileChange]
    diff: str
    checkpoint: Checkpoint
    before_last_change: Checkpoint | None
    """If nothing differs from the default checkpoint, the newest from which something does."""


@dataclass(frozen=True)
class Altered(_Report):
    steps: list[Step]
    files: list[FileChange]


@dataclass(frozen=True)
class Plan(_Report):
    checkpoint: Checkpoint
    changes: list[FileChange]
    unowned: list[str]
    """The paths that would come back as the user's own, since the user cannot give them their owners."""
    before_last_change: Checkpoint | None
    basis: Compared = field(repr=False)


@dataclass(frozen=True)
class Restored(_Report):
    restored_to: str
    files_changed: int
    undo_id: str

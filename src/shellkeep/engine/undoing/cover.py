"""What an undo of an action would bring back, and what it would not."""

from collections.abc import Iterator
from dataclasses import dataclass

from shellkeep.engine.undoing.recording import Recording
from shellkeep.errors import ShellkeepError
from shellkeep.paths import is_within
from shellkeep.quoting import to_text
from shellkeep.results import Undo
from shellkeep.undo import Locked
from shellkeep.undo.changes.repository import NOT_PUSHES
from shellkeep.undo.changes.saving import DOUBTS, NO_COPY, Saving

_NAMED = 5
# In a folder that is named, these are saved with it, and are nobody's data.
_LITTER = ("/__pycache__", ".pyc", "/.DS_Store", "/.pytest_cache", "/.mypy_cache", "/.ruff_cache")


@dataclass(frozen=True)
class Cover:
    recording: Recording
    saving: Saving
    left_out: list[str]
    """Paths in the workspace that are, or hold, what its checkpoints leave out, such as ignored files."""

    @property
    def all_saved(self) -> bool:
        """Of what it is known to change."""
        return not (self.saving.gaps or self.left_out)

    @property
    def is_whole(self) -> bool:
        """But for housekeeping, which is not saved."""
        return self.all_saved and not self.recording.footprint.gaps

    @property
    def undo(self) -> Undo:
        recording, saving = self.recording, self.saving
        if self.is_whole:
            return "partial" if recording.action.housekeeping else "full"
        uncopied = {path for reason, paths in saving.gaps.items() if reason != "out" for path in paths}
        has_copies = "" not in uncopied and not uncopied.issuperset(saving.roots)
        only_pushes = all(gap.text in recording.footprint.pushes for gap in recording.footprint.gaps)
        has_more = (recording.takes_checkpoint or recording.repositories) and not only_pushes
        return "partial" if has_copies or has_more else "none"

    def lines(self) -> Iterator[str]:
        recording, footprint = self.recording, self.recording.footprint
        if self.undo == "full":
            yield "Undo: full. All that it changes is saved first, and change_undo takes it back."
            return
        saved = [
            "the paths that it names" if self.saving.roots else "",
            "the workspace's files, but for ignored ones" if recording.takes_checkpoint else "",
            "the repository's refs, index, stash and files" if footprint.repositories else "",
        ]
        if self.undo == "none":
            yield "Undo: none."
        else:
            yield f"Undo: partial. Saved first: {'; '.join(filter(None, saved))}."
        for reason, paths in self.saving.gaps.items():
            opening = "Would not come back" if reason in NO_COPY else "May not come back"
            yield f"{opening}: {_some(paths)} ({(NO_COPY | DOUBTS)[reason]})."
        if self.left_out:
            yield f"Not promised, as checkpoints leave it out, wholly or in part (ignored, say): {_some(self.left_out)}"
        if recording.action.housekeeping:
            yield "Would not come back: the session's own processes, and what the project can rebuild."
        others = [gap for gap in footprint.gaps if gap.text not in footprint.pushes]
        what = "what" if self.undo == "none" else "anything else that"
        for gap in others[:_NAMED]:
            text = recording.call.redact_for_others(gap.text)[:80]  # half a secret is no longer recognised
            yield f"Would not come back: {what} `{text}` does, as {gap.reason.partition(': ')[0]}."
        if others[_NAMED:]:
            yield f"The same holds for {len(others) - _NAMED} more parts."
        if footprint.pushes:
            yield NOT_PUSHES


async def cover_of(recording: Recording, saving: Saving) -> Cover:
    workspace, left_out = recording.workspace, []
    if workspace and recording.action.runs_text:
        inside = [path for path, is_there in saving.roots.items() if is_there and is_within(path, workspace.root)]
        try:
            left_out = await workspace.covers(inside, but=_LITTER)
        except Locked:
            left_out = inside
        except ShellkeepError:
            pass  # it has no checkpoints, as with no git, and is then a folder like any other
    return Cover(recording, saving, left_out)


def _some(paths: list[str]) -> str:
    return (", ".join(map(to_text, paths[:_NAMED])) or "anything") + (" and more" if paths[_NAMED:] else "")

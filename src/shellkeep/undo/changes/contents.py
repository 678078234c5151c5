"""All that is known of one change, whether its own record or its workspace's checkpoints hold the contents."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from shellkeep.errors import InvalidRequest
from shellkeep.paths import folders_above, is_within
from shellkeep.shell.machine import Machine
from shellkeep.undo.changes.history import Change, History
from shellkeep.undo.changes.record import ChangeRecord
from shellkeep.undo.changes.repository import RepositoryChange
from shellkeep.undo.changes.steps import FILE, FOLDER, LINK, Old, PathChange, PathState
from shellkeep.undo.checkpoints import Entry, Kept, PathKind, Step

_TYPES = {PathKind.LINK: LINK, PathKind.FOLDER: FOLDER, PathKind.UNLISTABLE: FOLDER}


@dataclass(frozen=True)
class Contents:
    change: Change
    record: ChangeRecord
    steps: list[PathChange]
    repositories: list[RepositoryChange]

    @classmethod
    async def load(cls, machine: Machine, history: History, change: Change) -> Self:
        record = await ChangeRecord.at(machine, change.id)
        found = await record.load() if change.on_target else ([], [])
        if found is None:
            raise InvalidRequest(
                f"The copies of change {change.id} are not on {machine.target.label}, so it can be neither shown nor "
                "undone. Either that name now leads to another machine or account, and they are still on the old one, "
                "or they were deleted or went with a container."
            )
        steps = {step.path: step for step in map(_from_workspace, history.steps(change) or ())}
        # The record knows more, such as what was moved, but for what it has from git, which keeps no modes.
        steps |= {
            step.path: step for step in found[0] if step.path not in steps or not step.before or step.before.inode
        }
        repositories = [*map(RepositoryChange.read, found[1])]
        if repositories and change.checkpoint and change.count == len(change.paths):
            # The record also saw what other calls did to git meanwhile, which the change's paths leave out.
            theirs = await asyncio.to_thread(history.paths_beside, change) - {*change.paths}
            repositories = [*filter(None, (each.only(lambda path: path not in theirs) for each in repositories))]
        return cls(change, record, [steps[path] for path in sorted(steps)], repositories)

    def below(self, path: str) -> Self:
        """With the other end of each move, and the folders that must come back first."""
        chosen = {step.path for step in self.steps if is_within(step.path, path)}
        while ends := {
            end
            for step in self.steps
            if step.moved_to and (step.path in chosen) != (step.moved_to in chosen)
            for end in (step.path, step.moved_to)
        }:
            chosen |= ends
        above = {folder for each in chosen for folder in folders_above(each)}
        steps = [step for step in self.steps if step.path in chosen or (step.path in above and step.after is None)]
        return replace(
            self, steps=steps, repositories=[*filter(None, (each.below(path) for each in self.repositories))]
        )

    async def lay_out(self, steps: Iterable[PathChange]) -> None:
        """Make sure that `record.copy_of` leads to the contents of these steps."""
        sides = ((step.path, *side) for step in steps for side in ((step.before, "old"), (step.after, "new")))
        blobs = [(state, self.record.copy_of(path, side)) for path, state, side in sides if state and state.blob]
        if blobs and self.change.workspace:
            kept = Kept(self.record.machine, self.change.workspace)
            await kept.export([state.blob for state, _ in blobs], f"{self.record.folder}/blobs")
            await self.record.lay_out(blobs)


def to_stored(root: str, steps: Sequence[Step]) -> list[Any]:
    """A workspace's steps, as the history keeps them."""

    def stored(entry: Entry | None) -> list[Any] | None:
        if entry is None:
            return None
        has_content = entry.kind in (PathKind.FILE, PathKind.LINK)
        return [_TYPES.get(entry.kind, FILE), entry.mode, entry.owner, entry.blob if has_content else ""]

    return [[root + step.path[1:], stored(step.then), stored(step.now)] for step in steps]


def _from_workspace(stored: list[Any]) -> PathChange:
    before, after = (side and PathState(*side[:3])._replace(blob=side[3]) for side in stored[1:])
    # A file that a chmod closed has no blob.
    same = before and after and before.type == after.type and after.blob in ("", before.blob)
    return PathChange(stored[0], before, after, Old.SAME if same else Old.COPIED)

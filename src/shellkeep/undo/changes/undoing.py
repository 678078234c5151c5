"""Taking a change back: looking at what is there now, planning, and carrying the plan out."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from shellkeep.content.text import cause
from shellkeep.gate.verdict import How, Touch
from shellkeep.paths import folders_above, parent
from shellkeep.scripts import script
from shellkeep.undo import NothingChanged
from shellkeep.undo.changes.applying import applying_text
from shellkeep.undo.changes.contents import Contents
from shellkeep.undo.changes.merge import take_back
from shellkeep.undo.changes.plan import Fix, Present, plan_undo
from shellkeep.undo.changes.record import ChangeRecord, batches
from shellkeep.undo.changes.repository import RepositoryUndo
from shellkeep.undo.changes.steps import FILE, LINK, Old, PathChange, PathState, records, states

MERGED_BYTES = 10 << 20
_STALE = 75


@dataclass(frozen=True)
class Reversal:
    contents: Contents
    now: dict[str, PathState]
    fixes: list[Fix]
    repositories: list[RepositoryUndo]
    conflicts: dict[str, str]

    @classmethod
    async def plan(cls, contents: Contents) -> Self:
        change, record, steps = contents.change, contents.record, contents.steps
        paths = {step.path for step in steps}
        made = (step.path for step in steps if step.after and step.after.is_folder and step.old is not Old.SAME)
        above = {folder for each in set(map(parent, paths)) for folder in (each, *folders_above(each)) if folder}
        now, _ = await asyncio.gather(record.look(paths | above, inside=made), contents.lay_out(steps))
        present = await _compare(record, steps, now)
        fixes, conflicts = await asyncio.to_thread(plan_undo, steps, present, late=change.late)
        tops = {each.top for each in contents.repositories}
        repositories = [
            await RepositoryUndo.plan(record, each, tops=tops, pushed=change.pushed, late=change.late)
            for each in contents.repositories
        ]
        for repository in repositories:
            conflicts |= repository.conflicts
        return cls(contents, now, fixes, [each for each in repositories if each.doing], conflicts)

    @property
    def paths(self) -> list[str]:
        return [*(fix.path for fix in self.fixes), *(path for each in self.repositories for path in each.paths)]

    @property
    def touches(self) -> tuple[Touch, ...]:
        """A folder that is made stands for all that is put in it."""
        made = {fix.path for fix in self.fixes if fix.makes_folder}

        def touch(fix: Fix) -> Touch:
            keeps = fix.now and fix.wanted and not fix.has_content and fix.path not in made
            how = How.WRITTEN if fix.in_place else How.CREATED if keeps else How.REMOVED
            return Touch(fix.path, how, recursive=fix.path in made)

        return tuple(touch(fix) for fix in self.fixes if parent(fix.path) not in made)

    async def apply(self, own: ChangeRecord) -> tuple[list[str], dict[str, str]]:
        """The paths that came back, and those that did not. `own` must hold all that this replaces."""
        restored, failed = [], {}
        if self.fixes:
            calls = await asyncio.to_thread(applying_text, self.fixes, self.now, self.contents.record, own)
            text = f"{script(__file__, 'undo')}\n{own.probe}\n{calls}"
            done = await own.run(text, private=any(fix.merged is not None for fix in self.fixes))
            if done.exit_code == _STALE:
                raise NothingChanged("A file changed while the undo was prepared, so nothing was undone. Try again.")
            lines = records(done.stdout)
            unwritten = {line[1:] for line in lines if line[0] == "F"}
            found = {path: state for _, path, state in states(line for line in lines if line[0] == "N")}
            for fix in self.fixes:
                # The look goes through a link that has come back in the place of a folder.
                state = None if _is_behind_link(fix.path, found) else found.get(fix.path)
                if fault := "NOT RESTORED" if fix.path in unwritten else _fault(fix, state):
                    failed[fix.path] = f"{fault}: {cause(done.stderr)}"
                else:
                    restored.append(fix.path)
        for repository in self.repositories:
            back, refused = await repository.apply(own)
            restored, failed = restored + back, failed | refused
        return restored, self.conflicts | failed


async def _compare(record: ChangeRecord, steps: Sequence[PathChange], now: dict[str, PathState]) -> Present:
    present = Present(now)
    old, new = [], []
    for step in steps:
        state = now.get(step.path)
        if step.before and not step.before.is_folder and step.old in (Old.LINKED, Old.SHARED, Old.COPIED):
            old.append((step, _may_hold_the_same(state, step.before)))
        if state and step.after and state.type == step.after.type:
            # Where times have no fractions, they would hide an edit in the second of the change.
            if state.is_folder or (state == step.after and float(state.changed) % 1):
                present.as_left.add(step.path)
            elif _may_hold_the_same(state, step.after):
                new.append(step)
    pairs = [(record.copy_of(step.path, "old"), step.path if compare else "") for step, compare in old]
    answers = await record.alike([*pairs, *((record.copy_of(step.path, "new"), step.path) for step in new)])
    for (step, _), same in zip(old, answers, strict=False):
        if same is not False:
            (present.as_before if same else present.no_copy).add(step.path)
    for step, same in zip(new, answers[len(old) :], strict=True):
        if same or (same is None and step.after and step.after.looks_like(now[step.path])):
            present.as_left.add(step.path)

    settled = present.as_left | present.as_before | present.no_copy
    edited = [step.path for step, _ in old if step.path not in settled and _can_merge(step, now.get(step.path))]
    for paths in batches(edited, 20):
        files = [name for path in paths for name in (record.copy_of(path, "old"), record.copy_of(path, "new"), path)]
        texts = await record.contents(files, MERGED_BYTES)
        for path, before, after, current in zip(paths, texts[::3], texts[1::3], texts[2::3], strict=True):
            if before is None or after is None or current is None:
                continue
            merged = await asyncio.to_thread(take_back, before, after, current)
            if merged == current:
                present.as_before.add(path)
            elif merged is not None:
                present.merged[path] = merged
    return present


def _may_hold_the_same(now: PathState | None, then: PathState) -> bool:
    return now is not None and now.type == then.type and then.type in (FILE, LINK) and then.size in (None, now.size)


def _can_merge(step: PathChange, now: PathState | None) -> bool:
    return all(state and state.type == FILE and (state.size or 0) <= MERGED_BYTES for state in (*step[1:3], now))


def _is_behind_link(path: str, found: dict[str, PathState]) -> bool:
    return any(folder in found and not found[folder].is_folder for folder in folders_above(path))


def _fault(fix: Fix, state: PathState | None) -> str | None:
    wanted = fix.wanted
    if wanted is None or state is None:
        return None if wanted is state else "NOT RESTORED"
    unwritten = fix.has_content and fix.now and state.looks_like(fix.now) and state.inode == fix.now.inode
    if state.type != wanted.type or (unwritten and not fix.in_place):
        return "NOT RESTORED"
    if fix.has_content and not fix.shared and wanted.size not in (None, state.size):
        return "NOT RESTORED"
    if not fix.shared and (state.owner != wanted.owner or (state.type != LINK and state.mode != wanted.mode)):
        return "back, but NOT with its owner and mode"
    return None

"""What an undo does to each path, given what is there now. Pure.

A path is put back only where nothing that came later is lost by it. All else is a conflict, and is left alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shellkeep.paths import parent
from shellkeep.undo.changes.steps import FILE, FOLDER, LINK, Old, PathChange, PathState

_EDITED = "it has been changed since"


class Fix(NamedTuple):
    """With none of `from_copy`, `moved_from` and `merged`, a file keeps its content."""

    path: str
    now: PathState | None
    wanted: PathState | None
    from_copy: bool = False
    moved_from: str | None = None
    merged: bytes | None = None
    in_place: bool = False
    """The change wrote into this file, so the undo does too: its other names, and mounts of it, see that."""
    shared: bool = False
    """The saved file itself comes back, by a hard link."""

    @property
    def has_content(self) -> bool:
        return self.from_copy or self.moved_from is not None or self.merged is not None

    @property
    def makes_folder(self) -> bool:
        return bool(self.wanted and self.wanted.is_folder and not (self.now and self.now.is_folder))


@dataclass
class Present:
    """What is known of a change's paths now."""

    now: dict[str, PathState]
    """Of the paths, the folders above them, and all that is in a folder that the change made."""
    as_left: set[str] = field(default_factory=set)
    """They hold what the change put there."""
    as_before: set[str] = field(default_factory=set)
    no_copy: set[str] = field(default_factory=set)
    merged: dict[str, bytes] = field(default_factory=dict)


class UndoPlan(NamedTuple):
    fixes: list[Fix]
    """In the order of their paths, so a folder comes before what is in it."""
    conflicts: dict[str, str]
    """With the reason."""


def plan_undo(steps: Sequence[PathChange], present: Present, *, late: bool = False) -> UndoPlan:
    """`late` says that the steps may hold others' work, so that only what is missing comes back."""
    moves = {step.path: step.moved_to for step in steps if step.moved_to and _can_move_back(step, present)}
    while True:
        plan = _Planner(present, moves, late).plan(steps)
        # A file leaves its new place only if it can go back to its old one.
        made = {fix.path: fix.moved_from for fix in plan.fixes if fix.moved_from}
        if made == moves:
            return plan
        moves = made


def _can_move_back(step: PathChange, present: Present) -> bool:
    there = present.now.get(step.moved_to or "")
    return bool(there and step.before and there.type == step.before.type) and not _is_back(step, present)


def _is_back(step: PathChange, present: Present) -> bool:
    now = present.now.get(step.path)
    return bool(
        step.moved_to and now and step.before and now.inode == step.before.inode and now.looks_like(step.before)
    )


class _Planner:
    def __init__(self, present: Present, moves: Mapping[str, str], late: bool) -> None:
        self._present = present
        self._moves = moves
        self._leaving = set(moves.values())
        self._stranded: set[str] = set()
        """Moved files that cannot go back. Nothing else holds their content."""
        self._late = late
        self._fixes: dict[str, Fix] = {}
        self._conflicts: dict[str, str] = {}
        self._real = {"": True}

    def plan(self, steps: Sequence[PathChange]) -> UndoPlan:
        self._stranded = {step.moved_to for step in steps if step.moved_to and not _is_back(step, self._present)}
        self._stranded -= self._leaving
        for step in sorted(steps, key=lambda step: step.path):
            now = self._present.now.get(step.path) if self._is_real_folder(parent(step.path)) else None
            outcome = self._decide(step, now)
            if isinstance(outcome, Fix) and outcome.wanted and not self._will_be_folder(parent(step.path)):
                outcome = "its folder is gone, or cannot come back"
            if isinstance(outcome, Fix):
                self._fixes[step.path] = outcome
            elif outcome:
                self._conflicts[step.path] = outcome
        self._spare_occupied_folders()
        return UndoPlan(list(self._fixes.values()), self._conflicts)

    def _decide(self, step: PathChange, now: PathState | None) -> Fix | str | None:
        """A fix, a reason for leaving it alone, or None if there is nothing to do."""
        path, before, after = step.path, step.before, step.after
        is_free = now is None or path in self._leaving or (path in self._present.as_left and not self._late)
        refusal = "Shellkeep did not see this call end, so it may hold later work" if self._late else _EDITED
        if now and path in self._stranded and path not in self._present.as_before:
            return "it was moved here, and cannot be moved back"
        if before is None:
            return None if now is None else Fix(path, now, None) if is_free else refusal
        if now is None and after is not None:
            return "it has been deleted or moved since"
        if step.old is Old.SAME and after and after.type == before.type:
            assert now
            return self._facts_only(step, now) if now.type == before.type else _EDITED
        if before.is_folder:
            return None if now and now.is_folder else Fix(path, now, before) if is_free else refusal
        if now and path not in self._leaving and (path in self._present.as_before or _is_back(step, self._present)):
            return self._facts_only(step, now)
        if path in self._moves:
            moved = self._present.now[self._moves[path]]
            return (
                Fix(path, now, moved._replace(mode=before.mode), moved_from=self._moves[path]) if is_free else refusal
            )
        if reason := self._why_no_content(step):
            if path in self._leaving:
                self._conflicts[path] = reason
                return Fix(path, now, None)
            return reason
        return self._from_copy(step, now, is_free) or refusal

    def _from_copy(self, step: PathChange, now: PathState | None, is_free: bool) -> Fix | None:
        path, before, after = step.path, step.before, step.after
        assert before
        edited = bool(now and after and now.type == after.type == before.type == FILE and path not in self._leaving)
        wanted = _with_later_facts(step, now) if now and edited else before
        in_place = bool(edited and after and before.inode and before.inode == after.inode)
        if is_free:
            return Fix(path, now, wanted, from_copy=True, in_place=in_place, shared=step.old is Old.SHARED)
        merged = self._present.merged.get(path)
        if merged is None or self._late or not edited:
            return None
        assert now
        return Fix(path, now, wanted._replace(size=len(merged)), merged=merged, in_place=in_place or now.links > 1)

    def _why_no_content(self, step: PathChange) -> str | None:
        assert step.before
        if step.moved_to:
            return "it was moved, and cannot be moved back"
        is_lost = step.old is Old.UNSAVED or step.path in self._present.no_copy or step.before.type not in (FILE, LINK)
        return "there is no copy of it" if is_lost else None

    def _facts_only(self, step: PathChange, now: PathState) -> Fix | str | None:
        before, after = step.before, step.after
        if not (before and after and after.type == now.type):
            return None
        wanted = _with_later_facts(step, now)
        if (wanted.mode, wanted.owner) != (now.mode, now.owner):
            return _EDITED if self._late else Fix(step.path, now, now._replace(mode=wanted.mode, owner=wanted.owner))
        clash = before.mode not in (after.mode, now.mode) or before.owner not in (after.owner, now.owner)
        return "its mode or owner has been changed since" if clash else None

    def _is_real_folder(self, path: str) -> bool:
        """No link leads there."""
        if path not in self._real:
            state = self._present.now.get(path)
            self._real[path] = bool(state and state.is_folder) and self._is_real_folder(parent(path))
        return self._real[path]

    def _will_be_folder(self, path: str) -> bool:
        fix = self._fixes.get(path)
        return bool(fix.wanted and fix.wanted.is_folder) if fix else self._is_real_folder(path)

    def _spare_occupied_folders(self) -> None:
        staying = (path for path in self._present.now if path not in self._fixes or self._fixes[path].wanted)
        occupied = set(map(parent, staying))
        for path, fix in reversed(list(self._fixes.items())):
            if path in occupied and fix.now and fix.now.is_folder and (fix.wanted and fix.wanted.type) != FOLDER:
                del self._fixes[path]
                self._conflicts[path] = "it holds something that came later"
                occupied.add(parent(path))


def _with_later_facts(step: PathChange, now: PathState) -> PathState:
    """The path as it was, but for a mode or owner that it has been given since."""
    before, after = step.before, step.after
    assert before
    assert after
    return before._replace(
        mode=before.mode if now.mode == after.mode else now.mode,
        owner=before.owner if now.owner == after.owner else now.owner,
    )

"""What the session's user can write back, and how a path keeps an owner that `chown` cannot give it. Pure."""

import stat
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from shellkeep.paths import parent
from shellkeep.undo.checkpoints.manifest import COVERED, ROOT, Entry, Manifest, PathKind
from shellkeep.undo.checkpoints.plan import Step, is_folder

UNWRITABLE = "this user cannot write there"
OWNER_DIFFERS = "only its owner differs, which this user cannot set"


class User(NamedTuple):
    uid: str
    groups: frozenset[str]

    def owns(self, entry: Entry) -> bool:
        return self.uid in ("0", entry.owner.partition(":")[0])

    def can_give(self, entry: Entry) -> bool:
        """Whether a file of the user's own can be given this entry's owner."""
        return self.uid == "0" or (self.owns(entry) and _group(entry) in self.groups)

    def can_write(self, entry: Entry) -> bool:
        return self.owns(entry) or bool(entry.mode & (stat.S_IWGRP if _group(entry) in self.groups else stat.S_IWOTH))


@dataclass(frozen=True)
class WriteAccess:
    user: User
    then: Manifest
    now: Manifest
    sealed: Collection[str]
    """The folders in which the target lets the user make no file."""

    def obstacle(self, step: Step) -> str | None:
        path, then, now = step
        if then and now and then._replace(owner=now.owner)[:4] == now[:4] and self.loses_owner(step):
            return OWNER_DIFFERS
        if now and is_folder(then) and is_folder(now):
            return None if self.user.owns(now) else UNWRITABLE
        return None if self._can_replace(path) or self.in_place(step) else UNWRITABLE

    def in_place(self, step: Step) -> bool:
        """Whether the present file is written into, as a new one would lack its owner or could not take its place."""
        path, then, now = step
        if not (then and now and then.kind is now.kind is PathKind.FILE and then.owner == now.owner):
            return False
        if self.user.can_give(then) and self._can_replace(path):
            return False
        return self.user.owns(now) or (then.mode == now.mode and self.user.can_write(now))

    def inherits(self, path: str) -> bool:
        """Whether the path gets its group only by being made in its folder, whose setgid bit hands that on."""
        then, above = self.then.get(path), parent(path)
        if not then or self.user.can_give(then) or not self.user.owns(then):
            return False
        folder = self.now.get(above)
        if not is_folder(folder):
            folder = self.then[above] if self.inherits(above) else None
        return bool(folder and folder.mode & stat.S_ISGID and _group(folder) == _group(then))

    def loses_owner(self, step: Step) -> bool:
        path, then, now = step
        if not then or self.user.can_give(then) or self.in_place(step):
            return False
        return now.owner != then.owner if now and is_folder(then) and is_folder(now) else not self.inherits(path)

    def at_risk(self) -> set[str]:
        """The present paths that would not come back whole once deleted, and the folders that take no writes."""
        samples = {entry.owner: entry for entry in self.now.values() if entry.kind in COVERED}
        foreign = {owner for owner, entry in samples.items() if not self.user.can_give(entry)}
        paths = {path for path, entry in self.now.items() if entry.owner in foreign and not self.inherits(path)}
        return (paths - {ROOT}) | {folder for folder in self.sealed if self.is_closed(folder)}

    def is_closed(self, folder: str) -> bool:
        """A restore opens a folder that its owner has made read-only."""
        entry = self.now.get(folder)
        if entry is None or entry.kind is not PathKind.FOLDER or folder not in self.sealed:
            return False
        return not self.user.owns(entry) or bool(entry.mode & stat.S_IWUSR)

    def _can_replace(self, path: str) -> bool:
        folder, now = self.now.get(parent(path)), self.now.get(path)
        sticky = folder and folder.mode & stat.S_ISVTX and now and not (self.user.owns(folder) or self.user.owns(now))
        return not (sticky or self.is_closed(parent(path)))


def _group(entry: Entry) -> str:
    return entry.owner.partition(":")[2]

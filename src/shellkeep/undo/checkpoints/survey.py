"""The workspace as it is now, kept up to date at the cost of one walk plus the changes.

Only covered folders are listed, one level each. A new folder is judged before it is entered, so nothing ever walks
into node_modules or .git, however large they are.
"""

import asyncio
import copy
from collections.abc import Collection, Iterable
from typing import Self

from shellkeep.paths import parent
from shellkeep.undo.checkpoints import listing
from shellkeep.undo.checkpoints.ignore import Patterns
from shellkeep.undo.checkpoints.listing import Stat
from shellkeep.undo.checkpoints.manifest import COVERED, ROOT, Entry, Manifest, PathKind, differing
from shellkeep.undo.checkpoints.scope import IGNORE_FILE, Coverage, is_ignored
from shellkeep.undo.checkpoints.store import MAX_ENTRIES, Keeping, Scan, Store, too_many_files

_LARGEST_IGNORE_FILE = 1 << 20
_MOST_LIKELY = 100
_KINDS = {"-": PathKind.FILE, "l": PathKind.LINK, "d": PathKind.FOLDER}


class Survey:
    """After an error or a cancellation in `update`, it is inconsistent and must be dropped."""

    def __init__(self, store: Store, scope: Coverage, max_file_bytes: int, known: Manifest, vouches: bool) -> None:
        """`known` is the latest checkpoint, whose folders are listed at once. It `vouches` if it holds nothing that
        its own .gitignore files name."""
        self._store = store
        self._scope = scope
        self._max_file_bytes = max_file_bytes
        self.terms = (scope.terms, max_file_bytes)
        """It judges a path again only when that changes, so on other terms it must be dropped."""
        self.entries: Manifest = {}
        self.uncopied: Manifest = {}
        """The entries that are not covered."""
        self.stats: dict[str, Stat] = {}
        self.folders = {ROOT, *(path for path, entry in known.items() if entry.kind is PathKind.FOLDER)}
        self._unignored = known if vouches else {}
        self.sealed: set[str] = set()
        """The folders in which the user can make no file."""
        self.ignore_files: dict[str, Patterns] = {}
        self._records: set[bytes] = set()
        self._mirrors = ""  # the token of the scan that holds just these records, if there is one
        self._unsettled: set[str] = set()
        self._forced: set[str] = set()
        self._lost_folder = False
        self._base = known
        self._touched = set(known)  # every path where `entries` may differ from `_base`

    def copy_for(self, store: Store, scope: Coverage) -> Self:
        """For another session. What the two hold in common is never changed in place."""
        twin = copy.copy(self)
        vars(twin).update({name: held.copy() for name, held in vars(self).items() if isinstance(held, set | dict)})
        twin._store, twin._scope, twin._base = store, scope, self._base  # `differing_from` knows it by identity
        return twin

    async def update(self, scan: Scan, known: Manifest, wanted: list[Manifest], keep_as: str | None = None) -> None:
        """Take in a scan of `folders`, and copy what is new into the store.

        Files that `known` has with the same signature are not read. What the `wanted` cover is covered even if a
        .gitignore has come to name it, so that a restore has a copy of it and can bring the old one back.
        With `keep_as`, the job that copies also keeps both sides of whatever may differ from the first of them.
        """
        dirty = await asyncio.to_thread(self._take_in, scan)
        rules_changed = {path for path in dirty | self._unsettled if path.endswith(IGNORE_FILE)}
        dirty |= self._unsettled | self._forced
        dirty.update(path for entries in wanted for path in self.uncopied if path in entries)
        self._unsettled, self._forced = set(), set()
        to_copy: dict[str, Stat] = {}
        if not self.entries:  # of the folders that were there, some may be gone
            self._lost_folder = not self.folders <= self.stats.keys()
            self.folders &= {ROOT, *self.stats}
        while dirty:
            dirty |= await self._read_ignore_files(rules_changed, scan, known)
            entered = await asyncio.to_thread(self._judge, dirty, known, wanted, to_copy)
            self._unignored = {}
            if not entered:
                break
            self._mirrors = ""
            dirty = await asyncio.to_thread(self._replace, await self._store.list_folders(entered), ())
            rules_changed = {path for path in dirty if path.endswith(IGNORE_FILE)}
        if stats := [stat for path, stat in to_copy.items() if path in self.stats]:
            keeping = Keeping(keep_as, await asyncio.to_thread(self._blobs_against, wanted[0])) if keep_as else None
            outcomes = await self._store.copy(stats, scan.copies, keeping)
            await asyncio.to_thread(self._note_copies, stats, outcomes, scan.clock)

    def likely(self, expected: set[str]) -> list[str]:
        """The files that the next update will probably copy, and certainly may."""
        if len(paths := expected | self._unsettled) > _MOST_LIKELY:
            return []
        inside = (path for path in paths if parent(path) in self.folders and parent(path) not in self._forced)
        covered = (path for path in inside if not self._scope.exclusion(path, False))
        return [path for path in covered if self.entries and not is_ignored(path, False, self.ignore_files)]

    def differing_from(self, base: Manifest) -> list[str]:
        """Like `differing`, but against the same base as last time it looks only at what changed."""
        if base is self._base:
            self._touched = {path for path in self._touched if base.get(path) != self.entries.get(path)}
        else:
            self._base, self._touched = base, set(differing(self.entries, base))
        return list(self._touched)

    def was_saved_as(self, base: Manifest) -> None:
        self._base, self._touched = base, set()

    def _blobs_against(self, base: Manifest) -> set[str]:
        entries = (each.get(path) for path in self.differing_from(base) for each in (base, self.entries))
        return {entry.blob for entry in entries if entry}

    def _put(self, path: str, entry: Entry) -> None:
        self.entries[path] = entry
        self._touched.add(path)
        if entry.kind not in COVERED:
            self.uncopied[path] = entry

    def _remove(self, path: str) -> Entry | None:
        self._touched.add(path)
        self.uncopied.pop(path, None)
        return self.entries.pop(path, None)

    def _take_in(self, scan: Scan) -> set[str]:
        root = {scan.root} if scan.root else set()
        if scan.follows == self._mirrors:
            old_root = {self.stats[ROOT].record} if ROOT in self.stats else set()
            fresh, gone = scan.delta.fresh | (root - old_root), (scan.delta.gone & self._records) | (old_root - root)
        else:
            records = root.union(*(half.records() for half in scan.halves))
            fresh, gone = records - self._records, self._records - records
        self._mirrors = scan.token
        return self._replace(fresh, gone)

    def _replace(self, fresh: Collection[bytes], gone: Iterable[bytes]) -> set[str]:
        """Bring `stats` up to date, and return the paths that changed."""
        changed = {listing.parse(record).path for record in gone}
        for path in changed:
            self._records.discard(self.stats.pop(path).record)
        if len(self.stats) + len(fresh) > MAX_ENTRIES:
            raise too_many_files()
        for stat in map(listing.parse, fresh):
            if twin := self.stats.get(stat.path):  # listed twice while it was being replaced
                self._records.discard(twin.record)
                self._mirrors = ""
            self.stats[stat.path] = stat
            self._records.add(stat.record)
            changed.add(stat.path)
        return changed

    async def _read_ignore_files(self, paths: set[str], scan: Scan, known: Manifest) -> set[str]:
        """Load the rules in these files, and return the paths that they may bear on."""
        for path in paths:
            self.ignore_files.pop(parent(path), None)
        present = (self.stats[path] for path in paths if path in self.stats)
        stats = [stat for stat in present if stat.type == "-" and stat.size <= _LARGEST_IGNORE_FILE]
        self._unsettled.update(stat.path for stat in stats if stat.settles_at > scan.clock)
        same = {
            stat.path: old.blob for stat in stats if (old := known.get(stat.path)) and old.signature == stat.signature()
        }
        outcomes = zip(stats, await self._store.copy(stats, scan.copies | same), strict=True)
        blobs = {stat.path: blob for stat, blob in outcomes if len(blob) > 1}
        self.ignore_files |= await self._store.read_patterns({parent(path): blob for path, blob in blobs.items()})
        if then := self._unignored:  # it still vouches for what lies below no changed rule
            old_blobs = {path: entry.blob for path, entry in then.items() if path.endswith(IGNORE_FILE)}
            changed = {parent(path) for path, _ in old_blobs.items() ^ blobs.items()}
            doubtful = await asyncio.to_thread(self._below, changed) if changed else set()
            self._unignored = {path: then[path] for path in then.keys() - doubtful} if doubtful else then
            return set()
        return await asyncio.to_thread(self._below, {parent(path) for path in paths}) if paths else set()

    def _below(self, tops: set[str]) -> set[str]:
        for folder in sorted(self.folders):
            if parent(folder) in tops:
                tops.add(folder)
        return {path for path in self.stats if parent(path) in tops}

    def _judge(self, dirty: set[str], known: Manifest, wanted: list[Manifest], to_copy: dict[str, Stat]) -> list[str]:
        """Decide what each path is. Adds to `to_copy`, and returns the folders that have yet to be listed."""
        entered = []
        for path in sorted(dirty - self._adopt() if self._unignored else dirty):
            stat = self.stats.get(path)
            kind = self._kind(stat, wanted) if stat else None
            if kind is PathKind.FOLDER and path not in self.folders:
                self.folders.add(path)
                entered.append(path)
            elif kind is not PathKind.FOLDER and path in self.folders and path != ROOT:
                self.folders.remove(path)
                self._lost_folder = True
            old = self._remove(path)
            if stat is None or kind is None:
                continue
            if kind not in COVERED:
                self._put(path, Entry(kind))
            elif kind is PathKind.FOLDER:
                self._put(path, Entry(kind, stat.mode, stat.owner))
                if old != self.entries.get(path):
                    to_copy[path] = stat
            elif (held := old or known.get(path)) and held.signature == stat.signature():
                self._put(path, held)
            else:
                to_copy[path] = stat
        return self._forget_orphans(entered) if self._lost_folder else entered

    def _adopt(self) -> set[str]:
        """Take over, in bulk, the files that the latest checkpoint holds just as they are."""
        plain = self._scope.surely_covered(self.stats.keys() & self._unignored.keys())
        found = ((self.stats[path], self._unignored[path]) for path in plain)
        same = {
            stat.path: then
            for stat, then in found
            if then.signature == stat.signature() and stat.size <= self._max_file_bytes
        }
        self.entries |= same
        self._touched.difference_update(same)  # it adopts only in its first update, when `_base` is their source
        return set(same)

    def _kind(self, stat: Stat, wanted: list[Manifest]) -> PathKind | None:
        path, is_folder = stat.path, stat.type == "d"
        if (above := parent(path)) and above not in self.folders:
            self._lost_folder = True
            return None
        if excluded := self._scope.exclusion(path, is_folder):
            return excluded
        vouched = (then := self._unignored.get(path)) and then.kind is _KINDS.get(stat.type)
        if above in self._forced or (not vouched and is_ignored(path, is_folder, self.ignore_files)):
            if not any(path in entries and entries[path].kind in COVERED for entries in wanted):
                return PathKind.IGNORED
            self._forced.add(path)
        if stat.type == "-" and stat.size > self._max_file_bytes:
            return PathKind.LARGE
        return _KINDS.get(stat.type, PathKind.SPECIAL)

    def _forget_orphans(self, entered: list[str]) -> list[str]:
        """Drop what lies in folders that are no longer covered, or was listed through a link that replaced one."""
        self._lost_folder, self._mirrors = False, ""
        for folder in sorted(self.folders - {ROOT}):
            if parent(folder) not in self.folders:
                self.folders.remove(folder)
        for path in [path for path in self.stats if path != ROOT and parent(path) not in self.folders]:
            self._records.discard(self.stats.pop(path).record)
            self._remove(path)
        self.ignore_files = {folder: rules for folder, rules in self.ignore_files.items() if folder in self.folders}
        return [folder for folder in entered if folder in self.folders]

    def _note_copies(self, stats: list[Stat], outcomes: list[str], clock: float) -> None:
        for stat, outcome in zip(stats, outcomes, strict=True):
            if outcome == "u":
                kind = PathKind.UNLISTABLE if stat.type == "d" else PathKind.UNREADABLE
                self._put(stat.path, Entry(kind, stat.mode, stat.owner))
            elif stat.type == "d":
                (self.sealed.add if outcome == "r" else self.sealed.discard)(stat.path)
            elif outcome == "g":
                self._unsettled.add(stat.path)
            else:
                settled = stat.settles_at <= clock
                mode = stat.mode if stat.type == "-" else 0o777
                signature = stat.signature() if settled else ""
                self._put(stat.path, Entry(_KINDS[stat.type], mode, stat.owner, outcome, signature))
                if not settled:
                    self._unsettled.add(stat.path)

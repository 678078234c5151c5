"""A workspace's files and checkpoints as this server last saw them, and the steps that bring that up to date."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from shellkeep.errors import InvalidRequest
from shellkeep.paths import parent
from shellkeep.shell.turn import Errand
from shellkeep.undo.checkpoints import plan
from shellkeep.undo.checkpoints.access import WriteAccess
from shellkeep.undo.checkpoints.manifest import Manifest, PathKind, same
from shellkeep.undo.checkpoints.plan import Comparison, Past, Step
from shellkeep.undo.checkpoints.scope import IGNORE_FILE, Coverage
from shellkeep.undo.checkpoints.store import CheckpointKind, Keeping, Ref, Saved, Scan, ScanOrder, Store, Unsaved
from shellkeep.undo.checkpoints.survey import Survey

_FRESH_SECS = 0.5
_TRIVIAL = (PathKind.IGNORED, PathKind.OUTSIDE)

Hindrance = Callable[[WriteAccess, Step], str | None]


class Compared(NamedTuple):
    survey: Survey
    saved: Saved
    access: WriteAccess
    found: Comparison
    scanned_at: float


class Tracker:
    """For one operation at a time. Any step may raise Stale."""

    def __init__(self, store: Store, scope: Coverage, max_file_bytes: int) -> None:
        self.store = store
        self.latest: Saved | None = None
        self.expected: set[str] = set()
        """Files that have probably changed. The next scan copies them too, which spares a round trip."""
        self.scanned_at = self._seen_at = 0.0
        self.max_file_bytes = max_file_bytes
        self._scope = scope
        self._survey: Survey | None = None
        self._loaded: Saved | None = None
        self._save_sent: tuple[Unsaved, Errand] | None = None
        self._scan_sent: tuple[ScanOrder, Errand] | None = None

    def learn_from(self, others: Iterable["Tracker"]) -> None:
        """Start from what another session last saw of these files. The next scan tells what has changed since."""
        ours = (self.store.folder, self.store.user)
        alike = [each for each in others if (each.store.folder, each.store.user) == ours and self._fits(each._survey)]
        if (other := max(alike, key=lambda each: each.scanned_at, default=None)) and other._survey:
            self.store.learn_from(other.store)
            self.latest, self._survey = other.latest, other._survey.copy_for(self.store, self._scope)

    async def look(self, wanted: Sequence[Saved] = ()) -> Survey:
        return await self._take_in(*await self._scan(), wanted)

    def just_seen(self, scanned_at: float | None) -> Survey | None:
        """The files as of that scan, if it was the last and its look has only just ended."""
        is_fresh = scanned_at == self.scanned_at and time.monotonic() - self._seen_at < _FRESH_SECS
        return self._valid_survey() if is_fresh else None

    async def compare(
        self, checkpoint_id: str | None, busy: Mapping[str, str], hindrance: Hindrance, keep_as: str | None = None
    ) -> Compared:
        """`keep_as` names the change of a command that has just ended."""
        survey, scan = await self._scan(just_after_command=bool(keep_as))
        saved = await self.load(await self._find(checkpoint_id))
        # An undo must take away what the restore made, even where a .gitignore names that.
        sources = [await self.load(ref) for ref in self.store.refs if ref.id == saved.undoes]
        return await self.against(await self._take_in(survey, scan, [saved, *sources], keep_as), saved, busy, hindrance)

    async def against(self, survey: Survey, saved: Saved, busy: Mapping[str, str], hindrance: Hindrance) -> Compared:
        files = ((path, entry) for path, entry in saved.entries.items() if path.endswith(IGNORE_FILE))
        blobs = {parent(path): entry.blob for path, entry in files if entry.kind is PathKind.FILE and not saved.undoes}
        scope = Coverage(self._scope.root, saved.paths, saved.ignores, self._scope.credentials)
        past = Past(saved.entries, scope, await self.store.read_patterns(blobs))
        access = WriteAccess(self.store.user, saved.entries, survey.entries, survey.sealed)
        hindered = partial(hindrance, access)
        changed = await self._changed(survey, saved)
        found = await asyncio.to_thread(plan.compare, past, survey.entries, changed, self._scope, busy, hindered)
        return Compared(survey, saved, access, found, self.scanned_at)

    async def load(self, ref: Ref) -> Saved:
        held = {each.id for each in self.store.refs}
        known = [saved for saved in (self.latest, self._loaded) if saved and saved.checkpoint.id in held]
        if found := next((saved for saved in known if saved.checkpoint.id == ref.id), None):
            return found
        self._loaded = await self.store.load(ref, known[0] if known else None)
        return self._loaded

    async def draft(
        self,
        survey: Survey,
        label: str | None,
        kind: CheckpointKind,
        drop: Sequence[Ref],
        undoes: str | None = None,
        keeping: Keeping | None = None,
    ) -> Unsaved:
        base, changed = self.latest, await self._changed(survey, self.latest)
        return await self.store.draft(
            survey.entries,
            changed,
            base,
            label=label,
            kind=kind,
            scope=self._scope,
            drop=drop,
            undoes=undoes,
            keeping=keeping,
        )

    async def unchanged_since(self, survey: Survey) -> Saved | None:
        """The latest checkpoint, unless the differences from it are worth another."""
        base, changed = self.latest, await self._changed(survey, self.latest)
        return None if not base or await asyncio.to_thread(_matters, changed, base.entries, survey.entries) else base

    async def save(self, draft: Unsaved) -> Saved:
        return self._note_saved(draft, (await self.store.run("saved", draft.job, nonce=draft.nonce)).stdout)

    async def save_errand(self, draft: Unsaved) -> Errand | None:
        """None if the save is too much work to go with a command."""
        errand = await self.store.errand("saved", draft.job, guarded=True, nonce=draft.nonce) if draft.debt else None
        self._save_sent = (draft, errand) if errand else None
        return errand

    async def scan_errand(self) -> Errand | None:
        """The scan for a `compare` with `keep_as`."""
        if not (survey := self._valid_survey()):
            return None
        likely = survey.likely(self.expected)
        order = await self.store.order_scan(survey.folders, survey.stats, likely, self.max_file_bytes)
        errand = await self.store.errand("scan", order.job, guarded=False, nonce=order.nonce)
        self._scan_sent = (order, errand) if errand else None
        return errand

    async def _changed(self, survey: Survey, since: Saved | None) -> list[str]:
        self._survey = None  # a cancellation would leave the thread at work on it
        changed = await asyncio.to_thread(survey.differing_from, since.entries if since else {})
        self._survey = survey
        return changed

    def _note_saved(self, draft: Unsaved, answer: bytes) -> Saved:
        self.latest = self.store.read_save(draft, answer)
        if self._survey:
            self._survey.was_saved_as(self.latest.entries)
        return self.latest

    async def _scan(self, *, just_after_command: bool = False) -> tuple[Survey, Scan]:
        # An errand that is not heard of by now is forgotten: what it did is then found like another session's work.
        saving, scanning = self._save_sent, self._scan_sent if just_after_command else None
        self._save_sent = self._scan_sent = None
        if saving and (answer := saving[1].output):
            self._note_saved(saving[0], answer)
        store, epoch = self.store, self.store.epoch
        survey, self._survey = self._valid_survey(), None
        expected, self.expected = self.expected, set()
        if survey is None:
            await store.read_state()
            await self._load_latest()
            known = self.latest.entries if self.latest else {}
            survey = Survey(store, self._scope, self.max_file_bytes, known, self._vouches())
            epoch, scanning = store.epoch, None
        self.scanned_at = time.monotonic()
        if scanning and (answer := scanning[1].output):
            scan = await store.read_scan(scanning[0], answer)
        else:
            paths: Collection[str] = survey.stats or (self.latest.entries if self.latest else ())
            scan = await store.scan(survey.folders, paths, survey.likely(expected), self.max_file_bytes)
        if store.epoch != epoch:  # its copies may have been deleted as unused
            return await self._scan()
        self._survey = survey
        await self._load_latest()
        return survey, scan

    def _valid_survey(self) -> Survey | None:
        """None too if the settings have changed what is covered."""
        return self._survey if self._fits(self._survey) else None

    def _fits(self, survey: Survey | None) -> bool:
        return survey is not None and survey.terms == (self._scope.terms, self.max_file_bytes)

    def _vouches(self) -> bool:
        """An undo checkpoint may hold files that are ignored."""
        return self.latest is not None and not self.latest.undoes

    async def _load_latest(self) -> None:
        self.latest = await self.load(self.store.refs[-1]) if self.store.refs else None

    async def _take_in(self, survey: Survey, scan: Scan, wanted: Sequence[Saved], keep_as: str | None = None) -> Survey:
        self._survey = None
        known = self.latest.entries if self.latest else {}
        await survey.update(scan, known, [one.entries for one in wanted], keep_as)
        self._survey, self._seen_at = survey, time.monotonic()
        return survey

    async def _find(self, checkpoint_id: str | None) -> Ref:
        """By its id, or else by its label: a named one before an automatic one, and the newest of several."""
        for ref in reversed(self.store.refs):
            if ref.id == (checkpoint_id or "").strip() or (checkpoint_id is None and ref.kind != "undo"):
                return ref
        if wanted := (checkpoint_id or "").strip().casefold():
            labelled = [
                each for each in await self.store.checkpoints() if (each.label or "").strip().casefold() == wanted
            ]
            if best := min(
                labelled, key=lambda each: (each.label != checkpoint_id, each.kind != "named"), default=None
            ):
                return await self._find(best.id)
        if checkpoint_id is None:
            raise InvalidRequest("This workspace has no checkpoint yet. Take one with session_checkpoint.")
        raise InvalidRequest(
            f"This workspace has no checkpoint with the id or label {checkpoint_id[:80]!r}. "
            "Old automatic ones are pruned; session_checkpoints lists those that it has."
        )


def _matters(changed: list[str], then: Manifest, now: Manifest) -> bool:
    """Whether the differences are worth a checkpoint. Build products that come and go are not."""
    pairs = ((then.get(path), now.get(path)) for path in changed)
    return any(entry and entry.kind not in _TRIVIAL for pair in pairs if not same(*pair) for entry in pair)

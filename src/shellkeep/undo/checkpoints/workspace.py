"""A folder on a target whose files can be saved, compared and brought back."""

import asyncio
import builtins
import posixpath
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.gate.credentials import Credentials
from shellkeep.quoting import to_text
from shellkeep.shell.machine import Machine
from shellkeep.tasks import Tasks
from shellkeep.undo import Locked
from shellkeep.undo.checkpoints import plan, restore
from shellkeep.undo.checkpoints.access import OWNER_DIFFERS, UNWRITABLE, WriteAccess
from shellkeep.undo.checkpoints.diff import unified
from shellkeep.undo.checkpoints.kept import Kept
from shellkeep.undo.checkpoints.manifest import ROOT, Manifest, PathKind, parent, same, shown
from shellkeep.undo.checkpoints.plan import Comparison, FileChange, Past, Step
from shellkeep.undo.checkpoints.scope import IGNORE_FILE, Coverage, inside, is_ignored
from shellkeep.undo.checkpoints.store import WAIT, Checkpoint, CheckpointKind, Ref, Saved, Scan, Stale, Store
from shellkeep.undo.checkpoints.survey import Survey, read_patterns

MAX_LABEL_CHARS = 2000
_ATTEMPTS = 30
_FURTHEST_BACK = 20
_TRIVIAL = (PathKind.IGNORED, PathKind.OUTSIDE)
_Result = TypeVar("_Result")
_Hindrance = Callable[[WriteAccess, Step], str | None]


class _Compared(NamedTuple):
    survey: Survey
    saved: Saved
    access: WriteAccess
    found: Comparison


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


@dataclass(frozen=True)
class Restored(_Report):
    restored_to: str
    files_changed: int
    undo_id: str


class Workspace:
    """`root` is absolute and free of symbolic links. A call raises Locked once it has waited `patience` seconds."""

    def __init__(
        self,
        machine: Machine,
        root: str,
        *,
        paths: Iterable[str] = (),
        ignores: Iterable[str] = (),
        credentials: Credentials,
        max_file_bytes: int,
        keep_automatic: int,
    ) -> None:
        self.root = root
        self.kept = Kept(machine, root)
        self._machine = machine
        self._scope = Coverage(root, paths, ignores, credentials)
        self._max_file_bytes = max_file_bytes
        self._keep_automatic = keep_automatic
        self._lock = asyncio.Lock()
        self._holder = ""
        self._restores = Tasks()
        self._store: Store | None = None
        self._survey: Survey | None = None
        self._latest: Saved | None = None
        self._loaded: Saved | None = None

    async def checkpoint(self, label: str | None = None, *, automatic: bool = False, patience: float = WAIT) -> Taken:
        """Save the files. If nothing changed since the latest checkpoint, an automatic one returns that instead."""
        if label is not None:
            if len(label) > MAX_LABEL_CHARS and not automatic:
                raise InvalidRequest(f"The label is longer than {MAX_LABEL_CHARS} characters. Shorten it.")
            label = label[:MAX_LABEL_CHARS].encode(errors="replace").decode()

        async def take(store: Store) -> Taken:
            survey = await self._look(store)
            earlier = self._latest
            autos = [ref for ref in store.refs if ref.kind == "automatic"] if automatic else []
            drop = autos[: max(0, len(autos) + 1 - self._keep_automatic)]
            saved = await self._save(store, survey, label, "automatic" if automatic else "named", drop)
            reasons = await asyncio.to_thread(plan.left_alone, survey.uncopied, {})
            return Taken(saved.checkpoint.id, saved is not earlier, reasons=reasons)

        return await self._attempt(take, "a checkpoint", patience)

    async def altered(self, checkpoint_id: str, *, keep_as: str, patience: float = WAIT) -> Altered:
        """What changed since a checkpoint. The old and new contents stay in `kept` until `keep_as` is released."""

        async def record(store: Store) -> Altered:
            steps, left = (await self._compare(store, checkpoint_id, {}, lambda *_: None)).found
            if steps:
                await store.keep(keep_as, (entry.blob for _, *both in steps for entry in both if entry))
            return Altered(steps, await asyncio.to_thread(plan.changes, steps), reasons=plan.left_alone({}, left))

        return await self._attempt(record, "the record of a change", patience)

    async def list(self, *, patience: float = WAIT) -> builtins.list[Checkpoint]:
        """Newest first."""
        return await self._attempt(Store.checkpoints, "a list", patience)

    async def diff(self, checkpoint_id: str | None = None, path: str | None = None, *, patience: float = WAIT) -> Diff:
        """What changed since a checkpoint, in the whole workspace or at and below `path`."""
        below = inside(self._relative(path), "path") + "/" if path else ""

        async def compare(store: Store) -> Diff:
            survey, saved, _, (steps, left) = await self._compare(store, checkpoint_id, {}, _only_the_owner)
            steps = [step for step in steps if (step.path + "/").startswith(below)]
            left = {path: reason for path, reason in left.items() if (path + "/").startswith(below)}
            files = await asyncio.to_thread(plan.changes, steps)
            earlier = None if steps or checkpoint_id else await self._before_last_change(store, survey, saved, below)
            text = await unified(store, steps)
            return Diff(files, text, saved.checkpoint, earlier, reasons=plan.left_alone({}, left))

        return await self._attempt(compare, "a diff", patience)

    async def plan_restore(self, checkpoint_id: str | None = None, *, patience: float = WAIT) -> Plan:
        async def preview(store: Store) -> Plan:
            survey, saved, access, (steps, left) = await self._compare(store, checkpoint_id, {})
            reasons = await asyncio.to_thread(plan.left_alone, survey.uncopied, left)
            unowned = [shown(step.path) for step in steps if access.loses_owner(step)]
            earlier = None if steps or checkpoint_id else await self._before_last_change(store, survey, saved, "")
            changes = await asyncio.to_thread(plan.changes, steps)
            return Plan(saved.checkpoint, changes, unowned, earlier, reasons=reasons)

        return await self._attempt(preview, "a preview", patience)

    async def restore(self, checkpoint_id: str | None = None, *, patience: float = WAIT) -> Restored:
        """Bring the files back, after saving them as they are. Once it writes, cancelling does not stop it."""
        writing = asyncio.Event()
        task = self._restores.start(self._restore(checkpoint_id, patience, writing))
        try:
            return await asyncio.shield(task)
        finally:
            if not writing.is_set():
                task.cancel()

    async def close(self) -> None:
        """Wait for a restore whose caller has left."""
        await self._restores.wait()

    async def covers(self, paths: Sequence[str], *, patience: float = WAIT) -> builtins.list[str]:
        """Those among the absolute `paths` that a restore would not bring back whole."""

        async def judge(store: Store) -> builtins.list[str]:
            survey = await self._look(store)
            access = WriteAccess(store.user, survey.entries, survey.entries, survey.sealed)
            return await asyncio.to_thread(self._uncovered, survey, access, paths)

        return await self._attempt(judge, "a preview", patience) if paths else []

    async def _attempt(self, operation: Callable[[Store], Awaitable[_Result]], what: str, patience: float) -> _Result:
        deadline = time.monotonic() + patience
        try:
            async with asyncio.timeout(patience):
                await self._lock.acquire()
        except TimeoutError:
            raise Locked(f"the checkpoints of {to_text(self.root)}", self._holder) from None
        try:
            self._holder = f"another call of this session, for {what}"
            store = self._store = self._store or await Store.open(self._machine, self.root)
            self._scope.data_folder = store.data_folder
            store.wait_until(deadline, what)
            return await _retry(lambda: operation(store), self.root)
        finally:
            self._lock.release()

    async def _scan(self, store: Store) -> Scan:
        epoch = store.epoch
        survey, self._survey = self._survey, None
        scan = await store.scan(survey.folders if survey else {ROOT})
        if survey and store.epoch != epoch:  # its copies may have been deleted as unused
            return await self._scan(store)
        self._survey = survey
        self._latest = await self._load(store, store.refs[-1]) if store.refs else None
        return scan

    async def _look(self, store: Store, scan: Scan | None = None, wanted: Sequence[Saved] = ()) -> Survey:
        scan = scan or await self._scan(store)
        survey, self._survey = self._survey or Survey(store, self._scope, self._max_file_bytes), None
        await survey.update(scan, self._latest.entries if self._latest else {}, [one.entries for one in wanted])
        self._survey = survey
        return survey

    async def _load(self, store: Store, ref: Ref) -> Saved:
        held = {each.id for each in store.refs}
        known = [saved for saved in (self._latest, self._loaded) if saved and saved.checkpoint.id in held]
        if found := next((saved for saved in known if saved.checkpoint.id == ref.id), None):
            return found
        self._loaded = await store.load(ref, known[0] if known else None)
        return self._loaded

    async def _save(
        self,
        store: Store,
        survey: Survey,
        label: str | None,
        kind: CheckpointKind,
        drop: Sequence[Ref],
        undoes: str | None = None,
    ) -> Saved:
        base, entries = self._latest, survey.entries
        self._survey = None  # a cancellation would leave the thread at work on it
        changed = await asyncio.to_thread(survey.differing_from, base.entries if base else {})
        self._survey = survey
        if base and kind == "automatic" and not await asyncio.to_thread(_matters, changed, base.entries, entries):
            return base
        self._latest = await store.save(
            entries, changed, base, label=label, kind=kind, scope=self._scope, drop=drop, undoes=undoes
        )
        survey.was_saved_as(self._latest.entries)
        return self._latest

    async def _compare(
        self,
        store: Store,
        checkpoint_id: str | None,
        busy: dict[str, str],
        hindrance: _Hindrance = WriteAccess.obstacle,
    ) -> _Compared:
        scan = await self._scan(store)
        saved = await self._load(store, await _find(store, checkpoint_id))
        # An undo must take away what the restore made, even where a .gitignore names that.
        sources = [await self._load(store, ref) for ref in store.refs if ref.id == saved.undoes]
        survey = await self._look(store, scan, [saved, *sources])
        return await self._against(store, survey, saved, busy, hindrance)

    async def _against(
        self, store: Store, survey: Survey, saved: Saved, busy: dict[str, str], hindrance: _Hindrance
    ) -> _Compared:
        past, access = (
            await self._past(store, saved),
            WriteAccess(store.user, saved.entries, survey.entries, survey.sealed),
        )
        found = await asyncio.to_thread(
            plan.compare, past, survey.entries, self._scope, busy, partial(hindrance, access)
        )
        return _Compared(survey, saved, access, found)

    async def _before_last_change(self, store: Store, survey: Survey, saved: Saved, below: str) -> Checkpoint | None:
        older = [ref for ref in store.refs if ref.kind != "undo" and ref.id != saved.checkpoint.id]
        for ref in reversed(older[-_FURTHEST_BACK:]):
            compared = await self._against(store, survey, await self._load(store, ref), {}, _only_the_owner)
            if any((step.path + "/").startswith(below) for step in compared.found.steps):
                return compared.saved.checkpoint
        return None

    async def _past(self, store: Store, saved: Saved) -> Past:
        files = ((path, entry) for path, entry in saved.entries.items() if path.endswith(IGNORE_FILE))
        blobs = {parent(path): entry.blob for path, entry in files if entry.kind is PathKind.FILE and not saved.undoes}
        scope = Coverage(self.root, saved.paths, saved.ignores, self._scope.credentials)
        return Past(saved.entries, scope, await read_patterns(store, blobs))

    async def _restore(self, checkpoint_id: str | None, patience: float, writing: asyncio.Event) -> Restored:
        busy: dict[str, str] = {}
        spare_undo: builtins.list[Ref] = []

        async def run(store: Store) -> Restored:
            survey, saved, access, found = await self._unlock(store, checkpoint_id, busy)
            source = saved.checkpoint.id
            undo = await self._save(store, survey, f"before restoring {source}", "undo", spare_undo, source)
            spare_undo[:] = store.refs[-1:]  # of no use if this attempt turns out stale
            writing.set()
            try:
                errors = await _apply(store, survey, access, found.steps, busy)
                store.deadline = time.monotonic() + patience
                survey = await _retry(lambda: self._look(store, wanted=[saved]), self.root)
            except ShellkeepError as error:
                way_back = f"Checkpoint {undo.checkpoint.id} has the files from before it."
                error.args = (f"The restore may be unfinished. {error} {way_back}",)
                raise
            return await asyncio.to_thread(_outcome, saved, undo, found, survey.entries, errors)

        return await self._attempt(run, "a restore", patience)

    async def _unlock(self, store: Store, checkpoint_id: str | None, busy: dict[str, str]) -> _Compared:
        """Compare, giving the owner back the access that a chmod took, since what is unreadable cannot be copied."""
        tried: set[str] = set()
        while True:
            compared = await self._compare(store, checkpoint_id, busy)
            if not (locked := [step for step in compared.found.steps if plan.is_locked(step)]):
                return compared
            busy.update((step.path, "now not readable, so it has no copy") for step in locked if step.path in tried)
            await store.run("restore", restore.unlock_job(step for step in locked if step.path not in tried))
            tried.update(step.path for step in locked)

    def _relative(self, path: str) -> str:
        if not path.startswith("/"):
            return path
        relative = posixpath.relpath(path, self.root)
        return path if relative.split("/")[0] == ".." else relative

    def _uncovered(self, survey: Survey, access: WriteAccess, paths: Sequence[str]) -> builtins.list[str]:
        at_risk = access.at_risk()
        lacking = at_risk | plan.holders([*survey.uncopied, *at_risk])

        def is_covered(absolute: str) -> bool:
            if (relative := self._relative(absolute)).startswith("/"):
                return False
            path = ROOT
            names = relative.split("/") if relative != ROOT else []
            for depth, name in enumerate(names, 1):
                path, is_folder = f"{path}/{name}", depth < len(names)
                if not (is_folder and path in survey.entries) and access.is_closed(parent(path)):
                    return False
                if entry := survey.entries.get(path):
                    if entry.kind not in (PathKind.FILE, PathKind.FOLDER):  # a write to a link lands somewhere else
                        return False
                elif self._scope.exclusion(path, is_folder) or is_ignored(path, is_folder, survey.ignore_files):
                    return False
            return path not in lacking

        return [path for path in paths if not is_covered(path)]


async def _retry(operation: Callable[[], Awaitable[_Result]], root: str) -> _Result:
    for attempt in range(_ATTEMPTS):
        try:
            return await operation()
        except Stale:
            await asyncio.sleep(random.uniform(0, 0.03 * attempt))
    raise ShellkeepError(f"Other sessions keep changing {to_text(root)} or its checkpoints. Try again.")


async def _apply(store: Store, survey: Survey, access: WriteAccess, steps: list[Step], busy: dict[str, str]) -> bytes:
    """Take the steps and return their error messages. Files that changed after their copy are added to `busy`."""
    if not steps:
        return b""
    nonce = secrets.token_hex(8)
    job = await asyncio.to_thread(restore.restore_job, steps, access, survey.stats)
    done = await store.run("restore", job, nonce=nonce)
    if (late := restore.busy_paths(done.stdout, steps, survey.entries, survey.stats)) is not None:
        busy.update(dict.fromkeys(late, "being written by a running process"))
        raise Stale
    store.epoch = nonce
    return done.stderr


def _only_the_owner(access: WriteAccess, step: Step) -> str | None:
    """No restore could take such a path off a diff."""
    return OWNER_DIFFERS if access.obstacle(step) == OWNER_DIFFERS else None


async def _find(store: Store, checkpoint_id: str | None) -> Ref:
    """By its id, or else by its label: a named one before an automatic one, and the newest of several."""
    for ref in reversed(store.refs):
        if ref.id == (checkpoint_id or "").strip() or (checkpoint_id is None and ref.kind != "undo"):
            return ref
    if wanted := (checkpoint_id or "").strip().casefold():
        labelled = [each for each in await store.checkpoints() if (each.label or "").strip().casefold() == wanted]
        if best := min(labelled, key=lambda each: (each.label != checkpoint_id, each.kind != "named"), default=None):
            return await _find(store, best.id)
    if checkpoint_id is None:
        raise InvalidRequest("This workspace has no checkpoint yet. Take one with session_checkpoint.")
    raise InvalidRequest(
        f"This workspace has no checkpoint with the id or label {checkpoint_id[:80]!r}; old automatic ones are pruned. "
        "session_checkpoints lists those that it has."
    )


def _matters(changed: list[str], then: Manifest, now: Manifest) -> bool:
    """Whether the differences are worth a checkpoint. Build products that come and go are not."""
    pairs = ((then.get(path), now.get(path)) for path in changed)
    return any(entry and entry.kind not in _TRIVIAL for pair in pairs if not same(*pair) for entry in pair)


def _outcome(saved: Saved, undo: Saved, found: Comparison, entries: Manifest, errors: bytes) -> Restored:
    steps = found.steps
    left = {path: f"NOT RESTORED: {why}" if why == UNWRITABLE else why for path, why in found.left.items()}
    cause = to_text(errors).strip().rpartition(": ")[2][:100] or "it changed again"
    failed, unowned = {}, {}
    for path, then, before in steps:
        if same(then, now := entries.get(path)):
            continue
        if then and now and not same(before, now) and same(then, now._replace(owner=then.owner)):
            unowned[path] = "restored, except for its owner"
        else:
            failed[path] = f"NOT RESTORED: {cause}"
    done = plan.changes([step for step in steps if step.path not in failed])
    reasons = plan.left_alone(entries, failed | left | unowned)
    return Restored(saved.checkpoint.id, len(done), undo.checkpoint.id, reasons=reasons)

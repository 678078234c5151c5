"""A folder on a target whose files can be saved, compared and brought back."""

import asyncio
import builtins
import contextlib
import posixpath
import random
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from shellkeep.errors import InvalidRequest, ShellkeepError
from shellkeep.gate.credentials import Credentials
from shellkeep.paths import parent
from shellkeep.quoting import to_text
from shellkeep.shell.machine import Machine
from shellkeep.shell.turn import Errand
from shellkeep.tasks import Tasks
from shellkeep.undo import Locked
from shellkeep.undo.checkpoints import plan, restore
from shellkeep.undo.checkpoints.access import OWNER_DIFFERS, UNWRITABLE, WriteAccess
from shellkeep.undo.checkpoints.diff import unified
from shellkeep.undo.checkpoints.kept import Kept
from shellkeep.undo.checkpoints.manifest import ROOT, Manifest, PathKind, same, shown
from shellkeep.undo.checkpoints.plan import Comparison, Step
from shellkeep.undo.checkpoints.reports import Altered, Diff, Plan, Restored, Taken
from shellkeep.undo.checkpoints.scope import Coverage, inside, is_ignored
from shellkeep.undo.checkpoints.store import WAIT, Checkpoint, Keeping, Ref, Saved, Stale, Store
from shellkeep.undo.checkpoints.survey import Survey
from shellkeep.undo.checkpoints.tracker import Compared, Tracker

MAX_LABEL_CHARS = 2000
_ATTEMPTS = 30
_FURTHEST_BACK = 20
_Result = TypeVar("_Result")


class Workspace:
    """`root` is absolute and free of symbolic links. A call raises Locked once it has waited `patience` seconds.

    `others` gives those of the server's other sessions, since one of them may have read these files already.
    """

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
        others: Callable[[], Iterable["Workspace"]] = tuple,
    ) -> None:
        self.root = root
        self.kept = Kept(machine, root)
        self._machine, self._others = machine, others
        self._scope = Coverage(root, paths, ignores, credentials)
        self.max_file_bytes, self.keep_automatic = max_file_bytes, keep_automatic
        self._lock = asyncio.Lock()
        self._holder = ""
        self._restores, self._looks = Tasks(), Tasks()
        self._ahead: asyncio.Task[float | None] | None = None
        self._tracker: Tracker | None = None
        self._recorded: dict[tuple[str, str], Altered] = {}

    @property
    def busy(self) -> Locked | None:
        """What another process's lock would make a call raise, if one has just been met."""
        return self._tracker.store.busy if self._tracker else None

    async def checkpoint(
        self,
        label: str | None = None,
        *,
        automatic: bool = False,
        patience: float = WAIT,
        foreseen: bool = False,
        by_errand: bool = False,
    ) -> Taken:
        """Save the files. If nothing changed since the latest checkpoint, an automatic one returns that instead.

        `foreseen` says that the caller has called `look_ahead`, and has waited for nobody since. With `by_errand`,
        the files are copied now, and the last step may be left for a command to take along.
        """
        if label is not None:
            if len(label) > MAX_LABEL_CHARS and not automatic:
                raise InvalidRequest(f"The label is longer than {MAX_LABEL_CHARS} characters. Shorten it.")
            label = label[:MAX_LABEL_CHARS].encode(errors="replace").decode()

        ahead, self._ahead = self._ahead, None
        seen = [await ahead] if ahead else []

        async def take(tracker: Tracker) -> Taken:
            survey = tracker.just_seen(seen.pop() if seen and foreseen else None) or await tracker.look()
            reasons = await asyncio.to_thread(plan.left_alone, survey.uncopied, {})
            if automatic and (latest := await tracker.unchanged_since(survey)):
                return Taken(latest.checkpoint.id, False, reasons=reasons)
            autos = [ref for ref in tracker.store.refs if ref.kind == "automatic"] if automatic else []
            drop = autos[: max(0, len(autos) + 1 - self.keep_automatic)]
            draft = await tracker.draft(survey, label, "automatic" if automatic else "named", drop)
            if not (errand := await tracker.save_errand(draft) if by_errand else None):
                await tracker.save(draft)
            return Taken(draft.saved.checkpoint.id, True, errand, reasons=reasons)

        return await self._attempt(take, "a checkpoint", patience)

    def look_ahead(self) -> None:
        """Begin the look for a checkpoint that is about to be asked for, beside the caller's other round trips."""

        async def look(tracker: Tracker) -> float:
            await tracker.look()
            return tracker.scanned_at

        async def attempt(earlier: asyncio.Task[float | None] | None) -> float | None:
            if earlier:
                await earlier
            with contextlib.suppress(ShellkeepError):  # the checkpoint meets that too, and tells it
                return await self._attempt(look, "a checkpoint", 0.01)
            return None

        self._ahead = self._looks.start(attempt(self._ahead))

    def expect(self, paths: Iterable[str]) -> None:
        """A hint that these absolute paths are about to be written. It makes the next look quicker."""
        if self._tracker:
            self._tracker.expected.update(f"./{path}" for path in map(self._relative, paths) if path[0] != "/")

    async def scan_errand(self) -> Errand | None:
        """The look that `altered` starts with, for the command to take along."""
        return await self._attempt(Tracker.scan_errand, "the record of a change", WAIT)

    async def altered(self, checkpoint_id: str, *, keep_as: str, patience: float = WAIT) -> Altered:
        """What changed since a checkpoint. The old and new contents stay in `kept` until `keep_as` is released."""

        async def record(tracker: Tracker) -> Altered:
            found = (await tracker.compare(checkpoint_id, {}, _nothing, keep_as)).found
            await tracker.store.keep(Keeping(keep_as, _blobs(found.steps)))
            return await asyncio.to_thread(_altered, found)

        by_restore = self._recorded.pop((checkpoint_id, keep_as), None)
        return by_restore or await self._attempt(record, "the record of a change", patience)

    async def list(self, *, patience: float = WAIT) -> builtins.list[Checkpoint]:
        """Newest first."""
        return await self._attempt(lambda tracker: tracker.store.checkpoints(), "a list", patience)

    async def diff(self, checkpoint_id: str | None = None, path: str | None = None, *, patience: float = WAIT) -> Diff:
        """What changed since a checkpoint, in the whole workspace or at and below `path`."""
        below = inside(self._relative(path), "path") + "/" if path else ""

        async def compare(tracker: Tracker) -> Diff:
            compared = await tracker.compare(checkpoint_id, {}, _only_the_owner)
            steps = [step for step in compared.found.steps if (step.path + "/").startswith(below)]
            left = {path: reason for path, reason in compared.found.left.items() if (path + "/").startswith(below)}
            files = await asyncio.to_thread(plan.changes, steps)
            earlier = None if steps or checkpoint_id else await _before_last_change(tracker, compared, below)
            text = await unified(tracker.store, steps)
            return Diff(files, text, compared.saved.checkpoint, earlier, reasons=plan.left_alone({}, left))

        return await self._attempt(compare, "a diff", patience)

    async def plan_restore(self, checkpoint_id: str | None = None, *, patience: float = WAIT) -> Plan:
        async def preview(tracker: Tracker) -> Plan:
            compared = await tracker.compare(checkpoint_id, {}, WriteAccess.obstacle)
            steps, left = compared.found
            reasons = await asyncio.to_thread(plan.left_alone, compared.survey.uncopied, left)
            unowned = [shown(step.path) for step in steps if compared.access.loses_owner(step)]
            earlier = None if steps or checkpoint_id else await _before_last_change(tracker, compared, "")
            changes = await asyncio.to_thread(plan.changes, steps)
            return Plan(compared.saved.checkpoint, changes, unowned, earlier, compared, reasons=reasons)

        return await self._attempt(preview, "a preview", patience)

    async def restore(
        self, checkpoint: Plan | str | None = None, *, keep_as: str | None = None, patience: float = WAIT
    ) -> Restored:
        """Bring the files back, after saving them as they are. Once it writes, cancelling does not stop it.

        A plan that was only just made spares a look. With `keep_as`, so does `altered` for the undo checkpoint.
        """
        writing = asyncio.Event()
        task = self._restores.start(self._restore(checkpoint, keep_as, patience, writing))
        try:
            return await asyncio.shield(task)
        finally:
            if not writing.is_set():
                task.cancel()

    async def close(self) -> None:
        """Wait for a restore whose caller has left."""
        await self._looks.cancel()
        await self._restores.wait()

    async def covers(
        self, paths: Sequence[str], *, but: tuple[str, ...] = (), patience: float = WAIT
    ) -> builtins.list[str]:
        """Those among the absolute `paths` that a restore would not bring back whole, `but` for paths that end so."""

        async def judge(tracker: Tracker) -> builtins.list[str]:
            survey = await tracker.look()
            access = WriteAccess(tracker.store.user, survey.entries, survey.entries, survey.sealed)
            return await asyncio.to_thread(self._uncovered, survey, access, paths, but)

        return await self._attempt(judge, "a preview", patience) if paths else []

    async def _attempt(self, operation: Callable[[Tracker], Awaitable[_Result]], what: str, patience: float) -> _Result:
        deadline = time.monotonic() + patience
        try:
            async with asyncio.timeout(patience):
                await self._lock.acquire()
        except TimeoutError:
            raise Locked(f"the checkpoints of {to_text(self.root)}", self._holder) from None
        try:
            self._holder = f"another call of this session, for {what}"
            if self._tracker is None:
                store = await Store.open(self._machine, self.root)
                self._scope.data_folder = store.data_folder
                self._tracker = Tracker(store, self._scope, self.max_file_bytes)
                idle = (each for each in self._others() if each._machine is self._machine and not each._lock.locked())
                self._tracker.learn_from(each._tracker for each in idle if each._tracker)
            tracker = self._tracker
            tracker.max_file_bytes = self.max_file_bytes
            tracker.store.wait_until(deadline, what)
            return await _retry(lambda: operation(tracker), self.root)
        finally:
            self._lock.release()

    async def _restore(
        self, checkpoint: Plan | str | None, keep_as: str | None, patience: float, writing: asyncio.Event
    ) -> Restored:
        busy: dict[str, str] = {}
        spare_undo: builtins.list[Ref] = []
        checkpoint_id = checkpoint.checkpoint.id if isinstance(checkpoint, Plan) else checkpoint
        planned = [checkpoint.basis] if isinstance(checkpoint, Plan) else []

        async def run(tracker: Tracker) -> Restored:
            basis, store = planned.pop() if planned else None, tracker.store
            compared = basis if basis and _holds(basis, tracker) else await _unlock(tracker, checkpoint_id, busy)
            saved, steps, source = compared.saved, compared.found.steps, compared.saved.checkpoint.id
            keeping = Keeping(keep_as, _blobs(steps)) if keep_as and steps else None
            label = f"before restoring {source}"
            undo = await tracker.save(await tracker.draft(compared.survey, label, "undo", spare_undo, source, keeping))
            spare_undo[:] = store.refs[-1:]  # of no use if this attempt turns out stale
            writing.set()
            try:
                errors = await _apply(store, compared, busy)
                store.deadline = time.monotonic() + patience
                tracker.expected = {step.path for step in steps if step.then and step.then.kind is PathKind.FILE}
                survey = await _retry(lambda: tracker.look([saved, undo]), self.root)
            except ShellkeepError as error:
                way_back = f"Checkpoint {undo.checkpoint.id} has the files from before it."
                error.args = (f"The restore may be unfinished. {error} {way_back}",)
                raise
            if keeping:
                done = (await tracker.against(survey, undo, {}, _nothing)).found
                if _blobs(done.steps) <= keeping.blobs:
                    self._recorded = {(undo.checkpoint.id, keeping.change): await asyncio.to_thread(_altered, done)}
            return await asyncio.to_thread(_outcome, saved, undo, compared.found, survey.entries, errors)

        return await self._attempt(run, "a restore", patience)

    def _relative(self, path: str) -> str:
        if not path.startswith("/"):
            return path
        relative = posixpath.relpath(path, self.root)
        return path if relative.split("/")[0] == ".." else relative

    def _uncovered(
        self, survey: Survey, access: WriteAccess, paths: Sequence[str], but: tuple[str, ...]
    ) -> builtins.list[str]:
        at_risk = access.at_risk()
        lacking = at_risk | plan.holders([*(path for path in survey.uncopied if not path.endswith(but)), *at_risk])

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


def _holds(basis: Compared, tracker: Tracker) -> bool:
    return tracker.just_seen(basis.scanned_at) is not None and not any(map(plan.is_locked, basis.found.steps))


async def _unlock(tracker: Tracker, checkpoint_id: str | None, busy: dict[str, str]) -> Compared:
    """Compare, giving the owner back the access that a chmod took, since what is unreadable cannot be copied."""
    tried: set[str] = set()
    while True:
        compared = await tracker.compare(checkpoint_id, busy, WriteAccess.obstacle)
        if not (locked := [step for step in compared.found.steps if plan.is_locked(step)]):
            return compared
        busy.update((step.path, "now not readable, so it has no copy") for step in locked if step.path in tried)
        await tracker.store.run("restore", restore.unlock_job(step for step in locked if step.path not in tried))
        tried.update(step.path for step in locked)


async def _apply(store: Store, compared: Compared, busy: dict[str, str]) -> bytes:
    """Take the steps and return their error messages. Files that changed after their copy are added to `busy`."""
    survey, access, steps = compared.survey, compared.access, compared.found.steps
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


def _nothing(access: WriteAccess, step: Step) -> None:
    """For a comparison that only tells what differs."""


async def _before_last_change(tracker: Tracker, compared: Compared, below: str) -> Checkpoint | None:
    older = [ref for ref in tracker.store.refs if ref.kind != "undo" and ref.id != compared.saved.checkpoint.id]
    for ref in reversed(older[-_FURTHEST_BACK:]):
        earlier = await tracker.against(compared.survey, await tracker.load(ref), {}, _only_the_owner)
        if any((step.path + "/").startswith(below) for step in earlier.found.steps):
            return earlier.saved.checkpoint
    return None


def _blobs(steps: list[Step]) -> set[str]:
    return {entry.blob for step in steps for entry in (step.then, step.now) if entry}


def _altered(found: Comparison) -> Altered:
    return Altered(found.steps, plan.changes(found.steps), reasons=plan.left_alone({}, found.left))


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

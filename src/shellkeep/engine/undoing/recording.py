"""One action's change, from the save before it runs to its entry in the history."""

import contextlib
import hashlib
import posixpath
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from shellkeep.engine.action import Action, Permit
from shellkeep.engine.call import Call
from shellkeep.engine.execution import Receipt, until
from shellkeep.engine.undoing.checkpointing import Checkpointing
from shellkeep.engine.undoing.closing import close_change, expire_soon, stamp
from shellkeep.engine.undoing.habits import gaps_in
from shellkeep.errors import LinkLost, ShellkeepError
from shellkeep.gate.git_work import Reach, reach_of, removals_in, revisions_in, without_git_paths
from shellkeep.gate.verdict import Risk, Source, Use, Verdict
from shellkeep.quoting import to_bytes
from shellkeep.results import Undo
from shellkeep.settings import MB
from shellkeep.shell.turn import Escort
from shellkeep.undo import Locked, NothingChanged
from shellkeep.undo.changes.history import Change, OpenChange
from shellkeep.undo.changes.record import LONGEST_ARGUMENT, ChangeRecord
from shellkeep.undo.changes.repository import discardable
from shellkeep.undo.changes.saving import NO_COPY, Saving, Summary, Wanted, saving_text
from shellkeep.undo.checkpoints import Workspace

_ANY_SIZE = 1 << 52


@dataclass(frozen=True)
class Prospect:
    undo: Undo
    lines: list[str]
    """For a preview."""
    trusted: bool


class Recording:
    """`key` makes its id, for a caller who must find it again from another process."""

    def __init__(self, call: Call, action: Action[Any], verdict: Verdict, *, key: str | None = None) -> None:
        self.call, self.action, self.verdict = call, action, verdict
        self.id = change_id_for(key) if key else f"chg-{secrets.token_hex(6)}"
        self.footprint = without_git_paths(verdict, action.footprint(verdict))
        if action.runs_text and self.footprint.touches:
            habits = gaps_in(action.shown, verdict, self._own_shell, action.shell)
            self.footprint = self.footprint._replace(gaps=(*self.footprint.gaps, *habits))
        self.saving: Saving | None = None
        self.record: ChangeRecord | None = None
        self.escort: Escort | None = None
        self._is_escorted = False
        """Whether the save itself is left to the escort."""
        self.prospect: Prospect | None = None
        self._entry: OpenChange | None = None
        self._checkpointing: Checkpointing | None = None

    @property
    def workspace(self) -> Workspace | None:
        return self.action.session.workspace if self.action.session else None

    @property
    def takes_checkpoint(self) -> bool:
        session = self.action.session
        return bool(session and session.workspace and session.auto_snapshot and self.action.runs_text)

    @property
    def has_paths(self) -> bool:
        """Whether there is anything for a record on the target."""
        return bool(self.footprint.touches or self.repositories) and not self.action.saves_itself

    @cached_property
    def repositories(self) -> dict[str, Reach]:
        named = dict.fromkeys(self.footprint.repositories, reach_of(self.verdict))
        if self.workspace and self.takes_checkpoint and self.footprint.gaps and not self.action.is_job:
            named.setdefault(self.workspace.root, "refs")  # any program may run git
        return named

    @property
    def bound(self) -> str | None:
        """The folder below which a change may be trusted."""
        route = self.action.route
        return self.action.workspace_root or (None if route.container else route.host.stacks)

    async def survey(self) -> Saving:
        """What a save would find. It keeps nothing."""
        if not self.has_paths:
            return Saving()
        try:
            record = await ChangeRecord.at(self.action.place.unconfined, f"chg-{secrets.token_hex(6)}")
            return await record.save(
                saving_text(self._wanted(), record.store, record.id, dry=True, tell=True), self._shell
            )
        except ShellkeepError:
            return Saving(gaps={"failed": [""]})

    async def save(self, *, tell: bool = False, escorted: bool = False) -> Saving:
        """What cannot be saved is a gap, and no error."""
        if self.saving is None:
            await self.action.before_save()
            self.saving = Saving()
            try:
                if (record := await self._begin()) and self.has_paths:
                    text = saving_text(await self._confine(self._wanted()), record.store, record.id, tell=tell)
                    if escorted and len(text) <= LONGEST_ARGUMENT:
                        self.escort, self._is_escorted = Escort([*self._shell, "-c", text], record.sealer), True
                    else:
                        self.saving = await record.save(text, self._shell)
            except LinkLost:
                raise
            except ShellkeepError:
                self.saving.gaps["failed"] = [""]
            except OSError:
                self.saving.gaps["disk"] = [""]
        return self.saving

    @property
    def has_copies(self) -> bool:
        return bool(self.saving and self.saving.record and NO_COPY.keys().isdisjoint(self.saving.gaps))

    @property
    def was_held(self) -> bool:
        """Whether the escort could not save, as on a target's first change, so that the command did not start."""
        return bool(self.escort and self.escort.held)

    async def save_anew(self, permit: Permit) -> None:
        """For a call that has not begun: its escort failed, or the files have changed since they were saved."""
        self._drop_entry()
        if self._checkpointing and self._checkpointing.fell_through(self.escort):
            async with until(permit.stop, self.why_unsaved):
                await self._checkpointing.take(foreseen=False, by_errand=False)
        self.saving, self.escort, self._is_escorted = None, None, False
        await self._prepare(permit, first=False)

    async def discard(self) -> None:
        """For a save whose call does not run now."""
        saving, self.saving = self.saving, None
        try:
            if self.record and saving and saving.record:
                await self.record.remove([self.id])
        except ShellkeepError:
            pass  # the sweep of old records gets it
        finally:
            self._drop_entry()

    def detach(self, **how: Any) -> None:
        """Leave the entry open, for whoever hears of the end. By default that is another program."""
        entry, self._entry = self._entry, None
        if entry:
            with contextlib.closing(entry), contextlib.suppress(OSError):
                entry.add(**how or {"handed_over": True})

    def hand_to_job(self, job_id: str) -> ChangeRecord | None:
        """The record that the job must seal. All that changes in a workspace while it runs is not the job's doing."""
        if not (self.saving and self.saving.record):
            self._drop_entry()
            return None
        self.detach(job=job_id, checkpoint=None)
        return self.record

    def _drop_entry(self) -> None:
        entry, self._entry = self._entry, None
        if entry:
            entry.delete()
            entry.close()

    @contextlib.asynccontextmanager
    async def around(self, permit: Permit) -> AsyncIterator[None]:
        """If it is cut short, its entry stays open, and the next look at the history closes it."""
        try:
            await self._prepare(permit)
            try:
                yield
            except LinkLost:
                raise
            except (NothingChanged, Locked):
                await self.discard()  # whatever differs now is another's doing
                raise
            except ShellkeepError as error:
                await self._close(permit)
                if permit.receipt.change_id:
                    error.args = (f"{error} What it changed is recorded as {self.id}.",)
                raise
            if self.action.goes_on:
                self.call.unfinished.append(partial(self._close_now, permit))
                self.detach()
            else:
                await self._close(permit)
        finally:
            self.release()

    async def _close_now(self, permit: Permit) -> Receipt:
        receipt = Receipt()
        with contextlib.suppress(ShellkeepError, OSError):  # change_list tries again
            change = self.call.core.history.find(self.id)
            self._entry = self.call.core.history.take_over(change) if change else None
            try:
                await self._close(replace(permit, receipt=receipt))
            finally:
                self.release()
        return receipt

    def release(self) -> None:
        if self._entry:
            self._entry.close()

    async def _prepare(self, permit: Permit, *, first: bool = True) -> None:
        action, workspace = self.action, self.workspace
        by_errand = action.takes_escort and action.route.is_far
        async with until(permit.stop, self.why_unsaved):
            if first and workspace and self.takes_checkpoint:
                label = self.call.redact_for_others(action.shown)
                self._checkpointing = Checkpointing(permit, workspace, label, is_all=bool(self.footprint.gaps))
                await self._checkpointing.take(foreseen=not permit.allowed.previewed, by_errand=by_errand)
            if workspace:
                workspace.expect(self._files_named())
            saving = await self.save(escorted=first and action.takes_escort)
            if self.record and saving.record and action.takes_escort:
                self.escort = Escort([], self.record.sealer)
            if self._checkpointing and by_errand:
                self.escort = self.escort or Escort([], "")
                await self._checkpointing.join(self.escort)
        if self._entry:
            more = {"approved_by": permit.allowed.by}
            more |= {"checkpoint": permit.receipt.checkpoint_id} if self.footprint.gaps else {}
            with contextlib.suppress(OSError):
                self._entry.add(**more)
                if self._is_durable:
                    self._entry.flush()
        if self.action.without_copies is not None and (lack := saving.lack):
            await self.discard()
            raise ShellkeepError(f"Could not back up {lack}. {self.action.without_copies}")

    def why_unsaved(self) -> str:
        if self.workspace and self.workspace.busy:
            return f"Nothing ran. {self.workspace.busy}"
        return "It timed out or was stopped while its files were saved, so nothing ran."

    def _files_named(self) -> Iterator[str]:
        for touch in self.footprint.touches:
            for name in (".", *(posixpath.basename(source.path) for source in touch.sources)):
                yield posixpath.normpath(posixpath.join(self.action.folder, touch.path, name))

    async def _begin(self) -> ChangeRecord | None:
        action, call = self.action, self.call
        if not (self.has_paths or action.saves_itself):
            return None
        self.record = await ChangeRecord.at(action.place.unconfined, self.id)
        change = Change(
            id=self.id,
            host=action.route.host.name,
            route=action.route.stored,
            user=action.place.facts.user,
            folder=call.redact(action.folder),
            tool=call.tool,
            command=call.redact_for_others(action.shown)[:2000],
            session=action.session.id if action.session else None,
            sandboxed=action.place.sandbox is not None,
            workspace=action.workspace_root,
            applied_with=call.redact_for_others(action.applied_with)[:200] if action.applied_with else None,
            keys_only=action.shows_keys_only,
            pushed=bool(self.footprint.pushes),
        )
        self._entry = call.core.history.begin(change)
        return self.record

    async def _close(self, permit: Permit) -> None:
        entry, record, receipt = self._entry, self.record, permit.receipt
        reports = self.escort.reports if self.escort else []
        if self._checkpointing and self._checkpointing.fell_through(self.escort):
            await self.discard()
            return
        if self._is_escorted and reports:
            self.saving = Saving.read(reports[0].stdout)
        if self.saving and (lack := self.saving.lack):
            receipt.notes.append(f"No copy was kept of {lack}, so an undo cannot bring that back.")
        if not (entry and record):
            return
        known = None
        if not (self._is_escorted or (self.saving and self.saving.record)):
            known = Summary()
        elif len(reports) == 1 + self._is_escorted and reports[-1].exit_code == 0:
            known = Summary.read(reports[-1].stdout)
        try:
            if self.action.saves_itself:
                entry.add(checkpoint=receipt.checkpoint_id)
            change = await close_change(
                self.call.core.history, entry, record, self.workspace, permit.redactor, summary=known
            )
        except (ShellkeepError, OSError) as error:
            receipt.notes.append(f"What it changed is not recorded yet, and change_list tries again: {error}")
            return
        if change:
            stamp(self.call, receipt, change)
            expire_soon(self.call.core, record, change)

    async def _confine(self, wanted: Wanted) -> Wanted:
        """To look at a work tree, git runs its filters, which must not get out of a sandbox."""
        place, repositories, dirty = self.action.place, dict(wanted.repositories), []
        for folder, reach in wanted.repositories.items():
            if place.sandbox and reach in ("files", "exposed", "ignored"):
                where = folder if folder.startswith("~") else posixpath.join(wanted.start, folder)
                dirty += await discardable(place.machine, where, reach, wanted.revisions)
                repositories[folder] = "state"
        return replace(wanted, repositories=repositories, discardable=dirty)

    def _wanted(self) -> Wanted:
        action, settings, place = self.action, self.call.core.settings, self.action.place
        shell = action.shell
        largest = _ANY_SIZE if action.saves_any_size else settings.checkpoint_file_mb * MB
        return Wanted(
            touches=self.footprint.touches,
            repositories=self.repositories,
            revisions=revisions_in(self.verdict),
            removals=list(removals_in(self.verdict)),
            start=action.folder,
            home=(shell and shell.state.values.get("HOME")) or place.facts.home,
            glob_options=[each for each in shell.state.options if _steers_globs(each)] if shell and self._globs else [],
            understood=not self.footprint.touches
            or all(each.exact or each.risk is Risk.READ for each in self.verdict.parts),
            bound=self.bound,
            confined=(place.sandbox.workspace or "/dev/null") if place.sandbox else None,
            file_bytes=largest if action.keeps_copies else -1,
            limit_kb=settings.undo_store_mb * 1024,
            spares_disk=not action.saves_any_size,
            durable=self._is_durable,
            copied=list(self._trees_copied()) if action.route.host.trusts_undo else (),
        )

    def _trees_copied(self) -> Iterator[Source]:
        for part in self.verdict.parts:
            for use in part.paths:
                if use.use is Use.COPY and use.recursive and any(touch.may_link for touch in part.touches):
                    yield from (Source(path, use.glob) for path in (use.path, *use.elsewhere))

    @property
    def _is_durable(self) -> bool:
        return self.verdict.risk is Risk.DESTRUCTIVE or not self.action.runs_text

    @property
    def _globs(self) -> bool:
        sources = [*self._trees_copied(), *(each for touch in self.footprint.touches for each in touch.sources)]
        return any(touch.glob for touch in self.footprint.touches) or any(each.glob for each in sources)

    @property
    def _own_shell(self) -> str:
        return self.action.shell.shell_path if self.action.shell else self.action.place.facts.shell

    @property
    def _shell(self) -> tuple[str, ...]:
        """Globs need the command's own kind of shell: bash and sh differ on them. With -p it reads no BASH_ENV."""
        path = self._own_shell
        return (path, "-p") if self._globs and "bash" in posixpath.basename(path) else ("sh",)


def change_id_for(key: str) -> str:
    return f"chg-{hashlib.sha256(to_bytes(key)).hexdigest()[:12]}"


def _steers_globs(option: str) -> bool:
    return option.startswith("shopt ") and "glob" in option and not option.endswith("failglob")

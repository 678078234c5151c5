"""Reading and writing a file."""

import asyncio
import contextlib
import posixpath
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from shellkeep.engine.action import Action, Judgement, Permit, Slow
from shellkeep.engine.actions.command import Command
from shellkeep.engine.call import Call
from shellkeep.engine.execution import until
from shellkeep.engine.pipeline import Case, carry_out, examine
from shellkeep.errors import InvalidRequest
from shellkeep.gate.analysis.paths import is_relied_on
from shellkeep.gate.policy import Allow
from shellkeep.gate.verdict import How, Part, Risk, Touch, Verdict
from shellkeep.quoting import to_text
from shellkeep.results import ExecResult, FileResult, both_streams

if TYPE_CHECKING:
    from shellkeep.files.service import Applied, Files, PlannedWrite, Validate

T = TypeVar("T")

_VALIDATE_SECS = 300
_RACES_RETRIED = 30
_TURN_SECS = 10


def files_for(action: Action[Any]) -> "Files":
    from shellkeep.files.service import Files

    return Files(
        action.place.machine,
        folder=action.folder,
        credentials=action.route.host.credentials,
        redactor=action.redactor,
        roots=action.route.host.file_roots,
        backups=action.place.machine.outside,
    )


@dataclass(kw_only=True, eq=False)
class FileRead(Action[FileResult]):
    path: str
    offset: int | None = None
    limit: int | None = None

    @property
    def shown(self) -> str:
        return f"read {self.path}"

    @property
    def blocks(self) -> Mapping[str, str | None]:
        return {"Read": self.path}

    async def judge(self, call: Call) -> Judgement:
        path, home = self.path, self.place.facts.home
        held = self.route.host.credentials.why(
            home + path[1:] if path.startswith("~/") else posixpath.join(self.folder, path)
        )
        part = Part(path, Risk.BLOCKED, f"{path} is {held}") if held else Part(path, Risk.READ, "reads a file")
        return Judgement(Verdict((part,)))

    async def run(self, permit: Permit) -> FileResult:
        page = await files_for(self).read(self.path, self.offset, self.limit)
        return FileResult(result=page) if isinstance(page, str) else FileResult(result=page.caption, picture=page)


@dataclass(kw_only=True, eq=False)
class KeysRead(Action[FileResult]):
    path: str

    @property
    def shown(self) -> str:
        return f"list the keys in {self.path}"

    @property
    def blocks(self) -> Mapping[str, str | None]:
        return {"Lists the keys in": self.path}

    async def judge(self, call: Call) -> Judgement:
        return Judgement(Verdict((Part(self.path, Risk.READ, "lists a dotenv file's keys"),)))

    async def run(self, permit: Permit) -> FileResult:
        from shellkeep.files.env import list_keys

        return FileResult(result=await list_keys(files_for(self), self.path, self.route.host.hide))


@dataclass(kw_only=True, eq=False)
class FileWrite(Slow[FileResult]):
    what: str
    plan: Callable[["Files"], Awaitable["PlannedWrite"]]
    whole: bool = False
    """It replaces all of the file, as `>` would."""
    keys_only: bool = False
    backup: bool = True
    validate: str | None = None
    change: "PlannedWrite" = field(init=False)
    _check: Case[ExecResult] | None = field(init=False, default=None)
    _may_be_escorted: bool = field(init=False, default=True)

    sure_change = "it writes a file"
    saves_any_size = True

    @property
    def shown(self) -> str:
        return self.what

    @property
    def commands(self) -> Sequence[str]:
        return [self.validate] if self.validate else ()

    @property
    def shows_keys_only(self) -> bool:
        return self.keys_only

    @property
    def identity(self) -> object:
        return self.change.path, self.change.before

    @property
    def blocks(self) -> Mapping[str, str | None]:
        return {"File": to_text(self.change.path), "Then checks with": self.validate, "Diff": self.change.diff}

    @property
    def takes_escort(self) -> bool:
        """A small write with nothing to check travels with its save, at its first try."""
        from shellkeep.files.writing import fits_a_turn

        old, new = self.change.old, self.change.new
        is_plain = not self.commands and self.place.machine is self.place.unconfined
        return self._may_be_escorted and is_plain and not (old and old.data == new.data) and fits_a_turn(new.data)

    def __post_init__(self) -> None:
        self.keeps_copies = self.backup

    async def attend(self, permit: Permit, work: Callable[[], Awaitable[FileResult]]) -> FileResult:
        """Writes to one file take turns, so that the record of one does not hold the next."""
        turn = permit.call.core.write_turns.setdefault((self.place.unconfined, self.change.path), asyncio.Lock())

        async def in_turn() -> FileResult:
            async with contextlib.AsyncExitStack() as held:
                with contextlib.suppress(TimeoutError):  # the target's own lock then names the holder
                    async with asyncio.timeout(_TURN_SECS):
                        await held.enter_async_context(turn)
                return await work()

        return await super().attend(permit, in_turn)

    async def judge(self, call: Call) -> Judgement:
        self.change = await self.plan(files_for(self))
        backed_up = "with a backup" if self.backup else "with NO backup"
        reason = "creates the file" if self.change.creates else f"changes the file, {backed_up}"
        written = Touch(self.change.path, How.WRITTEN, parents=True)
        parts = (Part(to_text(self.change.path), self._risk, reason, touches=(written,), exact=True),)
        if not self.validate:
            return Judgement(Verdict(parts))
        check = Command(
            text=self.validate,
            route=self.route,
            rules=self.rules,
            reached=self.place,
            folder=self.folder,
            timeout=_VALIDATE_SECS,
            blocking=True,
        )
        self._check = await examine(call.fork(), check)
        judged = self._check.judgement
        return replace(judged, verdict=Verdict(parts + judged.verdict.parts), notes=(), prints_secrets=False)

    @property
    def _risk(self) -> Risk:
        """A session's changes may run unasked, so there a write asks where a command that did the same would."""
        if not self.session or self.change.creates:
            return Risk.CHANGE
        truncates = self.whole and is_relied_on(self.change.path, self.place.facts.home, self.folder)
        return Risk.DESTRUCTIVE if truncates or not self.backup else Risk.CHANGE

    def invalid(self, call: Call, complaint: str) -> FileResult:
        raise InvalidRequest(f"validate is not a valid command, so nothing was written: {complaint}")

    def meanwhile(self) -> FileResult:
        return FileResult(result="The write is not finished yet.", **self.execution.still_going)

    async def run(self, permit: Permit) -> FileResult:
        from shellkeep.files import FileChanged

        call, previewed, recording = permit.call, permit.allowed.previewed, permit.recording
        assert recording
        files, check = files_for(self), partial(_run_check, self._check, permit) if self._check else None
        async with until(permit.stop, "The write was stopped before its end. Read the file, then try again."):
            for races_left in range(_RACES_RETRIED, -1, -1):
                try:
                    applied = await self.write(permit, files, check)
                    break
                except FileChanged:
                    # With no preview to hold to, edits that raced for one file simply take turns.
                    if previewed or not races_left:
                        raise
                    self.change = await self.plan(files)
                    await recording.save_anew(permit)
        call.record.diff(self.change.diff)
        shown = applied.summary if previewed else f"{applied.summary}\n{self.change.diff}"
        return FileResult(result=call.redact(shown), backup_id=applied.backup_id)

    async def write(self, permit: Permit, files: "Files", check: "Validate | None") -> "Applied":
        from shellkeep.files.writing import CheckFailed

        recording, self._may_be_escorted = permit.recording, False
        assert recording
        if recording.escort:
            record = recording.record if self.backup else None
            if applied := await files.apply_escorted(self.change, recording.escort, record):
                return applied
            await recording.save_anew(permit)
        kept_by = recording.id if recording.has_copies else None
        try:
            return await files.apply(self.change, backup=self.backup, validate=check, kept_by=kept_by)
        except CheckFailed as failure:
            if self._check and self._check.judgement.verdict.risk is not Risk.READ:
                failure.args = (f"{failure}\n{await self.take_out_of_use(permit)}",)
            raise

    async def take_out_of_use(self, permit: Permit) -> str:
        """A check that does more than read may have loaded the file that it then rejected."""
        return "If the check made a service load the file, reload that now. Given as `apply`, a reload is repeated."


async def run_covered(step: Case[T], permit: Permit) -> T:
    """A step of a larger action, whose verdict held the step's parts."""

    async def covered(_: object) -> Allow:
        return permit.allowed

    return await carry_out(step, covered)


async def _run_check(check: Case[ExecResult], permit: Permit) -> tuple[int, str]:
    done = await run_covered(check, permit)
    assert done.exit_code is not None
    return done.exit_code, both_streams(done.stdout or "", done.stderr or "")

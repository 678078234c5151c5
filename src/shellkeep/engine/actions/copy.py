"""Copying a file or folder. Each end is an action under its own host's rules, with a record of its own."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from shellkeep.engine.action import Action, Judgement, Permit, Slow
from shellkeep.engine.actions.files import files_for, run_covered
from shellkeep.engine.call import Call
from shellkeep.engine.execution import until
from shellkeep.engine.pipeline import examine
from shellkeep.engine.terms import Terms
from shellkeep.errors import InvalidRequest, LinkLost, Refused, ShellkeepError
from shellkeep.gate.classify import Context, classify_words
from shellkeep.gate.git_work import steers_git
from shellkeep.gate.verdict import How, Part, Risk, Touch, Verdict
from shellkeep.paths import is_within
from shellkeep.quoting import to_text, visible
from shellkeep.results import FileResult

if TYPE_CHECKING:
    from shellkeep.copying.ends import End, PlannedCopy
    from shellkeep.copying.transfer import Copied

_NAMES_SHOWN = 30


@dataclass(kw_only=True, eq=False)
class CopyOut(Action[None]):
    """The source's side: it is judged and recorded there, and `send` is what it then allows."""

    what: str
    path: str
    end: "End | None" = None
    send: Callable[[], Awaitable[None]] | None = None

    @property
    def shown(self) -> str:
        return self.what

    async def judge(self, call: Call) -> Judgement:
        if self.end is None:  # one look serves all the hosts of a group
            from shellkeep.copying.ends import look_at

            at = await files_for(self).locate(self.path)
            if at.kind != "folder":
                at.require_file()
            self.end = await look_at(self.place.machine, at, self.route.host.credentials)
        return Judgement(Verdict((Part(self.path, Risk.READ, "reads what is copied"),)))

    async def run(self, permit: Permit) -> None:
        assert self.send
        await self.send()


@dataclass(kw_only=True, eq=False)
class CopyIn(Slow[FileResult]):
    source: CopyOut
    to_path: str
    _plan: "PlannedCopy" = field(init=False)
    _saved: str = field(init=False)

    sure_change = "it writes a copy"

    @property
    def as_root(self) -> bool:
        return self.route.as_root or self.source.as_root

    @property
    def terms(self) -> tuple[Terms, ...]:
        return *super().terms, *self.source.terms

    @property
    def shown(self) -> str:
        return self.source.shown

    @property
    def identity(self) -> object:
        plan = self._plan
        return (
            self.source.route.host.traits,
            plan.source.shown,
            plan.destination.at.path,
            plan.destination.at.kind,
            plan.deleted,
        )

    @property
    def blocks(self) -> Mapping[str, str | None]:
        plan = self._plan
        return {
            "From": plan.source.shown,
            "To": plan.destination.at.shown,
            "Left out": "\n".join(_some(f"{name} ({why})" for name, why in plan.left_out.items())),
            "Deleted, as the source has no such file": "\n".join(_some(plan.deleted)),
            "Credential files that stay": "\n".join(_some(plan.kept)),
        }

    @property
    def brings_git_settings(self) -> bool:
        return any(map(steers_git, self._plan.source.names))

    async def judge(self, call: Call) -> Judgement:
        from shellkeep.copying.ends import plan_copy

        assert self.source.end
        source, to = self.source.end, await files_for(self).locate(self.to_path, to_write=True)
        if self.source.place.unconfined is self.place.unconfined and _nested(source.at.path, to.path):
            raise InvalidRequest(f"{to.shown} is the source, lies in it or holds it. Give another to_path.")
        if to.kind == source.at.kind == "folder" and self._is_vital(to.path):
            raise Refused(
                f"Refused: to_path is the copy's own name, so this would replace all of {to.shown}. "
                "Name a folder inside it."
            )
        self._plan = plan = await plan_copy(source, self.place.machine, to, self.route.host.credentials)
        risk, reason = {
            "missing": (Risk.CHANGE, "creates the copy"),
            "file": (Risk.CHANGE, "replaces the file"),
            "folder": (Risk.DESTRUCTIVE if plan.destination.names else Risk.CHANGE, "replaces the whole folder"),
        }[to.kind]
        touch = Touch(to.path, How.REPLACED, recursive=True, parents=True, may_link=plan.is_folder)
        return Judgement(Verdict((Part(to_text(to.path), risk, reason, touches=(touch,), exact=True),)))

    async def effects(self, call: Call, verdict: Verdict) -> list[str]:
        source = self._plan.source
        count = len(source.names) - len(self._plan.left_out) if self._plan.is_folder else 1
        return [f"Would copy {_files(count)}, about {_size(source.size)}."]

    async def before_save(self) -> None:
        from shellkeep.copying.ends import plan_again, state_of

        was = self._plan.destination
        self._saved = await state_of(was)  # first, so that whatever the new plan misses changes it
        self._plan = await plan_again(self._plan)
        if self._plan.destination.names and not was.names:  # it was not judged as destructive
            raise ShellkeepError(f"{was.shown} is no longer empty. Nothing was copied. Look at it, then try again.")

    def meanwhile(self) -> FileResult:
        return FileResult(result="The copy is not finished yet.", **self.execution.still_going)

    async def run(self, permit: Permit) -> FileResult:
        from shellkeep.copying.transfer import Transfer

        def withheld(name: str, is_folder: bool = False) -> str | None:
            if permit.allowed.by == "trust_undo" and not is_folder and steers_git(name):
                raise ShellkeepError("The source got a repository in the meantime. Nothing was copied. Try again.")
            return self._plan.withheld(name, is_folder)

        transfer, reading = Transfer(self._plan, self._saved, withheld, self._report), permit.call.fork()

        async with contextlib.AsyncExitStack() as stack:
            out = replace(self.source, reached=self.source.place, send=lambda: transfer.stage(stack))
            try:
                async with until(permit.stop, "The copy was stopped before its end, so nothing was copied."):
                    await run_covered(await examine(reading, out), permit)
            except (ShellkeepError, asyncio.CancelledError) as error:
                reading.record_failure(error)
                if permit.recording and not isinstance(error, LinkLost | asyncio.CancelledError):
                    await permit.recording.discard()  # whatever differs now is another's doing
                raise
            reading.record_end()
            copied = await transfer.place()
        permit.receipt.notes += copied.notes
        return FileResult(result=permit.redactor.redact(self._summary(copied)))

    def _is_vital(self, folder: str) -> bool:
        facts = self.place.facts
        removal = classify_words(["rm", "-r", "--", folder], Context(home=facts.home or None))
        return removal.wipes or folder in (facts.home, self.place.folder) or self._holds_workspace(folder)

    def _holds_workspace(self, folder: str) -> bool:
        return self.workspace_root is not None and is_within(self.workspace_root, folder)

    def _report(self, moved: int) -> None:
        self.execution.feed("stdout", f"{_size(moved)} of about {_size(self._plan.source.size)}\n".encode())

    def _summary(self, copied: "Copied") -> str:
        plan = self._plan
        checked = f"SHA-256 {copied.sha256}" if copied.sha256 else "checked by SHA-256"
        what = f"{_files(copied.files)}, " if plan.is_folder else ""
        lists: dict[str, Iterable[str]] = {
            "Left out": (f"{name} ({why})" for name, why in copied.left_out.items()),
            "Copied without setuid and setgid bits": copied.lost_set_id,
            "Deleted, as the source has no such file": plan.deleted,
            "Credential files that stayed": plan.kept,
        }
        lines = [f"{heading}: {', '.join(shown)}" for heading, names in lists.items() if (shown := _some(names))]
        opening = f"Copied {plan.source.shown} to {plan.destination.at.shown} ({what}{copied.size:,} bytes, {checked})."
        return "\n".join([opening, *lines])


def _nested(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def _some(names: Iterable[str]) -> list[str]:
    every = list(names)
    more = [f"and {len(every) - _NAMES_SHOWN:,} more"] if len(every) > _NAMES_SHOWN else []
    return [*(visible(to_text(name)) for name in every[:_NAMES_SHOWN]), *more]


def _files(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"


def _size(count: int) -> str:
    size, unit = next(
        (pair for pair in ((10**9, "GB"), (10**6, "MB"), (10**3, "kB")) if count >= pair[0]), (1, "bytes")
    )
    return f"{count / size:.3g} {unit}"

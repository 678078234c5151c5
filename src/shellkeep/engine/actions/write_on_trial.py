"""A write that cannot lock its caller out: `apply` puts it to use, and `verify` must pass over a fresh login."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from shellkeep.engine.action import Judgement, Permit
from shellkeep.engine.actions.command import Command
from shellkeep.engine.actions.files import FileWrite, run_covered
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import Case, examine
from shellkeep.engine.place import Place
from shellkeep.errors import InvalidRequest, Refused, ShellkeepError, TargetError
from shellkeep.gate.verdict import Verdict
from shellkeep.quoting import to_bytes, to_text
from shellkeep.results import ExecResult, both_streams

if TYPE_CHECKING:
    from shellkeep.files.service import Applied, Files, Validate
    from shellkeep.undo.trial import Trial, TrialState, Word

T = TypeVar("T")

_SETTLE_SECS = 0.3  # a reload often returns before the service has read the file
_LOGIN_PAUSES = (0.5, 1, 2, 4)  # few, since a host may ban who keeps failing
_GRACE_SECS = 20
_OUTPUT_CHARS = 2000


class _Rejected(Exception):
    """Why the new file does not stay, and the output that goes with that."""


@dataclass(kw_only=True, eq=False)
class Apply(ShellText[None]):
    """The guard on the target runs the text, so that it goes on if it cuts the link. `start` tells it to."""

    start: Callable[[], Awaitable[None]] = field(init=False)

    async def run(self, permit: Permit) -> None:
        await self.start()


@dataclass(kw_only=True, eq=False)
class WriteOnTrial(FileWrite):
    apply: str | None
    verify: str | None
    revert_after: int
    _apply: Case[None] | None = field(init=False, default=None)
    _verify: Case[ExecResult] | None = field(init=False, default=None)

    @property
    def commands(self) -> Sequence[str]:
        return [*super().commands, *filter(None, (self.apply, self.verify))]

    @property
    def applied_with(self) -> str | None:
        return self.apply

    @property
    def takes_escort(self) -> bool:
        """Its record must stay open until the trial has ended."""
        return False

    @property
    def blocks(self) -> Mapping[str, str | None]:
        blocks = dict(super().blocks)
        back = "removes the file again" if self.change.creates else "puts the old file back"
        again = "" if not self.apply else ", and runs apply again" if self.change.creates else ", and applies that"
        trial = {
            "Then applies it with": self.apply,
            "Then logs in afresh, and verifies with": self.verify or "the login alone",
            "Unless that passes": f"the host {back} within {self.revert_after} s{again}",
            "Diff": blocks.pop("Diff"),
        }
        return blocks | trial

    async def judge(self, call: Call) -> Judgement:
        if self.place.sandbox:
            raise InvalidRequest("apply and verify need a guard that outlives a sandbox. Use validate instead.")
        judgements = [await super().judge(call)]
        where: dict[str, Any] = {"route": self.route, "rules": self.rules, "reached": self.place, "folder": self.folder}
        if self.apply:
            self._apply = await examine(call.fork(), Apply(text=self.apply, **where))
        if self.verify:
            self._verify = await examine(call.fork(), Command(text=self.verify, blocking=True, **where))
        for name, case in (("apply", self._apply), ("verify", self._verify)):
            if case and case.judgement.complaint:
                raise InvalidRequest(
                    f"{name} is not a valid command, so nothing was written: {case.judgement.complaint}"
                )
            judgements += [case.judgement] if case else []
        return replace(
            judgements[0],
            verdict=Verdict(tuple(part for each in judgements for part in each.verdict.parts)),
            remotes={remote: rules for each in judgements for remote, rules in (each.remotes or {}).items()},
            secrets=[secret for each in judgements for secret in each.secrets],
            objection=next((each.objection for each in judgements if each.objection), None),
        )

    async def write(self, permit: Permit, files: "Files", check: "Validate | None") -> "Applied":
        from shellkeep.files.writing import CheckFailed, FileChanged, NotWritten
        from shellkeep.undo import Locked
        from shellkeep.undo.backups import digest
        from shellkeep.undo.trial import TrialTerms, armed

        change, shell = self.change, self.place.facts.shell
        mode = change.old.mode if change.old else None
        terms = TrialTerms(
            change.path, mode, digest(change.new.data), self.revert_after, self.folder, shell, self.apply or ":"
        )
        async with armed(self.place.machine, terms) as trial:
            try:
                applied = await super().write(permit, files, check)
            except (FileChanged, NotWritten, Locked, CheckFailed):
                await trial.drop()
                raise
            await _Proceedings(self, permit, trial).see_through(self._apply, self._verify)
        passed = "verify passed over a fresh login" if self.verify else "a fresh login works"
        return applied._replace(
            summary=f"{applied.summary} {'It is applied, and' if self.apply else 'It stays:'} {passed}."
        )

    async def take_out_of_use(self, permit: Permit) -> str:
        if not (self.apply and self._apply):
            return await super().take_out_of_use(permit)
        again = Command(text=self.apply, route=self.route, rules=self.rules, folder=self.folder, blocking=True)
        again.place, again.timeout = self.place, self.revert_after
        step = Case(self._apply.call, again, self._apply.judgement, self._apply.decision)
        try:
            done = await run_covered(step, permit)
        except Refused as refusal:
            return f"apply could not run on the old file, so a service may still have the new one. Of apply: {refusal}"
        return f"apply then ran on the old file, with exit code {done.exit_code}."


class _Proceedings:
    """From the written file to the guard's last word."""

    def __init__(self, write: WriteOnTrial, permit: Permit, trial: "Trial") -> None:
        self._write, self._permit, self._trial = write, permit, trial
        self._deadline = time.monotonic() + write.revert_after
        self._old_link_works = True
        self._last: TrialState | None = None
        self._apply_redactor = permit.redactor

    async def see_through(self, apply: Case[None] | None, verify: Case[ExecResult] | None) -> None:
        try:
            async with asyncio.timeout(self._write.revert_after):
                await self._put_to_use(apply)
                await asyncio.sleep(_SETTLE_SECS if apply else 0)
                if await self._afresh(partial(self._verify_and_keep, verify)):
                    return
            raise TimeoutError
        except TimeoutError:
            why, output = f"It was not verified within {self._write.revert_after} s (revert_after)", ""
        except TargetError as error:
            why, output = "A fresh login failed", str(error)
        except _Rejected as rejected:
            why, output = rejected.args
        except (ShellkeepError, asyncio.CancelledError):
            self._write.place.machine.chores.start(self._tell_to_revert())
            raise
        await self._roll_back(why, output)

    async def _put_to_use(self, apply: Case[None] | None) -> None:
        if apply is None:
            await self._trial.start()
            return
        assert isinstance(apply.action, Apply)
        apply.action.start = self._trial.start
        if apply.judgement.prints_secrets:
            self._apply_redactor = self._apply_redactor.of_secret_store()
        try:
            await run_covered(apply, self._permit)
            state = await self._wait("", "status")
        except BaseException as error:
            apply.call.record_failure(error)
            if isinstance(error, Refused):
                name = self._write.change.place.shown
                error.args = (
                    f"{name} was written, but apply could not run, so the host puts the old file back. "
                    f"Of apply: {error}",
                )
            raise
        apply.call.record.output("stdout", self._masked(state.output))
        apply.call.record_end(state.applied)
        if state.outcome and time.monotonic() >= self._deadline - 1:
            raise TimeoutError
        if state.applied != 0:
            raise _Rejected(f"apply failed with exit code {state.applied}", self._masked(state.output))

    def _masked(self, output: str) -> str:
        """What apply printed comes from the guard, and not through a command's own capture."""
        return to_text(self._apply_redactor.mask(to_bytes(output)))

    async def _verify_and_keep(self, verify: Case[ExecResult] | None, fresh: Place) -> bool:
        if verify:
            verify.action.place = fresh
            try:
                done = await run_covered(verify, self._permit)
            except Refused as refusal:
                raise _Rejected("verify could not run", f"Of verify: {refusal}") from None
            if done.exit_code:
                output = both_streams(done.stdout or "", done.stderr or "")
                raise _Rejected(f"verify failed with exit code {done.exit_code}", output)
        if (await self._trial.ask(fresh.machine, "keep", until="outcome")).outcome != "kept":
            return False
        await self._trial.forget(fresh.machine)
        return True

    async def _afresh(self, work: Callable[[Place], Awaitable[T]]) -> T:
        """A service that restarts needs a moment before it takes logins again."""
        pauses = iter(_LOGIN_PAUSES)
        async with contextlib.AsyncExitStack() as stack:
            while True:
                try:
                    fresh = await stack.enter_async_context(self._write.route.afresh())
                except TargetError:
                    if (pause := next(pauses, None)) is None or time.monotonic() + pause + 1 > self._deadline:
                        raise
                    await asyncio.sleep(pause)
                else:
                    return await work(fresh)

    async def _wait(self, word: "Word", until: Literal["status", "outcome"]) -> "TrialState":
        """Over the old link while that works, and else over new ones."""

        async def ask_at(place: Place) -> "TrialState":
            state = await self._trial.ask(place.machine, word, until=until)
            while not (state.outcome or (until == "status" and state.applied is not None)):
                self._last = state
                state = await self._trial.ask(place.machine, until=until)
            if until == "outcome" and state.outcome != "torn" and not state.has_later_content:
                await self._trial.forget(place.machine)
            return state

        if self._old_link_works:
            with contextlib.suppress(TargetError):
                return await ask_at(self._write.place)
            self._old_link_works = False
        return await self._afresh(ask_at)

    async def _tell_to_revert(self) -> None:
        with contextlib.suppress(TargetError):
            await self._trial.ask(self._write.place.machine, "revert", until="outcome")

    async def _roll_back(self, why: str, output: str) -> None:
        from shellkeep.files.writing import CheckFailed

        state = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(max(0, self._deadline - time.monotonic()) + _GRACE_SECS):
                while state is None:
                    try:
                        state = await self._wait("revert", "outcome")
                    except TargetError:  # locked out, until the guard has done its work
                        await asyncio.sleep(max(1, self._deadline - time.monotonic()) + 1)
        if state and state.outcome == "kept":  # the word got through, and its answer did not
            return
        state = state or self._last
        outputs = [output, self._masked(state.second_output) if state and state.reapplied else ""]
        shown = (self._permit.redactor.redact(text).strip()[-_OUTPUT_CHARS:] for text in outputs)
        raise CheckFailed("\n".join(filter(None, [f"{why}{self._outcome(state)}", *shown])))

    def _outcome(self, state: "TrialState | None") -> str:
        write, folder = self._write, self._trial.folder
        name = write.change.place.shown
        back = f", so {name} was {'removed again' if write.change.creates else 'restored to its old content'}"
        if state is None or not (state.outcome or state.is_put_back):
            return (
                f", and the host gives no answer now. It rolls {name} back by itself {write.revert_after} s after "
                "apply began, which could not be confirmed. Check it with server_hosts."
            )
        later = f" It had changed meanwhile, and that content is in {folder}/later." if state.has_later_content else ""
        match state.outcome:
            case "overtaken":
                return f". {name} has been changed by something else since, so it was left as it is. Read it again."
            case "torn":
                return f", and {name} could NOT be put back. The old content is in {folder}/old."
            case "":
                return f"{back}. apply is running again, and has not ended.{later}"
        if not write.apply:
            return f"{back}.{later}"
        ended = f"but FAILED with exit code {state.reapplied}" if state.reapplied else "with success"
        return f"{back}. apply ran again, {ended}.{later}"

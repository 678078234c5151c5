"""Running a command: in a session, by itself, or as a background job."""

import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shellkeep.engine.action import Judgement, Permit, Slow
from shellkeep.engine.actions.background import start_job
from shellkeep.engine.actions.shell_text import ShellText
from shellkeep.engine.call import Call
from shellkeep.engine.hops.container import end_inside
from shellkeep.engine.housekeeping import housekeeping_in
from shellkeep.engine.sessions import Session
from shellkeep.errors import Refused
from shellkeep.gate.policy import Refuse, decide
from shellkeep.gate.verdict import Risk, Use
from shellkeep.output.capture import Capture, Rendered
from shellkeep.probes.inspection import check
from shellkeep.quoting import to_bytes
from shellkeep.results import ExecResult
from shellkeep.shell.oneshot import run_once
from shellkeep.shell.outcome import Outcome
from shellkeep.shell.turn import Escort, Sink, discard

DEFAULT_TIMEOUT_SECS = 3600
_SYNTAX_ERROR = 2
_DEFINED = re.compile(r"(?<![\w.-])([\w.-]++)[ \t]*\([ \t]*\)|\b(?:function|alias)[ \t]+([\w.-]+)")


@dataclass(kw_only=True, eq=False)
class Command(ShellText[ExecResult], Slow[ExecResult]):
    background: bool = False
    keep_output: bool = True
    stands_alone: bool = False
    """Nothing else is done on the strength of its verdict, so a read's last check may wait until it is sent."""
    _guard: Escort | None = field(init=False, default=None)

    holds_session = alike_everywhere = True

    def __post_init__(self) -> None:
        if not (self.timeout or self.background):
            self.timeout = DEFAULT_TIMEOUT_SECS

    async def judge(self, call: Call) -> Judgement:
        if self.session and not (self.route.is_far or self.background):
            await self.session.shell.rouse()
        judged = await super().judge(call)
        if self.session:
            self.housekeeping = await housekeeping_in(self.text, judged.verdict, self.session, self.folder)
        return judged

    @property
    def is_job(self) -> bool:
        return self.background

    @property
    def takes_escort(self) -> bool:
        return not self.background and self.place.machine is self.place.unconfined

    @property
    def takes_guard(self) -> bool:
        return self.stands_alone and self.takes_escort and self.route.is_far and not self.as_root

    def invalid(self, call: Call, complaint: str) -> ExecResult:
        """As the shell itself would answer."""
        capture = Capture(call.core.store, call.redactor, self.budget)
        capture.feed("stderr", to_bytes(complaint))
        if self.shell:
            self.shell.status = _SYNTAX_ERROR
        return self._result(call, capture.finish(), _SYNTAX_ERROR)

    def meanwhile(self) -> ExecResult:
        so_far, job_id, note = self.execution.unseen(), self.execution.job_id, self.execution.capture.note
        return ExecResult(
            status="running", job_id=job_id, stdout=so_far.text or None, output_id=so_far.output_id, note=note
        )

    async def attend(self, permit: Permit, work: Callable[[], Awaitable[ExecResult]]) -> ExecResult:
        return await (work() if self.background else super().attend(permit, work))

    async def run(self, permit: Permit) -> ExecResult:
        if self.background:
            return await self._in_background(permit)
        execution, began = self.execution, time.monotonic()
        sink = execution.feed if self.keep_output else discard
        attempt = partial(self._in, self.session) if self.session else self._alone
        self._guard = Escort(permit.judgement.guard, "") if permit.judgement.guard else None
        outcome = await attempt(sink, permit)
        if self._guard and self._guard.held and not outcome.stopped:
            await self._check_in_full(permit)
            outcome = await attempt(sink, permit)
        if permit.recording and permit.recording.was_held and not outcome.stopped:
            await permit.recording.save_anew(permit)
            outcome = await attempt(sink, permit)
        output = execution.conclude(outcome)
        result = self._result(permit.call, output, execution.exit_code)
        result.timed_out, result.duration_ms = execution.timed_out, round((time.monotonic() - began) * 1000)
        if sandbox := self.place.sandbox:
            permit.receipt.notes += await sandbox.causes.explain(
                self.place.unconfined.script, output.stdout, output.stderr, failed=bool(result.exit_code), began=began
            )
        return result

    async def _check_in_full(self, permit: Permit) -> None:
        context, self._guard = self.context(permit.call), None
        verdict, _ = await check(permit.judgement.verdict, self.place.machine, context, check_git_config=False)
        if verdict.risk is not Risk.READ:
            permit.call.judged(verdict)
            decision = decide(verdict, self.rules)
            raise Refused(decision.reason if isinstance(decision, Refuse) else f"Nothing ran: {verdict.reasons[0]}.")

    async def _in_background(self, permit: Permit) -> ExecResult:
        folder = permit.call.redact(self.folder)
        if self.session and self.session.current:
            permit.receipt.notes.append(
                f"The job starts in {folder}, with the variables from before the command that still runs."
            )
        return ExecResult(status="running", job_id=await start_job(self, permit), cwd=folder)

    async def _alone(self, sink: Sink, permit: Permit) -> Outcome:
        outcome = await run_once(self.place.machine, self.script, self.folder, sink, permit.stop, **self._kind(permit))
        if outcome.stopped and self.inside:
            await end_inside(self.route.host, *self.inside)
        return outcome

    async def _in(self, session: Session, sink: Sink, permit: Permit) -> Outcome:
        verdict, credentials = permit.judgement.verdict, self.route.host.credentials
        self.execution.tag = session.shell.tag
        if verdict.risk is Risk.DESTRUCTIVE:
            session.destructive_names.update(name for found in _DEFINED.findall(self.text) for name in found if name)
        try:
            return await session.shell.run(self.text, sink, permit.stop, **self._kind(permit))
        finally:
            sourced = (path.path for part in verdict.parts for path in part.paths if path.use is Use.SOURCE)
            session.learn_secrets(sourced_credentials=any(map(credentials.why, sourced)))

    def _kind(self, permit: Permit) -> dict[str, Any]:
        verdict = permit.judgement.verdict
        return {
            "is_read": verdict.risk is Risk.READ,
            # Our relays would stay behind as zombies where there is no init, so there only a visible `&` gets them.
            "may_detach": verdict.may_detach and self.place.has_init,
            "escort": permit.recording.escort if permit.recording else self._guard,
        }

    def _result(self, call: Call, output: Rendered, exit_code: int | None) -> ExecResult:
        return ExecResult(
            stdout=output.stdout,
            stderr=output.stderr,
            exit_code=exit_code,
            duration_ms=0,
            cwd=call.redact(self.shell.state.folder if self.shell else self.folder),
            truncated=output.truncated,
            timed_out=False,
            output_id=output.output_id,
            lines_seen=output.lines_seen,
            lines_kept=output.lines_kept,
        )

"""The way of one command: gate, audit, checkpoint, target, and its output back through the capture."""

import asyncio

from shellkeep.audit.log import Record
from shellkeep.engine.background import start_job
from shellkeep.engine.call import Call
from shellkeep.engine.execution import Execution
from shellkeep.engine.gatekeeper import Command, Judgement, admit
from shellkeep.engine.sessions import Session
from shellkeep.errors import ShellkeepError
from shellkeep.gate.verdict import Risk, Use, Verdict
from shellkeep.output.budget import Budget
from shellkeep.quoting import to_bytes
from shellkeep.results import RunResult, both_streams
from shellkeep.shell.channel import discard
from shellkeep.shell.oneshot import run_once
from shellkeep.shell.outcome import Outcome

DEFAULT_TIMEOUT_SECS = 3600
_SYNTAX_ERROR = 2


async def run(
    call: Call, command: Command, *, timeout: float | None, budget: Budget | None = None, background: bool = False
) -> RunResult:
    """A command that keeps no state, from the gate to its reply."""
    judgement = await admit(call, command)
    if background and not judgement.syntax_error:
        job_id = await start_job(call, command, judgement, timeout)
        return RunResult(status="running", job_id=job_id, result=job_notice(job_id))
    execution = start(call, command, judgement, timeout=timeout or DEFAULT_TIMEOUT_SECS, budget=budget)
    await execution.wait(call)
    return run_result(execution)


def start(
    call: Call,
    command: Command,
    judgement: Judgement,
    *,
    timeout: float,
    budget: Budget | None = None,
    keep_output: bool = True,
    slots: asyncio.Semaphore | None = None,
) -> Execution:
    """Start a command that the gate has admitted."""
    place, session, verdict = command.place, command.session, judgement.verdict
    is_read = verdict.risk is Risk.READ
    # Our relays would stay behind as zombies in a container with no init, so there only a visible `&` gets them.
    may_detach = verdict.may_detach and not place.container
    call.record.started(required=not is_read)

    async def work(execution: Execution) -> Outcome:
        sink, stop = execution.feed if keep_output else discard, execution.stop_signal
        execution.notes += [*judgement.notes, *place.host.take_notices()]
        if judgement.syntax_error:
            sink("stderr", to_bytes(judgement.syntax_error))
            if session:
                session.shell.status = _SYNTAX_ERROR
            return Outcome(_SYNTAX_ERROR)
        if session is None:
            outcome = await run_once(
                place.machine, command.script, command.folder, sink, stop, is_read=is_read, may_detach=may_detach
            )
            if outcome.stopped and command.inside:
                await place.host.end_inside(*command.inside)
            return outcome
        execution.tag = session.shell.tag
        if not is_read:
            execution.checkpoint_id = await snapshot(session, command.text, execution.record, execution.notes)
        try:
            return await session.shell.run(command.text, sink, stop, is_read=is_read, may_detach=may_detach)
        finally:
            session.learn_secrets(sourced_credentials=_sources_credentials(call, verdict))
            execution.folder = session.shell.state.folder

    redactor = session.redactor if session else place.redactor
    if judgement.secrets:
        redactor = redactor.including(judgement.secrets)
    return Execution(call, place, command.text, work, redactor=redactor, timeout=timeout, budget=budget, slots=slots)


async def snapshot(session: Session, label: str, record: Record, notes: list[str]) -> str | None:
    """Take the session's automatic checkpoint. A failure goes into `notes`, and does not stop the command."""
    if not (session.workspace and session.auto_snapshot):
        return None
    label = session.redactor.redact(label)
    try:
        taken = await session.workspace.checkpoint(label, automatic=True)
    except ShellkeepError as error:
        notes.append(f"No checkpoint could be taken before this command, so it cannot be undone: {error}")
        return None
    if taken.created:
        record.checkpoint(taken.id, label)
    return taken.id


def run_result(execution: Execution) -> RunResult:
    if execution.job_id and not execution.task.done():
        so_far = execution.unseen()
        notice = job_notice(execution.job_id, foreground=True)
        result = f"{so_far.text.rstrip()}\n{notice}".lstrip("\n")
        return RunResult(status="running", job_id=execution.job_id, result=result, output_id=so_far.output_id)
    output = execution.ended()
    return RunResult(
        result=both_streams(output.stdout, output.stderr),
        exit_code=execution.exit_code,
        timed_out=execution.timed_out or None,
        truncated=output.truncated or None,
        output_id=output.output_id,
        lines_seen=output.lines_seen,
        lines_kept=output.lines_kept,
        note=execution.note,
    )


def job_notice(job_id: str, *, foreground: bool = False) -> str:
    opening = f"Still running, now as job {job_id}, until its timeout." if foreground else f"Started job {job_id}."
    return f"{opening} Use server_job to wait for it, read its output or stop it."


def _sources_credentials(call: Call, verdict: Verdict) -> bool:
    paths = (path for part in verdict.parts for path in part.paths)
    return any(path.use is Use.SOURCE and call.core.credentials.why(path.path) for path in paths)

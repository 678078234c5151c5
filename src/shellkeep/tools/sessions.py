import asyncio
from typing import Annotated

from pydantic import Field

from shellkeep.engine.actions.command import Command
from shellkeep.engine.actions.ending import end_own_work
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import perform
from shellkeep.quoting import to_text
from shellkeep.results import ExecResult, SessionDestroyed, SessionEntry, SessionList
from shellkeep.shell.outcome import survivor_notes
from shellkeep.tools.arguments import REQUIRED, Background, Confirm, OutputBudget, SessionId, ShellCommand
from shellkeep.tools.default_session import session_for
from shellkeep.tools.replies import job_notice


async def session_exec(
    call: Call,
    session_id: SessionId = None,
    command: ShellCommand = REQUIRED,
    timeout_secs: Annotated[
        float | None, Field(gt=0, le=3600, description="Seconds until killed (default 3600; none in background)")
    ] = None,
    budget: OutputBudget = None,
    background: Background = False,
    confirm: Confirm = False,
) -> ExecResult:
    """Run a shell command in a session, keeping its folder, variables and functions. Reads run at once; risky
    commands return a preview. After 45 s it answers `running`: follow it with server_job. There is no stdin: for
    prompts and REPLs use session_terminal."""
    check_text(command)
    session = await session_for(call, session_id)
    if budget:
        budget.check()
    budget = budget or session.budget
    action = Command(
        text=command, stands_alone=True, timeout=timeout_secs, budget=budget, background=background, **session.setting
    )
    async with session.turn(call.time_left, beside_job=background):
        result = await perform(call, action)
    if result.job_id:
        busy = None if background else "The session is busy until then."
        result.note = " ".join(filter(None, [job_notice(result.job_id), busy, result.note]))
    return result


async def session_list(call: Call) -> SessionList:
    """List this server's open sessions, each with its folder and what it is busy with. Changes nothing."""
    call.looks("list sessions")
    entries = [
        SessionEntry(
            session_id=session.id,
            transport=session.transport,
            host=session.route.host.name,
            container=session.route.container,
            pod=str(pod) if (pod := session.route.host.pod) else None,
            as_root=session.route.as_root or None,
            shell=session.shell.shell,
            cwd=session.redactor.redact(to_text(session.shell.state.folder)),
            workspace=session.root and session.redactor.redact(to_text(session.root)),
            sandbox=bool(session.place.sandbox) or None,
            busy=session.busy,
            command=session.current.label if session.current else None,
            job_id=session.current.job_id if session.current else None,
        )
        for session in call.core.sessions.open.values()
    ]
    return SessionList(sessions=entries)


async def session_destroy(call: Call, session_id: SessionId = None) -> SessionDestroyed:
    """End a session and kill what still runs in it. Its background jobs and checkpoints stay."""
    sessions = call.core.sessions
    if not session_id:
        session_id = (await session_for(call, None)).id
    if session_id.strip() not in sessions.open:
        return SessionDestroyed(destroyed=False, note="There is no such open session. See session_list.")
    session = sessions.get(session_id)
    survivors = await end_own_work(
        call, f"destroy session {session.id}", session, lambda: asyncio.shield(sessions.end(session, "was destroyed"))
    )
    return SessionDestroyed(destroyed=True, note=" ".join(survivor_notes(survivors)) or None)

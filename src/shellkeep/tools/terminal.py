from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from shellkeep.engine.action import Operation, Permit
from shellkeep.engine.actions.ending import end_own_work
from shellkeep.engine.actions.shell_text import check_text
from shellkeep.engine.actions.terminal import StartProgram, TypeLines
from shellkeep.engine.call import Call
from shellkeep.engine.pipeline import perform
from shellkeep.engine.sessions import Session
from shellkeep.errors import ConfirmationRequired, InvalidRequest, ShellkeepError
from shellkeep.gate.verdict import Part, Risk
from shellkeep.output.patterns import compile_pattern
from shellkeep.output.text import REPLACED
from shellkeep.results import Result, TerminalResult
from shellkeep.shell.outcome import survivor_notes
from shellkeep.tools.arguments import Confirm, SessionId
from shellkeep.tools.default_session import session_for

if TYPE_CHECKING:
    from shellkeep.shell.terminal import Terminal

_WAIT_FOR_SECS = 30


async def session_terminal(
    call: Call,
    session_id: SessionId = None,
    command: Annotated[str | None, Field(description="Start this program")] = None,
    input: Annotated[str | None, Field(description="Text to type; adds no Enter")] = None,
    keys: Annotated[
        list[str] | None, Field(description="Pressed after input: Enter, Tab, Up, Ctrl-C, Ctrl-D...")
    ] = None,
    wait_for: Annotated[str | None, Field(description="Regex to wait up to 30 s for (default: a still screen)")] = None,
    close: Annotated[bool, Field(description="End the running program (default false)")] = False,
    confirm: Confirm = False,
) -> TerminalResult:
    """Drive an interactive program (prompt, REPL, debugger, editor) on a session's terminal, and return the screen.
    Starting one counts as a change, and lines typed to a shell pass the gate. Otherwise use session_exec."""
    session = await session_for(call, session_id)
    call.redactor = session.redactor
    if command is not None:
        check_text(command)
    if wait_for:
        compile_pattern(wait_for)
    notes: list[str | None] = []
    async with session.terminal_lock:
        if command is not None:
            if session.terminal and session.terminal.running and not close:
                raise InvalidRequest("A program already runs on this session's terminal. Pass close=true to end it.")
            async with session.turn(call.time_left, beside_job=True):
                notes.append((await perform(call, StartProgram(text=command, **session.setting))).note)
        terminal = session.terminal
        if terminal is None:
            raise InvalidRequest("This session has no terminal. Pass command to start a program on one.")
        if command is None and not (input or keys):
            call.looks("close the terminal" if close else "look at the terminal", session)
        call.redactor = session.terminal_redactor or session.redactor
        if input or keys:
            typing = _type if command is None else _type_at_start
            notes.append(await typing(call, session, terminal, input, keys or []))
        patience = min(_WAIT_FOR_SECS, call.time_left)
        screen = await (terminal.screen(wait_for, patience) if wait_for else terminal.screen())
        shown, repeated = screen.text, terminal.last_sent == (screen.text, screen.running)
        if shown and repeated and call.caller.is_agent and not (screen.matched or close or input == ""):
            shown = ""
            notes.append('The screen is unchanged. input="" shows it again.')
        else:
            call.record.output("stdout", shown + "\n")
        if screen.matched is False:
            notes.append("wait_for did not match.")
        if "\ufffd" in screen.text:
            notes.append(REPLACED)
        running = screen.running
        if close and command is None:
            session.terminal, running, closing = None, False, call.fork() if input or keys else call
            notes += survivor_notes(await end_own_work(closing, "close the terminal", session, terminal.close))
            closing.record_end()
        terminal.last_sent = screen.text, screen.running
    call.record_end(screen.exit_code, left_running=running)
    note = call.redact(" ".join(filter(None, notes))) or None
    return TerminalResult(
        screen=shown, running=running, exit_code=screen.exit_code, output_id=screen.output_id, note=note
    )


async def _type_at_start(
    call: Call, session: Session, terminal: "Terminal", text: str | None, keys: list[str]
) -> str | None:
    # The program runs already, so this call can no longer answer with a preview, nor a yes for it cover the input.
    part = call.fork()
    await terminal.screen()
    try:
        note = await _type(part, session, terminal, text, keys)
    except ConfirmationRequired:
        return "The program started, but the input needs approval and was not typed. Send it by itself."
    except ShellkeepError as error:
        part.record_failure(error)
        return f"The program started, but the input was not typed. {error}"
    part.record_end()
    return note


async def _type(call: Call, session: Session, terminal: "Terminal", text: str | None, keys: list[str]) -> str | None:
    typing = await terminal.prepare(text, keys)
    if typing.password:
        session.redactor.add([typing.password])
    if typing.lines or typing.unknown:
        lines, folder = "\n".join(typing.lines), typing.folder or ""
        action = TypeLines(text=lines, terminal=terminal, typing=typing, folder=folder, **session.setting)
        return (await perform(call, action)).note

    async def send(permit: Permit) -> Result:
        await terminal.send(typing)
        return Result()

    typed = "a password" if typing.secret else " ".join([*([repr(text)] if text else []), *keys])
    part = Part(f"type {typed}", Risk.CHANGE, "types to a program that was allowed to start")
    pressing = Operation(part=part, work=send, route=session.route, rules=session.rules.unasked(), session=session)
    return (await perform(call, pressing)).note

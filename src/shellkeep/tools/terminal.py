import re
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.engine.command import snapshot
from shellkeep.engine.gatekeeper import Command, admit, check_text, locate
from shellkeep.engine.sessions import Session
from shellkeep.errors import ConfirmationRequired, InvalidRequest, ShellkeepError
from shellkeep.gate.verdict import Part, Risk
from shellkeep.output.patterns import compile_pattern
from shellkeep.quoting import to_bytes
from shellkeep.results import TerminalResult
from shellkeep.shell.outcome import survivor_notes
from shellkeep.tools.arguments import Confirm, SessionId

if TYPE_CHECKING:
    from shellkeep.shell.terminal import Terminal

_WAIT_FOR_SECS = 30
# We cannot ask a terminal's shell what a name means now, so after one of these no name is taken for a known read.
_REDEFINES = re.compile(r"\(\s*\)|PATH|(?:^|[\s;&|])(?:alias|function|source|\.|eval|export|hash|enable|bind)\s")


async def session_terminal(
    call: Call,
    session_id: SessionId,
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
    session = call.core.sessions.get(session_id)
    call.redactor = session.redactor
    if command is not None:
        check_text(command)
    if wait_for:
        compile_pattern(wait_for)
    notes: list[str] = []
    async with session.terminal_lock:
        if command is not None:
            if session.terminal and session.terminal.running and not close:
                raise InvalidRequest("A program already runs on this session's terminal. Pass close=true to end it.")
            await _start(call, session, command, notes)
        terminal = session.terminal
        if terminal is None:
            raise InvalidRequest("This session has no terminal. Pass command to start a program on one.")
        call.redactor = session.terminal_redactor or session.redactor
        if input or keys:
            if command is None:
                await _type(call, session, terminal, input, keys or [], notes)
            else:
                await terminal.screen()
                await _type_at_start(call.fork(), session, terminal, input, keys or [], notes)
        elif command is None:
            locate(call, session.place, "close the terminal" if close else "look at the terminal", session=session)
        patience = min(_WAIT_FOR_SECS, call.time_left)
        screen = await (terminal.screen(wait_for, patience) if wait_for else terminal.screen())
        call.record.output("stdout", screen.text + "\n")
        if screen.matched is False:
            notes.append("wait_for did not match.")
        running = screen.running
        if close and command is None:
            session.terminal, running = None, False
            notes += survivor_notes(await terminal.close())
    note = call.redact(" ".join(notes)) or None
    return TerminalResult(screen=screen.text, running=running, exit_code=screen.exit_code, note=note)


async def _start(call: Call, session: Session, text: str, notes: list[str]) -> None:
    from shellkeep.shell.launch import Launch
    from shellkeep.shell.terminal import Terminal

    place, shell = session.place, session.shell
    on_terminal = Part("a terminal", Risk.CHANGE, "whatever is then typed to this program needs no further approval")
    async with session.turn(call, beside_job=True):
        command = Command(text, place, session.rules, shell.state.folder, session=session, also=(on_terminal,))
        judgement = await admit(call, command)
        if judgement.syntax_error:
            raise InvalidRequest(f"The command is not valid, so nothing ran: {judgement.syntax_error.strip()}")
        call.record.started(required=True)
        await snapshot(session, text, call.record, notes)
        if earlier := session.terminal:
            session.terminal = None
            await earlier.close()
        wrap = partial(place.sandbox.wrap, terminal=True) if place.sandbox else None
        launch = Launch(shell.shell_path, to_bytes(shell.prelude()), text, wrap)
        session.terminal_redactor = session.redactor.including(judgement.secrets)
        session.terminal_redefined = "PATH" in shell.changed_variables
        session.terminal = await Terminal.start(place.unconfined, launch, session.terminal_redactor)
        if session.ended:
            await session.terminal.close()


async def _type_at_start(
    call: Call, session: Session, terminal: "Terminal", text: str | None, keys: list[str], notes: list[str]
) -> None:
    # The program runs already, so this call can no longer answer with a preview, nor a yes for it cover the input.
    call.arguments = {}
    try:
        await _type(call, session, terminal, text, keys, notes)
        call.record.finished()
    except ConfirmationRequired:
        notes.append("The program started, but the input needs approval and was not typed. Send it by itself.")
    except ShellkeepError as error:
        call.record_failure(error)
        notes.append(f"The program started, but the input was not typed. {error}")


async def _type(
    call: Call, session: Session, terminal: "Terminal", text: str | None, keys: list[str], notes: list[str]
) -> None:
    typing = await terminal.prepare(text, keys)
    if typing.password:
        call.redactor.add([typing.password])
    if typing.lines or typing.unknown:
        lines = "\n".join(typing.lines)
        also = []
        if typing.unknown:
            reason = "completion, history or editing keys have altered the line, so what it runs is unknown"
            also.append(Part("the line", Risk.DESTRUCTIVE, reason, hidden=True))
        if session.terminal_redefined or not session.shell.state.own_commands.isdisjoint(lines.split()):
            also.append(Part("the line", Risk.CHANGE, "names may have been given another meaning in this shell"))
        folder = typing.folder or session.shell.state.folder
        command = Command(lines, session.place, session.rules, folder, also=tuple(also), typed=typing)
        judgement = await admit(call, command)
        call.redactor.add(judgement.secrets)
        session.terminal_redefined |= bool(_REDEFINES.search(lines))
        call.record.locate(session=session.id)
        call.record.started(required=judgement.verdict.risk is not Risk.READ)
        if judgement.verdict.risk is not Risk.READ:
            await snapshot(session, command.shown, call.record, notes)
    else:
        typed = "a password" if typing.secret else " ".join([*([repr(text)] if text else []), *keys])
        locate(call, session.place, f"type {typed}", session=session)
        call.record.started(required=True)
    await terminal.send(typing)

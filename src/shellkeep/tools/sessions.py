import asyncio
import contextlib
import secrets
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from shellkeep.engine.background import start_job
from shellkeep.engine.call import Call
from shellkeep.engine.command import DEFAULT_TIMEOUT_SECS, job_notice, snapshot, start
from shellkeep.engine.core import MB
from shellkeep.engine.execution import Execution
from shellkeep.engine.gatekeeper import Command, admit, admit_action, check_text, locate
from shellkeep.engine.places import Host, Place
from shellkeep.engine.sessions import Session
from shellkeep.errors import InvalidRequest
from shellkeep.gate.verdict import Part, Risk, Verdict
from shellkeep.output.budget import Budget
from shellkeep.quoting import to_text
from shellkeep.results import ExecResult, SessionCreated, SessionDestroyed, SessionEntry, SessionList
from shellkeep.settings import LOCAL
from shellkeep.shell.outcome import survivor_notes
from shellkeep.shell.session import ShellSession
from shellkeep.targets.ssh import SshTarget
from shellkeep.tools.arguments import Background, Confirm, OutputBudget, SessionId, ShellCommand

if TYPE_CHECKING:
    from shellkeep.undo.checkpoints.workspace import Workspace


async def session_create(
    call: Call,
    transport: Annotated[Literal["local", "ssh", "docker"], Field(description="Where the shell runs")],
    host: Annotated[str | None, Field(description="ssh, remote docker: configured host, ssh alias or address")] = None,
    port: Annotated[int | None, Field(ge=1, le=65535, description="SSH port (default 22)")] = None,
    user: Annotated[str | None, Field(description="SSH user; with local docker, the container's user")] = None,
    password: Annotated[str | None, Field(description="SSH password (default: agent and keys)")] = None,
    key_path: Annotated[str | None, Field(description="Private key, inside ~/.ssh")] = None,
    fingerprint: Annotated[str | None, Field(description="Required host key, SHA256:...")] = None,
    container: Annotated[str | None, Field(description="docker: container name or id")] = None,
    allow: Annotated[list[str] | None, Field(description="Only these programs may run (default all)")] = None,
    deny: Annotated[list[str] | None, Field(description="These programs may not run")] = None,
    output_budget: Annotated[Budget | None, Field(description="Default budget of session_exec")] = None,
    workspace: Annotated[str | None, Field(description="Folder to start in; enables checkpoints")] = None,
    auto_snapshot: Annotated[bool, Field(description="Checkpoint before each change (default true)")] = True,
    paths: Annotated[list[str] | None, Field(description="Checkpoint only these workspace paths (default all)")] = None,
    checkpoint_ignores: Annotated[list[str] | None, Field(description="More .gitignore patterns")] = None,
    sandbox: Annotated[bool, Field(description="Only the workspace is writable; no network (default false)")] = False,
    allow_changes: Annotated[
        bool, Field(description="Ask once now, then only before destructive commands (default false)")
    ] = False,
    confirm: Confirm = False,
) -> SessionCreated:
    """Open a lasting shell on this machine, over SSH or in a Docker container, for session_exec. It stays until
    session_destroy or an idle hour. For a single command on a host, use server_run."""
    core = call.core
    _check_combination(call, transport)
    if output_budget:
        output_budget.check()
    with core.sessions.room():
        if transport == "ssh" or (host and host.strip().lower() != LOCAL):
            name, *others = core.hosts.names(host)
            if others or name == LOCAL:
                raise InvalidRequest("An SSH session needs one host. Pass a configured name, an alias or an address.")
            server = await core.hosts.ssh(
                name, user, port, password=password, key_path=key_path, fingerprint=fingerprint
            )
            user = None
        else:
            server = core.hosts.local
        async with contextlib.AsyncExitStack() as undo:
            undo.push_async_callback(core.hosts.forget, server)
            place = await server.place(container, user=user) if container is not None else await server.login()
            call.redactor = place.redactor
            root = await place.resolve_folder(workspace, place.facts.login_folder) if workspace else None
            session_id = f"{transport}-{secrets.token_hex(4)}"
            locate(call, place, f"open session {session_id}", root)
            workspace_files = _workspace(call, place, root, paths or [], checkpoint_ignores or []) if root else None
            if container is None and (sandbox or server.sandbox_forced):
                place = await server.open_sandbox(root)
                undo.push_async_callback(server.close_sandbox, place)
            rules = replace(
                server.rules,
                only_programs=frozenset(map(str.strip, allow)) if allow else None,
                never_programs=frozenset(name.strip().rpartition("/")[2] for name in deny or ()),
            )
            notes = await _missing_paths(place, root, paths) if root and paths else []
            if sandbox or allow_changes:
                await _ask_to_allow_changes(call, server, place, root)
                rules = rules.by_default("destructive")
                notes += ["The operator's ask setting still holds: changes will ask."] * (rules.ask == "changes")
            shell = await ShellSession.open(place.machine, place.folder if place.sandbox else root)
            undo.pop_all()
        redactor = place.redactor.including(())
        session = Session(
            session_id, transport, place, shell, rules, redactor, output_budget, root, workspace_files, auto_snapshot
        )
        session.learn_secrets()
        core.sessions.add(session)
    return SessionCreated(
        session_id=session.id,
        shell=shell.shell,
        cwd=call.redact(shell.state.folder),
        fingerprint=server.target.fingerprint if isinstance(server.target, SshTarget) else None,
        note=" ".join(notes + server.take_notices()) or None,
    )


def _check_combination(call: Call, transport: str) -> None:
    given = {name for name, value in call.arguments.items() if value not in (None, False, "", [])}
    on_this_machine = (call.arguments["host"] or LOCAL).strip().lower() == LOCAL
    for_ssh = {"port", "password", "key_path", "fingerprint"}
    misplaced = {
        "local": for_ssh | {"user", "container"} | (set() if on_this_machine else {"host"}),
        "ssh": {"container"},
        "docker": {"sandbox"} | (for_ssh if on_this_machine else set()),
    }[transport] & given
    if misplaced:
        raise InvalidRequest(
            f"{', '.join(sorted(misplaced))} cannot be used with this {transport} session. "
            "Leave it out, or change transport."
        )
    if transport == "docker" and "container" not in given:
        raise InvalidRequest("A docker session needs container. docker_cli with args `ps` lists them.")
    if "workspace" not in given and (needy := sorted(given & {"sandbox", "paths", "checkpoint_ignores"})):
        raise InvalidRequest(f"{', '.join(needy)} needs a workspace. Pass the project's folder as workspace.")
    for name in ("allow", "deny"):
        if rule := next((rule for rule in call.arguments[name] or () if len(rule.split()) != 1), None):
            raise InvalidRequest(f"{name} takes program names, and {rule[:60]!r} is not one. Give a single word each.")


def _workspace(call: Call, place: Place, root: str, paths: list[str], ignores: list[str]) -> "Workspace":
    from shellkeep.undo.checkpoints.workspace import Workspace

    settings = call.core.settings
    return Workspace(
        place.machine,
        root,
        paths=paths,
        ignores=ignores,
        credentials=call.core.credentials,
        max_file_bytes=settings.checkpoint_file_mb * MB,
        keep_automatic=settings.auto_checkpoints_kept,
    )


async def _missing_paths(place: Place, root: str, paths: list[str]) -> list[str]:
    script = 'cd "$1" && shift && for path; do [ -e "$path" ] || printf "%s " "$path"; done'
    missing = to_text((await place.machine.script(script, root, *paths)).stdout).strip()
    return [f"Not in the workspace yet, so nothing there is saved: {missing}."] if missing else []


async def _ask_to_allow_changes(call: Call, host: Host, place: Place, root: str | None) -> None:
    if host.rules.ask == "changes" and not host.rules.read_only:
        reach = "inside its sandbox" if place.sandbox else "anywhere that its user can"
        reason = f"the session could then make changes {reach} without asking; destructive commands still ask"
        verdict = Verdict((Part("a new session", Risk.CHANGE, reason),))
        await admit_action(call, place, host.rules, verdict, folder=root)


async def session_exec(
    call: Call,
    session_id: SessionId,
    command: ShellCommand,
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
    session = call.core.sessions.get(session_id)
    if budget:
        budget.check()
    async with session.turn(call, beside_job=background):
        folder = session.shell.state.folder
        request = Command(command, session.place, session.rules, folder, session=session)
        judgement = await admit(call, request)
        if background and not judgement.syntax_error:
            notes: list[str] = []
            checkpoint_id = None
            if judgement.verdict.risk is not Risk.READ:
                checkpoint_id = await snapshot(session, command, call.record, notes)
            job_id = await start_job(call, request, judgement, timeout_secs)
            if session.place.sandbox and not call.core.settings.sandbox_network:
                notes.append("In this sandbox the job has a loopback of its own, which other commands cannot reach.")
            note = call.redact(" ".join([job_notice(job_id), *notes]))
            return ExecResult(status="running", job_id=job_id, checkpoint_id=checkpoint_id, note=note)
        timeout = timeout_secs or DEFAULT_TIMEOUT_SECS
        execution = start(call, request, judgement, timeout=timeout, budget=budget or session.budget)
        session.current = session.current or execution
    await execution.wait(call)
    return _exec_result(call, execution, folder)


def _exec_result(call: Call, execution: Execution, folder: str) -> ExecResult:
    if execution.job_id:
        so_far = execution.unseen()
        return ExecResult(
            status="running",
            job_id=execution.job_id,
            stdout=so_far.text or None,
            output_id=so_far.output_id,
            checkpoint_id=execution.checkpoint_id,
            note=f"{job_notice(execution.job_id, foreground=True)} The session is busy until then.",
        )
    output = execution.ended()
    return ExecResult(
        stdout=output.stdout,
        stderr=output.stderr,
        exit_code=execution.exit_code,
        duration_ms=execution.duration_ms,
        cwd=call.redact(execution.folder or folder),
        truncated=output.truncated,
        timed_out=execution.timed_out,
        output_id=output.output_id,
        lines_seen=output.lines_seen,
        lines_kept=output.lines_kept,
        checkpoint_id=execution.checkpoint_id,
        note=execution.note,
    )


async def session_list(call: Call) -> SessionList:
    """List this server's open sessions, each with its folder and what it is busy with. Changes nothing."""
    call.record.locate(command="list sessions")
    entries = [
        SessionEntry(
            session_id=session.id,
            transport=session.transport,
            host=session.place.host.name,
            container=session.place.container,
            shell=session.shell.shell,
            cwd=session.redactor.redact(to_text(session.shell.state.folder)),
            workspace=session.root and session.redactor.redact(to_text(session.root)),
            sandbox=bool(session.place.sandbox) or None,
            busy=session.busy,
            command=session.redactor.redact(session.current.label)[:200] if session.current else None,
            job_id=session.current.job_id if session.current else None,
        )
        for session in call.core.sessions.open.values()
    ]
    return SessionList(sessions=entries)


async def session_destroy(call: Call, session_id: SessionId) -> SessionDestroyed:
    """End a session and kill what still runs in it. Its background jobs and checkpoints stay."""
    sessions = call.core.sessions
    if session_id.strip() not in sessions.open:
        return SessionDestroyed(destroyed=False, note="There is no such open session. See session_list.")
    session = sessions.get(session_id)
    locate(call, session.place, f"destroy session {session.id}", session=session)
    survivors = await asyncio.shield(sessions.end(session, "was destroyed"))
    return SessionDestroyed(destroyed=True, note=" ".join(survivor_notes(survivors)) or None)

"""Opening a session."""

import contextlib
import secrets
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from shellkeep.engine.action import Operation, Permit
from shellkeep.engine.call import Call
from shellkeep.engine.hops import route_to
from shellkeep.engine.hops.sandbox import Sandbox
from shellkeep.engine.pipeline import perform
from shellkeep.engine.place import Place
from shellkeep.engine.route import Route
from shellkeep.engine.sessions import Session
from shellkeep.gate.policy import Rules
from shellkeep.gate.verdict import Part, Risk
from shellkeep.output.budget import Budget
from shellkeep.quoting import to_text
from shellkeep.results import SessionCreated
from shellkeep.scripts import script
from shellkeep.settings import MB
from shellkeep.shell.session import ShellSession
from shellkeep.targets.ssh import SshTarget
from shellkeep.tools.arguments import AsRoot, Confirm
from shellkeep.tools.transports import check_combination, session_host

if TYPE_CHECKING:
    from shellkeep.engine.host import Host
    from shellkeep.undo.checkpoints.workspace import Workspace


async def session_create(
    call: Call,
    transport: Annotated[Literal["local", "ssh", "docker", "kubernetes"], Field(description="Where the shell runs")],
    host: Annotated[str | None, Field(description="Name, ssh alias or address. Docker and kubectl run there")] = None,
    port: Annotated[int | None, Field(ge=1, le=65535, description="SSH port (default 22)")] = None,
    user: Annotated[str | None, Field(description="SSH user; with local docker, the container's user")] = None,
    password: Annotated[str | None, Field(description="SSH password (default: agent and keys)")] = None,
    key_path: Annotated[str | None, Field(description="Private key, inside ~/.ssh")] = None,
    fingerprint: Annotated[str | None, Field(description="Required host key, SHA256:...")] = None,
    container: Annotated[str | None, Field(description="docker, kubernetes: container name")] = None,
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
    shell: Annotated[Literal["bash", "sh"] | None, Field(description="Default: bash if it is there")] = None,
    as_root: AsRoot = False,
    pod: Annotated[str | None, Field(description="kubernetes: pod name")] = None,
    namespace: Annotated[str | None, Field(description="The pod's (default kubectl's)")] = None,
    context: Annotated[str | None, Field(description="kubectl context (default current)")] = None,
) -> SessionCreated:
    """Open a lasting shell on this machine, over SSH, in a container or a pod, for session_exec. It stays until
    session_destroy or an idle hour. For a single command on a host, use server_run."""
    core = call.core
    check_combination(call, transport)
    if output_budget:
        output_budget.check()
    with core.sessions.room():
        server = await session_host(call)
        container = None if pod else container or None
        user = user if server.is_local else None
        async with contextlib.AsyncExitStack() as undo, contextlib.AsyncExitStack() as ahead:
            undo.push_async_callback(core.hosts.forget, server)
            if not (container or as_root or sandbox or server.sandbox_forced or allow_changes or shell == "sh"):
                ahead.enter_context(server.expecting_session())
            route = route_to(server, container, user=user, as_root=as_root) if container or as_root else Route(server)
            place = await route.reach()
            call.redactor = place.redactor
            root = await place.resolve_folder(workspace, place.facts.login_folder) if workspace else None
            session_id = f"{transport}-{secrets.token_hex(4)}"
            files = _workspace(call, route.host, place, root, paths or [], checkpoint_ignores or []) if root else None
            if container is None and (sandbox or server.sandbox_forced):
                route = Route(server, (Sandbox(root, owner=session_id),))
                undo.push_async_callback(server.close_behind, route.hops)
                place = await route.reach()
            rules = replace(
                server.rules.by_default("destructive") if sandbox or allow_changes else server.rules,
                only_programs=frozenset(map(str.strip, allow)) if allow else None,
                never_programs=frozenset(name.strip().rpartition("/")[2] for name in deny or ()),
            )
            notes = await _missing_paths(place, root, paths) if root and paths else []
            if (sandbox or allow_changes) and rules.ask == "changes":
                notes.append("The operator's ask setting still holds: changes will ask.")

            async def open_shell(permit: Permit) -> SessionCreated:
                opened = await ShellSession.open(place.machine, place.folder if place.sandbox else root, shell=shell)
                redactor = place.redactor.including(())
                session = Session(
                    session_id,
                    transport,
                    route,
                    place,
                    opened,
                    rules,
                    redactor,
                    output_budget,
                    root,
                    files,
                    auto_snapshot,
                )
                undo.pop_all()
                session.learn_secrets()
                core.sessions.add(session)
                return SessionCreated(
                    session_id=session.id,
                    shell=opened.shell,
                    cwd=call.redact(opened.state.folder),
                    fingerprint=server.target.fingerprint if isinstance(server.target, SshTarget) else None,
                    pod=str(server.pod) if server.pod else None,
                    note=" ".join(notes) or None,
                )

            part = Part(f"open session {session_id}", Risk.READ, "starts a shell, whose commands each pass the gate")
            if (sandbox or allow_changes) and server.rules.ask == "changes" and not rules.read_only:
                reach = "inside its sandbox" if place.sandbox else "anywhere that its user can"
                reason = f"the session could then make changes {reach} without asking; destructive commands still ask"
                part = Part("a new session", Risk.CHANGE, reason)
            if as_root:
                part = _as_root(rules)
            folder = root or place.login_folder
            opening = Operation(
                part=part, work=open_shell, route=route, reached=place, rules=server.rules, folder=folder
            )
            return await perform(call, opening)


def _as_root(rules: Rules) -> Part:
    if rules.read_only:
        return Part("a new session as root", Risk.READ, "its reads would then run as root without asking")
    unasked = {"changes": "its reads", "destructive": "all but its destructive commands", "never": "all its commands"}
    return Part("a new session as root", Risk.CHANGE, f"{unasked[rules.ask]} would then run as root without asking")


def _workspace(call: Call, host: "Host", place: Place, root: str, paths: list[str], ignores: list[str]) -> "Workspace":
    from shellkeep.undo.checkpoints.workspace import Workspace

    settings = host.settings
    return Workspace(
        place.machine,
        root,
        paths=paths,
        ignores=ignores,
        credentials=host.credentials,
        max_file_bytes=settings.checkpoint_file_mb * MB,
        keep_automatic=settings.auto_checkpoints_kept,
        others=call.core.sessions.workspaces,
    )


async def _missing_paths(place: Place, root: str, paths: list[str]) -> list[str]:
    missing = to_text((await place.machine.script(script(__file__, "missing_paths"), root, *paths)).stdout).strip()
    return [f"Not in the workspace yet, so nothing there is saved: {missing}."] if missing else []

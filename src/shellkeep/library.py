"""The library's front door. The MCP server and the command line go through it too."""

import asyncio
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import anyio

from shellkeep.engine.call import Call, Caller, Dialog
from shellkeep.engine.core import Core
from shellkeep.engine.reloading import SettingsFile
from shellkeep.errors import ShellkeepError
from shellkeep.results import Result, UndoResult
from shellkeep.settings import Settings
from shellkeep.tools import (
    changes,
    checkpoints,
    copy,
    docker,
    env,
    execute,
    files,
    hosts,
    jobs,
    opening,
    output,
    sessions,
    terminal,
)
from shellkeep.tools.tool import Tool

if TYPE_CHECKING:
    from shellkeep.engine.checkup import Finding


class Shellkeep:
    """The engine, as an async context manager. Its methods are the tools, with the same gate and results.

    `settings` default to the operator's, which are then read again whenever their file changes, with `overrides` laid
    over them. `dialog`, if given, asks a person instead of the two-step flow.
    `client` is the caller's name in the audit log.
    """

    execute_command = Tool(execute.execute_command)
    session_create = Tool(opening.session_create)
    session_exec = Tool(sessions.session_exec)
    session_list = Tool(sessions.session_list)
    session_destroy = Tool(sessions.session_destroy)
    session_terminal = Tool(terminal.session_terminal)
    session_checkpoint = Tool(checkpoints.session_checkpoint)
    session_checkpoints = Tool(checkpoints.session_checkpoints)
    session_diff = Tool(checkpoints.session_diff)
    session_restore = Tool(checkpoints.session_restore)
    output_read = Tool(output.output_read)
    server_hosts = Tool(hosts.server_hosts)
    server_run = Tool(hosts.server_run)
    server_job = Tool(jobs.server_job)
    server_file_read = Tool(files.server_file_read)
    server_file_write = Tool(files.server_file_write)
    server_file_edit = Tool(files.server_file_edit)
    server_env = Tool(env.server_env)
    server_copy = Tool(copy.server_copy)
    docker_exec = Tool(docker.docker_exec)
    docker_cli = Tool(docker.docker_cli)
    change_list = Tool(changes.change_list)
    change_undo = Tool(changes.change_undo)

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        dialog: Dialog | None = None,
        environ: Mapping[str, str] | None = None,
        approvals_across_runs: bool = False,
        client: str = "library",
        overrides: Mapping[str, object] | None = None,
    ) -> None:
        self._environ = dict(os.environ if environ is None else environ)
        self._source = settings or SettingsFile(self._environ, overrides or {})
        self._caller = Caller(dialog, client=client)
        self._approvals_across_runs = approvals_across_runs
        self._core: Core | None = None

    @property
    def settings(self) -> Settings:
        """Those in force."""
        return self._source.settings if isinstance(self._source, SettingsFile) else self._source

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._source = settings

    async def __aenter__(self) -> Self:
        file = self._source if isinstance(self._source, SettingsFile) else None
        self._core = Core(self.settings, self._environ, approvals_across_runs=self._approvals_across_runs, file=file)
        return self

    async def __aexit__(self, *_: object) -> None:
        core, self._core = self._core, None
        if core:
            with anyio.CancelScope(shield=True):
                await asyncio.shield(core.close())

    async def call(self, tool: str, arguments: Mapping[str, Any], caller: Caller | None = None) -> Result:
        """Call a tool by name, for a front door that has its own dialog and progress."""
        core, own = self._enter()
        return await TOOLS[tool].invoke(core, caller or own, arguments)

    async def check_up(self) -> list["Finding"]:
        """What `shellkeep doctor` reports."""
        from shellkeep.engine.checkup import check_up

        return await check_up(self._enter()[0])

    async def foresee_undo(self, change_id: str, path: str | None = None) -> UndoResult:
        """What `change_undo` would restore and leave alone now. It asks nobody, and changes none of those files."""
        return await changes.foresee_undo(Call(*self._enter(), "change_list", {}), change_id, path)

    def look_ahead(self) -> None:
        """Begin what the first call on a host would wait for. For a server, which has time to spare at its start."""
        self._enter()[0].hosts.look_ahead()

    def hide(self, secret: str) -> None:
        """Mask this value in all results and logs from now on."""
        self._enter()[0].redactor.add([secret])

    def _enter(self) -> tuple[Core, Caller]:
        if self._core is None:
            raise ShellkeepError("The engine is not open. Use it as `async with Shellkeep() as keep:`.")
        return self._core, self._caller


TOOLS: dict[str, Tool[..., Result]] = {name: tool for name, tool in vars(Shellkeep).items() if isinstance(tool, Tool)}

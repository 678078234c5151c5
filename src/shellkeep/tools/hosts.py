import asyncio
from typing import Annotated

from pydantic import Field

from shellkeep.engine.call import Call
from shellkeep.engine.command import run
from shellkeep.engine.fanout import run_on_many
from shellkeep.engine.gatekeeper import Command, check_text
from shellkeep.errors import ShellkeepError
from shellkeep.results import HostEntry, HostList, RunResult
from shellkeep.settings import LOCAL, HostSettings
from shellkeep.tools.arguments import AsRoot, Background, Confirm, OutputBudget, ShellCommand, Timeout

_PROBE_SECS = 12


async def server_hosts(call: Call) -> HostList:
    """List the configured hosts, or this machine if there are none, with whether each answers and has Docker.
    Changes nothing. This machine is always host `local`."""
    core = call.core
    call.record.locate(command="probe hosts")
    notes: list[str] = []

    async def probe(name: str, table: HostSettings) -> HostEntry:
        entry = HostEntry(name=name, reachable=False, docker=False, address=table.ssh, groups=table.groups or None)
        try:
            async with asyncio.timeout(_PROBE_SECS):
                host = await core.hosts.one(name)
                entry.read_only = host.rules.read_only or None
                await (await host.login()).machine.script(":")
                entry.reachable = True
                notes.extend(host.take_notices())
                entry.docker = (await host.probe_docker()).exit_code == 0
        except (ShellkeepError, TimeoutError) as error:
            entry.error = call.redact(str(error) or f"No answer within {_PROBE_SECS} s.")
        return entry

    tables = core.settings.hosts or {LOCAL: HostSettings()}
    entries = await asyncio.gather(*(probe(name, table) for name, table in tables.items()))
    return HostList(hosts=entries, note=" ".join(notes) or None)


async def server_run(
    call: Call,
    command: ShellCommand,
    host: Annotated[
        str | None, Field(description="Name, `a,b` or `@group` (default: the only configured host, else local)")
    ] = None,
    as_root: AsRoot = False,
    timeout: Timeout = None,
    background: Background = False,
    budget: OutputBudget = None,
    confirm: Confirm = False,
) -> RunResult:
    """Run a shell command on one or many hosts, in the stacks folder, keeping no state. Reads run at once; anything
    else returns a preview first. To keep folder and variables use session_exec; for files, server_file_*."""
    check_text(command)
    if budget:
        budget.check()
    names = call.core.hosts.names(host)
    if len(names) > 1 or (host or "").lstrip().startswith("@"):
        return await run_on_many(
            call, names, command, as_root=as_root, timeout=timeout, budget=budget, background=background
        )
    place = await (await call.core.hosts.one(names[0])).place(as_root=as_root)
    request = Command(command, place, place.host.rules.by_default("changes"), place.folder)
    return await run(call, request, timeout=timeout, budget=budget, background=background)
